"""The matrix of wins in duels between arms."""

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.problem import Problem


class Wins(Evidence):
    key = "duels"
    stored = ("wins", "skipped")

    def __init__(self, problem: Problem) -> None:
        self.wins = np.zeros((problem.runs, problem.size, problem.size))  # row over column
        self.skipped = np.zeros(problem.runs)  # decisions in the log that were not duels

    def update(self, events: Events) -> None:
        partner = np.full(events.arm.shape, -1) if events.partner is None else events.partner
        dueled, opponent = partner >= 0, np.maximum(partner, 0)
        self.skipped += (events.issued * ~dueled).sum(axis=1)
        results = events.observed * dueled
        accumulate(self.wins, (events.arm, opponent), results * events.reward)
        accumulate(self.wins, (opponent, events.arm), results * (1 - events.reward))
