"""Fits the model to the log.

The prediction is a sum of terms and, where the data ask for one, a kernel. A round of fitting
learns each term's prior, drops the terms that lost their support, solves for the weights and
looks for terms to add. From a recent model one round is enough.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from armful.bandits.auto.cache import RowCache
from armful.bandits.auto.findings import summarise
from armful.bandits.auto.groups import CONSTANT, ID, NUMBER_FORMS
from armful.bandits.auto.kernel import LEAST_LOG_ODDS, KernelFit, blank_kernel, busiest_ids
from armful.bandits.auto.model import MAX_WEIGHTS, Model, Weights, look_up
from armful.bandits.auto.rows import Prior, Row
from armful.bandits.auto.search import PATIENCE, TURNS, Search, threshold, within_bounds
from armful.bandits.auto.solver import NEWTON_STEPS, SETTLED, approach, solve
from armful.bandits.auto.table import Table
from armful.bandits.auto.terms import PERMANENT, Block, Term

MAX_ROUNDS = 6
STALE = 0.25
"""If more than this share of the rows has come or gone, the fit goes on until it settles."""
ESTABLISHED, CHALLENGE = 20.0, 0.9
"""Once the kernel has these log-odds, terms replace it if they have this share of them."""
NUMERIC = (*NUMBER_FORMS, "vector")
FEWEST_ROWS = 20
"""With fewer, only the candidates' own effects are learned."""


def fit(
    rows: Sequence[Row],
    previous: Model | None = None,
    *,
    binary: bool,
    priors: Mapping[str, Prior] | None = None,
    cache: RowCache | None = None,
) -> Model:
    """The model of the newest `MAX_ROWS` of `rows`, which may come in any order.

    `previous` and `cache` save work, and neither holds evidence: what is not in `rows` or `priors`
    is forgotten. The result is a function of the arguments, with no randomness.

    >>> rows = [Row(n, n, None, "ab"[n % 2], reward=n % 2) for n in range(40)]
    >>> fit(rows, binary=True).rows
    40
    """
    table = Table(rows, priors or {}, cache or RowCache())
    if not table.count:
        return Model(binary)
    if previous is None or previous.binary != binary:
        previous = Model(binary)
    kept = int(np.searchsorted(table.times, previous.latest, "right"))
    stale = min(kept, previous.rows) <= (1 - STALE) * max(table.decisions, previous.rows)

    state = _Fit(table, previous)
    state.settle(NEWTON_STEPS if stale else 1)
    if table.decisions >= FEWEST_ROWS and np.ptp(state.likelihood.reward) > 0:
        for turn in range(previous.fits, previous.fits + (MAX_ROUNDS if stale else 1)):
            state.fit_kernel(renew=turn % TURNS == 0 or (stale and turn == previous.fits))
            if turn % (2 * TURNS) == 0 or (stale and turn == previous.fits):
                state.challenge_kernel(turn)
            elif turn % TURNS == 0:
                state.challenge_terms()
            grew = state.extend(turn, whole=stale)
            state.settle(NEWTON_STEPS if stale else 2 if grew else 1)
            if not grew:
                break
    if stale:
        state.settle(NEWTON_STEPS)
    return state.model(previous.fits + 1)


class _Fit:
    """The state of a fit in progress. Predictions are (n,)."""

    def __init__(self, table: Table, previous: Model) -> None:
        self.table, self.search = table, Search(table)
        self.likelihood = table.likelihood(previous.binary)
        rescale = previous.unit / self.likelihood.unit
        if not (previous.rows and 0.5 < rescale < 2):  # the old weights would only mislead
            previous = Model(previous.binary)
        else:
            self.likelihood = replace(self.likelihood, noise=previous.noise * rescale**2)

        self.blocks: list[Block] = []
        for term in dict.fromkeys([*PERMANENT, *previous.terms]):
            # A change from before the oldest row can no longer be told from the term itself.
            if table.has(term) and (term.since is None or (table.times < term.since).any()):
                block = table.block(term)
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

    def settle(self, steps: int) -> None:
        """Learn the terms' priors, drop those that have lost their support, and solve."""
        slopes = self.likelihood.slopes(self.sparse + self.dense)
        leverages = np.array([block.leverage(slopes.curvature) for block in self.blocks])
        supported = []
        # One at a time, or two terms that say the same would take it up and drop it together.
        for block, others in zip(self.blocks, leverages.sum(axis=0) - leverages, strict=True):
            means = block.weigh(slopes.beside(others), threshold(block) - PATIENCE)
            if means is None:
                change = -block.predict(self.table.count)
            else:
                supported.append(block)
                change = approach(block, means, slopes)
            slopes = slopes._replace(gradient=slopes.gradient - slopes.curvature * change)
        steps += len(supported) < len(self.blocks)
        self.blocks = within_bounds(supported)
        self.sparse = solve(self.blocks, self.likelihood, self.dense, steps)
        parameters = sum(block.parameters for block in self.blocks)
        parameters += self.kernel.kernel.parameters if self.kernel else 0
        self.likelihood = self.likelihood.with_noise(self.sparse + self.dense, parameters)

    def extend(self, turn: int, whole: bool) -> bool:
        prediction = self.sparse + self.dense
        inputs = list(self.kernel.kernel.inputs) if self.kernel else []
        # The kernel cannot follow a change itself, so its inputs take turns to be tested for one.
        watched = [Term(inputs[turn % len(inputs)], ID)] if inputs else []
        grew = self.search.extend(self.blocks, self.likelihood, prediction, turn, whole, watched)
        self.sparse = np.sum([block.predict(self.table.count) for block in self.blocks], axis=0)
        return grew

    def challenge_kernel(self, turn: int) -> None:
        """Replace the kernel by terms, if they are the better account of what it has learned.

        The kernel picks up a plain cross too, but a term learns it from fewer rows, can be named
        in the report, and can follow a change.
        """
        if self.kernel is None or self.kernel.kernel.log_odds < ESTABLISHED:
            return
        rivals, present = list(self.blocks), {block.term for block in self.blocks}
        self.search.extend(rivals, self.likelihood, self.sparse, turn, whole=True)
        new = [block for block in rivals if block.term not in present]
        # Many numbers that each say a little are what the kernel is for, so only one is counted.
        numeric = [b.log_odds for b in new if b.term.context.form in NUMERIC]
        support = sum(block.log_odds for block in new) - sum(numeric) + max(numeric, default=0)
        if support > CHALLENGE * self.kernel.kernel.log_odds:
            self.blocks, self.kernel, self.dense = rivals, None, np.zeros(self.table.count)
            self.sparse = np.sum([block.predict(self.table.count) for block in rivals], axis=0)

    def challenge_terms(self) -> None:
        """Hand the numbers' terms over to a kernel, if that is the better account of them all.

        Each may have been worth adding in its day, and together they leave a kernel too little.
        """
        numeric = [
            block
            for block in self.blocks
            if block.term.context.form in NUMERIC
            and block.term[1:] in ((ID, False, None), (CONSTANT, False, None))
        ]
        if len(numeric) < 2 or (blank := blank_kernel(self.table)) is None:
            return
        handed = np.sum([block.predict(self.table.count) for block in numeric], axis=0)
        rival = KernelFit(blank, self.table)
        rival.imitate(self.dense + handed)
        for _ in range(3):
            rival.improve(self.likelihood, self.sparse - handed)
        support = sum(max(block.log_odds, 0) for block in numeric)
        if rival.kernel.log_odds > support + (self.kernel.kernel.log_odds if self.kernel else 0):
            gone = {block.term for block in numeric}
            self.blocks = [block for block in self.blocks if block.term not in gone]
            self.kernel, self.dense, self.sparse = rival, rival.predict(), self.sparse - handed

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
            if gain < SETTLED:
                break
        self.dense = self.kernel.predict() if self.kernel else np.zeros(self.table.count)

    def model(self, fits: int) -> Model:
        table, likelihood = self.table, self.likelihood
        kernel = self.kernel.kernel if self.kernel else None
        terms = _stored(self.blocks)
        contexts = [*(term.context for term in terms), *(kernel.inputs if kernel else ())]
        return Model(
            binary=likelihood.binary,
            centre=likelihood.centre,
            unit=likelihood.unit,
            noise=likelihood.noise,
            rows=table.decisions,
            latest=float(table.times[-1]) if table.decisions else 0.0,
            fits=fits,
            recurrence=table.count / len(table.candidates[ID].keys),
            terms=terms,
            contexts={g: table.contexts[g].scale for g in contexts if g in table.contexts},
            candidates={term.candidate: table.candidates[term.candidate].scale for term in terms},
            kernel=kernel,
            findings=summarise(table, self.blocks, kernel, likelihood, self.sparse + self.dense),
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
