"""How many subjects a comparison needs, and what a given number of them can find.

Sizes are worked out in information, 1 / (1/n + 1/n′) for a pair of arms, which does not depend on
the split. The plan is for the hardest case: one arm is ahead by the lift, and the rest are level.

Where groups or periods share an arm, sizes are still in subjects, each of whom is noisier by the
design effect. See Eldridge, Ashby and Kerry, "Sample size for cluster randomized trials" (2006).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from armful.bandits.comparison.sequences import BURN_IN, bisect
from armful.bandits.sample_plan import USUAL_SPREAD, SamplePlan
from armful.bandits.types import Array

FINAL_SHARE, EARLY_SHARE = 0.8, 0.07
"""The shares of the error allowed that go to the final test, and to all the early ones. The rest
is a margin, as z is only roughly normal and rates drift."""
SHORT, NEARLY = 0.7, 0.95
"""A plan may run out of subjects before its information is in. The split then depended on the
outcomes, so between these fractions the final test eases from the early one to its own level."""
LATE = 1.5
"""Past this fraction, an interval keeps its width: such a test is being read again and again."""
LATENESS = np.linspace(0, np.sqrt(1 - 1 / LATE), 12)
"""√(1 − 1/t) at a final test that comes after the planned end."""
NOISE = np.linspace(-8, 8, 321)
WEIGHTS = np.exp(-(NOISE**2) / 2) / np.exp(-(NOISE**2) / 2).sum()
"""For an expectation over standard normal noise."""
LEAN = 1.5
"""Under a plan, `ab_test` gives the leader up to this many times a rival's traffic."""
MISSES = 0.92
"""A plan aims at this share of the misses that its power allows, as a margin."""
PATHS, LOOKS = 2_000, 50


@dataclass(frozen=True)
class Boundary:
    """The stopping boundary of a planned comparison, which may be read at any time.

    Let t be the share of the planned information that is in. Then z √t is a Brownian motion while
    two arms are level, however the traffic is split. A lead is proved early if z √t passes one
    constant, as in O'Brien and Fleming, "A multiple testing procedure for clinical trials" (1979),
    and at the end if z passes a lower one. Most of the error is kept for the end, so a test that
    nobody peeks at has nearly the power of a fixed one. The reflection principle gives both
    constants.
    """

    early: float
    """What z √t must pass before the end."""
    finals: Array
    """What z must pass at the end, for each of `LATENESS`."""

    @property
    def final(self) -> float:
        return float(self.finals[0])

    def threshold(self, fraction: Array, is_final: Array) -> Array:
        """What z must pass, with `fraction` of the planned information."""
        fraction = np.maximum(fraction, 1e-12)
        early = self.early * np.sqrt(np.maximum(fraction, 1 / fraction))
        final = np.interp(np.sqrt(1 - 1 / np.maximum(fraction, 1)), LATENESS, self.finals)
        final *= np.sqrt(np.maximum(fraction / LATE, 1))
        eased = is_final * np.interp(fraction, [SHORT, NEARLY], [0, 1])
        return np.asarray(eased * final + (1 - eased) * early)


@lru_cache(maxsize=256)
def planned_boundary(alpha: float) -> Boundary:
    """The boundary that level arms cross, on one side or the other, with a chance below `alpha`.

    Outcomes settle in batches, so the final test may have more information than was planned.
    It is then less like the earlier ones, and needs a higher z to keep the error in bounds.
    """
    side = alpha / 2
    early = float(-ndtri(FINAL_SHARE * side) - ndtri(EARLY_SHARE * side)) / 2
    left = (FINAL_SHARE + EARLY_SHARE) * side - 2 * ndtr(-early)
    late = LATENESS[:, None]

    def errs_too_often(final: Array) -> Array:
        # Where a path must have been at t = 1, and the chance of that with no earlier crossing.
        least = np.minimum((final[:, None] - late * NOISE) / np.sqrt(1 - late**2), early)
        chance = ndtr(-least) + ndtr(least - 2 * early) - 2 * ndtr(-early)
        return np.asarray(chance @ WEIGHTS > left)

    finals = bisect(errs_too_often, 0 * LATENESS, 0 * LATENESS + 2 * early, halvings=20)
    return Boundary(early, finals)


def pair_alpha(confidence: float, arms: int) -> float:
    """The chance of error allowed to each comparison of two arms.

    For a winner to be false, one of K arms must seem to beat a fixed arm that is no worse. Each
    of those is a miss on one side of an interval only.
    """
    return (1 - confidence) * 2 / max(arms, 2)


class Effect(NamedTuple):
    """The difference that a plan looks for, and the noise around it."""

    gap: float
    better: float
    """The standard deviation of an outcome of the better arm."""
    worse: float
    company: float = 1.0
    """How many subjects share the arm of a typical one."""

    @classmethod
    def of(cls, plan: SamplePlan, lift: float | None = None) -> "Effect":
        lift = plan.lift if lift is None else lift
        assert plan.baseline is not None
        assert lift is not None
        low, high = sorted((plan.baseline, plan.baseline * (1 + lift)))
        unevenness = 1.0 if plan.size_spread is None else plan.size_spread
        company = plan.unit_size * (1 + unevenness**2) if plan.unit_size else 1.0
        spread = USUAL_SPREAD if plan.unit_spread is None else plan.unit_spread

        def noise(mean: float) -> float:
            variance = mean * (1 - mean) if plan.sd is None else plan.sd**2
            return sqrt(variance + (company - 1) * min((spread * mean) ** 2, variance))

        return cls(high - low, noise(high), noise(low), company)

    @property
    def pooled(self) -> float:
        """The standard deviation of the two arms' outcomes together, which the test divides by."""
        return sqrt((self.better**2 + self.worse**2) / 2 + self.gap**2 / 4)

    def power(self, information: float, arms: int, confidence: float) -> float:
        """The chance that the better arm beats all the others in the final test."""
        final = planned_boundary(pair_alpha(confidence, arms)).final
        # Among a few large units, the very lead that would be proof adds to their spread.
        shrunk = max(1 - final**2 * (self.company - 1) / 4 / information, 1e-9)
        slack = self.gap * sqrt(information) - final * self.pooled / sqrt(shrunk)
        # The winner's own noise is common to its comparisons. Given that, they are independent.
        return float(
            ndtr((sqrt(2) * slack + self.better * NOISE) / self.worse) ** (arms - 1) @ WEIGHTS
        )


def planned_information(plan: SamplePlan, arms: int) -> float:
    """What an even split of the plan's subjects gives each comparison."""
    return most_subjects(plan, arms, lean=1.0) / (2 * arms)


@lru_cache(maxsize=1_024)
def most_subjects(plan: SamplePlan, arms: int, lean: float) -> int:
    """When the plan ends, if the leader gets up to `lean` times a rival's traffic."""
    if plan.subjects is not None:
        return plan.subjects
    effect = Effect.of(plan)
    information = _least(lambda size: _suffices(effect, size, arms, plan), 1e-3, 1e16)
    return arms * ceil(max(2 * information, BURN_IN * (plan.unit_size or 1)) / _efficiency(lean))


def power_of(plan: SamplePlan, arms: int, lean: float) -> float:
    """The power of a plan that has both a `lift` and a number of `subjects`."""
    information = planned_information(plan, arms) * _efficiency(lean)
    return Effect.of(plan).power(information, arms, plan.confidence)


def detectable_lift(plan: SamplePlan, arms: int, lean: float) -> float | None:
    """The least gain that the plan's `subjects` find with its power. None if no rate would do."""
    assert plan.baseline is not None
    information = planned_information(plan, arms) * _efficiency(lean)
    most = 1e6 if plan.sd is not None else min((1 - 1e-9) / plan.baseline - 1, 1e6)

    def suffices(lift: float) -> bool:
        return _suffices(Effect.of(plan, lift), information, arms, plan)

    return _least(suffices, most * 1e-30, most) if most > 0 and suffices(most) else None


def expected_subjects(plan: SamplePlan, arms: int, lean: float) -> int:
    """When the verdict comes on average, if the lift is real.

    With a `lean` above 1, a rival that has been beaten gets no more traffic.
    """
    effect, most = Effect.of(plan), most_subjects(plan, arms, lean)
    planned, rng = most / (2 * arms), np.random.default_rng(0)
    early = planned_boundary(pair_alpha(plan.confidence, arms)).early
    scores, information = np.zeros((PATHS, arms - 1)), np.zeros((PATHS, 1))
    unbeaten, running, looks = np.ones(scores.shape, bool), np.ones(PATHS, bool), 0.0
    for _ in range(LOOKS):
        rivals = unbeaten.sum(axis=1, keepdims=True) if lean > 1 else np.full((PATHS, 1), arms - 1)
        gained = most / LOOKS * lean / (1 + lean) / (rivals + lean)
        own = effect.better * rng.normal(size=(PATHS, 1))
        noise = own + sqrt(lean) * effect.worse * rng.normal(size=scores.shape)
        scores += effect.gap * gained + noise * np.sqrt(gained / (1 + lean))
        information += gained
        unbeaten = scores < early * effect.pooled * sqrt(planned)
        looks += running.mean()
        running &= unbeaten.any(axis=1) & (information[:, 0] < planned)
    return min(ceil(float(most * looks / LOOKS)), most)


def fixed_subjects(plan: SamplePlan, arms: int) -> int:
    """The textbook size of a test that is read once, with each arm against the control."""
    effect = Effect.of(plan)
    level = -ndtri((1 - plan.confidence) / (arms - 1) / 2) * effect.pooled
    apart = ndtri(plan.power) * np.hypot(effect.better, effect.worse) / sqrt(2)
    return arms * ceil(float(2 * ((level + apart) / effect.gap) ** 2))


def _suffices(effect: Effect, information: float, arms: int, plan: SamplePlan) -> bool:
    return 1 - effect.power(information, arms, plan.confidence) <= MISSES * (1 - plan.power)


def _efficiency(lean: float) -> float:
    """The information from two arms split `lean` to 1, as a share of that from an even split."""
    return 4 * lean / (1 + lean) ** 2


def _least(holds: Callable[[float], bool], low: float, high: float) -> float:
    """The least number between `low` and `high` of which `holds` is true."""
    ends = np.log([[low], [high]])
    found = bisect(lambda log: np.array([not holds(float(np.exp(log[0])))]), ends[0], ends[1])
    return float(np.exp(found[0]))
