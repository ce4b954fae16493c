"""An experiment as its owner describes it, and the changes that they may ask for."""

import math
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, RootModel, StrictBool, model_validator

from armful import limits
from armful.bandits.policies.registry import AnyPolicy
from armful.bandits.policies.thompson import Thompson
from armful.bandits.types import Label, Model
from armful.live.experiments.fields import (
    Description,
    ExperimentId,
    Features,
    Number,
    Payload,
    Seconds,
)


class Prior(Model):
    mean: Number
    """The reward that you expect."""
    weight: Annotated[Number, Field(gt=0)]
    """How many decisions' worth of evidence that is."""


class ArmSpec(Model):
    id: Label
    active: StrictBool = True
    """A retired arm is not served. It keeps its history and its rewards in flight."""
    payload: Payload = None
    """Any JSON, returned with each decision for this arm."""
    features: Features | None = None
    """What `auto` or a `shared` model knows the arm by: any JSON object, or a vector."""
    value: Number = 1.0
    """Multiplies the expected reward when arms are compared. With a price, `price - cost`."""
    price: Number | None = None
    cost: Number | None = None
    prior: Prior | None = None

    @model_validator(mode="after")
    def _value_follows_price(self) -> Self:
        if self.price is None:
            if self.cost:
                raise ValueError("`cost` needs a `price`; without one, set `value`")
            return self
        margin = self.price - (self.cost or 0)
        if "value" in self.model_fields_set and not math.isclose(self.value, margin):
            raise ValueError("the `value` of an arm with a price is `price - cost`; leave it out")
        if abs(margin) > limits.REWARD_MAGNITUDE:
            raise ValueError(f"`price - cost` must be within ±{limits.REWARD_MAGNITUDE:g}")
        vars(self).update(value=margin, cost=self.cost or 0.0)
        return self


def _expand_id(value: Any) -> Any:
    return value if isinstance(value, dict | ArmSpec) else {"id": value}


AnyArm = Annotated[ArmSpec, BeforeValidator(_expand_id, json_schema_input_type=ArmSpec | Label)]


class NewArm(RootModel[AnyArm]):
    """An id, or an arm in full."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"id": "yellow"}]})


class RewardRules(Model):
    type: Literal["binary", "real"] = "binary"
    """`binary` takes 0, 1, true and false. `real` takes any number."""
    min: Number | None = None
    max: Number | None = None
    window_seconds: Seconds = 86_400
    """How long after a decision a reward counts."""
    missing: Literal["zero", "ignore"] = "zero"
    """Whether silence means a reward of 0, or that nothing was observed."""
    aggregate: Literal["first", "last", "max", "sum"] = "first"
    """What counts when one decision gets several rewards."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.type == "binary" and (self.min not in (None, 0) or self.max not in (None, 1)):
            raise ValueError('`min` and `max` need `"type": "real"`')
        if self.type == "binary" and self.aggregate == "sum":
            raise ValueError('a sum is not binary; use `"type": "real"`, or `"aggregate": "max"`')
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("`min` must be below `max`")
        return self


class Definition(Model):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"id": "banner", "arms": ["red", "green", "blue"]}]}
    )

    id: ExperimentId
    description: Description | None = None
    arms: Annotated[list[AnyArm], Field(max_length=limits.ARMS)] = Field(default_factory=list)
    """Required, unless the policy is `auto`, `continuous` or a `shared` model."""
    policy: AnyPolicy = Thompson()
    reward: RewardRules = RewardRules()
    sticky: StrictBool = False
    """A subject gets the same decision again, and counts once."""
    sticky_seconds: Seconds | None = None
    """For how long. By default, for ever."""
    control: Label | None = None
    """The baseline arm."""
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of traffic kept on the control, or on an even split, to measure lift."""
    pinned_arm: Label | None = None
    """Serve only this arm: to pause, or to ship the winner."""
    tolerance: Annotated[Number, Field(ge=0)] | None = None
    """Arms closer than this, in reward × value, are `equivalent`."""

    @model_validator(mode="after")
    def _fill_in_what_is_implied(self) -> Self:
        if self.sticky_seconds and not self.sticky:
            if "sticky" in self.model_fields_set:
                raise ValueError('`sticky_seconds` needs `"sticky": true`')
            vars(self)["sticky"] = True
        if not self.policy.serves_users:
            # A duel or a measurement that never comes back says nothing.
            implied = {"missing": "ignore"} | ({"type": "real"} if self.policy.row_length else {})
            given = self.reward.model_dump(exclude_unset=True)
            vars(self)["reward"] = RewardRules.model_validate(implied | given)
        return self

    @model_validator(mode="after")
    def _arms_fit(self) -> Self:
        if self.policy.points is not None and self.arms:
            raise ValueError(
                f"the policy `{self.policy.name}` makes its own arms; leave `arms` out"
            )
        if not self.arms and self.policy.points is None and not self.policy.scores_features:
            raise ValueError('`arms` must list at least one arm, as in ["red", "blue"]')
        counts = Counter(arm.id for arm in self.arms)
        if repeated := [id for id, count in counts.items() if count > 1]:
            raise ValueError(f"`arms` lists {repeated[0]!r} more than once")
        for field, id in (("control", self.control), ("pinned_arm", self.pinned_arm)):
            if id is not None and id not in counts and self.policy.points is None:
                raise ValueError(f"`{field}` is {id!r}, which is not one of `arms`")
        for arm in self.arms:
            if arm.id == self.pinned_arm and not arm.active:
                raise ValueError(f"{arm.id!r} cannot be both pinned and retired")
            if arm.prior and self.reward.type == "binary" and not 0 <= arm.prior.mean <= 1:
                raise ValueError(f"the prior mean of {arm.id!r} must be a rate from 0 to 1")
        return self


class ExperimentPatch(Model):
    """Fields left out stay as they are. Null clears one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"pinned_arm": "blue"}]})

    description: Description | None = None
    policy: AnyPolicy = Thompson()
    """A new policy starts from all that the log holds."""
    pinned_arm: Label | None = None
    tolerance: Annotated[Number, Field(ge=0)] | None = None


class ArmPatch(Model):
    """Fields left out stay as they are."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"active": False}]})

    active: StrictBool = True
    payload: Payload = None
    value: Number = 1.0
    cost: Number = 0.0
