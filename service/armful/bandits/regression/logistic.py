"""Logistic regression of clicks on features: a summary of the log, and the posterior from it.

No finite sums determine a logistic fit, so `Sketch` groups the rows into a fixed number of
clusters, from which the model can be fitted again.
"""

import numpy as np
from scipy.special import expit, logit

from armful import limits
from armful.bandits.events import Events
from armful.bandits.evidence.arms.counts import NEGLIGIBLE, Counts
from armful.bandits.evidence.arms.positions import outcomes_of
from armful.bandits.evidence.windows.fading import FadingSums, Memory
from armful.bandits.features.encoder import widened
from armful.bandits.inference.cholesky import inverse_root
from armful.bandits.problem import Problem
from armful.bandits.regression.moments import LinearMoments, by_model, tiers_of
from armful.bandits.regression.ridge import Corrections, Ridge
from armful.bandits.state import padded
from armful.bandits.types import Array, Rng, divide, positive_part

CLUSTERS = 64
EMPTY = 0.01
"""A cluster that has faded or been voided to below this weight is free again."""
CHUNK_ROWS = 128


class Sketch(LinearMoments):
    """The linear moments, and each model's contexts gathered into a few clusters.

    The logistic log-likelihood is θ·Σxy − Σ log(1 + exp(θ·x)). Clicks enter only the first term,
    which is a plain sum, so the order in which they come cannot matter. The second needs only
    where the decisions' x lie, which the clusters and Σxxᵀ tell for any θ.
    """

    key = "sketch"
    stored = ("design", "moments", "clusters", "lower")

    def __init__(self, problem: Problem, memory: Memory, shared: bool) -> None:
        super().__init__(problem, memory, shared)
        room = limits.MODEL_CELLS // (self.design.models * memory.slices * self.design.capacity)
        # Σx and Σx² of each cluster. The intercept's are its weight.
        shape = self.design.models, min(CLUSTERS, room), 2, 1
        self.clusters = FadingSums(memory, problem.runs, shape)
        # Each cluster's weight in each tier of a slate's lower positions.
        self.lower = FadingSums(memory, problem.runs, (*shape[:2], 0))

    def advance(self, now: float) -> None:
        super().advance(now)
        self.clusters.advance(now)
        self.lower.advance(now)

    def missed(self, counts: Counts, models: slice) -> Array | float:
        """(R, G, clusters): how much of each cluster's weight counts for nothing, in slates."""
        if (missed := self.moments.missed(counts, models)) is None:
            return 0.0
        return np.asarray(np.matvec(self.lower.total(models), missed))

    def centres(self, scale: Array, models: slice) -> tuple[Array, Array]:
        """Each cluster's weight (R, G, clusters) and standardised mean (R, G, clusters, p)."""
        sums = self.clusters.total(models)[:, :, :, 0]
        weights = np.where(sums[..., 0] > EMPTY, sums[..., 0], 0)
        return weights, sums @ scale[:, None] * divide(np.ones(1), weights)[..., None]

    def variances(self, scale: Array, models: slice) -> Array:
        """(R, G, clusters): each cluster's variance, summed over the standardised features."""
        sums = self.clusters.total(models)
        means = divide(sums, sums[..., :1] * (sums[..., :1] > EMPTY))
        variances = positive_part(means[..., 1, :] - means[..., 0, :] ** 2)
        return np.asarray(np.matvec(variances, np.linalg.diagonal(scale)[:, None] ** 2))

    def _widen(self, sources: Array) -> None:
        super()._widen(sources)
        self.clusters.sums = widened(self.clusters.sums, sources, axes=(5,))

    def _add(self, x: Array, events: Events) -> None:
        super()._add(x, events)
        model, counted = self.design.model_of(events), outcomes_of(self.moments.problem, events)
        scale = self.design.standardiser()
        tiers = tiers_of(events)
        tiers = np.zeros((*model.shape, 0)) if tiers is None else tiers
        clusters = self.clusters.sums.shape[3]
        self.lower.sums = padded(self.lower.sums, (0, 0, 0, clusters, tiers.shape[-1]))
        # Voids go last, to find the clusters that their decisions joined.
        for sign in (1, -1):
            if not (chosen := counted * sign > 0).any():
                continue
            for models, columns in by_model(model, x, counted * chosen, events.time, tiers):
                for start in range(0, columns[0].shape[2], CHUNK_ROWS):
                    part = np.s_[:, :, start : start + CHUNK_ROWS]
                    self._gather(models, scale, *(column[part] for column in columns))

    def _gather(
        self, models: slice, scale: Array, x: Array, count: Array, time: Array, tiers: Array
    ) -> None:
        """Rows (R, g, n, p) found a cluster each while any is free, then join the nearest."""
        self._make_room(models, count.max(axis=-1) > 0, scale)
        weights, centres = self.centres(scale, models)
        z, free = x @ scale[:, None], weights == 0
        founds = (count > 0).cumsum(axis=-1) * (count > 0)  # 1 for the first new row, and so on
        turn = np.where(free, free.cumsum(axis=-1), -1)
        founded = (founds[..., None, :] == turn[..., None]).astype(float)  # (R, g, clusters, n)
        centres = centres + founded @ z
        used = ~free | founded.any(axis=-1)
        nearness = (
            z @ centres.mT - np.where(used, np.vecdot(centres, centres) / 2, np.inf)[..., None, :]
        )
        nearest = nearness.argmax(axis=-1)[..., None, :] == np.arange(free.shape[-1])[:, None]
        members = np.where(founded.any(axis=-2, keepdims=True), founded, nearest)
        time = np.where(count != 0, time, time.max())
        for sums, weight in self.lower.targets(time) if tiers.size else ():
            sums[:, models, :, : tiers.shape[-1]] += members @ (tiers * (count * weight)[..., None])
        for sums, weight in self.clusters.targets(time):
            weighted = x * (count * weight)[..., None]
            sums[:, models, :, 0] += members @ weighted
            sums[:, models, :, 1] += members @ (weighted * x)

    def _make_room(self, models: slice, wanted: Array, scale: Array) -> None:
        """Where no cluster is free, merge the two that lose least by it, by Ward's measure.

        So the clusters follow contexts that drift.
        """
        weights, centres = self.centres(scale, models)
        run, model = np.nonzero(wanted & weights.all(axis=-1))
        if not len(run) or weights.shape[-1] < 2:
            return
        inverse, centres = 1 / weights[run, model], centres[run, model]
        lengths = np.vecdot(centres, centres)
        loss = lengths[:, None] + lengths[..., None] - 2 * centres @ centres.mT
        loss /= inverse[:, None] + inverse[..., None]
        np.einsum("mcc->mc", loss)[:] = np.inf
        kept, freed = np.divmod(loss.reshape(len(loss), -1).argmin(axis=1), loss.shape[-1])
        for sums in (self.clusters.sums[:, :, models], self.lower.sums[:, :, models]):
            sums[:, run, model, kept] += sums[:, run, model, freed]
            sums[:, run, model, freed] = 0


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
        weights = positive_part(weights - sketch.missed(counts, models))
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
