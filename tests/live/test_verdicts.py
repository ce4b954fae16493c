"""Plans, stored verdicts and guardrails, on the live service with a clock to move."""

from itertools import count
from random import Random

import numpy as np
import pytest

from armful.live.serving import choose
from armful.live.serving.requests import EventRequest
from tests.support.in_process import InProcess

DAY, PEOPLE = 86_400, count()


@pytest.fixture(scope="module")
def armful(tmp_path_factory):
    with InProcess(f"sqlite:///{tmp_path_factory.mktemp('verdicts')}/armful.db") as armful:
        yield armful


def enrol(armful, id, size, rates, errors=None):
    """A day's subjects, of whom only the successes are reported. Returns the share of `b`."""
    calls = [{"subject": f"s{next(PEOPLE)}"} for _ in range(size)]
    decisions, luck = armful.choose(id, calls), np.random.default_rng(size).random((size, 2))
    is_b = np.array([decision["arm"] == "b" for decision in decisions]) * 1
    won = [decisions[n] for n in np.flatnonzero(luck[:, 0] < np.array(rates)[is_b])]
    armful.pay(won, [1] * len(won))
    if errors:
        failed = np.flatnonzero(luck[:, 1] < np.array(errors)[is_b])
        armful.run(
            armful.service.traffic.record_events(
                [EventRequest(metric=id, **calls[n]) for n in failed]
            )
        )
    armful.wait(1.2 * DAY)
    armful.report(id)
    return is_b.mean()


def test_a_plan_shows_its_progress_and_ends_with_an_estimate_that_stays(armful, monkeypatch):
    # Blocks ignore the seed, and a plan finds a winner among equal arms now and then.
    monkeypatch.setattr(choose, "secrets", Random(0))
    id = armful.create(
        policy="uniform", blocks={}, control="a", plan={"subjects": 200, "daily_subjects": 50}
    )
    enrol(armful, id, 100, [0.4, 0.4])
    report = armful.report(id)
    assert (report.verdict.state, report.verdict.decisions_needed) == ("collecting", 100)
    assert (report.plan.progress, report.plan.days_left) == (pytest.approx(0.5), 3)
    enrol(armful, id, 100, [0.4, 0.4])
    verdict = (report := armful.report(id)).verdict
    assert (verdict.state, verdict.reason, report.plan.complete) == (
        "inconclusive",
        "plan_complete",
        True,
    )
    assert verdict.estimate.interval == pytest.approx(report.arms[1].versus_control.interval)
    assert verdict.estimate.interval[0] < 0 < verdict.estimate.interval[1] < 0.3
    enrol(armful, id, 500, [0.1, 0.9])
    assert armful.report(id).verdict == verdict


def test_a_winner_keeps_its_time_and_the_traffic_until_it_is_proved_worse(armful):
    id = armful.create(policy={"name": "ab_test", "floor": 0.2})
    enrol(armful, id, 300, [0.1, 0.6])
    verdict = armful.report(id).verdict
    assert (verdict.state, verdict.arm) == ("winner", "b") and verdict.decided_at
    assert enrol(armful, id, 600, [0.55, 0.55]) > 0.85
    later = armful.report(id).verdict
    assert (later.arm, later.decided_at) == ("b", verdict.decided_at)
    for _ in range(3):
        enrol(armful, id, 1_000, [0.9, 0.1])
    assert armful.report(id).verdict.arm == "a"


def test_voiding_what_a_verdict_rested_on_takes_it_back(armful):
    id = armful.create(policy="uniform")
    decisions = armful.choose(id, [{}] * 100)
    armful.pay(decisions, [decision["arm"] == "b" for decision in decisions])
    assert armful.report(id).verdict.decided_at
    armful.void(decisions[4:])
    assert armful.report(id).verdict.state == "collecting"


@pytest.mark.parametrize("policy", ["ab_test", {"name": "thompson", "floor": 0.2}])
def test_a_winner_that_breaks_a_guardrail_is_held_back(armful, policy):
    id = armful.create(policy=policy, control="a")
    armful.patch(id, metrics={id: {"better": "lower", "guardrail": True}})
    enrol(armful, id, 600, [0.1, 0.5], errors=[0.02, 0.4])
    report = armful.report(id)
    assert (report.verdict.arm, report.verdict.blocked_by) == ("b", [id])
    assert "ship" not in report.verdict.summary
    assert [warning.code for warning in report.warnings] == ["guardrail"]
    assert enrol(armful, id, 300, [0.1, 0.5], errors=[0.02, 0.4]) < 0.2
    armful.patch(id, metrics={id: {"guardrail": False}})
    assert "is the best arm" in armful.report(id).verdict.summary
    assert enrol(armful, id, 300, [0.1, 0.5]) > 0.8
