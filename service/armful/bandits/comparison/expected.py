"""What a group is expected to total in a period, whichever arm it gets.

Items, cities and hours differ far more than arms do, and most of that can be foreseen. The
expected total x of a unit with d outcomes starts as d × its group's own past rate. With only a few
groups, it then moves towards the group's rate at that time of day, its rate at that time of the
week, and its luck in the periods just before, each as far as that has helped. Last, it is scaled by
how the period went for the other groups.

None of this reads an arm, or the unit's own outcome. So a poor prediction only leaves a comparison
noisier, and never biases it. A group's first period has no past, and is predicted from its second.

Arguments are (n,), with one entry for each unit: its run, its group's key, the end of its period,
its size d and its total y.
"""

import numpy as np

from armful.bandits.calendar import DAY, Calendar
from armful.bandits.types import Array, divide

WEEK = 7 * DAY
FADING = 0.95
"""What is left of a group's past after each period, or after each day if periods are shorter."""
LUCK_FADING = 0.5
FEW_GROUPS = 32
"""With more, the other groups say all that the time of the week could."""


def expected_totals(
    calendar: Calendar, run: Array, key: Array, end: Array, size: Array, total: Array
) -> Array:
    """(n,): x for each unit."""
    group, (ends, period) = _numbered(run, key), np.unique(end, return_inverse=True)

    def by_run(amounts: Array) -> Array:
        return np.asarray(np.bincount(run, amounts)[run])

    def correction(alike: Array, fading: float, amounts: Array, expected: Array | float) -> Array:
        """How far the rate of `amounts` among earlier `alike` units would move `expected`. A past
        that is smaller than the unit itself moves it only part of the way."""
        past_size, past = _earlier(alike, period, np.stack([size, amounts]), fading)
        return divide(size * past - expected * past_size, np.maximum(past_size, size))

    def as_it_helps(step: Array) -> Array:
        gain = divide(by_run(step * (total - expected)), by_run(step**2))
        return np.asarray(step * gain.clip(0, 1))

    expected = size * divide(by_run(total), by_run(size))
    expected += correction(group, _fading(calendar), total, expected)
    if len(np.unique(key)) <= FEW_GROUPS:
        starts = np.maximum(ends - calendar.seconds, 0).tolist()
        local = np.array(list(map(calendar.local, starts)))[period]
        for cycle in (DAY, WEEK):
            alike = _numbered(group, local % cycle)
            expected += as_it_helps(correction(alike, FADING, total, expected))
        expected += as_it_helps(correction(group, LUCK_FADING, total - expected, 0.0))
    # Leaving a unit's own luck out of its period's shrinks the scale where it has little company.
    together, luck, weight = _numbered(run, period), total - expected, np.abs(expected)
    others = np.bincount(together, luck)[together] - luck
    return np.asarray(expected + weight * divide(others, np.bincount(together, weight)[together]))


def faded_totals(
    calendar: Calendar, run: Array, key: Array, end: Array, size: Array, total: Array
) -> tuple[Array, Array]:
    """The index of each group's last unit, and (groups, 2) the size and the total of one unit that
    predicts as all of that group's do."""
    group = _numbered(run, key)
    order = np.lexsort((end, group))
    faded = _faded_sums(group[order], np.stack([size, total])[:, order], _fading(calendar))
    is_last = np.diff(group[order], append=-1) != 0
    return order[is_last], faded[:, is_last].T


def _earlier(alike: Array, period: Array, amounts: Array, fading: float) -> Array:
    """(2, n): for each unit, the faded `amounts` of those `alike` before it, or else the next's."""
    order = np.argsort(alike * (period.max() + 1) + period, kind="stable")
    alike, amounts, earlier = alike[order], amounts[:, order], np.empty_like(amounts)
    has_past, has_next = np.diff(alike, prepend=-1) == 0, np.diff(alike, append=-1) == 0
    past = np.roll(_faded_sums(alike, amounts, fading), 1, axis=1)
    earlier[:, order] = np.where(has_past, past, np.roll(amounts, -1, axis=1) * has_next)
    return earlier


def _faded_sums(alike: Array, amounts: Array, fading: float) -> Array:
    """Running sums that start afresh where the sorted `alike` changes. Each pass doubles their
    reach, and no group's sums ever meet those of another, which may be far larger."""
    sums, reach = amounts.copy(), 1
    while fading**reach > 1e-12 and (is_same := alike[reach:] == alike[:-reach]).any():
        sums[:, reach:] += sums[:, :-reach] * (is_same * fading**reach)
        reach *= 2
    return sums


def _fading(calendar: Calendar) -> float:
    return float(FADING ** min(calendar.seconds / DAY, 1))


def _numbered(first: Array, second: Array) -> Array:
    """A number for each distinct pair. `first` is already such a number."""
    distinct, index = np.unique(second, return_inverse=True)
    return np.asarray(first * len(distinct) + index)
