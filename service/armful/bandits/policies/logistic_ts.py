from typing import ClassVar, Literal

from scipy.special import expit

from armful.bandits.evidence.models.moments import LinearMoments
from armful.bandits.evidence.models.sketch import Sketch
from armful.bandits.inference.logistic import LogisticPosterior
from armful.bandits.inference.ridge import LinearModel
from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Contextual
from armful.bandits.policies.linear import Alpha, Linear
from armful.bandits.problem import Problem
from armful.bandits.types import Rng

MOST_CHAINS = 64


class LogisticTs(Linear):
    """Uses context: Thompson sampling over a logistic model of clicks.

    Chapelle and Li, "An empirical evaluation of Thompson sampling" (2011). The model is refitted
    from a sketch of all decisions, not updated click by click, so it does not matter that clicks
    are heard before silence is. Both samplers are approximate, and carry no regret bound.
    """

    name: Literal["logistic_ts"] = "logistic_ts"
    sampler: Literal["laplace", "langevin"] = "laplace"
    """`laplace` draws from a normal distribution at the posterior's peak. `langevin` also follows
    its skew, which shows while clicks are few, and is slower."""
    alpha: Alpha = 0.5
    """Scales the posterior's spread. 1 is the posterior itself."""

    moments: ClassVar[type[LinearMoments]] = Sketch

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if not problem.binary:
            self.refuse("needs binary rewards. For amounts, use `lints` or `linucb`.")

    def plan(self, knowledge: Knowledge, rng: Rng, draws: int) -> Contextual:
        sketch = knowledge[Sketch]
        posterior = LogisticPosterior(sketch, self.counts(knowledge), self.ridge)
        peak = posterior.laplace()
        model = LinearModel(sketch.design, peak.scaled(self.alpha * posterior.narrowing))
        if self.sampler == "laplace":
            noise = model.noise(rng, draws)
        else:
            noise = posterior.langevin(peak, rng, min(draws, MOST_CHAINS))
            noise = noise[:, 0] if self.shared else noise
        return Contextual(lambda query: expit(model.sample(query, noise)))
