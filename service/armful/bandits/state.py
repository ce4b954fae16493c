"""The stored form of what has been learned: named arrays."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import orjson

from armful.bandits.types import Array

STATE_FORMAT = 3
"""It rises with any change to what states hold. `storage.upgrades` converts the older ones."""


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


def padded(array: Array, shape: tuple[int, ...]) -> Array:
    """`array`, extended with zeros along each axis on which `shape` is longer."""
    if all(have >= want for have, want in zip(array.shape, shape, strict=True)):
        return array
    larger = np.zeros(np.maximum(array.shape, shape), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def to_json_array(document: object) -> Array:
    """The bytes of `document` as JSON, which is how a state holds text. Tuples become lists."""
    return np.frombuffer(orjson.dumps(document, default=list), np.uint8)


def from_json_array(array: Array) -> Any:
    return orjson.loads(array.tobytes())
