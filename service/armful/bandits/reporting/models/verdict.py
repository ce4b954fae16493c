"""The verdict, and the progress towards it."""

from typing import Literal

from pydantic import AwareDatetime, Field

from armful.bandits.reporting.models.base import Output
from armful.bandits.reporting.models.comparisons import Gain


class Lead(Gain):
    """The closest contest, as it stood when the verdict was given: `arm` less `against`."""

    arm: str
    """The leader, or its closest rival if the leader is the control."""
    against: str
    """The other arm."""


class Verdict(Output):
    """Whether there is a winner. It is safe to read at any time, and as often as you like."""

    state: Literal["collecting", "winner", "equivalent", "inconclusive"]
    """`collecting` may change with more data. `inconclusive` will not: see `reason`."""
    arm: str | None = None
    """The winner, or under `equivalent` an arm that is safe to ship."""
    summary: str
    """The verdict in one plain sentence."""
    reason: (
        Literal[
            "no_data",
            "window_open",
            "no_overlap",
            "too_few_arms",
            "too_many_arms",
            "contextual",
            "budget_spent",
            "contradiction",
            "plan_complete",
        ]
        | None
    ) = None
    """What stands in the way of a verdict, if it is more than a need for traffic."""
    leader: str | None = None
    """The arm that is ahead so far, which may be luck."""
    confidence: float | None = None
    """A false winner is named in at most 1 − `confidence` of experiments."""
    tolerance: float | None = None
    """Arms closer than this, in reward × value, count as equivalent."""
    decisions_needed: int | None = None
    """Roughly how many more decisions a verdict needs, if the leads and the allocation hold."""
    ready_at: AwareDatetime | None = None
    """Under `window_open`, the time by which the first decisions will have settled."""
    estimate: Lead | None = None
    """With a `plan` that has ended, its final estimate and interval. Later data leave it alone."""
    decided_at: AwareDatetime | None = None
    """When this verdict was first given, and stored."""
    blocked_by: list[str] = Field(default_factory=list)
    """The guardrails on which `arm` is proved worse than the control."""

    @property
    def is_final(self) -> bool:
        return self.state in ("winner", "equivalent") or self.reason == "plan_complete"


class Identified(Output):
    """What an identification policy found. It has one of the two fields."""

    arm: str | None = Field(None, exclude_if=lambda arm: arm is None)
    """The best arm."""
    groups: list[list[str]] | None = Field(None, exclude_if=lambda groups: groups is None)
    """The arms, in groups of equals."""


class PlanProgress(Output):
    """How far a planned experiment has come."""

    subjects: int
    """The most that the plan takes on an even split, or under a policy that learns."""
    enrolled: int
    """The subjects who have been given an arm by chance."""
    settled: int
    """Those whose outcome is final. The verdict rests on them."""
    progress: float
    """From 0 to 1. A clear lead can end the plan at any point."""
    complete: bool
    """Whether the plan has given its verdict."""
    days_left: float | None
    """At most, given `daily_subjects`, until the last subject's window has closed."""
