"""Items' features as the columns by which their level and slope may differ."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from armful.bandits.features.items import FIELD_BITS
from armful.bandits.types import Array

MOST_COLUMNS = 200
FEWEST_ITEMS = 2
"""A value that only one item has says nothing that the item's own record does not."""
QUANTILES = np.linspace(0, 1, 9)
SCORES = (QUANTILES - 0.5) * np.sqrt(12)
"""A number enters as its rank among the items, so that units and outliers do not matter."""


@dataclass(frozen=True)
class Traits:
    keys: Array
    """(J,), in order: the commonest terms."""
    ranks: dict[int, tuple[Array, Array]]
    """For each column that is a number, some of its values and their scores."""
    left_out: int
    """How many terms that several items share did not get a column."""

    @classmethod
    def of(cls, terms: Array, numbers: Array) -> "Traits":
        keys, counts = np.unique(terms[terms != 0], return_counts=True)
        shared = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= FEWEST_ITEMS)]
        keys, ranks = np.sort(keys[shared[:MOST_COLUMNS]]), {}
        is_number = (terms != 0) & ~np.isnan(numbers)
        terms, numbers = terms[is_number], numbers[is_number]
        for column in np.flatnonzero(np.isin(keys, terms)).tolist():
            quantiles = np.quantile(numbers[terms == keys[column]], QUANTILES, method="nearest")
            values, tied = np.unique(quantiles, return_inverse=True)
            ranks[column] = values, np.bincount(tied, SCORES) / np.bincount(tied)
        return cls(keys, ranks, len(shared) - len(keys))

    @property
    def fields(self) -> Array:
        """(J,): the field of each column."""
        return self.keys >> FIELD_BITS

    def entries(self, terms: Array, numbers: Array) -> tuple[Array, Array, Array]:
        """The rows, columns and values of the terms that have a column."""
        columns = self.keys.searchsorted(terms)
        known = columns < self.keys.searchsorted(terms, "right")
        columns, values = columns[known], np.nan_to_num(numbers[known], nan=1.0)
        for column, (knots, scores) in self.ranks.items():
            own = columns == column
            values[own] = np.interp(values[own], knots, scores)
        return known.nonzero()[0], columns, values

    def matrix(self, terms: Array, numbers: Array) -> csr_array:
        """(N, J)"""
        rows, columns, values = self.entries(terms, numbers)
        return csr_array((values, (rows, columns)), shape=(len(terms), len(self.keys)))
