"""What each budget has spent, and how eagerly it should be spent from here on.

**Pacing.** Candidates are compared by expected reward × value × m, with one m for each budget:

    m = min(1, share of the money that is left / share of the period's traffic still to come) ^ k

So log m falls while spending outruns what is left over the traffic to come, and rises while it
lags. That is the dual descent of Balseiro, Lu and Mirrokni, "Dual mirror descent for online
allocation problems" (2020), with m = 1 − μ and a step of k over the money left. In this closed
form m needs no memory of its own, so replicas agree on it and a restart loses nothing.

**Rewards on their way** count as spent. Each experiment has a curve of rewards per decision by
their delay, and each budget a level by which its own rewards are above or below that curve.

**A holdout** must not share a purse with the policy, or the side that spends sooner looks better.
Each side is charged as if all the traffic had been its own: what it spends is divided by its share.
See Liu, Mao and Kang, "Trustworthy online marketplace experimentation with budget-split design"
(2021). Whatever is spent outside the comparison is taken from both sides alike. The sides
spend at different hours, so the lift takes in their decisions only when the period has ended.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armful.bandits.calendar import DAY, HOUR, Calendar
from armful.bandits.events import HoldoutSide
from armful.bandits.types import Array, divide

DELAYS = np.geomspace(1, 32 * DAY, 23)
"""Where each bin of delays ends, in seconds. A reward in the first counts as immediate."""
TAIL = 0.8
"""A bin that no decision is old enough to have seen is taken to pay this share of the last."""
BUCKETS = 48
"""Decisions are counted in this many spans of time, which are wider the older they are."""
STEEPNESS = 6
"""The k above. A larger one follows the traffic more closely, and chases the luck of clicks."""
LEAST_PACE = 1e-9
EARLY = 0.02
"""Spending aims to be done with this share of the traffic to spare, in case less of it comes."""
OVERSHOOT, SURE = 0.03, 2.0
"""Serving stops when `SURE` standard deviations of late rewards would overspend by this share.
Early in a period there is time to wait for them, so the share starts from 0."""
GOLDEN = 0.618_033_988_75

NO_BUDGET = 0
"""As a budget's key, it marks a decision whose own arm had none, although another candidate did."""


@dataclass(frozen=True)
class Budget:
    key: int
    amount: float
    calendar: Calendar
    per_decision: bool = False
    """Whether it is charged each decision's value, in place of reward × value."""
    since: float = 0.0
    carried: tuple[float, float] = (0.0, 0.0)
    """The period that was running when it was last changed. A new calendar moves only its end."""

    def span(self, time: float) -> tuple[float, float]:
        if self.carried[0] <= time < self.carried[1]:
            return self.carried
        return self.calendar.span(time)

    @property
    def memory(self) -> float:
        """The seconds for which a period's sums are learned from, counted from its start."""
        if self.key == NO_BUDGET:
            return 7 * DAY
        return max(2 * self.calendar.seconds, min(48 * self.calendar.seconds, 3 * DAY))


TRAFFIC = Budget(NO_BUDGET, np.inf, Calendar(HOUR))
"""Every decision is also counted under this budget, whose periods give the day's traffic."""


class Charge(NamedTuple):
    """A signed change to the decisions of one moment. Rewards belong to their decision's time."""

    budget: int
    experiment: int
    side: int
    share: float
    """The side's share of the traffic, or 1 where the decision is on neither."""
    time: float
    delay: float
    decisions: int
    hits: int
    """Rewards other than zero."""
    value: float
    earned: float


class Spending:
    """Sums of charges, with a row for each budget, experiment, side, share and period's start."""

    def __init__(self, arrays: Mapping[str, Array] | None = None) -> None:
        arrays = {name: array.copy() for name, array in (arrays or {}).items()}
        self.rows = arrays.get("rows", np.zeros((0, 5)))
        self.money = arrays.get("money", np.zeros((0, 2)))  # value, and reward × value
        self.hits = arrays.get("hits", np.zeros((0, len(DELAYS))))
        self.decisions = arrays.get("decisions", np.zeros((0, 1)))  # by bucket
        self.buckets = arrays.get("buckets", np.zeros((1, 2)))  # each one's first and last time
        self._index = {tuple(row): at for at, row in enumerate(self.rows.tolist())}

    def add(self, charges: Sequence[Charge], budgets: Mapping[int, Budget], now: float) -> None:
        """Charges to a budget that has been deleted are passed over."""
        traffic = [Charge(NO_BUDGET, each.experiment, 0, 1, *each[4:]) for each in charges]
        kept = [each for each in charges if each.budget in budgets] + traffic
        if not kept:
            return
        rows = [(*each[:4], budgets.get(each.budget, TRAFFIC).span(each.time)[0]) for each in kept]
        if new := [row for row in dict.fromkeys(rows) if row not in self._index]:
            self._index |= {row: at for at, row in enumerate(new, len(self.rows))}
            self.rows = np.vstack([self.rows, new])
            for name in ("money", "hits", "decisions"):
                setattr(self, name, np.pad(getattr(self, name), ((0, len(new)), (0, 0))))
        at, columns = np.array([self._index[row] for row in rows]), np.array(kept)
        time, delay, decisions, hits = columns[:, 4:8].T
        bucket = self._locate(np.minimum(time, now), now)
        np.add.at(self.decisions, (at, bucket), decisions)
        np.add.at(self.hits, (at, np.digitize(delay, DELAYS[:-1], right=True)), hits)
        np.add.at(self.money, at, columns[:, 8:])

    def dump(self, budgets: Mapping[int, Budget], now: float) -> dict[str, Array]:
        """Its arrays, without the rows that are of no more use."""
        oldest = {
            key: min(now - each.memory, each.span(now)[0])
            for key, each in ({NO_BUDGET: TRAFFIC} | dict(budgets)).items()
        }
        keep = self.rows[:, 4] >= [oldest.get(key, np.inf) for key in self.rows[:, 0].tolist()]
        names = "rows", "money", "hits", "decisions"
        return {name: getattr(self, name)[keep] for name in names} | {"buckets": self.buckets}

    def rewards_to_come(self, now: float) -> tuple[Array, Array]:
        """(rows,) each: how many rewards are still expected, and the variance of that number."""
        ages = now - self.buckets.mean(axis=1, keepdims=True)
        lived = np.ones((len(ages), len(DELAYS)))  # how much of each bin each bucket has seen
        lived[:, 1:] = np.clip((ages - DELAYS[:-1]) / np.diff(DELAYS), 0, 1)
        exposure, decisions = self.decisions @ lived, self.decisions.sum(axis=1)
        budget, experiment, side = self.rows[:, :3].T.astype(int)

        experiments, own = np.unique(experiment, return_inverse=True)
        pooled = (experiments[:, None] == experiment) * (budget != NO_BUDGET) * 1.0
        curve = _delay_curves(pooled @ self.hits, pooled @ exposure)[own]
        due = np.vecdot(exposure, curve)
        _, purse = np.unique(
            (budget * len(experiments) + own) * len(HoldoutSide) + side, False, True
        )
        heard = np.bincount(purse, self.hits.sum(axis=1))[purse].clip(0) + 1
        level = heard / (np.bincount(purse, due)[purse].clip(0) + 1)
        expected = level * (decisions * curve.sum(axis=1) - due).clip(0)
        return expected, expected + expected**2 / heard

    def traffic_by_hour(self, now: float) -> dict[int, Array]:
        """For each experiment, (24,): each UTC hour's share of a day's decisions.

        It is even until a whole day has been seen. The first hour is only a part of one.
        """
        curves, is_traffic = {}, self.rows[:, 0] == NO_BUDGET
        experiments, hours = self.rows[is_traffic, 1], self.rows[is_traffic, 4].astype(int) // HOUR
        counts = self.decisions[is_traffic].sum(axis=1).clip(0)
        for experiment in np.unique(experiments).tolist():
            own = (experiments == experiment) & (hours > (now - TRAFFIC.memory) // HOUR)
            seen = np.arange(hours[own].min(initial=now // HOUR) + 1, now // HOUR, dtype=int)
            own &= np.isin(hours, seen)
            days = np.bincount(seen % 24, minlength=24)
            mean = divide(np.bincount(hours[own] % 24, counts[own], 24), days) * days.all()
            curves[int(experiment)] = divide(mean, mean.sum(), otherwise=1 / 24)
        return curves

    def _locate(self, times: Array, now: float) -> Array:
        """The bucket of each time. New ones are opened, and the narrowest for their age merge."""
        buckets = np.minimum(self.buckets, now)  # a clock may have been put back
        new = np.unique(times[times >= buckets[-1, 1] + 1].round())
        buckets, starts = np.vstack([buckets, np.c_[new, new]]), [*range(len(buckets) + len(new))]
        while len(buckets) > BUCKETS:
            at = ((buckets[1:, 1] - buckets[:-1, 0]) / (now + 2 - buckets[1:, 1])).argmin()
            buckets[at, 1] = buckets[at + 1, 1]
            buckets = np.delete(buckets, at + 1, axis=0)
            del starts[at + 1]
        if len(new):
            wider = np.pad(self.decisions, ((0, 0), (0, len(new))))
            self.decisions = np.add.reduceat(wider, starts, axis=1)
        self.buckets = buckets
        return np.searchsorted(buckets[1:, 0], times.round(), "right")


def _delay_curves(hits: Array, exposure: Array) -> Array:
    """(E, bins): rewards for each decision. Where few are old enough, a bin follows the last."""
    weight = divide(exposure[:, 0], hits.sum(axis=1), otherwise=1.0).clip(1)
    curves = np.zeros(hits.shape)
    for at in range(1, len(DELAYS)):  # nothing is still to come of the first bin
        prior = weight * TAIL * curves[:, at - 1]
        curves[:, at] = (hits[:, at].clip(0) + prior) / (exposure[:, at].clip(0) + weight)
    curves[:, 0] = divide(hits[:, 0].clip(0), exposure[:, 0])
    return curves


@dataclass
class Purses:
    """What one experiment may spend. Arrays are by budget, with the policy's side first."""

    keys: Array
    paces: Array
    """(2, B): the policy's m, and 1 for the holdout. It is 0 where the side has run out."""
    left: Array
    """(2, B): the money that each side may still spend."""
    costs: Array
    """(B,): what a decision of value 1 is expected to cost."""
    waits: Array
    """(B,): the period's end if a side of a holdout is spending ahead of the traffic, or else 0."""
    has_emptied: bool = False

    def take(self, side: int, budget: int, value: float) -> bool:
        """Allows for a decision that has just been drawn. True if that empties its purse."""
        self.left[side, budget] -= value * self.costs[budget]
        if is_empty := bool(self.left[side, budget] <= 0):
            self.paces[side, budget], self.has_emptied = 0, True
        return is_empty


class Funding(NamedTuple):
    """The budgets of one request's candidates."""

    purses: Purses
    arms: list[str]
    """The candidates' ids."""
    budgets: dict[str, str]
    """For each that has a budget, its id."""
    places: Array
    """(C,): indices into `purses`."""

    def paces(self) -> Array:
        """(2, C): each candidate's pace, for the policy and then for the holdout."""
        return self.purses.paces[:, self.places]

    def place_of(self, arm: str) -> int:
        return int(self.places[self.arms.index(arm)])

    def key_of(self, arm: str) -> int:
        return int(self.purses.keys[self.place_of(arm)])

    def compared_at(self) -> float | None:
        """When the sides will have had an equal chance to spend, if they have not now."""
        return float(self.purses.waits[self.places].max()) or None


class RunningPeriods:
    """The budgets' terms in their running periods. Each array is (B,), in the order of the keys."""

    def __init__(self, budgets: Sequence[Budget], now: float) -> None:
        terms = np.array(
            [(b.key, b.amount, b.per_decision, b.since, *b.span(now)) for b in budgets]
        )
        self.keys, self.amounts, self.per_decision, self.since, self.starts, self.ends = terms.T

    def hold(self, now: float) -> bool:
        return bool(self.starts.max() <= now < self.ends.min())


class Balances:
    """Where the budgets stand at one moment. Each array is (B,)."""

    def __init__(self, spending: Spending, periods: RunningPeriods, now: float) -> None:
        self.keys, self.amounts, per_decision = periods.keys, periods.amounts, periods.per_decision
        self.starts, self.ends = periods.starts, periods.ends
        at = np.searchsorted(self.keys[:-1], spending.rows[:, 0])
        is_known = (self.keys[at] == spending.rows[:, 0]) & (spending.rows[:, 0] != NO_BUDGET)
        self._at, self._rows = at, spending.rows
        self._is_current = is_known & (spending.rows[:, 4] == self.starts[at])

        def total(column: Array) -> Array:
            return np.bincount(at, column * is_known, len(self.keys))

        (value, earned), by_decision = spending.money.T, per_decision[at] > 0
        decisions, hits = spending.decisions.sum(axis=1), spending.hits.sum(axis=1)
        spent = np.where(by_decision, value, earned)
        mean_value = divide(total(value), total(decisions))
        charges = total(np.where(by_decision, decisions, hits))
        self._charge = np.abs(divide(total(spent), charges, otherwise=mean_value))
        to_come, variance = np.array(spending.rewards_to_come(now)) * ~by_decision
        pending = to_come * self._charge[at]
        self._committed, self._variance = spent + pending, variance * self._charge[at] ** 2
        self._costs = np.where(per_decision, 1, divide(total(self._committed), total(value)))
        self.spent, self.pending = self._sum(spent), self._sum(pending)

        # A budget follows the traffic of the experiments that spend it, or else that of them all.
        curves = np.full((len(self.keys), 24), 1e-9)
        for experiment, curve in spending.traffic_by_hour(now).items():
            curves += np.outer(total(value * (spending.rows[:, 1] == experiment)).clip(1e-6), curve)
        curves += curves.mean(axis=1, keepdims=True) / 20  # an hour that was empty may not be today
        first, latest, last = (
            np.vecdot(curves, _seconds_by_hour(time))
            for time in (np.clip(periods.since, self.starts, now), np.array([now]), self.ends)
        )
        self.elapsed = divide(latest - first, last - first)
        """The share of the period's traffic that has gone by."""

    def purses(self, experiment: int, holdout: float) -> Purses:
        """For an experiment that holds out this share of its traffic."""
        is_split = 0 < holdout < 1
        shares = np.array([[1 - holdout], [holdout]]) if is_split else np.ones((2, 1))
        # Money is reckoned as if a side had all the traffic. Neither can spend more than there is.
        left, reserve = self._left(np.ones(1))
        left, room = left / shares, (left - reserve) / shares
        if is_split:
            _, spender, side, share, _ = self._rows.T
            is_compared = (spender == experiment) & (side != HoldoutSide.NEITHER)
            sides = (HoldoutSide.POLICY, HoldoutSide.HOLDOUT)
            weights = (np.where(is_compared, (side == each) / share, 1) for each in sides)
            own, reserve = np.array(list(map(self._left, weights))).swapaxes(0, 1)
            # A side's share seldom buys a whole number of charges. Always rounding up would favour
            # the smaller side, so each period rounds at another point.
            point = (self.keys + self.starts / (self.ends - self.starts)) * GOLDEN % 1
            own -= np.array([point, 1 - point]) * self._charge / shares
            left, room = np.minimum(left, own), np.minimum(room, own - reserve)
        room -= 1e-9 * self._charge  # rounding error must not buy another charge

        with np.errstate(invalid="ignore"):  # having no budget is having an infinite one
            money = np.nan_to_num(divide(left, self.amounts), nan=1)
        slack = divide(money, 1 - EARLY - self.elapsed, otherwise=1.0).clip(0, 1)
        paces = np.array([(slack[0] ** STEEPNESS).clip(LEAST_PACE), np.ones(len(self.keys))])
        binds = ((slack < 1) | (room <= 0)).any(axis=0) & (self.amounts > 0) & is_split
        return Purses(self.keys, paces * (room > 0), room * shares, self._costs, self.ends * binds)

    def _left(self, weights: Array) -> tuple[Array, Array]:
        """What is left if each row's spending has these weights, and how much of that is kept in
        reserve for more rewards than are expected."""
        allowed = OVERSHOOT * self.amounts * self.elapsed.clip(1e-3) ** 2
        reserve = SURE * np.sqrt(self._sum(self._variance * weights**2)) - allowed
        return self.amounts - self._sum(self._committed * weights), reserve.clip(0)

    def _sum(self, column: Array) -> Array:
        """Over each budget's rows of this period."""
        return np.bincount(self._at, column * self._is_current, len(self.keys))


def _seconds_by_hour(times: Array) -> Array:
    """(n, 24): how many seconds of each hour of the day there have been until each time."""
    days, seconds = np.divmod(times[:, None], DAY)
    return np.asarray(days * HOUR + np.clip(seconds - np.arange(24) * HOUR, 0, HOUR))
