import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    arm_row,
    button,
    come_back,
    confirm,
    fits_the_screen,
    play,
    plotted,
    section,
    visit,
)
from tests.support.server import ok

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 740}
REPORTED = {"missing": "ignore"}


@pytest.fixture
def api(server):
    return server.api


def stored(api, id):
    return ok(api.get(f"/experiments/{id}"))


def start_creating(page):
    id = uuid.uuid4().hex
    page.goto("/#/new")
    page.get_by_label("Name", exact=True).fill(id)
    return id


def finish_creating(page, api, id):
    button(page, "Create experiment").click()
    expect(page).to_have_url(re.compile(f"#/experiments/{id}$"))
    expect(section(page, "Verdict")).to_contain_text("Waiting for the first decision")
    return stored(api, id)


def test_an_experiment_is_created_watched_trimmed_shipped_and_unpinned(page, api):
    id = start_creating(page)
    page.get_by_label("Run an A/B test").check()
    page.get_by_label("Arms").fill("old\nnew\n\n odd ")
    page.get_by_text("More settings").click()
    page.get_by_label("If no reward arrives").select_option("ignore")
    assert finish_creating(page, api, id)["control"] == "old"

    play(api, id, 900, lambda decision: decision["arm"] == "new")
    verdict = section(page, "Verdict")
    expect(verdict.get_by_role("heading")).to_have_text("“new” wins")
    expect(verdict).to_contain_text("900")
    expect(arm_row(page, "new")).to_contain_text(re.compile(r"100%.*\+100 pts", re.S))
    rates = plotted(page, "Success rate over time")
    assert {arm: line[-1] for arm, line in rates.items()} == {"old": 0, "new": 1, "odd": 0}
    shares = plotted(page, "Traffic over time")
    assert sum(line[-1] for line in shares.values()) == pytest.approx(1)

    button(page, "Retire odd").click()
    confirm(page, "Retire")
    expect(arm_row(page, "odd")).to_contain_text("Retired")
    assert not api.arms(id)["odd"]["active"]

    button(verdict, "Ship the winner").click()
    confirm(page, "Cancel")
    assert stored(api, id)["pinned_arm"] is None
    button(verdict, "Ship the winner").click()
    confirm(page, "Ship")
    expect(verdict.get_by_role("heading")).to_have_text("“new” is shipped")
    assert {decision["arm"] for decision in api.choose_many(id, 30)} == {"new"}

    expect(button(verdict, "Unpin")).to_be_focused()
    page.keyboard.press("Enter")
    expect(verdict.get_by_role("heading")).to_have_text("“new” wins")
    assert stored(api, id)["pinned_arm"] is None


def test_the_form_makes_a_price_ladder_and_shows_its_demand(page, api):
    id = start_creating(page)
    page.get_by_label("Find a price").check()
    page.get_by_label("Prices").fill("9 1,200")
    button(page, "Create experiment").click()
    expect(page.get_by_role("alert")).to_contain_text("without commas")
    page.get_by_label("Prices").fill("20 9 12.5")
    page.get_by_label("Cost of one sale").fill("2")
    arms = finish_creating(page, api, id)["arms"]
    assert [arm["value"] for arm in arms] == [18, 7, 10.5]

    play(api, id, 300, lambda decision: decision["price"] < 15)
    page.reload()
    demand = sorted(api.report(id)["demand"], key=lambda step: step["price"])
    sold = plotted(page, "Demand at each price")["Sold"]
    assert sold == pytest.approx([step["conversion"] for step in demand], abs=0.05)


def test_any_policy_can_be_chosen_and_a_refusal_keeps_what_was_typed(page, api, refusals):
    refusals.append("422")
    id = start_creating(page)
    page.get_by_label("Choose a policy").check()
    page.get_by_label("Policy", exact=True).select_option("cluster_rows")
    page.get_by_label("groups", exact=True).fill("1")
    page.get_by_label("features", exact=True).fill("2")
    page.get_by_label("Arms").fill("a\nb\nc")
    button(page, "Create experiment").click()
    expect(page.get_by_role("alert")).to_contain_text("groups")
    page.get_by_label("groups", exact=True).fill("2")
    policy = finish_creating(page, api, id)["policy"]
    assert (policy["name"], policy["groups"], policy["features"]) == ("cluster_rows", 2, 2)


def test_markup_and_odd_names_stay_text_and_fit_a_phone(page, api):
    odd = ["..", "a/b?c#d%", "w" * 256]
    id = api.create([MARKUP, *odd], description=MARKUP, policy="uniform", reward=REPORTED)
    play(api, id, 900, lambda decision: decision["arm"] == MARKUP)
    page.set_viewport_size(PHONE)
    visit(page, id)
    expect(section(page, "Verdict").get_by_role("heading")).to_have_text(f"“{MARKUP}” wins")
    expect(arm_row(page, MARKUP)).to_be_visible()
    section(page, "Traffic over time").get_by_text("Show as a table").click()
    expect(page.get_by_role("columnheader", name=MARKUP)).to_be_attached()
    assert fits_the_screen(page)

    for arm in (*odd[:2], MARKUP):
        button(page, f"Retire {arm}").click()
        expect(page.get_by_role("dialog")).to_contain_text(f"Retire “{arm}”?")
        confirm(page, "Retire")
    assert [arm["id"] for arm in stored(api, id)["arms"] if arm["active"]] == odd[2:]
    expect(page.locator("main img, #toast img")).to_have_count(0)


def test_a_refresh_leaves_focus_and_half_typed_text_alone(page, api):
    id = api.create([f"item-{number}" for number in range(300)])
    visit(page, id)
    arms, verdict = section(page, "Arms"), page.locator(".verdict")
    expect(arms).to_contain_text("Showing 12 of 300")

    page.get_by_label("Find an arm").press_sequentially("item-29")
    api.choose_many(id, 123)
    come_back(page)
    expect(verdict).to_contain_text("123")
    page.keyboard.type("9")
    expect(arms.get_by_role("rowheader")).to_have_text(["item-299"])

    button(page, "Add an arm").press("Enter")
    page.keyboard.type("item-29")
    api.choose_many(id, 333)
    come_back(page)
    expect(verdict).to_contain_text("456")
    page.keyboard.type("99\n")
    expect(arms.get_by_role("rowheader")).to_have_text(["item-299", "item-2999"])
    expect(button(page, "Add an arm")).to_be_focused()


def test_real_rewards_show_with_their_lift_and_warnings(page, api):
    id = api.create(control="a", holdout=0.3, reward={"type": "real", **REPORTED})
    play(api, id, 600, lambda decision: {"a": 1200, "b": 1500}[decision["arm"]], context={"x": 1})
    visit(page, id)
    expect(arm_row(page, "b")).to_contain_text("1,500")
    lift = api.report(id)["lift"]["value"]
    expect(section(page, "Lift")).to_contain_text(f"+{lift:.0f}")
    expect(page.get_by_text("600 decisions came with a context")).to_be_visible()


def test_a_personalised_experiment_leads_with_the_verdict_on_its_lift(page, api):
    id = api.create(
        policy={"name": "linucb", "floor": 0.2}, control="a", holdout=0.4, reward=REPORTED
    )
    for liked, count in (("b", 200), ("a", 100), ("b", 800)):
        context = {"user": {"likes": [liked]}}
        play(api, id, count, lambda decision, arm=liked: decision["arm"] == arm, context=context)
        api.report(id)
    visit(page, id)
    verdict = section(page, "Verdict")
    expect(verdict.get_by_role("heading")).to_have_text("Personalising pays off")
    expect(verdict).to_contain_text("The policy earns more than")
    expect(section(page, "Lift")).to_contain_text("Ahead of the holdout.")


def test_a_range_duels_and_clusters_each_show_their_own_findings(page, api):
    page.set_viewport_size(PHONE)
    policy = {"name": "continuous", "low": 0, "high": 10}
    tuned = api.create(None, policy=policy, reward={"type": "real", **REPORTED})
    play(api, tuned, 400, lambda decision: -abs(decision["point"] - 3))
    visit(page, tuned)
    report = api.report(tuned)
    expect(section(page, "Verdict")).to_contain_text(f"so far is {report['best_point']:g}")
    [curve] = plotted(page, "along the range").values()
    assert curve == pytest.approx([point["mean"] for point in report["curve"]])

    duels = api.create(policy="condorcet")
    play(api, duels, 60, lambda decision: decision["arm"] == "b")
    visit(page, duels)
    last_row = section(page, "Duels").get_by_role("row").last
    expect(last_row).to_have_text(re.compile(r"b\s+100%\s+60 duels"))
    expect(page.get_by_role("button", name="Ship")).to_have_count(0)
    assert fits_the_screen(page)

    policy = {"name": "cluster_rows", "groups": 2, "features": 1, "sigma": 0.1}
    clusters = api.create(["a", "b", "c"], policy=policy)
    rewards = [
        {"decision_id": decision["decision_id"], "observation": [9 * (decision["arm"] == "b")]}
        for decision in api.choose_many(clusters, 200)
    ]
    ok(api.post("/reward/batch", json={"rewards": rewards}))
    visit(page, clusters)
    groups = section(page, "Groups").get_by_role("list").all_inner_texts()
    assert sorted(group.split() for group in groups) == [["a", "c"], ["b"]]


def test_personalising_shows_who_prefers_what_and_which_fields_are_noise(page, api):
    id = start_creating(page)
    page.get_by_label("Personalise").check()
    page.get_by_label("Arms").fill(f"plain\n{MARKUP}")
    assert finish_creating(page, api, id)["policy"]["name"] == "auto"

    contexts = [{MARKUP: ["phone", "desk"][n % 2], "visit": f"v{n}"} for n in range(200)]
    offers = [[["plain", MARKUP][n // 2 % 2]] for n in range(200)]  # so that the log never varies
    calls = [{"context": c, "candidates": own} for c, own in zip(contexts, offers, strict=True)]
    decisions = api.choose_many(id, calls)
    api.reward_many((d, (d["arm"] == "plain") == n % 2) for n, d in enumerate(decisions))
    page.set_viewport_size(PHONE)
    come_back(page)
    tastes = section(page, "Who prefers what").get_by_role("row")
    liked = tastes.filter(has_text="phone").filter(has=page.get_by_text("likes", exact=True))
    expect(liked.get_by_role("cell").nth(1)).to_have_text(MARKUP)
    expect(page.get_by_role("group", name="Changes what to show")).to_contain_text(MARKUP)
    expect(page.get_by_role("group", name="No sign of mattering")).to_contain_text("visit")
    expect(page.locator("main img")).to_have_count(0)
    assert fits_the_screen(page)


def test_a_deleted_experiment_is_said_to_be_gone(page, api, refusals):
    refusals.append("404")
    id = api.create()
    visit(page, id)
    button(page, "Delete experiment").click()
    confirm(page, "Delete")
    assert api.get(f"/experiments/{id}").status_code == 404
    page.go_back()
    expect(page.get_by_role("heading", name="There is no such experiment")).to_be_visible()


def test_the_simulator_compares_regret_and_can_be_cancelled(page, api):
    page.goto("/#/simulator")
    rates, run = page.get_by_label("True success rates"), button(page, "Run simulation")
    rates.fill("10, many")
    run.click()
    expect(page.get_by_role("alert")).to_contain_text("“many” is not one")

    rates.fill("10%, 50%")
    page.get_by_label("Epsilon-greedy").uncheck()
    page.get_by_label("Decisions").fill("500")
    run.click()
    expect(page.get_by_role("heading", name="Thompson sampling lost the least")).to_be_visible()
    regret = plotted(page, "Regret of each policy")
    assert list(regret) == ["Thompson sampling", "Even split"]
    standard_error = 0.4 * (500 / 4 / 50) ** 0.5
    assert regret["Even split"][-1] == pytest.approx(500 * 0.4 / 2, abs=5 * standard_error)

    page.get_by_label("Decisions").fill("1000000")
    run.click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    with page.expect_response(lambda response: response.request.method == "DELETE") as cancelled:
        button(page, "Cancel").click()
    assert ok(api.get(cancelled.value.url))["state"] == "cancelled"
    expect(page.get_by_role("progressbar")).to_have_count(0)
