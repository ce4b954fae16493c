"""Signs that a comparison cannot be taken at face value."""

from armful.bandits.knowledge import Knowledge
from armful.bandits.reporting.models.report import Caution


def check_comparison(knowledge: Knowledge, confidence: float) -> list[Caution]:
    return []
