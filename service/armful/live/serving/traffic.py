"""The way of each write, from top to bottom: check, look up, draw, commit, answer."""

import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from armful.errors import ArmfulError, Conflict, Invalid, NotFound, Unavailable
from armful.live.budgets import Budgets
from armful.live.experiments.experiment import Experiment, unknown_decision
from armful.live.learning.cache import Cache, Loaded
from armful.live.learning.learner import Learner
from armful.live.learning.refitter import Refitter
from armful.live.learning.update import Updater
from armful.live.management.editor import Editor
from armful.live.runtime.clock import Clock
from armful.live.runtime.metrics import Metrics
from armful.live.runtime.threads import Threads
from armful.live.serving.alias import Alias
from armful.live.serving.check import CheckedRequest, check_all
from armful.live.serving.choose import Choices, Lookup
from armful.live.serving.events import MetricEvents
from armful.live.serving.funding import funded, unfilled
from armful.live.serving.requests import ChooseRequest, EventRequest, RewardRequest
from armful.live.serving.sample import Sampler
from armful.live.serving.updates import (
    Amendment,
    Confirmations,
    Result,
    Rewards,
    Void,
    check_reward,
    rows_for,
)
from armful.live.serving.values import reward_value, within_bounds
from armful.live.serving.writer import COMMIT_ITEMS, Batcher, Committer, Stale, Update, Write
from armful.storage import experiments, ids
from armful.storage.database import Database
from armful.tuning import Tuning

T = TypeVar("T")

ATTEMPTS = 8
MOST_MET = 30_000
"""How many sticky subjects are remembered as likely to have a decision."""

_asks_why = attrgetter("explain")


class Dispatcher:
    """Takes every call that writes to the log. Its methods run in the event loop."""

    def __init__(
        self,
        database: Database,
        cache: Cache,
        updater: Updater,
        learner: Learner,
        refitter: Refitter,
        editor: Editor,
        budgets: Budgets,
        threads: Threads,
        metrics: Metrics,
        clock: Clock,
        tuning: Tuning,
    ) -> None:
        self._database, self._cache, self._updater = database, cache, updater
        self._learner, self._editor, self._threads = learner, editor, threads
        self._metrics, self._pause_seconds = metrics, tuning.pause_seconds
        self._refitter, self._sampler = refitter, Sampler(tuning)
        self._budgets, self._clock, self._active_at = budgets, clock, 0.0
        committer = Committer(database, cache, budgets, metrics, clock)
        self.writer = Batcher("writer", committer.commit, self._after_commit, tuning)
        self._reader = Batcher("reader", committer.look_up, _note_use, tuning)
        self._met: set[int] = set()

    async def choose(self, experiment_id: str, requests: Sequence[ChooseRequest]) -> list[Any]:
        """An answer for each request, or an error and nothing stored."""
        return await self._on_current(experiment_id, partial(self._choose, requests))

    async def _choose(self, requests: Sequence[ChooseRequest], loaded: Loaded) -> list[Any]:
        experiment, snapshot, now = loaded.experiment, loaded.snapshot, time.monotonic()
        if now > loaded.good_until:
            raise Stale
        after_pause = self._database.shared and now - loaded.used_at > self._pause_seconds

        lengths, came_at = experiment.setup.lengths.copy(), self._clock()
        checked = check_all(experiment, snapshot, requests, lengths, came_at)
        if lengths != experiment.setup.lengths and not any(each.refusal for each in checked):
            await self._threads.run(self._editor.fix_lengths, experiment.key, lengths)
            raise Stale
        checked = await funded(self._budgets, self._threads, experiment, checked)
        known: dict[int, Any] = {}
        rest, answers = checked, []
        if likely := self._worth_looking_up(experiment, checked):
            lookup = Write(Lookup(experiment, checked, likely), loaded, after_pause)
            known = await self._reader.submit(lookup, len(likely))
            rest = [each for at, each in enumerate(checked) if at not in known]
        explanations: dict[int, Any] = {}
        if any(map(_asks_why, requests)):
            explanations = await self._sampler.explain(loaded, snapshot, checked)
        if rest:
            draws = await self._sampler.draw(loaded, snapshot, rest)
            size = sum(map(len, draws)) or 1
            choices = Choices(experiment, unfilled(rest, draws), draws, snapshot.barred, size)
            answers = await self.writer.submit(Write(choices, loaded, after_pause), size)
        for index in known:  # in rising order
            answers.insert(index, known[index])
        for index in explanations:
            answers[index]["explanation"] = explanations[index]
        return answers

    def _worth_looking_up(self, experiment: Experiment, requests: list[CheckedRequest]) -> set[int]:
        """The indices of those that are not enrolled, or whose subject was here lately.

        It is only a guess, which spares newcomers a look-up. A returning subject with an
        idempotency key goes straight to the commit, since their answer has to be stored.
        """
        likely = set()
        if experiment.leaves_some_out:
            likely = {at for at, each in enumerate(requests) if not each.is_enrolled}
        if experiment.definition.sticky or experiment.lists_prices:
            if len(self._met) > MOST_MET:
                self._met.clear()
            for at, each in enumerate(requests):
                if each.subject and each.receipt is None and at not in likely:
                    if (mark := hash(each.subject)) in self._met:
                        likely.add(at)
                    self._met.add(mark)
        return likely

    async def reward(self, requests: Sequence[RewardRequest | Invalid]) -> list[Result]:
        """An answer or an error for each request."""
        items, results = list(map(_addressed, requests)), list[Result]()
        # Those that may need a search of the log take several commits, in turns with other calls.
        heaviest = max((rows_for(r) for r in requests if not isinstance(r, Invalid)), default=1)
        step = COMMIT_ITEMS // heaviest
        for start in range(0, len(items), step):
            results += await self._by_experiment(items[start : start + step], self._reward)
        for result in results:
            self._metrics.rewarded("error" if isinstance(result, ArmfulError) else result["status"])
        return results

    async def _reward(self, requests: list["_Reward"], loaded: Loaded) -> list[Result]:
        now = self._clock()
        checked = [check_reward(loaded.experiment, *request, now) for request in requests]
        results: list[Result] = await self._submit(Rewards(loaded.experiment, checked), loaded)
        await self._keep_up(loaded)
        return results

    async def confirm(self, decision_ids: Sequence[str]) -> list[Result]:
        def submit(decisions: list[bytes], loaded: Loaded) -> Awaitable[list[Result]]:
            return self._submit(Confirmations(loaded.experiment, decisions), loaded)

        parsed = map(ids.parse_decision, decision_ids)
        items = [(ids.experiment_of(id), id) if id else unknown_decision() for id in parsed]
        return await self._by_experiment(items, submit)

    async def record_events(self, requests: Sequence[EventRequest | Invalid]) -> list[Result]:
        """An answer or an error for each event. Those that reach many rows take several commits."""
        came_at, results = time.monotonic(), list[Result]()
        while len(results) < len(requests):
            results += await self._record_first(MetricEvents(requests[len(results) :], came_at))
        return results

    async def _record_first(self, events: MetricEvents) -> list[Result]:
        results: list[Result] = await self._submit(events)
        answers = [result for result in results if isinstance(result, dict)]
        reached = Counter(each["experiment_id"] for one in answers for each in one["experiments"])
        for id, count in reached.items():
            if loaded := self._cache.get(id):
                loaded.unlearned, loaded.used_at = loaded.unlearned + count, time.monotonic()
                self._learner.notice(loaded, is_outcome=True)
                await self._keep_up(loaded)
        return results

    async def alias(self, subject: str, previous: str) -> dict[str, Any]:
        answer: dict[str, Any] = await self._submit(Alias(subject, previous))
        return answer

    async def void(self, decision_id: str, reason: str | None = None) -> None:
        await self._correct(decision_id, lambda experiment, id: Void(experiment, id, reason))

    async def amend(self, decision_id: str, reward: float | None, reason: str) -> None:
        def amendment(experiment: Experiment, id: bytes) -> Amendment:
            if reward is not None:
                within_bounds(experiment, reward_value(experiment, reward, None))
            return Amendment(experiment, id, reward, reason)

        await self._correct(decision_id, amendment)

    async def _correct(
        self, decision_id: str, correction: Callable[[Experiment, bytes], Void | Amendment]
    ) -> None:
        decision = ids.parse_decision(decision_id)
        if decision is None:
            raise unknown_decision()

        async def submit(loaded: Loaded) -> None:
            made_at = await self._submit(correction(loaded.experiment, decision), loaded)
            if loaded.experiment.verdict_rests_on(made_at):
                await self._threads.run(self._editor.doubt_verdict, loaded.experiment.key)

        await self._on_current(ids.experiment_of(decision), submit)

    def _submit(
        self, change: Update | MetricEvents | Alias, loaded: Loaded | None = None
    ) -> Awaitable[Any]:
        return self.writer.submit(Write(change, loaded), change.size)

    async def _keep_up(self, loaded: Loaded) -> None:
        await self._learner.keep_up(loaded)
        await self._refitter.keep_up(loaded)

    async def _by_experiment(
        self,
        items: Sequence[tuple[str | int, T] | ArmfulError],
        action: Callable[[list[T], Loaded], Awaitable[list[Result]]],
    ) -> list[Result]:
        """Run `action` once for each experiment that the items name, and keep their order."""
        results: dict[int, Result] = {}
        groups: defaultdict[str | int, dict[int, T]] = defaultdict(dict)
        for index, item in enumerate(items):
            if isinstance(item, ArmfulError):
                results[index] = item
            else:
                groups[item[0]][index] = item[1]
        ids_named = [name for name in groups if isinstance(name, str)]
        # An experiment that is named both by its id and by a decision's key must be one group.
        for id in ids_named if len(ids_named) < len(groups) else ():
            with suppress(NotFound):
                key = (await self._threads.share(self._updater.load, id)).experiment.key
                if key in groups:
                    groups[key] = dict(sorted((groups[key] | groups.pop(id)).items()))
        for name, own in groups.items():
            try:
                answers = await self._on_current(name, partial(action, list(own.values())))
            except NotFound as error:
                answers = [error] * len(own)
            results.update(zip(own, answers, strict=True))
        return [results[index] for index in range(len(items))]

    def idle_for(self) -> float:
        """Seconds since a request last came, went or was being stored."""
        waits = (each.idle_for() for each in (self.writer, self._reader))
        return min(*waits, time.monotonic() - self._active_at)

    def watch(self) -> None:
        """Call now and then, so that nobody is left waiting on a database that has gone silent."""
        self.writer.watch()
        self._reader.watch()

    async def close(self) -> None:
        self._sampler.close()
        await self._reader.close()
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
        """Whether its revision is the stored one. If not, a refusal may be out of date."""
        key = loaded.experiment.key
        with self._database.reading() as connection:
            revision, _ = experiments.heads(connection, [key]).get(key, (0, 0))
        return revision == loaded.experiment.revision

    def _after_commit(self, writes: Sequence[Write]) -> None:
        for write in writes:
            if write.loaded:
                write.loaded.unlearned += write.change.size
        rewarded = {write.loaded for write in writes if not isinstance(write.change, Choices)}
        for loaded in _note_use(writes):
            # An edit may have replaced it in memory without seeing these writes.
            current = self._cache.get(loaded.experiment.key) or loaded
            self._learner.notice(current, is_outcome=loaded in rewarded)
        self._metrics.queue_depth.set(self.writer.depth)


def _note_use(writes: Sequence[Write]) -> set[Loaded]:
    used = {write.loaded for write in writes if write.loaded}
    for loaded in used:
        loaded.used_at = time.monotonic()
    return used


_Reward = tuple[RewardRequest, bytes | None]
"""A reward, and the id of its decision if it names one."""


def _addressed(request: RewardRequest | Invalid) -> tuple[str | int, _Reward] | ArmfulError:
    if isinstance(request, Invalid):
        return request
    if request.decision_id is None:
        return request.experiment_id or "", (request, None)
    decision = ids.parse_decision(request.decision_id)
    return (ids.experiment_of(decision), (request, decision)) if decision else unknown_decision()
