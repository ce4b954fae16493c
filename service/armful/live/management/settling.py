"""Asks the log what the state's buckets are too coarse to say about the edge of a reward window."""

from dataclasses import replace
from functools import cache

import numpy as np

from armful.bandits.comparison.settling import Outcomes, SettledEvidence, delivered_before
from armful.bandits.events import Call, Events
from armful.bandits.evidence.windows.timeline import TICKS_PER_WINDOW
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Metric
from armful.bandits.types import Array
from armful.live.experiments.experiment import Experiment
from armful.live.learning.inbox import Changes
from armful.live.runtime.clock import SECOND
from armful.storage import ids, log
from armful.storage.database import Connection
from armful.storage.records import Decision

PAGE_ROWS = (20, 200, 4_000)
"""Most often the first decision is open. Past these pages, the rest waits for its bucket."""


def count_expired(
    connection: Connection,
    experiment: Experiment,
    knowledge: Knowledge,
    only: log.Filter | None = None,
) -> Array:
    """(K,): the decisions that the ledger holds open, although their window has closed."""
    start = round(knowledge.ledger.timeline.open_since * SECOND)
    end = round((knowledge.now - experiment.problem.window) * SECOND)
    if only:
        start, end = max(start, only.since or start), min(end, only.until or end)
    expired = np.zeros(experiment.problem.size)
    for slot, count in log.count_unrewarded(connection, experiment.key, start, end).items():
        expired[slot : slot + 1] = count
    return np.asarray(np.minimum(expired, knowledge.ledger.pending()[0]))


def add_settled(
    connection: Connection,
    experiment: Experiment,
    knowledge: Knowledge,
    only: log.Filter | None = None,
) -> None:
    """Let the comparisons count the settled decisions that share a bucket with a later, open one.

    They leave their buckets early, so `knowledge` is then fit only for a report. It holds `only`
    some decisions, if that is given.
    """
    moves: dict[tuple[Metric | None, int], list[SettledEvidence]] = {}
    for item in knowledge.evidence.values():
        if not isinstance(item, SettledEvidence) or not len(item.timeline.starts):
            continue
        if isinstance(item, Outcomes) and item.metric is None:  # the ledger does its job
            continue
        first = int(item.timeline.edge_before(item.settled_before(knowledge))[0])
        is_delivered = delivered_before(knowledge, item.metric)[0] > item.timeline.starts[-1]
        if first <= item.timeline.starts[-1] and is_delivered:
            moves.setdefault((item.metric, first), []).append(item)

    @cache  # most metrics have the same window
    def settled(first: int, window: float, first_is_final: bool) -> list[Events]:
        rows = _settled_rows(connection, experiment, knowledge, only, first, window, first_is_final)
        if not rows:
            return []
        back, again = (Changes(rows, sign).events(experiment.problem) for sign in (-1, 1))
        call = np.full(again.arm.shape, Call.HAS_METRICS.value) | again.call
        return [back, replace(again, settled=np.ones(again.arm.shape, bool), call=call)]

    for (metric, first), items in moves.items():
        rules = items[0].problem
        for events in settled(first, rules.window, rules.first_is_final and metric is None):
            knowledge.teach(items, events)


def _settled_rows(
    connection: Connection,
    experiment: Experiment,
    knowledge: Knowledge,
    only: log.Filter | None,
    first_tick: int,
    window: float,
    first_is_final: bool,
) -> list[Decision]:
    """The live decisions from `first_tick` up to the first whose outcome may still change."""
    tick, now = window / TICKS_PER_WINDOW, round(knowledge.now * SECOND)
    after, rows = ids.at_time(experiment.key, int(first_tick * tick * SECOND) - 1), list[Decision]()
    for size in PAGE_ROWS:
        page = log.page(connection, experiment.key, after, size, only=only)
        for row in page:
            uncounted = not row.counts or row.import_id is not None
            if uncounted or row.created_at / SECOND // tick < first_tick:
                continue
            is_final = row.reward is not None and first_is_final
            is_known = row.created_at <= now and row.slot < experiment.problem.size
            if not is_known or not (
                is_final or now > experiment.expiry(row, round(window * SECOND))
            ):
                return rows
            rows.append(row)
        if len(page) < size:
            break
        after = page[-1].id
    return rows
