"""Looks for signs that the rows with a probability are no fair sample of a log that has gaps.

Leaving the others out is fair if probabilities were not logged for a time, or by some servers.
It is not if they were lost after the draw, for one arm or with the reward.
"""

import numpy as np
from scipy.special import bdtr

from armful.bandits.types import Array
from armful.offline.logs.settled import History
from armful.offline.logs.surplus import too_often

LEVEL = 0.001
"""Of each of the two tests."""
TESTED_ARMS = 32


def why_selective(history: History) -> str | None:
    known = ~np.isnan(history.probability)
    if _follows_reward(history, known):
        return "which rows have one depends on the reward"
    if _follows_arm(history[known]):
        return "the rest show some arm more often than their probabilities allow"
    return None


def _follows_reward(history: History, known: Array) -> bool:
    """A sign test on pairs of one arm's successive rows, so that drift does not count."""
    order = history.arm.argsort(kind="stable")
    first, second = order[: len(order) // 2 * 2].reshape(-1, 2).T
    mixed = (history.arm[first] == history.arm[second]) & (known[first] != known[second])
    lead = (history.reward[first] - history.reward[second]) * np.where(known[first], 1, -1)
    above, below = int((lead[mixed] > 0).sum()), int((lead[mixed] < 0).sum())
    return bool(2 * bdtr(min(above, below), above + below, 0.5) < LEVEL)


def _follows_arm(history: History) -> bool:
    heaviest = np.argsort(-np.bincount(history.arm, 1 / history.probability))[:TESTED_ARMS]
    level = LEVEL / len(heaviest)
    return any(too_often(history.arm == arm, history.probability, level) for arm in heaviest)
