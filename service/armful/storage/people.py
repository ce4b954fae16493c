"""Queries that find what is stored about a subject, and erase it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Table, delete, insert, or_, select, update

from armful.storage import bulk, ids
from armful.storage.database import Database
from armful.storage.records import Decision, Erasure
from armful.storage.tables import aliases, decisions, erasures, jobs, receipts, rewards, subjects

ERASED = ""
"""The subject of an erased decision. It still shows that there was one."""
SCAN_ROWS = 20_000
END = b"\xff"


def find_decisions(
    database: Database, names: Collection[str], after: bytes = b""
) -> Iterator[tuple[list[Decision], bytes]]:
    """Goes through the whole log in steps. Yields what each found, and how far it has come.

    There is no index of subjects, because every decision would pay for it.
    """
    for rows, reached in _scan(database, decisions, after, END, decisions.c.subject.in_(names)):
        yield list(map(Decision._make, rows)), reached


def find_receipts(database: Database, experiment: int, since: int) -> Iterator[Sequence[Any]]:
    start, end = ids.prefix(experiment), ids.prefix(experiment + 1)
    return (
        rows for rows, _ in _scan(database, receipts, start, end, receipts.c.created_at >= since)
    )


def _scan(
    database: Database, table: Table, after: bytes, end: bytes, condition: Any
) -> Iterator[tuple[Sequence[Any], bytes]]:
    while after < end:
        with database.reading() as connection:
            ahead = (
                select(table.c.id).where(table.c.id > after, table.c.id < end).order_by(table.c.id)
            )
            last = connection.scalar(ahead.offset(SCAN_ROWS - 1).limit(1)) or end
            inside = select(table).where(table.c.id > after, table.c.id <= last, condition)
            rows = connection.execute(inside.order_by(table.c.id)).all()
        yield rows, last
        after = last


def remove_receipts(connection: Connection, doomed: Sequence[bytes]) -> None:
    bulk.delete(connection, receipts, {"id": doomed})


def blank_decisions(connection: Connection, rows: Sequence[Decision]) -> None:
    """Reasons go too, since they are free text about this person."""
    blanked = update(decisions).values(subject=ERASED, context=None, void_reason=None)
    connection.execute(blanked.where(decisions.c.id.in_([row.id for row in rows])))
    events = [ids.for_reward(row.id, n) for row in rows for n in range(row.reward_events or 0)]
    bulk.update(connection, rewards, {"id": events, "reason": [None] * len(events)})


def remove_assignments(connection: Connection, experiments: Sequence[int], name: str) -> None:
    for key in experiments:
        own = ids.for_subject(key, name)  # and those for each item
        connection.execute(
            delete(subjects).where(subjects.c.id >= own, subjects.c.id < own + b"\1")
        )


def remove_aliases(connection: Connection, names: Collection[str]) -> None:
    either = or_(aliases.c.subject.in_(names), aliases.c.previous.in_(names))
    connection.execute(delete(aliases).where(either))


def remove_fitted_populations(connection: Connection) -> None:
    """The result of simulating an experiment may quote contexts from its log."""
    connection.execute(delete(jobs).where(jobs.c.outcome.contains('"contexts":')))


def add_erasure(connection: Connection, erasure: Erasure) -> None:
    connection.execute(insert(erasures), erasure._asdict())


def find_erasure(connection: Connection, id: str) -> Erasure | None:
    row = connection.execute(select(erasures).where(erasures.c.id == id)).first()
    return None if row is None else Erasure._make(row)


def unfinished_erasures(connection: Connection, limit: int) -> list[Erasure]:
    query = select(erasures).where(erasures.c.names.is_not(None)).order_by(erasures.c.created_at)
    return list(map(Erasure._make, connection.execute(query.limit(limit))))


def replace_erasure(connection: Connection, old: Erasure, new: Erasure) -> bool:
    """False if another server has taken it over."""
    same = erasures.c.id == old.id, erasures.c.seen_at == old.seen_at, erasures.c.names.is_not(None)
    return bool(connection.execute(update(erasures).where(*same).values(new._asdict())).rowcount)


def forget_erasures(connection: Connection, before: int) -> None:
    is_over = erasures.c.names.is_(None), erasures.c.created_at < before
    connection.execute(delete(erasures).where(*is_over))
