"""Thompson sampling over a demand curve that falls with the price.

The higher price sells less often, but earns 8 an offer against 5.

>>> from armful.bandits.examples import Example
>>> from armful.bandits.problem import Arm
>>> low, high = Arm("10", value=10, position=10), Arm("20", value=20, position=20)
>>> rewards = {low: [1] * 250 + [0] * 250, high: [1] * 200 + [0] * 300}
>>> Example(Pricing(floor=0), rewards).shares()
{'10': 0.0, '20': 1.0}
"""

from typing import Any, Literal

import numpy as np
from scipy.optimize import isotonic_regression

from armful.bandits.evidence.base import accumulate
from armful.bandits.inference.conjugate import beta_draws
from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Scores
from armful.bandits.policies.forgetful import Forgetful
from armful.bandits.problem import Problem
from armful.bandits.types import Array, Rng, positive_part

BOLDNESS = 1.5
"""Narrows the draws that decide. Neighbouring prices earn nearly the same, so telling them apart
with a posterior's full care costs more than it gains."""
REPORT_DRAWS = 1_000


class Pricing(Forgetful):
    """Finds the price that earns the most margin, knowing that higher prices sell no better.

    Thompson sampling in which each draw of the conversion rates is bent into the nearest falling
    curve, so that every offer also tells about other prices. That is a heuristic rather than an
    exact posterior, and it assumes no shape of demand beyond the fall.
    """

    name: Literal["pricing"] = "pricing"

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if not problem.priced or np.isnan(problem.positions[problem.listed]).any():
            self.refuse("needs a `price` on every arm.")
        if not problem.binary:
            self.refuse("needs binary rewards: report 1 for a sale, and it works out the margin.")

    def plan(self, knowledge: Knowledge, rng: Rng, draws: int) -> Scores:
        return Scores(self._conversions(knowledge, rng, draws, BOLDNESS))

    def findings(self, knowledge: Knowledge) -> dict[str, Any]:
        # A fixed seed, so that the same evidence gives the same report.
        bank = self._conversions(knowledge, np.random.default_rng(0), REPORT_DRAWS, 1.0)[0]
        low, middle, high = np.quantile(bank, [0.025, 0.5, 0.975], axis=0).tolist()
        problem, values = knowledge.problem, knowledge.ledger.values()[0].tolist()
        demand = [
            {
                "arm": arm.id,
                "price": arm.position,
                "conversion": middle[slot],
                "interval": [low[slot], high[slot]],
                "profit": middle[slot] * values[slot],
            }
            for slot, arm in enumerate(problem.arms)
        ]
        by_price = np.argsort(problem.positions)
        return {"demand": [demand[slot] for slot in by_price if problem.listed[slot]]}

    def _conversions(self, knowledge: Knowledge, rng: Rng, draws: int, weight: float) -> Array:
        """(R, M, K), with each offer counted `weight` times."""
        counts, runs = self.counts(knowledge), knowledge.problem.runs
        prices, rung = np.unique(knowledge.problem.positions, return_inverse=True)
        sales, offers = np.zeros((2, runs, len(prices)))  # arms of one price share their record
        weights = weight * knowledge.problem.listed
        accumulate(sales, (rung,), weights * positive_part(counts.total))
        accumulate(offers, (rung,), weights * counts.n)
        rates = beta_draws(1 + sales, 1 + positive_part(offers - sales), rng, draws)
        return _falling(rates, offers[:, None] + 2)[..., rung]


def _falling(rates: Array, weights: Array) -> Array:
    """The nearest rates, in weighted squares, that never rise along the last axis."""
    # Each row is set below the one before, so that one pass over all of them keeps them apart.
    drop = 2.0 * np.arange(rates.size // rates.shape[-1]).reshape(*rates.shape[:-1], 1)
    weights = np.broadcast_to(weights, rates.shape).flatten()
    fitted = isotonic_regression((rates - drop).ravel(), weights=weights, increasing=False).x
    return np.asarray(np.clip(fitted.reshape(rates.shape) + drop, 0, 1))
