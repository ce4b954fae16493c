"""Learns how large a term's weights are likely to be, and whether it has any effect at all.

The weights share one prior variance τ, from a grid. Under half of the hypotheses a few weights
stand out from the rest, like one telling word among thousands. Given the other terms, a weight
with gradient g and curvature h at zero has the log Bayes factor

    ½ g²τ / (1 + τh) − ½ log(1 + τh),

as in Tipping and Faul's fast marginal likelihood (2003). The hypotheses are averaged by their
evidence. Picking the best would let a variance collapse by chance, and exploration with it.
"""

from typing import Any, NamedTuple

import numpy as np

from armful.bandits.types import Array

VARIANCES = np.array(
    [0, *np.square([0.05, 0.1, 0.2, 0.3, 0.42, 0.6, 0.85, 1.2, 1.8, 3])], np.float32
)
"""The grid of prior variances, in squared log-odds or squared units of an amount."""
PLAUSIBILITY = np.array([1, 1, 1.5, 1.5, 1, 1, 1, 1, 0.7, 0.7, 0.5])
"""The prior odds of each of those variances."""
STANDOUT = 9
"""The index in `VARIANCES` of the variance of a weight that stands out."""
STANDOUTS = 2
"""How many of a term's weights are expected to stand out, if any do."""


class Shrinkage(NamedTuple):
    """The posterior of a term's L weights, given that the term has an effect."""

    factor: Array
    """(L,): a weight's mean is this times its gradient."""
    variance: Array
    """(L,)"""
    unseen: float
    """The variance of a weight that has no data."""


class TermEvidence:
    """The marginal likelihood of one term's data, under each hypothesis about its prior."""

    def __init__(
        self,
        gradient: Array,
        curvature: Array,
        tails: tuple[float, float] = (0.0, 0.0),
        *,
        least: int = 0,
        standouts: bool = True,
    ) -> None:
        """Takes (L,) sums over the rows. `least` rules out that many of the smallest variances."""
        # Single precision is twice as quick, and enough until a weight rests on very many rewards.
        precision: Any = np.float32 if curvature.max(initial=0) < 1e4 else np.float64
        g, h = gradient.astype(precision), curvature.astype(precision)
        tau = VARIANCES[:, None]
        self._gradient, self._ratio = g, 1 + tau * h  # (grid, L)
        # Bernstein's correction, or a few lucky clicks in a rare category would pass for proof.
        guarded = self._ratio + tau * np.maximum(-tails[0] / 3 * g, tails[1] / 3 * g)
        plain = (g * g * tau / guarded - np.log(self._ratio)) / 2

        self._share = STANDOUTS / (len(g) + 10 * STANDOUTS)
        odds = plain[STANDOUT] - plain + np.float32(np.log(self._share / (1 - self._share)))
        self._odds = np.exp(np.clip(odds, -30, 30))
        gain = np.log1p(self._odds) + np.maximum(odds - 30, 0)
        alike = plain.sum(axis=1, dtype=float)
        mixed = alike + gain.sum(axis=1, dtype=float) + len(g) * np.log1p(-self._share)

        prior = np.array([PLAUSIBILITY, PLAUSIBILITY * standouts])  # (2, grid)
        prior[0, 0] = prior[:, :least] = 0
        logs = np.where(prior > 0, [alike, mixed], -np.inf)
        posterior = prior / prior.sum() * np.exp(logs - logs.max())
        self.log_factor = float(logs.max() + np.log(posterior.sum()))
        """The log Bayes factor of some effect against none."""
        self._prior, self._logs, self._guarded = prior, logs, guarded

    def shrinkage(self) -> Shrinkage:
        # The correction guards against effects that are not there. Left in, it would also make
        # real ones look smaller than they are, and so shrink rare rates too far.
        gains = self._gradient**2 * VARIANCES[:, None] * (1 / self._ratio - 1 / self._guarded) / 2
        logs = self._logs + np.array([gains, gains / (1 + self._odds)]).sum(axis=2)
        posterior = self._prior * np.exp(logs - logs.max())
        alike, mixed = posterior / posterior.sum()
        standing_out = mixed[:, None] * (self._odds / (1 + self._odds))
        chances = np.maximum((alike + mixed)[:, None] - standing_out, 0)  # (grid, L)
        chances[STANDOUT] += standing_out.sum(axis=0)
        variances = VARIANCES[:, None] / self._ratio
        factor = (chances * variances).sum(axis=0)
        between = (chances * (variances - factor) ** 2).sum(axis=0) * self._gradient**2
        unseen = (alike + mixed * (1 - self._share)) @ VARIANCES
        unseen += mixed.sum() * self._share * VARIANCES[STANDOUT]
        return Shrinkage(factor, factor + between, float(unseen))
