"""A catalogue's items: what callers have said of each, and their features as columns of the model.

Features are kept as hashed terms, which take the same small room whatever was sent. The terms that
several items share become the columns by which an item's level and slope may differ.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import nan
from typing import Any
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array

from armful import limits
from armful.bandits.features.fields import read_fields
from armful.bandits.state import Stateful, from_json_array, padded, to_json_array
from armful.bandits.types import Array

FIELD_BITS = 32
"""A term's key is the hash of its field, then the hash of its value. No key is 0."""
_ORDER = {"number": 0, "category": 0, "set": 1, "vector": 2, "words": 3}


def item_terms(features: Any, cut: set[str] | None = None) -> list[tuple[int, float]]:
    """Each term's key, with its number or with NaN if it is a category.

    Past `limits.ITEM_TERMS`, single values are kept before sets, vectors and words, and the names
    of the fields that lost anything are added to `cut`.
    """
    cut = set() if cut is None else cut
    fields = sorted(read_fields(features, cut).items(), key=lambda field: _ORDER[field[0][1]])
    terms: list[tuple[int, float]] = []
    for (name, kind), value in fields:
        for label, number in _parts(kind, value):
            if len(terms) == limits.ITEM_TERMS:
                cut.add(name)
                break
            terms.append((_key(name, kind, label), number))
    return terms


def _parts(kind: str, value: Any) -> Iterator[tuple[str, float]]:
    if kind in ("number", "vector"):
        numbers = [value] if kind == "number" else value
        return ((str(index), number) for index, number in enumerate(numbers))
    return ((member, nan) for member in ([value] if kind == "category" else value))


@lru_cache(maxsize=4_096)
def _key(name: str, kind: str, label: str) -> int:
    return (crc32(f"{kind} {name}".encode()) >> 1 | 1) << FIELD_BITS | crc32(label.encode())


LISTING = ("price", "cost", "min_price", "max_price", "ending", "rate", "stock")

Item = Mapping[str, Any]
"""An item as a caller sends it: `id` and `price`, perhaps with the rest of `LISTING` and
`features`."""


def margin_of(item: Item, price: float) -> float:
    """What a sale at this price leaves, in the reports' money."""
    margin: float = (price - (item.get("cost") or 0.0)) * (item.get("rate") or 1.0)
    return margin


def listings_of(items: Sequence[Item]) -> Array:
    """(B, `LISTING`), with NaN for what was not given."""
    listings = np.array([[item.get(name) for name in LISTING] for item in items], float)
    return listings.reshape(-1, len(LISTING))


class Items(Stateful):
    """The ids of N items, and the latest that was said of each. Arrays have a row an item."""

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
            self.listings[list(latest)] = listings_of([items[index] for index in latest.values()])
        # Features need not come with every call.
        featured = {row: own for row, index in in_order if (own := items[index].get("features"))}
        if featured:
            self._set_terms({row: item_terms(own, cut) for row, own in featured.items()})
        return cut

    def keep(self, kept: Array) -> None:
        """Forget all but the rows `kept`, which are in order and close up."""
        ids = list(self.rows)
        self.rows = {ids[old]: new for new, old in enumerate(kept.tolist())}
        for name in self.stored:
            setattr(self, name, getattr(self, name)[kept])
        self._packed_ids = None

    def dump(self, prefix: str = "") -> dict[str, Array]:
        if self._packed_ids is None:  # a state is dumped after each change, to learn its size
            self._packed_ids = to_json_array(list(self.rows))
        return super().dump(prefix) | {f"{prefix}ids": self._packed_ids}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._packed_ids = arrays[f"{prefix}ids"]
        self.rows = {id: row for row, id in enumerate(from_json_array(self._packed_ids))}

    def _set_terms(self, terms: Mapping[int, list[tuple[int, float]]]) -> None:
        keys, numbers = term_arrays(list(terms.values()), self.terms.shape[1])
        self.terms = padded(self.terms, (0, keys.shape[1]))
        self.numbers = padded(self.numbers, (0, keys.shape[1]))
        self.terms[list(terms)], self.numbers[list(terms)] = keys, numbers


def term_arrays(rows: Sequence[list[tuple[int, float]]], width: int = 0) -> tuple[Array, Array]:
    """Several items' terms as keys and numbers, each at least `width` wide."""
    width = max([width, *map(len, rows)])
    filled = [term for row in rows for term in (*row, *[(0, 0.0)] * (width - len(row)))]
    table = np.array(filled, [("key", np.int64), ("number", float)]).reshape(len(rows), width)
    return table["key"], table["number"]


MOST_COLUMNS = 200
FEWEST_ITEMS = 2
"""A value that only one item has says nothing that the item's own record does not."""
QUANTILES = np.linspace(0, 1, 9)
SCORES = (QUANTILES - 0.5) * np.sqrt(12)
"""A number enters as its rank among the items, so that units and outliers do not matter."""


@dataclass(frozen=True)
class Traits:
    """Turns items' features into the J columns by which their level and slope may differ."""

    keys: Array
    """(J,): the keys of the terms that have a column, sorted. They are the commonest ones."""
    ranks: dict[int, tuple[Array, Array]]
    """For each column that is a number, some of its values and the scores that stand for them."""
    left_out: int
    """How many terms that several items share did not get a column."""

    @classmethod
    def of(cls, terms: Array, numbers: Array) -> "Traits":
        keys, counts = np.unique(terms[terms != 0], return_counts=True)
        shared = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= FEWEST_ITEMS)]
        keys, ranks = np.sort(keys[shared[:MOST_COLUMNS]]), {}
        is_number = (terms != 0) & ~np.isnan(numbers)
        terms, numbers = terms[is_number], numbers[is_number]
        for column in np.flatnonzero(np.isin(keys, terms)).tolist():
            quantiles = np.quantile(numbers[terms == keys[column]], QUANTILES, method="nearest")
            values, tied = np.unique(quantiles, return_inverse=True)
            ranks[column] = values, np.bincount(tied, SCORES) / np.bincount(tied)
        return cls(keys, ranks, len(shared) - len(keys))

    @property
    def fields(self) -> Array:
        """(J,): the field of each column."""
        return self.keys >> FIELD_BITS

    def matrix(self, terms: Array, numbers: Array, last: Array) -> csr_array:
        """(N, J + 1): the terms that have a column, and then the column `last`."""
        columns, count = self.keys.searchsorted(terms), len(terms)
        known = columns < self.keys.searchsorted(terms, "right")
        columns, values = columns[known], np.nan_to_num(numbers[known], nan=1.0)
        for column, (knots, scores) in self.ranks.items():
            own = columns == column
            values[own] = np.interp(values[own], knots, scores)
        rows = np.append(known.nonzero()[0], np.arange(count))
        columns = np.append(columns, np.full(count, len(self.keys)))
        return csr_array((np.append(values, last), (rows, columns)), (count, len(self.keys) + 1))
