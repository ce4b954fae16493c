"""Which experiments can price a catalogue."""

from armful import limits
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.errors import Invalid


def check_catalogue(policy: Policy, problem: Problem) -> None:
    """Any policy that seeks the highest reward × value can choose one factor for all items."""
    if not problem.is_catalogue:
        return
    if not (policy.serves_users and policy.weighs_values):
        policy.refuse("cannot weigh sales by their margin, as a catalogue needs. Use `pricing`.")
    if problem.arm_count > limits.CATALOGUE_FACTORS:
        raise Invalid(f"A catalogue has at most {limits.CATALOGUE_FACTORS} arms.")
    if (problem.low or 0) < 0:
        raise Invalid(
            "A catalogue's reward is the quantity sold, so `reward.min` cannot be below 0."
        )
