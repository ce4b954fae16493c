"""The report and the history, as the client returns them. `/docs` explains each field."""

from datetime import datetime

from armful.client.answers import Answer, Notice

Interval = tuple[float, float]


class Estimate(Answer):
    value: float
    interval: Interval | None


class Traffic(Answer):
    decisions: int
    rewarded: int
    pending: int
    reward_sum: float
    mean: float | None


class ArmReport(Traffic):
    id: str
    active: bool
    interval: Interval | None
    probability_best: float | None
    allocation: float
    versus_control: Estimate | None = None


class Verdict(Answer):
    state: str
    """`collecting`, `winner`, `equivalent` or `inconclusive`."""
    summary: str
    arm: str | None = None
    reason: str | None = None
    leader: str | None = None
    confidence: float | None = None
    tolerance: float | None = None
    decisions_needed: int | None = None
    ready_at: datetime | None = None


class Lift(Estimate):
    policy_mean: float
    holdout_mean: float
    relative: float | None


class LiftVerdict(Answer):
    state: str
    """`collecting`, `ahead`, `behind` or `equivalent`."""
    summary: str
    confidence: float
    tolerance: float | None = None
    decisions_needed: int | None = None


class Identified(Answer):
    arm: str | None = None
    groups: list[list[str]] | None = None


class Demand(Answer):
    arm: str
    price: float
    conversion: float
    interval: Interval | None
    profit: float


class CurvePoint(Answer):
    point: float
    mean: float
    interval: Interval | None


class FeatureWeight(Answer):
    feature: str
    weight: float


class FieldRole(Answer):
    side: str
    field: str
    role: str
    strength: float


class Preference(Answer):
    context: str
    candidate: str
    effect: float
    since: datetime | None = None


class FeatureWeights(Answer):
    arm: str | None
    weights: list[FeatureWeight]
    fields: list[FieldRole] | None = None
    preferences: list[Preference] | None = None
    decisions: int | None = None


class DuelTable(Answer):
    arms: list[str]
    win_rates: list[list[float | None]]
    counts: list[list[int]]
    eliminated: list[str]


class Report(Answer):
    experiment_id: str
    decisions: int
    arms: list[ArmReport]
    verdict: Verdict
    lift: Lift | None
    answer: Identified | None
    warnings: list[Notice]
    lift_verdict: LiftVerdict | None = None
    unlisted: Traffic | None = None
    demand: list[Demand] | None = None
    curve: list[CurvePoint] | None = None
    best_point: float | None = None
    features: list[FeatureWeights] | None = None
    duels: DuelTable | None = None
    groups: list[list[str]] | None = None

    @property
    def summary(self) -> str:
        """The result in a sentence: on the lift if the experiment is personalised, else on arms."""
        if self.lift_verdict and self.verdict.reason == "contextual":
            return self.lift_verdict.summary
        return self.verdict.summary


class ArmPeriod(Answer):
    id: str
    decisions: int
    allocation: float
    rewarded: int
    reward_sum: float
    mean: float | None


class Period(Answer):
    start: datetime
    end: datetime
    imported: bool
    decisions: int
    arms: list[ArmPeriod]


class History(Answer):
    experiment_id: str
    periods: list[Period]
