"""How far a planned experiment has come, and the intervals that it has at that point."""

from dataclasses import dataclass, replace

import numpy as np

from armful.bandits.comparison.planning import LATE, planned_boundary, planned_information
from armful.bandits.comparison.settling import SettledEvidence, SettlingTimeline
from armful.bandits.comparison.sides import Difference, Side
from armful.bandits.events import Events
from armful.bandits.evidence.arms.positions import outcomes_of
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

CERTAIN = 1 - 1e-6
ROUNDING = 1e-9
CONTINUITY = 0.25
"""Counts move in steps, so a small test errs more often than the normal curve says. This is half
of Yates's correction, which is known to be too cautious."""


class Enrolment(SettledEvidence):
    """Counts the subjects of a planned experiment.

    Only decisions that were left to chance count, so a pause or an import uses up no plan.
    """

    key = "enrolment"
    stored = ("timeline",)
    shared = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.timeline = SettlingTimeline(problem, (2,))  # decisions, and outcomes

    def update(self, events: Events) -> None:
        if events.distribution is None:
            return
        chance = np.take_along_axis(events.distribution, events.arm[..., None], axis=2)[..., 0]
        randomised = (chance > 0) & (chance < CERTAIN)
        bucket = np.broadcast_to(self.timeline.locate(events), chance.shape)
        for column, amounts in enumerate((events.issued, outcomes_of(self.problem, events))):
            accumulate(self.timeline.sums, (bucket, column), amounts * randomised)

    def enrolled(self) -> Array:
        """(R,): the decisions that count, settled or not."""
        return np.asarray(self.timeline.sums[..., 0].sum(axis=1))

    def settled(self, knowledge: Knowledge) -> Array:
        """(R,): the outcomes that the verdict rests on."""
        return self.timeline.matured(self.settled_before(knowledge))[:, 1]


def plan_evidence(problem: Problem) -> list[Evidence]:
    return [Enrolment(problem)] if problem.plan else []


@dataclass(frozen=True)
class Progress:
    """How far a plan has come, in one arm's comparisons with all the others."""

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
        cls, knowledge: Knowledge, sides: Side, arm: Array, lead: Difference, alpha: float
    ) -> "Progress":
        """`lead` is `arm` less every arm. The plan ends when every rival is beaten or compared in
        full, or when its subjects are used up."""
        problem, plan = knowledge.problem, knowledge.problem.plan
        assert plan is not None
        # Either side's weights add up to the information, give or take chance. On an even split
        # their mean is exact, so that a plan for 358 subjects ends with the 358th.
        runs, weight = np.arange(problem.runs), sides.sums.k
        information = (weight[runs, arm] + weight[runs, :, arm]) / 2
        goal = np.full(information.shape, planned_information(plan, problem.arm_count))
        if plan.lift is not None:  # a covariate finds that lift with fewer subjects
            goal *= np.minimum(lead.reduction, 1)
        settled = knowledge[Enrolment].settled(knowledge)
        if sides.units and plan.unit_size:  # it needs both its subjects and its units
            information = np.minimum(information, lead.information * plan.unit_size)
            settled = np.minimum(
                settled, sides.units.number.max(axis=2).sum(axis=1) * plan.unit_size
            )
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
