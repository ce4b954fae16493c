"""Turns raw features into columns of numbers, and learns the scale of each."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import orjson

from armful import limits
from armful.bandits.features.flat import flatten
from armful.bandits.state import Stateful, padded
from armful.bandits.types import Array, FeatureRows, RawFeatures, divide

Key = tuple[str, str | int, str]
"""What a slot holds: its kind, the feature's name or index, and a category's value."""

INTERCEPT: Key = ("intercept", "", "")
VECTOR = -1
"""Names a vector as a whole, whose entries are present or absent together."""
BLANK = -1
"""The source of a new slot that was zero in every earlier row."""
INDICATOR_SD = 0.5
"""Columns of 0 and 1 share one scale: dividing by their own would blow rare categories up."""


class Encoder(Stateful):
    """Gives each name and category a slot when it is first seen. Slot 0 is the intercept.

    A row is encoded the same way however long after its first sight, so its reward, or its
    voiding, meets the sums that its decision went into. Numbers are shifted by the first value
    seen, so that the squares of timestamps do not cancel. A number that is sometimes absent gets
    a second slot that says when it is present. Categories past the cap share the intercept.
    """

    stored = ("shifts", "sums")  # and `keys`: the slots in order, as the bytes of a JSON list

    def __init__(self, runs: int) -> None:
        self.slots: dict[Key, int] = {INTERCEPT: 0}
        self.shifts = np.zeros((runs, 1))
        self.sums = np.zeros((3, runs, 1))  # Σx, Σx², and how many values were neither 0 nor 1
        self._index()

    @property
    def width(self) -> int:
        return len(self.slots)

    @property
    def rows(self) -> Array:
        """(R,): how many have been observed."""
        return self.sums[0, :, 0]

    def dump(self, prefix: str = "") -> dict[str, Array]:
        keys = np.frombuffer(orjson.dumps(list(self.slots)), np.uint8)
        return super().dump(prefix) | {f"{prefix}keys": keys}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        if (keys := arrays.get(f"{prefix}keys")) is not None:
            self.slots = {tuple(key): slot for slot, key in enumerate(orjson.loads(keys.tobytes()))}
        self._index()

    def copy(self) -> "Encoder":
        """An encoder that does not change when this one learns."""
        twin = Encoder(len(self.shifts))
        twin.slots, twin.shifts, twin.sums = dict(self.slots), self.shifts.copy(), self.sums.copy()
        twin._index()
        return twin

    def extend(self, rows: FeatureRows, capacity: int) -> Array | None:
        """Give slots to what is new in `rows`, up to a width of `capacity`.

        If the width grew, returns for each slot the old slot that held its values so far, or
        `BLANK`: see `widened`.
        """
        growth = _Growth(self, capacity)
        if isinstance(rows, np.ndarray):
            if not self._vector:
                for index in range(rows.shape[2]):
                    growth.add(("number", index, ""), shift=rows[:, 0, index])
        else:
            for row in rows:
                growth.see(row)
        if len(growth.sources) == self.shifts.shape[1]:
            return None
        sources = np.array(growth.sources)
        self.sums = widened(self.sums, sources, axes=(2,))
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
        x = np.zeros((len(rows), self.width))
        named = [index for index, row in enumerate(rows) if isinstance(row, dict)]
        if named:
            x[named] = [self._encode_named(flatten(rows[index])) for index in named]  # type: ignore[arg-type]
        vectors = [index for index, row in enumerate(rows) if isinstance(row, list) and row]
        if vectors and self._vector:
            values = np.array([rows[index] for index in vectors], float)[:, : len(self._vector)]
            x[np.ix_(vectors, self._vector)] = values - self.shifts[0, self._vector]
            x[vectors, self.slots.get(("present", VECTOR, ""), 0)] = 1
        x[:, 0] = 1
        return x[None]

    def encode_or_blank(self, rows: FeatureRows | None, count: int) -> Array:
        """Like `encode`, but without `rows` it gives `count` rows that hold only the intercept."""
        if rows is not None:
            return self.encode(rows)
        x = np.zeros((len(self.shifts), count, self.width))
        x[..., 0] = 1
        return x

    def observe(self, x: Array, weight: Array) -> None:
        """Count encoded rows (R, n, width) towards the scales, each with a signed weight."""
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
        variance = square - mean**2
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
        """What each slot holds, for people."""
        forms = {"number": "{0}", "category": "{0}={1}", "present": "{0} is present"}
        names = {VECTOR: "the vector"}
        return [
            forms.get(kind, kind).format(
                name if isinstance(name, str) else names.get(name, f"[{name}]"), value
            )
            for kind, name, value in self.slots
        ]

    def _index(self) -> None:
        """Lay the slots out for `encode`, which runs on every request."""
        numbers = {name: slot for (kind, name, _), slot in self.slots.items() if kind == "number"}
        # For each slot, the one that says whether it is present: the intercept if it always is.
        self._presence = [
            self.slots.get(("present", _whole(name), ""), 0) if kind == "number" else 0
            for kind, name, _ in self.slots
        ]
        self._vector = [slot for name, slot in numbers.items() if isinstance(name, int)]
        self._numbers = {
            name: (slot, float(self.shifts[0, slot]), self._presence[slot])
            for name, slot in numbers.items()
        }

    def _encode_named(self, row: Mapping[str, float | str | bool | None]) -> list[float]:
        x = [0.0] * self.width
        numbers = self._numbers
        for name, value in row.items():
            if isinstance(value, str):
                x[self.slots.get(("category", name, value), 0)] = 1.0
            elif value is not None and name in numbers:
                slot, shift, present = numbers[name]
                x[slot] = value - shift
                x[present] = 1.0
        return x


class _Growth:
    """One pass of `Encoder.extend`."""

    def __init__(self, encoder: Encoder, capacity: int) -> None:
        self.slots, self.capacity = encoder.slots, capacity
        self.sources = list(range(encoder.width))
        self.shifts: dict[int, Array | float] = {}
        self.first_row = encoder.width == 1 and not encoder.rows[0]
        self.categories = Counter(name for kind, name, _ in self.slots if kind == "category")
        self.numbers = {_whole(name) for kind, name, _ in self.slots if kind == "number"}
        self.always_present = self.numbers - {n for kind, n, _ in self.slots if kind == "present"}

    def add(self, key: Key, source: int = BLANK, shift: Array | float = 0.0) -> bool:
        if len(self.slots) >= self.capacity:
            return False
        self.shifts[len(self.slots)] = shift
        self.slots[key] = len(self.slots)
        self.sources.append(source)
        return True

    def see(self, row: RawFeatures) -> None:
        present: set[str | int] = set()
        if isinstance(row, list):
            if row:
                present.add(VECTOR)
            if row and VECTOR not in self.numbers:
                self._add_numbers(VECTOR, list(enumerate(row)))
        elif row:
            for name, value in row.items():
                if isinstance(value, str):
                    self._see_category(name, value)
                elif value is not None:
                    present.add(name)
                    if name not in self.numbers:
                        self._add_numbers(name, [(name, value)])
        if not self.always_present <= present:
            for absent in sorted(self.always_present - present, key=str):
                # Present in every row so far, so its past is a copy of the intercept's.
                self.add(("present", absent, ""), source=0)
            self.always_present &= present
        self.first_row = False

    def _see_category(self, name: str, value: str) -> None:
        key = ("category", name, value)
        if key not in self.slots and self.categories[name] < limits.CATEGORY_VALUES:
            self.categories[name] += self.add(key)

    def _add_numbers(self, whole: str | int, entries: Sequence[tuple[str | int, float]]) -> None:
        if not [name for name, first in entries if self.add(("number", name, ""), shift=first)]:
            return
        self.numbers.add(whole)
        if self.first_row:
            self.always_present.add(whole)
        else:
            self.add(("present", whole, ""))


def _whole(name: str | int) -> str | int:
    return VECTOR if isinstance(name, int) else name


def widened(sums: Array, sources: Array, axes: tuple[int, ...]) -> Array:
    """Carry sums over an encoder's slots to the wider layout that `Encoder.extend` returned.

    The `axes` that run over the slots must be the last ones.
    """
    # One `take` from the flattened axes makes no copy besides the result.
    first, width, index = axes[0], sums.shape[-1], sources
    for _ in axes[1:]:
        index = index[..., None] * width + sources
    wider = sums.reshape(*sums.shape[:first], -1).take(index, axis=-1, mode="wrap")
    for axis in axes:
        np.moveaxis(wider, axis, 0)[sources == BLANK] = 0
    return wider
