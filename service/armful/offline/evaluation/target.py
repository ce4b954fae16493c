"""Runs the policy under evaluation over a log, with the code that would serve it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from armful import limits
from armful.bandits.comparison.units import unit_evidence
from armful.bandits.decision_rules import Chances
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.query import Query, telling_values
from armful.bandits.snapshot import BANK_DRAWS, Snapshot
from armful.bandits.types import Array, RawFeatures, Rng
from armful.offline.estimation import BLOCK_ROWS, CallValues, RewardModel, block_rows
from armful.offline.logs.settled import SettledLog
from armful.offline.results import Progress

CONTEXTUAL_DRAWS = 16
SPARSE_ROWS = 32
STALENESS = 0.02
FORGETFUL_RULES = 500
"""A policy that forgets gets at least this many decision rules, however long the log."""


class Baseline(Policy):
    """The caller's own logic: the `baseline` that each call sent, as it was logged."""

    name: Literal["baseline"] = "baseline"

    learns: ClassVar[bool] = False

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Chances:
        """It is never drawn from, since the log says what was chosen."""
        return Chances(np.ones((1, knowledge.problem.size)))


@dataclass(frozen=True)
class RowEstimates:
    """The target policy's probabilities and predicted rewards on each row, (n,)."""

    chance: Array
    """The policy's chance of the logged arm."""
    expected: Array
    """The model's reward × value for the policy's choice."""
    predicted: Array
    """The model's reward × value for the logged arm."""
    unlogged: Array
    """The chance of an arm that has no row with a probability."""


class _Scored(NamedTuple):
    """Some rows of a log, over the C arms that they offered."""

    rows: slice
    arms: Array
    logged: tuple[Array, Array]
    """Where each row's own arm is in the arrays."""
    values: Array
    chances: Array


class TargetPolicy:
    """The policy under evaluation, with its own evidence, which starts empty."""

    def __init__(
        self,
        policy: Policy,
        problem: Problem,
        values: CallValues,
        features: list[RawFeatures] | None,
        offered: int | None,
        rng: Rng,
    ) -> None:
        """`offered` is the usual number of candidates, if each call has a few of many arms."""
        self._values, self._is_sparse, self._width = values, bool(offered), offered or problem.size
        self.policy, self.problem, self._features, self._rng = policy, problem, features, rng
        self._knowledge = Knowledge(problem, [*policy.evidence(problem), *unit_evidence(problem)])
        self._draws = CONTEXTUAL_DRAWS if policy.contextual else BANK_DRAWS
        self._longest = BLOCK_ROWS if offered else block_rows(problem)
        if policy.learns and not offered:
            self._longest = max(self._longest // CONTEXTUAL_DRAWS, 1)
        self._usable = (problem.active if problem.active.any() else problem.listed).copy()
        if policy.fixed_arm is not None:  # asking what a retired arm earned is fair
            self._usable[problem.slots[policy.fixed_arm]] = True

    def follow(self, log: SettledLog, model: RewardModel, progress: Progress) -> RowEstimates:
        """Scores each row after learning from the rows before it, whichever policy chose them."""
        count = len(log)
        followed = RowEstimates(*np.zeros((4, count)))
        # In a long tail, many that had their chance were never drawn. The weights tell instead.
        unlogged = np.full(self.problem.size, float(not self._is_sparse))
        unlogged[log.arm[~np.isnan(log.probability)]] = 0
        start = 0
        while start < count:
            length = self._longest
            if self.policy.learns:
                length = min(length, self._rows_per_rule(STALENESS * start, count))
            part = log[start : start + length]
            for own, arms, logged, values, chances in self._score(part):
                rows = slice(start + own.start, start + own.stop)
                worth = model.predict(rows, arms) * values
                followed.chance[rows], followed.predicted[rows] = chances[logged], worth[logged]
                followed.expected[rows] = (chances * worth).sum(axis=1)
                followed.unlogged[rows] = chances @ unlogged[arms]
            if self.policy.learns:
                self._learn(part)
            start += len(part)
            progress(start / count)
        if not self.policy.learns:
            return followed
        # A row that shared an earlier row's arm must not be scored on what that one has taught.
        drawn = log.drawn_at(self.problem.shares_arms)
        return RowEstimates(*(getattr(followed, each.name)[drawn] for each in fields(followed)))

    def replay(self, log: SettledLog, least_staleness: float, progress: Progress) -> Array:
        """Which rows the policy would have chosen itself, learning from those alone.

        Li, Chu, Langford and Wang, "Unbiased offline evaluation of contextual-bandit-based news
        article recommendation algorithms" (2011). Every arm must be equally likely in `log`.
        """
        matched, coins = np.zeros(len(log), bool), self._rng.random(len(log))
        share, start, steps = max(self.policy.staleness, least_staleness), 0, 0
        while start < len(log):
            wanted = self._rows_per_rule(share * steps, len(log) / self._width)
            part = log[start : start + min(2 * wanted * self._width, self._longest)]
            chance = np.concatenate([each.chances[each.logged] for each in self._score(part)])
            hits = np.flatnonzero(coins[start : start + len(part)] < chance)[:wanted]
            matched[start + hits] = True
            self._learn(replace(part[hits], probability=chance[hits]))
            start += int(hits[-1]) + 1 if len(hits) == wanted else len(part)
            steps += len(hits)
            progress(start / len(log))
        return matched

    def _rows_per_rule(self, usual: float, total: float) -> int:
        forgets = np.isfinite(self.policy.memory.span)
        return max(int(min(usual, total / FORGETFUL_RULES) if forgets else usual), 1)

    def _learn(self, part: SettledLog) -> None:
        self._knowledge.learn(part.events(), self._knowledge.now)
        self.policy.conclude(self._knowledge)

    def _score(self, part: SettledLog) -> Iterator[_Scored]:
        """All the rows from one decision rule, a few at a time if they offer different things."""
        self._knowledge.learn(None, float(part.time[0]))
        # Candidates make even a plain policy compare its draws afresh for each row.
        draws = CONTEXTUAL_DRAWS if any(part.candidates) else self._draws
        snapshot = Snapshot(self.policy, self._knowledge, self._rng, draws)
        size = SPARSE_ROWS if self._is_sparse else len(part)
        for start in range(0, len(part), size):
            own = part[start : start + size]
            arms, eligible = self._offers(own)
            values = self._values.offered(own, arms)
            chances = np.broadcast_to(
                self._chances(snapshot, own, arms, eligible, values), (len(own), len(arms))
            )
            logged = np.arange(len(own)), np.searchsorted(arms, own.arm)
            yield _Scored(slice(start, start + len(own)), arms, logged, values, chances)

    def _chances(
        self,
        snapshot: Snapshot,
        part: SettledLog,
        arms: Array,
        eligible: Array | None,
        values: Array,
    ) -> Array:
        """(rows|1, C)"""
        if isinstance(self.policy, Baseline):
            logged = [[self.problem.slots.get(arm, -1)] for arm in part.baseline]
            return np.asarray((arms == np.array(logged)) * 1.0)
        contexts, features = part.contexts if self.policy.contextual else None, self._features
        if features is None or eligible is None or not any(part.candidate_features):
            if features and self._is_sparse:
                features = [features[slot] for slot in arms.tolist()]
            query = Query(len(part), arms, eligible, telling_values(values), contexts, features)
            return np.asarray(snapshot.distribution(query)[0])
        # As on the server, a call that brings its own features is scored alone.
        chances, slots = np.zeros(eligible.shape[1:]), self.problem.slots
        for row, worth in enumerate(np.broadcast_to(values, chances.shape)):
            columns = np.flatnonzero(eligible[0, row])
            ids, own = part.candidates[row] or (), part.candidate_features[row] or ()
            sent = dict(zip(map(slots.get, ids), own, strict=False))
            offered = [sent.get(slot) or features[slot] for slot in arms[columns].tolist()]
            context = contexts and contexts[row : row + 1]
            query = Query(1, arms[columns], None, telling_values(worth[columns]), context, offered)
            chances[row, columns] = snapshot.distribution(query)[0, 0]
        return chances

    def _offers(self, part: SettledLog) -> tuple[Array, Array | None]:
        """(C,) the slots in play, and (1, rows|1, C) which of them each row could have chosen."""
        slots, arms = self.problem.slots, np.arange(self.problem.size)
        if not any(part.candidates):
            return arms, None if self._usable.all() else self._usable[None, None]
        named = [[slots[arm] for arm in own or () if arm in slots] for own in part.candidates]
        if self._is_sparse:
            arms = np.unique([*chain.from_iterable(named), *part.arm])
        offered = np.zeros((len(part), len(arms)), bool)
        rows = np.repeat(np.arange(len(part)), list(map(len, named)))
        offered[rows, np.searchsorted(arms, list(chain.from_iterable(named)))] = True
        offered[~offered.any(axis=1)] = True
        eligible = offered & self._usable[arms]
        return arms, np.where(eligible.any(axis=1, keepdims=True), eligible, offered)[None]


def usual_offer(problem: Problem, log: SettledLog) -> int | None:
    """How many candidates a call has, if every call names its own from among many arms."""
    if problem.size <= limits.LOGGED_CANDIDATES or not all(log.candidates):
        return None
    return round(sum(map(len, log.candidates)) / len(log))
