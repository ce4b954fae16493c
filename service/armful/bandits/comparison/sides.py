"""The two sides of a comparison, and the one test of the difference between them.

A `Side` is weighted sums of outcomes, and what they are worth. `Difference` is all that is ever
concluded from two of them, whether they are arms, segments, or a policy and its holdout.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armful.bandits.comparison.sequences import BURN_IN, MIXING, mixture_radius
from armful.bandits.events import Events, HoldoutSide
from armful.bandits.types import Array, divide

NEGLIGIBLE = 1e-9
"""Weight that is only the rounding error of decisions taken back."""
LEAST_VALUE = 1e-100
"""Any smaller, and its square would vanish."""
DEFAULT_TOLERANCE = 0.05
"""By default, sides are equivalent within this share of the leading side's mean outcome, or of the
outcome's spread if that is smaller."""
GROWTHS = np.geomspace(1, 1e9, 400)
"""The multiples of the present data that are tried, to tell how much more a verdict needs."""
FORESEEABLE = 1e12
"""A need for more outcomes than this is not worth stating."""

Term = tuple[Array, int]
"""What each event adds to one column of sums, and the power of the weight k that it takes."""
ROUNDING = 1e-13
"""A variance below this share of the squared mean may be only the rounding error of the sums."""


def overlap_weight(own: Array, other: Array) -> Array:
    """k, from the chance of the side that was drawn and that of the other."""
    return np.asarray(other / (own + other + 1e-300))


def holdout_weight(events: Events) -> Array:
    """(R, n): k between the policy and its holdout, or NaN where the share was not logged."""
    share = np.nan if events.holdout is None else events.holdout
    k = np.where(events.side == HoldoutSide.HOLDOUT, 1 - share, share)
    return np.where(events.side == HoldoutSide.NEITHER, 0.0, k)


class Weighted(NamedTuple):
    """Sums over outcomes y with weights k."""

    k: Array
    ky: Array
    kk: Array
    kky: Array
    kkyy: Array

    @property
    def mean(self) -> Array:
        return divide(self.ky, self.k * (self.k > NEGLIGIBLE))

    @property
    def n(self) -> Array:
        """Kish's effective sample size."""
        return divide(self.k**2, self.kk * (self.k > NEGLIGIBLE))

    def spread_about(self, centre: Array) -> Array:
        scatter = self.kkyy - 2 * centre * self.kky + centre**2 * self.kk
        return divide(np.maximum(scatter, 0), self.kk)

    def default_tolerance(self, value: Array) -> Array:
        """A difference too small to matter beside these outcomes, if each is worth `value`."""
        scale = np.minimum(np.abs(self.mean), np.sqrt(self.spread_about(self.mean)))
        return np.asarray(DEFAULT_TOLERANCE * scale * np.abs(value))


class Adjustment(NamedTuple):
    """What is left of a side's noise once a covariate has explained part of it."""

    residual: Array
    """The variance of one outcome about its prediction."""
    unexplained: Array
    """The share of the variance that is left, over both sides."""
    common: Array
    """The variance of the part of the mean that both sides share."""


class UnitNoise(NamedTuple):
    """The noise of a side whose decisions share their arms. See `units`."""

    number: Array
    """How many units the side has."""
    own: Array
    """The variance of its mean worth."""
    variance: Array
    """This and the rest are those of its `Difference` from the other side."""
    grain: Array
    information: Array


class Side(NamedTuple):
    """One side of a comparison. An outcome is worth `value` times its y in `sums`."""

    sums: Weighted
    value: Array
    dispersion: Array
    """The mean square of the calls' values over their squared mean: 1 unless they vary."""
    adjustment: Adjustment | None = None
    """With a covariate. The mean in `sums` has then been adjusted too."""
    units: UnitNoise | None = None
    """Where groups or periods share an arm. The mean in `sums` is then that over the units."""
    design_effect: Array | None = None
    """Where one subject's or one slate's outcomes are alike: how many of them say as much as an
    independent one. It is infinite while that cannot be told."""

    @classmethod
    def at_fixed_value(cls, sums: Weighted, value: Array) -> "Side":
        shape = sums.k.shape
        return cls(sums, np.broadcast_to(value, shape), np.broadcast_to(1.0, shape))

    @classmethod
    def of_worth(cls, columns: Array) -> "Side":
        """From the `Weighted` sums of reward × value, and then Σk²|v| and Σk²v² of the values."""
        worth, (sizes, squares) = Weighted(*columns[:-2]), columns[-2:]
        weight = worth.kk * (worth.k > NEGLIGIBLE) * (sizes > LEAST_VALUE * worth.kk)
        value = divide(sizes, weight, otherwise=1.0)
        sums = worth._replace(ky=worth.ky / value, kky=worth.kky / value)
        dispersion = np.maximum(divide(squares, weight * value**2), 1)
        return cls(sums._replace(kkyy=worth.kkyy / value**2), value, dispersion)

    def take(self, index: tuple[Any, ...]) -> "Side":
        sums = Weighted(*(column[index] for column in self.sums))
        adjustment = self.adjustment and Adjustment(*(part[index] for part in self.adjustment))
        units = self.units and UnitNoise(*(part[index] for part in self.units))
        effect = None if self.design_effect is None else self.design_effect[index]
        return Side(sums, self.value[index], self.dispersion[index], adjustment, units, effect)


@dataclass(frozen=True)
class Difference:
    """One side's mean of outcome × value less the other's, and how sure that is."""

    value: Array
    variance: Array
    grain: Array
    """How far one outcome can move `value`."""
    information: Array
    """1 / (1/n + 1/n′). It grows by p p′ / (p + p′) with each outcome of the experiment."""
    known: Array
    """Whether there is enough data for an interval."""
    reduction: Array | float = 1.0
    """`variance` as a share of what it would be without a covariate."""

    @classmethod
    def between(cls, one: Side, other: Side, binary: bool) -> "Difference":
        """The worth of `one` less that of `other`."""
        first, second, values = one.sums, other.sums, (one.value, other.value)
        sides, n, means = (first, second), (first.n, second.n), (first.mean, second.mean)
        value = values[0] * means[0] - values[1] * means[1]
        if units := one.units:
            has_both = np.minimum(*n) > 0
            information, known = units.information * has_both, has_both & (units.grain > 0)
            return cls(value, units.variance, units.grain, information, known)
        leverage = [divide(value**2, count) for value, count in zip(values, n, strict=True)]
        own = [side.spread_about(mean) for side, mean in zip(sides, means, strict=True)]
        information = divide(n[0] * n[1], n[0] + n[1])
        # A side that is rarely played and has had no success looks noiseless. So the variance is
        # never taken to be less than it would be if the sides were level.
        if binary:
            rates = _level_rates(n, means, values)
            level = [
                rates[0] * (one.dispersion - rates[0]),
                rates[1] * (other.dispersion - rates[1]),
            ]
            squared_range = np.maximum(one.dispersion, other.dispersion)
            known = information > 0
        else:
            centre = divide(n[0] * means[0] + n[1] * means[1], n[0] + n[1])
            scatter = n[0] * first.spread_about(centre) + n[1] * second.spread_about(centre)
            pooled = divide(scatter, n[0] + n[1])
            level, squared_range = [pooled, pooled], 4 * pooled
            known = (np.minimum(*n) >= BURN_IN) & (pooled > ROUNDING * centre**2)
        variance = np.maximum(
            leverage[0] * own[0] + leverage[1] * own[1],
            leverage[0] * level[0] + leverage[1] * level[1],
        )
        reduction: Array | float = 1.0
        if one.adjustment and other.adjustment:
            plain, (residual, unexplained, common) = variance, one.adjustment
            variance = (values[0] - values[1]) ** 2 * common + np.maximum(
                leverage[0] * residual + leverage[1] * other.adjustment.residual,
                (leverage[0] * level[0] + leverage[1] * level[1]) * unexplained,
            )
            reduction = np.where(unexplained < 1, divide(variance, plain, otherwise=1.0), 1.0)
            squared_range = squared_range if binary else squared_range * unexplained
        grain = np.sqrt(divide(squared_range * (leverage[0] + leverage[1]), information))
        if one.design_effect is not None:
            known &= np.isfinite(one.design_effect)
            effect = np.where(known, one.design_effect, 1.0)
            variance, grain = variance * effect, grain * effect
        return cls(value, variance, grain, information, known & (grain > 0), reduction)

    def radius(self, alpha: Array | float, growth: Array | float = 1.0) -> Array:
        """Half the width of the confidence sequence, now or with `growth` times the data."""
        radius = mixture_radius(self.variance / growth, self.grain / growth, alpha)
        return np.where(self.known, radius, np.inf)

    def is_proved(self, alpha: Array | float) -> Array:
        """Whether the interval leaves out zero."""
        return np.asarray(np.abs(self.value) > self.radius(alpha))

    def is_within(self, tolerance: Array | float, alpha: float) -> Array:
        """Whether the whole interval is closer to zero than `tolerance`."""
        return np.asarray(np.abs(self.value) + self.radius(alpha) < tolerance)

    def outcomes_needed(self, tolerance: Array | float, alpha: float, pace: Array) -> Array:
        """How many more outcomes would prove the difference, or put it within `tolerance`, if it
        held and each added `pace` to the information. Infinite if there is no telling."""
        size, growths = np.abs(self.value), GROWTHS.reshape(-1, *[1] * self.value.ndim)
        enough = self.radius(alpha, growths) < np.maximum(size, tolerance - size)
        missing = (GROWTHS[enough.argmax(axis=0)] - 1) * self.information
        foreseeable = enough[-1] & (missing < FORESEEABLE * pace)
        return np.where(enough[0], 0, divide(missing, pace * foreseeable, otherwise=np.inf))


def relative_bounds(lead: Difference, one: Side, other: Side, radius: Array) -> tuple[Array, Array]:
    """Where `lead` lies as a share of the worth of `other`, or NaN while that could be zero.

    By Fieller's method, these are the shares r for which lead − r × worth is within its own
    radius of zero. So they leave out zero exactly when `lead` ± `radius` does.
    """
    sums, worth = other.sums, other.sums.mean * other.value
    residual, _, common = other.adjustment or (sums.spread_about(sums.mean), 1.0, 0.0)
    noise = other.units.own if other.units else divide(other.value**2 * residual, sums.n)
    # The variance of lead − r × worth is constant + 2 r linear + r² quadratic.
    constant = lead.variance + MIXING * lead.grain**2
    linear = noise - other.value * (one.value - other.value) * common
    quadratic = noise + other.value**2 * common
    bounded = np.isfinite(radius) & (worth > LEAST_VALUE)
    radius = np.where(bounded, radius, 0)
    critical = divide(radius**2, constant)
    a, b = worth**2 - critical * quadratic, lead.value * worth + critical * linear
    reach = np.sqrt(np.maximum(b**2 - a * (lead.value**2 - radius**2), 0))
    return divide(b - reach, a * bounded, np.nan), divide(b + reach, a * bounded, np.nan)


def _level_rates(
    n: tuple[Array, Array], means: tuple[Array, Array], values: tuple[Array, Array]
) -> list[Array]:
    """The likeliest rates that make the two sides' worth equal."""
    sizes = np.abs(values[1]), np.abs(values[0])  # the rates are in this proportion
    successes = n[0] * np.abs(means[0]) + n[1] * np.abs(means[1])
    exposure = n[0] * sizes[0] + n[1] * sizes[1]
    return [divide(np.clip(successes * size, 0, exposure), exposure) for size in sizes]
