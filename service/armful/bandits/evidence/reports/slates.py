"""Comparisons between arms that were shown in slates.

Overlap weights already give both sides of a comparison the same mix of positions, so its sign
owes nothing to the position weights. Its size does, and so does its noise.
"""

import numpy as np

from armful.bandits.evidence.arms.ledger import Ledger
from armful.bandits.state import padded
from armful.bandits.types import Array, divide

LEAST_SEEN = 1e-3


def slate_corrections(ledger: Ledger, k: Array, mean: Array, square: Array) -> tuple[Array, Array]:
    """The average position weight behind each comparison, and a factor on its variance.

    All are (R, K, K). `k` sums the overlap weights of all decisions, settled or not. `mean` and
    `square` are those of each side's outcomes.

    Two arms in one slate are not independent: one takes the other's place, and perhaps its click.
    At worst that doubles the variance of their difference, and for rewards of one sign it cannot
    raise it past their mean square.
    """
    lower = padded(ledger.positions.overlaps, (0, *k.shape[1:]))
    unseen = np.tensordot(ledger.positions.weights().missed(len(lower)), lower, 1)
    seen = np.maximum(1 - divide(unseen + unseen.T, k + k.mT), LEAST_SEEN)
    squares, variances = square + square.mT, square + square.mT - mean**2 - mean.mT**2
    return seen, np.clip(divide(squares, variances, otherwise=1.0), 1, 2)
