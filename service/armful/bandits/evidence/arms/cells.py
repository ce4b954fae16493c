"""Measurements of a matrix with one row for each arm."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide, positive_part


class Cells(Evidence):
    key = "cells"
    stored = ("n", "total", "squares", "skipped")

    def __init__(self, problem: Problem, features: int, whole_rows: bool) -> None:
        self.whole_rows = whole_rows
        self.n = np.zeros((problem.runs, problem.size, 1 if whole_rows else features))
        self.total = np.zeros((problem.runs, problem.size, features))
        self.squares = np.zeros((problem.runs, features))
        self.skipped = np.zeros(problem.runs)  # decisions in the log that measured nothing

    def update(self, events: Events) -> None:
        measuring = self._add_rows(events) if self.whole_rows else self._add_entries(events)
        self.skipped += (events.issued * ~measuring).sum(axis=1)

    def scatter(self) -> tuple[Array, Array]:
        """Each feature's squared deviations within cells (R, d), and their degrees of freedom."""
        scatter = positive_part(self.squares - divide(self.total**2, self.n).sum(axis=1))
        return scatter, np.broadcast_to(positive_part(self.n - 1).sum(axis=1), scatter.shape)

    def _add_entries(self, events: Events) -> Array:
        partner = np.full(events.arm.shape, -1) if events.partner is None else events.partner
        measuring: Array = (partner >= 0) & (partner < self.total.shape[2])
        feature, count = partner * measuring, events.observed * measuring
        accumulate(self.n, (events.arm, feature), count)
        accumulate(self.total, (events.arm, feature), count * events.reward)
        accumulate(self.squares, (feature,), count * events.reward**2)
        return measuring

    def _add_rows(self, events: Events) -> Array:
        rows, measured = events.observation, np.zeros(events.arm.shape, bool)
        if rows is not None and rows.shape[2] == self.total.shape[2]:
            measured |= np.isfinite(rows).all(axis=2) & (events.observed != 0)
            count, rows = events.observed * measured, np.where(measured[..., None], rows, 0)
            accumulate(self.n, (events.arm, 0), count)
            np.add.at(
                self.total, (np.arange(len(rows))[:, None], events.arm), count[..., None] * rows
            )
            self.squares += np.einsum("rn,rnd->rd", count, rows**2)
        # A served decision comes without its observation, which follows in a later event.
        return np.ones_like(measured) if events.settled is None else measured | ~events.settled
