"""Queries that find what is stored about a subject, and erase it.

Each goes by an index, so that its cost follows the subject's rows and not the log's.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from heapq import nsmallest
from typing import Any

from sqlalchemy import Connection, Select, delete, func, insert, or_, select, update

from armful.storage import bulk, ids, log
from armful.storage.names import item_assignments
from armful.storage.records import PERSONAL, Decision, Erasure, marked
from armful.storage.tables import (
    ANSWER_MARK,
    MARK_BYTES,
    aliases,
    decisions,
    erasures,
    jobs,
    receipts,
    rewards,
    subjects,
    unfinished_imports,
)

ERASED = ""
"""The subject of an erased decision. It still shows that there was one."""
AT_ONCE = 500
HISTORY_PAGES = 10, 100, 1_000
"""The sizes of all the pages that are read, so that a busy subject cannot hold up a commit."""
_BLANKED = ("id", *marked(PERSONAL))


def page(
    connection: Connection, names: Collection[str], after: bytes, limit: int
) -> list[Decision]:
    """The decisions made under these names, in the order of their ids."""
    # The ids are ordered here, or the database might walk the whole log in order to spare a sort.
    own = select(decisions.c.id).where(decisions.c.subject.in_(names), log.VISIBLE)
    wanted = nsmallest(limit, (id for id in connection.scalars(own) if id > after))
    return [row for _, row in sorted(log.find_decisions(connection, wanted).items())]


def history(
    connection: Connection,
    experiment: int,
    names: Collection[str],
    since: int,
    until: int,
    rewarded: bool,
) -> Iterator[Decision]:
    """Their live decisions from about `since` to `until`, newest first, in ever longer pages."""
    low, high = ids.at_time(experiment, since), ids.at_time(experiment, until + log.ORDER_SLACK)
    query = select(decisions).where(decisions.c.subject.in_(names), decisions.c.id > low)
    query = query.where(decisions.c.import_id.is_(None)).order_by(decisions.c.id.desc())
    query = query.where(decisions.c.reward != 0) if rewarded else query
    for size in HISTORY_PAGES:
        rows = connection.execute(query.where(decisions.c.id < high).limit(size)).all()
        yield from map(Decision._make, rows)
        if len(rows) < size:
            return
        high = rows[-1].id


def first_decision(connection: Connection, experiment: int, names: Collection[str]) -> bytes | None:
    id, own = decisions.c.id, bulk.of_experiment(decisions, experiment)
    query = select(id).where(decisions.c.subject.in_(names), own)
    first: bytes | None = connection.scalar(query.order_by(id).limit(1))
    return first


def following(connection: Connection, row: Decision, limit: int) -> list[Decision]:
    """The subject's next decisions in this experiment, as far as the same commit may reach."""
    end = ids.at_time(ids.experiment_of(row.id), row.created_at + log.ORDER_SLACK)
    query = select(decisions).where(
        decisions.c.subject == row.subject, decisions.c.id > row.id, decisions.c.id < end
    )
    found = connection.execute(query.order_by(decisions.c.id).limit(limit))
    return list(map(Decision._make, found))


def some_decisions(connection: Connection, names: Collection[str], limit: int) -> list[bytes]:
    """The ids of any of those made under these names, even if their import is hidden."""
    query = select(decisions.c.id).where(decisions.c.subject.in_(names)).limit(limit)
    return sorted(connection.scalars(query))


def find_with_visibility(
    connection: Connection, wanted: Sequence[bytes], lock: bool = False
) -> dict[bytes, tuple[Decision, bool]]:
    """These decisions by id, each with whether it is visible: one of a hidden import is not."""
    rows = bulk.find(connection, decisions, Decision, wanted, lock)
    hidden = set(connection.scalars(select(unfinished_imports.c.id)))
    return {id: (row, row.import_id not in hidden) for id, row in rows.items()}


def experiments_of(connection: Connection, names: Collection[str]) -> dict[str, set[int]]:
    """For each of these names that has any decision, the experiments that made them."""
    found: dict[str, set[int]] = {}
    prefix = func.substr(decisions.c.id, 1, len(ids.prefix(0)))
    for name, key in _under(connection, select(decisions.c.subject, prefix).distinct(), names):
        found.setdefault(name, set()).add(ids.experiment_of(key))
    return found


def stand_ins(connection: Connection, names: Collection[str]) -> dict[bytes, bytes]:
    """The ids of those made under these names, each with that of the decision that counts."""
    columns = decisions.c.id, decisions.c.stands_in_for
    return dict(_under(connection, select(*columns).where(columns[1].is_not(None)), names))


def save_stand_ins(connection: Connection, drawn: Mapping[bytes, bytes]) -> None:
    bulk.update(connection, decisions, {"id": list(drawn), "stands_in_for": list(drawn.values())})


def _under(connection: Connection, query: Select[Any, Any], names: Collection[str]) -> list[Any]:
    listed, rows = list(names), list[Any]()
    for start in range(0, len(listed), AT_ONCE):
        own = decisions.c.subject.in_(listed[start : start + AT_ONCE])
        rows += connection.execute(query.where(own)).all()
    return rows


def save_blanked(connection: Connection, rows: Sequence[Decision]) -> None:
    """Stores erased rows. Their events' reasons go too, being free text, and their receipts."""
    columns = {name: [getattr(row, name) for row in rows] for name in _BLANKED}
    bulk.update(connection, decisions, columns)
    events = log.event_ids(rows)
    bulk.update(connection, rewards, {"id": events, "reason": [None] * len(events)})
    remove_receipts(connection, columns["id"])


def remove_receipts(connection: Connection, of: Sequence[bytes]) -> None:
    """Removes the receipts whose answer is about one of these decisions: see `ANSWER_MARK`."""
    for start in range(0, len(of), AT_ONCE):
        texts = [id.hex().encode() for id in of[start : start + AT_ONCE]]
        marks = [mark for text in texts for mark in (text[:MARK_BYTES], text[-MARK_BYTES:])]
        connection.execute(delete(receipts).where(ANSWER_MARK.in_(marks)))


def remove_assignments(
    connection: Connection, name: str, experiments: Collection[int], catalogues: Collection[int]
) -> None:
    """Removes a name's assignments, and the receipts of decisions that an alias gave it too."""
    own = [ids.for_subject(key, name) for key in experiments]
    rows = list(log.find_assignments(connection, own).values())
    for key in catalogues:
        rows += item_assignments(connection, ids.for_subject(key, name))
    remove_receipts(connection, [id for row in rows for id in ids.split(row.decisions)])
    bulk.delete(connection, subjects, {"id": [row.id for row in rows]})


def remove_aliases(connection: Connection, names: Collection[str]) -> None:
    either = or_(aliases.c.subject.in_(names), aliases.c.previous.in_(names))
    connection.execute(delete(aliases).where(either))


def remove_fitted_populations(connection: Connection) -> None:
    """Removes the jobs that simulated an experiment, since they quote contexts from its log."""
    connection.execute(delete(jobs).where(jobs.c.outcome.contains('"contexts":')))


def add_erasure(connection: Connection, erasure: Erasure) -> None:
    connection.execute(insert(erasures), erasure._asdict())


def find_erasure(connection: Connection, id: str) -> Erasure | None:
    row = connection.execute(select(erasures).where(erasures.c.id == id)).first()
    return None if row is None else Erasure._make(row)


def unfinished_erasures(connection: Connection, limit: int) -> list[Erasure]:
    query = select(erasures).where(erasures.c.names.is_not(None)).order_by(erasures.c.created_at)
    return list(map(Erasure._make, connection.execute(query.limit(limit))))


def replace_erasure(connection: Connection, old: Erasure, new: Erasure) -> bool:
    """False if another server has taken it over."""
    same = erasures.c.id == old.id, erasures.c.seen_at == old.seen_at, erasures.c.names.is_not(None)
    return bool(connection.execute(update(erasures).where(*same).values(new._asdict())).rowcount)


def forget_erasures(connection: Connection, before: int) -> None:
    is_over = erasures.c.names.is_(None), erasures.c.created_at < before
    connection.execute(delete(erasures).where(*is_over))
