"""The header and the rows of a CSV file, as spreadsheets and people save one."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from armful import limits
from armful.errors import Invalid
from armful.offline.logs.source import Lines, bad_row, shown

DELIMITERS = ",;\t|"
TITLE_LINES = 50
MOST_COLUMNS = 2 * limits.FEATURES

csv.field_size_limit(limits.LOG_ROW_CHARACTERS)


def plain(name: str) -> str:
    """A column's name, whatever its case and spacing."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


class Table:
    """The header is the first line that names every `required` column. It sets the delimiter."""

    def __init__(self, path: Path, required: tuple[str, ...]) -> None:
        self.path = path
        self.header_line, self.delimiter, self.header = _find_header(path, required)
        if len(self.header) > MOST_COLUMNS:
            raise bad_row(self.header_line, f"there are more than {MOST_COLUMNS} columns.")

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line and its cells, of which there are as many as in the header."""
        lines, header, width = Lines(self.path), self.header, len(self.header)
        rest = islice(lines, self.header_line, None)
        start = self.header_line + 1
        try:
            for cells in csv.reader(
                rest, delimiter=self.delimiter, skipinitialspace=True, strict=True
            ):
                if not "".join(cells).strip() or cells == header:  # joined files repeat it
                    lines.skip_empty_row()
                else:
                    yield start, cells if len(cells) == width else self._fitted(start, cells)
                start, lines.row_length = lines.number + 1, 0
        except csv.Error:
            reason = 'a quoted cell is not closed properly. Write a quote inside a cell as "".'
            raise bad_row(start, reason) from None

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.header)
        if any(map(str.strip, cells[width:])):
            reason = (
                f"there are {len(cells)} cells, but {width} columns. "
                f"Put quotes around any value that holds {self.delimiter!r}."
            )
            raise bad_row(line, reason)
        if missing := [name for name in self.header[len(cells) :] if name.strip()]:
            reason = f"the row ends before this column, after {shown(cells[-1])}."
            raise bad_row(line, reason, missing[0].strip())
        return (cells + [""] * width)[:width]


def _find_header(path: Path, required: tuple[str, ...]) -> tuple[int, str, list[str]]:
    wanted = set(map(plain, required))
    nearest: tuple[int, int] = (0, 0)
    seen: list[str] = []
    for number, line in enumerate(islice(Lines(path), TITLE_LINES), start=1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            found = wanted.intersection(map(plain, cells[: MOST_COLUMNS + 1]))
            if found == wanted and len(cells) > 1:
                return number, delimiter, cells
            if (len(found), len(cells)) > nearest:
                nearest, seen = (len(found), len(cells)), cells
    names = " and ".join(f"`{name}`" for name in required)
    hint = f"The likeliest line has {', '.join(map(shown, seen[:12]))}." if seen else "It is empty."
    raise Invalid(f"The file needs a header row that names {names}. {hint}", "bad_file")
