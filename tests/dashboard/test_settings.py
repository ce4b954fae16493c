"""Changing an experiment: what is said beforehand, who then gets what, and the record of it."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    REPORTED,
    arm_row,
    button,
    choose,
    come_back,
    confirm,
    field,
    group,
    is_questioned,
    play,
    row,
    section,
    stored,
    visit,
)
from tests.support.server import ok


def test_a_breach_is_shown_on_its_arm_and_metrics_are_edited(page, api):
    guardrail = {"better": "lower", "guardrail": True, **REPORTED}
    id = api.create(
        ["old", "good", "bad"],
        policy="uniform",
        control="old",
        reward=REPORTED,
        metrics={"crash": guardrail},
    )
    decisions = api.choose_many(id, 600)
    api.reward_many((each, each["arm"] == "good") for each in decisions)
    events = [
        {"decision_id": each["decision_id"], "metric": "crash", "value": each["arm"] == "bad"}
        for each in decisions
    ]
    ok(api.post("/events/batch", json={"events": events}))
    visit(page, id)
    breaches = row(page, "Metrics", "Guardrail breached")
    expect(breaches.get_by_role("cell").first).to_have_text(re.compile(r"^\s*bad"))
    # The warning names two steps, and both are taken below.
    expect(page.locator(".warnings")).to_contain_text(re.compile("Retire .* edit the metric"))
    button(page, "Retire bad").click()
    confirm(page, "Retire")
    expect(breaches).to_have_count(0)

    button(page, "Edit metrics").click()
    choose(field(group(page, "crash"), "Role"), "Watch it: less")
    field(group(page, "crash"), "It happens within").fill("36 hours")
    is_questioned(page, "Save", "on “crash” will no longer be held back")
    confirm(page, "Save")
    crash = stored(api, id)["metrics"]["crash"]
    assert (crash["guardrail"], crash["window_seconds"]) == (False, 36 * 3_600)

    ok(api.patch(f"/experiments/{id}", json={"control": None}))
    come_back(page)
    expect(arm_row(page, "old")).not_to_contain_text("Control")
    button(page, "Edit metrics").click()
    choose(field(group(page, "crash"), "Role"), "Remove")
    field(group(page, "New metric 1"), "Event").fill("sign_up")
    confirm(page, "Save")
    assert list(stored(api, id)["metrics"]) == ["sign_up"]


def test_the_page_names_the_arm_that_people_get_after_a_retirement_or_a_ship(page, api):
    id = api.create(["a", "b", "c"], control="a", traffic=0.01, holdout=0.1, overrides={"zoe": "a"})

    def outsiders_get():
        decisions = api.choose_many(id, [{"subject": name} for name in ("zoe", *range(9))])
        return {each["arm"] for each in decisions if not each["enrolled"]}

    visit(page, id)
    expect(section(page, "Traffic")).to_contain_text("get “a”")
    button(page, "Retire a").click()
    expect(page.get_by_role("dialog")).to_contain_text("Everyone outside the test will get “b”")
    confirm(page, "Retire")
    expect(section(page, "Traffic")).to_contain_text("get “b”")
    expect(section(page, "Settings")).to_contain_text("zoe gets “b”")
    expect(section(page, "Ramp")).to_contain_text("nobody is held out")
    assert outsiders_get() == {"b"}

    button(page, "Ship c").click()
    confirm(page, "Ship")
    expect(section(page, "Traffic")).to_contain_text("get “c”")
    expect(section(page, "Settings")).to_contain_text("zoe gets “c”")
    expect(section(page, "Ramp")).to_contain_text("Nobody is held out while “c” is shipped")
    assert outsiders_get() == {"c"}


def test_an_edit_is_confirmed_recorded_and_overwrites_nobody_elses(page, api, refusals):
    refusals.append("412")
    story = "A long story. " * 20
    reward = {"window_seconds": 36 * 3_600, **REPORTED}
    id = api.create(policy="uniform", reward=reward, description=f"{story}Red.")
    play(api, id, 200, lambda decision: decision["arm"] == "b")
    visit(page, id)
    button(page, "Edit settings").click()
    field(page, "Description").fill("Mine")
    ok(api.patch(f"/experiments/{id}", json={"description": f"{story}Blue."}))
    is_questioned(page, "Save", "Someone else has changed this experiment")
    confirm(page, "Cancel")
    come_back(page)
    expect(page.get_by_text("Blue.")).to_be_visible()

    for window in ("1 day", "36 hours"):
        expect(section(page, "Verdict").get_by_role("heading")).to_have_text("“b” wins")
        button(page, "Edit settings").click()
        field(page, "Rewards arrive within").fill(window)
        is_questioned(page, "Save", "This reopens the verdict")
        confirm(page, "Save")
    assert stored(api, id)["reward"]["window_seconds"] == 36 * 3_600

    button(page, "Archive").dblclick(delay=300)
    ok(api.patch(f"/experiments/{id}", json={"metrics": {"sign_up": {}}, "overrides": {"z": "a"}}))
    page.get_by_text("Record of changes").click()
    changes = page.get_by_role("table", name="Changes").locator("td.wide")
    expect(changes).to_have_text(
        [
            re.compile(r"Added the metric “sign_up”\s*Override for “z”: none → a"),
            "Archived: no → yes",
            "Window: 1 day → 36 hours",
            "Window: 36 hours → 1 day",
            re.compile(r"Description: ….*Red\. → ….*Blue\."),
            "Created",
        ]
    )


def test_a_test_messages_result_is_shown(page, api, sqlite_server):
    id = api.create(webhook=f"{sqlite_server.url}/no-such-hook")
    visit(page, id)
    section(page, "Data").get_by_text("Webhook").click()
    button(page, "Send a test message").click()
    expect(page.get_by_role("table", name="Messages")).to_contain_text("404")

    # Only its host is shown, so this change reads the same on both sides.
    ok(api.patch(f"/experiments/{id}", json={"webhook": f"{sqlite_server.url}/nor-this"}))
    page.get_by_text("Record of changes").click()
    changes = page.get_by_role("table", name="Changes").locator("td.wide")
    expect(changes).to_have_text(["Webhook changed", "Created"])


def test_an_arm_is_offered_only_while_the_server_would_take_one(page, api):
    id = api.create(policy="ab_test", plan={"baseline": 0.1, "lift": 0.2})
    visit(page, id)
    expect(button(page, "Add an arm")).to_be_visible()
    api.choose(id, subject="zoe")
    come_back(page)
    expect(button(page, "Add an arm")).to_have_count(0)

    visit(page, api.create(policy="uniform", blocks={"size": 4}))  # three arms do not fit in four
    expect(button(page, "Retire a")).to_be_visible()
    expect(button(page, "Add an arm")).to_have_count(0)


def test_prices_that_are_ruled_out_get_no_traffic(api):
    arms = [{"id": str(price), "price": price, "cost": 8} for price in (9, 10, 20, 30)]
    id = api.create(arms, policy={"name": "pricing", "min_margin": 0.5})
    shares = [arm["allocation"] for arm in api.report(id)["arms"]]
    assert shares[:2] == [0, 0]
    assert sum(shares) == pytest.approx(1)


STEPS = [{"id": "less", "factor": 0.8}, {"id": "same", "factor": 1}]


@pytest.mark.parametrize(
    "settings",
    [
        {"policy": "ab_test", "traffic": 0.002, "metrics": {"spend": {"type": "real", "min": 5}}},
        {"arms": STEPS, "policy": {"name": "pricing", "min_margin": 0.9}},
        {"arms": None, "policy": "auto", "holdout": 1, "reward": {"metric": "click"}},
        {"policy": "ab_test", "assign_by": "group", "traffic": 0.01},
        {"policy": "ab_test", "period_seconds": 86_400},
        {"arms": STEPS, "policy": "pricing", "period_seconds": 86_400, "reward": {"type": "real"}},
        {"policy": "uniform", "blocks": {"strata": ["site"]}},
        {"policy": {"name": "cluster_rows", "groups": 2, "features": 2}},
    ],
)
def test_the_starter_calls_work_and_reach_their_own_experiment_alone(api, settings):
    ids = [api.create(**settings) for _ in range(2)]
    for id in ids:
        for _, path, body in ok(api.get(f"/experiments/{id}/starters"))["steps"]:
            answer = ok(api.post(f"/{path}", json=body))
            assert answer.get("enrolled") or answer["status"] == "applied"
            assert [each["experiment_id"] for each in answer.get("experiments", [])] in ([], [id])
        report = api.report(id)
        assert (report["decisions"], report["warnings"]) == (1, [])
