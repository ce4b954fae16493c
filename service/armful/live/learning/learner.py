"""Decides when to learn: at once on a quiet server, and within a budget on a busy one.

Large models are learned in a thread of their own, so that small ones never wait behind them.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from armful.errors import NotFound, Unavailable
from armful.live.learning.cache import Cache, Loaded
from armful.live.learning.update import Updater
from armful.live.runtime.threads import Threads
from armful.storage import learning
from armful.storage.database import Database

logger = logging.getLogger(__name__)

REST_PER_WORK = 12
"""While requests keep coming, learning rests this many times as long as it works."""
LATE_SECONDS = 0.5
REST_PER_WORK_WHEN_LATE = 2.5
"""The same, once other experiments have been waiting for `LATE_SECONDS`."""
LONGEST_REST_SECONDS = 0.5
ROUTINE_SHARE = 0.02
ROUTINE_REST_SECONDS = 0.4
"""The least rest after learning less than `ROUTINE_SHARE` of what was already known."""
QUIET_SECONDS = 0.02
SMALL_AT_ONCE, KEPT_FOR_OLDEST = 32, 8
LAG_SHARE = 0.1
"""A reward waits to be learned if this share of the experiment's events is still unlearned."""
LAG_WAIT_SECONDS = 0.25


@dataclass
class _Queue:
    executor: Executor
    at_once: int
    due: dict[Loaded, None] = field(default_factory=dict)  # oldest first
    urgent: dict[Loaded, None] = field(default_factory=dict)  # those of them with a new outcome
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    hurry: asyncio.Event = field(default_factory=asyncio.Event)

    def next_batch(self) -> list[Loaded]:
        """The urgent ones first, with places kept so that the others are never starved."""
        first = islice(self.urgent, SMALL_AT_ONCE - KEPT_FOR_OLDEST)
        return list(dict.fromkeys([*first, *islice(self.due, self.at_once)]))[: self.at_once]


class Learner:
    def __init__(
        self,
        database: Database,
        cache: Cache,
        updater: Updater,
        threads: Threads,
        idle_for: Callable[[], float],
        on_learned: Callable[[Loaded], None],
    ) -> None:
        self._database, self._cache, self._updater = database, cache, updater
        self._threads, self._idle_for, self._on_learned = threads, idle_for, on_learned
        self._small = _Queue(threads.general, SMALL_AT_ONCE)
        self._large = _Queue(threads.large_models, 1)
        self._waiters: defaultdict[Loaded, asyncio.Event] = defaultdict(asyncio.Event)

    def notice(self, loaded: Loaded, is_outcome: bool = False) -> None:
        """The experiment has something to learn. A reward tells far more than a decision does, so
        on a busy server it goes first."""
        loaded.behind_since = loaded.behind_since or time.monotonic()
        self._enqueue(loaded)
        if is_outcome and not loaded.is_large:
            self._small.urgent[loaded] = None

    async def keep_up(self, loaded: Loaded) -> None:
        """Wait briefly for the learner if the snapshot is far behind.

        A script that replays data can outrun the budget just when each reward matters most.
        The wait is needed only about 20 times each time that the log triples, and never when
        other experiments are waiting too.
        """
        queue = self._queue_of(loaded)
        is_behind = _unlearned_share(loaded) > LAG_SHARE
        if is_behind and len(queue.due) <= 2 and loaded.experiment.policy.learns:
            self.notice(loaded)
            queue.hurry.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(LAG_WAIT_SECONDS):
                    await self._waiters[loaded].wait()

    def lag(self) -> float:
        """Seconds for which the oldest change has waited to be learned."""
        now = time.monotonic()
        return max((now - (each.behind_since or now) for each in self._cache.all()), default=0.0)

    async def look_around(self) -> None:
        """Find the work that no request announces: other replicas' changes, and checkpoints."""
        everything, marks = self._cache.all(), None
        if everything and self._database.shared:
            marks = await self._threads.run(self._read_marks)
        for loaded in everything:
            if loaded.lock.locked() or loaded in self._queue_of(loaded).due:
                continue
            unsaved, key = list(loaded.state.unsaved), loaded.experiment.key
            own = (len(unsaved), max(unsaved)) if unsaved else None
            if loaded.behind_since or (marks is not None and marks.get(key) != own):
                self.notice(loaded)
            elif loaded.awaits_rebuild or self._updater.is_due(loaded):
                self._enqueue(loaded)

    async def run(self) -> None:
        await asyncio.gather(self._serve(self._small), self._serve(self._large))

    def _queue_of(self, loaded: Loaded) -> _Queue:
        return self._large if loaded.is_large else self._small

    def _enqueue(self, loaded: Loaded) -> None:
        queue = self._queue_of(loaded)
        queue.due[loaded] = None
        queue.wake.set()

    async def _serve(self, queue: _Queue) -> None:
        while True:
            await queue.wake.wait()
            queue.wake.clear()
            while queue.due:
                queue.hurry.clear()
                batch = queue.next_batch()
                is_routine = all(_unlearned_share(loaded) < ROUTINE_SHARE for loaded in batch)
                work = await self._learn(queue, batch)
                await self._rest(queue, _rest_after(work, is_routine, queue))

    async def _learn(self, queue: _Queue, batch: list[Loaded]) -> float:
        """Has the batch learn in the queue's thread, and returns the processor time taken."""
        started, counts = time.monotonic(), [loaded.unlearned for loaded in batch]
        waiters = [self._waiters.pop(loaded) for loaded in batch if loaded in self._waiters]
        for loaded in batch:
            queue.due.pop(loaded, None)
            queue.urgent.pop(loaded, None)
        learned, work = await self._threads.start(queue.executor, partial(self._update, batch))
        for loaded, count in zip(batch, counts, strict=True):
            if loaded in learned:  # the others stay behind, and `look_around` tries them again
                loaded.unlearned = max(loaded.unlearned - count, 0)
                loaded.behind_since = started if loaded.unlearned else None
                self._on_learned(loaded)
        for waiter in waiters:
            waiter.set()
        return work

    async def _rest(self, queue: _Queue, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not queue.hurry.is_set():
            left = min(end - time.monotonic(), QUIET_SECONDS - self._idle_for())
            if left <= 0:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(max(left, 0.001)):
                    await queue.hurry.wait()

    def _update(self, batch: list[Loaded]) -> tuple[list[Loaded], float]:
        """Returns those that learned, and the processor time. It skips any that are locked."""
        started = time.thread_time()
        with ExitStack() as stack:
            free = [loaded for loaded in batch if loaded.lock.acquire(blocking=False)]
            for loaded in free:
                stack.callback(loaded.lock.release)
            return self._update_each(free), time.thread_time() - started

    def _update_each(self, batch: list[Loaded]) -> list[Loaded]:
        try:
            self._updater.update(batch)
        except (Unavailable, NotFound) as error:  # the latter if one was deleted meanwhile
            if error.code == "database_unavailable" or len(batch) == 1:
                return []
        except Exception:
            if len(batch) == 1:
                key = batch[0].experiment.key
                logger.exception("Could not learn", extra={"experiment_key": key})
                return []
        else:
            return batch
        # One of them is at fault, and must not stop the others.
        return [learned for loaded in batch for learned in self._update_each([loaded])]

    def _read_marks(self) -> dict[int, tuple[int, int]]:
        with self._database.reading() as connection:
            return learning.inbox_marks(connection)


def _unlearned_share(loaded: Loaded) -> float:
    return loaded.unlearned / max(float(loaded.snapshot.decisions[0]), 1)


def _rest_after(work: float, is_routine: bool, queue: _Queue) -> float:
    oldest = next(iter(queue.due)).behind_since if len(queue.due) > 1 else None
    if oldest and time.monotonic() - oldest > LATE_SECONDS:
        return min(work * REST_PER_WORK_WHEN_LATE, LONGEST_REST_SECONDS)
    return min(max(work * REST_PER_WORK, is_routine * ROUTINE_REST_SECONDS), LONGEST_REST_SECONDS)
