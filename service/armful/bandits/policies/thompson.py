"""Thompson sampling.

One click against one miss gives the posteriors Beta(2, 1) and Beta(1, 2). A draw from the first
is the higher five times in six.

>>> from armful.bandits.examples import Example
>>> Example(Thompson(floor=0), {"a": [1], "b": [0]}).shares(digits=1)
{'a': 0.8, 'b': 0.2}
"""

from typing import Literal

import numpy as np

from armful.bandits.comparison.changes import last_change
from armful.bandits.comparison.heeding import heeding_comparisons
from armful.bandits.comparison.units import design_effects, in_units
from armful.bandits.decision_rules import Scores
from armful.bandits.events import Events
from armful.bandits.evidence.arms.counts import NEGLIGIBLE, Counts, RecentTally, StretchTally
from armful.bandits.evidence.arms.ledger import Sample
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.evidence.windows.fading import FadingSums, Memory
from armful.bandits.inference.conjugate import ArmPosterior
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.forgetful import Forgetful
from armful.bandits.problem import Problem
from armful.bandits.types import Amount, Array, Model, Positive, Rng


class SharedPrior(Model):
    """As if every arm had already had `weight` outcomes that averaged `mean`."""

    mean: Amount
    weight: Positive


class Thompson(Forgetful):
    """Plays each arm as often as it is likely to be the best. The default.

    Thompson, "On the likelihood that one unknown probability exceeds another" (1933). For the
    Jeffreys priors, Korda, Kaufmann and Munos, "Thompson sampling for 1-dimensional exponential
    family bandits" (2013).
    """

    name: Literal["thompson"] = "thompson"
    model: Literal["beta", "gaussian", "lognormal", "poisson", "exponential"] | None = None
    """How rewards are distributed. By default `beta` if they are binary, else `gaussian`."""
    prior: Literal["jeffreys"] | SharedPrior | None = None
    """What to believe of every arm at first. By default, next to nothing."""

    @property
    def lowest_reward(self) -> float | None:
        return 0.0 if self.model in ("lognormal", "poisson", "exponential") else None

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if self.model == "beta" and not problem.binary:
            self.refuse("needs binary rewards for the `beta` model. Use `gaussian`.")
        if self.model in ("lognormal", "exponential") and problem.binary:
            self.refuse(f'needs a `reward.type` of "real" for the `{self.model}` model.')
        if self.lowest_reward is not None and (problem.low or 0) < 0:
            self.refuse(f"cannot explain rewards below 0 with the `{self.model}` model.")
        if isinstance(self.prior, SharedPrior):
            if problem.binary and not 0 < self.prior.mean < 1:
                self.refuse("needs a `prior.mean` above 0 and below 1 for binary rewards.")
            if self.lowest_reward is not None and self.prior.mean <= 0:
                self.refuse(f"needs a `prior.mean` above 0 for the `{self.model}` model.")

    def evidence(self, problem: Problem) -> list[Evidence]:
        logarithms = [Logarithms(problem, self.memory)] if self.model == "lognormal" else []
        return [*(super().evidence(problem) or [StretchTally(problem)]), *logarithms]

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Scores:
        prior = self.prior
        stated = (prior.mean, prior.weight) if isinstance(prior, SharedPrior) else None
        forgets, start = self.memory != Memory(), last_change(knowledge)
        counts = (
            Counts.of(knowledge.ledger, knowledge[RecentTally])
            if forgets
            else Counts.since(knowledge.ledger, knowledge[StretchTally], start)
        )
        posterior = ArmPosterior(
            in_units(counts, knowledge), rng, draws, prior == "jeffreys", stated
        )
        samplers = {
            "beta": posterior.beta,
            "gaussian": posterior.gaussian,
            "lognormal": lambda: posterior.lognormal(
                knowledge[Logarithms].sample(design_effects(knowledge))
            ),
            "poisson": posterior.poisson,
            "exponential": posterior.exponential,
        }
        usual = "beta" if knowledge.problem.binary else "gaussian"
        bank = samplers[self.model or usual]()
        if forgets:  # the owner has said how much of the past counts
            return Scores(bank)
        if self.model == "lognormal" and np.isfinite(start).any():  # its logarithms keep no dates
            bank = np.where(np.isfinite(start)[:, None, None], posterior.gaussian(), bank)
        return Scores(heeding_comparisons(bank, knowledge, start))


class Logarithms(Evidence):
    """Each arm's count, sum and sum of squares of the logarithms of its positive rewards."""

    key = "logarithms"
    stored = ("fading",)

    def __init__(self, problem: Problem, memory: Memory) -> None:
        self.fading = FadingSums(memory, problem.runs, (len(Sample._fields), problem.size))

    def advance(self, now: float) -> None:
        self.fading.advance(now)

    def update(self, events: Events) -> None:
        positive = events.reward > 0
        log = np.log(np.where(positive, events.reward, 1.0))
        for sums, weight in self.fading.targets(events.time):
            counted = events.observed * positive * weight
            for power in range(len(Sample._fields)):
                accumulate(sums, (power, events.arm), counted * log**power)

    def sample(self, design_effects: Array | float) -> Sample:
        sums = self.fading.total()
        return Sample(*np.where(sums[:, :1] > NEGLIGIBLE, sums, 0).swapaxes(0, 1) / design_effects)
