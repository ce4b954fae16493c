"""Reads a log by columns, to export and study it, and searches it for an import."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from armful.storage import bulk, ids, repeats
from armful.storage.database import Database
from armful.storage.log import COUNTS, ORDER_SLACK, VISIBLE, Filter
from armful.storage.records import JSON, marked
from armful.storage.tables import decisions

FIRST_PAGE_ROWS, MOST_PAGE_ROWS, PAGE_CHARACTERS = 500, 10_000, 4 << 20
UNUSED = {"slot", "delay", "reward_events", "late_events", "moved"}
LARGE = set(marked(JSON))

Page = dict[str, Sequence[Any]]


def by_column(database: Database, experiment: int, only: Filter) -> Iterator[Page]:
    """Pages of decisions, oldest first, without the columns that are null all through a page.

    It ends with the decision that was newest at the start, or busy traffic would never let it.
    """
    (low, high), size = only.id_range(experiment), FIRST_PAGE_ROWS
    id = decisions.c.id
    with database.reading() as connection:
        newest = connection.scalar(
            select(id).where(id > low, id < high).order_by(id.desc()).limit(1)
        )
    start = newest and low
    while newest and start:
        with database.reading(consistent=True) as connection:
            inside, start = bulk.step(connection, decisions, start, newest + b"\0", size)
            page = _page(connection, [inside, VISIBLE, *only.conditions()])
            for name in page.keys() & repeats.COLUMNS:
                page[name] = repeats.in_full(connection, experiment, name, page[name])
        if page:
            characters = sum(
                sum(map(len, filter(None, page[name]))) for name in LARGE & page.keys()
            )
            size = min(
                max(len(page["id"]) * PAGE_CHARACTERS // max(characters, 1), 1), MOST_PAGE_ROWS
            )
            yield page


def _page(connection: Connection, conditions: list[Any]) -> Page:
    # Most columns are empty in most logs, and a count costs a tenth of fetching the nulls.
    columns = [column for column in decisions.c if column.name not in UNUSED]
    counts = connection.execute(select(*map(func.count, columns)).where(*conditions)).one()
    used = {column.name: column for column, count in zip(columns, counts, strict=True) if count}
    if not used:
        return {}
    if "block" not in used:
        used.pop("distribution", None)
    return _fetch_columns(
        connection, select(*used.values()).where(*conditions).order_by(decisions.c.id)
    )


def newest_first(
    database: Database,
    experiment: int,
    names: Sequence[str],
    page_rows: int,
    most: int,
    only: Filter | None = None,
) -> Iterator[Page]:
    """Pages with the `id` and these columns of the newest `most` decisions that count."""
    only = only or Filter()
    id, (after, before) = decisions.c.id, only.id_range(experiment)
    query = select(id, *(decisions.c[name] for name in names)).order_by(id.desc())
    query = query.where(id > after, *only.conditions(), *COUNTS, VISIBLE)
    while most > 0:
        with database.reading() as connection:
            page = _fetch_columns(connection, query.where(id < before).limit(min(page_rows, most)))
        if not page:
            return
        yield page
        before, most = page["id"][-1], most - len(page["id"])


def _fetch_columns(connection: Connection, query: Select[*tuple[Any, ...]]) -> Page:
    with connection.execute(query) as result:  # plain tuples cost half as much as rows
        return dict(zip(result.keys(), zip(*result.cursor.fetchall(), strict=True), strict=False))


def was_served(connection: Connection, experiment: int, time: int, arm: str) -> bool:
    """Whether the log has a decision for this arm that was made in this very microsecond."""
    start, end = (ids.at_time(experiment, each) for each in (time, time + ORDER_SLACK))
    inside = decisions.c.id > start, decisions.c.id < end, VISIBLE
    return _exists(connection, *inside, decisions.c.created_at == time, decisions.c.arm == arm)


def has_slates(connection: Connection, experiment: int) -> bool:
    """Whether any decision is below the top of a slate."""
    own = bulk.of_experiment(decisions, experiment)
    return _exists(connection, own, *COUNTS, decisions.c.position > 1)


def has_vector(connection: Connection, experiment: int, column: str) -> bool:
    """Whether any decision has a list of numbers in this column."""
    own = bulk.of_experiment(decisions, experiment)
    return _exists(connection, own, VISIBLE, decisions.c[column].startswith("["))


def _exists(connection: Connection, *conditions: ColumnElement[bool]) -> bool:
    return connection.scalar(select(decisions.c.id).where(*conditions).limit(1)) is not None
