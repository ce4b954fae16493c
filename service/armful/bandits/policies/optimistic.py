"""The parameters of policies that play the highest upper confidence bound."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.policies.forgetful import Forgetful
from armful.bandits.types import Array

Risk = Annotated[float, Field(ge=1e-300, lt=1)]


class Optimistic(Forgetful):
    delta: Risk | None = None
    """How often a bound may fail. By default it shrinks as decisions are made."""

    staleness: ClassVar[float] = 0.00025

    def round_number(self, counts: Counts) -> Array:
        """(R, 1): t, from 2 on, as the schedules give no bonus at 1."""
        t: Array = np.maximum(counts.committed.sum(axis=1, keepdims=True) + 1, 2)
        return t
