"""Decisions made without the service. Their ids mark them, so that no state need be kept."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from armful import limits
from armful.client import wire
from armful.client.base import Arm
from armful.client.models import Decision, EventResult, RewardResult
from armful.errors import ArmfulError, Invalid, TooLarge

PREFIX = "fallback-"
VISITORS_FIELDS = frozenset({"context", "subject"})


def decision(
    experiment_id: str, arm: Arm, position: int | None = None, item: Mapping[str, Any] | None = None
) -> Decision:
    """Make a fallback decision. An `item` keeps its own price, unless the arm has a `price`."""
    fields = arm if isinstance(arm, Mapping) else {"id": arm}
    if "id" not in fields:
        raise Invalid('A fallback is an arm\'s id, or an arm such as {"id": "red", "payload": 1}.')
    return Decision(
        decision_id=PREFIX + uuid4().hex,
        experiment_id=experiment_id,
        arm=str(fields["id"]),
        probability=None,
        payload=fields.get("payload"),
        expires_at=datetime.now(UTC),
        position=position,
        price=fields.get("price", (item or {}).get("price")),
        point=fields.get("point"),
        enrolled=False,
        fallback=True,
    )


def is_over_visitors_data(error: ArmfulError, body: Mapping[str, Any]) -> bool:
    """Whether a call was refused over its context or subject, and so might suit another visitor."""
    if isinstance(error, TooLarge | wire.Unwritable):  # this raises if the fault lies elsewhere
        return len(wire.encode({**body, "context": None})) <= limits.BODY_BYTES
    return bool(error.fields) and VISITORS_FIELDS.issuperset(error.fields)


def is_fallback(decision_id: object) -> bool:
    return isinstance(decision_id, str) and decision_id.startswith(PREFIX)


def unrewarded(decision_id: str) -> RewardResult:
    return RewardResult(decision_id=decision_id, status="fallback")


def unheard() -> EventResult:
    return EventResult(status="fallback", experiments=[])
