"""The posterior of a logistic regression of clicks on features."""

import numpy as np
from scipy.special import expit, logit

from armful.bandits.evidence.arms.counts import NEGLIGIBLE, Counts
from armful.bandits.evidence.models.sketch import Sketch
from armful.bandits.inference.cholesky import inverse_root
from armful.bandits.inference.ridge import Corrections, Ridge
from armful.bandits.types import Array, Rng, divide, positive_part

NEWTON_STEPS = 30
CLOSE_ENOUGH = 0.05
"""A Newton step of this many posterior standard deviations is the last."""
LANGEVIN_STEPS = 12
LANGEVIN_STEP_SIZE = 0.25


class LogisticPosterior:
    """One for each of some `models`, over the standardised features `x @ scale`.

    Each cluster of contexts stands for two points, either side of its centre along θ, as far
    apart as the scatter that the clusters leave out. That keeps the log-posterior concave, and it
    is exact while there are no more different contexts than clusters.
    """

    def __init__(
        self, sketch: Sketch, counts: Counts, ridge: float, scale: Array, models: slice
    ) -> None:
        gram, clicks = sketch.standardised(scale, counts, models)
        corrections = Corrections.of(counts, sketch.design.shared).take(models)
        filled, self.narrowing, prior_weight, prior_mean = corrections
        rows = np.where(gram[..., :1, 0] > NEGLIGIBLE, gram[..., :1, 0], 0)  # (R, G, 1)
        mean = divide(gram[:, :, 0], rows)

        # Voids and fading blur the clusters, so they give only the shape, about the exact mean.
        weights, centres = sketch.centres(scale, models)
        weights = positive_part(weights - sketch.unseen(counts, models))
        variances = sketch.variances(scale, models) + 1e-9
        shares = divide(weights, weights.sum(axis=-1, keepdims=True))
        shares[..., 0] += ~shares.any(axis=-1)
        centres = centres + (mean - np.vecmat(shares, centres))[..., None, :]
        explained = (centres * shares[..., None]).mT @ centres
        self.scatter = _semidefinite(divide(gram, rows[..., None]) - explained)
        # Clusters in the tails are wider than the rest, and get more of it.
        widths = np.sqrt(variances / np.vecdot(shares, variances)[..., None])

        # An arm's own prior is one more cluster, at the average context.
        intercept = np.eye(gram.shape[-1])[0]
        self.centres = np.insert(centres, 0, intercept, axis=2)  # (R, G, clusters, p)
        self.weights = np.insert(shares * rows, 0, prior_weight, axis=2)
        self.widths = np.insert(widths, 0, 0, axis=2)
        self.clicks = (clicks + filled[..., None] * gram[:, :, 0]) * (rows > 0)
        self.clicks[..., 0] += prior_weight * prior_mean

        heard = counts.heard.sum(axis=1, keepdims=True)
        usual = np.clip((counts.pooled_mean * heard + 0.5) / (heard + 1), 1e-9, 1 - 1e-9)
        self.ridge = ridge
        self.prior = np.broadcast_to(logit(usual)[..., None] * intercept, clicks.shape)

    def laplace(self) -> Ridge:
        """The mode, by Newton's method, and the normal distribution that fits the peak."""
        theta = self.prior.copy()
        for _ in range(NEWTON_STEPS):
            gradient, logits, above, below, pull = self._slope(theta[..., None])
            curvature = self.weights * (above * (1 - above) + below * (1 - below))[..., 0] / 2
            precision = (self.centres * curvature[..., None]).mT @ self.centres
            precision += pull[..., None] * self.scatter + self.ridge * np.eye(theta.shape[-1])
            root, log_determinant = inverse_root(precision, self.ridge)
            whitened = np.vecmat(gradient[..., 0], root)
            step = np.matvec(root, whitened)
            # The curvature only holds nearby, so no cluster's logit may move far at once.
            stride = np.abs(np.matvec(self.centres, step)) / (2 + np.abs(logits[..., 0]) / 2)
            stride = (stride * (self.weights > 0)).max(axis=-1)
            theta += step / np.maximum(stride, 1)[..., None]
            if np.abs(whitened).max() < CLOSE_ENOUGH:
                break
        log_volume = log_determinant - theta.shape[-1] * np.log(self.ridge)
        return Ridge(theta, root, log_volume, explained=np.zeros(log_volume.shape))

    def langevin(self, peak: Ridge, rng: Rng, chains: int) -> Array:
        """(R, G, p, M) draws w, such that θ = peak.theta + peak.root @ w follows the posterior.

        Chains start from the Laplace approximation. Averaging successive kicks, as Leimkuhler
        and Matthews do, leaves a normal target's variance exact at any stable step size.
        """
        w, kick = rng.standard_normal((2, *peak.theta.shape, chains))
        w = w * np.sqrt(1 - LANGEVIN_STEP_SIZE / 2) + np.sqrt(LANGEVIN_STEP_SIZE / 2) * kick
        for _ in range(LANGEVIN_STEPS):
            gradient = self._slope(peak.theta[..., None] + peak.root @ w)[0]
            # Far from the peak the slope can be steep enough to throw a chain further out.
            drift = np.clip(LANGEVIN_STEP_SIZE * (peak.root.mT @ gradient), -2, 2)
            last, kick = kick, rng.standard_normal(w.shape)
            w = w + drift + np.sqrt(LANGEVIN_STEP_SIZE / 2) * (last + kick)
        return np.asarray(w)

    def _slope(self, theta: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The log-posterior's gradient at `theta` (R, G, p, M), and the parts it is made of."""
        logits = self.centres @ theta  # (R, G, clusters, M)
        scattered = self.scatter @ theta
        reach = np.sqrt(positive_part((theta * scattered).sum(axis=-2, keepdims=True)) + 1e-8)
        offsets = self.widths[..., None] * reach
        above, below = expit(logits + offsets), expit(logits - offsets)
        weights = self.weights[..., None, :]
        pull = (weights * self.widths[..., None, :]) @ (above - below) / (2 * reach)  # (R, G, 1, M)
        expected = (self.centres.mT * weights) @ (above + below) / 2 + pull * scattered
        gradient = self.clicks[..., None] - expected - self.ridge * (theta - self.prior[..., None])
        return gradient, logits, above, below, pull[..., 0, :]


def _semidefinite(matrices: Array) -> Array:
    """`matrices`, with any negative eigenvalue raised to zero."""
    try:
        np.linalg.cholesky(matrices + 1e-9 * np.eye(matrices.shape[-1]))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        return np.asarray(vectors * positive_part(values)[..., None, :] @ vectors.mT)
    return matrices
