import numpy as np
import pytest

from armful.bandits.calendar import DAY, Calendar
from armful.bandits.comparison.holdout import Holdout, LiftComparison
from armful.bandits.events import HoldoutSide
from armful.bandits.knowledge import Knowledge
from armful.storage import upgrades
from tests.support.events import events, problem
from tests.support.results import Trial


def verdict_after(count, served, held, **options):
    trial, rng = Trial("linucb", control=0, holdout=0.2), np.random.default_rng(0)
    is_held = rng.random(count) < 0.2
    reward = 1.0 * (rng.random(count) < np.where(is_held, held, served))
    side = np.where(is_held, HoldoutSide.HOLDOUT, HoldoutSide.POLICY)
    trial.learn(events(1 * ~is_held, reward, side=side, context=[[1.0]] * count))
    report = trial.report(**options)
    assert (report.verdict.state, report.verdict.reason) == ("inconclusive", "contextual")
    return report.lift_verdict


@pytest.mark.parametrize(
    ("served", "tolerance", "state", "phrase"),
    [
        (0.4, None, "ahead", 'earns more than "0"'),
        (0.2, None, "behind", 'earns less than "0"'),
        (0.3, 0.1, "equivalent", "within 10 percentage points"),
        (0.3, None, "collecting", "could be luck"),
    ],
)
def test_the_verdict_follows_the_truth(served, tolerance, state, phrase):
    verdict = verdict_after(5_000, served, 0.3, tolerance=tolerance)
    assert verdict.state == state
    assert phrase in verdict.summary


def test_there_is_one_exactly_when_there_is_a_holdout():
    assert Trial("linucb").report().lift_verdict is None
    assert Trial("linucb", holdout=0.1).report().lift_verdict.state == "collecting"


@pytest.mark.parametrize("binary", [True, False])
def test_equal_sides_seldom_get_a_false_verdict_however_often_it_is_read(binary):
    runs, rng = 400, np.random.default_rng(0)
    world = problem(runs=runs, holdout=0.1, binary=binary, window=0.0)
    knowledge, wrong = Knowledge(world, [Holdout(world)]), np.zeros(runs, bool)
    for look in range(100):
        shape = runs, 10 + look
        reward = 1.0 * (rng.random(shape) < 0.1) if binary else rng.exponential(size=shape)
        side = np.where(rng.random(shape) < 0.1, HoldoutSide.HOLDOUT, HoldoutSide.POLICY)
        columns = {"side": side, "time": look, "holdout": 0.1}
        knowledge.learn(events(rng.integers(2, size=shape), reward, **columns), look)
        comparison = LiftComparison.of_today(knowledge, 0.95)
        wrong |= comparison.lift.is_proved(0.05)
    assert comparison.lift.known.all()
    assert 0 < wrong.mean() <= 0.05


@pytest.mark.parametrize("has_values", [False, True])
@pytest.mark.parametrize("share", [np.nan, 0.3])
def test_the_holdout_of_a_released_state_gives_the_same_lift(share, has_values):
    """Those kept their sums by side, then by the power of any weight, and then by column."""
    trial, count = Trial(arms=3, binary=False, holdout=0.3, window=0.0), 400
    trial.change_arm(1, value=2.5)
    rng = trial.rng
    arm, y, held = rng.integers(3, size=count), rng.exponential(size=count), rng.random(count) < 0.3
    given, v = has_values & (rng.random(count) < 0.5), rng.uniform(1, 3, count)
    call = {"value": np.where(given, v, np.nan)} if has_values else {}
    side = np.where(held, HoldoutSide.HOLDOUT, HoldoutSide.POLICY)
    trial.learn(events(arm, y, side=side, holdout=share, **call))
    expected = trial.report().lift

    columns = [np.ones(count), y * ~given, y**2 * ~given]
    columns += [given * each for each in (1, v, v**2, y * v, (y * v) ** 2) if has_values]
    plain = np.array([(held == side) * np.array(columns) @ np.eye(3)[arm] for side in (0, 1)])
    weighted = plain[:, None] * (np.array([[0.3], [0.7]]) ** [1, 2])[..., None, None]
    released = {
        name: array
        for name, array in trial.knowledge.dump().items()
        if name not in ("format", "holdout.held") and "stretches" not in name
    }
    released["holdout.timeline.sums"] = plain[None, None] * np.isnan(share)
    released["holdout.weighted.sums"] = weighted[None, None] * np.isfinite(share)
    trial.knowledge = trial.blank()
    trial.knowledge.restore(upgrades.state(released, trial.problem))
    found = trial.report().lift
    assert found.interval == pytest.approx(expected.interval)
    assert found.total == pytest.approx(expected.total)
    assert found.holdout_mean == pytest.approx(expected.holdout_mean)


@pytest.mark.parametrize("unit", [{}, {"by_group": True}, {"calendar": Calendar(DAY)}])
@pytest.mark.parametrize("first", [1.0, 0.5])
def test_the_total_counts_each_decision_once_when_the_holdout_is_lowered(first, unit):
    """The policy gains nothing while half is held out. Then a tenth is, all rates rise, and it
    gains 0.2 a decision. The same groups come on both days."""
    trial = Trial(control=0, holdout=0.1, first_holdout=first, window=3_600.0, **unit)
    rng, size, truth = trial.rng, 1_000, 0.0
    places = rng.permutation(400) / 400
    for share, rate, gain in [(0.5, 0.1, 0.0), (0.1, 0.5, 0.2)]:
        is_held = places < share
        side = np.where(is_held, HoldoutSide.HOLDOUT, HoldoutSide.POLICY)
        columns = {"issued": size, "observed": rng.binomial(size, rate + gain * ~is_held)}
        columns |= {"group_key": np.arange(400), "time": trial.now, "period": trial.now}
        trial.learn(events(1 * ~is_held, 1.0, side=side, holdout=share, **columns))
        trial.wait(2 * DAY)
        truth += gain * size * (~is_held).sum()
    lift = trial.report().lift
    assert lift.total == pytest.approx(truth, rel=0.05)
    assert lift.total_interval[0] < truth < lift.total_interval[1]
    assert lift.value == pytest.approx(0.2 * 0.09 / (0.25 + 0.09), abs=0.01)
