"""How late the outcomes are that missed their window, and how long a window would cover them."""

from collections.abc import Mapping

import numpy as np
from scipy.special import bdtrc

from armful.bandits.events import Events
from armful.bandits.evidence.base import OutcomeEvidence, accumulate
from armful.bandits.problem import Metric, Problem
from armful.bandits.types import Array

WINDOWS = 86_400.0 * np.array([2, 3, 5, 7, 10, 14, 21, 30])
"""The lengths that a window may grow to, in seconds."""
FEWEST_LATE = 5
LATE_SHARE = 0.05
"""A window is too short when more than this share of the outcomes comes after it."""
COVERED_SHARE = 0.98
"""Of the late outcomes. A longer window delays the verdict, so a straggler does not set it."""
BY_CHANCE = 0.001


class Lateness(OutcomeEvidence):
    """Counts the decisions that have an outcome on time, and those with one that came too late.

    There is one for the reward and one for each metric. Its findings are about the first run.
    """

    key = "lateness"
    stored = ("window", "on_time", "late", "delays", "now_in_time")

    def __init__(self, problem: Problem, metric: Metric | None = None) -> None:
        super().__init__(problem, metric)
        self.window = np.array([(metric or problem).window], float)
        self.on_time = np.zeros((problem.runs, problem.size))
        self.late = np.zeros((problem.runs, problem.size))  # but within the longest of `WINDOWS`
        # By the shortest of `WINDOWS` that covers them. The last counts those that none does.
        self.delays = np.zeros((problem.runs, len(WINDOWS) + 1))
        self.now_in_time = np.zeros(problem.runs)  # late under an earlier window, and not counted

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        window = self.window
        super().restore(arrays, prefix)
        if self.window[0] != window[0]:  # an archive's rows are gone, so no window can reach them
            self.window = window
            self.late, self.delays = np.zeros_like(self.late), np.zeros_like(self.delays)

    def update(self, events: Events) -> None:
        served = events.is_served
        # Callers report a reward of zero when nothing has happened, and a metric when it has.
        counted = events.observed * ((events.reward != 0) | (self.metric is not None))
        if counted.any():
            accumulate(self.on_time, (events.arm,), counted * served)
        if events.overdue is not None and events.overdue_delay is not None:
            sign, is_late = events.overdue * served, events.overdue_delay > self.window[0]
            step = np.searchsorted(WINDOWS, events.overdue_delay)
            self.now_in_time += (sign * ~is_late).sum(axis=1)
            accumulate(self.delays, (step,), sign * is_late)
            accumulate(self.late, (events.arm,), sign * is_late * (step < len(WINDOWS)))

    def missed(self) -> tuple[float, float] | None:
        """How many outcomes came late, and how many came in all. None unless that is too many."""
        late = float(self.delays[0].sum())
        return (late, late + float(self.on_time[0].sum())) if self._are_too_many(late) else None

    def better_window(self) -> float | None:
        """A longer window, if too many of the outcomes that it could cover are late."""
        covered = self.delays[0, :-1].cumsum()
        if not self._are_too_many(late := covered[-1]):
            return None
        return float(WINDOWS[np.argmax(covered >= COVERED_SHARE * late)])

    def _are_too_many(self, late: float) -> bool:
        is_many = late >= FEWEST_LATE and late > LATE_SHARE * (late + self.on_time[0].sum())
        return is_many or self._is_unfair()

    def _is_unfair(self) -> bool:
        """Whether one arm loses too many, beyond chance.

        A policy starves an arm whose rewards it never sees, so that they are few among all.
        """
        late = self.late[0].round().astype(int)
        total = (late + self.on_time[0].round().astype(int))[late >= FEWEST_LATE]
        chance = bdtrc(late[late >= FEWEST_LATE] - 1, total, LATE_SHARE)
        return bool((chance < BY_CHANCE / len(late)).any())
