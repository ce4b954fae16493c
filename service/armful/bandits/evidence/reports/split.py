"""How each arm's share of the decisions compares with the chances that were logged."""

import numpy as np

from armful.bandits.events import Call, Events
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

LEAST_PROBABILITY = 1e-4
"""A smaller one counts as this, so that taking it back leaves the sums exact enough."""


class Split(Evidence):
    """However the chances move, `drawn` − `expected` is a martingale with this `variance`.

    Permuted blocks and the positions of a slate only keep it closer to zero. An imported row has
    only its own arm's probability p, so `imported` has each arm's count, Σ 1/p and Σ 1/p².
    """

    key = "split"
    stored = ("drawn", "expected", "variance", "imported")

    def __init__(self, problem: Problem) -> None:
        # Which ads get seen may well depend on the ad. Which subjects enter a test must not.
        self._skips_deferred = not problem.sticky
        self.drawn, self.expected, self.variance = np.zeros((3, problem.runs, problem.size))
        self.imported = np.zeros((problem.runs, 3, problem.size))

    def update(self, events: Events) -> None:
        issued = events.issued.astype(float)
        if self._skips_deferred and events.call is not None:
            issued *= events.call & Call.DEFERRED.value == 0
        if events.settled is not None and events.settled.any():
            self._add_imported(events, issued * events.settled)
            issued *= ~events.settled
        if events.distribution is None or not issued.any():
            return
        chances = np.broadcast_to(events.distribution, (*events.arm.shape, self.drawn.shape[1]))
        accumulate(self.drawn, (events.arm,), issued * chances.any(axis=2))
        self.expected += (issued[:, None] @ chances)[:, 0]
        self.variance += (issued[:, None] @ (chances * (1 - chances)))[:, 0]

    def _add_imported(self, events: Events, issued: Array) -> None:
        logged = events.probability > 0
        inverse = divide(np.ones(1), np.maximum(events.probability, LEAST_PROBABILITY))
        for power in range(3):
            accumulate(self.imported, (power, events.arm), issued * logged * inverse**power)
