"""Where arms stand on a line of prices: at their own price, or at their factor in a catalogue."""

import numpy as np

from armful.bandits.problem import Problem
from armful.bandits.types import Array


def rungs(problem: Problem) -> Array:
    """(K,), NaN for a slot that has neither."""
    if problem.is_catalogue:
        return np.array([arm.factor for arm in problem.arms], float)
    return problem.positions


def todays_rung(problem: Problem) -> float | None:
    """The control's. In a catalogue without one, today's price is the item's own."""
    if problem.control is None:
        return 1.0 if problem.is_catalogue else None
    control = problem.arms[problem.control]
    return control.factor or control.position
