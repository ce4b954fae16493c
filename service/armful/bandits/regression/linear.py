"""A fitted linear model: the ways in which policies score candidates with it, and which features
matter."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtri

from armful.bandits.decision_rules import Scorer
from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.features.design import FrozenDesign
from armful.bandits.query import Query
from armful.bandits.regression.moments import LinearMoments, in_batches
from armful.bandits.regression.ridge import Ridge, fit_in_batches
from armful.bandits.types import Array, Rng, divide, positive_part


@dataclass(frozen=True)
class LinearModel:
    """A fitted regression that answers queries in raw features."""

    design: FrozenDesign
    raw: Ridge
    """The fit over the encoded features, before they are standardised."""

    @classmethod
    def fit(cls, evidence: LinearMoments, counts: Counts, ridge: float) -> "LinearModel":
        design = evidence.design
        scale = design.standardiser()
        fits = (fit.unscaled(scale) for fit in fit_in_batches(evidence, scale, counts, ridge))
        return cls(design.frozen(), Ridge.joined(fits, design.models))

    def predict(self, query: Query) -> tuple[Array, Array]:
        """The expected reward and its standard error, each (R, B, C)."""
        x = self.design.contexts(query)
        if not self.design.shared:
            return self.raw.mean(x, query.arms), self.raw.error(x, query.arms)
        candidates = self.design.candidates(query)
        mean = candidates @ _given(x, self.raw.theta.mT)
        covariances = []  # each (R, b|1, f, f)
        cells = candidates.shape[-1] * self.raw.theta.shape[-1]
        for batch in in_batches(x.shape[1] if x.shape[-1] > 1 else 1, cells):
            root = _given(x[:, batch], self.raw.root[:, 0])  # (R, b|1, f, p)
            covariances.append(root @ root.mT)
        spread = candidates @ np.concatenate(covariances, axis=1)
        variance = np.einsum("rbcf,rbcf->rbc", *np.broadcast_arrays(spread, candidates))
        mean = np.broadcast_to(mean[..., 0], (*x.shape[:2], len(query.arms)))
        return mean, np.sqrt(np.maximum(variance, 0))

    def posterior_draws(self, rng: Rng, draws: int, alpha: float) -> Scorer:
        """A bank of draws from the posterior, with its spread multiplied by `alpha`."""
        runs, models, width = self.raw.theta.shape
        if not self.design.shared:
            return PredictionDraws(self, alpha * rng.standard_normal((runs, draws, models)))
        noise = alpha * rng.standard_normal((runs, 1, width, draws))
        return Coefficients(self.design, self.raw.theta[..., None] + self.raw.root @ noise)


@dataclass(frozen=True)
class Coefficients:
    """Scores by M sets of coefficients: draws from the posterior, or its mean alone."""

    design: FrozenDesign
    theta: Array
    """(R, G, p, M)"""

    def score(self, query: Query) -> Array:
        x = self.design.contexts(query)
        if self.design.shared:
            scores = _given(x, self.theta[:, 0]).mT @ self.design.candidates(query).mT
            return np.broadcast_to(scores, (*x.shape[:2], *scores.shape[2:]))
        # Requests are kept next to each other in memory, which makes comparing arms far faster.
        return (self.theta.mT @ x.mT[:, None]).take(query.arms, axis=1).transpose(0, 3, 2, 1)


@dataclass(frozen=True)
class PredictionDraws:
    """Scores by posterior draws of each arm's prediction.

    Separate models are independent, so this is exact, and cheaper than drawing coefficients.
    """

    model: LinearModel
    noise: Array
    """(R, M, K), in standard errors."""

    def score(self, query: Query) -> Array:
        mean, error = self.model.predict(query)
        noise = self.noise[:, None, :, query.arms]
        return np.asarray(mean[:, :, None] + error[:, :, None] * noise)

    def expected(self, query: Query) -> Array:
        return self.model.predict(query)[0]


def _given(x: Array, columns: Array) -> Array:
    """(R, B|1, f, m): `columns` (R, f·d, m), with the context x (R, B, d) filled in."""
    crossed = columns.reshape(len(columns), -1, x.shape[-1], columns.shape[-1])
    return crossed.swapaxes(1, 2) if x.shape[-1] == 1 else (x[:, None] @ crossed).swapaxes(1, 2)


class Predictor(Protocol):
    def predict(self, query: Query) -> tuple[Array, Array]:
        """The expected reward and its standard error, each (R, B, C)."""


@dataclass(frozen=True)
class UpperBound:
    """Scores a candidate by its predicted reward plus `alpha` standard errors."""

    model: Predictor
    alpha: Array | float
    """One number, or (R, G) with one for each model."""

    def score(self, query: Query) -> Array:
        (mean, error), alpha = self.model.predict(query), self.alpha
        if isinstance(alpha, np.ndarray):
            alpha = (alpha if alpha.shape[1] == 1 else alpha[:, query.arms])[:, None]
        error *= alpha
        return np.asarray(mean + error)[:, :, None]

    def expected(self, query: Query) -> Array:
        return self.model.predict(query)[0]


SHOWN = 5
FALSE_ALARMS = 0.05
"""The chance that any feature of any arm is listed when none matters, at one reading."""


def feature_effects(evidence: LinearMoments, counts: Counts) -> list[dict[str, Any]]:
    """For each model, the strongest slopes of the reward, per standard deviation of a feature."""
    design, problem = evidence.design, counts.problem
    unit = counts.pooled_sd[0, 0]
    fits = fit_in_batches(evidence, design.standardiser(), counts, ridge=1.0)
    parts = [(fit.theta[0, :, 1:], _leverage(fit.root[0] / unit)[:, 1:]) for fit in fits]
    slopes, leverage = (np.concatenate(column) for column in zip(*parts, strict=True))
    own = 0.0 if design.shared else divide(counts.scatter, counts.heard)[0, :, None]
    noise = np.maximum(own, unit**2)
    if problem.binary:  # or one click in a rare category would pass for a finding
        noise = np.minimum(noise + 2 * np.abs(slopes), 0.25)
    threshold = -ndtri(FALSE_ALARMS / 2 / max(slopes.size, 1))
    clear = np.abs(slopes) > np.maximum(threshold * np.sqrt(noise * leverage), 1e-6 * unit)

    labels = design.labels()[1:]
    return [
        {
            "arm": None if design.shared else problem.arms[model].id,
            "weights": [
                {"feature": labels[column], "weight": float(slopes[model, column])}
                for column in np.argsort(-np.abs(slopes[model]) * clear[model])[:SHOWN]
                if clear[model, column]
            ],
        }
        for model in range(design.models)
        if design.shared or problem.listed[model]
    ]


def _leverage(root: Array) -> Array:
    """(g, p): each estimate's own variance, the diagonal of V⁻¹ − V⁻², in units of the noise.

    The posterior's variance would hide every category, as the values of one feature always add
    up to the intercept.
    """
    inverse = root @ root.mT
    return positive_part(np.linalg.diagonal(inverse) - np.vecdot(inverse, inverse))
