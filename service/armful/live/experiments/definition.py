"""An experiment as its owner describes it."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, StrictBool, model_validator

from armful import limits
from armful.bandits.calendar import Timezone
from armful.bandits.policies.registry import AnyPolicy
from armful.bandits.policies.thompson import Thompson
from armful.bandits.sample_plan import SamplePlan
from armful.bandits.types import Label, Model, Share
from armful.live.experiments.arms import AnyArm
from armful.live.experiments.fields import (
    Delay,
    Description,
    ExperimentId,
    Number,
    Overrides,
    PositionWeights,
    Seconds,
    Webhook,
)
from armful.live.experiments.rules import Blocks, MetricRules, RewardRules


class CommonSettings(Model):
    """Those that an edit sends in the same form as a creation."""

    description: Description | None = None
    policy: AnyPolicy = Thompson()
    """If it is changed later, the new one starts from all that the log holds."""
    sticky: StrictBool = False
    """A subject gets the same decision again, and counts once. If left out, it is true under
    `ab_test`, `pricing`, `blocks` and `"assign_by": "group"`."""
    sticky_seconds: Seconds | None = None
    """For how long. By default, for ever."""
    control: Label | None = None
    """The baseline arm."""
    holdout: Share = 0.0
    """The share of traffic kept on the call's `baseline`, the control or an even split, to measure
    lift. With 1, the policy only watches and learns."""
    holdout_by: Literal["decision", "subject"] = "decision"
    """By `subject`, each stays on one side, and lowering `holdout` only moves people out of it."""
    pinned_arm: Label | None = None
    """Serve only this arm: to pause, or to ship the winner."""
    tolerance: Annotated[Number, Field(ge=0)] | None = None
    """Arms closer than this, in reward × value, are `equivalent`."""
    position_weights: PositionWeights | None = None
    """How often each position of a slate is seen, such as [1, 0.5, 0.2]. By default, learned."""
    plan: SamplePlan | None = None
    """The gain to look for. The verdict then comes sooner, and always ends."""
    traffic: Share = 1.0
    """The share of subjects enrolled. The rest get the control, and count nowhere."""
    assign_by: Literal["subject", "group"] = "subject"
    """By `group`, everyone in a group gets one arm, and each call must name its `group`."""
    period_seconds: Seconds | None = None
    """Calls share one arm for this long: those of the whole site, of a `group`, or for an item."""
    timezone: Timezone = "UTC"
    """Periods follow its clocks. Days start at midnight, and weeks on Monday."""
    washout_seconds: Delay = 0
    """Decisions this soon after a period's start are served, and compared nowhere."""
    layer: Label | None = None
    """Experiments that name the same layer never enrol the same subject."""
    blocks: Blocks | None = None
    """Allocate by permuted blocks, which keep the arms' sizes level."""
    locked: StrictBool = False
    """Refuse changes of design, `candidates` and deletion. It cannot be undone."""
    webhook: Webhook | None = None
    """A URL that is told of a verdict, a guardrail and a warning."""
    archived: StrictBool = False
    """Hidden from the list. It goes on serving."""


class _Identity(Model):
    id: ExperimentId
    arms: Annotated[list[AnyArm], Field(max_length=limits.ARMS)] = Field(default_factory=list)
    """Required, unless the policy is `auto`, `continuous` or a `shared` model."""


class Definition(CommonSettings, _Identity):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"id": "banner", "arms": ["red", "green", "blue"]}]}
    )

    reward: RewardRules = RewardRules()
    metrics: Annotated[dict[Label, MetricRules], Field(max_length=limits.METRICS)] = Field(
        default_factory=dict
    )
    """Other outcomes to compare the arms on, by the name of their events."""
    overrides: Overrides = Field(default_factory=dict)
    """Subjects who get a given arm, and count nowhere."""

    def lists_prices(self) -> bool:
        """Whether it is a catalogue in which each item has one price in a period."""
        return bool(self.period_seconds and any(arm.factor for arm in self.arms))

    @model_validator(mode="after")
    def _fill_in_what_is_implied(self) -> Self:
        if self.sticky_seconds and not self.sticky:
            if "sticky" in self.model_fields_set:
                raise ValueError('`sticky_seconds` needs `"sticky": true`')
            vars(self)["sticky"] = True
        for cause, applies in (("the policy", self.policy.compares), ("`blocks`", self.blocks)):
            if applies and not self.sticky:
                if "sticky" in self.model_fields_set:
                    raise ValueError(f'{cause} allocates subjects, so it needs `"sticky": true`')
                vars(self)["sticky"] = True
        if self.policy.compares and self.control is None and self.arms:
            vars(self)["control"] = self.arms[0].id
        if not self.policy.serves_users:
            # A duel or a measurement that never comes back says nothing.
            implied = {"missing": "ignore"} | ({"type": "real"} if self.policy.row_length else {})
            given = self.reward.model_dump(exclude_unset=True)
            vars(self)["reward"] = RewardRules.model_validate(implied | given)
        return self

    @model_validator(mode="after")
    def _arms_fit(self) -> Self:
        if self.policy.points is not None and self.arms:
            raise ValueError(
                f"the policy `{self.policy.name}` makes its own arms; leave `arms` out"
            )
        if not self.arms and self.policy.points is None and not self.policy.scores_features:
            raise ValueError('`arms` must list at least one arm, as in ["red", "blue"]')
        counts = Counter(arm.id for arm in self.arms)
        if repeated := [id for id, count in counts.items() if count > 1]:
            raise ValueError(f"`arms` lists {repeated[0]!r} more than once")
        for field, id in (("control", self.control), ("pinned_arm", self.pinned_arm)):
            if id is not None and id not in counts and self.policy.points is None:
                raise ValueError(f"`{field}` is {id!r}, which is not one of `arms`")
        for arm in self.arms:
            if arm.id == self.pinned_arm and not arm.active:
                raise ValueError(f"{arm.id!r} cannot be both pinned and retired")
            if arm.prior and self.reward.type == "binary" and not 0 <= arm.prior.mean <= 1:
                raise ValueError(f"the prior mean of {arm.id!r} must be a rate from 0 to 1")
        if len({arm.factor is None for arm in self.arms}) > 1:
            raise ValueError("either every arm has a `factor`, or none does")
        return self
