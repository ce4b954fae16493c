"""Notices a log that was sorted by arm or by reward, and so has lost the order of its decisions."""

from typing import Literal

import numpy as np

from armful.bandits.types import Array
from armful.offline.logs.settled import History
from armful.offline.logs.surplus import too_often

SortKey = Literal["arm", "reward"]

LEVEL = 0.001
TURNS_RATIO, SPARE_TURNS = 8, 5
"""A column is sorted if shuffling gives it this many times the turns, and some more."""


def unsorted(history: History) -> tuple[History, SortKey | None]:
    """The rows of each time in random order if they had been sorted, and by what.

    Times put the rest in order. A log without times is all of one time.
    """
    tied = np.diff(history.time) == 0
    if not tied.any():
        return history, None
    order = np.lexsort((np.random.default_rng([0, 3]).random(len(history)), history.time))

    def is_sorted(column: Array) -> bool:
        return TURNS_RATIO * _turns(column, tied) + SPARE_TURNS < _turns(column[order], tied)

    if is_sorted(history.arm) and not _runs_were_drawn(history, tied):
        return history[order], "arm"
    if is_sorted(history.reward):
        return history[order], "reward"
    return history, None


def _turns(column: Array, tied: Array) -> int:
    """How often the column goes against its main direction."""
    steps = np.diff(column)[tied]
    return int(min((steps > 0).sum(), (steps < 0).sum()))


def _runs_were_drawn(history: History, tied: Array) -> bool:
    """Whether the probabilities explain long runs of one arm, as those of a bandit do."""
    rows = np.flatnonzero(tied & ~np.isnan(history.probability[1:])) + 1
    again = history.arm[rows] == history.arm[rows - 1]
    return bool(len(rows)) and not too_often(again, history.probability[rows], LEVEL)
