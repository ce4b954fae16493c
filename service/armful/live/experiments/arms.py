"""An arm as its owner describes it."""

import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, RootModel, StrictBool, model_validator

from armful import limits
from armful.bandits.types import Label, Model
from armful.live.experiments.fields import Features, Number, Payload

Factor = Annotated[Number, Field(gt=0, le=1_000)]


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
    factor: Factor | None = None
    """In place of `price`: multiplies the price of the `item` that each call sends."""
    prior: Prior | None = None
    budget: Label | None = None
    """The id of the budget that pays for it. Once that is spent, the arm is not served."""

    @model_validator(mode="after")
    def _value_follows_price(self) -> Self:
        if self.factor is not None and (self.price is not None or self.cost or self.value != 1):
            raise ValueError("with a `factor`, the price and the cost come from each call's `item`")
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
