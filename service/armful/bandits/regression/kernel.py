"""Ridge regression on the context and its random Fourier features: the sums, and their fit.

The features approximate a Gaussian kernel, so the model can learn curves and interactions. See
Rahimi and Recht, "Random features for large-scale kernel machines" (2007).
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from math import isqrt

import numpy as np

from armful import limits
from armful.bandits.events import Events
from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.windows.fading import Memory
from armful.bandits.features.design import DesignMatrix, FrozenDesign
from armful.bandits.features.encoder import Encoder
from armful.bandits.problem import Problem
from armful.bandits.query import Query
from armful.bandits.regression.moments import LinearMoments, Moments
from armful.bandits.regression.ridge import Corrections, Ridge
from armful.bandits.state import Stateful, padded
from armful.bandits.types import Array, divide

WARM_UP = 40
"""Decisions from which the features' scales are first read."""
CLIP = 4.0
BANDWIDTH = 0.6
"""The kernel's bandwidth, as a share of the typical distance between two contexts."""
LINEAR_WEIGHT = 0.5
"""The typical length of the standardised context, beside waves of length 1."""
MISFIT_RATIO = 4.0
MISFIT_SHARE = 0.25
"""The waves are drawn again once this share of the context's variance is in features that they
lack, or whose scale has changed by `MISFIT_RATIO`."""
CONTEXT_ROOM = 0.5
"""The share of a model's width that is kept for the context's own features."""


def most_components(problem: Problem, memory: Memory) -> int:
    width = isqrt(limits.MODEL_CELLS // (problem.size * memory.slices))
    return int(width * (1 - CONTEXT_ROOM))


class FourierFeatures(Stateful):
    """Random Fourier features, or *waves*: cosines and sines of projections of the context.

    They are all zero until they are drawn.
    """

    stored = ("centre", "gain", "frequencies", "drawn_at")

    def __init__(self, runs: int, components: int) -> None:
        self.centre = np.zeros((runs, 1))
        self.gain = np.zeros((runs, 1))
        self.frequencies = np.zeros((runs, 1, components // 2))
        self.drawn_at = np.zeros(1)  # how many decisions there had been

    @property
    def components(self) -> int:
        return 2 * int(self.frequencies.shape[-1])

    def of(self, x: Array) -> Array:
        """(R, n, components), from encoded rows (R, n, d)."""
        if not self.drawn_at[0]:
            return np.zeros((*x.shape[:2], self.components))
        z = (x[..., : self.gain.shape[1]] - self.centre[:, None]) * self.gain[:, None]
        phase = np.clip(z, -CLIP, CLIP) @ self.frequencies
        waves = np.concatenate([np.cos(phase), np.sin(phase)], axis=-1)
        return np.asarray(waves / np.sqrt(self.components // 2))

    def refit(self, context: Encoder) -> bool:
        """Draw the waves if they do not suit the contexts seen so far, and say whether it did."""
        decisions = context.rows.min()
        if decisions < max(WARM_UP, 2 * self.drawn_at[0]):
            return False
        centre, gain, variance = context.scales()
        ratio = divide(padded(self.gain, gain.shape), gain)
        misfit = (ratio > MISFIT_RATIO) | (ratio < 1 / MISFIT_RATIO)
        if (variance * misfit).sum() <= MISFIT_SHARE * variance.sum():
            return False
        distance = np.sqrt(2 * variance.sum(axis=1))[:, None, None]
        self.frequencies = divide(
            _directions(context.width, self.components // 2), BANDWIDTH * distance
        )
        self.centre, self.gain, self.drawn_at = centre, gain, np.array([decisions])
        return True


def _directions(width: int, count: int) -> Array:
    """(width, count) standard normal columns, at right angles in blocks, which wastes fewer."""
    rng = np.random.default_rng(0)  # learning is a pure function of the log
    blocks = rng.standard_normal((-(-count // width), width, min(width, count)))
    directions = np.linalg.qr(blocks).Q * np.linalg.norm(blocks, axis=1, keepdims=True)
    return np.concatenate(list(directions), axis=1)[:, :count]


class KernelMoments(LinearMoments):
    """Moments of the context's own features, followed by its waves.

    New waves start from empty sums, and decisions from before them count in the linear part
    alone. So a late reward or a void always meets the sums that its decision went into.
    """

    key = "kernel"
    stored = ("design", "moments", "waves", "learned", "before_waves")

    def __init__(self, problem: Problem, memory: Memory, components: int) -> None:
        self.waves = FourierFeatures(problem.runs, components)
        self.design = DesignMatrix(problem, False, memory.slices, reserved=self.waves.components)
        self.moments = Moments(problem, memory, problem.size, 1 + self.waves.components)
        self.learned = np.array([np.inf, -np.inf])  # the first and last decision's time
        self.before_waves = self.learned.copy()

    def whole(self, scale: Array, counts: Counts, models: slice) -> tuple[Array, Array]:
        """Σφφᵀ and Σφy of some `models`, where φ is `x @ scale` followed by the waves of x."""
        gram = self.moments.gram_at_top(counts, models).copy()
        target, d = self.moments.target.total(models).copy(), self.design.width
        gram[..., :d] = gram[..., :d] @ scale[:, None]
        gram[..., :d, :] = scale.mT[:, None] @ gram[..., :d, :]
        target[..., :d] = target[..., :d] @ scale
        return gram, target

    def scale(self) -> Array:
        """Standardises the context, then shrinks it to weigh about as much as the waves do."""
        scale, (_, _, variance) = self.design.standardiser(), self.design.context.scales()
        scale[..., 1:] *= (
            LINEAR_WEIGHT / np.sqrt(np.maximum(variance.sum(axis=1), 1))[:, None, None]
        )
        return scale

    def _widen(self, sources: Array) -> None:
        width = self.moments.target.sums.shape[-1]
        super()._widen(np.append(sources, np.arange(width - self.waves.components, width)))

    def _add(self, x: Array, events: Events) -> None:
        if self.waves.refit(self.design.context):
            self.moments.forget_from(self.design.width)
            self.before_waves = self.learned.copy()
        first, last = self.before_waves
        waves = self.waves.of(x) * ((events.time < first) | (events.time > last))[..., None]
        super()._add(np.concatenate([x, waves], axis=-1), events)
        first, last = self.learned
        self.learned = np.array(
            [min(first, events.time.min()), max(last, events.time.max())], float
        )


SHRINKAGES = 1.0, 0.35, 0.12
CLEAR_EVIDENCE = 10.0
"""The gain in log-likelihood needed for each step down `SHRINKAGES`. Too much shrinkage stops
exploration."""


@dataclass(frozen=True)
class KernelModel:
    design: FrozenDesign
    scale: Array
    """(R, d, d): standardises the encoded context."""
    waves: FourierFeatures
    ridge: Ridge

    @classmethod
    def fit(cls, evidence: KernelMoments, counts: Counts, ridge: float) -> "KernelModel":
        scale = evidence.scale()
        fit = _fit_shrunk(evidence, scale, counts, ridge)
        return cls(evidence.design.frozen(), scale, deepcopy(evidence.waves), fit)

    def predict(self, query: Query) -> tuple[Array, Array]:
        """The expected reward and its standard error, each (R, B, C)."""
        x = self.design.contexts(query)
        regressors = np.concatenate([x @ self.scale, self.waves.of(x)], axis=-1)  # (R, B, p)
        return self.ridge.mean(regressors, query.arms), self.ridge.error(regressors, query.arms)


def _fit_shrunk(evidence: KernelMoments, scale: Array, counts: Counts, ridge: float) -> Ridge:
    """Fits with a heavier penalty on all but the intercept, if the data clearly favour one.

    Features explain most of a label but little of a rare click, and no one penalty suits both.
    """
    batches, corrections = evidence.batches(), Corrections.of(counts, shared=False)
    rows = counts.heard.sum(axis=1) + 1

    # A small model is one batch, and is fitted once for each factor. A large one is fitted again
    # when a factor wins, which saves holding a second copy of it.
    @lru_cache(maxsize=1)
    def sums(batch: int) -> tuple[Array, Array]:
        return evidence.whole(scale, counts, batches[batch])

    @lru_cache(maxsize=1)
    def fitted(batch: int, factor: float) -> Ridge:
        (gram, target), corrected = sums(batch), corrections.take(batches[batch])
        if factor == 1:
            return Ridge.fit(gram, target, counts, corrected, ridge)
        shrink = np.append(1, np.full(target.shape[-1] - 1, factor))
        fit = Ridge.fit(gram * np.outer(shrink, shrink), target * shrink, counts, corrected, ridge)
        return replace(fit, theta=fit.theta * shrink, root=fit.root * shrink[:, None])

    def marginal_likelihood(log_volume: Array, explained: Array) -> Array:
        return np.asarray(-(log_volume + rows * np.log(np.maximum(rows - explained, 1e-9))) / 2)

    indices = range(len(batches))
    model = Ridge.joined((fitted(batch, 1.0) for batch in indices), evidence.design.models)
    best = marginal_likelihood(*_totals(model))
    for step, factor in enumerate(SHRINKAGES[1:], start=1):
        totals = np.sum([_totals(fitted(batch, factor)) for batch in indices], axis=0)
        likelihood = marginal_likelihood(*totals) - step * CLEAR_EVIDENCE
        if not (better := likelihood > best).any():
            break
        best = np.maximum(best, likelihood)
        for batch in reversed(indices):
            model.overwrite(better, batches[batch], fitted(batch, factor))
    return model


def _totals(fit: Ridge) -> tuple[Array, Array]:
    return fit.log_volume.sum(axis=1), fit.explained.sum(axis=1)
