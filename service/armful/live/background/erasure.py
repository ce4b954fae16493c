"""Erases subjects from all that is stored. Their decisions go on counting, with no name.

A request is stored first, so any replica can finish it after a crash, and every step may be
repeated. All the requests that are waiting share one pass over the log.
"""

import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import orjson

from armful.errors import NotFound, Unavailable
from armful.live.background.forgetting import Forgetter
from armful.live.runtime.clock import SECOND, Clock, rfc3339
from armful.live.runtime.throttle import Throttle
from armful.storage import ids, people
from armful.storage import names as stored_names
from armful.storage.database import Database
from armful.storage.records import Decision, Erasure

AT_ONCE, MOST_NAMES, STEP_ROWS = 500, 10_000, 500
SILENCE = 30 * SECOND
"""After this long, the replica that was at work on an erasure is taken to have died."""
DECISION_ID = re.compile(rb"[0-9a-f]{%d}" % (2 * ids.DECISION_BYTES))
OUT_OF_REACH = (
    "It cannot reach backups, exported files, the database's own free space and write-ahead log, "
    "or an id in a description or in a decision that was made with no `subject`."
)


class Eraser:
    def __init__(
        self, database: Database, forgetter: Forgetter, throttle: Throttle, clock: Clock
    ) -> None:
        self._database, self._forgetter = database, forgetter
        self._throttle, self._clock = throttle, clock
        self._working = threading.Lock()
        self._held: dict[str, Erasure] = {}

    def request(self, subject: str) -> str:
        """The id of a new erasure."""
        with self._database.writing() as connection:
            names = orjson.dumps([subject, *stored_names.known_as(connection, subject)]).decode()
            erasure = Erasure(secrets.token_hex(16), self._clock(), names)
            people.add_erasure(connection, erasure)
        return erasure.id

    def read(self, id: str) -> dict[str, Any]:
        with self._database.reading() as connection:
            row = people.find_erasure(connection, id) if id.isascii() and id.isalnum() else None
        if row is None:
            raise NotFound(
                "There is no such erasure. They are kept for 30 days.", "unknown_erasure"
            )
        progress = "The erasure goes on in the background" if row.names else "The subject is erased"
        return {
            "id": row.id,
            "state": "running" if row.names else "done",
            "decisions": row.decisions,
            "detail": f"{progress}. {OUT_OF_REACH}",
            "created_at": rfc3339(row.created_at),
        }

    def work(self) -> None:
        """Blocks until nothing is waiting, unless another thread is already at it."""
        if not self._working.acquire(blocking=False):
            return
        try:
            while names := self._claim():
                self._erase(names)
        finally:
            self._working.release()

    def _claim(self) -> dict[str, str]:
        """Each name to erase, with the id of its erasure."""
        with self._database.reading() as connection:
            waiting = people.unfinished_erasures(connection, AT_ONCE)
        mine, self._held, names = self._held, {}, dict[str, str]()
        for row in waiting:
            is_free = abs(self._clock() - row.seen_at) > SILENCE or not self._database.shared
            if (is_free or mine.get(row.id) == row) and len(names) < MOST_NAMES:
                self._held[row.id] = row
                names |= dict.fromkeys(orjson.loads(row.names or "[]"), row.id)
        if names:
            self._save()
        return names

    def _erase(self, names: dict[str, str]) -> None:
        with self._database.reading() as connection:
            keys = list(stored_names.revisions(connection))
        for name in names:  # first, so that they stop being recognised
            with self._throttle.step(), self._database.writing() as connection:
                people.remove_assignments(connection, keys, name)
        found: defaultdict[int, list[Decision]] = defaultdict(list)
        for rows, _ in people.find_decisions(self._database, names.keys()):
            self._beat()
            for row in rows:  # all that is needed of it
                kept = row._replace(context=row.context and "{}", candidate_features=None)
                found[ids.experiment_of(row.id)].append(kept)
        for key, rows in found.items():
            self._remove_receipts(key, rows)
            for start in range(0, len(rows), STEP_ROWS):
                self._blank(key, rows[start : start + STEP_ROWS], names)

        taught = {key for row in self._held.values() for key in orjson.loads(row.experiments)}
        for key in keys:
            self._beat()
            with suppress(NotFound):
                self._forgetter.forget(key, names.keys(), had_contexts=key in taught)
        self._forgetter.scrub_changes(names.keys())
        with self._database.writing() as connection:
            people.remove_aliases(connection, names.keys())
            if taught:
                people.remove_fitted_populations(connection)
        self._save(names=None)

    def _remove_receipts(self, key: int, rows: Collection[Decision]) -> None:
        """An idempotency key may hold the subject's id."""
        theirs = {row.id.hex().encode() for row in rows}
        for receipts in people.find_receipts(self._database, key, min(r.created_at for r in rows)):
            self._beat()
            doomed = [
                r.id for r in receipts if not theirs.isdisjoint(DECISION_ID.findall(r.answer))
            ]
            if doomed:
                with self._database.writing() as connection:
                    people.remove_receipts(connection, doomed)

    def _blank(self, key: int, rows: list[Decision], names: dict[str, str]) -> None:
        changes: dict[str, Erasure] = {}
        for row in rows:
            id = names[row.subject or ""]
            erasure = changes.get(id, self._held[id])
            taught = {*orjson.loads(erasure.experiments), *([key] if row.context else [])}
            listed = orjson.dumps(sorted(taught)).decode()
            changes[id] = erasure._replace(experiments=listed, decisions=erasure.decisions + 1)
        with self._throttle.step(), self._database.writing() as connection:
            people.blank_decisions(connection, rows)
            for id, erasure in changes.items():
                _require(people.replace_erasure(connection, self._held[id], erasure))
        self._held |= changes

    def _beat(self) -> None:
        self._throttle.check()
        if self._clock() - min(row.seen_at for row in self._held.values()) > SILENCE // 6:
            self._save()

    def _save(self, **changes: Any) -> None:
        new = {id: row._replace(seen_at=self._clock(), **changes) for id, row in self._held.items()}
        with self._database.writing() as connection:
            for id, erasure in new.items():
                _require(people.replace_erasure(connection, self._held[id], erasure))
        self._held = new


def _require(is_ours: bool) -> None:
    if not is_ours:
        raise Unavailable("Another replica has taken the erasure over.")
