"""The irreversible decisions of explore-then-commit."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.problem import Problem


class Commitment(Evidence):
    key = "commitment"
    stored = ("judged", "means", "made")
    reversible = False

    def __init__(self, problem: Problem) -> None:
        self.judged = np.zeros((problem.runs, problem.size), bool)  # its trials are over
        self.means = np.zeros((problem.runs, problem.size))  # as they stood at that moment
        self.made = np.zeros(problem.runs, bool)  # every active arm has been judged, once

    def update(self, events: Events) -> None:
        """Only the policy's `conclude` writes here."""
