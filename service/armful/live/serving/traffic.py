"""The way of a decision or a reward: check it, queue it, commit it, answer it."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from armful.errors import ArmfulError, Invalid, NotFound
from armful.live.experiments.experiment import unknown_decision
from armful.live.learning.cache import Catalog, Served, Stale
from armful.live.learning.learner import Learner
from armful.live.management.editor import Editor
from armful.live.runtime.clock import Clock
from armful.live.runtime.metrics import Metrics
from armful.live.runtime.threads import query
from armful.live.serving import check, choose, reward
from armful.live.serving.choose import Choosing
from armful.live.serving.requests import ChooseRequest, RewardRequest
from armful.live.serving.reward import Outcome, Rewarding, Voiding
from armful.live.serving.sample import Drawer
from armful.live.serving.transaction import Draft
from armful.live.serving.writer import Write, Writer
from armful.storage import experiments, ids
from armful.storage.database import Database

PAUSE_SECONDS = 0.25
"""After a pause this long, a replica catches up with the others before it decides."""


class Traffic:
    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        editor: Editor,
        learner: Learner,
        metrics: Metrics,
        clock: Clock,
    ) -> None:
        self._database, self._catalog, self._editor = database, catalog, editor
        self._learner, self._metrics, self._clock = learner, metrics, clock
        self._drawer = Drawer(np.random.default_rng(catalog.seed))
        self.writer = Writer(self._commit, self._after_commit)

    async def choose(self, experiment_id: str, requests: Sequence[ChooseRequest]) -> list[Any]:
        """An answer for each request, or an error and nothing stored."""

        async def action(served: Served) -> list[Any]:
            if time.monotonic() > served.good_until:
                raise Stale
            experiment = served.experiment
            lengths = experiment.setup.lengths.copy()
            prepared = [check.prepare(served, request, lengths) for request in requests]
            if lengths != experiment.setup.lengths and not any(ask.refusal for ask in prepared):
                await query(self._editor.fix_lengths, experiment.key, lengths)
                raise Stale
            await self.writer.submit(Choosing(served, len(prepared), prepared))
            return [ask.answer for ask in prepared]

        return await self._catalog.using(experiment_id, action)

    async def reward(self, requests: Sequence[RewardRequest | Invalid]) -> list[Outcome]:
        """An answer or an error for each request."""
        outcomes: dict[int, Outcome] = {}
        by_experiment: defaultdict[str | int, list[_Numbered]] = defaultdict(list)
        for index, request in enumerate(requests):
            if isinstance(request, Invalid):
                outcomes[index] = request
            elif request.decision_id is None:
                by_experiment[request.experiment_id or ""].append((index, request, None))
            elif decision := ids.parse_decision(request.decision_id):
                by_experiment[ids.experiment_of(decision)].append((index, request, decision))
            else:
                outcomes[index] = unknown_decision()
        for name, numbered in by_experiment.items():
            try:
                await self._catalog.using(name, partial(self._reward, numbered, outcomes))
            except NotFound as error:
                outcomes |= {index: error for index, _, _ in numbered}
        for outcome in outcomes.values():
            self._metrics.rewarded(
                "error" if isinstance(outcome, ArmfulError) else outcome["status"]
            )
        return [outcomes[index] for index in range(len(requests))]

    async def void(self, decision_id: str) -> None:
        decision = ids.parse_decision(decision_id)
        if decision is None:
            raise unknown_decision()
        await self._catalog.using(
            ids.experiment_of(decision),
            lambda served: self.writer.submit(Voiding(served, 1, decision)),
        )

    async def _reward(
        self, numbered: list["_Numbered"], outcomes: dict[int, Outcome], served: Served
    ) -> None:
        claims = {}
        for index, request, decision in numbered:
            try:
                claims[index] = reward.prepare(served.experiment, request, decision)
            except Invalid as error:
                outcomes[index] = error
        await self.writer.submit(Rewarding(served, len(claims), list(claims.values())))
        for index, claim in claims.items():
            assert claim.outcome is not None
            outcomes[index] = claim.outcome
        await self._learner.keep_up(served)

    def _commit(self, writes: Sequence[Write]) -> None:
        # Before the wait for the database, which is no pause in the traffic.
        views, began = {write.served for write in writes}, time.monotonic()
        with self._database.writing() as connection:
            heads = experiments.heads(connection, list({view.experiment.key for view in views}))
            stale = {view for view in views if _is_stale(view, heads, began)}
            kinds: defaultdict[type[Write], list[Any]] = defaultdict(list)
            for write in writes:
                write.error = Stale() if write.served in stale else None
                if write.error is None:
                    kinds[type(write)].append(write)
            draft = Draft(connection, self._clock())
            reward.reward(draft, kinds[Rewarding], kinds[Voiding])
            choose.decide(draft, kinds[Choosing], self._drawer)
            draft.write()
        self._metrics.committed(sum(w.size for w in writes), len(draft.new_decisions))

    def _after_commit(self, writes: Sequence[Write]) -> None:
        for write in writes:
            write.served.unlearned += write.size
        for served in {write.served for write in writes if not isinstance(write.error, Stale)}:
            served.used_at = time.monotonic()
            self._learner.notice(served.experiment.key)
        self._metrics.queue_depth.set(self.writer.depth)


_Numbered = tuple[int, RewardRequest, bytes | None]


def _is_stale(served: Served, heads: dict[int, tuple[int, int]], now: float) -> bool:
    revision, version = heads.get(served.experiment.key, (0, 0))
    paused = now - served.used_at > PAUSE_SECONDS
    return revision != served.experiment.revision or (paused and version > served.version)
