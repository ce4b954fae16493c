"""The rows that a fit is given, and a cache of their fields, as JSON is slow to read."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armful.bandits.auto.entries import MAX_DIMENSIONS, Entries, FieldName, fields_of, gather
from armful.bandits.auto.sample import MAX_ROWS
from armful.bandits.types import Array

MAX_ENTRIES = 4_000_000
"""The most values, members and words in all rows together. Wide rows make a fit take fewer."""
MAX_BYTES = 64 << 20
"""The most JSON in all rows together."""
MAX_FIELDS = 256
"""The most fields of contexts, and again of candidates. The commonest in recent rows are kept."""
MAX_NAMED = 50
"""Dropped fields that are remembered by name."""
CHUNK = 500
"""Rows that are read at a time."""


class Shown(NamedTuple):
    """What was shown to whom: the part of a decision that a sample leaves in the log."""

    context: Any
    """In any form that `entries.fields_of` reads. So are the features."""
    candidate: str
    features: Any = None
    position: int | None = None

    @property
    def size(self) -> int:
        """The length of its JSON, if it is held as that."""
        return sum(len(raw) for raw in (self.context, self.features) if isinstance(raw, bytes))


class Row(NamedTuple):
    """One decision of a sample, or several that are alike."""

    key: Hashable
    """Names the decision in a `RowCache`, which reads each key's context and features once."""
    time: float
    """When it was made, in any unit."""
    context: Any
    candidate: str
    """The id of the candidate that was chosen."""
    features: Any = None
    reward: float = 0.0
    """All that has come so far, so 0 for silence."""
    arrived: float = 1.0
    """The share of rewards that come within this row's age, whether or not its own has. In a slate,
    the weight of its position multiplies it. A row at 0 teaches nothing."""
    repeat: float = 1.0
    """How many alike decisions it is."""
    chance: float = 1.0
    """The chance that each of them had of being in the sample."""
    correction: float = 1.0
    """Undoes the sample's preference for some rewards. For clicks, it is the chance that a click
    here would be kept over the chance that a silence would. For amounts, it is the row's weight."""


class ArmPrior(NamedTuple):
    """As if a candidate had already had `weight` outcomes that averaged `mean`."""

    mean: float
    weight: float
    features: Any = None


class Totals(NamedTuple):
    """A candidate's totals over the whole log, whether or not its rows are in the sample."""

    decisions: float
    reward: float


class FieldTable:
    """The entries of every field on one side: the contexts, or the candidates' features."""

    def __init__(self) -> None:
        self.fields: dict[FieldName, Entries] = {}
        self.dropped: dict[str, str] = {}
        """Why each field was cut or left out, by its name."""
        self._fresh: dict[FieldName, list[Entries]] = {}

    def read(self, numbered: Iterable[tuple[int, Any]], sizes: Array) -> None:
        """Take in raw rows, and add to `sizes` (n,) how many entries each has."""
        cut: set[str] = set()
        rows = [(row, fields_of(raw, cut)) for row, raw in numbered]
        counts = Counter(field for _, fields in rows for field in fields)
        wanted = {field for field, _ in counts.most_common(MAX_FIELDS)}
        self._drop(cut, "too_large")
        self._drop((name for name, _ in counts.keys() - wanted), "too_many_fields")
        for field, entries in gather(rows, wanted).items():
            self._fresh.setdefault(field, []).append(entries)
            np.add.at(sizes, entries.rows, 1)

    def rearrange(self, moved: Array, first: int, count: int) -> None:
        """Move the old rows to their places `moved`, add the new, and keep those from `first`."""
        parts = {
            field: [Entries(moved[old.rows], old.keys, old.values)]
            for field, old in self.fields.items()
        }
        for field, fresh in self._fresh.items():
            parts.setdefault(field, []).extend(reversed(fresh))
        self.fields, self._fresh = {}, {}
        for field in sorted(parts):
            entries = Entries.joined([_from_row(part, first) for part in parts.pop(field)])
            if len(entries):
                self.fields[field] = entries

        def recent_rows(field: FieldName) -> int:
            rows = self.fields[field].rows
            return len(np.unique(rows[rows >= count - first - 4 * CHUNK]))

        if len(self.fields) > MAX_FIELDS:
            for field in sorted(self.fields, key=recent_rows, reverse=True)[MAX_FIELDS:]:
                del self.fields[field]
                self._drop([field[0]], "too_many_fields")

    def _drop(self, names: Iterable[str], reason: str) -> None:
        self.dropped |= dict.fromkeys(sorted(names)[:MAX_NAMED], reason)
        self.dropped = dict(list(self.dropped.items())[-MAX_NAMED:])


class RowCache:
    """Holds the rows of the last fit, and no others. Use one for each experiment.

    Rewards are never cached.
    """

    def __init__(self) -> None:
        self.contexts, self.candidates = FieldTable(), FieldTable()
        self._places: dict[Hashable, int] = {}
        self._sizes = np.zeros(0, np.intp)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def forget(self, keys: Sequence[Hashable]) -> None:
        """Have these rows read again, as their contexts have changed. Names may go with them."""
        for key in keys:
            self._places.pop(key, None)
        self.contexts.dropped, self.candidates.dropped = {}, {}

    def update(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Hold the newest of `rows`, which are oldest first, and return those that had room."""
        count = len(rows)
        before = np.fromiter((self._places.get(row.key, -1) for row in rows), np.intp, count)
        known = before >= 0
        moved = np.full(len(self._sizes), -1)
        moved[before[known]] = np.flatnonzero(known)
        sizes = np.zeros(count, np.intp)
        sizes[known] = self._sizes[before[known]]

        first, held = count, 0
        while first > 0 and held < MAX_ENTRIES:
            chunk = slice(max(first - CHUNK, 0), first)
            if new := (chunk.start + np.flatnonzero(~known[chunk])).tolist():
                self.contexts.read(((row, rows[row].context) for row in new), sizes)
                self.candidates.read(((row, rows[row].features) for row in new), sizes)
            first, held = chunk.start, held + sizes[chunk].sum()

        self.contexts.rearrange(moved, first, count)
        self.candidates.rearrange(moved, first, count)
        self._places = {row.key: place for place, row in enumerate(rows[first:])}
        self._sizes = sizes[first:]
        return rows[first:]


def room_for(typical: Sequence[Shown]) -> int:
    """How many rows like these a fit can hold. It moves in steps, so it seldom changes."""
    entries = sum(
        min(len(value), MAX_DIMENSIONS) if isinstance(value, list) else 1
        for row in typical
        for raw in (row.context, row.features)
        for value in fields_of(raw).values()
    )
    share = max(entries / MAX_ENTRIES, sum(row.size for row in typical) / MAX_BYTES)
    excess = max(share / max(len(typical), 1) * MAX_ROWS, 1)
    return int(MAX_ROWS / 1.2 ** np.ceil(np.log(excess) / np.log(1.2)))


def _from_row(entries: Entries, first: int) -> Entries:
    if entries.rows.min() < first:
        entries = entries[entries.rows >= first]
    return Entries(entries.rows - first, entries.keys, entries.values)
