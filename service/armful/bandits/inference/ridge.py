"""Ridge regression of reward on features, and the predictions that policies make from it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.models.moments import LinearMoments, times
from armful.bandits.features.design import Design
from armful.bandits.query import Query
from armful.bandits.types import Array, Rng, divide

SHRINKAGES = 1.0, 0.35, 0.12
CLEAR_EVIDENCE = 10.0
"""In log-likelihood, for each step down `SHRINKAGES`: too much shrinkage stops exploration."""


class Allowances(NamedTuple):
    """What each model's moments leave out. Every field broadcasts to (R, G)."""

    filled: Array
    """Where silence means zero, decisions in flight are in the moments as zeros. Adding this to
    every reward fills them in as typical."""
    narrowing: Array
    """Otherwise they are not in the moments, but will soon narrow the bounds by this factor."""
    prior_weight: Array
    prior_mean: Array

    @classmethod
    def of(cls, counts: Counts, gram: Array) -> "Allowances":
        problem, heard, in_flight, mean = (
            counts.problem,
            counts.heard,
            counts.in_flight,
            counts.mean,
        )
        prior = problem.prior_weights, problem.prior_means
        if gram.shape[1] != problem.size:  # one model for all arms
            heard, in_flight = heard.sum(1, keepdims=True), in_flight.sum(1, keepdims=True)
            mean, prior = counts.pooled_mean, (np.zeros(1), np.zeros(1))
        if problem.silence_is_zero:
            return cls(divide(in_flight, heard + in_flight) * mean, np.ones(1), *prior)
        return cls(np.zeros(1), np.sqrt((heard + 1) / (heard + in_flight + 1)), *prior)


@dataclass(frozen=True)
class Ridge:
    """G fitted models: a reward is `x @ theta`, give or take `‖x @ root‖`."""

    theta: Array
    """(R, G, p)"""
    root: Array
    """(R, G, p, p)"""
    log_volume: Array
    """(R, G): log det(V / λ), which measures how much has been learned."""
    explained: Array | float = 0.0
    """(R, G): the sum of squares that the fit accounts for, over the rewards' variance."""

    @classmethod
    def fit(cls, gram: Array, target: Array, counts: Counts, ridge: float) -> "Ridge":
        """Fit moments whose first regressor is the intercept, with one model or one per arm.

        Models shrink towards the pooled mean, and uncertainty is in units of the rewards'
        spread, so nothing depends on the rewards' unit or origin.
        """
        mean, (filled, narrowing, weight, prior) = counts.pooled_mean, Allowances.of(counts, gram)
        target = target + (filled - mean)[..., None] * gram[:, :, 0]
        target[..., 0] += weight * (prior - mean)
        precision = gram + ridge * np.eye(gram.shape[-1])
        precision[..., 0, 0] += weight

        root, log_determinant = inverse_root(precision, ridge)
        whitened = np.einsum("...i,...ij->...j", target, root)
        theta = np.einsum("...ij,...j->...i", root, whitened)
        theta[..., 0] += mean
        root *= (counts.pooled_sd * narrowing)[..., None, None]
        whitened /= counts.pooled_sd[..., None]
        log_volume = log_determinant - gram.shape[-1] * np.log(ridge)
        return cls(theta, root, log_volume, np.vecdot(whitened, whitened))

    @classmethod
    def fit_shrunk(cls, gram: Array, target: Array, counts: Counts, ridge: float) -> "Ridge":
        """`fit`, with a heavier penalty on all but the intercept if the data clearly favour one.

        Features explain most of a label but little of a rare click, and no one penalty suits both.
        """
        rows = counts.heard.sum(axis=1) + 1
        theta, root = np.empty_like(target), np.empty(gram.shape).mT
        log_volume, best = np.empty(target.shape[:2]), np.full(len(target), -np.inf)
        for step, factor in enumerate(SHRINKAGES):
            scale = np.append(1, np.full(target.shape[-1] - 1, factor))
            fit = cls.fit(gram * np.outer(scale, scale), target * scale, counts, ridge)
            residual = np.maximum(rows - np.sum(fit.explained, axis=1), 1e-9)
            likelihood = -(fit.log_volume.sum(axis=1) + rows * np.log(residual)) / 2  # marginal
            if not (better := likelihood - step * CLEAR_EVIDENCE > best).any():
                break
            best[better] = likelihood[better] - step * CLEAR_EVIDENCE
            theta[better], log_volume[better] = fit.theta[better] * scale, fit.log_volume[better]
            root[better] = fit.root[better] * scale[:, None]
        return cls(theta, root, log_volume)

    def scaled(self, factor: Array) -> "Ridge":
        """With each model's uncertainty multiplied by `factor` (R, G)."""
        return replace(self, root=self.root * factor[..., None, None])

    def mean(self, x: Array, arms: Array) -> Array:
        """(R, B, C), from regressors (R, B, p) and a model for each arm."""
        # Requests are kept next to each other in memory, which makes comparing arms far faster.
        return (self.theta[:, arms] @ x.mT).mT

    def width(self, x: Array, arms: Array) -> Array:
        """(R, B, C)"""
        # Picking models copies p² numbers each, which only pays when few are wanted.
        few = 4 * len(arms) < self.root.shape[1]
        spread = times(self.root.mT[:, arms] if few else self.root.mT, x.mT)  # (R, C or K, p, B)
        width: Array = np.sqrt(np.einsum("rcpb,rcpb->rcb", spread, spread))
        return (width if few else width.take(arms, axis=1)).mT


def inverse_root(precision: Array, least: float) -> tuple[Array, Array]:
    """A root with `root @ root.T` the inverse of `precision`, and the log determinant.

    No eigenvalue is truly below `least`, but rounding in collinear sums can put one there.
    """
    width = precision.shape[-1]
    try:
        if precision.size > width**4:  # many small matrices
            inverse = _inverse_cholesky(precision)
        else:
            inverse = _invert_lower(np.linalg.cholesky(precision))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(precision)
        values = np.maximum(values, least)
        return vectors / np.sqrt(values)[..., None, :], np.log(values).sum(axis=-1)
    return inverse.mT, -2 * np.log(np.linalg.diagonal(inverse)).sum(axis=-1)


def _inverse_cholesky(precision: Array) -> Array:
    """Row by row, for the whole stack at once."""
    matrix = np.moveaxis(precision, (-2, -1), (0, 1)).copy()
    inverse = np.zeros_like(matrix)
    for row in range(len(matrix)):
        known = inverse[:row, :row]
        lower = np.einsum("ij...,j...->i...", known, matrix[row, :row])
        pivot = matrix[row, row] - np.einsum("i...,i...->...", lower, lower)
        if pivot.min() <= 0:
            raise np.linalg.LinAlgError
        inverse[row, row] = 1 / np.sqrt(pivot)
        inverse[row, :row] = np.einsum("i...,ij...->j...", lower * -inverse[row, row], known)
    return np.moveaxis(inverse, (0, 1), (-2, -1)).copy()


def _invert_lower(lower: Array) -> Array:
    """By halves, which leaves the work to matrix products."""
    if lower.shape[-1] <= 8:
        return np.linalg.inv(lower)
    half = lower.shape[-1] // 2
    inverse = np.zeros_like(lower)
    top = inverse[..., :half, :half] = _invert_lower(lower[..., :half, :half])
    bottom = inverse[..., half:, half:] = _invert_lower(lower[..., half:, half:])
    inverse[..., half:, :half] = -bottom @ lower[..., half:, :half] @ top
    return inverse


class LinearModel:
    """A `Ridge` over standardised features that answers queries in raw ones."""

    def __init__(self, design: Design, ridge: Ridge) -> None:
        self.design, self.standardised = design, ridge
        scale = design.standardiser().mT
        self.raw = Ridge(ridge.theta @ scale, times(ridge.root.mT, scale).mT, ridge.log_volume)

    @classmethod
    def fit(cls, evidence: LinearMoments, counts: Counts, ridge: float) -> "LinearModel":
        return cls(evidence.design, Ridge.fit(*evidence.standardised(), counts, ridge))

    def mean(self, query: Query) -> Array:
        """(R, B, C): the expected reward."""
        x = self.design.contexts(query)
        if not self.design.shared:
            return self.raw.mean(x, query.arms)
        mean = self.design.candidates(query) @ self._given(x, self.raw.theta.mT)
        return np.broadcast_to(mean[..., 0], (*x.shape[:2], len(query.arms)))

    def predict(self, query: Query) -> tuple[Array, Array]:
        """The expected reward and its uncertainty, each (R, B, C)."""
        x = self.design.contexts(query)
        if not self.design.shared:
            return self.raw.mean(x, query.arms), self.raw.width(x, query.arms)
        candidates = self.design.candidates(query)
        mean = candidates @ self._given(x, self.raw.theta.mT)
        root = self._given(x, self.raw.root[:, 0])  # (R, B|1, f, p)
        variance = np.einsum(
            "rbcf,rbcf->rbc", *np.broadcast_arrays(candidates @ (root @ root.mT), candidates)
        )
        mean = np.broadcast_to(mean[..., 0], (*x.shape[:2], len(query.arms)))
        return mean, np.sqrt(np.maximum(variance, 0))

    def noise(self, rng: Rng, draws: int) -> Array:
        """Standard normal draws for `sample`: (R, p, M) if shared, else (R, M, K)."""
        runs, models, width = self.raw.theta.shape
        return rng.standard_normal(
            (runs, width, draws) if self.design.shared else (runs, draws, models)
        )

    def sample(self, query: Query, noise: Array) -> Array:
        """(R, B, M, C): the expected rewards under posterior draws.

        Separate models also take whole draws of their coefficients, as (R, K, p, M) `noise`.
        """
        if noise.ndim == 4:
            x, arms = self.design.contexts(query), query.arms
            deviations = (x[:, None] @ self.raw.root @ noise)[:, arms]  # (R, C, B, M)
            return np.asarray(self.raw.mean(x, arms)[:, :, None] + np.moveaxis(deviations, 1, 3))
        if not self.design.shared:
            # Separate models are independent, so each one's prediction can be drawn directly.
            mean, width = self.predict(query)
            return np.asarray(mean[:, :, None] + width[:, :, None] * noise[:, None, :, query.arms])
        x = self.design.contexts(query)
        centre, root = self._given(x, self.raw.theta.mT), self._given(x, self.raw.root[:, 0])
        return np.asarray((centre + root @ noise[:, None]).mT @ self.design.candidates(query).mT)

    def _given(self, x: Array, columns: Array) -> Array:
        """(R, B|1, f, m): `columns` (R, f·d, m), with the context filled in."""
        crossed = columns.reshape(len(columns), self.design.features.width, x.shape[-1], -1)
        return crossed.swapaxes(1, 2) if x.shape[-1] == 1 else (x[:, None] @ crossed).swapaxes(1, 2)
