"""Corrections to the log."""

from fastapi import Response

from armful.api.logged import LoggedDecision
from armful.api.problems import declared
from armful.api.routing import Call, make_router, reply
from armful.live.serving.requests import AmendRequest, VoidRequest

router = make_router("Results")
router.responses |= declared(404)

NO_REASON = VoidRequest()


@router.post("/decisions/{id}/void", response_model=LoggedDecision)
async def void_decision(id: str, call: Call, body: VoidRequest = NO_REASON) -> Response:
    """Take a decision out of learning and reports. It stays in the log."""
    await call.service.traffic.void(id, body.reason)
    return reply(await call.run(call.service.reader.decision, id))


@router.post("/decisions/{id}/amend", response_model=LoggedDecision, responses=declared(409))
async def amend_decision(id: str, call: Call, body: AmendRequest) -> Response:
    """Correct a decision's outcome, however old it is. The log keeps the one before."""
    reward = None if body.reward is None else float(body.reward)
    await call.service.traffic.amend(id, reward, body.reason)
    return reply(await call.run(call.service.reader.decision, id))
