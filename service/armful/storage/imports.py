"""Queries on imports. One is all or nothing, although it is written in many transactions."""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection, delete, insert, select, update

from armful.storage import ids
from armful.storage.records import Decision, Import, UnfinishedImport
from armful.storage.tables import imports, receipts
from armful.storage.tables import unfinished_imports as unfinished

ABANDONED = 0
"""The `seen_at` of an import that will never finish, and whose rows may be swept away."""


def begin(connection: Connection, id: int, experiment: int, now: int) -> None:
    connection.execute(insert(unfinished), {"id": id, "experiment": experiment, "seen_at": now})


def keep_alive(connection: Connection, id: int, now: int) -> bool:
    """False if the import has been given up."""
    alive = update(unfinished).where(unfinished.c.id == id, unfinished.c.seen_at != ABANDONED)
    return bool(connection.execute(alive.values(seen_at=now)).rowcount)


def end(connection: Connection, id: int) -> None:
    """Makes the import's rows, if any are left, visible."""
    connection.execute(delete(unfinished).where(unfinished.c.id == id))


def abandon(connection: Connection, id: int) -> bool:
    """False if the import has finished after all."""
    statement = update(unfinished).where(unfinished.c.id == id).values(seen_at=ABANDONED)
    return bool(connection.execute(statement).rowcount)


def unfinished_ones(connection: Connection) -> list[UnfinishedImport]:
    return list(map(UnfinishedImport._make, connection.execute(select(unfinished))))


def add(connection: Connection, row: Import) -> None:
    connection.execute(insert(imports), row._asdict())


def find(connection: Connection, experiment: int, id: int) -> Import | None:
    query = select(imports).where(imports.c.id == id, imports.c.experiment == experiment)
    row = connection.execute(query).first()
    return None if row is None else Import._make(row)


def in_force(connection: Connection, experiment: int) -> Iterator[Import]:
    """The experiment's imports that have not been undone, newest first."""
    own = imports.c.experiment == experiment, imports.c.fingerprint.is_not(None)
    newest = select(imports.c.id).where(*own).order_by(imports.c.created_at.desc())
    rows = (find(connection, experiment, id) for id in connection.scalars(newest).all())
    return (row for row in rows if row and row.fingerprint)


def undo(connection: Connection, row: Import) -> None:
    """Hides its rows until they are swept away, and frees its idempotency key."""
    connection.execute(update(imports).where(imports.c.id == row.id).values(fingerprint=None))
    begin(connection, row.id, row.experiment, ABANDONED)
    start, end = (ids.for_receipt(row.experiment, action, "") for action in (b"i", b"j"))
    own = receipts.c.id > start, receipts.c.id < end, receipts.c.created_at == row.created_at
    for id, answer in connection.execute(
        select(receipts.c.id, receipts.c.answer).where(*own)
    ).all():
        if ids.import_name(row.id).encode() in answer:
            connection.execute(delete(receipts).where(receipts.c.id == id))


def hidden(connection: Connection, among: Collection[int], lock: bool) -> set[int]:
    """Those of these imports whose rows are invisible.

    With `lock`, none of the others is undone until this transaction ends. Otherwise a void could
    take a row back from a state that has already been learned without it.
    """
    if not among:
        return set()
    if lock:
        connection.execute(
            select(imports.c.id).where(imports.c.id.in_(among)).with_for_update(read=True)
        )
    return set(connection.scalars(select(unfinished.c.id).where(unfinished.c.id.in_(among))))


def kept(connection: Connection, experiment: int, now: int) -> set[int]:
    """The imports that retention spares for now, so that they can be undone."""
    own = imports.c.experiment == experiment, imports.c.kept_until > now
    return set(connection.scalars(select(imports.c.id).where(*own)))


def note_pruning(connection: Connection, rows: Collection[Decision]) -> None:
    if pruned := {row.import_id for row in rows if row.import_id}:
        first_time = imports.c.id.in_(pruned), imports.c.pruned.is_(None)
        connection.execute(update(imports).where(*first_time).values(pruned=True))
