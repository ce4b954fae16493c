"""Changes of taste: when they are looked for, and how a fall in rewards renews exploration.

A change is a copy of a term that holds only from some time on. It enters the model by its evidence,
like any other term. But the policy mostly shows its favourites, so when tastes change all that it
sees is a fall, just as on a quiet day. Only trying the other candidates can tell the two apart. So
after a convincing fall, the terms that decide the choice are served with a change that no evidence
supports yet, under a wide prior. If that change is real, the next fits find it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from armful.bandits.auto.likelihood import Slopes
from armful.bandits.auto.regressors import CONSTANT, HISTORY, Table
from armful.bandits.auto.terms import CONVINCING, INTERCEPT, Block, Term
from armful.bandits.types import Array

SHORTEST_CHANGE = 50
"""The fewest rows in which a change is looked for."""
WIDTH, LEAST_VARIANCE, MOST_VARIANCE = 5.0, 0.2, 12.0
"""After a fall, the prior's standard deviation is `WIDTH` times its size. The first estimate of a
fall is about half of its true size, and a rival must be able to make it up. The variance is at most
`MOST_VARIANCE`, and below `LEAST_VARIANCE` the fall is ignored."""
FADING_REWARDS = 50.0
"""That prior's variance shrinks by a factor of e with each so many rewards after the fall became
convincing. Otherwise a model with many weights would explore for ever."""
MOST_TERMS = 3
"""The most terms that are served with such a change."""


def possible_changes(block: Block, table: Table, turn: int, turns: int) -> Iterator[Block]:
    """Changes in this block that begin at geometrically spaced ages, of which one in `turns`."""
    ages = table.decisions * 0.7 ** np.arange(1, 21)
    ages = ages[ages >= SHORTEST_CHANGE].astype(int)
    # A change in all rates is always tested, or a change of taste might be blamed for it first.
    ages = ages if block.term == INTERCEPT else ages[turn % turns :: turns]
    for since in np.unique(table.times[-ages]):
        if since > table.times[0]:
            yield block.from_time(float(since), table)


def exploratory_changes(table: Table, blocks: Sequence[Block], slopes: Slopes) -> list[Block]:
    """Blocks to serve after a fall, each in place of any fitted block of the same term."""
    sure = [block for block in blocks if block.log_odds >= CONVINCING]
    falls = [
        (_prior_variance(table, block, since, slopes.curvature), since)
        for block in sure
        if (since := block.term.since) is not None
    ]
    variance, since = max(falls, default=(0.0, 0.0))
    if variance < LEAST_VARIANCE:
        return []
    fitted = {block.term: block for block in blocks}
    deciding = [block for block in blocks if _decides_the_choice(block.term)]
    deciding = [block for block in deciding if block.log_odds > 0] or deciding
    deciding = sorted(deciding, key=lambda block: -block.log_odds)[:MOST_TERMS]
    # They begin a moment before the fall, so that they never replace the fall itself.
    since = float(np.nextafter(since, -np.inf))
    changes = [block.from_time(since, table) for block in deciding]
    for change in changes:
        change.weights = fitted.get(change.term, change).weights
        gradient, curvature = change.sums(slopes)
        change.unseen = variance / len(changes)
        # Where successes were thought rare, a few of them make the curvature an underestimate.
        change.variance = 1 / (1 / change.unseen + curvature + np.abs(gradient) / 2)
        change.weights = gradient * change.variance / len(changes)
    return changes


def _prior_variance(table: Table, fall: Block, since: float, curvature: Array) -> float:
    rows = slice(np.searchsorted(table.times, since), table.decisions)
    squared_size = float(np.mean(np.minimum(fall.predict(table.count)[rows], 0) ** 2))
    # Evidence grows evenly with rewards, so this share of them came after it was convincing.
    later = (fall.log_odds - CONVINCING) / (fall.log_odds - fall.log_prior_odds)
    fading = float(np.exp(-later * curvature[rows].sum() / FADING_REWARDS))
    return min(WIDTH**2 * squared_size, MOST_VARIANCE) * fading


def _decides_the_choice(term: Term) -> bool:
    return term.since is None and not term.matched and term.candidate not in (CONSTANT, *HISTORY)
