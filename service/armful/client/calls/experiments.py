"""Creating and changing experiments."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Unpack

from armful.client import arguments, models, wire
from armful.client.base import Arm, Label, Page
from armful.client.calls.base import LONG_SECONDS, Calls
from armful.client.models import Experiment, PolicyInfo
from armful.client.session import Call
from armful.client.wire import path

RELEARNED = frozenset({"policy", "reward", "metrics", "control", "holdout", "position_weights"})
"""A change to one of these may have the server learn from the whole log before it answers."""


class ExperimentCalls(Calls):
    async def create_experiment(
        self, id: str, arms: Sequence[Arm] = (), **fields: Unpack[arguments.ExperimentFields]
    ) -> Experiment:
        """Create an experiment. It is idempotent, so a backend may call it at every start."""
        call = Call("POST", "/experiments", {"id": id, "arms": arms, **fields})
        return await self._session.fetch(call, Experiment)

    async def experiment(self, id: str) -> Experiment:
        return await self._session.fetch(Call("GET", path("experiment", id)), Experiment)

    def experiments(self, *, archived: bool = False) -> AsyncGenerator[Experiment]:
        """List the experiments, oldest first. With `archived`, those too."""
        return self._pages("/experiments", Page[Experiment], archived=archived or None)

    async def update_experiment(
        self,
        id: str,
        *,
        deadline: float | None = None,
        if_match: str | None = None,
        **changes: Unpack[arguments.ExperimentChanges],
    ) -> Experiment:
        """Change an experiment. None clears a field.

        A new policy, or a new way of counting, first learns from the log, which may take long.
        With `if_match`, the `etag` that you read, someone else's change since raises `Conflict`.
        """
        if deadline is None and not RELEARNED.isdisjoint(changes):
            deadline = LONG_SECONDS
        headers = {"If-Match": if_match} if if_match else {}
        call = Call("PATCH", path("experiment", id), changes, headers=headers, deadline=deadline)
        return await self._session.fetch(call, Experiment)

    async def delete_experiment(self, id: str) -> None:
        """Delete an experiment and its decisions."""
        await self._session.send(Call("DELETE", path("experiment", id), repeatable=False))

    async def add_arm(self, experiment_id: str, arm: Arm) -> Experiment:
        body = arm if isinstance(arm, Mapping) else {"id": arm}
        call = Call("POST", path("experiment", experiment_id, "/arms"), body, repeatable=False)
        return await self._session.fetch(call, Experiment)

    async def update_arm(
        self, experiment_id: str, arm: Label, **changes: Unpack[arguments.ArmChanges]
    ) -> Experiment:
        """Retire or bring back an arm, or change its settings."""
        route = path("experiment", experiment_id, f"/arms/{wire.segment(arm)}")
        return await self._session.fetch(Call("PATCH", route, changes), Experiment)

    def policies(self) -> AsyncGenerator[PolicyInfo]:
        return self._pages("/policies", Page[PolicyInfo])

    async def plan(self, **fields: Unpack[arguments.PlanFields]) -> models.Forecast:
        """How many subjects and days a test needs."""
        return await self._session.fetch(Call("POST", "/plan", fields), models.Forecast)

    def changes(self, experiment_id: str) -> AsyncGenerator[models.Change]:
        """Who changed what, oldest first."""
        return self._pages(path("experiment", experiment_id, "/changes"), Page[models.Change])

    async def webhook(self, experiment_id: str) -> models.Webhook:
        """The secret that signs its messages, and how the latest of them fared."""
        call = Call("GET", path("experiment", experiment_id, "/webhook"))
        return await self._session.fetch(call, models.Webhook)
