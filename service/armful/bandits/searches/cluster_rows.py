"""Clustering of arms, by measuring a whole row at a time.

The first and last rows are equal, so those arms get the same label.

>>> from armful.offline.environments.structured import Clusters
>>> from armful.offline.simulation.runner import play
>>> matrix = Clusters(matrix=[[0, 0], [3, 3], [0, 0]])
>>> policy = ClusterRows(groups=2, features=2, sigma=1)
>>> runs = play(matrix, policy, horizon=1_000, runs=1, rng=np.random.default_rng(0))
>>> runs.answer.groups.tolist()
[[0, 1, 0]]
"""

from typing import ClassVar, Literal

import numpy as np

from armful.bandits.decision_rules import Chances
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.capabilities import Feedback
from armful.bandits.searches.base import SearchProgress
from armful.bandits.searches.clustering import Clustering, MeasuredMatrix, open_rows
from armful.bandits.searches.stopping import entries_differ, rows_differ
from armful.bandits.types import Array, Rng

PROMISING_SHARE = 0.25


class ClusterRows(Clustering):
    """Finds which arms are alike, when each measurement gives an arm's whole row of features.

    Our own design: arms are measured until their group is proved. The guarantee assumes that the
    noise is independent from one feature to the next.
    """

    name: Literal["cluster_rows"] = "cluster_rows"

    feedback: ClassVar[Feedback] = "row"

    def differences(self, n: tuple[Array, Array], means: tuple[Array, Array]) -> Array:
        return np.asarray(np.maximum(entries_differ(n, means), rows_differ(n, means)) - np.log(2))

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Chances:
        search, n = knowledge[SearchProgress], knowledge[MeasuredMatrix].n[..., 0]
        unplaced = open_rows(knowledge.problem, search)  # (R, K)
        count = unplaced.sum(axis=1, keepdims=True)
        weights = unplaced.astype(float)

        # Every open arm is tested against the representatives, so these deserve more measurements.
        run, group = np.nonzero(np.arange(self.groups) < search.found[:, None])
        arm = search.representatives[run, group]
        ratio = np.sqrt(np.maximum(count[run, 0] / self.groups, 1))
        needed = (unplaced[run] & ~search.differs[run, :, group]).any(axis=1)
        behind = n[run, arm] <= ratio * (n * unplaced).max(axis=1)[run]
        weights[run, arm] = 2 * ratio * (needed & behind)

        # While a group is missing, favour the arm that is closest to founding it.
        evidence = self.against_representatives(knowledge)
        weakest = np.where(search.differs | np.isinf(evidence), np.inf, evidence).min(axis=2)
        weakest = np.where(unplaced, weakest, -np.inf)
        promising = unplaced & (weakest == weakest.max(axis=1, keepdims=True))
        bonus = PROMISING_SHARE * count / np.maximum(promising.sum(axis=1, keepdims=True), 1)
        weights += bonus * promising * (search.found < self.groups)[:, None]
        return Chances(np.where(n.any(axis=1, keepdims=True), weights, 1.0))
