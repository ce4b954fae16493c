"""An item's features as hashed terms, which take the same small room whatever was sent."""

from collections.abc import Iterator
from functools import lru_cache
from math import nan
from typing import Any
from zlib import crc32

from armful import limits
from armful.bandits.features.fields import read_fields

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
