"""A catalogue's part of the report: each item's elasticity and best price, the whole, and the
verdict."""

from dataclasses import replace
from math import isnan
from typing import Any, Literal, NamedTuple

import numpy as np

from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.pricing.demand import WORTHWHILE
from armful.bandits.pricing.guard import quoter_of
from armful.bandits.pricing.items import LISTING, margin_of
from armful.bandits.pricing.model import DemandModel
from armful.bandits.pricing.policy import Pricing
from armful.bandits.pricing.quoting import Quoter, rungs
from armful.bandits.pricing.records import SalesSum
from armful.bandits.pricing.sales import Sales
from armful.bandits.reporting.models import around
from armful.bandits.reporting.models.comparisons import Verdict
from armful.bandits.reporting.models.findings import Catalogue, CatalogueItem, Step
from armful.bandits.reporting.wording import counted
from armful.bandits.types import Array, divide

Order = Literal["offers", "profit", "gain"]
Z_95 = 1.96
NARROWEST_RANGE = 0.05
"""Where all arms have one factor, an elasticity is taken over this much of its logarithm either
way."""
NUDGE = 1e-4
QUOTED_ITEMS = 2_000
"""Quoting is slow, so totals take the prices of all but this many best sellers unrounded."""


def current_quoter(policy: Policy, knowledge: Knowledge) -> Quoter:
    if not (isinstance(policy, Pricing) and policy.limits_prices(knowledge.problem)):
        return Quoter(knowledge.problem)
    rule = policy.decision_rule(knowledge, np.random.default_rng(0), 1)
    return quoter_of(rule, knowledge.problem)


class BestPrices(NamedTuple):
    """For B items. Money is the posterior's mean, for each offer."""

    slot: Array
    """−1 where the limits allow no price."""
    price: Array
    today: Array
    """The profit at the list price."""
    gain: Array
    """What the best price earns beyond that."""
    gradients: Array
    """(2, B, P): how `today` and `gain` move with the item's curve."""


class ItemTable:
    """The first run's N items, without those whose offers were all voided. Arrays are (N,)."""

    def __init__(self, policy: Policy, knowledge: Knowledge) -> None:
        self._problem, records = knowledge.problem, knowledge[Sales].runs[0]
        self._quoter = replace(current_quoter(policy, knowledge), max_step=None)
        rows, items = np.flatnonzero(records.by_item(SalesSum.OFFERS) > 0.5), records.items
        self.ids: list[str] = np.array(list(items.rows), object)[rows].tolist()
        self._listings = dict(zip(LISTING, items.listings[rows].T, strict=True))
        self.offers, self.sales, self.profit = (
            records.by_item(column)[rows].round(9) + 0.0
            for column in (SalesSum.OFFERS, SalesSum.SALES, SalesSum.PROFIT)
        )
        for held in knowledge.caps.held_back():  # the model goes by what counts, and totals do not
            if held.item and held.item["id"] in self.ids:
                own = self.ids.index(held.item["id"])
                units = max(held.amount, 0) - max(held.counted, 0)
                self.sales[own] += units
                self.profit[own] += units * margin_of(held.item, held.price)
        self.model = model = DemandModel.of(knowledge)
        self._rows = np.array([model.rows.get(id, -1) for id in self.ids], int)
        new = rows[self._rows < 0]
        self._beliefs = model.beliefs(
            self._rows, items.listings[rows], items.terms[new], items.numbers[new]
        )

        # The slope of the straight line nearest to the curve, over the factors.
        x = np.log(np.unique(rungs(self._problem)[self._problem.listed]))
        x = x if np.ptp(x) > 0 else x + np.array([-1, 1]) * NARROWEST_RANGE
        weights = (x.mean() - x) / ((x - x.mean()) ** 2).sum()
        self.contrast: Array = weights @ model.curve.terms(x, np.zeros(1))
        """(P,): gives the elasticity of a curve."""
        means, errors = self._beliefs.of(self.contrast[None, None])
        self.elasticity, self.standard_error = means[:, 0], errors[:, 0]
        self.unusual = self._beliefs.oddness > 0.5

    def radius(self, gradients: Array) -> float:
        """Half the width of the interval of a sum over the items, from its (N, P) gradient."""
        by_row = np.zeros(self.model.fit.curves.shape)
        np.add.at(by_row, self._rows, gradients)
        return float(Z_95 * self.model.fit.variance_of(by_row) ** 0.5)

    def best(self, shown: Array | None = None) -> BestPrices:
        """The prices of the best sellers are exact quotes, as are those of the rows `shown`."""
        slots, listed = np.flatnonzero(self._problem.active), self._listings["price"][:, None]
        prices = self._quoter.unrounded(slots, self._listings)
        quoted = np.argsort(-self.sales, kind="stable")[:QUOTED_ITEMS]
        for row in (quoted if shown is None else np.union1d(quoted, shown)).tolist():
            quotes = self._quoter.quotes(slots.tolist(), self._item(row))
            prices[row] = np.nan
            prices[row, quotes.kept] = quotes.prices
        # The list price comes first. It is the answer only where no step is allowed.
        prices, beliefs = np.column_stack([listed, prices]), self._beliefs
        cost, rate = (self._listings[name][:, None] for name in ("cost", "rate"))
        margins = (prices - np.nan_to_num(cost)) * np.nan_to_num(rate, nan=1.0)
        terms = self.model.curve.terms(
            np.nan_to_num(np.log(prices / listed)), beliefs.shift[:, None]
        )
        level, level_error = beliefs.of(terms[:, :1])
        change, change_error = beliefs.of(terms - terms[:, :1])
        log_rates = level + level_error**2 / 2 + change
        worth = beliefs.sales(log_rates) * margins
        worth += (prices == listed) * (WORTHWHILE * np.abs(worth) + 1e-100)
        worth[:, 0] = -np.finfo(float).max
        column = np.nan_to_num(worth, nan=-np.inf, neginf=-np.inf).argmax(axis=1)
        best = np.arange(len(prices)), column

        profits = beliefs.sales(log_rates + change_error**2 / 2) * margins
        slopes = (beliefs.sales(log_rates + NUDGE) - beliefs.sales(log_rates)) / NUDGE * margins
        today, other = slopes[:, 0, None] * terms[:, 0], slopes[best][:, None] * terms[best]
        gain, gradients = profits[best] - profits[:, 0], np.array([today, other - today])
        slot = np.append(-1, slots)[column]
        return BestPrices(slot, prices[best], profits[:, 0], gain, gradients)

    def page(
        self, start: int, count: int, order: Order = "offers", search: str = ""
    ) -> tuple[list[CatalogueItem], bool]:
        """Some items, the highest first, and whether there are more."""
        by = self.offers if order == "offers" else self.profit
        if order == "gain":
            by = _shares_gained(self.best())
        rows, wanted = np.argsort(-by, kind="stable").tolist(), search.casefold()
        rows = [row for row in rows if wanted in self.ids[row].casefold()]
        shown = rows[start : start + count]
        best = self.best(np.array(shown, int))
        gain = _shares_gained(best)
        items = [
            CatalogueItem(
                id=self.ids[row],
                price=self._listings["price"][row],
                cost=self._item(row).get("cost"),
                offers=round(self.offers[row]),
                sales=self.sales[row],
                profit=self.profit[row],
                elasticity=self.elasticity[row],
                interval=around(self.elasticity[row], Z_95 * self.standard_error[row]),
                best_price=best.price[row] if best.slot[row] >= 0 else None,
                best_arm=self._problem.arms[best.slot[row]].id if best.slot[row] >= 0 else None,
                gain=gain[row] if np.isfinite(gain[row]) else None,
                unusual=bool(self.unusual[row]),
            )
            for row in shown
        ]
        return items, len(rows) > start + count

    def _item(self, row: int) -> dict[str, Any]:
        given = {name: float(column[row]) for name, column in self._listings.items()}
        return {"id": self.ids[row]} | {name: x for name, x in given.items() if not isnan(x)}


def _shares_gained(best: BestPrices) -> Array:
    return divide(best.gain, best.today * (best.slot >= 0), otherwise=np.nan)


FEWEST_SALES = 30
"""No gain is reported on fewer sales, since it would come mostly from the model's prior."""


def describe_catalogue(policy: Policy, knowledge: Knowledge) -> Catalogue | None:
    problem = knowledge.problem
    if not problem.is_catalogue:
        return None
    table = ItemTable(policy, knowledge)
    best, count = table.best(), len(table.ids)
    elasticity = interval = spread = gain = gain_interval = None
    if table.sales.sum() > 0:
        elasticity = float(table.elasticity.mean())
        interval = around(elasticity, table.radius(np.tile(table.contrast / count, (count, 1))))
        spread = float(table.contrast**2 @ table.model.fit.variances.items) ** 0.5
    offers = table.offers * (best.slot >= 0)
    if knowledge.ledger.tally().hits.sum() >= FEWEST_SALES and (today := offers @ best.today) > 0:
        gain = float(offers @ best.gain / today)
        gradients = (best.gradients[1] - gain * best.gradients[0]) * offers[:, None] / today
        gain_interval = around(gain, table.radius(gradients))
    factors = rungs(problem)
    best_for = np.bincount(best.slot[best.slot >= 0], minlength=problem.size)
    return Catalogue(
        items=count,
        offers=round(table.offers.sum()),
        sales=table.sales.sum(),
        profit=table.profit.sum(),
        elasticity=elasticity,
        interval=interval,
        spread=spread,
        unusual=table.unusual.sum(),
        gain=gain,
        gain_interval=gain_interval,
        steps=[
            Step(arm=problem.arms[each].id, factor=factors[each], best_for=best_for[each])
            for each in np.argsort(factors).tolist()
            if problem.active[each]
        ],
        forgotten=round(knowledge[Sales].runs[0].forgotten[0]),
    )


USEFUL_RADIUS = 1.5
"""An elasticity that is less sure than this does not say which way to move a price."""


def describe_history(policy: Policy, history: Knowledge) -> str | None:
    """How far a file alone tells the elasticity. `history` has learned nothing else."""
    catalogue = describe_catalogue(policy, history) if isinstance(policy, Pricing) else None
    if catalogue is None or catalogue.interval is None:
        return None
    low, high = catalogue.interval
    found = f"By this file alone, a typical item's elasticity is from {low:.1f} to {high:.1f}."
    if high - low < 2 * USEFUL_RADIUS:
        return found
    return (
        f"{found} So it tells how much each item sells, but little of what a price does. That "
        "takes dated rows in which some items' prices moved while others' stayed, or prices that "
        "were drawn at random and have their `probability`. The experiment will find it out."
    )


def judge_catalogue(catalogue: Catalogue, measured: str) -> Verdict:
    """The verdict where each item gets its own price. `measured` is what the holdout has shown."""
    estimate = "There are too few sales to say what the best prices would earn"
    if catalogue.gain is not None and catalogue.gain_interval is not None:
        low, high = catalogue.gain_interval
        estimate = (
            f"At their best prices, the {counted(catalogue.items, 'item')} should earn about "
            f"{abs(catalogue.gain):.0%} {'more' if catalogue.gain >= 0 else 'less'} than at their "
            f"list prices (from {low:+.0%} to {high:+.0%})"
        )
    summary = f"Each item gets its own price, so no arm is named. {estimate}; {measured}."
    return Verdict(state="inconclusive", reason="contextual", summary=summary)
