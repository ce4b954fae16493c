"""A first pass over a CSV file, for what one cell cannot tell: a column's type, the decimal mark
and the order of dates."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow.compute as pc

from armful import limits
from armful.offline.logs.layout import FIELD
from armful.offline.logs.names import METRIC
from armful.offline.logs.numbers import PLAIN, mark_among, readings
from armful.offline.logs.options import Mark, Order
from armful.offline.logs.source import Cells
from armful.offline.logs.times import order_among
from armful.offline.logs.values import BOOLEANS, INFINITE, NO_NUMBER

Type = Literal["number", "boolean", "text", "json"]

AMOUNTS = frozenset(
    {
        "reward",
        "probability",
        "value",
        "reward_value",
        "price",
        "cost",
        "list_price",
        "count",
        "repeat",
    }
)
"""Only these say how rewards are written. In another column, 1,2 may be a list."""
_CODE = re.compile(
    r"\+?0\d+|\+\d{7,}|\(\d+\)|\d{2,}[eE]\d{2,}|(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.(?!$)|$)){4}"
)
"""Postcodes, telephone numbers, hashes and network addresses, which only look like amounts."""


@dataclass
class Column:
    """What the cells of one column of the context have been."""

    kinds: set[str] = field(default_factory=set)
    mark: Mark | None = None
    opening: str = ""

    @property
    def type(self) -> Type:
        """A column is text unless nothing would be lost in reading it otherwise."""
        if self.kinds in ({"number"}, {"number", "boolean"}):
            return "number"
        return "boolean" if self.kinds == {"boolean"} else "text"

    def add(self, cells: Any) -> None:
        if "text" in self.kinds:
            return
        distinct = pc.utf8_trim_whitespace(pc.unique(cells))
        is_plain = pc.match_substring_regex(distinct, PLAIN)
        self.kinds |= {"number"} if pc.any(is_plain).as_py() else set()
        self.mark = self.mark or _mark_in(distinct)
        for text in distinct.filter(pc.invert(is_plain)).to_pylist():
            self.opening = self.opening or text[:1]
            if text.lower() not in NO_NUMBER:
                self.kinds.add(_kind_of(text))
            if "text" in self.kinds:
                return


@dataclass
class Conventions:
    columns: dict[int, Column]
    """Those that may be context, by index."""
    mark: Mark | None = None
    order: Order | None = None

    @classmethod
    def of(cls, batches: Iterable[Cells], roles: list[str]) -> "Conventions":
        found = cls({at: Column() for at, role in enumerate(roles) if role in (FIELD, "context")})
        for batch in batches:
            for index, (role, cells) in enumerate(zip(roles, batch.columns, strict=False)):
                if index in found.columns:
                    found.columns[index].add(cells)
                elif (role in AMOUNTS or role.startswith(METRIC)) and not found.mark:
                    found.mark = _mark_in(cells)
                elif role == "time" and not found.order:
                    found.order = order_among(_matching(cells, r"^\s*\d\d?[-/.]"))
        return found

    def mark_for(self, column: Column) -> Mark | None:
        others = (each.mark for each in self.columns.values() if each.type == "number")
        return column.mark or self.mark or next(filter(None, others), None)


def _kind_of(text: str) -> str:
    if text.lower() in BOOLEANS:
        return "boolean"
    if text in INFINITE:
        return "number"
    numbers = {} if _CODE.fullmatch(text) else readings(text)
    # An id that a spreadsheet has dressed as a number would lose its last digits as a float.
    fits = (
        "e" in text.lower()
        or min(map(abs, numbers.values()), default=0) <= limits.CONTEXT_MAGNITUDE
    )
    return "number" if numbers and fits else "text"


def _mark_in(cells: Any) -> Mark | None:
    return mark_among(_matching(cells, "[.,]"))


def _matching(cells: Any, pattern: str) -> Iterable[str]:
    return map(str, pc.unique(cells.filter(pc.match_substring_regex(cells, pattern))))
