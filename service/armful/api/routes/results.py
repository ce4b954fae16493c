"""Reports, and the log of decisions."""

from typing import Annotated, Literal

from fastapi import Query, Response

from armful import limits
from armful.api import schemas
from armful.api.problems import declared
from armful.api.routing import Call, Cursor, ExperimentId, Limit, make_router, reply
from armful.bandits.reporting.models import History, Report
from armful.bandits.types import Model

router = make_router("Results")
router.responses |= declared(404)

Confidence = Annotated[float, Query(ge=0.5, le=0.999_999)]
Tolerance = Annotated[
    float | None,
    Query(ge=0, le=limits.REWARD_MAGNITUDE, description="In place of the experiment's own."),
]


class Empty(Model):
    """Takes no fields."""


NO_FIELDS = Empty()


@router.get("/experiments/{id}/report", response_model=Report)
async def get_report(
    id: ExperimentId, call: Call, confidence: Confidence = 0.95, tolerance: Tolerance = None
) -> Response:
    """Reflects every write acknowledged before it, and is safe to read at any time."""
    report = await call.service.reporter.report(id, confidence, tolerance)
    return reply(report.model_dump_json())


@router.get("/experiments/{id}/history", response_model=History)
async def get_history(id: ExperimentId, call: Call) -> Response:
    """Each arm's allocation and reward over time."""
    return reply((await call.service.reporter.history(id)).model_dump_json())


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


@router.post("/decisions/{id}/void", response_model=schemas.LoggedDecision)
async def void_decision(id: str, call: Call, body: Empty = NO_FIELDS) -> Response:
    """Take a decision out of learning and reports. It stays in the log."""
    await call.service.traffic.void(id)
    return await get_decision(id, call)
