"""Sums of the logarithms of positive rewards."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.arms.counts import NEGLIGIBLE
from armful.bandits.evidence.arms.ledger import Sample
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.evidence.windows.fading import FadingSums, Memory
from armful.bandits.problem import Problem


class Logarithms(Evidence):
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

    def sample(self) -> Sample:
        sums = self.fading.total()
        return Sample(*np.where(sums[:, :1] > NEGLIGIBLE, sums, 0).swapaxes(0, 1))
