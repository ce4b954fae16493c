"""Puts many requests to a snapshot at once, and writes down what it draws."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat, starmap
from typing import Any, NamedTuple

import numpy as np
import orjson

from armful.bandits.events import Group
from armful.bandits.problem import Problem
from armful.bandits.query import Query, telling_values
from armful.bandits.snapshot import BANK_DRAWS, Choice, Snapshot
from armful.bandits.types import Array, Rng
from armful.live.experiments.experiment import Experiment
from armful.live.learning.inbox import DISTRIBUTION
from armful.live.serving.check import CheckedRequest
from armful.live.serving.options import Options
from armful.live.serving.requests import ChooseRequest
from armful.live.serving.transaction import UNREAD_FEATURES

QUERY_CELLS = 1 << 20
"""Bounds requests × draws × arms in one query, and so the memory."""
LOGGED_CANDIDATES = 100
PLAIN = CheckedRequest(ChooseRequest())
HELD_OUT = {Group.NEITHER: None, Group.POLICY: False, Group.HOLDOUT: True}


class Draw(NamedTuple):
    """The columns of a decision that the draw settles, in the table's order."""

    arm: str
    slot: int
    probability: float
    distribution: bytes | None
    held_out: bool | None
    features: str | None
    candidates: str | None
    position: int | None
    partner: int | None
    value: float
    value_given: bool | None
    candidate_values: str | None
    candidate_features: str | None = None
    baseline: str | None = None
    holdout: float | None = None
    agreement: float | None = None
    cluster: int | None = None
    item: str | None = None
    price: float | None = None
    block: int | None = None
    shuffled: int | None = None
    deferred: bool | None = None


def draw(
    experiment: Experiment, snapshot: Snapshot, requests: Sequence[CheckedRequest], rng: Rng
) -> list[list[Draw]]:
    """For each request one draw, a slate of them, or none if it is refused."""
    draws: list[list[Draw]] = [[] for _ in requests]
    together: list[int] = []
    for index, request in enumerate(requests):
        if request.refusal:
            continue
        if request.positions is None and not (
            experiment.policy.scores_features and request.options
        ):
            together.append(index)
            continue
        query = _query(experiment, [request])
        if request.positions is None:
            choice = snapshot.choose(query, rng)
        else:
            choice = snapshot.rank(query, request.positions, rng)
        draws[index] = _write_down(experiment, [request] * (request.positions or 1), query, choice)

    varied = experiment.policy.contextual or any(requests[index].options for index in together)
    size = max(QUERY_CELLS // (BANK_DRAWS * experiment.problem.size if varied else 1), 1)
    for start in range(0, len(together), size):
        indices = together[start : start + size]
        group = [requests[index] for index in indices]
        query = _query(experiment, group)
        drawn = _write_down(experiment, group, query, snapshot.choose(query, rng))
        for index, one in zip(indices, drawn, strict=True):
            draws[index].append(one)
    return draws


def draw_alike(experiment: Experiment, snapshot: Snapshot, count: int, rng: Rng) -> list[Draw]:
    """For requests that are all the same to the policy. Each distinct result is written once."""
    query = replace(_query(experiment, [PLAIN]), requests=count)
    choice = snapshot.choose(query, rng)
    kinds = choice.column[0] * len(Group) + choice.group[0]
    if choice.partner is not None:
        kinds = kinds * (choice.partner.max() + 1) + choice.partner[0]
    _, first, kind = np.unique(kinds, return_index=True, return_inverse=True)
    distinct = Choice(
        choice.column[:, first],
        choice.probability[:, first],
        choice.distribution,
        choice.group[:, first],
        None if choice.partner is None else choice.partner[:, first],
    )
    draws = _write_down(experiment, [PLAIN] * len(first), query, distinct)
    return [draws[index] for index in kind.tolist()]


def _query(experiment: Experiment, requests: Sequence[CheckedRequest]) -> Query:
    policy, problem, active = experiment.policy, experiment.problem, experiment.active_slots
    context = [each.request.context for each in requests] if policy.contextual else None
    if len(requests) == 1 and (only := requests[0].options):
        values = telling_values(np.array(only.values))
        return Query(
            1, np.array(only.slots), None, values, context, only.features or None, only.ids
        )
    if not any(each.options for each in requests):
        features = experiment.active_features if policy.scores_features else None
        values = telling_values(problem.values[active])
        return Query(len(requests), active, None, values, context, features)

    eligible = np.zeros((len(requests), problem.size), bool)
    worth = np.tile(problem.values, (len(requests), 1))
    for row, each in enumerate(requests):
        eligible[row, each.options.slots if each.options else active] = True
        if each.options:
            worth[row, each.options.slots] = each.options.values
    arms = np.flatnonzero(eligible.any(axis=0))
    values = telling_values(worth[:, arms])
    return Query(len(requests), arms, eligible[None, :, arms], values, context)


def _write_down(
    experiment: Experiment, requests: Sequence[CheckedRequest], query: Query, choice: Choice
) -> list[Draw]:
    columns, slots = choice.column[0].tolist(), query.arms[choice.column[0]].tolist()
    arms = [experiment.arms[slot].id for slot in slots]
    features = [_unread(request.options) for request in requests]
    if query.features is not None:
        chosen = (query.features[column] for column in columns)
        features = [None if own is None else _json(own) for own in chosen]
        if options := requests[0].options:
            arms = [options.ids[column] for column in columns]
    values = [
        _value(experiment, request.options, slot, arm)
        for request, slot, arm in zip(requests, slots, arms, strict=True)
    ]
    rows = zip(
        arms,
        slots,
        choice.probability[0].tolist(),
        _distributions(experiment.problem, query.arms, choice.distribution[0]),
        map(HELD_OUT.__getitem__, choice.group[0].tolist()),
        features,
        [_candidates(each.options) if each.options else None for each in requests],
        repeat(None) if requests[0].positions is None else range(1, len(requests) + 1),
        repeat(None) if choice.partner is None else choice.partner[0].tolist(),
        *zip(*values, strict=True),
        strict=False,
    )
    return list(starmap(Draw, rows))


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


def _unread(options: Options | None) -> str | None:
    return UNREAD_FEATURES if options and options.has_unread_features else None


def _candidates(options: Options) -> str | None:
    return _json(options.ids) if len(options.ids) <= LOGGED_CANDIDATES else None


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
