"""Each metric's result, and the guardrails."""

from armful.bandits.knowledge import Knowledge
from armful.bandits.reporting.models.comparisons import MetricReport


def measure_metrics(knowledge: Knowledge, confidence: float) -> list[MetricReport]:
    return []


def blocked_by(knowledge: Knowledge, slot: int, confidence: float) -> list[str]:
    """The guardrails on which this arm is proved worse than the control."""
    return []
