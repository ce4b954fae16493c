"""Queries on the names by which a write finds its experiments: metrics, and subjects' aliases."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, delete, insert, select

from armful.storage import bulk
from armful.storage.records import Assignment
from armful.storage.tables import aliases, experiments, listeners, subjects

MOST_ALIASES = 5_000


def set_listeners(connection: Connection, experiment: int, metrics: Iterable[str]) -> None:
    connection.execute(delete(listeners).where(listeners.c.experiment == experiment))
    if rows := [{"metric": metric, "experiment": experiment} for metric in metrics]:
        connection.execute(insert(listeners), rows)


def find_listeners(connection: Connection, metrics: Collection[str]) -> list[tuple[str, int]]:
    """Each metric with the key of each experiment that names it."""
    return sorted(map(tuple, bulk.fetch(connection, listeners, list(metrics))))


def revisions(connection: Connection) -> dict[int, int]:
    """Of every experiment, by key."""
    query = select(experiments.c.key, experiments.c.revision).where(experiments.c.id.is_not(None))
    return dict(connection.execute(query.order_by(experiments.c.key)).all())


def item_assignments(connection: Connection, subject: bytes) -> list[Assignment]:
    """The subject's assignment for each item of a catalogue."""
    inside = subjects.c.id > subject + b"\0", subjects.c.id < subject + b"\1"
    return list(map(Assignment._make, connection.execute(select(subjects).where(*inside))))


def add_alias(connection: Connection, subject: str, previous: str, now: int) -> None:
    """Raises `Collision` if another server has added it meanwhile."""
    same = aliases.c.subject == subject, aliases.c.previous == previous
    if connection.scalar(select(aliases.c.created_at).where(*same)) is None:
        bulk.insert(connection, aliases, [(subject, previous, now)])


def known_as(connection: Connection, subject: str) -> list[str]:
    """The subject's other names: those that took over from this one, and all earlier ones.

    It never goes from an earlier name to someone else who has used it, as on a shared computer.
    """
    later = connection.scalars(select(aliases.c.subject).where(aliases.c.previous == subject))
    found = new = {subject, *later}
    while new and len(found) < MOST_ALIASES:
        earlier = select(aliases.c.previous).where(aliases.c.subject.in_(new)).limit(MOST_ALIASES)
        new = set(connection.scalars(earlier)) - found
        found = found | new
    return sorted(found - {subject})
