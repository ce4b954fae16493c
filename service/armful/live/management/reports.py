"""Builds reports and histories that reflect every write acknowledged before they were asked for.

Those of one experiment are built one at a time, and callers who wait for the same one share it. So
a crowd of readers costs about what one does.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from itertools import count
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np

from armful.bandits.auto.evidence import Fitted
from armful.bandits.reporting.allocation import Allocation
from armful.bandits.reporting.history import build_history
from armful.bandits.reporting.models.comparisons import Verdict
from armful.bandits.reporting.models.report import Caution, History, Report
from armful.bandits.reporting.report import build_report
from armful.bandits.sample_plan import own_confidence
from armful.live.budgets import Budgets
from armful.live.experiments.experiment import Experiment, checked, load, unknown_experiment
from armful.live.experiments.setup import SetupChange
from armful.live.learning.cache import LARGE_BYTES, Cache
from armful.live.learning.rebuild import Rebuilder
from armful.live.learning.refitter import Refitter
from armful.live.learning.states import State
from armful.live.learning.update import Updater
from armful.live.management import naming, settling, verdicts
from armful.live.management.editor import Editor
from armful.live.runtime.clock import Clock
from armful.live.runtime.queue import wait_for
from armful.live.runtime.threads import Threads, mark_as_seen
from armful.storage import experiments, ids, learning, log
from armful.storage.database import Database
from armful.tuning import Tuning

T = TypeVar("T")

MOST_REBUILDS = 2
"""The first may have begun before the change that needs one. Voids may never stop coming."""
RELEARNING = Caution(
    code="relearning",
    detail="The log is being learned afresh, after a void, a large correction, a longer window "
    "or a wrong clock. Until that is done, the intervals and the policy may be off. "
    "It needs nothing from you.",
)


class Reporter:
    def __init__(
        self,
        database: Database,
        cache: Cache,
        updater: Updater,
        rebuilder: Rebuilder,
        refitter: Refitter,
        editor: Editor,
        budgets: Budgets,
        work_for: Callable[[State], Callable[[], None] | None],
        threads: Threads,
        clock: Clock,
        tuning: Tuning,
    ) -> None:
        """`work_for` gives what must be done before a state counts all that it should."""
        self._database, self._cache, self._updater = database, cache, updater
        self._rebuilder, self._refitter, self._threads = rebuilder, refitter, threads
        self._clock, self._seconds = clock, tuning.slow_seconds
        self._editor, self._budgets, self._work_for = editor, budgets, work_for
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._not_begun: dict[Hashable, asyncio.Task[Any]] = {}

    async def report(
        self, id: str, confidence: float | None = None, tolerance: float | None = None
    ) -> Report:
        """By default on the experiment's own terms."""
        return await self._shared(id, self._report, confidence, tolerance)

    async def glance(self, id: str) -> tuple[Report, float]:
        """A report that waits for no model to be fitted, and the seconds of work that it took."""
        return await self._shared(id, self._timed_report)

    async def history(self, id: str) -> History:
        return await self._shared(id, _history)

    async def read(self, id: str, build: Callable[..., T], *options: Hashable) -> T:
        """`build(state, *options)`, in a thread, on a private copy of the current state."""
        return await self._shared(id, build, *options)

    async def _shared(self, id: str, build: Callable[..., T], *options: Hashable) -> T:
        name = (id, build, *options)

        async def in_turn() -> T:
            async with self._turns.setdefault(id, asyncio.Lock()):
                del self._not_begun[name]  # whoever comes now may have written since
                if build == self._report:
                    await self._await_fit(id)
                return await self._build(id, lambda state: build(state, *options))

        if name not in self._not_begun:
            self._not_begun[name] = asyncio.create_task(in_turn())
            self._not_begun[name].add_done_callback(mark_as_seen)
        result: T = await self._threads.wait(self._not_begun[name], self._seconds)
        return result

    async def _build(self, id: str, build: Callable[[State], T]) -> T:
        """Waits for a rebuild if the state needs one, for up to half of the time-out."""
        threads, deadline = self._threads, time.monotonic() + self._seconds / 2
        loaded = self._cache.get(id)
        is_large = loaded.is_large if loaded else await threads.run(self._is_large, id)
        executor = threads.large_models if is_large else threads.general

        def attempt(may_wait: bool) -> T | Future[None]:
            state = self._updater.current(id)
            work = self._work_for(state)
            waits = may_wait and (work or state.needs_rebuild(self._clock()))
            return (waits and self._rebuilder.request(state.experiment.key, work)) or build(state)

        for waited in count():
            may_wait = waited < MOST_REBUILDS and time.monotonic() < deadline
            result = await threads.start(executor, partial(attempt, may_wait))
            if not isinstance(result, Future):
                break
            await wait_for(result, deadline - time.monotonic())
        return cast(T, result)

    async def _await_fit(self, id: str) -> None:
        """For up to a quarter of the time-out, if the policy's model is fitted from the log.

        A catalogue is brought into memory, so that the reports after this one need no fit.
        """
        cached = self._cache.get(id)
        experiment = cached.experiment if cached else await self._threads.run(self._experiment, id)
        if experiment.policy.refits:
            loaded = await self._threads.run(self._updater.load, id)
            await self._refitter.catch_up(loaded, self._seconds / 4)
        elif experiment.problem.is_catalogue and not cached:
            await self._threads.start(self._threads.large_models, partial(self._updater.load, id))

    def _experiment(self, id: str) -> Experiment:
        with self._database.reading() as connection:
            return load(connection, checked(id))[0]

    def _is_large(self, id: str) -> bool:
        with self._database.reading() as connection:
            row = experiments.find(connection, checked(id))
            if row is None:
                raise unknown_experiment(id)
            may_have_grown = learning.waiting(connection, [row.key])[row.key]
            return bool(may_have_grown) or learning.state_size(connection, row.key) > LARGE_BYTES

    def _timed_report(self, state: State) -> tuple[Report, float]:
        started = time.thread_time()
        return self._report(state, None, None), time.thread_time() - started

    def _report(self, state: State, confidence: float | None, tolerance: float | None) -> Report:
        """A finding that it stores can move the traffic, so it is then built once more."""
        report, stored = self._judge(state, confidence, tolerance)
        if stored.revision != state.experiment.revision:
            report, _ = self._judge(self._updater.current(stored.key), confidence, tolerance)
        return naming.named(report, self._database, stored.key)

    def _judge(
        self, state: State, confidence: float | None, tolerance: float | None
    ) -> tuple[Report, Experiment]:
        """The report, and the experiment with any findings that the report has stored."""
        experiment, knowledge, now = state.experiment, state.knowledge, self._clock()
        confidence = confidence or own_confidence(experiment.definition.plan)
        rng = np.random.default_rng(experiment.key)  # the same state gives the same report
        spent = self._budgets.spent_arms(experiment)
        with self._database.reading(consistent=True) as connection:
            counts = log.find_blocks(connection, [ids.prefix(experiment.key)])
            placed = sum(count.number for count in counts.values())
            # First, since the policy does not know what the log is about to add.
            allocation = Allocation.of(experiment.policy, knowledge, rng, placed, spent)
            expired = settling.count_expired(connection, experiment, knowledge)
            settling.add_settled(connection, experiment, knowledge)
        fitted, revisions = knowledge.get(Fitted), [experiment]
        is_relearning = state.needs_rebuild(now) or bool(fitted and fitted.unseen.voids)
        is_relearning |= self._work_for(state) is not None

        def edit(key: int, change: SetupChange) -> Experiment:
            revisions.append(self._editor.edit(key, change))
            return revisions[-1]

        def keep(verdict: Verdict) -> Verdict:
            if is_relearning or not verdicts.is_official(experiment, confidence, tolerance):
                return verdict
            return verdicts.keep(edit, experiment, knowledge, now, verdict)

        report = build_report(
            experiment.id,
            experiment.policy,
            knowledge,
            expired=expired,
            confidence=confidence,
            tolerance=experiment.definition.tolerance if tolerance is None else tolerance,
            rng=rng,
            given=verdicts.given(experiment, knowledge, confidence, tolerance),
            keep=keep,
            allocation=allocation,
        )
        report.warnings += [RELEARNING] * is_relearning
        return report, revisions[-1]


def _history(state: State) -> History:
    return build_history(state.experiment.id, state.knowledge)
