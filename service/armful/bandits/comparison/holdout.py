"""The policy and its holdout as the sides of a comparison, and how often the two would agree.

While a share h is held out, the overlap weight is h on the policy's side and 1 − h in the holdout.
So the share may be changed at any time, and shadow traffic, where h is 1, counts for nothing.

Those weights favour the moments at which the most was held out, which say the most. But what the
policy gained in all must count each of its decisions once. So for that total they are divided by h,
which leaves 1 on the policy's side and (1 − h) / h in the holdout.

Under budgets the sides spend at different hours, so their decisions wait until the budget's period
has ended. A side that has run out makes no decisions. Each decision of the other side then stands
for a zero of theirs, with its own weight: both kinds of call add up to h (1 − h) of the traffic.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armful.bandits.comparison.changes import turning_point
from armful.bandits.comparison.overlap import Comparison, Contrast, add_weighted
from armful.bandits.comparison.settling import Places, StretchedTimeline
from armful.bandits.comparison.sides import NEGLIGIBLE, Difference, Side, Weighted, holdout_weight
from armful.bandits.comparison.units import over_units
from armful.bandits.events import Call, Events, HoldoutSide
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.evidence.reports.usage import RECENT_DECISIONS, with_changes
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Metric, Problem
from armful.bandits.state import Stateful, padded
from armful.bandits.types import Array, divide

POWERS = np.array([1, 1, 2, 2, 2, 2, 2])
"""Of the weight k, in each of the sums that `Side.of_worth` takes."""
FIRST, UNLOGGED, LATER, LATER_PER_DECISION = range(4)
"""The pairs of rows in a holdout's sums. Each has the policy's side, and then the holdout's."""


class Withheld(Stateful):
    """Sums that join a timeline only at a later moment, and are dated then."""

    stored = ("times", "sums")

    def __init__(self, timeline: StretchedTimeline) -> None:
        self._timeline, self.times, self.sums = timeline, np.zeros(0), timeline.sums[:, :0].copy()

    def places(self, times: Array) -> Places:
        """For events with these `times` (R, n). Those with NaN must have no weight."""
        wanted = np.union1d(self.times, times[~np.isnan(times)])
        sums = np.zeros((len(times), len(wanted), *self._timeline.sums.shape[2:]))
        sums[:, wanted.searchsorted(self.times)] = padded(self.sums, (1, 0, *sums.shape[2:]))
        self.times, self.sums = wanted, sums
        return [(sums, wanted[:-1].searchsorted(times))]

    def release(self, now: float) -> None:
        zero = np.zeros((len(self.sums), 1), int)
        for at in np.flatnonzero(self.times <= now):
            moment = Events(zero, self.times[at] + zero, zero + 1, zero, zero, zero, zero)
            for sums, bucket in self._timeline.places(moment):
                own = padded(self.sums[:, at : at + 1], (1, 1, *sums.shape[2:]))
                sums[np.arange(len(sums))[:, None], bucket] += own
        keep = (self.times > now) & (np.abs(self.sums) > NEGLIGIBLE).any(axis=(0, 2, 3, 4))
        self.times, self.sums = self.times[keep], self.sums[:, keep]


class Holdout(Comparison):
    """The policy's outcomes against the holdout's: (R,).

    Most experiments have one pair of rows, for their first share. Decisions that logged no share
    all had the same one, so their pair is weighted when read. Those made at a later share are added
    twice, the second time with the total's weights. The reward is kept by arm, since an arm's value
    may change.
    """

    key = "holdout"
    stored = ("timeline", "held", "served", "withheld")

    def __init__(self, problem: Problem, metric: Metric | None = None) -> None:
        super().__init__(problem, metric, (2, 1 if metric else problem.size))
        # The decisions in its holdout: those without a baseline, and those with one.
        self.held = np.zeros((problem.runs, 2))
        self.served = np.zeros(problem.runs)  # the outcomes on the policy's side
        self.withheld, self._now = Withheld(self.timeline), 0.0

    def advance(self, now: float) -> None:
        super().advance(now)
        self._now = now
        if len(self.withheld.times):
            self.withheld.release(now)

    def update(self, events: Events) -> None:
        is_held, k = events.side == HoldoutSide.HOLDOUT, holdout_weight(events)
        if not (k := np.where(np.isnan(k), 1, k)).any():
            return
        self._add(events, is_held, k)
        if (is_alone := events.has_flag(Call.UNOPPOSED)).any() and not self.problem.is_mean:
            self._add(replace(events, reward=0 * events.reward), ~is_held, k * is_alone)
        if len(self.withheld.times):  # a reward may come after its period has ended
            self.withheld.release(self._now)
        accumulate(self.held, (events.has_flag(Call.BASELINE),), events.issued * is_held * (k > 0))

    def _add(self, events: Events, is_held: Array, k: Array) -> None:
        terms, arm = self._terms(events, None), events.arm * (self.metric is None)
        self.served += (terms[0][0] * ~is_held * (k > 0)).sum(axis=1)
        pair, k = self._pairs(events, k)
        self.timeline.widen(3, 2 * pair.max() + 2)
        places, cell = self._places(events, terms), (2 * pair + is_held[..., None], arm[..., None])
        if events.compared_at is not None and (waits := ~np.isnan(events.compared_at)).any():
            later = self.withheld.places(events.compared_at)
            add_weighted(later, *cell, k * waits[..., None], terms)
            k = k * ~waits[..., None]
        add_weighted(places, *cell, k, terms)

    def _pairs(self, events: Events, k: Array) -> tuple[Array, Array]:
        """(R, n, 1 or 2): the pairs of rows that each event is added to, and its weight in each."""
        problem = self.problem
        first = problem.holdout if problem.first_holdout is None else problem.first_holdout
        share = np.full(k.shape, np.nan) if events.holdout is None else events.holdout
        is_later = (k > 0) & (np.abs(share - first) > NEGLIGIBLE)
        pair = np.where((k > 0) & np.isnan(share), UNLOGGED, np.where(is_later, LATER, FIRST))
        if not is_later.any():
            return pair[..., None], k[..., None]
        again = np.full(k.shape, LATER_PER_DECISION), divide(k, np.where(is_later, share, 0))
        return np.stack([pair, again[0]], axis=-1), np.stack([k, again[1]], axis=-1)

    def read_per_decision(self, knowledge: Knowledge) -> Contrast:
        """`read`, with the weights that count each of the policy's decisions once."""
        timeline, before = self.timeline, self.settled_before(knowledge)
        start, until = timeline.restarted, timeline.matured_until(before)
        sides = self._sides(timeline.between(start, before).swapaxes(0, 1), per_decision=True)
        sides = over_units(knowledge, self.metric, *sides, None, start, until, per_decision=True)
        return Contrast(*sides, self.problem.binary)

    def divided(self, knowledge: Knowledge) -> list[Contrast]:
        """Before each stretch, and from it on: (R, stretches)."""
        return self._divided(knowledge, np.asarray, self._sides)

    @property
    def has_compared(self) -> bool:
        """Whether any decision counts towards the lift, or will once it has an outcome."""
        return bool((np.abs(self.timeline.sums) > NEGLIGIBLE).any() or self.held.any())

    @property
    def rests_on_control(self) -> bool:
        """Whether the lift holds decisions that got the control, or an even split for want of one.

        If so, another `control` would make it a lift over a mixture of the two.
        """
        return bool(self.held[:, 0].any())

    @property
    def baseline_share(self) -> float | None:
        """The share of the first run's holdout that got a caller's baseline, if it has any."""
        return float(self.held[0, 1] / held) if (held := self.held[0].sum()) > 0 else None

    def _sides(self, columns: Array, per_decision: bool = False) -> tuple[Side, Side]:
        rows = self._worth(columns, self.values[: columns.shape[-1]]).sum(axis=-1)
        pairs = np.split(rows, rows.shape[-1] // 2, axis=-1)
        worth = pairs[FIRST]
        if len(pairs) > UNLOGGED:  # the sides' sizes tell what the share was
            sizes = pairs[UNLOGGED][0]
            k = divide(sizes[..., ::-1], sizes.sum(axis=-1, keepdims=True))
            worth = worth + _weighted(pairs[UNLOGGED], k)
        if len(pairs) > LATER and per_decision:
            served = Weighted(*worth[:5, ..., :1])  # its weight is the share, so that is Σk² / Σk
            worth = _weighted(worth, divide(served.k, served.kk * (served.k > NEGLIGIBLE)))
            worth = worth + pairs[LATER_PER_DECISION]
        elif len(pairs) > LATER:
            worth = worth + pairs[LATER]
        return Side.of_worth(worth[..., 0]), Side.of_worth(worth[..., 1])


def _weighted(sums: Array, k: Array) -> Array:
    """The `sums` that `Side.of_worth` takes, with every weight multiplied by `k`."""
    return np.asarray(sums * np.array([k**power for power in POWERS]))


class LiftComparison(NamedTuple):
    """The policy's side against the holdout's, on the decisions `since` a time. All are (R,)."""

    served: Side
    lift: Difference
    since: Array

    @classmethod
    def of_today(cls, knowledge: Knowledge, confidence: float) -> "LiftComparison":
        """Of the reward, since the lift last turned if it has."""
        holdout = knowledge[Holdout]
        start = turning_point(holdout, holdout.divided(knowledge), knowledge, 1 - confidence)
        sides = holdout.read(knowledge, start)
        return cls(sides.one, sides.difference(), start)


class Agreement(Evidence):
    """How often the policy would have chosen what shadow traffic was given.

    It has totals over the first run's shadow decisions, and the latest of them one by one.
    """

    key = "agreement"
    stored = ("decisions", "with_baseline", "compared", "agreed", "recent")

    def __init__(self, problem: Problem) -> None:
        self.decisions = np.zeros(1)
        self.with_baseline = np.zeros(1)
        self.compared = np.zeros(1)  # those with a baseline or a control to agree with
        self.agreed = np.zeros(1)  # the sum of the policy's chances of agreeing
        self.recent = np.zeros(0)

    def update(self, events: Events) -> None:
        if events.holdout is None:
            return
        signs = (events.issued * (events.side == HoldoutSide.HOLDOUT) * (events.holdout == 1))[0]
        if not signs.any():
            return
        self.decisions += signs.sum()
        self.with_baseline += signs @ events.has_flag(Call.BASELINE)[0]
        if events.agreement is None:
            return
        known = ~np.isnan(events.agreement[0])
        signs, chances = signs[known], events.agreement[0, known]
        self.compared += signs.sum()
        self.agreed += signs @ chances
        recent = with_changes(self.recent, chances[signs > 0], chances[signs < 0])
        self.recent = recent[-RECENT_DECISIONS:]
