"""The evidence of a catalogue: what it has offered and sold, by item, price and period.

Records are kept in `records`. Where an experiment has no periods, and in imported rows, the period
is the UTC day.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np

from armful import limits
from armful.bandits.calendar import DAY
from armful.bandits.events import Call, Events
from armful.bandits.evidence.arms.positions import outcomes_of
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.reports.usage import RECENT_DECISIONS, Recent
from armful.bandits.evidence.windows.fading import Memory
from armful.bandits.features.slots import Dropped
from armful.bandits.pricing.items import margin_of
from armful.bandits.pricing.records import LEARNED, YOUNG, Records, SalesSum
from armful.bandits.problem import Problem
from armful.bandits.types import Array, positive_part, raw_rows

YOUTHS = np.array([1 / 512, 1 / 32, 1 / 2])
"""The half-lives of the counts of young offers, as shares of the reward's window."""
SLOW_RECORDS = 5_000
RECENT = "recent"
"""The name of the instance that a policy with a half-life keeps besides the report's."""


class Sales(Evidence):
    """A catalogue's records in each run, and how old their offers are."""

    key = "sales"
    shared = True
    stored = ("now", "offers", "recent_below_cost", "dropped")  # and each run's records

    def __init__(self, problem: Problem, half_life: float | None = None) -> None:
        self.problem, self.memory = problem, Memory(half_life)
        self.runs = [Records() for _ in range(problem.runs)]
        self.now, self.offers = np.zeros(1), np.zeros(1)
        self.recent_below_cost = Recent(RECENT_DECISIONS)
        self.dropped = Dropped()
        # How many times each column halves in a unit of time.
        self._fading = np.zeros(len(SalesSum))
        self._fading[LEARNED] = 1 / (half_life or np.inf)
        self._fading[YOUNG] += 1 / (YOUTHS * (problem.window or np.inf))

    def advance(self, now: float) -> None:
        if now > self.now[0] and self._fading.any():
            weights = np.exp2((self.now[0] - now) * self._fading)
            for records in self.runs:
                records.sums *= weights
        self.now[0] = now

    def update(self, events: Events) -> None:
        if events.items is None or events.price is None:
            return
        imported = ~events.is_served
        is_history = imported & ~(events.probability < 1)  # nothing says that its price was drawn
        periods = 2 * self._period_starts(events).astype(np.int64) + is_history
        wanted = (events.price > 0) & ((events.issued != 0) | (events.observed != 0))
        for run, records in enumerate(self.runs):
            rows, every = np.flatnonzero(wanted[run]), raw_rows(events.items, run, events.count)
            if not len(rows):
                continue
            items, at = [every[row] for row in rows.tolist()], (run, rows)
            price, stock = events.price[at], np.array([item.get("stock") for item in items], float)
            margin = np.array(list(map(margin_of, items, price.tolist())))
            sums = self._sums(events, at, imported[at], stock)
            sums[:, SalesSum.LOG_LIST] = np.log([item["price"] for item in items])
            sums[:, SalesSum.LOG_FACTOR] = np.log(price) - sums[:, SalesSum.LOG_LIST]
            sums[:, SalesSum.PROFIT] = sums[:, SalesSum.SALES] * margin
            cut = records.add(items, events.time[at], periods[at], imported[at], sums)
            # A period's offers teach nothing until its sales come, so a price list needs no fit.
            is_news = (events.observed[at] != 0) | (events.issued[at] < 0) | imported[at]
            records.changes += int(is_news.sum()) if self.problem.calendar else len(rows)
            if run == 0:
                self._note(events.issued[at] * ~imported[at], margin < 0, cut)

    def heard(self, run: int, in_flight: float) -> Array:
        """Each record's known outcomes, if `in_flight` are still to come in the whole run.

        Those are taken from the young offers, at the speed of fading that leaves about as many.
        """
        sums = self.runs[run].sums
        outcomes = sums[:, SalesSum.OUTCOMES]
        if not self.problem.silence_is_zero or in_flight <= 0:
            return positive_part(outcomes)
        young = np.column_stack([0 * outcomes, sums[:, YOUNG], outcomes])
        speeds = np.arange(young.shape[1])
        speed = np.interp(in_flight, young.sum(axis=0), speeds)
        return positive_part(outcomes - young @ positive_part(1 - np.abs(speeds - speed)))

    def dump(self, prefix: str = "") -> dict[str, Array]:
        arrays = super().dump(prefix)
        for run, records in enumerate(self.runs):
            arrays |= records.dump(f"{prefix}{run}.")
        return arrays

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        for run, records in enumerate(self.runs):
            records.restore(arrays, f"{prefix}{run}.")

    def inherit(self, original: Self) -> None:
        """A large catalogue's model takes seconds to fit. A small one's is fitted afresh, so that
        every replica reports the very same figures."""
        for own, theirs in zip(self.runs, original.runs, strict=True):
            if len(own.keys) > SLOW_RECORDS:
                own.last_fit, own.changes, own.original = theirs.last_fit, theirs.changes, theirs

    def _period_starts(self, events: Events) -> Array:
        days = events.time // DAY * DAY * (self.problem.clock == "seconds")
        if events.period is None:
            return np.asarray(days)
        return np.where(np.isnan(events.period), days, events.period)

    def _sums(self, events: Events, at: tuple[int, Array], imported: Array, stock: Array) -> Array:
        """(n, `SalesSum`) for the events `at`, but for the columns of prices and profit."""
        sums, units = np.zeros((len(stock), len(SalesSum))), positive_part(events.reward[at])
        sums[:, SalesSum.OFFERS] = events.issued[at]
        sums[:, SalesSum.SALES] = sums[:, SalesSum.SOLD] = events.observed[at] * units
        sums[:, SalesSum.SQUARES] = sums[:, SalesSum.SOLD] * units
        sums[:, SalesSum.OUTCOMES] = outcomes_of(self.problem, events)[at]
        sums[:, YOUNG] = (events.issued[at] * ~imported)[:, None]
        if events.call is not None:
            # Only a look-up has the whole period's sales. Any beyond the stock show a delivery.
            is_look_up = events.call[at] & Call.NO_SUBJECT.value > 0
            sums[:, SalesSum.SOLD_OUT] = events.observed[at] * (is_look_up & (units == stock))
            sums[:, SalesSum.SOLD_OUT_UNITS] = sums[:, SalesSum.SOLD_OUT] * units
        sums[stock == 0, LEARNED] = 0  # no price would have sold it
        if self._fading.any():
            sums *= np.exp2((events.time[at] - self.now[0])[:, None] * self._fading)
        return sums

    def _note(self, served: Array, below_cost: Array, cut: set[str]) -> None:
        """What the report warns of."""
        self.offers += positive_part(served).sum()
        voided = below_cost[served < 0]
        self.recent_below_cost.add(below_cost[served > 0], voided if len(voided) else None)
        why = f"an item keeps {limits.ITEM_TERMS} values"
        self.dropped.note(float(self.offers[0]), {f: f"part of `{f}` ({why})" for f in sorted(cut)})
