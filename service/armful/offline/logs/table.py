"""A CSV file as spreadsheets and people save one. Arrow parses it, into columns of text."""

import csv
import re
from collections.abc import Collection, Iterator
from functools import cached_property, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from armful import limits
from armful.errors import Invalid, TooLarge
from armful.offline.logs import source
from armful.offline.logs.names import plain
from armful.offline.logs.source import BATCH_ROWS, Cells, bad_row, read_lines, shown

DELIMITERS = ",;\t|"
TITLE_LINES = 50
MOST_COLUMNS = 2 * limits.FEATURES
MOST_RAGGED = 200_000
"""Rows in succession that have another number of cells than the first."""
LINE_BREAK = r"\r\n?|\n"

csv.field_size_limit(limits.LOG_ROW_CHARACTERS)


class Table:
    """The header is the first line with the most of the `wanted` names. It sets the delimiter."""

    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        self.path, lines = path, list(islice(read_lines(path), TITLE_LINES + 1))
        self.header_line, self.delimiter, self.header = _find_header(lines[:TITLE_LINES], wanted)
        if len(self.header) > MOST_COLUMNS:
            raise bad_row(self.header_line, f"there are more than {MOST_COLUMNS} columns.")
        rest = lines[self.header_line :]
        first = next(csv.reader(rest, delimiter=self.delimiter), [])
        # Some programs end every row with a delimiter, and some the header alone.
        is_padded = not any(first[len(self.header) :]) and not any(self.header[len(first) :])
        self._width = len(first) if first and is_padded else len(self.header)
        self._is_empty = not rest

    def __iter__(self) -> Iterator[Cells]:
        line, size, empty = self.header_line + 1, 0, 0
        for block in self._blocks():
            for rows in block.to_batches(BATCH_ROWS):
                columns = list(map(_unpadded, rows.columns))
                whole = pc.binary_join_element_wise(*columns, "")
                heights = pc.count_substring_regex(whole, LINE_BREAK).to_numpy() + 1
                lines, line = line + heights.cumsum() - heights, line + int(heights.sum())
                if heights.max() > 1 and self._bad_quote:
                    raise self._bad_quote
                is_header = reduce(pc.and_, map(pc.equal, columns, self.header))  # of joined files
                kept = pc.and_not(pc.not_equal(pc.utf8_trim_whitespace(whole), ""), is_header)
                lines = lines[kept.to_numpy(zero_copy_only=False)].tolist()
                size += pc.sum(pc.binary_length(whole)).as_py() + len(rows) * self._width
                source.check_size(size, empty := empty + len(rows) - len(lines))
                if lines:
                    yield self._cells([column.filter(kept) for column in columns], lines)

    def _cells(self, columns: list[Any], lines: list[int]) -> Cells:
        for extra in columns[len(self.header) :]:
            if (row := pc.index(pc.match_substring_regex(extra, r"\S"), True).as_py()) >= 0:
                raise self._too_many(lines[row], self._width)
        return Cells(tuple(self.header[: self._width]), columns[: len(self.header)], lines)

    def _blocks(self) -> Iterator[Any]:
        """Arrow's tables. It passes over a row with too few or many cells, which is put back."""
        names, done = list(map(str, range(self._width))), self.header_line
        ragged: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            ragged[row.number] = row.text
            return "skip" if len(ragged) <= MOST_RAGGED else "error"

        reading = pa.csv.ReadOptions(
            use_threads=False,
            block_size=limits.LOG_ROW_CHARACTERS,
            skip_rows=done,
            column_names=names,
        )
        parsing = pa.csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        as_text = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        try:
            with source.unpacked(self.path) as file:
                for block in (
                    () if self._is_empty else pa.csv.open_csv(file, reading, parsing, as_text)
                ):
                    whole = self._mended(pa.table(block), ragged, done)
                    done += len(whole)
                    yield whole
        except pa.ArrowInvalid as error:
            raise self._refusal(str(error), ragged, done) from None
        if ragged:
            yield self._mended(
                pa.table(dict.fromkeys(names, pa.array([], pa.string()))), ragged, done
            )

    def _mended(self, block: Any, ragged: dict[int, str], done: int) -> Any:
        numbers: list[int] = []
        for number in list(ragged):  # some may belong to the next block
            if number <= done + len(block) + len(numbers) + 1:
                numbers.append(number)
        if not numbers:
            return block
        rows = [self._fitted(number, ragged.pop(number)) for number in numbers]
        extra = pa.table(list(zip(*rows, strict=True)), schema=block.schema)
        places = np.array(numbers) - done - 1 - np.arange(len(numbers))
        order = np.insert(np.arange(len(block)), places, len(block) + np.arange(len(rows)))
        return pa.concat_tables([block, extra]).take(order).combine_chunks()

    def _fitted(self, line: int, text: str) -> list[str]:
        if len(text) > limits.LOG_ROW_CHARACTERS:
            raise source.too_long(line)
        if re.search(LINE_BREAK, text) and self._bad_quote:
            raise self._bad_quote
        cells = next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True), [])
        if any(map(str.strip, cells[min(self._width, len(self.header)) :])):
            raise self._too_many(line, len(cells))
        missing = [name for name in self.header[len(cells) :] if name.strip()]
        if missing and any(map(str.strip, cells)):
            reason = f"the row ends before this column, after {shown(cells[-1])}."
            raise bad_row(line, reason, missing[0].strip())
        return (cells + [""] * self._width)[: self._width]

    @cached_property
    def _bad_quote(self) -> Invalid | None:
        """Arrow lets a stray quote swallow rows, so cells that span lines are checked strictly."""
        rest, start = islice(read_lines(self.path), self.header_line, None), self.header_line + 1
        reader = csv.reader(rest, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            for _ in reader:
                start = self.header_line + reader.line_num + 1
        except csv.Error:
            reason = 'a quoted cell is not closed properly. Write a quote inside a cell as "".'
            return bad_row(start, reason)
        return None

    def _too_many(self, line: int, cells: int) -> Invalid:
        return bad_row(
            line,
            f"there are {cells} cells, but {len(self.header)} columns. "
            f"Put quotes around any value that holds {self.delimiter!r}.",
        )

    def _refusal(self, message: str, ragged: dict[int, str], done: int) -> Invalid | TooLarge:
        if "UTF8" in message and (row := re.search(r"Row #(\d+)", message)):
            return bad_row(int(row[1]), source.NOT_UTF8)
        if len(ragged) > MOST_RAGGED:
            self._fitted(*next(iter(ragged.items())))
            return bad_row(min(ragged), "from here on, rows have another number of cells.")
        return source.too_long(done + 1)


def _unpadded(column: Any) -> Any:
    """After `a, "b"` the quotes are still there."""
    padded = pc.starts_with(column, " ")
    if not pc.any(padded).as_py():
        return column
    column, quoted = pc.utf8_ltrim(column, " "), pc.match_substring_regex(column, '(?s)^ +".*"$')
    inner = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
    return pc.if_else(quoted, inner, column)


def _find_header(lines: list[str], wanted: Collection[str]) -> tuple[int, str, list[str]]:
    best: tuple[int, int] = (-1, 0)
    header: tuple[int, str, list[str]] = (0, ",", [])
    for number, line in enumerate(lines, start=1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            found = len(set(wanted).intersection(map(plain, cells[: MOST_COLUMNS + 1])))
            if found == len(wanted) and len(cells) > 1:
                return number, delimiter, cells
            if (likeness := (found, sum(map(bool, cells)))) > best:
                best, header = likeness, (number, delimiter, cells)
    return header
