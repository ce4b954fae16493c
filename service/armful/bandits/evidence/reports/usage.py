"""Counts that describe how callers use an experiment, for the report's warnings."""

import numpy as np

from armful.bandits.events import Call, Events, HoldoutSide
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.problem import Problem
from armful.bandits.state import Stateful
from armful.bandits.types import Array, FeatureRows, divide

RECENT_DECISIONS = 1_000
RECENT_REWARDS = 200
LEAST_PROBABILITY = 1e-4
"""A smaller one counts as this, so that taking it back leaves the sums exact enough."""


class Recent(Stateful):
    """One flag for each of the first run's latest events."""

    stored = ("flags",)

    def __init__(self, most: int) -> None:
        self.most = most
        self.flags = np.zeros(0, bool)

    @property
    def count(self) -> int:
        return int(self.flags.sum())

    @property
    def length(self) -> int:
        return len(self.flags)

    @property
    def share(self) -> float:
        return self.count / max(self.length, 1)

    def add(self, added: Array, removed: Array | None) -> None:
        self.flags = with_changes(self.flags, added, removed)[-self.most :]


def with_changes(latest: Array, added: Array, removed: Array | None) -> Array:
    """`latest` and then `added`. Each one that is `removed` takes out the last that equals it."""
    latest = np.concatenate([latest, added])
    if removed is not None:
        for value, count in zip(*np.unique(removed, return_counts=True), strict=True):
            latest = np.delete(latest, np.flatnonzero(latest == value)[-count:])
    return latest


class Usage(Evidence):
    """Totals and recent flags of calls. Imported rows are left out of the recent flags."""

    key = "usage"
    stored = (
        "late",
        "with_context",
        "negative",
        "moved",
        "recent_context",
        "recent_features",
        "recent_candidates",
        "recent_values",
        "recent_no_subject",
        "recent_no_holdout",
        "recent_late",
    )

    def __init__(self, problem: Problem) -> None:
        self.late = np.zeros(problem.runs)  # rewards that came after their window
        self.with_context = np.zeros(problem.runs)  # decisions
        self.negative = np.zeros(problem.runs)  # rewards below zero
        self.moved = np.zeros((problem.runs, problem.size))  # see `Events.moved`
        self.recent_context = Recent(RECENT_DECISIONS)
        self.recent_features = Recent(RECENT_DECISIONS)
        self.recent_candidates = Recent(RECENT_DECISIONS)
        self.recent_values = Recent(RECENT_DECISIONS)
        self.recent_no_subject = Recent(RECENT_DECISIONS)
        self.recent_no_holdout = Recent(RECENT_DECISIONS)
        self.recent_late = Recent(RECENT_REWARDS)

    @property
    def gets_context(self) -> bool:
        recent = self.recent_context
        return bool(self.with_context[0] > 0 and (recent.count or not recent.length))

    def update(self, events: Events) -> None:
        none, live = np.zeros(events.arm.shape, int), events.is_served
        served, late = events.issued * live, none if events.late is None else events.late
        context = _present(events, events.context)
        self.negative += (events.observed * (events.reward < 0)).sum(axis=1)
        self.late += late.sum(axis=1)
        self.with_context += (served * context).sum(axis=1)
        if events.moved is not None:
            accumulate(self.moved, (events.arm,), events.moved)

        limited = events.has_flag(Call.CANDIDATES)
        # A pin also leaves a decision on neither side, but with a probability of 1.
        unassigned = (events.side == HoldoutSide.NEITHER.value) & (events.probability < 1)
        has_value = none > 0 if events.value is None else ~np.isnan(events.value)
        by_decision = {
            self.recent_context: context,
            self.recent_features: limited & _present(events, events.features),
            self.recent_candidates: limited,
            self.recent_values: has_value,
            self.recent_no_subject: events.has_flag(Call.NO_SUBJECT),
            self.recent_no_holdout: limited & unassigned,
        }
        _add(by_decision, served[0])
        _add({self.recent_late: late != 0}, np.where(late, late, events.observed * live)[0])


def _add(flags: dict[Recent, Array], signs: Array) -> None:
    added, removed = signs > 0, signs < 0
    has_removed = removed.any()
    if has_removed or added.any():
        for recent, (row, *_) in flags.items():
            recent.add(row[added], row[removed] if has_removed else None)


def _present(events: Events, rows: FeatureRows | None) -> Array:
    if rows is None or isinstance(rows, np.ndarray):
        return np.full(events.arm.shape, rows is not None)
    return np.fromiter(map(bool, rows), bool, events.count)[None]


class Split(Evidence):
    """How each arm's share of the decisions compares with the chances that were logged.

    However the chances move, `drawn` − `expected` is a martingale with this `variance`.

    Permuted blocks and the positions of a slate only keep it closer to zero. An imported row has
    only its own arm's probability p, so `imported` has each arm's count, Σ 1/p and Σ 1/p².
    """

    key = "split"
    stored = ("drawn", "expected", "variance", "imported")

    def __init__(self, problem: Problem) -> None:
        # Which ads get seen may well depend on the ad. Which subjects enter a test must not.
        self._skips_deferred = not problem.sticky
        self.drawn, self.expected, self.variance = np.zeros((3, problem.runs, problem.size))
        self.imported = np.zeros((problem.runs, 3, problem.size))

    def update(self, events: Events) -> None:
        issued = events.issued.astype(float)
        if self._skips_deferred:
            issued *= ~events.has_flag(Call.DEFERRED)
        if events.settled is not None and events.settled.any():
            self._add_imported(events, issued * events.settled)
            issued *= ~events.settled
        if events.distribution is None or not issued.any():
            return
        chances = np.broadcast_to(events.distribution, (*events.arm.shape, self.drawn.shape[1]))
        accumulate(self.drawn, (events.arm,), issued * chances.any(axis=2))
        self.expected += (issued[:, None] @ chances)[:, 0]
        self.variance += (issued[:, None] @ (chances * (1 - chances)))[:, 0]

    def _add_imported(self, events: Events, issued: Array) -> None:
        logged = events.probability > 0
        inverse = divide(np.ones(1), np.maximum(events.probability, LEAST_PROBABILITY))
        for power in range(3):
            accumulate(self.imported, (power, events.arm), issued * logged * inverse**power)
