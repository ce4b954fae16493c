"""Fits every item's curve, drawn about a common one, together with the level of every occasion.

Each round is a Newton step on the N curves, the W common weights and the T levels at once. That is
cheap, because items meet only in the weights and the levels, and so can be eliminated one by one
(by Schur complements). The variances then take the update of MacKay, "Bayesian interpolation"
(1992). Last, each item is fitted again as if it were odd, under a wide prior.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from armful.bandits.pricing.curves import (
    AMONG_ITEMS,
    COMMON,
    CURVATURE,
    FIRST_BEND,
    LEAST_AMONG_ITEMS,
    LEVEL,
    ODD_ITEM,
    SLOPE,
    USUAL_ELASTICITY,
    CommonCurve,
    DemandCurve,
    times,
)
from armful.bandits.pricing.likelihood import Noise, SalesLikelihood
from armful.bandits.types import Array

MOST_ROUNDS = 30
CONVERGED = 0.02
"""A fit ends once no curve and no standard deviation moves by more than this in a round, nor
the noise by five times this share."""
GUESS_ITEMS = 4
"""How many fully known items the first guess of their spread is worth."""
FIELD_VARIANCE, GUESS_VALUES = 0.4**2, 0.5
"""The first guess of the variance of a field's effects, and how many values that guess is worth."""
WIDEST = 1e3
"""No learned variance is larger."""
GUESS_BENDS = 1
ODD_SHARE = 0.03
"""The prior chance that an item is odd."""
SWING, GUESS_PERIODS = 0.25**2, 2
"""The first guess of the variance of a period's level, and how many periods that guess is worth."""
USUAL_CURVATURE = -1.5
"""Half that of a straight line. Demand tends to grow more elastic as the price rises, so small
steps are tried before large ones."""
WELL_PRICED = 0.5
"""The first guess of how far an item's elasticity follows the one that would make its list price
the best. Sellers do tend to take a thin margin where buyers are keen on price."""


class LevelPrior(NamedTuple):
    """What is believed of the T occasions' levels, besides the swing that each has of its own."""

    mean: Array
    covariance: Array


class Variances(NamedTuple):
    """What is learned of how much things differ."""

    items: Array
    """(P,): of an item's curve about what is expected of it."""
    weights: Array
    """(W,): of each common weight, before any sale."""
    swing: float
    """Of one period's level."""
    noise: Noise


@dataclass(frozen=True)
class CurveFit:
    """The posterior of every item's curve. Arrays are (N, P) or (N, P, P) unless noted."""

    common: CommonCurve
    variances: Variances
    levels: Array
    """(T,)"""
    weights: Array
    """(W,)"""
    covariance: Array
    """(W, W): that of the weights, if the levels were known."""
    curves: Array
    own_covariance: Array
    """The covariance that each curve would have if the weights and the levels were known."""
    by_levels: Array
    """(N, P, T): how each curve moves with T independent standard errors of the levels."""
    odd_curves: Array
    odd_covariance: Array
    oddness: Array
    """(N,): the chance that the item is odd."""

    def shared_covariance(self) -> Array:
        """What the errors of the weights and the levels add to `own_covariance`."""
        borrowed = self.own_covariance / self.variances.items
        by_weights = borrowed @ self.common.covariances(self.covariance) @ borrowed.mT
        return np.asarray(by_weights + self.by_levels @ self.by_levels.mT)

    def variance_of(self, gradients: Array) -> float:
        """The posterior variance of a sum over the items, given its (N, P) gradient."""
        moved = times(self.own_covariance, gradients)
        shared = self.common.gather(moved / self.variances.items)
        apart = self.odd_curves - self.curves
        odd = times(self.odd_covariance, gradients)
        odd += apart * (apart * gradients).sum(axis=1, keepdims=True)
        own = (gradients * (moved + self.oddness[:, None] * (odd - moved))).sum()
        by_levels = np.tensordot(gradients, self.by_levels)
        return float(own + shared @ self.covariance @ shared + by_levels @ by_levels)


def fit_curves(
    curve: DemandCurve,
    likelihood: SalesLikelihood,
    common: CommonCurve,
    fields: Array,
    level_prior: LevelPrior,
    before: CurveFit | None,
) -> CurveFit:
    """Fits all the curves. `fields` (J,) groups the features, of which the last is the margin's.
    `before` is an earlier fit, of the first items, to start from."""
    prior = np.zeros(common.size)
    prior[[LEVEL, SLOPE, -1]] = np.log(likelihood.rate), -USUAL_ELASTICITY, -WELL_PRICED
    prior[CURVATURE] = USUAL_CURVATURE
    group = np.unique(fields, return_inverse=True)[1]
    group = np.concatenate([group, group + group.max() + 1])
    guess, least = curve.variances(AMONG_ITEMS), curve.variances(LEAST_AMONG_ITEMS)
    variances = np.append(curve.variances(COMMON), np.full(len(group), FIELD_VARIANCE))
    spread, swing, noise = guess, SWING, Noise.guess(likelihood.items)
    curves, level_variance = common.curves(prior), np.zeros(likelihood.items)
    if before is not None:
        known = len(before.curves) - 1  # its last row stands for any new item
        spread, earlier, swing, (scale, excess) = before.variances
        kept = common.size if len(earlier) == common.size else curve.size
        variances[:kept], noise.scale[:known] = earlier[:kept], scale[:known]
        curves[:known], noise = before.curves[:known], noise._replace(excess=excess)
        level_variance[:known] = before.own_covariance[:known, LEVEL, LEVEL]
    curves, levels = likelihood.rough_levels(curves, level_variance, 0 if before is None else known)

    for rounds_left in reversed(range(MOST_ROUNDS)):
        quadratic = likelihood.near(curves, levels, level_variance, noise)
        own, log_volume = quadratic.covariance(spread)
        # Given the levels l, an item's best curve is alone − dragged·l, plus its prior's part.
        alone, dragged = times(own, quadratic.pull), own @ quadratic.cross
        # With its own curve integrated out, an item tells this much of what is expected of it.
        told = np.diag(1 / spread) - own / np.outer(spread, spread)
        covariance = np.linalg.inv(common.precision(told) + np.diag(1 / variances))
        weights = covariance @ (common.gather(alone / spread) + prior / variances)
        # With the weights integrated out as well, only the levels are left.
        cross = common.gather(dragged / spread[:, None])
        precision = np.linalg.inv(level_prior.covariance + swing * np.eye(len(levels)))
        lost = np.tensordot(quadratic.cross, dragged, ((0, 1), (0, 1)))
        lost += cross.T @ covariance @ cross
        level_covariance = np.linalg.inv(precision + np.diag(quadratic.level_information) - lost)
        level_pull = quadratic.level_pull - np.tensordot(alone, quadratic.cross) - weights @ cross
        aim = level_covariance @ (level_pull + precision @ level_prior.mean)
        weights -= covariance @ cross @ aim
        expected = common.curves(weights)
        target = alone - dragged @ aim + times(own, expected / spread)
        curves, levels, moved = likelihood.step(curves, target, levels, aim)
        level_variance = own[:, LEVEL, LEVEL]

        determined = 1 - np.linalg.diagonal(own) / spread
        squares = ((target - expected) ** 2).sum(axis=0) + GUESS_ITEMS * guess
        learned = np.clip(squares / (determined.sum(axis=0) + GUESS_ITEMS), least, WIDEST)
        was = noise
        noise = likelihood.noise(
            quadratic, determined[:, SLOPE:].sum(axis=1), precision.diagonal(), noise
        )
        moved = max(moved, np.abs(learned**0.5 - spread**0.5).max(), noise.change(was) / 5)
        if (moved < CONVERGED and rounds_left < MOST_ROUNDS - 1) or not rounds_left:
            break
        spread, bends = learned, slice(FIRST_BEND, curve.size)
        variances[bends] = _bend_variances(weights[bends], covariance.diagonal()[bends])
        variances[curve.size :] = _field_variances(group, weights - prior, covariance, variances)
        variances = variances.clip(max=WIDEST)
        swing = min(_swing(swing, aim - level_prior.mean, precision, level_covariance), WIDEST)

    by_levels = own @ (common.curves(covariance @ cross) / spread[:, None]) + dragged
    values, vectors = np.linalg.eigh(level_covariance)
    by_levels = by_levels @ (vectors * np.sqrt(np.abs(values)))
    # Each item's pull, with the levels as they are and its curve measured from the expected one.
    pull = quadratic.pull - quadratic.cross @ aim - times(quadratic.information, expected)
    wide = np.maximum(curve.variances(ODD_ITEM), spread)
    odd_covariance, odd_volume = quadratic.covariance(wide)
    odds = _evidence(pull, odd_covariance, odd_volume, wide)
    odds -= _evidence(pull, own, log_volume, spread)
    return CurveFit(
        common,
        Variances(spread, variances, swing, noise),
        levels,
        weights,
        covariance,
        curves,
        own,
        by_levels,
        expected + times(odd_covariance, pull),
        odd_covariance,
        expit(odds + logit(ODD_SHARE)),
    )


def _bend_variances(weights: Array, variances: Array) -> Array:
    """Student's prior on each common bend: the curve is smooth unless the sales say otherwise."""
    return np.asarray((weights**2 + variances + GUESS_BENDS * COMMON[-1] ** 2) / (1 + GUESS_BENDS))


def _field_variances(group: Array, weights: Array, covariance: Array, variances: Array) -> Array:
    """A field whose values do not differ shrinks to nothing."""
    own = slice(len(weights) - len(group), None)
    determined = np.bincount(group, (1 - covariance.diagonal() / variances)[own])
    squares = np.bincount(group, weights[own] ** 2)
    learned: Array = (squares + GUESS_VALUES * FIELD_VARIANCE) / (determined + GUESS_VALUES)
    return np.asarray(learned[group])


def _swing(swing: float, surprises: Array, precision: Array, covariance: Array) -> float:
    """`precision` is the levels' before the sales, and `covariance` theirs after."""
    determined = swing * np.trace(precision - precision @ covariance @ precision)
    squares = ((swing * precision @ surprises) ** 2).sum()
    return float((squares + GUESS_PERIODS * SWING) / (determined + GUESS_PERIODS))


def _evidence(pull: Array, covariance: Array, log_volume: Array, variances: Array) -> Array:
    """(N,): the log chance of each item's sales under a prior, by Laplace's approximation."""
    fitted = (pull * times(covariance, pull)).sum(axis=1)
    return np.asarray((fitted + log_volume - np.log(variances).sum()) / 2)
