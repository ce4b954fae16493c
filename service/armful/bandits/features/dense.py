"""Reads rows that hold an encoder's numbers and nothing else, all at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from armful.bandits.features.ranges import Range
from armful.bandits.types import Array

FEWEST_VALUES = 32
"""Fewer are read faster one by one."""


@dataclass(frozen=True)
class Dense:
    """Each field is in the order of `names`."""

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
