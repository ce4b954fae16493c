"""Encodes queries for a fitted model, with the columns that the model was fitted on."""

from collections.abc import Sequence

import numpy as np

from armful.bandits.features.encoder import Encoder
from armful.bandits.query import Query
from armful.bandits.types import Array, RawFeatures

CACHED_LISTS = 4
FEWEST_CACHED_ROWS = 16
"""Shorter lists are cheap to encode, and would only push the long ones out of the cache."""


class FrozenDesign:
    """A copy of a `Design` that learns no more. Several threads may use it at once."""

    def __init__(self, shared: bool, context: Encoder, features: Encoder) -> None:
        self.shared, self.context, self.features = shared, context, features
        self._cache: tuple[tuple[Sequence[RawFeatures], Array], ...] = ()

    def __reduce__(self) -> tuple[type["FrozenDesign"], tuple[bool, Encoder, Encoder]]:
        # The cache is keyed by identity, which means nothing in another process.
        return FrozenDesign, (self.shared, self.context, self.features)

    def contexts(self, query: Query) -> Array:
        """(R, B, d)"""
        return self.context.encode_or_blank(query.context, query.requests)

    def candidates(self, query: Query) -> Array:
        """(R, B|1, C, f)"""
        rows, count = query.features, len(query.arms)
        if isinstance(rows, np.ndarray):
            flat = self.features.encode(rows.reshape(len(rows), -1, rows.shape[-1]))
            return flat.reshape(len(rows), -1, count, self.features.width)
        if rows is None or count < FEWEST_CACHED_ROWS:
            return self.features.encode_or_blank(rows, count)[:, None]
        return self._cached(rows)[:, None]

    def _cached(self, rows: Sequence[RawFeatures]) -> Array:
        """The server passes the same list of its arms' features on every call."""
        cache = self._cache  # replaced whole, so that it needs no lock
        entry = next((entry for entry in cache if entry[0] is rows), None)
        entry = entry or (rows, self.features.encode(rows))
        self._cache = (entry, *(other for other in cache if other is not entry))[:CACHED_LISTS]
        return entry[1]
