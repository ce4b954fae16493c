"""The slot in which a shared model counts unlisted candidates is no arm to later policies."""

import pytest

from tests.support.server import ok


def after_a_shared_model(api, arms, policy, **fields):
    id = api.create(None, policy={"name": "linucb", "shared": True}, **fields)
    api.reward(api.choose(id, candidates=[{"id": "guest", "features": {"size": 1}}]))
    for arm in arms:
        ok(api.post(f"/experiments/{id}/arms", json=arm))
    return id, api.patch(f"/experiments/{id}", json={"policy": policy})


def test_weights_go_to_the_arms_in_order(one_api):
    id, _ = after_a_shared_model(one_api, "ab", {"name": "uniform", "weights": [99, 1]})
    assert {d["arm"]: d["probability"] for d in one_api.choose_many(id, 200)}["a"] == 0.99
    too_many = {"policy": {"name": "uniform", "weights": [1, 1, 1]}}
    assert "for 2 arms" in one_api.patch(f"/experiments/{id}", json=too_many).json()["detail"]


@pytest.mark.parametrize(
    ("policy", "field", "listing"),
    [("pricing", "price", "demand"), ("exp3", "value", None), ("linucb", "value", "features")],
)
def test_policies_see_only_the_arms(one_api, policy, field, listing):
    id, answer = after_a_shared_model(one_api, [{"id": arm, field: 2} for arm in "ab"], policy)
    ok(answer)
    assert {decision["arm"] for decision in one_api.choose_many(id, 500)} == {"a", "b"}
    if listing:
        assert [entry["arm"] for entry in one_api.report(id)[listing]] == ["a", "b"]


def test_it_does_not_count_towards_the_most_arms_that_a_verdict_takes(one_api):
    id, _ = after_a_shared_model(one_api, range(32), "uniform")
    assert one_api.report(id)["verdict"]["state"] == "collecting"
