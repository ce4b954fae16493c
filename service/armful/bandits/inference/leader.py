"""Finds the leading arm and tests its lead, for both the report and the simulator."""

from dataclasses import dataclass, replace

import numpy as np

from armful.bandits.evidence.reports.comparisons import Comparisons
from armful.bandits.evidence.reports.declared import Declared
from armful.bandits.evidence.reports.sides import NEGLIGIBLE, Side, Weighted
from armful.bandits.inference.boundary import pair_alpha
from armful.bandits.inference.difference import Difference
from armful.bandits.inference.progress import Progress
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

DEFAULT_TOLERANCE = 0.05
"""As a share of the leader's mean reward, or of the reward's spread if that is smaller."""
GROWTHS = np.geomspace(1, 1e9, 400)
FORESEEABLE = 1e12


@dataclass(frozen=True)
class LeaderComparison:
    """The leading arm compared with each rival, by confidence sequences or a plan's boundary."""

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
    radius: Array
    """(R, K): how far `lead` may be from the truth."""
    progress: Progress | None = None
    """That of the plan, if there is one."""

    @classmethod
    def of(cls, knowledge: Knowledge, confidence: float) -> "LeaderComparison":
        problem = knowledge.problem
        sums = knowledge[Comparisons].settled(knowledge.ledger)
        leader = leader_among(sums, problem.active)
        rivals = problem.active & (np.arange(problem.size) != leader[:, None])
        lead = against_all(sums, leader, problem)
        record = sums.take((np.arange(problem.runs), leader))
        if problem.plan is None:
            alpha = pair_alpha(confidence, int(problem.active.sum()))
            return cls(leader, rivals, lead, alpha, record, lead.radius(alpha))
        alpha = pair_alpha(confidence, problem.arm_count)  # retiring an arm moves no boundary
        progress = Progress.of(knowledge, sums, leader, lead, alpha)
        return cls(leader, rivals, lead, alpha, record, progress.radius(lead, alpha), progress)

    def open_ended(self) -> "LeaderComparison":
        """The same data with no plan. That is how they are read once a plan has had its say."""
        return replace(self, radius=self.lead.radius(self.alpha), progress=None)

    def ended(self) -> "LeaderComparison":
        """The same data in the plan's final test, although a few subjects may be missing."""
        assert self.progress is not None
        progress = replace(self.progress, complete=np.ones_like(self.progress.complete))
        return replace(self, radius=progress.radius(self.lead, self.alpha), progress=progress)

    def beaten(self) -> Array:
        """(R, K): the rivals that are significantly worse than the leader."""
        beaten: Array = self.rivals & (self.lead.value > self.radius)
        return beaten

    def winner(self) -> Array:
        """(R,): the arm that has beaten every other, or −1."""
        proved = self.rivals.any(axis=1) & (self.beaten() == self.rivals).all(axis=1)
        return np.where(proved, self.leader, -1)

    def standing_winner(self, declared: Declared) -> Array:
        """(R,): `winner`, but a verdict that was given stands until its arm is proved worse."""
        runs, slot = np.arange(len(self.leader)), declared.slot
        in_play = (slot == self.leader) | (self.rivals & ~self.open_ended().beaten())[runs, slot]
        return np.where(declared.given & ((slot < 0) | in_play), slot, self.winner())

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
        pace = self.pace(allocation)
        foreseeable = enough[-1] & (missing < FORESEEABLE * pace)
        needed = divide(missing, pace * foreseeable, otherwise=np.inf)
        most: Array = np.where(self.rivals & ~enough[0], needed, 0).max(axis=1)
        return most

    def pace(self, allocation: Array) -> Array:
        """(R, K): the information that one more outcome adds to each comparison."""
        own = np.take_along_axis(allocation, self.leader[:, None], axis=1)
        return divide(own * allocation, own + allocation)


def against_all(sums: Side, arm: Array, problem: Problem) -> Difference:
    """(R, K): each run's `arm` less every arm."""
    runs = np.arange(problem.runs)
    own, others = sums.take((runs, arm)), sums.take((runs, slice(None), arm))
    return Difference.between(own, others, problem.binary)


def reward_radius(knowledge: Knowledge, difference: Difference, arm: Array, alpha: float) -> Array:
    """(R, K): half the width of the intervals of `against_all`, by the plan's boundary if any."""
    problem = knowledge.problem
    if problem.plan is None:
        return difference.radius(alpha)
    sums = knowledge[Comparisons].settled(knowledge.ledger)
    progress = Progress.of(knowledge, sums, arm, difference, alpha)
    verdict = LeaderComparison.of(knowledge, problem.plan.confidence).progress
    assert verdict is not None
    return replace(progress, complete=verdict.complete).radius(difference, alpha)


def leader_among(sides: Side, contenders: Array) -> Array:
    """(R,): the one of the `contenders`, (K,) or (R, K), whose worst comparison is the best. An
    arm that leads in all of them is it."""
    worth = sides.sums.mean * sides.value
    played = sides.sums.k > NEGLIGIBLE
    others = contenders[..., None, :] & ~np.eye(contenders.shape[-1], dtype=bool)
    worst = np.where(played & played.mT & others, worth - worth.mT, np.inf).min(axis=2)
    worst[np.isinf(worst)] = -np.finfo(float).max  # not yet compared with anything
    leader: Array = np.where(contenders, worst, -np.inf).argmax(axis=1)
    return leader
