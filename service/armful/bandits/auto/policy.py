"""Personalisation on raw JSON, with nothing to set.

One tag among several decides which arm is better, and the visitor's id is noise.

>>> from armful.bandits.examples import Example
>>> tags = [["golf", "news"], ["jazz", "news"]] * 50
>>> golfers = [int("golf" in own) for own in tags]
>>> rewards = {"clubs": golfers, "records": [1 - click for click in golfers]}
>>> contexts = [{"user": {"id": f"u{n}", "tags": own}} for n, own in enumerate(tags)]
>>> example = Example(Auto(floor=0), rewards, contexts)
>>> example.shares({"user": {"id": "new", "tags": ["golf"]}})
{'clubs': 1.0, 'records': 0.0}
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from armful.bandits.auto.evidence import GROWTH, Fit, Fitted, Sampled, Transcript
from armful.bandits.auto.fitting import fit
from armful.bandits.auto.model import AutoModel, header_of
from armful.bandits.auto.refit import Inputs, refit, stated_priors
from armful.bandits.auto.rows import MAX_FIELDS
from armful.bandits.auto.scoring import DRAWS, CandidateInput, ModelScorer
from armful.bandits.decision_rules import Contextual
from armful.bandits.evidence.base import Evidence
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem
from armful.bandits.query import Query
from armful.bandits.types import Array, Rng, raw_rows

SHOWN_WEIGHTS = 5
DROPPED = {
    "too_large": "the end of `{}` (it is too long)",
    "too_many_fields": f"`{{}}` (only the {MAX_FIELDS} commonest fields are read)",
}


class Auto(Policy):
    """Personalises on any JSON: it finds the fields that matter, and ignores the rest.

    Thompson sampling over a sum of terms, each of which crosses a field of the context with one
    of the candidate, and is kept only while the evidence supports it. See `bandits/auto`.
    """

    name: Literal["auto"] = "auto"

    contextual: ClassVar[bool] = True
    learns_ids: ClassVar[bool] = True
    refits: ClassVar[bool] = True
    staleness: ClassVar[float] = GROWTH

    @property
    def scores_features(self) -> bool:
        return True

    @property
    def concludes(self) -> bool:
        return False  # any fit can be replaced, so replicas need not agree on one

    def evidence(self, problem: Problem) -> list[Evidence]:
        return [Fitted(problem), Sampled(problem) if problem.has_log else Transcript(problem)]

    def conclude(self, knowledge: Knowledge) -> None:
        """Fits where there is no server to do it.

        Fits keep getting rarer as the log grows, so that a long study has a bounded cost.
        """
        fitted, transcript = knowledge[Fitted], knowledge[Sampled]
        stamp, now = fitted.fit.stamp, knowledge.now
        is_due = fitted.lag >= max(int(GROWTH * stamp.seen.decisions), 1) or fitted.unseen.voids
        if not (isinstance(transcript, Transcript) and (is_due or now >= stamp.settles_at)):
            return
        models, times = [], []
        from_scratch = bool(fitted.unseen.voids) or not fitted.fit.models
        for run, cache in enumerate(transcript.caches):
            previous = None if from_scratch else fitted.fit.model(run)
            inputs, read = Inputs.of(knowledge, run), partial(transcript.read, run)
            model, settles_at = refit(inputs, read, now, previous, cache)
            models.append(model.dump())
            times.append(settles_at)
        stamp = fitted.stamp(now, from_scratch)._replace(settles_at=min(times))
        fitted.fit = Fit(tuple(models), stamp)

    def decision_rule(self, knowledge: Knowledge, rng: Rng, draws: int) -> Contextual:
        problem, latest = knowledge.problem, knowledge[Fitted].fit
        models = (latest.model(run) or _unfitted(problem) for run in range(problem.runs))
        scorers = [ModelScorer(model, rng, min(draws, DRAWS)) for model in models]
        return Contextual(OfferScorer(problem, scorers))

    def findings(self, knowledge: Knowledge) -> dict[str, Any]:
        found, rows = _found(knowledge)
        preferences = [{k: v for k, v in e.items() if v is not None} for e in found["effects"]]
        weights = [
            {"feature": f"{each['context']} × {each['candidate']}", "weight": each["effect"]}
            for each in preferences[:SHOWN_WEIGHTS]
        ]
        added = {"decisions": rows, "fields": found["fields"], "preferences": preferences}
        return {"features": [{"arm": None, "weights": weights} | added]}

    def dropped_features(self, knowledge: Knowledge) -> list[str]:
        dropped = _found(knowledge)[0]["dropped"]
        return [DROPPED[each["reason"]].format(each["field"]) for each in dropped]


def _unfitted(problem: Problem) -> AutoModel:
    """The arms' priors hold from the first decision."""
    priors = stated_priors(problem)
    return fit([], binary=problem.binary, priors=priors) if priors else AutoModel(problem.binary)


def _found(knowledge: Knowledge) -> tuple[dict[str, Any], int]:
    """The first run's findings, and how many decisions they rest on."""
    models = knowledge[Fitted].fit.models
    if header := models and header_of(models[0]):
        return header["findings"], header["findings"].get("decisions", header["rows"])
    return AutoModel(knowledge.problem.binary).findings, 0


class OfferScorer:
    """One scorer for each run. A candidate with no id or features of its own has its arm's."""

    def __init__(self, problem: Problem, scorers: Sequence[ModelScorer]) -> None:
        self._problem, self._scorers = problem, scorers

    def score(self, query: Query) -> Array:
        """(R, B, M, C)"""
        runs = [self._score(query, run) for run in range(len(self._scorers))]
        return runs[0][None] if len(runs) == 1 else np.array(runs)

    def score_each(
        self,
        contexts: Sequence[Any],
        ids: Sequence[Sequence[str]],
        features: Sequence[Sequence[Any]],
    ) -> list[Array]:
        return self._scorers[0].score_each(contexts, ids, features)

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
        ids = [offer.id for offer in self._offers(query, None)]
        return np.array(scorer.score_each(contexts, [ids] * query.requests, each.tolist()))

    def _offers(self, query: Query, features: Sequence[Any] | None) -> list[CandidateInput]:
        arms = [self._problem.arms[slot] for slot in query.arms.tolist()]
        ids = query.ids or [arm.id for arm in arms]
        given = zip(ids, features or [None] * len(ids), arms, strict=True)
        return [CandidateInput(id, own or arm.features) for id, own, arm in given]
