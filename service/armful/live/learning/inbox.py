"""Inbox messages: changes to the log, in the form in which they are learned.

Live traffic, imports and rebuilds all go through them, so they cannot learn differently. A message
is a JSON object of columns, with the count of `rows`. A column that is all null is left out, and
one whose numbers are all the same is that number alone.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import orjson

from armful.bandits.events import Call, Events, Group
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.types import Array
from armful.live.runtime.clock import SECOND
from armful.storage.learning import unpack
from armful.storage.records import Decision

DISTRIBUTION = np.dtype("<f4")
NUMBERS = (
    "created_at",
    "slot",
    "probability",
    "held_out",
    "partner",
    "import_id",
    "reward",
    "delay",
)
SIGNS = ("issued", "observed", "late", "moved")
DOCUMENTS = ("context", "features", "observation")
NO_SUBJECT, CANDIDATES = Call.NO_SUBJECT.value, Call.CANDIDATES.value

Columns = dict[str, Any]


class Changes:
    """Decisions of one experiment, each with what to add or take back."""

    def __init__(self) -> None:
        self._decisions: list[Decision] = []
        self._signs: list[tuple[int, int, int, int]] = []

    def __len__(self) -> int:
        return len(self._decisions)

    def add(
        self, row: Decision, issued: int = 0, observed: int = 0, late: int = 0, moved: int = 0
    ) -> None:
        if observed and row.reward_value is not None:  # it is not worth what the decision is
            self.add(row, issued, 0, late, moved)
            row, issued, late, moved = (
                row._replace(value=row.reward_value, value_given=True),
                0,
                0,
                0,
            )
        self._decisions.append(row)
        self._signs.append((issued, observed, late, moved))

    def add_whole(self, decision: Decision, sign: int = 1) -> None:
        """Everything that the log holds of a decision."""
        if not decision.void and decision.stands_in_for is None:
            observed, late = decision.reward is not None, decision.late_events or 0
            self.add(decision, sign, sign * observed, sign * late, sign * bool(decision.moved))

    def message(self) -> bytes:
        count = len(self)
        log = dict(zip(Decision._fields, zip(*self._decisions, strict=True), strict=True))
        used = {name for name, column in log.items() if column.count(None) < count}
        columns: Columns = {name: log[name] for name in used.intersection(NUMBERS)}
        columns.update(zip(SIGNS, zip(*self._signs, strict=True), strict=True))
        columns["call"] = [NO_SUBJECT]
        if not used.isdisjoint(("subject", "candidates", "value_given")):
            columns["call"] = [_call(row) for row in self._decisions]
        if "value_given" in used:
            columns["value"] = [row.value if row.value_given else None for row in self._decisions]
        if "distribution" in used:
            texts = {row: (row or b"").hex() for row in set(log["distribution"])}
            columns["distribution"] = list(map(texts.get, log["distribution"]))
        for name, column in columns.items():
            columns[name] = column[0] if column.count(column[0]) == len(column) else column
        for name in used.intersection(DOCUMENTS):
            columns[name] = orjson.Fragment(f"[{','.join([text or 'null' for text in log[name]])}]")
        return orjson.dumps({"rows": count, **columns})


def _call(row: Decision) -> int:
    return NO_SUBJECT * (row.subject is None) | CANDIDATES * bool(row.candidates or row.value_given)


def learn(knowledge: Knowledge, messages: Iterable[bytes], now: int) -> None:
    events = events_of(messages, knowledge.problem)
    knowledge.learn(knowledge.redated(events, now / SECOND), now / SECOND)


def events_of(messages: Iterable[bytes], problem: Problem) -> Events:
    parts = [
        orjson.loads(each) if each.startswith(b"{") else _first_format(each) for each in messages
    ]
    names, count = set().union(*parts), sum(part["rows"] for part in parts)

    def column(name: str, blank: object = None) -> list[Any]:
        rows: list[Any] = []
        for part in parts:
            own = part.get(name, blank)
            rows += own if type(own) is list else [own] * part["rows"]
        return rows

    def numbers(name: str, blank: float = 0.0) -> Array:
        """(1, n), with `blank` for null."""
        if name not in names:
            return np.full((1, count), blank)
        array = np.array([column(name)], float)
        array[np.isnan(array)] = blank
        return array

    held_out, moved = numbers("held_out", np.nan), numbers("moved")
    distributions = column("distribution", "") if problem.comparable else None
    return Events(
        arm=numbers("slot").astype(int),
        time=numbers("created_at") / SECOND,
        issued=numbers("issued"),
        observed=numbers("observed"),
        reward=numbers("reward"),
        probability=numbers("probability", np.nan),
        group=(held_out == 0) * Group.POLICY.value + (held_out == 1) * Group.HOLDOUT.value,
        delay=numbers("delay"),
        settled=numbers("import_id", -1) >= 0,
        late=numbers("late"),
        value=numbers("value", np.nan) if "value" in names else None,
        call=numbers("call").astype(int),
        moved=moved if moved.any() else None,
        distribution=None if distributions is None else _distributions(distributions, problem.size),
        context=column("context") if "context" in names else None,
        features=column("features") if "features" in names else None,
        partner=numbers("partner", -1).astype(int),
        observation=_observations(column("observation")) if "observation" in names else None,
    )


def _distributions(rows: Sequence[str], size: int) -> Array:
    distinct = {row: index for index, row in enumerate(set(rows))}
    width = 2 * DISTRIBUTION.itemsize * size  # rows from before an arm was added are shorter
    joined = bytes.fromhex("".join([row.ljust(width, "0") for row in distinct]))
    table = np.frombuffer(joined, DISTRIBUTION).astype(float).reshape(len(distinct), size)
    return table[None, list(map(distinct.__getitem__, rows))]


def _observations(rows: Sequence[list[float] | None]) -> Array:
    blank = [0.0] * max(len(row or ()) for row in rows)
    return np.array([[row or blank for row in rows]])


def _first_format(message: bytes) -> Columns:
    """Schema 0001 wrote a message as named arrays."""
    arrays = unpack(message)
    columns: Columns = {name: arrays[name].tolist() for name in NUMBERS if name in arrays}
    columns |= dict(zip(SIGNS, arrays["signs"].T.tolist(), strict=False))
    columns |= {name: orjson.loads(arrays[name].data) for name in DOCUMENTS if name in arrays}
    if "distribution" in arrays:
        columns["distribution"] = [row.tobytes().hex() for row in arrays["distribution"]]
    return {"rows": len(arrays["signs"]), **columns}
