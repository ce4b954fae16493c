"""Budgets, with a clock that moves. The figures for whole days are in `benchmarks.budgets`."""

from collections import Counter
from tempfile import TemporaryFile

import numpy as np
import pytest

from armful.errors import Conflict, Invalid
from armful.live import budgets
from armful.live.budgets import Terms
from armful.offline.logs.options import ReadOptions
from tests.support.in_process import InProcess
from tests.support.processes import eventually

HOUR, DAY = 3_600, 86_400
AD = {"id": "ad", "value": 2, "budget": "b"}
ONLY_THE_AD = {"candidates": ["ad"]}


@pytest.fixture
def live(sqlite_url):
    with InProcess(sqlite_url) as live:
        live.wait(16 * HOUR)  # until midnight
        yield live


def put(live, amount, id="b", **terms):
    live.service.budgets.put(id, Terms(amount=amount, **terms))


def spent(live, id="b"):
    return live.service.budgets.read(id)["spent"]


def shown(answers):
    return Counter(each["arm"] for answer in answers for each in answer.get("decisions", [answer]))


def test_rewards_are_charged_to_their_decisions_period_and_corrections_give_money_back(live):
    put(live, 100)
    id = live.create([AD], reward={"type": "real"})
    first, second, third = live.choose(id, [{}, {}, {"candidates": [{"id": "ad", "value": 5}]}])
    live.pay([first, first, third], [3, 3, 1])
    assert spent(live) == 3 * 2 + 5
    live.run(live.service.traffic.amend(first["decision_id"], 1, "A mistake"))
    live.void([third, third])
    assert spent(live) == 2
    live.wait(DAY - 1)
    live.pay([second], [4])
    assert spent(live) == 10
    [last] = live.choose(id, [{}])
    live.wait(2)
    live.pay([last], [7])
    live.void([first])
    assert spent(live) == 0


def test_a_deferred_decision_is_charged_once_it_is_confirmed(live):
    put(live, 100, charge="decision")
    decisions = live.choose(live.create([AD]), [{"deferred": True}] * 3)
    assert spent(live) == 0
    live.run(live.service.traffic.confirm([decisions[0]["decision_id"]] * 2))
    live.pay(decisions[1:2], [1])
    assert spent(live) == 4


@pytest.mark.parametrize("policy", ["thompson", "linucb", "auto", "uniform"])
@pytest.mark.parametrize("call", [{}, {"k": 2}, {"candidates": ["house", "ad"]}])
def test_one_batch_stops_at_the_end_of_a_budget(live, policy, call):
    put(live, 20, charge="decision")
    id = live.create([AD, {"id": "house", "value": 0.01}], policy=policy)
    assert shown(live.choose(id, [call] * 100))["ad"] == 10
    assert spent(live) == 20


def test_with_nothing_left_a_choose_is_refused_but_a_retry_gets_its_answer(live):
    put(live, 2)
    id, call = live.create([AD, "house"]), ONLY_THE_AD | {"idempotency_key": "one"}
    first = live.choose(id, [call])
    live.pay(first, [1])
    for other in (ONLY_THE_AD, ONLY_THE_AD | {"idempotency_key": "two"}):
        with pytest.raises(Conflict, match="out of budget"):
            live.choose(id, [other])
    assert live.choose(id, [call]) == first
    slates = live.choose(id, [ONLY_THE_AD | {"k": 2, "subject": "ann"}, {"k": 2}])
    assert [len(slate["decisions"]) for slate in slates] == [0, 1]
    live.wait(DAY)
    assert shown(live.choose(id, [ONLY_THE_AD])) == {"ad": 1}


def test_a_pin_gives_way_to_the_budget(live):
    put(live, 6, charge="decision")
    id = live.create([AD, "x", "y"], pinned_arm="ad")
    slates = live.choose(id, [{"k": 2}] * 5)
    assert [len(slate["decisions"]) for slate in slates] == [1, 1, 1, 2, 2]
    assert shown(slates)["ad"] == 3


def test_a_change_in_mid_period_keeps_what_was_spent_and_a_deletion_stops_the_arm(live):
    put(live, 10, charge="decision")
    id = live.create([AD, "house"])
    live.choose(id, [ONLY_THE_AD] * 5)
    live.wait(12 * HOUR)
    put(live, 14, charge="decision", timezone="America/New_York")
    assert shown(live.choose(id, [{"k": 2}] * 5))["ad"] == 2
    live.wait(16 * HOUR)
    assert spent(live) == 14
    live.wait(HOUR)  # midnight in New York
    decisions = live.choose(id, [ONLY_THE_AD])
    assert spent(live) == 2

    live.service.budgets.delete("b")
    assert shown(live.choose(id, [{}] * 20)) == {"house": 20}
    put(live, 10, charge="decision")
    live.void(decisions)
    assert spent(live) == 0


def test_replicas_and_experiments_share_a_budget_through_restarts(postgres_url, monkeypatch):
    monkeypatch.setattr(budgets, "LONG_JOURNAL", 3)
    with InProcess(postgres_url) as one:
        put(one, 40, charge="decision")
        ids = [one.create([AD]), one.create([AD])]
        for turn in range(2):
            with InProcess(postgres_url) as other:
                for live in (one, other) * 2:
                    live.choose(ids[turn], [{}] * 2)
                    live.service.budgets.tidy()
                assert spent(one) == spent(other) == 16 * (turn + 1)
        assert shown(one.choose(ids[0], [{"k": 1}] * 9)) == {"ad": 4}


def test_only_live_traffic_moves_money(sqlite_url):
    with InProcess(sqlite_url, retention_days=0.01) as live:
        put(live, 100, period_seconds=7 * DAY)
        id, service = live.create([AD], reward={"window_seconds": 60}), live.service
        live.pay(live.choose(id, [{"subject": "ann"}, {}]), [1, 1])
        with TemporaryFile("w+") as file:
            print("arm,reward\nad,1", file=file, flush=True)
            service.importer.run(service.reader.experiment(id), file.buffer, ReadOptions(), None)
        erasure = service.eraser.request("ann")
        eventually(lambda: service.eraser.work() or service.eraser.read(erasure)["state"] == "done")
        live.patch(id, policy="linucb")
        live.wait(HOUR)
        service.housekeeper.tidy()
        assert service.reader.experiment(id).pruned_before
        service.editor.delete(id)
        assert spent(live) == 4


@pytest.mark.parametrize(("holdout", "held"), [(0, 0), (0.25, 10), (1, 40)])
def test_each_side_has_its_share_and_nothing_is_kept_for_an_empty_side(live, holdout, held):
    put(live, 80, charge="decision")
    id = live.create([AD, "next", "house"], holdout=holdout)
    answers = live.choose(id, [{"baseline": ["ad", "next"]}] * 400)
    assert shown(each for each in answers if each["held_out"])["ad"] == held
    assert shown(each for each in answers if each["held_out"])["house"] == 0
    assert spent(live) == 80


@pytest.mark.slow
def test_sides_that_spend_the_same_budget_at_different_hours_are_level(live):
    put(live, 800, charge="decision")
    id = live.create([AD, "house"], holdout=0.5, reward={"window_seconds": 60})
    call = {"k": 1, "baseline": ["ad", "house"]}
    for _ in range(12):
        assert live.report(id).lift_verdict.state == "collecting"
        slates = live.choose(id, [call] * 200)
        live.reward({"decision_id": d["decision_id"]} for s in slates for d in s["decisions"])
        live.wait(2 * HOUR)
    live.wait(HOUR)
    lift = live.report(id).lift
    assert lift.interval[0] < 0 < lift.interval[1]
    assert abs(lift.relative) < 0.05


def test_calls_that_get_nothing_count_against_their_side(live):
    """Both earn 80 in all, the holdout from 40 decisions and the policy from 80."""
    put(live, 160, charge="decision")
    id = live.create(["ad"], holdout=0.5, holdout_by="subject", reward={"window_seconds": 60})
    offer = {"k": 1, "baseline": ["ad"]}
    held = {
        live.choose(id, [{"subject": name, "deferred": True}])[0]["held_out"]: name
        for name in "abcdefghijklmnop"
    }
    calls = [
        offer | {"subject": held[side], "candidates": [AD | {"value": 1 + side}]}
        for side in (False, True)
    ]
    slates = live.choose(id, calls * 100)
    live.reward({"decision_id": d["decision_id"]} for s in slates for d in s["decisions"])
    live.wait(DAY + HOUR)
    lift = live.report(id).lift
    assert (lift.policy_mean, lift.holdout_mean) == pytest.approx((1, 1), abs=0.05)


@pytest.mark.parametrize("call", [{"baseline": ["ad", "x"]}, {"k": 2, "baseline": ["ad", "x"]}])
def test_logged_chances_are_the_ones_drawn_with_and_values_stay_true(live, call):
    put(live, 1e6, charge="decision")
    id = live.create([AD, "x", "y"], holdout=0.3, policy="uniform")
    costly = {"k": 1, "candidates": [AD | {"value": 2e4}], "baseline": []}  # on neither side
    live.choose(id, [costly] * 10)
    answers = live.choose(id, [call] * 1_000)
    firsts = [answer.get("decisions", [answer])[0] for answer in answers]
    assert {each["value"] for each in firsts if each["arm"] == "ad"} == {2}
    for arm in ("ad", "x", "y"):
        weights = np.array([(each["arm"] == arm) / each["probability"] for each in firsts])
        assert weights.mean() == pytest.approx(1, abs=4 * weights.std() / len(weights) ** 0.5)
    served = shown(each for each in firsts if not each["held_out"])
    assert served["ad"] < 0.8 * served["x"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"sticky": True}, "sticky"),
        ({"policy": "ab_test"}, "measure"),
        ({"policy": "top_two"}, "measure"),
        ({"period_seconds": HOUR, "policy": "uniform"}, "period"),
        ({"traffic": 0.5, "control": "ad"}, "not logged"),
    ],
)
def test_what_cannot_keep_a_budget_is_refused_with_the_reason(live, settings, reason):
    put(live, 10)
    with pytest.raises(Invalid, match=reason):
        live.create([AD, "house"], **settings)
    with pytest.raises(Invalid):
        live.choose(live.create(["ad", "x"], **settings), [{"subject": "s", "candidates": [AD]}])


@pytest.mark.parametrize("pinned_arm", [None, "ad"])
def test_an_arm_whose_budget_is_spent_is_reported_with_no_traffic(live, pinned_arm):
    put(live, 10, charge="decision")
    id = live.create([AD | {"value": 5}, "x", "y"], pinned_arm=pinned_arm)
    assert live.report(id).arms[0].allocation > 0.3
    while spent(live) < 10:
        live.choose(id, [{}])
        live.wait(HOUR / 10)
    shares = [arm.allocation for arm in live.report(id).arms]
    assert shares[0] == 0 and sum(shares) == pytest.approx(1)
