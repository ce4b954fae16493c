"""How well each item's curve explains its sales, as a quasi-Poisson count."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from armful.bandits.inference.cholesky import inverse_root
from armful.bandits.types import Array, divide, positive_part

LARGEST_STEP = 1.5
"""In any record's log rate. Newton's method overshoots from below an exponential."""
BORROWED_ORDERS = 2
"""How many orders of the usual size an item is credited with, when its noise is judged."""
LEAST_NOISE = 0.05
"""As a share of an order's size. Even an item that has always sold may not next time."""


class Quadratic(NamedTuple):
    """Each item's log likelihood near its curve θ, as pull·θ − θ·information·θ / 2."""

    pull: Array
    """(N, P)"""
    information: Array
    """(N, P, P)"""

    def covariance(self, variances: Array) -> tuple[Array, Array]:
        """(N, P, P) under a prior with these (P,) variances, and its log determinant."""
        root, log_precision = inverse_root(
            self.information + np.diag(1 / variances), 1 / variances.max()
        )
        return root @ root.mT, -log_precision


class Likelihood:
    """Over n records, in the order of their N items."""

    def __init__(
        self, item: Array, items: int, terms: Array, heard: Array, sold: Array, squares: Array
    ) -> None:
        self.item, self.items, self.terms, self.sold = item, items, terms, sold
        self._starts = item.searchsorted(np.arange(items + 1))
        self._summing = csr_array(
            (np.ones(len(item)), np.arange(len(item)), self._starts), shape=(items, len(item))
        )
        sales, square = self._total(sold), self._total(squares)
        sizes = square[sales > 0] / sales[sales > 0]
        usual = float(np.median(sizes)) if len(sizes) and sizes.max() > 0 else 1.0
        size = (square + BORROWED_ORDERS * usual**2) / (sales + BORROWED_ORDERS * usual)
        # An offer that has sold has been heard from, however young it is.
        self.heard = np.maximum(heard, divide(sold**2, np.maximum(squares, sold * usual / 100)))
        outcomes = self._total(self.heard)
        noise = np.maximum(size - sales / (outcomes + BORROWED_ORDERS), LEAST_NOISE * size)
        self.weight = 1 / noise[item]
        """The mean of an outcome over its variance. It is near 1 for rare sales of one unit."""
        self.orders = sales / size
        self.rate = usual * (self.orders.sum() + 1) / (outcomes.sum() + 2)
        """About what an offer sells."""
        self.rough_levels = np.log((sales + usual) / (outcomes + usual / self.rate))

    def near(self, curves: Array, unsure: Array) -> Quadratic:
        """`unsure` (N,) is the variance of each level. Without it, a catalogue of items with a
        sale or two each would seem to sell more than it does."""
        expected = self.heard * np.exp(self._log_rates(curves) + unsure[self.item] / 2)
        size = self.terms.shape[1]
        information = np.empty((self.items, size, size))
        for term in range(size):
            weights = self.weight * expected * self.terms[:, term]
            information[:, term] = self._sum_terms(weights)
        slope = self._sum_terms(self.weight * (self.sold - expected))
        return Quadratic(slope + times(information, curves), information)

    def at(self, curves: Array) -> Array:
        """(N,): the log likelihood, but for a constant."""
        log_rates = self._log_rates(curves)
        return self._total(self.weight * (self.sold * log_rates - self.heard * np.exp(log_rates)))

    def step(self, curves: Array, target: Array) -> Array:
        """`target`, or a point on the way there for an item that it is too far for."""
        move, farthest = target - curves, np.zeros(self.items)
        np.maximum.at(farthest, self.item, positive_part(self._log_rates(move)))
        moved: Array = curves + move * (LARGEST_STEP / np.maximum(farthest, LARGEST_STEP))[:, None]
        return moved

    def _log_rates(self, curves: Array) -> Array:
        return np.asarray(np.einsum("np,np->n", self.terms, curves.take(self.item, axis=0)))

    def _total(self, amounts: Array) -> Array:
        return np.bincount(self.item, amounts, self.items).astype(float, copy=False)

    def _sum_terms(self, weights: Array) -> Array:
        """(N, P): the weighted sum of the terms of each item's records."""
        self._summing.data = weights
        return np.asarray(self._summing @ self.terms)


def times(matrices: Array, vectors: Array) -> Array:
    """(N, P): each of the (N, P, P) matrices times its vector."""
    return np.asarray(np.einsum("npq,nq->np", matrices, vectors))
