"""A top-two algorithm: best-arm identification at a fixed confidence.

The leader and its close rival share the traffic, and an arm that is far behind gets none.

>>> from armful.bandits.examples import Example
>>> rewards = {"a": [1] * 51 + [0] * 49, "b": [1] * 49 + [0] * 51, "c": [0] * 100}
>>> Example(TopTwo(floor=0), rewards).shares()
{'a': 0.5, 'b': 0.5, 'c': 0.0}
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import softmax

from armful import limits
from armful.bandits.decision_rules import Chances
from armful.bandits.evidence.arms.ledger import Sample
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.searches.base import Budget, Identification, Risk, SearchProgress
from armful.bandits.searches.stopping import mean_leads, rate_leads
from armful.bandits.types import Array, Rng, divide

LEAST_SHARE = 0.2
"""The least share of a pair's traffic that each gets, so that a new arm cannot take it all while
its rewards are pending."""
PRIOR_SUCCESSES = 4.0
LEAST_VALUE = 1 / limits.REWARD_MAGNITUDE


class TopTwo(Identification):
    """Finds the best arm at a fixed confidence, by playing the leader and its closest rivals.

    After EB-TCε: Jourdan, Degenne and Kaufmann, "An ε-best-arm identification algorithm for
    fixed-confidence and beyond" (2023). The rival is drawn rather than picked, so that one rule
    can serve many decisions. The guarantee assumes that the arms' means do not drift.
    """

    name: Literal["top_two"] = "top_two"
    delta: Risk = 0.05
    """The greatest chance of a wrong answer."""
    epsilon: Annotated[float, Field(ge=0, le=limits.REWARD_MAGNITUDE)] = 0.0
    """An arm this close to the best, in reward × value, will do. With 0, a tie never ends."""
    budget: Budget = 10_000_000
    """The search ends as inconclusive once this many decisions have settled."""
    expected_rate: Annotated[float, Field(ge=1e-6, le=1 - 1e-6)] | None = None
    """A rough guess at the binary reward's rate. A good one saves traffic, and a bad one costs
    traffic but not safety."""

    @property
    def slack(self) -> float:
        return self.epsilon

    @property
    def confidence(self) -> float:
        return 1 - self.delta

    def check(self, problem: Problem) -> None:
        if (problem.values[problem.active] <= 0).any():
            self.refuse("needs every active arm's value to be above 0.")
        if self.expected_rate and not problem.binary:
            self.refuse("takes `expected_rate` only with binary rewards.")

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Chances:
        problem, counts = knowledge.problem, self.counts(knowledge)
        if problem.binary:
            mean = np.clip((counts.total + 0.5) / (counts.n + 1), 1e-12, 1 - 1e-12)
            noise = mean * (1 - mean)
        else:
            mean = counts.mean
            noise = (counts.scatter + 3 * counts.pooled_sd**2) / (counts.heard + 3)
        values = np.maximum(knowledge.ledger.values(), LEAST_VALUE)
        # Outcomes in flight count, or one arm would be played until they came.
        variance = noise * values**2 / (counts.heard + counts.in_flight + 1)  # (R, K)
        worth = mean * values
        leads = _is_highest(worth, problem)

        together = variance + _of(variance, leads)
        z_squared = divide((_of(worth, leads) - worth + self.epsilon) ** 2, together)
        closeness = np.where(problem.active & ~leads, -z_squared / 2, -np.finfo(float).max)
        rival = softmax(closeness, axis=1)
        own_share = np.clip(divide(variance, together), LEAST_SHARE, 1 - LEAST_SHARE)
        weights = rival * own_share
        weights += leads * (1 - weights.sum(axis=1, keepdims=True))
        return Chances(np.where(counts.tally.hits.any(axis=1, keepdims=True), weights, 1.0))

    def advance(self, knowledge: Knowledge, search: SearchProgress) -> None:
        problem, sample = knowledge.problem, knowledge.ledger.settled()
        values = np.maximum(knowledge.ledger.values(), LEAST_VALUE)
        unheard = -np.finfo(float).max
        leads = _is_highest(np.where(sample.n > 0, sample.mean * values, unheard), problem)
        samples = Sample(*(_of(column, leads) for column in sample)), sample
        pair = _of(values, leads), values
        if problem.binary:
            evidence = rate_leads(samples, pair, self.epsilon, self._prior)
        else:
            evidence = mean_leads(samples, pair, self.epsilon)
        rivals = problem.active & ~leads
        proved = (evidence > np.log((problem.active.sum() - 1) / self.delta)) | ~rivals
        search.best = np.where(search.finished, search.best, leads.argmax(axis=1))
        search.conclusive |= proved.all(axis=1) & sample.n.any(axis=1) & ~search.finished

    @property
    def _prior(self) -> tuple[float, float]:
        if (rate := self.expected_rate) is None:
            return 0.5, 0.5
        weight = PRIOR_SUCCESSES / min(rate, 1 - rate)
        return weight * rate, weight * (1 - rate)


def _is_highest(worth: Array, problem: Problem) -> Array:
    """(R, K): true for one active arm in each run."""
    best = np.where(problem.active, worth, -np.inf).argmax(axis=1, keepdims=True)
    return np.asarray(np.arange(problem.size) == best)


def _of(array: Array, chosen: Array) -> Array:
    """(R, 1): the entry that `chosen` marks in each run."""
    return np.asarray(array[chosen][:, None])
