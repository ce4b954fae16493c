"""What the dashboard asks before it offers or makes a change, beside what then happens."""

import uuid

import pytest

from tests.support.server import ok

PLAN = {"baseline": 0.1, "lift": 0.2}
LADDER = [{"id": str(price), "price": price, "cost": 8} for price in (9, 10, 20)]


def foreseen(api, id, **body):
    return api.post(f"/experiments/{id}/effects", json=body)


def effects(api, id, **body):
    return ok(foreseen(api, id, **body))["effects"]


@pytest.mark.parametrize(
    ("settings", "has_begun", "allowed"),
    [
        ({}, True, ["add_arm", "change_control"]),
        ({"policy": "ab_test", "plan": PLAN}, False, ["add_arm", "change_control"]),
        ({"policy": "ab_test", "plan": PLAN}, True, []),
        ({"policy": "ab_test", "arms": list(map(str, range(32)))}, False, ["change_control"]),
        ({"policy": "uniform", "blocks": {"size": 4}}, False, ["change_control"]),
        ({"policy": "uniform", "locked": True}, False, []),
        ({"policy": {"name": "continuous", "low": 0, "high": 1}, "arms": None}, False, []),
        ({"policy": "auto", "arms": None}, False, ["add_arm"]),
    ],
)
def test_an_edit_is_said_to_be_allowed_just_when_it_is(one_api, settings, has_begun, allowed):
    id = one_api.create(**settings)
    if has_begun:
        one_api.choose(id, subject="zoe")
    before = ok(one_api.get(f"/experiments/{id}"))
    assert ok(foreseen(one_api, id)) == {"effects": [], "allowed": allowed}
    assert ok(one_api.get(f"/experiments/{id}")) == before

    last = before["arms"][-1]["id"] if before["arms"] else "b"
    answers = {
        "add_arm": one_api.post(f"/experiments/{id}/arms", json={"id": "new"}),
        "change_control": one_api.patch(f"/experiments/{id}", json={"control": last}),
    }
    assert [name for name, answer in answers.items() if answer.is_success] == allowed


def test_the_prices_that_a_margin_is_said_to_rule_out_are_those_that_nobody_gets(one_api):
    id = one_api.create(LADDER, policy={"name": "pricing", "floor": 1})
    settings = {"policy": {"name": "pricing", "floor": 1, "min_margin": 0.25}}
    assert effects(one_api, id, settings=settings) == [
        "The lowest margin rules out 9 and 10, which nobody will get."
    ]
    ok(one_api.patch(f"/experiments/{id}", json=settings))
    assert {each["price"] for each in one_api.choose_many(id, 50)} == {20}
    assert effects(one_api, id, settings={"description": "Old news is not repeated."}) == []

    assert effects(one_api, id, new_arm={"id": "7", "price": 7, "cost": 8}) == [
        "The lowest margin rules out 7, 9 and 10, which nobody will get.",
        "A sale at 7 would make no profit.",
    ]
    for patch in ({"cost": 19}, {"active": False}):
        [effect] = effects(one_api, id, arms={"20": patch})
        assert "rules out every price" in effect


def test_a_margin_that_no_price_has_is_refused_beforehand(one_api):
    id, policy = one_api.create(LADDER, policy="pricing"), {"name": "pricing", "min_margin": 0.7}
    creation = {"id": "new", "arms": LADDER, "policy": policy}
    for body in ({"settings": {"policy": policy}}, {"creation": creation}):
        refusal = foreseen(one_api, id, **body).json()
        assert refusal["code"] == "no_allowed_price"
        assert "The best is 60%" in refusal["detail"]


def test_a_foreseen_creation_stores_nothing_and_is_refused_in_the_same_words(one_api):
    id = uuid.uuid4().hex
    assert effects(one_api, id, creation={"id": id, "arms": LADDER}) == []
    assert one_api.get(f"/experiments/{id}").status_code == 404
    for mistake in ({"holdout": 2}, {"policy": "pricing"}):
        creation = {"id": id, "arms": ["a", "b"], **mistake}
        real = one_api.post("/experiments", json=creation)
        assert real.status_code == 422
        assert foreseen(one_api, id, creation=creation).json() == real.json()


def test_each_policy_says_what_it_needs(one_api):
    usual = {"arms": "required", "feedback": "reward", "amounts": "any", "sticky": "if_asked"}
    unusual = {
        item["name"]: dict(item["needs"].items() - usual.items())
        for item in ok(one_api.get("/policies"))["items"]
        if item["needs"] != usual
    }
    assert unusual == {
        "ab_test": {"sticky": "always"},
        "auto": {"arms": "optional"},
        "continuous": {"arms": "none"},
        "pricing": {"arms": "priced", "sticky": "by_default"},
        "logistic_ts": {"amounts": "none"},
        "kl_ucb": {"amounts": "bounded"},
        "exp3": {"amounts": "bounded"},
        "tsallis_inf": {"amounts": "bounded"},
        "condorcet": {"feedback": "duel", "amounts": "none"},
        "cluster_rows": {"feedback": "row"},
        "cluster_entries": {"feedback": "entry"},
    }
