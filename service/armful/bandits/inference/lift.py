"""Tests whether the policy earns more than the holdout, by a confidence sequence."""

from dataclasses import dataclass

import numpy as np

from armful.bandits.evidence.reports.comparisons import Side
from armful.bandits.evidence.reports.holdout import Holdout
from armful.bandits.inference.difference import Difference
from armful.bandits.inference.leader import DEFAULT_TOLERANCE, FORESEEABLE, GROWTHS
from armful.bandits.knowledge import Knowledge
from armful.bandits.types import Array


@dataclass(frozen=True)
class LiftComparison:
    """All arrays are (R,). Every finding is read off one interval, so all share its guarantee."""

    served: Side
    held: Side
    lift: Difference
    alpha: float

    @classmethod
    def of(cls, knowledge: Knowledge, confidence: float) -> "LiftComparison":
        served, held = knowledge[Holdout].settled(knowledge.ledger)
        lift = Difference.between(served, held, knowledge.problem.binary)
        return cls(served, held, lift, 1 - confidence)

    def differs(self) -> Array:
        differs: Array = np.abs(self.lift.value) > self.lift.radius(self.alpha)
        return differs

    def level(self, tolerance: Array | float) -> Array:
        level: Array = np.abs(self.lift.value) + self.lift.radius(self.alpha) < tolerance
        return level

    def default_tolerance(self) -> Array:
        """As between arms, with the policy's side in the leader's place."""
        record = self.served.sums
        scale = np.minimum(np.abs(record.mean), np.sqrt(record.spread_about(record.mean)))
        tolerance: Array = DEFAULT_TOLERANCE * scale * np.abs(self.served.value)
        return tolerance

    def outcomes_needed(self, tolerance: Array | float) -> Array:
        """How many more would settle it, if the lift held. Infinite if there is no telling."""
        size = np.abs(self.lift.value)
        enough = self.lift.radius(self.alpha, GROWTHS[:, None]) < np.maximum(size, tolerance - size)
        needed = (GROWTHS[enough.argmax(axis=0)] - 1) * (self.served.sums.n + self.held.sums.n)
        return np.where(enough[-1] & (needed < FORESEEABLE), needed, np.inf)
