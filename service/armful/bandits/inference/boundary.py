"""The stopping boundary of a planned comparison, which may be read at any time.

Let t be the share of the planned information that is in. Then z √t is a Brownian motion while
two arms are level, however the traffic is split. A lead is proved early if z √t passes one
constant, as in O'Brien and Fleming, "A multiple testing procedure for clinical trials" (1979), and
at the end if z passes a lower one. Most of the error is kept for the end, so a test that nobody
peeks at has nearly the power of a fixed one. The reflection principle gives both constants.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from armful.bandits.inference.sequences import boundary
from armful.bandits.types import Array

FINAL_SHARE, EARLY_SHARE = 0.8, 0.07
"""Of the error allowed. The rest is a margin, as z is only roughly normal and rates drift."""
SHORT, NEARLY = 0.7, 0.95
"""A plan may run out of subjects before its information is in. The split then depended on the
outcomes, so between these fractions the final test eases from the early one to its own level."""
LATE = 1.5
"""Past this fraction, an interval keeps its width: such a test is being read again and again."""
LATENESS = np.linspace(0, np.sqrt(1 - 1 / LATE), 12)
"""√(1 − 1/t) at a final test that comes after the planned end."""
NOISE = np.linspace(-8, 8, 321)
WEIGHTS = np.exp(-(NOISE**2) / 2) / np.exp(-(NOISE**2) / 2).sum()
"""For an expectation over standard normal noise."""


@dataclass(frozen=True)
class Boundary:
    early: float
    """What z √t must pass before the end."""
    finals: Array
    """What z must pass at the end, for each of `LATENESS`."""

    @property
    def final(self) -> float:
        return float(self.finals[0])

    def threshold(self, fraction: Array, is_final: Array) -> Array:
        """What z must pass, with `fraction` of the planned information."""
        fraction = np.maximum(fraction, 1e-12)
        early = self.early * np.sqrt(np.maximum(fraction, 1 / fraction))
        final = np.interp(np.sqrt(1 - 1 / np.maximum(fraction, 1)), LATENESS, self.finals)
        final *= np.sqrt(np.maximum(fraction / LATE, 1))
        eased = is_final * np.interp(fraction, [SHORT, NEARLY], [0, 1])
        return np.asarray(eased * final + (1 - eased) * early)


@lru_cache(maxsize=256)
def planned_boundary(alpha: float) -> Boundary:
    """The boundary that level arms cross, on one side or the other, with a chance below `alpha`.

    Outcomes settle in batches, so the final test may have more information than was planned.
    It is then less like the earlier ones, and needs a higher z to keep the error in bounds.
    """
    side = alpha / 2
    early = float(-ndtri(FINAL_SHARE * side) - ndtri(EARLY_SHARE * side)) / 2
    left = (FINAL_SHARE + EARLY_SHARE) * side - 2 * ndtr(-early)
    late = LATENESS[:, None]

    def errs_too_often(final: Array) -> Array:
        # Where a path must have been at t = 1, and the chance of that with no earlier crossing.
        least = np.minimum((final[:, None] - late * NOISE) / np.sqrt(1 - late**2), early)
        chance = ndtr(-least) + ndtr(least - 2 * early) - 2 * ndtr(-early)
        return np.asarray(chance @ WEIGHTS > left)

    finals = boundary(errs_too_often, 0 * LATENESS, 0 * LATENESS + 2 * early, halvings=20)
    return Boundary(early, finals)


def pair_alpha(confidence: float, arms: int) -> float:
    """The chance of error allowed to each comparison of two arms.

    For a winner to be false, one of K arms must seem to beat a fixed arm that is no worse. Each
    of those is a miss on one side of an interval only.
    """
    return (1 - confidence) * 2 / max(arms, 2)
