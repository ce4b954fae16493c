"""Decisions and rewards as arrays: the only input from which evidence learns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any

import numpy as np

from armful.bandits.types import Array, FeatureRows

CLUSTERS = 256
CALLERS = 32


class HoldoutSide(IntEnum):
    """Which side of the holdout a decision fell on."""

    NEITHER = 0
    POLICY = 1
    HOLDOUT = 2


class Call(IntFlag):
    """Flags that describe the call that asked for a decision, for the report's warnings."""

    NO_SUBJECT = 1
    CANDIDATES = 2
    DEFERRED = 4
    BASELINE = 8
    IN_BLOCK = 16
    HAS_METRICS = 32
    """An imported row came with its metrics. Other imported rows say nothing of them."""
    WASHOUT = 64
    """It came so soon after its period's start that it is compared nowhere."""
    UNOPPOSED = 128
    """The other side of the holdout had run out of budget, and would have shown nothing."""


@dataclass(frozen=True)
class Events:
    """Signed changes to the log, as (R, n) arrays. Each row describes one decision.

    A new decision has `issued` +1, and its reward `observed` +1, in one row or in two. A reward
    that changes is taken back with `observed` −1 and added again. A void takes back both. A row
    with both at 0 changes nothing, which lets runs of unequal length share an array. An imported
    row that stands for many alike decisions has their number in place of the 1.
    """

    arm: Array
    time: Array
    """When the decision was made, also in the rows of its rewards."""
    issued: Array
    observed: Array
    reward: Array
    probability: Array
    """NaN where an imported log had none."""
    side: Array

    uncapped: Array | None = None
    """The true `reward`, or in a metric's row the true `amount`, once caps have been applied."""
    delay: Array | None = None
    """From the decision until its first reward was heard of."""
    settled: Array | None = None
    """True for imported rows, whose outcome is final whatever their age."""
    late: Array | None = None
    """How many rewards came after the window."""
    value: Array | None = None
    """What a reward was worth on that call. NaN where it is the arm's own value."""
    call: Array | None = None
    """`Call` flags."""
    moved: Array | None = None
    """Signed: the subject was shown another arm while this decision could still be rewarded."""
    distribution: Array | None = None
    """(R, n|1, K): every arm's chance. Zeros where it was not logged."""
    context: FeatureRows | None = None
    features: FeatureRows | None = None
    """Those of the chosen arm."""
    partner: Array | None = None
    """The opponent in a duel, or the entry measured. −1 where there is none."""
    observation: Array | None = None
    """(R, n, d): a whole measured row."""

    keys: Array | None = None
    """The decisions' own ids as bytes, for a policy that reads its rows from the log."""
    ids: Sequence[str] | None = None
    """The chosen candidates' ids, if some may not be arms."""
    position: Array | None = None
    """In a slate, from 1. 0 for a decision that stands alone."""
    shuffled: Array | None = None
    """The slate's length if its order was drawn at random, or else 0."""
    holdout: Array | None = None
    """The share that was held out on that call. NaN where it was not logged."""
    agreement: Array | None = None
    """The policy's own chance of what the holdout gets. NaN where there is none."""
    compared_at: Array | None = None
    """While a budget holds either side back, the end of its period. The sides spend at different
    hours, so the lift may read all the decisions with one such time or none. NaN for the others."""
    cluster: Array | None = None
    """From 0 to `CLUSTERS` − 1, by a hash of the subject. −1 unless the holdout is by subject."""
    caller: Array | None = None
    """From 0 to `CALLERS` − 1, by a hash of the subject, or at random where there is none."""
    items: Sequence[Mapping[str, Any] | None] | None = None
    """The items that were priced, as they were sent."""
    price: Array | None = None
    """The quote. NaN where it is the arm's own price."""
    group_key: Array | None = None
    """A hash of the group or the item whose calls share an arm. It is 0 for a whole site, and −1
    where arms are not shared. The decisions with one `group_key` and `period` are a *unit*."""
    period: Array | None = None
    """When the decision's period began. NaN where there are no periods."""

    metric: Array | None = None
    """An index into `Problem.metrics`, or −1. Such a row has `issued` and `observed` at 0."""
    measured: Array | None = None
    """What `observed` is to the reward, for that metric."""
    amount: Array | None = None
    """The decision's total of that metric."""
    denominator: Array | None = None
    """For a ratio, what this row's `reward` or `amount` is divided by: the decision's number of
    events, or its total of another metric."""
    overdue: Array | None = None
    """Signed: the decision has an event that came late, of `metric` or with −1 of the reward."""
    overdue_delay: Array | None = None
    """From the decision to that event."""
    lagged: Array | None = None
    """Signed: an event of `metric`, or with −1 of the reward, counts but was delivered slowly."""
    lag: Array | None = None
    """The longest that one of the decision's events of that outcome took to be delivered."""

    @property
    def count(self) -> int:
        return int(self.arm.shape[1])

    @property
    def is_served(self) -> Array:
        """(R, n): whether each decision was made here, and not imported."""
        return np.ones(self.arm.shape, bool) if self.settled is None else ~self.settled

    def has_flag(self, flag: Call) -> Array:
        """(R, n): whether each decision's call has this flag."""
        if self.call is None:
            return np.zeros(self.arm.shape, bool)
        return np.asarray(self.call & flag.value > 0)

    def where(self, wanted: Array) -> "Events":
        """The events for which `wanted` (n,) is true."""
        return self if wanted.all() else self._take(np.flatnonzero(wanted))

    def split(self, size: int) -> Iterator["Events"]:
        """The same events in order, at most `size` of them at a time."""
        if self.count <= size:
            yield self
            return
        for start in range(0, self.count, size):
            yield self._take(slice(start, start + size))

    def _take(self, rows: slice | Array) -> "Events":
        columns = dict(vars(self))
        for name, column in columns.items():
            if isinstance(column, np.ndarray):
                columns[name] = column[:, rows] if column.shape[1] > 1 else column
            elif column is not None:
                columns[name] = (
                    column[rows] if isinstance(rows, slice) else [column[i] for i in rows.tolist()]
                )
        return Events(**columns)
