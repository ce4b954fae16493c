"""Arms that convert at 30% and 10%, where each call says what they are worth."""

from dataclasses import replace

import numpy as np
import pytest

from armful.bandits.problem import Arm
from armful.offline.evaluation.evaluate import EvaluationRequest, evaluate
from armful.offline.fitting.simulate import simulate_fitted
from armful.offline.logs.row import LoggedRow
from armful.offline.simulation.compare import SimulationSettings
from tests.support.evaluating import codes, estimates, fixed, holds, judge
from tests.support.events import problem

RATES = (0.3, 0.1)
STEADY = [[0.1, 2.0]]
VARYING = [[0.1, 2.0], [2.0, 0.1]]
"""Following these earns (0.2 + 0.6) / 2. The better arm alone earns (0.03 + 0.6) / 2."""


def bids(offers, count=2_000):
    rng, rows = np.random.default_rng(0), []
    for arm, call in rng.integers((2, len(offers)), size=(count, 2)).tolist():
        row = LoggedRow(str(arm), float(rng.random() < RATES[arm]), 0.5, candidates=["0", "1"])
        rows.append(replace(row, value=offers[call][arm], candidate_values=offers[call]))
    return rows


def simulated(rows, world=None, policy="thompson"):
    settings = SimulationSettings(policies=[policy], horizon=200, runs=3)
    return simulate_fitted(world or problem(), rows, settings)


@pytest.mark.parametrize(
    ("offers", "policy", "truth"),
    [
        (STEADY, fixed("0"), 0.03),
        (STEADY, fixed("1"), 0.2),
        (VARYING, fixed("0"), 0.315),
        (VARYING, "uniform", 0.21),
    ],
)
def test_every_estimate_is_of_reward_times_the_value_of_the_call(offers, policy, truth):
    answer = evaluate(problem(), bids(offers), EvaluationRequest(policies=[policy]))
    (result,) = answer.results
    assert (answer.measure, codes(result)) == ("reward_times_value", set())
    assert holds(answer.logged, np.mean(np.multiply(offers, RATES)))
    assert all(holds(estimate, truth) for estimate in estimates(result))


def test_a_policy_follows_the_values_of_each_call():
    rows = [LoggedRow(arm, float(n < 3), 0.5) for n in [0, 5] * 100 for arm in "01"]
    rows = [
        replace(row, candidates=["1", "0"], candidate_values=[10, 1] if n % 8 < 4 else [1, 10])
        for n, row in enumerate(rows)
    ]
    result = judge(rows, "thompson")  # the values of the arms alone would earn 2.75
    assert all(holds(estimate, 5) and estimate.interval[0] > 3 for estimate in estimates(result))


def test_the_model_predicts_rewards_and_so_explains_varying_values():
    rows = [replace(row, reward=1.0) for row in bids(VARYING, 400)]
    truth = np.mean([row.candidate_values[0] for row in rows])
    assert judge(rows, fixed("0")).dr.value == pytest.approx(truth)


@pytest.mark.parametrize("value", [0.01, 50])
def test_an_interval_has_the_scale_of_the_values(value):
    rows = [replace(row, reward=0.0) for row in bids([[1, 1]], 200)]
    scaled = [replace(row, value=value, candidate_values=[value] * 2) for row in rows]
    assert judge(scaled).snips.interval[1] == pytest.approx(value * judge(rows).snips.interval[1])


def test_a_candidate_without_a_value_has_the_arms_own():
    world = problem([Arm("0", value=7), Arm("1", value=9)])
    offer = {"candidates": ["0", "1"], "candidate_values": [None, 2]}
    rows = [LoggedRow("0", 1, 0.5, **offer), LoggedRow("1", 1, 0.5, value=2, **offer)]
    assert [judge(rows, fixed(arm), world).snips.value for arm in "01"] == [7, 2]


def test_a_stand_in_counts_nowhere_and_its_reward_is_worth_its_value():
    rows = [LoggedRow("0", 1, 0.5, value=2, reward_value=5), LoggedRow("0", 1, 0.5, value=2)] * 10
    rows += [LoggedRow("1", 0, 0.5, value=1)] * 20
    shown = [LoggedRow("1", 1, 1.0, value=5, stands_in_for="d")] * 10
    assert judge(rows + shown) == judge(rows)
    assert judge(rows, fixed("0")).snips.value == 3.5
    assert simulated(rows + shown) == simulated(rows)


def test_the_chosen_arms_value_alone_does_not_give_the_logged_choice_away():
    rows = [replace(row, candidates=None, candidate_values=None) for row in bids(VARYING, 600)]
    result = judge(rows, "thompson")
    assert codes(result) == {"missing_values"}
    assert all(holds(estimate, 0.315) for estimate in estimates(result))
    assert result.snips.interval[0] < 0.315


def test_calls_without_values_among_calls_with_them_are_pointed_out():
    (warning,) = judge([*bids(STEADY, 200), LoggedRow("0", 1, 0.5)]).warnings
    assert (warning.code, warning.detail[:8]) == ("missing_values", "1 of 201")


def test_a_simulation_takes_steady_values_from_the_log():
    answer = simulated(bids(STEADY))
    assert (answer.environment.values, answer.warnings) == ([0.1, 2], [])
    assert answer.results[0].pulls[1] > 150


def test_a_simulation_says_that_it_averages_values_losing_offers_included():
    rows = [row for row in bids(VARYING) if row.value == 2]
    answer = simulated(rows)
    assert answer.environment.values == pytest.approx([1.05, 1.05], abs=4 / np.sqrt(len(rows)))
    assert codes(answer) == {"values_not_fitted"}


def test_a_curve_says_that_it_has_no_values():
    world = problem([Arm("0", position=0), Arm("1", position=1)])
    answer = simulated(bids(STEADY, 200), world, "uniform")
    assert (answer.environment.type, codes(answer)) == ("curve", {"values_not_fitted"})
