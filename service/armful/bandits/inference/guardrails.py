"""Tests each arm against the control on every metric, and finds the guardrails that it breaks."""

from typing import NamedTuple

import numpy as np

from armful.bandits.evidence.reports.metric_comparisons import MetricComparisons
from armful.bandits.evidence.reports.sides import Side
from armful.bandits.inference.difference import Difference
from armful.bandits.knowledge import Knowledge
from armful.bandits.sample_plan import own_confidence
from armful.bandits.types import Array


class MetricTests(NamedTuple):
    """Some metrics of one type. Arrays are (R, metrics, K)."""

    indices: list[int]
    """Into `Problem.metrics`."""
    arms: Side
    control: Side
    gain: Difference
    alpha: float
    """The chance of error allowed to each comparison."""


def compare_metrics(knowledge: Knowledge, confidence: float, guardrails: bool) -> list[MetricTests]:
    """The guardrails, or else the other metrics. Either lot shares one chance of error."""
    problem, comparisons = knowledge.problem, knowledge.get(MetricComparisons)
    wanted = [at for at, metric in enumerate(problem.metrics) if metric.guardrail == guardrails]
    if comparisons is None or not wanted:
        return []
    alpha = (1 - confidence) / (len(wanted) * max(problem.arm_count - 1, 1))
    sides, tests = comparisons.settled(), []
    for binary in (True, False):
        if indices := [at for at in wanted if problem.metrics[at].binary == binary]:
            arms, control = (side.take(np.s_[:, indices]) for side in sides)
            gain = Difference.between(arms, control, binary)
            tests.append(MetricTests(indices, arms, control, gain, alpha))
    return tests


def breaches(knowledge: Knowledge, confidence: float) -> Array:
    """(R, M, K): on which guardrails each arm is proved worse than the control."""
    problem = knowledge.problem
    worse = np.zeros((problem.runs, len(problem.metrics), problem.size), bool)
    for tests in compare_metrics(knowledge, confidence, guardrails=True):
        harmful = [[-1 if problem.metrics[at].higher_is_better else 1] for at in tests.indices]
        worse[:, tests.indices] = tests.gain.value * harmful > tests.gain.radius(tests.alpha)
    return np.asarray(worse & problem.listed)


def harmful_arms(knowledge: Knowledge) -> Array | None:
    """(K,): the arms that break a guardrail in the first run, or None if there are none."""
    problem = knowledge.problem
    if not any(metric.guardrail for metric in problem.metrics):
        return None
    harmful: Array = breaches(knowledge, own_confidence(problem.plan))[0].any(axis=0)
    return harmful if harmful.any() else None


def blocked_by(knowledge: Knowledge, slot: int, confidence: float) -> list[str]:
    """The guardrails on which this arm is proved worse than the control, in the first run."""
    worse = breaches(knowledge, confidence)[0, :, slot]
    return [knowledge.problem.metrics[at].id for at in np.flatnonzero(worse)]
