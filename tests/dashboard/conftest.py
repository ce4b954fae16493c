import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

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
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright's event loop runs, `asyncio.run` fails."""
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        missing("Chromium or Chrome")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


@pytest.fixture
def refusals():
    """What a test adds here may appear in the console, such as the status of a failed call."""
    return []


@pytest.fixture
def page(browser, server, refusals):
    """A tab, whose test fails on a console error, an alert or a request to another host.

    Chromium reports each breach of a content security policy as a console error.
    """
    errors, hosts = [], set()
    with browser.new_context(base_url=server.url) as context:
        context.set_default_timeout(PATIENCE_MS)
        tab = context.new_page()
        tab.on("console", lambda line: line.type == "error" and errors.append(line.text))
        tab.on("pageerror", lambda error: errors.append(error.stack))
        tab.on("dialog", lambda alert: (errors.append(f"alert: {alert.message}"), alert.dismiss()))
        tab.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        yield tab
    assert [error for error in errors if not any(known in error for known in refusals)] == []
    assert hosts - {""} == {urlsplit(server.url).netloc}
