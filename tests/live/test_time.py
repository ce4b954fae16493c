"""Open reward windows, and clocks that are wrong."""

import numpy as np
import pytest

from armful.live.learning.replay import logged_rows
from tests.support.in_process import InProcess

DAY = 86_400


@pytest.fixture
def armful(sqlite_url):
    with InProcess(sqlite_url) as armful:
        yield armful


def rewards(decisions, **rates):
    rng = np.random.default_rng(len(decisions))
    return [rng.random() < rates[decision["arm"]] for decision in decisions]


def play(armful, id, count, **rates):
    decisions = armful.choose(id, [{}] * count)
    armful.pay(decisions, rewards(decisions, **rates))
    return armful.report(id)


def test_an_open_decision_does_not_take_a_winner_away(armful):
    id = armful.create(policy="uniform", holdout=0.2, control="a")
    for _ in range(6):  # more than a report would read from the log
        before = play(armful, id, 1_000, a=0.1, b=0.2)
    armful.wait(20)
    armful.choose(id, [{}])
    for seconds in (40, 3_600, 20 * 3_600):
        armful.wait(seconds)
        report = armful.report(id)
        assert (report.verdict.state, report.verdict) == ("winner", before.verdict)
        assert report.lift.value == pytest.approx(before.lift.value)


def test_outcomes_that_come_much_later_count_up_to_the_first_open_decision(armful):
    id, decisions = armful.create(policy="uniform", control="a"), []
    for _ in range(20):
        decisions += armful.choose(id, [{}] * 50)
        armful.wait(1)
    armful.choose(id, [{}])
    later = armful.choose(id, [{}] * 100)
    armful.wait(5 * 3_600)
    armful.report(id)
    armful.pay(decisions, rewards(decisions, a=0.1, b=0.3))
    armful.pay(later, rewards(later, a=1, b=0))

    paid = np.array(rewards(decisions, a=0.1, b=0.3))
    is_b = np.array([decision["arm"] == "b" for decision in decisions])
    gain = armful.report(id).arms[1].versus_control.value
    assert gain == pytest.approx(paid[is_b].mean() - paid[~is_b].mean())


@pytest.mark.parametrize("skew", [2 * DAY, -2 * DAY])
@pytest.mark.parametrize("memory", [{"half_life_seconds": 600}, {"window_seconds": 1_200}])
def test_everything_recovers_once_a_wrong_clock_is_put_right(armful, skew, memory):
    id = armful.create(policy={"name": "thompson", "floor": 0.2, **memory})
    play(armful, id, 300, a=0.6, b=0.2)
    unanswered = armful.choose(id, [{}] * 50)
    armful.wait(skew)
    armful.choose(id, [{}])
    armful.report(id)
    armful.wait(-skew)

    report = armful.report(id)
    assert sum(arm.pending for arm in report.arms) == 50 + (skew > 0)
    assert report.arms[0].allocation > 0.85
    assert [warning.code for warning in report.warnings] == ["clock_skew"] * (skew > 0)
    assert len(list(logged_rows(armful.service.reader.source(id)))) == 351
    armful.pay(unanswered, [0] * 50)
    for _ in range(3):
        armful.wait(1_200)
        report = play(armful, id, 300, a=0.2, b=0.6)
    assert report.arms[1].allocation > 0.85
