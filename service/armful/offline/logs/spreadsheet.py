"""Keeps text from being run as a formula, or changed into a number or a date, by a spreadsheet.

Such text is written after an apostrophe, which reading takes off again.
"""

import re

_AT_RISK = re.compile(
    r"""'*(?:
        [=+\-@＝＋－＠\s]                                   # a formula, or padding
      | .*\s\Z
      | (?!(?=.{1,15}\Z)(?:0|[1-9]\d*)(?:\.\d*[1-9])?\Z)    # a plain number survives as it is
        [.$(]?\d[\d.,:/\ eE%)+\-]*\Z
    )""",
    re.VERBOSE | re.DOTALL,
)


SURELY_SAFE = r"^(?:[A-Za-z]|[0-9][0-9a-f]*[a-df])(?:.*[!-~])?$|^(?:0|[1-9][0-9]{0,14})$"
"""Most text is spared a closer look."""


def escaped(text: str) -> str:
    return f"'{text}" if _AT_RISK.match(text) else text


def is_escaped(cell: str) -> bool:
    return cell.startswith("'") and bool(_AT_RISK.match(cell, 1))


def unescaped(cell: str) -> str:
    """A cell's text, without its padding."""
    return cell[1:] if cell[:1] == "'" and is_escaped(cell) else cell.strip()
