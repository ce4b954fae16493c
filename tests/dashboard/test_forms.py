"""What every form does with mistakes, doubts and unfinished typing."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import (
    PHONE,
    arm_row,
    button,
    choose,
    confirm,
    field,
    finish_creating,
    is_faulted,
    is_questioned,
    play,
    plotted,
    section,
    start_creating,
    stored,
    visit,
)
from tests.support.server import ok


def start_pricing(page):
    id = start_creating(page, "Find a price")
    choose(field(page, "What to price"), "One product")
    return id


def test_a_mistake_is_marked_focused_and_explained_in_the_forms_words(page, api, refusals):
    refusals += ["409", "422"]
    page.set_viewport_size(PHONE)
    start_pricing(page)
    name, prices = field(page, "Name"), field(page, "Prices")
    for typed, words in (
        ("9 12,50 15", "Is “12,50” one number or two?"),
        ("9 -12 15", "must be above 0"),
        ("999 1 099", "Is “1 099” one number?"),
        ("9 9.0", "is there twice"),
    ):
        prices.fill(typed)
        prices.press("Enter")
        is_faulted(prices, words)

    prices.fill("9 12")
    holdout = field(page, "Holdout, in percent")
    page.get_by_text("More settings").click()
    holdout.fill("150")
    page.get_by_text("More settings").click()
    prices.press("Enter")
    is_faulted(holdout, "must be at most 100%")
    holdout.fill("")

    field(page, "Cost of one sale").fill("6")
    page.get_by_text("Limits on prices").click()
    field(page, "Lowest margin, in percent").fill("60")
    prices.press("Enter")
    is_faulted(field(page, "Lowest margin, in percent"), "No price has this margin")
    field(page, "Lowest margin, in percent").fill("")
    field(page, "Largest step, in percent").fill("10")
    prices.press("Enter")
    is_faulted(field(page, "Today's price"), "for “Largest step, in percent”")

    page.get_by_role("radio", name="Earn the most").check()
    field(page, "Arms").fill("a\nb")
    # The API answers 409 for the first, and 200 for the second, which is just the same.
    for taken in (api.create(["x", "y"]), api.create(["a", "b"])):
        name.fill(taken)
        name.press("Enter")
        is_faulted(name, "That name is taken")

    page.get_by_role("radio", name="Choose a policy").check()
    field(page, "Policy").select_option("cluster_rows")
    field(page, "groups").fill("1")
    field(page, "features").fill("2")
    name.press("Enter")
    is_faulted(field(page, "groups"), "“groups” must be at least 2")


def test_a_price_form_left_as_it_comes_keeps_each_price_and_counts_every_order(page, api):
    id = start_pricing(page)
    field(page, "Prices").fill("20 24")
    field(page, "Cost of one sale").fill("10")
    expect(field(page, "Returning customers").locator(":checked")).to_contain_text("Keep the price")
    experiment = finish_creating(page, api, id)
    assert (experiment["sticky"], experiment["reward"]["aggregate"]) == (True, "sum")
    assert experiment["policy"]["min_margin"] == 0


def test_unlikely_prices_are_questioned_shown_and_corrected(page, api):
    id = start_pricing(page)
    field(page, "Prices").fill("20 9 12.5")
    field(page, "Cost of one sale").fill("25")
    button(page, "Create experiment").click()
    expect(page.get_by_role("alert")).to_contain_text("A sale at any price would make no profit")
    assert [arm["value"] for arm in finish_creating(page, api, id)["arms"]] == [-5, -16, -12.5]
    expect(arm_row(page, "12.5")).to_contain_text("cost 25")

    button(page, "Edit 20").click()
    field(page, "Cost of one sale").fill("2")
    confirm(page, "Save")
    assert stored(api, id)["arms"][0]["value"] == 18

    button(page, "Add an arm").click()
    field(page, "Name").fill("cheap")
    field(page, "Price").fill("-5")
    page.keyboard.press("Enter")
    is_faulted(field(page, "Price"), "must be above 0")
    field(page, "Price").fill("1500")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Do the prices really run from 9 to 1,500?")
    confirm(page, "Cancel")

    play(api, id, 300, lambda decision: decision["price"] < 15)
    demand = sorted(api.report(id)["demand"], key=lambda step: step["price"])
    page.goto("/#/nowhere")
    visit(page, id)
    sold = plotted(page, "Demand at each price")["Sold"]
    assert sold == pytest.approx([step["conversion"] for step in demand], abs=0.05)


def test_the_prices_that_a_margin_rules_out_are_named_before_it_is_saved(page, api):
    id = start_pricing(page)
    field(page, "Prices").fill("9 10 20")
    field(page, "Cost of one sale").fill("8")
    page.get_by_text("Limits on prices").click()
    field(page, "Lowest margin, in percent").fill("15")
    is_questioned(page, "Create experiment", "The lowest margin rules out 9, which")
    finish_creating(page, api, id)
    expect(arm_row(page, "9").locator("[data-label='Traffic now']")).to_have_text("0%")

    button(page, "Edit settings").click()
    page.get_by_text("Limits on prices").click()
    field(page, "Lowest margin, in percent").fill("25")
    is_questioned(page, "Save", "The lowest margin rules out 9 and 10, which")
    confirm(page, "Save")
    assert stored(api, id)["policy"]["min_margin"] == 0.25


def test_every_policy_can_be_created_from_the_fields_that_it_is_given(page, api):
    answers = {"Arms": "a, b", "Prices": "9 12", "Highest reward": "10", "arm": "a"}
    answers |= {"low": "0", "high": "1", "groups": "2", "features": "2"}
    for policy in (item["name"] for item in ok(api.get("/policies"))["items"]):
        id = start_creating(page, "Choose a policy")
        field(page, "Policy").select_option(policy)
        kinds = field(page, "A reward is")
        kinds.select_option(index=kinds.locator("option").count() - 1)
        for label, text in answers.items():
            if field(page, label).count():
                field(page, label).fill(text)
        assert finish_creating(page, api, id)["policy"]["name"] == policy


def test_a_creation_whose_answer_was_lost_can_be_tried_again(page, api, refusals):
    refusals.append("net::ERR_")
    id = start_creating(page, "Earn the most")
    field(page, "Arms").fill("a, b")
    page.route("**/experiments", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Create experiment").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    assert finish_creating(page, api, id)["policy"]["name"] == "thompson"


def test_typing_outlives_a_change_of_goal_and_of_page(page):
    id = start_creating(page, "Tune a number")
    field(page, "Lowest value").fill("3")
    page.get_by_role("radio", name="Find a price").check()
    choose(field(page, "What to price"), "One product")
    expect(field(page, "Prices")).to_have_value("")
    field(page, "Prices").fill("9 12")
    page.get_by_role("link", name="Simulator").click()
    page.get_by_label("True success rates").fill("1 2")
    page.go_back()
    expect(field(page, "Name")).to_have_value(id)
    expect(field(page, "Prices")).to_have_value("9 12")
    page.get_by_role("radio", name="Tune a number").check()
    expect(field(page, "Lowest value")).to_have_value("3")
    page.go_forward()
    expect(page.get_by_label("True success rates")).to_have_value("1 2")


@pytest.mark.slow
def test_the_simulator_left_as_it_comes_reaches_a_verdict(page):
    page.goto("/#/simulator")
    expect(page.get_by_label("True success rates")).to_have_value("4, 5, 6")
    button(page, "Run simulation").click()
    tested = page.get_by_role("row").filter(has_text="A/B test")
    expect(tested).to_contain_text(re.compile(r"About [1-9]\d?,\d00\s"))


@pytest.mark.slow
def test_the_simulator_states_its_inputs_and_can_be_cancelled(page, api, refusals):
    refusals.append("422")
    page.goto("/#/simulator")
    rates, run = page.get_by_label("True success rates"), button(page, "Run simulation")
    rates.fill("4,5 5,5")
    run.click()
    is_faulted(rates, "Is “4,5” one number or two?")

    rates.fill("10%, 50%")
    run.click()
    tested = page.get_by_role("row").filter(has_text="A/B test")
    expect(tested).to_contain_text(re.compile(r"About [1-9]\d?0*\s"))  # with no "Decisions" given
    page.get_by_label("A/B test").uncheck()
    field(page, "Decisions").fill("500")
    run.click()
    results = section(page, "Thompson sampling lost the least")
    expect(results).to_contain_text("of 500 decisions")
    regret = plotted(page, "Successes lost by each policy")
    standard_error = 0.4 * (500 / 4 / 50) ** 0.5
    assert regret["Even split"][-1] == pytest.approx(500 * 0.4 / 2, abs=5 * standard_error)

    rates.fill("1 2 3")
    field(page, "Decisions").fill("900000000000")
    run.click()
    is_faulted(field(page, "Decisions"), "“Decisions” must be at most")
    expect(results).to_contain_text("With true rates of 10% and 50%, over 50 runs of 500 decisions")

    field(page, "Decisions").fill("1000000")
    run.click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    with page.expect_response(lambda response: response.request.method == "DELETE") as cancelled:
        button(page, "Cancel").click()
    assert api.get(cancelled.value.url).json()["state"] == "cancelled"
    expect(page.get_by_role("progressbar")).to_have_count(0)
