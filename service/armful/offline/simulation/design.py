"""The settings of an experiment that a simulation can take on."""

from dataclasses import replace

from armful.bandits.planned import check_plan, sized
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.sample_plan import SamplePlan
from armful.bandits.types import Label, Model, Share
from armful.errors import Invalid


class Design(Model):
    plan: SamplePlan | None = None
    """As on an experiment. A step is a subject, and verdicts have the plan's confidence."""
    control: Label | None = None
    """The arm that the holdout gets. A simulated arm is named by its index, from "0"."""
    holdout: Share = 0.0
    """The share of traffic kept on the control, or on an even split."""

    def applied(self, problem: Problem, policy: Policy) -> Problem:
        """Raises `Invalid` if it does not suit the problem or the policy."""
        if self.control is not None:
            if self.control not in problem.slots:
                some = ", ".join(map(repr, list(problem.slots)[:3]))
                raise Invalid(f"`control` is {self.control!r}, which is not an arm such as {some}.")
            problem = replace(problem, control=problem.slots[self.control])
        if self.holdout:
            if not policy.serves_users:
                policy.refuse("asks for duels or measurements, so it takes no `holdout`.")
            problem = replace(problem, holdout=self.holdout)
        if self.plan:
            check_plan(self.plan, problem, policy)
            problem = replace(problem, plan=sized(self.plan, policy, problem.arm_count))
        return problem


PLAIN = Design()
