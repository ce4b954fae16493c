"""What a fit is given, and when the next one is due."""

from collections.abc import Hashable, Mapping, Sequence
from math import ceil
from typing import Any, NamedTuple

import orjson

MAX_ROWS = 50_000
"""The most recent decisions that a fit reads."""
GROWTH = 0.03
"""A fit is due when this share of the rows is new or has changed."""
MAX_CARRIED = 2_000
"""The most outcomes that an arm's older record counts for, so that new ones can overturn it."""


class Row(NamedTuple):
    """One logged decision."""

    key: Hashable
    """Names the decision in a `RowCache`, which reads each key's context and features once."""
    time: float
    """When it was made, in any unit."""
    context: Any
    """Raw, or as JSON in bytes. So are the features."""
    candidate: str
    """The id of the candidate that was chosen."""
    features: Any = None
    reward: float = 0.0
    """All that has come so far, so 0 for silence."""
    arrived: float = 1.0
    """The share of rewards that come within this row's age, whether or not its own has. In a slate,
    the weight of its position multiplies it. A row at 0 teaches nothing."""


class Logged(NamedTuple):
    """A decision as the log has it, before its age is allowed for."""

    key: Hashable
    time: float
    context: Any
    candidate: str
    features: Any = None
    position: int | None = None
    reward: float | None = None
    delay: float | None = None
    """From the decision to its first reward."""
    settled: bool = False
    """Whether its outcome is final whatever its age, as an imported one is."""


class Prior(NamedTuple):
    """As if a candidate had already had `weight` outcomes that averaged `mean`."""

    mean: float
    weight: float
    features: Any = None


def parsed(raw: Any) -> Any:
    return orjson.loads(raw) if isinstance(raw, bytes) else raw


def refit_due(fitted: int, changes: int) -> bool:
    """Whether to fit again, after `changes` decisions, rewards or voids since `fitted` rows.

    Fits get rarer as they get dearer, so the work for each decision stays level.

    >>> refit_due(10, 1), refit_due(1_000, 29), refit_due(10**6, 1_500)
    (True, False, True)
    """
    return changes >= max(1, ceil(GROWTH * min(fitted, MAX_ROWS)))


def carried_over(lifetime: Mapping[str, Prior], rows: Sequence[Row]) -> dict[str, Prior]:
    """What each arm's whole record holds beyond `rows`, as priors for a fit on those rows.

    Without it, an arm that lost long ago would be tried afresh once its rows left the window.
    """
    left = {id: [record.mean * record.weight, record.weight] for id, record in lifetime.items()}
    for row in rows:
        if sums := left.get(row.candidate):
            sums[0] -= row.reward
            sums[1] -= row.arrived
    return {
        id: Prior(total / weight, min(weight, MAX_CARRIED), lifetime[id].features)
        for id, (total, weight) in left.items()
        if weight >= 1
    }
