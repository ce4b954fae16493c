"""Makes any JSON fit for the log. A visitor may have written it, so little is refused."""

import re
from math import isfinite
from typing import Any

from armful import limits
from armful.bandits.features.fields import MAX_TEXT, check_size

UNSTORABLE = re.compile("[\0\ud800-\udfff]")
"""Postgres cannot store NUL, and UTF-8 has no half of a surrogate pair."""
LARGEST_ID = 2.0**64


def storable(raw: Any) -> Any:
    """`raw` with long text cut, broken characters replaced, and long ids as their digits.

    Raises ValueError if it is too deep or too large, or holds a number that is not finite.

    >>> storable({"user": {"id": 2**60, "tags": ["a", 7]}})
    {'user': {'id': '1152921504606846976', 'tags': ['a', 7]}}
    """
    if isinstance(raw, dict | list):
        check_size(raw)
    return _mended(raw)


def storable_name(name: str) -> str:
    return _text(name, limits.TEXT_CHARACTERS)


def count_values(raw: Any) -> int:
    """How many values an object or a list holds, at all depths together."""
    if not isinstance(raw, dict | list):
        return 0
    values = raw.values() if isinstance(raw, dict) else raw
    if {dict, list}.isdisjoint(map(type, values)):
        return len(raw)
    return len(raw) + sum(map(count_values, values))


def _mended(value: Any) -> Any:
    if isinstance(value, str):
        return _text(value, MAX_TEXT)
    if isinstance(value, dict):
        return {storable_name(name): _mended(item) for name, item in value.items()}
    if isinstance(value, list):
        return value if _is_plain_vector(value) else list(map(_mended, value))
    if value is None or abs(value) <= limits.CONTEXT_MAGNITUDE:
        return value
    # Some languages hold every number as a float, ids too.
    if isinstance(value, int) or abs(value) <= LARGEST_ID:
        return str(int(value))[: limits.TEXT_CHARACTERS]
    if not isfinite(value):
        raise ValueError("numbers must be finite, not NaN or infinity")
    return value


def _is_plain_vector(items: list[Any]) -> bool:
    """Spares an embedding a call for each of its entries."""
    return set(map(type, items)) == {float} and sum(map(abs, items)) <= limits.CONTEXT_MAGNITUDE


def _text(text: str, length: int) -> str:
    text = text[:length]
    return text if text.isprintable() else UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)
