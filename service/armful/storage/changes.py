"""Queries on the record of changes."""

from typing import Any

import orjson
from sqlalchemy import Connection, insert, or_, select, update

from armful.storage.records import Change
from armful.storage.tables import changes


def add(
    connection: Connection,
    experiment: int,
    now: int,
    author: str | None,
    before: dict[str, Any],
    after: dict[str, Any],
) -> None:
    texts = {"before": orjson.dumps(before).decode(), "after": orjson.dumps(after).decode()}
    values = {"experiment": experiment, "created_at": now, "author": author}
    connection.execute(insert(changes), values | texts)


def page(
    connection: Connection, experiment: int, after: int, limit: int, newest_first: bool
) -> list[Change]:
    """One experiment's ids commit in order, since its edits hold a lock."""
    query = select(changes).where(changes.c.experiment == experiment)
    if after:
        query = query.where(changes.c.id < after if newest_first else changes.c.id > after)
    query = query.order_by(changes.c.id.desc() if newest_first else changes.c.id)
    return list(map(Change._make, connection.execute(query.limit(limit))))


def about_overrides(connection: Connection) -> list[Change]:
    """Those, of any experiment, that may name a subject."""
    sides = (side.contains('"overrides":{"') for side in (changes.c.before, changes.c.after))
    return list(map(Change._make, connection.execute(select(changes).where(or_(*sides)))))


def rewrite(connection: Connection, id: int, before: str, after: str) -> None:
    connection.execute(update(changes).where(changes.c.id == id).values(before=before, after=after))
