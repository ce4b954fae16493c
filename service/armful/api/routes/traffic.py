"""Deciding and rewarding: what the client key opens."""

from collections.abc import Sequence
from typing import TypeVar

from fastapi import Response

from armful.api import schemas
from armful.api.problems import declared
from armful.api.routing import Call, ExperimentId, Incoming, header, make_router, reply
from armful.errors import ArmfulError, Invalid
from armful.live.serving.requests import (
    AliasRequest,
    ChooseBatch,
    ChooseRequest,
    ConfirmRequest,
    EventBatch,
    EventRequest,
    Idempotent,
    RankBatch,
    RankRequest,
    RewardBatch,
    RewardRequest,
)
from armful.live.serving.updates import Result

R = TypeVar("R", bound=Idempotent)

router = make_router("Deciding and rewarding")
ERRORS = declared(404, 409)
KEY_HEADER = header("Idempotency-Key", "In place of `idempotency_key`.")
NO_FIELDS = ChooseRequest()


@router.post(
    "/experiments/{id}/choose",
    response_model=schemas.Decision,
    responses=ERRORS,
    openapi_extra=KEY_HEADER,
)
async def choose(id: ExperimentId, call: Call, body: ChooseRequest = NO_FIELDS) -> Response:
    """Pick an arm. The decision is stored before it is returned."""
    [decision] = await call.service.traffic.choose(id, [_keyed(body, call)])
    return reply(decision)


@router.post(
    "/reward", response_model=schemas.RewardResult, responses=ERRORS, openapi_extra=KEY_HEADER
)
async def reward(call: Call, body: RewardRequest) -> Response:
    """Report how a decision turned out. Where silence means zero, report only successes."""
    [result] = await call.service.traffic.reward([_keyed(body, call)])
    if isinstance(result, ArmfulError):
        raise result
    return reply(result)


@router.post("/experiments/{id}/choose/batch", response_model=schemas.Decisions, responses=ERRORS)
async def choose_batch(id: ExperimentId, call: Call, body: ChooseBatch) -> Response:
    """Many decisions, in order, all or nothing."""
    _refuse_key_header(call)
    return reply({"decisions": await call.service.traffic.choose(id, body.requests)})


@router.post(
    "/experiments/{id}/rank",
    response_model=schemas.Slate,
    responses=ERRORS,
    openapi_extra=KEY_HEADER,
)
async def rank(id: ExperimentId, call: Call, body: RankRequest) -> Response:
    """Fill `k` positions with distinct arms. Each is a decision with a reward of its own."""
    [slate] = await call.service.traffic.choose(id, [_keyed(body, call)])
    return reply(slate)


@router.post("/experiments/{id}/rank/batch", response_model=schemas.Slates, responses=ERRORS)
async def rank_batch(id: ExperimentId, call: Call, body: RankBatch) -> Response:
    """Many slates, in order, all or nothing."""
    _refuse_key_header(call)
    return reply({"slates": await call.service.traffic.choose(id, body.requests)})


@router.post("/reward/batch", response_model=schemas.RewardResults)
async def reward_batch(call: Call, body: RewardBatch) -> Response:
    """Many rewards, in order. A bad one does not stop the others."""
    _refuse_key_header(call)
    items = body.items()
    return _results(_decision_ids(items), await call.service.traffic.reward(items))


@router.post("/confirm", response_model=schemas.ConfirmResults)
async def confirm(call: Call, body: ConfirmRequest) -> Response:
    """Say that deferred decisions were shown, so that they count. It is safe to repeat."""
    return _results(body.decision_ids, await call.service.traffic.confirm(body.decision_ids))


@router.post("/events", response_model=schemas.EventResult, openapi_extra=KEY_HEADER)
async def event(call: Call, body: EventRequest) -> Response:
    """Report what a subject did, to every experiment that names the metric and knows them."""
    [result] = await call.service.traffic.record_events([_keyed(body, call)])
    if isinstance(result, ArmfulError):
        raise result
    return reply(result)


@router.post("/events/batch", response_model=schemas.EventResults)
async def event_batch(call: Call, body: EventBatch) -> Response:
    """Many events, in order. A bad one does not stop the others."""
    _refuse_key_header(call)
    items = body.items()
    return _results(_decision_ids(items), await call.service.traffic.record_events(items))


@router.post("/alias", response_model=schemas.AliasResult)
async def alias(call: Call, body: AliasRequest) -> Response:
    """After a login: from now on the two names are one person, who has one arm and counts once."""
    return reply(await call.service.traffic.alias(body.subject, body.previous))


def _decision_ids(items: Sequence[RewardRequest | EventRequest | Invalid]) -> list[str | None]:
    return [None if isinstance(item, Invalid) else item.decision_id for item in items]


def _results(decision_ids: Sequence[str | None], results: Sequence[Result]) -> Response:
    answers = [
        {"decision_id": id, "status": "error", "code": result.code, "detail": result.detail}
        if isinstance(result, ArmfulError)
        else result
        for id, result in zip(decision_ids, results, strict=True)
    ]
    return reply({"results": answers})


def _keyed(body: R, call: Incoming) -> R:
    """`body`, with the key from the header if there is one."""
    key = call.idempotency_key
    if key is None:
        return body
    if body.idempotency_key not in (None, key):
        raise Invalid("`Idempotency-Key` and `idempotency_key` differ. Send one of them.")
    return body.model_copy(update={"idempotency_key": key})


def _refuse_key_header(call: Incoming) -> None:
    # Ignoring it would let the caller believe that a retry is safe.
    if call.idempotency_key is not None:
        raise Invalid("A batch takes no `Idempotency-Key`. Give each item an `idempotency_key`.")
