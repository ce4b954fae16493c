"""The log of decisions."""

from typing import Annotated, Literal

from fastapi import Query, Response

from armful.api import schemas
from armful.api.filters import LogFilter
from armful.api.logged import LoggedDecision
from armful.api.problems import declared
from armful.api.routing import Call, Cursor, ExperimentId, Limit, make_router, reply

router = make_router("Results")
router.responses |= declared(404)


class LogPage(LogFilter):
    limit: Limit = 100
    cursor: Cursor = None
    order: Literal["oldest", "newest"] = "oldest"


@router.get("/experiments/{id}/decisions", response_model=schemas.Page[LoggedDecision])
async def list_decisions(
    id: ExperimentId, call: Call, query: Annotated[LogPage, Query()]
) -> Response:
    """Send the same filters with each page."""
    options = query.cursor, query.limit, query.order == "newest", query.only()
    return reply(await call.run(call.service.reader.decisions, id, *options))


@router.get("/decisions/{id}", response_model=LoggedDecision)
async def get_decision(id: str, call: Call) -> Response:
    return reply(await call.run(call.service.reader.decision, id))
