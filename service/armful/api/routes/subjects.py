"""Looking up and erasing a subject."""

from armful.api.routing import make_router

router = make_router("Subjects")
