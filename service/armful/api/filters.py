"""The query parameters that pick decisions from a log."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from armful.bandits.types import Model, Text
from armful.live.runtime.clock import EPOCH
from armful.storage.log import Filter

_LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)")


def _moment(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:  # in a URL, the unescaped + of an offset arrives as a space
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", value.upper()))
    except ValueError:
        raise ValueError("must be a time like 2024-03-31T14:05:00Z, or a date") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, BeforeValidator(_moment)]
Name = Annotated[Text, Field(min_length=1)]


class LogFilter(Model):
    subject: Name | None = None
    """Only this subject's decisions. It reads through the log, so it is slow on a long one."""
    arm: Name | None = None
    """Only the decisions for this arm or candidate."""
    since: Moment | None = None
    """Only those made at this time or later. A date, or a time with no offset, is in UTC."""
    until: Moment | None = None
    """Only those made before this time."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("`since` is after `until`")
        return self

    def only(self) -> Filter:
        return Filter(self.subject, self.arm, _microseconds(self.since), _microseconds(self.until))


def _microseconds(moment: datetime | None) -> int | None:
    return None if moment is None else (moment - EPOCH) // timedelta(microseconds=1)
