"""Turns fields into groups: sets of regressors that share one prior variance.

A category, a set, a text's words and a vector make one group each. A number makes up to three,
and the evidence chooses among them: a `line` in its rank, a `curve` of overlapping tents over its
rank, and, if it is always whole, `levels` that treat it as an id. Ranks make units and outliers
harmless.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from armful.bandits.auto.entries import Entries, FieldName, compact, key_of, keys_of
from armful.bandits.auto.rows import ArmPrior, Row, RowCache
from armful.bandits.types import Array, divide

KNOTS = 32
"""Quantiles between which a number's rank is interpolated."""
TENTS = 7
CLIP = 4.0
"""The furthest that an entry of a vector lies from its mean, in standard deviations."""
SCALE_SAMPLE = 1_000
"""Vectors from which their means and spreads are read."""
FAMILIAR = 5
"""Choices after which a candidate is half way to being wholly familiar."""
YOUNGER, OLDER = 2, 5
"""How many doublings of age are told apart, below and above a candidate's usual age when shown."""
FEWEST_FOR_AGE, FEWEST_FOR_FAMILIARITY = 20, 100
"""The distinct candidates that these groups need. Among fewer, they would only mark early rows."""
LEAST_NEWCOMERS = 0.1
"""Age is used if this share of candidates joined later. Otherwise it would only tell the time."""

NUMBER_FORMS = ("line", "curve", "levels")
NO_SCALE = np.zeros((2, 0))


class FieldGroup(NamedTuple):
    name: str
    form: str
    """A kind of field, one of `NUMBER_FORMS`, or that of one of the groups below."""

    @property
    def field(self) -> Any:
        """The name and kind of the field that it is read from."""
        return self.name, "number" if self.form in NUMBER_FORMS else self.form

    @property
    def salt(self) -> np.uint32:
        """Mixed into its keys, so that all groups can share one table of weights."""
        return np.uint32(key_of(f"{self.form}:{self.name}") * 0x9E3779B1 & 0xFFFFFFFF)


CONSTANT = FieldGroup("", "constant")
ID = FieldGroup("id", "id")
FAMILIARITY = FieldGroup("familiarity", "familiarity")
"""How often the candidate had been chosen before. In a catalogue, those that keep coming back are
seldom like the long tail, and a new ad may do better than it ever will again."""
AGE = FieldGroup("age", "age")
"""The time since the candidate was first chosen, with a weight for each doubling of it. Each weight
holds from then on, so together they are a curve by which news goes stale."""
HISTORY = (FAMILIARITY, AGE)
"""The groups that come from the candidate's past in the log, and not from a field."""


@dataclass(frozen=True)
class Column:
    """A group's regressors over the n rows of a fit."""

    entries: Entries
    count: int
    codes: Array
    """(e,): each entry's index in `keys`."""
    keys: Array
    """The distinct keys, in order."""
    scale: Array
    """A number's quantiles and their ranks, or a vector's means and gains. For `HISTORY`, the
    candidates' keys, their counts or ages by now, and for ages the usual one."""

    @classmethod
    def of(cls, entries: Entries, count: int, scale: Array = NO_SCALE) -> "Column":
        codes, keys = compact(entries.keys, int(entries.keys.max(initial=0)) + 1)
        return cls(entries, count, codes, keys.astype(np.uint32), scale)

    @cached_property
    def starts(self) -> Array:
        return self.entries.starts(self.count)

    @cached_property
    def single(self) -> bool:
        """Whether every row has exactly one entry."""
        return len(self.entries) == self.count and bool((np.diff(self.starts) == 1).all())


class Table:
    """The rows of one fit, as columns from which any term's regressors can be made.

    Rows are oldest first. The arms' priors follow, as rows with no context. Arrays are (n,).
    """

    def __init__(
        self, rows: Sequence[Row], priors: Mapping[str, ArmPrior], cache: RowCache
    ) -> None:
        heard = sorted((row for row in rows if row.arrived > 0), key=attrgetter("time"))
        stated = {id: prior for id, prior in priors.items() if prior.weight > 0}
        imagined = [
            Row(("prior", id, repr(own.features)), np.nan, None, id, own.features, own.mean, 1, 0)
            for id, own in stated.items()
        ]
        # The priors go last through the cache, so that they are never what it has no room for.
        held = cache.update([*heard, *imagined])
        self.rows, self.count = held, len(held)
        self.decisions = max(self.count - len(imagined), 0)
        """How many of the rows are not priors."""
        times, self.rewards, arrived, self.repeats, chances, self.corrections = (
            np.fromiter(map(attrgetter(name), held), float, self.count)
            for name in ("time", "reward", "arrived", "repeat", "chance", "correction")
        )
        self.times, self.arrived = times[: self.decisions], np.minimum(arrived, 1)
        self.stands_for = self.repeats / chances
        """About how many decisions of the whole log each row stands for."""
        weights = [stated[row.candidate].weight for row in held[self.decisions :]]
        self.prior_weights = np.append(np.zeros(self.decisions), weights)
        self.dropped = {"context": cache.contexts.dropped, "candidate": cache.candidates.dropped}
        self.names = [("context", name) for name, _ in cache.contexts.fields]
        self.names += [("candidate", name) for name, _ in cache.candidates.fields]

        self.contexts = columns_of(cache.contexts.fields, self.repeats)
        self.candidates = columns_of(cache.candidates.fields, self.repeats)
        keys = keys_of(map(attrgetter("candidate"), held))
        ids = self.candidates[ID] = Column.of(Entries.of_keys(keys), self.count)
        if self.decisions and len(ids.keys) >= FEWEST_FOR_AGE and np.ptp(self.times) > 0:
            self._add_ages(ids)
        if len(ids.keys) >= FEWEST_FOR_FAMILIARITY:
            self.candidates[FAMILIARITY] = self._familiarity(ids)

    def _add_ages(self, ids: Column) -> None:
        times = np.append(self.times, np.full(self.count - self.decisions, self.times[-1]))
        first = np.full(len(ids.keys), np.inf)
        np.minimum.at(first, ids.codes, times)
        ages = times - first[ids.codes]
        usual = float(np.median(ages[ages > 0]) if ages.any() else np.ptp(times))
        scale = np.array([ids.keys, times[-1] - first, np.full(len(first), usual)])
        if np.mean(first - times[0] > usual / 2**YOUNGER) >= LEAST_NEWCOMERS:
            entries = ageing(ages, first[ids.codes] - times[0], usual)
            self.candidates[AGE] = Column.of(entries, self.count, scale)

    def _familiarity(self, ids: Column) -> Column:
        """How often each row's candidate had been chosen before it.

        Later choices would give away the row's own reward. So would the order within imported
        totals, whose candidates are therefore taken to have always been known.
        """
        order, weight = np.argsort(ids.codes, kind="stable"), self.stands_for + self.prior_weights
        chosen, earlier = np.bincount(ids.codes, weight), np.empty(self.count)
        earlier[order] = weight[order].cumsum() - weight[order]
        earlier -= (chosen.cumsum() - chosen)[ids.codes]
        is_known = np.bincount(ids.codes, self.repeats != 1)[ids.codes] > 0
        earlier = np.where(is_known, chosen[ids.codes], np.maximum(earlier, 0))
        return Column.of(familiarity(earlier), self.count, np.array([ids.keys, chosen]))


def encode(form: str, raw: Entries, scale: Array) -> Entries:
    """A group's regressors, from its field's entries."""
    if form == "line":
        return Entries(raw.rows, raw.keys, (_rank(raw, scale) - 0.5) * 12**0.5)
    if form == "curve":
        place = _rank(raw, scale) * (TENTS - 1)
        left = np.minimum(place.astype(np.uint32), TENTS - 2)
        keys, values = np.repeat(left, 2), np.repeat(place - left, 2)
        keys[1::2] += 1
        values[::2] = 1 - values[::2]
        return Entries(np.repeat(raw.rows, 2), keys, values)
    if form == "levels":
        whole = np.clip(raw.values, -1e18, 1e18).astype(np.int64)
        return Entries(raw.rows, (whole % 4_294_967_291).astype(np.uint32), np.ones(len(raw)))
    if form == "vector":
        known = raw[raw.keys < scale.shape[1]]
        z = np.clip((known.values - scale[0, known.keys]) * scale[1, known.keys], -CLIP, CLIP)
        return Entries(known.rows, known.keys, z / np.sqrt(scale.shape[1]))
    return raw


def columns_of(fields: Mapping[FieldName, Entries], repeats: Array) -> dict[FieldGroup, Column]:
    """The groups of all fields that could explain anything, in rows of so many decisions (n,)."""
    count = len(repeats)
    columns = {CONSTANT: Column.of(Entries.of_keys(np.zeros(count)), count)}
    for (name, kind), raw in fields.items():
        forms: list[str] = [kind]
        scale = _vector_scale(raw) if kind == "vector" else NO_SCALE
        if kind == "number":
            scale = _number_scale(raw.values)
            knots, whole = scale.shape[1], bool((raw.values == np.rint(raw.values)).all())
            forms = ["line"] * (knots > 1) + ["curve"] * (knots > 3 or len(raw) < count)
            forms += ["levels"] * (whole and knots > 2)
        for form in forms:
            column = Column.of(encode(form, raw, scale), count, scale)
            if form not in ("line", "curve", "vector"):
                column = _repeated(column, repeats)
            if len(column.entries):
                columns[FieldGroup(name, form)] = column
    return columns


def familiarity(times: Array) -> Entries:
    """The regressor for candidates that had each been chosen this many `times`: from 0 to 2."""
    keys = np.zeros(len(times), np.uint32)
    return Entries(np.arange(len(times)), keys, 2 * times / (times + FAMILIAR))


def ageing(ages: Array, joined: Array, usual: float) -> Entries:
    """The regressors for candidates of these `ages`, first chosen so long after the log began.

    Those that were there from the start may be far older than they seem, so one more weight sets
    the later ones apart.
    """
    # Doublings are numbered by the age itself, so their weights last from one fit to the next.
    doublings = np.floor(np.log2(usual)) + np.arange(-YOUNGER, OLDER)
    done = np.log2(np.maximum(ages, 1e-12))[:, None] - doublings
    values = np.clip(np.column_stack([joined * 2**YOUNGER / usual, done]), 0, 1)
    rows, columns = np.nonzero(values)
    keys = np.append(0, doublings + 64).astype(np.uint32)
    return Entries(rows, keys[columns], values[rows, columns])


def _repeated(column: Column, repeats: Array) -> Column:
    """The column without values that only one decision has, like its id, or that all have."""
    decisions = np.bincount(column.codes, np.maximum(repeats, 1)[column.entries.rows])
    useful = (decisions > 1) & (np.bincount(column.codes) < column.count)
    if useful.all():
        return column
    kept = useful[column.codes]
    codes = (useful.cumsum() - 1)[column.codes[kept]]
    return Column(column.entries[kept], column.count, codes, column.keys[useful], column.scale)


def _rank(raw: Entries, scale: Array) -> Array:
    ranks: Array = np.interp(np.clip(raw.values, -1e100, 1e100), scale[0], scale[1])
    return ranks


def _number_scale(values: Array) -> Array:
    ordered = np.sort(np.clip(values, -1e100, 1e100))
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, KNOTS + 1).astype(int)])
    below, through = (np.searchsorted(ordered, knots, side) for side in ("left", "right"))
    return np.array([knots, (below + through) / (2 * len(ordered))])


def _vector_scale(raw: Entries) -> Array:
    rows = np.cumsum(raw.keys == 0) - 1  # every vector begins at index 0
    step = rows[-1] // SCALE_SAMPLE + 1
    taken = rows % step == 0
    sample = np.zeros((rows[-1] // step + 1, int(raw.keys.max()) + 1))
    sample[rows[taken] // step, raw.keys[taken]] = raw.values[taken]
    sample.sort(axis=0)
    tail = len(sample) // 40
    trimmed = np.clip(sample, sample[tail], sample[-1 - tail])
    # An entry that is nearly always the same has all its spread in its tails.
    trimmed = np.where(trimmed[0] < trimmed[-1], trimmed, sample)
    spread = trimmed.std(axis=0) * (trimmed[0] < trimmed[-1])
    return np.array([trimmed.mean(axis=0), divide(np.ones(1), spread)])
