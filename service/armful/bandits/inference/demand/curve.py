"""The shape of one item's demand, as P terms whose weights are learned.

    log(sales an offer) = level + slope·u + curvature·u² + shift·z + Σ bendₖ·|x − knotₖ|/2

x is log(quote / list price), z is log(list price / the item's usual list price), and u = x + z.
The knots are the ladder's own factors, so demand may be straight, kinked or flat.

Only x is drawn at random. A list price may have moved with the season or with inflation, so
`shift` takes up whatever it did that the slope does not explain. Old prices are then a hint of
the slope, which the experiment's own quotes overrule.
"""

from dataclasses import dataclass

import numpy as np

from armful.bandits.types import Array

LEVEL, SLOPE, CURVATURE, SHIFT, FIRST_BEND = range(5)
MOST_KNOTS = 5
FARTHEST = 1.5
"""Of x and z. A price further off than this is more likely a slip than a point on the curve."""
USUAL_ELASTICITY = 2.0

# Standard deviations of the level, the slope, the curvature, the shift and each bend.
COMMON = (3.0, 1.5, 2.0, 0.7, 3.0)
"""Of what all items share, before any is seen."""
AMONG_ITEMS = (1.0, 0.7, 0.7, 0.3, 0.4)
"""Of an item about that. They are a first guess, and are learned."""
LEAST_AMONG_ITEMS = (0.3, 0.3, 0.1, 0.1, 0.1)
ODD_ITEM = (2.5, 2.5, 2.0, 1.5, 3.0)
"""Of an item that is not like the rest."""


@dataclass(frozen=True)
class Curve:
    knots: tuple[float, ...]

    @classmethod
    def through(cls, factors: Array) -> "Curve":
        """With a knot at each factor but the outermost, or at a few spread evenly among them."""
        inner = np.unique(np.log(factors).clip(-FARTHEST, FARTHEST))[1:-1]
        if len(inner) > MOST_KNOTS:
            inner = inner[np.linspace(0, len(inner) - 1, MOST_KNOTS).round().astype(int)]
        return cls(tuple(inner.tolist()))

    @property
    def size(self) -> int:
        return FIRST_BEND + len(self.knots)

    def terms(self, x: Array, z: Array) -> Array:
        """(..., P), for `x` and `z` that broadcast together."""
        x, z = x.clip(-FARTHEST, FARTHEST), z.clip(-FARTHEST, FARTHEST)
        u, knots = x + z, np.array(self.knots)
        terms = np.empty((*u.shape, self.size))
        terms[..., LEVEL], terms[..., SLOPE] = 1, u
        terms[..., CURVATURE], terms[..., SHIFT] = u * u, z
        terms[..., FIRST_BEND:] = (np.abs(x[..., None] - knots) - np.abs(knots)) / 2
        return terms

    def variances(self, deviations: tuple[float, ...]) -> Array:
        """(P,), from one of the tuples above."""
        return np.array([each**2 for each in deviations[:-1] + deviations[-1:] * len(self.knots)])
