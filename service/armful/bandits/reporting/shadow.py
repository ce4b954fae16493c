"""What shadow traffic has shown."""

from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.reports.holdout import Holdout
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.reporting.models.lift import Shadow


def holdout_evidence(problem: Problem) -> list[Evidence]:
    return [Holdout(problem)] if problem.holdout or problem.first_holdout is not None else []


def measure_shadow(knowledge: Knowledge) -> Shadow | None:
    return None
