"""Erases subjects from all that is stored. Their decisions go on counting, with no name.

A request is stored first, so any replica can finish it after a crash, and every step may be
repeated. All the requests that are waiting are done together.
"""

import secrets
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import groupby
from typing import Any

import orjson

from armful.bandits.auto.evidence import Fitted
from armful.errors import ArmfulError, NotFound, Unavailable
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.setup import Setup
from armful.live.learning import fitter, inbox, states
from armful.live.learning.states import State
from armful.live.management.editor import Editor
from armful.live.management.queries import every_experiment
from armful.live.runtime.clock import Clock, Lease, rfc3339
from armful.live.runtime.threads import Throttle
from armful.live.runtime.workers import Progress
from armful.live.serving.columns import TOO_LARGE_TO_LOG
from armful.storage import experiments, fitting, ids, learning, people
from armful.storage.database import Connection, Database
from armful.storage.names import known_as
from armful.storage.records import Decision, Erasure

AT_ONCE, MOST_NAMES, STEP_ROWS = 500, 10_000, 500
LEASE_SECONDS = 30
OUT_OF_REACH = (
    "It cannot reach earlier backups, exported files, Postgres's free space and write-ahead log, "
    "or a name in a description, in the id of a candidate or an item, or in a decision that was "
    "made for someone else or with no `subject`."
)

AUTHOR = "erasure"
LOCK_WAIT_SECONDS = 5.0


class Eraser:
    """Stores requests for erasure, and works through them. Every method blocks."""

    def __init__(
        self, database: Database, editor: Editor, throttle: Throttle, clock: Clock
    ) -> None:
        self._database, self._forgetter = database, _Forgetter(database, editor, clock)
        self._throttle, self._clock = throttle, clock
        self._lease = Lease(LEASE_SECONDS, clock, database.shared)
        self._working = threading.Lock()
        self._held: dict[str, Erasure] = {}

    def request(self, subject: str) -> str:
        """Stores a request to erase the subject under all their names, and returns its id."""
        with self._database.reading() as connection:
            names = orjson.dumps([subject, *known_as(connection, subject)]).decode()
        erasure = Erasure(secrets.token_hex(16), self._clock(), names)
        with self._database.writing() as connection:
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
        if not (row.names or row.decisions):
            progress = "No decision had this name, and nothing else holds it now"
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
            is_free = self._lease.has_lapsed(row.id, row.seen_at)
            if (is_free or mine.get(row.id) == row) and len(names) < MOST_NAMES:
                self._held[row.id] = row
                names |= dict.fromkeys(orjson.loads(row.names or "[]"), row.id)
        if names:
            self._save()
        return names

    def _erase(self, names: dict[str, str]) -> None:
        with self._database.reading() as connection:
            keys = experiments.every_key(connection)
            known = list(every_experiment(connection))
        catalogues = keys - {each.key for each in known if not each.problem.is_catalogue}

        def remove_assignments() -> None:
            for name in names:
                with self._step(), self._database.writing() as connection:
                    people.remove_assignments(connection, name, keys, catalogues)

        remove_assignments()  # first, so that they stop being recognised
        self._blank_decisions(names)
        self._blank_kept_rows(names)
        remove_assignments()  # any that they were given meanwhile
        taught = {key for row in self._held.values() for key in orjson.loads(row.experiments)}
        for experiment in known:
            self._beat()
            self._forgetter.remove_overrides(experiment, names.keys())
            if experiment.key in taught and experiment.policy.refits:
                self._forgetter.refit(experiment.key, self._beat)
        self._forgetter.scrub_changes(names.keys())
        with self._database.writing() as connection:
            people.remove_aliases(connection, names.keys())
            if taught:
                people.remove_fitted_populations(connection)
        self._save(names=None)
        self._database.drop_old_versions()

    def _blank_decisions(self, names: dict[str, str]) -> None:
        while True:
            with self._database.reading() as connection:
                found = people.some_decisions(connection, names.keys(), STEP_ROWS)
            if not found:
                return
            for key, own in groupby(found, ids.experiment_of):
                counted: dict[str, Erasure] = {}
                with self._step():
                    self._forgetter.blank(key, list(own), partial(self._count, names, counted))
                    self._held |= counted

    def _blank_kept_rows(self, names: dict[str, str]) -> None:
        """Blanks what `auto` keeps of their pruned decisions, and notes that a fit is due."""
        with self._step(), self._database.writing() as connection:
            id, erasure = next(iter(self._held.items()))
            keys = fitting.experiments_keeping(connection, names.keys())
            for key in keys:
                fitting.blank_kept(connection, key, names.keys())
            noted = _with_taught(erasure, keys)
            _require(people.replace_erasure(connection, erasure, noted))
        self._held[id] = noted

    def _count(
        self,
        names: dict[str, str],
        counted: dict[str, Erasure],
        connection: Connection,
        rows: list[Decision],
    ) -> None:
        """Stores that these rows are erased. `counted` gets the erasures as they then are."""
        for row in rows:
            if not (id := names.get(row.subject or "")):
                continue  # another replica has blanked it
            erasure = counted.get(id, self._held[id])
            if row.context or row.features:
                erasure = _with_taught(erasure, [ids.experiment_of(row.id)])
            counted[id] = erasure._replace(decisions=erasure.decisions + 1)
        for id, erasure in counted.items():
            _require(people.replace_erasure(connection, self._held[id], erasure))

    def _step(self) -> AbstractContextManager[None]:
        self._beat()
        return self._throttle.step()

    def _beat(self, share: float = 0.0) -> None:
        self._throttle.check()
        if self._lease.needs_renewing(min(row.seen_at for row in self._held.values())):
            self._save()

    def _save(self, **changes: Any) -> None:
        new = {id: row._replace(seen_at=self._clock(), **changes) for id, row in self._held.items()}
        with self._database.writing() as connection:
            for id, erasure in new.items():
                _require(people.replace_erasure(connection, self._held[id], erasure))
        self._held = new


def _with_taught(erasure: Erasure, keys: Iterable[int]) -> Erasure:
    taught = sorted({*orjson.loads(erasure.experiments), *keys})
    return erasure._replace(experiments=orjson.dumps(taught).decode())


def _require(is_ours: bool) -> None:
    if not is_ours:
        raise Unavailable("Another replica has taken the erasure over.")


class _Forgetter:
    """Takes erased subjects out of an experiment's log, what it has learned, and its settings."""

    def __init__(self, database: Database, editor: Editor, clock: Clock) -> None:
        self._database, self._editor, self._clock = database, editor, clock

    def blank(
        self, key: int, own: Sequence[bytes], record: Callable[[Connection, list[Decision]], None]
    ) -> None:
        """Blanks these decisions, and has `record` note it in the same transaction.

        The state takes each one back and learns it again as it now is, so that it still agrees
        with the log. Storing it also empties the inbox, whose messages quote contexts. If a reward
        changes one of them meanwhile, nothing is done.
        """
        with self._database.locking(key, LOCK_WAIT_SECONDS) as lock:
            found = people.find_with_visibility(lock.connection, own)
            state = self._state(lock.connection, key)
            rows = [row for row, _ in found.values()]
            blanked = {row.id: _blanked(state.experiment if state else None, row) for row in rows}
            if state:
                taught = [row for row, is_visible in found.values() if is_visible]
                self._learn_again(state, taught, [blanked[row.id] for row in taught])
            packed = learning.pack(state.knowledge.dump()) if state else b""
            with lock.writing() as connection:
                if people.find_with_visibility(connection, own, lock=True) != found:
                    return
                people.save_blanked(connection, list(blanked.values()))
                if state:
                    learning.save_state(connection, key, packed, list(state.unsaved))
                record(connection, rows)

    def refit(self, key: int, progress: Progress) -> None:
        """Replaces a model that is fitted to a sample of the log, as it cannot take a row back.

        The fit is made before the lock is taken, so that it holds up no edit.
        """
        with self._database.reading(consistent=True) as connection:
            seen = self._state(connection, key)
        if seen is None or not seen.experiment.policy.refits:
            return
        fitter.forget(progress, self._database.url, seen.experiment, seen.knowledge, self._clock())
        with self._database.locking(key, LOCK_WAIT_SECONDS) as lock:
            state = self._state(lock.connection, key)
            if state and (fitted := state.knowledge.get(Fitted)):
                fitted.count_void()
                fitted.fit = seen.knowledge[Fitted].fit
                states.store(lock, state)

    def remove_overrides(self, experiment: Experiment, names: Collection[str]) -> None:
        with self._database.reading() as connection:
            row = experiments.find(connection, experiment.key)
        if row is None:
            return
        original = _without(row.created_as, names)
        if original != row.created_as or experiment.definition.overrides.keys() & names:
            with suppress(NotFound):
                self._editor.edit(row.key, lambda setup: _without_overrides(setup, names), AUTHOR)
                with self._database.writing() as connection:
                    experiments.rewrite_original(connection, row.key, original)

    def scrub_changes(self, names: Collection[str]) -> None:
        with self._database.reading() as connection:
            rows = experiments.changes_to_overrides(connection)
        for row in rows:
            before, after = _without(row.before, names), _without(row.after, names)
            if (before, after) != (row.before, row.after):
                with self._database.writing() as connection:
                    experiments.rewrite_change(connection, row.id, before, after)

    def _state(self, connection: Connection, key: int) -> State | None:
        try:
            return states.read(connection, key, self._clock)
        except Unavailable:
            raise
        except ArmfulError:  # deleted, or damaged and so beyond editing
            return None

    def _learn_again(self, state: State, old: list[Decision], new: list[Decision]) -> None:
        knowledge, both = state.knowledge, inbox.Changes()
        for before, after in zip(old, new, strict=True):
            if (before.context, before.features) != (after.context, after.features):
                both.add_whole(before, sign=-1)
                both.add_whole(after)
        if both:
            # A rebuild is not called for: unlike a void, this takes away no outcome.
            has_traces = knowledge.has_traces
            inbox.learn(knowledge, both, self._clock())
            knowledge.has_traces = has_traces


def _blanked(experiment: Experiment | None, row: Decision) -> Decision:
    """The row without its person. An arm's own features stay, as they say nothing of them."""
    listed = experiment.features_of(row.slot) if experiment else None
    is_listed = row.features and orjson.loads(row.features) == listed
    item = row.item and {k: v for k, v in orjson.loads(row.item).items() if k != "features"}
    return row._replace(
        subject=people.ERASED,
        context=None,
        group_name=None,
        features=row.features if is_listed else None,
        candidate_features=row.candidate_features and TOO_LARGE_TO_LOG,
        item=orjson.dumps(item).decode() if item else None,
        void_reason=None,
    )


def _without(fields: str, names: Collection[str]) -> str:
    """An experiment's fields as JSON, less these subjects' overrides."""
    parsed: dict[str, Any] = orjson.loads(fields)
    kept = {name: arm for name, arm in (parsed.get("overrides") or {}).items() if name not in names}
    if len(kept) == len(parsed.get("overrides") or {}):
        return fields
    return orjson.dumps(parsed | {"overrides": kept}).decode()


def _without_overrides(setup: Setup, names: Collection[str]) -> Setup:
    kept = {name: arm for name, arm in setup.definition.overrides.items() if name not in names}
    definition = setup.definition.model_copy(update={"overrides": kept})
    return setup.model_copy(update={"definition": definition, "scrubbed": True})
