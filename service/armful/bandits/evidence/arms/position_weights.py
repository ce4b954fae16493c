"""Learns the weights of a slate's positions.

A better arm is put higher, so the positions' raw rates would exaggerate. The weights come from
*strata*, which are sets of decisions that are alike but for their position:

- one candidate's decisions, wherever it has moved. These are plentiful, but alike only if its
  rate is the same for everyone and at all times. One that never moves says nothing.
- slates of one length that were shown in a random order. These are alike whatever else is true.

The first kind is believed to the extent that it agrees with the second.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from armful.bandits.types import Array

STEP_SD = 1.0
"""The prior spread of the logarithm of a weight over the one above it."""
BIAS_SDS = 0.0, 0.1, 0.5
"""The same for the error of the candidates' strata, under three equally likely hypotheses."""
NEWTON_STEPS = 30


class Strata(NamedTuple):
    """Each (B, S), for B bands of positions."""

    outcomes: Array
    hits: Array


class LogWeights(NamedTuple):
    """A normal belief about the logarithms of the L = B − 1 weights below the top."""

    mean: Array
    covariance: Array


def estimate(by_candidate: Strata, shuffled: Strata) -> tuple[LogWeights, LogWeights]:
    """The belief from both kinds of strata, and that from the shuffled slates alone.

    >>> halved = Strata(np.full((2, 1), 10_000), np.array([[3_000], [1_500]]))
    >>> np.exp(estimate(halved, halved)[0].mean).round(2).tolist()
    [0.5]
    """
    lower = len(shuffled.hits) - 1
    walk = np.minimum.outer(np.arange(lower), np.arange(lower)) + 1.0
    vague = LogWeights(np.zeros(lower), STEP_SD**2 * walk)
    observed, randomised = _fit(by_candidate, vague), _fit(shuffled, vague)
    gap, beliefs, log_odds = randomised.mean - observed.mean, [], []
    for sd in BIAS_SDS:
        doubted = observed.covariance + sd**2 * walk
        together = doubted + randomised.covariance
        # With no bias there is nothing to add, as the shuffled slates are among the candidates'.
        gain = np.linalg.solve(together, doubted).T * (sd > 0)
        beliefs.append(LogWeights(observed.mean + gain @ gap, doubted - gain @ doubted))
        log_odds.append(
            -(gap @ np.linalg.solve(together, gap) + np.linalg.slogdet(together)[1]) / 2
        )
    chances = softmax(log_odds)
    means, covariances = map(np.array, zip(*beliefs, strict=True))
    mean = chances @ means
    between = (means - mean).T * chances @ (means - mean)
    return LogWeights(mean, np.tensordot(chances, covariances, 1) + between), randomised


def _fit(strata: Strata, prior: LogWeights) -> LogWeights:
    """Hits are Poisson, with mean outcomes × the position's weight × the stratum's own rate.

    With the rates integrated out, each stratum's hits fall on its positions in proportion to
    outcomes × weight. The log-posterior is concave, so Newton's method serves.
    """
    present = strata.outcomes > 0.5
    hits = np.maximum(strata.hits, 0) * present
    used = hits.any(axis=0) & (present.sum(axis=0) > 1)
    if not used.any():
        return prior
    outcomes, hits = (strata.outcomes * present)[:, used], hits[:, used]
    totals, observed = hits.sum(axis=0), hits.sum(axis=1)[1:]
    precision, logs = np.linalg.inv(prior.covariance), prior.mean.copy()
    for _ in range(NEWTON_STEPS):
        shares = outcomes * np.exp(np.append(0, logs))[:, None]
        shares = shares[1:] / shares.sum(axis=0)  # (L, S)
        expected = shares @ totals
        covariance = np.linalg.inv(np.diag(expected) - (shares * totals) @ shares.T + precision)
        step = covariance @ (observed - expected - precision @ (logs - prior.mean))
        logs += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-3:
            break
    return LogWeights(logs, covariance)
