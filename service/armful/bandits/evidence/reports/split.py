"""How each arm's share of the decisions compares with the chances that were logged."""

import numpy as np

from armful.bandits.events import Call, Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.problem import Problem


class Split(Evidence):
    """However the chances move, `drawn` − `expected` is a martingale with this `variance`.

    Permuted blocks and the positions of a slate only keep it closer to zero.
    """

    key = "split"
    stored = ("drawn", "expected", "variance")

    def __init__(self, problem: Problem) -> None:
        # Which ads get seen may well depend on the ad. Which subjects enter a test must not.
        self._skips_deferred = not problem.sticky
        self.drawn, self.expected, self.variance = np.zeros((3, problem.runs, problem.size))

    def update(self, events: Events) -> None:
        if events.distribution is None or not events.issued.any():
            return
        runs, size = self.drawn.shape
        chances = np.broadcast_to(events.distribution, (*events.arm.shape, size))
        counts = chances.any(axis=2)
        if events.settled is not None:
            counts &= ~events.settled
        if self._skips_deferred and events.call is not None:
            counts &= events.call & Call.DEFERRED.value == 0
        issued = (events.issued * counts).astype(float)
        cell = np.arange(runs)[:, None] * size + events.arm
        self.drawn += np.bincount(cell.ravel(), issued.ravel(), runs * size).reshape(runs, size)
        self.expected += (issued[:, None] @ chances)[:, 0]
        self.variance += (issued[:, None] @ (chances * (1 - chances)))[:, 0]
