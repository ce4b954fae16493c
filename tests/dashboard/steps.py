"""What the dashboard's tests do again and again."""

from playwright.sync_api import expect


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
