"""The index of the optimistic contextual policies."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from armful.bandits.query import Query
from armful.bandits.types import Array


class Predictor(Protocol):
    def predict(self, query: Query) -> tuple[Array, Array]:
        """The expected reward and its standard error, each (R, B, C)."""


@dataclass(frozen=True)
class UpperBound:
    """Scores a candidate by its predicted reward plus `alpha` standard errors."""

    model: Predictor
    alpha: Array | float
    """One number, or (R, G) with one for each model."""

    def score(self, query: Query) -> Array:
        (mean, width), alpha = self.model.predict(query), self.alpha
        if isinstance(alpha, np.ndarray):
            alpha = (alpha if alpha.shape[1] == 1 else alpha[:, query.arms])[:, None]
        width *= alpha
        return np.asarray(mean + width)[:, :, None]

    def expected(self, query: Query) -> Array:
        return self.model.predict(query)[0]
