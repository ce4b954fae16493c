"""An experiment's webhook."""

from datetime import datetime
from typing import Literal

from fastapi import Response

from armful.api import schemas
from armful.api.problems import declared
from armful.api.routing import Call, ExperimentId, make_router, reply

router = make_router("Experiments")
router.responses |= declared(404)


class WebhookMessage(schemas.ResponseBody):
    id: str
    """The `webhook-id` header of every attempt."""
    type: Literal["verdict", "guardrail", "warning", "test"]
    text: str
    created_at: datetime
    state: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None
    """Why the last attempt failed."""


class Webhook(schemas.ResponseBody):
    url: str | None
    secret: str
    """For a Standard Webhooks library to check each message with."""
    messages: list[WebhookMessage]
    """The latest 20, newest first."""


@router.get("/experiments/{id}/webhook", response_model=Webhook)
async def get_webhook(id: ExperimentId, call: Call) -> Response:
    """The secret that signs its messages, and how the latest of them fared."""
    experiment = await call.run(call.service.reader.experiment, id)
    return reply(await call.run(call.service.webhooks.describe, experiment))


@router.post(
    "/experiments/{id}/webhook/test",
    response_model=WebhookMessage,
    status_code=202,
    responses=declared(409),
)
async def try_webhook(id: ExperimentId, call: Call) -> Response:
    """Send it a message of the type `test`."""
    experiment = await call.run(call.service.reader.experiment, id)
    return reply(await call.run(call.service.webhooks.post_test, experiment), 202)
