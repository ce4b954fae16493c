from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Scores
from armful.bandits.policies.forgetful import Forgetful
from armful.bandits.types import Positive, Rng, divide


class Ucb(Forgetful):
    """Plays the arm whose mean could plausibly be the highest.

    The index is mean + σ √(2 log(1/δ) / n): Lattimore and Szepesvári, "Bandit Algorithms",
    chapters 7 and 8. With a fixed δ, an unlucky best arm can be abandoned for good.
    """

    name: Literal["ucb"] = "ucb"
    sigma: Positive | None = None
    """The noise of a reward. By default ½ if rewards are binary, else their observed spread."""
    delta: Annotated[float, Field(ge=1e-300, lt=1)] | None = None
    """How often a bound may fail. By default 1 / (1 + t log² t) after t decisions."""

    staleness: ClassVar[float] = 0.00025

    def plan(self, knowledge: Knowledge, rng: Rng, draws: int) -> Scores:
        counts = self.counts(knowledge)
        # Outcomes in flight narrow the bound too, or one arm would take all until they came.
        n = np.maximum(counts.n, counts.heard + counts.in_flight)  # (R, K)
        t = np.maximum(n.sum(axis=1, keepdims=True) + 1, 2)
        level = -np.log(self.delta) if self.delta else np.log1p(t * np.log(t) ** 2)
        sigma = self.sigma or (0.5 if knowledge.problem.binary else counts.pooled_sd)
        bonus = sigma * np.sqrt(divide(2 * level, n, otherwise=np.inf))
        return Scores((counts.mean + bonus)[:, None])
