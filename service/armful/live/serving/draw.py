"""Turns checked requests into a query for a snapshot, and what it draws into rows of the log."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, repeat
from typing import Any

import numpy as np

from armful.bandits.decision_rules import Contextual, Metered
from armful.bandits.events import CLUSTERS, HoldoutSide
from armful.bandits.problem import Problem
from armful.bandits.query import NO_BASELINE, UNAVAILABLE, Query, telling_values
from armful.bandits.snapshot import BANK_DRAWS, Choice, Snapshot
from armful.bandits.types import Array, Rng
from armful.live.experiments.experiment import Experiment
from armful.live.learning.inbox import DISTRIBUTION
from armful.live.serving.check import PLAIN, CheckedRequest
from armful.live.serving.columns import Draw, write_down
from armful.live.serving.funding import spends_the_last, within_budgets

QUERY_CELLS = 1 << 20
"""Bounds requests × draws × arms in one query, and so the memory."""
HELD_OUT = {HoldoutSide.NEITHER: None, HoldoutSide.POLICY: False, HoldoutSide.HOLDOUT: True}


def draw(
    experiment: Experiment, snapshot: Snapshot, requests: Sequence[CheckedRequest], rng: Rng
) -> list[list[Draw]]:
    """For each request one draw or a slate of them, or none if it is refused or out of budget."""
    draws: list[list[Draw]] = [[] for _ in requests]
    together: list[int] = []
    apart: list[int] = []
    for index, request in enumerate(requests):
        if request.refusal or request.positions == 0:
            continue
        if request.positions:
            draws[index] = _slate(experiment, snapshot, request, rng)
        elif experiment.policy.scores_features and request.options:
            apart.append(index)
        else:
            together.append(index)

    scored = _scored(snapshot, [requests[index] for index in apart])
    for index, scores in zip(apart, scored, strict=False):
        [draws[index]] = _choices(experiment, snapshot, [requests[index]], rng, scores)

    varied = experiment.policy.contextual or any(requests[index].options for index in together)
    size = max(QUERY_CELLS // (BANK_DRAWS * experiment.problem.size if varied else 1), 1)
    while together:
        drawn = _choices(experiment, snapshot, [requests[index] for index in together[:size]], rng)
        for index, own in zip(together, drawn, strict=False):
            draws[index] = own
        del together[: len(drawn)]
    return draws


def draw_alike(experiment: Experiment, snapshot: Snapshot, count: int, rng: Rng) -> list[Draw]:
    """Draws for requests that are all alike to the policy. Equal results share one `Draw`."""
    query = replace(query_for(experiment, [PLAIN]), requests=count)
    choice = snapshot.choose(query, rng)
    kinds = choice.column[0] * len(HoldoutSide) + choice.side[0]
    if choice.partner is not None:
        kinds = kinds * (choice.partner.max() + 1) + choice.partner[0]
    _, first, kind = np.unique(kinds, return_index=True, return_inverse=True)
    distinct = replace(
        choice,
        column=choice.column[:, first],
        probability=choice.probability[:, first],
        side=choice.side[:, first],
        partner=None if choice.partner is None else choice.partner[:, first],
    )
    draws = _write_down(experiment, [PLAIN] * len(first), query, distinct)
    return [draws[index] for index in kind.tolist()]


def _scored(snapshot: Snapshot, requests: Sequence[CheckedRequest]) -> Iterable[Array | None]:
    """`Query.scores` for each of these requests with candidates, if they can be scored together."""
    scorer = snapshot.rule.scorer if isinstance(snapshot.rule, Contextual) else None
    if len(requests) < 2 or not isinstance(scorer, Metered):
        return repeat(None)
    offered = [each.options for each in requests if each.options]
    contexts, ids = [each.request.context for each in requests], [own.ids for own in offered]
    scores = scorer.score_each(contexts, ids, [own.features for own in offered])
    return [own[None, None] for own in scores]


def _choices(
    experiment: Experiment,
    snapshot: Snapshot,
    requests: Sequence[CheckedRequest],
    rng: Rng,
    scores: Array | None = None,
) -> list[list[Draw]]:
    """Draws in one query, up to a request that empties a budget. The rest need other chances."""
    requests = list(map(within_budgets, repeat(experiment), requests))
    query = query_for(experiment, requests, scores=scores)
    choice = snapshot.choose(query, rng)
    draws = _write_down(experiment, requests, query, choice)
    if query.paces is None:
        return [[one] for one in draws]
    drawn: list[list[Draw]] = []
    rest = iter(draws)
    for request, column in zip(requests, choice.column[0].tolist(), strict=True):
        drawn.append([] if column < 0 else [next(rest)])
        if request.funding and spends_the_last(request.funding, drawn[-1]):
            break
    return drawn


def _slate(
    experiment: Experiment, snapshot: Snapshot, request: CheckedRequest, rng: Rng
) -> list[Draw]:
    request = within_budgets(experiment, request)
    query = query_for(experiment, [request])
    choice = snapshot.rank(query, request.positions or 0, rng)
    if request.cluster is None and experiment.problem.holdout:
        # A slate falls on one side as a whole, so its decisions are not independent either.
        request = request._replace(cluster=int(rng.integers(CLUSTERS)))
    draws = _write_down(experiment, [request] * choice.column.shape[1], query, choice)
    if request.funding:
        spends_the_last(request.funding, draws)
    return draws


def _write_down(
    experiment: Experiment, requests: Sequence[CheckedRequest], query: Query, choice: Choice
) -> list[Draw]:
    """A draw for each request, apart from those that got no arm."""
    count, columns = len(requests), choice.column[0].tolist()
    if not count:
        return []
    if query.ids is None:
        arms = [experiment.arms[slot].id for slot in query.arms[columns].tolist()]
    else:
        arms = [query.ids[column] for column in columns]
    rows = zip(
        requests,
        arms,
        choice.probability[0].tolist(),
        _distributions(experiment.problem, query.arms, choice.distribution[0]),
        map(HELD_OUT.__getitem__, choice.side[0].tolist()),
        repeat(None) if requests[0].positions is None else range(1, count + 1),
        _each(choice.partner),
        _each(choice.agreement),
        [request.cluster for request in requests],
        repeat(count if choice.shuffled else None),
        _each(choice.unopposed),
        strict=False,
    )
    served = compress(rows, [column >= 0 for column in columns])
    return [write_down(experiment, *row) for row in served]


def _each(column: Array | None) -> Iterable[Any]:
    """The values of a (1, B|1) array, for each request."""
    if column is None:
        return repeat(None)
    values: list[Any] = column[0].tolist()
    return repeat(values[0]) if len(values) == 1 else values


def _distributions(problem: Problem, arms: Array, distribution: Array) -> Iterable[bytes | None]:
    """Each request's chances by slot, for experiments small enough to get a verdict."""
    if not problem.comparable:
        return repeat(None)
    # A product, because a shared model's unlisted candidates add up in one slot.
    by_slot = (distribution @ (arms[:, None] == np.arange(problem.size))).astype(DISTRIBUTION)
    return repeat(by_slot.tobytes()) if len(by_slot) == 1 else [row.tobytes() for row in by_slot]


def query_for(experiment: Experiment, requests: Sequence[CheckedRequest], **fields: Any) -> Query:
    """The query that asks a snapshot for these requests, with any further `fields` as they are.

    A slate, or a request with candidates for a model that scores features, must come alone.
    """
    policy, problem, first = experiment.policy, experiment.problem, requests[0]
    if len(requests) == 1 and (only := first.options):
        arms, values = np.array(only.slots), np.array(only.values)
        fields |= {"features": only.features or None, "ids": only.ids}
        if only.prices:
            fields["prices"] = np.array([[only.prices]])
        fields["paces"] = first.funding and first.funding.paces()[:, None]
    elif not any(each.options for each in requests):
        arms, values = experiment.active_slots, problem.values[experiment.active_slots]
        fields["features"] = experiment.active_features if policy.scores_features else None
        fields["paces"] = first.funding and first.funding.paces()[:, None]
    else:
        eligible = np.zeros((len(requests), problem.size), bool)
        worth = np.tile(problem.values, (len(requests), 1))
        prices, paces = np.ones(eligible.shape), np.ones((2, *eligible.shape))
        for row, each in enumerate(requests):
            slots = np.array(each.options.slots) if each.options else experiment.active_slots
            eligible[row, slots] = True
            if each.funding:
                paces[:, row, slots] = each.funding.paces()
            if each.options:
                worth[row, slots] = each.options.values
                if each.options.prices:
                    prices[row, slots] = each.options.prices
        arms = np.flatnonzero(eligible.any(axis=0))
        values, fields["eligible"] = worth[:, arms], eligible[None, :, arms]
        if first.options and first.options.prices:
            fields["prices"] = prices[None, :, arms]
        if any(each.funding for each in requests):
            fields["paces"] = paces[..., arms]

    if policy.contextual:
        fields["context"] = [each.request.context for each in requests]
    if problem.is_catalogue:
        fields["items"] = [each.request.item for each in requests]
    if problem.holdout_by_subject:
        fields["held"] = np.array([each.is_held_out for each in requests], float)
    if problem.holdout and any(each.baseline is not None for each in requests):
        ids = fields.get("ids") or [experiment.arms[slot].id for slot in arms.tolist()]
        fields["baseline"] = np.array(_baseline_columns(requests, ids), int)
    return Query(len(requests), arms, values=telling_values(values), **fields)


def _baseline_columns(requests: Sequence[CheckedRequest], ids: Sequence[str]) -> list[int]:
    columns = {id: column for column, id in enumerate(ids)}
    if requests[0].positions is not None:
        return [columns[id] for id in requests[0].baseline or ()]
    return [
        NO_BASELINE
        if each.baseline is None
        else columns[each.baseline[0]]
        if each.baseline
        else UNAVAILABLE
        for each in requests
    ]
