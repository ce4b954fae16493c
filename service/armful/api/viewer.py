"""The routes that the viewer key opens, each with what is taken out of its answer."""

from collections.abc import Callable

from starlette.routing import compile_path

from armful.live.management import redaction
from armful.live.management.redaction import Document

Redact = Callable[[Document], Document]


def _each(redact: Redact) -> Redact:
    return lambda page: page | {"items": list(map(redact, page["items"]))}


ROUTES: dict[tuple[str, str], Redact | None] = {
    ("GET", "/experiments"): _each(redaction.experiment),
    ("GET", "/experiments/{id}"): redaction.experiment,
    ("GET", "/experiments/{id}/changes"): _each(redaction.change),
    ("GET", "/experiments/{id}/report"): redaction.report,
    ("GET", "/experiments/{id}/history"): None,
    ("GET", "/experiments/{id}/candidates"): None,
    ("GET", "/experiments/{id}/items"): None,
    ("GET", "/policies"): None,
    ("GET", "/metrics"): None,
    ("GET", "/key"): None,
    ("POST", "/plan"): None,  # arithmetic on its own body
}
_PATTERNS = [(method, compile_path(template)[0]) for method, template in ROUTES]


def may_call(method: str, path: str) -> bool:
    return any(method == own and pattern.match(path) for own, pattern in _PATTERNS)
