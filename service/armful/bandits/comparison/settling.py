"""Keeps sums apart by decision time, and says up to when an outcome can no longer change.

A decision is *settled* once its window has closed, or its final outcome has come. Events that are
sent in batches count after that, so two things hold a comparison back further:

- **Lag.** If some of an arm's events were delivered late, every decision waits that much longer.
- **Silence.** Before its first batch, an arm looks as if it earned nothing, and the first batch
  may be quicker than the next. So when an arm that has never reported promptly has no reward while
  its rivals have several, its decisions since then wait until a nightly job would have run.

Where reading stops may depend on the outcomes, since a confidence sequence holds at every moment.
"""

from abc import ABC
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import ceil, log2

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.ledger import FOREVER, Tally
from armful.bandits.evidence.base import OutcomeEvidence, accumulate
from armful.bandits.evidence.windows.stretches import Stretches, onwards
from armful.bandits.evidence.windows.timeline import (
    MOST_CUTS,
    TICKS_PER_WINDOW,
    Timeline,
    settled_prefix,
)
from armful.bandits.knowledge import Knowledge
from armful.bandits.outcomes import divisor_of
from armful.bandits.problem import Metric, Problem
from armful.bandits.state import padded
from armful.bandits.types import Array, divide

WIDEST_LEVEL = 17
"""Within the window, the widest bucket spans 2¹⁷ ticks, an eighth of it."""
FINER_LEVELS = (14, 11, 8, 5, 2)
MOST_BUCKETS = (TICKS_PER_WINDOW >> WIDEST_LEVEL) + 2 * len(FINER_LEVELS) + MOST_CUTS + 2
"""The most buckets that there can be within the window."""
PAST_EDGES = 4
"""Past the window there are this many edges at each level, so buckets widen with their age."""
LONGEST_LAG = 16 * 86_400
LAGS = LONGEST_LAG / 2 ** (np.arange(92)[::-1] / 4)
"""Where each bin of lags ends, in seconds."""
RARELY_LATE = 0.02
"""The share of an arm's outcomes whose delivery is not worth waiting for."""
NIGHTLY = 26 * 3_600
"""Within this many seconds, a job that runs every night has delivered an event."""
MISSED_HITS = 3
"""An arm counts as silent when its rivals' rate would have given it this many rewards."""

Places = list[tuple[Array, Array | int]]
"""The arrays to add events to, each with the events' index on its second axis."""


class SettlingTimeline(Timeline):
    """A coarser timeline, whose buckets outlast the window. It has none if outcomes never wait."""

    def __init__(self, problem: Problem, shape: tuple[int, ...], is_fine: bool = True) -> None:
        """If it `is_fine`, young buckets are narrow, so that answered decisions count at once."""
        super().__init__(problem if waits(problem) else replace(problem, window=0.0), shape)
        self._finer, self._oldest_level = FINER_LEVELS * is_fine, 0
        if self.tick and problem.clock == "seconds":
            self._oldest_level = max(
                ceil(log2(LONGEST_LAG / self.tick / (PAST_EDGES - 1))), WIDEST_LEVEL
            )

    def regular_edges(self) -> Sequence[int]:
        return _edges_at(int(self.now[0]), self._finer, self._oldest_level)

    def edge_before(self, tick: Array) -> Array:
        """(R,): where the last whole bucket before each `tick` ends."""
        edges = np.append(self._edges(), self.now + 1)
        return np.asarray(edges[np.maximum(np.searchsorted(edges, tick, "right") - 1, 0)])

    def matured(self, before: Array) -> Array:
        """The sums of the whole buckets `before` (R,) a tick."""
        return self.settled(self.edge_before(before)) if len(self.starts) else self.closed

    def matured_until(self, before: Array) -> Array:
        """(R,): the time at which those buckets end, or ∞ if they are all that there is."""
        if not len(self.starts):
            return np.full(len(self.sums), np.inf)
        edge = self.edge_before(before)
        return np.where(edge > self.now, np.inf, edge * self.tick)

    def next_closing(self, before: Array, lag: float = 0.0) -> float | None:
        """The time by which the first run's next bucket will have been closed for `lag` seconds."""
        waiting = self.starts[self.starts >= self.edge_before(before)[0]]
        if not len(waiting):
            return None
        level = max(WIDEST_LEVEL, int(lag / self.tick / PAST_EDGES).bit_length())  # by then
        return (
            (((int(waiting[0]) >> level) + 1) << level) + TICKS_PER_WINDOW + 1
        ) * self.tick + lag


@lru_cache(maxsize=256)
def _edges_at(now: int, finer: tuple[int, ...], oldest_level: int) -> Sequence[int]:
    closing, older = now - TICKS_PER_WINDOW, range(WIDEST_LEVEL, oldest_level + 1)
    edges = {*range(closing >> WIDEST_LEVEL << WIDEST_LEVEL, now + 1, 1 << WIDEST_LEVEL)}
    edges |= {((now >> level) - back) << level for level in finer for back in range(2)}
    edges |= {((closing >> level) - back) << level for level in older for back in range(PAST_EDGES)}
    return tuple(sorted(edges))


class StretchedTimeline(SettlingTimeline):
    """A timeline that also keeps its sums by stretches, so that it can be read from a later start.

    A run that has been *restarted* leaves out all decisions before that time for good.
    """

    stored = (*Timeline.stored, "stretches", "restarted")

    def __init__(self, problem: Problem, shape: tuple[int, ...], is_fine: bool) -> None:
        super().__init__(problem, shape, is_fine)
        self.stretches = Stretches(problem, shape)
        self.restarted = np.full(problem.runs, -np.inf)

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        wanted = self.restarted
        super().restore(arrays, prefix)
        self.stretches.sums = padded(self.stretches.sums, (1, 1, *self.sums.shape[2:]))
        self.restart(wanted)

    def restart(self, start: Array) -> None:
        """Drop what came before `start` (R,), and the rest of any stretch that it falls within."""
        stretches, is_later = self.stretches, start > self.restarted
        if is_later.any():
            edges = np.append(stretches.starts, np.nextafter(stretches.latest, np.inf))
            edge = edges[np.minimum(edges.searchsorted(start), len(edges) - 1)]
            self.restarted = np.where(is_later, np.maximum(start, edge), self.restarted)
            stretches.sums[is_later[:, None] & (stretches.starts < start[:, None])] = 0

    def widen(self, axis: int, length: int) -> None:
        self.stretches.widen(axis, length)
        self.sums = padded(self.sums, (1, 1, *self.stretches.sums.shape[2:]))

    def places(self, events: Events) -> Places:
        bucket, stretch = self.locate(events), self.stretches.locate(events)
        if (is_dropped := events.time < self.restarted[:, None]).any():
            stretch = np.where(is_dropped, 0, stretch)
        return [(self.sums, bucket), (self.stretches.sums, stretch)]

    def between(self, start: Array, before: Array) -> Array:
        """`matured`, without the decisions from before the time `start` (R,)."""
        matured = self.matured(before)
        if not (is_later := np.isfinite(start)).any():
            return matured
        later = self.stretches.since(start) - (self.sums.sum(axis=1) - matured)
        later *= _across(start <= self.matured_until(before), later)
        return np.where(_across(is_later, later), later, matured)

    def matured_onwards(self, before: Array, part: Callable[[Array], Array]) -> Array:
        """(R, stretches, ...): `matured` from the start of each stretch on, so that the first has
        the whole. `part` picks the cells that are wanted, and keeps the first two axes."""
        starts, unsettled = self.stretches.starts, self.sums.sum(axis=1) - self.matured(before)
        sums = onwards(part(self.stretches.sums)) - part(unsettled[:, None])
        sums *= _across(starts <= self.matured_until(before)[:, None], sums)
        whole, is_whole = self.between(self.restarted, before), starts <= self.restarted[:, None]
        return np.where(_across(is_whole, sums), part(whole[:, None]), sums)


def _across(flags: Array, sums: Array) -> Array:
    """`flags`, shaped to apply to whole cells on the leading axes of `sums`."""
    return flags.reshape(flags.shape + (1,) * (sums.ndim - flags.ndim))


class SettledEvidence(OutcomeEvidence, ABC):
    """Evidence whose sums are read only for decisions that have settled."""

    timeline: SettlingTimeline

    def keep_apart(self, cuts: Array) -> None:
        if self.timeline.tick and self.metric is None:
            self.timeline.cut(cuts.tolist())

    def advance(self, now: float) -> None:
        self.timeline.advance(now)

    def settled_before(self, knowledge: Knowledge) -> Array:
        """(R,): the tick of its timeline before which every decision may be compared."""
        if self.metric is None:
            before = knowledge.ledger.settled_before()
        else:
            before = knowledge[Outcomes, self.metric].open_since(np.zeros(self.problem.runs))
        return np.asarray(np.minimum(before, delivered_before(knowledge, self.metric)))


class Outcomes(SettledEvidence):
    """Each arm's plain sums of one outcome, and how late its events were delivered.

    The columns are those of a `Tally`. A ratio adds Σd, Σd² and Σdy, where d is its denominator,
    and Σy before any cap.
    """

    key = "outcomes"
    stored = ("totals", "timeline", "lags")
    RATIO_COLUMNS = 4

    def __init__(self, problem: Problem, metric: Metric | None = None) -> None:
        super().__init__(problem, metric)
        columns = len(Tally._fields) + self.RATIO_COLUMNS * self.problem.is_mean
        self.totals = np.zeros((problem.runs, columns, problem.size))  # imports included
        width = problem.size if problem.comparable else 1  # very many arms are timed together
        timed = replace(self.problem, silence_is_zero=True)  # even if nothing waits, for `pending`
        self.timeline = SettlingTimeline(timed, (columns, width), is_fine=False)
        self.lags = np.zeros((problem.runs, len(LAGS), width))

    def keep_apart(self, cuts: Array) -> None:
        """The ledger settles the reward's answered decisions, so whole buckets do here."""

    def update(self, events: Events) -> None:
        added = list(Tally.added_by(events)) if events.observed.any() else [events.issued]
        if self.problem.is_mean and len(added) > 1 and (size := events.denominator) is not None:
            added += [events.observed * size * each for each in (1, size, events.reward)]
            added.append(
                events.observed * (events.reward if events.uncapped is None else events.uncapped)
            )
        bucket, arm = self.timeline.locate(events), events.arm * self.problem.comparable
        served = events.is_served
        for column, amounts in enumerate(added):
            accumulate(self.totals, (column, events.arm), amounts)
            accumulate(self.timeline.sums, (bucket, column, arm), amounts * served)
        if events.lagged is not None and events.lag is not None:
            accumulate(self.lags, (LAGS[:-1].searchsorted(events.lag), arm), events.lagged)

    def lag(self) -> Array:
        """(R,): the seconds within which nearly all of every arm's events have been delivered."""
        if not self.lags.any():
            return np.zeros(self.problem.runs)
        is_common = onwards(self.lags) > self._few()[:, None]
        return np.asarray((is_common.any(axis=2) * LAGS).max(axis=1))

    def open_since(self, lag: Array) -> Array:
        """(R,): the tick of the first bucket whose outcomes may change, if events take `lag` (R,)
        seconds to be delivered."""
        timeline, tally, rules = self.timeline, Tally.of(self.timeline.open), self.problem
        is_settled = settled_prefix(
            self._is_closed(lag) | ~tally.issued.any(axis=2),
            (tally.issued == tally.observed).all(axis=2),
            rules.silence_is_zero,
            rules.first_is_final,
        )
        return np.asarray(np.where(is_settled, FOREVER, timeline.starts).min(1, initial=FOREVER))

    def silent_since(self, lag: Array) -> Array:
        """(R, K): the tick from which each arm's rewards may all be waiting for an upload."""
        timeline, tally = self.timeline, Tally.of(self.timeline.sums)
        has_none = tally.hits.sum(axis=1) < 1
        is_unproved = has_none | (self.lags.sum(axis=1) > self._few())
        if not is_unproved.any() or has_none.all():
            return np.full(has_none.shape, FOREVER)
        is_silent = (onwards(tally.hits) < 1) & is_unproved[:, None]  # (R, buckets, K)
        hits, issued = (each.sum(axis=2, keepdims=True) for each in (tally.hits, tally.issued))
        awaited = tally.issued - tally.observed * self.problem.first_is_final
        missed = is_silent * awaited * divide(hits, issued - tally.issued)
        is_awaited = missed.sum(axis=1) >= MISSED_HITS
        overdue = missed[:, 1:] * self._is_closed(NIGHTLY + lag)[..., None]
        is_awaited &= missed[:, 0] + overdue.sum(axis=1) < MISSED_HITS
        starts = np.append(-FOREVER // 2, timeline.starts)
        # The last upload held only a part of the rewards of the window that came before it.
        last_heard = starts[is_silent.argmax(axis=1) - 1] - TICKS_PER_WINDOW
        since = np.where(has_none, starts[(tally.issued > 0).argmax(axis=1)], last_heard)
        since = np.maximum(since, self.open_since(NIGHTLY + lag)[:, None])
        return np.where(is_awaited, since, FOREVER)

    def pending(self) -> Array:
        """(R, K): the decisions with no event, in buckets whose windows have not all closed."""
        tally, is_open = Tally.of(self.timeline.open), ~self._is_closed(np.zeros(1))
        return np.asarray(((tally.issued - tally.observed) * is_open[..., None]).sum(axis=1))

    def _is_closed(self, lag: Array) -> Array:
        """(R, buckets): whether all its windows closed at least `lag` (R,) seconds ago."""
        timeline = self.timeline
        if not len(timeline.starts):
            return np.zeros((1, 0), bool)
        closing = (timeline.now - TICKS_PER_WINDOW - (lag // timeline.tick).astype(int))[:, None]
        is_old = timeline.starts < timeline.edge_before(closing)
        return np.asarray(is_old | (timeline.unused <= closing))

    def _few(self) -> Array:
        """(R, K): so many late deliveries are not waited for."""
        return np.asarray(RARELY_LATE * Tally.of(self.timeline.sums).observed.sum(axis=1))


def waits(problem: Problem) -> bool:
    """Whether an outcome may have to wait for its window before it can be used."""
    return problem.window > 0 and (problem.silence_is_zero or not problem.first_is_final)


def known_lag(knowledge: Knowledge, metric: Metric | None = None) -> Array:
    """(R,): the seconds that an outcome's events take to be delivered, or its divisor's."""
    own = {metric, divisor_of(knowledge.problem, metric) or metric}
    lags = [outcomes.lag() for each in own if (outcomes := knowledge.get(Outcomes, each))]
    return np.asarray(np.max([np.zeros(knowledge.problem.runs), *lags], axis=0))


def delivered_before(knowledge: Knowledge, metric: Metric | None = None) -> Array:
    """(R,): the tick from which decisions may lack events that are yet to be delivered."""
    outcomes, before = knowledge.get(Outcomes, metric), np.full(knowledge.problem.runs, FOREVER)
    if outcomes is None or not waits(outcomes.problem):
        return before
    if (lag := known_lag(knowledge, metric)).any():
        before = np.where(lag > 0, outcomes.open_since(lag), before)
    # A control with no errors at all is nothing unusual, and must not delay a guardrail.
    if metric is None or metric.higher_is_better:
        before = np.minimum(before, outcomes.silent_since(lag).min(axis=1))
    return before


def delivered_until(knowledge: Knowledge, metric: Metric | None = None) -> float:
    """The first run's `delivered_before`, as a time. It is ∞ if no delivery is awaited."""
    timeline = knowledge[Outcomes, metric].timeline
    return float(timeline.matured_until(delivered_before(knowledge, metric))[0])
