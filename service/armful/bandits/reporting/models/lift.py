"""The policy against the holdout."""

from typing import Literal

from armful.bandits.reporting.models.base import Estimate, Output


class Lift(Estimate):
    """What the policy earned per decision beyond what the holdout earned."""

    policy_mean: float
    """Reward × value per decision, on the policy's side."""
    holdout_mean: float
    """Reward × value per decision, in the holdout."""
    relative: float | None
    """`value` as a share of `holdout_mean`, if that is positive."""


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
    """What shadow traffic has shown."""
