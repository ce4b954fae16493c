"""Clustering of arms, by measuring one entry at a time.

The first and last rows are equal, so those arms get the same label.

>>> from armful.offline.environments.structured import Clusters
>>> from armful.offline.simulation.runner import play
>>> matrix = Clusters(matrix=[[0, 0], [0, 3], [0, 0]])
>>> policy = ClusterEntries(groups=2, features=2, sigma=1)
>>> runs = play(matrix, policy, horizon=1_000, runs=1, rng=np.random.default_rng(0))
>>> runs.answer.groups.tolist()
[[0, 1, 0]]
"""

from typing import ClassVar, Literal

import numpy as np

from armful.bandits.decision_rules import Pairs
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.capabilities import Feedback
from armful.bandits.searches.base import SearchProgress
from armful.bandits.searches.clustering import Clustering, MeasuredMatrix, open_rows
from armful.bandits.searches.stopping import entries_differ
from armful.bandits.types import Array, Rng, divide

EVEN_SHARE = 0.04
"""The share of measurements spread evenly, on top of the floor, so that no entry is given up for
good."""
SHORTLIST = 15
SURE_SHARE = 0.75
"""While arms are being placed, this share measures the best known feature. The rest looks for a
better."""


class ClusterEntries(Clustering):
    """Finds which arms are alike, when each measurement gives one feature of one arm.

    Our own design: it looks for the features that tell the groups apart, and measures those.
    """

    name: Literal["cluster_entries"] = "cluster_entries"

    feedback: ClassVar[Feedback] = "entry"

    def differences(self, n: tuple[Array, Array], means: tuple[Array, Array]) -> Array:
        return entries_differ(n, means)

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Pairs:
        problem, search, n = (
            knowledge.problem,
            knowledge[SearchProgress],
            knowledge[MeasuredMatrix].n,
        )
        total = self.scaled_totals(knowledge)  # (R, K, d)
        column = divide(total.sum(axis=1, keepdims=True), n.sum(axis=1, keepdims=True))
        mean = (total + column) / (n + 1)  # the prior is one measurement at the feature's mean
        drawn = mean + rng.standard_normal(n.shape) / np.sqrt(n + 1)
        known = np.arange(self.groups) < search.found[:, None, None]
        possible = open_rows(problem, search)[..., None] & known & ~search.differs  # (R, K, G)

        weights = np.zeros(n.shape)
        informed, missing = total.any(axis=(1, 2)) & ~search.finished, search.found < self.groups
        if len(run := np.flatnonzero(informed & missing)):
            weights[run] = _seek(n[run], drawn[run], possible[run], search.representatives[run])
        if len(run := np.flatnonzero(informed & ~missing)):
            chosen = search.representatives[run]
            weights[run] = _label(n[run], mean[run], drawn[run], possible[run], chosen)
        shares = divide(weights, weights.sum(axis=(1, 2), keepdims=True))
        return Pairs((1 - EVEN_SHARE) * shares + EVEN_SHARE / shares[0].size, duel=False)


def _seek(n: Array, drawn: Array, possible: Array, representatives: Array) -> Array:
    """Weights the entries on which a posterior draw puts an arm furthest from a representative."""
    run = np.arange(len(n))[:, None]
    gaps = np.abs(drawn[:, :, None] - drawn[run, representatives][:, None])  # (R, K, G, d)
    flat = np.where(possible[..., None], gaps, -1).reshape(len(n), -1)
    count = min(SHORTLIST, flat.shape[1])
    widest = np.argpartition(flat, -count, axis=1)[:, -count:]
    arm, group, feature = np.unravel_index(widest, gaps.shape[1:])
    cells = (run, arm, feature), (run, representatives[run, group], feature)
    weights = np.zeros(n.shape)
    for cell, other in (cells, cells[::-1]):
        share = (n[other] + 1) / (n[cell] + n[other] + 2)
        np.add.at(weights, cell, share * (flat[run, widest] >= 0))
    return weights


def _label(n: Array, mean: Array, drawn: Array, possible: Array, representatives: Array) -> Array:
    """Weights the entries that best separate each two groups that an unplaced arm might join."""
    run, weights = np.arange(len(n))[:, None], np.zeros(n.shape)
    one, other = np.triu_indices(representatives.shape[1], 1)
    torn = possible[..., one] & possible[..., other]  # (R, K, pairs)
    share = divide(torn, torn.sum(axis=2, keepdims=True))
    first, second = representatives[:, one], representatives[:, other]  # (R, pairs)

    def scarcer(feature: Array) -> tuple[Array, Array, Array]:
        fewer = n[run, first, feature] <= n[run, second, feature]
        return run, np.where(fewer, first, second), feature

    error = np.sqrt(1 / (n[run, first] + 1) + 1 / (n[run, second] + 1))
    surest = (np.abs(mean[run, first] - mean[run, second]) - error).argmax(axis=2)
    own = run[..., None], np.arange(n.shape[1])[:, None], surest[:, None]
    # One measurement of a representative serves every open arm, so it is kept twice as well known.
    ready = n[scarcer(surest)][:, None] >= 2 * n[own]
    np.add.at(weights, own, SURE_SHARE * share * ready)
    np.add.at(weights, scarcer(surest), SURE_SHARE * (share * ~ready).sum(axis=1))

    hopeful = np.abs(drawn[run, first] - drawn[run, second]).argmax(axis=2)
    np.add.at(weights, scarcer(hopeful), (1 - SURE_SHARE) * share.sum(axis=1))
    return weights
