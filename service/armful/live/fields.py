"""Field types that several requests share."""

import math
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, Field, StrictBool, StringConstraints

from armful import limits
from armful.bandits.types import NO_NUL, Text

EXPERIMENT_ID = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"

ExperimentId = Annotated[str, StringConstraints(pattern=EXPERIMENT_ID)]
Description = Annotated[
    str, StringConstraints(max_length=limits.DESCRIPTION_CHARACTERS, pattern=NO_NUL)
]
Seconds = Annotated[float, Field(ge=0.001, le=limits.DURATION_SECONDS)]


def _number(magnitude: float) -> Any:
    return Field(strict=True, allow_inf_nan=False, ge=-magnitude, le=magnitude)


Number = Annotated[float, _number(limits.REWARD_MAGNITUDE)]
_Feature = Annotated[float, _number(limits.CONTEXT_MAGNITUDE)]
Features = (
    Annotated[dict[Text, _Feature | Text | StrictBool | None], Field(max_length=limits.FEATURES)]
    | Annotated[list[_Feature], Field(min_length=1, max_length=limits.FEATURES)]
)
"""Named numbers, categories and flags, or a vector."""


def _storable(payload: Any) -> Any:
    try:
        size = len(orjson.dumps(payload))
    except orjson.JSONEncodeError:
        raise ValueError("an integer is too long, or the nesting too deep") from None
    if size > limits.PAYLOAD_BYTES:
        raise ValueError(f"at most {limits.PAYLOAD_BYTES:,} bytes; store a reference instead")
    unseen = [payload]
    while unseen:
        match unseen.pop():
            case dict() as named:
                unseen += [*named, *named.values()]
            case list() as items:
                unseen += items
            case float() as number if not math.isfinite(number):
                raise ValueError("numbers must be finite, not NaN or infinity")
            case str() as text if "\0" in text:
                raise ValueError("text must not contain the NUL character")
    return payload


Payload = Annotated[Any, AfterValidator(_storable)]
