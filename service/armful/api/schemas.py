"""The shapes of answers, for the OpenAPI document. Routes build the answers themselves."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from armful.bandits.reporting.models.findings import Explanation
from armful.live.experiments.definition import Definition
from armful.live.management.needs import PolicyNeeds
from armful.offline.evaluation.evaluate import Evaluation
from armful.offline.simulation.compare import Simulation

T = TypeVar("T")
Features = dict[str, Any] | list[float] | None
Status = Literal["applied", "duplicate", "late", "void"]
OutcomeStatus = Status | Literal["early", "before_decision"]
DeliveryStatus = (
    OutcomeStatus
    | Literal["before_metric", "unconfirmed", "unattributed", "not_enrolled", "item_required"]
)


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
    defaulted: list[str] = []  # noqa: RUF012
    """Settings that you left out, and that armful keeps right as the experiment changes."""
    etag: str | None = None
    """As in the `ETag` header. Send it as `If-Match`, and an edit overwrites nobody else's."""
    unenrolled_arm: str | None = None
    """What those who are not enrolled get, on a call with no `baseline` or `candidates`."""


class PolicyInfo(ResponseBody):
    name: str
    summary: str
    parameters: dict[str, Any]
    """A JSON Schema."""
    needs: PolicyNeeds | None = None
    """What it needs of an experiment."""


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
    valid_until: datetime | None = None
    """Under `period_seconds`, when the period ends and the arm is drawn afresh."""
    enrolled: bool = True
    """False for those whom `traffic` or `overrides` leave out. They count nowhere."""
    warning: str | None = None
    """Why an item keeps its own price: no step is within its limits. It is not enrolled."""
    held_out: bool = False
    """True if the holdout decided it, and not the policy."""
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
    explanation: Explanation | None = None
    """With `explain`."""


class Decisions(ResponseBody):
    decisions: list[Decision]


class Slate(Decisions):
    explanation: Explanation | None = None
    """With `explain`."""


class Slates(ResponseBody):
    slates: list[Slate]


class RewardResult(ResponseBody):
    decision_id: str
    status: OutcomeStatus | Literal["not_enrolled"]
    """A `late` reward is logged, and counts only if the window grows to cover it."""
    reward: float | None
    """The value that now counts, or null if none does."""


class RewardFailure(ResponseBody):
    decision_id: str | None
    status: Literal["error"]
    code: str
    detail: str


class RewardResults(ResponseBody):
    results: list[RewardResult | RewardFailure]


class Confirmation(ResponseBody):
    decision_id: str
    status: Status | Literal["not_enrolled"]
    """`duplicate` if it counted already. A `late` one, after its window, does not count."""


class ConfirmResults(ResponseBody):
    results: list[Confirmation | RewardFailure]


class Delivery(ResponseBody):
    experiment_id: str
    status: DeliveryStatus


class EventResult(ResponseBody):
    status: DeliveryStatus | Literal["unknown_metric", "unknown_subject", "unknown_decision"]
    """`applied` if any experiment took it. `unknown_metric` if none names the metric."""
    experiments: list[Delivery]
    """Those that name the metric and have decided for the subject."""


class EventResults(ResponseBody):
    results: list[EventResult | RewardFailure]


class Sharing(ResponseBody):
    experiment_id: str
    status: Literal["applied", "duplicate", "kept", "locked"]
    """`kept` if `subject` already had a decision of their own."""


class AliasResult(ResponseBody):
    experiments: list[Sharing]
    """Those in which `previous` has a decision."""


class Change(ResponseBody):
    at: datetime
    by: str | None
    """The name of the key that was used."""
    before: dict[str, Any]
    """The fields that changed, and of `arms` only those that did. Empty for the creation."""
    after: dict[str, Any]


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


class RewardEvent(ResponseBody):
    reward: float
    status: OutcomeStatus | Literal["amended", "withdrawn"]
    time: datetime
    at: datetime | None = None
    """When it happened, if the caller said. `time` is when it was delivered."""
    reason: str | None
    """Why the outcome was amended."""


class LoggedDecision(Decision):
    probability: float | None  # type: ignore[assignment]
    """Null if it was imported without one."""
    created_at: datetime
    subject: str | None
    group: str | None = None
    washout: bool = False
    """It came so soon after its period's start that it is compared nowhere."""
    context: Features
    erased: bool
    """Its subject was erased, so it has lost its `subject` and `context`. It still counts."""
    features: Features
    """Those of the arm, under a shared model."""
    candidates: list[str] | None
    """The eligible arms, if the call named up to 100."""
    candidate_values: list[float | None] | None
    """The `value` that the call gave each of them, if it gave any."""
    candidate_features: list[Features] | None
    """The `features` that the call gave each of them, unless they were too large to keep."""
    baseline: str | None
    """What the caller's own logic would have shown."""
    budget: str | None
    """The budget that it is charged to."""
    item: dict[str, Any] | None
    """What was priced, as it was sent."""
    block: int | None
    """Under `blocks`, the number of its block within its stratum."""
    holdout: bool
    holdout_share: float | None
    """The experiment's `holdout` at the time."""
    agreement: float | None
    """The policy's own chance of showing what the holdout gets."""
    deferred: bool
    confirmed: bool
    """False while a deferred decision has been neither confirmed nor rewarded."""
    imported: bool
    repeat: int
    """How many alike decisions an imported row of totals stands for. Each earned its `reward`."""
    void: bool
    void_reason: str | None
    reward: float | None
    """The value that counts, before any `cap`, or null if none does."""
    metrics: dict[str, float] | None
    """The total of each metric that has had an event."""
    observation: list[float] | None
    reward_events: list[RewardEvent]
