"""The shapes of answers, for the OpenAPI document. Routes build the answers themselves."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from armful.live.experiments.definition import Definition
from armful.offline.evaluation.evaluate import Evaluation
from armful.offline.simulation.compare import Simulation

T = TypeVar("T")
Features = dict[str, Any] | list[float] | None
Status = Literal["applied", "duplicate", "late", "void"]


class ResponseBody(BaseModel, use_attribute_docstrings=True):
    pass


class Page(ResponseBody, Generic[T]):
    items: list[T]
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


class Experiment(Definition):
    created_at: datetime
    pruned_before: datetime | None
    """Retention has removed decisions from before this time. The report still counts them."""


class PolicyInfo(ResponseBody):
    name: str
    summary: str
    parameters: dict[str, Any]
    """A JSON Schema."""


class Decision(ResponseBody):
    decision_id: str
    """Send it back with the reward."""
    experiment_id: str
    arm: str
    probability: float
    """Exactly the chance with which this arm was drawn on this call."""
    value: float | None = None
    """What the arm was worth on this call."""
    payload: Any
    expires_at: datetime
    """A reward after this is `late`."""
    position: int | None = None
    """In a slate, from 1."""
    price: float | None = None
    point: float | None = None
    """The number that `continuous` chose."""
    opponent: str | None = None
    """In a duel. A reward of 1 means that `arm` won."""
    feature: int | None = None
    """The entry that `cluster_entries` wants measured."""
    stands_in_for: str | None = None
    """The sticky subject's own decision, which cannot be shown now. Rewards count under it."""


class Decisions(ResponseBody):
    decisions: list[Decision]


class RewardEvent(ResponseBody):
    reward: float
    status: Status
    time: datetime


class LoggedDecision(Decision):
    probability: float | None  # type: ignore[assignment]
    """Null if it was imported without one."""
    created_at: datetime
    subject: str | None
    context: Features
    features: Features
    """Those of the arm, under a shared model."""
    candidates: list[str] | None
    """The eligible arms, if the call named up to 100."""
    candidate_values: list[float | None] | None
    """The `value` that the call gave each of them, if it gave any."""
    holdout: bool
    imported: bool
    void: bool
    reward: float | None
    """The value that counts, or null if none does."""
    observation: list[float] | None
    reward_events: list[RewardEvent]


class RewardResult(ResponseBody):
    decision_id: str
    status: Status
    """A `late` reward is logged but not learned from."""
    reward: float | None
    """The value that now counts, or null if none does."""


class RewardFailure(ResponseBody):
    decision_id: str | None
    status: Literal["error"]
    code: str
    detail: str


class RewardResults(ResponseBody):
    results: list[RewardResult | RewardFailure]


class Imported(ResponseBody):
    imported: int


class JobError(ResponseBody):
    code: str
    detail: str


class Job(ResponseBody):
    id: str
    state: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: float
    """From 0 to 1."""
    result: Simulation | Evaluation | None
    error: JobError | None
    created_at: datetime


class Health(ResponseBody):
    status: Literal["ok"]
