"""Queries on experiments' definitions, and on the record of changes to them."""

from collections.abc import Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, delete, insert, or_, select, update

from armful.storage import bulk
from armful.storage.records import Change, ExperimentRow, Layer
from armful.storage.tables import (
    archives,
    changes,
    experiments,
    imports,
    inbox,
    layers,
    listeners,
    outbox,
    standings,
    states,
    unfinished_imports,
)


def create(connection: Connection, id: str, definition: str, created_as: str, now: int) -> None:
    values = {"id": id, "definition": definition, "created_as": created_as, "created_at": now}
    connection.execute(insert(experiments), values | {"revision": 1, "version": 0})


def find(connection: Connection, name: str | int) -> ExperimentRow | None:
    """The experiment with this id or key, unless it was deleted."""
    column = experiments.c.id if isinstance(name, str) else experiments.c.key
    row = connection.execute(select(experiments).where(column == name)).first()
    return ExperimentRow(*row) if row and row.id is not None else None


def page(connection: Connection, after: int, limit: int) -> list[ExperimentRow]:
    query = select(experiments).where(experiments.c.key > after, experiments.c.id.is_not(None))
    rows = connection.execute(query.order_by(experiments.c.key).limit(limit))
    return [ExperimentRow(*row) for row in rows]


def every_key(connection: Connection) -> set[int]:
    """The keys of all experiments, including deleted ones that have not been swept away."""
    return set(connection.scalars(select(experiments.c.key)))


def heads(connection: Connection, keys: Sequence[int]) -> dict[int, tuple[int, int]]:
    """The revision and the version of each of these experiments."""
    rows = bulk.fetch(connection, experiments, keys, ("key", "revision", "version"))
    return {key: (revision, version) for key, revision, version in rows}


def redefine(connection: Connection, key: int, definition: str) -> None:
    _change(connection, key, definition=definition, revision=experiments.c.revision + 1)


def rewrite_original(connection: Connection, key: int, created_as: str) -> None:
    _change(connection, key, created_as=created_as)


def note_pruning(connection: Connection, key: int, before: int) -> None:
    _change(connection, key, pruned_before=before)


def mark_deleted(connection: Connection, key: int, now: int) -> None:
    blank = {"id": None, "definition": "{}", "created_as": "{}"}  # they may name subjects
    _change(connection, key, **blank, deleted_at=now, revision=experiments.c.revision + 1)
    _drop_learning(connection, key)


def deleted(connection: Connection) -> dict[int, int]:
    """When each deleted experiment that has not been swept away was deleted."""
    query = select(experiments.c.key, experiments.c.deleted_at).where(experiments.c.id.is_(None))
    return dict(connection.execute(query).all())


def erase(connection: Connection, key: int) -> None:
    _drop_learning(connection, key)
    connection.execute(delete(experiments).where(experiments.c.key == key))


def add_change(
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


def page_of_changes(
    connection: Connection, experiment: int, after: int, limit: int, newest_first: bool
) -> list[Change]:
    """The changes past the id `after`. Ids commit in order, since edits hold a lock."""
    query = select(changes).where(changes.c.experiment == experiment)
    if after:
        query = query.where(changes.c.id < after if newest_first else changes.c.id > after)
    query = query.order_by(changes.c.id.desc() if newest_first else changes.c.id)
    return list(map(Change._make, connection.execute(query.limit(limit))))


def changes_to_overrides(connection: Connection) -> list[Change]:
    """The changes, to any experiment, that may name a subject."""
    sides = (side.contains('"overrides":{"') for side in (changes.c.before, changes.c.after))
    return list(map(Change._make, connection.execute(select(changes).where(or_(*sides)))))


def rewrite_change(connection: Connection, id: int, before: str, after: str) -> None:
    connection.execute(update(changes).where(changes.c.id == id).values(before=before, after=after))


def _drop_learning(connection: Connection, key: int) -> None:
    for table in (
        states,
        archives,
        inbox,
        imports,
        unfinished_imports,
        changes,
        listeners,
        standings,
        outbox,
    ):
        connection.execute(delete(table).where(table.c.experiment == key))


def _change(connection: Connection, key: int, **values: object) -> None:
    connection.execute(update(experiments).where(experiments.c.key == key).values(values))


def find_layer(connection: Connection, name: str) -> Layer | None:
    return next(map(Layer._make, bulk.fetch(connection, layers, [name])), None)


def replace_layer(connection: Connection, new: Layer, old: Layer | None) -> None:
    """Raises `Collision` if another edit has changed the layer since `old` was read."""
    bulk.claim(connection, layers, [new], [old] if old else [])
