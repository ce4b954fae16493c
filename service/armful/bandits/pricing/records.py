"""What a catalogue has offered and sold, in a table of bounded size.

A *record* holds the offers and sales of one item, list price and factor on one *occasion*. Records
go by the prices themselves and not by arm, so a new list price, an `ending` and a price from before
the experiment all need no special case.

An occasion starts as one period. Once there are too many, those whose prices were alike on average
are merged, which cannot make a busy period look like an effect of price. An offer then counts by
how busy its period was, so weekends and sale weeks add no noise either.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from armful import limits
from armful.bandits.pricing.items import Item, Items
from armful.bandits.state import Stateful
from armful.bandits.types import Array, divide

LIST_STEP, FACTOR_STEP = 0.05, 0.01
"""Logarithms that round to the same multiple of these share a record, which keeps their mean."""
STEP_BITS = 16
ITEM_SHIFT, OCCASION_SHIFT = 2 * STEP_BITS, 52
"""From its highest bits down, a key has the occasion, the item, the list price and the factor."""
PRICE_BITS, CELL_BITS = (1 << ITEM_SHIFT) - 1, (1 << OCCASION_SHIFT) - 1
LAST_OCCASION = (1 << 63 - OCCASION_SHIFT) - 1
KEPT_SHARE = 0.9
"""Once the items or the records pass their limit, they are cut to this share of it."""
FEWEST_OCCASIONS, MOST_OCCASIONS = 16, 32
"""The limit on occasions lies between these. A large catalogue gets fewer, for a quick fit."""
AWAITED_PERIODS = 8
"""So many of the latest periods are kept apart while their sales are yet to come."""
MERGING_STEPS = 0.005 * 2.0 ** np.arange(12)
"""Occasions merge if their mean log prices round to one multiple of the first that will do."""
USUAL_SALES = 20
"""A period is taken to be as busy as any other, with the weight of this many sales."""
IMPORTED_EARLIER = 1e10
"""An imported description of an item counts as this many seconds older, so it never replaces a
caller's."""


class SalesSum(IntEnum):
    """The sums of a record."""

    OFFERS = 0
    LOG_FACTOR = 1
    LOG_LIST = 2
    SALES = 3
    PROFIT = 4
    OUTCOMES = 5
    SOLD = 6
    SQUARES = 7
    YOUNGEST, YOUNGER, YOUNG = 8, 9, 10
    """These count live offers. Each fades at its own speed, which tells how many offers are too
    young to have sold."""
    SOLD_OUT = 11
    """The periods whose whole stock was sold."""
    SOLD_OUT_UNITS = 12


LEARNED = slice(SalesSum.OUTCOMES, None)
"""The sums that the model reads, which fade if the policy forgets."""
YOUNG = slice(SalesSum.YOUNGEST, SalesSum.YOUNG + 1)
EXPOSURES = [SalesSum.OUTCOMES, SalesSum.YOUNGEST, SalesSum.YOUNGER, SalesSum.YOUNG]


class Records(Stateful):
    """One run's records, in the order of their keys, and the periods that they cover."""

    stored = ("items", "keys", "first", "last", "sums", "forgotten", "periods", "homes", "scales")

    def __init__(self) -> None:
        self.items = Items()
        self.keys: Array = np.zeros(0, np.int64)
        self.first, self.last = np.zeros(0), np.zeros(0)  # the times of their offers
        self.sums: Array = np.zeros((0, len(SalesSum)))
        self.forgotten = np.zeros(1)  # records dropped to keep within the limits
        self.periods = np.zeros(0, np.int64)
        """Sorted. Each is twice its start, plus 1 for *history*, whose prices were not drawn."""
        self.homes = np.zeros(0, np.int64)
        """Each period's occasion. Occasion 0 is for offers whose period is not known."""
        self.scales = np.zeros(0)
        """How busy each period was, beside the others of its occasion."""
        self.changes = 0
        """Events that bear on the model, since this object was made."""
        self.last_fit: object = None
        """A place for the model to be kept between uses. It is not stored."""
        self.original: Records | None = None
        """Set in a report's copy, whose model must lack no change. The original gets it too."""

    @property
    def item(self) -> Array:
        """Each record's row in `items`."""
        return (self.keys & CELL_BITS) >> ITEM_SHIFT

    @property
    def occasion(self) -> Array:
        return self.keys >> OCCASION_SHIFT

    @property
    def offers(self) -> Array:
        return self.sums[:, SalesSum.OFFERS]

    def add(
        self, items: Sequence[Item], times: Array, periods: Array, imported: Array, sums: Array
    ) -> set[str]:
        """Add one row of `sums` for each event. Returns the features that did not fit."""
        offered = sums[:, SalesSum.OFFERS] > 0
        rows = self.items.find(items, offered)
        listed_at = times - IMPORTED_EARLIER * imported
        new = [items[index] for index in np.flatnonzero(offered).tolist()]
        cut = self.items.describe(rows[offered], new, listed_at[offered])

        period = self._locate(periods)
        keys = _keys(rows, sums[:, SalesSum.LOG_LIST], sums[:, SalesSum.LOG_FACTOR])
        keys |= self.homes[period] << OCCASION_SHIFT
        self._open(keys[offered], times[offered])
        if not len(self.keys):
            return cut
        at = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        # The reward of a forgotten offer would be a sale out of nothing.
        known = (self.keys[at] == keys) & (times >= self.first[at])
        sums[:, [SalesSum.LOG_FACTOR, SalesSum.LOG_LIST]] *= sums[:, [SalesSum.OFFERS]]
        sums[:, EXPOSURES] *= self.scales[period, None]
        np.add.at(self.sums, at[known], sums[known])
        if self.homes.max() > self._most_occasions or len(self.keys) > limits.CATALOGUE_RECORDS:
            self._merge_occasions()
        if len(self.items) > limits.CATALOGUE_ITEMS or len(self.keys) > limits.CATALOGUE_RECORDS:
            self._forget_the_stalest()
        return cut

    def by_item(self, column: SalesSum) -> Array:
        return np.bincount(self.item, self.sums[:, column], len(self.items))

    def by_occasion(self, amounts: Array) -> Array:
        return np.bincount(self.occasion, amounts, self.homes.max(initial=0) + 1)

    def occasions(self) -> tuple[Array, Array, Array]:
        """Of each occasion: how many periods it has, the start of the latest, and whether it is
        history."""
        latest = np.zeros(self.homes.max(initial=0) + 1, np.int64)
        np.maximum.at(latest, self.homes, self.periods)
        return np.bincount(self.homes, minlength=1), latest // 2, latest % 2 == 1

    def markups(self) -> Array:
        """Each record's log price, less the mean of that over its item's offers."""
        total = self.sums[:, SalesSum.LOG_FACTOR] + self.sums[:, SalesSum.LOG_LIST]
        usual = divide(np.bincount(self.item, total), np.bincount(self.item, self.offers))
        return np.asarray(divide(total, self.offers) - usual[self.item])

    @property
    def _most_occasions(self) -> int:
        room = limits.CATALOGUE_RECORDS // len(self.items)
        return min(max(room, FEWEST_OCCASIONS), MOST_OCCASIONS)

    def _locate(self, periods: Array) -> Array:
        """The index of each of these periods. A new one gets an occasion of its own."""
        if len(new := np.setdiff1d(periods, self.periods)):
            at, homes = self.periods.searchsorted(new), self.homes.max(initial=0) + 1
            self.periods = np.insert(self.periods, at, new)
            self.scales = np.insert(self.scales, at, 1)
            homes = np.minimum(homes + np.arange(len(new)), LAST_OCCASION)
            self.homes = np.insert(self.homes, at, homes)
        return self.periods.searchsorted(periods)

    def _open(self, keys: Array, times: Array) -> None:
        """Make sure that these offers have records."""
        new = np.unique(keys)
        at = self.keys.searchsorted(new)
        if (lacking := at == self.keys.searchsorted(new, "right")).any():
            at = at[lacking]
            self.keys = np.insert(self.keys, at, new[lacking])
            self.first = np.insert(self.first, at, np.inf)
            self.last = np.insert(self.last, at, -np.inf)
            self.sums = np.insert(self.sums, at, 0, axis=0)
        at = self.keys.searchsorted(keys)
        np.minimum.at(self.first, at, times)
        np.maximum.at(self.last, at, times)

    def _merge_occasions(self) -> None:
        """Merges as few as will bring the occasions and the records well within their limits."""
        occasion, offers = self.occasion, self.offers
        _, latest, is_history = self.occasions()
        markup = divide(self.by_occasion(offers * self.markups()), self.by_occasion(offers))
        has_sold = self.by_occasion(self.sums[:, SalesSum.SOLD]) > 0
        since = max(
            latest[has_sold & ~is_history].max(initial=0),
            np.sort(latest[~is_history])[-AWAITED_PERIODS:][0],
        )
        is_apart = ~is_history & (latest >= since)
        is_apart[0] = True
        for step in MERGING_STEPS:
            kinds = np.column_stack(
                [
                    np.where(is_apart, -1, is_history),
                    np.where(is_apart, latest, np.rint(markup / step)),
                ]
            )
            kinds[0] = -2  # so that it stays the first
            home = np.unique(kinds, axis=0, return_inverse=True)[1]
            if home.max() <= 0.75 * self._most_occasions or step == MERGING_STEPS[-1]:
                merged = home[occasion] << OCCASION_SHIFT | self.keys & CELL_BITS
                keys, into = np.unique(merged, return_inverse=True)
                if len(keys) <= KEPT_SHARE * limits.CATALOGUE_RECORDS:
                    break
        scale = self._busyness(into, home)
        self.sums[:, EXPOSURES] *= scale[occasion, None]
        self.scales, self.homes = self.scales * scale[self.homes], home[self.homes]
        first, last = np.full(len(keys), np.inf), np.full(len(keys), -np.inf)
        np.minimum.at(first, into, self.first)
        np.maximum.at(last, into, self.last)
        sums: Array = np.column_stack(
            [np.bincount(into, column, len(keys)) for column in self.sums.T]
        )
        self.keys, self.first, self.last, self.sums = keys, first, last, sums

    def _busyness(self, into: Array, home: Array) -> Array:
        """How much each occasion sold beside the others that share its `home`, comparing only
        records that merge `into` one. Those have one item and one price, so neither can matter."""
        occasion = self.occasion
        outcomes, sold = self.sums[:, SalesSum.OUTCOMES], self.sums[:, SalesSum.SOLD]
        scale, offered = np.ones(len(home)), self.by_occasion(outcomes)
        for _ in range(20):  # iterative proportional fitting
            rates = divide(np.bincount(into, sold), np.bincount(into, outcomes * scale[occasion]))
            expected = self.by_occasion(outcomes * rates[into])
            scale = (self.by_occasion(sold) + USUAL_SALES) / (expected + USUAL_SALES)
            mean = divide(np.bincount(home, offered * scale), np.bincount(home, offered), 1.0)
            scale /= mean[home]
        return scale

    def _forget_the_stalest(self) -> None:
        """Drop the records that were offered longest ago, and the items that have none left."""
        newest_first = np.lexsort((-self.offers, -self.last))
        entries = np.sort(np.unique(self.item[newest_first], return_index=True)[1])
        most_items = int(KEPT_SHARE * limits.CATALOGUE_ITEMS)
        items = np.sort(self.item[newest_first[entries[:most_items]]])
        kept = newest_first[np.isin(self.item[newest_first], items)]
        kept = np.sort(kept[: int(KEPT_SHARE * limits.CATALOGUE_RECORDS)])
        self.forgotten += len(self.keys) - len(kept)
        items, rows = np.unique(self.item[kept], return_inverse=True)
        self.items.keep(items)
        self.keys = self.keys[kept] & ~(CELL_BITS ^ PRICE_BITS) | rows << ITEM_SHIFT
        self.first, self.last, self.sums = self.first[kept], self.last[kept], self.sums[kept]


def _keys(rows: Array, log_list: Array, log_factor: Array) -> Array:
    middle = 1 << STEP_BITS - 1
    steps = np.rint([log_list / LIST_STEP, log_factor / FACTOR_STEP]).clip(-middle, middle - 1)
    list_step, factor_step = steps.astype(np.int64) + middle
    keys: Array = (rows << STEP_BITS | list_step) << STEP_BITS | factor_step
    return keys
