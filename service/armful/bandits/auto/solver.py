"""Finds the most probable weights of all terms together, by Newton's method."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.linalg import LinearOperator, cg

from armful.bandits.auto.likelihood import Likelihood, Slopes
from armful.bandits.auto.terms import Block
from armful.bandits.types import Array

NEWTON_STEPS = 6
INNER_STEPS = 15
CONVERGED = 0.5
"""A step that gains less than this in log-probability is the last."""


def solve(blocks: Sequence[Block], likelihood: Likelihood, offset: Array, steps: int) -> Array:
    """Improve the blocks' weights in place, and give their predictions (n,) without `offset`.

    Each step solves (XᵀCX + Λ) δ = Xᵀg − Λw by conjugate gradients, for curvatures C, gradients g
    and penalties Λ. Unlike a term at a time, that copes with terms that say much the same.
    """
    edges = np.cumsum([0, *(len(block.keys) for block in blocks)])
    rows = np.concatenate([block.rows for block in blocks], dtype=np.int32)
    cells = [block.cells + edge for block, edge in zip(blocks, edges, strict=False)]
    places = rows, np.concatenate(cells, dtype=np.int32)
    values = np.concatenate([block.values for block in blocks])
    x = coo_array((values, places), (len(offset), edges[-1]))
    squares = coo_array((values * values, places[::-1]), x.shape[::-1])
    weights = np.concatenate([block.weights for block in blocks])
    penalty = np.concatenate([block.penalty for block in blocks])

    def predict(weights: Array) -> Array:
        return np.atleast_1d(x @ weights)

    def loss(weights: Array) -> float:
        return likelihood.loss(offset + predict(weights)) + float(penalty @ weights**2) / 2

    for _ in range(steps):
        slopes = likelihood.slopes(offset + predict(weights))
        gradient = x.T @ slopes.gradient - penalty * weights
        diagonal = squares @ slopes.curvature + penalty
        step = _newton_step(x, slopes.curvature, penalty, diagonal, gradient)
        weights, gain = descend(loss, weights, step)
        if gain < CONVERGED:
            break
    for block, part in zip(blocks, np.split(weights, edges[1:-1]), strict=True):
        block.weights = part
    return predict(weights)


def approach(block: Block, target: Array, slopes: Slopes) -> Array:
    """Move a block's weights towards `target` for as long as that pays, all else being fixed.

    Gives the change in the predictions (n,).
    """
    step = target - block.weights
    change = np.bincount(block.rows, block.values * step[block.cells], len(slopes.gradient))
    slope = slopes.gradient @ change - (block.penalty * block.weights) @ step
    bend = slopes.curvature @ change**2 + block.penalty @ step**2
    length = float(np.clip(slope / bend, 0, 1)) if bend > 0 else 0.0
    block.weights = block.weights + length * step
    return length * change


def descend(loss: Callable[[Array], float], start: Array, step: Array) -> tuple[Array, float]:
    """Halve `step` until it lowers the loss. Gives the point reached, and how much it gained."""
    before = loss(start)
    for halvings in range(8):
        point = start + step / 2**halvings
        if (gain := before - loss(point)) >= 0:
            return point, gain
    return start, 0.0


def _newton_step(
    x: coo_array, curvature: Array, penalty: Array, diagonal: Array, gradient: Array
) -> Array:
    transposed, shape = x.T, (len(gradient), len(gradient))
    hessian = LinearOperator(
        shape, lambda v: transposed @ (curvature * (x @ v)) + penalty * v, dtype=float
    )
    guess = LinearOperator(shape, lambda v: v / diagonal, dtype=float)
    step: Array = cg(hessian, gradient, rtol=0.01, maxiter=INNER_STEPS, M=guess)[0]
    return step
