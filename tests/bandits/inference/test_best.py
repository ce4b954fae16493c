import numpy as np
import pytest
from scipy.special import ndtr

from armful.bandits.inference.best import beta_best, normal_best

DRAWS = 200_000


def sampled(worth):
    return np.bincount(worth.argmax(axis=1), minlength=worth.shape[1]) / len(worth)


def test_a_wide_posterior_can_beat_a_narrow_one_that_is_ahead():
    chances = beta_best(np.array([601.0, 401, 2]), np.array([401.0, 601, 3]), np.ones(3))
    assert chances == pytest.approx([0.820111, 0, 0.179889], abs=2e-5)


@pytest.mark.parametrize(
    ("a", "b", "values"),
    [
        ([1, 1, 3, 50], [1, 9, 20, 300], [1, 3, 2, 2.5]),
        ([5e7, 1, 30], [95e7, 20, 600], [1, 1, 1]),
        ([1, 2, 400], [1e6, 3e6, 4e8], [1, 1, 1]),
        ([2, 3, 4], [5, 5, 5], [-1, -0.7, -0.6]),
    ],
)
def test_rates_with_values_agree_with_sampling(a, b, values):
    worth = np.random.default_rng(0).beta(a, b, (DRAWS, len(a))) * values
    chances = beta_best(*np.array([a, b, values], float))
    assert chances == pytest.approx(sampled(worth), abs=4 * 0.5 / np.sqrt(DRAWS))


def test_arms_worth_nothing_share_the_lead_over_an_arm_that_loses_money():
    chances = beta_best(np.array([9.0, 2, 5]), np.array([2.0, 9, 5]), np.array([0.0, 0, -1]))
    assert chances == pytest.approx([0.5, 0.5, 0], abs=1e-6)


def test_two_normal_arms_match_the_closed_form():
    chances = normal_best(np.array([1e9, 1e9 + 1]), np.array([3.0, 4.0]))
    assert chances[1] == pytest.approx(ndtr(1 / 5), abs=1e-4)


def test_a_certain_worth_wins_whenever_the_others_fall_short_of_it():
    chances = normal_best(np.array([0.0, -1.0]), np.array([0.0, 1.0]))
    assert chances[0] == pytest.approx(ndtr(1), abs=1e-4)


def test_untried_arms_are_exactly_level():
    assert beta_best(*np.ones((3, 10_000))) == pytest.approx(np.full(10_000, 1e-4), rel=1e-9)


def test_one_good_arm_among_thousands_agrees_with_sampling():
    rng = np.random.default_rng(1)
    mean, sd = np.append(4.0, rng.normal(0, 0.1, 4_999)), np.append(0.2, np.ones(4_999))
    share = sampled(rng.normal(mean, sd, (1_000, 5_000)))[0]
    assert normal_best(mean, sd)[0] == pytest.approx(share, abs=4 * 0.5 / np.sqrt(1_000))
