import numpy as np
import pytest

from tests.support.events import events
from tests.support.results import START, Trial

DAY = 86_400


def test_each_period_has_its_allocation_and_the_rewards_of_its_own_decisions():
    trial = Trial(window=60.0)
    trial.learn(events([0, 0, 0, 1], time=START, observed=0))
    trial.learn(events([1, 1], [1, 0], time=START + 30))
    trial.learn(events([0], 1, time=START, issued=0))
    first, second = trial.history()
    assert (first.start.timestamp(), first.end.timestamp()) == (START, START + 1)
    assert [(arm.allocation, arm.mean) for arm in first.arms] == [(0.75, 1 / 3), (0.25, 0)]
    assert [(arm.allocation, arm.mean) for arm in second.arms] == [(0, None), (1, 0.5)]


@pytest.mark.parametrize("span", [30, 1_000, DAY, 365 * DAY])
def test_an_experiment_of_any_age_has_a_useful_number_of_periods(span):
    trial = Trial()
    for times in np.array_split(START + np.linspace(0, span, 2_000), 10):
        trial.learn(events([0, 1] * 100, time=times))
    periods = trial.history()
    assert 20 <= len(periods) <= 100
    assert sum(period.decisions for period in periods) == 2_000


def test_old_imports_do_not_blur_what_is_happening_now():
    trial = Trial()
    trial.load([0] * 50, 1, time=START - np.linspace(DAY, 3_000 * DAY, 50))
    trial.clicks([0.5, 0.5], 10, batches=30)
    served = [period for period in trial.history() if not period.imported]
    assert [period.decisions for period in served] == [10] * 30


def test_a_finished_experiment_keeps_its_detail():
    trial = Trial()
    trial.clicks([0.5, 0.5], 10, batches=5)
    before = trial.history()
    trial.wait(365 * DAY)
    assert trial.history() == before
