"""Which values an experiment takes for its reward, and for its metrics. None names the reward."""

import math

from armful import limits
from armful.errors import Invalid
from armful.live.experiments.experiment import Experiment


def reward_value(
    experiment: Experiment, reward: float | None, observation: list[float] | None
) -> float:
    """The number that a report stands for. A measured row stands for its mean."""
    policy, rules = experiment.policy, experiment.definition.reward
    if policy.feedback == "row":
        if observation is None or len(observation) != policy.row_length:
            raise _refuse(f"Send `observation`, a list of {policy.row_length} numbers.")
        return math.fsum(observation) / len(observation)
    if observation is not None:
        raise _refuse("Only `cluster_rows` takes an `observation`. Send `reward`.")
    if reward is None and experiment.definition.locked:
        raise _refuse("This experiment is locked, so an outcome is never assumed. Send its value.")
    if rules.type == "binary" and reward not in (None, 0, 1):
        raise _refuse(
            f"This experiment's rewards are binary, so {reward:g} cannot be one. Send 0 or 1, or "
            'create an experiment with "reward": {"type": "real"} for amounts.'
        )
    if reward is None and rules.type == "real":
        raise _refuse("This experiment's rewards are amounts, so `reward` is required.")
    return 1.0 if reward is None else reward


def metric_value(experiment: Experiment, metric: str, value: float) -> float:
    if experiment.definition.metrics[metric].type == "binary" and value not in (0, 1):
        raise _refuse(
            f"The metric is binary, so {value:g} cannot be its value. Send 0 or 1, or add a "
            'metric with "type": "real" for amounts.'
        )
    return value


def event_value(experiment: Experiment, metric: str | None, value: float | None) -> float:
    """The number that an event stands for.

    With no value it is 1, which is a count. That is meant only if the owner has said how amounts
    add up. Otherwise the value was most likely forgotten.
    """
    is_amount = experiment.rules(metric).type == "real"
    if value is None and is_amount and experiment.is_defaulted(metric, "aggregate"):
        raise _refuse("It is an amount, so the event must give its `value`.")
    if metric is not None:
        return metric_value(experiment, metric, 1.0 if value is None else value)
    assumes_one = value is None and not experiment.definition.locked
    return reward_value(experiment, 1.0 if assumes_one else value, None)


def within_bounds(
    experiment: Experiment, amount: float, metric: str | None = None, name: str = ""
) -> float:
    rules, lowest = experiment.rules(metric), experiment.policy.lowest_reward
    setting = "reward" if metric is None else f"metrics.{metric}"
    name = name or ("The reward" if metric is None else "The value")
    if rules.min is not None and amount < rules.min:
        raise _refuse(f"{name}, {amount:g}, is below `{setting}.min`, {rules.min:g}.")
    if rules.max is not None and amount > rules.max:
        raise _refuse(
            f"{name}, {amount:g}, is above `{setting}.max`, {rules.max:g}. Cap it first, or set "
            f"`{setting}.cap` in place of a maximum."
        )
    if metric is None and lowest is not None and amount < lowest:
        raise _refuse(f"{name} is {amount:g}, but the policy's model starts at {lowest:g}.")
    if abs(amount) > limits.REWARD_MAGNITUDE:
        raise _refuse(f"{name} must be within ±{limits.REWARD_MAGNITUDE:g}.")
    return amount


def _refuse(detail: str) -> Invalid:
    return Invalid(detail, "invalid_reward")
