"""An experiment's page, under the usual policies."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    MARKUP,
    PHONE,
    REPORTED,
    arm_row,
    broken_words,
    button,
    come_back,
    confirm,
    downloaded,
    field,
    finish_creating,
    fits_the_screen,
    play,
    plotted,
    section,
    start_creating,
    stored,
    visit,
)
from tests.support.server import ok


def test_an_experiment_is_watched_trimmed_shipped_and_unpinned(page, api):
    id = api.create(["old", "new", "odd"], policy="uniform", control="old", reward=REPORTED)
    play(api, id, 900, lambda decision: decision["arm"] == "new")
    visit(page, id)
    verdict = section(page, "Verdict")
    expect(verdict.get_by_role("heading")).to_have_text("“new” wins")
    expect(verdict).to_contain_text("900")
    expect(arm_row(page, "new")).to_contain_text("100%")
    expect(section(page, "Metrics")).to_contain_text("+100 pts")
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
    id = start_creating(page, "Personalise")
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
    assert broken_words(section(page, "Who prefers what")) == []
    assert fits_the_screen(page)


def test_a_new_arm_in_a_long_table_is_in_view(page, api):
    id = api.create([f"arm-{number}" for number in range(15)], reward=REPORTED)
    play(api, id, 300, lambda decision: False)
    visit(page, id)
    button(page, "Add an arm").click()
    field(page, "Name").fill("newcomer")
    confirm(page, "Add")
    expect(arm_row(page, "newcomer")).to_be_visible()
    page.goto("/#/nowhere")
    visit(page, id)  # it has had no decision, so only its share of the traffic keeps it in view
    expect(arm_row(page, "newcomer")).to_be_visible()


def test_figures_that_seem_to_disagree_are_explained(page, api):
    id = api.create(policy="uniform", reward=REPORTED)
    for arm, successes in (("a", 20), ("b", 32)):
        decisions = api.choose_many(id, 100, candidates=[arm])
        api.reward_many((decision, n < successes) for n, decision in enumerate(decisions))
    visit(page, id)
    expect(section(page, "Verdict")).to_contain_text(re.compile(r"Successes\s*52"))
    expect(arm_row(page, "b")).to_contain_text("97%")
    expect(section(page, "Arms")).to_contain_text("“Chance best” often runs this high by luck")

    for arm in "ab":
        ok(api.patch(f"/experiments/{id}/arms/{arm}", json={"active": False}))
    come_back(page)
    expect(section(page, "Verdict").get_by_role("heading")).to_have_text("No arm is active")

    tuned = api.create(None, policy={"name": "continuous", "low": 0, "high": 2, "grid_points": 3})
    play(api, tuned, 5, lambda decision: True)
    curve = [{"point": n, "mean": n / 4, "interval": [0, 1]} for n in range(3)]
    report = api.report(tuned) | {"curve": curve, "best_point": 1}
    page.route("**/report", lambda route: route.fulfill(json=report))
    visit(page, tuned)
    expect(section(page, "Verdict")).to_contain_text("highest at 2, but less is known there")


def test_the_starter_commands_and_the_log_stay_within_reach(page, api):
    id = api.create()
    decision = api.choose(id, subject="Zoë")
    visit(page, id)
    expect(section(page, "Send the first decision").locator("pre").first).to_be_visible()
    api.reward(decision)
    come_back(page)
    section(page, "Data").get_by_text("Starter commands").click()
    expect(section(page, "Data").locator("pre").first).to_contain_text(f"{id}/choose")

    button(page, "Download the log").click()
    assert "Zoë" in downloaded(page)
