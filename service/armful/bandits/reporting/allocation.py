"""Each arm's share of the traffic, for the server's single run. Arrays are (K,)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armful.bandits.assignment import (
    Rule,
    Situation,
    barred_arms,
    block_shares,
    deciding_rule,
    without_barred,
)
from armful.bandits.comparison.holdout import Agreement, Holdout
from armful.bandits.evidence.reports.usage import Usage
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.pricing.report import current_quoter
from armful.bandits.query import Query, telling_values
from armful.bandits.reporting.history import RECENT_DECISIONS, recent_traffic
from armful.bandits.snapshot import BANK_DRAWS, Snapshot
from armful.bandits.types import Array, Rng, divide

MOST_CELLS = 400_000
"""Draws × arms behind a planned share."""
FEW_CALLS = 0.05
"""Calls that name candidates, or get their baseline, change the shares little up to this share."""


class Allocation(NamedTuple):
    """Each arm's share of the new subjects who are enrolled."""

    planned: Array
    """On a call that names no candidates, with each arm at its average value."""
    served: Array
    """The same, or the share of the latest decisions if the calls differ."""

    @classmethod
    def of(
        cls,
        policy: Policy,
        knowledge: Knowledge,
        rng: Rng,
        placed: int = 0,
        spent: Sequence[int] = (),
    ) -> "Allocation":
        """`placed` is how many subjects blocks have allocated. The arms in the slots `spent` are
        out of budget."""
        problem = knowledge.problem
        is_open = ~np.isin(np.arange(problem.size), spent)
        offers_pin = problem.pinned is not None and bool(is_open[problem.pinned])
        newcomer = Situation(offers_pin=offers_pin, placed=placed)
        rule = deciding_rule(problem, newcomer)
        if rule is not Rule.DRAW:
            shares = np.zeros(problem.size)
            if rule is Rule.PIN:
                shares[problem.pinned] = 1
            else:
                own = without_barred(
                    block_shares(policy, knowledge), barred_arms(policy, knowledge)
                )
                shares[list(own)] = list(own.values())
            return cls(*[divide(shares, shares.sum())] * 2)
        if policy.contextual or problem.is_catalogue:
            even = problem.active * is_open / max((problem.active * is_open).sum(), 1)
            planned = _latest(knowledge, is_open, even)
        else:
            planned = _planned(policy, knowledge, is_open, rng)
        on_baseline = problem.holdout * _sends_baselines(knowledge)
        by_call = max(knowledge[Usage].recent_candidates.share, on_baseline) > FEW_CALLS
        served = _latest(knowledge, is_open, planned) if by_call and planned.any() else planned
        return cls(planned, served)

    @property
    def expected(self) -> Array:
        """`served`, but not zero for an arm that was merely too rare to be among the latest."""
        rare = np.minimum(self.planned, 1 / RECENT_DECISIONS)
        return np.where(self.served > 0, self.served, rare)


def _sends_baselines(knowledge: Knowledge) -> bool:
    """Whether the holdout, or shadow traffic, has been given what the caller would show."""
    holdout, shadow = knowledge.get(Holdout), knowledge.get(Agreement)
    return bool((holdout and holdout.baseline_share) or (shadow and shadow.with_baseline[0] > 0))


def _latest(knowledge: Knowledge, is_open: Array, otherwise: Array) -> Array:
    problem = knowledge.problem
    recent = recent_traffic(knowledge) * (problem.active | ~problem.listed) * is_open
    return divide(recent, recent.sum(), otherwise)


def _planned(policy: Policy, knowledge: Knowledge, is_open: Array, rng: Rng) -> Array:
    problem = knowledge.problem
    active, shares = np.flatnonzero(problem.active & is_open), np.zeros(problem.size)
    if problem.priced:  # the limits on prices may rule some arms out
        active = active[current_quoter(policy, knowledge).quotes(active.tolist()).kept]
    if len(active) >= policy.arms_per_decision:
        draws = min(MOST_CELLS // problem.size, 4 * BANK_DRAWS)
        snapshot = Snapshot(policy, knowledge, rng, draws)
        finished = snapshot.answer is not None and snapshot.answer.finished[0]
        if policy.serves_users or not finished:
            query = Query(1, active, values=telling_values(knowledge.ledger.values()[0, active]))
            shares[active] = snapshot.distribution(query)[0, 0]
    return shares
