"""The results of comparisons: arms against the control, the verdict, and the holdout's lift."""

from typing import Literal

from pydantic import AwareDatetime, Field

from armful.bandits.reporting.models import EstimatedGain, Interval, Output

Against = Literal["baseline", "control", "even_split", "mixed"]


class Gain(EstimatedGain):
    """One side less another, such as an arm less the control."""

    relative: float | None = None
    """`value` as a share of the other's mean: 0.2 is 20% more. Null unless that is above 0."""
    relative_interval: Interval | None = None
    """Where that share lies. Null while the other's mean could still be 0."""


class Lift(Gain):
    """The policy less the holdout: in reward × value per decision, or in a metric."""

    policy_mean: float
    """The mean on the policy's side."""
    holdout_mean: float
    """The mean in the holdout."""
    total: float | None = None
    """What the decisions on the policy's side gained in all, such as in money. Null for a mean or a
    ratio."""
    total_interval: Interval | None = None
    """Where `total` lies."""
    against: Against
    """What the holdout got. `mixed` means that only some calls sent a `baseline`."""


class CovariateUse(Output):
    """What a covariate has done for the intervals."""

    field: str
    """Its name in the context."""
    coverage: float | None
    """The share of the served decisions that had a number there. Null with none."""
    variance_reduction: float | None
    """The share of the noise that it removes from the comparisons, which is about the share of
    subjects that it saves. Null until arms have been compared."""


class ArmOutcome(Output):
    """One arm's record on one metric, or in one segment."""

    id: str
    """The arm's id."""
    decisions: int
    """The decisions that this covers."""
    observed: int
    """Those with an outcome that counts."""
    pending: int
    """Those with none whose window is still open."""
    total: float
    """The sum of the outcomes, after a `cap` that was given unless it is `per` another."""
    mean: float | None
    """The outcome per decision so far, or a ratio's `total` over its divisor. Null with no data."""
    interval: Interval | None
    """Where the true mean lies, if it is constant. It allows for outcomes still to come once some
    decisions have settled. To compare arms, read `versus_control` instead."""
    versus_control: Gain | None
    """This arm less the control, over settled decisions. Null until there are some."""


class MetricArm(ArmOutcome):
    """One arm's record on one metric."""

    standing: Literal["better", "worse"] | None
    """Set once the arm is proved to differ from the control, going by the metric's `better`."""


class MetricReport(Output):
    """One metric. The guardrails share one chance of error, and the other metrics another."""

    id: str
    """The metric's name."""
    type: Literal["binary", "real"]
    """Whether its means are rates or amounts."""
    better: Literal["higher", "lower"]
    """Which way is good."""
    guardrail: bool
    """Whether being proved worse on it keeps an arm, or the policy, from being shipped."""
    since: AwareDatetime | None
    """If it was added to a running experiment, only decisions from this time on count."""
    ready_at: AwareDatetime | None
    """While every window is open, the time by which the first decisions will have settled."""
    capped: int | None
    """How many decisions' totals are beyond the cap, given or found. Null if there is none."""
    covariate: CovariateUse | None
    """With a `covariate`, what it has done for the intervals."""
    lift: Lift | None = None
    """The policy less its holdout, over all candidates. Null without a holdout, and until both
    sides have settled outcomes."""
    arms: list[MetricArm]
    """In the order in which they were added."""


class Segment(Output):
    """The decisions whose context had one value of a field."""

    value: str | None
    """The value as text, a range such as "20 to 30", "(other)", or null where it was missing."""
    kind: Literal["value", "range", "other", "missing"]
    """`other` gathers the values that have no segment of their own."""
    low: float | None = None
    """Where a range starts. Null if it has no lower end."""
    high: float | None = None
    """The first number past a range. Null if it has no upper end."""
    decisions: int
    """All its decisions."""
    arms: list[ArmOutcome]
    """The intervals of all segments hold at once."""


class Breakdown(Output):
    """Which decisions a report's segments cover."""

    by: str
    """The context field."""
    metric: str | None
    """The metric that the segments show, or null for the reward."""
    decisions: int
    """How many were read."""
    notes: list[str]
    """What was left out or gathered together, in plain sentences."""
    fields: list[str]
    """Fields of recent contexts that `by` could name. Empty for the viewer key."""


class Lead(Gain):
    """The closest contest, as it stood when the verdict was given: `arm` less `against`."""

    arm: str
    """The leader, or its closest rival if the leader is the control."""
    against: str
    """The other arm."""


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
            "plan_complete",
            "guardrails",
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
    estimate: Lead | None = None
    """With a `plan` that has ended, its final estimate and interval. Later data leave it alone."""
    decided_at: AwareDatetime | None = None
    """When this verdict was first given, and stored."""
    blocked_by: list[str] = Field(default_factory=list)
    """The guardrails on which `arm` is proved worse than the control."""

    @property
    def is_final(self) -> bool:
        return self.state in ("winner", "equivalent") or self.reason == "plan_complete"


class Identified(Output):
    """What an identification policy found. It has one of the two fields."""

    arm: str | None = Field(None, exclude_if=lambda arm: arm is None)
    """The best arm."""
    groups: list[list[str]] | None = Field(None, exclude_if=lambda groups: groups is None)
    """The arms, in groups of equals."""


class PlanProgress(Output):
    """How far a planned experiment has come."""

    subjects: int
    """The most that the plan takes on an even split, or under a policy that learns."""
    enrolled: int
    """The subjects who have been given an arm by chance."""
    settled: int
    """Those whose outcome is final. The verdict rests on them."""
    progress: float
    """From 0 to 1. A clear lead can end the plan at any point."""
    complete: bool
    """Whether the plan has given its verdict."""
    days_left: float | None
    """At most, given `daily_subjects`, until the last subject's window has closed."""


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
    blocked_by: list[str] = Field(default_factory=list)
    """The guardrails on which the policy is proved worse than the holdout. Whatever its `state`,
    it should then not be shipped."""


class Shadow(Output):
    """The decisions made while `holdout` was 1. They teach the policy, and prove no lift."""

    active: bool
    """Whether `holdout` is 1 now."""
    decisions: int
    """How many there were. Each position of a slate is one."""
    agreement: float | None
    """How often the policy would have chosen the baseline itself, or else the control. Null if
    there was neither."""
    recent_agreement: float | None
    """The same for the latest 1,000 of them."""
    summary: str
    """What this shows and what it cannot, in plain sentences."""
