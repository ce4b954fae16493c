"""Statements over many rows at once.

Each is one round trip whatever the number of rows, where the driver's `executemany` would hand
the interpreter's lock back and forth for every row.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, Table, select
from sqlalchemy.dialects import postgresql

from armful.storage import ids
from armful.storage.records import columns_of

Record = TypeVar("Record", bound=NamedTuple)
Columns = Mapping[str, Sequence[Any]]

SQLITE_MOST_VALUES = 32_766
STEP, FEW_ROWS = 8, 128
"""So that SQLite has few statements to compile, one has up to `STEP` rows, or a multiple of that
below `FEW_ROWS`, or else a power of two."""
HELD = "held statements"


@contextmanager
def together(connection: Connection) -> Iterator[None]:
    """On Postgres, send the inserts and updates made inside as one statement, at the end.

    They must not depend on each other.
    """
    if connection.dialect.name == "sqlite":
        yield
        return
    held: list[tuple[str, tuple[Any, ...]]] = []
    info = connection.info  # it cannot be asked for once the connection has died
    info[HELD] = held
    try:
        yield
    finally:
        info.pop(HELD, None)
    if held:
        steps = ", ".join(f"step{at} AS ({text})" for at, (text, _) in enumerate(held))
        parameters = tuple(chain.from_iterable(parameters for _, parameters in held))
        connection.exec_driver_sql(f"WITH {steps} SELECT", parameters)


def insert(
    connection: Connection, table: Table, rows: Sequence[NamedTuple], replace: bool = False
) -> None:
    """Insert these records. With `replace`, overwrite those whose primary key is taken."""
    if rows:
        insert_columns(connection, table, columns_of(rows), replace)


def insert_columns(
    connection: Connection, table: Table, columns: Columns, replace: bool = False
) -> None:
    suffix = ""
    if replace:
        key = table.primary_key.columns.keys()
        changes = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)
        suffix = f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"
    for source, parameters in _sources(connection, table, columns):
        statement = f"INSERT INTO {table.name} ({', '.join(columns)}) {source}{suffix}"
        _write(connection, statement, parameters)


def joined(parts: Iterable[Columns]) -> Iterator[Columns]:
    """Joins the parts that have the same columns, so that one statement can insert them."""
    alike: defaultdict[tuple[str, ...], list[Columns]] = defaultdict(list)
    for part in parts:
        alike[tuple(part)].append(part)
    for names, own in alike.items():
        yield {name: list(chain.from_iterable(part[name] for part in own)) for name in names}


def claim(
    connection: Connection, table: Table, rows: Iterable[Record], replacing: Sequence[Record]
) -> None:
    """Insert `rows`, of which some take the place of the rows `replacing`, as those were read.

    Raises `Collision` if another server has added or changed one of them meanwhile. The rows go in
    the order of their keys, so that two writers cannot deadlock.
    """
    if replacing:
        delete(connection, table, columns_of(replacing))
    insert(connection, table, sorted(rows))


def update(connection: Connection, table: Table, columns: Columns) -> None:
    """Set `columns` in the rows named by the first of them, `id`."""
    changes = ", ".join(f"{name} = new.column{at}" for at, name in enumerate(columns, 1) if at > 1)
    for source, parameters in _sources(connection, table, columns):
        statement = f"UPDATE {table.name} SET {changes} FROM ({source}) AS new WHERE id = column1"
        _write(connection, statement, parameters)


def delete(connection: Connection, table: Table, columns: Columns) -> None:
    """Delete the rows that match in all of `columns`."""
    for source, parameters in _sources(connection, table, columns):
        match = f"({', '.join(columns)}) IN (SELECT * FROM ({source}) AS doomed)"
        connection.exec_driver_sql(f"DELETE FROM {table.name} WHERE {match}", parameters)


def fetch(
    connection: Connection,
    table: Table,
    keys: Sequence[Any],
    names: Sequence[str] = (),
    lock: bool = False,
    also: str = "",
) -> list[Any]:
    """The rows with these primary keys. With `lock`, nobody else may change them meanwhile.

    The rows of the query `also` come with them, which saves a round trip.
    """
    key = table.primary_key.columns[0].name
    # One order keeps two lockers from deadlocking. SQLite's writer is alone anyway.
    suffix = f" ORDER BY {key} FOR UPDATE" if lock and connection.dialect.name != "sqlite" else ""
    suffix += also and f" UNION ALL {also}"
    query = f"SELECT {', '.join(names or _names(table))} FROM {table.name} WHERE {key} IN"
    rows: list[Any] = []
    if connection.dialect.name == "sqlite" and STEP < len(keys) < FEW_ROWS:
        keys = [*keys, *keys[: -len(keys) % STEP]]  # a key twice costs less than a second statement
    for source, parameters in _sources(connection, table, {key: keys}):
        rows += connection.exec_driver_sql(f"{query} ({source}){suffix}", parameters).all()
    return rows


def find(
    connection: Connection,
    table: Table,
    record: type[Record],
    keys: Collection[bytes],
    lock: bool = False,
) -> dict[bytes, Record]:
    """The records with these ids, by id. See `fetch`."""
    at, rows = record._fields.index("id"), fetch(connection, table, list(keys), lock=lock)
    return {row[at]: record._make(row) for row in rows}


def of_experiment(table: Table, key: int) -> ColumnElement[bool]:
    """The condition for one experiment's rows, in a table whose ids start with its key."""
    return (table.c.id > ids.prefix(key)) & (table.c.id < ids.prefix(key + 1))


def step(
    connection: Connection, table: Table, start: bytes, end: bytes, rows: int
) -> tuple[ColumnElement[bool], bytes | None]:
    """One step of a scan from the id `start` until before `end`.

    Returns a condition that holds for the next `rows` rows, and the `start` of the next step if
    there is one. The step is measured on the index alone, so it is short however few of its rows
    the caller wants.
    """
    id = table.c.id
    ahead = select(id).where(id >= start, id < end).order_by(id)
    stop: bytes | None = connection.scalar(ahead.offset(rows).limit(1))
    return (id >= start) & (id < (stop or end)), stop


def _write(connection: Connection, statement: str, parameters: tuple[Any, ...]) -> None:
    if HELD in connection.info:
        connection.info[HELD].append((statement, parameters))
    else:
        connection.exec_driver_sql(statement, parameters)


def _sources(
    connection: Connection, table: Table, columns: Columns
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Queries, with their parameters, that yield the values as column1, column2 and so on."""
    count = len(next(iter(columns.values())))
    if not count:
        return
    if connection.dialect.name != "sqlite":
        yield _unnest(table, tuple(columns)), tuple(map(list, columns.values()))
        return
    values, width = tuple(chain.from_iterable(zip(*columns.values(), strict=True))), len(columns)
    done, most = 0, SQLITE_MOST_VALUES // width
    while done < count:
        size = min(count - done, most)
        size = 1 << size.bit_length() - 1 if size >= FEW_ROWS else size - size % STEP or size
        yield _values(width, size), values[done * width : (done + size) * width]
        done += size


@cache
def _names(table: Table) -> tuple[str, ...]:
    return tuple(table.columns.keys())


@cache
def _values(width: int, rows: int) -> str:
    return "VALUES " + ",".join(["(" + ",".join("?" * width) + ")"] * rows)


@lru_cache(maxsize=256)
def _unnest(table: Table, names: tuple[str, ...]) -> str:
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    arrays = ", ".join(f"%b::{table.columns[name].type.compile(dialect)}[]" for name in names)
    aliases = ", ".join(f"column{at + 1}" for at in range(len(names)))
    return f"SELECT * FROM unnest({arrays}) AS source({aliases})"
