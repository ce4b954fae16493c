"""The totals of one outcome for each unit: a group, a period, or a group in a period.

They are rows of a sparse table, so that an event can be added or taken back at any time. Sums
over several units are as independent of each other as the units are, so the table is kept within
bounds by adding rows together, which costs an interval none of its honesty:

- A group's decisions are kept apart by time, in spans that widen as they age.
- Beyond a limit, only the groups with the lowest hashes keep their own rows. They are a random
  sample, which tells how many there are. The others share a few *cells*.
- Beyond another, the units of the oldest periods are *folded* into cells, along with what was
  expected of them. Each group keeps one row for its past.

Where each limit falls depends on the log alone, and not on the batches in which it was learned.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from armful.bandits.calendar import DAY
from armful.bandits.comparison.covariates import covariate_of
from armful.bandits.comparison.expected import expected_totals, faded_totals
from armful.bandits.comparison.settling import LONGEST_LAG, waits
from armful.bandits.comparison.sides import NEGLIGIBLE, holdout_weight, overlap_weight
from armful.bandits.events import Call, Events, HoldoutSide
from armful.bandits.evidence.arms.ledger import FOREVER
from armful.bandits.evidence.arms.positions import outcomes_of
from armful.bandits.evidence.base import OutcomeEvidence
from armful.bandits.problem import Metric, Problem
from armful.bandits.types import Array, divide

MOST_GROUPS = 4_096
MOST_ROWS = 65_536
"""With periods: of groups, and of units that are not folded. A whole catalogue fits."""
FEWEST_PERIODS = 3
"""This many of the latest periods are never folded, however large they are."""
CELLS = 256
SLOTS = 8
"""Open decisions are kept apart in this many parts of their window. After that they are kept apart
by days, for as long as their events may be delivered late."""
OLD_SPANS = DAY * 2 ** np.arange(3, 12)
"""Older still, a group that keeps one arm has a row or two of each of these lengths, so that a
comparison can start afresh when results change."""
CLOSED = -np.inf


class Label(IntEnum):
    """What tells one row from another."""

    RUN = 0
    KEY = 1
    """The group's hash. From −1 down come `CELLS` cells of groups, and then the folded cells."""
    ARM = 2
    HELD = 3
    END = 4
    """When the row's period or slot of time ends, or `CLOSED`."""
    VALUED = 5
    """Whether its totals are multiplied by their values. If not, the arm's own is yet to be."""


class Sum(IntEnum):
    """A row's sums that take no weight. Its weighted ones follow them."""

    DECISIONS = 0
    FOLDED_UNITS = 1
    OUTCOMES = 2
    """Their total, whatever they were worth."""
    KK = 3
    """Σk²d², Σk²dy and Σk²y² over its single decisions, at their weights against the holdout."""
    KKY = 4
    KKYY = 5


PLAIN, HOLDOUT, RIVALS = 0, 1, slice(2, None)
"""The weights: 1, that between the policy and its holdout, and that against each arm."""


class UnitRows(NamedTuple):
    """n independent rows: one for each unit, or for each cell of them."""

    labels: Array
    sums: Array
    """(n, `Sum`)"""
    size: Array
    """(n, weights), like the next two: the number of outcomes, or a ratio's denominator."""
    total: Array
    """Of outcome × value."""
    expected: Array
    """The same as predicted from the past, or else the total of the covariate."""
    units: Array
    """How many units the row stands for when they are counted."""

    def column(self, label: Label) -> Array:
        return self.labels[:, label].astype(np.intp)


class Units(OutcomeEvidence):
    """The table of one outcome's totals by unit.

    Where arms are not shared, its units are the clusters in which the holdout keeps subjects and
    slates, and it is read only for their design effect.
    """

    key = "units"
    stored = ("labels", "sums", "halvings", "folded_until", "now")
    shared = True

    def __init__(self, problem: Problem, metric: Metric | None = None) -> None:
        super().__init__(problem, metric)
        self._keeps_dates = problem.shares_arms and problem.calendar is None
        self._width = self.problem.window / SLOTS * (waits(self.problem) or self._keeps_dates)
        self._rivals = problem.size if problem.shares_arms and problem.comparable else 0
        self.now = np.zeros(1)
        self._ids = np.zeros(0, np.uint64)  # the hashes of the labels, in order
        self.labels = np.zeros((0, len(Label)))
        # After `Sum` come the size, the total and the expected total, for each weight in turn.
        self.sums = np.zeros((0, len(Sum) + 3 * (RIVALS.start + self._rivals)))
        self.halvings = np.zeros(1, np.int64)  # of the share of groups that have their own rows
        self.folded_until = np.array([CLOSED])
        self.memo: dict[object, Any] = {}
        """A place for readers to keep what they work out, until the table changes."""

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._ids, self.labels, self.sums = _merged(self.labels, self.sums)

    def advance(self, now: float) -> None:
        before, self.now[0], width = float(self.now[0]), now, self._width
        if width and now // width > before // width:
            self.memo.clear()  # or it would gain an entry for each slot of a quiet experiment
            self._regroup()

    def update(self, events: Events) -> None:
        key = events.group_key if self.problem.shares_arms else events.cluster
        if key is None:
            return
        counts = (key >= 0) & ((events.issued != 0) | (events.observed != 0))
        counts &= ~events.has_flag(Call.WASHOUT)
        if not counts.any():
            return
        labels, sums = (columns[counts] for columns in self._rows_of(events, key))
        rows = len(self._ids)
        self._add(self._placed(labels), sums)
        if len(self._ids) > max(rows, MOST_GROUPS):
            self._keep_within_bounds()

    def between(self, start: Array | float, until: Array | float) -> Array:
        """Which rows' decisions all lie between two times, each one for all runs or (R,)."""
        run, end = self.labels[:, Label.RUN].astype(np.intp), self.labels[:, Label.END]
        if self._keeps_dates and np.isfinite(start).any():  # without the span that holds `start`
            ends = np.unique(np.append(end, FOREVER))
            start = np.where(np.isinf(start), start, ends[ends.searchsorted(start)])
        start, until = (np.broadcast_to(time, self.problem.runs)[run] for time in (start, until))
        return np.asarray((np.minimum(end, self.now) <= until) & ((end > start) | np.isinf(start)))

    def read(self, wanted: Array, predicts: bool = True, per_decision: bool = False) -> UnitRows:
        """The units that these rows of the table make up. `per_decision` weighs each span of time
        by the policy's decisions in it, whatever share was held out."""
        labels, sums, problem = self.labels[wanted], self.sums[wanted], self.problem
        own = self.values[labels[:, Label.ARM].astype(np.intp)]
        _weighted(sums)[..., 1] *= np.where(labels[:, Label.VALUED], 1, own)[:, None]
        if per_decision:
            _weighted(sums)[:] *= _per_decision(labels, sums)[:, None, None]
        is_slot = (labels[:, Label.KEY] < -CELLS) | (problem.calendar is None)
        is_parted = (labels[is_slot, Label.END] > CLOSED).any()
        is_parted |= 0 < labels[:, Label.VALUED].sum() < len(labels)
        labels[is_slot, Label.END], labels[:, Label.VALUED] = CLOSED, 1
        if is_parted:
            _, labels, sums = _merged(labels, sums)
        key, (size, total, expected) = labels[:, Label.KEY], np.moveaxis(_weighted(sums), 2, 0)
        is_sampled = (key >= 0) & (sums[:, Sum.DECISIONS] > 0)
        units = is_sampled * 2.0 ** self.halvings[0] + sums[:, Sum.FOLDED_UNITS]
        rows = UnitRows(labels, sums[:, : len(Sum)], size, total, expected, units)
        if predicts and problem.calendar and (is_apart := key >= -CELLS).any():
            history = (part[is_apart] for part in _history(rows))
            rate = divide(expected_totals(problem.calendar, *history), size[is_apart, PLAIN])
            expected[is_apart] = size[is_apart] * rate[:, None]
        return rows

    def _rows_of(self, events: Events, key: Array) -> tuple[Array, Array]:
        """The labels and the sums of each event, as (R, n, ...)."""
        problem, arm = self.problem, events.arm
        size = outcomes_of(problem, events)
        each = np.ones(arm.shape)
        if problem.is_mean:
            size, each = (
                events.observed,
                0 * each if events.denominator is None else events.denominator,
            )
        value = np.full(arm.shape, np.nan) if events.value is None else events.value
        if not (problem.shares_arms or self.metric):
            # Clusters by arm would be too many rows, so each arm keeps the value that it had at
            # its first reward. Only a ratio of variances is read, which any unit of money gives.
            value = np.where(np.isnan(value), problem.first_values[arm], value)
        worth = events.reward * np.where(np.isnan(value), 1.0, value)
        known = np.zeros(arm.shape)
        if problem.covariate is not None and problem.calendar is None:
            known = np.nan_to_num(covariate_of(events, problem.covariate))

        weights = self._weights(events)
        amounts = np.stack([size * each, events.observed * worth, size * each * known], axis=-1)
        squares = amounts[..., 0] * each, amounts[..., 1] * each, amounts[..., 1] * worth
        plain = [events.issued, 0 * worth, events.observed * events.reward]
        plain += [square * weights[..., HOLDOUT] ** 2 for square in squares]
        weighted = (weights[..., None] * amounts[..., None, :]).reshape(*arm.shape, -1)

        if problem.calendar and events.period is not None:
            end = events.period + problem.calendar.seconds
        else:
            end = np.where(events.is_served, self._slot_end(events.time), CLOSED)
        run, is_held = np.arange(len(arm))[:, None], events.side == HoldoutSide.HOLDOUT
        labels = run, key, arm * problem.shares_arms, is_held, end, ~np.isnan(value)
        return (
            np.stack(np.broadcast_arrays(*labels), axis=-1),
            np.concatenate([np.stack(plain, axis=-1), weighted], axis=-1),
        )

    def _weights(self, events: Events) -> Array:
        """(R, n, weights)"""
        weights = np.zeros((*events.arm.shape, RIVALS.start + self._rivals))
        weights[..., PLAIN] = 1
        weights[..., HOLDOUT] = np.nan_to_num(holdout_weight(events))
        if self._rivals and (chances := events.distribution) is not None:
            own = np.take_along_axis(chances, events.arm[..., None], axis=2)
            weights[..., RIVALS][..., : chances.shape[2]] = overlap_weight(own, chances)
        return weights

    def _slot_end(self, time: Array, later: int = 0) -> Array:
        """The end of the slot that holds `time`, or of one that is so many `later`."""
        width = self._width
        return (time // width + 1 + later) * width if width else np.full(time.shape, CLOSED)

    def _placed(self, labels: Array) -> Array:
        """The labels of the rows in which these belong by now."""
        labels = labels.copy()
        key, end = labels[:, Label.KEY], labels[:, Label.END]
        if halvings := int(self.halvings[0]):
            hashed = hash_rows(key[:, None])
            shares_cell = (key >= 0) & (hashed >> (64 - halvings) > 0)
            key[shares_cell] = -1.0 - hashed[shares_cell] % CELLS
        if (is_old := (key >= -CELLS) & (end > CLOSED) & (end <= self.folded_until[0])).any():
            key[is_old] = (
                -1.0 - CELLS - hash_rows(labels[is_old][:, [Label.KEY, Label.END]]) % CELLS
            )
            end[is_old] = self._slot_end(np.nextafter(end[is_old], 0))
        if self._width:
            passed = self._slot_end(self.now, -SLOTS - 1)
            is_past = ((key < -CELLS) | (self.problem.calendar is None)) & (end <= passed)
            days, longer = (np.ceil(end[is_past] / span) * span for span in (DAY, 4 * DAY))
            days = np.where(longer < passed - 2 * DAY, longer, np.minimum(days, passed))
            if not self._keeps_dates:
                days[longer < passed - LONGEST_LAG] = CLOSED
            for span in OLD_SPANS if self._keeps_dates and len(days) else ():
                longer = np.ceil(days / span) * span
                if not (is_old := longer < passed - max(span, LONGEST_LAG)).any():
                    break
                days[is_old] = longer[is_old]
            end[is_past] = days
        return labels

    def _add(self, labels: Array, sums: Array) -> None:
        self.memo.clear()
        ids, labels, sums = _merged(labels, sums)
        at = self._ids.searchsorted(ids)
        is_new = np.append(self._ids, np.uint64(0))[at] != ids
        self.sums[at[~is_new]] += sums[~is_new]
        if is_new.any():
            self._ids = np.insert(self._ids, at[is_new], ids[is_new])
            self.labels = np.insert(self.labels, at[is_new], labels[is_new], axis=0)
            self.sums = np.insert(self.sums, at[is_new], sums[is_new], axis=0)
        at = self._ids.searchsorted(ids)
        if len(empty := at[np.abs(self.sums[at]).max(axis=1) <= NEGLIGIBLE]):
            self._keep(np.delete(np.arange(len(self._ids)), empty))  # all of it was taken back

    def _keep(self, rows: Array) -> None:
        self._ids, self.labels, self.sums = self._ids[rows], self.labels[rows], self.sums[rows]

    def _regroup(self) -> None:
        labels = self._placed(self.labels)
        if (moves := (labels != self.labels).any(axis=1)).any():
            sums = self.sums[moves]
            self._keep(~moves)
            self._add(labels[moves], sums)

    def _keep_within_bounds(self) -> None:
        most = MOST_ROWS if self.problem.calendar else MOST_GROUPS
        while len(self._ids) > most and (np.unique(self.labels[:, Label.KEY]) >= 0).sum() > most:
            self.halvings += 1
            self._regroup()
        key, end = self.labels[:, Label.KEY], self.labels[:, Label.END]
        if self.problem.calendar and len(self._ids) > most * self.problem.runs:
            ends, rows = np.unique(end[(key >= -CELLS) & (end > CLOSED)], return_counts=True)
            is_old = np.cumsum(rows[::-1])[::-1] > most * self.problem.runs
            if len(old := ends[:-FEWEST_PERIODS][is_old[:-FEWEST_PERIODS]]):
                self._fold(old[-1])

    def _fold(self, until: float) -> None:
        """Replace the units up to a time by cells, and by a row for each group's past."""
        assert self.problem.calendar is not None
        key, end = self.labels[:, Label.KEY], self.labels[:, Label.END]
        rows, is_old = self.read(key >= -CELLS), (key >= -CELLS) & (end <= until)
        rows = UnitRows(*(part[rows.labels[:, Label.END] <= until] for part in rows))

        # What was expected of a unit goes to its cell in a row of its own.
        is_unit = rows.labels[:, Label.END] > CLOSED
        frozen = np.zeros((is_unit.sum(), self.sums.shape[1]))
        frozen[:, Sum.FOLDED_UNITS] = rows.units[is_unit]
        _weighted(frozen)[..., 2] = rows.expected[is_unit]

        last, faded = faded_totals(self.problem.calendar, *_history(rows))
        recurs = np.isin(rows.labels[last, Label.KEY], key[~is_old])
        labels, past = rows.labels[last[recurs]], np.zeros((recurs.sum(), self.sums.shape[1]))
        labels[:, Label.ARM :] = 0, 0, CLOSED, 1
        _weighted(past)[:, PLAIN, :2] = faded[recurs]

        self._keep(~is_old | (end > CLOSED))
        self.folded_until[0] = until
        self._add(np.vstack([rows.labels[is_unit], labels]), np.vstack([frozen, past]))
        self._regroup()


def _per_decision(labels: Array, sums: Array) -> Array:
    """(n,): the usual share held out, over that in each row's span of time.

    On the policy's side the weight is the share. Both sides get the same factor, and so still cover
    the same moments.
    """
    _, span = np.unique(hash_rows(labels[:, [Label.RUN, Label.END]]), return_inverse=True)
    sizes = _weighted(sums)[..., 0]
    is_served = (labels[:, Label.HELD] == 0) & (sizes[:, HOLDOUT] > NEGLIGIBLE)
    plain, weighted = (np.bincount(span, sizes[:, at] * is_served) for at in (PLAIN, HOLDOUT))
    return np.asarray(divide(plain * weighted.sum(), weighted * plain.sum(), otherwise=1.0)[span])


def _history(rows: UnitRows) -> tuple[Array, Array, Array, Array, Array]:
    run, (key, end) = rows.column(Label.RUN), rows.labels.T[[Label.KEY, Label.END]]
    return run, key, end, rows.size[:, PLAIN], rows.total[:, PLAIN]


def _weighted(sums: Array) -> Array:
    """A view of the weighted sums, as (n, weights, 3)."""
    return sums[:, len(Sum) :].reshape(len(sums), (sums.shape[1] - len(Sum)) // 3, 3, copy=False)


def _merged(labels: Array, sums: Array) -> tuple[Array, Array, Array]:
    """The ids, the labels and the sums of these rows, once those with equal labels are added up."""
    ids = hash_rows(labels)
    order = ids.argsort(kind="stable")
    ids = ids[order]
    first = np.flatnonzero(np.append(True, ids[1:] != ids[:-1])[: len(ids)])
    return ids[first], labels[order[first]], np.add.reduceat(sums[order], first)


def hash_rows(labels: Array) -> Array:
    """64 well-mixed bits for each row of numbers, by the finaliser of SplitMix64."""
    hashed = np.ones(len(labels), np.uint64)
    for column in (labels + 0.0).view(np.uint64).T:  # adding zero turns −0 into 0
        hashed += column
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            hashed = (hashed ^ (hashed >> shift)) * np.uint64(factor)
        hashed ^= hashed >> 31
    return hashed
