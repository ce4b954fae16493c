"""Experiments, decisions and rewards, as the client returns them. `/docs` explains each field."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

T = TypeVar("T")
Features = dict[str, Any] | list[float] | None


class Answer(BaseModel, extra="allow"):
    """The base class of every response.

    A later server may add fields, which are kept, and states, which are therefore plain text.
    """


class Page(Answer, Generic[T]):
    items: list[T]
    next_cursor: str | None


class Notice(Answer):
    """A warning, or the reason why a job failed."""

    code: str
    detail: str


class Prior(Answer):
    mean: float
    weight: float


class Arm(Answer):
    id: str
    active: bool
    payload: Any
    features: Features
    value: float
    price: float | None
    cost: float | None
    prior: Prior | None


class RewardRules(Answer):
    type: str
    min: float | None
    max: float | None
    window_seconds: float
    missing: str
    aggregate: str


class Experiment(Answer):
    id: str
    description: str | None
    arms: list[Arm]
    policy: dict[str, Any]
    reward: RewardRules
    sticky: bool
    sticky_seconds: float | None
    control: str | None
    holdout: float
    pinned_arm: str | None
    tolerance: float | None
    created_at: datetime
    pruned_before: datetime | None = None


class PolicyInfo(Answer):
    name: str
    summary: str
    parameters: dict[str, Any]


class Decision(Answer):
    decision_id: str
    experiment_id: str
    arm: str
    probability: float | None
    """None for a fallback, and for a row imported without one."""
    payload: Any
    expires_at: datetime
    position: int | None = None
    price: float | None = None
    point: float | None = None
    opponent: str | None = None
    feature: int | None = None
    value: float | None = None
    stands_in_for: str | None = None
    fallback: bool = False
    """The service gave no answer, so this is the caller's own `fallback`."""


class Decisions(Answer):
    decisions: list[Decision]


class RewardEvent(Answer):
    reward: float
    status: str
    time: datetime


class LoggedDecision(Decision):
    created_at: datetime
    subject: str | None
    context: Features
    features: Features
    candidates: list[str] | None
    candidate_values: list[float | None] | None = None
    holdout: bool
    imported: bool
    void: bool
    reward: float | None
    observation: list[float] | None
    reward_events: list[RewardEvent]


class RewardResult(Answer):
    decision_id: str | None
    status: str
    """`applied`, `duplicate`, `late`, `void` or `fallback`. In a batch, also `error`."""
    reward: float | None = None
    """The value that now counts."""
    code: str | None = None
    detail: str | None = None
    """With `code`, the reason for an `error`."""


class RewardResults(Answer):
    results: list[RewardResult]


class Imported(Answer):
    imported: int
