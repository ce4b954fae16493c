"""Puts the report together, for the server's single run."""

import numpy as np

from armful.bandits.evidence.usage import Usage
from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Pairs
from armful.bandits.policies.base import Policy
from armful.bandits.policies.identification.base import Identification
from armful.bandits.query import Query, telling_values
from armful.bandits.reporting.answers import identified, judge_search, reconcile
from armful.bandits.reporting.history import recent_traffic
from armful.bandits.reporting.lift import measure_lift, versus_control
from armful.bandits.reporting.models import Report
from armful.bandits.reporting.records import UNLISTED, Records
from armful.bandits.reporting.verdict import is_personalised, judge_arms, judge_lift
from armful.bandits.reporting.warnings import find_warnings
from armful.bandits.snapshot import BANK_DRAWS, Snapshot
from armful.bandits.types import Array, Rng, divide

ALLOCATION_CELLS = 400_000
"""Draws × arms behind `allocation`."""


def build_report(
    experiment_id: str,
    policy: Policy,
    knowledge: Knowledge,
    *,
    expired: Array,
    confidence: float,
    tolerance: float | None,
    rng: Rng,
) -> Report:
    """`expired` (K,) counts the decisions that the ledger still holds open, although they have no
    reward and their window has closed. `tolerance` is in reward × value."""
    problem = knowledge.problem
    records = Records.of(knowledge.ledger, expired)
    allocation = _allocation(policy, knowledge, rng)
    lift = measure_lift(knowledge, confidence)
    rewarding = policy.feedback == "reward"
    if isinstance(policy, Identification) and not rewarding:
        verdict = judge_search(policy, knowledge)
    elif is_personalised(policy, knowledge):
        verdict = judge_lift(lift, knowledge, confidence)
    else:
        verdict = judge_arms(policy, knowledge, records, allocation, confidence, tolerance)
        if isinstance(policy, Identification):
            verdict = reconcile(verdict, policy, knowledge)

    traffic = records.traffic()
    intervals = records.intervals(confidence, amounts=not knowledge[Usage].negative[0])
    best = records.probability_best().tolist() if rewarding else [None] * problem.size
    gains = versus_control(knowledge, confidence) if rewarding else {}
    arms = [
        traffic[slot]
        | {
            "id": arm.id,
            "active": arm.active,
            "interval": intervals[slot],
            "probability_best": best[slot],
            "allocation": allocation[slot],
            "versus_control": gains.get(slot),
        }
        for slot, arm in enumerate(problem.arms)
        if arm.id != UNLISTED
    ]
    return Report(
        experiment_id=experiment_id,
        decisions=round(records.counts.tally.issued.sum()),
        arms=arms,
        unlisted=traffic[problem.slots[UNLISTED]] if UNLISTED in problem.slots else None,
        verdict=verdict,
        lift=lift,
        answer=identified(policy, knowledge),
        warnings=list(find_warnings(policy, knowledge)),
        **policy.findings(knowledge),
    )


def _allocation(policy: Policy, knowledge: Knowledge, rng: Rng) -> Array:
    """(K,): each arm's share of a request that names no candidates."""
    problem = knowledge.problem
    active, shares = np.flatnonzero(problem.active), np.zeros(problem.size)
    if problem.pinned in active and policy.feedback == "reward":
        shares[problem.pinned] = 1
    elif policy.contextual:
        counted = problem.active | [arm.id == UNLISTED for arm in problem.arms]
        recent = recent_traffic(knowledge) * counted
        shares = divide(recent, recent.sum(), otherwise=problem.active / max(len(active), 1))
    elif len(active):
        draws = min(ALLOCATION_CELLS // problem.size, 4 * BANK_DRAWS)
        snapshot = Snapshot(policy, knowledge, rng, draws)
        finished = snapshot.answer is not None and snapshot.answer.finished[0]
        unopposed = isinstance(snapshot.plan, Pairs) and snapshot.plan.duel and len(active) < 2
        if not unopposed and not (finished and policy.feedback != "reward"):
            query = Query(1, active, values=telling_values(problem.values[active]))
            shares[active] = snapshot.distribution(query)[0, 0]
    return shares
