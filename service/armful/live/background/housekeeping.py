"""Removes, in small steps, what is no longer needed. Any replica may do it, or all of them."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from armful.bandits.calendar import DAY
from armful.errors import NotFound
from armful.live.experiments.experiment import Experiment, readable
from armful.live.learning import archive, states
from armful.live.runtime.clock import SECOND, Clock, Leaps, Lease
from armful.live.runtime.threads import Throttle
from armful.storage import alerts, experiments, imports, jobs, learning, people, sweeps
from armful.storage.database import Busy, Database

STRAGGLERS = 60 * SECOND
"""How long after a deletion a commit that was under way might still add rows."""
PRUNE_EVERY = 3_600 * SECOND
SCANS = 24
"""What is not stored in the order of time is found by a scan, this many times in one retention.
So each row is read as often, however long the log is."""
RETENTION_LOCK = -2
"""No experiment has this key."""


class Housekeeper:
    def __init__(
        self,
        database: Database,
        throttle: Throttle,
        clock: Clock,
        import_lease: Lease,
        retention_days: float | None,
        step_rows: int,
    ) -> None:
        self._database, self._throttle, self._clock = database, throttle, clock
        self._retention = None if retention_days is None else round(retention_days * DAY * SECOND)
        self._rows = step_rows
        self._import_lease, self._pruned_at = import_lease, 0
        self._swept: set[int] = set()
        self._leaps = Leaps()

    def tidy(self) -> None:
        """Blocks until all is done, or the server stops."""
        self._sweep_deleted_experiments()
        self._sweep_abandoned_imports()
        now = self._clock()

        def has_struck(period: int) -> bool:
            return now // period != self._pruned_at // period

        if has_struck(min(PRUNE_EVERY, self._retention or PRUNE_EVERY)):
            with self._database.writing() as connection:
                jobs.forget(connection, now - DAY * SECOND)
                alerts.forget_messages(connection, now - 30 * DAY * SECOND)
                people.forget_erasures(connection, now - 30 * DAY * SECOND)
            # Pruning cannot be undone, so it waits out a clock that may be wrong.
            if self._retention is not None and self._leaps.recent() < PRUNE_EVERY:
                # Replicas come here at the same moment, and the first does the work for all.
                with suppress(Busy), self._database.locking(RETENTION_LOCK, wait=5) as lock:
                    scans = has_struck(max(self._retention // SCANS, 1))
                    self._follow(self._prune(self._retention, scans), lock.keep_alive)
            self._pruned_at = now

    def _sweep_deleted_experiments(self) -> None:
        with self._database.reading() as connection:
            deleted = experiments.deleted(connection)
        for key, deleted_at in deleted.items():
            final = self._clock() - deleted_at > STRAGGLERS
            if final or key not in self._swept:
                self._follow(sweeps.everything(self._database, key, self._rows))
            if final:
                with self._database.writing() as connection:
                    experiments.erase(connection, key)
        self._swept = set(deleted)

    def _sweep_abandoned_imports(self) -> None:
        with self._database.reading() as connection:
            unfinished = imports.unfinished_ones(connection)
        for id, key, seen_at in unfinished:
            if not self._import_lease.has_lapsed(id, seen_at):
                continue
            try:  # an import that is being learned from is silent too, but has the lock
                with self._database.locking(key, wait=0) as lock, lock.writing() as connection:
                    if not imports.abandon(connection, id):
                        continue
            except Busy:
                continue
            self._follow(sweeps.one_import(self._database, key, self._rows, id))
            with self._database.writing() as connection:
                imports.end(connection, id)

    def _prune(self, retention: int, scans: bool) -> Iterator[int]:
        database, rows = self._database, self._rows
        for experiment in self._experiments():
            definition = experiment.definition
            needed = max(experiment.longest_window * 1.1, (definition.sticky_seconds or 0) * SECOND)
            if experiment.calendar:  # a period's draws must outlast it, however long it is
                needed += 1.1 * experiment.calendar.seconds * SECOND
            before = self._clock() - max(retention, round(needed))
            # Stickiness that nobody asked for must not switch retention off. A customer who keeps
            # coming has a recent offer, and so keeps their price.
            yields = experiment.renews_offers and "sticky" in experiment.setup.defaulted
            for_ever = definition.sticky and definition.sticky_seconds is None
            for_ever = for_ever and not (yields or experiment.calendar)
            key, now = experiment.key, self._clock()
            with suppress(Busy, NotFound):  # the next round will see to it
                if scans or not for_ever:  # what is kept for ever has to be passed over each time
                    yield from archive.prune(database, key, rows, before, for_ever, now)
                    yield from sweeps.leftovers(database, key, rows, before)
                if scans:
                    yield from sweeps.scattered(database, key, rows, before, for_ever)
                self._empty_inbox(key)
            yield 0
        if scans:
            yield from sweeps.idle_aliases(database, rows, self._clock() - retention)
            yield from sweeps.first_deliveries(database, rows, self._clock() - retention)

    def _empty_inbox(self, key: int) -> None:
        """Stores the state. A large one that is quiet leaves messages, which quote contexts."""
        with self._database.locking(key, archive.LOCK_WAIT_SECONDS) as lock:
            if learning.waiting(lock.connection, [key])[key]:
                state = states.read(lock.connection, key, self._clock)
                if not state.needs_rebuild(self._clock()):  # which would have to start again
                    states.store(lock, state)

    def _experiments(self) -> Iterator[Experiment]:
        after = 0
        while True:
            with self._database.reading() as connection:
                rows = experiments.page(connection, after, limit=20)
            if not rows:
                return
            yield from readable(rows)
            after = rows[-1].key

    def _follow(self, sweep: Iterator[int], each_step: Callable[[], None] = lambda: None) -> None:
        while True:
            with self._throttle.step():
                each_step()
                if next(sweep, None) is None:
                    return
