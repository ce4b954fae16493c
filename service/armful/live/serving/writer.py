"""Group commit: one thread stores everything that is waiting, and only then is anyone answered."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

from armful.errors import Unavailable, database_away, overloaded
from armful.storage.database import Collision
from armful.tuning import Tuning

W = TypeVar("W")

COMMIT_ITEMS = 2_000
AMPLE_ITEMS = 128
QUIET_TURNS = 3
"""From an answer to its caller's next request, the event loop turns about this often."""
COLLISION_RETRIES = 10


class _Waiting(NamedTuple, Generic[W]):
    write: W
    size: int
    done: asyncio.Future[Any]


class Writer(Generic[W]):
    def __init__(
        self,
        commit: Callable[[Sequence[W]], Sequence[Any]],
        after: Callable[[Sequence[W]], None],
        tuning: Tuning,
    ) -> None:
        """`commit` runs in the writer's thread, and returns each write's result or exception.

        `after` runs in the event loop, on the writes that may have been stored.
        """
        self._commit, self._after, self._tuning = commit, after, tuning
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "writer")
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
                await self._let_arrivals_join()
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

    async def _let_arrivals_join(self) -> None:
        """Let the event loop turn until it has read every request that is already here.

        Much of a commit's cost is the same whatever its size. There is no timer: on a quiet
        server this takes microseconds.
        """
        quiet_turns = 0
        while quiet_turns < QUIET_TURNS and self.depth < AMPLE_ITEMS:
            before = len(self._queue)
            await asyncio.sleep(0)
            quiet_turns = quiet_turns + 1 if len(self._queue) == before else 0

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
