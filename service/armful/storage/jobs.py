"""Queries on background jobs."""

from sqlalchemy import Connection, delete, insert, select, update

from armful.storage.records import JobRow
from armful.storage.tables import jobs

UNFINISHED = ("queued", "running")


def create(connection: Connection, row: JobRow) -> None:
    connection.execute(insert(jobs), row._asdict())


def find(connection: Connection, id: str) -> JobRow | None:
    row = connection.execute(select(jobs).where(jobs.c.id == id)).first()
    return JobRow(*row) if row else None


def advance(connection: Connection, id: str | None, **values: object) -> bool:
    """Change this job, or with None every job, unless it has ended."""
    statement = update(jobs).where(jobs.c.state.in_(UNFINISHED)).values(values)
    if id is not None:
        statement = statement.where(jobs.c.id == id)
    return bool(connection.execute(statement).rowcount)


def forget(connection: Connection, before: int) -> None:
    connection.execute(delete(jobs).where(jobs.c.seen_at < before))
