"""Tests, ads, catalogues and a team's data, as a product manager meets them."""

import re
import uuid

from playwright.sync_api import expect

from tests.dashboard.steps import (
    MARKUP,
    PHONE,
    REPORTED,
    arm_row,
    button,
    choose,
    come_back,
    confirm,
    downloaded,
    field,
    finish_creating,
    fits_the_screen,
    group,
    is_faulted,
    is_questioned,
    row,
    section,
    start_creating,
    stored,
    visit,
)
from tests.dashboard.tab import Tab
from tests.support.server import ok


def test_a_test_is_planned_guarded_and_broken_down_on_a_phone(page, api):
    page.set_viewport_size(PHONE)
    id = start_creating(page, "Run an A/B test")
    field(page, "Arms").fill("old, new")
    field(page, "New visitors a day").fill("2000")
    expect(page.get_by_role("status").filter(has_text="At most")).to_contain_text("11 days")
    field(page, "It arrives within").fill("7 days")
    expect(page.get_by_role("status").filter(has_text="At most")).to_contain_text("17 days")
    page.get_by_text("Guardrails and other metrics").click()
    metric = group(page, "New metric 1")
    field(metric, "Event").fill("error refund")
    is_questioned(page, "Create experiment", "Is “error refund” the name of one event?")
    field(metric, "Event").fill(error := f"error-{id}")
    choose(field(metric, "Role"), "Guardrail: it must not rise")
    experiment = finish_creating(page, api, id)
    assert (experiment["policy"]["name"], experiment["control"]) == ("ab_test", "old")
    assert (experiment["plan"]["lift"], experiment["plan"]["daily_subjects"]) == (0.2, 2000)

    calls = [{"subject": n, "context": {"device": [MARKUP, "desk"][n % 2]}} for n in range(600)]
    decisions = api.choose_many(id, calls)
    api.reward_many((decision, n % 7 == 0) for n, decision in enumerate(decisions))
    events = [
        {"decision_id": each["decision_id"], "metric": error, "value": each["arm"] == "new"}
        for each in decisions
    ]
    ok(api.post("/events/batch", json={"events": events}))
    come_back(page)
    expect(row(page, "Metrics", "Guardrail breached")).to_contain_text("new")
    expect(arm_row(page, "new")).to_contain_text("Breaks a guardrail")
    expect(button(page, "Add an arm")).to_have_count(0)
    expect(section(page, "Verdict").get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_role("heading", name="Only one arm can be shipped")).to_be_visible()
    field(page, "Field of the context").fill("device")
    button(page, "Break down").click()
    expect(row(page, "Breakdown", MARKUP)).to_contain_text("300 decisions")
    for title, other_unit in (("Difference", "%"), ("Change", "pts")):
        cells = section(page, "Breakdown").locator(f"[data-label={title}]")
        assert other_unit not in "".join(cells.all_inner_texts())
    arm = section(page, "Breakdown").locator("[data-label=Arm]").first
    assert arm.bounding_box()["width"] > PHONE["width"] / 2  # so that its name is not broken
    assert fits_the_screen(page)


def test_ads_leave_shadow_and_show_their_candidates_and_positions(page, api):
    id = api.create(None, policy="auto", holdout=1, position_weights=[1, 0.4], reward=REPORTED)
    body = {"k": 2, "candidates": ["x", "y", "z"], "baseline": ["y", "x"]}
    for _ in range(3):
        api.reward(ok(api.post(f"/experiments/{id}/rank", json=body))["decisions"][0])
    visit(page, id)
    expect(row(page, "Candidates", "y").last).to_contain_text("100%")
    expect(section(page, "Positions")).to_contain_text(re.compile(r"Position 2\s*40%"))
    button(page, "Ramp up").click()
    confirm(page, "Save")
    expect(section(page, "Ramp")).to_contain_text(re.compile(r"Served by the policy\s*10%"))
    assert stored(api, id)["holdout"] == 0.9


def test_a_budget_is_created_given_to_an_arm_spent_changed_and_deleted(page, api):
    page.set_viewport_size(PHONE)
    name, id = f"0-{uuid.uuid4().hex}", api.create([{"id": "ad", "value": 2.5}, "house"])
    page.goto("/#/budgets")
    button(page, "New budget").click()
    field(page, "Name").fill(name)
    field(page, "Amount").fill("100")
    field(page, "Days follow the time in").fill("Asia/Tokyo")
    confirm(page, "Save")
    visit(page, id)
    button(page, "Edit ad").click()
    field(page, "Budget").fill(name)
    confirm(page, "Save")

    api.reward_many((each, 1) for each in api.choose_many(id, 8, candidates=["ad"]))
    page.goto("/#/budgets")
    budget = page.get_by_role("row").filter(has_text=name)
    expect(budget).to_contain_text("20 of 100")
    assert fits_the_screen(page)
    button(page, f"Change {name}").click()
    field(page, "Amount").fill("20")
    confirm(page, "Save")
    expect(budget.locator(".badge")).to_have_text("Spent")
    assert ok(api.get(f"/budgets/{name}"))["timezone"] == "Asia/Tokyo"
    button(page, f"Delete {name}").click()
    confirm(page, "Delete")
    expect(budget).to_have_count(0)


def test_a_catalogue_is_created_and_its_items_are_searched(page, api):
    id = start_creating(page, "Find a price")
    choose(field(page, "What to price"), "A catalogue, with a price for each visitor")
    changes = field(page, "Price changes to try, in percent")
    changes.fill("0.9 1 1.1")
    is_questioned(page, "Create experiment", "Do you mean changes of only +0.9%, +1% and +1.1%?")
    changes.fill("-10 -5 0 5 10")
    page.get_by_text("Limits on prices").click()
    field(page, "Lowest margin, in percent").fill("0.2")
    is_questioned(page, "Create experiment", "Do you mean 0.2%, and not 20%?")
    field(page, "Lowest margin, in percent").fill("20")
    experiment = finish_creating(page, api, id)
    assert [arm["factor"] for arm in experiment["arms"]] == [0.9, 0.95, 1, 1.05, 1.1]
    assert (experiment["control"], experiment["policy"]["min_margin"]) == ("today", 0.2)

    expect(section(page, "Arms")).not_to_contain_text("Traffic now")

    items = [{"id": name, "price": 40, "cost": 22} for name in ("lamp", "rug", "rug")]
    api.choose_many(id, [{"item": item} for item in items])
    come_back(page)
    expect(row(page, "Items", "rug")).to_contain_text("cost 22.00")
    page.get_by_label("Find an item").fill("LA")
    expect(row(page, "Items", "rug")).to_have_count(0)
    expect(row(page, "Items", "lamp")).to_be_visible()


def test_a_trial_in_which_lower_is_better_is_decided_and_locked(page, api):
    id = start_creating(page, "Run a trial")
    field(page, "Arms").fill("placebo, drug")
    field(page, "Keep the arms level within").fill("site")
    choose(field(page, "A better result is"), "Lower")
    experiment = finish_creating(page, api, id)
    assert (experiment["blocks"]["strata"], experiment["plan"]["lift"]) == (["site"], -0.4)

    decisions = api.choose_many(id, [{"subject": n, "context": {"site": "x"}} for n in range(300)])
    relapses = {"placebo": 2, "drug": 10}
    api.reward_many((d, n % relapses[d["arm"]] == 0) for n, d in enumerate(decisions))
    come_back(page)
    verdict = section(page, "Verdict")
    expect(verdict.get_by_role("heading")).to_have_text("“drug” wins")
    expect(verdict).to_contain_text("300 are in by now")
    expect(row(page, "Metrics", "Lower is better").locator(".gain")).to_contain_text("−")
    button(page, "Lock").click()
    confirm(page, "Lock for good")
    expect(button(page, "Delete experiment")).to_have_count(0)
    assert stored(api, id)["locked"]


def test_a_files_columns_are_assigned_in_a_preview_before_it_is_imported(page, api, tmp_path):
    id, file = api.create(), tmp_path / "results.csv"
    file.write_text("Version;Converted;Town, or city\na;1;Lyon\na;0;Köln\nb;1;Graz\n")
    visit(page, id)
    button(page, "Import a file").click()
    dialog = page.get_by_role("dialog")
    field(dialog, "File").set_input_files(file)
    expect(dialog).to_contain_text("Choose the column that holds the arm and reward.")
    for column, role in {
        "Version": "Arm",
        "Converted": "Reward",
        "Town, or city": "Nothing",
    }.items():
        choose(field(dialog, column), role)
    assert field(dialog, "Version").locator("option").count() < 12
    expect(dialog.get_by_role("row").nth(1)).to_have_text(re.compile(r"a\s*2\s*1"))
    assert api.log(id) == []
    confirm(page, "Import")
    assert [(each["arm"], each["reward"], each["context"]) for each in api.log(id)] == [
        ("a", 1, None),
        ("a", 0, None),
        ("b", 1, None),
    ]


def test_a_file_is_corrected_and_its_dates_are_read_as_the_form_says(page, api, tmp_path, refusals):
    refusals.append("net::ERR_")
    id, file = api.create(), tmp_path / "results.csv"
    file.write_text("arm,reward,time\na,1,01/02/2024 00:30\n")
    visit(page, id)
    button(page, "Import a file").click()
    dialog = page.get_by_role("dialog")
    field(dialog, "File").set_input_files(file)
    expect(dialog).to_contain_text("Set “Dates are written”")
    file.write_text("arm,reward,time\na,1,01/02/2024 00:30\nb,0,\n")
    choose(field(dialog, "Dates are written"), "Day first")
    expect(dialog).to_contain_text("The file has changed since you chose it")

    with page.expect_file_chooser() as chooser:
        field(dialog, "File").click()
    chooser.value.set_files(file)
    field(dialog, "Times with no zone are in").fill("Europe/Paris")
    expect(dialog).to_contain_text("What the file holds")
    confirm(page, "Import")
    assert [each["created_at"][:16] for each in api.log(id)] == ["2024-01-31T23:30"] * 2

    # Only its last row tells the order of its dates, and its start ends inside a quoted cell.
    rows = ['a,0,01/02/2024,"' + "line\n" * 2_000 + '"'] * 30 + ["b,1,13/02/2024,short"]
    (large := tmp_path / "large.csv").write_text("\n".join(["arm,reward,time,note", *rows]))
    button(page, "Import a file").click()
    field(dialog, "File").set_input_files(large)
    expect(dialog.get_by_role("row").nth(1)).to_have_text(re.compile(r"a\s*30\s*0"))
    confirm(page, "Cancel")

    button(page, "Download the log").click()
    field(page, "First day").press_sequentially("0202")  # it has no year
    button(dialog, "Download").click()
    is_faulted(field(page, "First day"), "There is no such date")


def test_a_day_is_the_browsers_own_going_in_and_coming_out(browser, sqlite_server, api, tmp_path):
    id, file = api.create(), tmp_path / "results.csv"
    file.write_text("arm,reward,time,subject\na,1,2024-03-01,first\nb,0,2024-03-02,second\n")
    with Tab(browser, sqlite_server.url, "America/Los_Angeles") as tab, tab.lent([]) as page:
        visit(page, id)
        button(page, "Import a file").click()
        dialog = page.get_by_role("dialog")
        field(dialog, "File").set_input_files(file)
        expect(dialog).to_contain_text("What the file holds")
        confirm(page, "Import")
        button(page, "Download the log").click()
        for bound in ("First day", "Last day"):
            field(dialog, bound).fill("2024-03-01")
        log = downloaded(page)
    assert "first" in log and "second" not in log


def test_a_file_is_imported_again_only_if_asked_and_an_import_is_undone(page, api, tmp_path):
    id, file = api.create(), tmp_path / "results.csv"
    file.write_text("arm,reward\na,1\na,0\nb,0\n")
    ok(api.post(f"/experiments/{id}/import", content=file.read_bytes()))
    visit(page, id)
    button(page, "Import a file").click()
    dialog = page.get_by_role("dialog")
    field(dialog, "File").set_input_files(file)
    expect(dialog).to_contain_text("This file repeats rows of the import")
    field(dialog, "Rows that it has already").select_option("true")
    confirm(page, "Import")
    assert len(api.log(id)) == 6

    page.get_by_text("Record of changes", exact=True).click()
    expect(button(page, "Undo import")).to_have_count(2)
    button(page, "Undo import").first.click()
    confirm(page, "Undo import")
    expect(page.get_by_text("Undid the import of 3 decisions")).to_be_visible()
    expect(button(page, "Undo import")).to_have_count(1)
    assert len(api.log(id)) == 3


def test_a_subject_is_looked_up_and_erased(page, api, refusals):
    refusals.append("422")
    id, subject = api.create(), f"{uuid.uuid4()}/é?"
    api.choose_many(id, 200, subject=subject, context={"town": "Lyon"})
    shop = api.create([{"id": "same", "factor": 1}], policy="uniform")
    api.choose(shop, subject=subject, item={"id": "lamp", "price": 40})
    page.goto("/#/subjects")

    def look_up(name):
        field(page, "Subject").fill(name)
        button(page, "Look up").click()

    look_up(subject)
    expect(page.get_by_role("row").last).to_contain_text("Lyon")
    button(page, "Show more").click()
    expect(page.get_by_role("row").last).to_contain_text("lamp at 40.00")
    look_up("x" * 5_000)
    expect(page.get_by_role("alert")).to_be_visible()
    expect(button(page, "Erase this subject")).to_have_count(0)

    for name, outcome in ((subject.upper(), "Nobody matched."), (subject, "Erased.")):
        look_up(name)
        button(page, "Erase this subject").click()
        confirm(page, "Erase")
        expect(page.get_by_text(outcome, exact=True)).to_be_visible()
    assert {(each["subject"], each["context"]) for each in api.log(id)} == {(None, None)}
