import numpy as np
import pytest

from armful.bandits.query import Query
from tests.support.events import chances, events, problem, taught


def remembered(memory, *batches, now):
    policy, knowledge = taught({"name": "thompson", **memory}, problem(), *batches)
    knowledge.learn(None, now)
    return policy.counts(knowledge)


def test_a_decision_counts_half_as_much_after_each_half_life():
    counts = remembered({"half_life_seconds": 10}, events([0, 1], 1.0, time=[0, 10]), now=20)
    assert counts.n[0] == pytest.approx([0.25, 0.5])


def test_a_late_reward_fades_from_the_time_of_its_decision():
    shown, other = events([0], observed=0), events([1], time=10)
    counts = remembered({"half_life_seconds": 10}, shown, other, events([0], 1.0, issued=0), now=10)
    assert (counts.n[0, 0], counts.total[0, 0]) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(("now", "left"), [(99, 1), (105, 0.5), (110, 0), (1e9, 0)])
def test_a_decision_slides_out_of_the_window(now, left):
    assert remembered({"window_seconds": 100}, events([0]), now=now).n[0, 0] == pytest.approx(left)


@pytest.mark.parametrize("memory", [{"half_life_seconds": 10}, {"window_seconds": 10}])
@pytest.mark.parametrize(
    "policy",
    [
        *({"name": name} for name in ("thompson", "ucb", "kl_ucb", "epsilon_greedy")),
        *({"name": name} for name in ("linucb", "lints", "logistic_ts")),
        {"name": "kernel_ucb", "components": 16},
    ],
    ids=lambda policy: policy["name"],
)
def test_after_60_idle_half_lives_a_policy_acts_like_its_prior(policy, memory):
    rng = np.random.default_rng(0)
    arms, context = np.arange(400) % 2, rng.normal(size=(400, 2)).tolist()
    policy, knowledge = taught(
        policy | memory, problem(), events(arms, 1.0 * arms, context=context)
    )
    request = {"context": [[0.5, -1.0]]}
    assert chances(policy, knowledge, **request)[1] > 0.9

    knowledge.learn(None, 600)
    assert chances(policy, knowledge, **request) == pytest.approx([0.5, 0.5], abs=0.04)


@pytest.mark.parametrize("memory", [{"half_life_seconds": 10}, {"window_seconds": 50}])
def test_a_linear_model_follows_a_slope_that_flips(memory):
    x = np.linspace(-1, 1, 200)
    context, arms = x[:, None].tolist(), [0] * 200
    before = events(arms, x, context=context)
    after = events(arms, -x, context=context, time=100)
    policy, knowledge = taught({"name": "linucb", **memory}, problem(), before, before, after)
    mean, _ = policy.fit(knowledge).predict(Query(1, np.arange(1), context=[[1.0]]))
    assert mean.item() == pytest.approx(-1, abs=0.02)
