"""Reads any JSON value as typed fields. It keeps no state, so every process reads alike.

| Value                  | Read as                                                             |
|------------------------|---------------------------------------------------------------------|
| An object              | Its fields, under dotted names                                      |
| A number               | A number. An integer past ±10¹⁵ is an id, so a category             |
| A boolean              | The category "true" or "false"                                      |
| Text                   | A category, and its words too if it has several                     |
| An RFC 3339 time       | `name.hour`, as a number and as a category, and `name.weekday`      |
| A list of numbers      | A vector                                                            |
| Any other list         | A set of its members. Lists within it are joined                    |
| A list of objects      | `name.count`, the mean of each number, and a set of each other field |
| null, NaN, [] and {}   | Nothing: the field is missing                                       |
"""

import re
from calendar import weekday
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import isfinite
from operator import itemgetter
from typing import Any, Literal

from armful import limits

MAX_DEPTH = 8
"""Objects and lists within each other, the outermost included. `check_size` refuses more."""
MAX_VALUES = 10_000
"""Values of any kind in one context or candidate. `check_size` refuses more."""
MAX_FIELDS = 2 * limits.FEATURES
"""Fields that are read. Text with several words makes two, and a time three."""
MAX_MEMBERS = 100
"""Members of a set, or words of a text, that are read."""
MAX_TEXT = 2_000
"""Characters that are searched for words. A category keeps `limits.TEXT_CHARACTERS` of them."""
VECTOR_NAME = "vector"
"""The name of a list that is sent in place of an object."""

Kind = Literal["number", "category", "set", "words", "vector"]
Fields = dict[tuple[str, Kind], Any]
"""By name and kind: a float, a string, a list of distinct strings, or a list of floats."""

_WORD = re.compile(r"\w+")


def check_size(raw: object) -> None:
    """Raise ValueError if `raw` is too deep or too large, having looked at no more than fits."""
    level, seen = [raw], 0
    for depth in range(MAX_DEPTH + 1):
        nested = [value for value in level if isinstance(value, dict | list)]
        if not nested:
            return
        if depth == MAX_DEPTH:
            raise ValueError(f"objects and lists may be nested at most {MAX_DEPTH} deep")
        seen += sum(map(len, nested))
        if seen > MAX_VALUES:
            raise ValueError(f"at most {MAX_VALUES:,} values are allowed, at all depths together")
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]


def read_fields(raw: object, cut: set[str] | None = None) -> Fields:
    """The fields of a context, or of a candidate's features. Nothing is refused.

    The names of the fields that were cut or left out for their size are added to `cut`.

    >>> read_fields({"user": {"age": 31, "likes": ["golf", "jazz"]}, "coupon": None})
    {('user.age', 'number'): 31.0, ('user.likes', 'set'): ['golf', 'jazz']}
    """
    fields: Fields = {}
    cut = set() if cut is None else cut
    if isinstance(raw, dict):
        _read_object(raw, "", 1, fields, cut)
    elif isinstance(raw, list):
        _read_list(raw, VECTOR_NAME, 1, fields, cut)
    return fields


def read_column(raws: Sequence[Any], name: str, kind: Kind) -> list[Any] | None:
    """One field of every row, if all have it at the top level as a plain number or short text.

    This is the common case among a request's candidates, and much quicker than `read_fields`.
    """
    try:
        values = list(map(itemgetter(name), raws))
    except (KeyError, TypeError):
        return None
    types = set(map(type, values))
    if kind == "number" and types <= {int, float}:
        plain = all(abs(value) <= limits.CONTEXT_MAGNITUDE for value in set(values))
    elif kind in ("category", "words") and types == {str}:
        plain = all(len(v) <= limits.TEXT_CHARACTERS and v[4:5] != "-" for v in set(values))
        if plain and kind == "words":
            values = list(map(_remembered_words, values))
            plain = all(1 < length <= MAX_MEMBERS for length in set(map(len, values)))
    else:
        plain = False
    return values if plain else None


def _read_object(
    raw: Mapping[str, Any], prefix: str, depth: int, fields: Fields, cut: set[str]
) -> None:
    for key, value in raw.items():
        name = f"{prefix}{key}"[: limits.TEXT_CHARACTERS]
        if len(fields) >= MAX_FIELDS:
            cut.add(name)
            return
        if isinstance(value, str):
            _read_text(value, name, fields, cut)
        elif _is_number(value):
            if isfinite(value):
                fields[name, "number"] = float(value)
        elif isinstance(value, int):
            fields[name, "category"] = _member(value)
        elif value and depth >= MAX_DEPTH:
            cut.add(name)
        elif isinstance(value, dict):
            _read_object(value, f"{name}.", depth + 1, fields, cut)
        elif isinstance(value, list):
            _read_list(value, name, depth + 1, fields, cut)


def _read_text(text: str, name: str, fields: Fields, cut: set[str]) -> None:
    if text[4:5] == "-" and (moment := read_time(text)):
        fields[f"{name}.hour", "number"], fields[f"{name}.weekday", "category"] = moment
        fields[f"{name}.hour", "category"] = f"{int(moment[0]):02}"
        return
    fields[name, "category"] = text[: limits.TEXT_CHARACTERS]
    if text.isalnum():
        return
    words = _words(text)
    if len(words) > 1:
        fields[name, "words"] = words[:MAX_MEMBERS]
    if len(words) > MAX_MEMBERS or len(text) > MAX_TEXT:
        cut.add(name)


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(text[:MAX_TEXT].casefold())))


_remembered_words = lru_cache(maxsize=1 << 12)(_words)
"""The same candidates come in call after call. Its lists are shared, and must not be changed."""


def _read_list(raw: Sequence[Any], name: str, depth: int, fields: Fields, cut: set[str]) -> None:
    items = list(_items(raw, name, depth, cut))
    numbers = [item for item in items if item is not None]
    if numbers and all(map(_is_number, numbers)):
        # A gap keeps its place, or every later entry would change its meaning.
        fields[name, "vector"] = [float(x) if x and isfinite(x) else 0.0 for x in items]
        return
    _add_set([_member(x) for x in items if isinstance(x, str | int | float)], name, fields, cut)
    if objects := [item for item in items if isinstance(item, dict)]:
        _read_objects(objects, name, depth + 1, fields, cut)


def _read_objects(
    objects: Sequence[Mapping[str, Any]], name: str, depth: int, fields: Fields, cut: set[str]
) -> None:
    """Pool the objects of a list, such as the lines of a basket, whose order means little."""
    fields[f"{name}.count", "number"] = float(len(objects))
    if len(objects) > MAX_MEMBERS or depth > MAX_DEPTH:
        cut.add(name)
    pooled: Fields = {}
    for item in objects[:MAX_MEMBERS] if depth <= MAX_DEPTH else ():
        own: Fields = {}
        _read_object(item, f"{name}.", depth, own, cut)
        for (field, kind), value in own.items():
            values = value if kind in ("set", "words") else [value]
            pooled.setdefault((field, "set" if kind == "category" else kind), []).extend(values)
    for (field, kind), values in pooled.items():
        if len(fields) >= MAX_FIELDS:
            cut.add(field)
            return
        if kind == "number":
            fields[field, kind] = sum(value / len(values) for value in values)
        elif kind == "vector":
            fields[field, kind] = [
                sum(x / len(values) for x in entry) for entry in zip(*values, strict=False)
            ]
        else:
            _add_set(values, field, fields, cut, kind)


def _add_set(
    members: Sequence[str], name: str, fields: Fields, cut: set[str], kind: Kind = "set"
) -> None:
    if distinct := list(dict.fromkeys(members)):
        fields[name, kind] = distinct[:MAX_MEMBERS]
    if len(distinct) > MAX_MEMBERS:
        cut.add(name)


def _items(raw: Sequence[Any], name: str, depth: int, cut: set[str]) -> Iterator[Any]:
    for item in raw:
        if not isinstance(item, list):
            yield item
        elif depth < MAX_DEPTH:
            yield from _items(item, name, depth + 1, cut)
        else:
            cut.add(name)


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or (
        type(value) is int and abs(value) <= limits.CONTEXT_MAGNITUDE
    )


def _member(value: str | float) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value)[: limits.TEXT_CHARACTERS]


def look_up(raw: Any, name: str) -> Any:
    """The field's value as it was sent, or None. An entry of a list is named by its index.

    The fields that `read_fields` derives are found too.

    >>> context = {"user": {"scores": [7, 9]}, "at": "2026-03-02T09:30:00Z"}
    >>> look_up(context, "user.scores.1"), look_up(context, "at.hour"), look_up(context, "age")
    (9, 9.5, None)
    """
    if type(raw) is not dict:
        is_index = type(raw) is list and name.isdecimal() and int(name) < len(raw)
        return raw[int(name)] if is_index else None
    value, dot = raw.get(name), name.find(".")
    while value is None and dot >= 0:  # a key may have dots of its own
        head, rest = name[:dot], name[dot + 1 :]
        if inner := raw.get(head):
            value = look_up(inner, rest)
            if value is None and type(inner) is not dict:
                value = _derived({head: inner}, name)
        dot = name.find(".", dot + 1)
    return value


def _derived(raw: dict[str, Any], name: str) -> Any:
    return next((value for (field, _), value in read_fields(raw).items() if field == name), None)


WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_TIME = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)[Tt ]([01]\d|2[0-3]):([0-5]\d)"
    r"(?::(?:[0-5]\d|60)(?:\.\d+)?)?(?:[Zz]|[+-]\d\d:?\d\d)?",
    re.ASCII,
)


def read_time(text: str) -> tuple[float, str] | None:
    """The hour of the day and the day of the week as written, or None if `text` is not a time.

    The offset is not applied, because people act by their own clocks. It may be left out, and so
    may the seconds.

    >>> read_time("2024-02-29T23:30:00-08:00")
    (23.5, 'Thu')
    """
    match = _TIME.fullmatch(text)
    if match is None:
        return None
    year, month, day, hour, minute = map(int, match.groups())
    try:
        return hour + minute / 60, WEEKDAYS[weekday(year, month, day)]
    except ValueError:  # there is no such date
        return None
