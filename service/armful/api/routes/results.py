"""Reports."""

from typing import Annotated

from fastapi import Query, Response

from armful import limits
from armful.api.problems import declared
from armful.api.routing import Call, ExperimentId, make_router, reply
from armful.bandits.reporting.models.history import History
from armful.bandits.reporting.models.report import Report

router = make_router("Results")
router.responses |= declared(404)

Confidence = Annotated[float, Query(ge=0.5, le=0.999_999)]
Tolerance = Annotated[
    float | None,
    Query(ge=0, le=limits.REWARD_MAGNITUDE, description="In place of the experiment's own."),
]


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
