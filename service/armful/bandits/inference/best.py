"""The posterior chance that each arm is the best, by quadrature rather than by sampling."""

from collections.abc import Callable

import numpy as np
from scipy.special import betainc, ndtr

from armful.bandits.types import Array, divide

REACH = 12.0
"""Standard deviations beyond which a posterior is taken to have no mass."""
MOST_CELLS = 512
FEWEST_CELLS = 12
WORK = 100_000
"""Cells × distinct arms. The more arms there are, the less any one gains from a fine grid."""
REFINEMENTS = 48


def beta_best(a: Array, b: Array, values: Array) -> Array:
    """(K,): for rates distributed as Beta(a, b), each multiplied by its value."""
    # Arms that are worth nothing are one and the same, whatever their rates.
    rows = np.column_stack([np.where(values == 0, 1, a), np.where(values == 0, 1, b), values])
    rows, inverse, copies = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    a, b, values = rows.T
    mean = a / (a + b)
    reach = REACH * np.sqrt(mean * (1 - mean) / (a + b + 1))
    ends = np.clip([mean - reach, mean + reach], 0, 1) * values

    def cdf(arms: Array, worth: Array) -> Array:
        value = values[arms]
        rate = divide(np.clip(worth * np.sign(value), 0, np.abs(value)), np.abs(value))
        below = betainc(a[arms], b[arms], rate)
        return np.where(value == 0, worth >= 0, np.where(value > 0, below, 1 - below))

    return _shares(cdf, ends.min(axis=0), ends.max(axis=0), copies)[inverse]


def normal_best(mean: Array, sd: Array) -> Array:
    """(K,): for worths distributed as N(mean, sd²)."""
    rows = np.column_stack([mean - mean.max(), sd])
    rows, inverse, copies = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    mean, sd = rows.T

    def cdf(arms: Array, worth: Array) -> Array:
        gap = worth - mean[arms]
        z = divide(np.clip(gap, -REACH * sd[arms], REACH * sd[arms]), sd[arms])
        return np.asarray(np.where(sd[arms] > 0, ndtr(z), gap >= 0))

    return _shares(cdf, mean - REACH * sd, mean + REACH * sd, copies)[inverse]


def _shares(cdf: Callable[[Array, Array], Array], low: Array, high: Array, copies: Array) -> Array:
    """Cuts the line into cells that each hold little of the maximum's distribution, and shares
    each cell's mass among the arms by their hazards, ΔF / F."""
    arms = np.flatnonzero(high >= low.max())
    counts = copies[arms]
    heaviest = 1 / min(max(WORK // len(arms), FEWEST_CELLS), MOST_CELLS)
    grid = np.array([low.max(), high.max()])
    below = cdf(arms, grid[:, None])  # (points, arms)
    for _ in range(REFINEMENTS):
        heavy = np.flatnonzero(np.diff((below**counts).prod(axis=1)) > heaviest)
        if not len(heavy):
            break
        middles = (grid[heavy] + grid[heavy + 1]) / 2
        grid = np.insert(grid, heavy + 1, middles)
        below = np.insert(below, heavy + 1, cdf(arms, middles[:, None]), axis=0)

    # A first cell takes what lies at the grid's very start: an arm whose worth is certain.
    below = np.vstack([below[0] * (low[arms] < grid[0]), below])
    mass = np.maximum(np.diff((below**counts).prod(axis=1)), 0)
    hazard = divide(np.maximum(np.diff(below, axis=0), 0), below[1:] + below[:-1])
    chances = mass @ divide(hazard, (hazard @ counts)[:, None])
    shares = np.zeros(len(low))
    shares[arms] = divide(chances, chances @ counts, otherwise=1 / counts.sum())
    return shares
