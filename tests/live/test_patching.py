"""Settings that change while an experiment runs."""

import pytest

from armful.errors import Conflict
from armful.live.management.changes import list_changes
from tests.support.in_process import InProcess


@pytest.fixture(scope="module")
def armful(tmp_path_factory):
    with InProcess(f"sqlite:///{tmp_path_factory.mktemp('patching')}/armful.db") as armful:
        yield armful


def test_a_cap_applies_to_what_was_learned_before_and_can_be_lifted(armful):
    id = armful.create(["a"], reward={"type": "real"})
    armful.pay(armful.choose(id, [{}] * 3), [10, 20, 25_000])
    for cap, total in ((100, 130), (None, 25_030)):
        armful.patch(id, reward={"cap": cap})
        assert armful.report(id).arms[0].reward_sum == total


def test_a_shorter_window_settles_what_is_past_it(armful):
    id = armful.create(["a"])
    first, *_ = armful.choose(id, [{}] * 3)
    armful.wait(600)
    armful.patch(id, reward={"window_seconds": 60})
    assert armful.report(id).arms[0].pending == 0
    assert armful.pay([first], [1])[0]["status"] == "late"


@pytest.mark.parametrize(
    "change", [{"plan": {"subjects": 100}}, {"blocks": {}}, {"reward": {"type": "real"}}]
)
def test_a_change_that_would_spoil_the_results_is_refused_once_there_are_some(armful, change):
    fresh, running = armful.create(sticky=True), armful.create(sticky=True)
    armful.choose(running, [{"subject": "s"}])
    armful.patch(fresh, **change)
    with pytest.raises(Conflict) as refusal:
        armful.patch(running, **change)
    assert refusal.value.code == "unsound_change"


def test_a_switch_and_a_switch_back_both_leave_a_trace(armful):
    id = armful.create()
    for policy in ("uniform", "uniform", "thompson"):
        armful.patch(id, policy=policy)
    _, *changes = list_changes(armful.service.database, id, None, 10, False)["items"]
    names = [
        (each["before"]["policy"]["name"], each["after"]["policy"]["name"]) for each in changes
    ]
    assert names == [("thompson", "uniform"), ("uniform", "thompson")]
