"""The table of candidates."""

from fastapi import Response

from armful.api.problems import declared
from armful.api.routing import Call, Cursor, ExperimentId, Limit, make_router, reply
from armful.bandits.reporting.models.candidates import CandidatePage
from armful.bandits.reporting.serving import candidate_page
from armful.live.learning.states import State
from armful.live.management.queries import number_in

router = make_router("Results")
router.responses |= declared(404)


@router.get("/experiments/{id}/candidates", response_model=CandidatePage)
async def list_candidates(
    id: ExperimentId, call: Call, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    """Every id that was served, arm or not, busiest first. Traffic can move rows between pages."""
    return reply(await call.service.reporter.read(id, _page, number_in(cursor), limit))


def _page(state: State, start: int, limit: int) -> str:
    return candidate_page(state.knowledge, start, limit).model_dump_json()
