"""Keeps every metric's decisions apart by time, until their outcomes can no longer change."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.ledger import Tally
from armful.bandits.evidence.reports.metrics import Measurements, MetricEvidence
from armful.bandits.problem import Problem
from armful.bandits.types import Array

STEPS = 8
"""A bucket spans this part of its metric's window."""
BUCKETS = STEPS + 2
"""The closed sums, the buckets that a window spans, and the one that is filling."""
NARROWEST_SECONDS = 0.001


class Stretches(NamedTuple):
    """n new decisions, in S stretches of time that no metric's buckets divide.

    They are summed once for each stretch, however many metrics there are.
    """

    at: tuple[Array, ...]
    """Their places in the arrays of `Events`."""
    cell: Array
    """(n,): run × S + stretch."""
    cells: int
    falls_in: Array
    """(M, buckets, S)"""

    def spread(self, sums: Array, metrics: Array | None = None) -> Array:
        """From (cells, ...) to (R, M, buckets, ...), with zeros outside the `metrics` (M,)."""
        *shape, count = self.falls_in.shape
        shares = self.falls_in if metrics is None else self.falls_in * metrics[:, None, None]
        added = shares.reshape(-1, count) @ sums.reshape(self.cells // count, count, -1)
        return np.asarray(added.reshape(-1, *shape, *sums.shape[1:]))


class MetricWindows(MetricEvidence):
    """Each arm's served decisions and their events. Every metric has as many buckets, whatever
    its window."""

    key = "metric_windows"
    stored: ClassVar[tuple[str, ...]] = ("tallies", "latest")

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        metrics = problem.metrics
        self._windows = np.array([metric.window for metric in metrics], float)
        self._widths = np.maximum(self._windows / STEPS, NARROWEST_SECONDS)
        self._silence_is_zero = np.array([metric.silence_is_zero for metric in metrics])
        self._first_is_final = np.array([metric.first_is_final for metric in metrics])
        shape = len(metrics), BUCKETS
        self.tallies = np.zeros((problem.runs, *shape, len(Tally._fields), problem.size))
        self.latest = np.zeros((1, *shape))  # the time of each bucket's last decision
        self.now = 0.0

    def dump(self, prefix: str = "") -> dict[str, Array]:
        clock = {f"{prefix}now": np.array([self.now]), f"{prefix}windows": self._windows}
        return super().dump(prefix) | clock

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self.now = float(arrays[f"{prefix}now"][0])
        # An archive outlives a change of window. What it holds stays closed.
        for old, new in np.argwhere(self.carried_over(arrays, prefix)):
            if arrays[f"{prefix}windows"][old] != self._windows[new]:
                self._shift(new, BUCKETS - 1)

    def advance(self, now: float) -> None:
        steps = now // self._widths - self.now // self._widths
        self.now = now
        for metric in np.flatnonzero(steps):
            self._shift(metric, int(min(steps[metric], BUCKETS - 1)))

    def update(self, events: Events) -> None:
        served = np.ones(events.arm.shape, bool) if events.settled is None else ~events.settled
        if (decided := served & (events.issued != 0)).any():
            self._add_decisions(events, self._stretches(events, np.nonzero(decided)))
        if found := self.measurements(events, served):
            bucket = (events.time[found.at][:, None] >= self._edges()[found.metric]).sum(axis=1)
            self._add_measurements(events, found, bucket)

    def unsettled(self) -> Tally:
        """Each (R, M, K): the decisions that cannot be compared yet."""
        return Tally.of(self._over(~self._settled_buckets(), self.tallies))

    def pending(self) -> Array:
        """(R, M, K): decisions with no event, in buckets whose windows have not all closed."""
        young = Tally.of(self._over(~self._closed_buckets(), self.tallies))
        return np.asarray(young.issued - young.observed)

    def ready_at(self) -> Array:
        """(M,): for a metric all of whose decisions are waiting, the time by which some will have
        settled. NaN for the others."""
        used, metrics = self.tallies[0, :, :, 0].sum(axis=2) > 0, np.arange(len(self.numbers))
        first = used.argmax(axis=1)
        end = self._edges()[:, 0] + first * self._widths
        last = np.where(first == BUCKETS - 1, end, self.latest[0, metrics, first])
        waiting = used.any(axis=1) & ~self._settled_buckets()[0, metrics, first]
        return np.where(waiting, last + self._windows, np.nan)

    @staticmethod
    def _over(buckets: Array, sums: Array) -> Array:
        return np.asarray(np.einsum("rmb,rmb...->rm...", buckets.astype(float), sums))

    def _closed_buckets(self) -> Array:
        """(1, M, buckets)"""
        windows, oldest = self._windows[:, None], np.arange(BUCKETS) == 0
        return np.asarray((self.latest + windows < self.now) | (windows == 0) | oldest)

    def _settled_buckets(self) -> Array:
        """(R, M, buckets). Events are heard before silence is, so there must be no gaps."""
        closed, tally = self._closed_buckets(), Tally.of(self.tallies)
        answered: Array = ~self._silence_is_zero[:, None] | (tally.issued == tally.observed).all(
            axis=3
        )
        final = answered & self._first_is_final[:, None]
        return np.logical_and.accumulate(closed | final | (tally.issued.sum(axis=3) == 0), axis=2)

    def _edges(self) -> Array:
        """(M, buckets − 1): where each open bucket starts."""
        widths = self._widths[:, None]
        return np.asarray((self.now // widths + np.arange(-STEPS, 1)) * widths)

    def _shift(self, metric: int | np.integer, steps: int) -> None:
        for name in self.stored:
            buckets = getattr(self, name)[:, metric]
            merge = np.max if name == "latest" else np.sum
            buckets[:, 0] = merge(buckets[:, : steps + 1], axis=1)
            buckets[:, 1:-steps] = buckets[:, steps + 1 :]
            buckets[:, -steps:] = 0

    def _stretches(self, events: Events, at: tuple[Array, ...]) -> Stretches:
        edges, time = self._edges(), events.time[at]
        cuts = np.sort(np.append(edges, self.since))
        used, stretch = np.unique(cuts.searchsorted(time, "right"), return_inverse=True)
        last = np.full(len(used), -np.inf)
        np.maximum.at(last, stretch, time)
        bucket = (last >= edges[..., None]).sum(axis=1)  # (M, S)
        falls_in = bucket[:, None] == np.arange(BUCKETS)[:, None]
        falls_in &= last >= self.since[:, None, None]
        np.maximum(self.latest, (falls_in * last).max(axis=2), out=self.latest)
        cell, cells = at[0] * len(used) + stretch, self.problem.runs * len(used)
        return Stretches(at, cell, cells, falls_in.astype(float))

    def _add_decisions(self, events: Events, stretches: Stretches) -> None:
        (at, cell, cells, _), size = stretches, self.problem.size
        counts = np.bincount(cell * size + events.arm[at], events.issued[at], cells * size)
        self.tallies[:, :, :, 0] += stretches.spread(counts.reshape(cells, size))

    def _add_measurements(self, events: Events, found: Measurements, bucket: Array) -> None:
        found.add_to(self.tallies, (found.at[0], found.metric, bucket), events.arm[found.at])
