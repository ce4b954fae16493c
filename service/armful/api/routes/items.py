"""The table of a catalogue's items."""

from armful.api.routing import make_router

router = make_router("Results")
