"""Holds simulated outcomes back, so that policies meet delay as they do in the server."""

from dataclasses import fields, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from armful import limits
from armful.bandits.events import Events
from armful.bandits.problem import Problem
from armful.bandits.types import Array, Model, Rng
from armful.errors import Invalid

Steps = Annotated[int, Field(ge=0, le=limits.SIMULATION_STEPS)]
MeanDelay = Annotated[float, Field(ge=0.001, le=limits.SIMULATION_STEPS)]


class RandomDelay(Model):
    """Exponential delays, cut off at the window."""

    mean: MeanDelay | list[MeanDelay]
    """In steps, before the cut: for all arms, or for each."""
    window: Annotated[Steps, Field(ge=1)]
    missing: Literal["zero", "ignore"] = "zero"
    """With `zero`, an outcome of zero is never reported. With `ignore`, every outcome is."""
    lost: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of reports that never arrive."""


Delay = Steps | RandomDelay
"""A plain number means that every outcome is reported that many steps after its decision."""


def delayed(problem: Problem, delay: Delay) -> Problem:
    """`problem` with the window and the meaning of silence that `delay` implies."""
    if isinstance(delay, int):
        return replace(problem, window=delay + 1.0, silence_is_zero=False) if delay else problem
    if isinstance(delay.mean, list) and len(delay.mean) != problem.size:
        raise Invalid(f"`delay.mean` must be one number, or one for each of {problem.size} arms.")
    silence_is_zero = problem.silence_is_zero and delay.missing == "zero"
    return replace(problem, window=float(delay.window), silence_is_zero=silence_is_zero)


class DelayQueue:
    """Holds simulated outcomes until they are due to arrive."""

    def __init__(self, problem: Problem, delay: Delay, rng: Rng) -> None:
        self._problem, self._delay, self._rng = problem, delay, rng
        self._waiting: list[tuple[float, Events]] = []  # each with the time of its first arrival

    def send(self, events: Events) -> Events:
        """Take the outcomes out of `events`, and return what is known at once."""
        if not self._delay:
            return events
        delay, reported = self._draw(events)
        self._hold(_pick(replace(events, issued=0 * events.issued, delay=delay), reported))
        return replace(events, observed=0 * events.observed)

    def collect(self, now: float) -> Events | None:
        """The outcomes that have arrived before `now`."""
        ready = [events for first, events in self._waiting if first < now]
        if not ready:
            return None
        self._waiting = [(first, events) for first, events in self._waiting if first >= now]
        events = _join(ready)
        real, due = events.observed != 0, _arrival(events) < now
        self._hold(_pick(events, real & ~due))
        return _pick(events, real & due)

    def _hold(self, events: Events) -> None:
        if events.count:
            self._waiting.append((_arrival(events)[events.observed != 0].min(), events))

    def _draw(self, events: Events) -> tuple[Array, Array]:
        shape, delay = events.arm.shape, self._delay
        if isinstance(delay, int):
            return np.full(shape, float(delay)), np.ones(shape, bool)
        mean = np.broadcast_to(delay.mean, self._problem.size)[events.arm]
        steps = -mean * np.log1p(self._rng.random(shape) * np.expm1(-delay.window / mean))
        reported = self._rng.random(shape) >= delay.lost
        return steps, reported & (events.reward != 0) if self._problem.silence_is_zero else reported


def _arrival(events: Events) -> Array:
    assert events.delay is not None
    arrival: Array = events.time + events.delay
    return arrival


def _columns(events: Events) -> dict[str, Any]:
    values = {field.name: getattr(events, field.name) for field in fields(events)}
    return {
        name: np.broadcast_to(value, events.arm.shape + value.shape[2:])
        for name, value in values.items()
        if value is not None
    }


def _pick(events: Events, wanted: Array) -> Events:
    """The wanted rows of each run, padded with rows that change nothing."""
    order = np.argsort(~wanted, axis=1, kind="stable")[:, : wanted.sum(axis=1).max()]
    index = np.arange(len(order))[:, None], order
    columns: dict[str, Any] = {name: value[index] for name, value in _columns(events).items()}
    columns["observed"] = columns["observed"] * wanted[index]
    return Events(**columns)


def _join(batches: list[Events]) -> Events:
    parts = [_columns(events) for events in batches]
    joined: dict[str, Any] = {n: np.concatenate([p[n] for p in parts], axis=1) for n in parts[0]}
    return Events(**joined)
