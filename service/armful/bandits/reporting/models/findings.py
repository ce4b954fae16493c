"""What the policies for prices, ranges and duels have found."""

from armful.bandits.reporting.models.base import Interval, Output


class Demand(Output):
    """One step of a price ladder."""

    arm: str
    """The arm's id."""
    price: float
    """Its price."""
    conversion: float
    """The estimated share of offers that sell."""
    interval: Interval | None
    """Where `conversion` plausibly lies."""
    profit: float
    """The expected profit per offer."""


class CurvePoint(Output):
    """The fitted reward at one point of a continuous range."""

    point: float
    """A point in the range."""
    mean: float
    """The estimated reward there."""
    interval: Interval | None
    """Where `mean` plausibly lies."""


class DuelTable(Output):
    """Every pair's record. Rows and columns are in the order of `arms`."""

    arms: list[str]
    """The arms' ids."""
    win_rates: list[list[float | None]]
    """How often the row's arm beat the column's. Null if they have not met."""
    counts: list[list[int]]
    """How many of their duels have a result."""
    eliminated: list[str]
    """The arms shown not to be the winner."""


class Catalogue(Output):
    """The items of a catalogue together."""
