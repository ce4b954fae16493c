"""Checks a file's rows against their experiment, and turns them into the table's columns."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import repeat
from typing import Any
from unicodedata import normalize

import numpy as np
import orjson
from pydantic import TypeAdapter, ValidationError

from armful import limits
from armful.bandits.pricing.items import margin_of
from armful.errors import Invalid, TooLarge
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.setup import Vector, note_length
from armful.live.learning.replay import SAME_NAMES
from armful.live.runtime.clock import SECOND
from armful.live.serving.enrolment import group_key
from armful.live.serving.requests import Item
from armful.live.serving.values import metric_value, reward_value, within_bounds
from armful.offline.logs.names import FLAGS
from armful.offline.logs.numbers import readings
from armful.offline.logs.row import Batch, json_text, repeats_of
from armful.offline.logs.source import bad_row
from armful.storage import ids
from armful.storage.records import item_id, outcomes_text
from armful.validation import describe

_check_item = TypeAdapter(Item).validate_python

FEWEST_TELLING = 100
"""Fewer successes in a row could be the honest record of something that nearly always works."""
NEARLY_ALL, FEW_SINGLES = 0.98, 0.05


class Admission:
    """Admits one file, batch by batch.

    `lengths` gathers its vectors' lengths, and `renamed` the arms that it spells in another way.
    """

    def __init__(self, experiment: Experiment, import_id: int, now: int) -> None:
        self._experiment, self._import_id, self._now = experiment, import_id, now
        self.lengths, self.count = experiment.setup.lengths.copy(), 0
        self.renamed: dict[str, str] = {}
        self._rows = self._failures = self._singles = 0
        self._last_time = np.nan

    def columns(self, batch: Batch) -> Batch:
        """The table's columns that `batch` uses. Its own arms are given their proper ids."""
        experiment, policy, count = self._experiment, self._experiment.policy, len(batch["line"])
        each = partial(_each_distinct, batch)
        if experiment.problem.is_catalogue:
            offers = each(self._offer, "item", "arm", "price", "list_price", "cost", "value")
            batch.update(
                zip(("item", "arm", "price", "value"), zip(*offers, strict=True), strict=True)
            )
        has_features = "features" in batch and not policy.learns_ids
        slots = each(self._slot, "arm", *["features"] * has_features)
        names = [arm.id for arm in experiment.arms]
        batch["arm"] = [names[slot] or arm for slot, arm in zip(slots, batch["arm"], strict=True)]
        if "candidates" in batch and self.renamed:
            batch["candidates"] = each(self._candidates, "candidates")

        stored = {name: batch[name] for name in batch.keys() & {*SAME_NAMES, "subject", "value"}}
        stored |= {"slot": slots, "import_id": [self._import_id] * count, **self._times(batch)}
        stored["reward"] = each(self._reward, "reward", "observation")
        vectors: tuple[Vector, ...] = "context", "features"
        for vector in (name for name in vectors if name in batch):
            if any(text[0] == "[" for text in filter(None, batch[vector])):
                each(partial(self._note_length, vector), vector)
            stored[vector] = [None if text in ("{}", "[]") else text for text in batch[vector]]
        if policy.scores_features:
            own = {slot: json_text(experiment.features_of(slot)) for slot in set(slots)}
            sent = zip(slots, stored.get("features", repeat(None)), strict=False)
            stored["features"] = [text or own[slot] for slot, text in sent]
        if policy.feedback == "duel":
            stored["partner"] = each(self._opponent, "opponent", "arm")
        elif policy.feedback == "entry":
            stored["partner"] = each(self._entry, "feature")
        if "metrics" in batch:
            stored["metrics"] = each(self._metrics, "metrics")
        if experiment.problem.is_mean or any(m.is_ratio for m in experiment.problem.metrics):
            stored["denominators"] = each(self._denominators, "denominators", "reward", "metrics")
        else:
            stored.pop("denominators", None)
        stored |= self._units(batch)
        if "value" in batch:
            stored["value_given"] = [value is not None or None for value in batch["value"]]
        if "stands_in_for" in batch:  # the file's ids cannot be followed. It still counts nowhere
            nothing = ids.for_nothing(experiment.key)
            stored["stands_in_for"] = [id and nothing for id in batch["stands_in_for"]]
        for name in stored.keys() & FLAGS:
            stored[name] = [flag or None for flag in stored[name]]
        for name, column in (("held_out", "holdout"), ("holdout", "holdout_share")):
            stored[name] = batch.get(column, [None] * count)
        repeats = repeats_of(batch)
        self._rows, self.count = self._rows + count, self.count + int(repeats.sum())
        if self.count > limits.COUNTED_DECISIONS:
            raise TooLarge(f"The counts add up to over {limits.COUNTED_DECISIONS:,} decisions.")
        self._failures += int(repeats @ [not reward for reward in stored["reward"]])
        self._singles += int(repeats @ [reward == 1 for reward in stored["reward"]])
        return {name: column for name, column in stored.items() if column.count(None) < count}

    def check_failures(self) -> None:
        """After the last batch: refuses a list of sales or clicks that lacks those who passed."""
        experiment, problem = self._experiment, self._experiment.problem
        is_pricing = problem.is_catalogue or experiment.policy.name == "pricing"
        # A shop may well sell every item in every period. If so, few periods sell only one.
        are_totals = experiment.lists_prices and self._singles < FEW_SINGLES * self.count
        if is_pricing and not are_totals and self._failures < (1 - NEARLY_ALL) * self.count:
            raise _only_successes(
                f"{self.count - self._failures:,} of the file's {self.count:,} offers are sales, "
                "which would teach that every price sells, so the highest would get the traffic. "
                "Add the offers that failed"
            )
        # Other amounts, such as a time or a rating, may well be there for every decision.
        may_fail = problem.binary or experiment.definition.reward.metric is not None
        is_perfect = self.count >= FEWEST_TELLING and not self._failures
        if is_perfect and may_fail and problem.silence_is_zero:
            raise _only_successes(
                f"All of the file's {self.count:,} decisions are successes, which would teach that "
                "every arm always succeeds. Add the decisions that earned nothing"
            )

    def _times(self, batch: Batch) -> Batch:
        count = len(batch["line"])
        seconds = np.array([self._last_time, *batch.get("time", [None] * count)], float)
        if (dated := np.flatnonzero(~np.isnan(seconds))).size:
            # A row with no time takes that of the row above it, or at the top, of the one below.
            above = np.searchsorted(dated, np.arange(count + 1), "right") - 1
            seconds = seconds[dated[np.maximum(above, 0)]]
        seconds, self._last_time = seconds[1:], seconds[-1]
        times = np.where(np.isnan(seconds), self._now, np.round(seconds * SECOND)).astype(np.int64)
        # The row's number keeps the file's order among rows of one time.
        orders = times * ids.ORDER_PER_MICROSECOND + np.arange(self._rows, self._rows + count)
        new_ids = ids.for_decisions(self._experiment.key, orders)
        return {"id": new_ids, "created_at": np.minimum(times, self._now).tolist()}

    def _units(self, batch: Batch) -> Batch:
        """The columns that say which decisions shared an arm. A row that names no group where one
        is needed, or has no time where there are periods, counts as independent."""
        each = partial(_each_distinct, batch)
        found = each(self._unit, "group_key", "group", "item")
        columns: Batch = {"group_name": batch.get("group", [None] * len(found)), "group_key": found}
        if self._experiment.calendar:
            starts, washouts = zip(*each(self._period, "period", "time", "washout"), strict=True)
            keys = [
                None if start is None else key for key, start in zip(found, starts, strict=True)
            ]
            columns |= {"period": starts, "washout": washouts, "group_key": keys}
        return columns

    def _unit(self, key: str | None, group: str | None, item: str | None) -> int | None:
        problem = self._experiment.problem
        if key and not problem.shares_arms:
            raise Invalid(
                "these decisions shared their arms, and would count as independent ones here. Give "
                "the experiment the `assign_by` or the `period_seconds` that they were made under."
            )
        if key:
            return int(key[1:], 16)
        if not problem.shares_arms or (problem.by_group and group is None):
            return None
        return group_key(self._experiment, group, item_id(item) if problem.is_catalogue else None)

    def _period(
        self, start: float | None, time: float | None, washout: bool | None
    ) -> tuple[int | None, bool | None]:
        """The file's own period, or else the one that its time falls in. Then its washout."""
        if start is None and time is not None and (calendar := self._experiment.calendar):
            start = calendar.span(time)[0]
            washout = time < start + self._experiment.problem.washout
        return None if start is None else round(start * SECOND), washout or None

    def _denominators(
        self, text: str | None, reward: float | None, metrics: str | None
    ) -> str | None:
        """A row's `denominators`. Unless the file says otherwise, a mean is over one event."""
        problem, given = self._experiment.problem, dict(orjson.loads(text or "[]"))
        totals = orjson.loads(metrics or "{}")
        found: dict[str | None, float] = {}
        if problem.is_mean and reward is not None:
            found[None] = given.get(None, int(reward != 0 or not problem.silence_is_zero))
        for metric in problem.metrics:
            if metric.per in totals or (metric.is_mean and metric.id in totals):
                found[metric.id] = given.get(metric.id, totals.get(metric.per, 1))
        return outcomes_text(found)

    def _slot(self, arm: str | None, features: str | None = None) -> int:
        experiment, problem = self._experiment, self._experiment.problem
        if arm in problem.slots:
            return problem.slots[arm]
        if arm is None:
            raise Invalid("every row needs an arm.")
        if problem.unlisted is not None and (features or experiment.policy.learns_ids):
            return problem.unlisted
        if experiment.policy.points is not None:
            with suppress(ValueError):
                if problem.positions.min() <= float(arm) <= problem.positions.max():
                    return int(np.abs(problem.positions - float(arm)).argmin())
            raise Invalid(f"{arm!r} is not a number within this experiment's range.")
        if (id := self._meant(arm)) is None:
            raise Invalid(f"{arm!r} is not an arm of this experiment. Add it first.")
        self.renamed[arm] = id
        return problem.slots[id]

    def _meant(self, text: str) -> str | None:
        """The one arm that `text` is in another letter case, or as a number or a price."""
        keys: set[str | float] = {_folded(text), *readings(text).values()}
        found = {id for key in keys for id in self._spellings.get(key, ())}
        return found.pop() if len(found) == 1 else None

    @cached_property
    def _spellings(self) -> dict[str | float, set[str]]:
        spellings: dict[str | float, set[str]] = {}
        for arm in self._experiment.definition.arms:
            for key in (_folded(arm.id), readings(arm.id).get("point"), arm.price, arm.factor):
                if key is not None:
                    spellings.setdefault(key, set()).add(arm.id)
        return spellings

    def _candidates(self, text: str | None) -> str | None:
        slots = self._experiment.problem.slots
        named = orjson.loads(text) if text else None
        return json_text(named and [id if id in slots else self._meant(id) or id for id in named])

    def _reward(self, reward: float | None, observation: str | None) -> float | None:
        if reward is None and observation is None:
            return None
        reward = reward_value(self._experiment, reward, orjson.loads(observation or "null"))
        if reward or not self._experiment.problem.silence_is_zero:
            within_bounds(self._experiment, reward)
        return reward

    def _metrics(self, text: str | None) -> str | None:
        experiment = self._experiment
        for name, total in (orjson.loads(text) if text else {}).items():
            if name in experiment.definition.metrics and metric_value(experiment, name, total):
                within_bounds(experiment, total, name)
        return text

    def _note_length(self, vector: Vector, text: str | None) -> None:
        note_length(self.lengths, vector, orjson.loads(text or "null"))

    def _opponent(self, opponent: str | None, arm: str) -> int:
        if opponent is None or (slot := self._slot(opponent)) == self._slot(arm):
            raise Invalid("A duel needs another arm as its opponent.")
        return slot

    def _entry(self, feature: int | None) -> int:
        length = self._experiment.policy.row_length or 0
        if feature is None or not 0 <= feature < length:
            raise Invalid(f"It must be an index below {length}.")
        return feature

    def _offer(
        self,
        text: str | None,
        arm: str | None,
        price: float | None,
        list_price: float | None,
        cost: float | None,
        value: float | None,
    ) -> tuple[str | None, str, float, float]:
        """The item, the arm, the quote and the margin. An arm implies a quote, and the reverse."""
        arms = [each for each in self._experiment.problem.arms if each.factor]
        item = orjson.loads(text or "{}")
        item |= {n: v for n, v in (("price", list_price), ("cost", cost)) if v is not None}
        drawn = None if arm is None else self._experiment.problem.arms[self._slot(arm)]
        if price is not None and price <= 0:
            raise Invalid(f"its `price` is {price:g}. Leave out what was given away.")
        if price is None and (drawn is None or "price" not in item):
            raise Invalid("an offer needs its `price`, or else an `arm` and a `list_price`.")
        if price is not None:
            item.setdefault("price", price / ((drawn and drawn.factor) or 1))
        try:
            _check_item(item)
        except ValidationError as error:
            raise Invalid(describe(error.errors(), item, "The item")) from None
        quote = price or item["price"] * ((drawn and drawn.factor) or 1)
        drawn = drawn or min(arms, key=lambda each: abs(each.factor * item["price"] - quote))
        margin = margin_of(item, quote) if value is None else value
        return json_text(item), drawn.id, quote, margin


def _only_successes(what: str) -> Invalid:
    totals = "or give totals with the number of times shown, as in `columns=count:views`"
    return Invalid(f"{what}, with a reward of 0, {totals}.", "only_successes")


def _folded(text: str) -> str:
    """Some systems write an accent as a character of its own, which looks just the same."""
    return normalize("NFKC", text).strip().casefold()


def _each_distinct(batch: Batch, read: Callable[..., Any], *names: str) -> Sequence[Any]:
    """`read` for each row of these columns, called once for each different row."""
    count = len(batch["line"])
    rows = list(zip(*(batch.get(name) or [None] * count for name in names), strict=True))
    found = dict.fromkeys(rows)
    for row in found:
        try:
            found[row] = read(*row)
        except Invalid as error:
            raise bad_row(batch["line"][rows.index(row)], error.detail, names[0]) from None
    return list(map(found.__getitem__, rows))
