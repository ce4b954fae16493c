"""Decisions and rewards as arrays: the only input from which evidence learns."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, IntFlag

import numpy as np

from armful.bandits.types import Array, FeatureRows


class Group(IntEnum):
    """Which side of the holdout a decision fell on."""

    NEITHER = 0
    POLICY = 1
    HOLDOUT = 2


class Call(IntFlag):
    """Flags that describe the call that asked for a decision, for the report's warnings."""

    NO_SUBJECT = 1
    CANDIDATES = 2


@dataclass(frozen=True)
class Events:
    """Signed changes to the log, as (R, n) arrays. Each row describes one decision.

    A new decision has `issued` +1, and its reward `observed` +1, in one row or in two. A reward
    that changes is taken back with `observed` −1 and added again. A void takes back both. A row
    with both at 0 changes nothing, which lets runs of unequal length share an array.
    """

    arm: Array
    time: Array
    """When the decision was made, also in the rows of its rewards."""
    issued: Array
    observed: Array
    reward: Array
    probability: Array
    """NaN where an imported log had none."""
    group: Array

    delay: Array | None = None
    """From the decision to its first reward."""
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

    @property
    def count(self) -> int:
        return int(self.arm.shape[1])

    def split(self, size: int) -> Iterator["Events"]:
        """The same events in order, at most `size` of them at a time."""
        if self.count <= size:
            yield self
            return
        for start in range(0, self.count, size):
            rows, columns = slice(start, start + size), dict(vars(self))
            for name, column in columns.items():
                if isinstance(column, np.ndarray):
                    columns[name] = column[:, rows] if column.shape[1] > 1 else column
                elif column is not None:
                    columns[name] = column[rows]
            yield Events(**columns)
