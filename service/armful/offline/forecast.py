"""What to expect of a plan, before the experiment exists."""

from math import ceil
from typing import Annotated, Literal

from pydantic import Field

from armful import limits
from armful.bandits.calendar import DAY
from armful.bandits.comparison import planning
from armful.bandits.planned import check_subjects
from armful.bandits.sample_plan import SamplePlan
from armful.errors import Invalid
from armful.offline.results import Result


class PlanRequest(SamplePlan):
    """Give `baseline`, with the `lift` to find or the `subjects` to be had, or with both."""

    policy: Literal["ab_test", "uniform"] = "ab_test"
    """`uniform` is any even split, such as permuted blocks. It ends 4% sooner."""
    window_seconds: Annotated[float, Field(ge=0, le=limits.DURATION_SECONDS)] = 0
    """How long the last subject's reward may take, which adds to the days."""


class Forecast(Result):
    subjects: int
    """The most that the test takes, in all its arms."""
    units: int | None
    """The groups or periods that they make up, given `unit_size`."""
    expected_subjects: int
    """How many it takes on average if the lift is real, since a clear lead ends it early."""
    fixed_subjects: int
    """For comparison: the size of a classic test, which may be read only once."""
    days: int | None
    """The days that `subjects` take to come, given `daily_subjects`, and `window_seconds`."""
    expected_days: int | None
    """The same for `expected_subjects`."""
    lift: float
    """As given, or else the smallest that `subjects` find with this `power`."""
    power: float
    """As given, or else what `subjects` have for this `lift`."""


def forecast(request: PlanRequest) -> Forecast:
    request = request.in_subjects()
    arms, lean = request.arms or 2, planning.LEAN if request.policy == "ab_test" else 1.0
    check_subjects(request, arms)
    if request.baseline is None:
        raise Invalid("`baseline` is needed to tell what so many `subjects` can find.")
    lift, power = request.lift, request.power
    if lift is None:
        lift = planning.detectable_lift(request, arms, lean)
    elif request.subjects is not None:
        power = planning.power_of(request, arms, lean)
    if lift is None:
        raise Invalid(
            f"{request.subjects:,} subjects are too few to find any gain on a `baseline` of "
            f"{request.baseline:g}. For a fall, give a negative `lift`."
        )
    plan = request.model_copy(update={"lift": lift})
    most = planning.most_subjects(plan, arms, lean)
    expected, daily = planning.expected_subjects(plan, arms, lean), request.daily_subjects

    def days(subjects: int) -> int | None:
        return None if daily is None else ceil(subjects / daily + request.window_seconds / DAY)

    return Forecast(
        subjects=most,
        units=request.unit_size and round(most / request.unit_size),
        expected_subjects=expected,
        fixed_subjects=planning.fixed_subjects(plan, arms),
        days=days(most),
        expected_days=days(expected),
        lift=lift,
        power=power,
    )
