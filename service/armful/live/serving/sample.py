"""Puts many requests to a snapshot at once, and writes down what it draws."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from armful.bandits.events import Group
from armful.bandits.problem import Problem
from armful.bandits.query import Query, telling_values
from armful.bandits.snapshot import Choice
from armful.bandits.types import Array, Rng
from armful.live.experiments.experiment import Experiment
from armful.live.learning.cache import Served
from armful.live.learning.inbox import DISTRIBUTION
from armful.live.serving.check import Ask, Options
from armful.storage import ids
from armful.storage.records import Decision

QUERY_CELLS = 1 << 20
"""Bounds requests × draws × arms in one query, and so the memory."""
LOGGED_CANDIDATES = 100
HELD_OUT = {Group.NEITHER: None, Group.POLICY: False, Group.HOLDOUT: True}


class Drawer:
    def __init__(self, rng: Rng) -> None:
        self._rng = rng
        self._next_order = 0

    def draw(
        self, served: Served, asks: Sequence[Ask], now: int
    ) -> Iterator[tuple[Ask, list[Decision]]]:
        """Each ask with its new decisions: one, or a slate."""
        experiment, snapshot = served.experiment, served.snapshot
        shared = experiment.policy.scores_features
        together: list[Ask] = []
        for ask in asks:
            if ask.positions is None and not (shared and ask.options):
                together.append(ask)
                continue
            query = _query(experiment, [ask])
            if ask.positions is None:
                choice = snapshot.choose(query, self._rng)
            else:
                choice = snapshot.rank(query, ask.positions, self._rng)
            yield ask, self._write_down(served, [ask] * (ask.positions or 1), query, choice, now)

        varied = experiment.policy.contextual or any(ask.options for ask in together)
        cells = served.draws * experiment.problem.size if varied else 1
        size = max(QUERY_CELLS // cells, 1)
        for start in range(0, len(together), size):
            group = together[start : start + size]
            query = _query(experiment, group)
            decisions = self._write_down(
                served, group, query, snapshot.choose(query, self._rng), now
            )
            yield from zip(group, ([decision] for decision in decisions), strict=True)

    def _write_down(
        self, served: Served, asks: Sequence[Ask], query: Query, choice: Choice, now: int
    ) -> list[Decision]:
        experiment, count = served.experiment, len(asks)
        first = max(self._next_order, now * ids.ORDER_PER_MICROSECOND)
        if first > (now + 1000) * ids.ORDER_PER_MICROSECOND:  # the clock was set back
            first = now * ids.ORDER_PER_MICROSECOND
        self._next_order = first + count
        columns, slots = choice.column[0].tolist(), query.arms[choice.column[0]].tolist()
        requests = [ask.request for ask in asks]
        arms = [experiment.arms[slot].id for slot in slots]
        features: Any = repeat(None)
        if query.features is not None:
            features = [_json(query.features[column]) for column in columns]
            if options := asks[0].options:
                arms = [options.ids[column] for column in columns]
        values = [
            _value(experiment, ask.options, slot, arm)
            for ask, slot, arm in zip(asks, slots, arms, strict=True)
        ]
        rows = zip(
            ids.for_decisions(experiment.key, range(first, first + count), count),
            repeat(now),
            arms,
            slots,
            choice.probability[0].tolist(),
            _distributions(experiment.problem, query.arms, choice.distribution[0]),
            map(HELD_OUT.__getitem__, choice.group[0].tolist()),
            [request.subject for request in requests],
            [_json(request.context) if request.context else None for request in requests],
            features,
            [_candidates(ask.options) if ask.options else None for ask in asks],
            repeat(None) if asks[0].positions is None else range(1, count + 1),
            repeat(None) if choice.partner is None else choice.partner[0].tolist(),
            *zip(*values, strict=True),
            strict=False,
        )
        return [Decision(*row) for row in rows]


def _query(experiment: Experiment, asks: Sequence[Ask]) -> Query:
    policy, problem, active = experiment.policy, experiment.problem, experiment.active_slots
    context = [ask.request.context for ask in asks] if policy.contextual else None
    if len(asks) == 1 and (only := asks[0].options):
        values = telling_values(np.array(only.values))
        return Query(1, np.array(only.slots), None, values, context, only.features or None)
    if not any(ask.options for ask in asks):
        features = [experiment.features_of(s) for s in active] if policy.scores_features else None
        values = telling_values(problem.values[active])
        return Query(len(asks), active, None, values, context, features)

    eligible = np.zeros((len(asks), problem.size), bool)
    worth = np.tile(problem.values, (len(asks), 1))
    for row, ask in enumerate(asks):
        eligible[row, ask.options.slots if ask.options else active] = True
        if ask.options:
            worth[row, ask.options.slots] = ask.options.values
    arms = np.flatnonzero(eligible.any(axis=0))
    return Query(len(asks), arms, eligible[None, :, arms], telling_values(worth[:, arms]), context)


def _distributions(problem: Problem, arms: Array, distribution: Array) -> Any:
    """Each request's chances by slot, for experiments small enough to get a verdict."""
    if not problem.comparable:
        return repeat(None)
    # A product, because a shared model's unlisted candidates add up in one slot.
    by_slot = (distribution @ (arms[:, None] == np.arange(problem.size))).astype(DISTRIBUTION)
    return repeat(by_slot.tobytes()) if len(by_slot) == 1 else [row.tobytes() for row in by_slot]


def _value(
    experiment: Experiment, options: Options | None, slot: int, arm: str
) -> tuple[float, bool | None, str | None]:
    """The decision's `value`, `value_given` and `candidate_values`."""
    if options is None or options.given.count(None) == len(options.given):
        return experiment.arms[slot].value, None, None
    column = options.ids.index(arm)
    logged = _json(options.given) if len(options.ids) <= LOGGED_CANDIDATES else None
    return options.values[column], options.given[column] is not None or None, logged


def _candidates(options: Options) -> str | None:
    return _json(options.ids) if len(options.ids) <= LOGGED_CANDIDATES else None


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
