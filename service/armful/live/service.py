"""Puts the live service together, and runs its background work."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from prometheus_client import generate_latest

from armful.errors import Unavailable
from armful.live.alerts.watcher import Watcher
from armful.live.alerts.webhooks import Webhooks
from armful.live.background.erasure import Eraser
from armful.live.background.housekeeping import Housekeeper
from armful.live.background.importer import Importer
from armful.live.background.studies import Jobs
from armful.live.background.windows import Windows
from armful.live.budgets import Budgets
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.patches import ExperimentPatch
from armful.live.learning.cache import Cache
from armful.live.learning.learner import Learner
from armful.live.learning.rebuild import Rebuilder
from armful.live.learning.refitter import Refitter
from armful.live.learning.update import Updater
from armful.live.learning.upgrading import store_anew
from armful.live.management.editor import Editor
from armful.live.management.queries import Reader
from armful.live.management.reports import Reporter
from armful.live.runtime.clock import Clock, system_clock
from armful.live.runtime.metrics import Metrics
from armful.live.runtime.queue import WorkQueue, wait_for
from armful.live.runtime.threads import Threads, Throttle
from armful.live.serving.traffic import Dispatcher
from armful.storage.database import Database
from armful.tuning import DEFAULT, Tuning

logger = logging.getLogger(__name__)


class Service:
    def __init__(
        self, database: Database, retention_days: float | None, clock: Clock, tuning: Tuning
    ) -> None:
        self.database, self.clock, self.tuning = database, clock, tuning
        self.metrics = metrics = Metrics()
        self.threads = threads = Threads(database, tuning)
        self.throttle = throttle = Throttle(self._idle_for)

        self.cache = cache = Cache(tuning.seed)
        self.rebuilder = rebuilder = Rebuilder(database, cache, clock, throttle, tuning)
        self.updater = updater = Updater(database, cache, rebuilder, clock)
        self.refitter = refitter = Refitter(database.url, cache, throttle, clock, tuning)
        self.learner = learner = Learner(
            database, cache, updater, threads, self._idle_for, refitter.notice
        )

        self.editor = editor = Editor(database, cache, clock, throttle, tuning)
        self.reader = Reader(database, clock)
        self.windows = Windows(database, editor, throttle, clock)
        self.budgets = budgets = Budgets(database, clock)
        self.reporter = Reporter(
            database,
            cache,
            updater,
            rebuilder,
            refitter,
            editor,
            budgets,
            self.windows.work_for,
            threads,
            clock,
            tuning,
        )
        self.traffic = Dispatcher(
            database,
            cache,
            updater,
            learner,
            refitter,
            editor,
            budgets,
            threads,
            metrics,
            clock,
            tuning,
        )

        self.importer = Importer(
            database, cache, editor, rebuilder, clock, throttle, retention_days
        )
        self.jobs = Jobs(database, threads, throttle, clock)
        self.housekeeper = Housekeeper(
            database, throttle, clock, self.importer.lease, retention_days, tuning.sweep_rows
        )
        self.eraser = Eraser(database, editor, throttle, clock)
        self._erasures, self._housekeeping = WorkQueue("erasures", 1), WorkQueue("housekeeping", 1)
        self.watcher = Watcher(database, self.reporter, clock, self._idle_for)
        self.webhooks = Webhooks(database, editor, clock, tuning)

    async def check_ready(self) -> None:
        """Raises `Unavailable` unless a decision could be stored now."""
        self.traffic.writer.check_room(1)
        await self.threads.share(self.database.check_ready)

    async def await_fit(self, experiment: Experiment) -> None:
        """Give a model that is fitted from the log a while to take in what was just stored."""
        if experiment.policy.refits and (loaded := self.cache.get(experiment.key)):
            await self.refitter.catch_up(loaded, self.tuning.slow_seconds)

    def patch(
        self, id: str, patch: ExperimentPatch, by: str | None = None, if_match: str | None = None
    ) -> Experiment:
        """Edits an experiment, and counts the late events that a longer window covers. Blocks."""
        experiment = self.editor.patch(id, patch, by, if_match)
        has_windows = not patch.model_fields_set.isdisjoint({"reward", "metrics"})
        if has_windows and (work := self.windows.work_for(self.updater.current(experiment.key))):
            work()
            return self.reader.experiment(id)
        return experiment

    async def erase(self, seconds: float | None = None) -> None:
        """Works through the stored requests for erasure, and waits up to `seconds` for that."""
        await wait_for(self._erasures.request(None, self.eraser.work), seconds)

    def render_standings(self) -> bytes:
        return generate_latest(self.watcher) + generate_latest(self.budgets)

    def _idle_for(self) -> float:
        return self.traffic.idle_for()

    async def _measure(self) -> None:
        self.traffic.watch()
        self.metrics.queue_depth.set(self.traffic.writer.depth)
        self.metrics.learning_lag.set(max(self.learner.lag(), self.refitter.lag()))
        self.metrics.work_lag.labels("fits").set(self.refitter.lag())
        for queue in (self.rebuilder.queue, self.jobs.queue, self._erasures, self._housekeeping):
            self.metrics.work_lag.labels(queue.name).set(queue.lag())

    async def _tidy(self) -> None:
        self.cache.drop_idle()
        await asyncio.to_thread(self.updater.adopt_orphans)
        await wait_for(self._housekeeping.request(None, self.housekeeper.tidy))


@asynccontextmanager
async def running(
    database: Database,
    retention_days: float | None = None,
    clock: Clock = system_clock,
    tuning: Tuning = DEFAULT,
) -> AsyncIterator[Service]:
    """A service on `database`. Leaving stores what is queued."""
    store_anew(database, clock)
    service = Service(database, retention_days, clock, tuning)
    asyncio.get_running_loop().set_default_executor(service.threads.general)
    chores = [
        service.learner.run(),
        _repeat(service.learner.look_around, 0.25),
        _repeat(service.refitter.look_around, 0.25),
        _repeat(service._measure, 0.5),
        _repeat(service._tidy, 2.0),
        _repeat(lambda: asyncio.to_thread(service.budgets.tidy), 2.0),
        _repeat(service.erase, 2.0),
        _repeat(service.webhooks.send_due, 0.5),
    ]
    if tuning.watch_seconds is not None:
        chores.append(_repeat(service.watcher.look_around, tuning.watch_seconds))
    tasks = [asyncio.create_task(chore) for chore in chores]
    try:
        yield service
    finally:
        service.throttle.stop()
        await service.jobs.close()
        await service.traffic.close()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await service.webhooks.close()
        await asyncio.get_running_loop().shutdown_default_executor()
        service.threads.close()
        service.refitter.close()
        for queue in (service._erasures, service._housekeeping, service.rebuilder.queue):
            queue.close()


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except Unavailable:
            pass  # storage has logged the cause, and the chore comes round again
        except Exception:
            logger.exception("Background work failed")
        await asyncio.sleep(seconds)
