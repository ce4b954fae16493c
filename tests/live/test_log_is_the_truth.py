"""After any history, the report is a plain recount of the log and the state a rebuild from it."""

import asyncio
import random
from collections import defaultdict
from contextlib import closing, suppress

import numpy as np
import pytest

from armful.bandits.query import Query
from armful.bandits.snapshot import Snapshot
from armful.errors import Conflict, Invalid
from armful.live.experiments.arms import ArmSpec
from armful.live.experiments.definition import Definition
from armful.live.experiments.patches import ArmPatch, ExperimentPatch
from armful.live.learning.carry_over import relearn
from armful.live.runtime.clock import SECOND, rfc3339
from armful.live.service import running
from armful.live.serving.requests import ChooseRequest, RankRequest, RewardRequest
from armful.storage.opening import open_for_serving
from tests.support.results import assert_same_sums

WINDOW = 1000
SETUPS = [
    {},
    {"policy": "linucb", "sticky": True, "sticky_seconds": 300, "holdout": 0.2},
    {"sticky": True, "holdout": 0.2, "reward": {"type": "real", "aggregate": "sum"}},
    {"policy": "lints", "reward": {"type": "real", "aggregate": "sum", "missing": "ignore"}},
    {"policy": {"name": "ucb", "half_life_seconds": 700}, "reward": {"aggregate": "last"}},
    {"policy": {"name": "linucb", "window_seconds": 2000}, "reward": {"aggregate": "max"}},
]
PROBES = [{"age": 30, "country": "FR"}, {"country": "DE"}, {"age": 60, "country": "US"}]


class History:
    """Random calls, and what a bookkeeper with a notebook would make of their answers."""

    def __init__(self, seed, setup):
        self.random, self.now = random.Random(seed), 1_800_000_000 * SECOND
        reward = setup.get("reward", {}) | {"window_seconds": WINDOW}
        setup = setup | {"position_weights": [1, 1]}  # so that a mean is a plain one
        self.definition = Definition(**setup | {"id": "x", "arms": ["a", "b"], "reward": reward})
        self.arms, self.repeatable = ["a", "b"], []
        self.expiries, self.counted, self.voided = {}, {}, set()
        self.drawn = {}  # for each decision, the one under which its rewards count

    async def live(self, service, steps):
        self.service = service
        service.editor.create(self.definition)
        moves = [self.choose] * 4 + [self.reward] * 5 + [self.retry, self.wait] * 2
        moves += [self.void, self.change_arms, self.check_report]
        for _ in range(steps):
            with suppress(Conflict, Invalid):  # such as when every candidate is retired
                await self.random.choice(moves)()

    async def choose(self):
        requests = [self._choose_request() for _ in range(self.random.randint(1, 6))]
        answers = await self.service.traffic.choose("x", requests)
        for request, answer in zip(requests, answers, strict=True):
            for decision in answer.get("decisions", [answer]):
                id = decision["decision_id"]
                self.expiries.setdefault(id, self.now + WINDOW * SECOND)
                self.drawn[id] = decision.get("stands_in_for", id)
            if request.idempotency_key:
                self.repeatable.append((request, answer))

    async def reward(self):
        ids = self.random.choices(list(self.expiries)[-40:], k=4) if self.expiries else []
        rules = self.definition.reward
        values = [0, 1] if rules.type == "binary" else [-20, 0, 0.5, 3, 20]
        requests = [
            RewardRequest(
                decision_id=id, reward=self.random.choice(values), idempotency_key=self._key()
            )
            for id in ids
        ]
        answers = await self.service.traffic.reward(requests)
        combine = {
            "first": lambda a, _: a,
            "last": lambda _, b: b,
            "max": max,
            "sum": float.__add__,
        }
        for id, request, answer in zip(map(self.drawn.get, ids), requests, answers, strict=True):
            if id not in self.voided and self.now <= self.expiries[id]:
                before, value = self.counted.get(id), request.reward
                self.counted[id] = (
                    value if before is None else combine[rules.aggregate](before, value)
                )
            assert answer["reward"] == self.counted.get(id)
            if request.idempotency_key:
                self.repeatable.append((request, answer | {"status": "duplicate"}))

    async def retry(self):
        if self.repeatable:
            request, answer = self.random.choice(self.repeatable)
            if isinstance(request, RewardRequest):
                assert await self.service.traffic.reward([request]) == [answer]
            else:
                assert await self.service.traffic.choose("x", [request]) == [answer]

    async def void(self):
        if self.expiries:
            id = self.random.choice(list(self.expiries))
            await self.service.traffic.void(id)
            self.voided |= {id, self.drawn[id]}
            self.counted.pop(self.drawn[id], None)

    async def wait(self):
        self.now += int(WINDOW * SECOND * self.random.choice([1e-4, 0.01, 0.1, 0.33, 0.99, 1]))

    async def change_arms(self):
        editor, arm = self.service.editor, self.random.choice(self.arms)
        match self.random.randrange(4):
            case 0:
                self.arms.append(f"arm-{len(self.arms)}")
                editor.add_arm("x", ArmSpec(id=self.arms[-1]))
            case 1:
                editor.patch("x", ExperimentPatch(pinned_arm=self.random.choice([arm, None, None])))
            case _:
                patch = ArmPatch(active=self.random.random() < 0.7, value=self.random.randint(1, 3))
                editor.patch_arm("x", arm, patch)

    async def check_report(self):
        rows = self.service.reader.decisions("x", None, 10_000, newest_first=False)["items"]
        assert [row["decision_id"] for row in rows if row["void"]] == sorted(self.voided)
        assert {r["decision_id"]: r["reward"] for r in rows} == dict.fromkeys(
            self.expiries
        ) | self.counted
        by_arm = defaultdict(list)
        for row in rows:
            if not row["void"] and "stands_in_for" not in row:
                by_arm[row["arm"]].append(row)
        report = await self.service.reporter.report("x", 0.95, None)
        assert report.decisions == sum(map(len, by_arm.values()))
        for arm in report.arms:
            own = by_arm[arm.id]
            rewards = [row["reward"] for row in own if row["reward"] is not None]
            pending = sum(r["reward"] is None and r["expires_at"] >= rfc3339(self.now) for r in own)
            assert (arm.decisions, arm.rewarded, arm.pending) == (len(own), len(rewards), pending)
            assert arm.reward_sum == pytest.approx(sum(rewards))
            outcomes = len(own if self.definition.reward.missing == "zero" else rewards)
            if outcomes and not pending:
                assert arm.mean == pytest.approx(sum(rewards) / outcomes)

    def check_state(self):
        database = self.service.database
        learned = self.service.updater.current(1)
        experiment, rebuilt = learned.experiment, learned.experiment.knowledge(None)
        rebuilt.restore(relearn(lambda _: None, database, experiment, None, self.now, False).arrays)
        # Clusters keep the value that each arm had at its first reward, and values change here.
        assert_same_sums(learned.knowledge, rebuilt, leaving_out=("linear.", "clusters."))
        if experiment.policy.contextual:
            ours, theirs = (_scores(experiment, known) for known in (learned.knowledge, rebuilt))
            np.testing.assert_allclose(ours, theirs, atol=1e-6)

    def _choose_request(self):
        pick, two = self.random.choice, self.random.sample(self.arms, 2)
        context = {"age": pick([None, 18, 25, 41, 77]), "country": pick(["FR", "DE", "US"])}
        fields = {
            "subject": pick([None, f"user-{self.random.randrange(20)}"]),
            "context": pick([None, context, context]),
            "candidates": pick([None, [pick([arm, {"id": arm, "value": 2.5}]) for arm in two]]),
            "idempotency_key": self._key(),
        }
        return RankRequest(k=2, **fields) if self.random.random() < 0.1 else ChooseRequest(**fields)

    def _key(self):
        return self.random.choice([None, self.random.randbytes(8).hex()])


def _scores(experiment, knowledge):
    plan = Snapshot(experiment.policy, knowledge, np.random.default_rng(0)).plan
    return plan.score(Query(len(PROBES), np.arange(experiment.problem.size), context=PROBES))


@pytest.mark.parametrize(
    ("database_url", "seed"),
    [(("sqlite", "postgres")[seed % 2], seed) for seed in range(6)],
    indirect=["database_url"],
)
def test_the_report_and_the_state_follow_from_the_log(database_url, seed):
    history = History(seed, SETUPS[seed % len(SETUPS)])

    async def one_life(steps):
        with closing(open_for_serving(database_url)) as database:
            async with running(database, clock=lambda: history.now) as service:
                await history.live(service, steps)
                if not steps:
                    await history.check_report()
                    history.check_state()

    for steps in (60, 5, 60, 0, 60, 0):
        asyncio.run(one_life(steps))
    assert min(len(history.counted), len(history.voided), len(history.repeatable)) > 3
