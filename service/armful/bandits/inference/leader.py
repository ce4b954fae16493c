"""Finds the leading arm and tests its lead, for both the report and the simulator."""

from dataclasses import dataclass

import numpy as np

from armful.bandits.evidence.reports.comparisons import NEGLIGIBLE, Comparisons, Side, Weighted
from armful.bandits.inference.difference import Difference
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

DEFAULT_TOLERANCE = 0.05
"""As a share of the leader's mean reward, or of the reward's spread if that is smaller."""
GROWTHS = np.geomspace(1, 1e9, 400)
FORESEEABLE = 1e12


@dataclass(frozen=True)
class LeaderComparison:
    """The leading arm compared with each rival, by confidence sequences."""

    leader: Array
    """(R,)"""
    rivals: Array
    """(R, K): the other arms in contention."""
    lead: Difference
    """(R, K): the leader less each arm."""
    alpha: float
    """The chance of error allowed to each comparison."""
    record: Side
    """(R, K): the leader's side of each comparison."""

    @classmethod
    def of(cls, knowledge: Knowledge, confidence: float) -> "LeaderComparison":
        problem = knowledge.problem
        sums = knowledge[Comparisons].settled(knowledge.ledger)
        leader = _leader(sums, problem)
        rivals = problem.active & (np.arange(problem.size) != leader[:, None])
        # For a winner to be false, one of K arms must seem to beat a fixed arm that is no worse.
        # Each of those is a miss on one side of an interval only.
        alpha = (1 - confidence) * 2 / max(int(problem.active.sum()), 2)
        record = sums.take((np.arange(problem.runs), leader))
        return cls(leader, rivals, against_all(sums, leader, problem), alpha, record)

    def beaten(self) -> Array:
        """(R, K): the rivals that are significantly worse than the leader."""
        beaten: Array = self.rivals & (self.lead.value > self.lead.radius(self.alpha))
        return beaten

    def winner(self) -> Array:
        """(R,): the arm that has beaten every other, or −1."""
        proved = self.rivals.any(axis=1) & (self.beaten() == self.rivals).all(axis=1)
        return np.where(proved, self.leader, -1)

    def level(self, tolerance: Array) -> Array:
        """(R, K): the rivals that differ from the leader by less than `tolerance` (R,)."""
        furthest = np.abs(self.lead.value) + self.lead.radius(self.alpha)
        level: Array = self.rivals & (furthest < tolerance[:, None])
        return level

    def default_tolerance(self) -> Array:
        record = Weighted(*((column * self.rivals).sum(axis=1) for column in self.record.sums))
        sizes = np.abs(self.record.value) * self.record.sums.k * self.rivals
        scale = np.minimum(np.abs(record.mean), np.sqrt(record.spread_about(record.mean)))
        tolerance: Array = DEFAULT_TOLERANCE * scale * divide(sizes.sum(axis=1), record.k)
        return tolerance

    def outcomes_needed(self, tolerance: Array, allocation: Array) -> Array:
        """(R,): how many more outcomes would settle every comparison, if the leads and the
        `allocation` (R, K) stayed as they are. Infinite if there is no telling."""
        lead = self.lead
        target = np.maximum(np.abs(lead.value), tolerance[:, None] - np.abs(lead.value))
        enough = lead.radius(self.alpha, GROWTHS[:, None, None]) < target
        missing = (GROWTHS[enough.argmax(axis=0)] - 1) * lead.information
        own = np.take_along_axis(allocation, self.leader[:, None], axis=1)
        pace = divide(own * allocation, own + allocation)
        foreseeable = enough[-1] & (missing < FORESEEABLE * pace)
        needed = divide(missing, pace * foreseeable, otherwise=np.inf)
        most: Array = np.where(self.rivals & ~enough[0], needed, 0).max(axis=1)
        return most


def against_all(sums: Side, arm: Array, problem: Problem) -> Difference:
    """(R, K): each run's `arm` less every arm."""
    runs = np.arange(problem.runs)
    own, others = sums.take((runs, arm)), sums.take((runs, slice(None), arm))
    return Difference.between(own, others, problem.binary)


def _leader(sides: Side, problem: Problem) -> Array:
    """The active arm whose worst comparison is the best. An arm that leads in all of them is it."""
    worth = sides.sums.mean * sides.value
    played = sides.sums.k > NEGLIGIBLE
    others = problem.active & ~np.eye(problem.size, dtype=bool)
    worst = np.where(played & played.mT & others, worth - worth.mT, np.inf).min(axis=2)
    worst[np.isinf(worst)] = -np.finfo(float).max  # not yet compared with anything
    leader: Array = np.where(problem.active, worst, -np.inf).argmax(axis=1)
    return leader
