"""Every route of the API, as a method. `Client` runs these same methods."""

from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any, Literal, Self, TypeVar, Unpack

import anyio

from armful.client import arguments, fallbacks, wire
from armful.client.answers import (
    Decision,
    Decisions,
    Experiment,
    Imported,
    LoggedDecision,
    Page,
    PolicyInfo,
    RewardResult,
    RewardResults,
)
from armful.client.arguments import Arm, ChooseFields, Label, RewardFields, RewardItem
from armful.client.reports import History, Report
from armful.client.session import Call, Session
from armful.client.studies import Evaluation, Job, Simulation, Study
from armful.client.wire import keyed, path
from armful.errors import ArmfulError, Invalid, Unavailable

T = TypeVar("T")

LONG_SECONDS = 3_600.0
POLL_SECONDS = 0.2


class AsyncClient:
    """A client of one server. Make one and share it: it keeps its connections open.

    A call takes at most `deadline` seconds, retries included, and one that has a fallback at
    most `fallback_deadline`. Choosing and rewarding try a new connection after `attempt_timeout`
    seconds of silence. Failures are raised as the errors of `armful.errors`.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        deadline: float = 10.0,
        fallback_deadline: float = 1.0,
        attempt_timeout: float = 2.0,
    ) -> None:
        self._session = Session(url, key, deadline, fallback_deadline, attempt_timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    async def is_ready(self, *, deadline: float | None = None) -> bool:
        """Whether the server can decide and store. One that is starting has until the deadline."""
        try:
            await self._session.send(Call("GET", "/readyz", deadline=deadline, quick=True))
        except ArmfulError as error:
            if not wire.is_outage(error):
                raise
            return False
        return True

    # Deciding and rewarding

    async def choose(
        self,
        experiment_id: str,
        *,
        fallback: Arm | None = None,
        deadline: float | None = None,
        **fields: Unpack[ChooseFields],
    ) -> Decision:
        """Pick an arm. If the service is slow or down, `fallback` is returned, marked as one."""
        route = path("experiment", experiment_id, "/choose")
        call = Call("POST", route, keyed(fields), deadline=deadline, quick=True)
        if fallback is None:
            return await self._session.fetch(call, Decision)
        spare = fallbacks.decision(experiment_id, fallback)  # a bad one shows before an outage
        return await self._session.fetch_or_none(call, Decision) or spare

    async def rank(
        self,
        experiment_id: str,
        k: int,
        *,
        fallback: Sequence[Arm] | None = None,
        deadline: float | None = None,
        **fields: Unpack[ChooseFields],
    ) -> list[Decision]:
        """Fill `k` positions with distinct arms, or failing that with the first of `fallback`."""
        route = path("experiment", experiment_id, "/rank")
        call = Call("POST", route, keyed({**fields, "k": k}), deadline=deadline, quick=True)
        if fallback is None:
            return (await self._session.fetch(call, Decisions)).decisions
        if isinstance(fallback, str | Mapping):
            raise Invalid('The `fallback` of a slate is a list of arms, as in ["red", "blue"].')
        spare = [
            fallbacks.decision(experiment_id, arm, position)
            for position, arm in enumerate(fallback[:k], start=1)
        ]
        slate = await self._session.fetch_or_none(call, Decisions)
        return slate.decisions if slate else spare

    async def choose_batch(
        self, experiment_id: str, requests: Iterable[ChooseFields], *, deadline: float | None = None
    ) -> list[Decision]:
        """A decision for each request, in order, all or nothing."""
        route = path("experiment", experiment_id, "/choose/batch")
        body = {"requests": [keyed(request) for request in requests]}
        call = Call("POST", route, body, deadline=deadline, quick=True)
        return (await self._session.fetch(call, Decisions)).decisions

    async def reward(
        self,
        decision: Decision | str,
        reward: float | EllipsisType = ...,
        *,
        deadline: float | None = None,
        **fields: Unpack[RewardFields],
    ) -> RewardResult:
        """Report how a decision turned out. In a binary experiment, `reward` is 1 by default."""
        id = _id_of(decision)
        if fallbacks.is_fallback(id):
            return fallbacks.unrewarded(id)
        return await self._reward({**fields, "decision_id": id}, reward, deadline)

    async def reward_subject(
        self,
        experiment_id: str,
        subject: Label,
        reward: float | EllipsisType = ...,
        *,
        deadline: float | None = None,
        **fields: Unpack[RewardFields],
    ) -> RewardResult:
        """Reward the subject's latest decision."""
        body = {**fields, "experiment_id": experiment_id, "subject": subject}
        return await self._reward(body, reward, deadline)

    async def reward_batch(
        self, rewards: Iterable[RewardItem], *, deadline: float | None = None
    ) -> list[RewardResult]:
        """A result for each reward, in order. A bad one has the status `error`, and stops none."""
        items = [keyed(item) for item in rewards]
        real = [item for item in items if not fallbacks.is_fallback(item.get("decision_id"))]
        call = Call("POST", "/reward/batch", {"rewards": real}, deadline=deadline, quick=True)
        results = iter((await self._session.fetch(call, RewardResults)).results if real else ())
        return [
            fallbacks.unrewarded(item["decision_id"])
            if fallbacks.is_fallback(item.get("decision_id"))
            else next(results)
            for item in items
        ]

    async def void(self, decision: Decision | str, *, deadline: float | None = None) -> None:
        """Take a decision out of learning and reports. It needs the admin key."""
        if not fallbacks.is_fallback(id := _id_of(decision)):
            route = path("decision", id, "/void")
            await self._session.send(Call("POST", route, deadline=deadline, quick=True))

    # Experiments

    async def create_experiment(
        self, id: str, arms: Sequence[Arm] = (), **fields: Unpack[arguments.ExperimentFields]
    ) -> Experiment:
        """Create an experiment. It is idempotent, so a backend may call it at every start."""
        call = Call("POST", "/experiments", {"id": id, "arms": arms, **fields})
        return await self._session.fetch(call, Experiment)

    async def experiment(self, id: str) -> Experiment:
        return await self._session.fetch(Call("GET", path("experiment", id)), Experiment)

    def experiments(self) -> AsyncGenerator[Experiment]:
        """List all experiments, oldest first."""
        return self._pages("/experiments", Page[Experiment])

    async def update_experiment(
        self,
        id: str,
        *,
        deadline: float | None = None,
        **changes: Unpack[arguments.ExperimentChanges],
    ) -> Experiment:
        """Change an experiment. None clears a field.

        A new policy first learns from the log, which may take long.
        """
        if deadline is None and "policy" in changes:
            deadline = LONG_SECONDS
        call = Call("PATCH", path("experiment", id), changes, deadline=deadline)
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
        """Retire or bring back an arm, or change its payload, value or cost."""
        route = path("experiment", experiment_id, f"/arms/{wire.segment(arm)}")
        return await self._session.fetch(Call("PATCH", route, changes), Experiment)

    def policies(self) -> AsyncGenerator[PolicyInfo]:
        return self._pages("/policies", Page[PolicyInfo])

    # Results

    async def report(
        self, experiment_id: str, *, confidence: float | None = None, tolerance: float | None = None
    ) -> Report:
        query = {"confidence": confidence, "tolerance": tolerance}
        call = Call("GET", path("experiment", experiment_id, "/report"), query=query)
        return await self._session.fetch(call, Report)

    async def history(self, experiment_id: str) -> History:
        call = Call("GET", path("experiment", experiment_id, "/history"))
        return await self._session.fetch(call, History)

    async def decision(self, decision: Decision | str) -> LoggedDecision:
        """Fetch a logged decision, with its context and its rewards."""
        call = Call("GET", path("decision", _id_of(decision)))
        return await self._session.fetch(call, LoggedDecision)

    def decisions(
        self,
        experiment_id: str,
        *,
        order: Literal["oldest", "newest"] = "oldest",
        page_size: int = 1_000,
    ) -> AsyncGenerator[LoggedDecision]:
        """The whole log, fetched a page at a time as it is read."""
        route = path("experiment", experiment_id, "/decisions")
        return self._pages(route, Page[LoggedDecision], order=order, limit=page_size)

    async def import_log(
        self,
        experiment_id: str,
        source: wire.Upload,
        *,
        deadline: float = LONG_SECONDS,
        **options: Unpack[arguments.ImportOptions],
    ) -> int:
        """Add past decisions from a path, a binary file, bytes or chunks. Returns how many."""
        route, upload = path("experiment", experiment_id, "/import"), wire.chunks(source)
        call = Call(
            "POST", route, query=options, upload=upload, deadline=deadline, repeatable=False
        )
        return (await self._session.fetch(call, Imported)).imported

    def export_log(
        self,
        experiment_id: str,
        format: Literal["csv", "jsonl"] = "csv",
        *,
        deadline: float = LONG_SECONDS,
    ) -> AsyncGenerator[bytes]:
        """The log as chunks of a file that `import_log` reads."""
        route = path("experiment", experiment_id, "/export")
        return self._session.download(
            Call("GET", route, query={"format": format}, deadline=deadline)
        )

    # Studies

    async def simulate(
        self,
        environment: Mapping[str, Any] | str,
        *,
        deadline: float = LONG_SECONDS,
        **settings: Unpack[arguments.SimulationSettings],
    ) -> Simulation:
        """Play policies in an environment. Given an experiment's id, in one fitted to its log."""
        call = replace(_simulation(environment, settings), deadline=deadline)
        return await self._session.fetch(call, Simulation)

    async def evaluate(
        self,
        experiment_id: str,
        *,
        deadline: float = LONG_SECONDS,
        **settings: Unpack[arguments.EvaluationSettings],
    ) -> Evaluation:
        """Estimate from the log what other policies would have earned."""
        call = replace(_evaluation(experiment_id, settings), deadline=deadline)
        return await self._session.fetch(call, Evaluation)

    async def start_simulation(
        self, environment: Mapping[str, Any] | str, **settings: Unpack[arguments.SimulationSettings]
    ) -> Job[Simulation]:
        """Start `simulate` as a background job."""
        call = _as_job(_simulation(environment, settings))
        return await self._session.fetch(call, Job[Simulation])

    async def start_evaluation(
        self, experiment_id: str, **settings: Unpack[arguments.EvaluationSettings]
    ) -> Job[Evaluation]:
        """Start `evaluate` as a background job."""
        call = _as_job(_evaluation(experiment_id, settings))
        return await self._session.fetch(call, Job[Evaluation])

    async def job(self, id: str) -> Job[Simulation | Evaluation]:
        return await self._session.fetch(Call("GET", path("job", id)), Job[Simulation | Evaluation])

    async def wait(self, job: Job[Study], *, deadline: float = LONG_SECONDS) -> Study:
        """Wait for a job's result. A job that outlasts the deadline goes on running."""
        with anyio.move_on_after(deadline):
            while job.result is None:
                if job.error:
                    raise ArmfulError(job.error.detail, job.error.code)
                if job.state == "cancelled":
                    raise ArmfulError("The job was cancelled.", "cancelled")
                await anyio.sleep(POLL_SECONDS)
                job = await self._session.fetch(Call("GET", path("job", job.id)), type(job))
            return job.result
        raise Unavailable("The job has not finished. Wait again, or cancel it.", "timed_out")

    async def cancel_job(self, id: str) -> None:
        await self._session.send(Call("DELETE", path("job", id)))

    async def _reward(
        self, body: dict[str, Any], reward: float | EllipsisType, deadline: float | None
    ) -> RewardResult:
        # None is sent, and refused: an outcome that is missing must not count as the default of 1.
        body = body if reward is ... else {**body, "reward": reward}
        call = Call("POST", "/reward", keyed(body), deadline=deadline, quick=True)
        return await self._session.fetch(call, RewardResult)

    async def _pages(self, route: str, model: type[Page[T]], **query: object) -> AsyncGenerator[T]:
        while True:
            page = await self._session.fetch(Call("GET", route, query=query), model)
            for item in page.items:
                yield item
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor


def _id_of(decision: Decision | str) -> str:
    return decision.decision_id if isinstance(decision, Decision) else decision


def _simulation(environment: Mapping[str, Any] | str, settings: Mapping[str, Any]) -> Call:
    if isinstance(environment, str):
        return Call("POST", path("experiment", environment, "/simulate"), settings)
    return Call("POST", "/simulate", {**settings, "environment": environment})


def _evaluation(experiment_id: str, settings: Mapping[str, Any]) -> Call:
    return Call("POST", path("experiment", experiment_id, "/evaluate"), settings)


def _as_job(call: Call) -> Call:
    return replace(call, headers={"Prefer": "respond-async"}, repeatable=False)
