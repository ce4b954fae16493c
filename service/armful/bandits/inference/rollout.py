"""Whether the guardrails let a winner take all the traffic."""

from armful.bandits.inference.guardrails import compare_metrics
from armful.bandits.knowledge import Knowledge

SUSPECT = 0.7
"""Of the way to proof. Once an arm has all the traffic, nothing more is learned about its harm, so
a guardrail that is nearly proved must be settled first."""


def suspected(knowledge: Knowledge, slot: int, confidence: float) -> list[str]:
    """The guardrails on which this arm is proved worse than the control, or nearly so, in the
    first run."""
    metrics, found = knowledge.problem.metrics, []
    for tests in compare_metrics(knowledge, confidence, guardrails=True):
        gains, radii = tests.gain.value[0, :, slot], tests.gain.radius(tests.alpha)[0, :, slot]
        for index, gain, radius in zip(tests.indices, gains, radii, strict=True):
            if (-gain if metrics[index].higher_is_better else gain) > SUSPECT * radius:
                found.append(index)
    return [metrics[index].id for index in sorted(found)]
