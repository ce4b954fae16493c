"""What one request may be given."""

from collections.abc import Container
from dataclasses import dataclass

from armful.bandits.types import RawFeatures


@dataclass(slots=True)
class Options:
    """The eligible candidates of one request."""

    ids: list[str]
    slots: list[int]
    values: list[float]
    given: list[float | None]
    """The values that the call gave."""
    features: list[RawFeatures]
    has_unread_features: bool = False
    """Whether the call sent features to a policy that does not score by them."""
    prices: list[float] | None = None
    """The quotes, if they are not the arms' own prices."""
    allowed: Container[float] | None = None
    """The prices that an earlier quote may have, to be shown again."""
    are_named: bool = True
    """Whether the call named them, or limits left some arm out. If not, they are not logged."""
