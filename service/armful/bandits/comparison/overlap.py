"""The one comparison: it adds an outcome to overlap sums, and reads two sides back from them.

An outcome weighs k = p′ / (p + p′), where p was the chance of its own side and p′ that of the
other. Each moment then counts for p p′ / (p + p′) on both sides, so a drifting base rate cancels,
and a moment at which either side had no chance counts for nothing. These are the overlap weights of
Li, Morgan and Zaslavsky, "Balancing covariates via propensity score weighting" (2018).

A decision has a total y and a denominator d, which is 1 unless the outcome is a ratio. The sums lie
along one axis of columns, whose order is part of the storage format:

    Σkd, Σky, Σk²d², Σk²dy, Σk²y²    the fields of `Weighted`. A binary y lacks the last
    Σkz, Σk²d², Σk²d²|v|, Σk²d²v²,   over the calls that gave a value v, where z = y v
        Σk²dz, Σk²z²
    those of `Predictors`            with a covariate

A call that gave a value has y = 0 in the first row. An arm's own value may change, so it is applied
only when the sums are read.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from armful.bandits.comparison.covariates import Predictors, adjusted, covariate_of
from armful.bandits.comparison.settling import (
    Places,
    SettledEvidence,
    StretchedTimeline,
)
from armful.bandits.comparison.sides import Difference, Side, Term, Weighted
from armful.bandits.comparison.units import over_units
from armful.bandits.events import Events
from armful.bandits.evidence.arms.ledger import FOREVER
from armful.bandits.evidence.arms.positions import outcomes_of
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Metric, Problem
from armful.bandits.types import Array

OUTCOME_COLUMNS = len(Weighted._fields)
VALUED_COLUMNS = 6


class Contrast(NamedTuple):
    """Two sides of the same shape, and whether their outcome is binary."""

    one: Side
    other: Side
    binary: bool

    def difference(self) -> Difference:
        return Difference.between(*self)


class Comparison(SettledEvidence):
    """The overlap sums of one outcome, by decision time. A subclass chooses the sides."""

    stored: ClassVar[tuple[str, ...]] = ("timeline",)
    shared = True
    timeline: StretchedTimeline

    def __init__(self, problem: Problem, metric: Metric | None, cells: tuple[int, int]) -> None:
        """Each column of sums is a table of this many `cells`."""
        super().__init__(problem, metric)
        self.columns = OUTCOME_COLUMNS - self.problem.binary
        self.timeline = StretchedTimeline(self.problem, (self.columns, *cells), metric is None)

    def read(
        self, knowledge: Knowledge, start: Array | None = None, so_far: bool = False
    ) -> Contrast:
        """The sides from the settled decisions since `start` (R,). `so_far` counts the open ones
        too, which lack the events still to come."""
        timeline = self.timeline
        start = timeline.restarted if start is None else np.maximum(start, timeline.restarted)
        before = np.full(len(start), FOREVER) if so_far else self.settled_before(knowledge)
        sides = self._sides(timeline.between(start, before).swapaxes(0, 1))
        sides = sides if so_far else self._corrected(sides, knowledge)
        return self._over_units(knowledge, sides, start, timeline.matured_until(before))

    def read_before(self, knowledge: Knowledge, end: Array) -> Contrast:
        """The sides from the settled decisions that `read` leaves out, if it starts at `end`."""
        timeline, before = self.timeline, self.settled_before(knowledge)
        sums = timeline.between(timeline.restarted, before) - timeline.between(end, before)
        sides = self._corrected(self._sides(sums.swapaxes(0, 1)), knowledge)
        return self._over_units(knowledge, sides, timeline.restarted, end)

    @abstractmethod
    def _sides(self, columns: Array) -> tuple[Side, Side]:
        """From sums that are (columns, ..., *cells)."""

    def _corrected(self, sides: tuple[Side, Side], knowledge: Knowledge) -> tuple[Side, Side]:
        """Settled sides, allowing for what their own sums do not show."""
        return sides

    def _slots(self) -> tuple[Array, Array] | None:
        """The arms on the two sides, if the sides are arms."""
        return None

    def _over_units(
        self, knowledge: Knowledge, sides: tuple[Side, Side], start: Array, until: Array
    ) -> Contrast:
        sides = over_units(knowledge, self.metric, *sides, self._slots(), start, until)
        return Contrast(*sides, self.problem.binary)

    def _terms(self, events: Events, field: str | None) -> list[Term]:
        """What each event adds to the columns, each (R, n). `field` names the covariate."""
        y, size, value = events.reward, np.ones(1), events.value
        count, total = outcomes_of(self.problem, events), events.observed * y
        if self.problem.is_mean:
            size = 0 * size if events.denominator is None else events.denominator
            count = events.observed * size
        if field is not None and value is None:  # a covariate's columns follow those of values
            value = np.full(y.shape, np.nan)
        plain = total if value is None else total * np.isnan(value)
        terms = [(count, 1), (plain, 1), (count * size, 2), (plain * size, 2), (plain * y, 2)]
        del terms[self.columns :]
        if value is None:
            return terms
        given, value = ~np.isnan(value), np.nan_to_num(value)
        worth, squared = total * value, [count * size * v for v in (given, np.abs(value), value**2)]
        terms += [(worth, 1), *((each, 2) for each in (*squared, worth * size, worth * y * value))]
        if field is not None:
            predictors = Predictors(covariate_of(events, field))
            terms += [*predictors.alone(count), *predictors.times(plain), *predictors.times(worth)]
        return terms

    def _places(self, events: Events, terms: list[Term]) -> Places:
        self.timeline.widen(2, len(terms))
        return self.timeline.places(events)

    def _divided(
        self,
        knowledge: Knowledge,
        part: Callable[[Array], Array],
        sides: Callable[[Array], tuple[Side, Side]],
    ) -> list[Contrast]:
        """The settled sides before the start of each stretch, and then from it on. They are
        (R, stretches, ...), so the first of the latter is the whole.

        Stretches cut through groups and periods, whose decisions are here taken as independent.
        """
        before = self.settled_before(knowledge)
        later, start = self.timeline.matured_onwards(before, part), self.timeline.restarted
        parts = [sides(np.moveaxis(sums, 2, 0)) for sums in (later[:, :1] - later, later)]
        if not self.problem.shares_arms:
            until = self.timeline.matured_until(before)
            return [self._over_units(knowledge, part, start, until) for part in parts]
        return [Contrast(*part, self.problem.binary) for part in parts]

    def _worth(self, columns: Array, values: Array) -> Array:
        """What `Side.of_worth` takes, given the arms' own `values`. Arms' results may be added."""
        (k, ky, kk, kky), kkyy = columns[:4], columns[self.columns - 1]
        valued = list(columns[self.columns :][:VALUED_COLUMNS]) or [0.0] * VALUED_COLUMNS
        kz, given, sizes, squares, kkz, kkzz = valued
        worth = k, ky * values + kz, kk, kky * values + kkz, kkyy * values**2 + kkzz
        rest = kk - given
        return np.array([*worth, sizes + rest * np.abs(values), squares + rest * values**2])

    def _table(self, columns: Array, values: Array, rivals: Callable[[Array], Array]) -> Side:
        """The side that each cell holds. `rivals` swaps every cell for the one that it faces."""
        if len(columns) == self.columns:
            return Side.at_fixed_value(Weighted._make([*columns[:4], columns[-1]]), values)
        sides = Side.of_worth(self._worth(columns, values))
        predicted = columns[self.columns + VALUED_COLUMNS :]
        if self.problem.covariate is None or not len(predicted):
            return sides
        alone, with_reward, with_worth = np.split(predicted, [Predictors.ALONE, Predictors.COLUMNS])
        predicted = np.concatenate([alone, (with_reward * values + with_worth) / sides.value])
        return adjusted(sides, predicted, Weighted(*map(rivals, sides.sums)), rivals(predicted))


def add_weighted(places: Places, row: Array, column: Array, k: Array, terms: list[Term]) -> None:
    """Adds each event's `terms` to W cells, with a weight `k` in each. The cells' indices and their
    weights broadcast to (R, n, W)."""
    for sums, bucket in places:
        runs, buckets, columns, rows, width = sums.shape
        # One flat index for all the columns is several times faster than `np.add.at` with a tuple.
        first = (np.arange(runs)[:, None] * buckets + bucket)[..., None] * columns * rows
        first, weight = np.broadcast_arrays((first + row) * width + column, k)
        flat, first, weights = sums.reshape(-1, copy=False), first.ravel(), (weight, weight**2)
        for at, (amounts, power) in enumerate(terms):
            if amounts.any():
                added = amounts[..., None] * weights[power - 1]
                np.add.at(flat[at * rows * width :], first, added.ravel())
