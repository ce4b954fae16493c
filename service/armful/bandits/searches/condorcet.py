"""Identification of the Condorcet winner in a duelling bandit.

Arm 1 wins nine duels in ten against either of the others.

>>> from armful.offline.environments.structured import Duels
>>> from armful.offline.simulation.runner import play
>>> duels = Duels(preferences=[[0.5, 0.1, 0.5], [0.9, 0.5, 0.9], [0.5, 0.1, 0.5]])
>>> policy = Condorcet()
>>> runs = play(duels, policy, horizon=1_000, runs=1, rng=np.random.default_rng(0))
>>> runs.answer.conclusive.tolist(), runs.answer.arm.tolist()
([True], [1])
"""

from typing import Any, ClassVar, Literal

import numpy as np

from armful.bandits.decision_rules import Pairs
from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.capabilities import Feedback
from armful.bandits.problem import Problem
from armful.bandits.searches.base import Budget, Identification, Risk, SearchProgress, survivors
from armful.bandits.searches.stopping import DUEL_PRIOR, holds_its_own, loses_to_some
from armful.bandits.types import Array, Rng


class Wins(Evidence):
    """How often each arm has beaten each other arm."""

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


MOST_ARMS = 200
BANK_CELLS = 100_000


class Condorcet(Identification):
    """Finds the arm that beats every other in duels, by ruling out each arm that loses to one.

    Our own design. Each survivor meets the opponent most likely to beat it, which may be an arm
    that is already out. Only ruling out the true winner is an error, so δ is not split.
    """

    name: Literal["condorcet"] = "condorcet"
    delta: Risk = 0.05
    """The greatest chance of a wrong answer, given that one arm does beat all the others."""
    budget: Budget = 100_000
    """The search ends as inconclusive once this many duels have settled."""

    feedback: ClassVar[Feedback] = "duel"
    weighs_values: ClassVar[bool] = False

    @property
    def confidence(self) -> float:
        return 1 - self.delta

    def check(self, problem: Problem) -> None:
        self.check_measured(problem)
        if not problem.binary:
            self.refuse('needs to hear who won: set `reward.type` to "binary".')
        if not 2 <= problem.size <= MOST_ARMS:
            self.refuse(f"takes from 2 to {MOST_ARMS} arms.")

    def evidence(self, problem: Problem) -> list[Evidence]:
        return [SearchProgress(problem), Wins(problem)]

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Pairs:
        problem, wins = knowledge.problem, knowledge[Wins].wins
        left = survivors(problem, knowledge[SearchProgress])
        run, arm = np.nonzero(left)
        shape = (min(max(BANK_CELLS // wins.size, 2), draws), len(arm), problem.size)
        chance = rng.beta(wins[run, arm] + DUEL_PRIOR, wins[run, :, arm] + DUEL_PRIOR, shape)
        # The last survivor first meets the opponents that it has yet to hold its own against.
        chance -= self._untested(knowledge)[run, arm] & (left.sum(axis=1) == 1)[run, None]
        toughest = np.where(_opponents(problem)[arm], chance, np.inf).argmin(axis=2)
        weights = np.zeros(wins.shape)
        np.add.at(weights, (run, arm, toughest), 1)
        # A judge may favour whichever comes first, so each pair is shown both ways round.
        weights = weights + weights.mT
        unheard = ~wins.any(axis=(1, 2), keepdims=True)
        return Pairs(np.where(unheard, 1.0, weights), duel=True)

    def advance(self, knowledge: Knowledge, search: SearchProgress) -> None:
        problem, searching = knowledge.problem, ~search.finished
        against = loses_to_some(knowledge[Wins].wins, _opponents(problem))  # (R, K)
        search.eliminated |= searching[:, None] & problem.active & (against >= -np.log(self.delta))
        left = (problem.active & ~search.eliminated).sum(axis=1)
        against = np.where(survivors(problem, search), against, np.inf)
        search.best = np.where(searching, against.argmin(axis=1), search.best)
        # Where arms beat each other in a circle, one is still the last to fall. So the last
        # survivor plays on until its own record is sound, or it falls too.
        untested = self._untested(knowledge)[np.arange(problem.runs), search.best].any(axis=1)
        search.conclusive |= searching & (left == 1) & (against.min(axis=1) < 0) & ~untested
        search.finished |= left == 0

    def contradiction(self, search: SearchProgress) -> str | None:
        if search.eliminated[0, search.best[0]]:
            return "Every arm loses to some other, so there is no winner."
        return None

    def spent(self, knowledge: Knowledge) -> Array:
        return np.asarray(super().spent(knowledge) - knowledge[Wins].skipped)

    def findings(self, knowledge: Knowledge) -> dict[str, Any]:
        ids, wins = list(knowledge.problem.slots), knowledge[Wins].wins[0]
        counts = (wins + wins.T).round().astype(int)
        rates = (wins / np.maximum(counts, 1)).astype(object)
        rates[counts == 0] = None
        table = {
            "arms": ids,
            "win_rates": rates.tolist(),
            "counts": counts.tolist(),
            "eliminated": [
                ids[slot] for slot in np.flatnonzero(knowledge[SearchProgress].eliminated[0])
            ],
        }
        return {"duels": table}

    def _untested(self, knowledge: Knowledge) -> Array:
        """(R, K, K): where the row's arm might, for all that is known, lose two duels in three."""
        threshold = np.log(knowledge.problem.size / self.delta)
        unproved = holds_its_own(knowledge[Wins].wins) < threshold
        return np.asarray(unproved & _opponents(knowledge.problem))


def _opponents(problem: Problem) -> Array:
    """(K, K)"""
    return np.asarray(problem.active & ~np.eye(problem.size, dtype=bool))
