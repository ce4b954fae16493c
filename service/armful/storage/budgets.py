"""Queries on budgets, on the journal of what is charged to them, and on the journal's sums."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, func, insert, select, update

from armful.storage import bulk
from armful.storage.records import BudgetRow, ChargesRow
from armful.storage.tables import budgets, charges, spending

_HEAD = select(
    select(spending.c.version).scalar_subquery(),
    func.count(),
    func.max(budgets.c.key),
    func.sum(budgets.c.revision),
)


def head(connection: Connection) -> tuple[int, tuple[int, ...]]:
    """The version of the stored sums, and a mark that changes whenever a budget does."""
    version, *mark = connection.execute(_HEAD).one()
    return version, tuple(mark)


def every(connection: Connection) -> list[BudgetRow]:
    return list(map(BudgetRow._make, connection.execute(select(budgets).order_by(budgets.c.key))))


def lock(connection: Connection, id: str) -> BudgetRow | None:
    row = connection.execute(select(budgets).where(budgets.c.id == id).with_for_update()).first()
    return None if row is None else BudgetRow._make(row)


def missing(connection: Connection, ids: Collection[str]) -> set[str]:
    return set(ids) - set(connection.scalars(select(budgets.c.id))) if ids else set()


def save(connection: Connection, row: BudgetRow) -> None:
    """Replaces the budget with this key, or adds it if its key is 0."""
    fields = row._asdict()
    key = fields.pop("key")
    statement = update(budgets).where(budgets.c.key == key) if key else insert(budgets)
    connection.execute(statement.values(fields))


def remove(connection: Connection, id: str) -> bool:
    return bool(connection.execute(delete(budgets).where(budgets.c.id == id)).rowcount)


def post(connection: Connection, entries: bytes) -> None:
    bulk.insert(connection, charges, [ChargesRow(entries)])


def journal(connection: Connection, known: Collection[int]) -> dict[int, bytes]:
    """By id, the rows that are in no stored sums, apart from those `known`."""
    wanted = [id for id in connection.scalars(select(charges.c.id)) if id not in known]
    return dict(bulk.fetch(connection, charges, wanted, ("id", "entries")))


def journal_length(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(charges)) or 0


def load_sums(connection: Connection) -> bytes | None:
    arrays: bytes | None = connection.scalar(select(spending.c.arrays))
    return arrays


def save_sums(connection: Connection, version: int, arrays: bytes, added: Collection[int]) -> None:
    """Replaces that version, and takes what was `added` to it out of the journal.

    It does nothing if another server has replaced that version first.
    """
    unchanged = update(spending).where(spending.c.version == version)
    if connection.execute(unchanged.values(version=version + 1, arrays=arrays)).rowcount:
        bulk.delete(connection, charges, {"id": list(added)})
