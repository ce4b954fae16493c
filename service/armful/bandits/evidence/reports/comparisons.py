"""Each arm's outcomes, weighted once for every rival so that the two cover the same moments.

Against rival c, an outcome of arm a weighs k = p_c / (p_a + p_c). Each moment then counts for
p_a p_c / (p_a + p_c) on both sides, so a drifting base rate cancels, and a moment at which either
arm had no chance counts for nothing. These are the overlap weights of Li, Morgan and Zaslavsky,
"Balancing covariates via propensity score weighting" (2018).
"""

from typing import NamedTuple

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.ledger import Ledger
from armful.bandits.evidence.base import accumulate
from armful.bandits.evidence.reports.settled import Outcomes, SettledEvidence, SettlingTimeline
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

TINY = 1e-300
NEGLIGIBLE = 1e-9
"""Weight that is only the rounding error of decisions taken back."""
VALUED_COLUMNS = 6
LEAST_VALUE = 1e-100
"""Any smaller, and its square would vanish."""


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
        """Kish's effective sample size."""
        return divide(self.k**2, self.kk * (self.k > NEGLIGIBLE))

    def spread_about(self, centre: Array) -> Array:
        scatter = self.kkyy - 2 * centre * self.kky + centre**2 * self.kk
        return divide(np.maximum(scatter, 0), self.kk)


class Side(NamedTuple):
    """One side of a comparison. An outcome is worth `value` times its y in `sums`."""

    sums: Weighted
    value: Array
    dispersion: Array
    """The mean square of the calls' values over their squared mean: 1 unless they vary."""

    @classmethod
    def at_fixed_value(cls, sums: Weighted, value: Array) -> "Side":
        shape = sums.k.shape
        return cls(sums, np.broadcast_to(value, shape), np.broadcast_to(1.0, shape))

    @classmethod
    def of_worth(cls, worth: Weighted, sizes: Array, squares: Array) -> "Side":
        """From sums over reward × value, and Σk²|v| and Σk²v² over the values."""
        weight = worth.kk * (worth.k > NEGLIGIBLE) * (sizes > LEAST_VALUE * worth.kk)
        value = divide(sizes, weight, otherwise=1.0)
        sums = worth._replace(ky=worth.ky / value, kky=worth.kky / value)
        dispersion = np.maximum(divide(squares, weight * value**2), 1)
        return cls(sums._replace(kkyy=worth.kkyy / value**2), value, dispersion)

    def take(self, index: tuple[Array | slice, ...]) -> "Side":
        sums = Weighted(*(column[index] for column in self.sums))
        return Side(sums, self.value[index], self.dispersion[index])


class Comparisons(SettledEvidence):
    key = "comparisons"
    stored = ("timeline",)

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # A binary outcome is its own square. More columns follow once a call gives a value.
        self.columns = len(Weighted._fields) - problem.binary
        self.timeline = SettlingTimeline(problem, (self.columns, problem.size, problem.size))

    def update(self, events: Events) -> None:
        chances = events.distribution
        if chances is None:
            return
        n, reward, square, valued = Outcomes.of(self.problem, events)
        # Each column's amounts, and the power of the weight k that they take.
        terms = [(n, 1), (reward, 1), (n, 2), (reward, 2), (square, 2)][: self.columns]
        if valued:
            terms += [(valued[3], 1), *((amounts, 2) for amounts in valued)]
            self.timeline.widen(2, self.columns + VALUED_COLUMNS)
        bucket = self.timeline.locate(events)
        if isinstance(bucket, int) and chances.shape[1] == 1 and events.count > 2:
            self._add_by_arm(events.arm, chances, terms)
        else:
            self._add_by_event(bucket, events.arm, chances, terms)

    def settled(self, ledger: Ledger) -> Side:
        """Arrays are (R, K, K): an arm, then its rival."""
        columns = self.timeline.matured(ledger).swapaxes(0, 1)
        k, ky, kk, kky = columns[:4]
        kkyy, own = columns[self.columns - 1], self.problem.values[:, None]
        if len(columns) == self.columns:
            return Side.at_fixed_value(Weighted(k, ky, kk, kky, kkyy), own)
        kz, given, sizes, squares, kkz, kkzz = columns[self.columns :]
        worth = Weighted(k, ky * own + kz, kk, kky * own + kkz, kkyy * own**2 + kkzz)
        rest = kk - given
        return Side.of_worth(worth, sizes + rest * np.abs(own), squares + rest * own**2)

    def _add_by_arm(self, arm: Array, chances: Array, terms: list[tuple[Array, int]]) -> None:
        """With one distribution for all the events, each arm's are summed before weighting."""
        weights = _weights(chances.mT, chances)
        for column, (amounts, power) in enumerate(terms):
            total = np.zeros((len(arm), self.problem.size))
            accumulate(total, (arm,), amounts)
            self.timeline.sums[:, 0, column] += weights[power] * total[..., None]

    def _add_by_event(
        self, bucket: Array | int, arm: Array, chances: Array, terms: list[tuple[Array, int]]
    ) -> None:
        runs, buckets, columns, size, _ = self.timeline.sums.shape
        weights = _weights(np.take_along_axis(chances, arm[..., None], axis=2), chances)
        row = (np.arange(runs)[:, None] * buckets + bucket) * columns * size + arm
        cells = (row[..., None] * size + np.arange(chances.shape[2])).ravel()
        flat = self.timeline.sums.reshape(-1, copy=False)
        for column, (amounts, power) in enumerate(terms):
            added = weights[power] * amounts[..., None]
            np.add.at(flat[column * size * size :], cells, added.ravel())


def _weights(own: Array, rivals: Array) -> dict[int, Array]:
    """k, by its power."""
    k = rivals / (own + rivals + TINY)
    return {1: k, 2: k * k}
