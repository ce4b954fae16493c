"""Fits the model to the log.

The prediction is a sum of terms and, where the data ask for one, a kernel. A round of fitting
learns each term's prior, drops the terms that lost their support, solves for the weights and
looks for terms to add. From a recent model one round is enough.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from armful.bandits.auto.changes import exploratory_changes
from armful.bandits.auto.entries import look_up
from armful.bandits.auto.findings import summarise
from armful.bandits.auto.kernel import LEAST_LOG_ODDS, KernelFit, blank_kernel, busiest_ids
from armful.bandits.auto.likelihood import Likelihood
from armful.bandits.auto.model import MAX_WEIGHTS, AutoModel, Weights
from armful.bandits.auto.regressors import ID, Table
from armful.bandits.auto.rows import ArmPrior, Row, RowCache, Totals
from armful.bandits.auto.search import HYSTERESIS, TURNS, TermSearch, threshold, within_bounds
from armful.bandits.auto.solver import CONVERGED, NEWTON_STEPS, approach, solve
from armful.bandits.auto.terms import OWN_EFFECT, PERMANENT, Block, Term, block_of
from armful.bandits.auto.totals import with_totals
from armful.bandits.types import Array

ESTABLISHED = 10.0
"""A kernel with lower log-odds gives way only to a convincing term, as it helps most early on."""
OVERSHOOT = 10.0
"""A loss of this much log-probability is no accident of rounding or of a few new rows."""
DECISIONS_PER_REWARD = 16
"""At most this many decisions for each reward count towards `AutoModel.recurrence`."""
FEWEST_ROWS = 20
"""With fewer rows than this, only the candidates' own effects are learned."""
MAX_ROUNDS = 6
STALE = 0.25
"""If more than this share of the rows has come or gone, the fit goes on until it converges."""


def fit(
    rows: Sequence[Row],
    previous: AutoModel | None = None,
    *,
    binary: bool,
    priors: Mapping[str, ArmPrior] | None = None,
    totals: Mapping[str, Totals] | None = None,
    cache: RowCache | None = None,
) -> AutoModel:
    """The model of a sample's `rows`, in any order, and of the candidates' `totals`.

    `previous` and `cache` save work, and neither holds evidence: what is not in the other arguments
    is forgotten. The result is a function of the arguments, with no randomness.

    >>> rows = [Row(n, n, None, "ab"[n % 2], reward=n % 2) for n in range(40)]
    >>> fit(rows, binary=True).rows
    40
    """
    priors, totals = priors or {}, totals or {}
    if not rows:  # with no audience to allow for, totals say the same as a prior
        means = {id: ArmPrior(total / n, n) for id, (n, total) in totals.items() if n > 0}
        priors, totals = {**priors, **means}, {}
    table = Table(rows, priors, cache or RowCache())
    if not table.count:
        return AutoModel(binary)
    if previous is None or previous.binary != binary:
        previous = AutoModel(binary)
    kept = int(np.searchsorted(table.times, previous.latest, "right"))
    stale = min(kept, previous.rows) <= (1 - STALE) * max(table.decisions, previous.rows)
    stale |= 0 < previous.decisions <= (1 - STALE) * table.stands_for.sum()

    state = Posterior(table, previous)
    if state.has_diverged:
        state, stale = Posterior(table, AutoModel(binary)), True
    state.refine(NEWTON_STEPS if stale else 1)
    if table.repeats.sum() >= FEWEST_ROWS and np.ptp(state.likelihood.reward) > 0:
        for turn in range(previous.fits, previous.fits + (MAX_ROUNDS if stale else 1)):
            state.fit_kernel(renew=turn % TURNS == 0 or (stale and turn == previous.fits))
            if turn % (2 * TURNS) == 0 or (stale and turn == previous.fits):
                state = state.without_kernel(turn)
            grew = state.extend(turn, whole=stale)
            state.refine(NEWTON_STEPS if stale else 2 if grew else 1)
            if not grew:
                break
    if stale:
        state.refine(NEWTON_STEPS)
    return state.model(previous.fits + 1, totals)


class Posterior:
    """A fit in progress. `sparse` (n,) is what its terms predict, and `dense` (n,) its kernel."""

    def __init__(self, table: Table, previous: AutoModel) -> None:
        self.table, self.search = table, TermSearch(table)
        self.likelihood = Likelihood.of(table, previous.binary)
        rescale = previous.unit / self.likelihood.unit
        if not (previous.rows and 0.5 < rescale < 2):  # the old weights would only mislead
            previous = AutoModel(previous.binary)
        else:
            self.likelihood = replace(self.likelihood, noise=previous.noise * rescale**2)

        self.blocks: list[Block] = []
        for term in dict.fromkeys([*PERMANENT, *previous.terms]):
            # A change from before the oldest row can no longer be told from the term itself.
            if term.is_in(table) and (term.since is None or (table.times < term.since).any()):
                block = block_of(term, table)
                block.log_prior_odds = self.search.log_prior_odds(term)
                if old := previous.terms.get(term):
                    moments = np.array([old.mean, old.variance - old.unseen], float)
                    mean, variance = look_up(old.keys, moments, block.keys)
                    block.weights = mean * rescale
                    block.variance = np.maximum(variance + old.unseen, 0) * rescale**2
                if len(block.rows):
                    self.blocks.append(block)
        self.sparse = np.sum([block.predict(table.count) for block in self.blocks], axis=0)

        self.kernel, self.dense = None, np.zeros(table.count)
        if previous.kernel and table.decisions >= FEWEST_ROWS:
            scaled = replace(previous.kernel, weights=previous.kernel.weights * rescale)
            self.kernel = KernelFit(scaled, table)
            self.dense = self.kernel.predict()

    def refine(self, steps: int) -> None:
        """Learn the terms' priors, drop those that have lost their support, and solve."""
        slopes = self.likelihood.slopes(self.sparse + self.dense)
        curvature = slopes.curvature / np.maximum(self.likelihood.repeats, 1)
        leverages = np.array([block.leverage(curvature) for block in self.blocks])
        supported, before = [], {block.term: block.weights for block in self.blocks}
        # One at a time, or two terms that say the same would take it up and drop it together.
        for block, others in zip(self.blocks, leverages.sum(axis=0) - leverages, strict=True):
            means = block.weigh(
                slopes.allowing_for(others), self.blocks, threshold(block) - HYSTERESIS
            )
            if means is None:
                change = -block.predict(self.table.count)
            else:
                supported.append(block)
                change = approach(block, means, slopes)
            slopes = slopes._replace(gradient=slopes.gradient - slopes.curvature * change)
        steps += len(supported) < len(self.blocks)
        self.blocks = within_bounds(supported)
        self._keep_the_likelier([before[block.term] for block in self.blocks])
        self.sparse = solve(self.blocks, self.likelihood, self.dense, steps)
        self.likelihood = self.likelihood.with_noise(self.sparse + self.dense, self.parameters)

    def _keep_the_likelier(self, other: Sequence[Array]) -> None:
        """Go back to the `other` weights if they fit clearly better than the blocks' new ones.

        Newton's steps overshoot where the model was sure and wrong, as after a backlog of rewards.
        """
        rival = [copy(block) for block in self.blocks]
        for block, weights in zip(rival, other, strict=True):
            block.weights = weights
        if self._loss(rival) + OVERSHOOT < self._loss(self.blocks):
            self.blocks = rival

    def _loss(self, blocks: Sequence[Block]) -> float:
        prediction = sum((block.predict(self.table.count) for block in blocks), self.dense)
        penalty = sum(float(block.penalty @ block.weights**2) for block in blocks)
        return self.likelihood.loss(prediction) + penalty / 2

    @property
    def has_diverged(self) -> bool:
        """Whether it predicts the rows clearly worse than their plain average does."""
        loss = self.likelihood.loss
        return loss(self.sparse + self.dense) > loss(np.zeros(self.table.count)) + OVERSHOOT

    def extend(self, turn: int, whole: bool) -> bool:
        """Add the terms that the data ask for, and say whether any is promising."""
        prediction = self.sparse + self.dense
        inputs = list(self.kernel.kernel.inputs) if self.kernel else []
        # The kernel cannot follow a change itself, so its inputs take turns to be tested for one.
        watched = [Term(inputs[turn % len(inputs)], ID)] if inputs else []
        grew = self.search.extend(self.blocks, self.likelihood, prediction, turn, whole, watched)
        self.sparse = np.sum([block.predict(self.table.count) for block in self.blocks], axis=0)
        return grew

    def without_kernel(self, turn: int) -> "Posterior":
        """This fit, or one with terms in place of the kernel if that is likely to predict better.

        The kernel picks up a plain cross too, but a term learns it from fewer rows, can be named
        in the report, and can follow a change.
        """
        if self.kernel is None:
            return self
        rival = copy(self)
        rival.blocks = [copy(block) for block in self.blocks]
        rival.kernel, rival.dense = None, np.zeros(self.table.count)
        rival.sparse = solve(rival.blocks, rival.likelihood, rival.dense, NEWTON_STEPS)
        if not rival.extend(turn, whole=True) and self.kernel.kernel.log_odds < ESTABLISHED:
            return self
        rival.refine(NEWTON_STEPS)
        return min(rival, self, key=self._criterion)

    def _criterion(self, fit: "Posterior") -> float:
        """Akaike's criterion, with a dearer parameter so that a near tie goes to the simpler."""
        return self.likelihood.loss(fit.sparse + fit.dense) + 1.25 * fit.parameters

    @property
    def parameters(self) -> float:
        """The effective number of parameters."""
        dense = self.kernel.kernel.parameters if self.kernel else 0.0
        return dense + sum(block.parameters for block in self.blocks)

    def fit_kernel(self, renew: bool) -> None:
        """Improve the kernel. With `renew`, try one with new landmarks, whether there was one."""
        if self.kernel and len(self.kernel.kernel.ids) != len(busiest_ids(self.table)):
            renew = True
        if renew:
            blank = blank_kernel(self.table)
            self.kernel = KernelFit(blank, self.table) if blank else None
            if self.kernel and self.dense.any():
                self.kernel.imitate(self.dense)
        for _ in range(NEWTON_STEPS if renew else 1):
            if self.kernel is None:
                break
            gain = self.kernel.improve(self.likelihood, self.sparse)
            if self.kernel.kernel.log_odds < LEAST_LOG_ODDS:
                self.kernel = None
            if gain < CONVERGED:
                break
        self.dense = self.kernel.predict() if self.kernel else np.zeros(self.table.count)

    def model(self, fits: int, totals: Mapping[str, Totals]) -> AutoModel:
        """The fit as it is served, with the candidates' totals and any renewed exploration."""
        table, likelihood = self.table, self.likelihood
        kernel = self.kernel.kernel if self.kernel else None
        blocks, prediction = self.blocks, self.sparse + self.dense
        slopes = likelihood.slopes(prediction)
        if sum(each.decisions for each in totals.values()) > table.repeats.sum():
            own = with_totals(table, blocks, likelihood, prediction, totals)
            blocks = [own if block.term == OWN_EFFECT else block for block in blocks]
        terms = _stored([*blocks, *exploratory_changes(table, self.blocks, slopes)])
        decisions = float(table.stands_for.sum())
        informative = min(
            decisions, DECISIONS_PER_REWARD * (table.stands_for @ (table.rewards != 0) + 1)
        )
        contexts = [*(term.context for term in terms), *(kernel.inputs if kernel else ())]
        return AutoModel(
            binary=likelihood.binary,
            centre=likelihood.centre,
            unit=likelihood.unit,
            noise=likelihood.noise,
            rows=table.decisions,
            decisions=decisions,
            latest=float(table.times[-1]) if table.decisions else 0.0,
            fits=fits,
            recurrence=float(informative + table.count - table.decisions)
            / len(terms[OWN_EFFECT].keys),
            terms=terms,
            contexts={g: table.contexts[g].scale for g in contexts if g in table.contexts},
            candidates={term.candidate: table.candidates[term.candidate].scale for term in terms},
            kernel=kernel,
            findings=summarise(table, self.blocks, kernel, likelihood, prediction),
        )


def _stored(blocks: Sequence[Block]) -> dict[Term, Weights]:
    """The `MAX_WEIGHTS` weights that differ most from their priors."""
    news = [
        np.full(len(block.keys), np.inf)
        if block.term.permanent
        else block.weights**2 + np.abs(block.unseen - block.variance)
        for block in blocks
    ]
    everything = np.concatenate(news)
    least = np.sort(everything)[-MAX_WEIGHTS - 1] if len(everything) > MAX_WEIGHTS else -1.0
    return {
        block.term: Weights(
            block.keys[own > least],
            block.weights[own > least].astype(np.float32),
            block.variance[own > least].astype(np.float32),
            block.unseen,
        )
        for block, own in zip(blocks, news, strict=True)
    }
