"""How rewards depend on the model's prediction: a logistic link for clicks, none for amounts."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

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


class Slopes(NamedTuple):
    """The log-likelihood's derivatives in each row's prediction."""

    gradient: Array
    """(n,)"""
    curvature: Array
    """(n,): the Fisher information."""
    tails: tuple[float, float]
    """How much further than normal ones the gradients reach, below and above zero. They do where
    rewards are rare, and where the model is mostly sure and now and then wrong."""

    def beside(self, leverage: Array) -> "Slopes":
        """As one term finds them, beside others with this `leverage` (n,) between them.

        Those have absorbed a part of each row's noise. Without allowing for it, the residuals
        would look too calm to hide any term that has many small weights.
        """
        return self._replace(curvature=self.curvature / (1 + leverage))


@dataclass(frozen=True)
class Likelihood:
    """A row's expected reward so far is `arrived` × its expected reward in the end."""

    binary: bool
    reward: Array
    """(n,): amounts are less `centre`, and in units of `unit`."""
    arrived: Array
    weight: Array
    """(n,): 1 for a decision, and more for a prior."""
    centre: float
    """The prediction before any term: log-odds, or an amount."""
    unit: float = 1.0
    noise: float = 1.0
    """The variance of an amount about its prediction."""

    @classmethod
    def of(cls, binary: bool, reward: Array, arrived: Array, weight: Array) -> "Likelihood":
        exposure = float(weight @ arrived)
        if binary:
            reward = np.clip(reward, 0, 1)
            hits = float(weight @ reward)
            rate = (hits + 0.5) / (max(exposure, hits) + 1)
            return cls(True, reward, arrived, weight, float(logit(rate)))
        reward = _without_outliers(reward)
        centre = float(weight @ reward) / exposure
        reward = reward - arrived * centre
        spread = float(np.sqrt(weight @ reward**2 / exposure))
        # Until two rewards differ, their size is the only scale there is.
        unit = AMOUNT_UNIT * (spread if spread > 1e-9 * abs(centre) else abs(centre) or 1.0)
        return cls(False, reward / unit, arrived, weight, centre, unit, AMOUNT_UNIT**-2)

    def loss(self, prediction: Array) -> float:
        """The negative log-likelihood of predictions (n,), up to a constant."""
        if self.binary:
            chance = self._chance(prediction)
            each = self.reward * np.log(chance)
            each += (1 - self.reward) * np.log1p(-self.arrived * chance)
            each -= np.maximum(
                np.abs(prediction) - LOG_ODDS, 0
            )  # past the clip, it must not be flat
        else:
            each = (self.reward - self.arrived * prediction / 2) * prediction / self.noise
        return -float(self.weight @ each)

    def slopes(self, prediction: Array) -> Slopes:
        if self.binary:
            chance = self._chance(prediction)
            seen = self.arrived * chance
            factor = self.weight * (1 - chance) / (1 - seen)
            gradient, curvature = factor * (self.reward - seen), factor * seen * (1 - chance)
        else:
            gradient = self.weight * (self.reward - self.arrived * prediction) / self.noise
            curvature = self.weight * self.arrived / self.noise
        own = gradient / self.weight
        squares = own * own
        total = squares.sum() + 1e-12
        skew = float(squares @ own / total)
        both = max(float(np.sqrt(squares @ squares / total) - 2 * np.sqrt(squares.mean())), 0)
        return Slopes(gradient, curvature, (max(-skew, both), max(skew, both)))

    def with_noise(self, prediction: Array, parameters: float) -> "Likelihood":
        """With the noise that is left by a fit with this effective number of parameters."""
        if self.binary:
            return self
        decisions = self.weight == 1
        residuals = (self.reward - self.arrived * prediction)[decisions]
        exposure = self.arrived[decisions].sum()
        freedom = max(exposure - parameters, exposure / 10)
        # Two imagined rows keep the first few real ones from passing for free of noise.
        noise = (residuals @ residuals + 2 * AMOUNT_UNIT**-2) / (freedom + 2)
        return replace(self, noise=max(float(noise), LEAST_NOISE))

    def _chance(self, prediction: Array) -> Array:
        chance: Array = expit(np.clip(self.centre + prediction, -LOG_ODDS, LOG_ODDS))
        return chance


def expected_reward(prediction: Array, binary: bool, centre: float, unit: float) -> Array:
    if binary:
        return np.asarray(1 / (1 + np.exp(-np.clip(centre + prediction, -LOG_ODDS, LOG_ODDS))))
    return centre + unit * prediction


def _without_outliers(reward: Array) -> Array:
    middle = np.median(reward)
    distances = np.sort(np.abs(reward - middle)[reward != middle])
    if len(distances) < 2:
        return reward
    reach = OUTLIER_RATIO * distances[-min(OUTLIER_RANK, len(distances))]
    return np.asarray(np.clip(reward, middle - reach, middle + reach))
