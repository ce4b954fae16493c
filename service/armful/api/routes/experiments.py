"""The routes for experiments and their arms, the policies on offer, and planning a test."""

from asyncio import to_thread
from inspect import getdoc
from typing import Literal

from fastapi import Response
from starlette.convertors import PathConvertor, register_url_convertor

from armful.api import schemas
from armful.api.problems import declared
from armful.api.routing import Call, Cursor, ExperimentId, Limit, header, make_router, reply
from armful.bandits.policies.registry import POLICIES
from armful.live.experiments.arms import NewArm
from armful.live.experiments.definition import Definition
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.patches import ArmPatch, ExperimentPatch
from armful.live.management.changes import list_changes
from armful.live.management.needs import needs_of
from armful.live.management.queries import number_in, page
from armful.offline.forecast import Forecast, PlanRequest, forecast

router = make_router("Experiments")

IF_MATCH = header("If-Match", "The `ETag` that you read. After someone else's change, you get 412.")


class AnyText(PathConvertor):
    """An arm's id may hold slashes and line breaks."""

    regex = "(?s:.+)"


register_url_convertor("text", AnyText())


def _tagged(experiment: Experiment, status: int = 200) -> Response:
    return reply(experiment.view(), status, {"ETag": experiment.etag})


def _if_match(call: Call) -> str | None:
    return call.headers.get(b"if-match", b"").decode("latin-1") or None


@router.post(
    "/experiments",
    status_code=201,
    response_model=schemas.Experiment,
    responses={200: {"model": schemas.Experiment, "description": "It exists"}} | declared(409),
)
async def create_experiment(call: Call, body: Definition) -> Response:
    """Repeating the same request is harmless, so a backend may do it at every start."""
    experiment, is_new = await call.run(call.service.editor.create, body, call.caller)
    response = _tagged(experiment, 201 if is_new else 200)
    response.headers["Location"] = f"/experiments/{experiment.id}"
    return response


@router.get("/experiments", response_model=schemas.Page[schemas.Experiment])
async def list_experiments(
    call: Call, limit: Limit = 100, cursor: Cursor = None, archived: bool = False
) -> Response:
    """Oldest first. Archived experiments are left out, unless `archived` is true."""
    return reply(await call.run(call.service.reader.experiments, cursor, limit, archived))


@router.get("/experiments/{id}", response_model=schemas.Experiment, responses=declared(404))
async def get_experiment(id: ExperimentId, call: Call) -> Response:
    return _tagged(await call.run(call.service.reader.experiment, id))


@router.patch(
    "/experiments/{id}",
    response_model=schemas.Experiment,
    responses=declared(404, 409, 412),
    openapi_extra=IF_MATCH,
)
async def update_experiment(id: ExperimentId, call: Call, body: ExperimentPatch) -> Response:
    """A change that would make the results unsound is refused, with the reason.

    Some need the log to be learned again. The old settings serve until this call returns.
    """
    experiment = await to_thread(call.service.patch, id, body, call.caller, _if_match(call))
    return _tagged(experiment)


@router.get(
    "/experiments/{id}/changes",
    response_model=schemas.Page[schemas.Change],
    responses=declared(404),
)
async def get_changes(
    id: ExperimentId,
    call: Call,
    limit: Limit = 100,
    cursor: Cursor = None,
    order: Literal["oldest", "newest"] = "oldest",
) -> Response:
    """Who changed what, and when. The first entry is the creation."""
    options = cursor, limit, order == "newest"
    return reply(await call.run(list_changes, call.service.database, id, *options))


@router.delete("/experiments/{id}", status_code=204, responses=declared(404, 409))
async def delete_experiment(id: ExperimentId, call: Call) -> None:
    """Its decisions go too."""
    await call.run(call.service.editor.delete, id)


@router.post(
    "/experiments/{id}/arms",
    status_code=201,
    response_model=schemas.Experiment,
    responses=declared(404, 409, 412),
    openapi_extra=IF_MATCH,
)
async def add_arm(id: ExperimentId, call: Call, body: NewArm) -> Response:
    edit = call.service.editor.add_arm, id, body.root, call.caller, _if_match(call)
    return _tagged(await call.run(*edit), 201)


@router.patch(
    "/experiments/{id}/arms/{arm:text}",
    response_model=schemas.Experiment,
    responses=declared(404, 409, 412),
    openapi_extra=IF_MATCH,
)
async def update_arm(id: ExperimentId, arm: str, call: Call, body: ArmPatch) -> Response:
    """Retire or bring back an arm, or change what it is worth or known by."""
    edit = call.service.editor.patch_arm, id, arm, body, call.caller, _if_match(call)
    return _tagged(await call.run(*edit))


@router.get("/policies", response_model=schemas.Page[schemas.PolicyInfo])
async def list_policies(limit: Limit = 100, cursor: Cursor = None) -> Response:
    start = number_in(cursor)
    items = [
        {
            "name": name,
            "summary": (getdoc(policy) or "").partition("\n")[0],
            "parameters": policy.model_json_schema(),
            "needs": needs_of(name).model_dump(),
        }
        for name, policy in list(POLICIES.items())[start : start + limit]
    ]
    return reply(page(items, str(start + limit) if start + limit < len(POLICIES) else None))


@router.post("/plan", response_model=Forecast)
async def plan(call: Call, body: PlanRequest) -> Response:
    """How many subjects and days a test needs, or what a given number of subjects can find."""
    return reply((await to_thread(forecast, body)).model_dump_json())
