"""Deletes of any size, cut into transactions small enough not to hold anything up.

Each function is a generator that looks at `rows` rows in each step, and yields how many it deleted.
"""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, LargeBinary, Table, delete, func, select, true, tuple_

from armful.storage import bulk, fitting, ids, people
from armful.storage.database import Connection, Database
from armful.storage.names import known_as
from armful.storage.repeats import RENEWAL
from armful.storage.tables import (
    aliases,
    blocks,
    decisions,
    kept_rows,
    receipts,
    repeats,
    rewards,
    subjects,
    units,
)

_OWNER = select(decisions.c.id).where(
    decisions.c.id == func.substr(rewards.c.id, 1, ids.DECISION_BYTES)
)
"""The decision that a row of `rewards` belongs to."""


def everything(database: Database, experiment: int, rows: int) -> Iterator[int]:
    for table in (decisions, kept_rows, rewards, subjects, receipts, blocks, units, repeats):
        yield from _sweep(database, table, experiment, rows, true())


def one_import(database: Database, experiment: int, rows: int, import_id: int) -> Iterator[int]:
    """Deletes the import's decisions, after any amendments of them."""
    own = decisions.c.import_id == import_id
    yield from _sweep(database, rewards, experiment, rows, _OWNER.where(own).exists())
    yield from _sweep(database, decisions, experiment, rows, own)


def leftovers(database: Database, experiment: int, rows: int, time: int) -> Iterator[int]:
    """Deletes the units and events of the decisions from before `time`, now pruned."""
    yield from _sweep(database, units, experiment, rows, true(), ids.for_unit(experiment, time, 0))
    end = ids.at_time(experiment, time)
    yield from _sweep(database, rewards, experiment, rows, ~_OWNER.exists(), end)


def scattered(
    database: Database, experiment: int, rows: int, time: int, keep_subjects: bool
) -> Iterator[int]:
    """Deletes the receipts, assignments and repeated texts from before `time`, by a whole scan."""
    yield from _sweep(database, receipts, experiment, rows, receipts.c.created_at < time)
    if not keep_subjects:  # by the decision that they were shown last, as an offer may be renewed
        shown = func.substr(subjects.c.decisions, 1, ids.DECISION_BYTES, type_=LargeBinary)
        is_old = shown < ids.at_time(experiment, time)
        yield from _sweep(database, subjects, experiment, rows, is_old)
        is_unused = repeats.c.used_at < time - 2 * RENEWAL
        yield from _sweep(database, repeats, experiment, rows, is_unused)


def first_deliveries(database: Database, rows: int, time: int) -> Iterator[int]:
    """Deletes the receipts from before `time` that belong to no experiment."""
    return _sweep(database, receipts, ids.NO_EXPERIMENT, rows, receipts.c.created_at < time)


def idle_aliases(database: Database, rows: int, time: int) -> Iterator[int]:
    """Deletes the aliases from before `time` of people who have no decision left."""
    link, after = (aliases.c.subject, aliases.c.previous), ("", "")
    while True:
        with database.reading() as connection:
            ahead = select(aliases).where(tuple_(*link) > after).order_by(*link).limit(rows)
            found = connection.execute(ahead).all()
            old = {row.subject for row in found if row.created_at < time}
            quiet = old - people.experiments_of(connection, old).keys()
            idle = {name for name in quiet if not _has_rows(connection, name)}
        if not found:
            return
        doomed = [row for row in found if row.subject in idle and row.created_at < time]
        if doomed:
            with database.writing() as connection:  # unless one has been said again meanwhile
                columns = zip(aliases.c.keys(), zip(*doomed, strict=True), strict=True)
                bulk.delete(connection, aliases, dict(columns))
        yield len(doomed)
        after = found[-1].subject, found[-1].previous


def _has_rows(connection: Connection, name: str) -> bool:
    """Whether an erasure would find rows of this person, and so needs to know their names."""
    own = [name, *known_as(connection, name)]
    return bool(
        people.some_decisions(connection, own, 1) or fitting.experiments_keeping(connection, own)
    )


def _sweep(
    database: Database,
    table: Table,
    experiment: int,
    rows: int,
    condition: ColumnElement[bool],
    end: bytes | None = None,
) -> Iterator[int]:
    start: bytes | None = ids.prefix(experiment)
    end = end or ids.prefix(experiment + 1)
    while start is not None:
        with database.reading() as connection:
            inside, start = bulk.step(connection, table, start, end, rows)
            doomed = inside & condition
            found = connection.scalar(select(table.c.id).where(doomed).limit(1))
        deleted = 0
        if found is not None:
            with database.writing() as connection:
                deleted = connection.execute(delete(table).where(doomed)).rowcount
        yield deleted
