"""Limits on prices, and catalogues."""

import pytest

from tests.support.server import ok

FACTORS = [
    {"id": "less", "factor": 0.8},
    {"id": "same", "factor": 1},
    {"id": "more", "factor": 1.25},
]
LAMP = {"id": "lamp", "price": 40, "cost": 30}


def shop(api, limits=None, **fields):
    return api.create(
        FACTORS, policy={"name": "pricing", **(limits or {})}, control="same", **fields
    )


def test_a_quote_sticks_by_item_until_it_becomes_illegal(api):
    id = shop(api, {"min_margin": 0, "ending": 0.99}, sticky=True, reward={"type": "real"})
    lamp = api.choose(id, subject="u", item=LAMP, candidates=["less"])
    desk = api.choose(id, subject="u", item={"id": "desk", "price": 100, "cost": 10})
    assert lamp["price"] == 31.99 and desk["decision_id"] != lamp["decision_id"]
    assert api.choose(id, subject="u", item=LAMP) == lamp
    dearer = api.choose(id, subject="u", item=LAMP | {"cost": 35})
    assert dearer["price"] in (39.99, 49.99)
    sale = {"experiment_id": id, "subject": "u", "reward": 3}
    assert api.post("/reward", json=sale).status_code == 422
    ok(api.post("/reward", json=sale | {"item": "desk"}))
    assert api.report(id)["catalogue"]["profit"] == pytest.approx(3 * (desk["price"] - 10))


def test_profit_is_counted_at_the_cost_of_the_time(one_api):
    id = shop(one_api)
    for cost in (10, 30):
        one_api.reward(one_api.choose(id, item=LAMP | {"cost": cost}, candidates=["same"]))
    [item] = ok(one_api.get(f"/experiments/{id}/items"))["items"]
    assert (item["offers"], item["sales"], item["profit"], item["cost"]) == (2, 2, 40, 30)


def test_a_price_below_cost_is_warned_of_or_refused(one_api):
    free, bound, item = shop(one_api), shop(one_api, {"min_margin": 0.1}), LAMP | {"cost": 60}
    one_api.choose(free, item=item)
    assert "below_cost" in [warning["code"] for warning in one_api.report(free)["warnings"]]
    refusal = one_api.post(f"/experiments/{bound}/choose", json={"item": item}).json()
    assert refusal["code"] == "no_allowed_price" and "`min_margin`" in refusal["detail"]
