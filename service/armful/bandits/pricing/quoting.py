"""Turns arms into prices, and leaves out those beyond a limit.

It runs for every call, on a handful of numbers, so it is plain Python.

>>> from armful.bandits.problem import Arm
>>> shop = Problem(tuple(Arm(str(factor), factor=factor) for factor in (0.8, 1, 1.25)))
>>> lamp = {"id": "lamp", "price": 20, "cost": 15}
>>> Quoter(shop, min_margin=0.2, ending=0.99).quotes(range(3), lamp).prices
[20.0, 24.99]
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import floor, inf
from typing import NamedTuple

import numpy as np

from armful.bandits.pricing.items import Item, margin_of
from armful.bandits.pricing.model import DemandModel
from armful.bandits.problem import Problem
from armful.bandits.types import Array
from armful.errors import Invalid


def rungs(problem: Problem) -> Array:
    """(K,): each arm's *rung*, which is its price, or its factor in a catalogue. NaN for a slot
    that has neither."""
    if problem.is_catalogue:
        return np.array([arm.factor for arm in problem.arms], float)
    return problem.positions


def todays_rung(problem: Problem) -> float | None:
    """The control's rung. In a catalogue without a control, today's price is the item's own."""
    if problem.control is None:
        return 1.0 if problem.is_catalogue else None
    control = problem.arms[problem.control]
    return control.factor or control.position


SLACK = 1 + 1e-12
"""A price exactly on a computed limit is within it, whichever way the arithmetic rounded."""


class Grid(NamedTuple):
    """The prices `offset` + n × `period`."""

    offset: float
    period: float

    @classmethod
    def ending_in(cls, ending: float | None) -> "Grid | None":
        if ending is None:
            return None
        return cls(ending, 1 if ending < 1 else 10 ** len(str(int(ending))))

    def around(self, price: float) -> tuple[float, float]:
        """The prices on either side of this one, the nearer first."""
        below = floor((price - self.offset) / self.period + 1e-7) * self.period + self.offset
        # To six decimals. Giving `round` the number of them would take several times as long.
        below, above = round(below * 1e6) / 1e6, round((below + self.period) * 1e6) / 1e6
        return (below, above) if 0 < below >= 2 * price - above else (above, below)

    def has(self, price: float) -> bool:
        steps = (price - self.offset) / self.period
        return abs(steps - round(steps)) < 1e-6


CENTS, WHOLE = Grid(0.0, 0.01), Grid(0.0, 1.0)


@dataclass(slots=True)
class Allowed:
    """The earlier quotes that may be shown again."""

    low: float
    high: float

    def __contains__(self, price: object) -> bool:
        assert isinstance(price, float | int)
        return self.low <= price <= self.high


class Quotes(NamedTuple):
    kept: list[int]
    """Which of the slots that were asked for have a quote. The next two lists go with these."""
    prices: list[float]
    margins: list[float]
    allowed: Allowed


@dataclass(frozen=True)
class Quoter:
    """Quotes prices within the policy's limits, as those stand for one run at one moment."""

    problem: Problem
    min_margin: float | None = None
    ending: float | None = None
    max_step: float | None = None
    tried: Sequence[int] = ()
    """The slots that have had enough offers for `max_step` to move on from them."""
    model: DemandModel | None = None
    """In a catalogue, it knows the prices at which each item has been offered."""

    def quotes(self, slots: Iterable[int], item: Item | None = None) -> Quotes:
        """The allowed quotes for these arms, which may be none. A catalogue needs the `item`."""
        return self._ladder_quotes(slots) if item is None else self._item_quotes(slots, item)

    def unrounded(self, slots: Array, items: Mapping[str, Array]) -> Array:
        """(N, C): many items' prices, from their columns. NaN where one crosses a limit."""
        prices = items["price"][:, None] * np.array(self._rungs)[slots]
        cost = np.where(items["cost"] > 0, items["cost"], np.nan)
        low, high = np.fmax(items["min_price"], self._least_for(1.0) * cost), items["max_price"]
        return np.where((prices < low[:, None]) | (prices > high[:, None]), np.nan, prices)

    def refusal(self, slots: Sequence[int], item: Item | None = None) -> Invalid:
        """Why there are no quotes."""
        arms, base = self.problem.arms, item["price"] if item else 1
        prices = [base * (arms[slot].factor or arms[slot].position or 0) for slot in slots]
        set_by_item = {name: (item or {}).get(name) for name in ("min_price", "max_price")}
        settings = {name: getattr(self, name) for name in ("min_margin", "max_step")}
        named = [f"`{name}` {x:g}" for name, x in (settings | set_by_item).items() if x is not None]
        subject = f" for {item['id']!r}, which costs {item.get('cost') or 0:g}" if item else ""
        cure = "change the `price` of the item" if item else "add an arm within them"
        return Invalid(
            f"No price is allowed{subject}: those on offer, from {min(prices):g} to "
            f"{max(prices):g}, are all ruled out by {' or '.join(named)}. Loosen a limit, set it "
            f"to null, or {cure}.",
            "no_allowed_price",
        )

    def reachable(self, slots: Iterable[int]) -> set[int]:
        """Those of these arms that `max_step` can come to, by way of the others."""
        (low, high), reached = self._tried_rungs, set()
        for slot in sorted(slots, key=lambda slot: abs(self._rung(slot)[0] - self._today)):
            (shown, least, most), (lowest, highest) = self._rung(slot), self._reach(low, high)
            if lowest <= shown <= highest:
                reached.add(slot)
                low, high = min(low, most), max(high, least)
        return reached

    @cached_property
    def ladder(self) -> dict[int, float]:
        """Where arms have prices of their own: the quote of each one that is allowed, by slot."""
        lowest, highest = self._reach(*self._tried_rungs)
        ending, quotes = Grid.ending_in(self.ending), {}
        for slot, arm in enumerate(self.problem.arms):
            if arm.position is not None:
                low = max(lowest, self._least_for(arm.cost))
                if (price := self._quote(slot, 1.0, ending, None, low, highest)) is not None:
                    quotes[slot] = price
        return quotes

    @cached_property
    def _rungs(self) -> list[float]:
        return list(np.nan_to_num(rungs(self.problem)).tolist())

    @cached_property
    def _leeway(self) -> list[float]:
        """By slot, how far an `ending` may move a rung: half the way to the nearest other one.

        Any farther, and the arm would be testing its neighbour's price. Zero is a rung too, so
        that a lone 0.20 is not quoted as 0.99. Today's price is what the others are measured
        against, so it does not move at all.
        """
        line = np.unique([0.0, self._today, *self._rungs])
        gaps = np.diff(line, prepend=-inf, append=inf)
        halves = np.minimum(gaps[:-1], gaps[1:]) / 2 * (line != self._today)
        return list(halves[line.searchsorted(self._rungs)].tolist())

    def _quote(
        self,
        slot: int,
        listed: float,
        ending: Grid | None,
        coins: Grid | None,
        low: float,
        high: float,
    ) -> float | None:
        """An arm's price from `low` to `high`: with the `ending` if that fits, else in `coins`."""
        price = listed * self._rungs[slot]
        if ending and (leeway := listed * self._leeway[slot]):
            quote = _rounded(price, ending, low, high)
            if quote is not None and abs(quote - price) <= leeway * SLACK:
                return quote
        return _rounded(price, coins, low, high)

    @cached_property
    def _today(self) -> float:
        return todays_rung(self.problem) or 0.0

    @cached_property
    def _tried_rungs(self) -> tuple[float, float]:
        """The lowest and the highest rung that has been tried, counting today's."""
        low = high = self._today
        for slot in self.tried:
            _, least, most = self._rung(slot)
            low, high = min(low, most), max(high, least)
        return low, high

    def _rung(self, slot: int) -> tuple[float, float, float]:
        """An arm's factor or quote. Then the least and the most that it may have been so far,
        since `ending` may be new."""
        rung = shown = self._rungs[slot]
        if not self.problem.is_catalogue:
            shown = self._quote(slot, 1.0, Grid.ending_in(self.ending), None, -inf, inf) or rung
        return shown, min(rung, shown), max(rung, shown)

    def _reach(self, lowest: float, highest: float) -> tuple[float, float]:
        if self.max_step is None:
            return -inf, inf
        return lowest * (1 - self.max_step) / SLACK, highest * (1 + self.max_step) * SLACK

    def _least_for(self, cost: float) -> float:
        return -inf if self.min_margin is None or not cost else cost / (1 - self.min_margin) / SLACK

    def _ladder_quotes(self, slots: Iterable[int]) -> Quotes:
        quotes = Quotes([], [], [], Allowed(-inf, inf))
        for index, slot in enumerate(slots):
            if (price := self.ladder.get(slot)) is not None:
                quotes.kept.append(index)
                quotes.prices.append(price)
                quotes.margins.append(price - self.problem.arms[slot].cost)
        return quotes

    def _item_quotes(self, slots: Iterable[int], item: Item) -> Quotes:
        listed, cost = item["price"], item.get("cost") or 0.0
        low = least = max(item.get("min_price") or 0.0, self._least_for(cost))
        high = most = item.get("max_price") or inf
        if self.max_step is not None and self.problem.calendar is None:
            lowest, highest = self.reach_of(item)
            low, high = max(low, lowest), min(high, highest)
        coins = CENTS if listed >= 1 and CENTS.has(listed) else None
        ending = Grid.ending_in(self.ending if item.get("ending") is None else item["ending"])
        if coins and ending and WHOLE.has(ending.offset) and WHOLE.has(listed):
            coins = WHOLE
        kept, prices = [], []
        for index, slot in enumerate(slots):
            ends = low, high
            if self.max_step is not None and self.problem.calendar:
                # `PriceGuard` keeps the limit, and rounding must not carry a step beyond it.
                near, far = sorted((listed * self._today, listed * self._rungs[slot]))
                ends = (max(low, near / SLACK), min(high, far * SLACK)) if near < far else ends
            if (price := self._quote(slot, listed, ending, coins, *ends)) is not None:
                kept.append(index)
                prices.append(price)
        # An earlier quote outlasts a small change in the list price, but not a large one.
        rounding = coins.period if coins else 0.0
        if ending:
            rounding += min(ending.period, listed * max(self._leeway))
        least = max(least, listed * self._factor_range[0] / SLACK - rounding)
        most = min(most, listed * self._factor_range[1] * SLACK + rounding)
        margins = [margin_of(item, price) for price in prices]
        return Quotes(kept, prices, margins, Allowed(least, most))

    @cached_property
    def _factor_range(self) -> tuple[float, float]:
        factors = [factor for factor in self._rungs if factor]
        return min(factors), max(factors)

    def reach_of(self, item: Item) -> tuple[float, float]:
        """The prices within `max_step`. An item moves on from its own prices, as far as the
        catalogue has tried its factors."""
        assert self.model is not None
        listed, (lowest, highest) = item["price"], self._tried_rungs
        own_low, own_high = self.model.tried[:, self.model.rows.get(item["id"], -1)].tolist()
        today = listed * self._today
        low, high = min(own_low, today), max(own_high, today)
        return self._reach(max(low, listed * lowest), min(high, listed * highest))


def _rounded(price: float, grid: Grid | None, low: float, high: float) -> float | None:
    """The quote, or None. Rounding goes the long way if the short way would cross a limit."""
    if grid is None:
        return price if low <= price <= high else None
    quote, other = grid.around(price)
    if low <= quote <= high:
        return quote
    return other if low <= price <= high and low <= other <= high else None
