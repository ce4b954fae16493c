"""What callers send to get decisions and to report rewards."""

import hashlib
import operator
from datetime import datetime
from typing import Annotated, Any, ClassVar, NotRequired, Self
from zoneinfo import ZoneInfo

import orjson
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from armful import limits
from armful.bandits.pricing.policy import Ending
from armful.bandits.types import NO_NUL, Label, Model, Text
from armful.errors import Invalid
from armful.live.experiments.fields import FIRST_FIT, Features, Number
from armful.live.runtime.clock import SECOND, microseconds, rfc3339
from armful.validation import describe

Price = Annotated[Number, Field(gt=0, le=limits.PRICE)]


def _off_by_default() -> Any:
    """Left out of a fingerprint while false, so that a retry outlasts an upgrade."""
    return Field(False, exclude_if=operator.not_)


class Idempotent(Model):
    idempotency_key: Label | None = None
    """A retry with the same key gets the first answer and changes nothing."""

    def fingerprint(self) -> bytes:
        """Tells a retry from another request that reuses its key."""
        fields = self.model_dump(exclude={"idempotency_key"}, exclude_none=True)
        text = orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)
        return hashlib.blake2b(text, digest_size=16).digest()


def reused_key() -> Invalid:
    return Invalid(
        "This idempotency key was used before, with a different body. "
        "Repeat a key only to retry the very same request.",
        "idempotency_key_reused",
    )


# A TypedDict, since a request may hold thousands and a model costs more to build.
@with_config(ConfigDict(extra="forbid"))
class Candidate(TypedDict):
    """An arm, with a `value`, `features` or a `budget` for this call alone."""

    id: Label
    value: NotRequired[Number | None]
    features: NotRequired[Features | None]
    budget: NotRequired[Label | None]


Offered = Annotated[Candidate | Label, FIRST_FIT]


@with_config(ConfigDict(extra="forbid"))
class Item(TypedDict):
    """What is to be priced, with today's `price` and `cost`.

    `ending` replaces the policy's. `rate` is what one unit of the item's money is worth in that of
    the reports. `stock` is the units on hand for the period.
    """

    id: Label
    price: Price
    cost: NotRequired[Annotated[Number, Field(ge=0)] | None]
    features: NotRequired[Features | None]
    min_price: NotRequired[Annotated[Number, Field(ge=0)] | None]
    max_price: NotRequired[Price | None]
    ending: NotRequired[Ending | None]
    rate: NotRequired[Annotated[Number, Field(gt=0, le=limits.EXCHANGE_RATE)] | None]
    stock: NotRequired[Annotated[Number, Field(ge=0)] | None]


def _id_of(item: Any) -> Any:
    return item.get("id") if isinstance(item, dict) else item


ItemId = Annotated[Label, BeforeValidator(_id_of)]
"""The whole item, as it was sent to choose, will do as well."""


class ChooseRequest(Idempotent):
    model_config = ConfigDict(json_schema_extra={"examples": [{"subject": "user-7"}]})

    subject: Label | None = None
    """Whom the decision is for. Needed for stickiness, and to reward by subject."""
    group: Label | None = None
    """An account, a city or a school. Under `"assign_by": "group"` or `period_seconds`, its calls
    share an arm."""
    context: Features | None = None
    """Any JSON object, or a vector. Nothing needs scaling or encoding."""
    candidates: Annotated[list[Offered], Field(min_length=1, max_length=limits.ARMS)] | None = None
    """Choose among these arms only."""
    item: Item | None = None
    """Where arms have a `factor`, the item to price."""
    baseline: Label | Annotated[list[Label], Field(min_length=1, max_length=limits.ARMS)] | None = (
        None
    )
    """What your own logic would show. The holdout gets it, and lift is measured against it. Of a
    list in order of preference, it gets the first that has budget left."""
    deferred: StrictBool = _off_by_default()
    """The decision counts nowhere until it is confirmed or rewarded."""
    explain: StrictBool = _off_by_default()
    """Add an `explanation` to the answer."""

    has_context: ClassVar[bool] = True


class RankRequest(ChooseRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"k": 2}]})

    k: Annotated[StrictInt, Field(ge=1, le=limits.SLATE_POSITIONS)]
    """How many positions to fill. The slate is shorter if fewer arms are eligible."""
    candidates: Annotated[list[Offered], Field(max_length=limits.ARMS)] | None = None
    """Rank these arms only. With none, the slate is empty."""
    baseline: Annotated[list[Label], Field(max_length=limits.ARMS)] | None = None
    """What your own logic would show, in order. The holdout gets it."""


class ChooseBatch(Model):
    model_config = ConfigDict(json_schema_extra={"examples": [{"requests": [{}, {}]}]})

    requests: Annotated[list[ChooseRequest], Field(max_length=limits.BATCH_ITEMS)]

    has_context: ClassVar[bool] = True


class RankBatch(Model):
    model_config = ConfigDict(json_schema_extra={"examples": [{"requests": [{"k": 2}, {"k": 1}]}]})

    requests: Annotated[list[RankRequest], Field(max_length=limits.BATCH_ITEMS)]

    has_context: ClassVar[bool] = True

    @model_validator(mode="after")
    def _fits_one_commit(self) -> Self:
        if sum(each.k for each in self.requests) > limits.BATCH_POSITIONS:
            raise ValueError(f"the `k` of all requests may add up to {limits.BATCH_POSITIONS:,}")
        return self


class Dated(Idempotent):
    at: datetime | None = None
    """When it happened, with its offset or in Unix seconds. By default, now."""

    def time(self, now: int, zone: str | None = None) -> int | None:
        """`at`, in microseconds. It may leave out its offset only where there is a `zone`."""
        if self.at is None:
            return None
        if self.at.tzinfo is None and zone is None:
            raise Invalid("`at` needs a time of day and an offset, as in 2024-03-31T14:05:00Z.")
        time = microseconds(self.at.replace(tzinfo=self.at.tzinfo or ZoneInfo(zone or "")))
        if time > now + limits.SKEW_SECONDS * SECOND:
            detail = f"`at` is in the future: it is now {rfc3339(now)}. Check its time zone."
            raise Invalid(detail, "at_in_future")
        return time


class RewardRequest(Dated):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"experiment_id": "banner", "subject": "user-7"}]}
    )

    decision_id: Text | None = None
    experiment_id: Text | None = None
    subject: Label | None = None
    """With `experiment_id`, in place of `decision_id`: that subject's latest decision."""
    item: ItemId | None = None
    """In a catalogue, the id of the item that was priced. With no `subject`, under
    `period_seconds`, the reward is units sold in the period of `at`, which may be a date."""
    group: Label | None = None
    """With `item` alone: the group whose price list it was sold from."""
    reward: Number | StrictBool | None = None
    """By default 1, in a binary experiment."""
    observation: Annotated[list[Number], Field(max_length=limits.FEATURES)] | None = None
    """The measured row, for `cluster_rows`."""

    @model_validator(mode="after")
    def _names_one_decision(self) -> Self:
        by_subject = self.experiment_id is not None and (self.subject or self.item) is not None
        if not (by_subject if self.decision_id is None else self.subject is None):
            raise ValueError("send either `decision_id`, or both `experiment_id` and `subject`")
        if self.reward is None and self.observation is None and "reward" in self.model_fields_set:
            raise ValueError("`reward` is null; send a number, or leave it out to mean 1")
        if isinstance(self.reward, bool):
            vars(self)["reward"] = float(self.reward)
        return self


def _or_its_error(item: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(item)
    except ValidationError as error:
        return Invalid(describe(error.errors(), item))


class RewardBatch(Model):
    rewards: Annotated[
        list[Annotated[RewardRequest, WrapValidator(_or_its_error)]],
        Field(max_length=limits.BATCH_ITEMS),
    ]
    """A bad item gets the status `error`. The others go through."""

    def items(self) -> list[RewardRequest | Invalid]:
        return list(self.rewards)


class EventRequest(Dated):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"subject": "user-7", "metric": "purchase"}]}
    )

    metric: Label
    """A name under `metrics`, or a `reward.metric`, of any experiment."""
    subject: Label | None = None
    decision_id: Text | None = None
    """In place of `subject`. The event then reaches that decision alone."""
    item: ItemId | None = None
    """With `subject`, for a catalogue: the id of the item that was priced."""
    value: Number | StrictBool | None = None
    """By default 1."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.subject is None and self.decision_id is None:
            raise ValueError("send `subject`, or `decision_id`")
        if self.value is None and "value" in self.model_fields_set:
            raise ValueError("`value` is null; send a number, or leave it out to mean 1")
        if isinstance(self.value, bool):
            vars(self)["value"] = float(self.value)
        return self


class EventBatch(Model):
    events: Annotated[
        list[Annotated[EventRequest, WrapValidator(_or_its_error)]],
        Field(max_length=limits.BATCH_ITEMS),
    ]
    """A bad item gets the status `error`. The others go through."""

    def items(self) -> list[EventRequest | Invalid]:
        return list(self.events)


class ConfirmRequest(Model):
    decision_ids: Annotated[list[Text], Field(max_length=limits.BATCH_ITEMS)]
    """Deferred decisions that were really shown."""


class AliasRequest(Model):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"subject": "user-7", "previous": "anon-42"}]}
    )

    subject: Label
    """What the person is called from now on."""
    previous: Label
    """What they were called before."""


Reason = Annotated[
    str, StringConstraints(min_length=1, max_length=limits.REASON_CHARACTERS, pattern=NO_NUL)
]


class VoidRequest(Model):
    reason: Reason | None = None
    """Kept in the log."""


class AmendRequest(Model):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"reward": 0, "reason": "Entered for the wrong person"}]}
    )

    reward: Number | StrictBool | None
    """The right outcome, or null if there was none."""
    reason: Reason
    """Kept in the log, with the old outcome."""
