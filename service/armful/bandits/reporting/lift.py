"""What the policy gained over the holdout."""

from armful.bandits.evidence.reports.agreement import Agreement
from armful.bandits.evidence.reports.holdout import Holdout
from armful.bandits.inference.lift import LiftComparison
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.reporting.models.base import around
from armful.bandits.reporting.models.lift import Against, Lift
from armful.bandits.reporting.wording import quoted

STRAY_CALLS = 0.01
"""Calls with a baseline, or without one, are not worth a mention below this share."""


def measure_lift(knowledge: Knowledge, confidence: float) -> Lift | None:
    if knowledge.get(Holdout) is None:
        return None
    comparison = LiftComparison.of(knowledge, confidence)
    lift, held = comparison.lift, comparison.held
    if not lift.information[0]:
        return None
    value, base = float(lift.value[0]), float((held.sums.mean * held.value)[0])
    return Lift(
        value=value,
        interval=around(value, lift.radius(1 - confidence)[0]),
        policy_mean=base + value,
        holdout_mean=base,
        relative=value / base if base > 1e-100 else None,
        against=_against(knowledge.problem, knowledge[Holdout].baseline_share or 0.0),
    )


def measured_against(knowledge: Knowledge) -> str:
    """What the holdout is given, as a sentence names it."""
    holdout, shadow = knowledge.get(Holdout), knowledge.get(Agreement)
    share = None if holdout is None else holdout.baseline_share
    if share is None and shadow is not None and shadow.decisions[0] > 0:
        share = float(shadow.with_baseline[0] / shadow.decisions[0])
    return holdout_name(knowledge.problem, share or 0.0)


def holdout_name(problem: Problem, baseline_share: float) -> str:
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
