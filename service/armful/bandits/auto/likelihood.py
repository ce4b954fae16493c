"""How rewards depend on the model's prediction: a logistic link for clicks, none for amounts."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from armful.bandits.auto.regressors import Table
from armful.bandits.types import Array

AMOUNT_UNIT = 1 / 3
"""One unit of a prediction, in standard deviations of the amounts. With it, the prior variances
that suit log-odds suit amounts too."""
OUTLIER_RANK = 3
OUTLIER_RATIO = 5.0
"""An amount counts as at most this many times as far out as the `OUTLIER_RANK`-th furthest. So a
freak cannot drown the rest, while a jackpot that recurs counts in full."""
LEAST_NOISE = 1e-3
LOG_ODDS = 25.0
"""Log-odds are clipped to this size."""


class Slopes(NamedTuple):
    """The log-likelihood's derivatives in each row's prediction."""

    gradient: Array
    """(n,)"""
    curvature: Array
    """(n,): the Fisher information."""
    tails: tuple[float, float]
    """How much further than normal ones the gradients reach, below and above zero. They do where
    rewards are rare, and where the model is mostly sure and now and then wrong."""

    def allowing_for(self, leverage: Array) -> "Slopes":
        """The slopes for testing one term, where the other terms have this `leverage` (n,).

        Those have absorbed a part of each row's noise. Without allowing for it, the residuals
        would look too calm to hide any term that has many small weights.
        """
        return self._replace(curvature=self.curvature / (1 + leverage))


@dataclass(frozen=True)
class Likelihood:
    """The likelihood of n rows. A row's expected reward so far is `arrived` × that in the end.

    A sample keeps clicks more often than silences. Multiplying a row's odds of a click by the ratio
    of those two chances gives its exact likelihood, given that it was kept, so the predictions are
    those of the whole log. Amounts have no such formula, and are weighted instead.
    """

    binary: bool
    reward: Array
    """(n,): amounts are less `centre`, and in units of `unit`."""
    arrived: Array
    weight: Array
    """(n,): how many outcomes each row counts for."""
    repeats: Array
    """(n,): how many decisions each row is. A prior is none."""
    centre: float
    """The prediction before any term: log-odds, or an amount."""
    is_capped: Array
    """(n,): whether an amount was so far out that it counts as a smaller one."""
    odds: Array | float = 1.0
    """(n,): the factor by which sampling has raised the odds of a click."""
    unit: float = 1.0
    noise: float = 1.0
    """The variance of an amount about its prediction."""

    @classmethod
    def of(cls, table: Table, binary: bool) -> "Likelihood":
        reward, arrived, repeats = table.rewards, table.arrived, table.repeats
        weight = repeats + table.prior_weights
        if binary:
            reward, whole = np.clip(reward, 0, 1), table.stands_for + table.prior_weights
            hits = float(whole @ reward)
            centre = float(logit((hits + 0.5) / (max(float(whole @ arrived), hits) + 1)))
            none = np.zeros(len(reward), bool)
            return cls(True, reward, arrived, weight, repeats, centre, none, table.corrections)
        capped, weight = _without_outliers(reward, repeats), weight * table.corrections
        exposure = float(weight @ arrived)
        centre = float(weight @ capped) / exposure
        deviation = capped - arrived * centre
        spread = float(np.sqrt(weight @ deviation**2 / exposure))
        # Until two rewards differ, their size is the only scale there is.
        unit = AMOUNT_UNIT * (spread if spread > 1e-9 * abs(centre) else abs(centre) or 1.0)
        rows = deviation / unit, arrived, weight, repeats
        return cls(False, *rows, centre, capped != reward, unit=unit, noise=AMOUNT_UNIT**-2)

    def of_totals(self, mean: Array, arrived: Array, decisions: Array) -> "Likelihood":
        """This likelihood, for rows that each hold the `mean` reward of so many `decisions`."""
        reward = np.clip(mean, 0, 1) if self.binary else (mean - arrived * self.centre) / self.unit
        return replace(
            self, reward=reward, arrived=arrived, weight=decisions, repeats=decisions, odds=1.0
        )

    def mean(self, prediction: Array) -> Array:
        """The expected rewards in the end, in the unit of `reward`."""
        if not self.binary:
            return prediction
        return np.asarray(expit(np.clip(self.centre + prediction, -LOG_ODDS, LOG_ODDS)))

    def link(self, mean: Array) -> Array:
        """The inverse of `mean`."""
        if not self.binary:
            return mean
        return np.asarray(np.clip(logit(mean), -LOG_ODDS, LOG_ODDS) - self.centre)

    def loss(self, prediction: Array) -> float:
        """The negative log-likelihood of predictions (n,), up to a constant."""
        if self.binary:
            chance = self.mean(prediction)
            seen = self.arrived * chance
            each = self.reward * np.log(chance) + (1 - self.reward) * np.log1p(-seen)
            each -= np.log1p((self.odds - 1) * seen)
            each -= np.maximum(np.abs(prediction) - LOG_ODDS, 0)  # never flat, even past the clip
        else:
            each = (self.reward - self.arrived * prediction / 2) * prediction / self.noise
        return -float(self.weight @ each)

    def slopes(self, prediction: Array) -> Slopes:
        if self.binary:
            chance = self.mean(prediction)
            seen = self.arrived * chance
            sampled = self.odds * seen / (1 + (self.odds - 1) * seen)
            steepness = (1 - chance) / (1 - seen)  # of the sampled log-odds, in the prediction
            gradient = self.weight * steepness * (self.reward - sampled)
            curvature = self.weight * steepness**2 * sampled * (1 - sampled)
            # As in the whole log, since the newest rows are not thinned, and clicks are rare there.
            repeats = self.repeats * (self.reward + self.odds * (1 - self.reward))
            tails = _tails(steepness * (self.reward - seen), repeats)
        else:
            gradient = self.weight * (self.reward - self.arrived * prediction) / self.noise
            curvature = self.weight * self.arrived / self.noise
            tails = _tails(gradient / np.maximum(self.repeats, 1), self.repeats)
        return Slopes(gradient, curvature, tails)

    def with_noise(self, prediction: Array, parameters: float) -> "Likelihood":
        """This likelihood, with the noise left by a fit of so many effective parameters."""
        if self.binary:
            return self
        weight = self.weight * (self.repeats > 0)
        squares = weight @ (self.reward - self.arrived * prediction) ** 2
        exposure = weight @ self.arrived
        freedom = max(exposure - parameters, exposure / 10)
        # Two imagined rows keep the first few real ones from passing for free of noise.
        noise = (squares + 2 * AMOUNT_UNIT**-2) / (freedom + 2)
        return replace(self, noise=max(float(noise), LEAST_NOISE))


def expected_reward(prediction: Array, binary: bool, centre: float, unit: float) -> Array:
    if binary:
        return np.asarray(1 / (1 + np.exp(-np.clip(centre + prediction, -LOG_ODDS, LOG_ODDS))))
    return centre + unit * prediction


def _tails(own: Array, repeats: Array) -> tuple[float, float]:
    """`Slopes.tails`, from the skewness and kurtosis of the gradients of single decisions."""
    squares = repeats * own * own
    total = squares.sum() + 1e-12
    skew = float(squares @ own / total)
    usual = np.sqrt(total / max(repeats.sum(), 1))
    both = max(float(np.sqrt((squares * own) @ own / total) - 2 * usual), 0)
    return max(-skew, both), max(skew, both)


def _without_outliers(reward: Array, repeats: Array) -> Array:
    middle = np.median(reward)
    times = np.clip(repeats, 1, OUTLIER_RANK).astype(int) * (reward != middle)
    distances = np.sort(np.repeat(np.abs(reward - middle), times))
    if len(distances) < 2:
        return reward
    reach = OUTLIER_RATIO * distances[-min(OUTLIER_RANK, len(distances))]
    return np.asarray(np.clip(reward, middle - reach, middle + reach))
