"""Notices a log that was sorted by arm or by reward, and so has lost the order of its decisions."""

from typing import Literal

import numpy as np

from armful.bandits.types import Array
from armful.offline.logs.settled import SettledLog
from armful.offline.logs.surplus import too_often

SortKey = Literal["arm", "reward"]

LEVEL = 0.001
TURNS_RATIO, SPARE_TURNS = 8, 5
"""A column is sorted if shuffling gives it this many times the turns, and some more."""


def unsorted(log: SettledLog) -> tuple[SettledLog, SortKey | None]:
    """The rows of each time in random order if they had been sorted, and by what.

    Times put the rest in order. A log without times is all of one time.
    """
    tied = np.diff(log.time) == 0
    if not tied.any():
        return log, None
    order = np.lexsort((np.random.default_rng([0, 3]).random(len(log)), log.time))

    def is_sorted(column: Array) -> bool:
        return TURNS_RATIO * _turns(column, tied) + SPARE_TURNS < _turns(column[order], tied)

    if is_sorted(log.arm) and not _runs_were_drawn(log, tied):
        return log[order], "arm"
    if is_sorted(log.reward):
        return log[order], "reward"
    return log, None


def _turns(column: Array, tied: Array) -> int:
    """How often the column goes against its main direction."""
    steps = np.diff(column)[tied]
    return int(min((steps > 0).sum(), (steps < 0).sum()))


def _runs_were_drawn(log: SettledLog, tied: Array) -> bool:
    """Whether the probabilities explain long runs of one arm, as those of a bandit do."""
    rows = np.flatnonzero(tied & ~np.isnan(log.probability[1:])) + 1
    again = log.arm[rows] == log.arm[rows - 1]
    return bool(len(rows)) and not too_often(again, log.probability[rows], LEVEL)
