"""Estimates from a log that both evaluation and fitting need: what a unit of each arm's reward was
worth on each call, and what reward each arm would have earned there."""

from dataclasses import replace

import numpy as np

from armful.bandits.caps import capped_values
from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.windows.fading import Memory
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.query import Query
from armful.bandits.regression.linear import LinearModel
from armful.bandits.regression.moments import LinearMoments
from armful.bandits.types import Array, divide
from armful.errors import Invalid
from armful.offline.logs.settled import SettledLog
from armful.offline.results import Progress, portion


class CallValues:
    """Arrays are (n,) unless noted."""

    def __init__(self, problem: Problem, log: SettledLog) -> None:
        self._problem, self._log = problem, log
        own = problem.values[log.arm]
        chosen = np.where(np.isnan(log.value), own, log.value)
        paid = np.where(np.isnan(log.reward_value), chosen, log.reward_value)
        self.chosen, self.paid = capped_values(chosen, problem), capped_values(paid, problem)
        """What multiplies the reward."""
        self.listed = log.candidate_values.astype(bool)
        """Whether the row has its candidates' values."""
        self.unvalued = ~self.listed & np.isnan(log.value)
        self.partial = ~self.listed & (self.chosen != own)
        """Whether the call had values of its own, and only the chosen arm's was logged."""
        self._usual = problem.values
        if self.partial.any():
            # Not the row's own value, which would tell a policy which arm the log chose.
            self._usual = self._by_arm(log.arm[~self.listed], self.chosen[~self.listed])
        rows, slots, values = self._listed_offers(log, np.inf)
        values = capped_values(values, problem)
        self._offers, self._cap = (rows, slots, values), np.abs(values).max(initial=0)

    @property
    def per_call(self) -> bool:
        return not self.unvalued.all()

    def offered(self, part: SettledLog, arms: Array) -> Array:
        """(rows|1, C): the values that a policy sees. `arms` is sorted, and has all on offer."""
        if not any(part.candidate_values):
            return np.asarray(self._usual[None, arms])
        rows, slots, values = self._listed_offers(part, self._cap)
        table = np.tile(self._usual[arms], (len(part), 1))
        table[rows, np.searchsorted(arms, slots)] = values
        return table

    def extremes(self) -> tuple[float, float]:
        """The least and the most that any choice on any row was worth."""
        values = [self.paid, self._offers[2]]
        if not self.listed.all():
            values.append(self._usual[self._problem.listed])
        met = np.concatenate(values)
        return float(met.min()), float(met.max())

    def means(self) -> tuple[Array, bool]:
        """Each arm's mean value (K,), and whether any arm's differs from call to call.

        Losing offers count too: those that won are the higher ones.
        """
        slots = np.append(self._offers[1], self._log.arm[~self.listed])
        values = np.append(self._offers[2], self.chosen[~self.listed])
        means = self._by_arm(slots, values)
        return means, bool((values != means[slots]).any())

    def _listed_offers(self, part: SettledLog, cap: float) -> tuple[Array, Array, Array]:
        """The row, the slot and the value of each candidate in a row that lists values."""
        known, own = self._problem.slots, self._problem.values
        offers = (
            (row, known[arm], own[known[arm]] if value is None else value)
            for row in np.flatnonzero(part.candidate_values.astype(bool)).tolist()
            for arm, value in zip(part.candidates[row], part.candidate_values[row], strict=True)
            if arm in known
        )
        rows, slots, values = np.fromiter(offers, np.dtype((float, 3))).T
        return rows.astype(int), slots.astype(int), np.clip(values, -cap, cap)

    def _by_arm(self, slots: Array, values: Array) -> Array:
        """Means, taken around one of each arm's values so that a constant one stays exact."""
        size, base = self._problem.size, self._problem.values.copy()
        base[slots] = values
        excess = np.bincount(slots, values - base[slots], size)
        return np.asarray(base + divide(excess, np.bincount(slots, minlength=size)))


BLOCK_ROWS = 5_000
BLOCK_CELLS = 1_000_000
RIDGE_PER_FEATURE = 3.0
"""Heavier than a policy's: noise in these predictions is multiplied by the weights."""


class RewardModel:
    """Two ridge regressions, each fitted to a random half of the log to predict the other."""

    def __init__(self, problem: Problem, log: SettledLog, seed: int, progress: Progress) -> None:
        self._log, self._arms = log, np.arange(problem.size)
        # Not the bare seed: a made-up log may have drawn its arms from that very stream.
        self._half = np.random.default_rng([seed, 2]).integers(2, size=len(log))
        self._half = self._half[log.first_of_unit()]  # or a unit would help to predict itself
        self._range = log.reward.min(), log.reward.max()
        self._models = [
            _fit(problem, log[self._half != half], portion(progress, half / 2, 1 / 2))
            for half in range(2)
        ]

    def predict(self, rows: slice | Array, arms: Array | None = None) -> Array:
        """(rows, C), by default for all the arms."""
        arms = self._arms if arms is None else arms
        part, halves = self._log[rows], self._half[rows]
        means = np.empty((len(part), len(arms)))
        for half, model in enumerate(self._models):
            own = part[halves == half]
            x = model.design.contexts(Query(len(own), arms, context=own.contexts))
            means[halves == half] = model.raw.mean(x, arms)[0]
        return np.asarray(means.clip(*self._range))


def check_per_decision(problem: Problem) -> None:
    if problem.is_mean:
        raise Invalid(
            "This study tells what a decision earns, and this reward is a mean over events. Export "
            "the log and give it to `armful evaluate`, which studies each decision's total."
        )


def settled(problem: Problem) -> Problem:
    """`problem` as a finished log shows it: every outcome is in, and nothing is overridden.

    In a settled log every candidate is an arm, so the slot of the unlisted ones goes.
    """
    listed = problem.without_unlisted()
    return replace(
        listed,
        runs=1,
        window=0.0,
        pinned=None,
        holdout=0.0,
        has_log=False,
        plan=None,
        decided=None,
        metrics=(),
        covariate=None,
        by_group=problem.shares_arms,  # each of its units is a group
        calendar=None,
    )


def block_rows(problem: Problem) -> int:
    return min(max(BLOCK_CELLS // problem.size, 1), BLOCK_ROWS)


def _fit(problem: Problem, log: SettledLog, progress: Progress) -> LinearModel:
    arms = tuple(replace(arm, prior_weight=0.0) for arm in problem.arms)
    problem = replace(settled(problem), arms=arms)
    moments = LinearMoments(problem, Memory(), shared=False)
    knowledge = Knowledge(problem, [moments])
    for start in range(0, len(log), BLOCK_ROWS):
        knowledge.learn(log[start : start + BLOCK_ROWS].events(), 0.0)
        progress(start / len(log))
    ridge = RIDGE_PER_FEATURE * moments.design.width
    return LinearModel.fit(moments, Counts.of(knowledge.ledger), ridge)
