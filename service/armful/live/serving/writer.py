"""Group commit: one thread stores everything that is waiting, and only then is anyone answered.

`Batcher` gathers the requests, and `Committer` makes one transaction of them. Look-ups, which only
read, are gathered in the same way in a thread of their own, so they never wait for a write.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

from armful.errors import Unavailable, database_away, overloaded
from armful.live.budgets import Budgets
from armful.live.learning.cache import Cache, Loaded
from armful.live.runtime.clock import Clock
from armful.live.runtime.metrics import Metrics
from armful.live.runtime.queue import let_arrivals_join
from armful.live.serving.alias import Alias, record_aliases
from armful.live.serving.choose import Choices, Lookup, look_up_choices, record_choices
from armful.live.serving.events import AddressedEvents, MetricEvents, address
from armful.live.serving.transaction import Directory, Transaction
from armful.live.serving.updates import Amendment, Confirmations, Rewards, Void
from armful.storage import experiments, ids
from armful.storage.database import Collision, Connection, Database
from armful.storage.repeats import Repeats
from armful.tuning import Tuning

W = TypeVar("W")

COMMIT_ITEMS = 2_000
"""About how many decisions one commit may touch, which bounds the wait of those behind it."""
AMPLE_ITEMS = 128
"""With this many waiting, a commit starts without letting more requests join."""
COLLISION_RETRIES = 10


class _Waiting(NamedTuple, Generic[W]):
    write: W
    size: int
    done: asyncio.Future[Any]


class Batcher(Generic[W]):
    """Hands all that is waiting to one thread at once, and answers each caller afterwards."""

    def __init__(
        self,
        name: str,
        commit: Callable[[Sequence[W]], Sequence[Any]],
        after: Callable[[Sequence[W]], object],
        tuning: Tuning,
    ) -> None:
        """`commit` runs in the thread `name`, and returns each write's result or exception.

        `after` runs in the event loop, on the writes that may have been stored.
        """
        self._commit, self._after, self._tuning = commit, after, tuning
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, name)
        self._queue: deque[_Waiting[W]] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._current: tuple[float, Sequence[_Waiting[W]]] | None = None  # and since when
        self._drained_at = 0.0
        self._stuck = False
        self.depth = 0
        """Items that have been submitted and not yet answered."""

    def submit(self, write: W, size: int) -> asyncio.Future[Any]:
        """Gives the result once `write`, of `size` decisions or rewards, is stored."""
        self.check_room(size)
        self.depth += size
        done = self._loop.create_future()
        self._queue.append(_Waiting(write, size, done))
        if self._draining is None:
            self._draining = self._loop.create_task(self._drain())
        return done

    def check_room(self, size: int) -> None:
        if self._stuck:
            raise database_away()
        if self.depth + size > self._tuning.queue_items:
            raise overloaded("The server is overloaded: too much is waiting to be stored.")

    def idle_for(self) -> float:
        """Seconds since there was anything to store."""
        return 0.0 if self._draining else time.monotonic() - self._drained_at

    def watch(self) -> None:
        """Call now and then: if the database has gone silent, nobody is left waiting on it."""
        if self._current and time.monotonic() - self._current[0] > self._tuning.quick_seconds:
            self._stuck = True
            for waiting in (*self._current[1], *self._queue):
                if not waiting.done.done():
                    waiting.done.set_exception(database_away())

    async def close(self) -> None:
        """Store what is waiting, and stop."""
        if self._draining:
            await asyncio.wait([self._draining], timeout=self._tuning.quick_seconds)
        self._thread.shutdown(wait=False)

    async def _drain(self) -> None:
        try:
            while self._queue:
                await let_arrivals_join(lambda: self.depth, AMPLE_ITEMS)
                batch, size = [], 0
                while self._queue and size < COMMIT_ITEMS:
                    batch.append(self._queue.popleft())
                    size += batch[-1].size
                batch = [waiting for waiting in batch if not waiting.done.done()]
                writes = [waiting.write for waiting in batch]
                self._current = time.monotonic(), batch
                results = await self._loop.run_in_executor(self._thread, self._store, writes)
                self._current, self._stuck = None, False
                self.depth -= size
                _answer(batch, results)
                self._after(writes)
        finally:
            self._draining, self._drained_at = None, time.monotonic()

    def _store(self, writes: Sequence[W], retries: int = COLLISION_RETRIES) -> Sequence[Any]:
        try:
            return self._commit(writes) if writes else []
        except Exception as error:
            if isinstance(error, Collision) and retries:
                return self._store(writes, retries - 1)
            if isinstance(error, Unavailable) or len(writes) == 1:
                return [error] * len(writes)
        # One of them is at fault, and must not take the others with it.
        return [self._store([write])[0] for write in writes]


def _answer(batch: Sequence[_Waiting[W]], results: Sequence[Any]) -> None:
    for (_, _, done), result in zip(batch, results, strict=True):
        if done.done():
            continue
        if isinstance(result, Exception):
            done.set_exception(result)
        else:
            done.set_result(result)


Update = Rewards | Confirmations | Void | Amendment
"""A change to decisions that exist."""


class Stale(Exception):
    """A request was prepared on an outdated view of its experiment, and must start again."""


class Write(NamedTuple):
    """What one call asks of a transaction."""

    change: Lookup | Choices | Update | MetricEvents | Alias
    loaded: Loaded | None = None
    """The experiment that it was prepared on. Events and aliases find theirs in the commit."""
    after_pause: bool = False
    """The experiment had been idle here, so another replica may have learned much since."""


class Committer:
    """Carries out many calls in one transaction, with a few queries for all of them."""

    def __init__(
        self, database: Database, cache: Cache, budgets: Budgets, metrics: Metrics, clock: Clock
    ) -> None:
        self._budgets = budgets
        self._database, self._metrics, self._clock = database, metrics, clock
        self._ids, self._directory = ids.DecisionIds(), Directory(cache)
        self._repeats = Repeats()

    def look_up(self, reads: Sequence[Write]) -> list[Any]:
        """For each `Lookup`, the answers that need nothing stored. It takes no lock."""
        with self._database.reading(consistent=True) as connection:
            results = _stale(connection, reads)
            calls = {
                index: change
                for index, (change, _, _) in enumerate(reads)
                if isinstance(change, Lookup) and index not in results
            }
            transaction = Transaction(connection, self._clock(), self._ids, self._directory)
            answers = look_up_choices(transaction, list(calls.values()))
        results.update(zip(calls, answers, strict=True))
        return [results[index] for index in range(len(reads))]

    def commit(self, writes: Sequence[Write]) -> list[Any]:
        """Each write's answer, or the exception that refuses it."""
        aliases: dict[int, Alias] = {}
        events: dict[int, MetricEvents] = {}
        updates: dict[int, Update | AddressedEvents] = {}
        choices: dict[int, Choices] = {}
        with self._repeats.unless_it_fails(), self._database.writing() as connection:
            results: dict[int, Any] = _stale(connection, writes)
            for index, (change, _, _) in enumerate(writes):
                if index in results:
                    continue
                if isinstance(change, Choices):
                    choices[index] = change
                elif isinstance(change, MetricEvents):
                    events[index] = change
                elif isinstance(change, Alias):
                    aliases[index] = change
                elif not isinstance(change, Lookup):
                    updates[index] = change

            transaction = Transaction(connection, self._clock(), self._ids, self._directory)
            if aliases:
                answers = record_aliases(transaction, self._directory, list(aliases.values()))
                results.update(zip(aliases, answers, strict=True))
            if events:
                addressed = address(
                    connection, self._directory, list(events.values()), COMMIT_ITEMS
                )
                updates.update(zip(events, addressed, strict=True))
            if updates:
                transaction.lock_targets([t for each in updates.values() for t in each.targets()])
                results |= {index: each.record(transaction) for index, each in updates.items()}
            answers = record_choices(transaction, list(choices.values()))
            results.update(zip(choices, answers, strict=True))
            transaction.write(self._repeats)
        self._budgets.notice(transaction.charges)
        size = sum(write.change.size for write in writes)
        self._metrics.committed(size, transaction.count_decisions())
        return [results[index] for index in range(len(writes))]


def _stale(connection: Connection, writes: Sequence[Write]) -> dict[int, Any]:
    keys = {write.loaded.experiment.key for write in writes if write.loaded}
    heads, stale = experiments.heads(connection, list(keys)), {}
    for index, (_, loaded, after_pause) in enumerate(writes):
        if loaded:
            revision, version = heads.get(loaded.experiment.key, (0, 0))
            is_behind = after_pause and version > loaded.state.version
            if revision != loaded.experiment.revision or is_behind:
                stale[index] = Stale()
    return stale
