"""Where and what was served: the positions of slates, and the candidates."""

from armful.bandits.evidence.base import Evidence
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem


def serving_evidence(problem: Problem) -> list[Evidence]:
    return []


def position_weights(knowledge: Knowledge) -> list[float] | None:
    return None
