"""The explanation of one decision or slate."""

from typing import Literal

from armful.bandits.reporting.models.base import Output


class FieldEffect(Output):
    """What one field did to a candidate's expected reward."""

    side: Literal["context", "candidate"]
    """Whether it is in the `context`, or in the candidate's `features`."""
    field: str
    """Its dotted name."""
    effect: float
    """The expected reward, less what it would be had this field been left out."""


class ExplainedCandidate(Output):
    """How the policy sees one candidate on this call."""

    id: str
    """The candidate's id."""
    expected_reward: float | None
    """As at the top of a slate, with nothing added for exploring. Null with no estimate."""
    value: float
    """What a reward is worth. Candidates are compared by `expected_reward` × `value`."""
    chance: float
    """Its chance of being drawn, or of the top position, with the holdout and any pin."""
    policy_chance: float
    """The same if nobody were held out."""
    fields: list[FieldEffect] | None
    """Those that weighed most, strongest first. Null if they were not worked out."""


class Explanation(Output):
    """Each candidate's expected reward, value and chance, and the fields that weighed most."""

    candidates: list[ExplainedCandidate]
    """The policy's favourite first."""
    notes: list[str]
    """Why anything is null or left out."""
