"""Runs the policy under evaluation over a log, with the code that would serve it."""

from dataclasses import dataclass, replace

import numpy as np

from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.query import Query, telling_values
from armful.bandits.snapshot import BANK_DRAWS, Snapshot
from armful.bandits.types import Array, RawFeatures, Rng
from armful.offline.estimation.call_values import CallValues
from armful.offline.estimation.reward_model import RewardModel, block_rows
from armful.offline.logs.settled import SettledLog
from armful.offline.results import Progress

CONTEXTUAL_DRAWS = 16
STALENESS = 0.02
FORGETFUL_PLANS = 500
"""A policy that forgets must plan again this often, however long the log."""


@dataclass(frozen=True)
class RowEstimates:
    """The target policy's probabilities and predicted rewards on each row, (n,)."""

    chance: Array
    """Of the logged arm."""
    expected: Array
    """The model's reward × value for the policy's choice."""
    predicted: Array
    """The model's reward × value for the logged arm."""
    unlogged: Array
    """The chance of an arm that has no row with a probability."""


class TargetPolicy:
    """The policy under evaluation, with its own evidence, which starts empty."""

    def __init__(
        self,
        policy: Policy,
        problem: Problem,
        values: CallValues,
        features: list[RawFeatures] | None,
        rng: Rng,
    ) -> None:
        self._values = values
        self.policy, self.problem, self._features, self._rng = policy, problem, features, rng
        self._knowledge = Knowledge(problem, policy.evidence(problem))
        self._draws = CONTEXTUAL_DRAWS if policy.contextual else BANK_DRAWS
        self._longest = block_rows(problem)
        if policy.learns:
            self._longest = max(self._longest // CONTEXTUAL_DRAWS, 1)
        self._usable = (problem.active if problem.active.any() else problem.listed).copy()
        if policy.fixed_arm is not None:  # asking what a retired arm earned is fair
            self._usable[problem.slots[policy.fixed_arm]] = True

    def follow(self, log: SettledLog, model: RewardModel, progress: Progress) -> RowEstimates:
        """Scores each row after learning from the rows before it, whichever policy chose them."""
        count = len(log)
        followed = RowEstimates(*np.zeros((4, count)))
        unlogged = np.ones(self.problem.size)
        unlogged[log.arm[~np.isnan(log.probability)]] = 0
        start = 0
        while start < count:
            length = self._longest
            if self.policy.learns:
                length = min(length, self._between_plans(STALENESS * start, count))
            rows = slice(start, start + length)
            part = log[rows]
            values = self._values.offered(part)
            chances, worth = self._chances(part, values), model.predict(rows) * values
            logged = np.arange(len(part)), part.arm
            followed.chance[rows], followed.predicted[rows] = chances[logged], worth[logged]
            followed.expected[rows] = (chances * worth).sum(axis=1)
            followed.unlogged[rows] = chances @ unlogged
            if self.policy.learns:
                self._learn(part)
            start += len(part)
            progress(start / count)
        return followed

    def replay(self, log: SettledLog, least_staleness: float, progress: Progress) -> Array:
        """Which rows the policy would have chosen itself, learning from those alone.

        Li, Chu, Langford and Wang, "Unbiased offline evaluation of contextual-bandit-based news
        article recommendation algorithms" (2011). Every arm must be equally likely in `log`.
        """
        matched, coins = np.zeros(len(log), bool), self._rng.random(len(log))
        share, start, steps = max(self.policy.staleness, least_staleness), 0, 0
        while start < len(log):
            wanted = self._between_plans(share * steps, len(log) / self.problem.size)
            part = log[start : start + min(2 * wanted * self.problem.size, self._longest)]
            chance = self._chances(part, self._values.offered(part))[np.arange(len(part)), part.arm]
            hits = np.flatnonzero(coins[start : start + len(part)] < chance)[:wanted]
            matched[start + hits] = True
            self._learn(replace(part[hits], probability=chance[hits]))
            start += int(hits[-1]) + 1 if len(hits) == wanted else len(part)
            steps += len(hits)
            progress(start / len(log))
        return matched

    def _between_plans(self, usual: float, total: float) -> int:
        forgets = np.isfinite(self.policy.memory.span)
        return max(int(min(usual, total / FORGETFUL_PLANS) if forgets else usual), 1)

    def _learn(self, part: SettledLog) -> None:
        self._knowledge.learn(part.events(), self._knowledge.now)
        self.policy.conclude(self._knowledge)

    def _chances(self, part: SettledLog, values: Array) -> Array:
        """(rows, K)"""
        problem = self.problem
        self._knowledge.learn(None, float(part.time[0]))
        query = Query(
            len(part),
            np.arange(problem.size),
            self._eligible(part),
            telling_values(values),
            part.contexts if self.policy.contextual else None,
            self._features,
        )
        # Candidates make even a plain policy compare its draws afresh for each row.
        draws = CONTEXTUAL_DRAWS if any(part.candidates) else self._draws
        snapshot = Snapshot(self.policy, self._knowledge, self._rng, draws)
        return np.broadcast_to(snapshot.distribution(query)[0], (len(part), problem.size))

    def _eligible(self, part: SettledLog) -> Array | None:
        if not any(part.candidates):
            return None if self._usable.all() else self._usable[None, None]
        slots = self.problem.slots
        offered = np.zeros((len(part), self.problem.size), bool)
        for row, candidates in zip(offered, part.candidates, strict=True):
            row[[slots[arm] for arm in candidates or () if arm in slots]] = True
        offered[~offered.any(axis=1)] = True
        eligible = offered & self._usable
        return np.where(eligible.any(axis=1, keepdims=True), eligible, offered)[None]
