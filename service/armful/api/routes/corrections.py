"""Corrections to the log."""

from fastapi import Response

from armful.api import schemas
from armful.api.problems import declared
from armful.api.routing import Call, make_router, reply
from armful.bandits.types import Model

router = make_router("Results")
router.responses |= declared(404)


class Empty(Model):
    """Takes no fields."""


NO_FIELDS = Empty()


@router.post("/decisions/{id}/void", response_model=schemas.LoggedDecision)
async def void_decision(id: str, call: Call, body: Empty = NO_FIELDS) -> Response:
    """Take a decision out of learning and reports. It stays in the log."""
    await call.service.traffic.void(id)
    return reply(await call.run(call.service.reader.decision, id))
