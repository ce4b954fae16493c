"""Outcomes on each side of the holdout."""

import numpy as np

from armful.bandits.events import Events, Group
from armful.bandits.evidence.arms.ledger import Ledger, Sample
from armful.bandits.evidence.base import accumulate
from armful.bandits.evidence.reports.comparisons import Side, Weighted
from armful.bandits.evidence.reports.settled import Outcomes, SettledEvidence, SettlingTimeline
from armful.bandits.problem import Problem
from armful.bandits.types import Array


class Holdout(SettledEvidence):
    """Kept by arm, because an arm's value may change later."""

    key = "holdout"
    stored = ("timeline",)

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.timeline = SettlingTimeline(problem, (2, len(Sample._fields), problem.size))

    def update(self, events: Events) -> None:
        *own, valued = Outcomes.of(self.problem, events)
        added = [*own, *valued]
        self.timeline.widen(3, len(added))
        bucket = self.timeline.locate(events)
        side, included = events.group == Group.HOLDOUT, events.group != Group.NEITHER
        for column, amounts in enumerate(added):
            accumulate(self.timeline.sums, (bucket, side, column, events.arm), amounts * included)

    @property
    def has_compared(self) -> bool:
        """Whether any decision counts towards the lift."""
        return bool(self.timeline.sums.any())

    def settled(self, ledger: Ledger) -> tuple[Side, Side]:
        """The policy's side and the holdout's, each (R,).

        The holdout's share never changes, so both cover the same moments without weights.
        """
        served, held = self.timeline.matured(ledger).transpose(1, 2, 0, 3)
        return self._pooled(served), self._pooled(held)

    def _pooled(self, columns: Array) -> Side:
        own, (n, total, squares, *valued) = self.problem.values, columns
        given, sizes, value_squares, worth, worth_squares = valued or np.zeros((5, *n.shape))
        count, earned = n.sum(axis=1), (total * own + worth).sum(axis=1)
        return Side.of_worth(
            Weighted(count, earned, count, earned, (squares * own**2 + worth_squares).sum(axis=1)),
            ((n - given) * np.abs(own) + sizes).sum(axis=1),
            ((n - given) * own**2 + value_squares).sum(axis=1),
        )
