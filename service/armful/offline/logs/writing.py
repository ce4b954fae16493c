"""Writes a log of decisions in a form that `reading` takes back with nothing lost."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import fields
from datetime import UTC, datetime
from itertools import islice
from operator import attrgetter
from typing import Any, Literal

import orjson

from armful.offline.logs.row import CALL_COLUMNS, VALUE_COLUMNS, LoggedRow
from armful.offline.logs.spreadsheet import escaped

Format = Literal["csv", "jsonl"]

COLUMNS = tuple(field.name for field in fields(LoggedRow) if field.name != "line")[:20]
CHUNK_ROWS = 500

_values = attrgetter(*COLUMNS)
_TIME = COLUMNS.index("time")


def write_log(rows: Iterable[LoggedRow], format: Format) -> Iterator[bytes]:
    if format == "csv":
        yield f"{','.join(COLUMNS)}\r\n".encode()
    remaining = iter(rows)
    while chunk := list(islice(remaining, CHUNK_ROWS)):
        yield _csv(chunk) if format == "csv" else b"".join(map(_json_line, chunk))


def _csv(rows: list[LoggedRow]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        values = list(_values(row))
        values[_TIME] = None
        cells = ["" if value is None else _cell(value) for value in values]
        cells[_TIME] = _time(row.time)
        writer.writerow(cells)
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return escaped(value)
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return orjson.dumps(value).decode()


def _json_line(row: LoggedRow) -> bytes:
    item = {"arm": row.arm, "reward": row.reward}
    item |= {
        name: value for name, value in zip(COLUMNS, _values(row), strict=True) if value is not None
    }
    if row.time is not None:
        item["time"] = _time(row.time)
    if not item.keys().isdisjoint(CALL_COLUMNS):
        item |= {name: getattr(row, name) for name in VALUE_COLUMNS}  # even if null
    return orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE)


def _time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    moment = datetime.fromtimestamp(seconds, UTC)
    return orjson.dumps(moment, option=orjson.OPT_UTC_Z)[1:-1].decode()  # faster than isoformat
