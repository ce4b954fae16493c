"""Turns a CSV cell or a JSON value into a field of a row, or raises `ValueError` with the cause."""

import re
from collections.abc import Callable
from typing import Any

import orjson

from armful import limits
from armful.bandits.features.storable import UNSTORABLE, storable
from armful.bandits.types import RawFeatures
from armful.offline.logs.documents import parse_json
from armful.offline.logs.numbers import Numbers
from armful.offline.logs.source import shown
from armful.offline.logs.spreadsheet import is_escaped, unescaped
from armful.offline.logs.times import Times

SMALLEST_PROBABILITY = 1e-12
ABSENT = frozenset({"", "na", "n/a", "#n/a", "null", "none", "\\n"})
BOOLEANS = {"true": True, "false": False}
FLAGS = BOOLEANS | {"yes": True, "no": False, "t": True, "f": False, "1": True, "0": False}
NOT_FINITE = frozenset({"NaN", "nan", "inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity"})
_CODE = re.compile(r"\+?0\d+|\+\d{7,}|\(\d+\)|(?!-?10{15}$)-?\d{16,}")
"""Postcodes, telephone numbers and ids past ±10¹⁵, which only look like amounts."""


class Values:
    def __init__(self, numbers: Numbers, times: Times, cells: bool) -> None:
        """With `cells`, values come from CSV, where all are text."""
        self._numbers, self._times, self._cells = numbers, times, cells
        self.readers: dict[str, Callable[[Any], Any]] = {
            "arm": self.arm,
            "reward": self.reward,
            "probability": self.probability,
            "time": self.time,
            "subject": self.label,
            "context": self.features,
            "features": self.features,
            "candidates": self.candidates,
            "position": lambda value: self.whole(value, 1, limits.SLATE_POSITIONS),
            "opponent": self.label,
            "feature": lambda value: self.whole(value, 0, limits.ARMS),
            "observation": self.observation,
            "holdout": self.flag,
            "void": lambda value: bool(self.flag(value)),
            "pending": lambda value: bool(self.flag(value)),
            "decision_id": self.label,
        }
        self.call_readers: dict[str, Callable[[Any], Any]] = {
            "value": self.amount,
            "candidate_values": self.candidate_values,
            "stands_in_for": self.label,
            "reward_value": self.amount,
        }

    def arm(self, value: Any) -> str:
        if arm := self.label(value):
            return arm
        raise ValueError("every row needs an arm.")

    def label(self, value: Any) -> str | None:
        if self._cells:
            return _text(unescaped(value)) or None
        return None if value is None or value == "" else _label(value)

    def reward(self, value: Any) -> float | None:
        if isinstance(value, str):
            value = FLAGS.get(value.strip().lower(), value)
        if isinstance(value, bool):
            return float(value)
        return self.amount(value)

    def amount(self, value: Any) -> float | None:
        number = self._number(value)
        return None if number is None else _within(number, limits.REWARD_MAGNITUDE)

    def probability(self, value: Any) -> float | None:
        number = self._number(value)
        if number is not None and not SMALLEST_PROBABILITY <= number <= 1:
            raise ValueError(
                f"{shown(value)} is not a chance from {SMALLEST_PROBABILITY:g} to 1. "
                "Leave it empty if it is not known."
            )
        return number

    def time(self, value: Any) -> float | None:
        text = str(value).strip()
        return None if text.lower() in ABSENT else self._times.read(text)

    def whole(self, value: Any, least: int, most: int) -> int | None:
        number = self._number(value)
        if number is not None and not (least <= number <= most and number.is_integer()):
            raise ValueError(f"{shown(value)} is not a whole number from {least} to {most}.")
        return None if number is None else int(number)

    def flag(self, value: Any) -> bool | None:
        text = str(value).strip().lower()
        if text not in FLAGS and text not in ABSENT:
            raise ValueError(f"{shown(value)} is neither true nor false.")
        return FLAGS.get(text)

    def feature(self, value: Any) -> Any:
        """One context column."""
        return _storable(self._feature_cell(value) if self._cells else value)

    def _feature_cell(self, cell: str) -> float | str | bool | None:
        if is_escaped(cell):
            return cell[1:]
        text = cell.strip()
        if text in NOT_FINITE:
            raise ValueError(f"{shown(text)} is not a finite number. Leave it empty if unknown.")
        if text[:1].isalpha():
            return BOOLEANS.get(text.lower(), text)
        number = None if _CODE.fullmatch(text) else self._numbers.read(text)
        # An id that a spreadsheet has dressed as a number would lose its last digits as a float.
        if number is None or (abs(number) > limits.CONTEXT_MAGNITUDE and "e" not in text.lower()):
            return text or None
        return number

    def features(self, value: Any) -> RawFeatures:
        """A whole context."""
        value = self._parsed(value)
        if isinstance(value, dict):
            return dict(_storable(value))
        if isinstance(value, list):
            if len(value) > limits.FEATURES:
                raise ValueError(f"a vector may have at most {limits.FEATURES} entries.")
            return _vector(value, limits.CONTEXT_MAGNITUDE)
        if value is not None:
            raise ValueError(f"{shown(value)} is neither a JSON object nor a list of numbers.")
        return None

    def candidates(self, value: Any) -> list[str] | None:
        arms = self._list(value, "arms")
        return None if arms is None else list(map(_label, arms))

    def candidate_values(self, value: Any) -> list[float | None] | None:
        entries = self._list(value, "numbers or nulls")
        if entries is not None:
            _vector([entry for entry in entries if entry is not None], limits.REWARD_MAGNITUDE)
        return entries

    def observation(self, value: Any) -> list[float] | None:
        entries = self._list(value, "numbers")
        return None if entries is None else _vector(entries, limits.REWARD_MAGNITUDE)

    def _list(self, value: Any, what: str) -> list[Any] | None:
        items = self._parsed(value)
        if items is None or (isinstance(items, list) and 0 < len(items) <= limits.ARMS):
            return items
        raise ValueError(f"{shown(value)} is not a JSON list of 1 to {limits.ARMS:,} {what}.")

    def _parsed(self, value: Any) -> Any:
        if not self._cells:
            return value
        try:
            return parse_json(value) if value.strip() else None
        except orjson.JSONDecodeError:
            reason = "is not JSON. If this is a feature of your own, give its column another name."
            raise ValueError(f"{shown(value)} {reason}") from None

    def _number(self, value: Any) -> float | None:
        if isinstance(value, str):
            number = self._numbers.read(text := value.strip())
            if number is not None or text.lower() in ABSENT:
                return number
        elif value is None or type(value) in (int, float):
            return None if value is None else float(value)
        raise ValueError(f"{shown(value)} is not a finite number.")


def _storable(value: Any) -> Any:
    try:
        return storable(value)
    except ValueError as error:
        raise ValueError(f"{error}.") from None


def _text(text: str) -> str:
    if len(text) > limits.TEXT_CHARACTERS:
        raise ValueError(f"{shown(text)} is longer than {limits.TEXT_CHARACTERS} characters.")
    if "\x00" in text:
        raise ValueError(f"{shown(text)} holds a NUL character.")
    if not text.isascii() and UNSTORABLE.search(text):
        raise ValueError(f"{text[:40]!a} holds half of a surrogate pair.")
    return text


def _label(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1 << 53:
        value = int(value)  # as a data frame writes a column of ids with a gap in it
    if type(value) not in (str, int) or value == "":
        raise ValueError(f"{shown(value)} is not an id. Give text or a whole number.")
    return _text(str(value))


def _within(number: float, magnitude: float) -> float:
    if abs(number) > magnitude:
        raise ValueError(f"{number:g} is beyond ±{magnitude:g}.")
    return number


def _vector(entries: list[Any], magnitude: float) -> list[float]:
    if not {int, float}.issuperset(map(type, entries)):
        raise ValueError(f"{shown(entries)} must hold numbers only.")
    _within(max(entries, key=abs, default=0), magnitude)
    return entries
