"""Draws arms from a policy's decision rule. Every logged probability is computed here."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from armful.bandits.assignment import barred_arms
from armful.bandits.decision_rules import Chances, Contextual, Pairs, Scores
from armful.bandits.events import HoldoutSide
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.query import HOLDOUT, NO_BASELINE, Query
from armful.bandits.types import Array, Rng, divide

BANK_DRAWS = 256
FEW_ARMS = 32
LOWEST = -np.finfo(float).max
"""Below every score of an eligible arm, and above the −inf of the others."""
NEVER = np.zeros((1, 1), bool)


@dataclass(frozen=True)
class Choice:
    """What was drawn, each (R, B). In a slate, B runs over the positions."""

    column: Array
    """An index into the query's candidates, or −1 where the side has run out of budget."""
    probability: Array
    distribution: Array
    """(R, B|1, C)"""
    side: Array
    partner: Array | None = None
    agreement: Array | None = None
    """(R, B|1): with a holdout, the policy's own chance of what the holdout gets."""
    unopposed: Array | None = None
    """(R|1, B|1): with budgets, whether the other side would have had nothing to show."""
    shuffled: bool = False
    """Whether the order of a slate was drawn at random."""


class _Precedence(NamedTuple):
    """What comes before the policy's own choice, in a single decision and a slate alike."""

    forced: Array | None
    """(R, B|1, C): the pin or the search's answer, where it can be shown."""
    order: Array
    """(1, B|1, C): scores by which the holdout prefers the candidates."""
    applies: Array
    """(R|1, B|1, 1): whether the request is on either side."""
    share: Array
    """(R|1, B|1, 1): the chance of being held out."""


class _Sides(NamedTuple):
    """Each side's chances, (R|1, B|1, C). They are all zero where it has nothing to show."""

    own: Array
    holdout: Array | None
    applies: Array
    share: Array
    can_run_out: bool

    def mixed(self) -> Array:
        """Each candidate's chance, given that a decision is made at all."""
        if self.holdout is None:
            return self.own
        mixed: Array = (1 - self.share) * self.own + self.share * self.holdout
        return divide(mixed, mixed.sum(axis=-1, keepdims=True)) if self.can_run_out else mixed

    def choice(self, column: Array, held: Array) -> Choice:
        """`column` was drawn from the holdout's chances where `held`, and elsewhere from `own`."""
        distribution, side = self.mixed(), np.full(column.shape, HoldoutSide.NEITHER, np.int8)
        probability = np.take_along_axis(distribution, column[..., None], axis=-1)[..., 0]
        if self.holdout is None:
            return Choice(column, probability, distribution, side)
        applies, unopposed = self.applies[..., 0], None
        side = side + np.where(held, HoldoutSide.HOLDOUT, HoldoutSide.POLICY) * applies
        agreement = (self.own * self.holdout).sum(axis=-1)
        if self.can_run_out:
            unopposed = applies & ~(self.own.any(axis=-1) & self.holdout.any(axis=-1))
        return Choice(column, probability, distribution, side, None, agreement, unopposed)


class Snapshot:
    """A policy's decision rule at one moment, with the floor, the holdout and any pin applied.

    It draws for the calls that `assignment.deciding_rule` leaves to it. A pin, or the answer of a
    finished search, takes all the chance. Otherwise the holdout takes its share, and the policy
    spreads the rest over the arms that break no guardrail, apart from its floor. Each of them
    chooses only among the candidates whose budget is not spent.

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
        self.rule = policy.decision_rule(knowledge, rng, draws)
        self.answer = policy.answer(knowledge)
        tally = ledger.tally()
        self.shuffle_share = ledger.positions.weights().shuffle_share * policy.shuffles
        """The share of slates whose order is drawn at random."""
        self.decisions = tally.issued.sum(axis=1)
        # Until there is an outcome or a prior, only chance could tell the arms apart.
        unheard = ~(tally.observed + ledger.timeline.closed[:, 0]).any(axis=1)
        self._blank = unheard & ~problem.prior_weights.any()
        self._means = np.full(problem.size, np.nan)
        if problem.has_log and policy.serves_users and not isinstance(self.rule, Contextual):
            counts = policy.counts(knowledge)  # only the server is asked to explain
            self._means = np.where(counts.n > 0, counts.mean, np.nan)[0]
        self._forced = np.full(problem.runs, -1 if problem.pinned is None else problem.pinned)
        if problem.pinned is None and self.answer and self.answer.arm is not None:
            self._forced = np.where(self.answer.finished, self.answer.arm, -1)
        self.barred = barred_arms(policy, knowledge)
        """The slots of the arms that break a guardrail, which get only the even share."""
        self._barred = np.isin(np.arange(problem.size), self.barred) if self.barred else None
        if self._barred is not None and problem.pinned is None:
            self._forced = np.where(self._barred[self._forced], -1, self._forced)

    def distribution(self, query: Query) -> Array:
        """(R, B|1, C): each candidate's chance."""
        if isinstance(self.rule, Pairs):
            return np.asarray(self._cells(self.rule, query).sum(axis=-1))
        return self._sides(query).mixed()

    def first_chances(self, query: Query, positions: int | None) -> Array:
        """(C,): each candidate's chance on one request, or of the top of a slate that long."""
        if positions is None:
            return np.asarray(self.distribution(query)[0, 0])
        return np.asarray(self.rank(query, positions, np.random.default_rng(0)).distribution[0, 0])

    def means(self, query: Query) -> Array:
        """(C,): each arm's record as the policy reads it, whatever the context. NaN for none."""
        return np.asarray(self._means[query.arms])

    def choose(self, query: Query, rng: Rng) -> Choice:
        """Draws one arm for each request of each run."""
        shape = (self.problem.runs, query.requests)
        if isinstance(self.rule, Pairs):
            cells = self._cells(self.rule, query)
            drawn = _draw(cells.reshape(*cells.shape[:2], -1), shape, rng)
            column, partner = np.divmod(drawn, cells.shape[-1])
            choice = _Sides(cells.sum(axis=-1), None, NEVER, NEVER, False).choice(column, NEVER)
            return replace(choice, partner=query.arms[partner] if self.rule.duel else partner)
        sides, draw = self._sides(query), _draw if query.paces is None else _draw_if_any
        column, held = draw(sides.own, shape, rng), NEVER
        if sides.holdout is not None:
            held = rng.random(shape) < sides.share[..., 0]
            column = np.where(held, draw(sides.holdout, shape, rng), column)
        return sides.choice(column, held)

    def rank(self, query: Query, positions: int, rng: Rng) -> Choice:
        """Draws a slate for one request of one run, whose candidates are all eligible.

        Each probability is the chance that this arm takes this position. A held-out slate ends
        where its baseline does, and the positions beyond that are on neither side. A slate also
        ends where its side has no more candidates with any budget.
        """
        forced, order, applies, shares = self._precedence(query, is_slate=True)
        (bank, even), shuffle = self._slate_bank(query, rng), self.shuffle_share
        if forced is not None and forced.any():
            bank, even, shuffle = np.where(forced[0], np.inf, np.minimum(bank, -LOWEST)), 0.0, 0.0
        is_open, share = _paces(query)[0] > 0, float(shares[0, 0, 0])
        banks = [bank, np.where(is_open, 0.0, -np.inf), order[0]]
        covered = positions if query.baseline is None else min(len(query.baseline), positions)
        lengths = [min(positions, int(is_open.sum()))] * 2
        lengths.append(min(covered, int(np.isfinite(order).sum())))

        which = rng.choice(len(banks), p=[(1 - share) * (1 - even), (1 - share) * even, share])
        row = banks[which][rng.integers(len(banks[which]))]
        column = np.lexsort((rng.random(len(row)), -row))[: lengths[which]]
        shuffled = which == 1 or bool(which == 0 and shuffle and rng.random() < shuffle)
        column = rng.permutation(column) if shuffled and which == 0 else column

        own, place = _position_chances(bank, lengths[0]), np.arange(len(column))[:, None]
        own = (1 - shuffle) * own + shuffle * divide(own.sum(axis=0), np.array(len(own)))
        own = (1 - even) * own + even * divide(is_open, is_open.sum())
        held = _fitted(_position_chances(order[0], lengths[2]), column) if applies.any() else None
        applies = applies & (place < covered)
        sides = _Sides(
            _fitted(own, column), held, applies, share * applies, query.paces is not None
        )
        return replace(sides.choice(column[None], np.array(which == 2)), shuffled=shuffled)

    def _slate_bank(self, query: Query, rng: Rng) -> tuple[Array, float]:
        """(M, C) scores by which to order a slate, and the share of slates that ignore them."""
        if isinstance(self.rule, Chances):
            # Sorting log-weights plus Gumbel noise draws arms in proportion, without replacement.
            paces = _paces(query)[0, 0]
            weights = self._weights(self.rule, query)[0] * paces
            bank = np.log(np.maximum(weights, 1e-300))[None]
            if len(np.unique(weights[weights > 0])) > 1:  # equal weights are simply ties
                bank = bank + rng.gumbel(size=(BANK_DRAWS, len(weights)))
            return np.where(paces > 0, bank, -np.inf), self.floor
        assert not isinstance(self.rule, Pairs)
        even = float(self._even_share(self.rule, query)[0, 0, 0])
        return self._scores(self.rule, query)[0, 0], even

    def _precedence(self, query: Query, is_slate: bool = False) -> _Precedence:
        problem, eligible, columns = self.problem, _eligible(query), np.arange(len(query.arms))
        forced, order, applies = None, eligible * 0.0, np.full((1, 1, 1), problem.holdout > 0)
        if problem.holdout and problem.control is not None:
            order = (query.arms == problem.control) & eligible
            applies = order.any(axis=-1, keepdims=True)
        if problem.holdout and query.baseline is not None:
            if is_slate:
                order, applies = np.zeros(order.shape), np.full((1, 1, 1), len(query.baseline) > 0)
                order[..., query.baseline] = np.arange(len(query.baseline), 0, -1)
            else:
                baseline = query.baseline[None, :, None]
                order = np.where(baseline >= 0, baseline == columns, order)
                applies = np.where(baseline == NO_BASELINE, applies, baseline >= 0)
        if self._forced.max() >= 0:
            forced = (query.arms == self._forced[:, None, None]) & (_paces(query) > 0)
            applies = applies & ~forced.any(axis=-1, keepdims=True)
        share: Array | float = problem.holdout
        if query.held is not None:  # the subject's hash has settled it
            share = np.where(np.isnan(query.held), share, query.held)[None, :, None]
        order = np.where(_paces(query, HOLDOUT) > 0, order, -np.inf)
        return _Precedence(forced, order, applies, share * applies)

    def _sides(self, query: Query) -> _Sides:
        paces, can_run_out = _paces(query), query.paces is not None
        spread = divide(paces, paces.sum(axis=-1, keepdims=True))  # exploring is paced as well
        if isinstance(self.rule, Chances):
            weights = self._weights(self.rule, query)[:, None] * paces
            own = divide(weights, weights.sum(axis=-1, keepdims=True), otherwise=spread)
            own = (1 - self.floor) * own + self.floor * spread
        else:
            assert not isinstance(self.rule, Pairs)
            even = self._even_share(self.rule, query)
            own = (1 - even) * _win_chances(self._scores(self.rule, query)) + even * spread
            own = own * (paces > 0) if can_run_out else own
            if self.rule.guard:
                own = self.rule.guard.restrain(own, query)

        forced, order, applies, share = self._precedence(query)
        if forced is not None:
            own = np.where(forced.any(axis=-1, keepdims=True), forced, own)
        holdout = None
        if self.problem.holdout:
            holdout = _win_chances(order[..., None, :]) * np.isfinite(order)
        return _Sides(own, holdout, applies, share, can_run_out)

    def _weights(self, rule: Chances, query: Query) -> Array:
        """(R, C)"""
        weights = rule.weights[:, query.arms]
        if self._barred is None:
            return weights
        return np.where(self._barred[query.arms], 0, np.maximum(weights, 1e-300))

    def _scores(self, rule: Scores | Contextual, query: Query) -> Array:
        """(R, B|1, M, C), with values and paces applied, and −inf for ineligible arms."""
        scores = (
            rule.bank[:, None, :, query.arms] if isinstance(rule, Scores) else rule.score(query)
        )
        values, eligible = query.values, query.eligible
        if query.paces is not None:
            paces = _paces(query)
            values, eligible = paces if values is None else values * paces, paces > 0
        if values is not None:
            with np.errstate(invalid="ignore", over="ignore"):  # an untried arm worth 0 gives NaN
                scores = scores * values[:, :, None]
            scores = scores if np.isfinite(scores).all() else np.nan_to_num(scores, neginf=LOWEST)
        if self._barred is not None:
            scores = np.where(self._barred[query.arms], LOWEST, scores)
        if eligible is not None and not eligible.all():
            scores = np.where(eligible[:, :, None], np.maximum(scores, LOWEST), -np.inf)
        return scores

    def _even_share(self, rule: Scores | Contextual, query: Query) -> Array:
        """(R, 1, 1): the share of traffic that ignores the scores."""
        explore = np.where(self._blank & (query.values is None), 1.0, rule.explore)
        share: Array = self.floor + (1 - self.floor) * explore
        return share[:, None, None]

    def _cells(self, rule: Pairs, query: Query) -> Array:
        """(R, B|1, C, D): the chance of each arm with each partner."""
        allowed = _eligible(query)[..., None]
        weights = rule.weights[:, None, query.arms]
        if rule.duel:
            weights = weights[..., query.arms]
            allowed = allowed & allowed.mT & ~np.eye(len(query.arms), dtype=bool)
        allowed = np.broadcast_to(allowed, (*allowed.shape[:3], weights.shape[3]))
        uniform = allowed / allowed.sum(axis=(2, 3), keepdims=True)
        weights = weights * allowed
        own = divide(weights, weights.sum(axis=(2, 3), keepdims=True), otherwise=uniform)
        return np.asarray((1 - self.floor) * own + self.floor * uniform)


def _eligible(query: Query) -> Array:
    return np.ones((1, 1, len(query.arms)), bool) if query.eligible is None else query.eligible


def _paces(query: Query, side: int = 0) -> Array:
    """(R|1, B|1, C): 1 for a candidate that the side may show, less if its budget holds it back,
    and 0 if it may not."""
    eligible = _eligible(query)
    return eligible * 1.0 if query.paces is None else eligible * query.paces[side]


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
    chances = [_win_chances(bank == ordered[:, place, None]) for place in range(positions)]
    return np.reshape(chances, (positions, bank.shape[-1]))


def _fitted(chances: Array, slate: Array) -> Array:
    """(1, positions, C): `chances` for as many positions as the slate has, with zeros beyond."""
    fitted = np.zeros((1, len(slate), chances.shape[1]))
    fitted[0, : len(chances)] = chances[: len(slate)]
    return fitted


def _draw_if_any(distribution: Array, shape: tuple[int, int], rng: Rng) -> Array:
    """As `_draw`, with −1 where every chance is zero."""
    is_empty = np.asarray(~distribution.any(axis=-1))
    return np.where(is_empty, -1, _draw(distribution + is_empty[..., None], shape, rng))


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
