"""What the policy gained over the holdout, the verdicts on that, and what shadow traffic shows."""

from functools import partial

import numpy as np

from armful.bandits.comparison.guardrails import POLICY, blocked_by
from armful.bandits.comparison.holdout import Agreement, Holdout, LiftComparison
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Metric, Problem
from armful.bandits.reporting.models import around
from armful.bandits.reporting.models.comparisons import Against, Lift, LiftVerdict, Shadow, Verdict
from armful.bandits.reporting.outcomes import gains
from armful.bandits.reporting.records import ArmStatistics
from armful.bandits.reporting.verdict import awaited, decisions_for, undiluted
from armful.bandits.reporting.wording import (
    RAMP_UP,
    counted,
    duration,
    gap_text,
    outlook,
    quoted,
    scope,
    side_of,
    sure,
    unit_of,
    unproved,
    within,
    worse_on,
)

STRAY_CALLS = 0.01
"""Calls with a baseline, or without one, are not worth a mention below this share."""
MANY_VISITS = 2.0
"""From this design effect on, more decisions for the same subjects are of little help."""


def measure_lift(knowledge: Knowledge, metric: Metric | None, alpha: float) -> Lift | None:
    if (holdout := knowledge.get(Holdout, metric)) is None:
        return None
    sides = holdout.read(knowledge)
    [gain] = gains(sides, sides.difference().radius(alpha))
    if gain is None:
        return None
    base = float((sides.other.sums.mean * sides.other.value)[0])
    lift = Lift(
        **dict(gain),
        policy_mean=base + gain.value,
        holdout_mean=base,
        against=_against(knowledge.problem, holdout.baseline_share or 0.0),
    )
    if not holdout.problem.is_mean:
        if knowledge.problem.first_holdout is not None:  # with one share, the weights agree
            sides = holdout.read_per_decision(knowledge)
        mean, served = sides.difference(), float(holdout.served[0])
        lift.total = float(mean.value[0]) * served
        lift.total_interval = around(lift.total, float(mean.radius(alpha)[0]) * served)
    return lift


def measured_against(knowledge: Knowledge) -> str:
    """What the holdout is given, as a sentence names it."""
    holdout, shadow = knowledge.get(Holdout), knowledge.get(Agreement)
    share = None if holdout is None else holdout.baseline_share
    if share is None and shadow is not None and shadow.decisions[0] > 0:
        share = float(shadow.with_baseline[0] / shadow.decisions[0])
    return _holdout_name(knowledge.problem, share or 0.0)


def _holdout_name(problem: Problem, baseline_share: float) -> str:
    otherwise = "an even split" if problem.control is None else quoted(problem, problem.control)
    names = {
        "baseline": "your baseline",
        "mixed": f"your baseline (or {otherwise}, where none was sent)",
    }
    return names.get(_against(problem, baseline_share), otherwise)


def _against(problem: Problem, baseline_share: float) -> Against:
    if baseline_share > STRAY_CALLS:
        return "baseline" if baseline_share >= 1 - STRAY_CALLS else "mixed"
    return "even_split" if problem.control is None else "control"


def judge_holdout(
    knowledge: Knowledge, records: ArmStatistics, confidence: float, tolerance: float | None
) -> LiftVerdict | None:
    if knowledge.get(Holdout) is None:
        return None
    verdict = _judge_lift(knowledge, records, confidence, tolerance)
    if broken := blocked_by(knowledge, POLICY, confidence):
        verdict.blocked_by = broken
        verdict.summary += f" But {policy_harm(knowledge, broken)}, so it is blocked."
    return verdict


def policy_harm(knowledge: Knowledge, broken: list[str]) -> str:
    return f"the policy is {worse_on(measured_against(knowledge), broken)}"


def _judge_lift(
    knowledge: Knowledge, records: ArmStatistics, confidence: float, tolerance: float | None
) -> LiftVerdict:
    problem, comparison = knowledge.problem, LiftComparison.of_today(knowledge, confidence)
    alpha = 1 - confidence
    lift, served, margin = comparison.lift, comparison.served, tolerance
    if margin is None:  # as between arms, with the policy's side in the leader's place
        margin = float(served.sums.default_tolerance(served.value)[0])
    visible, gain = margin * undiluted(knowledge), float(lift.value[0])
    verdict = partial(LiftVerdict, confidence=confidence, tolerance=margin or tolerance)
    holdout, extent = measured_against(knowledge), scope(problem, comparison.since[0])

    if lift.is_proved(alpha)[0]:
        state = "ahead" if gain > 0 else "behind"
        summary = (
            f"The policy earns {'more' if gain > 0 else 'less'} than {holdout}, "
            f"{sure(confidence)}: it is about {gap_text(knowledge, abs(gain))} {state}{extent}."
        )
        return verdict(state=state, summary=summary)
    if lift.is_within(visible, alpha)[0]:
        finding = within(knowledge, f"The policy and {holdout}", margin, confidence)
        summary = f"{finding}, so learning has made no difference that matters{extent}."
        return verdict(state="equivalent", summary=summary)
    if not lift.known[0]:
        return verdict(state="collecting", summary=_without_data(knowledge, holdout))

    standing = unproved(f"The policy is {side_of(gain)} {holdout}")
    if not gain:
        standing = f"The policy is level with {holdout} so far"
    if cure := _cure(knowledge):
        summary = f"{standing}{extent}; no verdict can come until you {cure}."
        return verdict(state="collecting", summary=summary)
    pace = np.asarray(problem.holdout * (1 - problem.holdout))
    outcomes = lift.outcomes_needed(visible, alpha, pace)[0]
    needed = decisions_for(outcomes, knowledge, records)
    summary = f"{standing}{extent}; {outlook(knowledge, needed)}"
    effect = 1 if served.design_effect is None else served.design_effect[0]
    if needed and problem.holdout_by_subject and effect >= MANY_VISITS:
        summary += ", for new subjects"
    return verdict(state="collecting", summary=f"{summary}.", decisions_needed=needed)


def judge_personalised(knowledge: Knowledge, confidence: float) -> Verdict:
    """The verdict of a personalised experiment, where no one arm should win."""
    finding = lift_finding(knowledge, confidence)
    summary = f"The best arm depends on the context, so none is named; {finding}."
    return Verdict(state="inconclusive", reason="contextual", summary=summary)


def lift_finding(knowledge: Knowledge, confidence: float) -> str:
    """What the holdout has shown, as the clause that ends a verdict which names no arm."""
    if not knowledge.problem.holdout:
        return "an experiment with a `holdout` would measure what the policy gains"
    if broken := blocked_by(knowledge, POLICY, confidence):
        return f"{policy_harm(knowledge, broken)}, so it is blocked"
    comparison = LiftComparison.of_today(knowledge, confidence)
    holdout, extent = measured_against(knowledge), scope(knowledge.problem, comparison.since[0])
    if not comparison.lift.known[0]:
        return f"too few decisions have settled to compare the policy with {holdout}"
    if not comparison.lift.is_proved(1 - confidence)[0]:
        return f"the policy has not yet been shown to earn more than {holdout}{extent}"
    gain = comparison.lift.value[0]
    lead = f"{gap_text(knowledge, abs(gain))} {side_of(gain)} {holdout}"
    return f"the policy is {lead}, {sure(confidence)}{extent}"


def _without_data(knowledge: Knowledge, holdout: str) -> str:
    problem = knowledge.problem
    if problem.holdout == 1 and not knowledge[Holdout].has_compared:
        return (
            "In shadow mode nobody gets the policy's own choice, so it cannot be compared with "
            f"{holdout}: {RAMP_UP}."
        )
    lacking = "settled outcomes"
    if problem.holdout_by_subject or problem.shares_arms:
        lacking = f"{unit_of(problem, 'subject')}s with {lacking}"
    summary = f"There are too few {lacking} to compare the policy with {holdout}"
    if len(ends := knowledge[Holdout].withheld.times):
        wait = duration(ends[0] - knowledge.now)
        return f"{summary}. Budgets are compared by whole periods, and this one ends in {wait}."
    ready, delivery = awaited(knowledge, knowledge[Holdout])
    if delivery:
        return f"{summary}. {delivery}"
    if ready is not None and knowledge.ledger.pending().any():
        return f"{summary}; more will settle within {duration(ready - knowledge.now)}."
    cure = _cure(knowledge)
    return f"{summary}; no more will come until you {cure}." if cure else f"{summary}."


def _cure(knowledge: Knowledge) -> str | None:
    """What to do, if new decisions add nothing to the comparison."""
    problem = knowledge.problem
    if problem.pinned is not None:
        return "clear `pinned_arm`"
    if problem.holdout == 1:
        return RAMP_UP
    return None if problem.holdout else "set a `holdout` again"


def measure_shadow(knowledge: Knowledge) -> Shadow | None:
    record, active = knowledge.get(Agreement), knowledge.problem.holdout == 1
    if record is None or not (active or record.decisions[0] > 0):
        return None
    agreement = recent = None
    if record.compared[0] > 0:
        agreement = min(max(float(record.agreed[0] / record.compared[0]), 0.0), 1.0)
        recent = float(record.recent.mean()) if len(record.recent) else agreement
    return Shadow(
        active=active,
        decisions=round(record.decisions[0]),
        agreement=agreement,
        recent_agreement=recent,
        summary=_shadow_summary(knowledge, record, agreement, recent),
    )


def _shadow_summary(
    knowledge: Knowledge, record: Agreement, agreement: float | None, recent: float | None
) -> str:
    decisions, active = float(record.decisions[0]), knowledge.problem.holdout == 1
    if not decisions:
        return (
            "Shadow mode is on, with no decisions yet. Send your own choice as `baseline`: "
            "everyone will get it, while the policy learns from the outcomes."
        )
    shadow = counted(decisions, "shadow decision")
    if agreement is None or recent is None:
        found = f"With no `baseline` and no `control`, the {shadow} got an even split."
        limits = "The policy learns from that, but none of its own choices is shown"
    else:
        name = _holdout_name(knowledge.problem, float(record.with_baseline[0]) / decisions)
        found = f"The policy would have agreed with {name} on {agreement:.0%} of {shadow}"
        is_longer = record.compared[0] > len(record.recent) > 0
        found += (
            f", and on {recent:.0%} of the latest {len(record.recent):,}." if is_longer else "."
        )
        limits = (
            f"That shows how much would change, and the policy learns what the choices of {name} "
            "earn. No other choice is shown, and each arm's mean reflects who was given it"
        )
    if not active:
        return f"{found} They taught the policy, and count for nothing in the lift."
    return (
        f"{found} {limits}, so shadow traffic cannot prove the policy better or worse. "
        f"To find out, {RAMP_UP}."
    )
