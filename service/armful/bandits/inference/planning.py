"""How many subjects a comparison needs."""

from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.sample_plan import SamplePlan


def check_plan(plan: SamplePlan, problem: Problem, policy: Policy) -> None:
    """Raises `Invalid` if this plan does not fit the experiment."""
