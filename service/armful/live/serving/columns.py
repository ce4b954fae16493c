"""Writes a draw down in the columns of the log, and turns it into the decision of a call."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import orjson

from armful import limits
from armful.live.experiments.experiment import Experiment
from armful.live.serving.check import CheckedRequest, Options
from armful.live.serving.requests import ChooseRequest
from armful.live.serving.transaction import UNREAD_FEATURES
from armful.offline.logs.row import json_text
from armful.storage.records import Decision, columns_of

TOO_LARGE_TO_LOG = "[]"
"""Stands in `candidate_features` for features that were sent, and are not kept."""

Draw = Decision
"""A decision that lacks what `decided` adds, so that one draw can serve many calls."""

_ID, _CREATED_AT, _SUBJECT, _CONTEXT = map(
    Decision._fields.index, ("id", "created_at", "subject", "context")
)


def write_down(
    experiment: Experiment,
    checked: CheckedRequest,
    arm: str,
    probability: float = 1.0,
    distribution: bytes | None = None,
    held_out: bool | None = None,
    position: int | None = None,
    partner: int | None = None,
    agreement: float | None = None,
    cluster: int | None = None,
    shuffled: int | None = None,
    unopposed: bool | None = None,
) -> Draw:
    request, options, place = checked.request, checked.options, (position or 1) - 1
    if options is None:
        slot = experiment.problem.slots[arm]
        value, scores = experiment.arms[slot].value, experiment.policy.scores_features
        features = json_text(experiment.features_of(slot)) if scores else None
    else:
        column = options.ids.index(arm)
        slot, value = options.slots[column], options.values[column]
        features = json_text(options.features[column]) if options.features else None
        features = UNREAD_FEATURES if options.has_unread_features else features
    baseline = checked.baseline or ()
    # Python takes over twice as long for a call with more than 15 keywords.
    draw = Draw(
        id=b"",
        created_at=0,
        arm=arm,
        slot=slot,
        probability=probability,
        distribution=distribution,
        position=position,
        shuffled=shuffled,
        partner=partner,
        features=features,
        value=value,
        item=json_text(request.item),
        deferred=request.deferred or None,
        baseline=baseline[place] if place < len(baseline) else None,
    )
    if options is not None:
        is_listed = options.are_named and len(options.ids) <= limits.LOGGED_CANDIDATES
        has_values = is_listed and _has_any(options.given)
        is_first = options.are_named and position in (None, 1)
        draw = draw._replace(
            candidates=json_text(options.ids) if is_listed else None,
            candidate_values=json_text(options.given) if has_values else None,
            candidate_features=_all_features(request, options) if is_first else None,
            value_given=options.given[column] is not None or None,
            price=options.prices[column] if options.prices else None,
        )
    if funding := checked.funding:
        draw = draw._replace(
            budget=funding.budgets.get(arm),
            budget_key=funding.key_of(arm),
            unopposed=unopposed or None,
            compared_at=None if held_out is None else funding.compared_at(),
        )
    if held_out is None:
        return draw
    share = experiment.problem.holdout
    return draw._replace(held_out=held_out, holdout=share, agreement=agreement, cluster=cluster)


def decided(
    draw: Draw, id: bytes, now: int, subject: str | None = None, context: str | None = None
) -> Decision:
    """The decision that a draw becomes once it is served to a call."""
    row = [*draw]  # `_replace` takes over twice as long
    row[_ID], row[_CREATED_AT], row[_SUBJECT], row[_CONTEXT] = id, now, subject, context
    return tuple.__new__(Decision, row)


def decided_columns(
    draws: Sequence[Draw], ids: list[bytes], now: int, contexts: list[str | None]
) -> dict[str, Sequence[Any]]:
    """What `decided` makes of many draws for calls with no subject, as the columns in use."""
    in_use = columns_of(list(distinct(draws).values()))
    columns: dict[str, Sequence[Any]] = {"id": ids, "created_at": [now] * len(ids)}
    columns |= {name: list(map(attrgetter(name), draws)) for name in in_use if name not in columns}
    return columns | {"context": contexts} if any(contexts) else columns


def distinct(draws: Sequence[Draw]) -> dict[int, Draw]:
    """Each object once, by `id`. Calls that are alike to the policy share a draw for each arm."""
    return dict(zip(map(id, draws), draws, strict=True))


def without_draw(
    experiment: Experiment,
    checked: CheckedRequest,
    arms: Sequence[str],
    held_out: bool | None = None,
) -> list[Draw]:
    """Writes down arms that a rule has fixed, such as a baseline, with a probability of 1."""
    is_slate = checked.positions is not None
    return [
        write_down(experiment, checked, arm, held_out=held_out, position=at if is_slate else None)
        for at, arm in enumerate(arms, 1)
    ]


def _all_features(request: ChooseRequest, options: Options) -> str | None:
    """Every candidate's features, read or not, so that a policy that reads them can be tried."""
    if len(options.ids) > limits.LOGGED_CANDIDATES:
        return TOO_LARGE_TO_LOG
    features = options.features
    if options.has_unread_features:
        named = (each for each in request.candidates or () if not isinstance(each, str))
        sent = {each["id"]: each.get("features") for each in named}
        features = [sent.get(id) for id in options.ids]
    if not _has_any(features):
        return None
    text = orjson.dumps(features)
    return text.decode() if len(text) <= limits.LOGGED_FEATURE_BYTES else TOO_LARGE_TO_LOG


def _has_any(values: Sequence[object]) -> bool:
    return values.count(None) < len(values)
