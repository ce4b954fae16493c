"""Thompson sampling over a demand curve, for one product or for a catalogue.

The higher price sells less often, but earns 8 an offer against 5.

>>> from armful.bandits.examples import Example
>>> from armful.bandits.problem import Arm
>>> low, high = Arm("10", value=10, position=10), Arm("20", value=20, position=20)
>>> rewards = {low: [1] * 250 + [0] * 250, high: [1] * 200 + [0] * 300}
>>> Example(Pricing(floor=0), rewards).shares()
{'10': 0.0, '20': 1.0}
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field

from armful import limits
from armful.bandits.decision_rules import Contextual, Scores
from armful.bandits.evidence.base import Evidence
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.policies.forgetful import Forgetful
from armful.bandits.pricing.demand import LadderBounds, QuoteScorer, draw_demand
from armful.bandits.pricing.guard import PriceGuard
from armful.bandits.pricing.model import DemandModel
from armful.bandits.pricing.quoting import Quoter, todays_rung
from armful.bandits.pricing.sales import RECENT, Sales
from armful.bandits.problem import Problem
from armful.bandits.types import Rng, Share
from armful.errors import Invalid

BOLDNESS = 1.5
"""Narrows the draws that decide. Neighbouring prices earn nearly the same, so telling them apart
with a posterior's full care costs more than it gains."""
REPORT_DRAWS = 1_000
TRIED_OUTCOMES = 30
"""`max_step` moves on from an arm once it has this many."""


def _is_an_ending(ending: float) -> float:
    if round(ending, 4) != ending or (ending >= 1 and (ending % 1 or ending < 5)):
        raise ValueError(
            "give decimals, such as 0.99, or the last digits of a whole price, as in 99"
        )
    return ending


Ending = Annotated[float, Field(ge=0, lt=10_000), AfterValidator(_is_an_ending)]


class Pricing(Forgetful):
    """Finds the price that earns the most margin, for one product or each item of a catalogue.

    Where arms have a `price`, each draw of the sales is bent into the nearest falling curve, so
    that every offer also tells about other prices. That is a heuristic rather than an exact
    posterior, and it assumes no shape of demand beyond the fall. Where they have a `factor`, each
    item's curve is drawn about one that all the items share.
    """

    name: Literal["pricing"] = "pricing"
    min_margin: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The least share of a price that is left after the cost, where there is one. 0 forbids
    selling at a loss, and null allows it."""
    max_step: Annotated[float, Field(gt=0, le=10)] | None = None
    """The largest move beyond the prices tried so far, as a share: 0.1 is 10%."""
    max_loss: Share | None = None
    """The share of the profit at today's price that exploring may cost."""
    ending: Ending | None = None
    """Quotes are rounded to end in this, such as 0.99, or 99 where prices are whole numbers.
    Today's price is not, nor one that would move more than half the way to another arm's."""

    def limits_prices(self, problem: Problem) -> bool:
        """Whether some prices may not be quoted, or are quoted rounded."""
        if self.min_margin or (self.max_step, self.max_loss, self.ending) != (None,) * 3:
            return True
        # A margin of 0 is the default, and must not rule out slates or blocks for nothing.
        may_lose = (arm.cost and arm.cost > (arm.position or 0) for arm in problem.arms)
        return self.min_margin is not None and (problem.is_catalogue or any(may_lose))

    @property
    def lowest_reward(self) -> float:
        return 0.0

    def personalises(self, problem: Problem) -> bool:
        return problem.is_catalogue

    def check(self, problem: Problem) -> None:
        super().check(problem)
        prices = problem.positions[problem.listed]
        if problem.is_catalogue and self.memory.window:
            self.refuse("forgets a catalogue's sales by a half-life, and not by a window.")
        if not problem.is_catalogue and (not problem.priced or np.isnan(prices).any()):
            self.refuse("needs a `price` on every arm, or a `factor` on every arm.")
        if (problem.low or 0) < 0:
            self.refuse("takes the quantity sold as its reward, so `reward.min` cannot be below 0.")
        for name in ("max_step", "max_loss"):
            if getattr(self, name) is not None and todays_rung(problem) is None:
                self.refuse(f"needs a `control`, the arm with today's price, for `{name}`.")
        if (self.max_step, self.ending) != (None, None) and (prices <= 0).any():
            self.refuse("needs prices above 0 for `max_step` and `ending`.")

    def evidence(self, problem: Problem) -> list[Evidence]:
        evidence = super().evidence(problem)
        if problem.is_catalogue:
            half_life = self.memory.half_life
            evidence.append(
                Sales(problem, half_life).named(RECENT) if half_life else Sales(problem)
            )
        return evidence

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Scores | Contextual:
        problem = knowledge.problem
        if problem.is_catalogue:
            models = [DemandModel.of(knowledge, run) for run in range(problem.runs)]
            scorer = QuoteScorer(knowledge, models, rng)
            guard = PriceGuard(self._quoters(knowledge, models), scorer, self.max_loss)
            return Contextual(scorer, guard=guard)
        counts = self.counts(knowledge)
        bank = draw_demand(counts, rng, draws, BOLDNESS)
        if not self.limits_prices(problem):
            return Scores(bank)
        quoters = self._quoters(knowledge, [None] * problem.runs)
        allowed = np.zeros((problem.runs, problem.size), bool)
        for row, quoter in zip(allowed, quoters, strict=True):
            row[list(quoter.ladder)] = True
        guard = PriceGuard(quoters, LadderBounds.of(counts), self.max_loss, allowed)
        return Scores(bank * allowed[:, None], guard=guard)

    def findings(self, knowledge: Knowledge) -> dict[str, Any]:
        problem, values = knowledge.problem, knowledge.ledger.values()[0].tolist()
        if problem.is_catalogue:
            return {}
        # A fixed seed, so that the same evidence gives the same report.
        bank = draw_demand(self.counts(knowledge), np.random.default_rng(0), REPORT_DRAWS, 1.0)[0]
        low, middle, high = np.quantile(bank, [0.025, 0.5, 0.975], axis=0).tolist()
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

    def _quoters(self, knowledge: Knowledge, models: Sequence[DemandModel | None]) -> list[Quoter]:
        problem, tally = knowledge.problem, knowledge.ledger.tally()
        heard = tally.issued - knowledge.ledger.in_flight()
        tried = (heard if problem.silence_is_zero else tally.observed) >= TRIED_OUTCOMES
        rules = self.min_margin, self.ending, self.max_step
        return [
            Quoter(problem, *rules, np.flatnonzero(own & problem.listed).tolist(), model)
            for own, model in zip(tried, models, strict=True)
        ]


def needs_quotes(policy: Policy, problem: Problem) -> bool:
    """Whether arms must be turned into prices, or held to limits, before one is chosen."""
    return problem.is_catalogue or (isinstance(policy, Pricing) and policy.limits_prices(problem))


def check_catalogue(policy: Policy, problem: Problem) -> None:
    """Refuses a policy or a reward that does not suit a catalogue. Any policy that seeks the
    highest reward × value will do, since it can choose one factor for all items."""
    if not problem.is_catalogue:
        return
    if not (policy.serves_users and policy.weighs_values):
        policy.refuse("cannot weigh sales by their margin, as a catalogue needs. Use `pricing`.")
    if problem.arm_count > limits.CATALOGUE_FACTORS:
        raise Invalid(f"A catalogue has at most {limits.CATALOGUE_FACTORS} arms.")
    if (problem.low or 0) < 0:
        raise Invalid(
            "A catalogue's reward is the quantity sold, so `reward.min` cannot be below 0."
        )
