"""The dashboard and the API's documentation. Neither loads anything from another host."""

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

from armful.dashboard import FOLDER

SOURCES = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
DASHBOARD_POLICY = (
    f"{SOURCES}; img-src 'self'; require-trusted-types-for 'script'; trusted-types lit-html"
)
DOCS_POLICY = f"{SOURCES}; img-src 'self' data:"
"""Swagger UI's stylesheet holds its icons."""
HEADERS = {
    "Cache-Control": "no-cache",  # or an upgrade would mix old modules with new
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

PAGES = StaticFiles(directory=FOLDER)
ASSETS = StaticFiles(directory=FOLDER / "static")
SWAGGER_UI = StaticFiles(packages=[("fastapi_swagger", "resources")])

router = APIRouter(include_in_schema=False)


@router.get("/")
async def dashboard(request: Request) -> Response:
    return await _send(PAGES, "index.html", request)


@router.get("/docs")
async def docs(request: Request) -> Response:
    return await _send(PAGES, "docs.html", request, DOCS_POLICY)


@router.get("/favicon.ico")
async def favicon(request: Request) -> Response:
    return await _send(ASSETS, "icon.svg", request)


@router.get("/static/swagger-ui/{path:path}")
async def swagger_ui(path: str, request: Request) -> Response:
    return await _send(SWAGGER_UI, path, request)


@router.get("/static/{path:path}")
async def asset(path: str, request: Request) -> Response:
    return await _send(ASSETS, path, request)


async def _send(
    files: StaticFiles, path: str, request: Request, policy: str = DASHBOARD_POLICY
) -> Response:
    response = await files.get_response(path, request.scope)
    response.headers.update(HEADERS | {"Content-Security-Policy": policy})
    return response
