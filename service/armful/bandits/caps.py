"""How much of a huge amount counts: up to a given `cap`, or else by a cap found from the data.

A size *recurs* when two amounts of one sign are within a factor of `DWARFS` of each other. An
amount that is more than `DWARFS` times the largest size that recurs is *held back*, and counts as a
usual amount. So one mistyped order moves nothing, a long tail is left alone, and rare large sales
count in full from the second one on. No unit of money enters the rule.

>>> from armful.bandits.problem import Problem
>>> shop, orders = Problem((), binary=False, auto_cap=True), [40, 45, 50, 55, 70]
>>> capped(np.array([*orders, 499_000]), shop).round().tolist()
[40.0, 45.0, 50.0, 55.0, 70.0, 49.0]
>>> capped(np.array([*orders, 499_000, 90_000]), shop).tolist()[-2:]
[499000.0, 90000.0]

The result depends on the amounts in the log, and not on their order. When it changes for an earlier
row, that row is taken back and added again, as a changed reward is. So no evidence knows of caps.

A ratio's total is large for a heavy user, and to cut it alone would lower the ratio. So the cap of
a mean bounds each decision's own mean. Where one metric is `per` another, a decision whose total of
either is capped has both scaled down alike, so that it keeps its ratio and loses weight.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.largest import Largest, Rows, as_events, picked
from armful.bandits.outcomes import divisor_of
from armful.bandits.problem import Metric, Problem
from armful.bandits.types import Array, divide

DWARFS = 10
FEWEST_AMOUNTS = 6
"""Among fewer amounts other than zero, none can be called unusual."""
STEP = np.log(2) / 4
"""The logarithm of the usual amount moves in steps of this size, so that recounts are rare."""
SIGNS = {"reward": ("observed",), "amount": ("measured",), "value": ("issued", "observed")}
SIGNS["denominator"] = SIGNS["amount"]
"""For each column of `Events` that is capped, the columns that add it and take it back. A call's
value comes with its decision and again with its reward, which is no recurrence, so each has its
own list of the largest."""

CapRule = Array
"""(R, n|1, 3): the cap, and what a gain and a loss beyond it count as, or 0 if there are none."""


def capped(amounts: Array, rules: Problem | Metric, times: Array | int = 1) -> Array:
    """(n,): what an outcome's amounts count as, if the log has each so many `times`. NaN stays."""
    if rules.cap is not None:
        return np.clip(amounts, *given_range(rules.cap))
    return _held_back(amounts, times) if rules.auto_cap else amounts


def capped_values(values: Array, problem: Problem, times: Array | int = 1) -> Array:
    """(n,): what the calls' values count as. No arm's own value is unusual."""
    if not problem.auto_cap:
        return values
    return np.where(np.isin(values, problem.values), values, _held_back(values, times))


def given_range(cap: float) -> tuple[float, float]:
    """A cap of zero or less, which only a negative `min` allows, has no mirror image."""
    return -cap if cap > 0 else -np.inf, cap


def _held_back(amounts: Array, times: Array | int) -> Array:
    known = np.nan_to_num(amounts)[None]
    rows = {"tracked": known, "times": (known != 0) * times}
    rule = _rule(_cap_of([rows]), _census(known, rows["times"]), [rows])
    return np.asarray(_counted(amounts[None], rule)[0])


def _counted(amounts: Array, rule: CapRule) -> Array:
    is_held = np.abs(amounts) > rule[..., 0]
    return np.where(is_held, np.where(amounts > 0, rule[..., 1], rule[..., 2]), amounts)


def _cap_of(lists: Sequence[Rows]) -> Array:
    """(R,): the largest size that counts in full. A size must recur within one of the `lists`."""
    sizes = np.abs(np.hstack([rows["tracked"] for rows in lists]))
    smallest = np.where(sizes > 0, sizes, np.inf).min(axis=1, initial=np.inf)
    recurring = np.max([smallest, *map(_largest_recurring, lists)], axis=0)
    cap = (sizes * (sizes <= DWARFS * recurring[:, None])).max(axis=1, initial=0)
    count = np.max([rows["times"].sum(axis=1) for rows in lists], axis=0)
    return np.where(count < FEWEST_AMOUNTS, np.inf, cap)


def _largest_recurring(rows: Rows) -> Array:
    amounts = np.sort(np.hstack([rows["tracked"], rows["tracked"] * (rows["times"] > 1)]), axis=1)
    low, high = amounts[:, :-1], amounts[:, 1:]
    gains, losses = high * (high <= DWARFS * low), -low * (low >= DWARFS * high)
    return np.asarray(np.maximum(gains, losses).max(axis=1, initial=0))


def _census(amounts: Array, times: Array) -> Array:
    """(R, 3): the number of gains, that of losses, and the sum of their sizes' logarithms."""
    gains, losses = amounts > 0, amounts < 0
    logs = np.log(np.abs(amounts), out=np.zeros(amounts.shape), where=gains | losses)
    return np.asarray((np.array([gains, losses, logs]) * times).sum(axis=2).T)


def _rule(cap: Array, census: Array, lists: Sequence[Rows]) -> CapRule:
    """The usual size is the geometric mean of those within the cap.

    The largest of them would not do, since in a long tail it moves an arm with few outcomes. A loss
    among nothing but gains counts as a usual gain, and the other way round, for the same reason.
    """
    beyond = sum(
        _census(rows["tracked"], rows["times"] * (np.abs(rows["tracked"]) > cap[:, None]))
        for rows in lists
    )
    gains, losses, logs = (census - beyond).T
    holds = np.any(beyond, axis=1)
    steps = np.round((np.log(cap) - divide(logs, gains + losses)) / STEP)
    # With few binary digits in the factor, whole amounts still add up exactly.
    fraction, exponent = np.frexp(np.exp(-STEP * np.where(holds, steps, 0)))
    usual = cap * np.ldexp(np.round(fraction * 64) / 64, exponent)
    signed = np.where(gains > 0, usual, -usual), np.where(losses > 0, -usual, usual)
    return np.column_stack([cap, *(np.where(holds, each, 0) for each in signed)])[:, None]


class HeldBack(NamedTuple):
    """One of the first run's amounts that does not count in full."""

    amount: float
    counted: float
    slot: int
    time: float
    imported: bool
    candidate: str | None
    item: Mapping[str, Any] | None
    price: float

    @property
    def excess(self) -> float:
        return self.amount - self.counted


class Recount(NamedTuple):
    """Rows that now count otherwise. Each comes twice: taken back, and added again."""

    events: Events
    """With their true amounts."""
    rule: CapRule
    """The old one for the rows that are taken back, and the new one for the others."""
    is_partial: bool
    """Whether some lack the context or the features that they were first learned with."""


class Cap(Evidence):
    """The cap that is found for the reward, for the calls' values, or for one metric."""

    key = "cap"
    stored = ("rule", "census", "first", "second")

    def __init__(self, problem: Problem, column: str, metric: Metric | None = None) -> None:
        self.problem, self.column, self.metric = problem, column, metric
        self.rules = metric or problem
        self.key = self.key_for(self.name_for(column, metric))
        self.rule = np.tile([np.inf, 0, 0], (problem.runs, 1, 1))  # all the sums stand under it
        self.census = np.zeros((problem.runs, 3))
        self.first, self.second = Largest(problem), Largest(problem)
        self._lists = dict(zip(SIGNS[column], (self.first, self.second), strict=False))
        self.expected: CapRule | None = None
        """While the log is replayed: the rule that it will come to, if that is known."""
        self._is_checked = False

    @staticmethod
    def name_for(column: str, metric: Metric | None) -> str:
        return column if metric is None else f"{metric.number}{':per' * (column == 'denominator')}"

    def update(self, events: Events) -> None:
        """Events are capped by now. `follow` has seen their true amounts."""

    def follow(self, events: Events | None) -> Iterator[Recount]:
        """Changes the rule to allow for `events`, and gives the earlier rows that this affects."""
        before = {sign: largest.rows for sign, largest in self._lists.items()}
        # The usual amount matters only while something counts as it.
        is_stale = events is not None and self._note(events) and bool(self.rule[..., 1].any())
        is_stale = is_stale or any(before[s] is not own.rows for s, own in self._lists.items())
        if self._is_checked and not is_stale:
            return
        old, self.rule, self._is_checked = self.rule, self._found(), True
        for sign, rows in before.items():
            affected = _counted(rows["tracked"], old) != _counted(rows["tracked"], self.rule)
            if affected.any():
                yield self._recounted(picked(rows, affected), sign, old)

    @property
    def spoilt(self) -> bool:
        """So many of the largest were taken back that only the log can tell what is usual now."""
        return any(
            ((own.rows["times"].sum(axis=1) < FEWEST_AMOUNTS) & (own.passed_over > 0)).any()
            for own in self._lists.values()
            if own.passed_over.any()
        )

    def held_back(self) -> list[HeldBack]:
        """Largest first. A value is listed once, though both its decision and reward have it."""
        found = {}
        for largest in self._lists.values():
            rows = {name: column[0] for name, column in largest.rows.items()}
            counted = _counted(rows["tracked"], self.rule[0])
            for row in np.flatnonzero(counted != rows["tracked"]):
                events = rows["denominator"][row] if _is_mean(self.column, self.rules) else 1
                found[rows["tracked"][row]] = HeldBack(
                    amount=float(rows["tracked"][row] * events),
                    counted=float(counted[row] * events),
                    slot=int(rows["arm"][row]),
                    time=float(rows["time"][row]),
                    imported="settled" in rows and bool(rows["settled"][row]),
                    candidate=rows["ids"][row, 0] if "ids" in rows else None,
                    item=rows["items"][row, 0] if "items" in rows else None,
                    price=float(rows["price"][row]) if "price" in rows else np.nan,
                )
        return sorted(found.values(), key=lambda held: -abs(held.amount))

    def _note(self, events: Events) -> bool:
        """Returns whether any of the amounts has changed."""
        if (amounts := _sizes(events, self.column, self.rules)) is None:
            return False
        counts = _is_of_outcome(self.problem, self.metric, events)
        if self.metric and self.metric.since is not None:
            counts = counts & (events.time >= self.metric.since)
        has_changed = False
        for sign, largest in self._lists.items():
            if (signs := getattr(events, sign) * counts).any():
                largest.update(events, amounts, signs)
                self.census, has_changed = self.census + _census(amounts, signs), True
        return has_changed

    def _found(self) -> CapRule:
        """The cap never falls below the rows that were passed over, which cannot be recounted."""
        least = np.maximum(self.first.passed_over, self.second.passed_over)
        if self.expected is not None and (least <= self.expected[:, 0, 0]).all():
            return self.expected
        lists = [largest.rows for largest in self._lists.values()]
        cap = _cap_of(lists)
        cap = np.where(np.isinf(cap) & (least > 0), least, np.maximum(cap, least))
        return _rule(cap, self.census, lists)

    def _recounted(self, rows: Rows, sign: str, old: CapRule) -> Recount:
        times, twice = rows["times"], {n: np.hstack([c, c]) for n, c in rows.items()}
        if self.metric:  # its place may have changed
            twice["metric"] = np.full_like(twice["arm"], self.problem.metrics.index(self.metric))
        events = as_events(twice, self.problem, **{sign: np.hstack([-times, times])})
        rule = np.hstack([old, self.rule]).repeat(times.shape[1], axis=1)
        return Recount(events, rule, bool((times * rows.get("partial", False)).any()))


class Caps:
    """All the caps of one experiment, given and found."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # Each column that can be capped, the metric in whose rows, and whose settings cap it.
        columns: list[tuple[str, Metric | None, Problem | Metric]] = [("reward", None, problem)]
        for metric in problem.metrics:
            columns.append(("amount", metric, metric))
            if divisor := divisor_of(problem, metric):
                columns.append(("denominator", metric, divisor))
        self.given = [
            (column, metric, given_range(rules.cap))
            for column, metric, rules in columns
            if rules.cap is not None
        ]
        self.found = [Cap(problem, "value")] if problem.auto_cap else []
        self.found += [
            Cap(problem, column, metric)
            for column, metric, rules in columns
            if rules.auto_cap and not rules.binary
        ]

    def held_back(self, metric: Metric | None = None, column: str = "reward") -> list[HeldBack]:
        """The amounts that do not count in full: of a metric, the reward or the calls' values."""
        key = Cap.key_for(Cap.name_for(column, metric))
        return next((cap.held_back() for cap in self.found if cap.key == key), [])

    def expect(self, other: "Caps") -> None:
        """Before the log is replayed, takes over the rules that it came to in `other`.

        Otherwise a huge amount among the first few would pass through the sums and spoil them.
        """
        known = {cap.key: cap.rule for cap in other.found if np.isfinite(cap.rule).all()}
        for cap in self.found:
            cap.expected = known.get(cap.key)

    def apply(self, events: Events, moved: Mapping[Cap, CapRule] | None = None) -> Events:
        """`events` as they count. `moved` has a `Recount`'s rule, in place of its cap's own."""
        if not (self.given or self.found):
            return events
        problem, moved = self.problem, moved or {}
        capping = [
            (column, metric, partial(np.clip, min=low, max=high))
            for column, metric, (low, high) in self.given
        ]
        capping += [
            (cap.column, cap.metric, partial(_counted, rule=moved.get(cap, cap.rule)))
            for cap in self.found
        ]
        columns: dict[str, Any] = {"uncapped": events.reward}
        if events.metric is not None and events.amount is not None:
            columns["uncapped"] = np.where(events.metric >= 0, events.amount, events.reward)
        shrink = np.ones(events.arm.shape)
        for name, metric, as_counted in capping:
            if (sizes := _sizes(events, name, metric or problem)) is None:
                continue
            counted = as_counted(sizes)
            is_held = _is_of_outcome(problem, metric, events) & (np.abs(counted - sizes) > 0)
            if not is_held.any():
                continue
            if metric and metric.per:
                share = divide(np.abs(counted), np.abs(sizes) * is_held, otherwise=1.0)
                shrink = np.minimum(shrink, share)
                continue
            if _is_mean(name, metric or problem):
                counted = counted * events.denominator
            columns[name] = np.where(is_held, counted, columns.get(name, getattr(events, name)))
        if (shrink < 1).any():
            for name in ("amount", "denominator"):
                columns[name] = columns.get(name, getattr(events, name)) * shrink
        return replace(events, **columns)


def _is_mean(column: str, rules: Problem | Metric) -> bool:
    return rules.is_mean and column != "value"


def _sizes(events: Events, column: str, rules: Problem | Metric) -> Array | None:
    """What a cap bounds in each row: a column as it stands, or a mean's total over its events."""
    amounts: Array | None = getattr(events, column)
    if amounts is None or not _is_mean(column, rules):
        return amounts
    return None if events.denominator is None else divide(amounts, events.denominator)


def _is_of_outcome(problem: Problem, metric: Metric | None, events: Events) -> Array | bool:
    return True if metric is None else np.asarray(events.metric == problem.metrics.index(metric))
