"""What items have in common: one curve, and what each feature adds to its level and slope.

These are W = P + 2J weights. An item's expected curve is B·weights, for its own P × W matrix B,
which is never built.
"""

import numpy as np
from scipy.sparse import csr_array

from armful.bandits.inference.demand.curve import LEVEL, SLOPE
from armful.bandits.types import Array

SHIFTED = (LEVEL, SLOPE)


class Common:
    def __init__(self, features: csr_array, terms: int) -> None:
        """`features` is (N, J)."""
        self.features, self.terms, width = features, terms, features.shape[1]
        self.size = terms + len(SHIFTED) * width
        self.parts = {
            term: slice(terms + index * width, terms + (index + 1) * width)
            for index, term in enumerate(SHIFTED if width else ())
        }
        """For each term that features shift, where its weights are."""

    def curves(self, weights: Array) -> Array:
        """(N, P): B·weights"""
        curves = np.tile(weights[: self.terms], (self.features.shape[0], 1))
        for term, part in self.parts.items():
            curves[:, term] += self.features @ weights[part]
        return curves

    def gather(self, vectors: Array) -> Array:
        """(W,): Σ Bᵀ·vector, over (N, P) vectors."""
        shifts = [vectors[:, term] @ self.features for term in self.parts]
        return np.concatenate([vectors.sum(axis=0), *shifts])

    def precision(self, matrices: Array) -> Array:
        """(W, W): Σ Bᵀ·matrix·B, over (N, P, P) matrices."""
        total, own = np.zeros((self.size, self.size)), slice(self.terms)
        total[own, own] = matrices.sum(axis=0)
        for term, part in self.parts.items():
            total[part, own] = self.features.T @ matrices[:, term]
            total[own, part] = total[part, own].T
            for other, other_part in self.parts.items():
                if other >= term:
                    weighted = self.features * matrices[:, term, other, None]
                    total[part, other_part] = (self.features.T @ weighted).toarray()
                    total[other_part, part] = total[part, other_part].T
        return total

    def covariances(self, covariance: Array) -> Array:
        """(N, P, P): B·covariance·Bᵀ, from the (W, W) covariance of the weights."""
        own = slice(self.terms)
        each = np.tile(covariance[own, own], (self.features.shape[0], 1, 1))
        for term, part in self.parts.items():
            cross = self.features @ covariance[part, own]
            each[:, term] += cross
            each[:, :, term] += cross
            for other, other_part in self.parts.items():
                spread = self.features @ covariance[part, other_part]
                each[:, term, other] += (self.features * spread).sum(axis=1)
        return each
