"""The verdict that each run has been given, which a policy may act on."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.problem import Problem


class Declared(Evidence):
    """The server has one run, and stores its verdict with the experiment. The simulator's runs
    each get theirs at a different step, so it keeps them here."""

    key = "declared"
    stored = ("given", "slot")

    def __init__(self, problem: Problem) -> None:
        decided = problem.decided
        winner = decided.slot if decided else None
        # Only a plan can end a test without a winner.
        ended = winner is not None or bool(decided and problem.plan)
        self.given = np.full(problem.runs, ended)
        self.slot = np.full(problem.runs, -1 if winner is None else winner)

    def update(self, events: Events) -> None:
        """No event changes a verdict that has been given."""
