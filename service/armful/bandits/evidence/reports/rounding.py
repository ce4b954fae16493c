"""Detects catastrophic cancellation, after voids or corrections have been subtracted from sums.

A float keeps 16 digits. Once a reward of 10¹² has been added to a sum of squares, the ordinary
rewards in that sum are lost, and subtracting it again does not bring them back.
"""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.problem import Problem

MOST_CANCELLED = 1e6
"""Squares taken back, over those that remain. Up to here, ten digits are left."""


class Rounding(Evidence):
    """The squares of each arm's rewards, of its calls' values, and of their products."""

    key = "rounding"
    stored = ("remaining", "taken_back")

    def __init__(self, problem: Problem) -> None:
        self.binary = problem.binary
        self.remaining = np.zeros((problem.runs, 3, problem.size))
        self.taken_back = np.zeros((problem.runs, 3, problem.size))

    def update(self, events: Events) -> None:
        squares = (
            {}
            if self.binary or not events.observed.any()
            else {0: events.observed * events.reward**2}
        )
        if events.value is not None:
            value = np.nan_to_num(events.value)
            squares[1] = events.issued * value**2
            squares[2] = events.observed * (events.reward * value) ** 2
        for column, amounts in squares.items():
            accumulate(self.remaining, (column, events.arm), amounts)
            accumulate(self.taken_back, (column, events.arm), np.maximum(-amounts, 0))

    @property
    def spoilt(self) -> bool:
        return bool((self.taken_back > MOST_CANCELLED * np.maximum(self.remaining, 0)).any())
