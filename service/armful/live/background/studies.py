"""Simulations, evaluations and exports, which worker processes run.

Studies run a few at a time, for a caller who waits or as jobs that any replica can show.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import orjson

from armful.errors import ArmfulError, NotFound, Unavailable, overloaded
from armful.live.learning.replay import Source, logged_batches, logged_rows
from armful.live.runtime import workers
from armful.live.runtime.clock import Clock, Lease, rfc3339
from armful.live.runtime.queue import WorkQueue
from armful.live.runtime.threads import Threads, Throttle
from armful.live.runtime.workers import Progress
from armful.offline.evaluation import evaluate as evaluation
from armful.offline.fitting import simulate as fitting
from armful.offline.logs.options import Format
from armful.offline.results import Caveat
from armful.offline.simulation import compare
from armful.storage import jobs
from armful.storage.database import Database
from armful.storage.log import Filter
from armful.storage.records import JobRow

logger = logging.getLogger(__name__)

RUNNING_AT_ONCE = 2
WAITING_AT_MOST = 16
BEAT_SECONDS = 0.25
LEASE_SECONDS = 15
DIED = Unavailable("The server running this job stopped. Submit it again.", "worker_died")

Study = Callable[[Progress], str]
"""Gives its result as JSON. It must pickle."""


@dataclass(eq=False)
class _Run:
    """How far a study has come, and whether anyone still waits for it."""

    state: str = "queued"
    progress: float = 0.0
    wanted: bool = True


class Jobs:
    def __init__(
        self, database: Database, threads: Threads, throttle: Throttle, clock: Clock
    ) -> None:
        self._database, self._throttle, self._clock = database, throttle, clock
        self._threads, self.queue = threads, WorkQueue("studies", RUNNING_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()
        self._admitted = 0
        self._lease = Lease(LEASE_SECONDS, clock, database.shared)

    async def run(self, study: Study) -> str:
        """Runs a study for a caller who waits. Cancelling this stops the study."""
        with self._admission():
            return await self._execute(study, _Run())

    async def submit(self, study: Study) -> dict[str, Any]:
        now = self._clock()
        row = JobRow(secrets.token_hex(16), "queued", 0.0, None, now, now)
        with ExitStack() as stack:
            stack.enter_context(self._admission())
            stack.enter_context(self._lease.holding(row.id))
            await self._threads.run(self._create, row)
            held = stack.pop_all()
        task = asyncio.create_task(self._supervise(row.id, study))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: held.close())
        return _view(row)

    def read(self, id: str) -> dict[str, Any]:
        with self._database.reading() as connection:
            row = jobs.find(connection, id) if id.isascii() and id.isalnum() else None
        if row is None:
            raise NotFound("There is no such job. Jobs are kept for a day.", "unknown_job")
        if row.state in jobs.UNFINISHED and self._lease.has_lapsed(id, row.seen_at):
            self._advance(id, state="failed", outcome=_problem(DIED))
            return self.read(id)
        return _view(row)

    def cancel(self, id: str) -> None:
        self.read(id)
        self._advance(id, state="cancelled")

    async def close(self) -> None:
        """Waits for the studies, which a stopped `Throttle` has told to fail."""
        await asyncio.gather(*self._tasks)
        await asyncio.to_thread(self.queue.close)

    @contextmanager
    def _admission(self) -> Iterator[None]:
        if self._admitted >= RUNNING_AT_ONCE + WAITING_AT_MOST:
            raise overloaded("Too many studies are waiting.")
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1

    async def _execute(self, study: Study, run: _Run) -> str:
        def progress(share: float) -> None:
            self._throttle.check()
            if not run.wanted:
                raise Unavailable("The study was cancelled.")
            run.state, run.progress = "running", share

        def work() -> str:
            progress(0.0)
            return workers.run(study, progress)

        try:
            return await asyncio.wrap_future(self.queue.submit(run, work))
        finally:
            run.wanted = False

    async def _supervise(self, id: str, study: Study) -> None:
        run = _Run()
        task = asyncio.create_task(self._execute(study, run))
        while not (await asyncio.wait([task], timeout=BEAT_SECONDS))[0]:
            with suppress(Unavailable):
                beat = {"state": run.state, "progress": run.progress}
                if not await asyncio.to_thread(self._advance, id, **beat):
                    task.cancel()
                    return
        try:
            end = {"state": "done", "progress": 1.0, "outcome": task.result()}
        except ArmfulError as error:
            end = {"state": "failed", "outcome": _problem(error)}
        except Exception:
            logger.exception("A job failed", extra={"job": id})
            end = {"state": "failed", "outcome": _problem(ArmfulError("See the server's log."))}
        with suppress(Unavailable):  # it will then show as failed, once its lease lapses
            await asyncio.to_thread(self._advance, id, **end)

    def _create(self, row: JobRow) -> None:
        with self._database.writing() as connection:
            jobs.create(connection, row)

    def _advance(self, id: str, **values: object) -> bool:
        with self._database.writing() as connection:
            return jobs.advance(connection, id, seen_at=self._clock(), **values)


def _problem(error: ArmfulError) -> str:
    return orjson.dumps({"code": error.code, "detail": error.detail}).decode()


def _view(row: JobRow) -> dict[str, Any]:
    outcome = orjson.Fragment(row.outcome) if row.outcome else None
    return {
        "id": row.id,
        "state": row.state,
        "progress": row.progress,
        "result": outcome if row.state == "done" else None,
        "error": outcome if row.state == "failed" else None,
        "created_at": rfc3339(row.created_at),
    }


def simulate(progress: Progress, request: compare.SimulationRequest) -> str:
    return compare.simulate(request, progress).model_dump_json()


def simulate_fitted(
    progress: Progress, source: Source, settings: compare.SimulationSettings
) -> str:
    problem, rows = source.experiment.problem, logged_rows(source)
    return fitting.simulate_fitted(problem, rows, settings, progress).model_dump_json()


def evaluate(progress: Progress, source: Source, request: evaluation.EvaluationRequest) -> str:
    problem, rows = source.experiment.problem, logged_rows(source)
    evaluated = evaluation.evaluate(problem, rows, request, progress)
    if before := source.experiment.pruned_before:
        detail = f"Retention has removed decisions from before {rfc3339(before)}."
        for result in evaluated.results:
            result.warnings.append(Caveat(code="log_pruned", detail=detail))
    return evaluated.model_dump_json()


def export(
    progress: Progress, source: Source, format: Format, only: Filter, bom: bool
) -> Iterator[bytes]:
    from armful.offline.logs.writing import write_log  # Arrow is large, and only workers need it

    return write_log(logged_batches(source, only), format, bom)
