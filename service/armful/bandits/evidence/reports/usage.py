"""Counts that describe how callers use an experiment, for the report's warnings."""

import numpy as np

from armful.bandits.events import Call, Events, Group
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.problem import Problem
from armful.bandits.state import Stateful
from armful.bandits.types import Array, FeatureRows

RECENT_DECISIONS = 1_000
RECENT_REWARDS = 200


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

    def add(self, signs: Array, flags: Array) -> None:
        """An event that is taken back removes the latest one that is like it."""
        self.flags = np.append(self.flags, flags[signs > 0])
        for flag, count in zip(*np.unique(flags[signs < 0], return_counts=True), strict=True):
            self.flags = np.delete(self.flags, np.flatnonzero(self.flags == flag)[-count:])
        self.flags = self.flags[-self.most :]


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
        none = np.zeros(events.arm.shape, int)
        live = none == 0 if events.settled is None else ~events.settled
        served, late = events.issued * live, none if events.late is None else events.late
        call = none if events.call is None else events.call
        context = _present(events, events.context)
        self.negative += (events.observed * (events.reward < 0)).sum(axis=1)
        self.late += late.sum(axis=1)
        self.with_context += (served * context).sum(axis=1)
        if events.moved is not None:
            accumulate(self.moved, (events.arm,), events.moved)

        limited = call & Call.CANDIDATES > 0
        unassigned = (events.group == Group.NEITHER) & (events.probability < 1)  # no pin did it
        for recent, flags in (
            (self.recent_context, context),
            (self.recent_features, limited & _present(events, events.features)),
            (self.recent_candidates, limited),
            (self.recent_values, none > 0 if events.value is None else ~np.isnan(events.value)),
            (self.recent_no_subject, call & Call.NO_SUBJECT > 0),
            (self.recent_no_holdout, limited & unassigned),
        ):
            recent.add(served[0], flags[0])
        self.recent_late.add(np.where(late, late, events.observed * live)[0], late[0] != 0)


def _present(events: Events, rows: FeatureRows | None) -> Array:
    if rows is None or isinstance(rows, np.ndarray):
        return np.full(events.arm.shape, rows is not None)
    return np.fromiter(map(bool, rows), bool, events.count)[None]
