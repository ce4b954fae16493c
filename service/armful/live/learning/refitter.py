"""Decides when a model that is fitted from the log is fitted again, and puts the result to use.

Fits are made in two worker processes, one for short logs and one for long, so that a short one
never waits behind a long one. In each, experiments take turns. Meanwhile the old model serves.
"""

import time
from concurrent.futures import Future
from functools import cache, partial
from typing import NamedTuple

from armful.bandits.auto.evidence import GROWTH, Fit, Fitted, Sampled, refit_due
from armful.bandits.auto.sample import MAX_ROWS
from armful.live.learning.cache import Cache, Loaded
from armful.live.learning.fitter import FitJob, Fitter
from armful.live.learning.states import State
from armful.live.runtime.clock import SECOND, Clock
from armful.live.runtime.queue import WorkQueue, wait_for
from armful.live.runtime.threads import Throttle
from armful.live.runtime.workers import Progress, Worker
from armful.tuning import Tuning

SHORT_LOG = 2_000
EXACT_LOG = 500
"""Up to this many decisions, a report and a void get a fit from scratch."""
PATIENCE_SECONDS, PATIENCE_PER_ROW = 10.0, 0.001
"""Changes too few to call for a fit get one after this long."""
LAG_SHARE = 2 * GROWTH
LAG_WAIT_SECONDS = 0.25
LONG_FIT = 6
"""A fit of a long log may take this many times `Tuning.fit_seconds`."""


class _Lane(NamedTuple):
    """A process that makes fits, and the queue whose one thread is its only user."""

    queue: WorkQueue
    worker: Worker


class Refitter:
    def __init__(
        self, url: str, cache: Cache, throttle: Throttle, clock: Clock, tuning: Tuning
    ) -> None:
        self._url, self._cache, self._throttle, self._clock = url, cache, throttle, clock
        self._idle_seconds = tuning.fitter_idle_seconds
        self._short, self._long = self._lanes = [
            _Lane(WorkQueue("fits", 1), Worker(times * tuning.fit_seconds))
            for times in (1, LONG_FIT)
        ]
        self._awaited: set[int] = set()  # the experiments whose next fit a reader waits for
        self._held_up: set[Loaded] = set()

    def notice(self, loaded: Loaded) -> None:
        """Ask for a fit if one is due."""
        if loaded.experiment.policy.refits and self._is_due(loaded.state):
            self._ask(loaded)

    def lag(self) -> float:
        """The longest that any experiment has been waiting for a fit, in seconds."""
        return max(lane.queue.lag() for lane in self._lanes)

    async def look_around(self) -> None:
        """Find the fits that time, an edit or an import has made due, and end idle processes."""
        for loaded in self._cache.all():
            self.notice(loaded)
        for queue, worker in self._lanes:
            is_unused = time.monotonic() - worker.used_at > self._idle_seconds
            if worker.process and is_unused and queue.is_idle():
                queue.submit(None, worker.close)

    async def keep_up(self, loaded: Loaded) -> None:
        """After a reward, wait briefly for a fit if the model is far behind.

        That paces a script that replays data. Only one of an experiment's callers waits at a time,
        and none while other experiments are waiting, so that real traffic hardly notices.
        """
        if not loaded.experiment.policy.refits or loaded in self._held_up:
            return
        fitted, lane = loaded.state.knowledge[Fitted], self._lane_of(loaded)
        if fitted.lag <= LAG_SHARE * fitted.changes.decisions or lane.queue.waiting > 1:
            return
        self._held_up.add(loaded)
        try:
            await wait_for(self._ask(loaded, join=True), LAG_WAIT_SECONDS)
        finally:
            self._held_up.discard(loaded)

    def _is_worth_awaiting(self, state: State) -> bool:
        """Whether a report of `state` should wait for a fit."""
        if not state.experiment.policy.refits or _awaits_sample(state):
            return False
        fitted = state.knowledge[Fitted]
        is_inexact = fitted.lag > 0 or (fitted.fit.models and not fitted.fit.stamp.from_scratch)
        return self._is_due(state) or bool(_is_cheap(fitted) and is_inexact)

    async def catch_up(self, loaded: Loaded, seconds: float) -> None:
        """Wait up to `seconds` for a fit of all that has been learned."""
        if self._is_worth_awaiting(loaded.state):
            self._awaited.add(loaded.experiment.key)
            await wait_for(self._ask(loaded), seconds)

    def close(self) -> None:
        for queue, worker in self._lanes:
            queue.close()
            worker.close()

    def _is_due(self, state: State) -> bool:
        fitted, now = state.knowledge[Fitted], self._clock() / SECOND
        stamp = fitted.fit.stamp
        if _awaits_sample(state):
            return False
        if fitted.is_outdated or fitted.unseen.voids or now >= stamp.settles_at:
            return True
        patience = PATIENCE_SECONDS + PATIENCE_PER_ROW * min(stamp.seen.decisions, MAX_ROWS)
        is_overdue = fitted.lag > 0 and abs(now - stamp.at) > patience
        return is_overdue or refit_due(int(stamp.seen.decisions), int(fitted.lag))

    def _lane_of(self, loaded: Loaded) -> _Lane:
        is_short = loaded.state.knowledge[Fitted].changes.decisions <= SHORT_LOG
        return self._short if is_short else self._long

    def _ask(self, loaded: Loaded, join: bool = False) -> Future[None] | None:
        lane, key = self._lane_of(loaded), loaded.experiment.key
        return lane.queue.request(key, partial(self._fit, lane.worker, key), join)

    def _fit(self, worker: Worker, key: int) -> None:
        """Has `worker` make a fit if one is still wanted, and serves from it. Blocks."""
        if is_for_reader := key in self._awaited:
            self._awaited.discard(key)
        loaded = self._cache.get(key)
        if not (loaded and loaded.experiment.policy.refits):
            return
        with loaded.lock:
            state = loaded.state
            if not (self._is_worth_awaiting if is_for_reader else self._is_due)(state):
                return  # it was asked for during the fit before
            from_scratch = _needs_fresh_start(state.knowledge[Fitted], is_for_reader)
            job = FitJob.of(state.experiment, state.knowledge, self._clock(), from_scratch)
        fit = worker.run(_fit_in_a_worker, self._throttle.check, self._url, job)
        if current := self._cache.get(key):
            with current.lock:
                current.adopt(fit)


_fitter = cache(Fitter)
"""A worker process's one `Fitter`, which keeps the rows that it has read from fit to fit."""


def _fit_in_a_worker(progress: Progress, url: str, job: FitJob) -> Fit:
    return _fitter(url)(job)


def _awaits_sample(state: State) -> bool:
    """Whether a rebuild is about to draw the sample again. Until then the old model serves."""
    return state.knowledge[Sampled].spoilt or state.knowledge.has_traces


def _is_cheap(fitted: Fitted) -> bool:
    return fitted.changes.decisions - fitted.changes.voids <= EXACT_LOG


def _needs_fresh_start(fitted: Fitted, is_for_reader: bool) -> bool:
    """Whether to fit from scratch. Otherwise the search starts from the fit before."""
    voids = fitted.unseen.voids
    if _is_cheap(fitted):
        return is_for_reader or voids > 0
    return voids > 0 and refit_due(int(fitted.fit.stamp.seen.decisions), int(voids))
