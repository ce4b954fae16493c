"""The base classes of evidence, which is stored as named arrays and updated from events."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from armful.bandits.events import Events
from armful.bandits.types import Array


class Stateful:
    """An object that can be saved as named arrays, and restored from them."""

    stored: ClassVar[tuple[str, ...]]
    """The attributes that hold the state, each an array or another `Stateful`. Their names and
    shapes are the storage format."""

    def dump(self, prefix: str = "") -> dict[str, Array]:
        """The arrays themselves, not copies."""
        arrays: dict[str, Array] = {}
        for name in self.stored:
            value = getattr(self, name)
            if isinstance(value, Stateful):
                arrays |= value.dump(f"{prefix}{name}.")
            else:
                arrays[prefix + name] = value
        return arrays

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        """Load a dump into a new object. Arms and arrays added since the dump start at zero."""
        for name in self.stored:
            value = getattr(self, name)
            if isinstance(value, Stateful):
                value.restore(arrays, f"{prefix}{name}.")
            elif prefix + name in arrays:
                setattr(self, name, padded(arrays[prefix + name], value.shape))


class Evidence(Stateful, ABC):
    """Statistics of the log, updated as events arrive."""

    key: str
    """Identifies this evidence in `Knowledge` and in storage. Each class sets a default."""
    reversible: ClassVar[bool] = True
    """Whether taking a decision back leaves no trace of it. If not, a void needs a rebuild."""

    @classmethod
    def key_for(cls, name: str | None) -> str:
        return cls.key if name is None else f"{cls.key}:{name}"

    def named(self, name: str) -> Self:
        """Give this instance its own key, so that one `Knowledge` can hold several of a class."""
        if "." in name:  # dots separate the parts of a stored array's name
            raise ValueError(f"The name of evidence cannot contain a dot: {name!r}")
        self.key = self.key_for(name)
        return self

    def keep_apart(self, cuts: Array) -> None:
        """Receives the ticks of the earliest unanswered decisions, before each `advance`.

        Time buckets must not be merged across these ticks.
        """

    def advance(self, now: float) -> None:
        """Moves the clock to `now`. It never runs backwards, and no event is later than `now`."""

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
