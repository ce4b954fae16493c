"""Sums kept apart by decision time for as long as rewards may still arrive."""

from collections.abc import Mapping

import numpy as np

from armful.bandits.events import Events
from armful.bandits.problem import Problem
from armful.bandits.state import Stateful
from armful.bandits.types import Array

TICKS_PER_WINDOW = 1 << 20
WIDEST_LEVEL = 15
"""The widest bucket spans 2¹⁵ ticks, a 32nd of the window."""
MOST_CUTS = 4
NO_TICKS = np.zeros(0, np.int64)


class Timeline(Stateful):
    """Buckets of decision time that merge in pairs as they age, and close with the window.

    There are never more than about 70, and expiry costs no write per decision. A bucket that
    starts at one of the `cuts` is not merged into the one before. That keeps a decision that is
    still unanswered apart from the answered ones before it, which can then be used.
    """

    stored = ("sums", "starts", "now", "cuts", "unused")

    def __init__(self, problem: Problem, shape: tuple[int, ...]) -> None:
        self.tick = problem.window / TICKS_PER_WINDOW
        self.sums = np.zeros((problem.runs, 1, *shape))  # the closed sums, then each open bucket
        self.starts = np.zeros(0, np.int64)  # of the open buckets that hold anything, in ticks
        self.now = np.zeros(1, np.int64)
        self.cuts = np.zeros(0, np.int64)
        self.unused = np.zeros(1, np.int64)  # the first tick after every decision so far

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        if f"{prefix}unused" not in arrays:  # the first format
            self.unused = self.now + 1

    @property
    def closed(self) -> Array:
        return self.sums[:, 0]

    @property
    def open(self) -> Array:
        """(R, buckets, ...), oldest first."""
        return self.sums[:, 1:]

    @property
    def open_since(self) -> float:
        """Every decision made before this time is in the closed sums."""
        return float(self._edges()[0] * self.tick)

    def ages(self) -> Array:
        """The age of the middle of each open bucket."""
        edges = np.append(self._edges(), self.now + 1)
        ends = edges[np.searchsorted(edges, self.starts, "right")]
        ages: Array = (self.now + 1 - (self.starts + ends) / 2) * self.tick
        return ages

    def settled(self, before: Array) -> Array:
        """The closed sums plus, for each run, the buckets that start before the tick `before`."""
        included = self.starts < before[:, None]
        total: Array = self.closed + np.einsum("rb,rb...->r...", included.astype(float), self.open)
        return total

    def advance(self, now: float) -> None:
        if self.tick:
            self.now[0] = now // self.tick
            self.regroup()

    def cut(self, ticks: Array) -> None:
        """Replace the cuts. One that would split a bucket's decisions moves to its start."""
        starts = np.append(0, self.starts)[np.searchsorted(self.starts, ticks, "right")]
        self.cuts = np.where(ticks >= self.unused, ticks, starts)

    def ticks(self, events: Events) -> Array:
        """(R, n): when each decision was made, or −1 if it came settled."""
        ticks = (events.time // self.tick).astype(np.int64)
        return ticks if events.settled is None else np.where(events.settled, -1, ticks)

    def locate(self, events: Events) -> Array | int:
        """Each event's index on the second axis of `sums`, which may be replaced to make room."""
        if not self.tick:
            return 0
        edges, ticks = self._edges(), self.ticks(events)
        self.unused = np.maximum(self.unused, ticks.max() + 1)
        edge = np.searchsorted(edges, ticks, "right")  # 0 if closed
        if events.settled is not None:
            edge[events.settled] = 0
        used = np.bincount(edge.ravel(), minlength=len(edges) + 1)[1:] > 0
        self.regroup(edges[used])
        index: Array = np.append(0, np.searchsorted(self.starts, edges) + 1)[edge]
        return index

    def _edges(self) -> Array:
        """Where each open bucket starts."""
        edges = self._regular_edges()
        return np.union1d(edges, self.cuts[self.cuts > edges[0]]) if len(self.cuts) else edges

    def _regular_edges(self) -> Array:
        """Two or three of each width, then many of the widest."""
        now = int(self.now[0])
        start = ((now - TICKS_PER_WINDOW) >> WIDEST_LEVEL) << WIDEST_LEVEL
        edges: list[int] = []
        for level in range(WIDEST_LEVEL, -1, -1):
            end = ((now >> level) - 1) << level if level else now + 1
            edges += range(start, end, 1 << level)
            start = end
        return np.array(edges)

    def regroup(self, wanted: Array = NO_TICKS) -> None:
        """Merge the buckets that share an edge, and open the `wanted` ones."""
        edges = self._edges()
        edge = np.searchsorted(edges, self.starts, "right") - 1
        starts = np.union1d(edges[edge[edge >= 0]], wanted)
        if np.array_equal(starts, self.starts):
            return
        targets = np.where(edge < 0, 0, np.searchsorted(starts, edges[edge]) + 1)
        sums = np.zeros((len(self.sums), len(starts) + 1, *self.sums.shape[2:]))
        for source, target in enumerate([0, *targets]):
            sums[:, target] += self.sums[:, source]
        self.sums, self.starts = sums, starts
