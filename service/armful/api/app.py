"""Puts the HTTP application together."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from armful.api import defaults, problems
from armful.api.access import Guard
from armful.api.gate import PUBLIC_PATHS, Gate
from armful.api.routes import (
    candidates,
    corrections,
    experiments,
    files,
    items,
    log,
    ofrep,
    operations,
    pages,
    planning,
    results,
    studies,
    subjects,
    traffic,
    webhooks,
)
from armful.errors import ArmfulError
from armful.live.runtime.clock import Clock, system_clock
from armful.live.service import running
from armful.settings import Settings
from armful.storage.database import Database
from armful.tuning import DEFAULT, Tuning

DESCRIPTION = """Create an experiment, ask it to choose, and report the reward.
It learns which arm pays, and tells you when it is sure."""
ROUTES = (
    experiments,
    planning,
    webhooks,
    traffic,
    results,
    candidates,
    items,
    log,
    corrections,
    subjects,
    studies,
    files,
    ofrep,
    operations,
    pages,
)
KEY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


def create_app(
    settings: Settings,
    database: Database,
    clock: Clock = system_clock,
    tuning: Tuning = DEFAULT,
    on_shutdown: Callable[[], None] = lambda: None,
) -> ASGIApp:
    """When it stops, it calls `on_shutdown`, finishes its work and closes `database`."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        with closing(database):
            async with running(database, settings.retention_days, clock, tuning) as service:
                yield {"service": service}
                on_shutdown()

    api = Api(lifespan=lifespan)
    return Gate(api, Guard(settings), [*traffic.router.routes, *ofrep.router.routes])


class Api(FastAPI):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            title="armful",
            version=version("armful"),
            description=DESCRIPTION,
            docs_url=None,  # FastAPI's own pages load their scripts from other hosts
            redoc_url=None,
            redirect_slashes=False,
            separate_input_output_schemas=False,
            **options,
        )
        for module in ROUTES:
            self.include_router(module.router)
        for kind in (ArmfulError, RequestValidationError, HTTPException, Exception):
            self.add_exception_handler(kind, problems.handle)

    def openapi(self) -> dict[str, Any]:
        """Adds what the gate does, which FastAPI cannot see."""
        document = super().openapi()
        defaults.move_to_descriptions(document)
        document["components"]["schemas"]["Problem"] = problems.ProblemDetails.model_json_schema()
        document["components"]["securitySchemes"] = KEY_SCHEMES
        document["security"] = [{name: []} for name in KEY_SCHEMES]
        for path in PUBLIC_PATHS & document["paths"].keys():
            document["paths"][path]["get"]["security"] = []
        return document
