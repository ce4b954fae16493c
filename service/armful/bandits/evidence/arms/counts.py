"""Each arm's record as a policy should read it: allowing for delay, position, priors and age."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.ledger import Ledger, Tally, tally_columns
from armful.bandits.evidence.arms.positions import Exposure
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.evidence.windows.fading import FadingSums, Memory
from armful.bandits.evidence.windows.stretches import Stretches
from armful.bandits.problem import Problem
from armful.bandits.state import padded
from armful.bandits.types import Array, divide, positive_part

NEWCOMER_OUTCOMES = 50
"""Up to this many outcomes, an arm's decisions in flight stand in as average ones. Without
that, a new arm would look boundless, and take all the traffic, until its first rewards came."""
NEGLIGIBLE = 1e-9
"""Weight below which faded or cancelled sums are rounding error."""


class RecentTally(Evidence):
    """The ledger's sums, with old decisions discounted or dropped."""

    key = "recent"
    stored = ("fading",)

    def __init__(self, problem: Problem, memory: Memory) -> None:
        self.problem = problem
        self.fading = FadingSums(memory, problem.runs, (len(Tally._fields), problem.size))

    def advance(self, now: float) -> None:
        self.fading.advance(now)

    def update(self, events: Events) -> None:
        self.fading.sums, added = tally_columns(self.problem, events, self.fading.sums)
        for sums, weight in self.fading.targets(events.time):
            for column, amounts in added:
                accumulate(sums, (column, events.arm), amounts * weight)


class StretchTally(Evidence):
    """The ledger's sums of the decisions that were served, by stretches of time."""

    key = "stretch_tally"
    stored = ("stretches",)
    shared = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.stretches = Stretches(problem, (len(Tally._fields), problem.size))

    def update(self, events: Events) -> None:
        stretch, served = self.stretches.locate(events), events.is_served
        self.stretches.sums, added = tally_columns(self.problem, events, self.stretches.sums)
        for column, amounts in added:
            accumulate(self.stretches.sums, (stretch, column, events.arm), amounts * served)


@dataclass(frozen=True)
class Counts:
    """Each arm's sample size, sum and mean, adjusted for delay, position and priors.

    Arrays are (R, K), or (R, 1) where they are pooled over the arms.
    """

    problem: Problem
    tally: Tally
    in_flight: Array
    exposure: Exposure | None = None
    """Set if there are slates. All but `tally` is then in decisions at the top position."""

    @classmethod
    def of(cls, ledger: Ledger, recent: RecentTally | None = None) -> "Counts":
        if recent is None:
            return cls.at_top(ledger, ledger.in_flight())
        sums = recent.fading.total()
        sums = np.where(Tally.of(sums).issued[:, None] > NEGLIGIBLE, sums, 0)
        tally = Tally.of(sums)
        in_flight = ledger.in_flight(recent.fading.memory.weight(ledger.timeline.ages()))
        unanswered = np.maximum(tally.issued - tally.observed, 0)
        return cls.at_top(ledger, np.minimum(in_flight, unanswered), sums)

    @classmethod
    def since(cls, ledger: Ledger, tally: StretchTally, start: Array) -> "Counts":
        """The counts of the decisions from `start` (R,) on. At −∞ that is all of them, imports
        included."""
        is_recent = np.isfinite(start)[:, None]
        if not is_recent.any():
            return cls.of(ledger)
        timeline, whole = ledger.timeline, ledger.timeline.sums.sum(axis=1)
        sums = np.where(
            is_recent[..., None], padded(tally.stretches.since(start), whole.shape), whole
        )
        made_since = timeline.now * timeline.tick - timeline.ages() >= start[:, None]
        unanswered = positive_part(Tally.of(sums).issued - Tally.of(sums).observed)
        return cls.at_top(ledger, np.minimum(ledger.in_flight(made_since), unanswered), sums)

    @classmethod
    def at_top(cls, ledger: Ledger, in_flight: Array, sums: Array | None = None) -> "Counts":
        """The counts of the whole ledger, or of some of its `sums`, given the decisions
        `in_flight`."""
        sums = ledger.timeline.sums.sum(axis=1) if sums is None else sums
        if exposure := ledger.exposure(sums):
            in_flight = in_flight * ledger.weight_in_flight()
        return cls(ledger.problem, Tally.of(sums), in_flight, exposure)

    @cached_property
    def heard(self) -> Array:
        """The number of known outcomes. Silence counts where it means a reward of zero."""
        tally, problem = self.tally, self.problem
        heard = tally.issued - self.in_flight if problem.silence_is_zero else tally.observed
        if self.exposure:  # a decision that was clicked was certainly seen
            heard = np.maximum(heard - self.exposure.unseen, tally.total * problem.binary)
        return positive_part(heard)

    @cached_property
    def n(self) -> Array:
        """The effective sample size: known outcomes, the prior's weight, and imputed outcomes."""
        n: Array = self.heard + self.problem.prior_weights + self._stand_ins
        return n

    @cached_property
    def committed(self) -> Array:
        """The sample size for a confidence bound, which also counts the outcomes in flight.

        Otherwise one arm would get all the traffic until they came.
        """
        committed: Array = np.maximum(self.n, self.heard + self.in_flight)
        return committed

    @cached_property
    def total(self) -> Array:
        """The sum of rewards that goes with `n`."""
        prior = self.problem.prior_weights * self.problem.prior_means
        total: Array = self.tally.total + prior + self._stand_ins * self.pooled_mean
        return total

    @cached_property
    def mean(self) -> Array:
        return divide(self.total, self.n, otherwise=self.pooled_mean)

    @cached_property
    def scatter(self) -> Array:
        """The sum of squared deviations from the arm's own mean."""
        return positive_part(self.tally.squares - divide(self.tally.total**2, self.heard))

    @cached_property
    def pooled_mean(self) -> Array:
        return self._pooled(self.tally.total)

    @cached_property
    def pooled_sd(self) -> Array:
        """The spread of all rewards: the unit in which policies measure them. Never zero."""
        if self.problem.binary:
            heard = self.heard.sum(axis=1, keepdims=True)
            rate = np.clip((self.pooled_mean * heard + 0.5) / (heard + 1), 1e-12, 1 - 1e-12)
            return np.asarray(np.sqrt(rate * (1 - rate)))
        square = self._pooled(self.tally.squares)
        variance = square - self.pooled_mean**2
        # Until two rewards differ, their size is the only scale there is.
        size = np.where(square > 0, square, (self.problem.prior_means**2).max(initial=0) or 1.0)
        return np.sqrt(np.where(variance > 1e-14 * square, variance, size))

    @cached_property
    def _stand_ins(self) -> Array:
        known = self.heard.any(axis=1, keepdims=True)
        room = NEWCOMER_OUTCOMES - self.heard - self.problem.prior_weights
        stand_ins: Array = np.maximum(np.minimum(room, self.in_flight), 0) * known
        return stand_ins

    def _pooled(self, sums: Array) -> Array:
        return divide(sums.sum(axis=1, keepdims=True), self.heard.sum(axis=1, keepdims=True))
