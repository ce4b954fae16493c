import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.processes import eventually
from tests.support.server import Server, ok


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def assert_probabilities_are_true(decisions, arms):
    """If they are, 1/p summed over an arm's decisions estimates the number of decisions."""
    weights = defaultdict(list)
    for decision in decisions:
        weights[decision["arm"]].append(1 / decision["probability"])
    assert weights.keys() == set(arms)
    for own in map(np.array, weights.values()):
        assert abs(own.sum() - len(decisions)) < 6 * np.sqrt((own * (own - 1)).sum())


@pytest.mark.parametrize("policy", ["thompson", "ucb", "linucb", "epsilon_greedy"])
def test_with_no_rewards_traffic_spreads_evenly(one_api, policy):
    id = one_api.create("abcd", policy=policy)
    counts = Counter(d["arm"] for _ in range(10) for d in one_api.choose_many(id, 100))
    assert all(abs(counts[arm] - 250) < 70 for arm in "abcd")  # five standard errors


def test_logged_probabilities_are_true_with_floor_values_candidates_and_holdout(one_api):
    id = one_api.create("abcd", policy={"name": "thompson", "floor": 0.2}, control="a", holdout=0.1)
    one_api.reward_many((d, d["arm"] in "bd") for d in one_api.choose_many(id, 12))
    body = {"candidates": ["a", "b", {"id": "c", "value": 2.5}]}
    decisions = [d for _ in range(5) for d in one_api.choose_many(id, 1000, **body)]
    assert_probabilities_are_true(decisions, "abc")


def test_probabilities_sum_to_one_over_the_candidates(api):
    id = api.create("abcd", policy={"name": "uniform", "weights": [1, 2, 3, 4]})
    decisions = api.choose_many(id, [{"candidates": ["a", "c"]}, {}, {"candidates": ["d"]}] * 200)
    assert {d["arm"]: d["probability"] for d in decisions[0::3]} == {"a": 0.25, "c": 0.75}
    assert {d["arm"] for d in decisions[1::3]} == set("abcd")
    assert {(d["arm"], d["probability"]) for d in decisions[2::3]} == {("d", 1)}


def test_a_bid_applies_to_its_own_request_alone(one_api):
    id = one_api.create([{"id": arm, "prior": {"mean": 0.1, "weight": 1e4}} for arm in "ab"])
    bids = [{"candidates": [{"id": high, "value": 3}, low]} for high, low in ("ab", "ba")] * 100
    decisions = one_api.choose_many(id, bids)
    assert sum(d["arm"] == "ab"[n % 2] for n, d in enumerate(decisions)) > 190


def test_a_slate_has_distinct_arms_each_with_its_own_true_probability(api):
    id = api.create("abcd", policy={"name": "thompson", "floor": 0.3})
    api.reward_many((d, d["arm"] == "a") for d in api.choose_many(id, 8))
    slates = [
        ok(api.post(f"/experiments/{id}/rank", json={"k": 2}))["decisions"] for _ in range(300)
    ]
    assert all([d["position"] for d in slate] == [1, 2] for slate in slates)
    assert all(first["arm"] != second["arm"] for first, second in slates)
    assert_probabilities_are_true([slate[1] for slate in slates], "abcd")
    assert api.reward(slates[0][1])["status"] == "applied"
    short = ok(api.post(f"/experiments/{id}/rank", json={"k": 3, "candidates": ["b", "c"]}))
    assert sorted(d["arm"] for d in short["decisions"]) == ["b", "c"]


def test_a_batch_is_all_or_nothing_and_is_logged_in_order(api):
    id = api.create()
    api.choose(id, idempotency_key="taken")
    for bad in ({"candidates": ["nope"]}, {"idempotency_key": "taken", "subject": "other"}):
        body = {"requests": [{"idempotency_key": "fresh", "context": [1, 2, 3]}, bad]}
        assert api.post(f"/experiments/{id}/choose/batch", json=body).status_code == 422
    decisions = api.choose_many(id, [{"subject": n} for n in range(300)])
    logged = api.log(id)[1:]
    assert [row["decision_id"] for row in logged] == [d["decision_id"] for d in decisions]
    assert [row["subject"] for row in logged] == [str(n) for n in range(300)]


def test_a_retry_gets_the_first_answer_whatever_has_changed(api):
    id = api.create([{"id": "a", "payload": {"v": 1}}, "b"])
    body = {"candidates": ["a"], "context": {"x": 1, "y": "z"}}
    first = api.choose(id, idempotency_key="k", **body)
    ok(api.patch(f"/experiments/{id}/arms/a", json={"active": False, "payload": None}))
    body["context"] = {"y": "z", "x": 1.0}
    assert (
        ok(api.post(f"/experiments/{id}/choose", json=body, headers={"Idempotency-Key": "k"}))
        == first
    )
    reused = api.post(f"/experiments/{id}/choose", json={"idempotency_key": "k"})
    assert (reused.status_code, reused.json()["code"]) == (422, "idempotency_key_reused")
    assert api.report(id)["decisions"] == 1


def test_repeats_inside_one_batch_share_a_decision(api):
    id = api.create(sticky=True)
    decisions = api.choose_many(id, [{"idempotency_key": "k"}, {"subject": "u"}] * 3)
    assert decisions == decisions[:2] * 3
    assert api.report(id)["decisions"] == 2


@pytest.mark.parametrize("field", ["subject", "idempotency_key"])
def test_simultaneous_first_calls_on_two_replicas_get_one_decision(replicas, field):
    id = replicas[0].create("abcdefgh", sticky=True)
    for name in range(10):
        calls = [lambda api=api, n=name: api.choose(id, **{field: n}) for api in replicas * 5]
        assert len({decision["decision_id"] for decision in at_once(calls)}) == 1
    assert replicas[1].report(id)["decisions"] == 10


def test_a_subject_keeps_its_decision_through_new_weights_and_a_restart(database_url):
    with Server(database_url) as server:
        api = server.api
        id = api.create(policy="uniform", sticky=True)
        requests = [{"subject": f"user-{n}"} for n in range(50)]
        first = api.choose_many(id, requests)
        ok(api.patch(f"/experiments/{id}", json={"policy": {"name": "uniform", "weights": [1, 0]}}))
        assert api.reward(first[0])["status"] == "applied"
        report = api.report(id)
        server.restart()
        assert api.report(id)["arms"] == report["arms"]
        assert api.choose_many(id, requests) == first
        assert api.reward(first[1])["status"] == "applied"
        assert api.report(id)["decisions"] == 50


def test_a_subject_gets_a_stand_in_only_while_its_arm_may_not_be_served(api):
    id = api.create("abc", sticky=True)
    first = api.choose(id, subject="u", candidates=["a"])
    assert api.choose(id, subject="u", candidates=["a", "b"]) == first
    ok(api.patch(f"/experiments/{id}/arms/a", json={"active": False}))
    second = api.choose(id, subject="u", candidates=["a", "b"])
    assert second["arm"] == "b"
    assert api.choose(id, subject="u") == second
    ok(api.patch(f"/experiments/{id}", json={"pinned_arm": "c"}))
    assert api.choose(id, subject="u")["arm"] == "c"
    ok(api.patch(f"/experiments/{id}", json={"pinned_arm": None}))
    ok(api.patch(f"/experiments/{id}/arms/a", json={"active": True}))
    assert api.choose(id, subject="u") == first


def test_simultaneous_calls_on_two_replicas_get_one_stand_in(replicas):
    id = replicas[0].create("abcdefgh", sticky=True)
    own = replicas[0].choose_many(id, [{"subject": n, "candidates": ["a"]} for n in range(5)])
    ok(replicas[0].patch(f"/experiments/{id}/arms/a", json={"active": False}))
    for name, decision in enumerate(own):
        shown = at_once([lambda api=api, n=name: api.choose(id, subject=n) for api in replicas * 4])
        assert shown == [shown[0] | {"stands_in_for": decision["decision_id"]}] * 8
    assert (len(replicas[1].log(id)), replicas[1].report(id)["decisions"]) == (10, 5)


def test_a_price_lock_expires(api):
    id = api.create(sticky=True, sticky_seconds=1)
    started = time.monotonic()
    first = api.choose(id, subject="u")
    eventually(lambda: api.choose(id, subject="u") != first)
    assert time.monotonic() - started >= 1
    assert api.report(id)["decisions"] == 2


def test_a_sticky_slate_comes_back_whole(api):
    id = api.create("abcdef", sticky=True)
    slates = [ok(api.post(f"/experiments/{id}/rank", json={"k": 3, "subject": "u"})) for _ in "12"]
    assert slates[0] == slates[1]
    assert api.report(id)["decisions"] == 3


@pytest.mark.parametrize("policy", ["linucb", "lints"])
def test_a_shared_model_scores_a_candidate_that_it_has_never_seen(api, policy):
    id = api.create(None, policy={"name": policy, "shared": True})
    rng = np.random.default_rng(0)

    def request():
        topics = rng.permutation(["sport", "news"])
        candidates = [{"id": f"{t}-{rng.integers(1e9)}", "features": {"topic": t}} for t in topics]
        return {"context": {"likes": rng.choice(topics)}, "candidates": candidates}

    for _ in range(8):
        requests = [request() for _ in range(50)]
        pairs = zip(api.choose_many(id, requests), requests, strict=True)
        hits = [(d, d["arm"].startswith(asked["context"]["likes"])) for d, asked in pairs]
        api.reward_many(hits)
        report = api.report(id)
    assert sum(hit for _, hit in hits) >= 45
    assert (report["decisions"], report["arms"]) == (400, [])
    unknown = api.post(f"/experiments/{id}/choose", json={"candidates": ["bare"]})
    assert (unknown.status_code, unknown.json()["code"]) == (422, "unknown_arm")


def test_the_first_vector_fixes_the_length_on_every_replica(replicas):
    first, second = replicas
    id = first.create(policy="linucb")
    second.choose(id)
    first.choose(id, context=[1, 2, 3])
    refusal = second.post(f"/experiments/{id}/choose", json={"context": [1, 2]})
    assert (refusal.status_code, refusal.json()["code"]) == (422, "wrong_length")
    assert second.report(id)["decisions"] == 2


def test_a_replica_learns_from_rewards_sent_to_another(replicas):
    first, second = replicas
    id = first.create()
    decisions = second.choose_many(id, 200)
    first.reward_many((d, d["arm"] == "b") for d in decisions)
    eventually(lambda: (d := second.choose(id))["arm"] == "b" and d["probability"] > 0.95)
