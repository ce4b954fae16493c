"""How a route gets its arguments and gives its answer, and the parameters that routes share."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, ParamSpec, Self, TypeVar, get_type_hints
from urllib.parse import parse_qsl, urlencode

import orjson
from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, BeforeValidator, Field, model_validator
from starlette.types import Receive, Scope

from armful import limits
from armful.api import bodies, problems
from armful.api.access import ANYONE, CALLER, VIEWER_ROUTES
from armful.bandits.types import Model, Text
from armful.errors import Invalid, TooSlow
from armful.live.runtime.clock import microseconds
from armful.live.service import Service
from armful.storage.log import Filter

P = ParamSpec("P")
T = TypeVar("T")

CACHE_BUSTER = "_"


@dataclass(slots=True)
class Incoming:
    """What a route may need besides its path, query and body."""

    service: Service
    headers: Mapping[bytes, bytes]
    receive: Receive
    arrived: bool = False
    caller: str | None = None
    """The name of the key that was sent."""
    is_viewer: bool = False

    @property
    def idempotency_key(self) -> str | None:
        raw = self.headers.get(b"idempotency-key")
        if raw and len(key := raw.decode(errors="backslashreplace")) > limits.TEXT_CHARACTERS:
            raise Invalid(
                f"`Idempotency-Key` may have at most {limits.TEXT_CHARACTERS} characters."
            )
        return key if raw else None

    async def run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run blocking work in a thread, with a time-out."""
        return await self.service.threads.run(work, *args, **kwargs)

    async def unless_abandoned(self, work: Awaitable[T]) -> T:
        """Cancels `work` if the caller hangs up. The body must have been read."""
        task, hang_up = asyncio.ensure_future(work), asyncio.ensure_future(self.receive())
        try:
            await asyncio.wait([task, hang_up], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise TooSlow("The caller left before the answer was ready.")
            return task.result()
        finally:
            task.cancel()
            hang_up.cancel()


async def _incoming(request: Request) -> Incoming:
    role, name = request.scope["state"].get(CALLER, ANYONE)  # a public route has none
    service, headers = request.state.service, dict(request.scope["headers"])
    return Incoming(service, headers, request.receive, caller=name, is_viewer=role == "viewer")


Call = Annotated[Incoming, Depends(_incoming)]
ExperimentId = Annotated[str, Path(examples=["banner"])]
Limit = Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]


class Route(APIRoute):
    """Refuses unknown query parameters, reads a `body` quickly, and redacts a viewer's answer.

    An endpoint with a `body` takes nothing else but its path's parameters and a `call`. FastAPI
    still writes its OpenAPI entry from the signature.
    """

    body_limit = limits.BODY_BYTES

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        self.body_model = get_type_hints(self.endpoint).get("body")
        handle_without_body = super().get_route_handler()

        async def handle(request: Request) -> Response:
            self.check_query(request.scope)
            call = await _incoming(request)
            if self.body_model is None:
                response = await handle_without_body(request)
            else:
                response = await self.respond(call, request.path_params)
            if call.is_viewer and (redact := VIEWER_ROUTES[request.method, self.path]):
                return reply(redact(orjson.loads(response.body)))
            return response

        return handle

    def check_query(self, scope: Scope) -> None:
        """Refuse unknown query parameters, so that a misspelt one does not pass for one left out.

        The parameter `_`, which callers add to get past caches, is dropped.
        """
        if not scope["query_string"]:
            return
        pairs = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
        pairs, known = [pair for pair in pairs if pair[0] != CACHE_BUSTER], self._query_names()
        for name, _ in pairs:
            if name not in known:
                takes = ", ".join(f"`{each}`" for each in known) or "none"
                raise Invalid(
                    f"`{name[:60]}` is not a known query parameter. This route takes {takes}."
                )
        scope["query_string"] = urlencode(pairs).encode()

    def _query_names(self) -> list[str]:
        names: list[str] = []
        for parameter in self.dependant.query_params:
            kind = parameter.field_info.annotation
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                names += [field.alias or name for name, field in kind.model_fields.items()]
            else:
                names.append(parameter.alias)
        return names

    async def respond(self, call: Incoming, path_parameters: Mapping[str, Any]) -> Response:
        assert self.body_model is not None
        pause = call.service.tuning.body_seconds
        raw = await bodies.whole(call.receive, call.headers, self.body_limit, pause, call.arrived)
        body = bodies.parse(self.body_model, raw)
        response: Response = await self.endpoint(**path_parameters, body=body, call=call)
        return response


class RoomyRoute(Route):
    body_limit = limits.SIMULATION_BODY_BYTES


def make_router(
    tag: str, route_class: type[Route] = Route, errors: Sequence[int] = (401, 403, 413, 422, 503)
) -> APIRouter:
    """`errors` are the statuses that any of its routes may answer with."""
    return APIRouter(
        tags=[tag],
        route_class=route_class,
        responses=problems.declared(*errors),
        generate_unique_id_function=lambda route: route.name,
    )


def header(name: str, description: str) -> dict[str, Any]:
    """The OpenAPI entry of a header that a route reads from its `call`."""
    schema = {"type": "string"}
    return {
        "parameters": [{"name": name, "in": "header", "description": description, "schema": schema}]
    }


def reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """`content` as JSON. A string is taken to be JSON already."""
    body = content.encode() if isinstance(content, str) else orjson.dumps(content)
    return Response(body, status, headers, "application/json")


_LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)")


def _moment(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:  # in a URL, the unescaped + of an offset arrives as a space
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", value.upper()))
    except ValueError:
        raise ValueError("must be a time like 2024-03-31T14:05:00Z, or a date") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, BeforeValidator(_moment)]
Name = Annotated[Text, Field(min_length=1)]


class TimeRange(Model):
    since: Moment | None = None
    """Only decisions made at this time or later. A date, or a time with no offset, is in UTC."""
    until: Moment | None = None
    """Only those made before this time."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("`since` is after `until`")
        return self

    def only(self) -> Filter:
        return Filter(since=_microseconds(self.since), until=_microseconds(self.until))


class LogFilter(TimeRange):
    subject: Name | None = None
    """Only this subject's decisions. It reads through the log, so it is slow on a long one."""
    arm: Name | None = None
    """Only the decisions for this arm or candidate."""

    def only(self) -> Filter:
        return super().only()._replace(subject=self.subject, arm=self.arm)


def _microseconds(moment: datetime | None) -> int | None:
    return None if moment is None else microseconds(moment)
