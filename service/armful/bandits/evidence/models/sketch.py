"""A summary of fixed size from which a logistic regression can be refitted."""

import numpy as np

from armful import limits
from armful.bandits.events import Events
from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.models.moments import LinearMoments, by_model, tiers_of
from armful.bandits.evidence.windows.fading import FadingSums, Memory
from armful.bandits.features.encoder import widened
from armful.bandits.problem import Problem
from armful.bandits.state import padded
from armful.bandits.types import Array, divide, positive_part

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

    def unseen(self, counts: Counts, models: slice) -> Array | float:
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
        model, counted = self.design.model_of(events), self.moments.counted(events)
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
