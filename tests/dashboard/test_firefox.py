import shutil
import uuid

from tests.dashboard.firefox import running_firefox
from tests.dashboard.steps import play
from tests.support.needs import missing

ENTER = "\ue007"


def test_an_experiment_is_created_read_and_shipped_in_firefox(sqlite_server, api, tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox") or missing("Firefox")
    id = uuid.uuid4().hex
    with running_firefox(program, tmp_path) as firefox:
        firefox.send("Navigate", url=f"{sqlite_server.url}/#/new")
        firefox.type("Name", id + ENTER)
        firefox.find("//*[@role='alert'][contains(., 'Fill this in')]")
        assert firefox.evaluate("document.activeElement.name") == "arms"
        firefox.type("Arms", "old, new")
        firefox.click("Create experiment")
        firefox.find("//h2[contains(., 'Waiting for the first decision')]")

        play(api, id, 77, lambda decision: decision["arm"] == "new")
        firefox.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        firefox.find("//dd[.='77']")
        assert firefox.evaluate("Chart.getChart(document.querySelector('canvas')).width") > 100
        firefox.send("ElementClick", id=firefox.find("//button[@aria-label='Ship new']"))
        firefox.send("ElementClick", id=firefox.find("//dialog//button[@type='submit']"))
        firefox.find("//h2[contains(., 'is shipped')]")
    assert {decision["arm"] for decision in api.choose_many(id, 20)} == {"new"}
