"""Planning a comparison."""

from asyncio import to_thread

from fastapi import Response

from armful.api.routing import Call, make_router, reply
from armful.offline.forecast import Forecast, PlanRequest, forecast

router = make_router("Experiments")


@router.post("/plan", response_model=Forecast)
async def plan(call: Call, body: PlanRequest) -> Response:
    """How many subjects and days a test needs, or what a given number of subjects can find."""
    return reply((await to_thread(forecast, body)).model_dump_json())
