"""Confidence sequences: intervals that hold at every moment at once, so peeking is free.

See Howard, Ramdas, McAuliffe and Sekhon, "Time-uniform, nonparametric, nonasymptotic confidence
sequences" (2021).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from armful.bandits.types import Array, divide

MIXING = 12.5
"""The normal mixture's ρ, for rewards in [0, 1]. It is tightest where variances add up to 100."""
BURN_IN = 10
"""With fewer outcomes than this, the spread of a real reward is anyone's guess."""
LINGERING = 0.3
"""What was once proved is relied on down to this share of a radius: about one standard error."""


def mixture_radius(variance: Array, grain: Array, alpha: Array | float) -> Array:
    """The radius of a normal-mixture confidence sequence at the level `alpha`.

    `grain` is how far one outcome can move the estimate. It keeps the radius wide while a few
    outcomes could still overturn everything.
    """
    prior = MIXING * grain**2
    radius: Array = np.sqrt(
        (variance + prior) * (np.log1p(divide(variance, prior)) - 2 * np.log(alpha))
    )
    return radius


def mean_interval(
    n: Array, mean: Array, variance: Array, alpha: float, *, amounts: Array | bool = False
) -> tuple[Array, Array]:
    """For real rewards. It is approximate, and unbounded during the burn-in.

    `amounts` are never negative. A sample of them that lacks the rare large ones understates both
    its mean and its spread, so the interval reaches further up for as long as it is wide.
    """
    count = np.maximum(n, 1)
    radius = mixture_radius(variance / count, 2 * np.sqrt(variance) / count, alpha)
    reach = 1 + amounts * divide(radius, np.maximum(mean, radius))
    radius = np.where(n >= BURN_IN, radius, np.inf)
    return mean - radius, mean + radius * reach


def rate_interval(successes: Array, failures: Array, alpha: float) -> tuple[Array, Array]:
    """For binary rewards: the rates that explain the data at least `alpha` times as well as a
    uniform mixture of all rates does. It is exact while the rate is constant."""
    least = betaln(successes + 1, failures + 1) + np.log(alpha)
    rate = divide(successes, successes + failures, otherwise=0.5)

    def plausible(x: Array) -> Array:
        return np.asarray(log_likelihood(successes, failures, x) >= least)

    low, high = (bisect(plausible, rate, np.full_like(rate, end)) for end in (0, 1))
    return low, high


def log_likelihood(successes: Array, failures: Array, rate: Array) -> Array:
    return np.asarray(xlogy(successes, rate) + xlog1py(failures, -rate))


def bisect(
    holds: Callable[[Array], Array], inside: Array, outside: Array, halvings: int = 40
) -> Array:
    """Finds by bisection where `holds` stops being true, between `inside` and `outside`."""
    for _ in range(halvings):
        middle = (inside + outside) / 2
        held = holds(middle)
        inside, outside = np.where(held, middle, inside), np.where(held, outside, middle)
    return outside
