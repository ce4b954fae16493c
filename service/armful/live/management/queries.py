"""Reads experiments, decisions and reports. Every method blocks."""

import time
from concurrent.futures import wait
from typing import Any

import numpy as np
import orjson

from armful.bandits.reporting.history import build_history
from armful.bandits.reporting.models import Caution, History, Report
from armful.bandits.reporting.report import build_report
from armful.errors import Invalid
from armful.live.experiments.experiment import Experiment, load, readable, unknown_decision
from armful.live.learning import states
from armful.live.learning.cache import Catalog, checked
from armful.live.learning.rebuild import Rebuilder
from armful.live.learning.replay import Source
from armful.live.management import settling
from armful.live.runtime.clock import SECOND, Clock, rfc3339
from armful.storage import experiments, ids, log
from armful.storage.database import Connection, Database
from armful.storage.records import Decision

FOLD_WAIT_SECONDS = 1.0
REBUILD_WAIT_SECONDS = 10.0
RELEARNING = Caution(
    code="relearning",
    detail="The log is being learned afresh, after a void, a large correction or a wrong clock. "
    "Until that is done, the intervals and the policy may be off. It needs nothing from you.",
)

Page = dict[str, Any]


class Reader:
    def __init__(
        self, database: Database, catalog: Catalog, rebuilder: Rebuilder, clock: Clock
    ) -> None:
        self._rebuilder = rebuilder
        self._database, self._catalog, self._clock = database, catalog, clock

    def experiment(self, id: str) -> Experiment:
        with self._database.reading() as connection:
            return load(connection, checked(id))[0]

    def source(self, id: str) -> Source:
        return Source(self._database.url, self.experiment(id), self._clock())

    def experiments(self, cursor: str | None, limit: int) -> Page:
        with self._database.reading() as connection:
            rows = experiments.page(connection, number_in(cursor), limit + 1)
        items = [experiment.view() for experiment in readable(rows[:limit])]
        return page(items, str(rows[limit - 1].key) if len(rows) > limit else None)

    def decision(self, decision_id: str) -> dict[str, Any]:
        id = ids.parse_decision(decision_id)
        with self._database.reading(consistent=True) as connection:
            found = log.find_decisions(connection, [id] if id else [])
            if id not in found:
                raise unknown_decision()
            experiment, _ = load(connection, ids.experiment_of(id))
            return _views(connection, experiment, [found[id]])[0]

    def decisions(self, id: str, cursor: str | None, limit: int, newest_first: bool) -> Page:
        after = ids.parse_decision(cursor) if cursor else None
        if cursor and after is None:
            raise _bad_cursor()
        with self._database.reading(consistent=True) as connection:
            experiment, _ = load(connection, checked(id))
            rows = log.page(connection, experiment.key, after, limit + 1, newest_first)
            items = _views(connection, experiment, rows[:limit])
        return page(items, rows[limit - 1].id.hex() if len(rows) > limit else None)

    def report(self, id: str, confidence: float, tolerance: float | None) -> Report:
        learned = self._catch_up(id)
        experiment, knowledge = learned.experiment, learned.knowledge
        with self._database.reading(consistent=True) as connection:
            expired = settling.count_expired(connection, experiment, knowledge)
            settling.add_settled(connection, experiment, knowledge)
        report = build_report(
            experiment.id,
            experiment.policy,
            knowledge,
            expired=expired,
            confidence=confidence,
            tolerance=experiment.definition.tolerance if tolerance is None else tolerance,
            rng=np.random.default_rng(experiment.key),  # the same state gives the same report
        )
        if knowledge.needs_rebuild(self._clock() / SECOND):
            report.warnings.append(RELEARNING)
        return report

    def history(self, id: str) -> History:
        return build_history(id, self._catch_up(id).knowledge)

    def _catch_up(self, id: str) -> states.Learned:
        key, deadline = self.experiment(id).key, time.monotonic() + REBUILD_WAIT_SECONDS
        while True:
            learned = states.catch_up(self._database, key, self._clock(), FOLD_WAIT_SECONDS)
            if not learned.knowledge.needs_rebuild(self._clock() / SECOND):
                break
            rebuild, patience = self._rebuilder.request(key), deadline - time.monotonic()
            if rebuild is None or patience < 0 or not wait([rebuild], patience).done:
                break
        served = self._catalog.get(key)
        if served and served.version < learned.version:
            self._catalog.publish(learned)  # so that what is served agrees with what was read
        return learned


def page(items: list[Any], next_cursor: str | None) -> Page:
    return {"items": items, "next_cursor": next_cursor}


def number_in(cursor: str | None) -> int:
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise _bad_cursor()
    return int(cursor or 0)


def _bad_cursor() -> Invalid:
    return Invalid("`cursor` must be the `next_cursor` of the page before, unchanged.")


def _views(
    connection: Connection, experiment: Experiment, rows: list[Decision]
) -> list[dict[str, Any]]:
    events = log.reward_events(connection, rows)
    return [
        experiment.answer(row)
        | {
            "created_at": rfc3339(row.created_at),
            "subject": row.subject,
            "context": _parsed(row.context),
            "features": _parsed(row.features),
            "candidates": _parsed(row.candidates),
            "candidate_values": _parsed(row.candidate_values),
            "holdout": bool(row.held_out),
            "imported": row.import_id is not None,
            "void": bool(row.void),
            "reward": None if row.void else row.reward,
            "observation": _parsed(row.observation),
            "reward_events": [
                {"reward": event.value, "status": event.status, "time": rfc3339(event.created_at)}
                for event in events.get(row.id, [])
            ],
        }
        for row in rows
    ]


def _parsed(text: str | None) -> Any:
    return orjson.loads(text) if text else None
