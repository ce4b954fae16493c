"""Draws arms from a policy's plan. Every logged probability is computed here."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from armful.bandits.events import Group
from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Chances, Contextual, Pairs, Scores
from armful.bandits.policies.base import Policy
from armful.bandits.query import Query
from armful.bandits.types import Array, Rng, divide

BANK_DRAWS = 256
FEW_ARMS = 32
LOWEST = -np.finfo(float).max
"""Below every score of an eligible arm, and above the −inf of the others."""


@dataclass(frozen=True)
class Choice:
    """What was drawn, each (R, B). In a slate, B runs over the positions."""

    column: Array
    """An index into the query's candidates."""
    probability: Array
    distribution: Array
    """(R, B|1, C)"""
    group: Array
    partner: Array | None = None


class Snapshot:
    """A policy's plan at one moment, with the floor, the holdout and any pin applied to it.

    A randomised policy samples its posterior once, into a *bank* of draws, and each decision
    uses one of them. So a logged probability is an exact share of the bank, not an estimate.

    A snapshot can be pickled. It shares only the immutable `Problem` with the `Knowledge` that it
    came from, so that may go on learning in another thread.
    """

    def __init__(
        self, policy: Policy, knowledge: Knowledge, rng: Rng, draws: int = BANK_DRAWS
    ) -> None:
        problem, ledger = knowledge.problem, knowledge.ledger
        self.problem, self.floor = problem, policy.floor
        self.plan = policy.plan(knowledge, rng, draws)
        self.answer = policy.answer(knowledge)
        tally = ledger.tally()
        self.decisions = tally.issued.sum(axis=1)
        # Until there is an outcome or a prior, only chance could tell the arms apart.
        unheard = ~(tally.observed + ledger.timeline.closed[:, 0]).any(axis=1)
        self._blank = unheard & ~problem.prior_weights.any()
        self._forced = np.full(problem.runs, -1 if problem.pinned is None else problem.pinned)
        if problem.pinned is None and self.answer and self.answer.arm is not None:
            self._forced = np.where(self.answer.finished, self.answer.arm, -1)

    def distribution(self, query: Query) -> Array:
        """(R, B|1, C): each candidate's chance."""
        if isinstance(self.plan, Pairs):
            return np.asarray(self._cells(self.plan, query).sum(axis=-1))
        own, control, share = self._sides(query)
        return np.asarray((1 - share) * own + share * control)

    def choose(self, query: Query, rng: Rng) -> Choice:
        """Draws one arm for each request of each run."""
        shape = (self.problem.runs, query.requests)
        group, partner = np.full(shape, Group.NEITHER, np.int8), None
        if isinstance(self.plan, Pairs):
            cells = self._cells(self.plan, query)
            drawn = _draw(cells.reshape(*cells.shape[:2], -1), shape, rng)
            column, partner = np.divmod(drawn, cells.shape[-1])
            partner = query.arms[partner] if self.plan.duel else partner
            distribution = cells.sum(axis=-1)
        else:
            distribution, control, share = self._sides(query)
            column = _draw(distribution, shape, rng)
            if self.problem.holdout:
                held = rng.random(shape) < share[..., 0]
                column = np.where(held, _draw(control, shape, rng), column)
                group = np.where(held, Group.HOLDOUT, Group.POLICY) * (share[..., 0] > 0)
                distribution = (1 - share) * distribution + share * control
        probability = np.take_along_axis(distribution, column[..., None], axis=-1)[..., 0]
        return Choice(column, probability, distribution, group, partner)

    def rank(self, query: Query, positions: int, rng: Rng) -> Choice:
        """Draws a slate for one request of one run, whose candidates are all eligible.

        Each probability is the chance that this arm takes this position.
        """
        size = len(query.arms)
        if isinstance(self.plan, Chances):
            # Sorting log-weights plus Gumbel noise draws arms in proportion, without replacement.
            weights = self.plan.weights[0, query.arms]
            bank, even = np.log(np.maximum(weights, 1e-300))[None], self.floor
            if len(np.unique(weights[weights > 0])) > 1:  # equal weights are simply ties
                bank = bank + rng.gumbel(size=(BANK_DRAWS, size))
        else:
            assert not isinstance(self.plan, Pairs)
            bank = self._scores(self.plan, query)[0, 0]
            even = float(self._even_share(self.plan, query)[0, 0, 0])
        forced = query.arms == self._forced[0]
        control = query.arms == self.problem.control
        share = self.problem.holdout * (self.problem.control is None or control.any())
        tied = np.zeros((1, size))
        if forced.any():
            bank, even, share = np.where(forced, np.inf, np.minimum(bank, -LOWEST)), 0.0, 0.0
        banks = [bank, tied, tied + control]
        shares = [(1 - share) * (1 - even), (1 - share) * even, share]
        side = rng.choice(len(banks), p=shares)
        row = banks[side][rng.integers(len(banks[side]))]
        column = np.lexsort((rng.random(size), -row))[:positions]
        distribution = shares[0] * _position_chances(bank, positions) + shares[1] / size
        if share:
            distribution += share * _position_chances(banks[2], positions)
        group = (Group.HOLDOUT if side == 2 else Group.POLICY) if share else Group.NEITHER
        probability = distribution[np.arange(positions), column]
        groups = np.full((1, positions), group)
        return Choice(column[None], probability[None], distribution[None], groups)

    def _sides(self, query: Query) -> tuple[Array, Array, Array]:
        """The policy's distribution, the holdout's, and the holdout's share (R|1, B|1, 1)."""
        eligible = _eligible(query)
        uniform = eligible / eligible.sum(axis=-1, keepdims=True)
        if isinstance(self.plan, Chances):
            weights = self.plan.weights[:, None, query.arms] * eligible
            own = divide(weights, weights.sum(axis=-1, keepdims=True), otherwise=uniform)
            own = (1 - self.floor) * own + self.floor * uniform
        else:
            assert not isinstance(self.plan, Pairs)
            even = self._even_share(self.plan, query)
            own = (1 - even) * _win_chances(self._scores(self.plan, query)) + even * uniform

        control, share = uniform, np.full((1, 1, 1), self.problem.holdout)
        if self.problem.holdout and self.problem.control is not None:
            is_control = (query.arms == self.problem.control) & eligible
            applies = is_control.any(axis=-1, keepdims=True)
            control, share = np.where(applies, is_control, uniform), share * applies
        if self._forced.max() >= 0:
            is_forced = (query.arms == self._forced[:, None, None]) & eligible
            applies = is_forced.any(axis=-1, keepdims=True)
            own, share = np.where(applies, is_forced, own), share * ~applies
        return own, control, share

    def _scores(self, plan: Scores | Contextual, query: Query) -> Array:
        """(R, B|1, M, C), with values applied and −inf for ineligible arms."""
        scores = (
            plan.bank[:, None, :, query.arms] if isinstance(plan, Scores) else plan.score(query)
        )
        if query.values is not None:
            with np.errstate(invalid="ignore", over="ignore"):  # an untried arm worth 0 gives NaN
                scores = np.nan_to_num(scores * query.values[:, :, None], neginf=LOWEST)
        if query.eligible is not None:
            scores = np.where(query.eligible[:, :, None], np.maximum(scores, LOWEST), -np.inf)
        return scores

    def _even_share(self, plan: Scores | Contextual, query: Query) -> Array:
        """(R, 1, 1): the share of traffic that ignores the scores."""
        explore = np.where(self._blank & (query.values is None), 1.0, plan.explore)
        share: Array = self.floor + (1 - self.floor) * explore
        return share[:, None, None]

    def _cells(self, plan: Pairs, query: Query) -> Array:
        """(R, B|1, C, D): the chance of each arm with each partner."""
        allowed = _eligible(query)[..., None]
        weights = plan.weights[:, None, query.arms]
        if plan.duel:
            weights = weights[..., query.arms]
            allowed = allowed & allowed.mT & ~np.eye(len(query.arms), dtype=bool)
        allowed = np.broadcast_to(allowed, (*allowed.shape[:3], weights.shape[3]))
        uniform = allowed / allowed.sum(axis=(2, 3), keepdims=True)
        weights = weights * allowed
        own = divide(weights, weights.sum(axis=(2, 3), keepdims=True), otherwise=uniform)
        return np.asarray((1 - self.floor) * own + self.floor * uniform)


def _eligible(query: Query) -> Array:
    return np.ones((1, 1, len(query.arms)), bool) if query.eligible is None else query.eligible


def _win_chances(scores: Array) -> Array:
    """How often each arm is highest over the draws (..., M, C), with ties split evenly."""
    best = scores == scores.max(axis=-1, keepdims=True)
    tied = np.count_nonzero(best) > best.size // best.shape[-1]
    shares = best / best.sum(axis=-1, keepdims=True) if tied else best
    chances: Array = shares[..., 0, :] if shares.shape[-2] == 1 else shares.mean(axis=-2)
    return chances


def _position_chances(bank: Array, positions: int) -> Array:
    """(positions, C): how often each arm is first, second and so on, with ties split evenly."""
    ordered = -np.sort(-bank, axis=-1)
    return np.array([_win_chances(bank == ordered[:, place, None]) for place in range(positions)])


def _draw(distribution: Array, shape: tuple[int, int], rng: Rng) -> Array:
    """An index for each of (R, B), from a distribution (R|1, B|1, C)."""
    runs, requests, size = distribution.shape
    if size <= FEW_ARMS < shape[0] * shape[1]:
        # Many draws among few arms: walk the arms, for all the draws at once.
        edges = list(accumulate(np.moveaxis(distribution, -1, 0)))
        points = rng.random(shape) * edges[-1]
        return sum((edge <= points for edge in edges[:-1]), np.zeros(shape, np.intp))
    # Each row's cumulative chances get their own stretch of the line, so one search serves all.
    row = np.arange(runs * requests).reshape(runs, requests)
    cumulative = distribution.cumsum(axis=-1)
    line = cumulative / cumulative[..., -1:] + row[..., None]
    points = np.minimum(rng.random(shape) + row, np.nextafter(row + 1.0, 0))
    index: Array = np.searchsorted(line.ravel(), points, "right") - row * size
    return index
