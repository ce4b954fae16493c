"""How well N items' curves and T occasions' levels explain a catalogue's n records.

Sales are counts with a mean μ and a variance that depends on what is independent:

    each visitor's offer      size · μ                  `size` is about that of an order
    each item's period        scale · (μ + excess·μ²/m) over the record's m periods

The second is the negative binomial's, since an item has good days and bad days of its own. Both are
fitted by quasi-likelihood. A period that sold out shows only that demand was at least the stock, so
it counts by the mean and the variance of demand given that much (Louis, 1982).
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betainc

from armful import limits
from armful.bandits.inference.cholesky import inverse_root
from armful.bandits.pricing.curves import LEVEL
from armful.bandits.types import Array, divide, positive_part

LARGEST_STEP = 1.5
"""The most that one step may move a record's log rate, since Newton's method overshoots from
afar."""
FARTHEST_AIM, MOST_ORDERS = 50, 1e6
"""The most that one record may ask its log rate to move, and the most orders that it may count as.
These keep the arithmetic sound when a quantity is absurd."""
BORROWED_ORDERS = 2
"""How many orders of the usual size an item is credited with, when its noise is judged."""
LEAST_NOISE = 0.05
"""The least noise, as a share of an order's size. An item that has always sold may not next
time."""
USUAL_EXCESS, GUESS_RECORDS = 0.05, 2
"""The first guess of `excess`, and how many records that guess is worth."""
MOST_EXCESS = 100.0
WILDEST = 50
"""A squared error beyond this many variances, as of one bulk order, counts in full only for its own
item."""
BORROWED_RECORDS = 10
"""With this many periods of its own, an item's `scale` is half its own and half the catalogue's."""


class Observed(NamedTuple):
    """The records, in the order of their items. Arrays are (n,) but for the (n, P) `terms`."""

    item: Array
    occasion: Array
    terms: Array
    heard: Array
    """The outcomes that are known."""
    sold: Array
    squares: Array
    periods: Array
    """How many periods the record covers, or 0 if its offers are independent."""
    sold_out: Array
    sold_out_units: Array


class Noise(NamedTuple):
    """The noise of an item's period, as in the formula above."""

    scale: Array
    """(N,)"""
    excess: float

    @classmethod
    def guess(cls, items: int) -> "Noise":
        return cls(np.ones(items), USUAL_EXCESS)

    def change(self, other: "Noise") -> float:
        """How far the two differ for a typical item, as a logarithm."""
        return float(
            np.abs(np.log([self.scale[-1] / other.scale[-1], self.excess / other.excess])).max()
        )


class Quadratic(NamedTuple):
    """The log likelihood near given curves θ and levels l. It is the sum over items of

    pull·θ − θ·information·θ/2 − θ·cross·l,  plus  level_pull·l − level_information·l²/2.
    """

    pull: Array
    """(N, P)"""
    information: Array
    """(N, P, P)"""
    cross: Array
    """(N, P, T)"""
    level_pull: Array
    level_information: Array
    expected: Array
    """(n,): each record's μ. The rest go with it."""
    demand: Array
    """Its sales, with those that a want of stock is expected to have lost."""
    demand_variance: Array
    """The variance of the sales that were lost."""
    dispersion: Array
    """The record's variance over its mean."""

    def covariance(self, variances: Array) -> tuple[Array, Array]:
        """(N, P, P) under a prior with these (P,) variances, and its log determinant."""
        root, log_precision = inverse_root(
            self.information + np.diag(1 / variances), 1 / variances.max()
        )
        return root @ root.mT, -log_precision


class SalesLikelihood:
    def __init__(self, observed: Observed, items: int, occasions: int) -> None:
        self._records, self.items, self._occasions = observed, items, occasions
        item, count = observed.item, len(observed.item)
        starts = item.searchsorted(np.arange(items + 1))
        self._summing = csr_array((np.ones(count), np.arange(count), starts), shape=(items, count))
        self._cells, self._by_period = item * occasions + observed.occasion, observed.periods > 0
        self._each_period = divide(np.ones(count), observed.periods)
        self._out = np.flatnonzero(observed.sold_out * self._by_period > 1e-6)

        sales, square, outcomes = map(
            self._by_item, (observed.sold, observed.squares, observed.heard)
        )
        sizes = square[sales > 0] / sales[sales > 0]
        usual = float(np.median(sizes)) if len(sizes) and sizes.max() > 0 else 1.0
        size = (square + BORROWED_ORDERS * usual**2) / (sales + BORROWED_ORDERS * usual)
        dispersion = size - sales / (outcomes + BORROWED_ORDERS)
        self._size = np.maximum(dispersion, LEAST_NOISE * size)[item]
        self._usual = usual
        self.rate = usual * ((sales / size).sum() + 1) / (outcomes.sum() + 2)
        """A rough figure for what one offer sells, over the whole catalogue."""

    def rough_levels(self, curves: Array, level_variance: Array, known: int) -> tuple[Array, Array]:
        """A start for the fit: the curves, with new levels unless they are among the first `known`
        and near their sales, and the occasions' levels."""
        sold, usual, curves = self._records.sold, self._usual, curves.copy()
        expected = self._expected(curves, np.zeros(self._occasions), level_variance)
        change = np.log((self._by_item(sold) + usual) / (self._by_item(expected) + usual))
        change[:known] *= np.abs(change[:known]) > LARGEST_STEP
        curves[:, LEVEL] += change
        expected *= np.exp(change[self._records.item])
        levels = np.log((self._by_occasion(sold) + usual) / (self._by_occasion(expected) + usual))
        return curves, levels

    def near(self, curves: Array, levels: Array, level_variance: Array, noise: Noise) -> Quadratic:
        records, out = self._records, self._out
        expected = self._expected(curves, levels, level_variance)
        by_period = noise.scale[records.item] * (1 + noise.excess * expected * self._each_period)
        dispersion = np.where(self._by_period, by_period, self._size)
        dispersion = np.maximum(dispersion, np.maximum(expected, records.sold) / MOST_ORDERS)
        demand, demand_variance = records.sold.copy(), np.zeros(len(expected))
        if len(out):
            count = records.sold_out[out]
            stock = records.sold_out_units[out] / count
            mean, variance = _at_least(stock, expected[out] / records.periods[out], dispersion[out])
            demand[out] += count * (mean - stock)
            demand_variance[out] = count * variance
        # A record that sold far beyond expectation has told much, even if it sold out.
        residual = demand - expected
        surprise = np.maximum(residual.clip(0, expected), residual / FARTHEST_AIM)
        weight = np.maximum(expected - demand_variance / dispersion, surprise) / dispersion

        size = records.terms.shape[1]
        information = np.empty((self.items, size, size))
        cross = np.empty((self.items, size, self._occasions))
        for term in range(size):
            weights = weight * records.terms[:, term]
            information[:, term] = self._sum_terms(weights)
            by_cell = np.bincount(self._cells, weights, self.items * self._occasions)
            cross[:, term] = by_cell.reshape(self.items, -1)
        pulls = residual / dispersion + weight * self._log_rates(curves, levels)
        return Quadratic(
            self._sum_terms(pulls),
            information,
            cross,
            self._by_occasion(pulls),
            self._by_occasion(weight),
            expected,
            demand,
            demand_variance,
            dispersion,
        )

    def noise(
        self, at: Quadratic, determined: Array, level_precision: Array, before: Noise
    ) -> Noise:
        """The noise that the misfit shows, by Pearson's statistic.

        Each item is taken at its own level, or else best sellers could be mistaken for noise. That
        uses up some of each record, as do its occasion's level and the `determined` (N,) other
        terms of its curve.
        """
        if not self._by_period.any():
            return before
        item, occasion = self._records.item, self._records.occasion
        own_level = divide(
            *(self._by_item(each / at.dispersion) for each in (at.demand, at.expected))
        )
        expected, weight = at.expected * own_level[item], at.expected / at.dispersion
        used = divide(1 + determined, self._by_item(weight))[item]
        used += (1 / (at.level_information + level_precision))[occasion]
        # A record that was expected to sell next to nothing says little about noise.
        telling = self._by_period * expected / (expected + 1)
        left = positive_part(1 - weight * used)
        free = telling * left
        beyond = before.excess * expected * self._each_period
        errors = (at.demand - expected) ** 2 + left * at.demand_variance
        misfit = self._by_period * errors / ((expected + 1) * (1 + beyond))
        typical = np.minimum(misfit, WILDEST * before.scale[-1])
        usual = (typical.sum() + GUESS_RECORDS) / (free.sum() + GUESS_RECORDS)
        scale = (self._by_item(misfit) + BORROWED_RECORDS * usual) / (
            self._by_item(free) + BORROWED_RECORDS
        )
        share = beyond / (1 + beyond)
        excess = before.excess * (share @ typical) / usual + GUESS_RECORDS * USUAL_EXCESS
        excess = min(excess / (share @ free + GUESS_RECORDS), MOST_EXCESS)
        return Noise(scale.clip(LEAST_NOISE, limits.REWARD_MAGNITUDE), excess)

    def step(
        self, curves: Array, target: Array, levels: Array, aim: Array
    ) -> tuple[Array, Array, float]:
        """The curves `target` and the levels `aim`, or points on the way for those that they are
        too far for. Last comes the largest change of a record's log rate."""
        move, shift = target - curves, (aim - levels).clip(-LARGEST_STEP, LARGEST_STEP)
        changes, farthest = self._log_rates(move, shift), np.full(self.items, LARGEST_STEP)
        np.maximum.at(farthest, self._records.item, np.abs(changes))
        moved = curves + move * (LARGEST_STEP / farthest)[:, None]
        return moved, levels + shift, float(np.abs(changes).max(initial=0))

    def _expected(self, curves: Array, levels: Array, level_variance: Array) -> Array:
        """`level_variance` (N,) is that of each item's own level. Without it, a catalogue of items
        with a sale or two each would seem to sell more than it does."""
        log_rates = self._log_rates(curves, levels)
        log_rates += level_variance.clip(max=4)[self._records.item] / 2
        return np.asarray(self._records.heard * np.exp(log_rates.clip(-50, 50)))

    def _log_rates(self, curves: Array, levels: Array) -> Array:
        own = np.einsum("np,np->n", self._records.terms, curves.take(self._records.item, axis=0))
        return np.asarray(own + levels[self._records.occasion])

    def _by_item(self, amounts: Array) -> Array:
        return np.bincount(self._records.item, amounts, self.items).astype(float, copy=False)

    def _by_occasion(self, amounts: Array) -> Array:
        sums = np.bincount(self._records.occasion, amounts, self._occasions)
        return sums.astype(float, copy=False)

    def _sum_terms(self, weights: Array) -> Array:
        """(N, P): the weighted sum of the terms of each item's records."""
        self._summing.data = weights
        return np.asarray(self._summing @ self._records.terms)


def _at_least(stock: Array, mean: Array, dispersion: Array) -> tuple[Array, Array]:
    """The mean and the variance of a negative binomial count, given that it reaches `stock`."""
    dispersion = np.maximum(dispersion, 1.001)
    shape, odds = mean / (dispersion - 1), 1 - 1 / dispersion
    # Weighting the chances by d, and then by d(d − 1), gives the same family with a larger shape.
    tails = [betainc(np.maximum(stock - k, 1e-9), shape + k, odds) for k in range(3)]
    tails[0] *= tails[0] > 1e-100  # that far out, demand is taken to be the stock
    first = np.maximum(mean * divide(tails[1], tails[0]), stock)
    second = mean * (mean + dispersion - 1) * divide(tails[2], tails[0]) + first
    return first, positive_part(second - first**2)
