"""Changes to the log, on their way to the maths.

Live traffic, imports and rebuilds all take this one road, so they cannot learn differently.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from armful.bandits.events import Call, Events, Group
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.types import Array
from armful.live.runtime.clock import SECOND
from armful.storage.learning import pack, unpack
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
DOCUMENTS = ("context", "features", "observation")


class Changes:
    """Decisions of one experiment, each with what to add or take back."""

    def __init__(self) -> None:
        self.decisions: list[Decision] = []
        self.signs: list[tuple[int, int, int, int]] = []  # issued, observed, late, moved

    def __len__(self) -> int:
        return len(self.decisions)

    def add(
        self, decision: Decision, issued: int = 0, observed: int = 0, late: int = 0, moved: int = 0
    ) -> None:
        if observed and decision.reward_value is not None:  # it is not worth what the decision is
            self.add(decision, issued, 0, late, moved)
            decision = decision._replace(value=decision.reward_value, value_given=True)
            issued = late = moved = 0
        self.decisions.append(decision)
        self.signs.append((issued, observed, late, moved))

    def add_new(self, decisions: Sequence[Decision]) -> None:
        self.decisions += decisions
        self.signs += [(1, 0, 0, 0)] * len(decisions)

    def add_whole(self, decision: Decision, sign: int = 1) -> None:
        """Everything that the log holds of a decision."""
        if not decision.void and decision.stands_in_for is None:
            observed, late = decision.reward is not None, decision.late_events or 0
            self.add(decision, sign, sign * observed, sign * late, sign * bool(decision.moved))

    def message(self) -> bytes:
        count = len(self)
        columns = dict(zip(Decision._fields, zip(*self.decisions, strict=True), strict=True))
        used = {name: values for name, values in columns.items() if values.count(None) < count}
        arrays = {name: np.array(used[name], float) for name in NUMBERS if name in used}
        signs = np.array(list(zip(*self.signs, strict=True)), np.int32)
        arrays["signs"] = signs[:3].T
        if signs[3].any():
            arrays["moved"] = signs[3]
        if "value_given" in used:
            given = np.array(used["value_given"], bool)
            arrays["value"] = np.where(given, np.array(used["value"], float), np.nan)
        arrays["call"] = np.zeros(count, np.uint8)
        for flag, marked in (
            (Call.NO_SUBJECT, ~_present(columns["subject"])),
            (Call.CANDIDATES, _present(columns["candidates"]) | _present(columns["value_given"])),
        ):
            arrays["call"][marked] |= flag.value
        for name in used.keys() & DOCUMENTS:
            text = "[" + ",".join(value or "null" for value in used[name]) + "]"
            arrays[name] = np.frombuffer(text.encode(), np.uint8)
        if "distribution" in used:
            rows = [row or b"" for row in used["distribution"]]
            width = max(map(len, rows))  # it grows when an arm is added
            joined = b"".join([row.ljust(width, b"\0") for row in rows])
            arrays["distribution"] = np.frombuffer(joined, DISTRIBUTION).reshape(count, -1)
        return pack(arrays)


def _present(column: Sequence[object]) -> Array:
    missing = column.count(None)
    if missing in (0, len(column)):
        return np.full(len(column), not missing)
    return np.array([item is not None for item in column])


def learn(knowledge: Knowledge, messages: Sequence[bytes], now: int) -> None:
    events = events_of(messages, knowledge.problem)
    knowledge.learn(knowledge.redated(events, now / SECOND), now / SECOND)


def events_of(messages: Sequence[bytes], problem: Problem) -> Events:
    parts = [unpack(message) for message in messages]

    def numbers(name: str) -> Array:
        """(1, n), NaN where there is none."""
        columns = [p[name] if name in p else np.full(len(p["signs"]), np.nan) for p in parts]
        return np.concatenate(columns)[None]

    def documents(name: str) -> list[Any] | None:
        if not any(name in part for part in parts):
            return None
        rows: list[Any] = []
        for part in parts:
            rows += orjson.loads(part[name].data) if name in part else [None] * len(part["signs"])
        return rows

    issued, observed, late = np.concatenate([part["signs"] for part in parts]).T[:, None]
    held_out = numbers("held_out")
    return Events(
        arm=numbers("slot").astype(int),
        time=numbers("created_at") / SECOND,
        issued=issued.astype(float),
        observed=observed.astype(float),
        reward=np.nan_to_num(numbers("reward")),
        probability=numbers("probability"),
        group=(held_out == 0) * Group.POLICY + (held_out == 1) * Group.HOLDOUT,
        delay=np.nan_to_num(numbers("delay")),
        settled=~np.isnan(numbers("import_id")),
        late=late.astype(float),
        value=numbers("value") if any("value" in part for part in parts) else None,
        call=np.nan_to_num(numbers("call")).astype(int),
        moved=np.nan_to_num(numbers("moved")),
        distribution=_distributions(parts, problem.size) if problem.comparable else None,
        context=documents("context"),
        features=documents("features"),
        partner=np.nan_to_num(numbers("partner"), nan=-1).astype(int),
        observation=_observations(documents("observation")),
    )


def _distributions(parts: Sequence[dict[str, Array]], arms: int) -> Array:
    rows = np.zeros((sum(len(part["signs"]) for part in parts), arms))
    start = 0
    for part in parts:
        end = start + len(part["signs"])
        if "distribution" in part:
            rows[start:end, : part["distribution"].shape[1]] = part["distribution"]
        start = end
    return rows[None]


def _observations(rows: list[list[float] | None] | None) -> Array | None:
    if rows is None:
        return None
    blank = [0.0] * max(len(row or ()) for row in rows)
    return np.array([[row or blank for row in rows]])
