"""Reads experiments and their logs. Every method blocks."""

from typing import Any

import orjson

from armful.errors import Invalid
from armful.live.experiments.experiment import Experiment, checked, load, readable, unknown_decision
from armful.live.learning.replay import Source
from armful.live.runtime.clock import Clock, rfc3339
from armful.storage import experiments, ids, log
from armful.storage.database import Connection, Database
from armful.storage.records import Decision

Page = dict[str, Any]


class Reader:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock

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
