"""Presents any outcome as the reward, so that evidence is written once for all of them.

An outcome is the reward or a metric. Where a `Metric` may be None, None stands for the reward.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from armful.bandits.events import Call, Events, HoldoutSide
from armful.bandits.problem import Metric, Problem
from armful.bandits.types import Array

SHARED_RULES = ("low", "high", "after", "cap", "auto_cap", "covariate")
"""The settings that a metric has under the same name as the reward, even if it is a ratio."""
OF_THE_REWARD = ("value", "position", "shuffled", "features", "ids", "items", "keys", "metric")
"""The columns of `Events` that a metric's evidence has no use for."""


def as_problem(problem: Problem, metric: Metric | None) -> Problem:
    """The problem whose reward is this outcome. Every ratio counts as a mean."""
    if metric is None:
        return problem
    is_plain = not metric.is_ratio
    return replace(
        problem,
        **{name: getattr(metric, name) for name in SHARED_RULES},
        window=max(metric.window, (divisor_of(problem, metric) or metric).window),
        binary=metric.binary and is_plain,
        silence_is_zero=metric.silence_is_zero and is_plain,
        first_is_final=metric.first_is_final and is_plain,
        is_mean=metric.is_ratio,
        metrics=(),
        plan=None,
        decided=None,
        compared_since=-np.inf,
    )


def divisor_of(problem: Problem, metric: Metric | None) -> Metric | None:
    """The metric that this one is `per`."""
    return next((each for each in problem.metrics if metric and each.id == metric.per), None)


def as_reward(events: Events, problem: Problem, metric: Metric | None) -> Events | None:
    """The decisions in `events` with this outcome as their reward, or None if none counts."""
    if metric is None and events.metric is None:
        return events
    index = np.full(events.arm.shape, -1) if events.metric is None else events.metric
    counts = np.ones(index.shape, bool) if metric is None else _counts_for(metric, events)
    is_own = counts & (index == (problem.metrics.index(metric) if metric else -1))
    signs = {name: getattr(events, name) for name in ("overdue", "lagged")}
    columns: dict[str, Any] = {n: each * is_own for n, each in signs.items() if each is not None}
    if metric is None:
        return replace(events, **columns)

    observed, amount = (
        np.zeros(index.shape) if column is None else column * is_own
        for column in (events.measured, events.amount)
    )
    columns |= dict.fromkeys(OF_THE_REWARD)
    columns["context"] = events.context if metric.covariate else None
    events = replace(
        events, issued=events.issued * counts, observed=observed, reward=amount, **columns
    )
    wanted = (is_own | (events.issued != 0)).any(axis=0)
    return events.where(wanted) if wanted.any() else None


def _counts_for(metric: Metric, events: Events) -> Array:
    """An imported row says nothing of the metrics unless it brought them."""
    counts = events.time >= (-np.inf if metric.since is None else metric.since)
    return np.asarray(counts & (events.is_served | events.has_flag(Call.HAS_METRICS)))


def without_washout(events: Events) -> Events:
    """Decisions in a washout lose their chances and their side, and so are compared nowhere."""
    if not (is_washout := events.has_flag(Call.WASHOUT)).any():
        return events
    chances = None if events.distribution is None else events.distribution * ~is_washout[..., None]
    side = np.where(is_washout, HoldoutSide.NEITHER, events.side)
    return replace(events, distribution=chances, side=side)
