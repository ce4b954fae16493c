"""The table of a catalogue's items."""

from typing import Annotated

from fastapi import Query, Response

from armful import limits
from armful.api import schemas
from armful.api.problems import declared
from armful.api.routing import Call, Cursor, ExperimentId, Limit, make_router, reply
from armful.bandits.reporting.items import ItemTable, Order
from armful.bandits.reporting.models.findings import CatalogueItem
from armful.live.learning.states import State
from armful.live.management.queries import Page, number_in, page

router = make_router("Results")
router.responses |= declared(404)

Search = Annotated[
    str,
    Query(
        max_length=limits.TEXT_CHARACTERS, description="Only ids that contain this, in any case."
    ),
]


@router.get("/experiments/{id}/items", response_model=schemas.Page[CatalogueItem])
async def list_items(
    id: ExperimentId,
    call: Call,
    limit: Limit = 100,
    cursor: Cursor = None,
    order: Order = "offers",
    search: Search = "",
) -> Response:
    """The items of a catalogue, the highest in `order` first. Other experiments have none."""
    options = number_in(cursor), limit, order, search
    return reply(await call.service.reporter.read(id, _page, *options))


def _page(state: State, start: int, limit: int, order: Order, search: str) -> Page:
    if not state.experiment.problem.is_catalogue:
        return page([], None)
    table = ItemTable(state.experiment.policy, state.knowledge)
    items, has_more = table.page(start, limit, order, search)
    return page([item.model_dump() for item in items], str(start + limit) if has_more else None)
