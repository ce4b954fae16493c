"""Keeps long work in the server's own process out of the way of live traffic."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from armful.errors import shutting_down
from armful.storage.database import ExperimentLock

BUSY_SECONDS = 0.2
REST_PER_WORK = 1
WAIT_PER_WORK = 3
LONGEST_REST_SECONDS = 0.25


class Throttle:
    def __init__(self, idle_for: Callable[[], float]) -> None:
        self._idle_for = idle_for
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def check(self, share: float = 0.0) -> None:
        """Raises once the server is stopping. It can serve as a `Progress`."""
        if self._stopping.is_set():
            raise shutting_down()

    def while_locked(self, lock: ExperimentLock) -> Callable[[float], None]:
        """The `Progress` for work that runs while `lock` is held."""

        def progress(share: float) -> None:
            self.check()
            lock.keep_alive()

        return progress

    @contextmanager
    def step(self) -> Iterator[None]:
        """Wraps one small step, and rests after it if requests are being served."""
        self.check()
        started, worked = time.monotonic(), time.thread_time()
        yield
        # The rest of its time was spent waiting, mostly for requests.
        work = max(time.thread_time() - worked, (time.monotonic() - started) / WAIT_PER_WORK)
        rest = work * REST_PER_WORK if self._idle_for() < BUSY_SECONDS else 0.0005
        self._stopping.wait(min(rest, LONGEST_REST_SECONDS))
