import pickle
from dataclasses import replace

import numpy as np
import pytest

from armful import limits
from armful.bandits.policies.registry import POLICIES
from armful.bandits.problem import Arm
from armful.errors import Invalid
from armful.offline.evaluation.evaluate import EvaluationRequest, evaluate
from armful.offline.logs.row import LoggedRow
from tests.support.evaluating import codes, fixed, holds, judge
from tests.support.events import problem

BY_HAND = [
    LoggedRow("0", 1, 0.8),
    LoggedRow("0", 0, 0.8),
    LoggedRow("1", 1, 0.2),
    LoggedRow("0", None, 0.5),
]


def clicks(count, rates=(0.2, 0.6), shares=(0.5, 0.5)):
    rng = np.random.default_rng(0)
    arms = rng.choice(len(rates), count, p=shares)
    return [LoggedRow(str(arm), float(rng.random() < rates[arm]), shares[arm]) for arm in arms]


def test_ips_and_snips_match_a_sum_by_hand():
    result = judge(BY_HAND)  # weights of 0.625, 0.625, 2.5 and 1
    assert result.ips.value == pytest.approx(3.125 / 4)
    assert result.snips.value == pytest.approx(3.125 / 4.75)
    assert result.effective_sample_size == pytest.approx(4.75**2 / (2 * 0.625**2 + 2.5**2 + 1))


def test_weights_are_clipped_only_on_request():
    result = judge(BY_HAND, clip=1)
    assert result.ips.value == pytest.approx(1.625 / 4)
    assert "clipped" in codes(result) - codes(judge(BY_HAND))


def test_silence_is_left_out_where_it_is_not_a_zero():
    assert judge(BY_HAND, world=problem(silence_is_zero=False)).ips.value == 3.125 / 3


def test_void_and_pending_rows_are_left_out():
    extra = [LoggedRow("1", 1, 0.2, void=True), LoggedRow("1", None, 0.2, pending=True)]
    result = judge(BY_HAND + extra)
    assert result.ips == judge(BY_HAND).ips
    assert "pending_decisions" in codes(result)


def test_clicks_that_came_before_their_neighbours_settled_do_not_raise_the_estimate():
    young = [LoggedRow("1", None, 0.5, pending=True), LoggedRow("1", 1, 0.5)] * 50
    assert judge(BY_HAND + young).ips == judge(BY_HAND).ips


def test_outcomes_among_pending_rows_count_if_zeros_are_reported_too():
    young = [
        LoggedRow("1", None, 0.5, pending=True),
        LoggedRow("1", 1, 0.5),
        LoggedRow("1", 0, 0.5),
    ]
    assert evaluate(problem(), young * 10, EvaluationRequest()).decisions == 20


def test_a_policy_chooses_among_the_candidates_of_each_row():
    rows = [LoggedRow("0", 1, 0.5, candidates=["0", "1"]), LoggedRow("2", 1, 1, candidates=["2"])]
    assert judge(rows, world=problem(3)).ips.value == pytest.approx(1)
    assert judge(rows, fixed("0"), problem(3)).ips.value == pytest.approx(1.5)


def test_rows_of_unlisted_arms_are_left_out_without_inflating_the_rest():
    world = problem([Arm("a"), Arm("", active=False)])
    result = judge([LoggedRow("a", 1, 0.5), LoggedRow("guest", 0, 0.5)] * 20, world=world)
    assert result.ips.value == pytest.approx(1)
    assert "unlisted_arms" in codes(result)


def test_estimates_are_in_value_and_ignore_a_pin_or_a_holdout():
    world = problem([Arm("0", value=2), Arm("1", value=10)], pinned=0, holdout=0.5, control=0)
    answer = evaluate(world, BY_HAND, EvaluationRequest(policies=[fixed("1")]))
    assert answer.measure == "reward_times_value"
    assert answer.results[0].snips.value == pytest.approx(10)
    assert answer.logged.value == pytest.approx(3)


def test_a_retired_arm_can_be_asked_about_and_is_otherwise_not_played():
    world = problem([Arm("0"), Arm("1", active=False)])
    assert judge(BY_HAND, fixed("1"), world).snips.value == 1
    assert judge(BY_HAND, "uniform", world).snips.value == pytest.approx(1.25 / 4.5)


def test_an_arm_with_no_clicks_is_not_given_an_empty_interval():
    result = judge([LoggedRow("0", 0, 0.5), LoggedRow("1", 0, 0.5)] * 100, fixed("0"))
    for estimate in (result.ips, result.snips, result.dr, result.replay):
        assert estimate.interval == pytest.approx((0, 1 - 0.025 ** (1 / 100)), rel=0.05)


def test_an_arm_that_was_never_logged_could_earn_anything():
    rows = [LoggedRow("0", 0, 1.0)] * 500
    half = judge(rows)
    assert "uncovered_choices" in codes(half)
    assert min(e.interval[1] for e in (half.ips, half.snips, half.dr, half.replay)) >= 0.5
    never = judge(rows, fixed("1"))
    assert (never.ips, never.snips, never.dr, never.replay) == (None,) * 4
    assert "no_overlap" in codes(never)


def test_poor_overlap_and_impossible_probabilities_are_warned_of():
    rows = clicks(1_000, shares=(0.98, 0.02))
    assert codes(judge(rows, fixed("0"))) == set()
    assert codes(judge(rows, fixed("1"))) == {"poor_overlap"}
    halved = [replace(row, probability=row.probability / 2) for row in rows]
    assert "inconsistent_probabilities" in codes(judge(halved, fixed("0")))


@pytest.mark.parametrize(("shares", "replayed"), [((0.5, 0.5), True), ((0.8, 0.2), False)])
def test_without_probabilities_only_an_even_split_can_be_replayed(shares, replayed):
    rows = [replace(row, probability=None) for row in clicks(1_000, shares=shares)]
    result = judge(rows, fixed("1"))
    assert (result.ips, result.snips, result.dr) == (None,) * 3
    assert "missing_probabilities" in codes(result)
    assert holds(result.replay, 0.6) if replayed else result.replay is None


def test_rows_without_a_probability_teach_but_are_not_weighed():
    rows = clicks(2_000)
    result = judge([replace(row, probability=None) for row in rows[:1_000]] + rows[1_000:], "ucb")
    assert holds(result.snips, 0.6)
    assert result.effective_sample_size < 600


def test_replay_follows_a_learner_and_undoes_a_skewed_log():
    result = judge(clicks(4_000, shares=(0.8, 0.2)), "thompson")
    assert abs(result.replay_steps - 800) < 4 * np.sqrt(800)
    assert holds(result.replay, 0.59)
    assert result.replay.interval[0] > 0.4


def test_replay_allows_for_the_luck_of_a_policy_that_commits_early():
    rash = judge(clicks(1_000, (0.3, 0.7)), {"name": "etc", "m": 1, "floor": 0}, seed=1)
    steady = judge(clicks(1_000, (0.3, 0.7)), fixed("1"))
    assert np.ptp(rash.replay.interval) > 2 * np.ptp(steady.replay.interval)


def test_a_policy_is_not_shown_a_reward_before_choosing_its_row():
    rows = clicks(1_000, (0.5, 0.5))
    rows = [replace(row, context={"row": str(n % 100)}) for n, row in enumerate(rows[:200])]
    result = judge(rows, {"name": "lin_greedy", "ridge": 0.001})
    assert abs(result.snips.value - 0.5) < 4 * 0.5 / np.sqrt(100)


def test_context_serves_both_the_policy_and_the_doubly_robust_model():
    rng, rows = np.random.default_rng(0), []
    for x, arm in zip(rng.normal(size=600).tolist(), rng.integers(2, size=600), strict=True):
        reward = (x if arm else -x) + rng.normal(0, 0.1)
        rows.append(LoggedRow(str(arm), reward, 0.5, context={"income": 5e4 + 1e4 * x}))
    result = judge(rows, "linucb", problem(binary=False))
    assert holds(result.dr, np.sqrt(2 / np.pi))
    assert np.ptp(result.dr.interval) < 0.8 * np.ptp(result.ips.interval)


def test_a_shared_model_scores_arms_by_their_logged_features():
    rows = [replace(row, features={"size": float(row.arm)}) for row in clicks(600, (0.1, 0.9))]
    result = judge(rows, {"name": "linucb", "shared": True})
    assert result.snips.interval[0] > 0.7
    assert "unknown_features" not in codes(result)


def test_past_the_cap_the_latest_rows_are_used_and_it_says_so(monkeypatch):
    monkeypatch.setattr(limits, "EVALUATION_ROWS", 4)
    result = judge(clicks(50) + BY_HAND)
    assert result.ips == judge(BY_HAND).ips
    assert "log_truncated" in codes(result)


def test_an_empty_log_gives_no_estimate_and_the_reason():
    result = judge([])
    assert (result.ips, codes(result)) == (None, {"no_decisions"})


@pytest.mark.parametrize("policy", [fixed("nobody"), "condorcet", "pricing"])
def test_a_policy_that_does_not_suit_is_refused(policy):
    with pytest.raises(Invalid, match="The policy"):
        judge(BY_HAND, policy)


def test_every_policy_that_earns_gives_a_finite_repeatable_answer_on_a_tiny_log():
    special = {"fixed", "continuous", "pricing", "sequential_halving"}
    names = [n for n, cls in POLICIES.items() if cls.feedback == "reward" and n not in special]
    request, told = EvaluationRequest(policies=names), []
    answer = evaluate(problem(), BY_HAND, request, told.append)
    assert pickle.loads(pickle.dumps(answer)) == evaluate(problem(), BY_HAND, request)
    assert np.diff(told).min() > -1e-9
    assert told[-1] == 1
