"""Turns raw features into columns of numbers, and learns the scale of each."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from armful.bandits.events import CALLERS
from armful.bandits.features.flat import flatten
from armful.bandits.features.pseudonyms import HiddenNames, hide, hide_name
from armful.bandits.features.ranges import Range, find
from armful.bandits.features.slots import (
    BLANK,
    INTERCEPT,
    VECTOR,
    Dropped,
    Growth,
    Key,
    Room,
    label,
    whole_of,
)
from armful.bandits.state import Stateful, from_json_array, padded, to_json_array
from armful.bandits.types import Array, FeatureRows, divide

INDICATOR_SD = 0.5
"""Columns of 0 and 1 share one scale: dividing by their own would blow rare categories up."""
SHARED_BY = 10
"""A slot's text is stored once subjects from this many of the `CALLERS` groups have had it."""


class Encoder(Stateful):
    """Gives each name and category a slot when it is first seen. Slot 0 is the intercept.

    A row is encoded the same way however long after its first sight, so its reward, or its
    voiding, meets the sums that its decision went into. Numbers are shifted by the first value
    seen, so that the squares of timestamps do not cancel. A number that is sometimes absent gets
    a second slot that says when it is present, and each further range of it gets two more.
    Categories past the cap share the intercept. Names and values are known by their pseudonyms.
    """

    stored = ("shifts", "sums", "callers", "dropped")  # and the documents in `dump`, as JSON

    def __init__(self, runs: int) -> None:
        self.slots: dict[Key, int] = {INTERCEPT: 0}
        self.shifts = np.zeros((runs, 1))
        self.sums = np.zeros((3, runs, 1))  # Σx, Σx², and how many values were neither 0 nor 1
        self.callers = np.zeros((CALLERS, 1), np.float32)
        """How many rows of each group of subjects have had each slot."""
        self.texts: dict[str, str] = {}
        """The names and values that are known in plain text, by pseudonym."""
        self.ranges: dict[str | int, list[Range]] = {}
        self.verbatim = HiddenNames()
        """Fields that an older model learned as whole categories, without words or times."""
        self.dropped = Dropped()
        self._room: Room | None = None
        self._index()

    @property
    def width(self) -> int:
        return len(self.slots)

    @property
    def rows(self) -> Array:
        """(R,): how many have been observed."""
        return self.sums[0, :, 0]

    def dump(self, prefix: str = "") -> dict[str, Array]:
        is_shared = ((self.callers > 0).sum(axis=0) >= SHARED_BY).tolist()
        shared = (part for key in compress(self.slots, is_shared) for part in key[1:])
        documents = {
            "keys": list(self.slots),
            "texts": {part: self.texts[part] for part in shared if part in self.texts},
            "ranges": list(self.ranges.items()),
            "verbatim": sorted(self.verbatim),
        }
        return super().dump(prefix) | {
            prefix + name: to_json_array(document) for name, document in documents.items()
        }

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        if f"{prefix}keys" in arrays:
            keys, self.texts, ranges, verbatim = (
                from_json_array(arrays[prefix + name])
                for name in ("keys", "texts", "ranges", "verbatim")
            )
            self.slots = {tuple(key): slot for slot, key in enumerate(keys)}
            self.ranges = {name: [Range(**each) for each in own] for name, own in ranges}
            self.verbatim = HiddenNames(verbatim)
        self._room = None
        self._index()

    def copy(self) -> "Encoder":
        """An encoder for queries, which does not change when this one learns."""
        twin = Encoder(len(self.shifts))
        twin.slots, twin.shifts, twin.sums = dict(self.slots), self.shifts.copy(), self.sums.copy()
        twin.ranges = {name: list(map(copy, own)) for name, own in self.ranges.items()}
        twin.texts, twin.verbatim = dict(self.texts), self.verbatim
        twin._index()
        # A number that was never absent has no slot to say that it is, so it is given its mean.
        is_number = np.array([kind == "number" for kind, _, _ in self.slots])
        twin._blank += self.scales()[0] * (is_number & (np.array(self._presence) == 0))
        return twin

    def extend(self, rows: FeatureRows, capacity: int, issued: Array | None = None) -> Array | None:
        """Give slots to what is new in `rows`, up to a width of `capacity`.

        What gets none is noted in `dropped`, for the rows that are newly `issued` (n,).
        If the width grew, returns for each slot the old slot that held its values so far, or
        `BLANK`: see `widened`.
        """
        self._room = self._room or Room(self.slots)
        is_new = self.width == 1 and not self.rows[0]
        known = len(self.texts)
        growth = Growth(
            self.slots, self.texts, self.ranges, self._room, self.verbatim, capacity, is_new
        )
        if isinstance(rows, np.ndarray):
            if not self._vector:
                for index in range(rows.shape[2]):
                    growth.add(("number", index, ""), shift=rows[:, 0, index])
        elif self._dense.table(rows) is None:
            signs = [0] * len(rows) if issued is None else issued.tolist()
            decisions = float(self.rows[0])
            for row, sign in zip(rows, signs, strict=True):
                lost, decisions = growth.see(row), decisions + sign
                if lost and sign > 0:
                    self.dropped.note(decisions, lost)
        if len(growth.sources) == self.shifts.shape[1]:
            if len(self.texts) > known:
                self._index()
            return None
        sources = np.array(growth.sources)
        self.sums = widened(self.sums, sources, axes=(2,))
        self.callers = widened(self.callers, sources, axes=(1,))
        self.shifts = padded(self.shifts, (len(self.shifts), self.width))
        for slot, shift in growth.shifts.items():
            self.shifts[:, slot] = shift
        self._index()
        return sources

    def encode(self, rows: FeatureRows) -> Array:
        """(R, rows, width), shifted but not scaled. What has no slot yet is left out."""
        if isinstance(rows, np.ndarray):
            x = np.ones((*rows.shape[:2], self.width))
            x[..., 1:] = rows[..., : self.width - 1] - self.shifts[:, None, 1:]
            return x
        x = self._blank[:1].repeat(len(rows), axis=0)
        if (table := self._dense.table(rows)) is not None:
            x[:, self._dense.slots], x[:, self._dense.present] = table - self._dense.shifts, 1
            x[:, 0] = 1
            return x[None]
        flat = [flatten(row, None, self.verbatim) for row in rows]
        if named := {index: row for index, row in enumerate(flat) if isinstance(row, dict)}:
            x[list(named)] = list(map(self._encode_named, named.values()))
        vectors = {index: row for index, row in enumerate(flat) if isinstance(row, list) and row}
        if vectors and self._vector:
            x[list(vectors)] = self._encode_vectors(vectors.values())
        x[:, 0] = 1
        return x[None]

    def encode_or_blank(self, rows: FeatureRows | None, count: int) -> Array:
        """Like `encode`, but without `rows` it gives `count` rows that have no features."""
        if rows is not None:
            return self.encode(rows)
        return self._blank[:, None].repeat(count, axis=1)

    def observe(self, x: Array, weight: Array, caller: Array | None = None) -> None:
        """Count encoded rows (R, n, width) towards the scales, each with a signed weight.

        Rows with no `caller` are not from a server's log, so all their text is kept.
        """
        if caller is None:
            self.callers[:] = 1
        else:
            groups = (caller == np.arange(CALLERS)[:, None]) * weight
            # A row that was learned before callers were counted takes back more than it gave.
            self.callers[:] = np.maximum(self.callers + groups @ x[0][:, self._witness], 0)
        # A column of 0 and 1 is shifted by one of them, so it holds only 0 and 1 − 2 × shift.
        fractional = (x != 0) & (x != 1 - 2 * self.shifts[:, None])
        for sums, column in zip(self.sums, (x, x * x, fractional), strict=True):
            sums += (weight[:, None].astype(float) @ column)[:, 0]

    def scales(self) -> tuple[Array, Array, Array]:
        """Each column's mean, the gain that standardises it, and its variance then: (R, width).

        A number's mean and gain come from the rows that have it. A column that has never varied
        gets a gain of zero.
        """
        present = self.sums[0][:, self._presence]
        mean, square, fractional = divide(self.sums, present)
        # Once the only rows that differed are taken back, what is left is rounding error.
        variance = (square - mean**2) * ((fractional > 0) | (self.sums[1] > 1e-6))
        indicator = (fractional == 0) & ((self.shifts == 0) | (self.shifts == 1))
        sd = np.where(indicator, INDICATOR_SD, np.sqrt(np.abs(variance)))
        gain = divide(np.ones(1), sd * (variance > 1e-12 * square))
        return mean, gain, variance * gain**2 * divide(present, self.rows[:, None])

    def standardiser(self) -> Array:
        """(R, width, width): `x @ this` has centred columns of unit spread, and the intercept."""
        mean, gain, _ = self.scales()
        matrix: Array = gain[:, None] * np.eye(self.width)
        matrix[:, self._presence, np.arange(self.width)] -= mean * gain  # absent is average
        matrix[:, 0, 0] = 1
        return matrix

    def labels(self) -> list[str]:
        """What each slot holds, for people. A pseudonym stands for text that is not known."""
        return [
            label((kind, self._text(name), self._text(part))) for kind, name, part in self.slots
        ]

    def _text(self, pseudonym: Any) -> Any:
        return self.texts.get(pseudonym, pseudonym)

    def _index(self) -> None:
        """Lay the slots out for `encode`, which runs on every request."""
        self._blank = np.zeros(self.shifts.shape)  # a row that has nothing
        self._blank[:, 0] = 1
        # For each slot, the one that says whether it is present: the intercept if it always is.
        self._presence = [
            self.slots.get(("present", name if part else whole_of(name), part), 0)
            if kind == "number"
            else 0
            for kind, name, part in self.slots
        ]
        # For each slot, the one that is 1 in the rows that have it.
        self._witness = [
            present if key[0] == "number" else slot
            for (key, slot), present in zip(self.slots.items(), self._presence, strict=True)
        ]
        self._numbers = {
            name: (slot, float(self.shifts[0, slot]), self._presence[slot], self._first_range(name))
            for (kind, name, part), slot in self.slots.items()
            if kind == "number" and not part
        }
        self._vector = [own[0] for name, own in self._numbers.items() if isinstance(name, int)]
        self._dense = Dense.of({self._text(name): own for name, own in self._numbers.items()})

    def _first_range(self, name: str | int) -> Range:
        """The simulator's arrays are not sorted into ranges."""
        return self.ranges[name][0] if name in self.ranges else Range(-np.inf, np.inf)

    def _encode_named(self, row: Mapping[str, float | str | bool | None]) -> list[float]:
        x: list[float] = self._blank[0].tolist()
        numbers = self._numbers
        for text, value in row.items():
            name = hide_name(text)
            if isinstance(value, str):
                x[self.slots.get(("category", name, hide(value)), 0)] = 1.0
            elif value is not None and name in numbers:
                slot, shift, present, first = numbers[name]
                x[slot] = value - shift
                x[present] = 1.0
                if not first.low <= value <= first.high:
                    self._move_to_its_range(x, name, value)
        return x

    def _encode_vectors(self, rows: Iterable[list[float]]) -> Array:
        """The server holds vectors to one length, but a log in a file may not. What a short one
        lacks is taken from the first one seen."""
        first, size = self.shifts[0, self._vector], len(self._vector)
        whole = [row if len(row) == size else [*row[:size], *first[len(row) :]] for row in rows]
        x, values = np.zeros((len(whole), self.width)), np.array(whole, float)
        x[:, self._vector] = values - first
        x[:, self.slots.get(("present", VECTOR, ""), 0)] = 1
        for index, ranges in self.ranges.items():
            if len(ranges) > 1 and isinstance(index, int):
                for row, value in zip(x, values[:, index].tolist(), strict=True):
                    self._move_to_its_range(row, index, value)
        return x

    def _move_to_its_range(self, x: list[float] | Array, name: str | int, value: float) -> None:
        if part := find(self.ranges[name], value).name:
            x[self._numbers[name][0]] = 0.0
            if slot := self.slots.get(("number", name, part)):
                x[slot], x[self._presence[slot]] = value - self.shifts[0, slot], 1.0


def widened(sums: Array, sources: Array, axes: tuple[int, ...]) -> Array:
    """Carry sums over an encoder's slots to the wider layout that `Encoder.extend` returned.

    The `axes` that run over the slots must be the last ones.
    """
    # One `take` from the flattened axes makes no copy besides the result.
    first, width, index = axes[0], sums.shape[-1], sources
    for _ in axes[1:]:
        index = index[..., None] * width + sources
    wider = sums.reshape(*sums.shape[:first], width ** len(axes)).take(index, axis=-1, mode="wrap")
    for axis in axes:
        np.moveaxis(wider, axis, 0)[sources == BLANK] = 0
    return wider


FEWEST_VALUES = 32
"""Fewer are read faster one by one."""


@dataclass(frozen=True)
class Dense:
    """Reads rows that hold an encoder's numbers and nothing else, all at once, which is quicker.
    Each list is in the order of `names`."""

    names: list[str | int]
    slots: list[int]
    shifts: Array
    present: list[int]
    ranges: list[Range]

    @classmethod
    def of(cls, numbers: Mapping[str | int, tuple[int, float, int, Range]]) -> Self:
        slots, shifts, present, ranges = ([own[at] for own in numbers.values()] for at in range(4))
        return cls(list(numbers), slots, np.array(shifts), present, ranges)  # type: ignore[arg-type]

    def table(self, rows: Sequence[Any]) -> Array | None:
        """(rows, names), or None if any row has something new, missing or unusual."""
        names = self.names
        if len(rows) * len(names) < FEWEST_VALUES:
            return None
        values: list[object] = []
        for row in rows:
            if type(row) is not dict or len(row) != len(names):
                return None
            values += map(row.get, names)
        if set(map(type, values)) != {float}:
            return None
        table = np.array(values).reshape(len(rows), len(names))
        bounds = zip(self.ranges, table.min(0).tolist(), table.max(0).tolist(), strict=True)
        return table if all(own.low <= a and b <= own.high for own, a, b in bounds) else None
