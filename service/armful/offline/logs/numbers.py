"""Numbers as spreadsheets write them: 0,5 and 1.234,5 and 12.5% and (3)."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property
from typing import Literal

from armful.offline.logs.source import shown

Mark = Literal["point", "comma"]

_SPACES = " \u00a0\u202f\u2009'’"
_DRESSED = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−]?)[$€£¥]?\s?(?P<inner>[-−]?)"
    rf"(?P<digits>[0-9.,](?:[0-9.,{_SPACES}]{{0,400}}[0-9.])?)(?P<power>[eE][-+]?[0-9]{{1,3}})?"
    r"\s?(?P<unit>[%$€£¥]?)(?(open)\))"
)
_FORM = r"(?=.*\d)(\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+)(?:[{mark}](\d*))?"
_FORMS: dict[Mark, re.Pattern[str]] = {
    "point": re.compile(_FORM.format(mark=".", groups=f",{_SPACES}")),
    "comma": re.compile(_FORM.format(mark=",", groups=f".{_SPACES}")),
}
_PLAIN = re.compile(r"-?(?:[0-9]+|0\.[0-9]+|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,}))")
"""Reads one way only, so most cells need no more thought."""


class Numbers:
    """Reads one file's numbers. An ambiguous one, such as 1,234, follows the format of the rest."""

    def __init__(
        self, mark: Mark | None, cells: Callable[[], Iterable[str]], usual: Mark | None
    ) -> None:
        """`usual` is the mark that the kind of file makes likely."""
        self._given, self._cells, self._usual = mark, cells, usual

    def read(self, text: str) -> float | None:
        """None if `text` is not a number."""
        if _PLAIN.fullmatch(text):
            return float(text)
        readings = _readings(text)
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), None)
        mark = self._mark or (self._usual if "." in text else None)
        if mark is None:
            raise ValueError(
                f"{shown(text)} is {readings['point']:g} with a decimal point and "
                f"{readings['comma']:g} with a decimal comma. Set `decimal` to point or comma."
            )
        return readings[mark]

    @cached_property
    def _mark(self) -> Mark | None:
        if self._given:
            return self._given
        for cell in self._cells():
            if ("," in cell or "." in cell) and len(readings := _readings(cell.strip())) == 1:
                return next(iter(readings))
        return None


def _readings(text: str) -> dict[Mark, float]:
    """What `text` is worth under each decimal mark that makes sense of it."""
    parts = _DRESSED.fullmatch(text)
    if not parts:
        return {}
    sign = "-" if parts["open"] or parts["inner"] or parts["sign"] in ("-", "−") else ""
    readings = {}
    for mark, form in _FORMS.items():
        if digits := form.fullmatch(parts["digits"]):
            whole = re.sub(r"\D", "", digits[1])
            number = Decimal(f"{sign}0{whole}.{digits[2] or 0}{parts['power'] or ''}")
            readings[mark] = float(number.scaleb(-2) if parts["unit"] == "%" else number)
    return readings
