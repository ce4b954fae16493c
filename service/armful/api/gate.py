"""What every request passes: the key check, the limit on load, and the latency metric.

It is plain ASGI, and calls the routes that carry traffic itself. They would spend more time in
FastAPI's layers than on their work.
"""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence

from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from armful import limits
from armful.api import problems
from armful.api.access import Access, Guard
from armful.api.protocol import ARRIVED
from armful.api.routing import Incoming, Route
from armful.errors import ArmfulError, overloaded, shutting_down
from armful.live.service import Service

logger = logging.getLogger(__name__)

PUBLIC_PATHS = frozenset({"/", "/docs", "/favicon.ico", "/healthz", "/openapi.json", "/readyz"})
PUBLIC_PREFIX = "/static/"
REQUESTS_AT_ONCE = 1_024
BYTES_AT_ONCE = 2 * limits.SIMULATION_BODY_BYTES


class Gate:
    def __init__(self, app: ASGIApp, guard: Guard, client_routes: Sequence[BaseRoute]) -> None:
        """`client_routes` are those that the client key opens. All are POSTs with a body."""
        self._app, self._guard = app, guard
        self._client_routes = [route for route in client_routes if isinstance(route, Route)]
        self._requests = self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, path, headers = time.perf_counter(), scope["path"], dict(scope["headers"])
        service: Service = scope["state"]["service"]
        status = 0

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = status or message["status"]
            await send(message)

        self._requests += 1
        size = 0
        try:
            route, parameters = self._match(scope)
            is_public = not route and (path in PUBLIC_PATHS or path.startswith(PUBLIC_PREFIX))
            needed = Access.CLIENT if route else Access.PUBLIC if is_public else Access.ADMIN
            self._guard.check(headers, needed)
            size = _expected_size(path, headers)
            self._bytes += size
            is_full = self._requests > REQUESTS_AT_ONCE or (size and self._bytes > BYTES_AT_ONCE)
            if is_full and path != "/healthz":
                raise overloaded()
            if route is None:
                await self._app(scope, receive, noting_status)
            else:
                call = Incoming(service, headers, receive, scope["state"].get(ARRIVED, False))
                response = await route.respond(call, parameters)
                status = response.status_code
                await response(scope, receive, send)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError):  # the time to drain has run out
                error = shutting_down()
            if not isinstance(error, ArmfulError):
                logger.exception("A request failed", extra={"route": _template(scope)})
            if not status:
                await problems.render(error, path)(scope, receive, noting_status)
        finally:
            self._requests -= 1
            self._bytes -= size
            service.metrics.latency(_template(scope), status).observe(time.perf_counter() - started)

    def _match(self, scope: Scope) -> tuple[Route | None, dict[str, str]]:
        if scope["method"] == "POST":
            for route in self._client_routes:
                if match := route.path_regex.match(scope["path"]):
                    scope["route"] = route
                    return route, match.groupdict()
        return None, {}


def _expected_size(path: str, headers: Mapping[bytes, bytes]) -> int:
    """How much memory the body may take. An import goes to disk, and a huge body is refused."""
    unknown = limits.BODY_BYTES if b"transfer-encoding" in headers else 0
    size = int(headers.get(b"content-length", unknown))
    return 0 if size > limits.SIMULATION_BODY_BYTES or path.endswith("/import") else size


def _template(scope: Scope) -> str:
    return getattr(scope.get("route"), "path", "other")
