"""Brings experiments in memory up to date with the database. Every method blocks."""

import time
from collections.abc import Sequence
from contextlib import suppress

from armful.errors import ArmfulError, NotFound, Unavailable
from armful.live.experiments.experiment import checked
from armful.live.learning import states
from armful.live.learning.cache import LARGE_BYTES, Cache, Loaded
from armful.live.learning.rebuild import Rebuilder
from armful.live.learning.states import State
from armful.live.runtime.clock import Clock
from armful.storage import experiments, learning
from armful.storage.database import Busy, Connection, Database

QUIET_SECONDS = 1.0
"""A small state is stored once its experiment has been quiet for this long."""
QUIET_BYTES_PER_SECOND = 100_000
"""Bounds such writes, or a trickle of calls, or an idle replica, would store it again and again."""
LOCK_WAIT_SECONDS = 1.0


class Updater:
    def __init__(
        self, database: Database, cache: Cache, rebuilder: Rebuilder, clock: Clock
    ) -> None:
        self._database, self._cache = database, cache
        self._rebuilder, self._clock = rebuilder, clock
        self._marks: dict[int, tuple[int, int]] = {}

    def load(self, name: str | int) -> Loaded:
        """The experiment with this id or key, in memory and up to date."""
        if loaded := self._cache.get(name):
            with loaded.lock:
                self.update([loaded])
                if time.monotonic() > loaded.good_until:
                    loaded.renew_snapshot()
        return self._cache.get(name) or self._cache.add(self._read(name))

    def current(self, name: str | int) -> State:
        """A private copy of the state, with every change acknowledged so far."""
        while loaded := self._cache.get(name):
            with loaded.lock:
                self.update([loaded], LOCK_WAIT_SECONDS)
                if self._cache.get(name) is loaded:
                    # Windows may have closed with no new message, and a report says what is served.
                    if not loaded.is_large:
                        loaded.renew_snapshot()
                    return loaded.state.copy()
        state = self._read(name)
        if state.experiment.policy.concludes:
            state = self._checkpoint(state, LOCK_WAIT_SECONDS)[0]
        return state if state.version >= 0 else self._read(name)

    def update(self, batch: Sequence[Loaded], wait: float = 0.0) -> None:
        """Has each learn its new messages, and stores those that are due.

        The caller holds their locks. One that was edited or deleted is replaced in the cache.
        """
        changed = set()
        with self._database.reading(consistent=True) as connection:
            heads = experiments.heads(connection, [loaded.experiment.key for loaded in batch])
            for loaded in batch:
                if heads.get(loaded.experiment.key) != loaded.state.head:
                    changed.add(self._reload(connection, loaded))
            batch = [loaded for loaded in batch if self._cache.get(loaded.experiment.key) is loaded]
            changed |= _catch_up(connection, [loaded.state for loaded in batch], self._clock)
        for loaded in batch:
            started = time.thread_time()
            self._finish(loaded, loaded.state in changed, wait)
            loaded.update_seconds = time.thread_time() - started

    def is_due(self, loaded: Loaded) -> bool:
        """Whether it is time for a checkpoint."""
        state, is_quiet = loaded.state, time.monotonic() - loaded.used_at > QUIET_SECONDS
        if is_quiet and state.has_new_fit:
            return True
        rest = max(QUIET_SECONDS, loaded.size / QUIET_BYTES_PER_SECOND)
        is_quiet = is_quiet and not loaded.is_large and time.monotonic() - state.since > rest
        return bool(state.unsaved) and (is_quiet or state.is_worth_storing(loaded.size))

    def adopt_orphans(self) -> None:
        """Load small experiments whose messages nobody is storing, as after a crash."""
        with self._database.reading() as connection:
            before, self._marks = self._marks, learning.inbox_marks(connection)
            still = [key for key, mark in self._marks.items() if before.get(key) == mark]
            orphans = [key for key in still if not self._cache.get(key)]
            small = [key for key in orphans if learning.state_size(connection, key) <= LARGE_BYTES]
        for key in small:
            with suppress(ArmfulError):  # it is deleted or damaged
                self.load(key)

    def _finish(self, loaded: Loaded, changed: bool, wait: float) -> None:
        if changed:
            loaded.size = loaded.state.size()
        loaded.awaits_rebuild = loaded.state.needs_rebuild(self._clock())
        if loaded.awaits_rebuild:
            self._rebuilder.request(loaded.experiment.key)
        elif loaded.experiment.policy.concludes or self.is_due(loaded):
            state, concluded = self._checkpoint(loaded.state, wait)
            if state.version < 0:  # the store failed, so what it concluded must not be served
                state = self._read(loaded.experiment.key)
            if state.experiment.revision == loaded.experiment.revision:
                changed, loaded.state = changed or concluded or state is not loaded.state, state
        if changed:
            loaded.renew_snapshot()

    def _checkpoint(self, state: State, wait: float) -> tuple[State, bool]:
        """The state, stored unless someone else is at it, and whether it has changed.

        Only the holder of the lock concludes, so that all replicas agree on each conclusion.
        """
        key, concluded, learned = state.experiment.key, False, False
        try:
            with self._database.locking(key, wait) as lock:
                if experiments.heads(lock.connection, [key]).get(key) != state.head:
                    state = states.read_checkpoint(lock.connection, key)
                learned = bool(_catch_up(lock.connection, [state], self._clock))
                # A rebuild needs the inbox to stay until it is done.
                if not state.needs_rebuild(self._clock()):
                    concluded = states.conclude(state)
                    if concluded or state.unsaved or state.has_new_fit:
                        states.store(lock, state)
        except Busy:
            pass
        except Unavailable:
            if concluded or not state.unsaved:  # memory is now ahead of what was committed
                state.spoil()
        return state, learned or concluded

    def _read(self, name: str | int) -> State:
        with self._database.reading(consistent=True) as connection:
            return states.read(connection, checked(name), self._clock)

    def _reload(self, connection: Connection, loaded: Loaded) -> State:
        """Take up what an edit, an import, a rebuild or another replica has stored."""
        key = loaded.experiment.key
        with suppress(NotFound):
            state = states.read(connection, key, self._clock)
            if state.experiment.revision == loaded.experiment.revision:
                loaded.state = state
            else:
                self._cache.add(state)
            return state
        self._cache.drop(key)
        return loaded.state


def _catch_up(connection: Connection, behind: Sequence[State], clock: Clock) -> set[State]:
    try:
        return states.catch_up(connection, behind, clock) if behind else set()
    except BaseException:
        for state in behind:
            state.spoil()
        raise
