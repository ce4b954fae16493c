"""What the client's methods take. The server checks it, so these types are for editors."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

Label = str | int
"""An arm's id, a subject or a key."""
Arm = Label | Mapping[str, Any]
"""An id, or the fields of an arm or of a candidate."""
Policy = str | Mapping[str, Any]
"""A name, or `{"name": ..., parameters}`."""


class ExperimentChanges(TypedDict, total=False):
    description: str | None
    policy: Policy
    pinned_arm: Label | None
    tolerance: float | None


class ExperimentFields(ExperimentChanges, total=False):
    reward: Mapping[str, Any]
    sticky: bool
    sticky_seconds: float | None
    control: Label | None
    holdout: float


class ArmChanges(TypedDict, total=False):
    active: bool
    payload: Any
    value: float
    cost: float


class ChooseFields(TypedDict, total=False):
    subject: Label | None
    context: Mapping[str, Any] | Sequence[float] | None
    candidates: Sequence[Arm] | None
    idempotency_key: Label | None


class RewardFields(TypedDict, total=False):
    observation: Sequence[float]
    idempotency_key: Label | None


class RewardItem(RewardFields, total=False):
    decision_id: str
    experiment_id: str
    subject: Label
    reward: float


class StudySettings(TypedDict, total=False):
    policies: Sequence[Policy]
    seed: int
    confidence: float


class SimulationSettings(StudySettings, total=False):
    horizon: int
    runs: int
    delay: int | Mapping[str, Any]


class EvaluationSettings(StudySettings, total=False):
    clip: float | None


class ImportOptions(TypedDict, total=False):
    date_order: str | None
    decimal: str | None
    timezone: str | None
    ignore: str | None
