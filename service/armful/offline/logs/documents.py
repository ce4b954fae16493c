"""Parses the JSON in a file as leniently as a call's context is parsed."""

import json
import re
from math import isfinite
from typing import Any

import orjson

from armful import limits

LONGEST_INTEGER = 19
"""In characters. The quick parser may round a longer one, and so make two ids one."""
_NEEDS_CARE = re.compile(r"\d{19}|\\u[dD][89a-fA-F]")


def parse_json(text: str) -> Any:
    """Keeps long ids, as text, and halves of surrogate pairs. Raises `orjson.JSONDecodeError`."""
    if _NEEDS_CARE.search(text):
        try:
            return json.loads(text, parse_int=_integer, parse_float=_finite, parse_constant=_finite)
        except (ValueError, RecursionError):
            pass  # the other parser says where the fault is
    return orjson.loads(text)


def _integer(digits: str) -> int | str:
    return digits[: limits.TEXT_CHARACTERS] if len(digits) > LONGEST_INTEGER else int(digits)


def _finite(text: str) -> float:
    if not isfinite(number := float(text)):
        raise ValueError(text)
    return number
