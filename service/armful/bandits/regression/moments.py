"""The sums behind a linear regression of reward on features."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.counts import NEGLIGIBLE, Counts
from armful.bandits.evidence.arms.positions import outcomes_of
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.windows.fading import FadingSums, Memory
from armful.bandits.features.design import DesignMatrix
from armful.bandits.features.encoder import widened
from armful.bandits.problem import Problem
from armful.bandits.state import Stateful, padded
from armful.bandits.types import Array

ROWS_AT_ONCE = 2_048
"""Bounds the memory that encoding a large batch takes."""
CELLS_AT_ONCE = 1 << 18
"""Bounds each temporary array of a fit or a prediction to about 2 MB a run."""
TIERS = 3
"""Below the top of a slate, a model keeps apart the second position, the third, and all others."""


class Moments(Stateful):
    """Σxxᵀ (R, G, p, p) and Σxy (R, G, p) for G models.

    Where silence means zero, x enters Σxxᵀ with its decision, and a reward only moves Σxy.
    `lower` has the part of Σxxᵀ that lies in each tier of positions, and is empty without slates.
    """

    stored = ("gram", "target", "lower")

    def __init__(self, problem: Problem, memory: Memory, models: int, width: int) -> None:
        self.problem = problem
        self.gram = FadingSums(memory, problem.runs, (models, width, width))
        self.target = FadingSums(memory, problem.runs, (models, width))
        self.lower = FadingSums(memory, problem.runs, (models, 0, width, width))

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self.lower.sums = padded(self.lower.sums, (0, 0, 0, 0, *self.gram.sums.shape[-2:]))

    def advance(self, now: float) -> None:
        for sums in (self.gram, self.target, self.lower):
            sums.advance(now)
        # What is left of a faded model would otherwise settle every tie.
        weight = self.gram.sums[..., 0, 0]
        faded = (weight > 0) & (weight < NEGLIGIBLE)
        self.gram.sums[faded] = self.target.sums[faded] = self.lower.sums[faded] = 0

    def widen(self, sources: Array) -> None:
        self.gram.sums = widened(self.gram.sums, sources, axes=(3, 4))
        self.target.sums = widened(self.target.sums, sources, axes=(3,))
        self.lower.sums = widened(self.lower.sums, sources, axes=(4, 5))

    def forget_from(self, column: int) -> None:
        """Empty the sums of every regressor from `column` on."""
        for square in (self.gram.sums, self.lower.sums):
            square[..., column:] = square[..., column:, :] = 0
        self.target.sums[..., column:] = 0

    def add(self, x: Array, model: Array, events: Events) -> None:
        """Add each event's regressors `x` (R, n, p) to the sums of its `model` (R, n)."""
        counted, earned = outcomes_of(self.problem, events), events.observed * events.reward
        slices = zip(self.gram.targets(events.time), self.target.targets(events.time), strict=True)
        for (gram, weight), (target, _) in slices:
            for models, (rows, count, reward) in by_model(
                model, x, counted * weight, earned * weight
            ):
                gram[:, models] += (rows * count[..., None]).mT @ rows
                target[:, models] += (reward[..., None, :] @ rows)[..., 0, :]
        if (tiers := tiers_of(events)) is None:
            return
        self.lower.sums = padded(self.lower.sums, (0, 0, 0, tiers.shape[-1], 0, 0))
        for lower, weight in self.lower.targets(events.time):
            for models, (rows, counts) in by_model(model, x, tiers * (counted * weight)[..., None]):
                weighted = rows.mT[:, :, None] * counts.mT[..., None, :]  # (R, g, tiers, p, n)
                lower[:, models, : tiers.shape[-1]] += weighted @ rows[:, :, None]

    def missed(self, counts: Counts, models: slice) -> Array | None:
        """(R, g, tiers): the share of a decision in each tier that counts for nothing."""
        _, _, count, tiers, *_ = self.lower.sums.shape
        if not (tiers and counts.exposure):
            return None
        return counts.exposure.missed_by_tier(tiers, pooled=count == 1)[:, models]

    def gram_at_top(self, counts: Counts, models: slice) -> Array:
        """Σwxxᵀ (R, g, p, p), for position weights w. It may be a view.

        A reward's mean is w θᵀx, so with this in place of Σxxᵀ the fit is as at the top.
        """
        gram = self.gram.total(models)
        if (missed := self.missed(counts, models)) is None:
            return gram
        return np.asarray(gram - np.einsum("rgt,rgtpq->rgpq", missed, self.lower.total(models)))


def tiers_of(events: Events) -> Array | None:
    """(R, n, tiers): whether each event is in each tier. None if all are at the top."""
    if events.position is None or events.position.max() <= 1:
        return None
    tier = np.minimum(events.position, TIERS + 1) - 2
    return np.asarray(tier[..., None] == np.arange(tier.max() + 1))


def by_model(model: Array, *columns: Array) -> Iterator[tuple[slice, list[Array]]]:
    """Regroups (R, n, ...) columns as (R, g, rows, ...), for some g models at a time.

    Models with fewer rows than others are padded with zeros.
    """
    runs, models = len(model), int(model.max()) + 1
    if runs == 1:  # one arm may hold nearly all of a huge batch, so padding could be ruinous
        order = np.argsort(model[0], kind="stable")
        used, starts = np.unique(model[0, order], return_index=True)
        for index, rows in zip(used, np.split(order, starts[1:]), strict=True):
            yield slice(index, index + 1), [column[:, None, rows] for column in columns]
        return
    group = (model + models * np.arange(runs)[:, None]).ravel()
    sizes = np.bincount(group, minlength=runs * models)
    # Small integers are sorted in linear time.
    order = np.argsort(group.astype(np.min_scalar_type(len(sizes))), kind="stable")
    longest = sizes.max()
    first = np.arange(len(sizes)) * longest - (sizes.cumsum() - sizes)
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) + first.repeat(sizes)
    grouped = []
    for column in columns:
        padded = np.zeros((len(sizes) * longest, *column.shape[2:]))
        padded[places] = column.reshape(len(places), *column.shape[2:])
        grouped.append(padded.reshape(runs, models, longest, *column.shape[2:]))
    yield slice(models), grouped


class LinearMoments(Evidence):
    """Moments of the raw features. They are scaled only when read, so they stay additive."""

    key = "linear"
    stored: ClassVar[tuple[str, ...]] = ("design", "moments")
    reversible = False  # a decision may have set a feature's origin, or taken its slot

    def __init__(self, problem: Problem, memory: Memory, shared: bool) -> None:
        self.design = DesignMatrix(problem, shared, copies=memory.slices)
        self.moments = Moments(problem, memory, self.design.models, width=1)

    def advance(self, now: float) -> None:
        self.moments.advance(now)

    def update(self, events: Events) -> None:
        for part in events.split(ROWS_AT_ONCE):
            x, sources = self.design.learn(part)
            if sources is not None:
                self._widen(sources)
            self._add(x, part)

    def standardised(self, scale: Array, counts: Counts, models: slice) -> tuple[Array, Array]:
        """Σzzᵀ (R, g, p, p) and Σzy (R, g, p) of some `models`, where z is `x @ scale`."""
        width = self.design.width
        gram = self.moments.gram_at_top(counts, models)[..., :width, :width]
        gram = times(times(gram, scale).mT, scale)
        return gram, self.moments.target.total(models)[..., :width] @ scale

    def batches(self) -> list[slice]:
        """The models, in batches that are small enough to fit at once."""
        _, _, models, width = self.moments.target.sums.shape
        return in_batches(models, cells_each=width**2)

    def _widen(self, sources: Array) -> None:
        self.moments.widen(sources)

    def _add(self, x: Array, events: Events) -> None:
        self.moments.add(x, self.design.model_of(events), events)


def in_batches(count: int, cells_each: int) -> list[slice]:
    """Splits `count` items so that a batch has at most `CELLS_AT_ONCE` cells, or one item."""
    size = max(CELLS_AT_ONCE // max(cells_each, 1), 1)
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


def times(stack: Array, matrix: Array) -> Array:
    """`stack` (R, G, n, p) times each run's `matrix` (R, p, q), as one product for each run."""
    flat = stack.reshape(len(stack), -1, stack.shape[-1]) @ matrix
    return flat.reshape(*stack.shape[:-1], -1)
