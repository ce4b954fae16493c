"""What was gained: by the policy over the holdout, and by each arm over the control."""

import numpy as np

from armful.bandits.evidence.reports.comparisons import Comparisons
from armful.bandits.evidence.reports.holdout import Holdout
from armful.bandits.inference.leader import against_all
from armful.bandits.inference.lift import LiftComparison
from armful.bandits.knowledge import Knowledge
from armful.bandits.reporting.models import Estimate, Lift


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
        interval=_around(value, lift.radius(1 - confidence)[0]),
        policy_mean=base + value,
        holdout_mean=base,
        relative=value / base if base > 1e-100 else None,
    )


def versus_control(knowledge: Knowledge, confidence: float) -> dict[int, Estimate]:
    """Each arm's gain over the control, by slot, with simultaneous intervals."""
    problem, comparisons = knowledge.problem, knowledge.get(Comparisons)
    if problem.control is None or comparisons is None:
        return {}
    sums = comparisons.settled(knowledge.ledger)
    behind = against_all(sums, np.full(problem.runs, problem.control), problem)
    radius = behind.radius((1 - confidence) / max(problem.arm_count - 1, 1))[0]
    return {
        slot: Estimate(value=gain, interval=_around(gain, radius[slot]))
        for slot, gain in enumerate((0 - behind.value[0]).tolist())
        if slot not in (problem.control, problem.unlisted) and behind.information[0, slot] > 0
    }


def _around(value: float, radius: float) -> list[float] | None:
    return [value - radius, value + radius] if np.isfinite(radius) else None
