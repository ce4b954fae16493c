import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import button, come_back, section, visit
from tests.dashboard.tab import Tab
from tests.support.needs import missing
from tests.support.server import Server, ok

KEY, CLIENT_KEY = "it's-$ecret", "for-clients"


@pytest.fixture(scope="module")
def protected_server(browser, tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('dashboard')}/armful.db"
    with Server(url, key=KEY, ARMFUL_CLIENT_KEY=CLIENT_KEY) as server:
        yield server


@pytest.fixture
def server(protected_server, refusals):
    """With no experiments."""
    refusals.append("401")
    yield protected_server
    for experiment in ok(protected_server.api.get("/experiments"))["items"]:
        ok(protected_server.api.delete(f"/experiments/{experiment['id']}"))


@pytest.fixture
def page(browser, server, refusals):
    with Tab(browser, server.url) as tab, tab.lent(refusals) as page:
        yield page


def sign_in(page, key=KEY):
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")


def test_only_the_admin_key_opens_it_and_no_address_holds_the_key(page, server, refusals):
    refusals.append("403")
    id, addresses = server.api.create(description="Hidden plans"), []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(f"/#/experiments/{id}")
    expect(page.get_by_label("Admin key")).to_be_focused()
    for key, refusal in (("wröng ключ", "not known"), (CLIENT_KEY, "needs the admin key")):
        sign_in(page, key)
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    expect(page.get_by_text("Hidden plans")).to_have_count(0)

    sign_in(page)
    expect(page.get_by_text("Hidden plans")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Hidden plans")).to_be_visible()
    assert not any("ecret" in address for address in [page.url, *addresses])

    button(page, "Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()


def test_the_first_commands_work_as_shown(page, server):
    if not shutil.which("curl"):
        missing("curl")
    page.goto("/")
    sign_in(page)
    commands = section(page, "Start your first experiment").locator("pre")
    expect(commands).to_have_count(3)
    for command in commands.all_inner_texts():
        bare = {"PATH": os.environ["PATH"]}
        subprocess.run(["sh", "-c", command], env=bare, check=True, capture_output=True)
    assert sum(arm["reward_sum"] for arm in server.api.arms("banner").values()) == 1

    come_back(page)
    expect(commands).to_have_count(0)
    page.get_by_role("link", name="banner").click()
    expect(section(page, "Arms").get_by_role("rowheader")).to_have_text(["red", "green", "blue"])


def test_an_outage_is_shown_and_the_page_recovers_by_itself(page, server, refusals):
    refusals.append("net::ERR_")
    id = server.api.create()
    page.goto("/")
    sign_in(page)
    visit(page, id)
    server.kill()
    try:
        come_back(page)
        expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")
        expect(section(page, "Arms")).to_be_visible()
    finally:
        server.start()
    server.api.choose_many(id, 77)
    expect(section(page, "Verdict")).to_contain_text("77")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_api_can_be_tried_out_from_its_documentation(page, server):
    page.goto("/docs")
    button(page, "Authorize").click()
    page.locator("#auth-bearer-value").fill(KEY)
    page.keyboard.press("Enter")
    button(page, "Close").first.click()
    page.get_by_text("Create Experiment").click()
    button(page, "Try it out").click()
    button(page, "Execute").click()
    expect(page.locator(".live-responses-table .response")).to_contain_text(re.compile("^201"))
    assert list(server.api.arms("banner")) == ["red", "green", "blue"]
