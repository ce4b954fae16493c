"""The model's terms: each a group of the context crossed with a group of the candidate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from armful.bandits.auto.entries import compact, look_up, overlaps, spans
from armful.bandits.auto.likelihood import Slopes
from armful.bandits.auto.regressors import CONSTANT, ID, FieldGroup, Table
from armful.bandits.auto.shrinkage import TermEvidence
from armful.bandits.types import Array

CONVINCING = 5.0
"""The log-odds from which a term is taken to be real."""
EXCLUSIVE_FORMS = ("category", "levels", "id")
"""In these, a row has just one of the group's values."""


class Term(NamedTuple):
    """A pair of groups. With `CONSTANT` on one side, it is the other side's main effect."""

    context: FieldGroup
    candidate: FieldGroup
    matched: bool = False
    """One weight, on what the two sides have in common, in place of one for each pair of values."""
    since: float | None = None
    """If given, the term holds only from this time on. It is then a change of taste."""

    @property
    def permanent(self) -> bool:
        return self in PERMANENT

    def is_in(self, table: Table) -> bool:
        return self.context in table.contexts and self.candidate in table.candidates

    def cost(self, table: Table) -> float:
        """About how many entries the term has in all of the table's rows together."""
        left = len(table.contexts[self.context].entries)
        right = len(table.candidates[self.candidate].entries)
        return left + right if self.matched else left * right / table.count


INTERCEPT, OWN_EFFECT = Term(CONSTANT, CONSTANT), Term(CONSTANT, ID)
PERMANENT = {INTERCEPT: 7, OWN_EFFECT: 2}
"""The terms that are always in the model, with the index in `shrinkage.VARIANCES` of their least
variance. The intercept is hardly shrunk. Candidates always differ, so none is ruled out untried."""


def pair_keys(context: Array, candidate: Array) -> Array:
    """The 64 bits that name a weight, from the keys of its two values."""
    keys: Array = context.astype(np.uint64) << np.uint64(32) | candidate
    return keys


@dataclass
class Block:
    """A term's sparse regressors in the rows of a fit, with what is believed of its L weights."""

    term: Term
    rows: Array
    cells: Array
    """(e,): the weight that each entry multiplies."""
    values: Array
    keys: Array
    """(L,): the weights' names, in order."""
    log_prior_odds: float = 0.0

    log_odds: float = 0.0
    """The posterior log-odds that the term has an effect."""
    unseen: float = 0.0
    """The variance of a weight that has no data."""
    parameters: float = 0.0
    """The effective number of parameters, which shrinkage makes less than L."""
    weights: Array = field(init=False)
    variance: Array = field(init=False)
    penalty: Array = field(init=False)
    """(L,): the precision of the normal prior that shrinks each weight as its mixture does."""

    def __post_init__(self) -> None:
        self.weights = self.variance = self.penalty = np.zeros(len(self.keys))

    def predict(self, count: int) -> Array:
        return np.bincount(self.rows, self.values * self.weights[self.cells], count)

    def leverage(self, curvature: Array) -> Array:
        """(n,): the odds that this term follows the noise of a decision with this curvature."""
        variance = self.values**2 * self.variance[self.cells]
        share = np.minimum(np.bincount(self.rows, variance, len(curvature)) * curvature, 0.5)
        return np.asarray(share / (1 - share))

    def sums(self, slopes: Slopes) -> tuple[Array, Array]:
        """Each weight's gradient and curvature (L,), were it alone at zero."""
        size = len(self.keys)
        gradient = np.bincount(self.cells, self.values * slopes.gradient[self.rows], size)
        curvature = np.bincount(self.cells, self.values**2 * slopes.curvature[self.rows], size)
        return gradient + curvature * self.weights, curvature

    def weigh(
        self, slopes: Slopes, others: Sequence["Block"], least_log_odds: float
    ) -> Array | None:
        """Update the term's odds and prior. Gives its weights' means (L,) if the odds suffice."""
        gradient, whole = self.sums(slopes)
        curvature = whole * self._own_share(whole, others)
        gradient = gradient - (whole - curvature) * self.weights
        permanent = self.term.permanent
        evidence = TermEvidence(
            gradient, curvature, slopes.tails, least=PERMANENT.get(self.term, 0)
        )
        self.log_odds = evidence.log_factor + self.log_prior_odds
        if self.log_odds < least_log_odds and not permanent:
            return None
        factor, variance, unseen = evidence.shrinkage()
        variance = variance / (1 + variance * (whole - curvature))  # given the main effects
        chance = 1.0 if permanent else float(expit(self.log_odds))
        self.variance = chance * (variance + (1 - chance) * (factor * gradient) ** 2)
        self.unseen = chance * unseen
        factor = np.maximum(chance * factor, 1e-12)
        self.penalty = np.maximum(1 / factor - curvature, 0.05)
        self.parameters = float(factor @ curvature)
        return np.asarray(factor * gradient)

    def _own_share(self, curvature: Array, others: Sequence["Block"]) -> Array:
        """(L,): the share of each weight's information that broader terms have not absorbed.

        If phones are nearly always shown one ad, the effect of phones takes up their liking for it.
        The residuals then say nothing about that taste, and must not count as proof against it.
        Likewise a lasting weight takes up a change, if most of its rows came after that.
        """
        term, share = self.term, np.ones(len(curvature))
        broader: dict[Term, Array] = {}  # with the keys that this block's weights have there
        if term.since is not None:
            broader[term._replace(since=None)] = self.keys
        elif not term.matched and CONSTANT not in (term.context, term.candidate):
            right = self.keys & np.uint64(0xFFFFFFFF)
            if term.context.form in EXCLUSIVE_FORMS:
                broader[Term(CONSTANT, term.candidate)] = right
            if term.candidate.form in EXCLUSIVE_FORMS:
                broader[Term(term.context, CONSTANT)] = self.keys - right
        for other in others:
            if (keys := broader.get(other.term)) is not None:
                share *= np.clip(1 - curvature * look_up(other.keys, other.variance, keys), 0.1, 1)
        return share

    def from_time(self, since: float, table: Table) -> "Block":
        """The same regressors in the decisions made at `since` or later, as a change of taste."""
        first = int(np.searchsorted(table.times, since))
        part = slice(*np.searchsorted(self.rows, [first, table.decisions]))
        cells, used = compact(self.cells[part], len(self.keys))
        term = self.term._replace(since=since)
        return Block(term, self.rows[part], cells, self.values[part], self.keys[used])


def block_of(term: Term, table: Table) -> Block:
    """The term's regressors in the table's rows."""
    if term.since is not None:
        return block_of(term._replace(since=None), table).from_time(term.since, table)
    context, candidate = table.contexts[term.context], table.candidates[term.candidate]
    left, right = context.entries, candidate.entries
    if term.matched:
        shared = overlaps(left, right, context.count) * match_gain(context.scale, term)
        rows = np.flatnonzero(shared)
        return Block(term, rows, np.zeros_like(rows), shared[rows], np.zeros(1, np.uint64))
    width = len(candidate.keys)
    a: Array | slice
    b: Array | slice
    if candidate.single:
        a, b = slice(None), left.rows
    elif context.single:
        a, b = right.rows, slice(None)
    else:
        a, b = spans(candidate.starts, left.rows)
    cells, used = compact(context.codes[a] * width + candidate.codes[b], len(context.keys) * width)
    keys = pair_keys(context.keys[used // width], candidate.keys[used % width])
    return Block(term, left.rows[a], cells, left.values[a] * right.values[b], keys)


def match_gain(scale: Array, term: Term) -> float:
    """Brings the dot product of two unit vectors to a spread of about 1."""
    return float(np.sqrt(scale.shape[1])) if term.context.form == "vector" else 1.0
