"""Finds the leading arm and tests its lead, for both the report and the simulator."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armful.bandits.comparison.arms import ArmPairs, pairs
from armful.bandits.comparison.changes import declared_in, last_change, last_reversal, turning_point
from armful.bandits.comparison.planning import pair_alpha
from armful.bandits.comparison.progress import Progress, plan_evidence
from armful.bandits.comparison.sequences import LINGERING
from armful.bandits.comparison.sides import NEGLIGIBLE, Difference, Side, Weighted
from armful.bandits.comparison.units import unit_evidence
from armful.bandits.evidence.base import Evidence
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide


def leader_evidence(problem: Problem) -> list[Evidence]:
    """What it takes to compare the arms' rewards."""
    units = unit_evidence(problem) if problem.shares_arms else []
    return [ArmPairs(problem), *units, *plan_evidence(problem)]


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
    sides: Side
    """(R, K, K): every arm's side against every other."""
    radius: Array
    """(R, K): how far `lead` may be from the truth."""
    progress: Progress | None = None
    """That of the plan, if there is one."""

    @classmethod
    def of(
        cls,
        knowledge: Knowledge,
        confidence: float,
        among: Array | None = None,
        start: Array | None = None,
    ) -> "LeaderComparison":
        """Of the active arms, or those `among` (K,), on the decisions from `start` (R,) on."""
        problem = knowledge.problem
        among = problem.active if among is None else among
        start = last_reversal(knowledge) if start is None else start
        sides = pairs(knowledge, start)
        leader = leader_among(sides, among)
        rivals = among & (np.arange(problem.size) != leader[:, None])
        lead = against_all(sides, leader, problem)
        if problem.plan is None:
            alpha = pair_alpha(confidence, int(problem.active.sum()))
            return cls(leader, rivals, lead, alpha, sides, lead.radius(alpha))
        alpha = pair_alpha(confidence, problem.arm_count)  # retiring an arm moves no boundary
        progress = Progress.of(knowledge, sides, leader, lead, alpha)
        radius = progress.radius(lead, alpha)
        if (is_later := np.isfinite(start)).any():  # the plan was for the data from the beginning
            radius = np.where(is_later[:, None], lead.radius(alpha), radius)
        return cls(leader, rivals, lead, alpha, sides, radius, progress)

    @property
    def among(self) -> Array:
        """(K,): the leader and its rivals, who are the same in every run."""
        return np.asarray(self.rivals[0] | (np.arange(self.rivals.shape[1]) == self.leader[0]))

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

    def upholds(self, knowledge: Knowledge, arm: Array) -> Array:
        """(R,): whether a verdict for `arm` stands. It does until another is proved better.

        One that was reached within a shorter window has lost its proof, and few decisions may have
        settled in the new one. It stands for as long as its arm leads on the rewards that are in.
        """
        problem = knowledge.problem
        lead = against_all(self.sides, arm, problem)
        is_behind = -lead.value > lead.radius(self.alpha)
        if problem.decided and problem.decided.is_recounted:
            lead = against_all(pairs(knowledge, so_far=True), arm, problem)
            is_behind |= lead.known & (lead.value < 0)
        return np.asarray(self.among[arm] & ~(is_behind & self.among).any(axis=1))

    def standing_winner(self, knowledge: Knowledge) -> Array:
        """(R,): `winner`, unless a verdict has been given and stands."""
        declared = declared_in(knowledge)
        if not declared.given.any():
            return self.winner()
        stands = (declared.slot < 0) | self.upholds(knowledge, declared.slot)
        winner = np.where(declared.given, self.open_ended().winner(), self.winner())
        return np.where(declared.given & stands, declared.slot, winner)

    def is_shaken(self, knowledge: Knowledge, arm: Array) -> Array:
        """(R,): whether a rival has come so close to `arm` that little is left of its proof."""
        problem = knowledge.problem
        if problem.decided and problem.decided.is_recounted:  # too little may have settled to say
            return np.zeros(problem.runs, bool)
        lead = against_all(self.sides, arm, problem)
        is_close = lead.known & (lead.value < LINGERING * lead.radius(self.alpha))
        return np.asarray((is_close & self.rivals).any(axis=1) | (self.leader != arm))

    def level(self, tolerance: Array) -> Array:
        """(R, K): the rivals that differ from the leader by less than `tolerance` (R,)."""
        return np.asarray(self.rivals & self.lead.is_within(tolerance[:, None], self.alpha))

    def default_tolerance(self) -> Array:
        own = self.sides.take((np.arange(len(self.leader)), self.leader))
        record = Weighted(*((column * self.rivals).sum(axis=1) for column in own.sums))
        sizes = np.abs(own.value) * own.sums.k * self.rivals
        return record.default_tolerance(divide(sizes.sum(axis=1), record.k))

    def outcomes_needed(self, tolerance: Array, allocation: Array) -> Array:
        """(R,): how many more outcomes would settle every comparison, if the leads and the
        `allocation` (R, K) stayed as they are. Infinite if there is no telling."""
        own = np.take_along_axis(allocation, self.leader[:, None], axis=1)
        pace = divide(own * allocation, own + allocation)
        needed = self.lead.outcomes_needed(tolerance[:, None], self.alpha, pace)
        return np.asarray(np.where(self.rivals, needed, 0).max(axis=1))


class Retrial(NamedTuple):
    """Whether a winner must prove itself again, and by which decisions a test goes."""

    is_open: Array
    """(R,)"""
    start: Array
    """(R,): the time of any fall, or else that from which the verdict compares the arms."""
    comparison: LeaderComparison
    """Of the decisions since then."""

    @classmethod
    def of(
        cls, knowledge: Knowledge, settled: LeaderComparison, winner: Array, confidence: float
    ) -> "Retrial":
        """`winner` (R,) stands by the comparison `settled`, or is −1."""
        start, has_winner = last_reversal(knowledge), winner >= 0
        is_open = has_winner & (has_winner.any() and settled.is_shaken(knowledge, winner))
        fall, is_free = last_change(knowledge), has_winner | (knowledge.problem.plan is None)
        if (has_fallen := is_free & (fall > start)).any():  # a plan keeps to its own test
            start = np.where(has_fallen, fall, start)
            settled = LeaderComparison.of(knowledge, confidence, settled.among, start)
            is_open = np.where(has_fallen & has_winner, settled.winner() != winner, is_open)
        return cls(is_open, start, settled)


def restart_if_reversed(knowledge: Knowledge, confidence: float) -> None:
    """Where the order of the arms has changed, compare them only from then on.

    A plan keeps to its own test until it has named an arm, since that spends all its error.
    """
    problem, comparisons = knowledge.problem, knowledge.get(ArmPairs)
    is_open = (declared_in(knowledge).slot >= 0) | (problem.plan is None)
    if comparisons is None or not is_open.any():
        return
    divided = comparisons.divided(knowledge, leader_among(pairs(knowledge), problem.active))
    alpha = pair_alpha(confidence, int(problem.active.sum()))
    start = turning_point(comparisons, divided, knowledge, alpha, problem.active)
    comparisons.timeline.restart(np.where(is_open, start, -np.inf))


def against_all(sides: Side, arm: Array, problem: Problem) -> Difference:
    """(R, K): each run's `arm` less every arm."""
    runs = np.arange(problem.runs)
    own, others = sides.take((runs, arm)), sides.take((runs, slice(None), arm))
    return Difference.between(own, others, problem.binary)


def reward_radius(knowledge: Knowledge, difference: Difference, arm: Array, alpha: float) -> Array:
    """(R, K): half the width of the intervals of `against_all`, by the plan's boundary if any."""
    problem = knowledge.problem
    if problem.plan is None or np.isfinite(last_reversal(knowledge)).all():
        return difference.radius(alpha)
    progress = Progress.of(knowledge, pairs(knowledge), arm, difference, alpha)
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
