"""Finds one field of a context by its dotted name, without reading the others."""

from typing import Any

from armful.bandits.features.fields import read_fields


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
