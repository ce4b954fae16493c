"""The base class of the adversarial policies, which make no statistical assumption on rewards."""

from typing import ClassVar

import numpy as np

from armful.bandits.evidence.arms.importance import Advantages
from armful.bandits.evidence.base import Evidence
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.types import Array


class Adversarial(Policy):
    weighs_values: ClassVar[bool] = False
    staleness: ClassVar[float] = 0.005

    def check(self, problem: Problem) -> None:
        self.require_range(problem, "Or use `thompson`.")
        values = problem.values[problem.listed]
        if values.min() <= 0 or np.ptp(values):
            self.refuse("cannot weigh arms by `value` or `price`: put the amount in the reward.")

    def evidence(self, problem: Problem) -> list[Evidence]:
        return [Advantages(problem)]

    def loss_gaps(self, knowledge: Knowledge) -> tuple[Array, Array]:
        """Each arm's estimated loss minus the leader's (R, K), and the round number t (R, 1)."""
        advantages, counts = knowledge[Advantages].total(), self.counts(knowledge)
        t = (counts.heard + counts.in_flight).sum(axis=1, keepdims=True) + 1
        behind = advantages.max(axis=1, keepdims=True) - advantages
        # Until some arm has earned anything, they differ only by the luck of the draw.
        level = (counts.tally.hits.sum(axis=1, keepdims=True) < 0.5) & np.isfinite(behind)
        return np.where(level, 0.0, behind), t
