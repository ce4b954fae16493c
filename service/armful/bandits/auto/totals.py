"""Sharpens each candidate's own effect with its totals over the whole log.

A sample may hold ten of an ad's thousand decisions, while its totals are known exactly. Totals
alone would mislead, because an ad that was shown to keen visitors has a good record whatever it is
worth. So the sample says to whom each candidate was shown, and the totals say how it did, as in a
two-phase study.

For the own effect of one candidate, let (g, h) be the gradient and curvature of the likelihood of
its sampled rows. Let (G, H) be those of its totals, taken as one row with the mean prediction of
the sampled ones. That mean has an error of variance ν. What the totals add to the sample is then

    λ (G − g) and λ (H − h),    where λ = |H − h| / (|H − h| + ν H²).

With no error the totals replace the sample, and with a large one they are ignored. h exceeds H
where the sample happened to keep many of a candidate's silences, and that luck is undone too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from armful.bandits.auto.entries import keys_of
from armful.bandits.auto.likelihood import Likelihood
from armful.bandits.auto.regressors import CONSTANT, HISTORY, ID, Table
from armful.bandits.auto.rows import Totals
from armful.bandits.auto.shrinkage import TermEvidence
from armful.bandits.auto.terms import OWN_EFFECT, PERMANENT, Block
from armful.bandits.types import Array, divide

STEPS = 4
LONGEST_STEP = 1.5
"""The most that a step moves log-odds, since Newton's method overshoots from far away."""
DRIFT = 0.02
"""The variance by which candidates are taken to have differed in times that no row is from."""


def with_totals(
    table: Table,
    blocks: Sequence[Block],
    likelihood: Likelihood,
    prediction: Array,
    totals: Mapping[str, Totals],
) -> Block:
    """The block of own effects, for the sample's candidates and for all that have totals."""
    own = next(block for block in blocks if block.term == OWN_EFFECT)
    ids, known = table.candidates[ID], keys_of(totals)
    keys = np.union1d(ids.keys, known)
    held = np.searchsorted(keys, ids.keys)
    codes, size = held[ids.codes], len(keys)
    by_key = np.zeros((size, 2))
    np.add.at(by_key, np.searchsorted(keys, known), list(totals.values()))
    start = np.zeros(size)
    start[held] = own.weights

    lasting = sum(block.predict(table.count) for block in blocks if _is_lasting(block))
    whole, mean, error = _as_one_row(table, codes, by_key, likelihood, prediction, lasting)
    is_decision = np.arange(table.count) < table.decisions
    shift = np.zeros(size)
    for _ in range(STEPS):
        rows, total = likelihood.slopes(prediction + shift[codes]), whole.slopes(mean + shift)
        gradient, curvature = (np.bincount(codes, each, size) for each in rows[:2])
        g, h = (np.bincount(codes, each * is_decision, size) for each in rows[:2])
        added = total.curvature - h
        trust = divide(np.abs(added), np.abs(added) + error * total.curvature**2)
        information = curvature + trust * added
        at_zero = gradient + trust * (total.gradient - g) + information * (start + shift)
        evidence = TermEvidence(at_zero, information, rows.tails, least=PERMANENT[OWN_EFFECT])
        factor, variance, unseen = evidence.shrinkage()
        longest = LONGEST_STEP if likelihood.binary else np.inf
        shift += np.clip(factor * at_zero - start - shift, -longest, longest)

    block = replace(own, cells=codes, keys=keys.astype(np.uint64), unseen=unseen)
    block.weights, block.variance = start + shift, variance
    return block


def _is_lasting(block: Block) -> bool:
    """Whether the term depends on the candidate alone, and not on who saw it or when."""
    term = block.term
    return term.context == CONSTANT and term.since is None and term.candidate not in HISTORY


def _as_one_row(
    table: Table,
    codes: Array,
    totals: Array,
    likelihood: Likelihood,
    prediction: Array,
    lasting: Array | float,
) -> tuple[Likelihood, Array, Array]:
    """For each candidate: its totals as a likelihood, its mean prediction, and that one's error."""
    (decisions, reward), weight = totals.T, table.stands_for
    seen = weight * likelihood.arrived

    def sums(each: Array) -> Array:
        return np.bincount(codes, each, len(totals))

    def means(each: Array | float, weights: Array) -> Array:
        overall = divide(np.asarray(np.sum(weights * each)), weights.sum())
        return divide(sums(weights * each), sums(weights), otherwise=overall)

    # The part that is due to who saw the candidate, and when, is a mean of few rows. Where those
    # means differ no more than chance would make them, as in a random log, it is the same for all.
    base = means(lasting, seen)
    audience = likelihood.link(means(likelihood.mean(prediction), seen)) - base
    is_sampled, rest = sums(seen) > 0, prediction - lasting
    unsampled = np.clip(1 - divide(sums(table.repeats), decisions, otherwise=1.0), 0, 1)
    within = divide(seen @ (rest - means(rest, seen)[codes]) ** 2, seen.sum())
    noise = within * unsampled * divide(sums(divide(seen**2, table.repeats)), sums(seen) ** 2)
    usual = float(divide(audience @ is_sampled, is_sampled.sum()))
    between = divide(((audience - usual) ** 2 - noise) @ is_sampled, is_sampled.sum()).clip(0)
    own = divide(between * is_sampled, between + noise, otherwise=is_sampled * 1.0)
    mean, error = base + usual + own * (audience - usual), (1 - own) * between

    arrived = means(likelihood.arrived, weight) if weight.any() else np.ones(len(totals))
    scatter = divide(weight**2, table.repeats) * (likelihood.arrived - arrived[codes]) ** 2
    error += unsampled * divide(sums(scatter), sums(seen) ** 2)
    error += DRIFT * max(1 - weight.sum() / max(decisions.sum(), 1), 0) ** 2
    # A total cannot be rid of a freak amount as a row can.
    decisions = decisions * (sums(likelihood.is_capped) == 0)
    return likelihood.of_totals(divide(reward, decisions), arrived, decisions), mean, error
