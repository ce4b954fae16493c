"""Narrows a comparison with a number that was known before each decision.

The outcome is regressed on the covariate, and each side's mean is moved to where it would be had
both drawn the same subjects. See Deng, Xu, Kohavi and Walker, "Improving the sensitivity of online
controlled experiments by utilizing pre-experiment data" (2013). The covariate cannot depend on
the arm, so a poor regression leaves the difference unbiased.
"""

from typing import NamedTuple

import numpy as np

from armful import limits
from armful.bandits.comparison.sides import NEGLIGIBLE, Adjustment, Side, Term, Weighted
from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.largest import numbers_in
from armful.bandits.evidence.reports.amounts import MOST_CANCELLED
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

PREDICTORS = 3
FEWEST_OUTCOMES = 50
"""On each side, before a regression is trusted."""
LEAST_SPREAD = 1e-10
"""A variance below this share of the mean square may be only the rounding error of the sums."""
LEAST_UNEXPLAINED = 1e-4
"""Rounding must not make an outcome that the covariate fixes look free of all noise."""


class Predictors:
    """What the regression uses of a covariate x: whether it is there, x itself, and asinh x.

    They are fixed, so their sums can be taken back. A few huge values make x useless, but not
    asinh x, which grows like a logarithm.
    """

    ALONE = 9
    COLUMNS = ALONE + PREDICTORS

    def __init__(self, values: Array) -> None:
        """`values` has NaN where the covariate is missing."""
        x = np.clip(np.nan_to_num(values), -limits.CONTEXT_MAGNITUDE, limits.CONTEXT_MAGNITUDE)
        self._each = ~np.isnan(values), x, np.arcsinh(x)

    def alone(self, count: Array) -> list[Term]:
        """The columns that depend on no outcome."""
        _, x, damped = self._each
        counted = [count * each for each in self._each]
        products = counted[1] * x, counted[1] * damped, counted[2] * damped
        return [*((each, 1) for each in counted), *((each, 2) for each in (*counted, *products))]

    def times(self, outcome: Array) -> list[Term]:
        """The columns that follow those."""
        return [(outcome * each, 2) for each in self._each]


class Covariate(Evidence):
    """How many of the served decisions had a number in one field of their context."""

    key = "covariate"
    stored = ("sums", "taken_back")

    def __init__(self, problem: Problem, field: str) -> None:
        self.field = field
        self.sums = np.zeros((problem.runs, 3))  # decisions, those with a number, and its squares
        self.taken_back = np.zeros(problem.runs)
        self.named(self.name_for(field))

    @staticmethod
    def name_for(field: str) -> str:
        return field.encode().hex()

    def update(self, events: Events) -> None:
        served = events.issued * events.is_served
        if served.any():
            columns = Predictors(covariate_of(events, self.field)).alone(served)
            present, squares = columns[0][0], columns[2 * PREDICTORS][0]
            self.sums += np.stack([served, present, squares], axis=1).sum(axis=2)
            self.taken_back += np.maximum(-squares, 0).sum(axis=1)

    @property
    def spoilt(self) -> bool:
        return bool((self.taken_back > MOST_CANCELLED * np.maximum(self.sums[:, 2], 0)).any())


def covariate_of(events: Events, field: str) -> Array:
    """(R, n): the field's number in each event's context, or NaN."""
    rows, shape = events.context, events.arm.shape
    if rows is None:
        return np.full(shape, np.nan)
    if not isinstance(rows, np.ndarray):
        return numbers_in(rows, field)[None]
    if rows.dtype == object:
        return np.broadcast_to(numbers_in(rows.ravel(), field).reshape(rows.shape[:2]), shape)
    is_index = field.isdecimal() and int(field) < rows.shape[2]
    return np.broadcast_to(rows[..., int(field)] if is_index else np.nan, shape)


def adjusted(side: Side, predicted: Array, rival: Weighted, rivals_predicted: Array) -> Side:
    """`side`, adjusted wherever that makes its difference from the `rival` less noisy.

    `predicted` has the sums of `Predictors` on its first axis.
    """
    own, other = _Moments.of(side.sums, predicted), _Moments.of(rival, rivals_predicted)
    n, total = side.sums.n, side.sums.n + rival.n
    share = divide(n, total)
    # A side adds to the difference's variance in proportion to the other's share of the outcomes.
    mixed = (1 - share) * own.covariance + share * other.covariance
    slopes = _slopes(mixed, np.maximum(own.size, other.size))
    overfit = 1 + divide(np.array(2.0 * PREDICTORS), n * (1 - share))
    before = own.covariance[-1, -1], other.covariance[-1, -1]
    after = own.residual(slopes) * overfit, other.residual(slopes) * overfit
    pooled = share * before[0] + (1 - share) * before[1]
    unexplained = divide(share * after[0] + (1 - share) * after[1], pooled, otherwise=1.0)

    helps = (unexplained < 1) & ((1 - share) * after[0] + share * after[1] < mixed[-1, -1])
    helps &= np.minimum(n, rival.n) >= FEWEST_OUTCOMES
    unexplained = np.where(helps, np.maximum(unexplained, LEAST_UNEXPLAINED), 1.0)
    luck = (slopes * (own.mean - other.mean)[:-1]).sum(axis=0) * (1 - share) * helps
    residual, common = (
        np.where(helps, after[0], before[0]),
        divide(pooled * (1 - unexplained), total),
    )
    return side._replace(
        sums=side.sums._replace(ky=side.sums.ky - side.sums.k * luck),
        adjustment=Adjustment(np.maximum(residual, 0), unexplained, common),
    )


class _Moments(NamedTuple):
    """Of one side's predictors and then its outcome, which run along the first axes."""

    mean: Array
    covariance: Array
    size: Array
    """The mean squares."""

    @classmethod
    def of(cls, sums: Weighted, predicted: Array) -> "_Moments":
        first, (has, x, a), (xx, xa, aa), (has_y, xy, ay) = np.split(predicted, 4)
        products = [
            [has, x, a, has_y],
            [x, xx, xa, xy],
            [a, xa, aa, ay],
            [has_y, xy, ay, sums.kkyy],
        ]
        heard = sums.k > NEGLIGIBLE
        mean = divide(np.array([*first, sums.ky]), sums.k * heard)
        linear = divide(np.array([has, x, a, sums.kky]), sums.kk * heard)
        square = divide(np.array(products), sums.kk * heard)
        cross = mean[:, None] * linear
        covariance = square - cross - cross.swapaxes(0, 1) + mean[:, None] * mean
        return cls(mean, covariance, np.einsum("ii...->i...", square))

    def residual(self, slopes: Array) -> Array:
        weights = np.array([*-slopes, np.ones(slopes.shape[1:])])
        variance = np.einsum("i...,ij...,j...->...", weights, self.covariance, weights)
        return np.asarray(np.maximum(variance, 0))


def _slopes(covariance: Array, size: Array) -> Array:
    """Least squares by elimination. A predictor that adds nothing to those before it gets 0."""
    system = covariance[:-1].copy()
    for at in range(PREDICTORS):
        pivot = system[at, at]
        row = divide(system[at], pivot * (pivot > LEAST_SPREAD * size[at]))
        system -= system[:, at, None] * row
        system[at] = row
    return system[:, -1]
