"""What every search has: a budget, a stopping rule, and a record of what it has decided."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from armful.bandits.decision_rules import Recommendation
from armful.bandits.events import Events
from armful.bandits.evidence.arms.ledger import Tally
from armful.bandits.evidence.base import Evidence
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.types import Array


class SearchProgress(Evidence):
    """What a search has decided so far. Unlike sums it depends on the order of outcomes, so
    `Policy.conclude` writes it, and events never do."""

    key = "search"
    stored = (
        "finished",
        "conclusive",
        "contenders",
        "best",
        "eliminated",
        "cuts",
        "labels",
        "found",
        "representatives",
        "differs",
    )
    reversible = False

    def __init__(self, problem: Problem, groups: int = 0) -> None:
        runs, size = problem.runs, problem.size
        self.finished = np.zeros(runs, bool)
        self.conclusive = np.zeros(runs, bool)
        self.contenders = np.zeros(size, bool)  # the active arms, when last looked at

        self.best = np.zeros(runs, np.int64)  # the answer, or the best guess so far
        self.eliminated = np.zeros((runs, size), bool)
        self.cuts = np.zeros(runs, np.int64)

        self.labels = np.zeros((runs, size), np.int64)  # from 1, or 0 while the group is open
        self.found = np.zeros(runs, np.int64)  # how many groups have a representative
        self.representatives = np.zeros((runs, groups), np.int64)
        self.differs = np.zeros((runs, size, groups), bool)  # proved, from each representative

    def update(self, events: Events) -> None:
        pass

    def reopen(self, runs: Array) -> None:
        """Forget the ending and the eliminations in the `runs` (R,) that are marked."""
        for steps in (self.finished, self.conclusive, self.eliminated, self.cuts):
            steps[runs] = 0

    def follow(self, problem: Problem) -> None:
        """Restarts the search from the sums if an arm has been retired.

        The eliminations and groups so far may have depended on that arm.
        """
        if (self.contenders & ~problem.active).any():
            for steps in (self.eliminated, self.cuts, self.labels, self.found, self.differs):
                steps[~self.finished] = 0
        self.contenders = problem.active.copy()


Budget = Annotated[int, Field(ge=1, le=10**12)]
Risk = Annotated[float, Field(ge=1e-12, lt=1)]


class Identification(Policy):
    """The base class of the searches."""

    budget: Budget
    """The search ends once this many decisions have settled."""

    searches: ClassVar[bool] = True

    @abstractmethod
    def advance(self, knowledge: Knowledge, search: SearchProgress) -> None:
        """Applies the elimination and stopping rules, in the runs that have not finished."""

    @property
    def confidence(self) -> float | None:
        """The least chance that a conclusive search is right. None if there is no guarantee."""
        return None

    @property
    def slack(self) -> float:
        """How far behind the best arm a recommended arm may be, and still count as right."""
        return 0.0

    def evidence(self, problem: Problem) -> list[Evidence]:
        return [SearchProgress(problem)]

    def conclude(self, knowledge: Knowledge) -> None:
        search = knowledge[SearchProgress]
        self.review(knowledge, search)
        if search.finished.all():
            return
        search.follow(knowledge.problem)
        # The last arm left active has won nothing, and others may yet be added or come back.
        if knowledge.problem.active.sum() > 1:
            self.advance(knowledge, search)
        search.finished |= search.conclusive | (self.spent(knowledge) >= self.budget)

    def review(self, knowledge: Knowledge, search: SearchProgress) -> None:
        """Reopens the search if its best arm is retired, or an arm that it tried is active
        again."""
        active = knowledge.problem.active
        tried = knowledge.ledger.tally().issued > 0
        retired = ~active[search.best]
        search.reopen(
            retired | (search.finished & (active & ~search.contenders & tried).any(axis=1))
        )
        search.best = np.where(retired, active.argmax(), search.best)

    def answer(self, knowledge: Knowledge) -> Recommendation:
        search = knowledge[SearchProgress]
        return Recommendation(search.finished.copy(), search.conclusive.copy(), search.best.copy())

    def undecided(self, problem: Problem, search: SearchProgress) -> Array:
        """(R, K): the arms that the search has yet to decide on."""
        return survivors(problem, search)

    def contradiction(self, search: SearchProgress) -> str | None:
        """How the first run's data refute the policy's assumption, if they do."""
        return None

    def spent(self, knowledge: Knowledge) -> Array:
        """(R,): decisions whose outcome has settled, or can no longer come."""
        problem, ledger = knowledge.problem, knowledge.ledger
        if problem.first_is_final and not problem.silence_is_zero:
            decisions = ledger.tally().issued - ledger.pending()
        else:
            decisions = Tally.of(ledger.timeline.settled(ledger.settled_before())).issued
        return np.asarray(decisions.sum(axis=1))

    def check_measured(self, problem: Problem) -> None:
        """Refuses settings that make no sense for duels and measurements."""
        if problem.silence_is_zero:
            self.refuse('learns nothing from silence: set `reward.missing` to "ignore".')
        if not problem.first_is_final:
            self.refuse('acts on each result as it comes: set `reward.aggregate` to "first".')
        if problem.holdout or problem.pinned is not None:
            self.refuse("serves no users, so it takes no `holdout` and no `pinned_arm`.")


def survivors(problem: Problem, search: SearchProgress) -> Array:
    """(R, K): the active arms that have not been eliminated, or all of them if none is left."""
    left = problem.active & ~search.eliminated
    return np.where(left.any(axis=1, keepdims=True), left, problem.active)
