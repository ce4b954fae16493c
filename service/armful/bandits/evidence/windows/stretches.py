"""Sums kept apart by stretches of decision time, so that the recent past can be read alone."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.problem import Problem
from armful.bandits.state import Stateful, padded
from armful.bandits.types import Array

MOST_STRETCHES = 20
SHORTEST = 100
"""In decisions."""
STARTS_PER_BATCH = 4
"""A rebuild learns thousands of decisions at a time, and should still tell them apart."""


class Stretches(Stateful):
    """Each stretch runs from its start to the next one's, and old ones merge as new ones begin.

    They are measured in decisions, so a quiet month blurs nothing. Each holds about the same share
    of all that follows it: a third, after a million decisions. Where they start depends on the
    batches in which the log was learned, but what lies between two starts does not.

    The first stretch takes whatever is older than the second. A state of an earlier format had
    none of them, so it is never read.
    """

    stored = ("sums", "starts", "sizes", "latest")

    def __init__(self, problem: Problem, shape: tuple[int, ...]) -> None:
        self._per_batch = STARTS_PER_BATCH if problem.runs == 1 else 1
        self.sums = np.zeros((problem.runs, 1, *shape))
        self.starts = np.array([-np.inf])
        self.sizes = np.zeros(1)  # the decisions in each, which are the same in every run
        self.latest = np.array([-np.inf])  # the time of the latest decision

    def locate(self, events: Events) -> Array | int:
        """Each event's index on the second axis of `sums`, which may be replaced to make room."""
        issued = events.issued[0] * events.is_served[0]
        if len(times := events.time[0, (issued > 0) & (events.time[0] > self.latest[0])]):
            times, step = np.sort(times), max(SHORTEST, -(-len(times) // self._per_batch))
            is_full = len(self.starts) == 1 or self.sizes[-1] >= SHORTEST
            self._begin(np.unique(times[step * (not is_full) :: step]), len(times))
            self.latest[0] = times[-1]
        if events.time.min() >= self.starts[-1]:
            self.sizes[-1] += issued.sum()
            return len(self.starts) - 1
        index: Array = self.starts.searchsorted(events.time, "right") - 1
        self.sizes += np.bincount(index[0], issued, len(self.starts))
        return index

    def widen(self, axis: int, length: int) -> None:
        shape = self.sums.shape
        self.sums = padded(self.sums, (*shape[:axis], length, *shape[axis + 1 :]))

    def since(self, start: Array) -> Array:
        """(R, ...): the sums of the stretches that begin at `start` (R,) or later."""
        included = (self.starts[1:] >= start[:, None]).astype(float)
        return np.asarray(np.einsum("rb,rb...->r...", included, self.sums[:, 1:]))

    def _begin(self, starts: Array, arriving: int) -> None:
        for start in starts:
            if len(self.starts) < MOST_STRETCHES:
                self.widen(1, len(self.starts) + 1)
            else:
                self._merge(arriving)
            self.starts, self.sizes = np.append(self.starts, start), np.append(self.sizes, 0.0)

    def _merge(self, arriving: int) -> None:
        """Join the two neighbours that are smallest for their age. That frees the last place."""
        sizes = np.where(self.sizes > 0, self.sizes, arriving / self._per_batch)[1:]
        ages = np.cumsum(sizes[::-1])[::-1] + arriving
        kept = int(((sizes[:-1] + sizes[1:]) / ages[:-1]).argmin()) + 1
        self.sums[:, kept] += self.sums[:, kept + 1]
        self.sums[:, kept + 1 : -1], self.sums[:, -1] = self.sums[:, kept + 2 :], 0
        self.sizes[kept] += self.sizes[kept + 1]
        self.starts, self.sizes = np.delete(self.starts, kept + 1), np.delete(self.sizes, kept + 1)


def onwards(sums: Array) -> Array:
    """(R, stretches, ...): for each stretch, the sums from its start up to now."""
    return np.cumsum(sums[:, ::-1], axis=1)[:, ::-1]
