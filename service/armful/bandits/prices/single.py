"""The demand for one product, whose arms are its prices. Arrays are (R, K) unless noted."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.base import accumulate
from armful.bandits.inference.conjugate import beta_draws
from armful.bandits.prices.guard import CAUTION
from armful.bandits.query import Query
from armful.bandits.types import Array, Rng, divide, positive_part


def draw_demand(counts: Counts, rng: Rng, draws: int, weight: float) -> Array:
    """(R, M, K): the sales an offer at each price, with each offer counted `weight` times."""
    problem = counts.problem
    prices, rung = np.unique(problem.positions, return_inverse=True)
    sales, offers = np.zeros((2, problem.runs, len(prices)))  # arms of one price share their record
    weights = weight * problem.listed
    accumulate(sales, (rung,), weights * positive_part(counts.total))
    accumulate(offers, (rung,), weights * counts.n)
    if problem.binary:
        rates = beta_draws(1 + sales, 1 + positive_part(offers - sales), rng, draws)
        return _falling(rates, offers[:, None] + 2)[..., rung]
    # Quantities are counted in orders of the usual size, which are about Poisson.
    sums = (each.sum(axis=1, keepdims=True) for each in (counts.tally.squares, counts.tally.total))
    size = divide(*sums)
    size = np.where(size > 0, size, 1.0)
    orders = rng.gamma((1 + sales / size)[:, None], size=(problem.runs, draws, len(prices)))
    rates = orders / (offers[:, None] + 2)
    highest = rates.max(axis=-1, keepdims=True)
    falling = _falling(rates / highest, offers[:, None] + 2) * highest * size[..., None]
    return np.asarray(falling[..., rung])


@dataclass(frozen=True)
class LadderRecord:
    """What each price has sold, with no prior to flatter one that has hardly been tried."""

    prices: Array
    """(K,)"""
    rates: Array
    noise: Array
    """The variance of the rate's logarithm."""

    @classmethod
    def of(cls, counts: Counts) -> "LadderRecord":
        sales, squares = positive_part(counts.tally.total), counts.tally.squares
        offers = np.maximum(counts.heard, counts.tally.hits)
        noise = positive_part(divide(squares, sales**2, otherwise=1.0) - 1 / (offers + 2))
        return cls(counts.problem.positions, divide(sales, offers), np.minimum(noise, 1))

    def relative(self, query: Query, reference: Array) -> tuple[Array, Array]:
        prices = self.prices[None, None, query.arms]
        rates, noise = self.rates[:, None, query.arms], self.noise[:, None, query.arms]
        own_price, own_rate, own_noise = (
            np.take_along_axis(each, reference, axis=-1) for each in (prices, rates, noise)
        )
        ratio, doubt = divide(rates, own_rate), np.exp(CAUTION * np.sqrt(noise + own_noise))
        least, most = ratio / doubt, np.where(ratio > 0, ratio * doubt, np.inf)
        # A lower price sells at least as well, unless its record says otherwise.
        least = np.where(prices <= own_price, np.maximum(least, np.minimum(most, 1)), least)
        return np.where(prices >= own_price, np.minimum(least, 1), least), most


def _falling(rates: Array, weights: Array) -> Array:
    """The nearest rates from 0 to 1, in weighted squares, that never rise along the last axis."""
    # Each row is set below the one before, so that one pass over all of them keeps them apart.
    drop = 2.0 * np.arange(rates.size // rates.shape[-1]).reshape(*rates.shape[:-1], 1)
    weights = np.broadcast_to(weights, rates.shape).flatten()
    fitted = isotonic_regression((rates - drop).ravel(), weights=weights, increasing=False).x
    return np.asarray(np.clip(fitted.reshape(rates.shape) + drop, 0, 1))
