"""Evaluates one policy, and reads the result."""

from armful.offline.evaluation.evaluate import EvaluationRequest, evaluate
from tests.support.events import problem


def fixed(arm):
    return {"name": "fixed", "arm": arm}


def judge(rows, policy="uniform", world=None, **fields):
    request = EvaluationRequest(policies=[policy], **fields)
    return evaluate(world or problem(), rows, request).results[0]


def codes(result):
    return {warning.code for warning in result.warnings}


def estimates(result):
    return result.ips, result.snips, result.dr, result.replay


def holds(estimate, truth):
    """Within twice the 95% interval, which is four standard errors."""
    low, high = estimate.interval
    return abs(estimate.value - truth) <= high - low
