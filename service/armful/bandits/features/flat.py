"""Any JSON as the flat features that the linear and kernel policies take."""

from typing import Any

from armful import limits
from armful.bandits.features.fields import read_fields
from armful.bandits.types import RawFeatures

PRESENT = "yes"
"""The value of a set's member. A category takes one slot in a model, where a number takes two."""


def flatten(raw: Any, cut: set[str] | None = None, *, read_text: bool = False) -> RawFeatures:
    """`raw` as `{name: number | text | boolean}`, or as it is if it is a vector or None.

    What was flat already stays as it is, so that a stored model meets the names that it learned.
    With `read_text`, text at the top level is read for times and words, as nested text always is.
    Past `limits.FEATURES`, single values are kept before vectors, sets and words, and the names
    of the fields that lost anything are added to `cut`.

    >>> flatten({"age": 31, "user": {"likes": ["golf"], "home": [0.5, 2]}})
    {'age': 31, 'user.home[0]': 0.5, 'user.home[1]': 2.0, 'user.likes[golf]': 'yes'}
    """
    if raw is None or (isinstance(raw, list) and _is_flat_vector(raw)):
        return raw
    cut = set() if cut is None else cut
    entries: list[tuple[str, str, Any]] = []  # a field, a flat name and a value
    if isinstance(raw, dict):
        kept = {name: value for name, value in raw.items() if _is_flat(value, read_text)}
        entries = [(name, name, value) for name, value in kept.items()]
        raw = {name: value for name, value in raw.items() if name not in kept}

    order = ["number", "category", "vector", "set", "words"]
    fields = sorted(read_fields(raw, cut).items(), key=lambda field: order.index(field[0][1]))
    for (name, kind), value in fields:
        if kind == "number":
            entries.append((name, name, _bounded(value)))
        elif kind == "category":  # an hour is both, and a straight line suits it less
            entries.append((name, name, value))
        elif kind == "vector":
            entries += [(name, f"{name}[{index}]", _bounded(x)) for index, x in enumerate(value)]
        else:
            entries += [(name, f"{name}[{member}]", PRESENT) for member in value]
    cut.update(field for field, _, _ in entries[limits.FEATURES :])
    return {name: value for _, name, value in entries[: limits.FEATURES]}


def _is_flat(value: object, read_text: bool) -> bool:
    if isinstance(value, str):
        return not read_text and len(value) <= limits.TEXT_CHARACTERS
    return value is None or _is_flat_number(value)


def _is_flat_vector(raw: list[Any]) -> bool:
    return len(raw) <= limits.FEATURES and all(map(_is_flat_number, raw))


def _is_flat_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= limits.CONTEXT_MAGNITUDE


def _bounded(number: float) -> float:
    return max(-limits.CONTEXT_MAGNITUDE, min(number, limits.CONTEXT_MAGNITUDE))
