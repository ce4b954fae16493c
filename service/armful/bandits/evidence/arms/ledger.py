"""Each arm's decisions and rewards. Every experiment keeps this, whatever its policy."""

from typing import NamedTuple

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.delays import Delays
from armful.bandits.evidence.arms.positions import Exposure, Positions, lower_rows
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.evidence.windows.timeline import MOST_CUTS, Timeline, settled_prefix
from armful.bandits.problem import Problem
from armful.bandits.state import padded
from armful.bandits.types import Array, divide

FOREVER = np.iinfo(np.int64).max
STRAGGLERS = 0.05
"""The share of an arm's rewards that is not worth waiting for."""


class Tally(NamedTuple):
    """Sums for each arm, each (R, K)."""

    issued: Array
    observed: Array
    hits: Array
    """Rewards other than zero."""
    total: Array
    squares: Array

    @classmethod
    def of(cls, sums: Array) -> "Tally":
        """Name the first columns of an (..., 5 + L, K) array."""
        return cls(*(sums[..., column, :] for column in range(len(cls._fields))))

    @classmethod
    def added_by(cls, events: Events) -> "Tally":
        """What each event adds to its arm, each (R, n)."""
        total = events.observed * events.reward
        hits = events.observed * (events.reward != 0)
        return cls(events.issued, events.observed, hits, total, total * events.reward)

    def outcomes(self, problem: Problem) -> Array:
        """How many outcomes there are. Where silence means zero, every decision has one."""
        return self.issued if problem.silence_is_zero else self.observed


def lower_columns(sums: Array) -> Array:
    """(..., L, K): the outcomes in each band of positions below the top, which follow a `Tally`."""
    return sums[..., len(Tally._fields) :, :]


def tally_columns(
    problem: Problem, events: Events, sums: Array
) -> tuple[Array, list[tuple[Array | int, Array]]]:
    """`sums` (..., 5 + L, K) with room for these events, and what they add to which columns."""
    amounts = Tally.added_by(events) if events.observed.any() else [events.issued]
    added: list[tuple[Array | int, Array]] = list(enumerate(amounts))
    if lower := lower_rows(problem, events):
        column = len(Tally._fields) + lower[0]
        sums = padded(sums, (*sums.shape[:-2], int(column.max()) + 1, sums.shape[-1]))
        added.append((column, lower[1]))
    return sums, added


class Sample(NamedTuple):
    """Sums over settled outcomes, each (R, K). Stopping rules may use only these."""

    n: Array
    total: Array
    squares: Array

    @property
    def mean(self) -> Array:
        return divide(self.total, self.n)


class Ledger(Evidence):
    """Each arm's `Tally` by decision time, with its delays, its calls' values and its positions."""

    key = "ledger"
    stored = ("timeline", "delays", "call_values", "positions")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.timeline = Timeline(problem, (len(Tally._fields), problem.size))
        self.delays = Delays(problem)
        # Of the decisions whose call gave a value: how many, and the sum of the values.
        self.call_values = np.zeros((problem.runs, 2, problem.size))
        self.positions = Positions(problem)

    def advance(self, now: float) -> None:
        self.timeline.advance(now)

    def update(self, events: Events) -> None:
        problem, timeline = self.problem, self.timeline
        settles_early = problem.window and problem.silence_is_zero and problem.first_is_final
        if settles_early:
            timeline.cut([*timeline.cuts.tolist(), *self._first_unanswered(events)])
        bucket = timeline.locate(events)
        timeline.sums, added = tally_columns(problem, events, timeline.sums)
        for column, amounts in added:
            accumulate(timeline.sums, (bucket, column, events.arm), amounts)
        self.positions.update(events)
        if settles_early:
            timeline.cut(timeline.starts[self._waiting().any(axis=0)][:MOST_CUTS].tolist())
            timeline.regroup()
        if events.observed.any():
            self.delays.update(events)
        if events.value is not None:
            given = events.issued * ~np.isnan(events.value)
            accumulate(self.call_values, (0, events.arm), given)
            accumulate(self.call_values, (1, events.arm), given * np.nan_to_num(events.value))

    @property
    def has_call_values(self) -> bool:
        return bool(self.call_values[:, 0].any())

    def values(self) -> Array:
        """(R, K): each arm's value, averaged over its decisions if their calls gave values."""
        (given, total), own = self.call_values.swapaxes(0, 1), self.problem.values
        if not self.has_call_values:
            return np.broadcast_to(own, given.shape)
        issued = self.tally().issued
        return divide(total + (issued - given) * own, issued * (given > 0), otherwise=own)

    def tally(self) -> Tally:
        return Tally.of(self.timeline.sums.sum(axis=1))

    @property
    def has_slates(self) -> bool:
        """Whether any decision was below the top of a slate."""
        return bool(self.timeline.sums.shape[2] > len(Tally._fields))

    def exposure(self, sums: Array | None = None) -> Exposure | None:
        """How much was seen of all decisions, or of those in `sums` (R, 5 + L, K). None without
        slates."""
        if not self.has_slates:
            return None
        sums = self.timeline.sums.sum(axis=1) if sums is None else sums
        return Exposure(self.positions.weights(), lower_columns(sums))

    def pending(self) -> Array:
        """(R, K): decisions in open buckets that have no reward."""
        young = Tally.of(self.timeline.open)
        pending: Array = (young.issued - young.observed).sum(axis=1)
        return pending

    def in_flight(self, weights: Array | None = None) -> Array:
        """(R, K): how many decisions' worth of outcomes is still to come.

        Where silence means zero, a decision counts as heard from to the extent that its reward
        would have come by now. `weights`, (buckets,) or (R, buckets), discounts each open one.
        """
        if not len(self.timeline.starts):
            return np.zeros((self.problem.runs, self.problem.size))
        young = Tally.of(self.timeline.open)
        weights = np.ones(len(self.timeline.starts)) if weights is None else weights
        pending: Array = np.vecmat(weights, young.issued - young.observed)
        if not self.problem.silence_is_zero:
            return pending
        if not self.delays.arrivals.any():  # nothing suggests that a reward will come
            return np.zeros_like(pending)
        return np.asarray(np.vecmat(weights, young.issued * self._to_come()).clip(0, pending))

    def longest_wait(self) -> Array:
        """(R,): the age up to which unanswered decisions may lack more than a few rewards."""
        if not len(self.timeline.starts):
            return np.zeros(self.problem.runs)
        is_early = (self._to_come() > STRAGGLERS).any(axis=2) & self._waiting()
        return np.asarray((is_early * self.timeline.ages()).max(axis=1))

    def weight_in_flight(self) -> Array | float:
        """(R, K): the average weight of the positions whose outcomes are still to come."""
        if not (self.problem.silence_is_zero and len(self.timeline.starts)):
            return 1.0
        lower, to_come = lower_columns(self.timeline.open), self._to_come()
        unseen = self.positions.weights().missed(lower.shape[2]) @ lower
        issued = Tally.of(self.timeline.open).issued
        return 1 - divide((unseen * to_come).sum(axis=1), (issued * to_come).sum(axis=1))

    def settled_before(self) -> Array:
        """(R,): the tick of the timeline before which every decision's outcome may be used."""
        rules = self.problem.silence_is_zero, self.problem.first_is_final
        is_settled = settled_prefix(False, ~self._waiting(), *rules)
        first: Array = np.where(is_settled, FOREVER, self.timeline.starts).min(1, initial=FOREVER)
        return first

    def settled(self) -> Sample:
        """Outcomes lower in slates count by the weights of their positions."""
        columns = self.timeline.settled(self.settled_before())
        sums = Tally.of(columns)
        n = sums.outcomes(self.problem)
        if exposure := self.exposure(columns):
            n = np.maximum(n - exposure.unseen, sums.total * self.problem.binary)
        return Sample(n, sums.total, sums.squares)

    def _to_come(self) -> Array:
        """(R, buckets, K): the share of each open bucket's rewards that has yet to arrive."""
        young, old = Tally.of(self.timeline.open), Tally.of(self.timeline.closed)
        return 1 - self.delays.arrived_by(self.timeline.ages(), young.issued, old.issued)

    def _waiting(self) -> Array:
        """(R, buckets): which open buckets hold a decision with no reward."""
        young = Tally.of(self.timeline.open)
        return np.asarray((young.issued - young.observed).sum(axis=2) > 0)

    def _first_unanswered(self, events: Events) -> list[int]:
        """The earliest new ticks at which `events` leave a decision with no reward."""
        if len(self.timeline.cuts) == MOST_CUTS and not events.observed.any():
            return []  # the earlier ones are still waiting
        ticks = self.timeline.ticks(events)
        new = ticks >= self.timeline.unused
        distinct, index = np.unique(ticks[new], return_inverse=True)
        unanswered = np.bincount(index, (events.issued - events.observed)[new], len(distinct))
        return list(distinct[unanswered > 0][:MOST_CUTS])
