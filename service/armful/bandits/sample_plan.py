"""What a comparison sets out to detect."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from armful import limits
from armful.bandits.types import Model, Positive

CONFIDENCE = 0.95
LEAST_EFFECT = 1e-5
"""In standard deviations. A smaller difference needs more than 10¹¹ subjects."""
USUAL_SPREAD = 0.3
"""How much the rates of groups or periods differ, as a share of their mean, until that is known."""

Spread = Annotated[float, Field(ge=0, le=10)]


class SamplePlan(Model):
    """The gain to look for, or the number of subjects to be had."""

    baseline: Positive | None = None
    """The control's expected reward, such as a conversion rate of 0.05."""
    lift: Annotated[float, Field(ge=-1, le=1_000_000)] | None = None
    """The smallest relative change worth finding, such as 0.2 for 20% more."""
    subjects: Annotated[int, Field(ge=20, le=10**12)] | None = None
    """How many subjects there are to be, in all. Give this if you know it better than `lift`."""
    sd: Positive | None = None
    """For amounts: the standard deviation of one subject's reward, zeros included."""
    arms: Annotated[int, Field(ge=2, le=limits.COMPARED_ARMS)] | None = None
    """How many arms there are, the control included. By default 2, or the experiment's."""
    power: Annotated[float, Field(ge=0.5, le=0.999)] = 0.8
    """The chance of naming the winner, if one arm is ahead of all the others by `lift`."""
    confidence: Annotated[float, Field(ge=0.5, le=0.999_999)] = CONFIDENCE
    """A false winner is named in at most 1 − `confidence` of experiments."""
    daily_subjects: Annotated[float, Field(ge=0.001, le=1e12)] | None = None
    """How many new subjects come in a day, to tell the days that are needed."""
    unit_size: Annotated[float, Field(ge=1, le=1e9)] | None = None
    """Where groups or periods share an arm: how many subjects one of them has, on average."""
    unit_spread: Spread | None = None
    """How much their true rates differ, as a share of `baseline`. By default 0.3."""
    size_spread: Spread | None = None
    """The standard deviation of their sizes, as a share of `unit_size`. By default 1."""
    units: Annotated[int, Field(ge=20, le=10**9)] | None = None
    """How many groups or periods there are to be, in place of `subjects`."""

    def in_subjects(self) -> Self:
        """The same plan, with any `units` turned into their subjects."""
        if self.units is None or self.unit_size is None:
            return self
        return self.model_copy(
            update={"subjects": round(self.units * self.unit_size), "units": None}
        )

    @model_validator(mode="after")
    def _has_unit_size(self) -> Self:
        if self.units is not None and self.subjects is not None:
            raise ValueError("give `units` or `subjects`, not both")
        if self.unit_size is None and {self.units, self.unit_spread, self.size_spread} != {None}:
            raise ValueError("add `unit_size`: how many subjects a group or a period has")
        return self

    @model_validator(mode="after")
    def _is_detectable(self) -> Self:
        if (self.subjects or self.units) is None if self.lift is None else self.baseline is None:
            raise ValueError(
                'a plan needs `baseline` and `lift`, as in {"baseline": 0.05, "lift": 0.2}, or '
                "else the number of `subjects`"
            )
        if self.baseline is not None and self.sd is None and self.baseline >= 1:
            raise ValueError(
                "`baseline` must be a rate below 1, such as 0.05 for 5%. For amounts, add `sd`"
            )
        if self.baseline is None or self.lift is None:
            return self
        target = self.baseline * (1 + self.lift)
        if self.sd is None and not 0 < target < 1:
            raise ValueError(
                f"a `lift` of {self.lift:g} would take the rate to {target:g}. It is relative, "
                "so 0.2 takes 0.05 to 0.06"
            )
        spread = self.sd or (self.baseline * (1 - self.baseline)) ** 0.5
        if abs(target - self.baseline) < LEAST_EFFECT * spread:
            raise ValueError("`lift` is too small for any number of subjects to detect")
        return self


def own_confidence(plan: SamplePlan | None) -> float:
    """The confidence of the verdict that an experiment stores and acts on."""
    return plan.confidence if plan else CONFIDENCE
