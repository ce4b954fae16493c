"""Checks the report's verdict all through a simulation, as a user who peeks would."""

import numpy as np

from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.reports.comparisons import Comparisons
from armful.bandits.evidence.reports.declared import Declared
from armful.bandits.evidence.reports.enrolment import plan_evidence
from armful.bandits.evidence.reports.settled import MOST_BUCKETS, waits
from armful.bandits.evidence.reports.sides import Weighted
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
    """Records the first verdict that the report would have given in each run, and its step."""

    def __init__(
        self, environment: Environment, policy: Policy, problem: Problem, confidence: float
    ) -> None:
        self._policy, self._next = policy, 0.0
        self._confidence = problem.plan.confidence if problem.plan else confidence
        buckets = MOST_BUCKETS if waits(problem) else 1
        cells = problem.runs * buckets * len(Weighted._fields) * problem.size**2
        comparable = policy.serves_users and not environment.contextual
        comparable &= problem.comparable and cells <= MOST_CELLS
        self._given = Declared(problem)
        evidence = (
            [Comparisons(problem), self._given, *plan_evidence(problem)] if comparable else []
        )
        self.evidence: list[Evidence] = evidence
        self.declared: Array | None = self._given.slot if comparable else None
        self.step: Array | None = np.full(problem.runs, np.inf) if comparable else None

    def check(self, knowledge: Knowledge, step: float, is_last: bool = False) -> None:
        given = self._given
        is_due = is_last or step >= self._next or knowledge.problem.plan
        if self.step is None or not is_due or given.given.all():
            return
        self._next = step * (1 + GROWTH)
        comparison = LeaderComparison.of(knowledge, self._confidence)
        winner = comparison.winner()
        # A search with a guarantee and no slack has proved its arm to be the best.
        proves = self._policy.search_confidence is not None and not self._policy.slack
        if proves and (answer := self._policy.answer(knowledge)):
            winner = np.where(answer.conclusive, np.asarray(answer.arm), winner)
        is_over = comparison.progress.complete if comparison.progress else False
        new = ~given.given & ((winner >= 0) | is_over)
        given.given[new], given.slot[new], self.step[new] = True, winner[new], step
