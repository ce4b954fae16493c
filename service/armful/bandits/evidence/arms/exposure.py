"""What an arm's decisions lower in slates amount to, in decisions at the top."""

from dataclasses import dataclass

import numpy as np

from armful.bandits.evidence.arms.positions import PositionWeights
from armful.bandits.types import Array, divide, positive_part


@dataclass(frozen=True)
class Exposure:
    """A decision in a position of weight 0.2 counts as a fifth of one. Its reward counts whole."""

    weights: PositionWeights
    rows: Array
    """(R, L, K): outcomes in each lower band, including those in flight."""

    @property
    def missed(self) -> Array:
        """(L,): the share of a decision in each lower band that counts for nothing."""
        return self.weights.missed(self.rows.shape[1])

    @property
    def unseen(self) -> Array:
        """(R, K): how many of `rows` count for nothing."""
        return np.asarray(self.missed @ self.rows)

    def missed_by_tier(self, tiers: int, pooled: bool) -> Array:
        """(R, K|1, tiers): `missed`, averaged over the bands that share the last of the tiers."""
        rows = self.rows.sum(axis=2, keepdims=True) if pooled else self.rows
        tier = np.minimum(np.arange(rows.shape[1]), tiers - 1)[:, None] == np.arange(tiers)
        return divide(rows.mT @ (tier * self.missed[:, None]), rows.mT @ tier)

    def widened(self, ends: Array, mean: Array, n: Array, alpha: float) -> Array:
        """(2, K): the first run's intervals for means over `n` outcomes, with positions' doubt."""
        reach = np.sqrt(self._log_variance(n[None])[0] * (1 - 2 * np.log(alpha)))
        doubt = mean * np.expm1(np.outer([-1, 1], reach) * np.sign(mean))
        return np.asarray(mean + np.array([[-1], [1]]) * np.hypot(ends - mean, doubt))

    def _log_variance(self, n: Array) -> Array:
        """(R, K): what positions add to the variance of the logarithm of a mean over `n` outcomes.

        The weights are uncertain, and so is how many of the lower decisions were really seen.
        """
        bands = min(self.rows.shape[1], len(self.weights.covariance))
        missed, covariance = self.missed[:bands], self.weights.covariance[:bands, :bands]
        shares = divide(positive_part(self.rows[:, :bands]) * (1 - missed[:, None]), n[:, None])
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
        luck = positive_part(missed) @ shares / (n + 1)
        return np.asarray(((covariance @ shares) * shares).sum(axis=1) + luck)
