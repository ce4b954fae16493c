"""How much less the holdout's outcomes say than independent ones would.

One subject's decisions are alike, and so are the positions of one slate. Subjects and slates are
hashed into a fixed number of clusters, which are independent of each other however many subjects
each holds. The spread between clusters then gives the lift's variance, by the jackknife: see
MacKinnon, Nielsen and Webb, "Cluster-robust inference: a guide to empirical practice" (2023).
"""

import numpy as np

from armful.bandits.events import CLUSTERS, Events, Group
from armful.bandits.evidence.arms.ledger import Ledger
from armful.bandits.evidence.base import accumulate
from armful.bandits.evidence.reports.holdout import weights
from armful.bandits.evidence.reports.settled import SettledEvidence, SettlingTimeline, counted
from armful.bandits.evidence.reports.sides import NEGLIGIBLE, Weighted
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

ROUNDING = 1e-12
"""A scatter below this share of the sum of squares may be only the sums' rounding error."""


class Clusters(SettledEvidence):
    """`Weighted` sums of reward × value, by side and cluster.

    The first cell is for decisions that are independent. The others are added when needed.
    """

    key = "clusters"
    stored = ("timeline", "values")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.timeline = SettlingTimeline(problem, (2, len(Weighted._fields), 1))
        # Sums by arm as well would be too large, so each arm keeps the value that it had at its
        # first reward. Only a ratio of variances is read, which a change of unit leaves alone.
        self.values = np.zeros(problem.size)

    def update(self, events: Events) -> None:
        weight = np.nan_to_num(weights(events))
        if not weight.any():
            return
        cell = 0 if events.cluster is None else events.cluster + 1
        if np.any(cell):
            self.timeline.widen(4, 1 + CLUSTERS)
        worth = events.reward * self._values_of(events)
        count, earned = weight * counted(self.problem, events), weight * events.observed * worth
        added = Weighted(count, earned, weight * count, weight * earned, weight * earned * worth)
        bucket, side = self.timeline.locate(events), events.group == Group.HOLDOUT
        for column, amounts in enumerate(added):
            accumulate(self.timeline.sums, (bucket, side, column, cell), amounts)

    @property
    def is_used(self) -> bool:
        """Whether any decision has had a cluster."""
        return bool(self.timeline.sums.shape[-1] > 1)

    def outcomes(self, ledger: Ledger) -> Array:
        """(R, 2): the effective number of settled outcomes on each side."""
        return Weighted(*(column.sum(axis=-1) for column in self._settled(ledger))).n

    def units(self, ledger: Ledger) -> Array:
        """(R, 2): how many independent things each side's settled outcomes come from, at least."""
        cells = self._settled(ledger)
        return np.asarray(cells.n[..., 0] + (cells.k[..., 1:] > NEGLIGIBLE).sum(axis=-1))

    def design_effect(self, ledger: Ledger) -> Array:
        """(R,): the lift's variance over what it would be with independent outcomes.

        A small side that has yet to meet a keen subject looks steadier than it is. So this is the
        largest of the two sides' own ratios and that of their difference, and at least 1.
        """
        cells = self._settled(ledger)  # each (R, 2, cells)
        total = Weighted(*(column.sum(axis=-1, keepdims=True) for column in cells))
        scatter = cells.spread_about(total.mean) * cells.kk
        has_spread = scatter.sum(axis=-1, keepdims=True) > ROUNDING * total.kkyy
        independent = divide(scatter * has_spread, total.k**2)
        # How far a side's mean would move if one cluster were left out.
        rest = total.k - cells.k
        pull = divide((cells.ky - total.mean * cells.k) * has_spread, rest * (rest > NEGLIGIBLE))
        alone, pull = independent[..., 0], pull[..., 1:]
        sides = divide(alone + (pull**2).sum(axis=-1), independent.sum(axis=-1))
        difference = alone.sum(axis=1) + (np.diff(pull, axis=1) ** 2).sum(axis=(1, 2))
        joint = divide(difference, independent.sum(axis=(1, 2)))
        return np.asarray(np.maximum(sides.max(axis=1), joint).clip(min=1))

    def _settled(self, ledger: Ledger) -> Weighted:
        return Weighted(*np.moveaxis(self.timeline.matured(ledger), 2, 0))

    def _values_of(self, events: Events) -> Array:
        rewarded = events.arm[events.observed * events.reward != 0]
        new = rewarded[self.values[rewarded] == 0]
        self.values[new] = self.problem.values[new]
        own: Array = self.values[events.arm]
        return own if events.value is None else np.where(np.isnan(events.value), own, events.value)
