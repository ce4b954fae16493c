"""Ridge regression of reward on features."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.inference.cholesky import inverse_root
from armful.bandits.regression.moments import LinearMoments, in_batches, times
from armful.bandits.types import Array, divide


class Corrections(NamedTuple):
    """Corrections to each model's sums for delay and priors. Every field is (R|1, G)."""

    filled: Array
    """Where silence means zero, decisions in flight are in the moments as zeros. Adding this to
    every reward fills them in as typical."""
    narrowing: Array
    """Otherwise they are not in the moments, but will soon narrow the bounds by this factor."""
    prior_weight: Array
    prior_mean: Array

    @classmethod
    def of(cls, counts: Counts, shared: bool) -> "Corrections":
        problem, heard, in_flight = counts.problem, counts.heard, counts.in_flight
        mean, prior = counts.mean, (problem.prior_weights[None], problem.prior_means[None])
        if shared:
            heard, in_flight = heard.sum(1, keepdims=True), in_flight.sum(1, keepdims=True)
            mean, prior = counts.pooled_mean, (np.zeros((1, 1)), np.zeros((1, 1)))
        if problem.silence_is_zero:
            return cls(divide(in_flight, heard + in_flight) * mean, np.ones(heard.shape), *prior)
        return cls(np.zeros(heard.shape), np.sqrt((heard + 1) / (heard + in_flight + 1)), *prior)

    def take(self, models: slice) -> "Corrections":
        return Corrections(*(field[:, models] for field in self))


@dataclass(frozen=True)
class Ridge:
    """G fitted models. Each predicts `x @ theta`, with a standard error of `‖x @ root‖`."""

    theta: Array
    """(R, G, p)"""
    root: Array
    """(R, G, p, p)"""
    log_volume: Array
    """(R, G): log det(V / λ), which measures how much has been learned."""
    explained: Array
    """(R, G): the sum of squares that the fit accounts for, over the rewards' variance."""

    @classmethod
    def fit(
        cls, gram: Array, target: Array, counts: Counts, corrections: Corrections, ridge: float
    ) -> "Ridge":
        """Fit moments whose first regressor is the intercept, with one model or one per arm.

        Models shrink towards the pooled mean, and uncertainty is in units of the rewards'
        spread, so nothing depends on the rewards' unit or origin.
        """
        mean, (filled, narrowing, weight, prior) = counts.pooled_mean, corrections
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
    def joined(cls, batches: Iterable["Ridge"], models: int) -> "Ridge":
        """Gathers fits of consecutive models, holding only one batch besides the result."""
        rest = iter(batches)
        first = next(rest)
        runs, count, width = first.theta.shape
        if count == models:
            return first
        whole = cls(
            np.empty((runs, models, width)),
            np.empty((runs, models, width, width)).mT,  # the layout that `error` reads fastest
            np.empty((runs, models)),
            np.empty((runs, models)),
        )
        start = 0
        for batch in chain([first], rest):
            stop = start + batch.theta.shape[1]
            whole.overwrite(slice(None), slice(start, stop), batch)
            start = stop
        return whole

    def overwrite(self, runs: Array | slice, models: slice, batch: "Ridge") -> None:
        """Replaces some models of some runs, while the fit is being assembled."""
        self.theta[runs, models], self.root[runs, models] = batch.theta[runs], batch.root[runs]
        self.log_volume[runs, models] = batch.log_volume[runs]
        self.explained[runs, models] = batch.explained[runs]

    def unscaled(self, scale: Array) -> "Ridge":
        """A fit over the regressors `x @ scale`, as the same fit over x."""
        return replace(self, theta=self.theta @ scale.mT, root=times(self.root.mT, scale.mT).mT)

    def mean(self, x: Array, arms: Array) -> Array:
        """(R, B, C), from regressors (R, B, p) and a model for each arm."""
        # Requests are kept next to each other in memory, which makes comparing arms far faster.
        return (self.theta[:, arms] @ x.mT).mT

    def error(self, x: Array, arms: Array) -> Array:
        """(R, B, C): the standard errors of `mean`."""
        # Picking models copies p² numbers each, which only pays when few are wanted.
        few, (_, models, p) = 4 * len(arms) < self.root.shape[1], self.theta.shape
        errors = []
        for batch in in_batches(len(arms) if few else models, p * (x.shape[1] + few * p)):
            spread = times(self.root.mT[:, arms[batch] if few else batch], x.mT)  # (R, g, p, B)
            errors.append(np.sqrt(np.einsum("rcpb,rcpb->rcb", spread, spread)))
        error = np.concatenate(errors, axis=1)
        return (error if few else error.take(arms, axis=1)).mT


def fit_in_batches(
    evidence: LinearMoments, scale: Array, counts: Counts, ridge: float
) -> Iterator[Ridge]:
    """Fits over the regressors `x @ scale`, a few models at a time to bound the memory."""
    corrections = Corrections.of(counts, evidence.design.shared)
    for models in evidence.batches():
        yield Ridge.fit(
            *evidence.standardised(scale, counts, models), counts, corrections.take(models), ridge
        )
