"""Queries on the open blocks of a trial."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection

from armful.storage import bulk
from armful.storage.records import Block
from armful.storage.tables import blocks


def find(
    connection: Connection, wanted: Collection[bytes], lock: bool = False
) -> dict[bytes, Block]:
    return {
        row[0]: Block._make(row) for row in bulk.fetch(connection, blocks, list(wanted), lock=lock)
    }


def add(connection: Connection, rows: Iterable[Block]) -> None:
    """Raises `Collision` if another server has added one of them meanwhile."""
    bulk.insert(connection, blocks, sorted(rows))


def save(connection: Connection, rows: Iterable[Block]) -> None:
    bulk.insert(connection, blocks, sorted(rows), replace=True)
