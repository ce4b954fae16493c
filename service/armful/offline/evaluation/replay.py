"""Replay: keeps the rows that a policy would have chosen itself, as if it had been live."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from armful.bandits.types import Array, Rng
from armful.offline.evaluation.estimators import Estimate, WeightedLog
from armful.offline.evaluation.target import TargetPolicy
from armful.offline.logs.settled import SettledLog
from armful.offline.results import Progress, portion

STALENESS, RERUN_STALENESS = 0.002, 0.1
"""A decision rule lasts until the run has grown by at least this share."""
RERUNS = 6
RERUN_ROWS = 20_000
"""Longer runs differ no more than shorter ones, so a part of the log is enough to be safe."""


@dataclass(frozen=True)
class Replayed:
    weight: Array
    """(n,): 0 for a row that was passed over."""
    luck: float = 0.0
    """The standard deviation, between runs, of the expected outcome of a run's choices."""

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.weight))

    def estimate(self, weighted: WeightedLog) -> Estimate | None:
        estimate = replace(weighted, weight=self.weight).snips()
        if estimate is None or not self.luck:
            return estimate
        reach = self.luck * stdtrit(RERUNS - 1, (1 + weighted.outcomes.confidence) / 2)
        below, above = np.hypot(np.subtract(estimate.interval, estimate.value), reach)
        return weighted.outcomes.estimate(
            estimate.value, estimate.value - below, estimate.value + above
        )


def replay_fixed(weight: Array, rng: Rng) -> Replayed:
    """For a policy that does not learn, each row is kept in proportion to its weight."""
    return Replayed((rng.random(len(weight)) * weight.max() < weight) * weight.max())


def replay_learner(
    fresh_policy: Callable[[], TargetPolicy],
    log: SettledLog,
    predicted: Array,
    clip: float | None,
    rng: Rng,
    progress: Progress,
) -> Replayed:
    """One run in the log's order. Reruns on resampled rows show how much of it was luck."""
    # Dropping rows of likely arms leaves a log in which every arm is as likely as the rarest.
    rarest = max(log.probability.min(), 1 / (clip or np.inf))
    kept = np.flatnonzero(rng.random(len(log)) * log.probability < rarest)
    weight = np.zeros(len(log))
    matched = fresh_policy().replay(log[kept], STALENESS, portion(progress, 0, 0.5))
    weight[kept[matched]] = 1 / rarest

    times, means = log.time[kept[:RERUN_ROWS]], []
    for rerun in range(RERUNS):
        rows = rng.choice(kept, len(times))
        part = portion(progress, 0.5 + 0.5 * rerun / RERUNS, 0.5 / RERUNS)
        matched = fresh_policy().replay(replace(log[rows], time=times), RERUN_STALENESS, part)
        if matched.any():
            means.append(predicted[rows[matched]].mean())
    return Replayed(weight, float(np.std(means, ddof=1)) if len(means) > 1 else 0.0)
