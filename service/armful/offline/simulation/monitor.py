"""Checks the report's verdict all through a simulation, as a user who peeks would."""

import numpy as np

from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.reports.comparisons import Comparisons, Weighted
from armful.bandits.evidence.reports.settled import MOST_BUCKETS, waits
from armful.bandits.inference.leader import LeaderComparison
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.types import Array
from armful.offline.environments.base import Environment

GROWTH = 0.01
"""The verdict is checked after each block of steps, unless the log has grown by less than this."""
MOST_CELLS = 25_000_000
"""Bounds the memory of the comparisons of all the runs."""


class VerdictMonitor:
    """Records the first winner that the report would have declared in each run."""

    def __init__(
        self, environment: Environment, policy: Policy, problem: Problem, confidence: float
    ) -> None:
        self._policy, self._confidence, self._next = policy, confidence, 0.0
        buckets = MOST_BUCKETS if waits(problem) else 1
        cells = problem.runs * buckets * len(Weighted._fields) * problem.size**2
        comparable = policy.serves_users and not environment.contextual
        comparable &= problem.comparable and cells <= MOST_CELLS
        self.evidence: list[Evidence] = [Comparisons(problem)] if comparable else []
        self.declared: Array | None = np.full(problem.runs, -1) if comparable else None

    def check(self, knowledge: Knowledge, step: float) -> None:
        if self.declared is None or step < self._next or self.declared.min() >= 0:
            return
        self._next = step * (1 + GROWTH)
        winner = LeaderComparison.of(knowledge, self._confidence).winner()
        # A search with a guarantee and no slack has proved its arm to be the best.
        proves = self._policy.search_confidence is not None and not self._policy.slack
        if proves and (answer := self._policy.answer(knowledge)):
            winner = np.where(answer.conclusive, np.asarray(answer.arm), winner)
        self.declared = np.where(self.declared < 0, winner, self.declared)
