"""Finds the guardrails that an arm breaks against the control, or the policy against its holdout.

A longer window leaves few decisions settled, and a proof that was just reached may slip back.
Neither speaks for whoever did the harm, so a known breach stands while the events still show it.
"""

import numpy as np

from armful.bandits.comparison.arms import AgainstControl
from armful.bandits.comparison.changes import shift
from armful.bandits.comparison.holdout import Holdout
from armful.bandits.comparison.overlap import Comparison
from armful.bandits.comparison.sequences import LINGERING
from armful.bandits.comparison.sides import Difference
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Metric, Problem
from armful.bandits.sample_plan import own_confidence
from armful.bandits.types import Array

SUSPECT = 0.7
"""An arm is suspected once its harm is this share of what would prove it. When it has all the
traffic nothing more is learned about that harm, so the question must be settled first."""
POLICY = -1
"""Stands for the policy among the slots that have breached a guardrail."""
BLOCKED_HOLDOUT = 0.9
"""The least share that is held out while the policy breaks a guardrail. The rest shows when the
harm has stopped."""


def metric_alpha(problem: Problem, metric: Metric, confidence: float, of_arms: bool) -> float:
    """The chance of error allowed to one comparison. The guardrails share one chance, and the other
    metrics another."""
    alike = sum(each.guardrail == metric.guardrail for each in problem.metrics)
    return (1 - confidence) / (alike * (max(problem.arm_count - 1, 1) if of_arms else 1))


def breaches(knowledge: Knowledge, confidence: float) -> Array:
    """(R, M, K): on which guardrails each arm is proved worse than the control."""
    problem = knowledge.problem
    worse = np.zeros((problem.runs, len(problem.metrics), problem.size), bool)
    for at, metric in enumerate(problem.metrics):
        if metric.guardrail and (comparison := knowledge.get(AgainstControl, metric)):
            alpha = metric_alpha(problem, metric, confidence, of_arms=True)
            is_known = np.isin(np.arange(problem.size), metric.breached)
            worse[:, at] = _is_harmful(knowledge, comparison, alpha, is_known) & problem.listed
    return worse


def policy_breaches(knowledge: Knowledge, confidence: float) -> Array:
    """(R, M): on which guardrails the policy is proved worse than its holdout.

    A policy changes, as when the candidate that did the harm is no longer sent. So if the harm has
    clearly lessened, the decisions since then must show it too.
    """
    problem = knowledge.problem
    worse = np.zeros((problem.runs, len(problem.metrics)), bool)
    for at, metric in enumerate(problem.metrics):
        if not (metric.guardrail and (holdout := knowledge.get(Holdout, metric))):
            continue
        alpha = metric_alpha(problem, metric, confidence, of_arms=False)
        is_known = POLICY in metric.breached
        worse[:, at] = _is_harmful(knowledge, holdout, alpha, np.array(is_known))
        if worse[:, at].any() and not problem.shares_arms:
            earlier, later = (sides.difference() for sides in holdout.divided(knowledge))
            mended = shift(earlier, later, alpha) * (1 if metric.higher_is_better else -1)
            lately = _harm(metric, later, alpha)[np.arange(problem.runs), mended.argmax(axis=1)]
            worse[:, at] &= (mended.max(axis=1) <= 0) | (lately > (LINGERING if is_known else 1))
    return worse


def suspected(knowledge: Knowledge, slot: int, confidence: float) -> list[str]:
    """The guardrails on which this arm looks nearly proved worse than the control, in the first
    run. Open decisions count, as a guardrail's window may be far longer than the reward's."""
    problem, found = knowledge.problem, []
    for metric in problem.metrics:
        if metric.guardrail and (comparison := knowledge.get(AgainstControl, metric)):
            gain = comparison.read(knowledge, so_far=True).difference()
            harm = _harm(metric, gain, metric_alpha(problem, metric, confidence, of_arms=True))
            found += [metric.id] * bool(harm[0, slot] > SUSPECT)
    return found


def harmful_arms(knowledge: Knowledge) -> Array:
    """(K,): the arms that break a guardrail in the first run."""
    return np.asarray(breaches(knowledge, own_confidence(knowledge.problem.plan))[0].any(axis=0))


def blocked_by(knowledge: Knowledge, slot: int, confidence: float) -> list[str]:
    """The guardrails that this arm, or the `POLICY`, is proved to break in the first run."""
    if slot == POLICY:
        worse = policy_breaches(knowledge, confidence)[0]
    else:
        worse = breaches(knowledge, confidence)[0, :, slot]
    return [knowledge.problem.metrics[at].id for at in np.flatnonzero(worse)]


def _is_harmful(
    knowledge: Knowledge, comparison: Comparison, alpha: float, is_known: Array
) -> Array:
    """Whether the harm is proved. Where it `is_known` from before, it need only linger."""
    assert comparison.metric is not None
    worse = _harm(comparison.metric, comparison.read(knowledge).difference(), alpha) > 1
    if is_known.any():
        so_far = comparison.read(knowledge, so_far=True).difference()
        worse |= is_known & (_harm(comparison.metric, so_far, alpha) > LINGERING)
    return worse


def _harm(metric: Metric, gain: Difference, alpha: float) -> Array:
    """How much worse the first side is, where 1 is just enough for proof."""
    return np.asarray(gain.value * (-1 if metric.higher_is_better else 1) / gain.radius(alpha))
