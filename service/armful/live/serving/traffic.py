"""The way of a decision and of a reward, from top to bottom: check, draw, commit, answer."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from armful.errors import ArmfulError, Conflict, Invalid, NotFound, Unavailable
from armful.live.experiments.experiment import unknown_decision
from armful.live.learning.cache import Cache, Loaded
from armful.live.learning.learner import Learner
from armful.live.learning.refitter import Refitter
from armful.live.learning.update import Updater
from armful.live.management.editor import Editor
from armful.live.runtime.clock import Clock
from armful.live.runtime.metrics import Metrics
from armful.live.runtime.threads import Threads
from armful.live.serving.check import check
from armful.live.serving.choose import Choices
from armful.live.serving.commit import Committer, Stale, Write
from armful.live.serving.requests import ChooseRequest, RewardRequest
from armful.live.serving.reward import Outcome, Rewards, Void, check_reward
from armful.live.serving.sample import Sampler
from armful.live.serving.writer import Writer
from armful.storage import experiments, ids
from armful.storage.database import Database
from armful.tuning import Tuning

T = TypeVar("T")

ATTEMPTS = 8


class Traffic:
    def __init__(
        self,
        database: Database,
        cache: Cache,
        updater: Updater,
        learner: Learner,
        refitter: Refitter,
        editor: Editor,
        threads: Threads,
        metrics: Metrics,
        clock: Clock,
        tuning: Tuning,
    ) -> None:
        self._database, self._cache, self._updater = database, cache, updater
        self._learner, self._editor, self._threads = learner, editor, threads
        self._metrics, self._pause_seconds = metrics, tuning.pause_seconds
        self._refitter, self._sampler = refitter, Sampler(tuning)
        self._active_at = 0.0
        self.writer = Writer(Committer(database, metrics, clock).commit, self._after_commit, tuning)

    async def choose(self, experiment_id: str, requests: Sequence[ChooseRequest]) -> list[Any]:
        """An answer for each request, or an error and nothing stored."""
        return await self._on_current(experiment_id, partial(self._choose, requests))

    async def _choose(self, requests: Sequence[ChooseRequest], loaded: Loaded) -> list[Any]:
        experiment, snapshot, now = loaded.experiment, loaded.snapshot, time.monotonic()
        if now > loaded.good_until:
            raise Stale
        after_pause = self._database.shared and now - loaded.used_at > self._pause_seconds

        lengths = experiment.setup.lengths.copy()
        checked = [check(experiment, snapshot, request, lengths) for request in requests]
        if lengths != experiment.setup.lengths and not any(each.refusal for each in checked):
            await self._threads.run(self._editor.fix_lengths, experiment.key, lengths)
            raise Stale
        draws = await self._sampler.draw(loaded, snapshot, checked)
        write = Write(loaded, after_pause, Choices(experiment, checked, draws))
        answers: list[Any] = await self.writer.submit(write, len(checked))
        return answers

    async def reward(self, requests: Sequence[RewardRequest | Invalid]) -> list[Outcome]:
        """An answer or an error for each request."""
        outcomes: dict[int, Outcome] = {}
        by_experiment: defaultdict[str | int, dict[int, _Addressed]] = defaultdict(dict)
        for index, request in enumerate(requests):
            if isinstance(request, Invalid):
                outcomes[index] = request
            elif request.decision_id is None:
                by_experiment[request.experiment_id or ""][index] = request, None
            elif decision := ids.parse_decision(request.decision_id):
                by_experiment[ids.experiment_of(decision)][index] = request, decision
            else:
                outcomes[index] = unknown_decision()
        for name, own in by_experiment.items():
            try:
                results = await self._on_current(name, partial(self._reward, list(own.values())))
            except NotFound as error:
                results = [error] * len(own)
            outcomes.update(zip(own, results, strict=True))
        for outcome in outcomes.values():
            self._metrics.rewarded(
                "error" if isinstance(outcome, ArmfulError) else outcome["status"]
            )
        return [outcomes[index] for index in range(len(requests))]

    async def _reward(self, requests: list["_Addressed"], loaded: Loaded) -> list[Outcome]:
        checked = [check_reward(loaded.experiment, *request) for request in requests]
        write = Write(loaded, False, Rewards(loaded.experiment, checked))
        outcomes: list[Outcome] = await self.writer.submit(write, len(checked))
        await self._learner.keep_up(loaded)
        await self._refitter.keep_up(loaded)
        return outcomes

    async def void(self, decision_id: str) -> None:
        decision = ids.parse_decision(decision_id)
        if decision is None:
            raise unknown_decision()

        def submit(loaded: Loaded) -> Awaitable[None]:
            return self.writer.submit(Write(loaded, False, Void(loaded.experiment, decision)), 1)

        await self._on_current(ids.experiment_of(decision), submit)

    def idle_for(self) -> float:
        """Seconds since a request last came, went or was being stored."""
        return min(self.writer.idle_for(), time.monotonic() - self._active_at)

    async def close(self) -> None:
        self._sampler.close()
        await self.writer.close()

    async def _on_current(self, name: str | int, action: Callable[[Loaded], Awaitable[T]]) -> T:
        """Run `action` on the experiment with this id or key, again if it proves outdated.

        Each commit checks its experiments' revisions, so an edit holds on every replica at once.
        """
        loaded = self._cache.get(name) or await self._threads.share(self._updater.load, name)
        for _ in range(ATTEMPTS):
            self._active_at = time.monotonic()
            try:
                return await action(loaded)
            except Stale:
                pass
            except (Invalid, Conflict):
                if not self._database.shared or await self._threads.share(self._is_current, loaded):
                    raise
            finally:
                self._active_at = time.monotonic()
            loaded = await self._threads.share(self._updater.load, name)
            loaded.used_at = time.monotonic()
        raise Unavailable("The experiment keeps changing. Retry shortly.")

    def _is_current(self, loaded: Loaded) -> bool:
        """A refusal may rest on a definition that another replica has changed."""
        key = loaded.experiment.key
        with self._database.reading() as connection:
            return (
                experiments.heads(connection, [key]).get(key, (0, 0))[0]
                == loaded.experiment.revision
            )

    def _after_commit(self, writes: Sequence[Write]) -> None:
        for write in writes:
            write.loaded.unlearned += write.change.size
        for loaded in {write.loaded for write in writes}:
            loaded.used_at = time.monotonic()
            # An edit may have replaced it in memory without seeing these writes.
            self._learner.notice(self._cache.get(loaded.experiment.key) or loaded)
        self._metrics.queue_depth.set(self.writer.depth)


_Addressed = tuple[RewardRequest, bytes | None]
"""A reward, and the id of its decision if it names one."""
