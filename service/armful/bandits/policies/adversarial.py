"""What the adversarial policies share: importance-weighted estimates of each arm's loss.

These policies make no statistical assumption about rewards.
"""

from typing import ClassVar

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.positions import outcomes_of
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

LEAST_PROBABILITY = 1e-9


class Advantages(Evidence):
    """Each arm's cumulative advantage over the policy, with rewards scaled to [0, 1].

    The advantage is the policy's loss minus the arm's, over the decisions for which the arm was
    eligible. If it always was, that is the textbook estimate up to a shift. An arm that is new,
    or seldom a candidate, gains nothing by its absence.
    """

    key = "leads"
    stored = ("leads", "unlisted")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.leads = np.zeros((problem.runs, problem.size))
        # Rows that do not say which arms were eligible: Σ1, Σy, Σ1/p and Σy/p.
        self.unlisted: Array = np.zeros((problem.runs, 4, problem.size))

    def update(self, events: Events) -> None:
        low, high = self.problem.bounds or (0.0, 1.0)
        counted = outcomes_of(self.problem, events)
        earned = (events.observed * events.reward - counted * low) / (high - low)
        # A row with no probability counts once, which is the least that it could.
        weight = 1 / np.clip(np.nan_to_num(events.probability, nan=1.0), LEAST_PROBABILITY, 1)

        listed = np.zeros(events.arm.shape, bool)
        if events.distribution is not None:
            eligible = events.distribution > 0
            eligible = np.broadcast_to(eligible, (*listed.shape, eligible.shape[-1]))
            listed = np.asarray(eligible.any(axis=-1))
            loss = (counted - earned) * listed
            self.leads[:, : eligible.shape[-1]] += np.einsum("rn,rnk->rk", loss, eligible)
            accumulate(self.leads, (events.arm,), -loss * weight)
        for column, amounts in enumerate((counted, earned, counted * weight, earned * weight)):
            accumulate(self.unlisted, (column, events.arm), amounts * ~listed)

    def total(self) -> Array:
        """(R, K), with −inf for retired arms."""
        n, earned, weighted_n, weighted_earned = self.unlisted.swapaxes(0, 1)
        mean = divide(earned.sum(axis=1, keepdims=True), n.sum(axis=1, keepdims=True))
        leads = self.leads + weighted_earned - mean * weighted_n
        return np.where(self.problem.active | ~self.problem.active.any(), leads, -np.inf)


class AdversarialPolicy(Policy):
    weighs_values: ClassVar[bool] = False
    staleness: ClassVar[float] = 0.005

    @property
    def why_not_shared(self) -> str:
        return "takes every decision for a fresh draw, and would stake all on one lucky day"

    def check(self, problem: Problem) -> None:
        self.require_range(problem, "Or use `thompson`.")
        values = problem.values[problem.listed]
        if values.min() <= 0 or np.ptp(values):
            self.refuse("cannot weigh arms by `value` or `price`: put the amount in the reward.")

    def evidence(self, problem: Problem) -> list[Evidence]:
        return [Advantages(problem)]

    def loss_gaps(self, knowledge: Knowledge) -> tuple[Array, Array]:
        """Each arm's estimated loss minus the leader's (R, K), and the round number t (R, 1)."""
        advantages, counts = knowledge[Advantages].total(), self.counts(knowledge)
        t = (counts.heard + counts.in_flight).sum(axis=1, keepdims=True) + 1
        behind = advantages.max(axis=1, keepdims=True) - advantages
        # Until some arm has earned anything, they differ only by the luck of the draw.
        level = (counts.tally.hits.sum(axis=1, keepdims=True) < 0.5) & np.isfinite(behind)
        return np.where(level, 0.0, behind), t
