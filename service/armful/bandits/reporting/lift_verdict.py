"""The verdict on the policy against its holdout, and the sentence that explains it."""

from functools import partial

import numpy as np

from armful.bandits.evidence.reports.holdout import Holdout
from armful.bandits.evidence.reports.settled import waits
from armful.bandits.inference.lift import LiftComparison
from armful.bandits.knowledge import Knowledge
from armful.bandits.reporting.models.lift import LiftVerdict
from armful.bandits.reporting.records import ArmStatistics
from armful.bandits.reporting.verdict import decisions_for, undiluted
from armful.bandits.reporting.wording import duration, margin_of, percent, quoted, roughly


def judge_holdout(
    knowledge: Knowledge, records: ArmStatistics, confidence: float, tolerance: float | None
) -> LiftVerdict | None:
    if knowledge.get(Holdout) is None:
        return None
    problem, comparison = knowledge.problem, LiftComparison.of(knowledge, confidence)
    margin = float(comparison.default_tolerance()[0]) if tolerance is None else tolerance
    visible = margin * undiluted(knowledge)
    verdict = partial(LiftVerdict, confidence=confidence, tolerance=margin or tolerance)
    holdout = "an even split" if problem.control is None else quoted(problem, problem.control)
    lift, sure = float(comparison.lift.value[0]), f"with {percent(confidence)} confidence"
    side = "ahead of" if lift > 0 else "behind"

    if comparison.differs()[0]:
        summary = (
            f"The policy earns {'more' if lift > 0 else 'less'} than {holdout}, {sure}: "
            f"it is about {margin_of(knowledge, abs(lift))} {side.removesuffix(' of')}."
        )
        return verdict(state="ahead" if lift > 0 else "behind", summary=summary)
    if comparison.level(visible)[0]:
        summary = (
            f"The policy and {holdout} are within {margin_of(knowledge, margin)} of each other, "
            f"{sure}, so learning has made no difference that matters."
        )
        return verdict(state="equivalent", summary=summary)
    if not comparison.lift.known[0]:
        return verdict(state="collecting", summary=_without_data(knowledge, holdout))

    standing = f"The policy is {side} {holdout} but that could be luck"
    if not lift:
        standing = f"The policy is level with {holdout} so far"
    outcomes = comparison.outcomes_needed(visible)[0]
    needed = roughly(decisions_for(outcomes, knowledge, records)) if np.isfinite(outcomes) else None
    if problem.pinned is not None:
        needed, outlook = None, "no verdict can come until you clear `pinned_arm`"
    elif needed is None:
        outlook = "it is too early to say how much more traffic a verdict needs"
    elif needed:
        outlook = f"a verdict needs roughly {needed:,} more decisions"
    else:
        outlook = "the decisions that have yet to settle may be enough for a verdict"
    return verdict(state="collecting", summary=f"{standing}; {outlook}.", decisions_needed=needed)


def _without_data(knowledge: Knowledge, holdout: str) -> str:
    summary = f"There are too few settled outcomes to compare the policy with {holdout}"
    ready = knowledge[Holdout].timeline.next_closing()
    if waits(knowledge.problem) and ready is not None and knowledge.ledger.pending().any():
        return f"{summary}; more will settle within {duration(ready - knowledge.now)}."
    return f"{summary}."
