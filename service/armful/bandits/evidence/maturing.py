"""Sums that are large, and read only once their decisions have settled."""

from dataclasses import replace

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.ledger import FOREVER, Ledger
from armful.bandits.evidence.timeline import TICKS_PER_WINDOW, Timeline
from armful.bandits.problem import Problem
from armful.bandits.types import Array

WIDEST_LEVEL = 17
"""An eighth of the window."""
FINER_LEVELS = (14, 11, 8, 5, 2)
MOST_BUCKETS = (TICKS_PER_WINDOW >> WIDEST_LEVEL) + 2 * len(FINER_LEVELS) + 2


class Maturing(Timeline):
    """A timeline with a quarter of the buckets, and none if outcomes settle as they arrive."""

    def __init__(self, problem: Problem, shape: tuple[int, ...]) -> None:
        super().__init__(problem if waits(problem) else replace(problem, window=0.0), shape)

    def matured(self, ledger: Ledger) -> Array:
        """The sums over the longest run of whole buckets in which no outcome can change."""
        if not len(self.starts):
            return self.closed
        before = np.maximum(ledger.settled_before(), ledger.timeline.starts.min(initial=FOREVER))
        edges = np.append(self._edges(), self.now + 1)
        whole = edges[np.maximum(np.searchsorted(edges, before, "right") - 1, 0)]
        return self.settled(whole)

    def next_closing(self) -> float | None:
        """The time by which the oldest open bucket will have closed."""
        if not len(self.starts):
            return None
        end = ((int(self.starts[0]) >> WIDEST_LEVEL) + 1) << WIDEST_LEVEL
        return (end + TICKS_PER_WINDOW) * self.tick

    def _edges(self) -> Array:
        now = int(self.now[0])
        oldest = ((now - TICKS_PER_WINDOW) >> WIDEST_LEVEL) << WIDEST_LEVEL
        recent = {((now >> level) - back) << level for level in FINER_LEVELS for back in (0, 1)}
        return np.array(sorted({*range(oldest, now + 1, 1 << WIDEST_LEVEL), *recent}))


def waits(problem: Problem) -> bool:
    """Whether an outcome may have to wait for its window before it can be used."""
    return problem.window > 0 and (problem.silence_is_zero or not problem.first_is_final)


def counted(problem: Problem, events: Events) -> Array:
    """(R, n): how many outcomes each event adds. Where silence means zero, a decision is one."""
    return events.issued if problem.silence_is_zero else events.observed
