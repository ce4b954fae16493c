"""Shadow mode, ramps, deferred decisions and slates."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.server import ok


def confirm(api, *decisions):
    ids = [decision["decision_id"] for decision in decisions]
    return [
        each["status"] for each in ok(api.post("/confirm", json={"decision_ids": ids}))["results"]
    ]


def test_from_shadow_to_a_holdout_the_lift_covers_the_truth(seeded_api):
    rates, rng = {"fair": 0.2, "good": 0.35, "poor": 0.05}, np.random.default_rng(0)
    id = seeded_api.create(rates, id="ramp", holdout=1, holdout_by="subject")

    def serve(count):
        subjects = rng.integers(3_000, size=count).tolist()
        calls = [{"subject": subject, "baseline": "fair"} for subject in subjects]
        decisions = seeded_api.choose_many(id, calls)
        seeded_api.reward_many((d, rng.random() < rates[d["arm"]]) for d in decisions)
        return seeded_api.report(id), [decision["arm"] for decision in decisions]

    report, arms = serve(500)
    assert (set(arms), report["lift"], report["shadow"]["decisions"]) == ({"fair"}, None, 500)
    assert "shadow mode" in report["lift_verdict"]["summary"]
    for holdout, batches in ((0.5, 4), (0.1, 8)):
        ok(seeded_api.patch(f"/experiments/{id}", json={"holdout": holdout}))
        for _ in range(batches):
            report, arms = serve(1_000)
    assert arms.count("good") > 750 and report["lift_verdict"]["state"] == "ahead"
    log, lift = seeded_api.log(id), report["lift"]
    gains = np.array([(rates[row["arm"]] - 0.2) * (not row["holdout"]) for row in log])
    shares = np.repeat([1, 0.5, 0.1], [500, 4_000, 8_000]) * [not row["holdout"] for row in log]
    assert lift["interval"][0] < np.average(gains, weights=shares) < lift["interval"][1]
    assert lift["total_interval"][0] < gains.sum() < lift["total_interval"][1]


def test_lowering_a_holdout_by_subject_only_moves_people_out_of_it(one_api):
    id, held = one_api.create(holdout=0.5, holdout_by="subject"), []
    for holdout in (0.5, 0.5, 0.1):
        ok(one_api.patch(f"/experiments/{id}", json={"holdout": holdout}))
        one_api.choose_many(id, [{"subject": n, "baseline": "a"} for n in range(300)])
        held.append({row["subject"] for row in one_api.log(id)[-300:] if row["holdout"]})
    assert held[0] == held[1] > held[2] and 8 < len(held[2]) < 55


def test_an_ad_that_is_seldom_rendered_is_judged_by_what_was_seen(one_api):
    rates, rendered, rng = {"a": 0.2, "b": 0.12}, {"a": 0.4, "b": 1}, np.random.default_rng(1)
    id = one_api.create(rates)
    for _ in range(20):
        decisions = one_api.choose_many(id, 500, deferred=True)
        seen = [each for each in decisions if rng.random() < rendered[each["arm"]]]
        confirm(one_api, *seen)
        one_api.reward_many((each, rng.random() < rates[each["arm"]]) for each in seen)
        arm = one_api.arms(id)["a"]
    assert arm["allocation"] > 0.8 and arm["mean"] == pytest.approx(0.2, abs=0.03)


def test_a_deferred_decision_counts_once_however_it_is_confirmed(replicas):
    first, second = replicas
    id = first.create()
    unseen, *decisions = first.choose_many(id, 41, deferred=True)
    assert second.report(id)["decisions"] == 0
    with ThreadPoolExecutor(3) as pool:
        for part in (decisions[start : start + 5] for start in range(0, 40, 5)):
            racing = [pool.submit(confirm, api, *part) for api in replicas]
            racing.append(pool.submit(second.reward_many, [(each, 1) for each in part[:2]]))
            for each in racing:
                each.result()
    assert confirm(first, decisions[0], {"decision_id": "x"}) == ["duplicate", "error"]
    for api in replicas:
        arms = api.arms(id).values()
        assert [sum(arm[name] for arm in arms) for name in ("decisions", "reward_sum")] == [40, 16]
    first.reward(unseen)
    assert second.report(id)["decisions"] == 41


def test_candidates_are_tabulated_and_a_choice_is_explained(one_api):
    id, offers = one_api.create(None, policy="auto"), [{"id": "x", "value": 2}, {"id": "y"}]
    decisions = one_api.choose_many(id, 60, candidates=offers)
    one_api.reward_many((each, each["arm"] == "x") for each in decisions)
    table = {row["id"]: row for row in ok(one_api.get(f"/experiments/{id}/candidates"))["items"]}
    assert (table["x"]["mean"], table["y"]["mean"]) == (1, 0)
    assert table["x"]["decisions"] + table["y"]["decisions"] == 60
    one_api.report(id)
    decision = one_api.choose(id, candidates=offers, explain=True)
    told = {each["id"]: each for each in decision["explanation"]["candidates"]}
    assert told[decision["arm"]]["chance"] == pytest.approx(decision["probability"])
    assert told["x"]["value"] == 2 and told["x"]["expected_reward"] > told["y"]["expected_reward"]
    assert ok(one_api.post(f"/experiments/{id}/rank", json={"k": 2, "candidates": []})) == {
        "decisions": []
    }


def test_given_position_weights_put_every_mean_as_at_the_top(one_api):
    id, rng = one_api.create(policy="uniform", position_weights=[1, 0.25]), np.random.default_rng(2)
    slots = [
        d
        for _ in range(150)
        for d in ok(one_api.post(f"/experiments/{id}/rank", json={"k": 2}))["decisions"]
    ]
    one_api.reward_many((d, d["position"] == 1 or rng.random() < 0.25) for d in slots)
    report = one_api.report(id)
    assert report["position_weights"] == [1, 0.25]
    assert [arm["mean"] for arm in report["arms"]] == pytest.approx([1, 1], abs=0.15)


def test_a_budget_is_created_spent_listed_measured_and_deleted(api):
    name = uuid.uuid4().hex
    path, ad = f"/budgets/{name}", {"id": "ad", "value": 2, "budget": name}
    id = api.create(["ad"])
    for unknown in (
        api.post("/experiments", json={"id": name, "arms": [ad]}),
        api.patch(f"/experiments/{id}/arms/ad", json={"budget": name}),
        api.post(f"/experiments/{id}/choose", json={"candidates": [ad]}),
    ):
        assert (unknown.status_code, unknown.json()["code"]) == (422, "unknown_budget")
    terms = {"amount": 4, "period_seconds": 3e8}
    assert [api.put(path, json=terms).status_code for _ in range(2)] == [201, 200]

    body = {"requests": [{"k": 2, "candidates": [ad]}] * 2}
    for slate in ok(api.post(f"/experiments/{id}/rank/batch", json=body))["slates"]:
        api.reward(*slate["decisions"])
    budget = ok(api.get(path))
    assert (budget["spent"], budget["remaining"], budget["charge"]) == (4, 0, "reward")
    assert [row["budget"] for row in api.log(id)] == [name] * 2
    assert name in [each["id"] for each in ok(api.get("/budgets"))["items"]]
    assert f'armful_budget_spent{{budget="{name}"}} 4.0' in api.get("/metrics").text
    refused = api.post(f"/experiments/{id}/choose", json={"candidates": [ad]})
    assert (refused.status_code, refused.json()["code"]) == (409, "no_eligible_arm")
    assert [api.delete(path).status_code, api.get(path).status_code] == [204, 404]


@pytest.mark.parametrize(
    "terms", [{}, {"amount": -1}, {"amount": 1, "timezone": "Mars"}, {"amount": 1, "charge": "x"}]
)
def test_bad_terms_make_no_budget(one_api, terms):
    assert one_api.put("/budgets/bad", json=terms).status_code == 422
    assert one_api.get("/budgets/bad").status_code == 404
