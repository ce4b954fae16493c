"""Each arm's outcomes, weighted once for every rival so that the two cover the same moments.

Against rival c, an outcome of arm a weighs k = p_c / (p_a + p_c). Each moment then counts for
p_a p_c / (p_a + p_c) on both sides, so a drifting base rate cancels, and a moment at which either
arm had no chance counts for nothing. These are the overlap weights of Li, Morgan and Zaslavsky,
"Balancing covariates via propensity score weighting" (2018).
"""

from typing import NamedTuple

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.evidence.ledger import Ledger
from armful.bandits.evidence.maturing import Maturing, counted
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

TINY = 1e-300
NEGLIGIBLE = 1e-9
"""Weight that is only the rounding error of decisions taken back."""


class Weighted(NamedTuple):
    """Sums over outcomes y with weights k."""

    k: Array
    ky: Array
    kk: Array
    kky: Array
    kkyy: Array

    @property
    def mean(self) -> Array:
        return divide(self.ky, self.k * (self.k > NEGLIGIBLE))

    @property
    def n(self) -> Array:
        """How many equally weighted outcomes would say as much."""
        return divide(self.k**2, self.kk * (self.k > NEGLIGIBLE))

    def spread_about(self, centre: Array) -> Array:
        scatter = self.kkyy - 2 * centre * self.kky + centre**2 * self.kk
        return divide(np.maximum(scatter, 0), self.kk)


class Comparisons(Evidence):
    key = "comparisons"

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # A binary outcome is its own square.
        self.columns = len(Weighted._fields) - problem.binary
        self.timeline = Maturing(problem, (self.columns, problem.size, problem.size))

    def advance(self, now: float) -> None:
        self.timeline.advance(now)

    def update(self, events: Events) -> None:
        chances = events.distribution
        if chances is None:
            return
        earned = events.observed * events.reward
        powers = [counted(self.problem, events), earned]
        if not self.problem.binary:
            powers.append(earned * events.reward)
        bucket = self.timeline.locate(events)
        if isinstance(bucket, int) and chances.shape[1] == 1 and events.count > 2:
            self._add_by_arm(events.arm, chances, powers)
        else:
            self._add_by_event(bucket, events.arm, chances, powers)

    def settled(self, ledger: Ledger) -> Weighted:
        """Arrays are (R, K, K): an arm, then its rival."""
        k, ky, kk, *rest = self.timeline.matured(ledger).swapaxes(0, 1)
        return Weighted(k, ky, kk, rest[0], rest[-1])

    def _add_by_arm(self, arm: Array, chances: Array, powers: list[Array]) -> None:
        """With one distribution for all the events, each arm's are summed before weighting."""
        totals = np.zeros((len(powers), len(arm), self.problem.size))
        for total, amounts in zip(totals, powers, strict=True):
            accumulate(total, (arm,), amounts)
        for column, term in enumerate(_terms(chances.mT, chances, list(totals))):
            self.timeline.sums[:, 0, column] += term

    def _add_by_event(
        self, bucket: Array | int, arm: Array, chances: Array, powers: list[Array]
    ) -> None:
        runs, buckets, columns, size, _ = self.timeline.sums.shape
        own = np.take_along_axis(chances, arm[..., None], axis=2)
        row = (np.arange(runs)[:, None] * buckets + bucket) * columns * size + arm
        cells = (row[..., None] * size + np.arange(chances.shape[2])).ravel()
        flat = self.timeline.sums.reshape(-1, copy=False)
        for column, term in enumerate(_terms(own, chances, powers)):
            np.add.at(flat[column * size * size :], cells, term.ravel())


def _terms(own: Array, rivals: Array, powers: list[Array]) -> list[Array]:
    """What outcomes add to each column of `Weighted`, given their sums of 1, y and perhaps y²."""
    k = rivals / (own + rivals + TINY)
    kk = k * k
    return [k * y[..., None] for y in powers[:2]] + [kk * y[..., None] for y in powers]
