"""Signs of the mistakes that callers commonly make."""

from collections.abc import Iterator

import numpy as np

from armful.bandits.evidence.reports.lateness import FEWEST_LATE, Lateness
from armful.bandits.evidence.reports.periods import Periods
from armful.bandits.evidence.reports.usage import Recent, Usage
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.reporting.models.report import Caution
from armful.bandits.reporting.wording import counted, duration, quoted

SILENT_DECISIONS = 100
MISSED_REWARDS = 20
"""So many are all missing by chance about once in 500 million times."""
LATE_SHARE = 0.1
FEWEST_SUCCESSES = 10
MOVED_SHARE = 0.01
NO_HOLDOUT_SHARE = 0.5
DROPPED_SHOWN = 10


def find_warnings(policy: Policy, knowledge: Knowledge) -> Iterator[Caution]:
    """Finds the warnings that apply now. Each clears once its cause has stopped."""
    yield from _about_rewards(policy, knowledge)
    yield from _about_calls(policy, knowledge)
    yield from _about_the_design(policy, knowledge)


def _about_rewards(policy: Policy, knowledge: Knowledge) -> Iterator[Caution]:
    problem, usage = knowledge.problem, knowledge[Usage]
    # Imported rows say nothing of how callers behave, and would hide what does.
    decisions, rewarded, total = knowledge[Periods].served.sums[0].sum(axis=(0, 2)).tolist()

    if decisions >= SILENT_DECISIONS and not rewarded and not usage.late[0]:
        yield Caution(
            code="no_rewards",
            detail=f"None of {decisions:,.0f} decisions has had a reward. Check that each outcome "
            "is sent to `POST /reward` with its `decision_id`.",
        )
    if unrewarded := _since_rewards_stopped(knowledge):
        yield Caution(
            code="rewards_stopped",
            detail=f"Rewards used to arrive, but the latest {unrewarded:,.0f} decisions have had "
            "none. Check that outcomes are still being sent to `POST /reward`.",
        )
    if detail := " ".join(_late_outcomes(knowledge)):
        yield Caution(code="late_rewards", detail=detail)
    all_successes = problem.binary and decisions > rewarded == total >= FEWEST_SUCCESSES
    if all_successes and not problem.silence_is_zero:
        cure = "Send a reward of 0 for each failure too"
        if policy.serves_users:
            cure += ', or start an experiment with `reward.missing` set to "zero"'
        yield Caution(
            code="only_successes",
            detail=f"All {rewarded:,.0f} rewards are 1, and decisions without a reward are "
            f"ignored, so every arm looks perfect. {cure}.",
        )


def _late_outcomes(knowledge: Knowledge) -> Iterator[str]:
    problem, recent = knowledge.problem, knowledge[Usage].recent_late
    cure = "Send them sooner, or lengthen `{}.window_seconds`, which makes them count."
    if recent.count >= FEWEST_LATE and recent.share >= LATE_SHARE:
        yield (
            f"{_of_the_latest(recent, 'reward')} came after the window of "
            f"{problem.window:,.10g} seconds and were not counted. {cure.format('reward')}"
        )
    for metric in problem.metrics:
        if missed := knowledge[Lateness, metric].missed():
            yield (
                f"{missed[0]:,.0f} of {missed[1]:,.0f} outcomes of `{metric.id}` came after its "
                f"window of {metric.window:,.10g} seconds and were not counted. "
                f"{cure.format(f'metrics.{metric.id}')}"
            )


def _about_calls(policy: Policy, knowledge: Knowledge) -> Iterator[Caution]:
    problem, usage = knowledge.problem, knowledge[Usage]
    # A comparison reads the context too: for its breakdown, its covariates or its strata.
    is_used = policy.contextual or policy.compares or problem.strata or problem.covariates
    if usage.recent_context.count and usage.gets_context and not is_used:
        yield Caution(
            code="context_ignored",
            detail=f"{_of_the_latest(usage.recent_context)} came with a `context`, which the "
            f"policy `{policy.name}` does not use. It is kept in the log, so the policy "
            "`auto` would start from all of it.",
        )
    if dropped := policy.dropped_features(knowledge):
        more = len(dropped) - DROPPED_SHOWN
        named = "; ".join(dropped[:DROPPED_SHOWN]) + (f"; and {more:,} more" if more > 0 else "")
        yield Caution(
            code="features_dropped",
            detail=f"The policy `{policy.name}` is not learning from some of what it is sent: "
            f"{named}. Leave out what does not matter.",
        )
    if usage.recent_values.count and not policy.weighs_values:
        yield Caution(
            code="values_ignored",
            detail=f"{_of_the_latest(usage.recent_values)} came with a `value`, which the policy "
            f"`{policy.name}` does not weigh. Use `thompson`, or put the amount in the reward.",
        )
    if problem.sticky and usage.recent_no_subject.count and not problem.shares_arms:
        yield Caution(
            code="no_subject",
            detail=f"{_of_the_latest(usage.recent_no_subject)} had no `subject`, although the "
            "experiment is sticky. Each such call is drawn afresh, so one person may see several "
            "arms and count several times. Send `subject` with every call.",
        )
    if ahead := max(knowledge.misdated[1] - knowledge.now, 0):
        yield Caution(
            code="clock_skew",
            detail=f"Some decisions are dated up to {duration(ahead)} in the future, and count as "
            "made when that was noticed. Check the clock of every server.",
        )


def _about_the_design(policy: Policy, knowledge: Knowledge) -> Iterator[Caution]:
    problem, usage = knowledge.problem, knowledge[Usage]
    moved = usage.moved.sum()
    if moved >= max(MOVED_SHARE * knowledge.ledger.tally().issued.sum(), 1):
        causes = "a pin, a retired arm or `candidates`"
        if problem.is_catalogue:
            causes = "a change of an item's list price or limits, or of the arms on offer"
        yield Caution(
            code="subjects_moved",
            detail=f"{counted(moved, 'decision')} went to subjects who also saw another arm: "
            f"on a second device before an alias, or through {causes}. "
            "Each counts once, under the arm that was drawn first. That is fair, but makes the "
            "arms look more alike than they are.",
        )
    if problem.holdout and problem.control is not None:
        control, outside = quoted(problem, problem.control), usage.recent_no_holdout
        cause = None
        if not problem.active[problem.control]:
            cause = f"The control, {control}, is retired. Until it is active again, nobody is"
        elif outside.share >= NO_HOLDOUT_SHARE:
            cause = f"{_of_the_latest(outside)} lacked {control} in `candidates`. Those are not"
        if cause:
            detail = f"{cause} held out, and the lift covers only the other decisions."
            yield Caution(code="holdout_paused", detail=detail)


def _of_the_latest(recent: Recent, noun: str = "decision") -> str:
    if recent.length == 1:
        return f"The latest {noun}"
    return f"{recent.count:,} of the latest {recent.length:,} {noun}s"


def _since_rewards_stopped(knowledge: Knowledge) -> float:
    """How many decisions follow the last rewarded period, or 0 if that could be chance or delay."""
    series = knowledge[Periods].served
    issued, observed, _ = series.sums[0].sum(axis=2).T
    if not observed.any():
        return 0
    silent = np.arange(len(issued)) > np.flatnonzero(observed)[-1]
    closed = series.starts + series.width + knowledge.problem.window <= knowledge.now
    missed = issued[silent & closed].sum() * observed.sum() / max(issued[~silent].sum(), 1)
    return float(issued[silent].sum()) if missed >= MISSED_REWARDS else 0
