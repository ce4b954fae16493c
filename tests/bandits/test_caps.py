"""One huge amount counts as an ordinary one, until such amounts recur."""

from dataclasses import replace

import numpy as np
import pytest

from armful.bandits.caps import capped
from armful.bandits.events import HoldoutSide
from armful.bandits.evidence.largest import KEPT
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.registry import parse_policy
from armful.offline.environments.stationary import Lognormal
from armful.offline.simulation.runner import play
from armful.storage import upgrades
from tests.support.events import chances, events, problem, taught
from tests.support.measuring import MeasuredTrial
from tests.support.policies import EXAMPLES, VARIANTS
from tests.support.results import Trial, assert_same_sums

AMOUNTS = {"binary": False, "auto_cap": True}
USUAL = [52, 54, 56, 58, 60]
TAKING_AMOUNTS = {
    name: example.policy
    for name, example in (EXAMPLES | VARIANTS).items()
    if name not in ("auto", "continuous", "pricing", "fixed", "uniform")
    and (example.in_amounts or example.reward == {"type": "real"})
    and not example.policy.get("shared")
}


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    ("unusual", "counted"),
    [
        ([499_000], [60]),
        ([-20_000], [60]),
        ([-20_000, -55], [-60, -55]),
        ([590], [590]),
        ([-590], [-590]),
        ([499_000, 60_000], [499_000, 60_000]),
        ([499_000, 4_000], [60, 60]),
        ([499_000, -499_000], [60, 60]),
        ([499_000, 4_000, 3_000], [4_000 * 45 / 1_024, 4_000, 3_000]),
    ],
)
def test_what_is_held_back(unusual, counted, unit):
    amounts = unit * np.array([*unusual, *USUAL, *[0] * 1_000])
    knowledge = taught("thompson", problem(1, **AMOUNTS), events([0] * len(amounts), amounts))[1]
    np.testing.assert_allclose(capped(amounts, knowledge.problem)[: len(unusual)] / unit, counted)
    assert knowledge.ledger.tally().total[0, 0] / unit == pytest.approx(sum(counted + USUAL))


def test_among_few_amounts_none_is_unusual():
    assert capped(np.array([5, 0, 0, 0, 0, 0, 5, 500]), problem(1, **AMOUNTS))[-1] == 500


@pytest.mark.parametrize(("cap", "counted"), [(100, [-100, 12, 100]), (-1, [-20_000, -1, -1])])
def test_a_given_cap_bounds_both_signs(cap, counted):
    shop = problem(3, binary=False, cap=cap)
    knowledge = taught("thompson", shop, events([0, 1, 2], [-20_000, 12, 20_000]))[1]
    assert knowledge.ledger.tally().total[0].tolist() == counted


@pytest.mark.slow
@pytest.mark.parametrize("policy", TAKING_AMOUNTS.values(), ids=TAKING_AMOUNTS)
@pytest.mark.parametrize("at", [0, 150], ids=["first", "late"])
def test_every_policy_acts_as_if_it_were_a_usual_amount(policy, at):
    rng = np.random.default_rng(1)
    arm = np.arange(200) % 2
    amounts, context = rng.normal(50 + 5 * arm, 3), rng.normal(size=(200, 2)).tolist()
    shop, shares = problem(2, low=0, high=1e6, **AMOUNTS), []
    amounts[at] = 499_000
    counted = capped(amounts, shop)
    assert counted[at] == pytest.approx(52.5, rel=0.1)
    for each in (amounts, counted):
        parts = events(arm, each, context=context).split(4)
        shares.append(chances(*taught(policy, shop, *parts), context=[[0.5, 0.5]]))
    np.testing.assert_allclose(*shares, atol=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_the_sums_follow_from_the_amounts_that_stand_whatever_their_order(seed):
    """Totals change and are voided in random batches, and the state is stored after each."""
    trial = MeasuredTrial({"spend": AMOUNTS | {"covariate": "past"}}, covariate="past", **AMOUNTS)
    rng, count = np.random.default_rng(seed), 3 * KEPT
    arm, past = rng.integers(2, size=count), rng.normal(size=count)

    def rows(which, reward, value, issued, observed):
        """The reward's rows, and then the same amounts as a metric's."""
        n, twice = len(which), np.tile(which, 2)
        return events(
            arm[twice],
            np.tile(reward, 2),
            context=[{"past": past[row], "name": f"person {row}"} for row in twice],
            time=trial.now - twice // 8,
            issued=np.append(issued, [0] * n),
            observed=np.append(observed, [0] * n),
            value=np.tile(value, 2),
            metric=np.repeat([-1, 0], n),
            measured=np.append([0] * n, observed),
            amount=np.tile(reward, 2),
            distribution=np.full((1, 1, 2), 0.5),
        )

    def draw():
        return rng.choice([0, 50, rng.uniform(1, 90), rng.choice([-3e3, 3e3, 9e4])], p=odds)

    odds, standing = [0.1, 0.3, 0.55, 0.05], {}
    for _ in range(40):
        changes = []
        for row in rng.integers(count, size=rng.integers(1, 9)):
            old = standing.pop(row, None)
            if old and rng.random() < 0.3:
                changes.append((row, *old, -1, -1))
                continue
            standing[row] = draw(), old[1] if old else draw()
            changes += [(row, *old, 0, -1)] if old else []
            changes.append((row, *standing[row], 0 if old else 1, 1))
        trial.learn(rows(*map(np.array, zip(*changes, strict=True))))
        ones, rebuilt = np.ones(len(standing)), trial.blank()
        rebuilt.learn(
            rows(np.array([*standing]), *np.transpose([*standing.values()]), ones, ones), 0
        )
        rebuilt.learn(None, trial.now)
        if not any(cap.spoilt for cap in trial.knowledge.caps.found):
            totals = [each.ledger.tally().total for each in (trial.knowledge, rebuilt)]
            np.testing.assert_allclose(*totals, atol=1e-6)
    assert_same_sums(trial.knowledge, rebuilt, leaving_out=("rounding.", "comparisons."))
    ours, theirs = (each.dump()["comparisons.timeline.sums"] for each in (trial.knowledge, rebuilt))
    np.testing.assert_allclose(ours, theirs, atol=1e-12 * 9e4**4)
    assert not any(b"person" in array.tobytes() for array in trial.knowledge.dump().values())


def test_a_cap_leaves_a_heavy_user_s_ratio_alone_and_holds_back_a_mistake():
    ratios = {"value": AMOUNTS | {"is_mean": True}, "refund": AMOUNTS | {"per": "value"}}
    trial = MeasuredTrial(ratios, arms=1, control=None)

    def add(knowledge, totals, counts):
        for metric in (0, 1):
            ratio = {"metric": metric, "measured": 1, "amount": totals, "denominator": counts}
            knowledge.learn(events([0] * len(totals), issued=1 - metric, **ratio), trial.now)
        return [metric.arms[0].mean for metric in trial.report().metrics]

    rows = [([56] * 99 + [56_000], [1] * 99 + [1_000]), ([9e6], [1]), ([8e6], [1])]
    assert add(trial.knowledge, *rows[0]) == pytest.approx([56, 56])
    assert add(trial.knowledge, *rows[1]) == pytest.approx([56, 56], rel=0.02)
    assert trial.metric("value").arms[0].total == pytest.approx(56 * 1_099 + 9e6)
    assert min(add(trial.knowledge, *rows[2])) > 10_000  # such amounts have recurred
    add(at_once := trial.blank(), *np.hstack(rows))
    assert_same_sums(trial.knowledge, at_once, leaving_out=("usage.",))


def test_each_run_has_its_own_cap():
    knowledge = Knowledge(problem(1, runs=3, **AMOUNTS))
    amounts = np.array([[9e4, *USUAL, 0], [9e4, *USUAL, 8e4], [*USUAL, 60, -9e4]])
    for part in events(np.zeros(amounts.shape, int), amounts).split(1):
        knowledge.learn(part, 0)
    assert knowledge.ledger.tally().total[:, 0].tolist() == [340, 170_280, 400]


def test_a_row_that_stands_for_many_has_recurred():
    rows = events([0, 0], [50, 9e4], issued=[1_000, 2], observed=[1_000, 2])
    knowledge = taught("thompson", problem(1, **AMOUNTS), rows)[1]
    assert knowledge.ledger.tally().total[0, 0] == 50_000 + 180_000
    knowledge.learn(events([0], 9e4, issued=-1, observed=-1), 0)
    assert knowledge.ledger.tally().total[0, 0] == 50_000 + 50


def test_a_recount_beside_decisions_that_wait_for_a_budget_leaves_the_lift_alone():
    """An early order is held back only once usual ones have come. Its window is still open."""
    trial = Trial(holdout=0.5, window=3_600.0, first_is_final=False, **AMOUNTS)
    sides = [HoldoutSide.POLICY, HoldoutSide.HOLDOUT] * 20
    trial.learn(events([0] * 40, 0, time=trial.now, side=sides, holdout=0.5))
    trial.wait(7_200)
    served = {"time": trial.now, "side": HoldoutSide.POLICY, "holdout": 0.5}
    trial.learn(events([0], 499_000, **served))
    for amount in USUAL:
        trial.learn(events([0], amount, compared_at=trial.now + 86_400, **served))
    assert trial.report().lift.value == 0


def test_a_rebuild_is_needed_only_once_most_of_the_largest_are_taken_back():
    amounts = np.arange(1.0, 101)
    knowledge = taught("thompson", problem(1, **AMOUNTS), events([0] * 100, amounts))[1]
    for needed, voided in ((False, amounts[-8:]), (True, amounts[-16:-8])):
        knowledge.learn(events([0] * 8, voided, issued=-1, observed=-1), 0)
        assert knowledge.needs_rebuild(0) == needed


def test_a_state_that_counted_losses_beyond_its_cap_is_rebuilt():
    for amount, needed in ((12, False), (-20_000, True)):
        trial = Trial(binary=False, cap=100)
        trial.reward(trial.choose(1), [amount])
        arrays, restored = trial.knowledge.dump(), trial.blank()
        del arrays["format"]
        restored.restore(upgrades.state(arrays, restored.problem))
        assert restored.needs_rebuild(trial.now) == needed


def test_a_mistyped_value_leaves_the_verdict_on_clicks_alone():
    trial = Trial(control=0, auto_cap=True)
    values = trial.rng.uniform(1, 2, 2_000)
    decisions = trial.choose(2_000, value=values)
    trial.reward(decisions, trial.rng.random(2_000) < np.array([0.1, 0.2])[decisions.arm[0]])
    typo = replace(
        events([0], 1, time=trial.now, value=499_000.0), distribution=np.full((1, 1, 2), 0.5)
    )
    trial.learn(typo)
    report = trial.report()
    assert (report.verdict.state, report.verdict.arm) == ("winner", "1")
    assert "`value` of 499,000" in report.warnings[-1].detail


def test_the_simulator_holds_back_what_the_server_would():
    class Mistyped(Lognormal):
        def pay(self, rounds, choice, rng):
            paid = super().pay(rounds, choice, rng)
            if not mistyped and (choice.column == 0).any(axis=1).all():
                mistyped.append(np.arange(len(paid)))
                paid[mistyped[0], (choice.column == 0).argmax(axis=1)] = 499_000
            return paid

    mistyped, rng = [], np.random.default_rng(0)
    policy = parse_policy({"name": "thompson", "floor": 0.1})
    runs = play(Mistyped(means=[50, 60], sigma=0.1), policy, horizon=3_000, runs=3, rng=rng)
    assert mistyped and (runs.pulls[:, 0] < 300).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["thompson", "ab_test"])
def test_an_arm_whose_worth_lies_in_rare_large_amounts_wins_in_time(name):
    class Jackpots(Lognormal):
        def pay(self, rounds, choice, rng):
            rare = 0.4 + 60 * (rng.random(choice.column.shape) < 0.01)
            return super().pay(rounds, choice, rng) * np.where(choice.column, rare, 1)

    shop, rng = Jackpots(means=[50, 100], sigma=0.1), np.random.default_rng(0)
    runs = play(shop, parse_policy({"name": name, "floor": 0.2}), horizon=20_000, runs=8, rng=rng)
    assert (runs.pulls[:, 1] > runs.pulls[:, 0]).all()
