"""The settings whose default depends on the rest of the experiment.

A stored definition spells out every setting, so it behaves the same under any later release. Those
that its owner left out are remembered by their paths, as in `reward.window_seconds`, and are worked
out again at each edit. A setting that the owner gave is never touched.
"""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from armful.bandits.calendar import DAY
from armful.live.experiments.definition import Definition
from armful.live.experiments.rules import OutcomeRules

OF_AN_OUTCOME = ("aggregate", "window_seconds", "cap")


def path_of(metric: str | None, setting: str) -> str:
    """The path of a metric's setting, or with None the reward's."""
    return f"reward.{setting}" if metric is None else f"metrics.{metric}.{setting}"


def left_out(definition: Definition) -> set[str]:
    """The paths of those that a new definition does not give."""
    paths = {"sticky"} - definition.model_fields_set
    paths |= left_out_of_policy(definition.policy) | left_out_of(None, definition.reward)
    return paths.union(*(left_out_of(name, rules) for name, rules in definition.metrics.items()))


def left_out_of(metric: str | None, rules: BaseModel) -> set[str]:
    return {path_of(metric, name) for name in OF_AN_OUTCOME if name not in rules.model_fields_set}


def left_out_of_policy(policy: BaseModel) -> set[str]:
    is_open = "min_margin" in type(policy).model_fields.keys() - policy.model_fields_set
    return {"policy.min_margin"} if is_open else set()


def filled_in(definition: Definition, paths: Iterable[str]) -> Definition:
    """`definition`, with the default of each of these settings.

    Stickiness and sums are only ever turned on, since the log may already rest on them.
    """
    paths, policy = set(paths), definition.policy
    is_personal = policy.name == "pricing" or definition.assign_by == "group"
    sticky = definition.sticky or ("sticky" in paths and is_personal)
    if "policy.min_margin" in paths:
        has_costs = any(arm.cost or arm.factor is not None for arm in definition.arms)
        policy = policy.model_copy(update={"min_margin": 0.0 if has_costs else None})

    def outcome(metric: str | None, rules: OutcomeRules, comes_again: bool) -> Any:
        changes: dict[str, Any] = {}
        adds_up = rules.type == "real" and rules.missing == "zero" and comes_again
        if adds_up and policy.serves_users and path_of(metric, "aggregate") in paths:
            changes["aggregate"] = "sum"
        if path_of(metric, "window_seconds") in paths:
            # The reward's own may have grown, and a window that opens late needs a day to run.
            window = reward.window_seconds
            changes["window_seconds"] = (
                window if window > rules.after_seconds else rules.after_seconds + DAY
            )
        return rules.model_copy(update=changes)

    # A subject keeps one decision for long, an event goes to their latest, and an item sells all
    # day, so each may bring a second order.
    reward = definition.reward
    reward = outcome(None, reward, bool(sticky or reward.metric or definition.lists_prices()))
    metrics = {name: outcome(name, rules, True) for name, rules in definition.metrics.items()}
    fields = {"sticky": sticky, "policy": policy, "reward": reward, "metrics": metrics}
    return definition.model_copy(update=fields)
