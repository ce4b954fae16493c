"""A fitted arm's mean must not depend on when, or to whom, the arm happened to be shown."""

from dataclasses import replace

import numpy as np
import pytest

from armful.offline.fitting.simulate import simulate_fitted
from armful.offline.simulation.compare import SimulationSettings
from tests.support.evaluating import codes
from tests.support.events import problem
from tests.support.splits import EARLY, FALLING, ROWS, SWAPPED, by, played, shuffled

TOLERANCE = 4 * 0.5 * np.sqrt((1 / 0.1 + 1 / 0.9) / 2 / ROWS)
"""Four standard errors of a mean that is weighted for a 90/10 split."""


def fitted(rows, arms=2):
    settings = SimulationSettings(policies=["uniform"], horizon=1, runs=1)
    return simulate_fitted(problem(arms), rows, settings)


@pytest.mark.parametrize(
    "log",
    [
        lambda: played(SWAPPED),
        lambda: played(SWAPPED, logged=True),
        lambda: played(np.linspace(0.05, 0.95, ROWS), np.linspace(0.6, 0, ROWS)),
        lambda: played(np.where(EARLY, 0.5, 0.97), logged=True),
        lambda: shuffled(played(SWAPPED, time=np.arange(ROWS))),
        lambda: shuffled(played(SWAPPED, logged=True)),
        lambda: by(played(SWAPPED, logged=True), "arm"),
    ],
    ids=["swap", "logged", "ramp", "bandit", "time column", "hidden cause", "by arm"],
)
def test_means_are_those_of_the_whole_log(log):
    answer = fitted(log())
    assert answer.environment.means == pytest.approx([0.3, 0.4], abs=TOLERANCE)
    assert codes(answer) == {"means_adjusted"}


def test_so_are_those_of_a_population():
    keen = np.random.default_rng(3).random(ROWS) < 0.5
    contexts = [{"keen": bool(one)} for one in keen]
    answer = fitted(played(SWAPPED, FALLING + 0.3 * keen, context=contexts))
    assert answer.environment.type == "population"
    assert np.mean(answer.environment.means, axis=0) == pytest.approx([0.45, 0.55], abs=TOLERANCE)


@pytest.mark.parametrize(("share", "rate"), [(0.5, FALLING), (SWAPPED, 0.3)])
def test_drift_alone_or_a_changing_split_alone_leaves_the_plain_means(share, rate):
    rows = played(share, rate, logged=True)
    plain = [np.mean([row.reward for row in rows if row.arm == arm]) for arm in "01"]
    answer = fitted(rows)
    assert answer.environment.means == pytest.approx(plain, abs=1 / ROWS)
    assert not answer.warnings


@pytest.mark.parametrize(
    "log",
    [
        lambda: played(1.0 * ~EARLY, logged=True),
        lambda: played(1.0 * ~EARLY, time=np.arange(ROWS)),
        lambda: by(played(SWAPPED), "arm"),
        lambda: by(played(SWAPPED), "reward"),
    ],
)
def test_arms_that_cannot_be_told_from_drift_are_warned_of(log):
    assert codes(fitted(log())) == {"arms_not_compared"}


def test_so_is_a_set_of_arms_that_replaced_another():
    rows = played()
    rows[2_010:] = [replace(row, arm=str(int(row.arm) + 2)) for row in rows[2_010:]]
    assert codes(fitted(rows, 4)) == {"arms_not_compared"}
