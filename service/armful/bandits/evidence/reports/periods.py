"""Decisions and rewards by period, in a bounded number of periods that widen as needed."""

import numpy as np

from armful.bandits.calendar import DAY
from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.problem import Problem
from armful.bandits.state import Stateful
from armful.bandits.types import Array

WIDTHS = [1, 2, 10, 30, 60, 120, 600, 1_800, 3_600, 7_200, 21_600, 43_200]
WIDTHS += [DAY << doublings for doublings in range(24)]
"""In seconds. Each divides the next, so periods merge without being split."""
MOST_PERIODS = 100
FEWEST_PERIODS = 10
MOST_CELLS = 50_000
"""Periods × arms. Experiments with very many arms get fewer periods."""
COLUMNS = ("issued", "observed", "total")


class Series(Stateful):
    """Periods of one width, from the earliest decision to the latest."""

    stored = ("sums", "first", "level")

    def __init__(self, problem: Problem) -> None:
        self.most = min(max(MOST_CELLS // max(problem.size, 1), FEWEST_PERIODS), MOST_PERIODS)
        self.sums = np.zeros((problem.runs, 0, len(COLUMNS), problem.size))
        self.first = np.zeros(1, np.int64)  # the second at which the first period starts
        self.level = np.zeros(1, np.int64)

    @property
    def width(self) -> int:
        return WIDTHS[int(self.level[0])]

    @property
    def starts(self) -> Array:
        starts: Array = self.first + self.width * np.arange(self.sums.shape[1])
        return starts

    def add(self, events: Events, wanted: Array) -> None:
        if not wanted.any():
            return
        second = np.floor(events.time).astype(np.int64)
        self.cover(second[wanted])
        period = (second - self.first) // self.width * wanted
        added = events.issued, events.observed, events.observed * events.reward
        for column, amounts in enumerate(added):
            accumulate(self.sums, (period, column, events.arm), amounts * wanted)

    def cover(self, seconds: Array) -> None:
        """Make room for decisions at `seconds`, at the narrowest width that spans them all."""
        starts = self.starts
        everything = np.append(starts, seconds)
        if not len(everything):
            return
        low, high, level = int(everything.min()), int(everything.max()), int(self.level[0])
        while (count := high // WIDTHS[level] - low // WIDTHS[level] + 1) > self.most:
            level += 1
        if (count, level) == (len(starts), self.level[0]):
            return
        self.level[0], self.first[0] = level, low - low % WIDTHS[level]
        sums = np.zeros((len(self.sums), count, *self.sums.shape[2:]))
        for source, target in enumerate((starts - self.first) // self.width):
            sums[:, target] += self.sums[:, source]
        self.sums = sums


class Periods(Evidence):
    """The series behind an experiment's history.

    Imported rows are kept apart, or years of them would squeeze today into one period.
    """

    key = "periods"
    stored = ("served", "imported")

    def __init__(self, problem: Problem) -> None:
        self.served = Series(problem)
        self.imported = Series(problem)

    def advance(self, now: float) -> None:
        for series in (self.served, self.imported):
            if series.sums.shape[1] > series.most:  # arms were added
                series.cover(series.starts)

    def update(self, events: Events) -> None:
        self.served.add(events, events.is_served)
        self.imported.add(events, ~events.is_served)
