"""Queries on what experiments have learned, and on the inbox of what they have yet to learn."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from sqlalchemy import Connection, Row, bindparam, delete, func, select, union, update

from armful.bandits.state import STATE_FORMAT
from armful.errors import Unavailable
from armful.storage import bulk, upgrades
from armful.storage.database import note_transfer
from armful.storage.records import InboxRow, StoredArrays
from armful.storage.tables import archives, experiments, inbox, states

GROUP_BYTES = 512 << 10

_STATE = select(states.c.format, states.c.arrays).where(states.c.experiment == bindparam("key"))
_WAITING = (
    select(inbox.c.experiment, inbox.c.id, func.length(inbox.c.changes))
    .where(inbox.c.experiment.in_(bindparam("keys", expanding=True)))
    .order_by(inbox.c.experiment, inbox.c.id)
)
_RAISE_VERSION = (
    update(experiments)
    .where(experiments.c.key == bindparam("experiment"))
    .values(version=experiments.c.version + 1)
)
_REPLACE_STATE = update(states).where(states.c.experiment == bindparam("key"))


def pack(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()})


def unpack(packed: bytes) -> dict[str, NDArray[Any]]:
    return safetensors.numpy.load(packed)


def load_state(connection: Connection, experiment: int) -> bytes | None:
    return _arrays(connection, connection.execute(_STATE, {"key": experiment}).first())


def state_size(connection: Connection, experiment: int) -> int:
    query = select(func.length(states.c.arrays)).where(states.c.experiment == experiment)
    return connection.scalar(query) or 0


def load_archive(connection: Connection, experiment: int) -> bytes | None:
    query = select(archives.c.format, archives.c.arrays).where(archives.c.experiment == experiment)
    row = connection.execute(query).first()
    arrays = _arrays(connection, row)
    return upgrades.archive(row.arrays) if row and row.format < STATE_FORMAT else arrays


def in_older_formats(connection: Connection) -> set[int]:
    """The experiments whose state or archive has not been stored since an upgrade."""
    old = (select(t.c.experiment).where(t.c.format < STATE_FORMAT) for t in (states, archives))
    return set(connection.scalars(union(*old)))


def save_archive(connection: Connection, experiment: int, archive: bytes) -> None:
    note_transfer(connection, archive)
    connection.execute(delete(archives).where(archives.c.experiment == experiment))
    bulk.insert(connection, archives, [StoredArrays(experiment, STATE_FORMAT, archive)])


def _arrays(connection: Connection, row: Row[int, bytes] | None) -> bytes | None:
    if row and row.format > STATE_FORMAT:
        raise Unavailable("A newer armful has written this experiment. Upgrade this server.")
    return note_transfer(connection, row.arrays if row else None)


def save_state(
    connection: Connection, experiment: int, state: bytes, learned: Sequence[int]
) -> None:
    """Store `state`, and take the messages that it has `learned` out of the inbox."""
    values = {"key": experiment, "format": STATE_FORMAT, "arrays": note_transfer(connection, state)}
    if not connection.execute(_REPLACE_STATE, values).rowcount:
        bulk.insert(connection, states, [StoredArrays(experiment, STATE_FORMAT, state)])
    bulk.delete(connection, inbox, {"id": learned})
    connection.execute(_RAISE_VERSION, {"experiment": experiment})


def post(connection: Connection, messages: Iterable[tuple[int, bytes]], now: int) -> None:
    """Adds messages to the inbox. Each comes with its experiment's key."""
    bulk.insert(connection, inbox, [InboxRow(key, now, text) for key, text in messages])


def waiting(connection: Connection, keys: Sequence[int]) -> dict[int, dict[int, int]]:
    """For each experiment, the size of each message by id. A decision's is before its reward's."""
    found: dict[int, dict[int, int]] = {key: {} for key in keys}
    for key, id, size in connection.execute(_WAITING, {"keys": keys}).all():
        found[key][id] = size
    return found


def messages(connection: Connection, sizes: Mapping[int, int]) -> Iterator[dict[int, bytes]]:
    """These messages by id and in order, in groups small enough to hold in memory."""
    group: list[int] = []
    total = 0
    for count, (id, size) in enumerate(sizes.items(), 1):
        group.append(id)
        total += size
        if total >= GROUP_BYTES or count == len(sizes):
            found = dict(bulk.fetch(connection, inbox, group, ("id", "changes")))
            yield {id: upgrades.message(found[id]) for id in group}
            group, total = [], 0


def inbox_marks(connection: Connection) -> dict[int, tuple[int, int]]:
    """For each experiment that has messages, how many and the highest id."""
    query = select(inbox.c.experiment, func.count(), func.max(inbox.c.id))
    rows = connection.execute(query.group_by(inbox.c.experiment))
    return {key: (count, last) for key, count, last in rows}
