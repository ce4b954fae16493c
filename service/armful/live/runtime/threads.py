"""Runs blocking work in threads, with a time-out whose error names the true cause."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

from armful.errors import Unavailable, database_away
from armful.storage.database import Database
from armful.tuning import Tuning

P = ParamSpec("P")
T = TypeVar("T")

THREADS = 20
PING_SECONDS = 0.5


class Threads:
    def __init__(self, database: Database, tuning: Tuning) -> None:
        self._database, self._tuning = database, tuning
        self.general = ThreadPoolExecutor(THREADS, "general")
        self.large_models = ThreadPoolExecutor(1, "large-models")
        """Learns and reports on large models, one at a time, which bounds their memory."""
        self.fits = ThreadPoolExecutor(2, "fits")
        """Waits for the processes that fit models."""
        self._pinger = ThreadPoolExecutor(1, "ping")
        self._running: dict[Hashable, asyncio.Future[Any]] = {}

    async def run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """After the time-out, `work` is left to finish unheard."""
        future = self.start(self.general, partial(work, *args, **kwargs))
        return await self.wait(future, self._tuning.slow_seconds)

    async def share(self, work: Callable[..., T], *args: Hashable) -> T:
        """Callers who ask the same thing at once share one thread, so a crowd cannot take all."""
        return await self.wait(self._shared(self.general, work, *args), self._tuning.quick_seconds)

    def start(self, executor: Executor, work: Callable[[], T]) -> asyncio.Future[T]:
        future = asyncio.get_running_loop().run_in_executor(executor, work)
        future.add_done_callback(mark_as_seen)
        return future

    async def wait(self, future: asyncio.Future[T], seconds: float) -> T:
        if not (await asyncio.wait([future], timeout=seconds))[0]:
            ping = self._shared(self._pinger, self._database.ping)
            await asyncio.wait([ping], timeout=PING_SECONDS)
            if not future.done():
                raise (
                    _too_slow(seconds) if ping.done() and not ping.exception() else database_away()
                )
        return future.result()

    def close(self) -> None:
        for executor in (self.general, self.large_models, self.fits, self._pinger):
            executor.shutdown(cancel_futures=True)

    def _shared(self, executor: Executor, work: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        name = (work, *args)
        if name not in self._running:
            self._running[name] = self.start(executor, partial(work, *args))
            self._running[name].add_done_callback(lambda _: self._running.pop(name))
        return self._running[name]


def mark_as_seen(future: asyncio.Future[Any]) -> None:
    """Keeps an error from being logged as lost when every caller has left."""
    if not future.cancelled():
        future.exception()


def _too_slow(seconds: float) -> Unavailable:
    detail = (
        f"This has taken over {seconds:g} s, although the database is answering. A large model "
        "may be loading or learning, or rows may be locked. Retry shortly."
    )
    return Unavailable(detail, "busy")
