"""Inbox messages: changes to the log, in the form in which they are learned.

Live traffic, imports and rebuilds all go through them, so they cannot learn differently. A message
is a JSON list of rows. A row is `NUMBERS`, the distribution in hex, and the three `DOCUMENTS`.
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
    *("created_at", "slot", "probability", "held_out", "partner", "import_id", "reward", "delay"),
    *("issued", "observed", "late", "moved", "value", "call"),
)
DOCUMENTS = ("context", "features", "observation")
NO_SUBJECT, CANDIDATES = Call.NO_SUBJECT.value, Call.CANDIDATES.value

Row = Sequence[Any]


class Changes:
    """Decisions of one experiment, each with what to add or take back."""

    def __init__(self) -> None:
        self._rows: list[Row] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self, row: Decision, issued: int = 0, observed: int = 0, late: int = 0, moved: int = 0
    ) -> None:
        value = row.value if row.value_given else None
        if observed and row.reward_value is not None:  # it is not worth what the decision is
            self.add(row, issued, 0, late, moved)
            value, issued, late, moved = row.reward_value, 0, 0, 0
        call = NO_SUBJECT * (row.subject is None)
        call |= CANDIDATES * bool(row.candidates or row.value_given)
        numbers = (
            *(row.created_at, row.slot, row.probability, row.held_out, row.partner),
            *(row.import_id, row.reward, row.delay, issued, observed, late, moved, value, call),
        )
        self._rows.append(
            (
                numbers,
                row.distribution.hex() if row.distribution else "",
                row.context and orjson.Fragment(row.context),
                row.features and orjson.Fragment(row.features),
                row.observation and orjson.Fragment(row.observation),
            )
        )

    def add_whole(self, decision: Decision, sign: int = 1) -> None:
        """Everything that the log holds of a decision."""
        if not decision.void and decision.stands_in_for is None:
            observed, late = decision.reward is not None, decision.late_events or 0
            self.add(decision, sign, sign * observed, sign * late, sign * bool(decision.moved))

    def message(self) -> bytes:
        return orjson.dumps(self._rows)


def learn(knowledge: Knowledge, messages: Iterable[bytes], now: int) -> None:
    events = events_of(messages, knowledge.problem)
    knowledge.learn(knowledge.redated(events, now / SECOND), now / SECOND)


def events_of(messages: Iterable[bytes], problem: Problem) -> Events:
    rows: list[Row] = []
    for message in messages:
        rows += orjson.loads(message) if message.startswith(b"[[") else _first_format(message)
    numbers, distributions, context, features, observations = zip(*rows, strict=True)
    table = np.array(numbers, float).T[:, None].copy()  # (columns, 1, n), with NaN for null
    absent = np.isnan(table)
    given = dict(zip(NUMBERS, table, strict=True))
    column = dict(zip(NUMBERS, np.where(absent, 0, table), strict=True))
    has = dict(zip(NUMBERS, ~absent, strict=True))
    return Events(
        arm=column["slot"].astype(int),
        time=column["created_at"] / SECOND,
        issued=column["issued"],
        observed=column["observed"],
        reward=column["reward"],
        probability=given["probability"],
        group=np.where(column["held_out"], Group.HOLDOUT, Group.POLICY) * has["held_out"],
        delay=column["delay"],
        settled=has["import_id"],
        late=column["late"],
        value=given["value"] if has["value"].any() else None,
        call=column["call"].astype(int),
        moved=column["moved"] if column["moved"].any() else None,
        distribution=_distributions(distributions, problem.size) if problem.comparable else None,
        context=list(context) if any(context) else None,
        features=list(features) if any(features) else None,
        partner=np.where(has["partner"], column["partner"], -1).astype(int),
        observation=_observations(observations) if any(observations) else None,
    )


def _distributions(rows: Sequence[str], size: int) -> Array:
    width = 2 * DISTRIBUTION.itemsize * size  # rows from before an arm was added are shorter
    joined = bytes.fromhex("".join([row.ljust(width, "0") for row in rows]))
    return np.frombuffer(joined, DISTRIBUTION).astype(float).reshape(1, len(rows), size)


def _observations(rows: Sequence[list[float] | None]) -> Array:
    blank = [0.0] * max(len(row or ()) for row in rows)
    return np.array([[row or blank for row in rows]])


def _first_format(message: bytes) -> list[Row]:
    """Schema 0001 wrote a message as named arrays, leaving out those that were all null."""
    arrays = unpack(message)
    arrays |= dict(zip(("issued", "observed", "late"), arrays["signs"].T, strict=True))
    nulls = [None] * len(arrays["signs"])
    numbers = [arrays[name].tolist() if name in arrays else nulls for name in NUMBERS]
    documents = [orjson.loads(arrays[n].data) if n in arrays else nulls for n in DOCUMENTS]
    chances = [row.tobytes().hex() for row in arrays.get("distribution", np.zeros((len(nulls), 0)))]
    return list(zip(zip(*numbers, strict=True), chances, *documents, strict=True))
