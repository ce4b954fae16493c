"""Scores the quotes for a catalogue's items by draws from the pooled model of their demand."""

from collections.abc import Sequence

import numpy as np

from armful.bandits.inference.demand.model import Beliefs, DemandModel
from armful.bandits.knowledge import Knowledge
from armful.bandits.prices.guard import CAUTION, MOST_SALES
from armful.bandits.prices.ladder import rungs
from armful.bandits.query import Query
from armful.bandits.types import Array, Rng

DRAWS = 32
TRUSTED_SALES = 3
"""Until a higher factor has had about this many sales, `max_loss` allows that it has none."""
UNKNOWN = {"id": "", "price": 1.0}


class QuoteScorer:
    """Thompson sampling. Every item has its own posterior, and all share one bank of noise."""

    def __init__(self, knowledge: Knowledge, models: Sequence[DemandModel], rng: Rng) -> None:
        self._models, self._factors = models, np.nan_to_num(rungs(knowledge.problem), nan=1.0)
        noise = rng.standard_normal((len(models), models[0].curve.size, DRAWS // 2))
        self._noise = np.concatenate([noise, -noise], axis=-1)  # (R, P, M)
        # A draw takes the item to be odd if its chance of being so is above this.
        self._doubts = (rng.permutation(DRAWS) + rng.random()) / DRAWS
        sales = knowledge.ledger.tally().hits
        self._trust = 1 - np.exp(-sales / TRUSTED_SALES)

    def score(self, query: Query) -> Array:
        """(R, B, M, C): sales an offer, up to a factor that a draw's candidates share."""
        scores = np.empty((len(self._models), query.requests, DRAWS, len(query.arms)))
        for run, noise in enumerate(self._noise):
            beliefs, terms = self._read(query, run)
            curves = beliefs.means[..., None] + beliefs.roots @ noise  # (B, 2, P, M)
            is_odd = self._doubts < beliefs.oddness[:, None, None]
            curves = np.where(is_odd, curves[:, 1], curves[:, 0])
            scores[run] = curves.mT @ (terms - terms[:, :1]).mT
        return np.exp(scores.clip(-50, 50, out=scores), out=scores)

    def relative(self, query: Query, reference: Array) -> tuple[Array, Array]:
        shape = (len(self._models), query.requests, len(query.arms))
        reference = np.broadcast_to(reference, (*shape[:2], 1))
        means, doubts = np.empty((2, *shape))
        for run, own in enumerate(reference):
            beliefs, terms = self._read(query, run)
            means[run], doubts[run] = beliefs.of(
                terms - np.take_along_axis(terms, own[..., None], 1)
            )
        least, most = (
            np.exp(np.minimum(means + side * CAUTION * doubts, np.log(MOST_SALES)))
            for side in (-1, 1)
        )
        factors = self._factors[query.arms]
        return least * np.where(
            factors > factors[reference], self._trust[:, None, query.arms], 1
        ), most

    def _read(self, query: Query, run: int) -> tuple[Beliefs, Array]:
        """The beliefs about the query's items, and the (B, C, P) terms of their quotes."""
        model, items = self._models[run], query.items or [UNKNOWN] * query.requests
        listed = np.array([item["price"] for item in items], float)
        beliefs = model.about(items, listed)
        factors = self._factors[None, query.arms]
        if query.prices is not None:
            quoted = query.prices[run % len(query.prices)] / listed[:, None]
            factors = np.where(quoted > 0, quoted, factors)
        return beliefs, model.curve.terms(np.log(factors), beliefs.shift[:, None])
