"""Counts that show how callers use an experiment, and so whether they misuse it."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.problem import Problem


class Usage(Evidence):
    key = "usage"

    def __init__(self, problem: Problem) -> None:
        self.late = np.zeros(problem.runs)  # rewards that came after their window
        self.with_context = np.zeros(problem.runs)  # decisions, imported ones aside
        self.negative = np.zeros(problem.runs)  # rewards below zero

    def update(self, events: Events) -> None:
        self.negative += (events.observed * (events.reward < 0)).sum(axis=1)
        if events.late is not None:
            self.late += events.late.sum(axis=1)
        if events.context is None:
            return
        served = events.issued if events.settled is None else events.issued * ~events.settled
        if not isinstance(events.context, np.ndarray):
            served = served * np.fromiter(map(bool, events.context), bool, events.count)
        self.with_context += served.sum(axis=1)
