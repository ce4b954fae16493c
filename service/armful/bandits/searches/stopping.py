"""Log e-values: evidence against a null hypothesis that may be checked after every outcome.

While the hypothesis is true, each statistic stays below the log of a supermartingale that starts
at 1. By Ville's inequality it ever reaches log(1/δ) with a chance of at most δ, whatever the
sampling rule.
"""

import numpy as np
from scipy.special import betainc, betaln

from armful.bandits.comparison.sequences import bisect, log_likelihood
from armful.bandits.comparison.sides import Difference, Side, Weighted
from armful.bandits.evidence.arms.ledger import Sample
from armful.bandits.types import Array, divide

DUEL_PRIOR = 3.0
EDGE = 1e-12


def rate_leads(
    samples: tuple[Sample, Sample],
    values: tuple[Array, Array],
    epsilon: float,
    prior: tuple[float, float],
) -> Array:
    """Tests the null that the second arm's rate × value beats the first's by `epsilon` or more.

    Values are positive, and the first is ahead. A Beta `prior` over each rate is set against the
    likeliest rates at which the hypothesis just holds.
    """
    wins, rival_wins = (np.clip(sample.total, 0, sample.n) for sample in samples)
    losses, rival_losses = samples[0].n - wins, samples[1].n - rival_wins
    slope, offset = values[0] / values[1], epsilon / values[1]

    def rates(x: Array) -> tuple[Array, Array]:
        return np.clip(x, EDGE, 1 - EDGE), np.clip(slope * x + offset, EDGE, 1 - EDGE)

    def rising(x: Array) -> Array:
        own, rival = rates(x)
        gain = wins / own - losses / (1 - own)
        return np.asarray(gain + slope * (rival_wins / rival - rival_losses / (1 - rival)) > 0)

    highest = np.clip((1 - offset) / slope, 0, 1) + 0 * wins
    own, rival = rates(bisect(rising, 0 * highest, highest, halvings=32))
    mixture = betaln(wins + prior[0], losses + prior[1]) - 2 * betaln(*prior)
    mixture = mixture + betaln(rival_wins + prior[0], rival_losses + prior[1])
    null = log_likelihood(wins, losses, own) + log_likelihood(rival_wins, rival_losses, rival)
    return np.where(offset > 1, np.inf, mixture - null)


def mean_leads(
    samples: tuple[Sample, Sample], values: tuple[Array, Array], epsilon: float
) -> Array:
    """`rate_leads` for real rewards. Their spread is estimated, so the level is approximate."""
    first, second = (Weighted(n, total, n, total, squares) for n, total, squares in samples)
    sides = Side.at_fixed_value(first, values[0]), Side.at_fixed_value(second, values[1])
    lead = Difference.between(*sides, binary=False)
    fewest = np.minimum(first.k, second.k)
    fit = (
        divide(np.maximum(lead.value + epsilon, 0) ** 2, 2 * lead.variance) * fewest / (fewest + 1)
    )
    return np.where(lead.known, fit - (np.log1p(first.k) + np.log1p(second.k)) / 2, -np.inf)


def loses_to_some(wins: Array, opponents: Array) -> Array:
    """(R, K): tests the null that an arm wins at least half of its duels with each opponent.

    `wins` is (R, K, K), and `opponents` (K, K) says which pairs count.
    """
    a, b = wins + DUEL_PRIOR, wins.mT + DUEL_PRIOR
    below_half = betainc(a, b, 0.5)
    against = (wins + wins.mT + 1) * np.log(2) + betaln(a, b) - betaln(DUEL_PRIOR, DUEL_PRIOR)
    # An arm that wins so often that the integral underflows has no evidence against it.
    against = np.where(
        below_half > 1e-290, against + np.log(np.maximum(below_half, 1e-290)), -np.inf
    )
    return _any_of(against, opponents)


def holds_its_own(wins: Array) -> Array:
    """(R, K, K): tests the null that the row's arm wins at most a third against the column's.

    It is the likelihood ratio of a half to a third.
    """
    return np.asarray(wins * np.log(3 / 2) + wins.mT * np.log(3 / 4))


def entries_differ(n: tuple[Array, Array], means: tuple[Array, Array]) -> Array:
    """Tests the null that two rows are equal, from counts and means (..., d) with unit noise.

    It is strongest when few entries differ.
    """
    weights = [count**2 / (count + 1) for count in n]
    precision = divide(weights[0] * weights[1], weights[0] + weights[1])
    each = precision * (means[0] - means[1]) ** 2 / 2 - (np.log1p(n[0]) + np.log1p(n[1])) / 2
    return _any_of(each, np.ones(each.shape[-1], bool))


def rows_differ(n: tuple[Array, Array], means: tuple[Array, Array]) -> Array:
    """`entries_differ` for rows measured whole. It is strongest when many entries differ a little.

    It inverts the tail bound P(χ² > d + 2√(dx) + 2x) ≤ exp(−x), with a union over the counts.
    """
    first, second, length = n[0][..., 0], n[1][..., 0], means[0].shape[-1]
    distance = divide(first * second, first + second) * ((means[0] - means[1]) ** 2).sum(axis=-1)
    x = (np.sqrt(np.maximum(2 * distance - length, length)) - np.sqrt(length)) ** 2 / 4
    union = np.maximum(first * (first + 1) * second * (second + 1), 1)
    return np.asarray(x - np.log(union))


def _any_of(evidence: Array, counted: Array) -> Array:
    """Against all the `counted` hypotheses on the last axis at once. Each gets an equal stake, so
    one strong piece of evidence is enough, and so are several weak ones."""
    stake = 1 / np.maximum(counted.sum(axis=-1, keepdims=True), 1)
    factors = 1 - stake + stake * np.exp(np.clip(evidence, -30, 500))
    return np.asarray((np.log(factors) * counted).sum(axis=-1))
