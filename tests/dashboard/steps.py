"""What the dashboard's tests do again and again."""

import re
import uuid

from playwright.sync_api import expect

from tests.support.server import ok

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 740}
REPORTED = {"missing": "ignore"}


def stored(api, id):
    return ok(api.get(f"/experiments/{id}"))


def start_creating(page, goal):
    id = uuid.uuid4().hex
    page.goto("/#/new")
    field(page, "Name").fill(id)
    page.get_by_role("radio", name=goal).check()
    return id


def finish_creating(page, api, id):
    button(page, "Create experiment").click()
    expect(page).to_have_url(re.compile(f"#/experiments/{id}$"))
    expect(section(page, "Verdict")).to_be_visible()
    return stored(api, id)


def field(within, label):
    return within.get_by_label(label, exact=True)


def is_faulted(control, words):
    """The field is marked, focused and explained, where it can be seen."""
    expect(control).to_have_accessible_description(re.compile(re.escape(words)))
    expect(control).to_have_attribute("aria-invalid", "true")
    expect(control).to_be_focused()
    expect(control.page.get_by_role("alert").filter(has_text=words)).to_be_in_viewport()


def hold(page, pattern, method):
    """Keeps matching requests from the server. Gives a list of them, each with a `continue_`."""
    held = []
    page.route(pattern, lambda r: held.append(r) if r.request.method == method else r.fallback())
    return held


def visit(page, id):
    page.goto(f"/#/experiments/{id}")
    expect(page.get_by_role("heading", name=id)).to_be_visible()
    expect(section(page, "Verdict")).to_be_visible()


def section(page, title):
    return page.get_by_role("region", name=title, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def confirm(page, action):
    dialog = page.get_by_role("dialog")
    button(dialog, action).click()
    expect(dialog).to_have_count(0)


def row(page, card, text):
    return section(page, card).get_by_role("row").filter(has_text=text)


def group(page, title):
    return page.get_by_role("group", name=title, exact=True)


def choose(menu, words):
    """Picks the option that starts with these words."""
    option = menu.get_by_text(re.compile(rf"^\s*{re.escape(words)}"))
    menu.select_option(label=option.inner_text().strip())


def is_questioned(page, action, words):
    """The first press of the button only asks."""
    button(page, action).click()
    expect(page.get_by_role("alert").filter(has_text=words)).to_be_visible()


def arm_row(page, arm):
    name = page.get_by_text(arm, exact=True)
    return section(page, "Arms").get_by_role("row").filter(has=name)


def plotted(page, label):
    """What Chart.js has drawn, by the name of each series."""
    return page.get_by_role("img", name=label).evaluate(
        """async (canvas) => {
            await document.fonts.ready;
            const named = Chart.getChart(canvas).data.datasets.filter((set) => set.label);
            return Object.fromEntries(named.map((set) => [set.label, set.data]));
        }"""
    )


def play(api, id, count, reward, **body):
    """`reward` gives each decision's outcome."""
    api.reward_many((decision, reward(decision)) for decision in api.choose_many(id, count, **body))


def come_back(page):
    """As on a return to the tab, which refreshes it without the usual pause."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def broken_words(within):
    """The words that run over two lines."""
    return within.evaluate(
        r"""(element) => {
            const [texts, range] = [document.createTreeWalker(element, 4), new Range()];
            const broken = [];
            while (texts.nextNode())
                for (const { 0: word, index } of texts.currentNode.data.matchAll(/\w+/g)) {
                    range.setStart(texts.currentNode, index);
                    range.setEnd(texts.currentNode, index + word.length);
                    if (range.getClientRects().length > 1) broken.push(word);
                }
            return broken;
        }"""
    )


def downloaded(page):
    """The text of the file that the open dialog fetches."""
    with page.expect_download() as saved:
        confirm(page, "Download")
    return saved.value.path().read_text()
