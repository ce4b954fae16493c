"""Which rewards an experiment takes, and what several of them add up to."""

import math

from armful import limits
from armful.errors import Invalid
from armful.live.experiments.experiment import Experiment


def reward_value(
    experiment: Experiment, reward: float | None, observation: list[float] | None
) -> float:
    """The number that a report stands for. A measured row stands for its mean."""
    policy, rules = experiment.policy, experiment.definition.reward
    if policy.measures_rows:
        if observation is None or len(observation) != policy.row_length:
            raise _refuse(f"Send `observation`, a list of {policy.row_length} numbers.")
        return math.fsum(observation) / len(observation)
    if observation is not None:
        raise _refuse("Only `cluster_rows` takes an `observation`. Send `reward`.")
    if rules.type == "binary" and reward not in (None, 0, 1):
        raise _refuse(
            f"This experiment's rewards are binary, so {reward:g} cannot be one. Send 0 or 1, or "
            'create an experiment with "reward": {"type": "real"} for amounts.'
        )
    if reward is None and rules.type == "real":
        raise _refuse("This experiment's rewards are amounts, so `reward` is required.")
    return 1.0 if reward is None else reward


def combined(experiment: Experiment, before: float | None, value: float) -> float:
    """What counts once `value` has joined the reward that counted `before`."""
    aggregate = experiment.definition.reward.aggregate
    if before is None or aggregate == "last":
        return within_bounds(experiment, value)
    if aggregate == "max":
        return max(before, within_bounds(experiment, value))
    # Twelve digits of the terms, so that a refund cancels its purchase exactly.
    digits = 12 - math.floor(math.log10(max(abs(before), abs(value), 1e-290)))
    return within_bounds(experiment, round(before + value, digits), "The decision's total")


def within_bounds(experiment: Experiment, reward: float, name: str = "The reward") -> float:
    rules, policy = experiment.definition.reward, experiment.policy
    if rules.min is not None and reward < rules.min:
        raise _refuse(f"{name}, {reward:g}, is below `reward.min`, {rules.min:g}.")
    if rules.max is not None and reward > rules.max:
        raise _refuse(f"{name}, {reward:g}, is above `reward.max`, {rules.max:g}. Cap it first.")
    if policy.lowest_reward is not None and reward < policy.lowest_reward:
        raise _refuse(
            f"{name} is {reward:g}, but the policy's model starts at {policy.lowest_reward:g}."
        )
    if abs(reward) > limits.REWARD_MAGNITUDE:
        raise _refuse(f"{name} must be within ±{limits.REWARD_MAGNITUDE:g}.")
    return reward


def _refuse(detail: str) -> Invalid:
    return Invalid(detail, "invalid_reward")
