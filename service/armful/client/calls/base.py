"""What all the client's methods share."""

from collections.abc import AsyncGenerator
from typing import TypeVar

from armful.client.base import Page
from armful.client.models import Decision
from armful.client.session import Call, Session

T = TypeVar("T")

LONG_SECONDS = 3_600.0


class Calls:
    _session: Session

    async def _pages(self, route: str, model: type[Page[T]], **query: object) -> AsyncGenerator[T]:
        while True:
            page = await self._session.fetch(Call("GET", route, query=query), model)
            for item in page.items:
                yield item
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor


def id_of(decision: Decision | str) -> str:
    return decision.decision_id if isinstance(decision, Decision) else decision
