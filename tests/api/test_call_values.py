"""Values that come with the call, such as bids, reach every result."""

import numpy as np
import pytest

from tests.support.server import ok

RATES = {"cheap": 0.3, "dear": 0.1}
BIDS = [{"id": "cheap", "value": 0.1}, {"id": "dear", "value": 2}]


def play(api, id, batches, candidates=lambda: BIDS):
    rng = np.random.default_rng(0)
    for _ in range(batches):
        decisions = api.choose_many(id, [{"candidates": candidates()} for _ in range(1_000)])
        api.reward_many((d, rng.random() < RATES[d["arm"]]) for d in decisions)
        report = api.report(id)
    return report


def test_the_dear_arm_wins_and_the_lift_is_in_money(api):
    id = api.create(RATES, policy={"name": "thompson", "floor": 0.2}, control="cheap", holdout=0.2)
    report = play(api, id, 4)
    cheap, dear = report["arms"]
    assert (report["verdict"]["arm"], report["warnings"]) == ("dear", [])
    assert "percentage points" not in report["verdict"]["summary"]
    assert dear["probability_best"] > 0.99
    assert dear["versus_control"]["value"] == pytest.approx(0.17, abs=0.07)
    assert report["lift"]["holdout_mean"] == pytest.approx(0.03, abs=0.01)
    assert report["lift"]["value"] == pytest.approx(0.9 * 0.17, abs=0.06)
    assert cheap["allocation"] == pytest.approx(0.2 + 0.8 * 0.1, abs=0.07)


def test_a_search_names_the_dear_arm(one_api):
    id = one_api.create(RATES, policy={"name": "top_two", "delta": 1e-6})
    assert play(one_api, id, 3)["answer"] == {"arm": "dear"}


def test_a_policy_that_cannot_weigh_values_says_so(one_api):
    id = one_api.create(RATES, policy="exp3")
    one_api.choose(id, candidates=BIDS)
    assert [warning["code"] for warning in one_api.report(id)["warnings"]] == ["values_ignored"]


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_values_and_stand_ins_are_logged_and_survive_export_and_import(one_api, format):
    arms = ["cheap", {"id": "dear", "value": 3}]
    id, copy = (one_api.create(arms, sticky=True) for _ in "12")
    own = one_api.choose(id, subject="u", candidates=BIDS[:1])
    stand_in = one_api.choose(id, subject="u", candidates=["dear"])
    one_api.reward(stand_in)
    ok(one_api.patch(f"/experiments/{id}/arms/dear", json={"value": 5}))
    assert (own["value"], stand_in["value"]) == (0.1, 3)
    logged = [(row["value"], row["candidate_values"]) for row in one_api.log(id)]
    assert logged == [(0.1, [0.1]), (3, None)]

    file = one_api.get(f"/experiments/{id}/export", params={"format": format}).content
    ok(one_api.post(f"/experiments/{copy}/import", content=file))
    first, second = one_api.log(copy)
    assert (first["value"], first["candidate_values"], first["reward"]) == (0.1, [0.1], 1)
    assert second["stands_in_for"]
    assert one_api.report(copy)["decisions"] == 1
    assert one_api.post("/reward", json={"decision_id": second["decision_id"]}).status_code == 404
