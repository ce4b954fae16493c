"""Sorts arms into a known number of groups of equal rows. The design is our own.

The first arm represents the first group. While groups are missing, an arm that is proved to
differ from every representative becomes one. After that, an arm that is proved to differ from all
but one joins that one. Only differences are ever proved, so no gap has to be known.

Shapes: G groups, and d features in a row.
"""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.special import chdtri

from armful.bandits.comparison.sequences import BURN_IN
from armful.bandits.comparison.sides import ROUNDING
from armful.bandits.decision_rules import Recommendation
from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence, accumulate
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.searches.base import Budget, Identification, Risk, SearchProgress
from armful.bandits.types import Array, Positive, divide, positive_part


class MeasuredMatrix(Evidence):
    """The sums of what has been measured of a matrix with one row for each arm."""

    key = "cells"
    stored = ("n", "total", "squares", "skipped")

    def __init__(self, problem: Problem, features: int, whole_rows: bool) -> None:
        self.whole_rows = whole_rows
        self.n = np.zeros((problem.runs, problem.size, 1 if whole_rows else features))
        self.total = np.zeros((problem.runs, problem.size, features))
        self.squares = np.zeros((problem.runs, features))
        self.skipped = np.zeros(problem.runs)  # decisions in the log that measured nothing

    def update(self, events: Events) -> None:
        measuring = self._add_rows(events) if self.whole_rows else self._add_entries(events)
        self.skipped += (events.issued * ~measuring).sum(axis=1)

    def scatter(self) -> tuple[Array, Array]:
        """Each feature's squared deviations within cells (R, d), and their degrees of freedom."""
        scatter = positive_part(self.squares - divide(self.total**2, self.n).sum(axis=1))
        return scatter, np.broadcast_to(positive_part(self.n - 1).sum(axis=1), scatter.shape)

    def _add_entries(self, events: Events) -> Array:
        partner = np.full(events.arm.shape, -1) if events.partner is None else events.partner
        measuring: Array = (partner >= 0) & (partner < self.total.shape[2])
        feature, count = partner * measuring, events.observed * measuring
        accumulate(self.n, (events.arm, feature), count)
        accumulate(self.total, (events.arm, feature), count * events.reward)
        accumulate(self.squares, (feature,), count * events.reward**2)
        return measuring

    def _add_rows(self, events: Events) -> Array:
        rows, measured = events.observation, np.zeros(events.arm.shape, bool)
        if rows is not None and rows.shape[2] == self.total.shape[2]:
            measured |= np.isfinite(rows).all(axis=2) & (events.observed != 0)
            count, rows = events.observed * measured, np.where(measured[..., None], rows, 0)
            accumulate(self.n, (events.arm, 0), count)
            np.add.at(
                self.total, (np.arange(len(rows))[:, None], events.arm), count[..., None] * rows
            )
            self.squares += np.einsum("rn,rnd->rd", count, rows**2)
        # A served decision comes without its observation, which follows in a later event.
        return np.ones_like(measured) if events.settled is None else measured | ~events.settled


MOST_TESTS = 1_000_000
"""The limit on arms × groups × features."""
NOISE_RISK = 0.01
"""The chance that a feature's estimated noise is too low."""


class Clustering(Identification):
    groups: Annotated[int, Field(ge=2, le=100)]
    """Exactly how many groups there are. With too many the search never ends, and with too few
    the answer can be wrong."""
    features: Annotated[int, Field(ge=1, le=10_000)]
    """How many entries a row has."""
    sigma: Positive | None = None
    """The noise of one entry. Too low a figure gives wrong answers. By default it is ½ if
    rewards are binary, and is otherwise estimated for each feature."""
    delta: Risk = 0.05
    """The greatest chance of a wrong answer."""
    budget: Budget = 1_000_000
    """The search ends as inconclusive once this many measurements have settled."""

    weighs_values: ClassVar[bool] = False

    @abstractmethod
    def differences(self, n: tuple[Array, Array], means: tuple[Array, Array]) -> Array:
        """The log evidence that two rows differ, given their means in units of the noise."""

    @property
    def row_length(self) -> int:
        return self.features

    @property
    def confidence(self) -> float:
        return 1 - self.delta

    def check(self, problem: Problem) -> None:
        self.check_measured(problem)
        if self.groups > problem.size:
            self.refuse(f"cannot find {self.groups} groups among {problem.size} arms.")
        if problem.size * self.groups * self.features > MOST_TESTS:
            self.refuse(f"takes at most {MOST_TESTS:,} arms × `groups` × `features`.")

    def evidence(self, problem: Problem) -> list[Evidence]:
        return [
            SearchProgress(problem, self.groups),
            MeasuredMatrix(problem, self.features, self.feedback == "row"),
        ]

    def review(self, knowledge: Knowledge, search: SearchProgress) -> None:
        """Groups stay true whichever arms are retired."""

    def advance(self, knowledge: Knowledge, search: SearchProgress) -> None:
        problem = knowledge.problem
        threshold = np.log(problem.size * (problem.size - 1) / 2 / self.delta)
        searching = ~search.finished
        while True:
            known = np.arange(self.groups) < search.found[:, None]  # (R, G)
            new = (search.differs == known[:, None]).all(axis=2) & open_rows(problem, search)
            run = np.flatnonzero(new.any(axis=1) & searching & (search.found < self.groups))
            arm = new[run].argmax(axis=1)
            search.representatives[run, search.found[run]] = arm
            search.found[run] += 1
            search.labels[run, arm] = search.found[run]

            proved = self.against_representatives(knowledge) > threshold
            proved &= searching[:, None, None] & ~search.differs
            search.differs |= proved
            if not len(run) and not proved.any():
                break

        ruled_out = search.differs.sum(axis=2)
        complete = searching & (search.found == self.groups)
        placed = complete[:, None] & open_rows(problem, search) & (ruled_out == self.groups - 1)
        search.labels[placed] = search.differs[placed].argmin(axis=1) + 1
        # An arm that is unlike every representative shows that there are more groups.
        misfit = ((ruled_out == self.groups) & problem.active).any(axis=1)
        search.conclusive |= complete & ~misfit & ~open_rows(problem, search).any(axis=1)
        search.finished |= misfit

    def against_representatives(self, knowledge: Knowledge) -> Array:
        """(R, K, G): the evidence that each arm differs from each representative there is."""
        search, cells = knowledge[SearchProgress], knowledge[MeasuredMatrix]
        run = np.flatnonzero(~search.finished)
        n, means = cells.n[run], divide(self.scaled_totals(knowledge)[run], cells.n[run])
        chosen = np.arange(len(run))[:, None], search.representatives[run]
        evidence = np.zeros(search.differs.shape)
        evidence[run] = self.differences(
            (n[:, :, None], n[chosen][:, None]), (means[:, :, None], means[chosen][:, None])
        )
        return np.where(np.arange(self.groups) < search.found[:, None, None], evidence, -np.inf)

    def scaled_totals(self, knowledge: Knowledge) -> Array:
        """(R, K, d): in units of the noise, and 0 for a feature whose noise is not yet known."""
        cells = knowledge[MeasuredMatrix]
        if self.sigma or (knowledge.problem.binary and self.feedback == "entry"):
            return np.asarray(cells.total / (self.sigma or 0.5))
        scatter, freedom = cells.scatter()
        overall = cells.squares - divide(cells.total.sum(axis=1) ** 2, cells.n.sum(axis=1))
        # A feature that has never varied within a cell may be noisy only rarely.
        scatter = np.where(scatter > ROUNDING * cells.squares, scatter, overall)
        known = (freedom >= BURN_IN) & (scatter > ROUNDING * cells.squares)
        noise = np.sqrt(known * scatter / chdtri(np.maximum(freedom, 1), 1 - NOISE_RISK))
        return divide(cells.total, noise[:, None])

    def excess_noise(self, knowledge: Knowledge) -> float | None:
        """The first run's noisiest feature's noise, if that is clearly above `sigma`."""
        cells = knowledge[MeasuredMatrix]
        scatter, freedom = (part[0] for part in cells.scatter())
        if self.sigma is None:
            return None
        plausible = self.sigma**2 * chdtri(np.maximum(freedom, 1), 1e-6 / self.features)
        excess = scatter > plausible + ROUNDING * cells.squares[0]
        return float(np.sqrt(divide(scatter, freedom)[excess].max())) if excess.any() else None

    def answer(self, knowledge: Knowledge) -> Recommendation:
        search = knowledge[SearchProgress]
        return Recommendation(
            search.finished.copy(), search.conclusive.copy(), groups=search.labels - 1
        )

    def undecided(self, problem: Problem, search: SearchProgress) -> Array:
        return open_rows(problem, search)

    def contradiction(self, search: SearchProgress) -> str | None:
        if search.differs[0].all(axis=1).any():
            return f"The arms fall into more than {self.groups} groups, or `sigma` is too low."
        return None

    def spent(self, knowledge: Knowledge) -> Array:
        return np.asarray(super().spent(knowledge) - knowledge[MeasuredMatrix].skipped)

    def findings(self, knowledge: Knowledge) -> dict[str, Any]:
        return {"groups": named_groups(knowledge.problem, knowledge[SearchProgress].labels[0] - 1)}


def open_rows(problem: Problem, search: SearchProgress) -> Array:
    """(R, K): the active arms that have no group yet."""
    return np.asarray(problem.active & (search.labels == 0))


def named_groups(problem: Problem, labels: Array) -> list[list[str]]:
    """The ids of each group's arms, in the order of the groups' first arms. Arms labelled −1 are
    left out."""
    groups: dict[int, list[str]] = {}
    for arm, label in zip(problem.arms, labels.tolist(), strict=True):
        if label >= 0:
            groups.setdefault(label, []).append(arm.id)
    return list(groups.values())
