"""The base classes of the report's large sums, which are read only once decisions have settled."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.ledger import FOREVER, Ledger
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.windows.timeline import MOST_CUTS, TICKS_PER_WINDOW, Timeline
from armful.bandits.problem import Problem
from armful.bandits.state import padded
from armful.bandits.types import Array

WIDEST_LEVEL = 17
"""An eighth of the window."""
FINER_LEVELS = (14, 11, 8, 5, 2)
MOST_BUCKETS = (TICKS_PER_WINDOW >> WIDEST_LEVEL) + 2 * len(FINER_LEVELS) + MOST_CUTS + 2


class SettlingTimeline(Timeline):
    """A coarser timeline, with a quarter of the buckets, or none if outcomes settle on arrival."""

    def __init__(self, problem: Problem, shape: tuple[int, ...]) -> None:
        super().__init__(problem if waits(problem) else replace(problem, window=0.0), shape)

    def matured(self, ledger: Ledger) -> Array:
        """The sums over the longest run of whole buckets in which no outcome can change."""
        return self.settled(self.matured_before(ledger)) if len(self.starts) else self.closed

    def matured_before(self, ledger: Ledger) -> Array:
        """(R,): the tick at which those buckets end."""
        before = np.maximum(ledger.settled_before(), ledger.timeline.starts.min(initial=FOREVER))
        edges = np.append(self._edges(), self.now + 1)
        return np.asarray(edges[np.maximum(np.searchsorted(edges, before, "right") - 1, 0)])

    def widen(self, axis: int, length: int) -> None:
        shape = self.sums.shape
        self.sums = padded(self.sums, (*shape[:axis], length, *shape[axis + 1 :]))

    def next_closing(self) -> float | None:
        """The time by which the oldest open bucket will have closed."""
        if not len(self.starts):
            return None
        end = ((int(self.starts[0]) >> WIDEST_LEVEL) + 1) << WIDEST_LEVEL
        return (end + TICKS_PER_WINDOW) * self.tick

    @staticmethod
    @lru_cache(maxsize=64)
    def regular_edges(now: int) -> Sequence[int]:
        oldest = ((now - TICKS_PER_WINDOW) >> WIDEST_LEVEL) << WIDEST_LEVEL
        recent = {((now >> level) - back) << level for level in FINER_LEVELS for back in (0, 1)}
        return tuple(sorted({*range(oldest, now + 1, 1 << WIDEST_LEVEL), *recent}))


class SettledEvidence(Evidence, ABC):
    """Evidence whose sums are read only for decisions that have settled."""

    timeline: SettlingTimeline

    def keep_apart(self, cuts: Array) -> None:
        if self.timeline.tick:
            self.timeline.cut(cuts.tolist())

    def advance(self, now: float) -> None:
        self.timeline.advance(now)


class Outcomes(NamedTuple):
    """What each event adds, each (R, n), with the outcomes of calls that gave a value apart.

    An arm's own value may change, so it is applied only when the sums are read.
    """

    n: Array
    reward: Array
    square: Array
    valued: list[Array]
    """Empty, or for the calls that gave a value v: 1, |v|, v², reward × v and its square."""

    @classmethod
    def of(cls, problem: Problem, events: Events) -> "Outcomes":
        count, earned = counted(problem, events), events.observed * events.reward
        if events.value is None:
            return cls(count, earned, earned * events.reward, [])
        given, value = ~np.isnan(events.value), np.nan_to_num(events.value)
        worth, own = earned * value, earned * ~given
        valued = [count * given, count * np.abs(value), count * value**2]
        return cls(count, own, own * events.reward, [*valued, worth, worth * events.reward * value])


def waits(problem: Problem) -> bool:
    """Whether an outcome may have to wait for its window before it can be used."""
    return problem.window > 0 and (problem.silence_is_zero or not problem.first_is_final)


def counted(problem: Problem, events: Events) -> Array:
    """(R, n): how many outcomes each event adds. Where silence means zero, a decision is one."""
    return events.issued if problem.silence_is_zero else events.observed
