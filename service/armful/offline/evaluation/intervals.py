"""Intervals for weighted means that stay honest when rewards are rare.

A normal interval around no clicks is [0, 0]. Here each end is a quantile of the Bayesian
bootstrap after adding one unseen row that is as bad, or as good, as a row can be: Gaffke's
bound, which for unweighted clicks is Clopper and Pearson's. The quantile is taken from three
cumulants, so nothing is resampled.
"""

from math import comb

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaincinv, ndtri

from armful.bandits.types import Array


def ratio_interval(
    terms: Array,
    weights: Array,
    unseen: tuple[float, float],
    unseen_weight: float,
    confidence: float,
) -> tuple[float, float]:
    """For `terms.sum() / weights.sum()`. The unseen row's term is either of `unseen`."""
    centre = float(terms.sum() / weights.sum())
    residuals = terms - centre * weights
    # Σ residualⁱ × weightʲ, by products, which are many times faster than `**` for a cube.
    left, right = (np.vander(column, 4, increasing=True) for column in (residuals, weights))
    powers: list[list[float]] = (left.T @ right).tolist()
    ratios = residuals[weights > 0] / weights[weights > 0]

    def end(unseen_term: float, level: float) -> float:
        extra = unseen_term - centre * unseen_weight
        least = min(float(ratios.min()), extra / unseen_weight)
        most = max(float(ratios.max()), extra / unseen_weight)
        scale = (most - least) * unseen_weight

        def excess(shift: float) -> float:
            """The quantile of Σ E (term − (centre + shift) × weight), for exponential E."""
            sums = [
                sum(comb(k, j) * (-shift) ** j * powers[k - j][j] for j in range(k + 1))
                + (extra - shift * unseen_weight) ** k
                for k in (1, 2, 3)
            ]
            return _quantile(sums[0] / scale, sums[1] / scale**2, 2 * sums[2] / scale**3, level)

        if scale < 1e-100 or excess(least) <= 0:
            return centre + least
        if excess(most) >= 0:
            return centre + most
        return centre + float(brentq(excess, least, most, xtol=1e-14 * (most - least), disp=False))

    tail = (1 - confidence) / 2
    return end(unseen[0], tail), end(unseen[1], 1 - tail)


def _quantile(mean: float, variance: float, third: float, level: float) -> float:
    """Of the shifted gamma distribution with these cumulants."""
    if variance < 1e-100:
        return mean
    skew = min(max(third / variance**1.5, -2.0), 2.0)  # no sum of exponentials goes beyond
    if abs(skew) < 1e-3:
        return float(mean + variance**0.5 * ndtri(level))
    shape = 4 / skew**2
    standard = (gammaincinv(shape, level if skew > 0 else 1 - level) - shape) / np.sqrt(shape)
    return float(mean + variance**0.5 * np.sign(skew) * standard)
