"""Group commit: one thread stores everything that is waiting, and only then is anyone answered."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from armful.errors import Unavailable, database_away, overloaded
from armful.live.learning.cache import Served
from armful.storage.database import Collision

QUEUE_ITEMS = 20_000
COMMIT_ITEMS = 2_000
AMPLE_ITEMS = 128
QUIET_TURNS = 3
"""From an answer to its caller's next request, the event loop turns about this often."""
COLLISION_RETRIES = 10
STUCK_SECONDS = 4.0


@dataclass(slots=True)
class Write:
    served: Served
    size: int
    """How many decisions or rewards it holds."""
    error: Exception | None = field(default=None, init=False)
    done: asyncio.Future[None] = field(init=False)


class Writer:
    def __init__(
        self, commit: Callable[[Sequence[Write]], None], after: Callable[[Sequence[Write]], None]
    ) -> None:
        """`commit` runs in the writer's thread, and `after` in the event loop."""
        self._commit, self._after = commit, after
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "writer")
        self._queue: deque[Write] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._current: tuple[float, Sequence[Write]] | None = None  # and since when
        self._drained_at = 0.0
        self._stuck = False
        self.depth = 0
        """Items that have been submitted and not yet answered."""

    def submit(self, write: Write) -> asyncio.Future[None]:
        """Resolves once `write` is stored, or raises its error."""
        self.check_room(write.size)
        self.depth += write.size
        write.done = self._loop.create_future()
        self._queue.append(write)
        if self._draining is None:
            self._draining = self._loop.create_task(self._drain())
        return write.done

    def check_room(self, size: int) -> None:
        if self._stuck:
            raise database_away()
        if self.depth + size > QUEUE_ITEMS:
            raise overloaded()

    def idle_for(self) -> float:
        """Seconds since there was anything to store."""
        return 0.0 if self._draining else time.monotonic() - self._drained_at

    def watch(self) -> None:
        """Call now and then: if the database has gone silent, nobody is left waiting on it."""
        if self._current and time.monotonic() - self._current[0] > STUCK_SECONDS:
            self._stuck = True
            for write in (*self._current[1], *self._queue):
                if not write.done.done():
                    write.done.set_exception(database_away())

    async def close(self) -> None:
        """Store what is waiting, and stop."""
        if self._draining:
            await asyncio.wait([self._draining], timeout=STUCK_SECONDS)
        self._thread.shutdown(wait=False)

    async def _drain(self) -> None:
        try:
            while self._queue:
                await self._let_arrivals_join()
                writes, size = [], 0
                while self._queue and size < COMMIT_ITEMS:
                    writes.append(self._queue.popleft())
                    size += writes[-1].size
                self._current = time.monotonic(), writes
                awaited = [write for write in writes if not write.done.done()]
                await self._loop.run_in_executor(self._thread, self._store, awaited)
                self._current = None
                self._answer(writes, size)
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

    def _store(self, writes: Sequence[Write]) -> None:
        for retries_left in range(COLLISION_RETRIES, -1, -1):
            try:
                self._commit(writes)
            except Exception as error:
                if isinstance(error, Collision) and retries_left:
                    continue
                if isinstance(error, Unavailable) or len(writes) == 1:
                    for write in writes:
                        write.error = error
                else:  # one of them is at fault, and must not take the others with it
                    for write in writes:
                        self._store([write])
            return

    def _answer(self, writes: Sequence[Write], size: int) -> None:
        self.depth -= size
        self._stuck = False
        for write in writes:
            if write.done.done():
                continue
            if write.error is None:
                write.done.set_result(None)
            else:
                write.done.set_exception(write.error)
        self._after(writes)
