"""Field types that several requests share."""

import math
from typing import Annotated, Any

import orjson
from pydantic import (
    AfterValidator,
    Field,
    HttpUrl,
    SerializeAsAny,
    StrictBool,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)

from armful import limits
from armful.bandits.features.fields import MAX_TEXT
from armful.bandits.features.storable import storable
from armful.bandits.types import NO_NUL, Label, Text

EXPERIMENT_ID = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"
STORED = "stored"
"""As the context of a validation: this was accepted once, perhaps under wider limits."""

FIRST_FIT = Field(union_mode="left_to_right")
"""For a union of types that share no value. Pydantic would try them all, to find the best fit."""

ExperimentId = Annotated[str, StringConstraints(pattern=EXPERIMENT_ID)]
Description = Annotated[
    str, StringConstraints(max_length=limits.DESCRIPTION_CHARACTERS, pattern=NO_NUL)
]
Seconds = Annotated[float, Field(ge=0.001, le=limits.DURATION_SECONDS)]
Delay = Annotated[float, Field(ge=0, le=limits.DURATION_SECONDS)]
Overrides = Annotated[dict[Label, Label], Field(max_length=limits.OVERRIDES)]
PositionWeights = Annotated[
    list[Annotated[float, Field(ge=1e-6, le=1e6)]],
    Field(min_length=1, max_length=limits.SLATE_POSITIONS),
]


def _web_address(url: str) -> str:
    try:
        TypeAdapter(HttpUrl).validate_python(url)
    except ValidationError:
        raise ValueError("must be a full URL that starts with http:// or https://") from None
    return url


Webhook = Annotated[
    str,
    StringConstraints(max_length=limits.URL_CHARACTERS, pattern=r"^[^\x00-\x20]*$"),
    AfterValidator(_web_address),
]


def _number(magnitude: float) -> Any:
    return Field(strict=True, allow_inf_nan=False, ge=-magnitude, le=magnitude)


Number = Annotated[float, _number(limits.REWARD_MAGNITUDE)]
_Feature = Annotated[float, _number(limits.CONTEXT_MAGNITUDE)]
_Vector = Annotated[list[_Feature], Field(min_length=1, max_length=limits.FEATURES)]
_Words = Annotated[str, StringConstraints(max_length=MAX_TEXT, pattern=NO_NUL)]
_Flat = dict[Text, Annotated[_Feature | _Words | StrictBool, FIRST_FIT] | None]
"""The usual case, which pydantic checks fastest. Its integers are logged as floats."""


def _any_object(features: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if type(features) is dict and len(features) > limits.FEATURES:
        return storable(features)
    try:
        return validate(features)
    except ValidationError as error:
        if not isinstance(features, dict):
            raise
        refusal = error
    try:
        return storable(features)
    except ValueError:
        if any(each["type"] == "finite_number" for each in refusal.errors(include_input=False)):
            raise refusal from None  # it names the field
        raise


Features = Annotated[
    _Flat | _Vector,
    FIRST_FIT,
    WrapValidator(_any_object, json_schema_input_type=dict[str, Any] | _Vector),
    SerializeAsAny(),
    WithJsonSchema(TypeAdapter(dict[str, Any] | _Vector).json_schema(), mode="serialization"),
]
"""A context, or the features of an arm: any JSON object, made fit for the log, or a vector."""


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
