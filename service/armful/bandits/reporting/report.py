"""Lists the evidence that a report needs, and puts the report together for the server's run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armful.bandits.comparison.arms import AgainstControl
from armful.bandits.comparison.covariates import Covariate
from armful.bandits.comparison.holdout import Agreement, Holdout
from armful.bandits.comparison.leader import leader_evidence, restart_if_reversed
from armful.bandits.comparison.settling import Outcomes
from armful.bandits.comparison.units import count_units, unit_evidence
from armful.bandits.evidence.arms.counts import StretchTally
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.reports.amounts import Amounts, Rounding
from armful.bandits.evidence.reports.candidates import Candidates
from armful.bandits.evidence.reports.lateness import Lateness
from armful.bandits.evidence.reports.periods import Periods
from armful.bandits.evidence.reports.usage import Split, Usage
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.pricing.report import describe_catalogue, judge_catalogue
from armful.bandits.pricing.sales import Sales
from armful.bandits.pricing.warnings import price_warnings
from armful.bandits.problem import Metric, Problem
from armful.bandits.reporting.allocation import Allocation
from armful.bandits.reporting.checks import check_comparison, find_disagreement
from armful.bandits.reporting.history import position_weights
from armful.bandits.reporting.lift import (
    judge_holdout,
    judge_personalised,
    lift_finding,
    measure_lift,
    measure_shadow,
)
from armful.bandits.reporting.metrics import count_capped, measure_metrics, reward_covariate
from armful.bandits.reporting.models.comparisons import Verdict
from armful.bandits.reporting.models.report import Caution, Report
from armful.bandits.reporting.outcomes import versus_control
from armful.bandits.reporting.records import ArmStatistics
from armful.bandits.reporting.verdict import (
    heed_guardrails,
    is_personalised,
    judge_arms,
    measure_progress,
    note_retrial,
)
from armful.bandits.reporting.warnings import find_warnings
from armful.bandits.reporting.wording import is_rate
from armful.bandits.sample_plan import own_confidence
from armful.bandits.searches.base import Identification
from armful.bandits.searches.report import identified, judge_search, reconcile, search_warnings
from armful.bandits.types import Array, Rng, divide


def report_evidence(problem: Problem) -> list[Evidence]:
    evidence: list[Evidence] = [Usage(problem), Periods(problem), Rounding(problem)]
    if problem.is_catalogue:
        evidence.append(Sales(problem))
    if problem.comparable:
        evidence += [*leader_evidence(problem), StretchTally(problem)]
    if problem.comparable and not problem.shares_arms:  # it takes decisions as independent
        evidence.append(Split(problem))
    for metric in (None, *problem.metrics):
        evidence += outcome_evidence(problem, metric)
    evidence += [Covariate(problem, field) for field in problem.covariates]
    if problem.has_had_holdout:
        evidence.append(Agreement(problem))
    return evidence if problem.unlisted is None else [*evidence, Candidates(problem)]


def outcome_evidence(problem: Problem, metric: Metric | None = None) -> list[Evidence]:
    """What is kept of the reward, or of a metric."""
    outcomes = Outcomes(problem, metric)
    evidence = [outcomes, Lateness(problem, metric), *unit_evidence(problem, metric)]
    if not outcomes.problem.binary:
        evidence.append(Amounts(problem, metric))
    if metric and problem.control is not None and problem.comparable:
        evidence.append(AgainstControl(problem, metric))
    if problem.has_had_holdout:
        evidence.append(Holdout(problem, metric))
    return evidence


def build_report(
    experiment_id: str,
    policy: Policy,
    knowledge: Knowledge,
    *,
    expired: Array,
    confidence: float,
    tolerance: float | None,
    rng: Rng,
    given: Verdict | None = None,
    keep: Callable[[Verdict], Verdict] = lambda verdict: verdict,
    allocation: Allocation | None = None,
) -> Report:
    """`expired` (K,) counts the decisions that the ledger still holds open, although they have no
    reward and their window has closed. `tolerance` is in reward × value. `given` is the stored
    verdict, and `keep` stores and dates a new one. By default, `allocation` is what `knowledge`
    would serve."""
    problem = knowledge.problem
    if policy.serves_users and not is_personalised(policy, knowledge):
        restart_if_reversed(knowledge, own_confidence(problem.plan))
    records = ArmStatistics.of(knowledge, expired)
    allocation = allocation or Allocation.of(policy, knowledge, rng)
    today = records.of_today(knowledge)
    best = today.probability_best().tolist() if policy.serves_users else [None] * problem.size
    warnings = [*find_warnings(policy, knowledge), *check_comparison(knowledge, confidence)]
    warnings += [Caution(code=code, detail=text) for code, text in policy.cautions(knowledge)]
    warnings += [*price_warnings(policy, knowledge), *search_warnings(policy, knowledge)]
    catalogue = describe_catalogue(policy, knowledge)
    if isinstance(policy, Identification) and not policy.serves_users:
        verdict = judge_search(policy, knowledge)
    elif catalogue and policy.personalises(problem):
        verdict = judge_catalogue(catalogue, lift_finding(knowledge, confidence))
    elif is_personalised(policy, knowledge):
        verdict = judge_personalised(knowledge, confidence)
    else:
        verdict = judge_arms(
            policy, knowledge, records, allocation.expected, confidence, tolerance, given
        )
        warnings += find_disagreement(policy, knowledge, allocation.planned, best, confidence)
        if isinstance(policy, Identification):
            verdict = reconcile(verdict, policy, knowledge)
    verdict = heed_guardrails(
        note_retrial(keep(verdict), policy, knowledge, confidence), knowledge, confidence
    )

    return Report(
        **_results(knowledge, records, allocation.served, best, confidence, tolerance),
        experiment_id=experiment_id,
        verdict=verdict,
        answer=identified(policy, knowledge),
        warnings=warnings,
        plan=measure_progress(knowledge, verdict),
        position_weights=position_weights(knowledge),
        catalogue=catalogue,
        **policy.findings(knowledge),
    )


def report_on_part(
    whole: Report,
    policy: Policy,
    knowledge: Knowledge,
    expired: Array,
    confidence: float,
    tolerance: float | None,
) -> Report:
    """`whole`, with the results of `knowledge`, which holds the `report_evidence` of only some of
    the decisions. Allocations, warnings and the policy's findings stay those of today."""
    problem, records = knowledge.problem, ArmStatistics.of(knowledge, expired)
    today = {arm.id: arm.allocation for arm in whole.arms}
    shares = np.array([today.get(arm.id, 0) for arm in problem.arms])
    best = records.probability_best()
    if whole.verdict.reason == "contextual":
        verdict = judge_personalised(knowledge, confidence)
    else:
        issued = records.counts.tally.issued[0]
        served = divide(issued, issued.sum(), otherwise=1 / problem.size)
        verdict = judge_arms(policy, knowledge, records, served, confidence, tolerance)
    results = _results(knowledge, records, shares, best.tolist(), confidence, tolerance)
    verdict = heed_guardrails(verdict, knowledge, confidence)
    return Report(**dict(whole) | results | {"verdict": verdict, "plan": None})


def _results(
    knowledge: Knowledge,
    records: ArmStatistics,
    shares: Array,
    best: Sequence[float | None],
    confidence: float,
    tolerance: float | None,
) -> dict[str, Any]:
    """The fields of the report that owe nothing to the policy's own evidence."""
    problem = knowledge.problem
    traffic: list[dict[str, Any]] = records.traffic()
    for held in knowledge.caps.held_back():
        traffic[held.slot]["reward_sum"] += held.excess
    intervals = records.intervals(confidence, amounts=not knowledge[Usage].negative[0])
    gains = versus_control(knowledge, confidence)
    arms = [
        traffic[slot]
        | {
            "id": id,
            "active": problem.arms[slot].active,
            "interval": intervals[slot],
            "probability_best": best[slot],
            "allocation": shares[slot],
            "versus_control": None if best[slot] is None else gains[slot],
        }
        for id, slot in problem.slots.items()
    ]
    return {
        "decisions": round(records.counts.tally.issued.sum()),
        "units": count_units(knowledge),
        "scale": "rate" if is_rate(knowledge) else "amount",
        "arms": arms,
        "unlisted": None if problem.unlisted is None else traffic[problem.unlisted],
        "lift": measure_lift(knowledge, None, 1 - confidence),
        "lift_verdict": judge_holdout(knowledge, records, confidence, tolerance),
        "metrics": measure_metrics(knowledge, confidence),
        "moved": round(knowledge[Usage].moved[0].sum()),
        "capped": count_capped(knowledge),
        "covariate": reward_covariate(knowledge),
        "shadow": measure_shadow(knowledge),
    }
