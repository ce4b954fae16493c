"""The table of candidates."""

from armful.api.routing import make_router

router = make_router("Results")
