"""How far the comparisons of a planned experiment have come, and their intervals."""

from dataclasses import dataclass, replace

import numpy as np

from armful.bandits.evidence.reports.enrolment import Enrolment
from armful.bandits.evidence.reports.sides import Side
from armful.bandits.inference.boundary import LATE, planned_boundary
from armful.bandits.inference.difference import Difference
from armful.bandits.inference.planning import planned_information
from armful.bandits.knowledge import Knowledge
from armful.bandits.types import Array, divide

ROUNDING = 1e-9
CONTINUITY = 0.25
"""Counts move in steps, so a small test errs more often than the normal curve says. This is half
of Yates's correction, which is known to be too cautious."""


@dataclass(frozen=True)
class Progress:
    """One arm's comparisons with all the others."""

    fraction: Array
    """(R, K): how much of its planned information each comparison has."""
    goal: Array
    """(R, K): the information that it needs in all."""
    settled: Array
    """(R,): the subjects whose outcomes count."""
    complete: Array
    """(R,): whether the plan has ended."""

    @classmethod
    def of(
        cls, knowledge: Knowledge, sums: Side, arm: Array, lead: Difference, alpha: float
    ) -> "Progress":
        """`lead` is `arm` less every arm. The plan ends when every rival is beaten or compared in
        full, or when its subjects are used up."""
        problem, plan = knowledge.problem, knowledge.problem.plan
        assert plan is not None
        # Either side's weights add up to the information, give or take chance. On an even split
        # their mean is exact, so that a plan for 358 subjects ends with the 358th.
        runs, weight = np.arange(problem.runs), sums.sums.k
        information = (weight[runs, arm] + weight[runs, :, arm]) / 2
        goal = np.full(information.shape, planned_information(plan, problem.arm_count))
        if plan.lift is not None:  # a covariate finds that lift with fewer subjects
            goal *= np.minimum(lead.reduction, 1)
        settled = knowledge[Enrolment].settled(knowledge.ledger)
        fraction = divide(information, goal) * (1 + ROUNDING)
        running = cls(fraction, goal, settled, np.zeros(problem.runs, bool))

        rivals = problem.active & (np.arange(problem.size) != arm[:, None])
        beaten = lead.value > running.radius(lead, alpha)
        compared = (beaten | (fraction >= 1) | ~rivals).all(axis=1)
        return replace(running, complete=compared | (settled >= (plan.subjects or np.inf)))

    def radius(self, lead: Difference, alpha: float) -> Array:
        """(R, K): half the width of the intervals."""
        threshold = planned_boundary(alpha).threshold(self.fraction, self.complete[:, None])
        # With hardly any successes, the variance says too little of the noise.
        radius = threshold * np.maximum(np.sqrt(lead.variance), lead.grain)
        radius += CONTINUITY * lead.grain
        radius = np.where(self.fraction > LATE, np.minimum(radius, lead.radius(alpha)), radius)
        return np.where(lead.known, radius, np.inf)
