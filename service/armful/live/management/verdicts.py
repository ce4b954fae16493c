"""Keeps what has been proved: a verdict, a change in the order of the arms, and any harm.

They are stored with the definition, so they outlast restarts, rebuilds and retention, and every
replica acts on the same ones. Each stands until the evidence contradicts it.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from armful.bandits.comparison.changes import last_reversal
from armful.bandits.comparison.guardrails import POLICY, breaches, policy_breaches
from armful.bandits.comparison.settling import known_lag
from armful.bandits.knowledge import Knowledge
from armful.bandits.reporting.models.comparisons import Verdict
from armful.bandits.sample_plan import own_confidence
from armful.errors import Unavailable
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.setup import Setup, SetupChange
from armful.live.experiments.soundness import grounds_changed, needs_relearning
from armful.live.runtime.clock import SECOND

Edit = Callable[[int, SetupChange], Experiment]


def is_official(experiment: Experiment, confidence: float, tolerance: float | None) -> bool:
    """Whether a report is on the experiment's own terms. Only such a verdict is stored."""
    own_tolerance = tolerance in (None, experiment.definition.tolerance)
    return own_tolerance and confidence == own_confidence(experiment.definition.plan)


def given(
    experiment: Experiment, knowledge: Knowledge, confidence: float, tolerance: float | None
) -> Verdict | None:
    """The stored verdict, if it stands for a report on these terms."""
    stands = not _is_in_doubt(experiment.setup, knowledge)
    stored = experiment.setup.verdict
    if stored and stands and is_official(experiment, confidence, tolerance):
        return stored.model_copy(deep=True)
    return None


def keep(
    edit: Edit, experiment: Experiment, knowledge: Knowledge, now: int, verdict: Verdict
) -> Verdict:
    """Stores `verdict` and the other findings if they are news, and returns it with its time."""
    setup, stored = experiment.setup, experiment.setup.verdict
    # A verdict with no time has just been proved, where one that merely stands has its own.
    is_recounted = setup.verdict_recounted and verdict.decided_at is not None
    has_old_grounds = _is_in_doubt(setup, knowledge) or (
        setup.verdict_recounted and not is_recounted
    )
    if _same(stored, verdict) and not has_old_grounds:
        kept = stored
    elif verdict.is_final:
        moment = stored.decided_at if stored and _same(stored, verdict) else None
        moment = moment or datetime.fromtimestamp(now / SECOND, UTC)
        kept = verdict.model_copy(update={"decided_at": moment})
    else:  # a plan's result outlives the verdict that it led to
        kept = verdict if verdict.estimate else None
    since = float(last_reversal(knowledge)[0])
    findings = {
        "verdict": kept,
        "verdict_in_doubt": False,
        "verdict_recounted": is_recounted,
        "verdict_lag": setup.verdict_lag
        if kept is stored or not kept
        else float(known_lag(knowledge)[0]),
        "compared_since": since if np.isfinite(since) else None,
        "breaches": _breaches(knowledge),
    }
    if (wanted := setup.model_copy(update=findings)) != setup:
        with suppress(Unavailable):  # the report is still right, and the next one tries again
            edited = edit(experiment.key, lambda held: wanted if held == setup else held)
            stored = edited.setup.verdict
    moment = stored.decided_at if stored and _same(stored, verdict) else None
    return verdict.model_copy(update={"decided_at": moment})


def _is_in_doubt(setup: Setup, knowledge: Knowledge) -> bool:
    """Events may prove to be delivered far later than the verdict waited for."""
    allowed = 2 * setup.verdict_lag + knowledge.problem.window / 8
    return setup.verdict_in_doubt or bool(known_lag(knowledge)[0] > allowed)


def carried_over(old: Experiment, new: Experiment, knowledge: Knowledge) -> Setup:
    """The setup of `new`, with what its edit leaves of the findings. `knowledge` is `old`'s."""
    setup, before, after = new.setup, old.definition, new.definition
    # Learning afresh may leave too little settled to prove the harm again, so it is noted first.
    known = _breaches(knowledge) if needs_relearning(old, new) else setup.breaches
    still = {
        name: slots
        for name, slots in known.items()
        if (rules := after.metrics.get(name)) and rules.guardrail
        if (rules.better, after.control) == (before.metrics[name].better, before.control)
    }
    kept = {"breaches": still, "first_values": _first_values(old, new, knowledge)}
    setup, changed = setup.model_copy(update=kept), grounds_changed(old, new)
    has_winner = setup.verdict is not None and setup.verdict.state == "winner"
    if has_winner and changed == {"window_seconds"} and new.window > old.window:
        return setup.model_copy(update={"verdict_recounted": True})
    return with_doubt(setup) if changed else setup


def with_doubt(setup: Setup) -> Setup:
    return setup.model_copy(update={"verdict_in_doubt": setup.verdict is not None})


def _first_values(old: Experiment, new: Experiment, knowledge: Knowledge) -> dict[int, float]:
    """Notes the values that the lift's clusters have used, so that a rebuild uses the same."""
    pairs = zip(old.problem.arms, new.problem.arms, knowledge.ledger.tally().hits[0], strict=False)
    changed = {
        slot: before.value
        for slot, (before, after, hits) in enumerate(pairs)
        if hits and before.value not in (0, after.value)
    }
    return changed | old.setup.first_values


def _breaches(knowledge: Knowledge) -> dict[str, list[int]]:
    problem, confidence = knowledge.problem, own_confidence(knowledge.problem.plan)
    arms, policy = breaches(knowledge, confidence)[0], policy_breaches(knowledge, confidence)[0]
    found = {
        metric.id: np.flatnonzero(arms[at]).tolist() + [POLICY] * bool(policy[at])
        for at, metric in enumerate(problem.metrics)
    }
    return {name: slots for name, slots in found.items() if slots}


def _same(stored: Verdict | None, verdict: Verdict) -> bool:
    return stored is not None and (stored.state, stored.arm) == (verdict.state, verdict.arm)
