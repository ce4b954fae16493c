"""Draws of how much each price would sell, which the policy chooses by, and bounds for its guard.

`draw_demand` and `LadderBounds` serve one product, whose arms are its prices. Their arrays are
(R, K) unless noted. `QuoteScorer` does both jobs for a catalogue, from the pooled model.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.base import accumulate
from armful.bandits.inference.conjugate import beta_draws
from armful.bandits.knowledge import Knowledge
from armful.bandits.pricing.guard import CAUTION, MOST_SALES
from armful.bandits.pricing.model import Beliefs, DemandModel
from armful.bandits.pricing.quoting import rungs, todays_rung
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
class LadderBounds:
    """Bounds from what each price has sold, with no prior to flatter one hardly tried."""

    prices: Array
    """(K,)"""
    rates: Array
    noise: Array
    """The variance of the rate's logarithm."""

    @classmethod
    def of(cls, counts: Counts) -> "LadderBounds":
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
        ratio, leeway = divide(rates, own_rate), np.exp(CAUTION * np.sqrt(noise + own_noise))
        least, most = ratio / leeway, np.where(ratio > 0, ratio * leeway, np.inf)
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


DRAWS = 32
TRUSTED_SALES = 3
"""Until a higher factor has had about this many sales, `max_loss` allows that it has none."""
UNKNOWN = {"id": "", "price": 1.0}
WORTHWHILE = 0.01
"""An item leaves today's price only for a gain of more than this share of its profit."""
HOPE, FEAR = 0.5, 1.5
"""What a draw's good luck and its bad luck for a new price are multiplied by. So a doubtful price
is tried on few items, and today's price stays in use for as long as it might be the better."""


class QuoteScorer:
    """Thompson sampling. Every item has its own posterior, and all share one bank of noise."""

    def __init__(self, knowledge: Knowledge, models: Sequence[DemandModel], rng: Rng) -> None:
        self._models, self._factors = models, np.nan_to_num(rungs(knowledge.problem), nan=1.0)
        self._today = todays_rung(knowledge.problem) or 1.0
        noise = rng.standard_normal((len(models), models[0].curve.size, DRAWS // 2))
        self._noise = np.concatenate([noise, -noise], axis=-1)  # (R, P, M)
        # A draw takes the item to be odd if its chance of being so is above this.
        self._odd_above = (rng.permutation(DRAWS) + rng.random()) / DRAWS
        sales = np.array([model.sales_at(self._factors) for model in models])
        self._trust = 1 - np.exp(-sales / TRUSTED_SALES)

    def score(self, query: Query) -> Array:
        """(R, B, M, C): sales an offer."""
        scores = np.empty((len(self._models), query.requests, DRAWS, len(query.arms)))
        for run, noise in enumerate(self._noise):
            beliefs, terms = self._read(query, run)
            curves = beliefs.means[..., None] + beliefs.roots @ noise  # (B, 2, P, M)
            is_odd = self._odd_above < beliefs.oddness[:, None, None]
            curves = np.where(is_odd, curves[:, 1], curves[:, 0]).mT
            today = self._models[run].curve.terms(np.log([self._today]), beliefs.shift[:, None])
            changes = curves @ (terms - today).mT
            luck = changes - changes.mean(axis=1, keepdims=True)
            log_rates = curves @ today.mT + changes + luck * np.where(luck > 0, HOPE - 1, FEAR - 1)
            scores[run] = beliefs.sales(log_rates)
        is_today = self._factors[query.arms] == self._today
        # What is out of stock sells at no price, and so keeps today's.
        return np.where(is_today, scores * (1 + WORTHWHILE) + 1e-100, scores)

    def relative(self, query: Query, reference: Array) -> tuple[Array, Array]:
        shape = (len(self._models), query.requests, len(query.arms))
        reference = np.broadcast_to(reference, (*shape[:2], 1))
        least, most = np.empty((2, *shape))
        for run, column in enumerate(reference):
            beliefs, terms = self._read(query, run)
            own = np.take_along_axis(terms, column[..., None], 1)
            level, (change, error) = beliefs.of(own)[0], beliefs.of(terms - own)
            for bound, side in ((least, -CAUTION), (most, CAUTION)):
                sales = beliefs.sales(level + change + side * error)
                bound[run] = divide(sales, beliefs.sales(level)).clip(max=MOST_SALES)
        is_dearer = self._factors[query.arms] > self._factors[query.arms][reference]
        return least * np.where(is_dearer, self._trust[:, None, query.arms], 1), most

    def _read(self, query: Query, run: int) -> tuple[Beliefs, Array]:
        """The beliefs about the query's items, and the (B, C, P) terms of their quotes."""
        model, items = self._models[run], query.items or [UNKNOWN] * query.requests
        beliefs, factors = model.about(items), self._factors[None, query.arms]
        if query.prices is not None:
            listed = np.array([[item["price"]] for item in items], float)
            quoted = query.prices[run % len(query.prices)] / listed
            factors = np.where(quoted > 0, quoted, factors)
        return beliefs, model.curve.terms(np.log(factors), beliefs.shift[:, None])
