"""Tests by account and by the hour, every kind of metric, guarded policies and a price list."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    PHONE,
    REPORTED,
    button,
    choose,
    come_back,
    field,
    finish_creating,
    fits_the_screen,
    group,
    row,
    section,
    start_creating,
    visit,
)
from tests.support.server import ok

DAY = 86_400


def test_a_test_by_account_has_metrics_of_every_kind_and_a_report_for_some_days(page, api):
    page.set_viewport_size(PHONE)
    id = start_creating(page, "Run an A/B test")
    field(page, "Arms").fill("old, new")
    choose(field(page, "Who shares a variant"), "Everyone in an account")
    field(page, "People in an average account").fill("12")
    expect(page.get_by_role("status").filter(has_text="At most")).to_contain_text(" accounts.")
    page.get_by_text("Guardrails and other metrics").click()
    kinds = {"order": "An average", "view": "An amount", "click": "A ratio", "visit": "Whether th"}
    for number, (event, kind) in enumerate(kinds.items(), 1):
        metric = group(page, f"New metric {number}")
        field(metric, "Event").fill(event)
        choose(field(metric, "What to measure"), kind)
    field(page, "Divided by").select_option("view")
    page.get_by_text("More settings").click()
    field(page, "Layer").fill(id)
    field(page, "Visitors in the test, in percent").fill("90")
    experiment = finish_creating(page, api, id)
    order, _, click, visit = experiment["metrics"].values()
    assert (experiment["assign_by"], experiment["plan"]["unit_size"]) == ("group", 12)
    assert (order["aggregate"], click["per"]) == ("mean", "view")
    assert (visit["after_seconds"], visit["window_seconds"]) == (7 * DAY, 8 * DAY)
    expect(section(page, "Traffic")).to_contain_text(f"another test of the layer “{id}”")

    calls = [{"subject": n, "group": f"firm-{n % 30}"} for n in range(90)]
    enrolled = [each for each in api.choose_many(id, calls) if each["enrolled"]]
    orders = [
        {"decision_id": each["decision_id"], "metric": "order", "value": value}
        for each in enrolled[::2]
        for value in (40, 60)
    ]
    ok(api.post("/events/batch", json={"events": orders}))
    come_back(page)
    expect(section(page, "Verdict")).to_contain_text(re.compile(rf"Groups\s*{len(enrolled) // 3}"))
    expect(row(page, "Metrics", "order").get_by_role("cell").nth(1)).to_have_text("50")

    breakdown, today = section(page, "Breakdown"), datetime.now(UTC).date()
    for days, found in ((-3, f"{len(enrolled)} decisions from"), (3, "No decision was made")):
        field(breakdown, "First day").fill(str(today + timedelta(days)))
        button(page, "Break down").click()
        expect(breakdown).to_contain_text(found)
    assert fits_the_screen(page)


@pytest.mark.parametrize(
    ("measure", "plan"), [("Whether it happens", {"unit_size": 100}), ("An average", None)]
)
def test_a_test_by_the_hour_is_planned_in_hours_unless_an_average_decides(page, api, measure, plan):
    id = start_creating(page, "Run an A/B test")
    field(page, "Arms").fill("old, new")
    choose(field(page, "Who shares a variant"), "Everyone, by the hour")
    field(page, "After each switch, leave out").fill("10 min")
    field(page, "New visitors a day").fill("2400")
    expect(page.get_by_role("status").filter(has_text="At most")).to_contain_text(" hours.")
    choose(field(page, "What decides the test"), measure)
    experiment = finish_creating(page, api, id)
    assert (experiment["period_seconds"], experiment["washout_seconds"]) == (3_600, 600)
    assert experiment["plan"] == (plan and experiment["plan"] | plan)


def test_the_arm_with_the_lower_latency_wins(page, api):
    id = start_creating(page, "Run an A/B test")
    field(page, "Arms").fill("slow, quick")
    choose(field(page, "What decides the test"), "An amount")
    choose(field(page, "It ends"), "When there is a verdict")
    choose(field(page, "A better result is"), "Lower")
    page.get_by_text("More settings").click()
    choose(field(page, "If no reward arrives"), "It is left out")
    finish_creating(page, api, id)
    decisions = api.choose_many(id, [{"subject": n} for n in range(300)])
    latency = {"slow": 300, "quick": 200}
    api.reward_many((each, latency[each["arm"]] + n % 20) for n, each in enumerate(decisions))
    come_back(page)
    expect(section(page, "Verdict").get_by_role("heading")).to_have_text("“quick” wins")
    expect(section(page, "Metrics").locator(".gain")).to_contain_text("−")


def test_a_policy_that_breaks_a_guardrail_is_shown_held_back_and_money_as_money(page, api):
    metrics = {"complaint": {"better": "lower", "guardrail": True, **REPORTED}}
    id = api.create(None, policy="auto", holdout=0.5, reward=REPORTED, metrics=metrics)
    candidates = [{"id": "plain", "value": 4}, {"id": "bait", "value": 4}]
    decisions = api.choose_many(id, 600, candidates=candidates, baseline="plain")
    api.reward_many((each, each["arm"] == "bait" or n % 4 == 0) for n, each in enumerate(decisions))
    events = [
        {"decision_id": each["decision_id"], "metric": "complaint", "value": each["arm"] == "bait"}
        for each in decisions
    ]
    ok(api.post("/events/batch", json={"events": events}))
    visit(page, id)
    heading = section(page, "Verdict").get_by_role("heading")
    expect(heading).to_have_text("The policy is held back by “complaint”")
    expect(row(page, "Metrics", "Guardrail breached").locator(".loss").first).to_contain_text("pts")
    expect(section(page, "Ramp")).to_contain_text("While a guardrail is broken")
    lift = section(page, "Lift")
    expect(lift).to_contain_text(f"{api.report(id)['lift']['policy_mean']:.3g}")
    expect(lift).not_to_contain_text(re.compile("%|pts"))


@pytest.mark.parametrize("whose", ["arms", "candidates"])
def test_a_difference_in_money_is_not_broken_down_as_points(page, api, whose):
    valued = [{"id": "a", "value": 10}, {"id": "b", "value": 30}]
    arms, call = (valued, {}) if whose == "arms" else (["a", "b"], {"candidates": valued})
    id = api.create(arms, policy="uniform", control="a", reward=REPORTED)
    decisions = api.choose_many(id, 300, context={"device": "phone"}, **call)
    api.reward_many((each, 1) for each in decisions)
    visit(page, id)
    field(page, "Field of the context").fill("device")
    button(page, "Break down").click()
    difference = section(page, "Breakdown").locator("[data-label=Difference] span")
    expect(difference).to_be_visible()
    assert float(difference.inner_text().removesuffix(" pts").replace(",", "")) == 20
    expect(page.get_by_role("main")).not_to_contain_text("pts")


def test_a_shop_has_one_price_a_day_and_leads_with_the_money_gained(page, api):
    id = start_creating(page, "Find a price")
    experiment = finish_creating(page, api, id)
    assert (experiment["period_seconds"], experiment["holdout"]) == (DAY, 0.2)

    # A gain takes weeks to prove, so the report is given one.
    api.choose(id, item={"id": "lamp", "price": 40, "cost": 22})
    report = api.report(id)
    report["lift"] = {"value": 2, "interval": [1, 3], "policy_mean": 22, "holdout_mean": 20}
    report["lift"] |= {"total": 4_210, "total_interval": [2_105, 6_315], "against": "control"}
    report["lift_verdict"]["state"] = "ahead"
    page.route("**/report", lambda route: route.fulfill(json=report))
    come_back(page)
    verdict = section(page, "Verdict")
    expect(verdict.get_by_role("heading")).to_have_text("New prices have gained about 4,200")
    expect(verdict).to_contain_text("+2,100 to +6,300")
    lift = section(page, "Lift")
    expect(lift).to_contain_text(
        re.compile(r"With the policy\s*22\s*Held out.*In all\s*\+4,210", re.S)
    )
    expect(lift).not_to_contain_text(re.compile("%|pts"))
