"""What policies have found: demand, curves, duels, features, and the reasons for one decision."""

from typing import Literal

from pydantic import AwareDatetime

from armful.bandits.reporting.models import Interval, Output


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


class Step(Output):
    """One arm of a catalogue."""

    arm: str
    """The arm's id."""
    factor: float
    """What it multiplies an item's price by."""
    best_for: int
    """How many items are expected to earn the most at it, within the limits."""


class Catalogue(Output):
    """The items of a catalogue together. `GET /experiments/{id}/items` has each one."""

    items: int
    """How many have been offered or imported."""
    offers: int
    """Their decisions."""
    sales: float
    """The units that they have sold."""
    profit: float
    """Each sale's price less its cost at the time, added up."""
    elasticity: float | None
    """That of a typical item: with 2, a price 1% higher sells 2% less. Null with no sales."""
    interval: Interval | None
    """Where `elasticity` plausibly lies."""
    spread: float | None
    """How far an item's elasticity usually is from what its features suggest."""
    unusual: int
    """How many items respond to price unlike the rest."""
    gain: float | None
    """How much more the items would earn at their best prices than at their list prices, as a
    share. It is the model's estimate; `lift` is a measurement."""
    gain_interval: Interval | None = None
    """Where `gain` lies, with a chance of 95% by the model."""
    steps: list[Step]
    """The active arms, from the lowest factor up."""
    forgotten: int
    """How many records of an item at a price were dropped to keep within the size limit. The
    other figures leave them out."""


class CatalogueItem(Output):
    """One item's record, and what is believed of its demand."""

    id: str
    """The item's id."""
    price: float
    """Its list price, as last sent."""
    cost: float | None
    """Its cost, as last sent."""
    offers: int
    """Its decisions, imported ones included."""
    sales: float
    """The units that it has sold."""
    profit: float
    """Each sale's price less its cost at the time, added up."""
    elasticity: float
    """With 2, a price 1% higher sells 2% less. With few sales, it comes mostly from other items."""
    interval: Interval
    """Where `elasticity` lies, with a chance of 95% by the model."""
    best_price: float | None
    """The quote that is expected to earn the most. Null if the limits allow none. `max_step` may
    not have reached it yet."""
    best_arm: str | None
    """The arm that gives that quote."""
    gain: float | None
    """How much more `best_price` is expected to earn than `price`, as a share. Null if `price`
    makes no profit."""
    unusual: bool
    """Whether it responds to price unlike the rest, and so is priced on its own record."""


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
    role: Literal["personalises", "predicts", "jointly", "noise", "undecided"]
    """`personalises`: it changes which candidate is best for whom. `predicts`: it only moves the
    reward. `jointly`: it is one of many that act together. `noise`: it adds nothing to the other
    fields. `undecided`: there have been too few rewards to tell."""
    strength: float
    """How far it typically moves the expected reward by itself."""


class Preference(Output):
    """Who prefers what."""

    context: str
    """Who, such as `device=phone`."""
    candidate: str
    """A candidate's id, or a kind of candidate, such as `format=video`."""
    effect: float
    """What the pair adds to the expected reward, on average. Below zero, it is a dislike."""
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
    """Under `auto`, how many decisions the model has learned from."""


class FieldEffect(Output):
    """What one field did to a candidate's expected reward."""

    side: Literal["context", "candidate"]
    """Whether it is in the `context`, or in the candidate's `features`."""
    field: str
    """Its dotted name."""
    effect: float
    """The expected reward, less what it would be had this field been left out."""


class ExplainedCandidate(Output):
    """How the policy sees one candidate on this call."""

    id: str
    """The candidate's id."""
    expected_reward: float | None
    """As at the top of a slate, with nothing added for exploring. Null with no estimate."""
    value: float
    """What a reward is worth. Candidates are compared by `expected_reward` × `value`."""
    chance: float
    """Its chance of being drawn, or of the top position, with the holdout and any pin."""
    policy_chance: float
    """The same if nobody were held out."""
    fields: list[FieldEffect] | None
    """Those that weighed most, strongest first. Null if they were not worked out."""


class Explanation(Output):
    """Each candidate's expected reward, value and chance, and the fields that weighed most."""

    candidates: list[ExplainedCandidate]
    """The policy's favourite first."""
    notes: list[str]
    """Why anything is null or left out."""
