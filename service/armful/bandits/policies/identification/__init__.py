"""Policies that are after an answer rather than reward."""

from armful.bandits.policies.base import Policy
from armful.bandits.policies.identification.cluster_entries import ClusterEntries
from armful.bandits.policies.identification.cluster_rows import ClusterRows
from armful.bandits.policies.identification.condorcet import Condorcet
from armful.bandits.policies.identification.sequential_halving import SequentialHalving
from armful.bandits.policies.identification.top_two import TopTwo

POLICIES: tuple[type[Policy], ...] = (
    SequentialHalving,
    TopTwo,
    Condorcet,
    ClusterRows,
    ClusterEntries,
)
