"""Reads a log of decisions, or a labelled data set, from a file of any format.

`tables` and `records` turn each format into `Cells`. From there all go one way: `columns` says
what each column is, `values` reads its cells, and this module puts the rows together.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson

from armful.bandits.features.fields import check_size
from armful.bandits.features.storable import storable_name
from armful.errors import Invalid
from armful.offline.logs import records, source
from armful.offline.logs.columns import (
    FIELD,
    IGNORED,
    SeenColumn,
    assign_roles,
    check_distinct,
    check_named,
)
from armful.offline.logs.names import METRIC, PLAIN_COLUMNS, SALES_COLUMNS, TOTALS, plain
from armful.offline.logs.options import Mark, ReadOptions
from armful.offline.logs.row import Batch, LoggedRow, json_text, rows_of
from armful.offline.logs.source import MOST_COLUMNS, BadRow, Cells, bad_cell, bad_row
from armful.offline.logs.tables import TITLE_LINES, Csv, Sheet, Workbook
from armful.offline.logs.times import Times, order_among
from armful.offline.logs.totals import GrandTotal, as_repeats
from armful.offline.logs.values import ValueReaders, is_absent

FileFormat = Literal["csv", "xlsx", "jsonl", "dsjson", "parquet"]
ColumnReader = Callable[[Sequence[Any]], Iterable[Any]]

SNIFFED, EXAMPLES = 200, 3
MAGIC: dict[bytes, FileFormat] = {b"PAR1": "parquet", b"PK\3\4": "xlsx"}
OLD_WORKBOOK_MAGIC = b"\xd0\xcf\x11\xe0"
_JSON_LIST = re.compile(r"\[\s*[{\]]")
_ROW = re.compile(r"\{|.*[,;\t|\x01]")


class LogFile:
    """A file whose format is told by its content. Text may be gzipped.

    `sales` says that it is a catalogue's, and `groups` that a column called `group` tells who
    shared an arm. `arms` are ids to be taken just as they are written. A `labelled` file is a data
    set, with no rewards, where no column's name means anything to us.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions | None = None,
        sales: bool = False,
        arms: Collection[str] = (),
        labelled: bool = False,
        groups: bool = False,
    ) -> None:
        self.path, self.options, self._arms = path, options or ReadOptions(), arms
        self._key = "item" if sales else "arm"
        self._needed = {self._key} if labelled else {self._key, "reward"}
        self._known = (
            () if labelled else (*PLAIN_COLUMNS, *SALES_COLUMNS * sales, *["group"] * groups)
        )
        self.format = _format_of(path)
        self.is_table = self.format in ("csv", "xlsx")
        self.columns: dict[tuple[str, str], SeenColumn] = {}
        """The columns met so far, by name and role. In JSON Lines, a name's role may vary by
        line."""
        self._columns_of = lru_cache(maxsize=256)(self._identify)
        self.has_escapes = False
        self.total = GrandTotal(self._cells, self._roles, self._key, self.is_table)

    def batches(self) -> Iterator[Batch]:
        """The rows in the file's order, each with its `line`."""
        for column in self.columns.values():
            column.missing.clear()
        self._check_start()
        is_empty = True
        for groups in self.total.others():
            if (batch := _interleaved(list(map(self._read, groups))))["line"]:
                is_empty = False
                yield batch
        if is_empty:
            raise Invalid("The file has no rows of decisions.", "bad_file")
        check_named(self.columns.values(), self.options.roles, self._needed)

    @contextmanager
    def own_names(self) -> Iterator[None]:
        """Rewords the refusal of a row so that it names the file's column, and not its role."""
        try:
            yield
        except BadRow as error:
            line, reason, role = error.place
            names = {column.role: column.name for column in self.columns.values()}
            if len(metrics := [n for each, n in names.items() if each.startswith(METRIC)]) == 1:
                names["metrics"] = metrics[0]
            raise bad_cell(line, reason, names.get(role or "", role)) from None

    @cached_property
    def table(self) -> Sheet:
        wanted = {*self.options.roles, *(self._needed - set(self.options.roles.values()))}
        return (Csv if self.format == "csv" else Workbook)(self.path, wanted)

    def _cells(self) -> Iterator[list[Cells]]:
        if self.is_table:
            return iter(self.table)
        if self.format == "parquet":
            from armful.offline.logs.parquet import parquet_cells  # Arrow is large

            return parquet_cells(self.path, self.options.ignored - set(self.options.roles))
        objects = records.dsjson_objects if self.format == "dsjson" else records.json_objects
        return records.json_cells(objects(self.path))

    def _check_start(self) -> None:
        if self.is_table:
            self.has_escapes = self.table.escapes is not None
            self._columns_of(self.table.header)
        try:
            for cells in next(self._cells(), []):
                for column, own in zip(self._columns_of(cells.names), cells.columns, strict=True):
                    column.examples = column.examples or own[:EXAMPLES]
        finally:  # a fault in the header explains any in the rows
            if self.format in ("jsonl", "dsjson"):
                # A line may leave out what it has no value for, so the rest is checked at the end.
                if self.columns and self._key not in {c.role for c in self.columns.values()}:
                    check_named(self.columns.values(), (), self._needed)
            elif self.columns:
                check_named(self.columns.values(), self.options.roles, self._needed)

    def _roles(self, cells: Cells) -> list[str]:
        return [column.role for column in self._columns_of(cells.names)]

    def _identify(self, names: tuple[str, ...]) -> list[SeenColumn]:
        columns, given = [], self.options.roles
        for name, role in zip(names, assign_roles(names, self.options, self._known), strict=True):
            # A column that was called `context` is one of its fields, unless it holds a whole one.
            if given.get(plain(name)) == "context" and (name, role) not in self.columns:
                role = FIELD if (name, FIELD) in self.columns or not self._is_whole(name) else role
            columns.append(self.columns.get((name, role)) or SeenColumn(name, role))
            if role != FIELD or len(self.columns) < MOST_COLUMNS:
                self.columns[name, role] = columns[-1]
        return columns

    def _is_whole(self, name: str) -> bool:
        first = next((cell for cell in self._all_of(name) if not is_absent(str(cell))), "")
        return str(first).lstrip().startswith(("{", "["))

    def _all_of(self, *names: str) -> Iterator[Any]:
        for cells in (cells for groups in self._cells() for cells in groups):
            for name, column in zip(cells.names, cells.columns, strict=True):
                yield from column if name in names else ()

    @cached_property
    def _values(self) -> ValueReaders:
        """A table is gone through once first, for its columns' types and its decimal mark."""
        for (cells,) in self.total.others() if self.is_table else ():
            for column, texts in zip(self._columns_of(cells.names), cells.columns, strict=True):
                column.survey(texts)
        # A context has no say in how rewards are written: there, 1,2 may be a list.
        marks = (column.mark for column in self.columns.values() if column.role != FIELD)
        mark = self.options.decimal or next(filter(None, marks), None)
        usual: Mark | None = None if self.is_table and self.table.delimiter == ";" else "point"

        def dates() -> Iterator[str]:
            names = (column.name for column in self.columns.values() if column.role == "time")
            return map(str, self._all_of(*names))

        times = Times(self.options.date_order, lambda: order_among(dates()), self.options.zone)
        return ValueReaders(times, mark, usual, self.is_table, self._arms)

    def _reader(self, column: SeenColumn) -> ColumnReader:
        values = self._values
        if column.has_fractions:
            values = replace(values, exact_ids=True)
        elif column.type == "number":
            others = (each.mark for each in self.columns.values() if each.type == "number")
            marks = self.options.decimal, column.mark, values.mark, *others
            values = replace(values, mark=next(filter(None, marks), None))
        return partial(values.read, column.type if column.role == FIELD else column.role)

    def _read(self, cells: Cells) -> Batch:
        columns, lines = self._columns_of(cells.names), cells.lines
        check_distinct(columns, self.table.header_line if self.is_table else lines[0])
        batch: Batch = {"line": lines}
        fields = {}
        for column, own in zip(columns, cells.columns, strict=True):
            if column.role == IGNORED:
                continue
            values = _read_column(column, self._reader(column), own, lines)
            if column.role == FIELD:
                fields[storable_name(column.name.strip())] = values
            elif self.options.roles.get(plain(column.name)) in TOTALS and None in values:
                reason = "it must say how many decisions the row stands for."
                raise bad_row(lines[values.index(None)], reason, column.role)
            elif values.count(None) < len(values):
                batch[column.role] = values
        keys = batch.get(self._key, [None])
        if self._key != "item" and None in keys:  # whoever knows the catalogue checks its items
            raise bad_row(lines[keys.index(None)], f"every row needs an {self._key}.", self._key)
        batch.setdefault("reward", [None] * len(lines))
        return _assembled(batch, fields, is_flat=self.is_table)


def read_log(path: Path, options: ReadOptions | None = None) -> Iterator[LoggedRow]:
    file = LogFile(path, options)
    with file.own_names():
        yield from rows_of(file.batches())


def read_labelled(path: Path, label: str, options: ReadOptions) -> Iterator[dict[str, Any]]:
    """A data set's rows as named features, with the `label` column as text."""
    named = "arm:" + re.sub(r"[\\,]", r"\\\g<0>", label)
    file = LogFile(path, options.model_copy(update={"columns": named}), labelled=True)
    with file.own_names():
        for batch in file.batches():
            for arm, context in zip(batch["arm"], batch.get("context", repeat(None)), strict=False):
                yield orjson.loads(context or "{}") | {label: arm}


def _format_of(path: Path) -> FileFormat:
    with source.unpacked(path) as file:
        magic = file.read(len(OLD_WORKBOOK_MAGIC))
    if magic in MAGIC:
        return MAGIC[magic]
    if magic == OLD_WORKBOOK_MAGIC:
        detail = "The file is an old or a locked workbook. Save it as .xlsx or CSV, unlocked."
        raise Invalid(detail, "bad_file")
    starts = [line.lstrip()[:SNIFFED] for line in islice(source.read_lines(path), TITLE_LINES)]
    if _JSON_LIST.match("".join(starts)):
        raise Invalid("The file is a JSON list. Give JSON Lines: one object a line.", "bad_file")
    # Under a title, JSON is refused by its line. In CSV, a cell may break before a brace.
    if any(starts) and not next(filter(_ROW.match, starts), "").startswith("{"):
        return "csv"
    all(source.blocks(path))  # refuses too large a file before it is parsed
    first = (found[1] for _, found in islice(records.json_objects(path), TITLE_LINES) if found)
    return "dsjson" if any(map(records.is_dsjson, first)) else "jsonl"


def _read_column(
    column: SeenColumn, read: ColumnReader, cells: Sequence[Any], lines: Sequence[int]
) -> list[Any]:
    """Reads each different text once, and counts the spellings that are taken as no value."""
    is_text = set(map(type, cells)) <= {str, type(None)}
    distinct = list(dict.fromkeys(cells)) if is_text else cells
    values: list[Any] = []
    try:
        values.extend(read(distinct))
    except ValueError as error:
        row = cells.index(distinct[len(values)]) if is_text else len(values)
        raise bad_cell(lines[row], str(error), column.name) from None
    if None in values:
        counts = Counter(cells) if is_text else None
        for cell in (cell for cell, value in zip(distinct, values, strict=True) if value is None):
            column.missing[str(cell or "").strip()] += counts[cell] if counts else 1
    if len(distinct) == len(cells):
        return values
    return list(map(dict(zip(distinct, values, strict=True)).__getitem__, cells))


def _assembled(batch: Batch, fields: Mapping[str, Sequence[Any]], is_flat: bool) -> Batch:
    """`fields` are the context's columns. `is_flat` says that none holds an object or a list."""
    is_flat = is_flat or not any({dict, list} & set(map(type, each)) for each in fields.values())
    if fields and is_flat and "context" not in batch:
        batch["context"] = [orjson.dumps(own).decode() if own else None for own in _objects(fields)]
    elif fields:
        rows = batch["line"], batch.get("context", repeat(None)), _objects(fields)
        batch["context"] = list(map(_context, *rows))
    for name in batch.keys() & {"candidate_values", "candidate_features"}:
        offers = batch.get("candidates", repeat(None))
        for line, entries, candidates in zip(batch["line"], batch[name], offers, strict=False):
            given, needed = (len(orjson.loads(each or "[]")) for each in (entries, candidates))
            if given and given != needed:
                reason = f"there are {given} values for {needed} `candidates`."
                raise bad_row(line, f"{reason} Give one for each, or null for an arm's own.", name)
    batch = as_repeats(batch)
    if names := [name for name in batch if name.startswith(METRIC)]:
        metrics = {name.removeprefix(METRIC): batch.pop(name) for name in names}
        batch["metrics"] = list(map(json_text, _objects(metrics)))
    return batch


def _objects(fields: Mapping[str, Sequence[Any]]) -> Iterable[dict[str, Any]]:
    rows = map(zip, repeat(tuple(fields)), zip(*fields.values(), strict=True))
    if not any(None in column for column in fields.values()):
        return map(dict, rows)
    return ({name: value for name, value in row if value is not None} for row in rows)


def _context(line: int, whole: str | None, named: dict[str, Any]) -> str | None:
    if not named:
        return whole
    if whole and whole.startswith("["):
        raise bad_row(line, "a vector cannot be mixed with other context columns.", "context")
    try:
        check_size(context := orjson.loads(whole or "{}") | named)
    except ValueError as error:
        raise bad_row(line, f"{error}.", "context") from None
    return json_text(context)


def _interleaved(parts: list[Batch]) -> Batch:
    """One batch, in the order of the file."""
    if len(parts) == 1:
        return parts[0]
    order = np.array([line for part in parts for line in part["line"]]).argsort(kind="stable")
    whole: Batch = {}
    for name in {name for part in parts for name in part}:
        values = [value for part in parts for value in part.get(name) or [None] * len(part["line"])]
        whole[name] = list(map(values.__getitem__, order.tolist()))
    return whole
