"""Makes a policy that goes by each arm's own record heed the fair comparison of the arms.

Plain means mislead when the base rate has moved along with the split, or when imported rows or
priors differ from live traffic. The comparison is proof against both, so it has the last word.
"""

import numpy as np

from armful.bandits.comparison.arms import ArmPairs, pairs
from armful.bandits.comparison.changes import KEPT_SHARE, declared_in, last_reversal
from armful.bandits.comparison.guardrails import harmful_arms
from armful.bandits.comparison.leader import LeaderComparison, leader_among
from armful.bandits.knowledge import Knowledge
from armful.bandits.sample_plan import own_confidence
from armful.bandits.types import Array

JUST = 1e-9
"""A beaten arm's draws are held this share below the leader's, so that they never tie."""


def heeding_comparisons(bank: Array, knowledge: Knowledge, start: Array) -> Array:
    """`bank` (R, M, K), in which no arm beats one that it is proved worse than since `start` (R,).

    A winner that is in question, or the leader before a fall, also gets its `KEPT_SHARE` of draws.
    """
    problem, ledger = knowledge.problem, knowledge.ledger
    values, runs = problem.values, np.arange(problem.runs)
    # With bids or positions, an arm that is worse on average may be right for a call.
    if knowledge.get(ArmPairs) is None or ledger.has_call_values or ledger.has_slates:
        return bank
    among = problem.active & ~harmful_arms(knowledge)
    today = LeaderComparison.of(knowledge, own_confidence(problem.plan), among, start)
    if (beaten := today.beaten() & (values > 0)).any():
        lead = bank[runs, :, today.leader] * values[today.leader, None]
        most = (lead * (1 - JUST * np.sign(lead)))[..., None] / np.where(values > 0, values, 1)
        bank = np.where(beaten[:, None], np.minimum(bank, most), bank)
    former, has_fallen = declared_in(knowledge).slot, start > last_reversal(knowledge)
    if (is_unnamed := has_fallen & (former < 0)).any():
        former = np.where(is_unnamed, leader_among(pairs(knowledge), among), former)
    if (former >= 0).any():
        is_doubted = today.is_shaken(knowledge, former) | (has_fallen & (former != today.leader))
        kept = runs[(former >= 0) & is_doubted & (values[former] > 0)]
        bank[kept, : round(KEPT_SHARE * bank.shape[1]), former[kept]] = np.inf
    return bank
