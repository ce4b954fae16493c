import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.tab import PATIENCE_MS, Tab
from tests.support.needs import missing

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--disable-gpu",  # emulating one is slower than drawing without
]


@pytest.fixture(scope="package")
def playwright():
    """Not for the session: while Playwright's event loop runs, `asyncio.run` fails."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="package")
def browser(playwright):
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        missing("Chromium or Chrome")
    # Playwright turns the back-forward cache off, and people's browsers have it on.
    usual = ["--disable-back-forward-cache"]
    return playwright.chromium.launch(executable_path=path, args=FLAGS, ignore_default_args=usual)


@pytest.fixture(scope="package")
def tab(browser, sqlite_server):
    """Shared by most tests, since loading the page costs more than using it."""
    with Tab(browser, sqlite_server.url) as tab:
        yield tab


@pytest.fixture
def refusals():
    """What a test adds here may appear in the console, such as the status of a failed call."""
    return []


@pytest.fixture
def page(tab, refusals):
    with tab.lent(refusals) as page:
        yield page


@pytest.fixture
def api(one_api):
    return one_api
