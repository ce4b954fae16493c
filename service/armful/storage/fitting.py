"""What `auto` reads of the decisions in its sample, and keeps of those that retention prunes."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, select, update

from armful.storage import bulk, ids
from armful.storage.records import KeptRow
from armful.storage.tables import decisions, kept_rows

SHOWN = "id", "context", "arm", "features", "position"
"""The columns that a fit reads. The other candidates' features can be far larger."""


def find_logged(connection: Connection, wanted: Sequence[bytes]) -> list[Any]:
    return bulk.fetch(connection, decisions, wanted, SHOWN)


def find_kept(connection: Connection, wanted: Sequence[bytes]) -> list[Any]:
    return bulk.fetch(connection, kept_rows, wanted, SHOWN)


def kept_ids(connection: Connection, experiment: int) -> set[bytes]:
    own = bulk.of_experiment(kept_rows, experiment)
    return set(connection.scalars(select(kept_rows.c.id).where(own)))


def replace_kept(connection: Connection, gone: Collection[bytes], new: Sequence[KeptRow]) -> None:
    bulk.delete(connection, kept_rows, {"id": list(gone)})
    bulk.insert(connection, kept_rows, new)


def person_of(subject: str) -> bytes:
    """A hash by which an erasure finds a subject's kept rows, once the log has lost the name."""
    return hashlib.blake2b(subject.encode(), digest_size=16).digest()


def experiments_keeping(connection: Connection, names: Collection[str]) -> set[int]:
    theirs = kept_rows.c.person.in_(list(map(person_of, names)))
    return set(map(ids.experiment_of, connection.scalars(select(kept_rows.c.id).where(theirs))))


def blank_kept(connection: Connection, experiment: int, names: Collection[str]) -> None:
    theirs = kept_rows.c.person.in_(list(map(person_of, names)))
    blanked = update(kept_rows).values(context=None, features=None, person=None)
    connection.execute(blanked.where(theirs, bulk.of_experiment(kept_rows, experiment)))
