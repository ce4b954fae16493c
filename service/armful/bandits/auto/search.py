"""Looks for terms that the model lacks, by testing each against what is still unexplained."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from armful.bandits.auto.changes import possible_changes
from armful.bandits.auto.likelihood import Likelihood, Slopes
from armful.bandits.auto.regressors import CONSTANT, HISTORY, Table
from armful.bandits.auto.terms import Block, Term, block_of
from armful.bandits.types import Array

ENTER = -2.0
"""The log-odds of an effect at which a term joins the model. Its weights are shrunk by the chance
that it has none, and it brings about the exploration that will settle the question."""
HYSTERESIS = 1.0
"""A term leaves the model once its log-odds are this far below those that it needed to join."""
PROMISING = 3.0
"""A fit from scratch searches again if it has just added a term with these log-odds."""
EXPECTED_CROSSES = 4
"""How many crosses are expected to matter, however many fields there are."""
CANDIDATE_LOG_ODDS = -0.5
CONTEXT_LOG_ODDS = -4.0
"""The prior log-odds of a main effect. That of a context changes no choice, so it needs more."""
CHANGE_LOG_ODDS = -7.0
"""A change has low prior log-odds, because one is looked for at many times and in every fit."""
TURNS = 6
"""A routine fit tests one in so many of the possible terms, but at least `FEWEST_TESTS`."""
FEWEST_TESTS = 24
MAX_TESTS = 2_000
MAX_TESTED_ENTRIES = 40_000_000
"""Bounds on one search. What they leave out gets its turn in later fits."""
MAX_TERMS = 64
MAX_ENTRIES = 6_000_000
"""The most non-zero regressors in all of the model's terms together."""
SHORTLIST = 12
"""How many of the strongest new terms one search may add."""

_COMPARABLE = {"category": 0, "set": 0, "words": 0, "id": 0, "levels": 1, "vector": 2}
"""Forms with the same number can have values in common."""


class TermSearch:
    """Lists the terms that a table allows, and runs score tests on them."""

    def __init__(self, table: Table) -> None:
        self._table = table
        candidates = [group for group in table.candidates if group not in HISTORY]
        terms = [Term(*pair) for pair in product(table.contexts, candidates)]
        terms += [Term(CONSTANT, group) for group in HISTORY if group in table.candidates]
        crosses = (len(table.contexts) - 1) * (len(candidates) - 1)
        self._cross_log_odds = min(np.log(EXPECTED_CROSSES / max(crosses, 1)), -1.0)
        terms += [
            term._replace(matched=True)
            for term in terms
            if _COMPARABLE.get(term.context.form, -1) == _COMPARABLE.get(term.candidate.form, -2)
        ]
        self._terms = [term for term in terms if term.cost(table) <= MAX_ENTRIES / 2]

    def log_prior_odds(self, term: Term) -> float:
        if term.since is not None:
            return CHANGE_LOG_ODDS
        if term.context == CONSTANT:
            return CANDIDATE_LOG_ODDS
        return CONTEXT_LOG_ODDS if term.candidate == CONSTANT else float(self._cross_log_odds)

    def extend(
        self,
        blocks: list[Block],
        likelihood: Likelihood,
        prediction: Array,
        turn: int,
        whole: bool,
        watched: Sequence[Term],
    ) -> bool:
        """Add to `blocks` the terms that the data ask for, and say whether any is promising.

        Unless the search is `whole`, only the terms whose `turn` it is are tested. Changes are
        looked for in the model's own terms, and in those that are `watched`.
        """
        slopes = likelihood.slopes(prediction)
        curvature = slopes.curvature / np.maximum(likelihood.repeats, 1)
        leverage = np.sum([block.leverage(curvature) for block in blocks], axis=0)
        slopes = slopes.allowing_for(leverage)
        shortlist: list[Block] = []
        for block in self._trials(blocks, turn, whole, watched):
            block.log_prior_odds = self.log_prior_odds(block.term)
            if len(block.rows) and self._test(block, blocks, slopes) is not None:
                shortlist = sorted([*shortlist, block], key=lambda b: -b.log_odds)[:SHORTLIST]

        # Each is tested again after the stronger ones, which may have said the same.
        promising = False
        for block in shortlist:
            weights = self._test(block, blocks, slopes)
            if weights is None or not _make_room(blocks, block):
                continue
            block.weights = weights
            blocks.append(block)
            change = block.predict(self._table.count)
            length = _step_length(likelihood, prediction, change)
            block.weights, prediction = length * weights, prediction + length * change
            slopes = likelihood.slopes(prediction).allowing_for(leverage)
            promising |= block.log_odds > PROMISING
        return promising

    def _test(self, block: Block, blocks: Sequence[Block], slopes: Slopes) -> Array | None:
        """The block's first weights, if it deserves a place."""
        weights = block.weigh(slopes, blocks, threshold(block))
        if weights is None:
            return None
        # Words that always come together would each claim the same evidence.
        parts = block.values * weights[block.cells]
        apart = slopes.curvature[block.rows] @ parts**2
        together = slopes.curvature @ np.bincount(block.rows, parts, self._table.count) ** 2
        share = apart / together if together > apart else 1.0
        block.log_odds = block.log_prior_odds + share * (block.log_odds - block.log_prior_odds)
        return weights * share if block.log_odds >= threshold(block) else None

    def _trials(
        self, blocks: Sequence[Block], turn: int, whole: bool, watched: Sequence[Term]
    ) -> Iterator[Block]:
        table, present = self._table, {block.term for block in blocks}
        turns = 1 if whole else min(TURNS, -(-len(self._terms) // FEWEST_TESTS))
        turns = max(
            turns,
            -(-len(self._terms) // MAX_TESTS),
            int(sum(term.cost(table) for term in self._terms) // MAX_TESTED_ENTRIES) + 1,
        )
        for term in self._terms[turn % turns :: turns]:
            if term not in present and (not term.matched or self._comparable(term)):
                yield block_of(term, table)

        others = [block_of(t, table) for t in watched if t.is_in(table) and t not in present]
        for index, block in enumerate([*blocks, *others]):
            if block.term.since is None:
                turns = 2 if whole or index >= len(blocks) else TURNS
                changes = possible_changes(block, table, turn + index, turns)
                yield from (change for change in changes if change.term not in present)

    def _comparable(self, term: Term) -> bool:
        left, right = self._table.contexts[term.context], self._table.candidates[term.candidate]
        if term.context.form == "vector":
            return len(left.keys) == len(right.keys)
        return len(np.intersect1d(left.keys, right.keys, assume_unique=True)) > 1


def threshold(block: Block) -> float:
    """The log-odds that a term needs to join. A cross also needs the data to be in its favour."""
    return ENTER if block.term.context == CONSTANT else max(ENTER, block.log_prior_odds + 0.5)


def within_bounds(blocks: Sequence[Block]) -> list[Block]:
    """The best-supported blocks that fit in a model, in their order."""
    kept: set[Term] = set()
    entries = 0
    for block in sorted(blocks, key=lambda block: (not block.term.permanent, -block.log_odds)):
        if len(kept) < MAX_TERMS and entries + len(block.rows) <= MAX_ENTRIES:
            kept.add(block.term)
            entries += len(block.rows)
    return [block for block in blocks if block.term in kept]


def _step_length(likelihood: Likelihood, prediction: Array, change: Array) -> float:
    """The share of `change` to apply, since a Newton step from far away can overshoot."""
    return min((1.0, 0.5, 0.25, 0.0), key=lambda part: likelihood.loss(prediction + part * change))


def _make_room(blocks: list[Block], newcomer: Block) -> bool:
    """Drop weaker blocks if the model is full, and say whether the newcomer then fits."""
    kept = within_bounds([*blocks, newcomer])
    if kept[-1] is not newcomer:
        return False
    blocks[:] = kept[:-1]
    return True
