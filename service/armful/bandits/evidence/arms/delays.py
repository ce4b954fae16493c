"""How long rewards take, so that a decision too young to have paid is not held against its arm.

After Vernade, Cappé and Perchet, "Stochastic bandit models for delayed conversions" (2017),
with the curve estimated as the experiment runs.
"""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import accumulate
from armful.bandits.problem import Problem
from armful.bandits.state import Stateful
from armful.bandits.types import Array, divide

BIN_ENDS = np.geomspace(1 / 1024, 1, 21)
"""Where each bin of delays ends, as a share of the window. A reward in the first counts as
immediate."""
OWN_CURVE_AFTER = 20
"""With this many rewards, an arm's own curve weighs as much as the pooled one."""
EXPOSURE_PRIOR = 20
"""Keeps one early reward, out of the few decisions old enough, from setting the whole curve."""


class Delays(Stateful):
    """Counts each arm's rewards by how long they took."""

    stored = ("arrivals",)

    def __init__(self, problem: Problem) -> None:
        self.window = problem.window
        self.arrivals = np.zeros((problem.runs, len(BIN_ENDS), problem.size))

    def update(self, events: Events) -> None:
        if events.delay is None:
            return
        bins = np.searchsorted(BIN_ENDS[:-1] * self.window, events.delay)
        weight = events.observed * (events.reward != 0) * events.is_served
        accumulate(self.arrivals, (bins, events.arm), weight)

    def arrived_by(self, ages: Array, young: Array, matured: Array, pooled: bool = False) -> Array:
        """(R, buckets, K): the share of an arm's rewards that come within each of `ages`.

        `young` (R, buckets, K) counts the decisions of those ages, and `matured` (R, K) the older
        ones. With `pooled` there is one curve for all the arms together, and the last axis is 1.
        """
        share = ages[:, None] / self.window
        lived = np.ones((len(ages), len(BIN_ENDS)))  # how much of each bin each bucket has seen
        lived[:, 1:] = np.clip((share - BIN_ENDS[:-1]) / np.diff(BIN_ENDS), 0, 1)
        exposure = matured[:, None] + lived.T @ young  # (R, bins, K)
        # No curve is extended past the oldest decision: later rewards could not have been seen.
        reach = np.where(matured.any(axis=1, keepdims=True), 1.0, lived[0])[:, None]  # (R, 1, bins)

        rate = self.arrivals.sum(2, keepdims=True) / (
            exposure.sum(2, keepdims=True) + EXPOSURE_PRIOR
        )
        if not pooled:
            rate = self._own_rate(rate, exposure)
        return divide(lived @ rate, reach @ rate, otherwise=1.0)

    def _own_rate(self, pooled: Array, exposure: Array) -> Array:
        """(R, bins, K): each arm's rewards in each bin, up to a factor.

        Each bin is shrunk towards the pooled curve on its own. So an arm's early bins are its own
        as soon as it has rewards, while those that it has not lived through follow the others'.
        """
        overall = pooled.sum(1, keepdims=True)
        seen, expected = (each.sum(1, keepdims=True) for each in (self.arrivals, exposure * pooled))
        level = overall * (seen + 1) / (expected + 1)  # the arm's rewards for each decision
        prior = OWN_CURVE_AFTER * divide(pooled, overall)
        return divide(self.arrivals + prior, exposure * level + OWN_CURVE_AFTER)
