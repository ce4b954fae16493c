"""What the client's methods return.

Written by `make clients` from the OpenAPI document, which explains it all.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any

from armful.client.base import Answer


class ArmPeriod(Answer):
    id: str
    decisions: int
    allocation: float
    rewarded: int
    reward_sum: float
    mean: float | None


class ArmTotals(Answer):
    id: str
    decisions: int
    reward_sum: float


class Average(Answer):
    mean: float
    stderr: float


class Blocks(Answer):
    size: int | None
    strata: list[str]
    first: int | None


class BoundPoint(Answer):
    step: int
    value: float


class Breakdown(Answer):
    by: str
    metric: str | None
    decisions: int
    notes: list[str]
    fields: list[str]


class Budget(Answer):
    amount: float
    period_seconds: float
    timezone: str
    charge: str
    id: str
    period_start: datetime
    period_end: datetime
    spent: float
    remaining: float
    pending: float
    pace: float


class CatalogueItem(Answer):
    id: str
    price: float
    cost: float | None
    offers: int
    sales: float
    profit: float
    elasticity: float
    interval: tuple[float, float]
    best_price: float | None
    best_arm: str | None
    gain: float | None
    unusual: bool


class Change(Answer):
    at: datetime
    by: str | None
    before: dict[str, Any]
    after: dict[str, Any]


class Confirmation(Answer):
    decision_id: str | None = None
    status: str
    code: str | None = None
    detail: str | None = None


class CovariateUse(Answer):
    field: str
    coverage: float | None
    variance_reduction: float | None


class CurvePoint(Answer):
    point: float
    mean: float
    interval: tuple[float, float] | None


class Delivery(Answer):
    experiment_id: str
    status: str


class Demand(Answer):
    arm: str
    price: float
    conversion: float
    interval: tuple[float, float] | None
    profit: float


class DuelTable(Answer):
    arms: list[str]
    win_rates: list[list[float | None]]
    counts: list[list[int]]
    eliminated: list[str]


class Erasure(Answer):
    id: str
    state: str
    decisions: int
    detail: str
    created_at: datetime


class Estimate(Answer):
    value: float
    interval: tuple[float, float]


class EventResult(Answer):
    status: str
    experiments: list[Delivery] | None = None
    decision_id: str | None = None
    code: str | None = None
    detail: str | None = None


class EventResults(Answer):
    results: list[EventResult]


class FeatureWeight(Answer):
    feature: str
    weight: float


class FieldEffect(Answer):
    side: str
    field: str
    effect: float


class FieldRole(Answer):
    side: str
    field: str
    role: str
    strength: float


class FileColumn(Answer):
    name: str
    role: str
    type: str | None
    missing: int
    examples: list[str]


class Forecast(Answer):
    subjects: int
    units: int | None
    expected_subjects: int
    fixed_subjects: int
    days: int | None
    expected_days: int | None
    lift: float
    power: float


class Gain(Answer):
    value: float
    interval: tuple[float, float] | None
    relative: float | None = None
    relative_interval: tuple[float, float] | None = None


class Identified(Answer):
    arm: str | None = None
    groups: list[list[str]] | None = None


class Lead(Answer):
    value: float
    interval: tuple[float, float] | None
    relative: float | None = None
    relative_interval: tuple[float, float] | None = None
    arm: str
    against: str


class Lift(Answer):
    value: float
    interval: tuple[float, float] | None
    relative: float | None = None
    relative_interval: tuple[float, float] | None = None
    policy_mean: float
    holdout_mean: float
    total: float | None = None
    total_interval: tuple[float, float] | None = None
    against: str


class LiftVerdict(Answer):
    state: str
    summary: str
    confidence: float
    tolerance: float | None
    decisions_needed: int | None = None
    blocked_by: list[str]


class MetricArm(Answer):
    id: str
    decisions: int
    observed: int
    pending: int
    total: float
    mean: float | None
    interval: tuple[float, float] | None
    versus_control: Gain | None
    standing: str | None


class MetricReport(Answer):
    id: str
    type: str
    better: str
    guardrail: bool
    since: datetime | None
    ready_at: datetime | None
    capped: int | None
    covariate: CovariateUse | None
    lift: Lift | None = None
    arms: list[MetricArm]


class MetricRules(Answer):
    type: str
    min: float | None
    max: float | None
    missing: str
    aggregate: str
    after_seconds: float
    covariate: str | None
    cap: float | None
    window_seconds: float
    better: str
    guardrail: bool
    per: str | None
    attribution: str


class Notice(Answer):
    code: str
    detail: str


class Override(Answer):
    experiment_id: str
    arm: str


class Period(Answer):
    start: datetime
    end: datetime
    imported: bool
    decisions: int
    arms: list[ArmPeriod]


class PlanProgress(Answer):
    subjects: int
    enrolled: int
    settled: int
    progress: float
    complete: bool
    days_left: float | None


class PolicyNeeds(Answer):
    arms: str
    feedback: str
    amounts: str
    sticky: str


class Preference(Answer):
    context: str
    candidate: str
    effect: float
    since: datetime | None = None


class Prior(Answer):
    mean: float
    weight: float


class RegretPoint(Answer):
    mean: float
    stderr: float
    step: int
    low: float
    high: float


class RewardEvent(Answer):
    reward: float
    status: str
    time: datetime
    at: datetime | None = None
    reason: str | None


class RewardResult(Answer):
    decision_id: str | None = None
    status: str
    reward: float | None = None
    code: str | None = None
    detail: str | None = None


class RewardResults(Answer):
    results: list[RewardResult]


class RewardRules(Answer):
    type: str
    min: float | None
    max: float | None
    missing: str
    aggregate: str
    after_seconds: float
    covariate: str | None
    cap: float | None
    window_seconds: float
    metric: str | None


class SamplePlan(Answer):
    baseline: float | None
    lift: float | None
    subjects: int | None
    sd: float | None
    arms: int | None
    power: float
    confidence: float
    daily_subjects: float | None
    unit_size: float | None
    unit_spread: float | None
    size_spread: float | None
    units: int | None


class ServedCandidate(Answer):
    id: str
    is_arm: bool
    decisions: int
    reward_sum: float
    mean: float | None


class Shadow(Answer):
    active: bool
    decisions: int
    agreement: float | None
    recent_agreement: float | None
    summary: str


class SharedArms(Answer):
    groups: int | None = None
    period_steps: int | None = None
    unit_spread: float | None = None
    size_spread: float | None = None


class Sharing(Answer):
    experiment_id: str
    status: str


class Step(Answer):
    arm: str
    factor: float
    best_for: int


class Traffic(Answer):
    decisions: int
    rewarded: int
    pending: int
    reward_sum: float
    mean: float | None


class Verdict(Answer):
    state: str
    arm: str | None = None
    summary: str
    reason: str | None = None
    leader: str | None = None
    confidence: float | None = None
    tolerance: float | None = None
    decisions_needed: int | None = None
    ready_at: datetime | None = None
    estimate: Lead | None = None
    decided_at: datetime | None = None
    blocked_by: list[str]


class VerdictSteps(Answer):
    median: int | None
    p80: int | None


class WebhookMessage(Answer):
    id: str
    type: str
    text: str
    created_at: datetime
    state: str
    attempts: int
    error: str | None


class AliasResult(Answer):
    experiments: list[Sharing]


class Arm(Answer):
    id: str
    active: bool
    payload: Any
    features: dict[str, Any] | list[float] | None
    value: float
    price: float | None
    cost: float | None
    factor: float | None
    prior: Prior | None
    budget: str | None


class ArmOutcome(Answer):
    id: str
    decisions: int
    observed: int
    pending: int
    total: float
    mean: float | None
    interval: tuple[float, float] | None
    versus_control: Gain | None


class ArmReport(Answer):
    decisions: int
    rewarded: int
    pending: int
    reward_sum: float
    mean: float | None
    id: str
    active: bool
    interval: tuple[float, float] | None
    probability_best: float | None
    allocation: float
    versus_control: Gain | None = None


class Bound(Answer):
    kind: str
    formula: str
    label: str
    value: float
    curve: list[BoundPoint]


class Catalogue(Answer):
    items: int
    offers: int
    sales: float
    profit: float
    elasticity: float | None
    interval: tuple[float, float] | None
    spread: float | None
    unusual: int
    gain: float | None
    gain_interval: tuple[float, float] | None = None
    steps: list[Step]
    forgotten: int


class ConfirmResults(Answer):
    results: list[Confirmation]


class EvaluatedPolicy(Answer):
    policy: dict[str, Any]
    ips: Estimate | None = None
    snips: Estimate | None = None
    dr: Estimate | None = None
    replay: Estimate | None = None
    replay_steps: int = 0
    effective_sample_size: float = 0.0
    warnings: list[Notice]


class Evaluation(Answer):
    results: list[EvaluatedPolicy]
    decisions: int
    measure: str
    logged: Estimate | None


class Experiment(Answer):
    id: str
    arms: list[Arm]
    description: str | None
    policy: dict[str, Any]
    sticky: bool
    sticky_seconds: float | None
    control: str | None
    holdout: float
    holdout_by: str
    pinned_arm: str | None
    tolerance: float | None
    position_weights: list[float] | None
    plan: SamplePlan | None
    traffic: float
    assign_by: str
    period_seconds: float | None
    timezone: str
    washout_seconds: float
    layer: str | None
    blocks: Blocks | None
    locked: bool
    webhook: str | None
    archived: bool
    reward: RewardRules
    metrics: dict[str, MetricRules]
    overrides: dict[str, str]
    created_at: datetime
    pruned_before: datetime | None
    defaulted: list[str]
    etag: str | None
    unenrolled_arm: str | None


class ExplainedCandidate(Answer):
    id: str
    expected_reward: float | None
    value: float
    chance: float
    policy_chance: float
    fields: list[FieldEffect] | None


class Explanation(Answer):
    candidates: list[ExplainedCandidate]
    notes: list[str]


class FeatureWeights(Answer):
    arm: str | None
    weights: list[FeatureWeight]
    fields: list[FieldRole] | None = None
    preferences: list[Preference] | None = None
    decisions: int | None = None


class History(Answer):
    experiment_id: str
    periods: list[Period]


class Imported(Answer):
    format: str | None = None
    columns: list[FileColumn]
    arms: list[ArmTotals]
    notes: list[Notice]
    warnings: list[Notice]
    imported: int
    import_id: str | None = None
    roles: list[str] | None = None
    error: Notice | None = None


class PolicyInfo(Answer):
    name: str
    summary: str
    parameters: dict[str, Any]
    needs: PolicyNeeds | None = None


class Segment(Answer):
    value: str | None
    kind: str
    low: float | None = None
    high: float | None = None
    decisions: int
    arms: list[ArmOutcome]


class SimulatedPolicy(Answer):
    policy: dict[str, Any]
    regret: Average
    mean_reward: float
    pulls: list[float]
    simple_regret: float | None
    error_rate: float | None
    verdict_rate: float | None
    wrong_verdict_rate: float | None
    verdict_steps: VerdictSteps | None
    samples: Average | None
    finished_rate: float | None
    curve: list[RegretPoint]


class Simulation(Answer):
    results: list[SimulatedPolicy]
    bounds: dict[str, Bound]
    arms: list[str]
    horizon: int
    runs: int
    environment: dict[str, Any] | None = None
    sharing: SharedArms | None = None
    warnings: list[Notice]


class Webhook(Answer):
    url: str | None
    secret: str
    messages: list[WebhookMessage]


class Decision(Answer):
    decision_id: str
    experiment_id: str
    arm: str
    probability: float | None
    value: float | None = None
    payload: Any
    expires_at: datetime
    valid_until: datetime | None = None
    enrolled: bool = True
    warning: str | None = None
    held_out: bool = False
    position: int | None = None
    price: float | None = None
    point: float | None = None
    opponent: str | None = None
    feature: int | None = None
    stands_in_for: str | None = None
    explanation: Explanation | None = None
    fallback: bool = False


class Decisions(Answer):
    decisions: list[Decision]


class LoggedDecision(Decision):
    created_at: datetime
    subject: str | None
    group: str | None = None
    washout: bool = False
    context: dict[str, Any] | list[float] | None
    erased: bool
    features: dict[str, Any] | list[float] | None
    candidates: list[str] | None
    candidate_values: list[float | None] | None
    candidate_features: list[dict[str, Any] | list[float] | None] | None
    baseline: str | None
    budget: str | None
    item: dict[str, Any] | None
    block: int | None
    holdout: bool
    holdout_share: float | None
    agreement: float | None
    deferred: bool
    confirmed: bool
    imported: bool
    repeat: int
    void: bool
    void_reason: str | None
    reward: float | None
    metrics: dict[str, float] | None
    observation: list[float] | None
    reward_events: list[RewardEvent]


class Report(Answer):
    experiment_id: str
    decisions: int
    units: int | None = None
    scale: str = "rate"
    arms: list[ArmReport]
    unlisted: Traffic | None = None
    verdict: Verdict
    lift: Lift | None
    lift_verdict: LiftVerdict | None
    answer: Identified | None
    warnings: list[Notice]
    plan: PlanProgress | None = None
    metrics: list[MetricReport]
    segments: list[Segment] | None = None
    breakdown: Breakdown | None = None
    moved: int = 0
    capped: int | None = None
    covariate: CovariateUse | None = None
    shadow: Shadow | None = None
    position_weights: list[float] | None = None
    demand: list[Demand] | None = None
    catalogue: Catalogue | None = None
    curve: list[CurvePoint] | None = None
    best_point: float | None = None
    features: list[FeatureWeights] | None = None
    duels: DuelTable | None = None
    groups: list[list[str]] | None = None


class Slate(Answer):
    decisions: list[Decision]
    explanation: Explanation | None = None


class Slates(Answer):
    slates: list[Slate]


class SubjectPage(Answer):
    items: list[LoggedDecision]
    next_cursor: str | None
    subject: str
    aliases: list[str]
    overrides: list[Override]
