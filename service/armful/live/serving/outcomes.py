"""How a reward, or an event of a metric, counts for a decision.

Both kinds of outcome go the same way. A `metric` of None stands for the reward.
"""

import math
from typing import NamedTuple

import orjson

from armful.errors import Invalid
from armful.live.experiments.experiment import Experiment
from armful.live.runtime.clock import SECOND
from armful.live.serving.transaction import Transaction
from armful.live.serving.values import within_bounds
from armful.storage.records import Decision, RewardEvent, outcomes_text

RESENT = "resent"
"""The status of a duplicate that is not even logged. Its caller is told `duplicate`."""
COUNTED = "applied", "amended"
LEAST_LAG = 60
"""A delivery that took fewer seconds is not noted, unless that is an eighth of the window."""
RETRY_REACH = 100
"""An amount with no key is compared with this many of its decision's latest events."""


class Arrival(NamedTuple):
    """One reward, or one event of a metric."""

    value: float
    metric: str | None = None
    has_key: bool = False
    observation: str | None = None
    at: int | None = None
    """When it happened, if the caller said."""
    events: float = 1
    """How many events `value` is the total of, when an alias hands a mean's over."""

    def time(self, now: int) -> int:
        """When it happened. The caller's clock may be a little ahead."""
        return now if self.at is None else min(self.at, now)

    def latest_time(self, now: int) -> int:
        """The latest that it may have happened, since `at` may have been cut to whole seconds or
        milliseconds. Otherwise a quick click would seem to come before its decision."""
        if self.at is None:
            return now
        return self.at + next(step for step in (SECOND, 1_000, 1) if self.at % step == 0) - 1


def judge(
    transaction: Transaction, experiment: Experiment, row: Decision, arrival: Arrival
) -> tuple[str, float | None]:
    """An arrival's status, and what counts after it. Raises `Invalid` if that is out of bounds."""
    if not row.void and _is_retry(transaction, experiment, row, arrival):
        return RESENT, _total(row, arrival.metric)
    return _judge_at(transaction, experiment, row, arrival, transaction.now)


def apply(
    transaction: Transaction, experiment: Experiment, shown: Decision, arrival: Arrival
) -> str:
    """Records it under the decision that counts for `shown`, and returns its status."""
    row, metric = transaction.drawn_for(shown), arrival.metric
    assert row is not None
    status, total = judge(transaction, experiment, row, arrival)
    if status == RESENT:
        return "duplicate"
    time = arrival.time(transaction.now)
    if metric is None or _is_needed_again(experiment, row, arrival, status, time):
        row = transaction.log_event(row, arrival.value, status, metric, at=arrival.at)
    if status == "late":
        row = _noted_as_late(transaction, experiment, row, metric, time)
    elif status == "applied":
        assert total is not None
        row = _counted(transaction, experiment, row, shown, arrival, total, transaction.now)
    transaction.update(row)
    return status


def count_overdue(transaction: Transaction, experiment: Experiment, row: Decision) -> bool:
    """Lets those of a decision's late events count that a longer window now covers.

    It needs the decision's lock, and says whether there were any.
    """
    covered = [
        metric
        for metric, delay in row.overdue_delays().items()
        if (metric is None or metric in experiment.definition.metrics)
        and delay <= experiment.rules(metric).window_seconds
    ]
    for metric in covered:
        next_delay = None
        for event in uncounted(transaction, row, metric):
            delay = (event.time - row.created_at) / SECOND
            if delay > experiment.rules(metric).window_seconds:
                next_delay = delay
                break
            row = _recounted(transaction, experiment, row, event)
        row = with_overdue(transaction, experiment, row, metric, next_delay)
        transaction.update(row)
    return bool(covered)


def with_overdue(
    transaction: Transaction,
    experiment: Experiment,
    row: Decision,
    metric: str | None,
    delay: float | None,
) -> Decision:
    """`row`, with the `delay` of this outcome's first late event that could still count."""
    delays = row.overdue_delays()
    for sign, own in ((-1, delays.pop(metric, None)), (1, delay)):
        if own is not None and row.counts:
            transaction.changes[experiment.key].add_overdue(row, metric, sign, own)
    if delay is not None:
        delays[metric] = delay
    return row._replace(overdue=outcomes_text(delays))


def first_reward_time(transaction: Transaction, row: Decision) -> int:
    counted = (each for each in transaction.events_of(row) if each.status in COUNTED)
    return min((each.time for each in counted if each.metric is None), default=row.created_at)


def _total(row: Decision, metric: str | None) -> float | None:
    return row.reward if metric is None else row.metric_totals().get(metric)


def _guards_retries(experiment: Experiment, metric: str | None) -> bool:
    """Whether amounts add up although the owner never asked, and may not know to send keys."""
    is_sum = experiment.rules(metric).aggregate == "sum"
    return is_sum and experiment.is_defaulted(metric, "aggregate")


def _is_needed_again(
    experiment: Experiment, row: Decision, arrival: Arrival, status: str, time: int
) -> bool:
    """Whether to log a metric's event. They can be many, so only those to be read again are."""
    rules = experiment.rules(arrival.metric)
    if status == "late":
        return rules.aggregate != "first" or _is_earliest(row, arrival.metric, time)
    may_be_overtaken = rules.aggregate in ("first", "last")
    return status == "applied" and bool(
        may_be_overtaken or _guards_retries(experiment, arrival.metric)
    )


def _is_earliest(row: Decision, metric: str | None, time: int) -> bool:
    """Whether no late event of this outcome came before `time`. An alias can bring older ones."""
    return (time - row.created_at) / SECOND < row.overdue_delays().get(metric, math.inf)


def _is_retry(
    transaction: Transaction, experiment: Experiment, row: Decision, arrival: Arrival
) -> bool:
    if arrival.has_key or not _guards_retries(experiment, arrival.metric):
        return False
    if arrival.at is None and experiment.is_look_up(row):
        return False  # many customers each buy one of the item
    return any(
        (event.metric, event.value, event.at) == (arrival.metric, arrival.value, arrival.at)
        and event.status in ("applied", "late")
        for event in transaction.events_of(row, RETRY_REACH)
    )


def _judge_at(
    transaction: Transaction, experiment: Experiment, row: Decision, arrival: Arrival, heard: int
) -> tuple[str, float | None]:
    metric, time, latest = arrival.metric, arrival.time(heard), arrival.latest_time(heard)
    rules, before = experiment.rules(metric), _total(row, metric)
    if row.void:
        return "void", before
    if metric is not None and not _is_measured(experiment, row, metric):
        return "before_metric", before
    start = row.period if row.period and experiment.is_look_up(row) else row.created_at
    if arrival.at is not None and latest < start:
        return "before_decision", before
    if rules.after_seconds and latest < start + rules.after_seconds * SECOND:
        return "early", before
    is_same = arrival.value == before and (metric or arrival.observation == row.observation)
    if is_same and rules.aggregate not in ("sum", "mean"):
        return RESENT, before
    keeps_one = before is not None and rules.aggregate in ("first", "last")
    if keeps_one and _is_older(transaction, row, arrival) != (rules.aggregate == "first"):
        return "duplicate", before
    if time > experiment.expiry(row, round(rules.window_seconds * SECOND)):
        return "late", before
    return "applied", _combined(experiment, before, arrival)


def _is_measured(experiment: Experiment, row: Decision, metric: str) -> bool:
    """Whether the metric counts for this decision. It does not for those made before it."""
    return row.created_at >= (experiment.setup.metrics[metric].since or 0)


def _is_older(transaction: Transaction, row: Decision, arrival: Arrival) -> bool:
    """Whether it happened before the event that counts now. An amendment is never overtaken."""
    if arrival.at is None:
        return False
    events = transaction.events_of(row, RETRY_REACH)
    own = [each for each in events if each.metric == arrival.metric and each.status in COUNTED]
    return bool(own) and own[-1].status == "applied" and arrival.at < own[-1].time


def _combined(experiment: Experiment, before: float | None, arrival: Arrival) -> float:
    """What counts once the arrival has joined what counted `before`."""
    value, metric = arrival.value, arrival.metric
    aggregate = experiment.rules(metric).aggregate
    if aggregate == "mean":
        within_bounds(experiment, value / arrival.events, metric)
        return (before or 0) + value
    if before is None or aggregate in ("first", "last"):
        return within_bounds(experiment, value, metric)
    if aggregate == "max":
        return max(before, within_bounds(experiment, value, metric))
    # Twelve digits of the terms, so that a refund cancels its purchase exactly.
    digits = 12 - math.floor(math.log10(max(abs(before), abs(value), 1e-290)))
    return within_bounds(experiment, round(before + value, digits), metric, "The decision's total")


def _counted(
    transaction: Transaction,
    experiment: Experiment,
    row: Decision,
    shown: Decision,
    arrival: Arrival,
    total: float,
    heard: int,
) -> Decision:
    """Returns `row` with the outcome's new `total`, and notes the change for learning."""
    changes, metric = transaction.changes[experiment.key], arrival.metric
    after = row._replace(denominators=_denominators(experiment, row, arrival, total))
    if metric is None:
        # Not below zero, which it could be if this replica's clock is behind.
        delay = max(heard - row.created_at, 0) / SECOND
        after = after._replace(
            reward=total,
            observation=arrival.observation,
            delay=delay if row.delay is None else row.delay,
            reward_value=_worth(experiment, row, shown, total),
        )
        changes.replace_reward(row, after)
    else:
        after = after._replace(metrics=orjson.dumps(row.metric_totals() | {metric: total}).decode())
        changes.replace_metrics(row, after)
    lag = (heard - arrival.time(heard)) / SECOND
    if lag > min(LEAST_LAG, experiment.rules(metric).window_seconds / 8):
        lags = row.delivery_lags()
        if lag > lags.get(metric, 0):
            after = after._replace(lags=outcomes_text(lags | {metric: lag}))
            changes.add_lag(row, metric, -1)
            changes.add_lag(after, metric, 1)
    return after


def _denominators(
    experiment: Experiment, row: Decision, arrival: Arrival, total: float
) -> str | None:
    """The row's new `denominators`: a mean's number of events, or the total of a ratio's `per`."""
    metric, denominators = arrival.metric, row.ratio_denominators()
    if experiment.rules(metric).aggregate == "mean":
        denominators[metric] = denominators.get(metric, 0) + arrival.events
    for name, rules in experiment.definition.metrics.items():
        if metric and rules.per == metric and _is_measured(experiment, row, name):
            denominators[name] = total
    return outcomes_text(denominators)


def _worth(experiment: Experiment, drawn: Decision, shown: Decision, reward: float) -> float | None:
    """What the new `reward` is worth, if that is not what the drawn arm is.

    A sale at a stand-in's price earns that price.
    """
    own, value = experiment.value_of(drawn), experiment.value_of(shown)
    earlier = own if drawn.reward_value is None else drawn.reward_value
    if drawn.reward == reward:
        value = earlier
    elif drawn.reward and value != earlier and experiment.definition.reward.aggregate == "sum":
        share = min(max(drawn.reward / reward, 0), 1) if reward else 1
        value = share * earlier + (1 - share) * value
    return None if value == own else value


def _noted_as_late(
    transaction: Transaction, experiment: Experiment, row: Decision, metric: str | None, time: int
) -> Decision:
    if metric is None:
        row = _with_late_events(transaction, experiment, row, 1)
    # An imported row came settled, and a measured row is not kept, so neither can count later.
    can_count = row.import_id is None and experiment.policy.feedback != "row"
    if not (can_count and _is_earliest(row, metric, time)):
        return row
    return with_overdue(transaction, experiment, row, metric, (time - row.created_at) / SECOND)


def _with_late_events(
    transaction: Transaction, experiment: Experiment, row: Decision, added: int
) -> Decision:
    if row.counts:
        transaction.changes[experiment.key].add(row, late=added)
    return row._replace(late_events=(row.late_events or 0) + added or None)


def uncounted(transaction: Transaction, row: Decision, metric: str | None) -> list[RewardEvent]:
    """The outcome's late events, oldest first. An amendment has settled those before it."""
    events: list[RewardEvent] = []
    for event in transaction.events_of(row):
        if event.metric == metric and event.status in ("amended", "withdrawn"):
            events.clear()
        elif event.metric == metric and event.status == "late":
            events.append(event)
    return sorted(events, key=lambda event: event.time)


def _recounted(
    transaction: Transaction, experiment: Experiment, row: Decision, event: RewardEvent
) -> Decision:
    """`row`, after a late event has been judged again as of the time at which it came."""
    arrival = Arrival(event.value, event.metric, at=event.at)
    try:
        status, total = _judge_at(transaction, experiment, row, arrival, event.created_at)
    except Invalid:  # it is out of bounds
        return row
    if status == "applied" and total is not None:
        row = _counted(transaction, experiment, row, row, arrival, total, event.created_at)
    transaction.restate(event._replace(status="duplicate" if status == RESENT else status))
    return _with_late_events(transaction, experiment, row, -1) if event.metric is None else row
