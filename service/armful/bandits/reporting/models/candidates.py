"""The table of candidates."""

from armful.bandits.reporting.models.base import Output


class ServedCandidate(Output):
    """The record of one id. Voided and unconfirmed decisions are left out."""

    id: str
    """The candidate's id."""
    is_arm: bool
    """Whether it is among the experiment's arms."""
    decisions: int
    """How often it was served."""
    reward_sum: float
    """The sum of the rewards that count."""
    mean: float | None
    """The reward per decision, as at the top of a slate. Only an arm's allows for rewards still
    to come. Null with no data."""


class CandidatePage(Output):
    """Every id that was served, busiest first."""

    items: list[ServedCandidate]
    """This page's rows."""
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last."""
    total: int
    """The rows on all pages together."""
    partial: bool
    """True once quiet ids have been dropped to make room. One that came back counts from then."""
    missing_decisions: int
    """The decisions that are in no row."""
