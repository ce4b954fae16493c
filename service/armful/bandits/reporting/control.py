"""What each arm gained over the control."""

import numpy as np

from armful.bandits.evidence.reports.comparisons import Comparisons
from armful.bandits.inference.leader import against_all
from armful.bandits.knowledge import Knowledge
from armful.bandits.reporting.models.base import around
from armful.bandits.reporting.models.comparisons import Gain


def versus_control(knowledge: Knowledge, confidence: float) -> dict[int, Gain]:
    """Each arm's gain over the control, by slot, with simultaneous intervals."""
    problem, comparisons = knowledge.problem, knowledge.get(Comparisons)
    if problem.control is None or comparisons is None:
        return {}
    sums = comparisons.settled(knowledge.ledger)
    behind = against_all(sums, np.full(problem.runs, problem.control), problem)
    radius = behind.radius((1 - confidence) / max(problem.arm_count - 1, 1))[0]
    return {
        slot: Gain(value=gain, interval=around(gain, radius[slot]))
        for slot, gain in enumerate((0 - behind.value[0]).tolist())
        if slot not in (problem.control, problem.unlisted) and behind.information[0, slot] > 0
    }
