"""Looks for signs that the rows with a probability are no fair sample of a log that has gaps.

Leaving the others out is fair if probabilities were not logged for a time, or by some servers.
It is not if they were lost after the draw, for one arm or with the reward.
"""

import numpy as np
from scipy.special import bdtr

from armful.bandits.types import Array
from armful.offline.logs.settled import SettledLog
from armful.offline.logs.surplus import too_often

LEVEL = 0.001
"""Of each of the two tests."""
TESTED_ARMS = 32


def why_selective(log: SettledLog) -> str | None:
    known = ~np.isnan(log.probability)
    if _follows_reward(log, known):
        return "which rows have one depends on the reward"
    if _follows_arm(log[known]):
        return "the rest show some arm more often than their probabilities allow"
    return None


def _follows_reward(log: SettledLog, known: Array) -> bool:
    """A sign test on pairs of one arm's successive rows, so that drift does not count."""
    order = log.arm.argsort(kind="stable")
    first, second = order[: len(order) // 2 * 2].reshape(-1, 2).T
    mixed = (log.arm[first] == log.arm[second]) & (known[first] != known[second])
    lead = (log.reward[first] - log.reward[second]) * np.where(known[first], 1, -1)
    above, below = int((lead[mixed] > 0).sum()), int((lead[mixed] < 0).sum())
    return bool(2 * bdtr(min(above, below), above + below, 0.5) < LEVEL)


def _follows_arm(log: SettledLog) -> bool:
    heaviest = np.argsort(-np.bincount(log.arm, 1 / log.probability))[:TESTED_ARMS]
    level = LEVEL / len(heaviest)
    return any(too_often(log.arm == arm, log.probability, level) for arm in heaviest)
