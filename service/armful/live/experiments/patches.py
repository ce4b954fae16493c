"""The changes that an owner may ask for, and the definition that each leads to."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StrictBool, ValidationError

from armful import limits
from armful.bandits.policies.registry import AnyPolicy
from armful.bandits.policies.thompson import Thompson
from armful.bandits.sample_plan import SamplePlan
from armful.bandits.types import Label, Model, Share
from armful.errors import Conflict, Invalid, NotFound
from armful.live.experiments.arms import ArmSpec, Factor
from armful.live.experiments.definition import Definition
from armful.live.experiments.fields import (
    Description,
    Features,
    Number,
    Overrides,
    Payload,
    PositionWeights,
    Seconds,
    Webhook,
)
from armful.live.experiments.rules import Blocks, MetricPatch, RewardPatch
from armful.validation import describe


class ExperimentPatch(Model):
    """Fields left out stay as they are. Null clears one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"pinned_arm": "blue"}]})

    description: Description | None = None
    policy: AnyPolicy = Thompson()
    """A new policy starts from all that the log holds."""
    reward: RewardPatch = RewardPatch()
    sticky: StrictBool = False
    sticky_seconds: Seconds | None = None
    control: Label | None = None
    holdout: Share = 0.0
    holdout_by: Literal["decision", "subject"] = "decision"
    pinned_arm: Label | None = None
    tolerance: Annotated[Number, Field(ge=0)] | None = None
    position_weights: PositionWeights | None = None
    metrics: Annotated[dict[Label, MetricPatch | None], Field(max_length=2 * limits.METRICS)] = (
        Field(default_factory=dict)
    )
    """Metrics left out stay as they are. Null removes one."""
    plan: SamplePlan | None = None
    traffic: Share = 1.0
    overrides: Overrides | None = None
    """Takes the place of all the overrides before."""
    blocks: Blocks | None = None
    locked: StrictBool = False
    webhook: Webhook | None = None
    archived: StrictBool = False


class ArmPatch(Model):
    """Fields left out stay as they are."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"active": False}]})

    active: StrictBool = True
    payload: Payload = None
    features: Features | None = None
    value: Number = 1.0
    price: Number | None = None
    """Only until the arm has been served, as is `factor`."""
    cost: Number = 0.0
    factor: Factor | None = None


def patched(definition: Definition, patch: ExperimentPatch) -> Definition:
    fields = _given(patch)
    if "reward" in fields:
        fields["reward"] = dict(definition.reward) | _given(patch.reward)
    if "metrics" in fields:
        metrics: dict[str, Any] = dict(definition.metrics)
        for name, change in patch.metrics.items():
            metrics[name] = change and dict(metrics.get(name, {})) | _given(change)
        fields["metrics"] = {name: rules for name, rules in metrics.items() if rules is not None}
    if "overrides" in fields:
        fields["overrides"] = patch.overrides or {}
    return redefined(definition, **fields)


def with_arm(definition: Definition, arm: ArmSpec) -> Definition:
    if any(other.id == arm.id for other in definition.arms):
        raise Conflict(f"The arm {arm.id!r} exists. Change it with PATCH.", "arm_exists")
    return redefined(definition, arms=[*definition.arms, arm])


def with_arm_patched(definition: Definition, arm_id: str, patch: ArmPatch) -> Definition:
    arms: list[Any] = list(definition.arms)
    index = next((at for at, arm in enumerate(arms) if arm.id == arm_id), None)
    if index is None:
        raise NotFound(f"{definition.id!r} has no arm {arm_id[:256]!r}.", "unknown_arm")
    derived = set() if arms[index].price is None and patch.price is None else {"value"}
    arms[index] = arms[index].model_dump(exclude=derived) | _given(patch)
    return redefined(definition, arms=arms)


def redefined(definition: Definition, **fields: Any) -> Definition:
    # A `sticky` that is off is left out, so that a new setting may imply it.
    document = {name: value for name, value in definition if name != "sticky" or value} | fields
    try:
        return Definition.model_validate(document)
    except ValidationError as error:
        raise Invalid(describe(error.errors(), document)) from None


def _given(patch: Model) -> dict[str, Any]:
    return {name: getattr(patch, name) for name in patch.model_fields_set}
