"""One run's offers and sales. A *record* holds those of one item, list price and factor.

Records go by the prices themselves and not by arm, so a new list price, an `ending` and a price
from before the experiment all need no special case.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from armful import limits
from armful.bandits.evidence.catalogue.items import Item, Items
from armful.bandits.state import Stateful
from armful.bandits.types import Array

LIST_STEP, FACTOR_STEP = 0.05, 0.01
"""Logarithms that round to the same multiple of these share a record, which keeps their mean."""
STEP_BITS = 16
KEPT_SHARE = 0.9
"""Of a limit, once it has been passed."""
IMPORTED_EARLIER = 1e10
"""Seconds. A file's description of an item never replaces a caller's."""


class Column(IntEnum):
    """The sums of a record. Those from `OUTCOMES` on fade if the policy forgets."""

    OFFERS = 0
    LOG_FACTOR = 1
    LOG_LIST = 2
    SALES = 3
    PROFIT = 4
    OUTCOMES = 5
    SOLD = 6
    SQUARES = 7
    YOUNG = 8
    """This and the rest count live offers, and fade at several speeds."""


class Records(Stateful):
    """Arrays have one row for each record, in the order of the keys, and so of the items."""

    stored = ("items", "keys", "first", "last", "sums", "forgotten")

    def __init__(self, columns: int) -> None:
        self.items = Items()
        self.keys = np.zeros(0, np.int64)
        self.first, self.last = np.zeros(0), np.zeros(0)  # the times of their offers
        self.sums = np.zeros((0, columns))
        self.forgotten = np.zeros(1)  # records dropped to keep within the limits
        self.changes = 0
        """Events since this object was made."""
        self.last_fit: object = None
        """A place for the model to be kept between uses. It is not stored."""

    @property
    def item(self) -> Array:
        """Each record's row in `items`."""
        return self.keys >> 2 * STEP_BITS

    def add(self, items: Sequence[Item], times: Array, imported: Array, sums: Array) -> set[str]:
        """Add one row of `sums` for each event. Returns the features that did not fit."""
        offered = sums[:, Column.OFFERS] > 0
        rows = self.items.find(items, offered)
        listed_at = times - IMPORTED_EARLIER * imported
        new = [items[index] for index in np.flatnonzero(offered).tolist()]
        cut = self.items.describe(rows[offered], new, listed_at[offered])

        keys = _keys(rows, sums[:, Column.LOG_LIST], sums[:, Column.LOG_FACTOR])
        self._open(keys[offered], times[offered])
        if not len(self.keys):
            return cut
        at = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        # The reward of a forgotten offer would be a sale out of nothing.
        known = (self.keys[at] == keys) & (times >= self.first[at])
        sums[:, [Column.LOG_FACTOR, Column.LOG_LIST]] *= sums[:, [Column.OFFERS]]
        np.add.at(self.sums, at[known], sums[known])
        self.changes += len(items)
        if len(self.items) > limits.CATALOGUE_ITEMS or len(self.keys) > limits.CATALOGUE_RECORDS:
            self._forget_the_stalest()
        return cut

    def by_item(self, column: Column) -> Array:
        return np.bincount(self.item, self.sums[:, column], len(self.items))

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

    def _forget_the_stalest(self) -> None:
        """Drop the records that were offered longest ago, and the items that have none left."""
        newest_first = np.lexsort((-self.sums[:, Column.OFFERS], -self.last))
        entries = np.sort(np.unique(self.item[newest_first], return_index=True)[1])
        most_items = int(KEPT_SHARE * limits.CATALOGUE_ITEMS)
        end = entries[most_items] if len(entries) > most_items else len(newest_first)
        kept = np.sort(newest_first[: min(end, int(KEPT_SHARE * limits.CATALOGUE_RECORDS))])
        self.forgotten += len(self.keys) - len(kept)
        items, rows = np.unique(self.item[kept], return_inverse=True)
        self.items.keep(items)
        self.keys = rows << 2 * STEP_BITS | self.keys[kept] & (1 << 2 * STEP_BITS) - 1
        self.first, self.last, self.sums = self.first[kept], self.last[kept], self.sums[kept]
        self.last_fit = None


def _keys(rows: Array, log_list: Array, log_factor: Array) -> Array:
    middle = 1 << STEP_BITS - 1
    steps = np.rint([log_list / LIST_STEP, log_factor / FACTOR_STEP]).clip(-middle, middle - 1)
    list_step, factor_step = steps.astype(np.int64) + middle
    keys: Array = (rows << STEP_BITS | list_step) << STEP_BITS | factor_step
    return keys
