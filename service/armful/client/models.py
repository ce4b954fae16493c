"""What the client's methods return.

Written by `make clients` from the OpenAPI document. Do not edit.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any

from armful.client.base import Answer


class ArmPeriod(Answer):
    """
    One arm in one period.
    """

    id: str
    """
    The arm's id.
    """
    decisions: int
    """
    Its decisions in the period.
    """
    allocation: float
    """
    Its share of the period's decisions.
    """
    rewarded: int
    """
    Those with a reward that counts, whenever it came.
    """
    reward_sum: float
    """
    The sum of those rewards.
    """
    mean: float | None
    """
    `reward_sum` over `decisions`, or over `rewarded` under `ignore`. It does not allow for
    rewards still to come.
    """


class ArmTotals(Answer):
    id: str
    decisions: int
    reward_sum: float


class Average(Answer):
    """
    Over the runs.
    """

    mean: float
    stderr: float
    """
    The standard error of the mean. 0 for a single run.
    """


class Blocks(Answer):
    size: int | None
    """
    A multiple of the number of arms. By default, twice that number.
    """
    strata: list[str]
    """
    Context fields. Each combination of their values has blocks of its own. Default: `[]`.
    """
    first: int | None
    """
    How many subjects blocks allocate before the policy takes over. By default, all.
    """


class BoundPoint(Answer):
    step: int
    value: float


class Breakdown(Answer):
    """
    Which decisions a report's segments cover.
    """

    by: str
    """
    The context field.
    """
    metric: str | None
    """
    The metric that the segments show, or null for the reward.
    """
    decisions: int
    """
    How many were read.
    """
    notes: list[str]
    """
    What was left out or gathered together, in plain sentences.
    """
    fields: list[str]
    """
    Fields of recent contexts that `by` could name. Empty for the viewer key.
    """


class CatalogueItem(Answer):
    """
    One item's record, and what is believed of its demand.
    """

    id: str
    """
    The item's id.
    """
    price: float
    """
    Its list price, as last sent.
    """
    cost: float | None
    """
    Its cost, as last sent.
    """
    offers: int
    """
    Its decisions, imported ones included.
    """
    sales: float
    """
    The units that it has sold.
    """
    profit: float
    """
    Each sale's price less its cost at the time, added up.
    """
    elasticity: float
    """
    With 2, a price 1% higher sells 2% less. With few sales, it comes mostly from other items.
    """
    interval: tuple[float, float]
    """
    Where `elasticity` lies, with a chance of 95% by the model.
    """
    best_price: float | None
    """
    The quote that is expected to earn the most. Null if the limits allow none. `max_step` may
    not have reached it yet.
    """
    best_arm: str | None
    """
    The arm that gives that quote.
    """
    gain: float | None
    """
    How much more `best_price` is expected to earn than `price`, as a share. Null if `price`
    makes no profit.
    """
    unusual: bool
    """
    Whether it responds to price unlike the rest, and so is priced on its own record.
    """


class Change(Answer):
    at: datetime
    by: str | None
    """
    The name of the key that was used.
    """
    before: dict[str, Any]
    """
    The fields that changed, and of `arms` only those that did. Empty for the creation.
    """
    after: dict[str, Any]


class Confirmation(Answer):
    decision_id: str | None = None
    status: str
    """
    `duplicate` if it counted already. A `late` one, after its window, does not count.
    """
    code: str | None = None
    detail: str | None = None


class CovariateUse(Answer):
    """
    What a covariate has done for the intervals.
    """

    field: str
    """
    Its name in the context.
    """
    coverage: float | None
    """
    The share of the served decisions that had a number there. Null with none.
    """
    variance_reduction: float | None
    """
    The share of the noise that it removes from the comparisons, which is about the share of
    subjects that it saves. Null until arms have been compared.
    """


class CurvePoint(Answer):
    """
    The fitted reward at one point of a continuous range.
    """

    point: float
    """
    A point in the range.
    """
    mean: float
    """
    The estimated reward there.
    """
    interval: tuple[float, float] | None
    """
    Where `mean` plausibly lies.
    """


class Delivery(Answer):
    experiment_id: str
    status: str


class Demand(Answer):
    """
    One step of a price ladder.
    """

    arm: str
    """
    The arm's id.
    """
    price: float
    """
    Its price.
    """
    conversion: float
    """
    The estimated share of offers that sell.
    """
    interval: tuple[float, float] | None
    """
    Where `conversion` plausibly lies.
    """
    profit: float
    """
    The expected profit per offer.
    """


class DuelTable(Answer):
    """
    Every pair's record. Rows and columns are in the order of `arms`.
    """

    arms: list[str]
    """
    The arms' ids.
    """
    win_rates: list[list[float | None]]
    """
    How often the row's arm beat the column's. Null if they have not met.
    """
    counts: list[list[int]]
    """
    How many of their duels have a result.
    """
    eliminated: list[str]
    """
    The arms shown not to be the winner.
    """


class Erasure(Answer):
    id: str
    state: str
    decisions: int
    """
    How many have lost their subject and context so far.
    """
    detail: str
    """
    The state in a sentence, with what an erasure cannot reach.
    """
    created_at: datetime


class Estimate(Answer):
    value: float
    """
    For each decision.
    """
    interval: tuple[float, float]


class EventResult(Answer):
    status: str
    """
    `applied` if any experiment took it. `unknown_metric` if none names the metric.
    """
    experiments: list[Delivery] | None = None
    """
    Those that name the metric and have decided for the subject.
    """
    decision_id: str | None = None
    code: str | None = None
    detail: str | None = None


class EventResults(Answer):
    results: list[EventResult]


class FeatureWeight(Answer):
    """
    How much one feature matters.
    """

    feature: str
    """
    The feature's name.
    """
    weight: float
    """
    Its weight in the model. The sign says whether it raises or lowers the reward.
    """


class FieldEffect(Answer):
    """
    What one field did to a candidate's expected reward.
    """

    side: str
    """
    Whether it is in the `context`, or in the candidate's `features`.
    """
    field: str
    """
    Its dotted name.
    """
    effect: float
    """
    The expected reward, less what it would be had this field been left out.
    """


class FieldRole(Answer):
    """
    What one field of the context, or of the candidates' features, does.
    """

    side: str
    """
    Where it is sent.
    """
    field: str
    """
    Its name, dotted if it is nested.
    """
    role: str
    """
    `personalises`: it changes which candidate is best for whom. `predicts`: it only moves the
    reward. `jointly`: it is one of many that act together. `noise`: so far it adds nothing to
    the other fields.
    """
    strength: float
    """
    How far it typically moves the expected reward by itself.
    """


class FileColumn(Answer):
    name: str
    """
    As the file has it.
    """
    role: str
    """
    The log's column that it was read as, or `context`, or `ignored`.
    """
    type: str | None
    """
    For a column of CSV that is a field of the context.
    """
    missing: int
    """
    How many of its cells were taken as no value.
    """
    examples: list[str]
    """
    In a preview, its first cells.
    """


class Forecast(Answer):
    subjects: int
    """
    The most that the test takes, in all its arms.
    """
    expected_subjects: int
    """
    How many it takes on average if the lift is real, since a clear lead ends it early.
    """
    fixed_subjects: int
    """
    For comparison: the size of a classic test, which may be read only once.
    """
    days: int | None
    """
    The days that `subjects` take to come, given `daily_subjects`. Add the reward's window.
    """
    expected_days: int | None
    """
    The same for `expected_subjects`.
    """
    lift: float
    """
    As given, or else the smallest that `subjects` find with this `power`.
    """
    power: float
    """
    As given, or else what `subjects` have for this `lift`.
    """


class Gain(Answer):
    """
    An arm less the control.
    """

    value: float
    """
    The best estimate.
    """
    interval: tuple[float, float] | None
    """
    Safe to read at any time, also when rates drift. Null while there is too little data.
    """
    relative: float | None = None
    """
    `value` as a share of the control's mean: 0.2 is 20% more. Null unless that is above 0.
    """
    relative_interval: tuple[float, float] | None = None
    """
    Where that share lies. Null while the control's mean could still be 0.
    """


class Identified(Answer):
    """
    What an identification policy found. It has one of the two fields.
    """

    arm: str | None = None
    """
    The best arm.
    """
    groups: list[list[str]] | None = None
    """
    The arms, in groups of equals.
    """


class Lead(Answer):
    """
    The closest contest, as it stood when the verdict was given: `arm` less `against`.
    """

    value: float
    """
    The best estimate.
    """
    interval: tuple[float, float] | None
    """
    Safe to read at any time, also when rates drift. Null while there is too little data.
    """
    relative: float | None = None
    """
    `value` as a share of the control's mean: 0.2 is 20% more. Null unless that is above 0.
    """
    relative_interval: tuple[float, float] | None = None
    """
    Where that share lies. Null while the control's mean could still be 0.
    """
    arm: str
    """
    The leader, or its closest rival if the leader is the control.
    """
    against: str
    """
    The other arm.
    """


class Lift(Answer):
    """
    What the policy earned per decision beyond what the holdout earned.
    """

    value: float
    """
    The best estimate.
    """
    interval: tuple[float, float] | None
    """
    Safe to read at any time, also when rates drift. Null while there is too little data.
    """
    policy_mean: float
    """
    Reward × value per decision, on the policy's side.
    """
    holdout_mean: float
    """
    Reward × value per decision, in the holdout.
    """
    relative: float | None
    """
    `value` as a share of `holdout_mean`, if that is positive.
    """
    against: str
    """
    What the holdout got. `mixed` means that only some calls sent a `baseline`.
    """


class LiftVerdict(Answer):
    """
    Whether the policy earns more than the holdout. It is safe to read as often as you like.
    """

    state: str
    """
    Where the policy stands. `equivalent` is within `tolerance` of the holdout.
    """
    summary: str
    """
    The verdict in one plain sentence.
    """
    confidence: float
    """
    The verdict is ever wrong in at most 1 − `confidence` of experiments.
    """
    tolerance: float | None
    """
    A lift smaller than this, in reward × value, counts as none. Null with no data.
    """
    decisions_needed: int | None = None
    """
    Roughly how many more decisions a verdict needs, if the lift holds.
    """


class MetricArm(Answer):
    """
    One arm's record on one metric.
    """

    id: str
    """
    The arm's id.
    """
    decisions: int
    """
    The decisions that this covers.
    """
    observed: int
    """
    Those with an outcome that counts.
    """
    pending: int
    """
    Those with none whose window is still open.
    """
    total: float
    """
    The sum of the outcomes, after any cap.
    """
    mean: float | None
    """
    The outcome per decision so far. Null with no data.
    """
    interval: tuple[float, float] | None
    """
    Where the true mean lies, if it is constant. It allows for outcomes still to come once some
    decisions have settled. To compare arms, read `versus_control` instead.
    """
    versus_control: Gain | None
    """
    This arm less the control, over settled decisions. Null until there are some.
    """
    standing: str | None
    """
    Set once the arm is proved to differ from the control, going by the metric's `better`.
    """


class MetricReport(Answer):
    """
    One metric. The guardrails share one chance of error, and the other metrics another.
    """

    id: str
    """
    The metric's name.
    """
    type: str
    """
    Whether its means are rates or amounts.
    """
    better: str
    """
    Which way is good.
    """
    guardrail: bool
    """
    Whether being proved worse on it keeps an arm from being shipped.
    """
    since: datetime | None
    """
    If it was added to a running experiment, only decisions from this time on count.
    """
    ready_at: datetime | None
    """
    While every window is open, the time by which the first decisions will have settled.
    """
    capped: int | None
    """
    With a `cap`, how many decisions' totals were above it.
    """
    covariate: CovariateUse | None
    """
    With a `covariate`, what it has done for the intervals.
    """
    arms: list[MetricArm]
    """
    In the order in which they were added.
    """


class MetricRules(Answer):
    """
    Another outcome, and how it is counted.
    """

    type: str
    """
    `binary` takes 0, 1, true and false. `real` takes any number. Default: `"binary"`.
    """
    min: float | None
    max: float | None
    window_seconds: float
    """
    How long after a decision a reward counts. Default: `86400`.
    """
    missing: str
    """
    Whether silence means a reward of 0, or that nothing was observed. Default: `"zero"`.
    """
    aggregate: str
    """
    What counts when one decision gets several rewards. Default: `"first"`.
    """
    cap: float | None
    """
    A decision's total above this counts as this. The log keeps the true amount.
    """
    covariate: str | None
    """
    A number in the context, known beforehand, that is used to narrow the intervals.
    """
    better: str
    """
    Default: `"higher"`.
    """
    guardrail: bool
    """
    An arm that is proved worse than the control on this metric is not shipped. Default: `false`.
    """


class Notice(Answer):
    """
    A reason to read a result with care.
    """

    code: str
    detail: str


class Override(Answer):
    experiment_id: str
    arm: str


class Period(Answer):
    """
    The decisions made in one stretch of time.
    """

    start: datetime
    """
    Included.
    """
    end: datetime
    """
    Not included.
    """
    imported: bool
    """
    Whether these are imported rows, which have periods of their own.
    """
    decisions: int
    """
    All decisions in the period.
    """
    arms: list[ArmPeriod]
    """
    Every arm, in the report's order.
    """


class PlanProgress(Answer):
    """
    How far a planned experiment has come.
    """

    subjects: int
    """
    The most that the plan takes on an even split, or under a policy that learns.
    """
    enrolled: int
    """
    The subjects who have been given an arm by chance.
    """
    settled: int
    """
    Those whose outcome is final. The verdict rests on them.
    """
    progress: float
    """
    From 0 to 1. A clear lead can end the plan at any point.
    """
    complete: bool
    """
    Whether the plan has given its verdict.
    """
    days_left: float | None
    """
    At most, given `daily_subjects`, until the last subject's window has closed.
    """


class PolicyInfo(Answer):
    name: str
    summary: str
    parameters: dict[str, Any]
    """
    A JSON Schema.
    """


class Preference(Answer):
    """
    Who prefers what.
    """

    context: str
    """
    Who, such as `device=phone`.
    """
    candidate: str
    """
    A candidate's id, or a kind of candidate, such as `format=video`.
    """
    effect: float
    """
    What the pair adds to an average expected reward. Below zero, it is a dislike.
    """
    since: datetime | None = None
    """
    When this taste began, if it is a change.
    """


class Prior(Answer):
    mean: float
    """
    The reward that you expect.
    """
    weight: float
    """
    How many decisions' worth of evidence that is.
    """


class RegretPoint(Answer):
    """
    Cumulative regret so far. Nine runs in ten lie between `low` and `high`.
    """

    mean: float
    stderr: float
    """
    The standard error of the mean. 0 for a single run.
    """
    step: int
    low: float
    high: float


class RewardEvent(Answer):
    reward: float
    status: str
    time: datetime
    reason: str | None
    """
    Why the outcome was amended.
    """


class RewardResult(Answer):
    decision_id: str | None = None
    status: str
    """
    A `late` reward is logged but not learned from.
    """
    reward: float | None = None
    """
    The value that now counts, or null if none does.
    """
    code: str | None = None
    detail: str | None = None


class RewardResults(Answer):
    results: list[RewardResult]


class RewardRules(Answer):
    """
    What a decision earns, and how it is counted.
    """

    type: str
    """
    `binary` takes 0, 1, true and false. `real` takes any number. Default: `"binary"`.
    """
    min: float | None
    max: float | None
    window_seconds: float
    """
    How long after a decision a reward counts. Default: `86400`.
    """
    missing: str
    """
    Whether silence means a reward of 0, or that nothing was observed. Default: `"zero"`.
    """
    aggregate: str
    """
    What counts when one decision gets several rewards. Default: `"first"`.
    """
    cap: float | None
    """
    A decision's total above this counts as this. The log keeps the true amount.
    """
    covariate: str | None
    """
    A number in the context, known beforehand, that is used to narrow the intervals.
    """
    metric: str | None
    """
    The name of the events that are this experiment's reward.
    """


class SamplePlan(Answer):
    """
    The gain to look for, or the number of subjects to be had.
    """

    baseline: float | None
    """
    The control's expected reward, such as a conversion rate of 0.05.
    """
    lift: float | None
    """
    The smallest relative change worth finding, such as 0.2 for 20% more.
    """
    subjects: int | None
    """
    How many subjects there are to be, in all. Give this if you know it better than `lift`.
    """
    sd: float | None
    """
    For amounts: the standard deviation of one subject's reward, zeros included.
    """
    arms: int | None
    """
    How many arms there are, the control included. By default 2, or the experiment's.
    """
    power: float
    """
    The chance of naming the winner, if one arm is ahead of all the others by `lift`. Default: `0.8`.
    """
    confidence: float
    """
    A false winner is named in at most 1 − `confidence` of experiments. Default: `0.95`.
    """
    daily_subjects: float | None
    """
    How many new subjects come in a day, to tell the days that are needed.
    """


class ServedCandidate(Answer):
    """
    The record of one id. Voided and unconfirmed decisions are left out.
    """

    id: str
    """
    The candidate's id.
    """
    is_arm: bool
    """
    Whether it is among the experiment's arms.
    """
    decisions: int
    """
    How often it was served.
    """
    reward_sum: float
    """
    The sum of the rewards that count.
    """
    mean: float | None
    """
    The reward per decision, as at the top of a slate. Only an arm's allows for rewards still
    to come. Null with no data.
    """


class Shadow(Answer):
    """
    The decisions made while `holdout` was 1. They teach the policy, and prove no lift.
    """

    active: bool
    """
    Whether `holdout` is 1 now.
    """
    decisions: int
    """
    How many there were. Each position of a slate is one.
    """
    agreement: float | None
    """
    How often the policy would have chosen the baseline itself, or else the control. Null if
    there was neither.
    """
    recent_agreement: float | None
    """
    The same for the latest 1,000 of them.
    """
    summary: str
    """
    What this shows and what it cannot, in plain sentences.
    """


class Sharing(Answer):
    experiment_id: str
    status: str
    """
    `kept` if `subject` already had a decision of their own.
    """


class Step(Answer):
    """
    One arm of a catalogue.
    """

    arm: str
    """
    The arm's id.
    """
    factor: float
    """
    What it multiplies an item's price by.
    """
    best_for: int
    """
    How many items are expected to earn the most at it, within the limits.
    """


class Traffic(Answer):
    """
    Decisions and their rewards. Voided decisions are left out.
    """

    decisions: int
    """
    How many decisions were made or imported.
    """
    rewarded: int
    """
    Decisions with a reward that counts.
    """
    pending: int
    """
    Decisions with no reward whose window is still open.
    """
    reward_sum: float
    """
    The sum of the rewards that count.
    """
    mean: float | None
    """
    The reward per decision, allowing for rewards still to come. Null with no data.
    """


class Verdict(Answer):
    """
    Whether there is a winner. It is safe to read at any time, and as often as you like.
    """

    state: str
    """
    `collecting` may change with more data. `inconclusive` will not: see `reason`.
    """
    arm: str | None = None
    """
    The winner, or under `equivalent` an arm that is safe to ship.
    """
    summary: str
    """
    The verdict in one plain sentence.
    """
    reason: str | None = None
    """
    What stands in the way of a verdict, if it is more than a need for traffic.
    """
    leader: str | None = None
    """
    The arm that is ahead so far, which may be luck.
    """
    confidence: float | None = None
    """
    A false winner is named in at most 1 − `confidence` of experiments.
    """
    tolerance: float | None = None
    """
    Arms closer than this, in reward × value, count as equivalent.
    """
    decisions_needed: int | None = None
    """
    Roughly how many more decisions a verdict needs, if the leads and the allocation hold.
    """
    ready_at: datetime | None = None
    """
    Under `window_open`, the time by which the first decisions will have settled.
    """
    estimate: Lead | None = None
    """
    With a `plan` that has ended, its final estimate and interval. Later data leave it alone.
    """
    decided_at: datetime | None = None
    """
    When this verdict was first given, and stored.
    """
    blocked_by: list[str]
    """
    The guardrails on which `arm` is proved worse than the control.
    """


class VerdictSteps(Answer):
    """
    The decisions until a winner was named, or a plan ended without one.
    """

    median: int | None
    """
    Half of the runs had their verdict by then. Null if so many never did.
    """
    p80: int | None
    """
    The same for four runs in five.
    """


class WebhookMessage(Answer):
    id: str
    """
    The `webhook-id` header of every attempt.
    """
    type: str
    text: str
    created_at: datetime
    state: str
    attempts: int
    error: str | None
    """
    Why the last attempt failed.
    """


class AliasResult(Answer):
    experiments: list[Sharing]
    """
    Those in which `previous` has a decision.
    """


class Arm(Answer):
    id: str
    active: bool
    """
    A retired arm is not served. It keeps its history and its rewards in flight. Default: `true`.
    """
    payload: Any
    """
    Any JSON, returned with each decision for this arm.
    """
    features: dict[str, Any] | list[float] | None
    """
    What `auto` or a `shared` model knows the arm by: any JSON object, or a vector.
    """
    value: float
    """
    Multiplies the expected reward when arms are compared. With a price, `price - cost`. Default: `1.0`.
    """
    price: float | None
    cost: float | None
    factor: float | None
    """
    In place of `price`: multiplies the price of the `item` that each call sends.
    """
    prior: Prior | None


class ArmOutcome(Answer):
    """
    One arm's record on one metric, or in one segment.
    """

    id: str
    """
    The arm's id.
    """
    decisions: int
    """
    The decisions that this covers.
    """
    observed: int
    """
    Those with an outcome that counts.
    """
    pending: int
    """
    Those with none whose window is still open.
    """
    total: float
    """
    The sum of the outcomes, after any cap.
    """
    mean: float | None
    """
    The outcome per decision so far. Null with no data.
    """
    interval: tuple[float, float] | None
    """
    Where the true mean lies, if it is constant. It allows for outcomes still to come once some
    decisions have settled. To compare arms, read `versus_control` instead.
    """
    versus_control: Gain | None
    """
    This arm less the control, over settled decisions. Null until there are some.
    """


class ArmReport(Answer):
    """
    One arm's record.
    """

    decisions: int
    """
    How many decisions were made or imported.
    """
    rewarded: int
    """
    Decisions with a reward that counts.
    """
    pending: int
    """
    Decisions with no reward whose window is still open.
    """
    reward_sum: float
    """
    The sum of the rewards that count.
    """
    mean: float | None
    """
    The reward per decision, allowing for rewards still to come. Null with no data.
    """
    id: str
    """
    The arm's id.
    """
    active: bool
    """
    False once the arm is retired.
    """
    interval: tuple[float, float] | None
    """
    Where the true mean lies, if it is constant. Null while there is too little data. To
    compare arms, read the verdict instead.
    """
    probability_best: float | None
    """
    The posterior chance of the highest reward × value among the active arms. It is a guide,
    not a stopping rule. Null for duels and clustering.
    """
    allocation: float
    """
    The share of traffic that the arm gets now. If that depends on the call, its share of the
    latest decisions.
    """
    versus_control: Gain | None = None
    """
    This arm less the control, if there is one and the two have been compared.
    """


class Bound(Answer):
    """
    A reference line for cumulative regret.
    """

    kind: str
    """
    An `order` shows how regret grows, without its constants: it limits nothing.
    """
    formula: str
    label: str
    """
    What the line is, and what it is not.
    """
    value: float
    """
    At the horizon.
    """
    curve: list[BoundPoint]


class Catalogue(Answer):
    """
    The items of a catalogue together. `GET /experiments/{id}/items` has each one.
    """

    items: int
    """
    How many have been offered or imported.
    """
    offers: int
    """
    Their decisions.
    """
    sales: float
    """
    The units that they have sold.
    """
    profit: float
    """
    Each sale's price less its cost at the time, added up.
    """
    elasticity: float | None
    """
    That of a typical item: with 2, a price 1% higher sells 2% less. Null with no sales.
    """
    interval: tuple[float, float] | None
    """
    Where `elasticity` plausibly lies.
    """
    spread: float | None
    """
    How far an item's elasticity usually is from what its features suggest.
    """
    unusual: int
    """
    How many items respond to price unlike the rest.
    """
    gain: float | None
    """
    How much more the items would earn at their best prices than at their list prices, as a
    share. It is the model's estimate; `lift` is a measurement.
    """
    steps: list[Step]
    """
    The active arms, from the lowest factor up.
    """
    forgotten: int
    """
    How many records of an item at a price were dropped to keep within the size limit. The
    other figures leave them out.
    """


class ConfirmResults(Answer):
    results: list[Confirmation]


class EvaluatedPolicy(Answer):
    """
    An estimate is null where the log cannot give it, and `warnings` says why.

    For a policy that learns, `ips`, `snips` and `dr` tell what it would have earned at each row
    had it been taught the log up to that row. `replay` tells what it would have earned from
    scratch, by its own choices, over `replay_steps` decisions.
    """

    policy: dict[str, Any]
    ips: Estimate | None = None
    """
    Outcomes weighted by the policy's chance over the logged one. Unbiased, and noisy.
    """
    snips: Estimate | None = None
    """
    The same, divided by the sum of the weights. Steadier.
    """
    dr: Estimate | None = None
    """
    A linear model's prediction, corrected by its weighted errors. Gains from context.
    """
    replay: Estimate | None = None
    """
    The mean outcome of the rows that the policy would have chosen itself. For a policy that
    learns, the interval also allows for the luck of one run.
    """
    replay_steps: int = 0
    effective_sample_size: float = 0.0
    """
    How many decisions of the policy's own would say as much as this log.
    """
    warnings: list[Notice]


class Evaluation(Answer):
    results: list[EvaluatedPolicy]
    """
    One for each policy, in order.
    """
    decisions: int
    """
    How many rows were used.
    """
    measure: str
    """
    What is estimated, for each decision. The latter if any arm's or call's `value` is not 1.
    """
    logged: Estimate | None
    """
    What the log's own policy earned.
    """


class Experiment(Answer):
    id: str
    description: str | None
    arms: list[Arm]
    """
    Required, unless the policy is `auto`, `continuous` or a `shared` model.
    """
    policy: dict[str, Any]
    reward: RewardRules
    sticky: bool
    """
    A subject gets the same decision again, and counts once.
    """
    sticky_seconds: float | None
    """
    For how long. By default, for ever.
    """
    control: str | None
    """
    The baseline arm.
    """
    holdout: float
    """
    The share of traffic kept on the call's `baseline`, the control or an even split, to measure
    lift. With 1, the policy only watches and learns.
    """
    holdout_by: str
    """
    By `subject`, each stays on one side, and lowering `holdout` only moves people out of it.
    """
    pinned_arm: str | None
    """
    Serve only this arm: to pause, or to ship the winner.
    """
    tolerance: float | None
    """
    Arms closer than this, in reward × value, are `equivalent`.
    """
    position_weights: list[float] | None
    """
    How often each position of a slate is seen, such as [1, 0.5, 0.2]. By default, learned.
    """
    metrics: dict[str, MetricRules]
    """
    Other outcomes to compare the arms on, by the name of their events.
    """
    plan: SamplePlan | None
    """
    The gain to look for. The verdict then comes sooner, and always ends.
    """
    traffic: float
    """
    The share of subjects enrolled. The rest get the control, and count nowhere.
    """
    overrides: dict[str, str]
    """
    Subjects who get a given arm, and count nowhere.
    """
    blocks: Blocks | None
    """
    Allocate by permuted blocks, which keep the arms' sizes level.
    """
    locked: bool
    """
    Refuse changes of design, `candidates` and deletion. It cannot be undone.
    """
    webhook: str | None
    """
    A URL that is told of a verdict, a guardrail and a warning.
    """
    archived: bool
    """
    Hidden from the list. It goes on serving.
    """
    created_at: datetime
    pruned_before: datetime | None
    """
    Retention has removed decisions from before this time. The report still counts them.
    """


class ExplainedCandidate(Answer):
    """
    How the policy sees one candidate on this call.
    """

    id: str
    """
    The candidate's id.
    """
    expected_reward: float | None
    """
    As at the top of a slate, with nothing added for exploring. Null with no estimate.
    """
    value: float
    """
    What a reward is worth. Candidates are compared by `expected_reward` × `value`.
    """
    chance: float
    """
    Its chance of being drawn, or of the top position, with the holdout and any pin.
    """
    policy_chance: float
    """
    The same if nobody were held out.
    """
    fields: list[FieldEffect] | None
    """
    Those that weighed most, strongest first. Null if they were not worked out.
    """


class Explanation(Answer):
    """
    Each candidate's expected reward, value and chance, and the fields that weighed most.
    """

    candidates: list[ExplainedCandidate]
    """
    The policy's favourite first.
    """
    notes: list[str]
    """
    Why anything is null or left out.
    """


class FeatureWeights(Answer):
    """
    The features that matter most to one model.
    """

    arm: str | None
    """
    The arm that the model is for, or null if all arms share it.
    """
    weights: list[FeatureWeight]
    """
    The weightiest first.
    """
    fields: list[FieldRole] | None = None
    """
    Under `auto`, every field that it reads, the strongest first.
    """
    preferences: list[Preference] | None = None
    """
    Under `auto`, the clearest tastes, the strongest first.
    """
    decisions: int | None = None
    """
    Under `auto`, how many of the latest decisions the model was fitted on.
    """


class History(Answer):
    """
    Allocation and reward over time.
    """

    experiment_id: str
    """
    The experiment's id.
    """
    periods: list[Period]
    """
    Imported periods and then served ones, each oldest first. Empty ones are left out.
    """


class Imported(Answer):
    format: str | None = None
    columns: list[FileColumn]
    arms: list[ArmTotals]
    """
    The 100 with the most decisions.
    """
    notes: list[Notice]
    """
    What was taken as missing, or left out.
    """
    warnings: list[Notice]
    """
    Signs that the file does not mean what it was read as.
    """
    imported: int
    """
    How many decisions were added. In a preview, how many would be.
    """
    roles: list[str] | None = None
    """
    In a preview, what a column can be read as.
    """
    error: Notice | None = None
    """
    In a preview, why the file would be refused.
    """


class Segment(Answer):
    """
    The decisions whose context had one value of a field.
    """

    value: str | None
    """
    The value as text, a range such as "20 to 30", "(other)", or null where it was missing.
    """
    kind: str
    """
    `other` gathers the values that have no segment of their own.
    """
    low: float | None = None
    """
    Where a range starts. Null if it has no lower end.
    """
    high: float | None = None
    """
    The first number past a range. Null if it has no upper end.
    """
    decisions: int
    """
    All its decisions.
    """
    arms: list[ArmOutcome]
    """
    The intervals of all segments hold at once.
    """


class SimulatedPolicy(Answer):
    policy: dict[str, Any]
    regret: Average
    """
    What the choices were expected to lose, in all, against the best ones.
    """
    mean_reward: float
    """
    Reward × value, for each decision.
    """
    pulls: list[float]
    """
    How often a run played each of `arms`, or each point of a policy with its own range.
    """
    simple_regret: float | None
    """
    How far the arm picked at the end is behind the best. Null if no one arm is best.
    """
    error_rate: float | None
    """
    How often the final answer was wrong. An unfinished search gives its best guess.
    """
    verdict_rate: float | None
    """
    How often the report ever declared a winner. Null where it has no verdict.
    """
    wrong_verdict_rate: float | None
    """
    How often the first winner declared was not a best arm.
    """
    verdict_steps: VerdictSteps | None
    """
    Null where the report has no verdict.
    """
    samples: Average | None
    """
    The decisions that an identification policy took. An unfinished run counts them all.
    """
    finished_rate: float | None
    """
    How often an identification policy stopped within the horizon.
    """
    curve: list[RegretPoint]


class Simulation(Answer):
    results: list[SimulatedPolicy]
    """
    One for each policy, in order.
    """
    bounds: dict[str, Bound]
    """
    Those of `minimax`, `lai_robbins`, `explore_then_commit` and `linear` that apply.
    """
    arms: list[str]
    horizon: int
    runs: int
    environment: dict[str, Any] | None = None
    """
    What was fitted, if the simulation is of an experiment.
    """
    warnings: list[Notice]


class Webhook(Answer):
    url: str | None
    secret: str
    """
    For a Standard Webhooks library to check each message with.
    """
    messages: list[WebhookMessage]
    """
    The latest 20, newest first.
    """


class Decision(Answer):
    decision_id: str
    """
    Send it back with the reward.
    """
    experiment_id: str
    arm: str
    probability: float | None
    """
    Null if it was imported without one.
    """
    value: float | None = None
    """
    What the arm was worth on this call.
    """
    payload: Any
    expires_at: datetime
    """
    A reward after this is `late`.
    """
    enrolled: bool = True
    """
    False for those whom `traffic` or `overrides` leave out. They count nowhere.
    """
    position: int | None = None
    """
    In a slate, from 1.
    """
    price: float | None = None
    point: float | None = None
    """
    The number that `continuous` chose.
    """
    opponent: str | None = None
    """
    In a duel. A reward of 1 means that `arm` won.
    """
    feature: int | None = None
    """
    The entry that `cluster_entries` wants measured.
    """
    stands_in_for: str | None = None
    """
    The sticky subject's own decision, which cannot be shown now. Rewards count under it.
    """
    explanation: Explanation | None = None
    """
    With `explain`.
    """
    fallback: bool | None = None
    """
    The service gave no answer, so this is the caller's own `fallback`.
    """


class Decisions(Answer):
    decisions: list[Decision]


class LoggedDecision(Decision):
    created_at: datetime
    subject: str | None
    context: dict[str, Any] | list[float] | None
    erased: bool
    """
    Its subject was erased, so it has lost its `subject` and `context`. It still counts.
    """
    features: dict[str, Any] | list[float] | None
    """
    Those of the arm, under a shared model.
    """
    candidates: list[str] | None
    """
    The eligible arms, if the call named up to 100.
    """
    candidate_values: list[float | None] | None
    """
    The `value` that the call gave each of them, if it gave any.
    """
    candidate_features: list[dict[str, Any] | list[float] | None] | None
    """
    The `features` that the call gave each of them, unless they were too large to keep.
    """
    baseline: str | None
    """
    What the caller's own logic would have shown.
    """
    item: dict[str, Any] | None
    """
    What was priced, as it was sent.
    """
    block: int | None
    """
    Under `blocks`, the number of its block within its stratum.
    """
    holdout: bool
    holdout_share: float | None
    """
    The experiment's `holdout` at the time.
    """
    agreement: float | None
    """
    The policy's own chance of showing what the holdout gets.
    """
    deferred: bool
    confirmed: bool
    """
    False while a deferred decision has been neither confirmed nor rewarded.
    """
    imported: bool
    void: bool
    void_reason: str | None
    reward: float | None
    """
    The value that counts, before any `cap`, or null if none does.
    """
    metrics: dict[str, float] | None
    """
    The total of each metric that has had an event.
    """
    observation: list[float] | None
    reward_events: list[RewardEvent]


class Report(Answer):
    """
    Everything that an experiment has shown so far.
    """

    experiment_id: str
    """
    The experiment's id.
    """
    decisions: int
    """
    All decisions, voided ones aside.
    """
    arms: list[ArmReport]
    """
    In the order in which they were added.
    """
    unlisted: Traffic | None = None
    """
    Under a shared model, the candidates that are not among the experiment's arms.
    """
    verdict: Verdict
    """
    Whether there is a winner.
    """
    lift: Lift | None
    """
    Null without a holdout, and until both sides have settled outcomes.
    """
    lift_verdict: LiftVerdict | None
    """
    The result of a personalised experiment. Null without a holdout.
    """
    answer: Identified | None
    """
    An identification policy's result, once it has one.
    """
    warnings: list[Notice]
    """
    Signs of a mistake in how the experiment is used.
    """
    plan: PlanProgress | None = None
    """
    With a `plan`, how far the experiment has come.
    """
    metrics: list[MetricReport]
    """
    Each of the experiment's `metrics`.
    """
    segments: list[Segment] | None = None
    """
    With `by`, the arms within each value of that context field.
    """
    breakdown: Breakdown | None = None
    """
    With `by`, which decisions the `segments` cover.
    """
    capped: int | None = None
    """
    With `reward.cap`, how many decisions' totals were above it.
    """
    covariate: CovariateUse | None = None
    """
    With `reward.covariate`, what it has done for the intervals.
    """
    shadow: Shadow | None = None
    """
    How often the policy would have agreed with the baseline, while everyone was held out.
    """
    position_weights: list[float] | None = None
    """
    How often each position of a slate is seen, as a share of the first. Null with no slates.
    """
    demand: list[Demand] | None = None
    """
    Under `pricing`, the fitted demand at each price.
    """
    catalogue: Catalogue | None = None
    """
    Where arms have a `factor`, the items together.
    """
    curve: list[CurvePoint] | None = None
    """
    Under `continuous`, the fitted reward along the range.
    """
    best_point: float | None = None
    """
    Under `continuous`, the point with the highest fitted reward.
    """
    features: list[FeatureWeights] | None = None
    """
    Under a contextual policy, the features that matter.
    """
    duels: DuelTable | None = None
    """
    Under `condorcet`, who has beaten whom.
    """
    groups: list[list[str]] | None = None
    """
    Under clustering, the groups so far. Arms that are not yet placed are left out.
    """


class Slate(Answer):
    decisions: list[Decision]
    explanation: Explanation | None = None
    """
    With `explain`.
    """


class SubjectPage(Answer):
    items: list[LoggedDecision]
    next_cursor: str | None
    """
    Pass it as `cursor` for the next page. Null on the last.
    """
    subject: str
    aliases: list[str]
    """
    Their other names, whose decisions are listed too.
    """
    overrides: list[Override]
