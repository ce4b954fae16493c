"""Turns checked requests into the query that a snapshot answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armful.bandits.query import NO_BASELINE, UNAVAILABLE, Query, telling_values
from armful.live.experiments.experiment import Experiment
from armful.live.serving.check import CheckedRequest


def query_for(experiment: Experiment, requests: Sequence[CheckedRequest]) -> Query:
    """A slate, or a request with candidates for a model that scores features, must come alone."""
    policy, problem, first = experiment.policy, experiment.problem, requests[0]
    fields: dict[str, Any] = {}
    if len(requests) == 1 and (only := first.options):
        arms, values = np.array(only.slots), np.array(only.values)
        fields = {"features": only.features or None, "ids": only.ids}
        if only.prices:
            fields["prices"] = np.array([[only.prices]])
    elif not any(each.options for each in requests):
        arms, values = experiment.active_slots, problem.values[experiment.active_slots]
        fields["features"] = experiment.active_features if policy.scores_features else None
    else:
        eligible = np.zeros((len(requests), problem.size), bool)
        worth = np.tile(problem.values, (len(requests), 1))
        prices = np.ones(eligible.shape)
        for row, each in enumerate(requests):
            eligible[row, each.options.slots if each.options else experiment.active_slots] = True
            if each.options:
                worth[row, each.options.slots] = each.options.values
                if each.options.prices:
                    prices[row, each.options.slots] = each.options.prices
        arms = np.flatnonzero(eligible.any(axis=0))
        values, fields["eligible"] = worth[:, arms], eligible[None, :, arms]
        if first.options and first.options.prices:
            fields["prices"] = prices[None, :, arms]

    if policy.contextual:
        fields["context"] = [each.request.context for each in requests]
    if problem.is_catalogue:
        fields["items"] = [each.request.item for each in requests]
    if problem.holdout_by_subject:
        fields["held"] = np.array([each.is_held for each in requests], float)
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
