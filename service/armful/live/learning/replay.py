"""Reads an experiment's whole log, a page at a time. Meant for worker processes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from armful.bandits.caps import capped
from armful.bandits.knowledge import Knowledge
from armful.bandits.types import Array
from armful.live.experiments.experiment import Experiment
from armful.live.learning.inbox import DISTRIBUTION, Changes, learn
from armful.live.runtime.clock import SECOND
from armful.offline.logs.names import COLUMNS
from armful.offline.logs.row import Batch, LoggedRow, rows_of
from armful.storage import ids, log, scans
from armful.storage.database import Reading
from armful.storage.opening import connect
from armful.storage.records import Decision

PAGE_ROWS = 2_000
CONVERTED: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "subject": ("subject", lambda subject: subject or None),  # an erased one is empty
    "holdout": ("held_out", bool),
    "holdout_share": ("holdout", float),
    "stands_in_for": ("stands_in_for", bytes.hex),
    "group": ("group_name", lambda group: group or None),
    "group_key": ("group_key", "g{:x}".format),
    "period": ("period", lambda start: start / SECOND),
    "washout": ("washout", bool),
}
"""The columns of a file that differ from the table's, each with its source."""
SAME_NAMES = set(COLUMNS).intersection(Decision._fields) - {*CONVERTED, "value"}


class Source(NamedTuple):
    """All that another process needs to read an experiment's log."""

    url: str
    experiment: Experiment
    now: int


def pages(reading: Reading, key: int, only: log.Filter | None = None) -> Iterator[list[Decision]]:
    after = None
    while True:
        with reading() as connection:
            page = log.page(connection, key, after, PAGE_ROWS, only=only)
        if not page:
            return
        yield page
        after = page[-1].id


def teach(knowledge: Knowledge, decisions: list[Decision], now: int, sign: int = 1) -> None:
    learn(knowledge, Changes(decisions, sign), now)


def logged_rows(source: Source) -> Iterator[LoggedRow]:
    return rows_of(logged_batches(source))


def logged_batches(source: Source, only: log.Filter | None = None) -> Iterator[Batch]:
    """The log, oldest first. No transaction stays open while the reader dawdles."""
    with closing(connect(source.url)) as database:
        for columns in scans.by_column(database, source.experiment.key, only or log.Filter()):
            yield _as_logged(source, columns)


def _as_logged(source: Source, stored: Mapping[str, Sequence[Any]]) -> Batch:
    _, experiment, now = source
    problem, count = experiment.problem, len(stored["id"])

    def numbers(name: str) -> Array:
        return np.array(stored[name], float) if name in stored else np.full(count, np.nan)

    batch: Batch = {name: stored[name] for name in stored.keys() & SAME_NAMES}
    batch["decision_id"] = [id.hex() for id in stored["id"]]
    made, reward = numbers("created_at"), numbers("reward")
    batch["time"] = (made / SECOND).tolist()
    for name, (column, read) in CONVERTED.items():
        if column in stored:
            batch[name] = [None if value is None else read(value) for value in stored[column]]
    if "value_given" in stored:
        batch["value"] = [
            v if own else None
            for v, own in zip(stored["value"], stored["value_given"], strict=True)
        ]
    if "partner" in stored and experiment.policy.feedback == "duel":
        batch["opponent"] = [
            None if s is None else experiment.arms[s].id for s in stored["partner"]
        ]
    elif "partner" in stored:
        batch["feature"] = stored["partner"]
    if "block" in stored:
        blocks = zip(stored["block"], stored.get("distribution") or [None] * count, strict=True)
        batch["block_share"] = [block and _block_share(experiment, own) for block, own in blocks]

    counts = ~(numbers("void") == 1) & ~(numbers("unconfirmed") == 1)
    for row, drawn in enumerate(stored.get("stands_in_for", ())):
        if drawn is not None:
            made[row], counts[row] = ids.time_of(drawn), False
    is_open = np.isnan(numbers("import_id")) & (now <= made + problem.window * SECOND)
    batch["pending"] = (is_open & (np.isnan(reward) | (not problem.first_is_final))).tolist()
    outcome = np.where(np.isnan(reward) & ~is_open & problem.silence_is_zero, 0.0, reward)
    if problem.cap is not None:
        outcome = capped(outcome, problem)
    batch["outcome"] = np.where(counts & ~np.isnan(outcome), outcome, np.array(None)).tolist()
    return batch


def _block_share(experiment: Experiment, distribution: bytes | None) -> float:
    if distribution is None:
        return 1 / max(len(experiment.active_slots), 1)
    return 1 / int(np.count_nonzero(np.frombuffer(distribution, DISTRIBUTION)))
