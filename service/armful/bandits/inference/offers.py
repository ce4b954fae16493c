"""Puts a query's offers to `auto`'s fitted models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armful.bandits.auto.scoring import Candidate, Scorer
from armful.bandits.problem import Problem
from armful.bandits.query import Query
from armful.bandits.types import Array, raw_rows


class OfferScorer:
    """One scorer for each run. A candidate with no id or features of its own has its arm's."""

    def __init__(self, problem: Problem, scorers: Sequence[Scorer]) -> None:
        self._problem, self._scorers = problem, scorers

    def score(self, query: Query) -> Array:
        """(R, B, M, C)"""
        runs = [self._score(query, run) for run in range(len(self._scorers))]
        return runs[0][None] if len(runs) == 1 else np.array(runs)

    def cells(self, candidates: int, context_size: int, features_size: int) -> int:
        return self._scorers[0].cells(candidates, context_size, features_size)

    def expected(self, query: Query) -> Array:
        """(1, B, C), for the server's single run."""
        assert not isinstance(query.features, np.ndarray)
        contexts = raw_rows(query.context, 0, query.requests)
        return self._scorers[0].expected(contexts, self._offers(query, query.features))[None]

    def _score(self, query: Query, run: int) -> Array:
        scorer, contexts = self._scorers[run], raw_rows(query.context, run, query.requests)
        if not isinstance(query.features, np.ndarray):
            return scorer.scores(contexts, self._offers(query, query.features))
        each = np.broadcast_to(query.features[run], (query.requests, *query.features.shape[2:]))
        offers = [self._offers(query, own) for own in each.tolist()]
        return np.array(scorer.scores_each(contexts, offers))

    def _offers(self, query: Query, features: Sequence[Any] | None) -> list[Candidate]:
        arms = [self._problem.arms[slot] for slot in query.arms.tolist()]
        ids = query.ids or [arm.id for arm in arms]
        given = zip(ids, features or [None] * len(ids), arms, strict=True)
        return [Candidate(id, own or arm.features) for id, own, arm in given]
