"""What a model that is fitted to the log reads of a decision."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from armful.storage import bulk
from armful.storage.tables import decisions

FACTS = "id", "created_at", "context", "arm", "features", "position"


def find_facts(connection: Connection, wanted: Sequence[bytes]) -> list[Any]:
    """Only the columns `FACTS`, as the rivals' features can be far larger than all of them."""
    return bulk.fetch(connection, decisions, wanted, FACTS)
