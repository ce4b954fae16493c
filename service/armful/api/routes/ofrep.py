"""OpenFeature's remote evaluation protocol, for server-side providers. A flag is an experiment."""

import hashlib
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, ClassVar, Literal

from fastapi import Path, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from armful import limits
from armful.api.problems import OFREP_FLAGS
from armful.api.routing import Call, make_router, reply
from armful.api.schemas import ResponseBody
from armful.bandits.features.storable import UNSTORABLE
from armful.bandits.pricing.policy import Pricing
from armful.errors import Invalid
from armful.live.serving.requests import ChooseRequest
from armful.validation import describe

router = make_router("OpenFeature")


class FlagRequest(BaseModel, use_attribute_docstrings=True):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"context": {"targetingKey": "user-7", "country": "FR"}}]}
    )

    context: dict[str, Any] = Field(default_factory=dict)
    """`targetingKey` is the subject. The other attributes are the context, and one that is
    named `group` is the group too."""

    has_context: ClassVar[bool] = True


class Flag(ResponseBody):
    key: str
    value: Any
    """The arm's payload. Without one its point, its quote under an `ending`, or else its id."""
    reason: Literal["SPLIT"]
    variant: str
    """The arm's id."""
    metadata: dict[str, str | float | bool]
    """Holds `decision_id`, for the reward."""


class FlagFailure(ResponseBody):
    key: str
    errorCode: str
    errorDetails: str


NO_CONTEXT = FlagRequest()


@router.post(
    OFREP_FLAGS + "{key}",
    response_model=Flag,
    responses={400: {"model": FlagFailure}, 404: {"model": FlagFailure}},
)
async def evaluate_flag(
    key: Annotated[str, Path(examples=["banner"])], call: Call, body: FlagRequest = NO_CONTEXT
) -> Response:
    """Choose, in OpenFeature's terms."""
    [decision] = await call.service.traffic.choose(key, [_as_choose(body.context)])
    loaded = call.service.cache.get(key)
    policy = loaded.experiment.policy if loaded else None
    # Under an ending, an arm's id no longer says what the customer must be charged.
    is_rounded = isinstance(policy, Pricing) and policy.ending is not None
    own = decision.get("price" if is_rounded else "point", decision["arm"])
    return reply(
        {
            "key": key,
            "value": own if decision["payload"] is None else decision["payload"],
            "reason": "SPLIT",
            "variant": decision["arm"],
            "metadata": {name: item for name, item in decision.items() if name != "payload"},
        }
    )


def _as_choose(attributes: dict[str, Any]) -> ChooseRequest:
    context = dict(attributes)
    names = {"subject": _subject(context.pop("targetingKey", None))}
    if type(context.get("group")) in (str, int):
        names["group"] = _subject(str(context["group"]))
    with suppress(ValidationError):
        return ChooseRequest(**names, context=context or None)
    # One OpenFeature context serves all of an application's flags, so one that is too deep or
    # too large loses its lists and objects, and is not refused.
    plain = (item for item in context.items() if not isinstance(item[1], dict | list))
    document = names | {"context": dict(islice(plain, limits.FEATURES)) or None}
    try:
        return ChooseRequest.model_validate(document)
    except ValidationError as error:
        raise Invalid(describe(error.errors(), document)) from None


def _subject(key: Any) -> Any:
    """Turn OpenFeature's `targetingKey` into a subject, or an attribute into a group.

    A key that cannot be stored is hashed, since cutting it could make two visitors one.
    """
    if isinstance(key, str) and (len(key) > limits.TEXT_CHARACTERS or UNSTORABLE.search(key)):
        return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
    return key or None
