"""The changes that an owner may ask for."""

from typing import Annotated

from pydantic import ConfigDict, Field, StrictBool

from armful.bandits.policies.registry import AnyPolicy
from armful.bandits.policies.thompson import Thompson
from armful.bandits.types import Label, Model
from armful.live.experiments.fields import (
    Description,
    Number,
    Payload,
)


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
