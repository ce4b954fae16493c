"""What each arm gained over the control."""

from dataclasses import replace
from math import isfinite

import numpy as np

from armful.bandits.evidence.reports.comparisons import Comparisons
from armful.bandits.evidence.reports.sides import LEAST_VALUE, Side
from armful.bandits.inference.difference import Difference, relative_bounds
from armful.bandits.inference.leader import against_all, reward_radius
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.reporting.models.base import around
from armful.bandits.reporting.models.comparisons import Gain
from armful.bandits.types import Array, divide


def versus_control(knowledge: Knowledge, confidence: float) -> dict[int, Gain]:
    """Each arm's gain over the control, by slot, with simultaneous intervals."""
    problem, comparisons = knowledge.problem, knowledge.get(Comparisons)
    if problem.control is None or comparisons is None:
        return {}
    control, alpha = np.array([problem.control]), (1 - confidence) / max(problem.arm_count - 1, 1)
    sides = comparisons.settled(knowledge.ledger)
    radius = reward_radius(knowledge, against_all(sides, control, problem), control, alpha)[0]
    return gains_over(problem, sides, problem.control, radius)


def gains_over(problem: Problem, sides: Side, base: int, radius: Array) -> dict[int, Gain]:
    """Each arm's gain over the arm `base` in the first run, by slot. `radius` is (K,)."""
    arms, other = sides.take(np.s_[0, :, base]), sides.take(np.s_[0, base])
    lead = Difference.between(arms, other, problem.binary)
    found = gains(replace(problem, control=base), arms, other, lead, radius)
    return {slot: gain for (slot,), gain in found.items()}


def gains(
    problem: Problem, arms: Side, control: Side, lead: Difference, radius: Array
) -> dict[tuple[int, ...], Gain]:
    """The comparisons that have data, by their index in the arrays. Its last part is the slot."""
    worth = control.sums.mean * control.value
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
