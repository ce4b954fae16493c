"""Planning a comparison."""

from armful.api.routing import make_router

router = make_router("Experiments")
