"""Changes to the log, and the two forms that they take: inbox messages, and `Events` to learn.

Live traffic, imports and rebuilds all come through here, so they cannot learn differently. The
columns that travel are those that `records.Decision` marks as `Learned`. A message is a JSON object
of them, with the count of `rows`. A column that is all null is left out, and one whose numbers are
all the same is that number alone. The ids are joined, in Base64.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import cycle, repeat
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import orjson

from armful.bandits.events import CALLERS, Call, Events, HoldoutSide
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.types import Array
from armful.live.runtime.clock import SECOND
from armful.storage.ids import DECISION_BYTES
from armful.storage.records import JSON, OUTCOME, Decision, Learned, columns_of, marked

DISTRIBUTION = np.dtype("<f4")
BLANKS: dict[str, float] = {name: mark.blank for name, mark in marked(Learned).items()}
DOCUMENTS = BLANKS.keys() & marked(JSON)
SCALARS = BLANKS.keys() - DOCUMENTS
FLAGS: dict[str, int] = {name: flag.value for name, flag in marked(Call).items()}
PASSED_ON = BLANKS.keys() & {each.name for each in fields(Events)}
"""The columns that `Events` has under the same name."""
INTRICATE = marked(OUTCOME).keys() - {"reward", "observation"} | {"stands_in_for", "repeat"}
"""A row with none of these columns only adds one decision, and its reward if it has one."""
SIGNS = ("issued", "observed", "late", "moved")
NO_SUBJECT = Call.NO_SUBJECT.value

Columns = dict[str, Any]
Ratio = tuple[float, float]


class MetricChange(NamedTuple):
    """The fields of `Events` that tell of a metric's total, a ratio, or an event that was slow."""

    metric: str | None = None
    measured: int = 0
    amount: float = 0
    denominator: float = 0
    overdue: int = 0
    overdue_delay: float = 0
    lagged: int = 0
    lag: float = 0


class Changes:
    """Decisions of one experiment, each with what to add or take back."""

    def __init__(self, whole: Iterable[Decision] = (), sign: int = 1) -> None:
        """It starts with all that the log holds of the `whole` decisions."""
        self._decisions: list[Decision] = []
        self._signs: list[tuple[int, int, int, int]] = []
        self._metrics: dict[int, MetricChange] = {}  # by row
        for decision in whole:
            self.add_whole(decision, sign)

    def __len__(self) -> int:
        return len(self._decisions)

    def add(
        self, row: Decision, issued: int = 0, observed: int = 0, late: int = 0, moved: int = 0
    ) -> None:
        if observed and row.reward_value is not None:  # it is not worth what the decision is
            self.add(row, issued, 0, late, moved)
            row = row._replace(value=row.reward_value, value_given=True)
            issued = late = moved = 0
        if observed and row.denominators:
            count = row.ratio_denominators().get(None, 0)
            self._metrics[len(self)] = MetricChange(denominator=count)
        self._decisions.append(row)
        copies = row.repeat or 1
        self._signs.append((issued * copies, observed * copies, late, moved))

    def add_new(self, rows: list[Decision]) -> None:
        self._decisions += rows
        self._signs += [(1, 0, 0, 0)] * len(rows)

    def replace_reward(self, before: Decision, after: Decision) -> None:
        if before.counts and before.reward is not None:
            self.add(before, observed=-1)
        if after.counts and after.reward is not None:
            self.add(after, observed=1)

    def replace_metrics(self, before: Decision, after: Decision) -> None:
        """Takes back those of a decision's totals that have changed, and adds them anew."""
        if after.counts:
            old, new = _metrics_of(before), _metrics_of(after)
            self._add_metrics(before, old.items() - new.items(), -1)
            self._add_metrics(after, new.items() - old.items(), 1)

    def _add_metrics(self, row: Decision, metrics: Iterable[tuple[str, Ratio]], sign: int) -> None:
        for name, ratio in sorted(metrics):
            self._metrics[len(self)] = MetricChange(name, sign * (row.repeat or 1), *ratio)
            self.add(row)

    def add_lag(self, row: Decision, metric: str | None, sign: int) -> None:
        """Adds the decision's longest lag, if any, of this metric or with None of the reward."""
        if row.counts and (lag := row.delivery_lags().get(metric)):
            self._metrics[len(self)] = MetricChange(metric, lagged=sign, lag=lag)
            self.add(row)

    def add_overdue(self, row: Decision, metric: str | None, sign: int, delay: float) -> None:
        """Adds that the decision has a late event of this metric, or with None of the reward."""
        self._metrics[len(self)] = MetricChange(metric, overdue=sign, overdue_delay=delay)
        self.add(row)

    def add_whole(self, decision: Decision, sign: int = 1) -> None:
        """Adds all that the log holds of a decision, or with a `sign` of -1 takes it back."""
        if decision.counts:
            observed, late = decision.reward is not None, decision.late_events or 0
            self.add(decision, sign, sign * observed, sign * late, sign * bool(decision.moved))
            if decision.metrics:
                self._add_metrics(decision, _metrics_of(decision).items(), sign)
            if decision.lags:
                for metric in decision.delivery_lags():
                    self.add_lag(decision, metric, sign)
            if decision.overdue:
                for metric, delay in decision.overdue_delays().items():
                    self.add_overdue(decision, metric, sign, delay)

    def message(self) -> bytes:
        return _encoded(self._columns())

    def events(self, problem: Problem) -> Events:
        """What its message would teach, without writing one."""
        columns = self._columns()
        columns |= {name: orjson.loads(columns[name]) for name in DOCUMENTS & columns.keys()}
        return _events([columns], problem)

    def _columns(self) -> Columns:
        changes: Columns = dict(zip(SIGNS, zip(*self._signs, strict=True), strict=True))
        if self._metrics:
            rows = list(map(self._metrics.get, range(len(self)), repeat(MetricChange())))
            changes.update(zip(MetricChange._fields, zip(*rows, strict=True), strict=True))
        return _to_learn(columns_of(self._decisions), changes)


def _metrics_of(row: Decision) -> dict[str, Ratio]:
    """Each metric's total, and its denominator if it is a ratio. A ratio may have either alone."""
    totals, denominators = row.metric_totals(), row.ratio_denominators()
    names = [name for name in (*totals, *denominators) if name is not None]
    return {name: (totals.get(name, 0), denominators.get(name, 0)) for name in names}


def whole_message(log: Mapping[str, Sequence[Any]]) -> bytes | None:
    """The message for new rows, given as the columns that are in use. None if no row counts."""
    if log.keys().isdisjoint(INTRICATE):
        return plain_message(log)
    changes = Changes(map(Decision, *(log.get(name, repeat(None)) for name in Decision._fields)))
    return changes.message() if changes else None


def plain_message(log: Mapping[str, Sequence[Any]]) -> bytes:
    """The message for new rows that have none of the `INTRICATE` columns."""
    observed = [int(reward is not None) for reward in log.get("reward", [None])]
    return _encoded(_to_learn(log, {"issued": [1], "observed": observed}))


def learn(knowledge: Knowledge, changes: Changes | Iterable[bytes], now: int) -> None:
    """Teaches `knowledge` these changes, or the changes in these messages."""
    if not isinstance(changes, Changes):
        events = events_of(changes, knowledge.problem)
    elif changes:
        events = changes.events(knowledge.problem)
    else:
        return
    knowledge.learn(knowledge.redated(events, now / SECOND), now / SECOND)


def events_of(messages: Iterable[bytes], problem: Problem) -> Events:
    parts = list(map(orjson.loads, messages))
    for part in parts:
        part["id"] = b64decode(part.get("id", ""))
    return _events(parts, problem)


def _to_learn(log: Mapping[str, Sequence[Any]], changes: Columns) -> Columns:
    """What learning needs of the log's columns, beside `changes`. Documents stay JSON text."""
    used, subjects = log.keys(), log.get("subject")
    columns: Columns = {name: log[name] for name in used & SCALARS} | changes
    calls = [NO_SUBJECT * (subject is None) for subject in subjects or [None]]
    for name in used & FLAGS:
        flag = FLAGS[name]
        calls = [call | flag * (own is not None) for call, own in zip(cycle(calls), log[name])]
    columns["call"] = calls
    if (values := columns.pop("value", None)) and "value_given" in used:
        given = zip(values, log["value_given"], strict=True)
        columns["value"] = [value if is_given else None for value, is_given in given]
    if "context" in used or "features" in used:
        columns["caller"] = list(map(_caller, log["id"], subjects or repeat(None)))
    if "distribution" in used:
        texts = {row: (row or b"").hex() for row in set(log["distribution"])}
        columns["distribution"] = list(map(texts.get, log["distribution"]))
    for name, column in columns.items():
        if column[0] == column[-1] and column.count(column[0]) == len(column):
            columns[name] = column[0]
    for name in used & DOCUMENTS:
        columns[name] = f"[{','.join([text or 'null' for text in log[name]])}]"
    columns["rows"], columns["id"] = len(log["id"]), b"".join(log["id"])
    return columns


def _caller(decision: bytes, subject: str | None) -> int:
    return (decision[-1] if subject is None else crc32(subject.encode())) % CALLERS


def _encoded(columns: Columns) -> bytes:
    for name in DOCUMENTS.intersection(columns):
        columns[name] = orjson.Fragment(columns[name])
    columns["id"] = b64encode(columns["id"]).decode()
    return orjson.dumps(columns)


def _events(parts: Sequence[Columns], problem: Problem) -> Events:
    names, count = set().union(*parts), sum(part["rows"] for part in parts)

    def column(name: str, blank: object = None) -> list[Any]:
        rows: list[Any] = []
        for part in parts:
            own = part.get(name, blank)
            rows += own if type(own) in (list, tuple) else [own] * part["rows"]
        return rows

    def numbers(name: str, blank: float = 0.0) -> Array:
        """(1, n). Null is the column's own blank, if the log has that column."""
        blank = BLANKS.get(name, blank)
        if name not in names:
            return np.full((1, count), blank)
        array = np.array([column(name)], float)
        array[np.isnan(array)] = blank
        return array.astype(type(blank), copy=False)

    is_shared, held_out, moved = problem.unlisted is not None, numbers("held_out"), numbers("moved")
    found: Columns = {
        "arm": numbers("slot"),
        "time": numbers("created_at") / SECOND,
        "side": (held_out == 0) * HoldoutSide.POLICY.value
        + (held_out == 1) * HoldoutSide.HOLDOUT.value,
        "settled": numbers("import_id") >= 0,
        "moved": moved if moved.any() else None,
        "period": numbers("period") / SECOND if "period" in names else None,
        "call": numbers("call", 0),
        "caller": numbers("caller", 0),
        "distribution": None,
        "observation": _observations(column("observation")) if "observation" in names else None,
        "items": column("item") if "item" in names else None,
        "keys": _keys(parts) if is_shared else None,
        "ids": column("arm", "") if is_shared else None,
    }
    if problem.comparable:
        found["distribution"] = _distributions(column("distribution", ""), problem.size)
    always = {"issued", "observed", "late", "reward", "probability", "delay", "partner"}
    for name in always | (names & PASSED_ON - found.keys()):
        found[name] = column(name) if name in DOCUMENTS else numbers(name)
    if "metric" in names:  # one that has been removed since is passed over
        found |= {name: numbers(name) for name in names & {*MetricChange._fields} - {"metric"}}
        places = {each.id: index for index, each in enumerate(problem.metrics)}
        found["metric"] = np.array([[places.get(name, -1) for name in column("metric")]])
        found["measured"] *= found["metric"] >= 0
        for sign in names & {"overdue", "lagged"}:
            found[sign] *= [name is None or name in places for name in column("metric")]
    return Events(**found)


def _keys(parts: Sequence[Columns]) -> Array | None:
    """The decisions' ids, unless any of the messages lacks them."""
    if not all(part["id"] for part in parts):
        return None
    return np.frombuffer(b"".join([part["id"] for part in parts]), f"V{DECISION_BYTES}")[None]


def _distributions(rows: Sequence[str], size: int) -> Array:
    distinct = {row: index for index, row in enumerate(set(rows))}
    width = 2 * DISTRIBUTION.itemsize * size  # rows from before an arm was added are shorter
    joined = bytes.fromhex("".join([row.ljust(width, "0") for row in distinct]))
    table = np.frombuffer(joined, DISTRIBUTION).astype(float).reshape(len(distinct), size)
    return table[None, list(map(distinct.__getitem__, rows))]


def _observations(rows: Sequence[list[float] | None]) -> Array:
    blank = [0.0] * max(len(row or ()) for row in rows)
    return np.array([[row or blank for row in rows]])
