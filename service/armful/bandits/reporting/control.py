"""What each arm gained over the control."""

from math import isfinite

import numpy as np

from armful.bandits.evidence.reports.comparisons import Comparisons
from armful.bandits.evidence.reports.sides import LEAST_VALUE, Side
from armful.bandits.inference.difference import Difference, relative_bounds
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.reporting.models.base import around
from armful.bandits.reporting.models.comparisons import Gain
from armful.bandits.types import divide


def versus_control(knowledge: Knowledge, confidence: float) -> dict[int, Gain]:
    """Each arm's gain over the control, by slot, with simultaneous intervals."""
    problem, comparisons = knowledge.problem, knowledge.get(Comparisons)
    if problem.control is None or comparisons is None:
        return {}
    sides = comparisons.settled(knowledge.ledger)
    arms, control = (
        sides.take(at) for at in np.s_[(0, ..., problem.control), (0, problem.control)]
    )
    alpha = (1 - confidence) / max(problem.arm_count - 1, 1)
    found = gains(problem, arms, control, Difference.between(arms, control, problem.binary), alpha)
    return {slot: gain for (slot,), gain in found.items()}


def gains(
    problem: Problem, arms: Side, control: Side, lead: Difference, alpha: float
) -> dict[tuple[int, ...], Gain]:
    """The comparisons that have data, by their index in the arrays. Its last part is the slot."""
    radius, worth = lead.radius(alpha), control.sums.mean * control.value
    relative = divide(lead.value, worth * (worth > LEAST_VALUE), np.nan)
    bounds = relative_bounds(lead, arms, control, radius)
    shown = (lead.information > 0) & problem.listed & (np.arange(problem.size) != problem.control)
    numbers = np.stack([lead.value + 0.0, radius, relative, *bounds], axis=-1)[shown].tolist()
    return {
        tuple(index): Gain(
            value=value,
            interval=around(value, reach),
            relative=share if isfinite(share) else None,
            relative_interval=[low, high] if isfinite(low + high) else None,
        )
        for index, (value, reach, share, low, high) in zip(
            np.argwhere(shown).tolist(), numbers, strict=True
        )
    }
