"""Simulations, evaluations and jobs, as the client returns them. `/docs` explains each field."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from armful.client.answers import Answer, Notice
from armful.client.reports import Estimate

Study = TypeVar("Study")


class Average(Answer):
    mean: float
    stderr: float


class RegretPoint(Average):
    step: int
    low: float
    high: float


class SimulatedPolicy(Answer):
    policy: dict[str, Any]
    regret: Average
    mean_reward: float
    pulls: list[float]
    simple_regret: float | None
    error_rate: float | None
    verdict_rate: float | None
    wrong_verdict_rate: float | None
    samples: Average | None
    finished_rate: float | None
    curve: list[RegretPoint]


class BoundPoint(Answer):
    step: int
    value: float


class Bound(Answer):
    kind: str
    formula: str
    label: str
    value: float
    curve: list[BoundPoint]


class Simulation(Answer):
    results: list[SimulatedPolicy]
    bounds: dict[str, Bound]
    arms: list[str]
    horizon: int
    runs: int
    environment: dict[str, Any] | None = None
    warnings: list[Notice]


class EvaluatedPolicy(Answer):
    policy: dict[str, Any]
    ips: Estimate | None
    snips: Estimate | None
    dr: Estimate | None
    replay: Estimate | None
    replay_steps: int
    effective_sample_size: float
    warnings: list[Notice]


class Evaluation(Answer):
    results: list[EvaluatedPolicy]
    decisions: int
    measure: str
    logged: Estimate | None


class Job(Answer, Generic[Study]):
    id: str
    state: str
    """`queued`, `running`, `done`, `failed` or `cancelled`."""
    progress: float
    result: Study | None
    error: Notice | None
    created_at: datetime
