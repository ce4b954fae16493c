"""The settled part of a log, held in memory as arrays."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from armful import limits
from armful.bandits.events import Events
from armful.bandits.features.storable import count_values
from armful.bandits.problem import Problem
from armful.bandits.types import Array, RawFeatures
from armful.offline.logs.row import LoggedRow
from armful.offline.results import Caveat, Progress

ROWS_BETWEEN_REPORTS = 2_000


@dataclass(frozen=True)
class SettledLog:
    """The columns of a log's settled rows, each (n,), in time order.

    Columns of objects hold None where a row had nothing.
    """

    arm: Array
    reward: Array
    probability: Array
    """NaN where it was not logged."""
    time: Array
    context: Array
    features: Array
    candidates: Array
    partner: Array
    """The opponent's slot, or the entry measured, or −1."""
    observation: Array
    value: Array
    """NaN where it is the arm's own."""
    candidate_values: Array
    reward_value: Array
    """NaN where it is `value`."""
    subject: Array
    """A hash, good only for telling subjects apart. 0 where there is none."""

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    @property
    def contexts(self) -> list[RawFeatures] | None:
        return _listed(self.context)

    def events(self) -> Events:
        """Each row as a decision whose outcome came with it."""
        ones = np.ones((1, len(self)))
        return Events(
            arm=self.arm[None],
            time=self.time[None],
            issued=ones,
            observed=ones,
            reward=self.reward[None],
            probability=self.probability[None],
            group=np.zeros(ones.shape, np.int8),
            context=self.contexts,
            features=_listed(self.features),
        )


@dataclass(frozen=True)
class Gathered:
    log: SettledLog
    caveats: list[Caveat]
    listed_share: float
    """The share of the settled rows whose arm is one of the problem's."""
    duels: bool


class _Kept(NamedTuple):
    """What is needed of a row, in half the memory. The first fields are those of `SettledLog`."""

    arm: int
    reward: float
    probability: float | None
    time: float | None
    context: RawFeatures
    features: RawFeatures
    candidates: list[str] | None
    partner: int
    observation: list[float] | None
    value: float | None
    candidate_values: list[float | None] | None
    reward_value: float | None
    subject: int
    pending: bool


def gather(problem: Problem, rows: Iterable[LoggedRow], progress: Progress) -> Gathered:
    """The latest rows with a final outcome, as many as the limits allow."""
    kept: deque[_Kept] = deque()
    counts: Counter[str] = Counter()
    slots, held, duels = problem.slots, 0, False
    for index, row in enumerate(rows):
        if not index % ROWS_BETWEEN_REPORTS:
            progress(index / (index + limits.EVALUATION_ROWS / 4))  # the length is not known
        if not row.counts or (row.reward is None and not _has_outcome(row, problem)):
            continue
        counts["listed" if row.arm in slots else "unlisted"] += not row.pending
        if row.arm not in slots:
            continue
        duels = duels or row.opponent is not None
        if row.position and row.position > 1:
            counts["ranked"] += 1
        kept.append(_keep(row, slots))
        held += _values(kept[-1])
        while len(kept) > limits.EVALUATION_ROWS or held > limits.EVALUATION_VALUES:
            held -= _values(kept.popleft())
            counts["dropped"] += 1

    log, pending = _columns(kept)
    progress(1.0)
    early = _early(log, pending) & problem.silence_is_zero
    counts.update(pending=int(pending.sum()), early=int(early.sum()))
    listed_share = 1 - counts["unlisted"] / max(counts["unlisted"] + counts["listed"], 1)
    return Gathered(log[~(pending | early)], _caveats(counts), listed_share, duels)


def _has_outcome(row: LoggedRow, problem: Problem) -> bool:
    return problem.silence_is_zero or row.pending or row.observation is not None


def _keep(row: LoggedRow, slots: dict[str, int]) -> _Kept:
    partner = slots.get(row.opponent) if row.opponent else row.feature
    return _Kept(
        slots[row.arm],
        row.reward or 0.0,
        row.probability,
        row.time,
        row.context,
        row.features,
        row.candidates,
        -1 if partner is None else partner,
        row.observation,
        _chosen_value(row),
        row.candidate_values,
        row.reward_value,
        hash(row.subject or 0),
        row.pending,
    )


def _chosen_value(row: LoggedRow) -> float | None:
    if row.value is None and row.candidate_values and row.candidates and row.arm in row.candidates:
        return row.candidate_values[row.candidates.index(row.arm)]
    return row.value


def _values(row: _Kept) -> int:
    named = count_values(row.context) + count_values(row.features)
    offered = len(row.candidates or ()) + len(row.candidate_values or ())
    return named + offered + len(row.observation or ())


def _columns(kept: deque[_Kept]) -> tuple[SettledLog, Array]:
    """The rows in time order, and which of them are pending. Empties `kept`."""
    kinds: dict[str, type] = {"arm": int, "partner": int, "subject": int, "pending": bool}
    kinds |= dict.fromkeys(("reward", "probability", "time", "value", "reward_value"), float)
    columns: dict[str, Array] = {
        name: np.fromiter(map(attrgetter(name), kept), kinds.get(name, object), len(kept))
        for name in _Kept._fields
    }
    kept.clear()
    order, timed = np.arange(len(columns["time"])), ~np.isnan(columns["time"])
    order[timed] = order[timed][columns["time"][timed].argsort(kind="stable")]  # the rest stay put
    columns = {name: column[order] for name, column in columns.items()}
    columns["time"] = np.maximum.accumulate(np.nan_to_num(columns["time"]))
    pending = columns.pop("pending")
    return SettledLog(**columns), pending


def _early(log: SettledLog, pending: Array) -> Array:
    """The rewarded rows among pending ones, if the caller reports no zeros.

    A click settles its row at once and silence only when the window closes. Keeping those
    clicks without the silences beside them would put the click rate near 1.
    """
    early = np.zeros(len(log), bool)
    if pending.any():
        first, last = np.flatnonzero(pending)[[0, -1]]
        zero = (log.reward == 0) & ~pending
        if not zero[first:last].any():
            early[first : last if zero[last:].any() else None] = True
    return early & ~pending


def _caveats(counts: Counter[str]) -> list[Caveat]:
    early = f", and so are {counts['early']:,} of the same age that were rewarded early"
    details = {
        ("pending", "pending_decisions"): (
            "{:,} decisions whose reward may still come are left out"
            f"{early if counts['early'] else ''}. They count once their window has closed."
        ),
        ("unlisted", "unlisted_arms"): (
            "{:,} decisions for candidates that are not among the arms are left out."
        ),
        ("dropped", "log_truncated"): (
            "The log is too long to hold in memory, so its oldest {:,} decisions are left out."
        ),
        ("ranked", "slates"): (
            "{:,} decisions were below the top of a ranking. Each counts as a single choice, "
            "shown in that position."
        ),
    }
    return [
        Caveat(code=code, detail=detail.format(counts[name]))
        for (name, code), detail in details.items()
        if counts[name]
    ]


def _listed(column: Array) -> list[RawFeatures] | None:
    rows: list[RawFeatures] = column.tolist()
    return rows if any(rows) else None
