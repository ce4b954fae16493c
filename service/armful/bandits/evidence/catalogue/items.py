"""The items of one run: their ids, and what was last said of each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from armful.bandits.features.items import item_terms
from armful.bandits.state import Stateful, padded
from armful.bandits.types import Array

LISTING = ("price", "cost", "min_price", "max_price")

Item = Mapping[str, Any]
"""As a caller sends it: `id` and `price`, perhaps with the rest of `LISTING` and `features`."""


class Items(Stateful):
    """Arrays have one row for each of the N items."""

    stored = ("listed_at", "listings", "terms", "numbers")  # and `ids`, as the bytes of JSON

    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self.listed_at = np.zeros(0)
        self.listings = np.zeros((0, len(LISTING)))  # NaN for what was not given
        self.terms = np.zeros((0, 0), np.int64)  # see `item_terms`; 0 where an item has fewer
        self.numbers = np.zeros((0, 0))
        self._packed_ids: Array | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, items: Sequence[Item], may_add: Array) -> Array:
        """Each item's row. An unknown one is added where `may_add` says so, and is otherwise −1."""
        rows, ids = self.rows, [item["id"] for item in items]
        for index in np.flatnonzero(may_add).tolist():
            rows.setdefault(ids[index], len(rows))
        if added := len(rows) - len(self.listed_at):
            self.listed_at = np.append(self.listed_at, np.full(added, -np.inf))
            for name in self.stored[1:]:
                setattr(self, name, padded(getattr(self, name), (len(rows), 0)))
            self._packed_ids = None
        return np.array([rows.get(id, -1) for id in ids], np.int64)

    def describe(self, rows: Array, items: Sequence[Item], times: Array) -> set[str]:
        """Keep the latest description of each item. Returns the fields that did not fit."""
        order = np.argsort(times, kind="stable")
        order = order[times[order] >= self.listed_at[rows[order]]]
        in_order = list(zip(rows[order].tolist(), order.tolist(), strict=True))
        cut: set[str] = set()
        if latest := dict(in_order):
            self.listed_at[list(latest)] = times[list(latest.values())]
            listings = [[items[index].get(name) for name in LISTING] for index in latest.values()]
            self.listings[list(latest)] = np.array(listings, float)
        # Features need not come with every call.
        featured = {row: own for row, index in in_order if (own := items[index].get("features"))}
        if featured:
            self._set_terms({row: item_terms(own, cut) for row, own in featured.items()})
        return cut

    def listing(self, row: int) -> dict[str, float]:
        pairs = zip(LISTING, self.listings[row].tolist(), strict=True)
        return {name: number for name, number in pairs if not np.isnan(number)}

    def keep(self, kept: Array) -> None:
        """Forget all but the rows `kept`, which are in order and close up."""
        ids = list(self.rows)
        self.rows = {ids[old]: new for new, old in enumerate(kept.tolist())}
        for name in self.stored:
            setattr(self, name, getattr(self, name)[kept])
        self._packed_ids = None

    def dump(self, prefix: str = "") -> dict[str, Array]:
        if self._packed_ids is None:  # a state is dumped after each change, to learn its size
            self._packed_ids = np.frombuffer(orjson.dumps(list(self.rows)), np.uint8)
        return super().dump(prefix) | {f"{prefix}ids": self._packed_ids}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._packed_ids = arrays[f"{prefix}ids"]
        self.rows = {id: row for row, id in enumerate(orjson.loads(self._packed_ids.tobytes()))}

    def _set_terms(self, terms: Mapping[int, list[tuple[int, float]]]) -> None:
        keys, numbers = term_arrays(list(terms.values()), self.terms.shape[1])
        self.terms = padded(self.terms, (0, keys.shape[1]))
        self.numbers = padded(self.numbers, (0, keys.shape[1]))
        self.terms[list(terms)], self.numbers[list(terms)] = keys, numbers


def term_arrays(rows: Sequence[list[tuple[int, float]]], width: int = 0) -> tuple[Array, Array]:
    """Several items' terms as keys and numbers, each at least `width` wide."""
    width = max(width, *map(len, rows))
    filled = [term for row in rows for term in (*row, *[(0, 0.0)] * (width - len(row)))]
    table = np.array(filled, [("key", np.int64), ("number", float)]).reshape(len(rows), width)
    return table["key"], table["number"]
