"""Looks for signs that a log's arms were not drawn evenly at random.

Even totals prove little: 90/10 and then 10/90 has them too. Under an even draw the arms are also
even within any group of rows that is formed without looking at them, so rows are grouped by
their order, their time and their context. Passing proves nothing either, as a log may not show
what its arms depended on.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, gammaln, logsumexp

from armful import limits
from armful.bandits.calendar import DAY, HOUR
from armful.bandits.features.flat import flatten
from armful.bandits.problem import Problem
from armful.bandits.types import Array
from armful.offline.logs.settled import SettledLog, SortKey
from armful.offline.logs.source import shown

TOTALS_LEVEL, ORDER_LEVEL, CONTEXT_LEVEL = 0.001, 0.005, 0.004
"""The greatest chance that an even draw fails each test by luck. They add up to 1%."""
CONCENTRATIONS = (0.5, 4, 32, 256, 2048)
"""The concentrations of the Dirichlet priors on a group's split: from all on one arm to nearly
even."""
FEWEST_ROWS = 10
LARGEST_TIE = 0.25
"""If times leave more than this share of a sorted log in no order, too little can be checked."""

Feature = tuple[Array, list[object]]
"""The rows that have it, and its value in each."""


def why_uneven(problem: Problem, log: SettledLog, sorted_by: SortKey | None) -> str | None:
    """The reason not to take the log for an even split, or None."""
    if any(log.candidates):
        return "calls had `candidates`, so the arms' chances are not known"
    arms, draws = int(problem.active.sum()), draws_of(problem, log)
    if not problem.active[log.arm].all() or _totals_differ(problem, draws):
        return "the arms' counts rule that out"
    if arms == 1:
        return None
    ties = np.unique(log.time, return_counts=True)[1]
    if sorted_by and ties.max() > LARGEST_TIE * len(log):
        return (
            f"the rows are sorted by {sorted_by}, which hides whether the split ever changed. "
            "Give them in the order of the decisions, or with their times"
        )
    if split_changes(draws, arms):
        return "the split changes along the log, so arms were tried under different conditions"
    features = dict(_features(draws))
    for name, (rows, values) in features.items():
        if _uneven(draws.arm[rows], arms, _groupings(values), CONTEXT_LEVEL / len(features)):
            return (
                f"the arm depends on {name}. If that only describes the arm or what followed, "
                "leave it out with `ignore`"
            )
    return None


def split_changes(draws: SettledLog, arms: int) -> bool:
    """Whether the arms are uneven in some stretches of the log, or parts of the day or week."""
    cycles = [draws.time % DAY // (6 * HOUR), draws.time // DAY % 7]
    groupings = [*_stretches(np.arange(len(draws))), *(cycle.astype(int) for cycle in cycles)]
    return _uneven(draws.arm, arms, groupings, ORDER_LEVEL)


def _totals_differ(problem: Problem, log: SettledLog) -> bool:
    counts = np.bincount(log.arm, minlength=problem.size)[problem.active]
    spread = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    return len(counts) > 1 and bool(chdtrc(len(counts) - 1, spread) <= TOTALS_LEVEL)


def draws_of(problem: Problem, log: SettledLog) -> SettledLog:
    """The rows at which an arm was drawn."""
    return log[np.unique(log.drawn_at(problem.shares_arms))]


def _features(log: SettledLog) -> Iterator[tuple[str, Feature]]:
    """The commonest features, and then whole contexts, for a rule that combines several."""
    rows: dict[object, list[int]] = defaultdict(list)
    values: dict[object, list[object]] = defaultdict(list)
    whole: list[object] = []
    for row, context in enumerate(map(flatten, log.context)):
        items = list(context.items() if isinstance(context, dict) else enumerate(context or ()))
        whole.append(str(items))
        for name, value in items:
            rows[name].append(row)
            values[name].append(value)
    for name in sorted(rows, key=lambda name: -len(rows[name]))[: limits.FEATURES]:
        if len(rows[name]) >= FEWEST_ROWS:
            yield f"the context's {shown(name)}", (np.array(rows[name]), values[name])
    if len(rows) > 1:
        yield "the context", (np.arange(len(log)), whole)


def _groupings(values: list[object]) -> list[Array]:
    """Ways to group rows by these values: by equal values, all together, and for numbers, by
    ranges."""
    labels: dict[object, int] = {}
    equal = np.array([labels.setdefault(value, len(labels)) for value in values])
    numbers = np.array([value if isinstance(value, int | float) else -np.inf for value in values])
    ranges = (
        _stretches(np.sort(numbers).searchsorted(numbers)) if np.isfinite(numbers).any() else []
    )
    return [equal, np.zeros_like(equal), *ranges]


def _stretches(rank: Array) -> list[Array]:
    """Cuts into 2, 4, 8 and more equal parts, and into 3, which a middle stretch may suit."""
    counts = [3, *(2**power for power in range(1, len(rank).bit_length() - 1))]
    return [rank * count // len(rank) for count in counts]


def _uneven(arm: Array, arms: int, groupings: list[Array], level: float) -> bool:
    """Compares "each group has a split of its own" with "all are even", by a Bayes factor.

    Under an even draw its mean is 1, so it passes 1 / `level` with a chance of at most `level`.
    Unlike a χ² test, that holds for groups of any size.
    """
    prior, slots = np.array(CONCENTRATIONS)[:, None], int(arm.max()) + 1

    def log_rising(start: Array, labels: Array) -> Array:
        sizes, times = np.unique(np.unique(labels, return_counts=True)[1], return_counts=True)
        return np.asarray((gammaln(start + sizes) - gammaln(start)) @ times)

    factors = len(arm) * np.log(arms) + np.array(
        [
            log_rising(prior, group * slots + arm) - log_rising(arms * prior, group)
            for group in groupings
        ]
    )
    return bool(logsumexp(factors) > np.log(factors.size / level))
