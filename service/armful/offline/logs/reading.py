"""Reads a log of decisions from CSV or JSON Lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, tzinfo
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import orjson
from pydantic import AfterValidator, StringConstraints

from armful import limits
from armful.bandits.features.fields import check_size
from armful.bandits.features.storable import storable_name
from armful.bandits.types import Model, Text
from armful.errors import Invalid
from armful.offline.logs.documents import parse_json
from armful.offline.logs.numbers import Mark, Numbers
from armful.offline.logs.row import VALUE_COLUMNS, LoggedRow
from armful.offline.logs.source import Lines, bad_row, shown
from armful.offline.logs.table import TITLE_LINES, Table, plain
from armful.offline.logs.times import Order, Times
from armful.offline.logs.values import Values

REQUIRED = ("arm", "reward")
ALIASES = {"propensity": "probability", "propensity_score": "probability", "timestamp": "time"}
SNIFFED = 200
_JSON_LIST = re.compile(r"\[\s*[{\]]")
_ROW = re.compile(r"\{|.*[,;\t|]")


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("must name a time zone, such as Europe/Paris") from None
    return name


class ReadOptions(Model):
    date_order: Order | None = None
    """How to read 01/02/2024. Needed only if no date in the file settles it."""
    decimal: Mark | None = None
    """The decimal mark, for reading 1,234. Needed only if no number in the file settles it."""
    timezone: Annotated[Text, AfterValidator(_known_zone)] | None = None
    """Where times without an offset were taken, such as Europe/Paris. By default UTC."""
    ignore: Annotated[str, StringConstraints(max_length=limits.DESCRIPTION_CHARACTERS)] | None = (
        None
    )
    """Columns to leave out, separated by commas. Any other extra column is context."""

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else UTC

    @property
    def ignored(self) -> set[str]:
        """With the empty name, which is that of row numbers and of a spreadsheet's margins."""
        return {"", *map(plain, (self.ignore or "").split(","))}


def read_log(path: Path, options: ReadOptions | None = None) -> Iterator[LoggedRow]:
    """The file's rows, in its order. It may be gzipped, and its name means nothing."""
    options = options or ReadOptions()
    starts = [line.lstrip()[:SNIFFED] for line in islice(Lines(path), TITLE_LINES)]
    if len(starts) < TITLE_LINES and not any(starts):
        return
    if _JSON_LIST.match("".join(starts)):
        raise Invalid("The file is a JSON list. Give JSON Lines: one object a line.", "bad_file")
    # Under a title, JSON is refused by its line. In CSV, a cell may break before a brace.
    first_row = next((start for start in starts if _ROW.match(start)), "")
    yield from (_read_json_lines if first_row.startswith("{") else _read_csv)(path, options)


def read_labelled(path: Path, label: str, options: ReadOptions) -> Iterator[dict[str, Any]]:
    """A CSV file's rows as named features, with the `label` column as text."""
    table = Table(path, (label,))
    values, ignored = _cell_values(table, options), options.ignored
    columns: list[tuple[int, str, Callable[[str], Any]]] = [
        (index, label, values.label)
        if plain(name) == plain(label)
        else (index, name.strip(), values.feature)
        for index, name in enumerate(table.header)
        if plain(name) not in ignored
    ]
    for line, cells in table:
        yield _read_columns(columns, cells, table.header, line)


class _Layout:
    """Which field, or which feature of the context, each column holds."""

    def __init__(self, names: Sequence[str], values: Values, ignored: set[str], line: int) -> None:
        self._names = names
        self._fields: list[tuple[int, str, Callable[[Any], Any]]] = []
        self._features: list[tuple[int, str, Callable[[Any], Any]]] = []
        present, taken = set(map(plain, names)) - ignored, set()
        readers = values.readers
        if set(map(plain, names)).issuperset(VALUE_COLUMNS):
            readers = readers | values.call_readers
        for index, name in enumerate(names):
            field = plain(name)
            if field in ignored:
                continue
            if field in ALIASES and ALIASES[field] not in present:
                field = ALIASES[field]
            if field in readers:
                self._fields.append((index, field, readers[field]))
            else:
                field = storable_name(name.strip())
                self._features.append((index, field, values.feature))
            if field in taken:
                raise bad_row(line, f"a second column gives {shown(field)}. Keep one.", name)
            taken.add(field)
        for field in REQUIRED:
            if field not in taken and not (field == "reward" and "observation" in taken):
                raise bad_row(line, "every row needs this field. An unknown reward is null.", field)

    def row(self, cells: Sequence[Any], line: int) -> LoggedRow:
        fields = _read_columns(self._fields, cells, self._names, line)
        row = LoggedRow(reward=fields.pop("reward", None), line=line, **fields)
        if row.candidate_values and len(row.candidate_values) != len(row.candidates or ()):
            reason = (
                f"there are {len(row.candidate_values)} values for {len(row.candidates or ())} "
                "`candidates`. Give one for each, or null for an arm's own."
            )
            raise bad_row(line, reason, "candidate_values")
        if self._features:
            named = _read_columns(self._features, cells, self._names, line)
            if None in named.values():
                named = {name: value for name, value in named.items() if value is not None}
            if named:
                row.context = _joined(row, named)
        return row


def _joined(row: LoggedRow, named: dict[str, Any]) -> dict[str, Any]:
    if isinstance(row.context, list):
        raise bad_row(row.line, "a vector cannot be mixed with other context columns.", "context")
    context = {**row.context, **named} if row.context else named
    try:
        check_size(context)
    except ValueError as error:
        raise bad_row(row.line, f"{error}.", "context") from None
    return context


def _read_columns(
    columns: Sequence[tuple[int, str, Callable[[Any], Any]]],
    cells: Sequence[Any],
    names: Sequence[str],
    line: int,
) -> dict[str, Any]:
    fields = {}
    try:
        for index, field, read in columns:
            if cells[index] != "" or field == "arm":  # most of an export's cells are empty
                fields[field] = read(cells[index])
    except ValueError as error:
        raise bad_row(line, str(error), names[index].strip()) from None
    return fields


def _read_csv(path: Path, options: ReadOptions) -> Iterator[LoggedRow]:
    table = Table(path, REQUIRED)
    layout = _Layout(table.header, _cell_values(table, options), options.ignored, table.header_line)
    for line, cells in table:
        yield layout.row(cells, line)


def _cell_values(table: Table, options: ReadOptions) -> Values:
    fields = [ALIASES.get(name, name) for name in map(plain, table.header)]

    def cells_of(wanted: Callable[[str], bool]) -> Iterator[str]:
        columns = [index for index, field in enumerate(fields) if wanted(field)]
        return (cells[index] for _, cells in table for index in columns)

    def numeric_cells() -> Iterator[str]:
        # Those that are surely numbers go first: in another column, 1,2 may be a list.
        yield from cells_of(lambda field: field in ("reward", "probability"))
        yield from cells_of(lambda field: field not in values.readers)

    numbers = Numbers(options.decimal, numeric_cells, None if table.delimiter == ";" else "point")
    times = Times(options.date_order, options.zone, lambda: cells_of(lambda field: field == "time"))
    values = Values(numbers, times, cells=True)
    return values


def _read_json_lines(path: Path, options: ReadOptions) -> Iterator[LoggedRow]:
    def time_cells() -> Iterator[str]:
        for _, item in _objects(path):
            yield from (str(item[name]) for name in item if plain(name) in ("time", "timestamp"))

    times = Times(options.date_order, options.zone, time_cells)
    values = Values(Numbers(options.decimal, list, "point"), times, cells=False)

    @lru_cache(maxsize=64)
    def layout(names: tuple[str, ...]) -> _Layout:
        return _Layout(names, values, options.ignored, line)

    for line, item in _objects(path):
        yield layout(tuple(item)).row(list(item.values()), line)


def _objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = Lines(path)
    for text in lines:
        lines.row_length = 0
        if text.isspace():
            lines.skip_empty_row()
            continue
        try:
            item = parse_json(text)
        except orjson.JSONDecodeError as error:
            reason = f"this is not JSON, at character {error.pos + 1}: {shown(text[error.pos :])}."
            raise bad_row(lines.number, f"{reason} Give one whole object a line.") from None
        if not isinstance(item, dict):
            raise bad_row(lines.number, "each line must be a JSON object.")
        yield lines.number, item
