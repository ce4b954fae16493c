"""The rows of the log that hold the largest few amounts, kept so that they can be recounted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import fields
from math import isnan
from typing import Any

import numpy as np

from armful.bandits.events import Events
from armful.bandits.features.fields import look_up
from armful.bandits.problem import Problem
from armful.bandits.state import Stateful, from_json_array, padded, to_json_array
from armful.bandits.types import Array

KEPT = 16
CHANGES = {"issued", "observed", "measured", "late", "moved", "overdue", "lagged"}
CHANGES |= {"observation", "uncapped"}
"""The columns of `Events` that say what changed, and not which decision it was."""
DESCRIPTIONS = tuple(field.name for field in fields(Events) if field.name not in (*CHANGES, "keys"))
"""Only `auto`'s sample reads keys, and it holds true amounts, which no recount changes."""
BLANKS = dict.fromkeys(("value", "holdout", "agreement", "price", "period", "compared_at"), np.nan)
BLANKS |= dict.fromkeys(("cluster", "partner", "metric", "group_key"), -1)
"""What a row has in a column that its batch lacked, where that is neither 0 nor None."""

Rows = dict[str, Array]
"""Columns by name, each (R, n, ...). Besides those of `Events` there are `tracked`, the amount by
which rows are ranked, and `times`, how many decisions a row stands for. A gap has both at 0."""


class Largest(Stateful):
    """Every row whose amount is above `passed_over` in size, and at most `KEPT` rows in all."""

    stored = ("passed_over",)

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.passed_over = np.zeros(problem.runs)
        self.rows: Rows = {name: np.zeros((problem.runs, 0)) for name in ("tracked", "times")}

    def update(self, events: Events, amounts: Array, signs: Array) -> None:
        """Adds and takes back rows by their `signs`."""
        sizes, least = np.abs(amounts), self.passed_over[:, None]
        has_room = (self.rows["times"] > 0).sum(axis=1, keepdims=True) < KEPT
        wanted = (sizes > least) | ((sizes == least) & (least > 0) & (has_room | (signs < 0)))
        wanted &= signs != 0
        if not wanted.any():
            return
        columns = _columns(events) | {"tracked": amounts, "times": signs}
        pool = _joined(self.rows, picked(columns, wanted))
        _cancel(pool)
        pool["tracked"] *= pool["times"] > 0
        sizes = np.abs(pool["tracked"])
        order = np.argsort(-sizes, axis=1, kind="stable")
        if order.shape[1] > KEPT:
            dropped = sizes[np.arange(len(order)), order[:, KEPT]]
            self.passed_over = np.maximum(self.passed_over, dropped)
        self.rows = _taken(pool, order[:, :KEPT])

    def dump(self, prefix: str = "") -> dict[str, Array]:
        """A context or features may name a person, whom an erasure could not find here. So they
        are left out, but for the numbers of covariates, and such rows are marked as `partial`."""
        arrays = {name: column for name, column in self.rows.items() if column.dtype != object}
        documents = {n: c[0, :, 0].tolist() for n, c in self.rows.items() if c.dtype == object}
        private = [documents.pop(name) for name in ("context", "features") if name in documents]
        if private:
            had_some = np.array([list(map(any, zip(*private, strict=True)))])
            arrays["partial"] = arrays.get("partial", False) | had_some
        if "context" in self.rows.keys() - arrays.keys():
            documents["context"] = list(map(self._covariates, private[0]))
        if items := documents.get("items"):
            documents["items"] = [item and {**item, "features": None} for item in items]
        arrays["documents"] = to_json_array(documents)
        return super().dump(prefix) | {f"{prefix}rows.{n}": array for n, array in arrays.items()}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        start = f"{prefix}rows."
        if own := {n.removeprefix(start): a for n, a in arrays.items() if n.startswith(start)}:
            documents = from_json_array(own.pop("documents"))
            self.rows = own | {name: _objects(column) for name, column in documents.items()}

    def _covariates(self, context: Any) -> dict[str, float] | None:
        numbers = {name: float(numbers_in([context], name)[0]) for name in self.problem.covariates}
        return {name: number for name, number in numbers.items() if not isnan(number)} or None


def picked(rows: Rows, wanted: Array) -> Rows:
    """The `wanted` rows of each run, with gaps after them in the runs that have fewer."""
    order = np.argsort(~wanted, axis=1, kind="stable")[:, : wanted.sum(axis=1).max()]
    taken = _taken(rows | {"wanted": wanted}, order)
    return taken | {"times": taken["times"] * taken.pop("wanted")}


def as_events(rows: Rows, problem: Problem, **changes: Array) -> Events:
    """`changes` are the columns that say what to add and what to take back."""
    columns: dict[str, Any] = dict.fromkeys(("issued", "observed"), 0 * rows["times"])
    for name in rows.keys() & DESCRIPTIONS:
        is_listed = rows[name].dtype == object and problem.runs == 1
        columns[name] = rows[name][0, :, 0].tolist() if is_listed else rows[name]
    if "distribution" in columns:  # arms may have been added since
        columns["distribution"] = padded(columns["distribution"], (0, 0, problem.size))
    columns |= changes
    return Events(**columns)


def _columns(events: Events) -> Rows:
    columns = {name: getattr(events, name) for name in DESCRIPTIONS}
    return {
        name: column if isinstance(column, np.ndarray) else _objects(column)
        for name, column in columns.items()
        if column is not None
    }


def _objects(column: list[Any]) -> Array:
    return np.fromiter(column, object, len(column))[None, :, None]


def _taken(rows: Rows, order: Array) -> Rows:
    """A column may have one entry for all the runs, or for all the rows."""
    runs = np.arange(len(order))[:, None]
    return {
        name: column[runs * (len(column) > 1), order * (column.shape[1] > 1)]
        for name, column in rows.items()
    }


def _joined(first: Rows, second: Rows) -> Rows:
    (runs, split), count = first["times"].shape, second["times"].shape[1]
    joined = {}
    for name in first.keys() | second.keys():
        parts = [(at, rows[name]) for at, rows in ((0, first), (split, second)) if name in rows]
        kind = np.result_type(*(part for _, part in parts))
        shape = runs, split + count, *max(part.shape[2:] for _, part in parts)
        joined[name] = np.full(shape, None if kind == np.object_ else BLANKS.get(name, 0), kind)
        for at, part in parts:
            joined[name][:, at:][tuple(map(slice, part.shape))] = part
    return joined


def _cancel(pool: Rows) -> None:
    """Sets each row that is taken back against the row that added it, if that one was kept.

    Events have no ids. Of the rows with the same time, arm and amount, the likest is taken.
    """
    times = pool["times"]
    for run in np.flatnonzero((times < 0).any(axis=1)):
        own = {name: column[run] for name, column in pool.items() if name != "times"}
        keys = list(zip(*(own[name].tolist() for name in ("time", "arm", "tracked")), strict=True))
        added = defaultdict(list)
        for row in np.flatnonzero(times[run] > 0).tolist():
            added[keys[row]].append(row)
        for row in np.flatnonzero(times[run] < 0).tolist():
            twins = added[keys[row]]
            while twins and times[run, row] < 0:
                twin = twins[0] if len(twins) > KEPT else _likest(own, row, twins)
                cancelled = min(times[run, twin], -times[run, row])
                times[run, [twin, row]] += -cancelled, cancelled
                if not times[run, twin]:
                    twins.remove(twin)
            times[run, row] = 0


def _likest(columns: Rows, row: int, others: list[int]) -> int:
    same = (column[others] == column[row] for column in columns.values())
    likeness = sum(each.reshape(len(others), -1).all(axis=1) * 1 for each in same)
    return others[int(np.argmax(likeness))]


def numbers_in(contexts: Iterable[Any], field: str) -> Array:
    """The number that each context has in `field`, or NaN."""
    found = (look_up(context, field) for context in contexts)
    return np.array(
        [value if type(value) in (int, float, bool) else np.nan for value in found], float
    )
