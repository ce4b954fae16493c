"""The log of decisions."""

from typing import Literal

from fastapi import Response

from armful.api import schemas
from armful.api.problems import declared
from armful.api.routing import Call, Cursor, ExperimentId, Limit, make_router, reply

router = make_router("Results")
router.responses |= declared(404)


@router.get("/experiments/{id}/decisions", response_model=schemas.Page[schemas.LoggedDecision])
async def list_decisions(
    id: ExperimentId,
    call: Call,
    limit: Limit = 100,
    cursor: Cursor = None,
    order: Literal["oldest", "newest"] = "oldest",
) -> Response:
    return reply(
        await call.run(call.service.reader.decisions, id, cursor, limit, order == "newest")
    )


@router.get("/decisions/{id}", response_model=schemas.LoggedDecision)
async def get_decision(id: str, call: Call) -> Response:
    return reply(await call.run(call.service.reader.decision, id))
