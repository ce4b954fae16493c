"""Sequential halving: best-arm identification on a fixed budget.

Four arms take two rounds. With half of the budget spent, the worse two are dropped.

>>> from armful.bandits.examples import Example
>>> rewards = {"a": [1, 1, 1], "b": [1, 1, 0], "c": [1, 0, 0], "d": [0, 0, 0]}
>>> Example(SequentialHalving(budget=24, floor=0), rewards).shares()
{'a': 0.5, 'b': 0.5, 'c': 0.0, 'd': 0.0}
"""

from math import ceil, log2
from typing import Literal

import numpy as np

from armful.bandits.decision_rules import Chances
from armful.bandits.knowledge import Knowledge
from armful.bandits.searches.base import Budget, Identification, SearchProgress, survivors
from armful.bandits.types import Rng, divide

CATCH_UP = 3
"""A survivor with few decisions gets up to this many times the traffic of the others."""


class SequentialHalving(Identification):
    """Finds the best arm on a fixed budget, by dropping the worse half in each round.

    After Karnin, Koren and Somekh, "Almost optimal exploration in multi-armed bandits" (2013).
    Rounds end on settled outcomes, and means carry over from one round to the next.
    """

    name: Literal["sequential_halving"] = "sequential_halving"
    budget: Budget = 10_000
    """The best arm is named once this many decisions have settled."""

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Chances:
        left = survivors(knowledge.problem, knowledge[SearchProgress])
        issued = np.maximum(knowledge.ledger.tally().issued, 0) * left + 1
        most = issued.max(axis=1, keepdims=True)
        return Chances(left * np.minimum(most / issued, CATCH_UP))

    def advance(self, knowledge: Knowledge, search: SearchProgress) -> None:
        problem, sample = knowledge.problem, knowledge.ledger.settled()
        arms, left = int(problem.active.sum()), survivors(problem, search)
        rounds = ceil(log2(arms))
        due = np.minimum(self.spent(knowledge) * rounds // self.budget, rounds).astype(int)

        # With equal counts these rank arms as their means do. Otherwise they keep an arm that
        # came late from being cut, or from winning, on the strength of a few outcomes.
        values = knowledge.ledger.values()
        worth = sample.mean * values
        sd = self.counts(knowledge).pooled_sd * np.abs(values)
        error = divide(sd, np.sqrt(np.maximum(sample.n, 0)), otherwise=np.inf)
        error -= sd / np.sqrt(np.maximum(sample.n.max(axis=1, keepdims=True), 1))
        cautious = np.where(left, np.maximum(worth - error, -np.finfo(float).max), -np.inf)
        hopeful = np.where(left, worth + error, -np.inf)

        best, runs = cautious.argmax(axis=1), np.arange(problem.runs)
        search.best = np.where(search.finished, search.best, best)
        cutting = (due > search.cuts) & ~search.finished
        if cutting.any():
            place = np.lexsort((-hopeful, np.arange(problem.size) != best[:, None])).argsort()
            kept = np.ceil(arms / 2.0**due)
            search.eliminated |= cutting[:, None] & problem.active & (place >= kept[:, None])
            search.cuts = np.where(cutting, due, search.cuts)
        told_apart = (sample.n[runs, best] > 0) & (sample.squares > 0).any(axis=1)
        search.conclusive |= (due == rounds) & told_apart & ~search.finished
