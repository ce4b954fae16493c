"""Reads an experiment's whole log, a page at a time. Meant for worker processes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from typing import Any, NamedTuple

import numpy as np
import orjson

from armful.bandits.knowledge import Knowledge
from armful.live.experiments.experiment import Experiment
from armful.live.learning.inbox import DISTRIBUTION, Changes, learn
from armful.live.runtime.clock import SECOND
from armful.offline.logs.row import LoggedRow
from armful.storage import log
from armful.storage.database import Connection
from armful.storage.opening import connect
from armful.storage.records import Decision

PAGE_ROWS = 2_000


class Source(NamedTuple):
    """All that another process needs to read an experiment's log."""

    url: str
    experiment: Experiment
    now: int


def pages(
    reading: Callable[[], AbstractContextManager[Connection]], key: int
) -> Iterator[list[Decision]]:
    after = None
    while True:
        with reading() as connection:
            page = log.page(connection, key, after, PAGE_ROWS)
        if not page:
            return
        yield page
        after = page[-1].id


def teach(knowledge: Knowledge, decisions: list[Decision], now: int, sign: int = 1) -> None:
    changes = Changes()
    for decision in decisions:
        changes.add_whole(decision, sign)
    if changes:
        learn(knowledge, [changes.message()], now)


def logged_rows(source: Source) -> Iterator[LoggedRow]:
    """The log, oldest first. No transaction stays open while the reader dawdles."""
    url, experiment, now = source
    duels = experiment.policy.plays_duels
    final = experiment.problem.first_is_final
    with closing(connect(url)) as database:
        with database.reading() as connection:
            newest = log.page(connection, experiment.key, None, 1, newest_first=True)
        for page in pages(database.reading, experiment.key):
            for row in page:
                if not newest or row.id > newest[0].id:  # or busy traffic would never let it end
                    return
                partner = row.partner
                yield LoggedRow(
                    arm=row.arm,
                    reward=row.reward,
                    probability=row.probability,
                    time=row.created_at / SECOND,
                    subject=row.subject or None,  # an erased one is empty
                    context=_parsed(row.context),
                    features=_parsed(row.features),
                    candidates=_parsed(row.candidates),
                    position=row.position,
                    opponent=experiment.arms[partner].id if duels and partner is not None else None,
                    feature=None if duels else partner,
                    observation=_parsed(row.observation),
                    holdout=None if row.held_out is None else bool(row.held_out),
                    void=bool(row.void),
                    pending=now <= experiment.expiry(row) and (row.reward is None or not final),
                    decision_id=row.id.hex(),
                    value=row.value if row.value_given else None,
                    candidate_values=_parsed(row.candidate_values),
                    stands_in_for=row.stands_in_for.hex() if row.stands_in_for else None,
                    reward_value=row.reward_value,
                    candidate_features=_parsed(row.candidate_features),
                    baseline=row.baseline,
                    holdout_share=row.holdout,
                    agreement=row.agreement,
                    cluster=row.cluster,
                    item=_parsed(row.item),
                    price=row.price,
                    block=row.block,
                    block_share=None if row.block is None else _block_share(experiment, row),
                    deferred=bool(row.deferred),
                    unconfirmed=bool(row.unconfirmed),
                    metrics=_parsed(row.metrics),
                    void_reason=row.void_reason,
                )


def _block_share(experiment: Experiment, row: Decision) -> float:
    if row.distribution is None:
        return 1 / max(len(experiment.active_slots), 1)
    return 1 / int(np.count_nonzero(np.frombuffer(row.distribution, DISTRIBUTION)))


def _parsed(text: str | None) -> Any:
    return orjson.loads(text) if text else None
