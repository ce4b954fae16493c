from typing import Literal

import numpy as np

from armful.bandits.evidence.counts import Counts
from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Scores
from armful.bandits.policies.forgetful import Forgetful
from armful.bandits.problem import Problem
from armful.bandits.types import Array, Rng, divide


class Thompson(Forgetful):
    """Plays each arm as often as it is likely to be the best. The default.

    Thompson, "On the likelihood that one unknown probability exceeds another" (1933).
    """

    name: Literal["thompson"] = "thompson"
    model: Literal["beta", "gaussian"] | None = None
    """How rewards are distributed. By default `beta` if they are binary, else `gaussian`."""

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if self.model == "beta" and not problem.binary:
            self.refuse("needs binary rewards for the `beta` model.")

    def plan(self, knowledge: Knowledge, rng: Rng, draws: int) -> Scores:
        model = self.model or ("beta" if knowledge.problem.binary else "gaussian")
        sample = _beta if model == "beta" else _gaussian
        return Scores(sample(self.counts(knowledge), rng, draws))


def _beta(counts: Counts, rng: Rng, draws: int) -> Array:
    successes = np.maximum(counts.total, 0)[:, None]
    failures = np.maximum(counts.n - counts.total, 0)[:, None]
    return rng.beta(1 + successes, 1 + failures, (len(successes), draws, counts.problem.size))


def _gaussian(counts: Counts, rng: Rng, draws: int) -> Array:
    # The prior is one outcome at the pooled mean, so nothing depends on the reward's unit.
    n = counts.n + 1
    mean = (counts.total + counts.pooled_mean) / n
    own = (counts.scatter + 3 * counts.pooled_sd**2) / (counts.heard + 3)
    # An arm that has seen no sale yet looks noiseless, so it is given the others' noise.
    within = divide(counts.scatter.sum(1, keepdims=True), counts.heard.sum(1, keepdims=True))
    sd = np.sqrt(np.maximum(own, within) / n)
    noise = rng.standard_normal((len(n), draws, counts.problem.size))
    return np.asarray(mean[:, None] + sd[:, None] * noise)
