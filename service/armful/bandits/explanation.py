"""Why a policy would choose as it does, for one request.

A field's effect is found by asking the model again without it, so every model can be explained.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from armful.bandits.decision_rules import Contextual
from armful.bandits.features.fields import MAX_DEPTH, VECTOR_NAME
from armful.bandits.policies.base import Policy
from armful.bandits.query import Query
from armful.bandits.reporting.models.findings import ExplainedCandidate, Explanation, FieldEffect
from armful.bandits.snapshot import Snapshot
from armful.bandits.types import Array, raw_rows

LISTED = 100
DETAILED = 10
"""Candidates that are listed, and the first of those whose fields are worked out."""
TRIED_FIELDS = 64
"""Of the context, and of each candidate."""
SHOWN_FIELDS = 5
NEGLIGIBLE = 1e-4
"""An effect below this share of the expected reward is left out."""

Path = tuple[str, ...]


def explain(
    policy: Policy,
    snapshot: Snapshot,
    query: Query,
    values: Sequence[float] | None = None,
    positions: int | None = None,
) -> Explanation:
    """`query` holds one request, whose candidates are all eligible. `values` are theirs, if the
    call gave any, and `positions` is the length of a slate."""
    problem, notes = snapshot.problem, list[str]()
    ids = query.ids or [problem.arms[slot].id for slot in query.arms.tolist()]
    if values is None:
        values = (
            problem.values[query.arms] if query.values is None else query.values[0, 0]
        ).tolist()
    chance = snapshot.first_chances(query, positions)
    own = snapshot.first_chances(replace(query, held=np.zeros(1)), positions)
    rule = snapshot.rule
    expected = rule.expected(query)[0, 0] if isinstance(rule, Contextual) else snapshot.means(query)
    order = np.lexsort((-np.nan_to_num(expected) * values, -own)).tolist()

    fields: dict[int, list[FieldEffect]] = {}
    if isinstance(rule, Contextual) and policy.contextual:
        leaders = order[:DETAILED]
        fields = dict(zip(leaders, _fields(rule, _among(query, leaders), notes), strict=True))
        if len(order) > DETAILED:
            notes.append(f"`fields` are worked out for the first {DETAILED} candidates.")
    else:
        notes.append(f"The policy `{policy.name}` reads no fields. The policy `auto` does.")
    if not policy.serves_users:
        notes.append(f"The policy `{policy.name}` measures arms, and expects no reward.")
    elif np.isnan(expected).any():
        notes.append("An arm has no `expected_reward` until it has an outcome or a prior.")
    if len(order) > LISTED:
        notes.append(f"Only the first {LISTED} of {len(order):,} candidates are listed.")
    if query.paces is not None and (paces := query.paces[0, 0]).min() < 1:
        notes.append(
            f"Budgets rule out {(paces == 0).sum()} of the candidates, and hold back "
            f"{((paces > 0) & (paces < 1)).sum()} that are spending ahead of the traffic."
        )
    if problem.sticky:
        notes.append("The chances are those of a new subject. One who returns keeps their arm.")
    bounded = np.clip(expected, *(problem.bounds or (-np.inf, np.inf)))
    candidates = [
        ExplainedCandidate(
            id=ids[column],
            expected_reward=bounded[column] if np.isfinite(bounded[column]) else None,
            value=values[column],
            chance=chance[column],
            policy_chance=own[column],
            fields=fields.get(column),
        )
        for column in order[:LISTED]
    ]
    return Explanation(candidates=candidates, notes=notes)


def _fields(rule: Contextual, query: Query, notes: list[str]) -> list[list[FieldEffect]]:
    """Each candidate's strongest fields."""
    count = len(query.arms)
    [context], features = raw_rows(query.context, 0, 1), raw_rows(query.features, 0, count)
    asked, *offered = (list(islice(_paths(raw), TRIED_FIELDS + 1)) for raw in (context, *features))
    if max(map(len, (asked, *offered))) > TRIED_FIELDS:
        notes.append(f"Only the first {TRIED_FIELDS} fields of an object were tried.")

    asked = asked[:TRIED_FIELDS]
    contexts = [context, *(_without(context, path) for path in asked)]
    whole, *lacking = rule.expected(replace(query, requests=len(contexts), context=contexts))[0]
    effects = [
        [("context", path, whole[c] - row[c]) for path, row in zip(asked, lacking, strict=False)]
        for c in range(count)
    ]
    if trials := [(c, path) for c, paths in enumerate(offered) for path in paths[:TRIED_FIELDS]]:
        trimmed = [_without(features[c], path) for c, path in trials]
        copies = replace(_among(query, [c for c, _ in trials]), features=trimmed)
        for (c, path), expected in zip(trials, rule.expected(copies)[0, 0], strict=True):
            effects[c].append(("candidate", path, whole[c] - expected))
    return [_strongest(own, mean) for own, mean in zip(effects, whole, strict=True)]


def _strongest(effects: list[tuple[str, Path, float]], expected: float) -> list[FieldEffect]:
    return [
        FieldEffect(side=side, field=".".join(path) or VECTOR_NAME, effect=effect)
        for side, path, effect in sorted(effects, key=lambda each: -abs(each[2]))[:SHOWN_FIELDS]
        if abs(effect) > NEGLIGIBLE * abs(expected)
    ]


def _among(query: Query, columns: list[int]) -> Query:
    """The same request over some of its candidates, with only what a model reads."""
    features: Sequence[Any] | Array | None = query.features
    return Query(
        1,
        query.arms[columns],
        context=query.context,
        features=None if features is None else [features[column] for column in columns],
        ids=None if query.ids is None else [query.ids[column] for column in columns],
    )


def _paths(raw: Any) -> Iterator[Path]:
    """The way to each field, the shallowest first. A list is one field.

    >>> list(_paths({"user": {"age": 31, "likes": ["golf"]}, "coupon": None, "hour": 9}))
    [('hour',), ('user', 'age'), ('user', 'likes')]
    """
    waiting: deque[tuple[Path, Any]] = deque([((), raw)])
    while waiting:
        path, value = waiting.popleft()
        if isinstance(value, dict) and len(path) < MAX_DEPTH:
            waiting.extend(((*path, key), inner) for key, inner in value.items())
        elif value is not None:
            yield path


def _without(raw: Any, path: Path) -> Any:
    """`raw` with a null in the place of one field."""
    if not path:
        return {VECTOR_NAME: None} if isinstance(raw, list) else None
    return {**raw, path[0]: _without(raw[path[0]], path[1:]) if path[1:] else None}
