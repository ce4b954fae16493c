"""The pooled model of a catalogue: what is believed of each item's demand, and of a new one's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from armful.bandits.knowledge import Knowledge
from armful.bandits.pricing.curves import LEVEL, USUAL_ELASTICITY, CommonCurve, DemandCurve
from armful.bandits.pricing.fitting import CurveFit, LevelPrior, fit_curves
from armful.bandits.pricing.items import LISTING, Item, Traits, item_terms, listings_of, term_arrays
from armful.bandits.pricing.likelihood import Observed, SalesLikelihood
from armful.bandits.pricing.records import PRICE_BITS, Records, SalesSum
from armful.bandits.pricing.sales import RECENT, Sales
from armful.bandits.types import Array, divide

STALE_SHARE = 0.01
"""A model is fitted again once the offers have changed by this share."""
STALE_PER_RECORD, STALE_EVENTS = 0.25, 100
"""It is also fitted again after enough events to repay the work, which grows with the records."""
STALE_SECONDS = 30
"""No model that lacks any news is used for longer than this."""
OWN_SPREAD, ODD_SPREAD = 0.25, 0.5
"""The share of the standard deviation of one item's own curve that is explored. Few items sell
enough to repay more, while what items share is explored in full."""
FADED = 1e-9
JITTER = 1e-9
PRICE, COST, STOCK = map(LISTING.index, ("price", "cost", "stock"))
STEEPEST_IMPLIED = 5.0
LATEST_PERIODS = 7
"""The coming period is expected to be as busy as the mean of this many before it."""


class Beliefs(NamedTuple):
    """The posterior of B items' curves. The second axis has each item as one of the rest, and then
    as an odd one."""

    means: Array
    """(B, 2, P), in a period as busy as the latest."""
    covariances: Array
    """(B, 2, P, P)"""
    roots: Array
    """(B, 2, P, P), of the narrower covariances from which the policy draws."""
    oddness: Array
    """(B,)"""
    shift: Array
    """(B,): the curve's z at the item's list price."""
    supply: Array
    """(3, B): the stock for each offer of a period, or NaN. Then a and b, where a/μ + b is the
    squared coefficient of variation of the period's demand, if an offer sells μ."""

    def of(self, contrasts: Array) -> tuple[Array, Array]:
        """(B, C): the mean and the standard deviation of curve · contrast, for (B|1, C, P)."""
        means = (contrasts[:, None] @ self.means[..., None])[..., 0]
        variances = (contrasts[:, None] @ self.covariances * contrasts[:, None]).sum(axis=-1)
        weights = np.stack([1 - self.oddness, self.oddness], axis=1)[..., None]
        mean = (weights * means).sum(axis=1)
        return mean, np.sqrt((weights * (variances + (means - mean[:, None]) ** 2)).sum(axis=1))

    def sales(self, log_rates: Array) -> Array:
        """(B, ...): what an offer is expected to sell, given the logarithm of its demand. With a
        stock, that is the mean of the lesser of the stock and a lognormal demand."""
        sales = np.exp(log_rates.clip(-50, 50))
        if (limited := ~np.isnan(self.supply[0])).any():
            stock, a, b = self.supply[:, limited].reshape(3, -1, *[1] * (sales.ndim - 1))
            mean = sales[limited]
            width = np.sqrt(np.log1p(a / mean + b))
            room = np.log(np.maximum(stock, 1e-300) / mean) / width
            sales[limited] = mean * ndtr(room - width / 2) + stock * ndtr(-room - width / 2)
        return np.asarray(sales)


class DemandModel:
    """The fitted demand of one run's catalogue, which never changes once it is made. Arrays by item
    have a last row for any new item."""

    def __init__(self, knowledge: Knowledge, run: int, before: "DemandModel | None") -> None:
        records, problem = _sales(knowledge).runs[run], knowledge.problem
        self.changes, self.made_at = records.changes, knowledge.now
        self._forgotten = float(records.forgotten[0])
        self.offers = float(records.offers.sum())
        self.in_flight = _in_flight(knowledge, run)
        self._ladder = np.unique([arm.factor for arm in problem.arms if arm.factor])
        self.curve = DemandCurve.through(self._ladder)
        items = records.items
        self.rows, self.traits = items.rows.copy(), Traits.of(items.terms, items.numbers)

        count, item, offers = len(self.rows) + 1, records.item, records.offers
        x, log_list = divide(records.sums.T[[SalesSum.LOG_FACTOR, SalesSum.LOG_LIST]], offers)
        self.usual = divide(
            np.bincount(item, offers * log_list, count), np.bincount(item, offers, count), np.nan
        )
        """The mean log of each item's list price."""
        self.tried = np.array([np.full(count, np.inf), np.zeros(count)])
        """The lowest and the highest price at which each item has been offered."""
        np.minimum.at(self.tried[0], item[offers > 0.5], np.exp(x + log_list)[offers > 0.5])
        np.maximum.at(self.tried[1], item[offers > 0.5], np.exp(x + log_list)[offers > 0.5])

        occasions = Occasions(knowledge, records)
        has_sold = records.sums[:, SalesSum.SOLD] > FADED
        sold, squares = records.sums.T[[SalesSum.SOLD, SalesSum.SQUARES]] * has_sold
        # An offer that has sold has been heard from, however young it is.
        answered = np.minimum(divide(sold**2, squares), records.sums[:, SalesSum.OUTCOMES])
        heard = np.maximum(_sales(knowledge).heard(run, self.in_flight), answered)
        used = np.flatnonzero((offers > 0.5) & (heard > FADED) & (occasions.of_record >= 0))
        used = used[np.argsort(item[used], kind="stable")]
        observed = Observed(
            item[used],
            occasions.of_record[used],
            self.curve.terms(x[used], log_list[used] - self.usual[item[used]]),
            heard[used],
            sold[used],
            squares[used],
            occasions.periods[used],
            records.sums[used, SalesSum.SOLD_OUT],
            records.sums[used, SalesSum.SOLD_OUT_UNITS],
        )
        features = self._features(items.listings, items.terms, items.numbers)
        features.resize((count, features.shape[1]))
        self.fit: CurveFit = fit_curves(
            self.curve,
            SalesLikelihood(observed, count, len(occasions.prior.mean)),
            CommonCurve(features, self.curve.size),
            np.append(self.traits.fields, 0),
            occasions.prior,
            before.fit if before else None,
        )

        self._means = np.stack([self.fit.curves, self.fit.odd_curves], axis=1)
        self._means[..., LEVEL] += self.fit.levels[occasions.latest].mean()
        own, shared = self.fit.own_covariance, self.fit.shared_covariance()
        self._covariances = np.stack([own + shared, self.fit.odd_covariance + shared], axis=1)
        narrowed = np.stack([OWN_SPREAD**2 * own, ODD_SPREAD**2 * self.fit.odd_covariance], axis=1)
        narrowed += (shared + JITTER * np.eye(self.curve.size))[:, None]
        self._roots = np.linalg.cholesky(narrowed)
        live = ~occasions.is_history
        self._sales = np.bincount(self._step(np.exp(x)), answered * live, len(self._ladder))
        offered = np.bincount(item, offers * live, count)
        periods = np.bincount(item, occasions.periods * live, count)
        # An item whose offers are all still awaiting their sales is taken to have one a period.
        self._offers_a_period = divide(offered, periods * (offered > 0), 1.0)

    @classmethod
    def of(cls, knowledge: Knowledge, run: int = 0) -> "DemandModel":
        """The last one fitted to this knowledge, unless that is stale."""
        records = _sales(knowledge).runs[run]
        model = records.last_fit if isinstance(records.last_fit, DemandModel) else None
        if model and model._forgotten != records.forgotten[0]:  # the items have other rows by now
            model = None
        if model is None or model._is_stale(knowledge, records):
            model = cls(knowledge, run, model)
            records.last_fit = (records.original or records).last_fit = model
        return model

    def about(self, items: Sequence[Item]) -> Beliefs:
        """The beliefs about these items."""
        rows = np.array([self.rows.get(item["id"], -1) for item in items], int)
        terms = [item_terms(items[at].get("features")) for at in np.flatnonzero(rows < 0).tolist()]
        return self.beliefs(rows, listings_of(items), *term_arrays(terms))

    def beliefs(self, rows: Array, listings: Array, terms: Array, numbers: Array) -> Beliefs:
        """An item whose row is −1 is new, and is expected to be like those with its margin and its
        features. `terms` and `numbers` are those of the new items alone."""
        means, new = self._means[rows], rows < 0
        if new.any():
            features = self._features(listings[new], terms, numbers)
            for term, part in self.fit.common.parts.items():
                means[new, :, term] += (features @ self.fit.weights[part])[:, None]
        shift = np.nan_to_num(np.log(listings[:, PRICE]) - self.usual[rows])
        offers, (_, _, swing, (scale, excess)) = self._offers_a_period[rows], self.fit.variances
        supply = listings[:, STOCK] / offers, scale[rows] / offers, scale[rows] * excess + swing
        covariances, roots = self._covariances[rows], self._roots[rows]
        return Beliefs(means, covariances, roots, self.fit.oddness[rows], shift, np.array(supply))

    def sales_at(self, factors: Array) -> Array:
        """How many offers have sold at each of these steps, not counting history."""
        return np.asarray(self._sales[self._step(factors)])

    def _step(self, factors: Array) -> Array:
        return np.asarray(((self._ladder[1:] + self._ladder[:-1]) / 2).searchsorted(factors))

    def _features(self, listings: Array, terms: Array, numbers: Array) -> csr_array:
        """(N, J). The last column is how much steeper than usual an item's demand would have to be
        for its list price to be the best: by Lerner's rule, the elasticity is then 1 / margin."""
        margin = np.maximum(1 - listings[:, COST] / listings[:, PRICE], 1 / STEEPEST_IMPLIED)
        implied = np.where(listings[:, COST] > 0, 1 / margin - USUAL_ELASTICITY, 0)
        return self.traits.matrix(terms, numbers, implied)

    def _is_stale(self, knowledge: Knowledge, records: Records) -> bool:
        enough = min(STALE_SHARE * self.offers, STALE_EVENTS + STALE_PER_RECORD * len(records.keys))
        news, problem = records.changes - self.changes, knowledge.problem
        is_old = problem.clock == "seconds" and knowledge.now - self.made_at > STALE_SECONDS
        is_wanted_whole = is_old or records.original is not None
        return news > enough or (is_wanted_whole and bool(news or self.in_flight))


UNKNOWN_LEVEL = 3.0**2
"""The variance of a level that only its own sales can tell."""
PROMOTION, UNEXPLAINED = 0.3, 0.25**2
"""Prices that a seller set were set for a reason. In history, a time of low prices is expected to
have been this much busier anyway, as a logarithm, and any change of prices to have come with a
change of level that has this variance, however long it lasted."""
ALIKE = 0.05
"""Occasions whose mean log prices differ by about this much had different prices."""
FARTHEST_STEP = 20


class Occasions:
    """The T occasions that get a level in the model, and what is believed of those beforehand."""

    def __init__(self, knowledge: Knowledge, records: Records) -> None:
        problem, occasion, offers = knowledge.problem, records.occasion, records.offers
        lengths, starts, is_history = records.occasions()
        self.is_history = is_history[occasion]
        """(n,), as are the next two."""
        cell = np.unique(records.keys & ~PRICE_BITS, return_inverse=True)[1]
        periods = lengths[occasion] * divide(offers, np.bincount(cell, offers)[cell])
        is_by_period = self.is_history | bool(problem.calendar)
        self.periods = np.minimum(periods, offers).clip(min=1) * is_by_period
        """How many periods each record covers, or 0 if its offers are independent."""

        is_unfinished = is_awaited = np.zeros(len(starts), bool)
        if problem.calendar:
            ends = starts + problem.calendar.seconds
            is_unfinished = ~is_history & (ends > knowledge.now)
            has_sold = records.by_occasion(records.sums[:, SalesSum.SOLD]) > FADED
            is_awaited = ~is_history & ~has_sold & (starts + problem.window > knowledge.now)
        markups = records.markups()
        # Totals without dates could be from any times, so each step of price is an occasion.
        steps = np.rint(markups / ALIKE).clip(-FARTHEST_STEP, FARTHEST_STEP).astype(int)
        label = np.where(self._are_undated(records), len(starts) + FARTHEST_STEP + steps, occasion)
        counts = ~is_awaited[occasion]
        labels = np.union1d(label[counts], [0])
        self.of_record = np.where(counts, labels.searchsorted(label), -1)
        """Each record's index among the T, or −1 while none of its period's sales have come."""

        by_label = divide(np.bincount(label, offers * markups, 1), np.bincount(label, offers, 1))
        markup = by_label[labels]
        past, unfinished, start = (
            np.append(own, [other] * (2 * FARTHEST_STEP + 1))[labels]
            for own, other in ((is_history, True), (is_unfinished, False), (starts, 0))
        )
        alike = np.exp(-np.abs(markup[:, None] - markup) / ALIKE)
        self.prior = LevelPrior(
            -PROMOTION / 2 * np.tanh(2 * markup / ALIKE) * past,
            np.outer(past, past) * (UNKNOWN_LEVEL + UNEXPLAINED * alike)
            + np.diag(UNKNOWN_LEVEL * unfinished),
        )
        typical = np.flatnonzero(~past & ~unfinished & (labels > 0))
        typical = typical if len(typical) else np.flatnonzero(past | (labels == 0) & ~past.any())
        self.latest = typical[np.argsort(start[typical])[-LATEST_PERIODS:]]
        """The occasions by which to judge how busy the next period will be."""

    def _are_undated(self, records: Records) -> Array:
        """(n,): which records are history in which one item has several prices at one instant."""
        undated, own = np.zeros(len(records.keys), bool), self.is_history
        instants = records.item[own] + 1j * records.first[own]
        _, which, counts = np.unique(instants, return_inverse=True, return_counts=True)
        undated[own] = counts[which] > 1
        return undated


def _sales(knowledge: Knowledge) -> Sales:
    return knowledge.get(Sales, RECENT) or knowledge[Sales]


def _in_flight(knowledge: Knowledge, run: int) -> float:
    """How many outcomes are still to come. With periods, each one's level allows for that."""
    ledger, memory = knowledge.ledger, _sales(knowledge).memory
    if knowledge.problem.calendar or not len(ledger.timeline.starts):
        return 0.0
    return float(ledger.in_flight(memory.weight(ledger.timeline.ages()))[run].sum())
