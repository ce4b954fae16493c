"""The report and the history, as the API sends them."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

Interval = Annotated[list[float], Field(min_length=2, max_length=2)]


class Output(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class Estimate(Output):
    """A difference in reward × value per decision."""

    value: float
    """The best estimate."""
    interval: Interval | None
    """Safe to read at any time, also when rates drift. Null while there is too little data."""


class Traffic(Output):
    """Decisions and their rewards. Voided decisions are left out."""

    decisions: int
    """How many decisions were made or imported."""
    rewarded: int
    """Decisions with a reward that counts."""
    pending: int
    """Decisions with no reward whose window is still open."""
    reward_sum: float
    """The sum of the rewards that count."""
    mean: float | None
    """The reward per decision, allowing for rewards still to come. Null with no data."""


class ArmReport(Traffic):
    """One arm's record."""

    id: str
    """The arm's id."""
    active: bool
    """False once the arm is retired."""
    interval: Interval | None
    """Where the true mean lies, if it is constant. Null while there is too little data. To
    compare arms, read the verdict instead."""
    probability_best: float | None
    """The posterior chance of the highest reward × value among the active arms. It is a guide,
    not a stopping rule. Null for duels and clustering."""
    allocation: float
    """The share of traffic that the arm gets now. If that depends on the call, its share of the
    latest decisions."""
    versus_control: Estimate | None = None
    """This arm less the control, if there is one and the two have been compared."""


class Verdict(Output):
    """Whether there is a winner. It is safe to read at any time, and as often as you like."""

    state: Literal["collecting", "winner", "equivalent", "inconclusive"]
    """`collecting` may change with more data. `inconclusive` will not: see `reason`."""
    arm: str | None = None
    """The winner, or under `equivalent` an arm that is safe to ship."""
    summary: str
    """The verdict in one plain sentence."""
    reason: (
        Literal[
            "no_data",
            "window_open",
            "no_overlap",
            "too_few_arms",
            "too_many_arms",
            "contextual",
            "budget_spent",
            "contradiction",
        ]
        | None
    ) = None
    """What stands in the way of a verdict, if it is more than a need for traffic."""
    leader: str | None = None
    """The arm that is ahead so far, which may be luck."""
    confidence: float | None = None
    """A false winner is named in at most 1 − `confidence` of experiments."""
    tolerance: float | None = None
    """Arms closer than this, in reward × value, count as equivalent."""
    decisions_needed: int | None = None
    """Roughly how many more decisions a verdict needs, if the leads and the allocation hold."""
    ready_at: AwareDatetime | None = None
    """Under `window_open`, the time by which the first decisions will have settled."""


class Lift(Estimate):
    """What the policy earned per decision beyond what the holdout earned."""

    policy_mean: float
    """Reward × value per decision, on the policy's side."""
    holdout_mean: float
    """Reward × value per decision, in the holdout."""
    relative: float | None
    """`value` as a share of `holdout_mean`, if that is positive."""


class LiftVerdict(Output):
    """Whether the policy earns more than the holdout. It is safe to read as often as you like."""

    state: Literal["collecting", "ahead", "behind", "equivalent"]
    """Where the policy stands. `equivalent` is within `tolerance` of the holdout."""
    summary: str
    """The verdict in one plain sentence."""
    confidence: float
    """The verdict is ever wrong in at most 1 − `confidence` of experiments."""
    tolerance: float | None
    """A lift smaller than this, in reward × value, counts as none. Null with no data."""
    decisions_needed: int | None = None
    """Roughly how many more decisions a verdict needs, if the lift holds."""


class Identified(Output):
    """What an identification policy found. It has one of the two fields."""

    arm: str | None = Field(None, exclude_if=lambda arm: arm is None)
    """The best arm."""
    groups: list[list[str]] | None = Field(None, exclude_if=lambda groups: groups is None)
    """The arms, in groups of equals."""


class Caution(Output):
    """A sign that the experiment is not being used as intended."""

    code: Literal[
        "no_rewards",
        "rewards_stopped",
        "late_rewards",
        "only_successes",
        "context_ignored",
        "features_dropped",
        "sigma_too_low",
        "values_ignored",
        "no_subject",
        "subjects_moved",
        "holdout_paused",
        "policy_disagrees",
        "clock_skew",
        "relearning",
    ]
    """Stable, for programs."""
    detail: str
    """What was seen, and what to do about it."""


class Demand(Output):
    """One step of a price ladder."""

    arm: str
    """The arm's id."""
    price: float
    """Its price."""
    conversion: float
    """The estimated share of offers that sell."""
    interval: Interval | None
    """Where `conversion` plausibly lies."""
    profit: float
    """The expected profit per offer."""


class CurvePoint(Output):
    """The fitted reward at one point of a continuous range."""

    point: float
    """A point in the range."""
    mean: float
    """The estimated reward there."""
    interval: Interval | None
    """Where `mean` plausibly lies."""


class FeatureWeight(Output):
    """How much one feature matters."""

    feature: str
    """The feature's name."""
    weight: float
    """Its weight in the model. The sign says whether it raises or lowers the reward."""


class FieldRole(Output):
    """What one field of the context, or of the candidates' features, does."""

    side: Literal["context", "candidate"]
    """Where it is sent."""
    field: str
    """Its name, dotted if it is nested."""
    role: Literal["personalises", "predicts", "jointly", "noise"]
    """`personalises`: it changes which candidate is best for whom. `predicts`: it only moves the
    reward. `jointly`: it is one of many that act together. `noise`: so far it adds nothing to
    the other fields."""
    strength: float
    """How far it typically moves the expected reward by itself."""


class Preference(Output):
    """Who prefers what."""

    context: str
    """Who, such as `device=phone`."""
    candidate: str
    """A candidate's id, or a kind of candidate, such as `format=video`."""
    effect: float
    """What the pair adds to an average expected reward. Below zero, it is a dislike."""
    since: AwareDatetime | None = None
    """When this taste began, if it is a change."""


class Features(Output):
    """The features that matter most to one model."""

    arm: str | None
    """The arm that the model is for, or null if all arms share it."""
    weights: list[FeatureWeight]
    """The weightiest first."""
    fields: list[FieldRole] | None = None
    """Under `auto`, every field that it reads, the strongest first."""
    preferences: list[Preference] | None = None
    """Under `auto`, the clearest tastes, the strongest first."""
    decisions: int | None = None
    """Under `auto`, how many of the latest decisions the model was fitted on."""


class DuelTable(Output):
    """Every pair's record. Rows and columns are in the order of `arms`."""

    arms: list[str]
    """The arms' ids."""
    win_rates: list[list[float | None]]
    """How often the row's arm beat the column's. Null if they have not met."""
    counts: list[list[int]]
    """How many of their duels have a result."""
    eliminated: list[str]
    """The arms shown not to be the winner."""


class Report(Output):
    """Everything that an experiment has shown so far."""

    experiment_id: str
    """The experiment's id."""
    decisions: int
    """All decisions, voided ones aside."""
    arms: list[ArmReport]
    """In the order in which they were added."""
    unlisted: Traffic | None = None
    """Under a shared model, the candidates that are not among the experiment's arms."""
    verdict: Verdict
    """Whether there is a winner."""
    lift: Lift | None
    """Null without a holdout, and until both sides have settled outcomes."""
    lift_verdict: LiftVerdict | None
    """The result of a personalised experiment. Null without a holdout."""
    answer: Identified | None
    """An identification policy's result, once it has one."""
    warnings: list[Caution]
    """Signs of a mistake in how the experiment is used."""

    demand: list[Demand] | None = None
    """Under `pricing`, the fitted demand at each price."""
    curve: list[CurvePoint] | None = None
    """Under `continuous`, the fitted reward along the range."""
    best_point: float | None = None
    """Under `continuous`, the point with the highest fitted reward."""
    features: list[Features] | None = None
    """Under a contextual policy, the features that matter."""
    duels: DuelTable | None = None
    """Under `condorcet`, who has beaten whom."""
    groups: list[list[str]] | None = None
    """Under clustering, the groups so far. Arms that are not yet placed are left out."""


class ArmPeriod(Output):
    """One arm in one period."""

    id: str
    """The arm's id."""
    decisions: int
    """Its decisions in the period."""
    allocation: float
    """Its share of the period's decisions."""
    rewarded: int
    """Those with a reward that counts, whenever it came."""
    reward_sum: float
    """The sum of those rewards."""
    mean: float | None
    """`reward_sum` over `decisions`, or over `rewarded` under `ignore`. It does not allow for
    rewards still to come."""


class Period(Output):
    """The decisions made in one stretch of time."""

    start: AwareDatetime
    """Included."""
    end: AwareDatetime
    """Not included."""
    imported: bool
    """Whether these are imported rows, which have periods of their own."""
    decisions: int
    """All decisions in the period."""
    arms: list[ArmPeriod]
    """Every arm, in the report's order."""


class History(Output):
    """Allocation and reward over time."""

    experiment_id: str
    """The experiment's id."""
    periods: list[Period]
    """Imported periods and then served ones, each oldest first. Empty ones are left out."""
