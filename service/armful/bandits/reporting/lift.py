"""What the policy gained over the holdout."""

from armful.bandits.evidence.reports.holdout import Holdout
from armful.bandits.inference.lift import LiftComparison
from armful.bandits.knowledge import Knowledge
from armful.bandits.reporting.models.base import around
from armful.bandits.reporting.models.lift import Lift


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
    )
