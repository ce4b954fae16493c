"""Health, metrics, and what a key opens."""

from contextlib import suppress
from typing import Literal

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST

from armful.api import schemas
from armful.api.problems import declared
from armful.api.routing import Call, make_router, reply
from armful.errors import Unavailable

router = make_router("Operations", errors=[422])


class Key(schemas.ResponseBody):
    name: str | None
    """What the record of changes calls it. Null on a server with no keys."""
    access: Literal["admin", "viewer"]


@router.get("/key", response_model=Key, responses=declared(401, 403))
async def get_key(call: Call) -> Response:
    """The name of the key that was sent, and what it opens."""
    return reply({"name": call.caller, "access": "viewer" if call.is_viewer else "admin"})


@router.get("/healthz", response_model=schemas.Health, responses=declared(403))
async def health() -> Response:
    """The process is up. Needs no key."""
    return reply({"status": "ok"})


@router.get("/readyz", response_model=schemas.Health, responses=declared(403, 503))
async def readiness(call: Call) -> Response:
    """The server can decide and store. Needs no key."""
    await call.service.check_ready()
    return reply({"status": "ok"})


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}} | declared(401, 403),
)
async def metrics(call: Call) -> Response:
    """For Prometheus, summed over all workers."""
    service, standings = call.service, b""
    with suppress(Unavailable):  # the rest matters most while the database is away
        standings = await service.threads.share(service.render_standings)
    return Response(service.metrics.render() + standings, media_type=CONTENT_TYPE_LATEST)
