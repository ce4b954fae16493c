from typing import Literal

from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Contextual
from armful.bandits.policies.linear import Alpha, Linear
from armful.bandits.query import Query
from armful.bandits.types import Array, Rng


class LinUcb(Linear):
    """Uses context: plays the arm whose predicted reward could plausibly be the highest.

    The index is xᵀθ + α √(xᵀV⁻¹x): Li, Chu, Langford and Schapire, "A contextual-bandit approach
    to personalized news article recommendation" (2010).
    """

    name: Literal["linucb"] = "linucb"
    alpha: Alpha = 1.0
    """How much to explore, in standard errors of the prediction."""

    def plan(self, knowledge: Knowledge, rng: Rng, draws: int) -> Contextual:
        model = self.fit(knowledge)

        def score(query: Query) -> Array:
            mean, width = model.predict(query)  # (R, B, C)
            return (mean + self.alpha * width)[:, :, None]

        return Contextual(score)
