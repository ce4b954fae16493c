"""Queries on what was last found in each experiment, and on the messages for its webhook."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select, update

from armful.storage.records import Message, Standing
from armful.storage.tables import experiments, outbox, standings

CLOCK_ERROR = 86_400_000_000
"""Nothing is put off for this long, unless a clock was ahead."""
HEAD = experiments.c.revision + experiments.c.version


def due(connection: Connection, now: int, limit: int) -> list[tuple[int, int]]:
    """The key and the head of the experiments to look at, those with a webhook first."""
    has_moved = (standings.c.head != HEAD) & (standings.c.earliest <= now)
    is_due = or_(
        standings.c.latest.is_(None), has_moved, ~standings.c.latest.between(now, now + CLOCK_ERROR)
    )
    query = (
        select(experiments.c.key, HEAD)
        .outerjoin(standings, standings.c.experiment == experiments.c.key)
        .where(experiments.c.id.is_not(None), is_due)
        .order_by(
            experiments.c.definition.contains('"webhook":null'),
            func.coalesce(standings.c.earliest, 0),
        )
    )
    return list(map(tuple, connection.execute(query.limit(limit))))


def find_standing(connection: Connection, experiment: int) -> Standing | None:
    row = connection.execute(select(standings).where(standings.c.experiment == experiment)).first()
    return None if row is None else Standing._make(row)


def add_standing(connection: Connection, standing: Standing) -> None:
    """Raises `Collision` if another server has added it meanwhile."""
    if find_standing(connection, standing.experiment) is None:  # another thread may have, too
        connection.execute(insert(standings), standing._asdict())


def replace_standing(connection: Connection, old: Standing, new: Standing) -> bool:
    """False if another server has replaced it meanwhile."""
    same = standings.c.experiment == old.experiment, standings.c.latest == old.latest
    unchanged = update(standings).where(*same, standings.c.findings == old.findings)
    return bool(connection.execute(unchanged.values(new._asdict())).rowcount)


def all_findings(connection: Connection) -> dict[str, str]:
    """Each experiment's findings as JSON, by its id."""
    query = select(experiments.c.id, standings.c.findings).join(
        standings, standings.c.experiment == experiments.c.key
    )
    return dict(connection.execute(query.where(experiments.c.id.is_not(None))).all())


def post(connection: Connection, messages: Sequence[Message]) -> None:
    if messages:
        connection.execute(insert(outbox), [message._asdict() for message in messages])


def with_messages_due(connection: Connection, now: int) -> list[int]:
    """The keys of the experiments that have a message to send now."""
    return list(connection.scalars(select(outbox.c.experiment).where(_is_due(now)).distinct()))


def next_message(connection: Connection, experiment: int, now: int) -> Message | None:
    query = select(outbox).where(outbox.c.experiment == experiment, _is_due(now))
    row = connection.execute(query.order_by(outbox.c.due_at, outbox.c.created_at).limit(1)).first()
    return None if row is None else Message._make(row)


def _is_due(now: int) -> ColumnElement[bool]:
    return or_(outbox.c.due_at <= now, outbox.c.due_at > now + CLOCK_ERROR)


def replace_message(connection: Connection, old: Message, new: Message) -> bool:
    """False if another server has made an attempt meanwhile."""
    same = outbox.c.id == old.id, outbox.c.attempts == old.attempts, outbox.c.due_at.is_not(None)
    return bool(connection.execute(update(outbox).where(*same).values(new._asdict())).rowcount)


def latest_messages(connection: Connection, experiment: int, limit: int) -> list[Message]:
    query = select(outbox).where(outbox.c.experiment == experiment).limit(limit)
    return list(map(Message._make, connection.execute(query.order_by(outbox.c.created_at.desc()))))


def count_waiting(connection: Connection) -> int:
    return connection.scalar(select(func.count()).where(outbox.c.due_at.is_not(None))) or 0


def forget_messages(connection: Connection, before: int) -> None:
    connection.execute(
        delete(outbox).where(outbox.c.due_at.is_(None), outbox.c.created_at < before)
    )
