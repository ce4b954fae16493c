"""Group commit: one thread stores everything that is waiting, and only then is anyone answered."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from armful.errors import Unavailable, database_away, overloaded
from armful.live.catalog import Served
from armful.storage.database import Collision

QUEUE_ITEMS = 20_000
COMMIT_ITEMS = 2_000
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
        self._queue: deque[Write] = deque()
        self._wake = threading.Event()
        self._closing = False
        self._current: tuple[float, Sequence[Write]] | None = None  # and since when
        self._stuck = False
        self.depth = 0
        """Items that have been submitted and not yet answered."""
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def submit(self, write: Write) -> asyncio.Future[None]:
        """Resolves once `write` is stored, or raises its error."""
        self.check_room(write.size)
        self.depth += write.size
        write.done = self._loop.create_future()
        self._queue.append(write)
        if len(self._queue) == 1:
            # Wake the thread once the loop has read the other requests that are ready.
            self._loop.call_soon(self._wake.set)
        return write.done

    def check_room(self, size: int) -> None:
        if self._stuck:
            raise database_away()
        if self.depth + size > QUEUE_ITEMS or self._closing:
            raise overloaded()

    def watch(self) -> None:
        """Call now and then: if the database has gone silent, nobody is left waiting on it."""
        current = self._current
        if current and time.monotonic() - current[0] > STUCK_SECONDS:
            self._stuck = True
            for write in (*current[1], *self._queue.copy()):
                if not write.done.done():
                    write.done.set_exception(database_away())

    def close(self) -> None:
        """Store what is waiting, and stop."""
        self._closing = True
        self._wake.set()
        self._thread.join(STUCK_SECONDS)

    def _run(self) -> None:
        while self._queue or not self._closing:
            if not self._queue:
                self._wake.wait()
                self._wake.clear()
                continue
            writes, size = [], 0
            while self._queue and size < COMMIT_ITEMS:
                writes.append(self._queue.popleft())
                size += writes[-1].size
            self._current = time.monotonic(), writes
            self._store([write for write in writes if not write.done.done()])
            self._current = None
            self._loop.call_soon_threadsafe(self._answer, writes, size)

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
