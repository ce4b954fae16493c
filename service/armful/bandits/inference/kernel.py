"""Ridge regression on the context and its random Fourier features."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.models.kernel import FourierFeatures, KernelMoments
from armful.bandits.features.frozen import FrozenDesign
from armful.bandits.inference.ridge import Corrections, Ridge
from armful.bandits.query import Query
from armful.bandits.types import Array

SHRINKAGES = 1.0, 0.35, 0.12
CLEAR_EVIDENCE = 10.0
"""In log-likelihood, for each step down `SHRINKAGES`: too much shrinkage stops exploration."""


@dataclass(frozen=True)
class KernelModel:
    design: FrozenDesign
    scale: Array
    """(R, d, d): standardises the encoded context."""
    waves: FourierFeatures
    ridge: Ridge

    @classmethod
    def fit(cls, evidence: KernelMoments, counts: Counts, ridge: float) -> "KernelModel":
        scale = evidence.scale()
        fit = _fit_shrunk(evidence, scale, counts, ridge)
        return cls(evidence.design.frozen(), scale, deepcopy(evidence.waves), fit)

    def predict(self, query: Query) -> tuple[Array, Array]:
        """The expected reward and its standard error, each (R, B, C)."""
        x = self.design.contexts(query)
        regressors = np.concatenate([x @ self.scale, self.waves.of(x)], axis=-1)  # (R, B, p)
        return self.ridge.mean(regressors, query.arms), self.ridge.width(regressors, query.arms)


def _fit_shrunk(evidence: KernelMoments, scale: Array, counts: Counts, ridge: float) -> Ridge:
    """Fits with a heavier penalty on all but the intercept, if the data clearly favour one.

    Features explain most of a label but little of a rare click, and no one penalty suits both.
    """
    batches, corrections = evidence.batches(), Corrections.of(counts, shared=False)
    rows = counts.heard.sum(axis=1) + 1

    # A small model is one batch, and is fitted once for each factor. A large one is fitted again
    # when a factor wins, which saves holding a second copy of it.
    @lru_cache(maxsize=1)
    def sums(batch: int) -> tuple[Array, Array]:
        return evidence.whole(scale, counts, batches[batch])

    @lru_cache(maxsize=1)
    def fitted(batch: int, factor: float) -> Ridge:
        (gram, target), corrected = sums(batch), corrections.take(batches[batch])
        if factor == 1:
            return Ridge.fit(gram, target, counts, corrected, ridge)
        shrink = np.append(1, np.full(target.shape[-1] - 1, factor))
        fit = Ridge.fit(gram * np.outer(shrink, shrink), target * shrink, counts, corrected, ridge)
        return replace(fit, theta=fit.theta * shrink, root=fit.root * shrink[:, None])

    def marginal_likelihood(log_volume: Array, explained: Array) -> Array:
        return np.asarray(-(log_volume + rows * np.log(np.maximum(rows - explained, 1e-9))) / 2)

    indices = range(len(batches))
    model = Ridge.joined((fitted(batch, 1.0) for batch in indices), evidence.design.models)
    best = marginal_likelihood(*_totals(model))
    for step, factor in enumerate(SHRINKAGES[1:], start=1):
        totals = np.sum([_totals(fitted(batch, factor)) for batch in indices], axis=0)
        likelihood = marginal_likelihood(*totals) - step * CLEAR_EVIDENCE
        if not (better := likelihood > best).any():
            break
        best = np.maximum(best, likelihood)
        for batch in reversed(indices):
            model.overwrite(better, batches[batch], fitted(batch, factor))
    return model


def _totals(fit: Ridge) -> tuple[Array, Array]:
    return fit.log_volume.sum(axis=1), fit.explained.sum(axis=1)
