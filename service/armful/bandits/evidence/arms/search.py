"""The state of an identification policy. Unlike sums, it depends on the order of outcomes."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.problem import Problem
from armful.bandits.types import Array


class Search(Evidence):
    """Written by `Policy.conclude`, never by events."""

    key = "search"
    stored = (
        "finished",
        "conclusive",
        "contenders",
        "best",
        "eliminated",
        "cuts",
        "labels",
        "found",
        "representatives",
        "differs",
    )
    reversible = False

    def __init__(self, problem: Problem, groups: int = 0) -> None:
        runs, size = problem.runs, problem.size
        self.finished = np.zeros(runs, bool)
        self.conclusive = np.zeros(runs, bool)
        self.contenders = np.zeros(size, bool)  # the active arms, when last looked at

        self.best = np.zeros(runs, np.int64)  # the answer, or the best guess so far
        self.eliminated = np.zeros((runs, size), bool)
        self.cuts = np.zeros(runs, np.int64)

        self.labels = np.zeros((runs, size), np.int64)  # from 1, or 0 while the group is open
        self.found = np.zeros(runs, np.int64)  # how many groups have a representative
        self.representatives = np.zeros((runs, groups), np.int64)
        self.differs = np.zeros((runs, size, groups), bool)  # proved, from each representative

    def update(self, events: Events) -> None:
        pass

    def reopen(self, runs: Array) -> None:
        """Forget the ending and the eliminations in the `runs` (R,) that are marked."""
        for steps in (self.finished, self.conclusive, self.eliminated, self.cuts):
            steps[runs] = 0

    def follow(self, problem: Problem) -> None:
        """Restarts the search from the sums if an arm has been retired.

        The eliminations and groups so far may have depended on that arm.
        """
        if (self.contenders & ~problem.active).any():
            for steps in (self.eliminated, self.cuts, self.labels, self.found, self.differs):
                steps[~self.finished] = 0
        self.contenders = problem.active.copy()
