"""Comparisons and policies where a group or a period shares an arm."""

from dataclasses import replace

import numpy as np
import pytest

from armful.bandits.calendar import Calendar
from armful.bandits.comparison import unit_totals
from armful.bandits.comparison.arms import AgainstControl
from armful.bandits.comparison.leader import LeaderComparison, against_all, leader_evidence
from armful.bandits.comparison.unit_totals import Units
from armful.bandits.comparison.units import count_units
from armful.bandits.events import Call
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.registry import parse_policy
from armful.bandits.problem import Arm, Metric
from armful.bandits.reporting.report import outcome_evidence
from armful.bandits.sample_plan import SamplePlan
from armful.storage import upgrades
from tests.support.events import chances, events, problem
from tests.support.in_process import InProcess

HOUR, DAY = 3_600, 86_400
GROUPS, DAYS = {"by_group": True}, {"calendar": Calendar(DAY)}


def totals(arm, size, hits, key, time=0.0, share=0.5, **columns):
    """One row for each unit. `share` is the chance of the second arm."""
    arm = np.atleast_2d(arm)
    split = np.stack(np.broadcast_arrays(1 - share + 0.0 * arm, share), axis=-1)
    columns = {"reward": 1.0, "period": time, "distribution": split} | columns
    return events(arm, issued=size, observed=hits, group_key=key, time=time, **columns)


def learned(*batches, now=0.0, policy=None, **fields):
    world = problem(runs=len(batches[0].arm), **fields)
    own = parse_policy(policy).evidence(world) if policy else []
    knowledge = Knowledge(world, [*leader_evidence(world), *own])
    for batch in batches:
        knowledge.learn(batch, now)
    return knowledge


def lead(knowledge):
    """(R,): the second arm less the first, its standard error, and its radius."""
    sides, second = LeaderComparison.of(knowledge, 0.95).sides, np.ones(knowledge.problem.runs, int)
    found = against_all(sides, second, knowledge.problem)
    return found.value[:, 0], found.variance[:, 0] ** 0.5, found.radius(0.05)[:, 0]


def test_the_estimate_and_its_jackknife_match_a_sum_by_hand():
    size = np.array([900, 10, 20, 30, 40, 50, 60, 70])
    hits, arm = np.array([90, 5, 9, 12, 4, 6, 5, 8]), np.repeat([0, 1], 4)
    value, error, _ = lead(
        learned(totals(arm, size, hits, np.arange(8)), arms=[Arm("a"), Arm("b", value=2)], **GROUPS)
    )
    worth = hits * (1 + arm)
    whole = np.bincount(arm, worth), np.bincount(arm, size)
    without = (whole[0][arm] - worth) / (whole[1][arm] - size)
    assert value[0] == pytest.approx(2 * 23 / 220 - 116 / 960)
    assert error[0] ** 2 == pytest.approx(((without - (whole[0] / whole[1])[arm]) ** 2).sum())


@pytest.mark.parametrize("share", [0.5, 0.2])
def test_twenty_very_uneven_groups_name_no_false_winner_however_often_they_are_read(share):
    rng, shape = np.random.default_rng(0), (300, 20)
    size, rate, arm = rng.lognormal(2, 2, shape), rng.beta(1, 9, shape), rng.random(shape) < share
    visits = [rng.poisson(size * 2**look) for look in range(6)]
    looks = [totals(1 * arm, n, rng.binomial(n, rate), np.arange(20), share=share) for n in visits]
    wrong = {}
    for by_group in (True, False):
        found = np.array([lead(learned(*looks[:n], by_group=by_group)) for n in range(1, 7)])
        wrong[by_group] = (np.abs(found[:, 0]) > found[:, 2]).any(axis=0).mean()
    assert wrong[True] <= 0.02 and wrong[False] > 0.5


def test_a_unit_counts_with_the_chance_that_it_was_drawn_with():
    """The rate doubles just as the second arm gets most of the new groups."""
    rng, batches = np.random.default_rng(0), []
    for first, rate, share in ((0, 0.1, 0.2), (400, 0.2, 0.8)):
        arm, hits = 1 * (rng.random(400) < share), rng.binomial(100, rate, 400)
        batches.append(totals(arm, 100, hits, first + np.arange(400), share=share))
    value, error, _ = lead(learned(*batches, **GROUPS))
    assert abs(value[0]) < 3 * error[0] < 0.03  # the plain means differ by 0.06


def test_a_covariate_narrows_a_comparison_of_groups():
    rng = np.random.default_rng(0)
    arm, before = rng.integers(2, size=200), rng.lognormal(3, 1, 200)
    spent = before * rng.normal(1, 0.1, 200) + 2 * arm
    rows = totals(
        arm, 1, 1, np.arange(200), reward=spent, context=[{"x": x} for x in before.tolist()]
    )
    plain, ours = (lead(learned(rows, binary=False, covariate=c, **GROUPS)) for c in (None, "x"))
    assert abs(ours[0] - 2) < 3 * ours[1] < plain[1]


def shop(days, runs=1, items=100, gain=0.1):
    """A day's sales of each item. The first sells a hundred times what the last does."""
    rng, usual = np.random.default_rng(0), 300 / np.arange(1, items + 1)
    for day in range(days):
        arm = rng.integers(2, size=(runs, items))
        sold = rng.poisson(usual * (1 + gain * arm) * (1 + (day % 5 == 4)))
        yield totals(arm, 1, 1, np.arange(items), day * DAY, reward=1.0 * sold)


def test_an_item_is_predicted_by_its_past_and_by_the_day_with_no_bias():
    value, error, _ = lead(learned(*shop(10, runs=40), binary=False, **DAYS))
    truth = 0.1 * 1.2 * (300 / np.arange(1, 101)).mean()
    assert value.mean() == pytest.approx(truth, abs=4 * value.std() / 40**0.5)
    assert 0.7 * value.std() < error.mean() < 0.6  # unpredicted, it would be 3


def test_an_hour_is_predicted_by_the_time_of_day_and_of_the_week():
    rng, hour = np.random.default_rng(0), np.arange(24 * 28)
    rate = 0.2 * (1 + 0.5 * np.sin(hour * np.pi / 12)) * (1 + 0.5 * (hour // 24 % 7 > 4))
    arm = rng.integers(2, size=(20, len(hour)))
    rows = totals(arm, 4_000, rng.binomial(4_000, rate + 0.005 * arm), 0, hour * HOUR)
    value, error, _ = lead(learned(rows, calendar=Calendar(HOUR)))
    assert value.mean() == pytest.approx(0.005, abs=4 * error.mean() / 20**0.5)
    assert error.mean() < 0.0009  # 0.007 unpredicted, and 0.0005 with the cycles known


def test_a_metric_is_compared_over_units_and_the_control_not_with_itself():
    errors, key = Metric("errors", 0), np.arange(20)
    world = problem(metrics=(errors,), control=0, **GROUPS)
    knowledge = Knowledge(world, outcome_evidence(world, errors))
    made = totals(key % 2, 1_000, 0, key)
    measured = {"metric": 0 * made.arm, "measured": key[None] ** 2, "amount": made.reward}
    knowledge.learn(made, 0.0)
    knowledge.learn(replace(made, issued=0 * made.issued, **measured), 0.0)
    harm = knowledge[AgainstControl, errors].read(knowledge).difference()
    assert harm.information[0] == pytest.approx([0, 5])
    assert harm.value[0, 1] == pytest.approx(0.019) and not harm.is_proved(0.05).any()


def test_a_washout_is_in_no_units_total():
    rows = totals(np.arange(20) % 2, 100, np.arange(20), np.arange(20))
    carried_over = replace(rows, observed=rows.issued, call=0 * rows.arm + Call.WASHOUT.value)
    assert np.array(lead(learned(rows, carried_over, **GROUPS))) == pytest.approx(
        np.array(lead(learned(rows, **GROUPS)))
    )


def test_a_bandit_is_not_misled_by_what_happens_in_the_washout():
    arm, start = np.arange(40) % 2, np.arange(40) * HOUR
    rows = totals(arm, 1_000, 105 - 10 * arm, 0, start)
    carried_over = totals(arm, 200, 100 * arm, 0, start, call=Call.WASHOUT.value)
    knowledge = learned(rows, carried_over, calendar=Calendar(HOUR), washout=600)
    assert parse_policy("ucb").counts(knowledge).mean[0] == pytest.approx([0.105, 0.095])


def test_only_a_groups_settled_decisions_count_and_a_late_reward_finds_them():
    arm, key = np.arange(20) % 2, np.arange(20)
    old, young = totals(arm, 100, key, key), totals(arm, 100, 0 * key, key, time=30.9 * DAY)
    late = totals(arm, 0, 10 * arm, key)
    ours = learned(old, young, late, now=31 * DAY, window=DAY, **GROUPS)
    assert np.array(lead(ours)) == pytest.approx(np.array(lead(learned(old, late, **GROUPS))))
    assert count_units(ours) == 20


def table(knowledge):
    return knowledge[Units].labels, knowledge[Units].sums


def test_a_void_leaves_no_trace():
    days = list(shop(4))
    void = replace(days[1], issued=-days[1].issued, observed=-days[1].observed)
    ours, theirs = (
        learned(*each, binary=False, **DAYS) for each in ([*days, void], days[:1] + days[2:])
    )
    for one, other in zip(table(ours), table(theirs), strict=True):
        np.testing.assert_allclose(one, other)


def test_very_many_groups_take_little_room_and_are_still_counted(monkeypatch):
    rng, key = np.random.default_rng(0), np.arange(40_000)
    rows = totals(
        rng.integers(2, size=len(key)), 10, rng.binomial(10, rng.beta(1, 4, len(key))), key
    )
    whole, parts = learned(rows, **GROUPS), learned(*rows.split(3_000), **GROUPS)
    monkeypatch.setattr(unit_totals, "MOST_GROUPS", len(key))
    exact = lead(learned(rows, **GROUPS))
    assert len(table(whole)[0]) < 5_000
    assert count_units(whole) == pytest.approx(len(key), rel=0.08)
    assert np.array(lead(parts)) == pytest.approx(np.array(lead(whole)))
    assert lead(whole)[0] == pytest.approx(exact[0])
    assert lead(whole)[1] == pytest.approx(exact[1], rel=0.15)


def test_old_periods_are_folded_alike_whatever_the_batches_and_a_restart(monkeypatch):
    days, world = list(shop(30)), {"binary": False, **DAYS}
    exact = lead(learned(*days, **world))
    monkeypatch.setattr(unit_totals, "MOST_GROUPS", 100)
    monkeypatch.setattr(unit_totals, "MOST_ROWS", 400)
    daily, pieces = learned(*days, **world), learned(days[0], **world)
    pieces.restore(learned(*days[:12], **world).dump())
    for piece in (piece for day in days[12:] for piece in day.split(37)):
        pieces.learn(piece, 0.0)
    assert len(table(daily)[0]) <= 400 + 100 + 4 * unit_totals.CELLS
    assert count_units(daily) == count_units(pieces) == 3_000
    assert np.array(lead(pieces)) == pytest.approx(np.array(lead(daily)))
    assert lead(daily)[0] == pytest.approx(exact[0], abs=0.3 * exact[1][0])
    assert lead(daily)[1] == pytest.approx(exact[1], rel=0.25)


@pytest.mark.parametrize("policy", ["thompson", "ab_test", "kl_ucb", "etc"])
def test_one_lucky_day_is_no_certainty_and_many_days_are(policy):
    if policy == "etc":
        policy = {"name": "etc", "m": 1_000}

    def second_arms_share(arm, hits, **fields):
        rows = totals(arm, 100_000, hits, 0, np.arange(len(arm)) * DAY)
        knowledge = learned(rows, policy=policy, **fields)
        parse_policy(policy).conclude(knowledge)
        return chances(parse_policy(policy), knowledge)[1]

    lucky = [1, 1, 0], [12_000, 11_000, 10_000]
    assert second_arms_share(*lucky) > 0.99 > 0.85 > second_arms_share(*lucky, **DAYS)
    assert second_arms_share([0, 1] * 100, [10_000, 12_000] * 100, **DAYS) > 0.99


def test_a_plan_ends_only_when_it_has_both_its_groups_and_their_subjects():
    plan = SamplePlan(units=40, unit_size=100).in_subjects()

    def is_complete(groups, size):
        rows = totals(np.arange(groups) % 2, size, np.arange(groups) % 5, np.arange(groups))
        return LeaderComparison.of(learned(rows, plan=plan, **GROUPS), 0.95).progress.complete[0]

    assert (is_complete(40, 100), is_complete(40, 50), is_complete(20, 1_000)) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize("sharing", [{"assign_by": "group"}, {"period_seconds": HOUR}])
def test_a_live_report_leaves_out_the_units_whose_window_is_open(sqlite_url, sharing):
    def visit(user, pays):
        calls = [{"group": group, "subject": f"{user}-{group}"} for group in range(40)]
        paid = [each for at, each in enumerate(live.choose(id, calls)) if pays(at, each["arm"])]
        live.pay(paid, [1] * len(paid))
        live.wait(HOUR)

    def gain():
        return live.report(id).arms[1].versus_control.value

    with InProcess(sqlite_url) as live:
        id = live.create(policy="uniform", control="a", **sharing)
        visit("first", lambda at, arm: at % 2)
        live.wait(3 * DAY)
        settled = gain()
        visit("second", lambda at, arm: arm == "b" or at % 3 == 0)
        assert gain() == pytest.approx(settled)
        live.wait(3 * DAY)
        assert gain() > settled + 0.1


def test_the_clusters_of_a_released_archive_become_the_rows_that_its_log_would_give():
    rng, world = np.random.default_rng(0), problem(holdout=0.2)
    cluster, is_held, y = (
        rng.integers(9, size=99),
        rng.integers(2, size=99),
        rng.integers(2, size=99),
    )
    k, sums = np.where(is_held, 0.8, 0.2), np.zeros((1, 1, 2, 5, 257))
    for column, amounts in enumerate((k, k * y, k * k, k * k * y, k * k * y)):
        np.add.at(sums[0, 0, :, column], (is_held, cluster + 1), amounts)
    arrays, ours, theirs = {"clusters.timeline.sums": sums}, Units(world), Units(world)
    upgrades._convert_clusters(arrays, world)
    ours.restore(arrays, "units.")
    theirs.update(events(0 * y, y, side=1 + is_held, cluster=cluster, holdout=0.2))
    assert (ours.labels == theirs.labels).all()
    np.testing.assert_allclose(ours.sums[:, [3, 4, 5, 9, 10]], theirs.sums[:, [3, 4, 5, 9, 10]])
