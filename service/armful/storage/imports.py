"""Queries that make an import all or nothing, although it is written in many transactions."""

from sqlalchemy import Connection, delete, insert, select, update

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


def silent_since(connection: Connection, time: int) -> dict[int, int]:
    """The experiment of each import not seen after `time`."""
    query = select(unfinished.c.id, unfinished.c.experiment).where(unfinished.c.seen_at <= time)
    return dict(connection.execute(query).all())
