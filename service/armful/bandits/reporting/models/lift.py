"""The policy against the holdout."""

from typing import Literal

from armful.bandits.reporting.models.base import Estimate, Output

Against = Literal["baseline", "control", "even_split", "mixed"]


class Lift(Estimate):
    """What the policy earned per decision beyond what the holdout earned."""

    policy_mean: float
    """Reward × value per decision, on the policy's side."""
    holdout_mean: float
    """Reward × value per decision, in the holdout."""
    relative: float | None
    """`value` as a share of `holdout_mean`, if that is positive."""
    against: Against
    """What the holdout got. `mixed` means that only some calls sent a `baseline`."""


class LiftVerdict(Output):
    """Whether the policy earns more than the holdout. It is safe to read as often as you like."""

    state: Literal["collecting", "ahead", "behind", "equivalent"]
    """Where the policy stands. `equivalent` is within `tolerance` of the holdout."""
    summary: str
    """The verdict in one plain sentence."""
    confidence: float
    """The verdict is ever wrong in at most 1 − `confidence` of experiments."""
    tolerance: float | None
    """A lift smaller than this, in reward × value, counts as none. Null with no data."""
    decisions_needed: int | None = None
    """Roughly how many more decisions a verdict needs, if the lift holds."""


class Shadow(Output):
    """The decisions made while `holdout` was 1. They teach the policy, and prove no lift."""

    active: bool
    """Whether `holdout` is 1 now."""
    decisions: int
    """How many there were. Each position of a slate is one."""
    agreement: float | None
    """How often the policy would have chosen the baseline itself, or else the control. Null if
    there was neither."""
    recent_agreement: float | None
    """The same for the latest 1,000 of them."""
    summary: str
    """What this shows and what it cannot, in plain sentences."""
