"""One side of a comparison: weighted sums of its outcomes, and what they are worth."""

from typing import Any, NamedTuple

import numpy as np

from armful.bandits.types import Array, divide

TINY = 1e-300
NEGLIGIBLE = 1e-9
"""Weight that is only the rounding error of decisions taken back."""
LEAST_VALUE = 1e-100
"""Any smaller, and its square would vanish."""

Term = tuple[Array, int]
"""What each event adds to one column of sums, and the power of the weight k that it takes."""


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


class Adjustment(NamedTuple):
    """What is left of a side's noise once a covariate has explained part of it."""

    residual: Array
    """The variance of one outcome about its prediction."""
    unexplained: Array
    """The share of the variance that is left, over both sides."""
    common: Array
    """The variance of the part of the mean that both sides share."""


class Side(NamedTuple):
    """One side of a comparison. An outcome is worth `value` times its y in `sums`."""

    sums: Weighted
    value: Array
    dispersion: Array
    """The mean square of the calls' values over their squared mean: 1 unless they vary."""
    adjustment: Adjustment | None = None
    """With a covariate. The mean in `sums` has then been adjusted too."""

    @classmethod
    def at_fixed_value(cls, sums: Weighted, value: Array) -> "Side":
        shape = sums.k.shape
        return cls(sums, np.broadcast_to(value, shape), np.broadcast_to(1.0, shape))

    @classmethod
    def of_worth(cls, worth: Weighted, sizes: Array, squares: Array) -> "Side":
        """From sums over reward × value, and Σk²|v| and Σk²v² over the values."""
        weight = worth.kk * (worth.k > NEGLIGIBLE) * (sizes > LEAST_VALUE * worth.kk)
        value = divide(sizes, weight, otherwise=1.0)
        sums = worth._replace(ky=worth.ky / value, kky=worth.kky / value)
        dispersion = np.maximum(divide(squares, weight * value**2), 1)
        return cls(sums._replace(kkyy=worth.kkyy / value**2), value, dispersion)

    def take(self, index: tuple[Any, ...]) -> "Side":
        sums = Weighted(*(column[index] for column in self.sums))
        adjustment = self.adjustment and Adjustment(*(part[index] for part in self.adjustment))
        return Side(sums, self.value[index], self.dispersion[index], adjustment)


def overlap_weights(own: Array, rivals: Array) -> dict[int, Array]:
    """k, by its power, from the chance of the arm that was drawn and those of its rivals."""
    k = rivals / (own + rivals + TINY)
    return {1: k, 2: k * k}
