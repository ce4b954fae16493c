"""Outcomes on each side of the holdout."""

from armful.bandits.events import Events, Group
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.evidence.ledger import Ledger, Sample
from armful.bandits.evidence.maturing import Maturing, counted
from armful.bandits.problem import Problem


class Holdout(Evidence):
    """Kept by arm, because an arm's value may change later."""

    key = "holdout"

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.timeline = Maturing(problem, (2, len(Sample._fields), problem.size))

    def advance(self, now: float) -> None:
        self.timeline.advance(now)

    def update(self, events: Events) -> None:
        bucket = self.timeline.locate(events)
        side, included = events.group == Group.HOLDOUT, events.group != Group.NEITHER
        earned = events.observed * events.reward
        added = Sample(counted(self.problem, events), earned, earned * events.reward)
        for column, amounts in enumerate(added):
            accumulate(self.timeline.sums, (bucket, side, column, events.arm), amounts * included)

    def settled(self, ledger: Ledger) -> tuple[Sample, Sample]:
        """The policy's side, and the holdout's."""
        served, held = self.timeline.matured(ledger).transpose(1, 2, 0, 3)
        return Sample(*served), Sample(*held)
