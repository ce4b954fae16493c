"""Queries on what a commit writes: decisions, rewards, assignments, units, blocks and receipts."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, or_, select

from armful.storage import bulk, ids, imports
from armful.storage.database import Database
from armful.storage.records import (
    OUTCOME,
    Assignment,
    Decision,
    OpenBlock,
    Receipt,
    RewardEvent,
    UnitDraws,
    marked,
)
from armful.storage.tables import (
    blocks,
    decisions,
    receipts,
    rewards,
    subjects,
    unfinished_imports,
    units,
)

SCAN_ROWS = 20_000
ORDER_SLACK = 10_000
"""Microseconds by which a live decision's id may run ahead of its time."""
IMPORT_SLACK = 600_000_000
"""The same for an imported one, whose file may have dated it a little in the future."""

_CHANGING = ("id", *marked(OUTCOME))
_BY_ID = attrgetter("id")
"""Writers that take their rows in one order cannot deadlock."""

VISIBLE = or_(
    decisions.c.import_id.is_(None), decisions.c.import_id.not_in(select(unfinished_imports.c.id))
)

COUNTS = (
    decisions.c.void.is_not(True),
    decisions.c.unconfirmed.is_not(True),
    decisions.c.stands_in_for.is_(None),
)


class Filter(NamedTuple):
    """Which decisions to list. `since` is included and `until` is not."""

    subject: str | None = None
    arm: str | None = None
    since: int | None = None
    until: int | None = None

    def id_range(self, experiment: int) -> tuple[bytes, bytes]:
        """Ids before and after all the decisions that can pass."""
        low, high = ids.prefix(experiment), ids.prefix(experiment + 1)
        low = low if self.since is None else ids.at_time(experiment, self.since - ORDER_SLACK)
        return low, high if self.until is None else ids.at_time(
            experiment, self.until + IMPORT_SLACK
        )

    def conditions(self) -> list[ColumnElement[bool]]:
        columns, since, until = decisions.c, self.since, self.until
        conditions = [] if since is None else [columns.created_at >= since]
        conditions += [] if until is None else [columns.created_at < until]
        texts = (columns.subject, self.subject), (columns.arm, self.arm)
        return conditions + [column == text for column, text in texts if text is not None]


def add_decisions(connection: Connection, rows: Sequence[Decision]) -> None:
    bulk.insert(connection, decisions, rows)


def add_decision_columns(connection: Connection, columns: bulk.Columns) -> None:
    bulk.insert_columns(connection, decisions, columns)


def find_decisions(
    connection: Connection, wanted: Collection[bytes], lock: bool = False
) -> dict[bytes, Decision]:
    """These decisions by id, less those of an import that is unfinished or undone."""
    rows = bulk.find(connection, decisions, Decision, wanted, lock)
    imported = {row.import_id for row in rows.values() if row.import_id}
    hidden = imports.hidden(connection, imported, lock)
    return {id: row for id, row in rows.items() if row.import_id not in hidden} if hidden else rows


def save_outcomes(connection: Connection, rows: Collection[Decision]) -> None:
    if rows:
        columns = dict(zip(Decision._fields, zip(*rows, strict=True), strict=True))
        bulk.update(connection, decisions, {name: columns[name] for name in _CHANGING})


def page(
    connection: Connection,
    experiment: int,
    after: bytes | None,
    limit: int,
    newest_first: bool = False,
    only: Filter | None = None,
) -> list[Decision]:
    low, high = (only or Filter()).id_range(experiment)
    if after is not None:
        low, high = (low, min(after, high)) if newest_first else (max(after, low), high)
    query = select(decisions).where(decisions.c.id > low, decisions.c.id < high, VISIBLE)
    query = query.where(*only.conditions()) if only else query
    order = decisions.c.id.desc() if newest_first else decisions.c.id
    with connection.execute(query.order_by(order).limit(limit)) as result:
        return list(map(Decision._make, result.cursor.fetchall()))  # rows cost twice as much


def prunable(
    connection: Connection, start: bytes, end: bytes, limit: int, keep_subjects: bool
) -> tuple[list[Decision], bytes | None]:
    """Those among the next `limit` decisions that may go, and the id to carry on from."""
    inside, stop = bulk.step(connection, decisions, start, end, limit)
    query = select(decisions).where(inside, VISIBLE).order_by(decisions.c.id)
    if keep_subjects:
        query = query.where(or_(decisions.c.subject.is_(None), decisions.c.subject == ""))
    return list(map(Decision._make, connection.execute(query))), stop


def remove_decisions(connection: Connection, rows: Sequence[Decision]) -> None:
    bulk.delete(connection, decisions, {"id": [row.id for row in rows]})


def count_unrewarded(
    connection: Connection, experiment: int, start: int, end: int
) -> dict[int, int]:
    """By slot, the live decisions from `start` until before `end` that have no reward."""
    query = select(decisions.c.slot, func.count()).where(
        decisions.c.id > ids.at_time(experiment, start),
        decisions.c.id < ids.at_time(experiment, end + ORDER_SLACK),
        decisions.c.created_at.between(start, end - 1),
        decisions.c.reward.is_(None),
        decisions.c.import_id.is_(None),
        *COUNTS,
    )
    return dict(connection.execute(query.group_by(decisions.c.slot)).all())


def add_reward_events(connection: Connection, rows: Sequence[RewardEvent]) -> None:
    bulk.insert(connection, rewards, rows)


def event_ids(of: Iterable[Decision], most: int | None = None) -> list[bytes]:
    """The ids of each decision's events, or of its latest `most`, oldest first."""
    return [
        ids.for_reward(row.id, number)
        for row in of
        for number in range(row.reward_events or 0)[-most if most else 0 :]
    ]


def find_events(connection: Connection, wanted: Collection[bytes]) -> dict[bytes, RewardEvent]:
    return bulk.find(connection, rewards, RewardEvent, wanted)


def reward_events(connection: Connection, of: Iterable[Decision]) -> dict[bytes, list[RewardEvent]]:
    """Each decision's events of the reward, oldest first."""
    events: dict[bytes, list[RewardEvent]] = {}
    for id, event in sorted(find_events(connection, event_ids(of)).items()):
        if event.metric is None:
            events.setdefault(id[: ids.DECISION_BYTES], []).append(event)
    return events


def save_statuses(connection: Connection, rows: Sequence[RewardEvent]) -> None:
    statuses = [row.status for row in rows]
    bulk.update(connection, rewards, {"id": [row.id for row in rows], "status": statuses})


def overdue(database: Database, experiment: int) -> Iterator[list[bytes]]:
    """The ids of the decisions that have late events, from one step of a scan at a time."""
    start: bytes | None = ids.prefix(experiment)
    end, late = ids.prefix(experiment + 1), decisions.c.overdue.is_not(None)
    while start is not None:
        with database.reading() as connection:
            inside, start = bulk.step(connection, decisions, start, end, SCAN_ROWS)
            found = sorted(connection.scalars(select(decisions.c.id).where(inside, late)))
        yield found


def find_assignments(connection: Connection, wanted: Collection[bytes]) -> dict[bytes, Assignment]:
    return bulk.find(connection, subjects, Assignment, wanted)


def overwrite_assignments(connection: Connection, rows: Iterable[Assignment]) -> None:
    bulk.insert(connection, subjects, sorted(rows, key=_BY_ID), replace=True)


def claim_assignments(
    connection: Connection, rows: Iterable[Assignment], replacing: Sequence[Assignment]
) -> None:
    """Raises `Collision` if another server has assigned one of these subjects meanwhile."""
    bulk.claim(connection, subjects, rows, replacing)


def find_units(connection: Connection, wanted: Collection[bytes]) -> dict[bytes, UnitDraws]:
    return bulk.find(connection, units, UnitDraws, wanted)


def claim_units(
    connection: Connection, rows: Iterable[UnitDraws], replacing: Sequence[UnitDraws]
) -> None:
    """Raises `Collision` if another server has drawn for one of these units meanwhile."""
    bulk.claim(connection, units, rows, replacing)


def find_blocks(
    connection: Connection, wanted: Collection[bytes], lock: bool = False
) -> dict[bytes, OpenBlock]:
    return bulk.find(connection, blocks, OpenBlock, wanted, lock)


def add_blocks(connection: Connection, rows: Iterable[OpenBlock]) -> None:
    """Raises `Collision` if another server has added one of them meanwhile."""
    bulk.insert(connection, blocks, sorted(rows, key=_BY_ID))


def save_blocks(connection: Connection, rows: Iterable[OpenBlock]) -> None:
    bulk.insert(connection, blocks, sorted(rows, key=_BY_ID), replace=True)


def find_receipts(connection: Connection, wanted: Collection[bytes]) -> dict[bytes, Receipt]:
    return bulk.find(connection, receipts, Receipt, wanted)


def add_receipts(connection: Connection, rows: Iterable[Receipt]) -> None:
    """Raises `Collision` if another server has answered one of these keys meanwhile."""
    bulk.insert(connection, receipts, sorted(rows, key=_BY_ID))
