"""What the pages say when the server is slow or failing, and what needs attention."""

import re
import uuid

from playwright.sync_api import expect

from tests.dashboard.steps import button, come_back, confirm, field, hold, section, visit
from tests.support.server import ok

OVERLOADED = {"status": 503, "json": {"code": "overloaded", "detail": "The server is busy."}}


def listing(page, api, ids):
    """Opens the list as if the shared server held only these."""
    items = [ok(api.get(f"/experiments/{id}")) for id in ids]
    page.route(re.compile(r"/experiments\?"), lambda route: route.fulfill(json={"items": items}))
    page.goto("/#/")


def test_experiments_that_need_attention_are_counted_first_and_filtered(page, api):
    ids = [api.create(id=f"e{number}-{uuid.uuid4().hex}") for number in range(22)]
    troubled = ids[:2]  # the oldest, which would be on the second page
    for id in troubled:
        api.choose_many(id, 300, context={"unused": 1})
    hidden = api.create(description="Last spring's banner", archived=True)
    listing(page, api, [*ids, hidden])
    names = page.get_by_role("rowheader")
    expect(button(page, "Need attention 2")).to_be_visible()
    assert set(names.all_inner_texts()[:2]) == set(troubled)
    (low := page.get_by_role("link", name="e5-")).click()
    expect(section(page, "Verdict")).to_be_visible()
    page.go_back()
    expect(low).to_be_in_viewport()
    field(page, "Find an experiment").fill("banner spring")
    expect(names).to_contain_text([hidden])
    field(page, "Find an experiment").fill("")
    button(page, "Need attention 2").click()
    expect(names).to_have_count(2)

    field(page, "Find an experiment").fill("e1-")
    page.get_by_role("link", name="e1-").click()
    expect(section(page, "Verdict")).to_be_visible()
    page.go_back()
    expect(field(page, "Find an experiment")).to_have_value("e1-")
    expect(names).to_have_text([ids[1]])
    hold(page, "**/report", "GET")
    page.reload()
    expect(button(page, "Need attention …")).to_be_visible()


def test_an_experiment_of_candidates_alone_is_not_listed_as_having_no_arms(page, api):
    listing(page, api, [api.create(None, policy="auto")])
    expect(page.locator("[data-label=Arms]")).to_have_text("Sent by calls")


def test_old_figures_are_marked_and_the_marker_tries_again(page, api, refusals):
    refusals.append("503")
    id = api.create()
    listing(page, api, [id])
    for shown in (page.get_by_text("No traffic"), section(page, "Verdict")):
        expect(shown).to_be_visible()
        page.route("**/report", lambda route: route.fulfill(**OVERLOADED))
        come_back(page)
        expect(page.get_by_role("alert")).to_contain_text("What you see may be out of date")
        with page.expect_request("**/report"):
            button(page, "Out of date: try again now").click()
        expect(page.get_by_role("alert")).to_contain_text("Trying again")
        page.unroute("**/report")
        come_back(page)
        expect(button(page, "Live: pause updates")).to_be_visible()
        page.goto(f"/#/experiments/{id}")


def test_an_outage_is_shown_and_the_page_recovers_by_itself(page, api, refusals):
    refusals.append("net::ERR_")
    id = api.create()
    visit(page, id)
    page.route("**/experiments/**", lambda route: route.abort("connectionrefused"))
    come_back(page)
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")
    expect(section(page, "Arms")).to_be_visible()
    page.unroute_all()
    api.choose_many(id, 77)
    page.clock.fast_forward(2_000)
    expect(section(page, "Verdict")).to_contain_text("77")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_slow_change_shows_its_progress_and_offers_no_false_cancel(page, api, refusals):
    refusals.append("404")
    id = api.create(pinned_arm="a")
    visit(page, id)
    patches = hold(page, f"**/{id}", "PATCH")
    button(page, "Unpin").click()
    expect(page.locator("#toast")).to_have_text("Unpinning…")
    patches.pop().continue_()
    expect(page.locator("#toast")).to_contain_text("Unpinned")

    deletions = hold(page, f"**/{id}", "DELETE")
    button(page, "Delete experiment").click()
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("Under way. Closing will not stop it.")
    expect(button(page, "Cancel")).to_have_count(0)
    confirm(page, "Close")
    deletions.pop().continue_()
    expect(page.locator("#toast")).to_contain_text("is deleted")
    page.go_back()
    expect(page.get_by_role("heading", name="There is no such experiment")).to_be_visible()
