"""The verdict on the arms, with or without a plan, and the sentence that explains it."""

import numpy as np

from armful import limits
from armful.bandits.calendar import DAY
from armful.bandits.comparison.arms import ArmPairs, pairs
from armful.bandits.comparison.changes import last_reversal
from armful.bandits.comparison.guardrails import blocked_by, harmful_arms
from armful.bandits.comparison.leader import LeaderComparison, Retrial
from armful.bandits.comparison.overlap import Comparison
from armful.bandits.comparison.planning import most_subjects
from armful.bandits.comparison.progress import Enrolment
from armful.bandits.comparison.settling import NIGHTLY, Outcomes, delivered_until, known_lag, waits
from armful.bandits.evidence.arms.ledger import FOREVER
from armful.bandits.evidence.reports.periods import Periods
from armful.bandits.evidence.reports.usage import Usage
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.reporting.models.comparisons import Lead, PlanProgress, Verdict
from armful.bandits.reporting.outcomes import ArmOutcomes, gains_over
from armful.bandits.reporting.records import ArmStatistics
from armful.bandits.reporting.wording import (
    decisions_per_unit,
    duration,
    gap_text,
    outlook,
    quoted,
    roughly,
    scope,
    sure,
    unproved,
    within,
    worse_on,
)
from armful.bandits.types import Array, divide

STARVED = 0.2
"""A rival with less than this part of an even share is worth a word of advice."""


def is_personalised(policy: Policy, knowledge: Knowledge) -> bool:
    """Whether the best arm may differ from one request to the next."""
    if policy.personalises(knowledge.problem):
        return True
    unlisted = knowledge.problem.unlisted
    if policy.learns_ids and unlisted is not None:
        has_others = knowledge.ledger.tally().issued[0, unlisted] > 0
        if has_others or not knowledge.problem.arm_count:
            return True
    return policy.contextual and (policy.needs_features or knowledge[Usage].gets_context)


def judge_arms(
    policy: Policy,
    knowledge: Knowledge,
    records: ArmStatistics,
    allocation: Array,
    confidence: float,
    tolerance: float | None,
    given: Verdict | None = None,
) -> Verdict:
    """A verdict that was `given` stands until its arm is retired, or later data contradict it."""
    problem = knowledge.problem
    if given and problem.active.sum() < 2 and _is_active(given, problem):
        return given  # retiring the losers is a way to ship
    if problem.active.sum() < 2:
        summary = "There is nothing to compare, because fewer than two arms are active."
        return Verdict(state="inconclusive", reason="too_few_arms", summary=summary)
    if knowledge.get(ArmPairs) is None:
        instead = "go by `probability_best` or let `top_two` find the best"
        if policy.points is not None:
            instead = "go by `best_point`"
        summary = (
            f"A verdict compares at most {limits.COMPARED_ARMS} arms and this experiment has "
            f"{problem.arm_count:,}, so {instead}."
        )
        return Verdict(state="inconclusive", reason="too_many_arms", summary=summary)

    comparison = _contest(knowledge, confidence, given)
    standing = given if given and _stands(given, comparison, knowledge) else None
    if standing and problem.plan:
        return standing
    if problem.plan and (given or np.isfinite(last_reversal(knowledge)[0])):
        comparison = comparison.open_ended()  # the plan has had its say
    margin = comparison.default_tolerance() if tolerance is None else np.array([tolerance])
    if not (comparison.rivals & (comparison.lead.information > 0)).any():
        verdict = _without_data(knowledge, allocation)
    else:
        concluded = _concluded(comparison, knowledge, margin, confidence)
        verdict = concluded or _collecting(comparison, knowledge, records, margin, allocation)
        verdict.leader = problem.arms[comparison.leader[0]].id
    verdict.confidence, verdict.tolerance = confidence, float(margin[0]) or tolerance
    if comparison.progress and verdict.is_final:
        verdict.estimate = _final_estimate(comparison, knowledge)
    elif given and not (problem.decided and problem.decided.is_recounted):
        verdict.estimate = given.estimate  # what a plan found stays on record
    is_news = verdict.state == "winner" or (
        standing and (standing.state, standing.arm) == (verdict.state, verdict.arm)
    )
    return standing if standing and not is_news else verdict


def _contest(knowledge: Knowledge, confidence: float, given: Verdict | None) -> LeaderComparison:
    """An arm that breaks a guardrail gets too little traffic to be beaten, and cannot be shipped.
    So it is no rival to the others, and takes part only if it has won."""
    problem, whole = knowledge.problem, LeaderComparison.of(knowledge, confidence)
    harmless = problem.active & ~harmful_arms(knowledge)
    named = problem.slots[given.arm] if given and given.arm else whole.winner()[0]
    if (
        (harmless == problem.active).all()
        or harmless.sum() < 2
        or (named >= 0 and not harmless[named])
    ):
        return whole
    return LeaderComparison.of(knowledge, confidence, harmless)


def _is_active(given: Verdict, problem: Problem) -> bool:
    return given.arm is None or bool(problem.active[problem.slots[given.arm]])


def _stands(given: Verdict, comparison: LeaderComparison, knowledge: Knowledge) -> bool:
    if given.arm is None:
        return given.reason == "plan_complete"
    return bool(comparison.upholds(knowledge, np.array([knowledge.problem.slots[given.arm]]))[0])


def note_retrial(
    verdict: Verdict, policy: Policy, knowledge: Knowledge, confidence: float
) -> Verdict:
    """`verdict`, saying so if its winner must prove itself again."""
    is_compared = not policy.searches  # a search has a proof of its own
    if verdict.state != "winner" or verdict.arm is None or not is_compared:
        return verdict
    settled = _contest(knowledge, confidence, verdict)
    winner = np.array([knowledge.problem.slots[verdict.arm]])
    retrial = Retrial.of(knowledge, settled, winner, confidence)
    if not (retrial.is_open[0] and settled.rivals.any()):
        return verdict
    cause = "A rival has caught up" if retrial.comparison is settled else "Rewards have fallen"
    summary = f"{verdict.summary} {cause} lately, so it has yet to prove that this still holds."
    return verdict.model_copy(update={"summary": summary})


def heed_guardrails(verdict: Verdict, knowledge: Knowledge, confidence: float) -> Verdict:
    """`verdict`, with the guardrails that its arm breaks."""
    problem = knowledge.problem
    if verdict.state == "collecting" and problem.control is not None:
        harmless = np.flatnonzero(problem.active & ~harmful_arms(knowledge))
        if len(harmless) == 1 < problem.active.sum():
            summary = (
                f"{quoted(problem, harmless[0])} is the only arm that breaks no guardrail, so no "
                "other can be shipped, whatever it earns."
            )
            change = {"summary": summary, "reason": "guardrails", "decisions_needed": None}
            return verdict.model_copy(update=change)
    if verdict.arm is None or problem.control is None:
        return verdict
    if not (broken := blocked_by(knowledge, problem.slots[verdict.arm], confidence)):
        return verdict
    record = "earns the most" if verdict.state == "winner" else "earns as much as any arm"
    summary = (
        f'"{verdict.arm}" {record}{scope(problem)}, but it is '
        f"{worse_on(quoted(problem, problem.control), broken)}, so it is held back."
    )
    return verdict.model_copy(update={"blocked_by": broken, "summary": summary})


def _concluded(
    comparison: LeaderComparison, knowledge: Knowledge, margin: Array, confidence: float
) -> Verdict | None:
    problem, leader = knowledge.problem, int(comparison.leader[0])
    name, extent = quoted(problem, leader), scope(problem, last_reversal(knowledge)[0])
    if comparison.winner()[0] >= 0:
        rivals = np.flatnonzero(comparison.rivals[0])
        closest = rivals[comparison.lead.value[0, rivals].argmin()]
        among = " that breaks no guardrail" * bool((comparison.among != problem.active).any())
        summary = (
            f"{name} is the best arm{among}, {sure(confidence)}: it is about "
            f"{gap_text(knowledge, comparison.lead.value[0, closest])} ahead of "
            f"{quoted(problem, closest)}{', the next best' if len(rivals) > 1 else ''}{extent}."
        )
        return Verdict(state="winner", arm=problem.arms[leader].id, summary=summary)
    if comparison.progress:
        is_over = comparison.progress.complete[0]
        return _without_a_winner(comparison, knowledge, confidence) if is_over else None
    level = comparison.level(margin * undiluted(knowledge))
    if ((level | comparison.beaten()) == comparison.rivals).all():
        tied = np.flatnonzero(level[0])
        others = quoted(problem, tied[0]) if len(tied) == 1 else f"{len(tied)} other arms"
        finding = within(knowledge, f"{name} and {others}", margin[0], confidence)
        summary = f"{finding}, so {name} is as good a choice as any{extent}."
        return Verdict(state="equivalent", arm=problem.arms[leader].id, summary=summary)
    return None


def _collecting(
    comparison: LeaderComparison,
    knowledge: Knowledge,
    records: ArmStatistics,
    margin: Array,
    allocation: Array,
) -> Verdict:
    problem, leader = knowledge.problem, int(comparison.leader[0])
    margin = margin * undiluted(knowledge)
    undecided = comparison.rivals[0] & ~(comparison.beaten() | comparison.level(margin))[0]
    standing = unproved(f"{quoted(problem, leader)} is ahead")
    if not comparison.lead.value[0, undecided].any():
        standing = "No arm is ahead of all the others"
    standing += scope(problem, last_reversal(knowledge)[0])
    undecided[leader] = True
    scarcest = int(np.where(undecided, allocation, np.inf).argmin())
    if not allocation[scarcest]:
        summary = (
            f"{standing}, and no verdict can come while {quoted(problem, scarcest)} gets no "
            f"traffic: {_cure(knowledge)}."
        )
        return Verdict(state="collecting", reason="no_overlap", summary=summary)
    if comparison.progress:
        return _under_way(standing, knowledge)

    outcomes = comparison.outcomes_needed(margin, allocation[None])[0]
    needed = decisions_for(outcomes, knowledge, records)
    summary = f"{standing}; {outlook(knowledge, needed)}"
    if needed and allocation[scarcest] < STARVED / problem.active.sum():
        summary += ", or far fewer with a higher `floor`"
    return Verdict(state="collecting", summary=f"{summary}.", decisions_needed=needed)


def undiluted(knowledge: Knowledge) -> float:
    """The share of a true difference that remains visible when subjects were shown other arms."""
    moved = divide(knowledge[Usage].moved[0], knowledge.ledger.tally().issued[0])
    return max(1 - float(np.sort(moved[knowledge.problem.active])[-2:].sum()), 0)


def decisions_for(outcomes: float, knowledge: Knowledge, records: ArmStatistics) -> int | None:
    """Roughly how many decisions to add to those that have yet to settle, to gain `outcomes`."""
    if not np.isfinite(outcomes):
        return None
    problem, tally = knowledge.problem, records.counts.tally
    if problem.shares_arms:  # the outcomes are units
        settled = knowledge.ledger.settled().n.sum() if waits(problem) else tally.issued.sum()
        return roughly(
            max(outcomes * decisions_per_unit(knowledge) + settled - tally.issued.sum(), 0)
        )
    if problem.is_mean:  # heavy users count as fewer outcomes, and the silent as none
        outcomes *= tally.issued.sum() / max(ArmOutcomes.of(knowledge, None).whole.n.sum(), 1)
    outcomes -= records.counts.heard.sum() + records.counts.in_flight.sum()
    outcomes += knowledge.ledger.settled().n.sum()
    if not problem.silence_is_zero:
        outcomes *= (tally.issued.sum() - records.pending.sum()) / max(tally.observed.sum(), 1)
    return roughly(max(outcomes, 0))


def _without_data(knowledge: Knowledge, allocation: Array) -> Verdict:
    problem = knowledge.problem
    if np.count_nonzero(allocation) < 2:
        summary = f"Arms cannot be compared while only one gets traffic: {_cure(knowledge)}."
        return Verdict(state="collecting", reason="no_overlap", summary=summary)
    ready, delivery = awaited(knowledge, knowledge[ArmPairs])
    unsettled = knowledge.ledger.pending().any() or not problem.first_is_final
    if ready is not None and (unsettled or delivery):
        summary = delivery or (
            "Decisions count towards a verdict once their reward window has closed, which for "
            f"the first of them will be within {duration(ready - knowledge.now)}."
        )
        return Verdict(state="collecting", reason="window_open", summary=summary, ready_at=ready)
    summary = "There are no outcomes to compare yet."
    if knowledge[Periods].imported.sums.any():
        summary = "There are no outcomes to compare yet, since imported rows cannot prove a winner."
    return Verdict(state="collecting", reason="no_data", summary=summary)


def awaited(knowledge: Knowledge, comparison: Comparison) -> tuple[float | None, str | None]:
    """The time by which more decisions will have settled, and a sentence if they are waiting for
    events to be delivered."""
    lag, sentence = known_lag(knowledge), None
    if np.isfinite(delivered_until(knowledge)):
        sentence = (
            f"Events are delivered up to {duration(lag[0])} after they happen, so a decision "
            "counts that long after its reward window has closed."
        )
        if (silent_since := knowledge[Outcomes].silent_since(lag)[0]).min() < FOREVER:
            lag = lag + NIGHTLY
            sentence = (
                f"Rewards for {quoted(knowledge.problem, silent_since.argmin())} are missing while "
                "others arrive. They may be on their way in a nightly upload, so the comparison "
                "waits about a day longer for them."
            )
    return comparison.timeline.next_closing(comparison.settled_before(knowledge), lag[0]), sentence


def _cure(knowledge: Knowledge) -> str:
    pinned = knowledge.problem.pinned is not None
    return "clear `pinned_arm`" if pinned else "give the policy a `floor` above 0"


def _final_estimate(comparison: LeaderComparison, knowledge: Knowledge) -> Lead | None:
    """The contest between the leader and the rival that it is least sure to beat."""
    problem, leader = knowledge.problem, int(comparison.leader[0])
    surplus = np.where(comparison.rivals, comparison.lead.value - comparison.radius, np.inf)
    rival = int(surplus[0].argmin())
    arm, against = (rival, leader) if leader == problem.control else (leader, rival)
    radius = np.full((1, problem.size), comparison.radius[0, rival])
    gain = gains_over(problem, pairs(knowledge), against, radius)[arm]
    if gain is None:
        return None
    return Lead(arm=problem.arms[arm].id, against=problem.arms[against].id, **dict(gain))


def _without_a_winner(
    comparison: LeaderComparison, knowledge: Knowledge, confidence: float
) -> Verdict:
    summary = "The plan is complete, and no arm was proved to be the best"
    estimate = _final_estimate(comparison, knowledge)
    if estimate and estimate.interval:
        behind, ahead = (gap_text(knowledge, abs(end)) for end in estimate.interval)
        summary += (
            f': "{estimate.arm}" is between {behind} behind "{estimate.against}" and {ahead} '
            f"ahead of it, {sure(confidence)}"
        )
    summary += f"{scope(knowledge.problem)}."
    return Verdict(state="inconclusive", reason="plan_complete", summary=summary)


def _under_way(standing: str, knowledge: Knowledge) -> Verdict:
    progress = measure_progress(knowledge, None)
    assert progress is not None
    needed = max(progress.subjects - progress.enrolled, 0)
    rest = f"the plan is {progress.progress:.0%} done, and takes up to {needed:,} more subjects"
    if not needed and progress.settled < progress.enrolled:
        rest = "the plan ends when the outcomes that are still open have settled"
    elif not needed:  # a split that the owner chose may be uneven
        rest = f"the plan is {progress.progress:.0%} done, and an uneven split is slowing it"
    return Verdict(state="collecting", summary=f"{standing}; {rest}.", decisions_needed=needed)


def measure_progress(knowledge: Knowledge, verdict: Verdict | None) -> PlanProgress | None:
    problem, plan = knowledge.problem, knowledge.problem.plan
    if plan is None:
        return None
    comparison = LeaderComparison.of(knowledge, plan.confidence)
    assert comparison.progress is not None
    subjects = most_subjects(plan, problem.arm_count, lean=1.0)
    enrolled, settled = knowledge[Enrolment].enrolled()[0], comparison.progress.settled[0]
    open_contests = comparison.progress.fraction[comparison.rivals & ~comparison.beaten()]
    share = max(open_contests.min(initial=1.0), settled / (plan.subjects or np.inf))
    complete, days = bool(verdict and verdict.is_final), None
    if plan.daily_subjects:
        days = max(subjects - enrolled, 0) / plan.daily_subjects
        days = 0.0 if complete else days + waits(problem) * problem.window / DAY
    return PlanProgress(
        subjects=subjects,
        enrolled=round(enrolled),
        settled=round(settled),
        progress=1.0 if complete else min(share, 1.0) * (problem.active.sum() > 1),
        complete=complete,
        days_left=days,
    )
