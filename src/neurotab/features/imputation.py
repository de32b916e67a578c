"""Imputation by chained equations (MICE; van Buuren and Groothuis-Oudshoorn, 2011).

Each column is regressed on all the others, and each gap is replaced by its regression until
nothing moves. With linear regressions, row j of the precision matrix holds equation j, and the
resting point solves one small linear system per row. Conjugate gradients reach it for all rows at
once, in a fixed number of array operations.
"""

import numpy as np

from neurotab.base.arrays import Array, Bools, Floats, Namespace

_ROUNDS = 6
_SOLVER_STEPS = 12
# Keeps the equations solvable when one column is a sum of others.
_RIDGE = 1e-2


def fit_equations(filled: Floats, gaps: Bools) -> tuple[Floats, Floats]:
    """Return the mean (column,) and precision (column, column), from a first guess at the gaps."""
    incomplete = gaps.any(axis=1)
    filled = filled.copy()
    for _ in range(_ROUNDS if incomplete.any() else 1):
        mean = filled.mean(axis=0)
        covariance = (filled - mean).T @ (filled - mean) / len(filled)
        variance = np.diag(covariance)
        precision = np.linalg.inv(covariance + np.diag(np.where(variance, _RIDGE * variance, 1.0)))
        filled[incomplete] = impute(np, filled[incomplete], gaps[incomplete], mean, precision)
    return mean, precision


def impute(xp: Namespace, filled: Array, gaps: Array, mean: Floats, precision: Floats) -> Array:
    """Move the first guesses in `filled` (row, column), where `gaps`, to the resting point."""
    free = xp.astype(gaps, xp.float64)
    equations, pivots = xp.asarray(precision), xp.asarray(np.diag(precision).copy())

    def inner(first: Array, second: Array) -> Array:
        return xp.sum(first * second, axis=1, keepdims=True)

    residual = -xp.matmul(filled - xp.asarray(mean), equations) * free
    direction = residual / pivots
    energy = inner(residual, direction)
    for _ in range(_SOLVER_STEPS):
        bent = xp.matmul(direction, equations) * free
        # The small constants let a finished row, whose terms are all zero, stand still.
        stride = energy / (inner(direction, bent) + 1e-30)
        filled = filled + stride * direction
        residual = residual - stride * bent
        previous, energy = energy, inner(residual, residual / pivots)
        direction = residual / pivots + energy / (previous + 1e-30) * direction
    return filled
