"""Signs of the mistakes that callers commonly make."""

from collections.abc import Iterator

import numpy as np

from armful.bandits.evidence.periods import Periods
from armful.bandits.evidence.usage import Usage
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.policies.identification.clustering import Clustering
from armful.bandits.reporting.models import Caution
from armful.bandits.reporting.wording import amount

SILENT_DECISIONS = 100
MISSED_REWARDS = 20
"""So many are all missing by chance about once in 500 million times."""
FEWEST_LATE = 5
LATE_SHARE = 0.1
FEWEST_SUCCESSES = 10


def find_warnings(policy: Policy, knowledge: Knowledge) -> Iterator[Caution]:
    problem, usage = knowledge.problem, knowledge[Usage]
    # Imported rows say nothing of how callers behave, and would hide what does.
    decisions, rewarded, total = knowledge[Periods].served.sums[0].sum(axis=(0, 2)).tolist()
    late, with_context = usage.late[0], usage.with_context[0]

    if decisions >= SILENT_DECISIONS and not rewarded and not late:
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
    if late >= max(FEWEST_LATE, LATE_SHARE * (late + rewarded)):
        yield Caution(
            code="late_rewards",
            detail=f"{late:,.0f} rewards came after the window of {problem.window:,.10g} seconds "
            f"and were not counted, while {rewarded:,.0f} came in time. Send rewards sooner, or "
            "start an experiment with a longer `reward.window_seconds`.",
        )
    all_successes = problem.binary and decisions > rewarded == total >= FEWEST_SUCCESSES
    if all_successes and not problem.silence_is_zero:
        cure = "Send a reward of 0 for each failure too"
        if policy.feedback == "reward":
            cure += ', or start an experiment with `reward.missing` set to "zero"'
        yield Caution(
            code="only_successes",
            detail=f"All {rewarded:,.0f} rewards are 1, and decisions without a reward are "
            f"ignored, so every arm looks perfect. {cure}.",
        )
    if with_context > 0 and not policy.contextual:
        yield Caution(
            code="context_ignored",
            detail=f"{with_context:,.0f} decisions came with a `context`, which the policy "
            f"`{policy.name}` does not use. It is kept in the log, so a contextual policy such "
            "as `linucb` would start from all of it.",
        )
    if isinstance(policy, Clustering) and (noise := policy.excess_noise(knowledge)):
        yield Caution(
            code="sigma_too_low",
            detail=f"Repeated measurements vary by about {amount(noise)}, which is more than "
            "`sigma`, so the groups may be wrong. Raise `sigma`, or leave it out.",
        )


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
