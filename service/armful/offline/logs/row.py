"""One past decision, as a file holds it and as evaluation reads it."""

from dataclasses import dataclass

from armful.bandits.types import RawFeatures


@dataclass(slots=True)
class LoggedRow:
    arm: str
    reward: float | None
    """None if none was reported."""
    probability: float | None = None
    time: float | None = None
    """Seconds since 1970."""
    subject: str | None = None
    context: RawFeatures = None
    features: RawFeatures = None
    """Those of the arm, under a shared model."""
    candidates: list[str] | None = None
    """The arms that the call was limited to."""
    position: int | None = None
    opponent: str | None = None
    feature: int | None = None
    observation: list[float] | None = None
    holdout: bool | None = None
    void: bool = False
    pending: bool = False
    """Whether its reward may still come. An import settles it all the same."""
    decision_id: str | None = None
    """Written by an export. An import makes its own."""
    line: int = 0
    """Where a file has it, for messages."""
