"""How outcomes are counted, and how a trial allocates."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from armful import limits
from armful.bandits.types import Label, Model
from armful.live.experiments.fields import Delay, Number, Seconds


class _Counting(Model):
    type: Literal["binary", "real"] = "binary"
    """`binary` takes 0, 1, true and false. `real` takes any number."""
    min: Number | None = None
    max: Number | None = None
    missing: Literal["zero", "ignore"] = "zero"
    """Whether silence means a reward of 0, or that nothing was observed."""
    aggregate: Literal["first", "last", "max", "sum", "mean"] = "first"
    """What counts when one decision gets several rewards. If left out, amounts add up where they
    come as events or the experiment is sticky, and otherwise the first counts. `mean` is the
    average over all subjects' events, such as an order's value or a request's latency."""
    after_seconds: Delay = 0
    """The window opens this long after the decision, as for a return on day 7."""
    covariate: Label | None = None
    """A number in the context, known beforehand, that is used to narrow the intervals."""


class _OfTheReward(Model):
    metric: Label | None = None
    """The name of the events that are this experiment's reward."""


class _OfAMetric(Model):
    better: Literal["higher", "lower"] = "higher"
    guardrail: StrictBool = False
    """An arm that is proved worse than the control on this metric is not shipped. A policy that is
    proved worse than its holdout gives way to the baseline."""
    per: Label | None = None
    """Another metric's name. The result is this metric's total over that one's."""
    attribution: Literal["latest", "last_reward"] = "latest"
    """Where an event by subject goes: to their latest call, or to their latest decision that was
    rewarded, such as the ad that they clicked."""


class OutcomePatch(_Counting):
    window_seconds: Seconds | None = None
    """How long after a decision an outcome counts. Null leaves that to armful."""
    cap: Number | Literal["auto"] | None = None
    """Null lifts the cap, and `auto` leaves it to armful."""


class RewardPatch(_OfTheReward, OutcomePatch):
    """Fields left out stay as they are."""


class MetricPatch(_OfAMetric, OutcomePatch):
    """Fields left out stay as they are."""


class OutcomeRules(_Counting):
    cap: Number | None = None
    """A decision's total beyond this, on either side of zero, counts as this. If left out, an
    amount that dwarfs all others is held back until such amounts recur. Null counts all in full."""
    window_seconds: Seconds = 86_400
    """How long after a decision an outcome counts. If left out, the reward's starts at a day and
    grows when rewards come later, and a metric's is the reward's."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.aggregate == "mean" and "type" not in self.model_fields_set:
            vars(self)["type"] = "real"
        if self.aggregate == "mean" and self.missing == "ignore":
            raise ValueError("a mean is over events, so silence never counts; leave `missing` out")
        if self.type == "binary" and (self.min not in (None, 0) or self.max not in (None, 1)):
            raise ValueError('`min` and `max` need `"type": "real"`')
        if self.type == "binary" and self.aggregate == "sum":
            raise ValueError('a sum is not binary; use `"type": "real"`, or `"aggregate": "max"`')
        if self.type == "binary" and self.cap is not None:
            raise ValueError('`cap` needs `"type": "real"`')
        if self.cap is not None and self.cap <= (self.min or 0):
            raise ValueError("`cap` must be above `min`, or above 0 if there is none")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("`min` must be below `max`")
        return self


class RewardRules(_OfTheReward, OutcomeRules):
    """What a decision earns, and how it is counted."""


class MetricRules(_OfAMetric, OutcomeRules):
    """Another outcome, and how it is counted."""


class Blocks(Model):
    size: Annotated[StrictInt, Field(ge=2, le=limits.BLOCK_SIZE)] | None = None
    """A multiple of the number of arms. By default, twice that number."""
    strata: Annotated[list[Label], Field(max_length=limits.STRATA_FIELDS)] = []  # noqa: RUF012
    """Context fields. Each combination of their values has blocks of its own."""
    first: Annotated[StrictInt, Field(ge=1, le=10**9)] | None = None
    """How many subjects blocks allocate before the policy takes over. By default, all."""
