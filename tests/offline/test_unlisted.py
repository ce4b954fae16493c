"""The slot that collects a shared model's unlisted candidates is no arm."""

import numpy as np
import pytest

from armful.bandits.problem import Arm
from armful.offline.evaluation.evaluate import EvaluationRequest, evaluate
from armful.offline.fitting.simulate import simulate_fitted
from armful.offline.logs.row import LoggedRow
from armful.offline.simulation.compare import SimulationSettings
from tests.support.events import problem

A, B, SLOT = Arm("a"), Arm("b"), Arm("", active=False)
PLAIN = problem([A, B], control=1)
WITH_SLOT = problem([A, SLOT, B], control=2, unlisted=1)  # `b` was added after the slot


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return [
        LoggedRow("ab"[arm], float(rng.random() < 0.2 + arm / 2), 0.5, features={"size": arm})
        for arm in rng.integers(2, size=60).tolist()
    ]


def test_dropping_the_slot_keeps_the_control():
    assert WITH_SLOT.without_unlisted() == PLAIN


def test_the_slot_changes_no_evaluation(rows):
    request = EvaluationRequest(policies=["uniform", {"name": "linucb", "shared": True}])
    assert evaluate(WITH_SLOT, rows, request) == evaluate(PLAIN, rows, request)


def test_the_slot_changes_no_fitted_simulation(rows):
    policies = [{"name": "uniform", "weights": [1, 3]}, {"name": "fixed", "arm": "b"}]
    settings = SimulationSettings(policies=policies, horizon=10, runs=2)
    simulation = simulate_fitted(WITH_SLOT, rows, settings)
    assert simulation.arms == ["a", "b"]
    assert simulation == simulate_fitted(PLAIN, rows, settings)
