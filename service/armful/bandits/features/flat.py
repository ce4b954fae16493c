"""Any JSON as the flat features that the linear and kernel policies take."""

from collections.abc import Container
from typing import Any

from armful import limits
from armful.bandits.features.fields import read_fields
from armful.bandits.types import RawFeatures

PRESENT = "yes"
"""The value of a set's member. A category takes one slot in a model, where a number takes two."""
_NESTED = (dict, list)


def flatten(raw: Any, cut: set[str] | None = None, verbatim: Container[str] = ()) -> RawFeatures:
    """`raw` as `{name: number | text | boolean}`, or as it is if it is a vector or None.

    Numbers, booleans and codes at the top level stay as they are, so that a stored model meets
    the names that it learned. So does the text of the `verbatim` fields.
    Past `limits.FEATURES`, single values are kept before vectors, sets and words, and the names
    of the fields that lost anything are added to `cut`.

    >>> flatten({"age": 31, "user": {"likes": ["golf"], "home": [0.5, 2]}})
    {'age': 31, 'user.home[0]': 0.5, 'user.home[1]': 2.0, 'user.likes[golf]': 'yes'}
    """
    if raw is None or (isinstance(raw, list) and _is_flat_vector(raw)):
        return raw
    entries: list[tuple[str, str, Any]] = []  # a field, a flat name and a value
    if isinstance(raw, dict):
        rest = _to_be_read(raw, verbatim)
        if not rest and len(raw) <= limits.FEATURES:
            return raw
        entries = [(name, name, value) for name, value in raw.items() if name not in rest]
        raw = rest

    cut = set() if cut is None else cut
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


def field_of(name: str) -> str:
    """The field that a flat name came from: `likes` for `likes[golf]`."""
    return name.partition("[")[0] or name if name.endswith("]") else name


def _to_be_read(raw: dict[str, Any], verbatim: Container[str]) -> dict[str, Any]:
    """The fields that are not flat. Codes such as `en-GB` are: their parts would waste slots."""
    rest: dict[str, Any] = {}
    longest, largest = limits.TEXT_CHARACTERS, limits.CONTEXT_MAGNITUDE
    for name, value in raw.items():
        if type(value) is float and -largest <= value <= largest:
            continue  # by far the commonest case
        if isinstance(value, str):
            is_phrase_or_time = " " in value or "/" in value or value[13:14] == ":"
            if (is_phrase_or_time and name not in verbatim) or len(value) > longest:
                rest[name] = value
        elif isinstance(value, _NESTED) or (value and not -largest <= value <= largest):
            rest[name] = value
    return rest


def _is_flat_vector(raw: list[Any]) -> bool:
    if len(raw) > limits.FEATURES or not {int, float}.issuperset(map(type, raw)):
        return False
    return bool(max(map(abs, raw), default=0) <= limits.CONTEXT_MAGNITUDE)


def _bounded(number: float) -> float:
    return max(-limits.CONTEXT_MAGNITUDE, min(number, limits.CONTEXT_MAGNITUDE))
