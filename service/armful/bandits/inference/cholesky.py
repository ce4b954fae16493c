"""Square roots of the inverses of stacks of positive definite matrices."""

import numpy as np
from scipy.linalg.lapack import dtrtri

from armful.bandits.types import Array

WIDEST_STACKED = 11


def inverse_root(precision: Array, least: float) -> tuple[Array, Array]:
    """A root with `root @ root.T` the inverse of `precision`, and the log determinant.

    No eigenvalue is truly below `least`, but rounding in collinear sums can put one there.
    """
    width = precision.shape[-1]
    try:
        if width <= WIDEST_STACKED and precision.size > width**4:  # many small matrices
            inverse = _inverse_cholesky(precision)
        else:
            inverse = _invert_lower(np.linalg.cholesky(precision))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(precision)
        values = np.maximum(values, least)
        return vectors / np.sqrt(values)[..., None, :], np.log(values).sum(axis=-1)
    return inverse.mT, -2 * np.log(np.linalg.diagonal(inverse)).sum(axis=-1)


def _inverse_cholesky(precision: Array) -> Array:
    """The inverse of the Cholesky factor, row by row, for the whole stack at once.

    Simulations invert thousands of tiny matrices, where LAPACK's cost per call dominates. For
    2,000 of 6 × 6 this takes 4 ms of processor time, against 9 ms with scipy's `dtrtri` and 12 ms
    with numpy's `inv`. LAPACK draws level at a width of about 11.
    """
    matrix = np.moveaxis(precision, (-2, -1), (0, 1)).copy()
    inverse = np.zeros_like(matrix)
    for row in range(len(matrix)):
        known = inverse[:row, :row]
        lower = np.einsum("ij...,j...->i...", known, matrix[row, :row])
        pivot = matrix[row, row] - np.einsum("i...,i...->...", lower, lower)
        if pivot.min() <= 0:
            raise np.linalg.LinAlgError
        inverse[row, row] = 1 / np.sqrt(pivot)
        inverse[row, :row] = np.einsum("i...,ij...->j...", lower * -inverse[row, row], known)
    return np.moveaxis(inverse, (0, 1), (-2, -1)).copy()


def _invert_lower(lower: Array) -> Array:
    """Overwrites each lower triangular matrix with its inverse."""
    for index in np.ndindex(lower.shape[:-2]):
        lower[index] = dtrtri(lower[index].T, overwrite_c=True)[0].T  # LAPACK is column-major
    return lower
