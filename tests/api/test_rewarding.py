from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.processes import eventually
from tests.support.server import ok


def test_clicks_alone_give_the_true_rate_once_the_window_has_closed(api):
    id = api.create(["only"], reward={"window_seconds": 1.5})
    decisions = api.choose_many(id, 100)
    assert {result["status"] for result in api.reward_many((d, 1) for d in decisions[:5])} == {
        "applied"
    }
    arm = eventually(lambda: (arm := api.arms(id)["only"])["pending"] == 0 and arm)
    assert (arm["decisions"], arm["rewarded"], arm["mean"]) == (100, 5, 0.05)

    assert api.reward(decisions[-1]) == {
        "decision_id": decisions[-1]["decision_id"],
        "status": "late",
        "reward": None,
    }
    assert api.arms(id)["only"]["reward_sum"] == 5
    assert [event["status"] for event in api.log(id)[-1]["reward_events"]] == ["late"]


def test_under_ignore_silence_is_left_out_of_the_mean(api):
    id = api.create(["only"], reward={"missing": "ignore", "type": "real"})
    api.reward_many(zip(api.choose_many(id, 10), [2, 4], strict=False))
    arm = api.arms(id)["only"]
    assert (arm["rewarded"], arm["pending"], arm["mean"]) == (2, 8, 3)


@pytest.mark.parametrize(
    ("aggregate", "statuses", "counted"),
    [
        ("first", ["applied", "duplicate", "duplicate"], 2),
        ("last", ["applied"] * 3, 3),
        ("max", ["applied"] * 3, 7),
        ("sum", ["applied"] * 3, 12),
    ],
)
def test_several_rewards_combine_as_the_experiment_says(api, aggregate, statuses, counted):
    id = api.create(["only"], reward={"type": "real", "aggregate": aggregate})
    decision = api.choose(id)
    answers = [api.reward(decision, value) for value in (2, 7, 3)]
    assert [answer["status"] for answer in answers] == statuses
    logged = ok(api.get(f"/decisions/{decision['decision_id']}"))
    assert [event["reward"] for event in logged["reward_events"]] == [2, 7, 3]
    arm = api.arms(id)["only"]
    assert answers[-1]["reward"] == logged["reward"] == arm["reward_sum"] == counted
    assert arm["rewarded"] == 1


def test_a_purchase_its_retry_and_its_refund_cancel_out(api):
    id = api.create(["only"], reward={"type": "real", "aggregate": "sum", "min": 0})
    decision = api.choose(id)
    steps = [(1, "click"), (20, "buy"), (20, "buy"), (-20, "refund")]
    answers = [api.reward(decision, value, idempotency_key=key) for value, key in steps]
    assert [(a["status"], a["reward"]) for a in answers] == [
        ("applied", 1),
        ("applied", 21),
        ("duplicate", 21),
        ("applied", 1),
    ]
    for value in (0.1, 0.2, -1.3):
        total = api.reward(decision, value)["reward"]
    assert total == 0
    overdrawn = api.post("/reward", json={"decision_id": decision["decision_id"], "reward": -1})
    assert "below `reward.min`" in overdrawn.json()["detail"]
    assert api.arms(id)["only"]["reward_sum"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("aggregate", ["first", "sum"])
def test_twenty_identical_rewards_sent_at_once_to_two_replicas_count_once(replicas, aggregate):
    id = replicas[0].create(["only"], reward={"type": "real", "aggregate": aggregate})
    with ThreadPoolExecutor(20) as pool:
        for n, decision in enumerate(replicas[0].choose_many(id, 10)):
            key = {"idempotency_key": n} if aggregate == "sum" else {}
            calls = [pool.submit(api.reward, decision, 5, **key) for api in replicas * 10]
            assert sorted(call.result()["status"] for call in calls) == [
                "applied",
                *["duplicate"] * 19,
            ]
    assert [api.arms(id)["only"]["reward_sum"] for api in replicas] == [50, 50]


def test_terms_sent_at_once_to_two_replicas_all_count(replicas):
    id = replicas[0].create(["only"], reward={"type": "real", "aggregate": "sum"})
    decision = replicas[0].choose(id)
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda api: api.reward(decision, 1), replicas * 50))
    assert replicas[1].arms(id)["only"]["reward_sum"] == 100


def test_voids_that_race_a_reward_and_each_other_take_a_decision_back_once(replicas):
    id = replicas[0].create(["only"])
    _, *bots = replicas[0].choose_many(id, 41)
    with ThreadPoolExecutor(2) as pool:
        for bot in bots:
            path = f"/decisions/{bot['decision_id']}/void"
            calls = [pool.submit(api.post, path) for api in replicas]
            replicas[0].reward(bot)
            assert all(ok(call.result())["void"] for call in calls)
    arm = replicas[1].arms(id)["only"]
    assert (arm["decisions"], arm["rewarded"], arm["reward_sum"]) == (1, 0, 0)


def test_a_reward_by_subject_goes_to_its_latest_decision(api):
    id = api.create()
    api.choose(id, subject=42)
    latest = api.choose(id, subject="42", idempotency_key="k")
    body = {"experiment_id": id, "subject": 42, "idempotency_key": "k"}
    answer = {"decision_id": latest["decision_id"], "status": "applied", "reward": 1}
    assert ok(api.post("/reward", json=body)) == answer
    api.choose(id, subject=42)
    assert ok(api.post("/reward", json=body)) == answer | {"status": "duplicate"}
    stranger = api.post("/reward", json={"experiment_id": id, "subject": "stranger"})
    assert (stranger.status_code, stranger.json()["code"]) == (404, "unknown_subject")


def test_a_bad_item_in_a_batch_does_not_stop_the_others(api):
    first, second = (api.choose(api.create())["decision_id"] for _ in "12")
    forged = first[:-4] + ("0000" if first[-4:] != "0000" else "1111")
    rewards = [
        {"decision_id": first, "reward": 19.99},
        {"decision_id": second, "reward": True},
        {"decision_id": forged},
        {"decision_id": first, "rewrad": 1},
        {"experiment_id": "nope", "subject": "u"},
        "junk",
        {"decision_id": first},
        {"decision_id": first},
    ]
    results = ok(api.post("/reward/batch", json={"rewards": rewards}))["results"]
    statuses = ["error", "applied", "error", "error", "error", "error", "applied", "duplicate"]
    assert [result["status"] for result in results] == statuses
    assert "binary" in results[0]["detail"]
    assert "`rewrad`" in results[3]["detail"]


def test_a_voided_decision_leaves_the_counts_as_if_it_had_never_been(api):
    id = api.create(["only"])
    api.reward_many(zip(api.choose_many(id, 10), [1, 0, 0], strict=False))
    before = api.report(id)["arms"]
    bots = api.choose_many(id, 3)
    api.reward(bots[0])
    for bot in bots * 2:
        assert ok(api.post(f"/decisions/{bot['decision_id']}/void"))["void"] is True
    assert api.reward(bots[1])["status"] == "void"
    assert api.report(id)["arms"] == before
    assert [row["void"] for row in api.log(id)] == [False] * 10 + [True] * 3


def test_dollars_and_cents_give_the_same_allocation(one_api):
    shares = []
    for unit in (1, 100):
        id = one_api.create(reward={"type": "real"})
        for arm, amounts in (("a", [0, 0, 25, 0, 12]), ("b", [0, 9, 0, 0, 0, 14])):
            decisions = one_api.choose_many(id, len(amounts), candidates=[arm])
            one_api.reward_many((d, unit * x) for d, x in zip(decisions, amounts, strict=True))
        arm = one_api.arms(id)["a"]
        shares.append((arm["probability_best"], arm["allocation"]))
    assert 0.55 < shares[0][0] < 0.95
    assert shares[0][0] == pytest.approx(shares[1][0], abs=1e-6)
    assert shares[0][1] == pytest.approx(shares[1][1], abs=0.2)  # each is drawn from 256 samples


def test_an_import_sent_again_with_its_key_counts_once(api):
    id, headers = api.create(), {"Idempotency-Key": "history"}
    send = partial(api.post, f"/experiments/{id}/import", headers=headers)
    assert [ok(send(content="arm,reward\na,1\nb,0\n"))["imported"] for _ in "12"] == [2, 2]
    assert send(content="arm,reward\na,0\n").json()["code"] == "idempotency_key_reused"
    assert api.report(id)["decisions"] == 2
