"""How much each position of a slate is seen, and what that means for each arm's record.

This is the position-based model: a candidate's expected reward in a position is its expected
reward at the top, times a weight that depends on the position alone. See Lagrée, Vernade and
Cappé, "Multiple-play bandits in the position-based model" (2016). No stored sum holds a weight,
so the weights can change without relearning.

A better arm is put higher, so the positions' raw rates would exaggerate. The weights come from
*strata*, which are sets of decisions that are alike but for their position:

- one candidate's decisions, wherever it has moved. These are plentiful, but alike only if its
  rate is the same for everyone and at all times. One that never moves says nothing.
- slates of one length that were shown in a random order. These are alike whatever else is true.

The first kind is believed to the extent that it agrees with the second.

Positions are counted in B *bands*. Arrays over L = B − 1 bands leave out the top, which has all
the decisions that the others do not, including those made outside a slate.
"""

from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

import numpy as np
from scipy.special import softmax

from armful.bandits.events import Events
from armful.bandits.problem import Problem
from armful.bandits.state import Stateful, padded
from armful.bandits.types import Array, divide, positive_part

STEP_SD = 1.0
"""The prior spread of the logarithm of a weight over the one above it."""
BIAS_SDS = 0.0, 0.1, 0.5
"""The prior spread of the bias in the candidates' strata, under three equally likely hypotheses."""
NEWTON_STEPS = 30


class Strata(NamedTuple):
    """The outcomes and the hits of S strata in B bands of positions, each (B, S)."""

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


BAND_ENDS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 13, 19, 29, 49, np.inf])
"""The last position of each band. Far down a slate, neighbours share one weight."""
STRATA = 512
"""Candidates that are not arms are hashed to this many."""

MOST_SHUFFLED = 0.3
ROUGH, PRECISE = 0.12, 0.04
"""Relative standard errors of the weights, from shuffled slates alone. Below the first, the share
of those slates falls with the variance, and at the second it is zero."""
FAINT = 0.1
"""A smaller weight need be known only as closely as this one."""


def band_of(position: Array) -> Array:
    """0 for the top position, and for a decision that has none.

    >>> band_of(np.array([0, 1, 2, 10, 11, 13, 100])).tolist()
    [0, 0, 1, 9, 10, 10, 14]
    """
    return np.asarray(np.searchsorted(BAND_ENDS, position))


def outcomes_of(problem: Problem, events: Events) -> Array:
    """(R, n): how many outcomes each event adds. Where silence means zero, a decision is one."""
    return events.issued if problem.silence_is_zero else events.observed


def lower_rows(problem: Problem, events: Events) -> tuple[Array, Array] | None:
    """Each event's index among the L bands, and the signed outcomes that it adds there: (R, n).

    None if every event is at the top.
    """
    if events.position is None or events.position.max() <= 1:
        return None
    band = band_of(events.position)
    return np.maximum(band - 1, 0), outcomes_of(problem, events) * (band > 0)


@dataclass(frozen=True)
class PositionWeights:
    """How much each position is seen. The defaults are for an experiment that has served no
    slates."""

    by_band: Array = field(default_factory=lambda: np.ones(1))
    """(B,), starting with 1."""
    covariance: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """(L, L): of the logarithms of the lower weights. Zero if they were given."""
    by_position: tuple[float, ...] = ()
    shuffle_share: float = 0.0
    """The share of slates that should be shown in a random order, to learn the weights."""

    def missed(self, bands: int) -> Array:
        """The share of a decision that counts for nothing, in each of the first lower `bands`."""
        return 1 - self.of_band(np.arange(1, bands + 1))

    def of_band(self, band: Array) -> Array:
        """A band that has not been served yet has the weight of the last one that has."""
        return np.asarray(self.by_band[np.minimum(band, len(self.by_band) - 1)])


class Positions(Stateful):
    """The first run's slates. Its arrays stay empty until one is served."""

    stored = ("by_candidate", "shuffled", "squares", "served", "overlaps")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # Outcomes and rewards by band. Shuffled slates are kept apart by the band of their length.
        self.by_candidate = np.zeros((2, 0, 0))
        self.shuffled = np.zeros((2, 0, 0))
        self.squares = np.zeros(1)  # of those rewards
        self.served = np.zeros(0)  # decisions in each position
        self.overlaps = np.zeros((0, 0, 0))  # (L, K, K): Σk of `ArmPairs` in each lower band
        self._weights: PositionWeights | None = None

    def update(self, events: Events) -> None:
        if events.position is None or not (inside := events.position[0] > 0).any():
            return
        self._weights, position = None, events.position[0, inside]
        length = 0 * position if events.shuffled is None else events.shuffled[0, inside]
        band, stratum = band_of(position), self._strata(events)[inside]
        bands = max(int(band_of(np.maximum(position, length)).max()) + 1, self.shuffled.shape[1])
        self.by_candidate = padded(self.by_candidate, (2, bands, int(stratum.max()) + 1))
        self.shuffled = padded(self.shuffled, (2, bands, bands))
        self.served = padded(self.served, (int(position.max()),))

        outcomes, reward = outcomes_of(self.problem, events)[0, inside], events.reward[0, inside]
        earned = events.observed[0, inside] * reward
        for column, amounts in enumerate((outcomes, earned)):
            np.add.at(self.by_candidate[column], (band, stratum), amounts)
            np.add.at(self.shuffled[column], (band, band_of(length)), amounts * (length > 1))
        np.add.at(self.served, position - 1, events.issued[0, inside])
        self.squares += earned @ reward
        self._add_overlaps(events)

    def weights(self) -> PositionWeights:
        """The weights as the experiment gives them, or else as learned."""
        if self._weights is None:
            longest = int(np.flatnonzero(self.served > 0.5).max(initial=0)) + 1
            if given := self.problem.position_weights:
                self._weights = _given(given, longest)
            elif longest > 1:
                self._weights = self._learned(longest)
            else:
                self._weights = PositionWeights(by_position=(1.0,) * int(self.served[:1].sum() > 0))
        return self._weights

    def _learned(self, longest: int) -> PositionWeights:
        bands = band_of(np.arange(1, longest + 1))
        # Amounts are counted in a unit in which they vary as much as clicks do.
        total, squares = self.by_candidate[1].sum(), self.squares[0]
        per_unit = total / squares if squares > 0 else 0.0
        belief, randomised = estimate(
            *(
                Strata(outcomes, rewards * per_unit)
                for outcomes, rewards in (
                    sums[:, : bands[-1] + 1] for sums in (self.by_candidate, self.shuffled)
                )
            )
        )
        by_band = np.exp(np.append(0, belief.mean))
        variance = np.diag(randomised.covariance) * np.minimum(by_band[1:] / FAINT, 1) ** 2
        # A position that few slates reach is not worth shuffling all the others for.
        reach = self.served[np.searchsorted(bands, np.arange(1, bands[-1] + 1))]
        need = np.clip((variance - PRECISE**2) / (ROUGH**2 - PRECISE**2), 0, 1)
        share = MOST_SHUFFLED * float(need @ reach / max(reach.sum(), 1)) * (per_unit != 0)
        return PositionWeights(by_band, belief.covariance, tuple(by_band[bands].tolist()), share)

    def _strata(self, events: Events) -> Array:
        """(n,)"""
        strata: Array = events.arm[0] % STRATA
        if events.ids is not None:
            rows = np.flatnonzero(events.arm[0] == self.problem.unlisted)
            strata[rows] = [crc32(events.ids[row].encode()) % STRATA for row in rows.tolist()]
        return strata

    def _add_overlaps(self, events: Events) -> None:
        if events.distribution is None or not (lower := lower_rows(self.problem, events)):
            return
        (band, *_), (outcomes, *_), arm = *lower, events.arm[0]
        rivals = np.broadcast_to(events.distribution[0], (events.count, self.problem.size))
        own = rivals[np.arange(events.count), arm, None]
        self.overlaps = padded(self.overlaps, (band.max() + 1, *(self.problem.size,) * 2))
        np.add.at(self.overlaps, (band, arm), outcomes[:, None] * rivals / (own + rivals + 1e-300))


def _given(weights: tuple[float, ...], longest: int) -> PositionWeights:
    """Positions past the last weight share it."""
    each = np.pad(weights, (0, max(longest - len(weights), 0)), "edge") / weights[0]
    bands = band_of(np.arange(1, len(each) + 1))
    by_band = np.bincount(bands, each) / np.bincount(bands)
    return PositionWeights(by_band, np.zeros((len(by_band) - 1,) * 2), tuple(each.tolist()))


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
        """(2, K): the first run's intervals for means of `n` outcomes, with the weights' error."""
        reach = np.sqrt(self._log_variance(n[None])[0] * (1 - 2 * np.log(alpha)))
        weight_error = mean * np.expm1(np.outer([-1, 1], reach) * np.sign(mean))
        return np.asarray(mean + np.array([[-1], [1]]) * np.hypot(ends - mean, weight_error))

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
