"""Why a policy would choose as it does, for one request."""

from armful.bandits.policies.base import Policy
from armful.bandits.query import Query
from armful.bandits.reporting.models.base import Output
from armful.bandits.snapshot import Snapshot


class Explanation(Output):
    """Each candidate's expected reward, value and chance, and the fields that weighed most."""


def explain(policy: Policy, snapshot: Snapshot, query: Query) -> Explanation:
    """`query` holds one request, whose candidates are all eligible."""
    return Explanation()
