"""Allocation and reward over time."""

from pydantic import AwareDatetime

from armful.bandits.reporting.models.base import Output


class ArmPeriod(Output):
    """One arm in one period."""

    id: str
    """The arm's id."""
    decisions: int
    """Its decisions in the period."""
    allocation: float
    """Its share of the period's decisions."""
    rewarded: int
    """Those with a reward that counts, whenever it came."""
    reward_sum: float
    """The sum of those rewards."""
    mean: float | None
    """`reward_sum` over `decisions`, or over `rewarded` under `ignore`. It does not allow for
    rewards still to come."""


class Period(Output):
    """The decisions made in one stretch of time."""

    start: AwareDatetime
    """Included."""
    end: AwareDatetime
    """Not included."""
    imported: bool
    """Whether these are imported rows, which have periods of their own."""
    decisions: int
    """All decisions in the period."""
    arms: list[ArmPeriod]
    """Every arm, in the report's order."""


class History(Output):
    """Allocation and reward over time."""

    experiment_id: str
    """The experiment's id."""
    periods: list[Period]
    """Imported periods and then served ones, each oldest first. Empty ones are left out."""
