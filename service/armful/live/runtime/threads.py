"""Calls into the database from the event loop, without waiting for ever on a silent one."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Generic, ParamSpec, TypeVar

from armful.errors import database_away

P = ParamSpec("P")
T = TypeVar("T")

QUICK_SECONDS = 4.0
"""For what a decision or a health check waits on."""
PATIENT_SECONDS = 20.0


async def query(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `work` in a thread. It is left to finish if the caller has to be turned away."""
    try:
        return await asyncio.wait_for(asyncio.to_thread(work, *args, **kwargs), PATIENT_SECONDS)
    except TimeoutError:
        raise database_away() from None


class SharedQuery(Generic[T]):
    """Callers who ask the same thing at once share one thread, so a crowd cannot take them all."""

    def __init__(self, work: Callable[..., T]) -> None:
        self._work = work
        self._running: dict[Hashable, asyncio.Task[T]] = {}

    async def __call__(self, *args: Hashable) -> T:
        if args not in self._running:
            task = self._running[args] = asyncio.create_task(asyncio.to_thread(self._work, *args))
            task.add_done_callback(lambda _: self._forget(args))
        task = self._running[args]
        await asyncio.wait([task], timeout=QUICK_SECONDS)
        if not task.done():
            raise database_away()
        return task.result()

    def _forget(self, args: Hashable) -> None:
        task = self._running.pop(args)
        if not task.cancelled():
            task.exception()  # so that it is not logged as lost if every caller has left
