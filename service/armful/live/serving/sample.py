"""Decides where each draw of a choose is made, so that no experiment holds up another.

A cheap draw is made in the event loop, together with those that came with it. A costly one is made
in a thread, in slices, and experiments take turns. Nothing here is stored: if a request proves to
be a retry or a returning subject, its draw is thrown away.
"""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from armful.bandits.explanation import explain
from armful.bandits.snapshot import Snapshot
from armful.errors import overloaded
from armful.live.experiments.experiment import Experiment
from armful.live.learning.cache import Loaded
from armful.live.runtime.queue import let_arrivals_join
from armful.live.serving.check import CheckedRequest
from armful.live.serving.columns import Draw
from armful.live.serving.draw import draw, draw_alike, query_for
from armful.live.serving.funding import within_budgets
from armful.tuning import Tuning

CHEAP_CELLS = 300_000
"""Work is counted in array cells, of which about this many take a millisecond."""
SLICE_CELLS = 3_000_000
REQUESTS_PER_PASS = 12
"""Reading a model through costs about as much as scoring this many requests with it."""
FIELD_BYTES = 16
"""Nested fields are counted by size, as one for this many bytes of JSON."""
FIELD_CELLS = 100
"""The cost of reading one field of a context or a candidate, in Python."""
DRAW_CELLS = 2_000
"""The cost of writing down one draw."""
AMPLE_CALLS = 64
FEWEST_AHEAD, MOST_AHEAD = 64, 4_096

Draws = list[list[Draw]]


@dataclass(eq=False)
class _Call:
    experiment: Experiment
    snapshot: Snapshot
    requests: list[CheckedRequest]
    costs: list[int]
    overhead: int
    """The cost of a slice, however few its requests."""
    done: asyncio.Future[Draws]
    draws: Draws = field(default_factory=list)


@dataclass
class _Stock:
    """Draws made ahead, for requests that are all alike to the policy."""

    draws: list[Draw] = field(default_factory=list)
    batch: int = FEWEST_AHEAD


class Sampler:
    def __init__(self, tuning: Tuning) -> None:
        self._loop, self._most_waiting = asyncio.get_running_loop(), tuning.waiting_draws
        self._loop_rng, self._thread_rng = np.random.default_rng(tuning.seed).spawn(2)
        self._thread = ThreadPoolExecutor(1, "sampler")
        self._stocks: WeakKeyDictionary[Snapshot, _Stock] = WeakKeyDictionary()
        self._cheap: dict[Snapshot, list[_Call]] = {}
        self._costly: dict[int, deque[_Call]] = {}  # by experiment, whose turn is next first
        self._task: asyncio.Task[None] | None = None
        self._gathering: asyncio.Task[None] | None = None  # held, or it could be collected

    async def draw(
        self, loaded: Loaded, snapshot: Snapshot, requests: list[CheckedRequest]
    ) -> Draws:
        experiment = loaded.experiment
        if _are_alike(loaded, requests):
            return self._from_stock(experiment, snapshot, len(requests))
        costs = [_cost(loaded, request) for request in requests]
        call = _Call(
            experiment, snapshot, requests, costs, _model_cells(loaded), self._loop.create_future()
        )
        if call.overhead + sum(costs) <= CHEAP_CELLS:
            if not self._cheap:
                self._gathering = self._loop.create_task(self._draw_cheap())
            self._cheap.setdefault(snapshot, []).append(call)
        else:
            waiting = self._costly.setdefault(experiment.key, deque())
            if len(waiting) >= self._most_waiting:
                raise overloaded("This experiment's model cannot keep up with its requests.")
            waiting.append(call)
            self._task = self._task or self._loop.create_task(self._draw_costly())
        return await call.done

    async def explain(
        self, loaded: Loaded, snapshot: Snapshot, requests: list[CheckedRequest]
    ) -> dict[int, dict[str, Any]]:
        """By index, the explanations asked for. They are made one at a time, between draws."""
        return {
            index: await self._loop.run_in_executor(
                self._thread, _explanation, loaded.experiment, snapshot, request
            )
            for index, request in enumerate(requests)
            if request.request.explain and not request.refusal and request.positions != 0
        }

    def close(self) -> None:
        if self._task:
            self._task.cancel()
        self._thread.shutdown(wait=False)

    def _from_stock(self, experiment: Experiment, snapshot: Snapshot, count: int) -> Draws:
        stock = self._stocks.get(snapshot) or self._stocks.setdefault(snapshot, _Stock())
        if len(stock.draws) < count:
            stock.draws += draw_alike(experiment, snapshot, max(count, stock.batch), self._loop_rng)
            stock.batch = min(4 * stock.batch, MOST_AHEAD)
        return [[stock.draws.pop()] for _ in range(count)]

    async def _draw_cheap(self) -> None:
        await let_arrivals_join(lambda: sum(map(len, self._cheap.values())), AMPLE_CALLS)
        waiting, self._cheap = self._cheap, {}
        for calls in waiting.values():
            parts = [(call, call.requests) for call in calls]
            _deliver(parts, _draw_together(parts, self._loop_rng))

    async def _draw_costly(self) -> None:
        while self._costly:
            key, waiting = next(iter(self._costly.items()))
            if parts := _next_slice(waiting):
                work = partial(_draw_together, parts, self._thread_rng)
                _deliver(parts, await self._loop.run_in_executor(self._thread, work))
            del self._costly[key]
            if unfinished := deque(call for call in waiting if not call.done.done()):
                self._costly[key] = unfinished
        self._task = None


_Parts = list[tuple[_Call, list[CheckedRequest]]]


def _are_alike(loaded: Loaded, requests: list[CheckedRequest]) -> bool:
    """Whether one distribution serves them all. It is cheap, since the bank is bounded."""
    return not loaded.experiment.policy.contextual and all(map(_is_plain, requests))


def _is_plain(checked: CheckedRequest) -> bool:
    is_single = checked.positions is None and not checked.refusal
    has_own_side = checked.baseline is not None or checked.is_held_out is not None
    has_own_arms = checked.options or checked.funding
    return is_single and not (has_own_arms or has_own_side or checked.request.deferred)


def _explanation(
    experiment: Experiment, snapshot: Snapshot, request: CheckedRequest
) -> dict[str, Any]:
    query = query_for(experiment, [within_budgets(experiment, request._replace(positions=None))])
    return explain(experiment.policy, snapshot, query).model_dump(mode="json")


def _model_cells(loaded: Loaded) -> int:
    """The cost of reading the whole model, or 0 for a metered one, which states its own cost."""
    return loaded.size // 8 if loaded.experiment.policy.contextual and not loaded.metered else 0


def _cost(loaded: Loaded, request: CheckedRequest) -> int:
    experiment, options = loaded.experiment, request.options
    candidates = len(options.ids) if options else experiment.problem.size
    cells = DRAW_CELLS + loaded.draws * candidates * (request.positions or 1)
    if scorer := loaded.metered:
        size = len(orjson.dumps(options.features)) if options else experiment.active_features_size
        return cells + scorer.cells(candidates, len(request.context or ""), size)
    if experiment.policy.contextual:
        rows = [request.request.context, *(options.features if options else ())]
        fields = max(sum(len(row or ()) for row in rows), len(request.context or "") // FIELD_BYTES)
        cells += _model_cells(loaded) // REQUESTS_PER_PASS + FIELD_CELLS * fields
    return cells


def _next_slice(waiting: deque[_Call]) -> _Parts:
    """The next requests of the first calls that share a snapshot, as many as fit in one turn."""
    parts: _Parts = []
    cells, most = 0, max(SLICE_CELLS, 4 * waiting[0].overhead)
    for call in waiting:
        if call.done.done():
            continue
        if cells >= most or (parts and call.snapshot is not parts[0][0].snapshot):
            break
        start = end = len(call.draws)
        while end < len(call.requests) and cells < most:
            cells, end = cells + call.costs[end], end + 1
        parts.append((call, call.requests[start:end]))
    return parts


def _draw_together(parts: _Parts, rng: np.random.Generator) -> list[Draws | Exception]:
    call, requests = parts[0][0], [request for _, own in parts for request in own]
    try:
        draws = iter(draw(call.experiment, call.snapshot, requests, rng))
    except Exception as error:
        if len(parts) == 1:
            return [error]
        return [_draw_together([part], rng)[0] for part in parts]  # only one may be at fault
    return [[next(draws) for _ in own] for _, own in parts]


def _deliver(parts: _Parts, results: list[Draws | Exception]) -> None:
    for (call, _), result in zip(parts, results, strict=True):
        if call.done.done():
            continue
        if isinstance(result, Exception):
            call.done.set_exception(result)
            continue
        call.draws += result
        if len(call.draws) == len(call.requests):
            call.done.set_result(call.draws)
