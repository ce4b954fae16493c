"""What every kind of evidence shares: state as named arrays, and the way it learns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from armful.bandits.events import Events
from armful.bandits.types import Array


class Stateful:
    """An object whose whole state is its array attributes, and those of its stateful parts.

    The attributes' names are part of the storage format.
    """

    def dump(self, prefix: str = "") -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for name, value in vars(self).items():
            if isinstance(value, Stateful):
                arrays |= value.dump(f"{prefix}{name}.")
            elif isinstance(value, np.ndarray):
                arrays[prefix + name] = value
        return arrays

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        """Load a dump into a new object. Arms and arrays added since the dump start at zero."""
        for name, value in vars(self).items():
            if isinstance(value, Stateful):
                value.restore(arrays, f"{prefix}{name}.")
            elif isinstance(value, np.ndarray) and prefix + name in arrays:
                setattr(self, name, padded(arrays[prefix + name], value.shape))


class Evidence(Stateful, ABC):
    key: ClassVar[str]
    """Names this evidence in storage."""
    reversible: ClassVar[bool] = True
    """Whether taking a decision back leaves no trace of it. If not, a void needs a rebuild."""

    def keep_apart(self, cuts: Array) -> None:
        """Be told, before time passes, where the earliest unanswered decisions are."""

    def advance(self, now: float) -> None:
        """Let time pass. It never runs backwards, and no event is later than `now`."""

    @abstractmethod
    def update(self, events: Events) -> None: ...


def padded(array: Array, shape: tuple[int, ...]) -> Array:
    """`array`, extended with zeros along each axis on which `shape` is longer."""
    if all(have >= want for have, want in zip(array.shape, shape, strict=True)):
        return array
    larger = np.zeros(np.maximum(array.shape, shape), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def accumulate(sums: Array, index: tuple[Array | int, ...], amounts: Array) -> None:
    """Add `amounts[r, i]` to `sums[r, *index[r, i]]`, for a contiguous `sums`."""
    # One flat index is several times faster than `np.add.at` with a tuple.
    flat = np.arange(len(sums))[:, None]
    for length, part in zip(sums.shape[1:], index, strict=True):
        flat = flat * length + part
    np.add.at(sums.reshape(-1, copy=False), flat.ravel(), amounts.astype(float, copy=False).ravel())
