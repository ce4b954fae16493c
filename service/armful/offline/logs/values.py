"""Turns a table's cell or a JSON value into a row's field, or raises `ValueError` with the cause.

An export guards text that a spreadsheet would run or change with an apostrophe, which reading
takes off again. Both sides of that are here.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import orjson

from armful import limits
from armful.bandits.events import CLUSTERS
from armful.bandits.features.storable import UNSTORABLE, storable
from armful.offline.logs.names import FLAGS, METRIC
from armful.offline.logs.numbers import are_plain, read_number, readings
from armful.offline.logs.options import Mark
from armful.offline.logs.row import MOST_REPEATS, json_text
from armful.offline.logs.source import parse_json, shown
from armful.offline.logs.times import Times

Reader = Callable[[Any], Any]

ARMS = "arm", "opponent", "baseline"
LABELS = "subject", "decision_id", "stands_in_for", "group", "budget"
IDS = frozenset({*ARMS, *LABELS, "item"})
AMOUNTS = frozenset({
    "reward", "probability", "value", "reward_value", "price", "cost", "list_price", "count",
    "repeat",
})  # fmt: skip
"""The columns that show how a file's numbers are written."""
SMALLEST_PROBABILITY = 1e-12
NULLS = frozenset({"\\N", "\\\\N", "NULL", "null", "(null)", "[NULL]", "<NA>", "#N/A"})
"""How databases and data frames write a null. These mean none even among text."""
NO_ID = NULLS | {"NA", "N/A", "n/a", "NaN", "nan", "None"}
"""Taken as an id, one of these would make one person of all who had none."""
_ABSENT = frozenset({"", "nat", "0000-00-00", "0000-00-00 00:00:00", *map(str.lower, NO_ID)})
BOOLEANS = {"true": True, "false": False}
TRUTHS = BOOLEANS | {"yes": True, "no": False, "t": True, "f": False, "1": True, "0": False}
INFINITE = frozenset({"inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity"})

_MAY_NEED_MENDING = re.compile(r"\d{16}|\d[eE]|\\u|[\[{](?:.*?[\[{]){7}")
_FLOAT_ID = re.compile(r"-?\d+\.0|\d(?:[.,]\d+)?(?P<power>[eE]\+\d+)")
_GROUP_KEY = re.compile(r"g[0-9a-f]{1,13}")
"""The letter keeps a spreadsheet from taking it for a number."""
_PLAIN_IDS = re.compile(r"(?:\w[\w@:-]{0,255}\n)*+", re.ASCII)
_AT_RISK = re.compile(
    r"""'*(?:
        [=+\-@＝＋－＠\s]                                   # a formula, or padding
      | .*\s\Z
      | (?!(?=.{1,15}\Z)(?:0|[1-9]\d*)(?:\.\d*[1-9])?\Z)    # a plain number survives as it is
        [.$(]?\d[\d.,:/\ eE%)+\-]*\Z
      | (?:"""
    + "|".join(map(re.escape, sorted(NO_ID)))
    + r")\Z)",
    re.VERBOSE | re.DOTALL,
)
SURELY_SAFE = r"^(?:[A-MO-Za-mo-z]|[0-9][0-9a-f]*[a-df])(?:.*[!-~])?$|^(?:0|[1-9][0-9]{0,14})$"
"""Most text needs no guard, and is spared a closer look."""


def escaped(text: str) -> str:
    return f"'{text}" if _AT_RISK.match(text) else text


def _unescaped(cell: str, nulls: Collection[str]) -> str | None:
    if cell[:1] == "'" and _AT_RISK.match(cell, 1):
        return cell[1:]
    return None if (text := cell.strip()) in nulls else text or None


def is_absent(text: str) -> bool:
    """Whether this means no value, where a number, a time or JSON is due."""
    return text.strip().lower() in _ABSENT


@dataclass(frozen=True)
class ValueReaders:
    """Reads the values of each role. In a table all are text. A document is read as JSON text.

    A data frame writes the id 3 as 3.0 if its column has a gap. That is undone, except in `arms`
    and with `exact_ids`.
    """

    times: Times
    mark: Mark | None
    usual: Mark | None
    is_table: bool
    arms: Collection[str] = ()
    exact_ids: bool = False

    def read(self, role: str, cells: Sequence[Any]) -> Iterable[Any]:
        """Reads a column. A context's has its type for a role. Plain cells are taken in bulk."""
        read = self._readers["reward" if role.startswith(METRIC) else role]
        filled = [cell for cell in cells if cell is not None and cell != ""]
        kinds = set(map(type, filled))
        is_whole, is_text = len(filled) == len(cells), kinds == {str}
        if read in (self.label, self.arm, self.text) and is_text and is_whole:
            lines = "\n".join(cells) + "\n"
            if _PLAIN_IDS.fullmatch(lines) and NO_ID.isdisjoint(cells):
                return cells if lines.count("\n") == len(cells) else map(read, cells)
        elif read in (self.reward, self.amount, self.probability, self.share, self.number) and (
            kinds <= {int, float} or (is_text and self._has_point and are_plain(filled))
        ):
            numbers = list(map(float, filled))
            with suppress(ValueError):  # reading each in turn will find the first that is bad
                if all(read(end) == end for end in (min(numbers), max(numbers))):
                    if is_whole:
                        return numbers
                    return map(dict(zip(filled, numbers, strict=True)).get, cells)
        return map(read, cells)

    @property
    def _has_point(self) -> bool:
        return (self.mark or self.usual) == "point"

    @cached_property
    def _readers(self) -> dict[str, Reader]:
        def whole(least: int, most: int) -> Reader:
            return partial(self.whole, least=least, most=most)

        amounts = "value", "reward_value", "outcome", "price", "cost", "list_price"
        return {
            **dict.fromkeys(ARMS, self.arm),
            **dict.fromkeys(LABELS, self.label),
            **dict.fromkeys(amounts, self.amount),
            **dict.fromkeys(("holdout", "washout", *FLAGS), self.flag),
            **dict.fromkeys(("context", "features"), self.features),
            **dict.fromkeys(("probability", "block_share"), self.probability),
            **dict.fromkeys(("holdout_share", "agreement"), self.share),
            **dict.fromkeys(("position", "shuffled"), whole(1, limits.SLATE_POSITIONS)),
            **dict.fromkeys(("count", "repeat"), whole(0, MOST_REPEATS)),
            **dict.fromkeys(("number", "boolean"), self.number),
            **dict.fromkeys(("time", "period"), self.time),
            "text": self.text,
            "reward": self.reward,
            "candidates": self.candidates,
            "candidate_values": self.candidate_values,
            "candidate_features": self.candidate_features,
            "feature": whole(0, limits.ARMS),
            "observation": self.observation,
            "cluster": whole(0, CLUSTERS - 1),
            "block": whole(1, 2**31 - 1),
            "item": self.item,
            "metrics": self.metrics,
            "denominators": self.denominators,
            "group_key": self.group_key,
            "void_reason": lambda value: self.text(value and str(value)),
        }

    def arm(self, value: Any) -> str | None:
        """An arm may well be called None, or null."""
        if self.is_table and value.strip() in self.arms:
            return str(value.strip())
        return self.label(value, NULLS - {"null"})

    def label(self, value: Any, nulls: Collection[str] = NO_ID) -> str | None:
        if not self.is_table:
            return None if value is None or value == "" else _label(value)
        if number := _FLOAT_ID.fullmatch(value.strip()):
            if number["power"]:
                raise ValueError(f"{shown(value)} has lost digits of its id. Save ids as text.")
            value = value if self.exact_ids else number[0][:-2]
        text = _unescaped(value, nulls)
        return text and _text(text)

    def reward(self, value: Any) -> float | None:
        if isinstance(value, str):
            value = TRUTHS.get(value.strip().lower(), value)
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
        return None if text.lower() in _ABSENT else self.times.read(text)

    def whole(self, value: Any, least: int, most: int) -> int | None:
        # 1,200 has two readings, and only one of them is whole.
        wholes = {n for n in readings(str(value).strip()).values() if n.is_integer()}
        number = wholes.pop() if len(wholes) == 1 and not self.mark else self._number(value)
        if number is not None and not (least <= number <= most and number.is_integer()):
            raise ValueError(f"{shown(value)} is not a whole number from {least} to {most}.")
        return None if number is None else int(number)

    def flag(self, value: Any) -> bool | None:
        text = str(value).strip().lower()
        if text not in TRUTHS and text not in _ABSENT:
            raise ValueError(f"{shown(value)} is neither true nor false.")
        return TRUTHS.get(text)

    def share(self, value: Any) -> float | None:
        number = self._number(value)
        if number is not None and not 0 <= number <= 1 + 1e-9:
            raise ValueError(f"{shown(value)} is not a share from 0 to 1.")
        return number

    def text(self, value: Any) -> Any:
        """A context's column of text, or any value of one that has types."""
        return _storable(_unescaped(value, NULLS) if self.is_table else value)

    def number(self, cell: Any) -> Any:
        """A context's column of numbers, or of true and false."""
        if (text := str(cell).strip()).lower() in {"true", "false", "t", "f"} or is_absent(text):
            return TRUTHS.get(text.lower())
        if (number := read_number(text, self.mark, self.usual)) is None:
            raise ValueError(f"{shown(text)} is not a finite number. Leave it empty if unknown.")
        return _storable(number)

    def features(self, value: Any) -> str | None:
        """A whole context."""
        parsed = self._parsed(value)
        is_short = type(value) is str and len(value) <= limits.TEXT_CHARACTERS
        if type(parsed) is dict and is_short and not _MAY_NEED_MENDING.search(value):
            return json_text(parsed)
        return json_text(_features(parsed))

    def candidates(self, value: Any) -> str | None:
        arms = self._list(value, "arms")
        return json_text(arms and list(map(_label, arms)))

    def candidate_values(self, value: Any) -> str | None:
        entries = self._list(value, "numbers or nulls")
        _vector([entry for entry in entries or () if entry is not None], limits.REWARD_MAGNITUDE)
        return json_text(entries)

    def candidate_features(self, value: Any) -> str | None:
        entries = self._list(value, "objects", fewest=0)
        return json_text(entries and list(map(_features, entries)))

    def observation(self, value: Any) -> str | None:
        entries = self._list(value, "numbers")
        return json_text(entries and _vector(entries, limits.REWARD_MAGNITUDE))

    def item(self, value: Any) -> str | None:
        """The whole item as choose takes it, or its id alone."""
        if isinstance(value, dict) or str(value).lstrip().startswith("{"):
            return json_text(_storable(self._parsed(value)))
        id = self.label(value, NULLS)
        return id and json_text({"id": id})

    def metrics(self, value: Any) -> str | None:
        totals = self._parsed(value)
        if totals is not None and not isinstance(totals, dict):
            raise ValueError(f"{shown(value)} is not a JSON object of totals.")
        _vector(list((totals or {}).values()), limits.REWARD_MAGNITUDE)
        return json_text(_storable(totals))

    def denominators(self, value: Any) -> str | None:
        pairs = self._list(value, "pairs", fewest=0) or []
        if not all(type(p) is list and len(p) == 2 and type(p[0] or "") is str for p in pairs):
            raise ValueError(f"{shown(value)} is not a JSON list of names with their numbers.")
        _vector([number for _, number in pairs], limits.REWARD_MAGNITUDE)
        return json_text(_storable(pairs) or None)

    def group_key(self, value: Any) -> str | None:
        if (text := self.label(value)) and not _GROUP_KEY.fullmatch(text):
            raise ValueError(f"{shown(value)} is not a key that an export wrote. Leave it out.")
        return text

    def _list(self, value: Any, what: str, fewest: int = 1) -> list[Any] | None:
        items = self._parsed(value)
        if items is None or (isinstance(items, list) and fewest <= len(items) <= limits.ARMS):
            return items
        raise ValueError(f"{shown(value)} is not a JSON list of 1 to {limits.ARMS:,} {what}.")

    def _parsed(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return parse_json(value) if not is_absent(value) else None
        except orjson.JSONDecodeError:
            reason = "is not JSON. If this is a feature of your own, give its column another name."
            raise ValueError(f"{shown(value)} {reason}") from None

    def _number(self, value: Any) -> float | None:
        if isinstance(value, str):
            number = read_number(text := value.strip(), self.mark, self.usual)
            if number is not None or is_absent(text):
                return number
        elif value is None or type(value) in (int, float):
            return None if value is None else float(value)
        raise ValueError(f"{shown(value)} is not a finite number.")


def _features(value: Any) -> Any:
    if isinstance(value, list):
        if len(value) > limits.FEATURES:
            raise ValueError(f"a vector may have at most {limits.FEATURES} entries.")
        return _vector(value, limits.CONTEXT_MAGNITUDE)
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"{shown(value)} is neither a JSON object nor a list of numbers.")
    return _storable(value)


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
