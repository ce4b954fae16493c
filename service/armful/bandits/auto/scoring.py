"""Serves a model: each candidate's expected reward, under draws from the posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armful.bandits.auto.entries import Entries, keys_of, look_up, overlaps, read_wanted, spans
from armful.bandits.auto.likelihood import expected_reward
from armful.bandits.auto.model import AutoModel
from armful.bandits.auto.regressors import (
    AGE,
    CONSTANT,
    FAMILIARITY,
    HISTORY,
    ID,
    FieldGroup,
    ageing,
    encode,
    familiarity,
)
from armful.bandits.auto.terms import OWN_EFFECT, match_gain, pair_keys
from armful.bandits.features.fields import MAX_MEMBERS
from armful.bandits.types import Array, Rng

DRAWS = 64
"""Fewer draws than other policies bank, as each costs a pass over every request's offers."""
NOISE_OFFSETS = 1 << 14
SPREAD, CHANGE_SPREAD = 1 / 3, 1 / 2
"""The spread of draws, in posterior standard deviations. With the whole of it they explore far more
than pays within any real horizon. A change of taste gets more, as it must unseat a favourite."""
OPTIMISM = 1.0
"""Draws of a candidate's own effect are centred this many deviations above its mean. Narrow draws
alone would leave a newcomer untried beside a good incumbent."""
LASTING, LEAST_EXPLORATION = 500, 0.1
"""Exploring pays only if candidates last. It is at its full once `AutoModel.recurrence` reaches
`LASTING`, and shrinks to `LEAST_EXPLORATION` of that where no candidate is seen twice."""
KERNEL_OPTIMISM, KERNEL_SPREAD = 0.6, 0.25
"""The kernel's draws are centred above its mean, in its standard deviations. With so many weights
to a candidate, wide draws would mostly be noise."""
REQUEST_CELLS, GROUP_CELLS, CHARACTER_CELLS, DRAW_CELLS, PAIR_CELLS = 150_000, 6_000, 60, 4, 25
"""What each of these costs, in cells of a plain pass over an array. Fitted to timings."""


class CandidateInput(NamedTuple):
    id: str
    features: Any = None


class Prediction(NamedTuple):
    """In log-odds or units of an amount, for each of N offers of a candidate to a request."""

    mean: Array
    spread: Array
    """The standard deviation of draws."""
    bonus: Array
    """What draws add to the mean."""
    ids: Array
    """The candidates' keys."""


class ModelScorer:
    """A model with banked noise. The same question always gets the same draws, so the share of
    draws that a candidate wins is its exact probability.

    >>> scorer = ModelScorer(AutoModel(binary=True), np.random.default_rng(0))
    >>> scorer.scores([{"country": "SE"}], [CandidateInput("a"), CandidateInput("b")]).shape
    (1, 64, 2)
    """

    def __init__(self, model: AutoModel, rng: Rng, draws: int = DRAWS) -> None:
        self.model = model
        # An id picks its stretch of one bank, so neither order nor company changes its draws.
        self._noise = sliding_window_view(rng.standard_normal(NOISE_OFFSETS + draws), draws)
        lasting = np.log(model.recurrence / 2) / np.log(LASTING / 2)
        exploration = np.clip(lasting, LEAST_EXPLORATION, 1)
        self._optimism = OPTIMISM * exploration
        self._unseen: dict[FieldGroup, dict[FieldGroup, float]] = {}
        """The variance of a weight with no data, by the candidate's group and the context's."""
        keys: list[Array] = [np.zeros(0, np.uint64)]
        moments = [np.zeros((2, 0))]
        for term, weights in model.terms.items():
            if term.matched:
                continue
            spread = exploration * (SPREAD if term.since is None else CHANGE_SPREAD)
            # Uncertainty about what all candidates share is no reason to try any one of them.
            tempering = spread**2 * (term.candidate not in (CONSTANT, AGE))
            partners = self._unseen.setdefault(term.candidate, {})
            partners[term.context] = partners.get(term.context, 0.0) + tempering * weights.unseen
            salt = pair_keys(np.array([term.context.salt]), np.array([term.candidate.salt]))
            keys.append(weights.keys ^ salt)
            # A variance is held less the unseen one, so that a missing key adds nothing.
            known = tempering * (weights.variance.astype(float) - weights.unseen)
            moments.append(np.array([weights.mean, known]))
        self._keys, index = np.unique(np.concatenate(keys), return_inverse=True)
        self._moments = np.array([np.bincount(index, row) for row in np.hstack(moments)])
        self._salts = {group: group.salt for group in (*model.contexts, *model.candidates)}

    def cells(self, candidates: int, context_size: int, features_size: int) -> int:
        """About what scoring one request costs, in array cells, given the length of its JSON."""
        model, own_size = self.model, features_size // max(candidates, 1)
        pairs = sum(
            _entries(term.context, context_size) * _entries(term.candidate, own_size)
            if not term.matched
            else _entries(term.context, context_size) + _entries(term.candidate, own_size)
            for term in model.terms
        )
        groups = len(model.contexts) + len(model.candidates)
        cells = (
            REQUEST_CELLS + GROUP_CELLS * groups + CHARACTER_CELLS * (context_size + features_size)
        )
        cells += candidates * (DRAW_CELLS * self._noise.shape[1] + PAIR_CELLS * pairs)
        return int(cells + (model.kernel.roots.size // 4 if model.kernel else 0))

    def scores(self, contexts: Sequence[Any], candidates: Sequence[CandidateInput]) -> Array:
        """(B, M, C): the expected rewards of C candidates for B requests, under M draws."""
        draws = self.draws(self.predict(contexts, candidates))
        return draws.reshape(len(contexts), len(candidates), self._noise.shape[1]).mT

    def score_each(
        self,
        contexts: Sequence[Any],
        ids: Sequence[Sequence[str]],
        features: Sequence[Sequence[Any]],
    ) -> list[Array]:
        """(M, C) for each request, where each has candidates of its own."""
        sizes, flat = list(map(len, ids)), [list(chain(*column)) for column in (ids, features)]
        offers = np.repeat(np.arange(len(contexts)), sizes), np.arange(sum(sizes))
        draws = self.draws(self._predict(contexts, flat[0], flat[1], *offers))
        return [part.T for part in np.split(draws, np.cumsum(sizes)[:-1])]

    def expected(self, contexts: Sequence[Any], candidates: Sequence[CandidateInput]) -> Array:
        """(B, C): the expected rewards at the most probable weights, and at the top position."""
        mean = self.predict(contexts, candidates).mean
        return self.model.top * self._reward(mean).reshape(len(contexts), len(candidates))

    def predict(self, contexts: Sequence[Any], candidates: Sequence[CandidateInput]) -> Prediction:
        """For every candidate under the first context, then under the second, and so on."""
        offers = np.divmod(np.arange(len(contexts) * len(candidates)), max(len(candidates), 1))
        ids, features = [each.id for each in candidates], [each.features for each in candidates]
        return self._predict(contexts, ids, features, *offers)

    def draws(self, prediction: Prediction) -> Array:
        """(N, M)"""
        noise = self._noise[prediction.ids % NOISE_OFFSETS]
        noise *= prediction.spread[:, None]
        noise += (prediction.mean + prediction.bonus)[:, None]
        return self._reward(noise)

    def _reward(self, prediction: Array) -> Array:
        return expected_reward(prediction, self.model.binary, self.model.centre, self.model.unit)

    def _predict(
        self,
        contexts: Sequence[Any],
        names: Sequence[str],
        features: Sequence[Any],
        request: Array,
        which: Array,
    ) -> Prediction:
        """Offer n shows the candidate `which[n]` to the context `request[n]`."""
        model, count = self.model, len(request)
        ids = keys_of(names)
        left = encoded(contexts, model.contexts)
        right = encoded(features, model.candidates)
        right[ID] = Entries.of_keys(ids)
        if (chosen := model.candidates.get(FAMILIARITY)) is not None:
            right[FAMILIARITY] = familiarity(look_up(chosen[0], chosen[1], ids))
        if (known := model.candidates.get(AGE)) is not None:  # as of the fit
            ages = look_up(known[0], known[1], ids)
            right[AGE] = ageing(ages, known[1].max() - ages, known[2, 0])
        if count != len(names):
            right = {group: _taken(own, len(names), which) for group, own in right.items()}

        moments = self._crosses(left, right, request)
        moments[1] += 0.0 if model.terms else 1.0
        for term, weights in model.terms.items():
            if term.matched and term.context in left and term.candidate in right:
                asked = _taken(left[term.context], len(contexts), request)
                gain = match_gain(model.contexts[term.context], term) * weights.mean.sum()
                moments[0] += gain * overlaps(asked, right[term.candidate], count)
        bonus = np.zeros(count)
        if own := model.terms.get(OWN_EFFECT):
            variance = look_up(own.keys, own.variance - own.unseen, ids) + own.unseen
            bonus += self._optimism * np.sqrt(np.maximum(variance, 0))[which]
        if kernel := model.kernel:
            x, slots = kernel.regressors(left, len(contexts)), kernel.slots(ids)[which]
            variance = ((x @ kernel.roots) ** 2).sum(axis=-1)[slots, request]
            moments[0] += np.where(slots >= 0, (x @ kernel.weights.T)[request, slots], 0)
            variance = np.where(slots >= 0, variance, kernel.unseen)
            moments[1] += KERNEL_SPREAD**2 * variance
            bonus += KERNEL_OPTIMISM * np.sqrt(variance)
        return Prediction(moments[0], np.sqrt(np.maximum(moments[1], 0)), bonus, ids[which])

    def _crosses(
        self,
        left: Mapping[FieldGroup, Entries],
        right: Mapping[FieldGroup, Entries],
        request: Array,
    ) -> Array:
        """(2, N): the mean and variance of all unmatched terms, by one search of the table."""
        offers, requests = len(request), len(left[CONSTANT])
        # A context's own effects are the same for all its candidates, so it gets one extra offer.
        right = {**right, CONSTANT: replace(left[CONSTANT], rows=offers + np.arange(requests))}
        groups = [group for group in self._unseen if group in right]
        pairs = [
            (index, partner, unseen)
            for index, group in enumerate(groups)
            for partner, unseen in self._unseen[group].items()
            if partner in left
        ]
        if not pairs:
            return np.zeros((2, offers))
        indices, partners, unseens = zip(*pairs, strict=True)
        asked, pair = self._stacked(left, partners)
        own, group = self._stacked(right, groups)

        # Each candidate entry meets the context entries of its request that its group crosses.
        bins = np.array(indices)[pair] * requests + asked.rows
        order = bins.argsort(kind="stable")
        starts = bins[order].searchsorted(np.arange(len(groups) * requests + 1))
        b, a = spans(starts, group * requests + np.append(request, np.arange(requests))[own.rows])
        a, rows = order[a], own.rows[b]
        mean, variance = look_up(self._keys, self._moments, pair_keys(asked.keys[a], own.keys[b]))
        x = asked.values[a] * own.values[b]
        added = x * mean, x * x * (variance + np.array(unseens)[pair[a]])
        sums = np.array([np.bincount(rows, part, offers + requests) for part in added], float)
        return np.asarray(sums[:, :offers] + sums[:, offers + request])

    def _stacked(
        self, entries: Mapping[FieldGroup, Entries], groups: Sequence[FieldGroup]
    ) -> tuple[Entries, Array]:
        """The groups' entries end to end with salted keys, and each one's index in `groups`."""
        parts = [entries[group] for group in groups]
        index = np.arange(len(parts)).repeat([len(part.rows) for part in parts])
        salts = np.array([self._salts[group] for group in groups])
        rows = np.concatenate([part.rows for part in parts])
        keys = np.concatenate([part.keys for part in parts]) ^ salts[index]
        return Entries(rows, keys, np.concatenate([part.values for part in parts])), index


def encoded(raws: Sequence[Any], scales: Mapping[FieldGroup, Array]) -> dict[FieldGroup, Entries]:
    """The regressors of the groups in `scales`, for raw contexts or raw features."""
    wanted = {group.field for group in scales if group not in (CONSTANT, ID, *HISTORY)}
    fields = read_wanted(raws, wanted)
    groups = {
        group: encode(group.form, fields[group.field], scale)
        for group, scale in scales.items()
        if group.field in fields
    }
    return groups | {CONSTANT: Entries.of_keys(np.zeros(len(raws)))}


def _entries(group: FieldGroup, characters: int) -> int:
    """The most that a group is likely to have, in JSON of this length."""
    if group.form in ("set", "words", "vector"):
        return min(characters // 8 + 1, MAX_MEMBERS)
    return {"curve": 2, "age": 4}.get(group.form, 1)


def _taken(entries: Entries, count: int, rows: Array) -> Entries:
    """The given rows of `entries`, which has `count`, numbered afresh."""
    which, index = spans(entries.starts(count), rows)
    return Entries(which, entries.keys[index], entries.values[index])
