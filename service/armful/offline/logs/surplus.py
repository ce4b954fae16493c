"""Tests whether something happened more often than its logged probabilities allow."""

import numpy as np
from scipy.special import logsumexp

from armful.bandits.types import Array

STAKES = (0.01, 0.03, 0.1, 0.3, 0.9)


def too_often(happened: Array, probability: Array, level: float) -> bool:
    """True by luck with a chance of at most `level`, however the probabilities were adapted.

    Staking a share of one's wealth on each event, at the logged odds, is a fair game. So the
    wealth seldom grows much: Ville's inequality.
    """
    gain = happened / probability - 1
    wealth = [np.log1p(stake * gain).sum() for stake in STAKES]
    return bool(logsumexp(wealth) > np.log(len(STAKES) / level))
