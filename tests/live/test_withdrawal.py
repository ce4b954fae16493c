"""A verdict is about today: it goes when later evidence contradicts it, and not otherwise."""

import json
from itertools import count

import numpy as np
import pytest

from armful.live.alerts.signals import Findings
from tests.support.in_process import InProcess
from tests.support.processes import eventually
from tests.support.receiver import Receiver
from tests.support.server import Server

DAY, PEOPLE = 86_400, count()
GUARDRAIL = {"better": "lower", "guardrail": True}


@pytest.fixture(scope="module")
def armful(tmp_path_factory):
    with InProcess(f"sqlite:///{tmp_path_factory.mktemp('withdrawal')}/armful.db") as armful:
        yield armful


def lucky(decisions, rates):
    """The decisions that succeed, each with its arm's rate."""
    rng = np.random.default_rng(len(decisions))
    rate = np.array([rates["abc".index(each["arm"])] for each in decisions])
    return [decisions[at] for at in np.flatnonzero(rng.random(len(decisions)) < rate)]


def share(decisions, arm="b"):
    return np.mean([each["arm"] == arm for each in decisions])


def day(armful, id, size, rates, errors=None):
    """A day's new subjects. Only their successes are reported, and someone reads the report."""
    decisions = armful.choose(id, [{"subject": f"s{next(PEOPLE)}"} for _ in range(size)])
    armful.pay(won := lucky(decisions, rates), [1] * len(won))
    if errors:
        failed = lucky(decisions[::-1], errors)
        armful.events({"metric": "error", "decision_id": each["decision_id"]} for each in failed)
    armful.wait(1.2 * DAY)
    armful.report(id)
    return decisions


def days(armful, id, number, *world):
    return [day(armful, id, *world) for _ in range(number)][-1]


@pytest.mark.slow
def test_a_collapsed_winner_is_withdrawn_and_the_webhook_told_with_nobody_reading(sqlite_url):
    def visit(size, rates):
        decisions = api.choose_many(id, [{"subject": next(PEOPLE)} for _ in range(size)])
        won = {each["decision_id"] for each in lucky(decisions, rates)}
        api.reward_many((each, each["decision_id"] in won) for each in decisions)
        return decisions

    def told():
        return [json.loads(body) for _, _, body, _ in receiver.calls]

    with Receiver() as receiver, Server(sqlite_url) as server:
        api, id = server.api, server.api.create(policy="ab_test", webhook=receiver.url)
        while api.report(id)["verdict"]["arm"] != "b":
            visit(250, [0.1, 0.3])
        eventually(told)
        for _ in range(24):
            visit(500, [0.1, 0.03])
        eventually(lambda: len(told()) >= 2, seconds=60)
        assert [(m["data"].get("withdrawn"), m["data"]["verdict"]["arm"]) for m in told()] == [
            (None, "b"),
            ("b", "a"),
        ]
        assert 'The verdict for "b" is withdrawn. "a" is the best arm' in told()[1]["text"]
        report = api.report(id)
        assert report["warnings"] == [] and report["arms"][0]["probability_best"] > 0.95
        assert share(visit(500, [0.1, 0.03])) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["ab_test", {"name": "thompson", "floor": 0.05}])
def test_old_evidence_does_not_bring_a_fallen_winner_back(database_url, policy):
    def rebuild(armful):
        eventually(lambda: armful.service.rebuilder.request(1)).result()

    def assert_that_a_stands(armful):
        report = armful.report(id)
        assert (report.verdict.arm, report.verdict.decided_at) == ("a", verdict.decided_at)
        assert report.arms[1].versus_control.interval[1] < 0
        assert share(day(armful, id, 200, [0.3, 0.05])) < 0.1

    with InProcess(database_url) as armful:
        id = armful.create(policy="uniform", sticky=False, control="a")
        days(armful, id, 2, 1_000, [0.3, 0.9])
        armful.patch(id, policy=policy)
        assert armful.report(id).verdict.arm == "b"
        days(armful, id, 5, 400, [0.3, 0.05])
        verdict, now = armful.report(id).verdict, armful.now
        assert verdict.arm == "a" and "since results changed at 2027-01-" in verdict.summary
        assert armful.report(id).arms[1].mean > armful.report(id).arms[0].mean
    with InProcess(database_url, retention_days=3) as armful:
        armful.now = now
        assert_that_a_stands(armful)
        rebuild(armful)
        assert_that_a_stands(armful)
        service = armful.service
        if policy != "ab_test":  # retention spares sticky subjects
            eventually(
                lambda: service.housekeeper.tidy() or service.reader.experiment(id).pruned_before
            )
            rebuild(armful)
            assert_that_a_stands(armful)


def test_a_fall_of_both_arms_alike_changes_no_winner(armful):
    id = armful.create(policy="ab_test")
    day(armful, id, 500, [0.3, 0.9])
    verdict = armful.report(id).verdict
    day(armful, id, 500, [0.1, 0.3])
    assert "Rewards have fallen lately" in armful.report(id).verdict.summary
    for _ in range(4):
        latest, later = day(armful, id, 500, [0.1, 0.3]), armful.report(id).verdict
        assert (later.arm, later.decided_at) == ("b", verdict.decided_at)
    assert share(latest) > 0.95 and "fallen" not in later.summary


def test_equivalence_is_withdrawn_when_its_arm_falls(armful):
    id = armful.create(policy="uniform", tolerance=0.06)
    days(armful, id, 8, 1_000, [0.5, 0.5])
    verdict = armful.report(id).verdict
    assert verdict.state == "equivalent"
    day(armful, id, 400, [0.15 if arm == verdict.arm else 0.5 for arm in "ab"])
    later = armful.report(id).verdict
    assert later.state == "winner" and later.arm != verdict.arm


def test_no_withdrawal_is_told_when_the_winner_is_shipped_by_retiring_its_rival(armful):
    id = armful.create(policy="uniform")
    day(armful, id, 200, [0.1, 0.9])
    findings, (told,) = Findings().after(armful.report(id), True, armful.now)
    armful.patch_arm(id, "a", active=False)
    assert told.data["verdict"]["arm"] == "b"
    assert findings.after(armful.report(id), True, armful.now)[1] == []


def test_a_slate_stops_leading_with_a_favourite_that_has_fallen(armful):
    id = armful.create("abc", position_weights=[1, 0.5])
    for rates, number in (([0.3, 0.9, 0.2], 6), ([0.3, 0.02, 0.2], 3)):
        for _ in range(number):
            slates = armful.choose(id, [{"k": 2}] * 200)
            top, second = ([each["decisions"][at] for each in slates] for at in (0, 1))
            clicked = lucky(top, rates) + lucky(second, np.multiply(rates, 0.5))
            armful.pay(clicked, [1] * len(clicked))
            armful.wait(1.2 * DAY)
            report = armful.report(id)
    assert report.arms[1].mean > report.arms[0].mean and share(top) < 0.1


def test_a_locked_trial_keeps_its_result_on_record_but_stops_advising_a_fallen_arm(armful):
    id = armful.create("abc", policy="ab_test", plan={"subjects": 600}, locked=True)
    day(armful, id, 600, [0.3, 0.8, 0.3])
    verdict = armful.report(id).verdict
    assert (verdict.arm, verdict.estimate.arm) == ("b", "b")
    latest = days(armful, id, 4, 400, [0.3, 0.05, 0.3])
    later = armful.report(id).verdict
    assert (later.state, later.arm, later.estimate) == ("collecting", None, verdict.estimate)
    assert share(latest) < 0.05
    days(armful, id, 2, 400, [0.3, 0.05, 0.9])
    later = armful.report(id).verdict
    assert (later.arm, later.estimate) == ("c", verdict.estimate)


def test_a_winner_stands_when_the_window_is_lengthened(armful):
    id = armful.create(policy="ab_test")
    day(armful, id, 500, [0.1, 0.4])
    verdict = armful.report(id).verdict
    assert verdict.summary.endswith("counting outcomes within 1 day.")
    armful.patch(id, reward={"window_seconds": 10 * DAY})
    assert armful.report(id).verdict == verdict
    assert share(day(armful, id, 200, [0.1, 0.4])) > 0.95
    armful.wait(12 * DAY)
    later = armful.report(id).verdict
    assert (later.arm, later.decided_at) == ("b", verdict.decided_at)
    assert later.summary.endswith("counting outcomes within 10 days.")


def test_a_winner_goes_once_a_longer_window_puts_its_rival_ahead(armful):
    id = armful.create(policy="ab_test", reward={"window_seconds": DAY})
    decisions = day(armful, id, 600, [0.3, 0.02])
    armful.patch(id, reward={"window_seconds": 10 * DAY})
    assert armful.report(id).verdict.arm == "a"
    armful.pay(slow := lucky(decisions, [0, 0.6]), [1] * len(slow))
    report = armful.report(id)
    assert (report.verdict.state, report.verdict.arm) == ("collecting", None)
    assert report.arms[1].allocation > 0.6


@pytest.mark.parametrize("policy", ["ab_test", "thompson"])
def test_proved_harm_stays_proved_when_the_window_is_lengthened(armful, policy):
    id = armful.create(policy=policy, control="a", metrics={"error": GUARDRAIL})
    day(armful, id, 600, [0.1, 0.4], [0.02, 0.4])
    longer = {"window_seconds": 10 * DAY}
    armful.patch(id, reward=longer, metrics={"error": longer})
    report = armful.report(id)
    assert (report.verdict.blocked_by, report.metrics[0].arms[1].standing) == (["error"], "worse")
    assert share(day(armful, id, 300, [0.1, 0.4])) < 0.03


def test_harm_that_rested_on_voided_decisions_is_taken_back(armful):
    id = armful.create(policy="uniform", control="a", metrics={"error": GUARDRAIL})
    decisions = day(armful, id, 100, [0.3, 0.3], [0, 1])
    day(armful, id, 50, [0.3, 0.3])
    assert armful.report(id).metrics[0].arms[1].standing == "worse"
    armful.void(decisions)
    assert armful.report(id).metrics[0].arms[1].standing is None


def test_a_page_that_loses_its_least_keen_visitors_does_not_win(armful):
    """Four in ten buy on either page, but half of the others leave before `b` has loaded."""
    id, rng = armful.create(policy="uniform", sticky=True), np.random.default_rng(0)
    calls = [{"subject": f"s{next(PEOPLE)}", "deferred": True} for _ in range(2_000)]
    decisions, luck = np.array(armful.choose(id, calls)), rng.random(2_000)
    seen = decisions[(luck < 0.7) | [each["arm"] == "a" for each in decisions]]
    armful.run(armful.service.traffic.confirm([each["decision_id"] for each in seen]))
    armful.pay(decisions[luck < 0.4], [1] * (luck < 0.4).sum())
    armful.wait(2 * DAY)
    report = armful.report(id)
    assert report.arms[1].mean > report.arms[0].mean + 0.1
    assert report.verdict.state == "collecting"


@pytest.mark.parametrize("design", [{}, {"blocks": {"size": 3}}])
def test_a_test_goes_on_without_an_arm_that_does_harm(armful, design):
    id = armful.create("abc", policy="ab_test", metrics={"error": GUARDRAIL}, **design)
    day(armful, id, 600, [0.1, 0.5, 0.5], [0.02, 0.4, 0.02])
    reported = [arm.allocation for arm in armful.report(id).arms]
    served = day(armful, id, 400, [0.1, 0.5, 0.5])
    assert reported == pytest.approx([0.5, 0, 0.5] if design else [0, 0, 1], abs=0.01)
    assert [share(served, arm) for arm in "abc"] == pytest.approx(reported, abs=0.02)


class Accounts:
    """Sixty groups of uneven size and keenness, whose days have four busy and quiet quarters."""

    def __init__(self, armful, **settings):
        self.armful, self.settings, self.rng = armful, settings, np.random.default_rng(1)
        self.id = armful.create(**{"policy": "ab_test"} | settings)
        sizes, self.keenness = self.rng.lognormal(0, [[0.7], [0.2]], (2, 60))
        self.shares = sizes / sizes.sum()

    def days(self, number, rates):
        """The report of each."""
        levels = [0.8, 1, 1.2, 1] if "period_seconds" in self.settings else [1]
        reports = []
        for _ in range(number):
            for level in levels:
                self._visit(240 // len(levels), level * np.array(rates))
                self.armful.wait(DAY / len(levels))
            reports.append(self.armful.report(self.id))
        return reports

    def _visit(self, size, rates):
        groups = self.rng.choice(len(self.shares), size, p=self.shares)
        calls = [{"subject": f"s{next(PEOPLE)}"} for _ in groups]
        if "assign_by" in self.settings:
            calls = [call | {"group": f"g{own}"} for call, own in zip(calls, groups, strict=True)]
        decisions = self.armful.choose(self.id, calls)
        means = rates[["ab".index(each["arm"]) for each in decisions]] * self.keenness[groups]
        if "reward" in self.settings:
            self.armful.pay(decisions, 100 * means * self.rng.lognormal(0, 0.5, size))
        else:
            won = [decisions[at] for at in np.flatnonzero(self.rng.random(size) < means)]
            self.armful.pay(won, [1] * len(won))


GROUPS, PERIODS = {"assign_by": "group"}, {"period_seconds": DAY / 4}
MEAN = {"reward": {"type": "real", "aggregate": "mean"}}


@pytest.mark.slow
@pytest.mark.parametrize("settings", [GROUPS, MEAN, GROUPS | MEAN], ids=str)
def test_a_collapsed_winner_of_groups_or_of_a_mean_is_withdrawn_for_good(armful, settings):
    site = Accounts(armful, **settings)
    assert site.days(16, [0.25, 0.6])[-1].verdict.arm == "b"
    reports = site.days(12, [0.25, 0.02])
    assert reports[-1].verdict.arm == "a" and "since results changed" in reports[-1].verdict.summary
    armful.wait(60 * DAY)  # by when a group's days have merged into far longer spans
    assert site.days(2, [0.25, 0.02])[-1].verdict.arm == "a"


@pytest.mark.slow
def test_a_collapsed_winner_of_periods_is_withdrawn_for_good_and_most_often_soon(armful):
    """The draws vary with the learner's timing, and there are only four a day. About one run in
    eight misses the moment of the change, and turns later, on the whole log."""
    for _ in range(5):
        site = Accounts(armful, **PERIODS, **MEAN)
        assert site.days(16, [0.25, 0.6])[-1].verdict.arm == "b"
        soon = site.days(12, [0.25, 0.02])[-1].verdict
        if soon.arm == "a" and "since results changed" in soon.summary:
            break
        assert site.days(48, [0.25, 0.02])[-1].verdict.arm == "a"
    else:
        pytest.fail("No run noticed the change within 12 days.")
    armful.wait(60 * DAY)
    assert site.days(2, [0.25, 0.02])[-1].verdict.arm == "a"


@pytest.mark.slow
@pytest.mark.parametrize("settings", [GROUPS, PERIODS | MEAN], ids=str)
def test_a_winner_of_groups_or_of_a_mean_stands_when_both_arms_fall_alike(armful, settings):
    site = Accounts(armful, **settings)
    given = site.days(12, [0.25, 0.6])[-1].verdict
    for report in site.days(10, [0.1, 0.24]):
        assert (report.verdict.arm, report.verdict.decided_at) == ("b", given.decided_at)


@pytest.mark.slow
def test_the_lift_of_groups_turns_when_the_policy_starts_to_lose(armful):
    policy = {"name": "fixed", "arm": "b"}
    site = Accounts(armful, **GROUPS, policy=policy, holdout=0.5, control="a")
    assert site.days(16, [0.25, 0.6])[-1].lift_verdict.state == "ahead"
    assert {report.lift_verdict.state for report in site.days(14, [0.25, 0.02])[-5:]} == {"behind"}


def test_a_collapsed_winner_of_slates_is_withdrawn(armful):
    id = armful.create()

    def verdict_after(number, rates):
        for _ in range(number):
            slates = [each["decisions"] for each in armful.choose(id, [{"k": 2}] * 150)]
            top, lower = zip(*slates, strict=True)
            won = lucky(top, rates) + lucky(lower[1:], np.divide(rates, 2))
            armful.pay(won, [1] * len(won))
            armful.wait(1.2 * DAY)
            verdict = armful.report(id).verdict
        return verdict

    assert verdict_after(8, [0.3, 0.9]).arm == "b"
    later = verdict_after(4, [0.3, 0.02])
    assert later.arm == "a" and "since results changed" in later.summary
