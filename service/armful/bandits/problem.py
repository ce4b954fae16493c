"""An experiment as the maths sees it, whether it is live or simulated."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from armful import limits
from armful.bandits.calendar import Calendar
from armful.bandits.sample_plan import SamplePlan
from armful.bandits.types import Array, Caching, RawFeatures


@dataclass(frozen=True)
class Arm:
    id: str
    active: bool = True
    value: float = 1.0
    """Multiplies the expected reward when arms are compared."""
    position: float | None = None
    """Where the arm lies on a line: its price, or its point in a range."""
    prior_mean: float = 0.0
    prior_weight: float = 0.0
    features: RawFeatures = field(default=None, compare=False)
    factor: float | None = None
    """Multiplies an item's price, in a catalogue."""
    cost: float = 0.0
    first_value: float | None = None
    """If `value` has changed since the arm's first reward, what it was then."""


@dataclass(frozen=True)
class Metric:
    """An outcome besides the reward. Its settings mean what those of `Problem` do."""

    id: str
    number: int
    """Never given to another metric of the experiment, so it can name stored evidence."""
    since: float | None = None
    """If it was added later, decisions from before this time do not count."""
    binary: bool = True
    low: float | None = None
    high: float | None = None
    window: float = 0.0
    after: float = 0.0
    silence_is_zero: bool = True
    first_is_final: bool = True
    is_mean: bool = False
    per: str | None = None
    """The metric by whose total this one's is divided."""
    cap: float | None = None
    auto_cap: bool = False
    covariate: str | None = None
    higher_is_better: bool = True
    guardrail: bool = False
    breached: tuple[int, ...] = ()
    """The slots of the arms that have been proved worse than the control on this guardrail."""

    @property
    def is_ratio(self) -> bool:
        return self.is_mean or self.per is not None


class Decided(NamedTuple):
    """A verdict that has been given."""

    slot: int | None
    """The arm to ship, or None if a plan ended without one."""
    is_recounted: bool = False
    """Whether the reward's window has grown since, and the verdict is yet to be proved in it."""


@dataclass(frozen=True)
class Problem(Caching):
    arms: tuple[Arm, ...]
    """Only ever appended to, so an arm's index, its *slot*, never changes."""
    runs: int = 1
    clock: Literal["seconds", "steps"] = "seconds"

    binary: bool = True
    low: float | None = None
    high: float | None = None
    window: float = 0.0
    """How long a reward may take. With 0, every outcome comes with its decision."""
    after: float = 0.0
    """How long after a decision the window opens."""
    silence_is_zero: bool = True
    first_is_final: bool = True
    """Whether a decision is settled by its first reward, before its window closes."""
    is_mean: bool = False
    """Whether the outcome is the total of all decisions over their number of events."""
    cap: float | None = None
    """A reward beyond this, on either side of zero, counts as this."""
    auto_cap: bool = False
    """Whether a cap is found from the data, for the reward and for the calls' values."""
    covariate: str | None = None
    """The context field that helps to predict the reward."""
    metrics: tuple[Metric, ...] = ()
    plan: SamplePlan | None = None
    decided: Decided | None = None
    compared_since: float = -np.inf
    """If the order of the arms has changed, the time from which they are compared."""
    position_weights: tuple[float, ...] | None = None
    """How often each position of a slate is seen. None if that is to be learned."""

    priced: bool = False
    sticky: bool = False
    control: int | None = None
    holdout: float = 0.0
    holdout_by_subject: bool = False
    first_holdout: float | None = None
    """If `holdout` was changed, its first value: that of the decisions that logged none."""
    traffic: float = 1.0
    """The share of subjects that is enrolled."""
    by_group: bool = False
    """Whether everyone in a group gets one arm."""
    calendar: Calendar | None = None
    """The periods, if calls share an arm for each."""
    washout: float = 0.0
    """How long after a period's start its decisions begin to be compared."""
    strata: tuple[str, ...] | None = None
    """The context fields within which permuted blocks are kept. None without blocks."""
    in_blocks: float = 0
    """How many subjects blocks allocate before the policy takes over."""
    pinned: int | None = None
    unlisted: int | None = None
    """The slot that collects the candidates that are not arms. It is no arm itself."""
    has_log: bool = False
    """Whether the decisions are stored, so that a model can be fitted from there."""

    @property
    def size(self) -> int:
        """The number of slots."""
        return len(self.arms)

    @property
    def arm_count(self) -> int:
        return self.size - (self.unlisted is not None)

    @property
    def shares_arms(self) -> bool:
        """Whether arms are drawn for groups or periods, so that decisions are not independent."""
        return self.by_group or self.calendar is not None

    @property
    def comparable(self) -> bool:
        """Whether there are few enough arms to log every arm's chance, as a verdict needs."""
        return self.arm_count <= limits.COMPARED_ARMS

    @property
    def has_had_holdout(self) -> bool:
        """Whether any share is held out, or once was."""
        return self.holdout > 0 or self.first_holdout is not None

    @property
    def covariates(self) -> list[str]:
        """The context fields that help to predict the reward or any metric, in order."""
        fields = {self.covariate, *(metric.covariate for metric in self.metrics)}
        return sorted(filter(None, fields))

    def without_unlisted(self) -> "Problem":
        """The same problem over its arms alone. Slots after the unlisted one move down by one."""
        if (gap := self.unlisted) is None:
            return self
        control, pinned = (
            None if slot is None else slot - (slot > gap) for slot in (self.control, self.pinned)
        )
        arms = self.arms[:gap] + self.arms[gap + 1 :]
        return replace(self, arms=arms, control=control, pinned=pinned, unlisted=None)

    @cached_property
    def listed(self) -> Array:
        """(K,): which slots are arms."""
        return np.asarray(np.arange(self.size) != self.unlisted)

    @cached_property
    def slots(self) -> dict[str, int]:
        return {arm.id: slot for slot, arm in enumerate(self.arms) if slot != self.unlisted}

    @cached_property
    def active(self) -> Array:
        return np.array([arm.active for arm in self.arms], bool)

    @cached_property
    def values(self) -> Array:
        return np.array([arm.value for arm in self.arms], float)

    @cached_property
    def first_values(self) -> Array:
        """(K,): each arm's value at its first reward, for sums that cannot take a new one."""
        return np.array([arm.first_value or arm.value for arm in self.arms], float)

    @cached_property
    def positions(self) -> Array:
        """(K,), NaN for an arm that has none."""
        return np.array([arm.position for arm in self.arms], float)

    @cached_property
    def is_catalogue(self) -> bool:
        """Whether arms are factors on the price of the item that each call sends."""
        return any(arm.factor is not None for arm in self.arms)

    @cached_property
    def prior_means(self) -> Array:
        return np.array([arm.prior_mean for arm in self.arms], float)

    @cached_property
    def prior_weights(self) -> Array:
        return np.array([arm.prior_weight for arm in self.arms], float)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range of an outcome, silence included, if it has one."""
        if self.binary:
            return 0.0, 1.0
        if self.low is None or self.high is None:
            return None
        if self.silence_is_zero:
            return min(self.low, 0.0), max(self.high, 0.0)
        return self.low, self.high
