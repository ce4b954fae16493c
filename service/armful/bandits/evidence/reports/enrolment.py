"""Counts the subjects of a planned experiment."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.ledger import Ledger
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.evidence.reports.settled import SettledEvidence, SettlingTimeline, counted
from armful.bandits.problem import Problem
from armful.bandits.types import Array

CERTAIN = 1 - 1e-6


class Enrolment(SettledEvidence):
    """Only decisions that were left to chance count, so a pause or an import uses up no plan."""

    key = "enrolment"
    stored = ("timeline",)
    shared = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.timeline = SettlingTimeline(problem, (2,))  # decisions, and outcomes

    def update(self, events: Events) -> None:
        if events.distribution is None:
            return
        chance = np.take_along_axis(events.distribution, events.arm[..., None], axis=2)[..., 0]
        randomised = (chance > 0) & (chance < CERTAIN)
        bucket = np.broadcast_to(self.timeline.locate(events), chance.shape)
        for column, amounts in enumerate((events.issued, counted(self.problem, events))):
            accumulate(self.timeline.sums, (bucket, column), amounts * randomised)

    def enrolled(self) -> Array:
        """(R,)"""
        return np.asarray(self.timeline.sums[..., 0].sum(axis=1))

    def settled(self, ledger: Ledger) -> Array:
        """(R,): the outcomes that the verdict rests on."""
        return self.timeline.matured(ledger)[:, 1]


def plan_evidence(problem: Problem) -> list[Evidence]:
    return [Enrolment(problem)] if problem.plan else []
