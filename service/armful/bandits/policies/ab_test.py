"""An A/B test that leans towards its leader, and then serves the winner.

A leader gets no more than `leader_share` until it is proved to be the best. If the winner's
rewards then fall, or a rival catches up, the test opens again.

>>> from armful.bandits.examples import Example
>>> Example(AbTest(floor=0), {"a": [1, 0] * 10, "b": [1, 0, 0, 0] * 5}).shares()
{'a': 0.65, 'b': 0.35}
>>> Example(AbTest(floor=0), {"a": [1, 0] * 200, "b": [1, 0, 0, 0] * 100}).shares()
{'a': 1.0, 'b': 0.0}
"""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.special import log_ndtr, ndtr

from armful import limits
from armful.bandits.comparison.arms import pairs
from armful.bandits.comparison.changes import KEPT_SHARE
from armful.bandits.comparison.guardrails import harmful_arms, suspected
from armful.bandits.comparison.leader import (
    LeaderComparison,
    Retrial,
    against_all,
    leader_among,
    leader_evidence,
)
from armful.bandits.comparison.planning import LEAN
from armful.bandits.decision_rules import Chances
from armful.bandits.evidence.arms.counts import StretchTally
from armful.bandits.evidence.base import Evidence
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.sample_plan import own_confidence
from armful.bandits.types import Array, Rng, divide, positive_part

EVEN_SHARE = 0.5
"""While no outcome has settled, this much of the rivals' traffic is spread evenly. An arm whose
rewards are merely slow then keeps enough to catch up."""


class AbTest(Policy):
    """An A/B test: it spends traffic where that hastens the verdict, then serves the winner.

    The leader gets its chance of being the best, up to a cap. The rest goes to the rivals that
    are not yet beaten, by each one's chance of beating the leader. See Qin and Russo, "Optimizing
    adaptive experiments" (2024). It reads the verdict's own comparisons, so drift cannot set the
    two against each other.
    """

    name: Literal["ab_test"] = "ab_test"
    leader_share: Annotated[float, Field(ge=0.5, le=0.9)] = 0.65
    """The most traffic that an unproved leader gets. More loses fewer rewards, and delays the
    verdict. A `plan` allows it no more than 1.5 times a rival's."""

    compares: ClassVar[bool] = True

    def check(self, problem: Problem) -> None:
        if not problem.comparable:
            self.refuse(
                f"compares at most {limits.COMPARED_ARMS} arms. For more, use `top_two` to find "
                "the best, or `thompson` to earn the most."
            )

    def evidence(self, problem: Problem) -> list[Evidence]:
        return [*leader_evidence(problem), StretchTally(problem)]

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Chances:
        problem = knowledge.problem
        settled, winner = _verdict(knowledge)
        retrial = Retrial.of(knowledge, settled, winner, own_confidence(problem.plan))
        is_winner = np.arange(problem.size) == winner[:, None]
        is_decided = (winner >= 0) & ~retrial.is_open
        contenders = settled.among & ~retrial.comparison.beaten() | is_winner
        contenders |= settled.among & (contenders.sum(axis=1, keepdims=True) < 2)
        shares = self._testing(knowledge, retrial.comparison, contenders, retrial.start)
        lacking = (positive_part(KEPT_SHARE - shares) * is_winner).sum(axis=1, keepdims=True)
        shares = shares * (1 - lacking) + lacking * is_winner
        shares = np.where(is_decided[:, None], is_winner, shares)
        return Chances(_within_guardrails(shares, knowledge))

    def cautions(self, knowledge: Knowledge) -> list[tuple[Any, str]]:
        problem = knowledge.problem
        if not _is_guarded(problem) or problem.pinned is not None:
            return []
        winner = int(_verdict(knowledge)[1][0])
        guardrails = (
            suspected(knowledge, winner, own_confidence(problem.plan)) if winner >= 0 else []
        )
        if not guardrails:
            return []
        detail = (
            f'"{problem.arms[winner].id}" has won, but it looks worse than the control on the '
            f'guardrail "{guardrails[0]}". It keeps an even share until that is proved or fades.'
        )
        return [("rollout_held", detail)]

    def _testing(
        self, knowledge: Knowledge, settled: LeaderComparison, contenders: Array, start: Array
    ) -> Array:
        """(R, K): the split before a verdict, by the decisions from `start` (R,) on.

        It goes by open decisions too, or it would do nothing for a whole reward window. Only
        settled ones can put an arm out of contention.
        """
        problem = knowledge.problem
        sums = pairs(knowledge, start, so_far=True)
        leader = leader_among(sums, contenders)
        is_leader = np.arange(problem.size) == leader[:, None]
        lead, rivals = against_all(sums, leader, problem), contenders & ~is_leader
        z = divide(lead.value, np.sqrt(lead.variance) * lead.known)  # (R, K)
        count = rivals.sum(axis=1, keepdims=True)
        even = divide(rivals, count)

        # The chance of being the best, from each rival's odds of being ahead instead.
        odds = ndtr(-z) / np.maximum(ndtr(z), 1e-12)
        share = 1 / (1 + (odds * rivals).sum(axis=1, keepdims=True))
        share = np.clip(share, 1 / (count + 1), self.leader_share)
        if problem.plan:  # every rival needs the same information, and by a known time
            share = np.minimum(share, LEAN / (count + LEAN))
            return np.asarray(np.where(is_leader, share, (1 - share) * even))

        threat = np.where(rivals, log_ndtr(-z), -np.finfo(float).max)
        threat = np.exp(threat - threat.max(axis=1, keepdims=True)) * rivals
        threat = divide(threat, threat.sum(axis=1, keepdims=True))
        heard, issued = (each.information.sum(axis=1) for each in (settled.lead, lead))
        spread = EVEN_SHARE * np.clip(1 - divide(heard, issued), 0, 1)[:, None]
        rest = spread * even + (1 - spread) * threat
        return np.asarray(np.where(is_leader, share, (1 - share) * rest))


def _verdict(knowledge: Knowledge) -> tuple[LeaderComparison, Array]:
    """The settled comparison of the arms that break no guardrail, and (R,) their winner or −1."""
    problem = knowledge.problem
    harmless = problem.active & ~harmful_arms(knowledge)
    settled = LeaderComparison.of(knowledge, own_confidence(problem.plan), harmless)
    return settled, settled.standing_winner(knowledge)


def _is_guarded(problem: Problem) -> bool:
    has_control = problem.control is not None and problem.active[problem.control]
    return bool(has_control) and any(metric.guardrail for metric in problem.metrics)


def _within_guardrails(shares: Array, knowledge: Knowledge) -> Array:
    """An arm that may do harm keeps an even share at most, and the control gets the rest."""
    problem = knowledge.problem
    if not _is_guarded(problem):
        return shares
    even, confidence = 1 / problem.active.sum(), own_confidence(problem.plan)
    for slot in np.flatnonzero(shares[0] > even).tolist():
        if slot != problem.control and suspected(knowledge, slot, confidence):
            shares[0, problem.control] += shares[0, slot] - even
            shares[0, slot] = even
    return shares
