"""Field types that several requests share."""

import math
import re
from typing import Annotated, Any

import orjson
from pydantic import (
    AfterValidator,
    Field,
    StrictBool,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from armful import limits
from armful.bandits.types import NO_NUL, Text

EXPERIMENT_ID = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"
STORED = "stored"
"""As the context of a validation: this was accepted once, perhaps under wider limits."""
LARGEST_ID = 2.0**64
UNSTORABLE = re.compile("[\0\ud800-\udfff]")

ExperimentId = Annotated[str, StringConstraints(pattern=EXPERIMENT_ID)]
Description = Annotated[
    str, StringConstraints(max_length=limits.DESCRIPTION_CHARACTERS, pattern=NO_NUL)
]
Seconds = Annotated[float, Field(ge=0.001, le=limits.DURATION_SECONDS)]


def _number(magnitude: float) -> Any:
    return Field(strict=True, allow_inf_nan=False, ge=-magnitude, le=magnitude)


Number = Annotated[float, _number(limits.REWARD_MAGNITUDE)]
_Feature = Annotated[float, _number(limits.CONTEXT_MAGNITUDE)]
_Vector = Annotated[list[_Feature], Field(min_length=1, max_length=limits.FEATURES)]
Features = (
    Annotated[dict[Text, _Feature | Text | StrictBool | None], Field(max_length=limits.FEATURES)]
    | _Vector
)
"""Named numbers, categories and flags, or a vector."""


def _mended(value: Any) -> Any:
    if type(value) is float and limits.CONTEXT_MAGNITUDE < abs(value) <= LARGEST_ID:
        value = int(value)  # some languages hold every number as a float
    if type(value) is int and abs(value) > limits.CONTEXT_MAGNITUDE:
        value = str(value)  # an id, so a category
    if isinstance(value, str):
        return UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", value[: limits.TEXT_CHARACTERS])
    return value


def _mend_if_refused(features: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(features)
    except ValidationError:
        if not isinstance(features, dict) or len(features) > limits.FEATURES:
            raise
    return validate({_mended(name): _mended(value) for name, value in features.items()})


_AsSent = (
    Annotated[dict[str, float | str | bool | None], Field(max_length=limits.FEATURES)] | _Vector
)
Context = Annotated[Features, WrapValidator(_mend_if_refused, json_schema_input_type=_AsSent)]
"""Features that come with a call. A visitor may have written them, so they are made to fit."""


def _storable(payload: Any, info: ValidationInfo) -> Any:
    if info.context == STORED:
        return payload
    too_deep = f"at most {limits.PAYLOAD_DEPTH} levels of nesting"
    try:
        size = len(orjson.dumps(payload))
    except orjson.JSONEncodeError:
        raise ValueError(f"integers must fit in 64 bits, with {too_deep}") from None
    if size > limits.PAYLOAD_BYTES:
        raise ValueError(f"at most {limits.PAYLOAD_BYTES:,} bytes; store a reference instead")
    unseen = [(payload, 0)]
    while unseen:
        part, depth = unseen.pop()
        match part:
            case dict() | list() if depth == limits.PAYLOAD_DEPTH:
                raise ValueError(too_deep)
            case dict():
                unseen += [(item, depth + 1) for item in (*part, *part.values())]
            case list():
                unseen += [(item, depth + 1) for item in part]
            case float() if not math.isfinite(part):
                raise ValueError("numbers must be finite, not NaN or infinity")
            case str() if "\0" in part:
                raise ValueError("text must not contain the NUL character")
    return payload


Payload = Annotated[Any, AfterValidator(_storable)]
