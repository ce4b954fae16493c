from typing import ClassVar, Literal

import numpy as np

from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Chances
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.types import Label, Rng, Share


class Fixed(Policy):
    """Always one arm: the baseline to compare other policies with."""

    name: Literal["fixed"] = "fixed"
    floor: Share = 0.0
    """The share of traffic spread evenly over the eligible arms."""
    arm: Label
    """The arm's id. Simulated arms are numbered from 0."""

    learns: ClassVar[bool] = False

    def check(self, problem: Problem) -> None:
        if self.arm not in problem.slots:
            self.refuse(f"names the arm {self.arm!r}, which does not exist.")

    def plan(self, knowledge: Knowledge, rng: Rng, draws: int) -> Chances:
        problem = knowledge.problem
        weights = np.zeros((problem.runs, problem.size))
        weights[:, problem.slots[self.arm]] = 1
        return Chances(weights)
