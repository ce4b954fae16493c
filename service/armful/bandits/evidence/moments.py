"""The sums behind a linear regression of reward on features."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence, Stateful
from armful.bandits.evidence.design import Design
from armful.bandits.evidence.encoder import widened
from armful.bandits.evidence.fading import FadingSums, Memory
from armful.bandits.problem import Problem
from armful.bandits.types import Array


class Moments(Stateful):
    """Σxxᵀ (R, G, p, p) and Σxy (R, G, p) for G models.

    Where silence means zero, x enters Σxxᵀ with its decision, and a reward only moves Σxy.
    """

    def __init__(self, problem: Problem, memory: Memory, models: int, width: int) -> None:
        self.silence_is_zero = problem.silence_is_zero
        self.gram = FadingSums(memory, problem.runs, (models, width, width))
        self.target = FadingSums(memory, problem.runs, (models, width))

    def advance(self, now: float) -> None:
        self.gram.advance(now)
        self.target.advance(now)

    def widen(self, sources: Array) -> None:
        self.gram.sums = widened(self.gram.sums, sources, axes=(3, 4))
        self.target.sums = widened(self.target.sums, sources, axes=(3,))

    def add(self, x: Array, model: Array, events: Events) -> None:
        """Add each event's regressors `x` (R, n, p) to the sums of its `model` (R, n)."""
        counted = events.issued if self.silence_is_zero else events.observed
        earned = events.observed * events.reward
        slices = zip(self.gram.targets(events.time), self.target.targets(events.time), strict=True)
        for (gram, weight), (target, _) in slices:
            for index in np.unique(model):
                rows = (model == index).any(axis=0)
                own = ((model == index) * weight)[:, rows]
                part = x[:, rows]
                gram[:, index] += (part * (own * counted[:, rows])[..., None]).mT @ part
                target[:, index] += ((own * earned[:, rows])[:, None] @ part)[:, 0]


class LinearMoments(Evidence):
    """Moments of the raw features. They are scaled only when read, so they stay additive."""

    key = "linear"

    def __init__(self, problem: Problem, memory: Memory, shared: bool) -> None:
        self.design = Design(problem, shared, copies=memory.slices)
        self.moments = Moments(problem, memory, self.design.models, width=1)

    def advance(self, now: float) -> None:
        self.moments.advance(now)

    def update(self, events: Events) -> None:
        x, sources = self.design.learn(events)
        if sources is not None:
            self.moments.widen(sources)
        self.moments.add(x, self.design.model_of(events), events)
