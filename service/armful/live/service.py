"""Puts the live service together, and runs its background work."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from armful.errors import Unavailable
from armful.live.background.housekeeping import Housekeeper
from armful.live.background.importer import Importer
from armful.live.background.jobs import Jobs
from armful.live.learning.cache import Catalog
from armful.live.learning.learner import Learner
from armful.live.learning.rebuild import Rebuilder
from armful.live.management.editor import Editor
from armful.live.management.queries import Reader
from armful.live.runtime.clock import SECOND, Clock, system_clock
from armful.live.runtime.metrics import Metrics
from armful.live.runtime.threads import SharedQuery
from armful.live.runtime.throttle import Pace
from armful.live.serving.traffic import Traffic
from armful.storage import learning
from armful.storage.database import Database

logger = logging.getLogger(__name__)

THREADS = 20
OVERDUE = SECOND // 4
"""A message this old may have been left by a server that died, so any replica takes it."""


class Service:
    def __init__(
        self, database: Database, retention_days: float | None, clock: Clock, seed: int | None
    ) -> None:
        self.database, self.clock = database, clock
        self.metrics = Metrics()
        self.catalog = catalog = Catalog(database, clock, seed)
        self.pace = Pace(self._idle_for)
        self.rebuilder = Rebuilder(database, catalog, clock, self.pace)
        self.learner = Learner(database, catalog, self.rebuilder, clock, self._idle_for)
        self.editor = Editor(database, catalog, clock, self.pace)
        self.reader = Reader(database, catalog, self.rebuilder, clock)
        self.importer = Importer(database, catalog, self.editor, clock, self.pace)
        self.traffic = Traffic(database, catalog, self.editor, self.learner, self.metrics, clock)
        self.jobs = Jobs(database, self.pace, clock)
        self.housekeeper = Housekeeper(database, self.pace, clock, retention_days)
        self._probe = SharedQuery(self._try_writing)

    async def check_ready(self) -> None:
        """Raises `Unavailable` unless a decision could be stored now."""
        self.traffic.writer.check_room(1)
        await self._probe()

    def _idle_for(self) -> float:
        return self.traffic.writer.idle_for()

    def _try_writing(self) -> None:
        with self.database.writing() as connection:
            learning.probe(connection)

    async def _watch_writer(self) -> None:
        self.traffic.writer.watch()
        self.metrics.queue_depth.set(self.traffic.writer.depth)

    async def _watch_inbox(self) -> None:
        def oldest() -> dict[int, int]:
            with self.database.reading() as connection:
                return learning.oldest_messages(connection)

        waiting, now = await asyncio.to_thread(oldest), self.clock()
        self.metrics.learning_lag.set(max(now - min(waiting.values(), default=now), 0) / SECOND)
        for key, since in waiting.items():
            if abs(now - since) > OVERDUE:
                self.learner.notice(key)

    async def _tidy(self) -> None:
        self.catalog.drop_idle()
        await asyncio.to_thread(self.housekeeper.tidy)


@asynccontextmanager
async def running(
    database: Database,
    retention_days: float | None = None,
    clock: Clock = system_clock,
    seed: int | None = None,
) -> AsyncIterator[Service]:
    """A service on `database`. Leaving stores what is queued."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS, "blocking"))
    service = Service(database, retention_days, clock, seed)
    chores = (
        service.learner.run(),
        _repeat(service._watch_writer, 0.5),
        _repeat(service._watch_inbox, 0.5),
        _repeat(service._tidy, 2.0),
    )
    tasks = [asyncio.create_task(chore) for chore in chores]
    try:
        yield service
    finally:
        service.pace.stop()
        await service.jobs.close()
        await service.traffic.writer.close()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await asyncio.get_running_loop().shutdown_default_executor()
        service.rebuilder.close()


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except Unavailable:
            pass  # storage has logged the cause, and the chore comes round again
        except Exception:
            logger.exception("Background work failed")
        await asyncio.sleep(seconds)
