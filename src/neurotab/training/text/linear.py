"""Many penalised linear models on one sparse matrix at once, by conjugate gradients.

`outcomes` and `weights` are (row, fit), and a weight of 0 leaves a row out. The coefficients,
(column, fit), predict how far a row lies from its fit's average. No fit depends on those beside it.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.base.threads import map_on_cores

Sparse: TypeAlias = Any  # SciPy's `csr_array`

# Of the gradient. Going on would change no prediction that matters.
_TOLERANCE, _MIXED_TOLERANCE, _TOLERANCE_OF_A_STEP = 0.004, 0.01, 0.1
_MOST_STEPS, _NEWTON_STEPS = 60, 4
_STEP_SIZES = np.array([0.0, 0.03, 0.1, 0.3, 0.6, 1.0], np.float32)
_FITS_AT_ONCE = 16
_PARTS = 8  # of a matrix's entries, so that no copy of them all is made
_ORDINARY = 16  # times the penalty: the largest diagonal that is left as it is


def fit_ridges(matrix: Sparse, outcomes: Floats, weights: Floats, penalty: float) -> Floats:
    """Minimise the squared error, for the terms of one text."""

    def fit(outcomes: Floats, weights: Floats) -> Floats:
        return _solve(matrix, weights, penalty, _gradient(matrix, outcomes, weights), _TOLERANCE)

    return _in_parts(fit, outcomes, weights)


def fit_mixed_ridges(matrix: Sparse, outcomes: Floats, weights: Floats) -> Floats:
    """The same with a penalty of 1, for columns of all sizes, such as terms beside flags."""
    # Jacobi's preconditioner. It would slow the many small columns down, so it spares them.
    parts = (np.array_split(each, _PARTS) for each in (matrix.indices, matrix.data))
    squares = (np.bincount(at, own * own, matrix.shape[1]) for at, own in zip(*parts, strict=True))
    diagonal = sum(squares, np.zeros(matrix.shape[1]))
    easing = (1 / np.maximum(diagonal, _ORDINARY)).astype(np.float32)[:, None]

    def fit(outcomes: Floats, weights: Floats) -> Floats:
        gradient = _gradient(matrix, outcomes, weights)
        return _solve(matrix, weights, 1.0, gradient, _MIXED_TOLERANCE, easing)

    return _in_parts(fit, outcomes, weights)


def fit_logistics(matrix: Sparse, outcomes: Floats, weights: Floats, penalty: float) -> Floats:
    """Minimise the log-loss of outcomes above 0, by Newton's method. `penalty` suits a ridge."""

    def fit(flags: Floats, weights: Floats) -> Floats:
        shares = np.clip(weighted_means(flags, weights), 1e-4, 1 - 1e-4)
        penalties = penalty * shares * (1 - shares) / 2
        logits = np.log(shares / (1 - shares)) + np.zeros_like(flags)
        solution = np.zeros((matrix.shape[1], len(shares)), np.float32)
        for _ in range(_NEWTON_STEPS):
            chances = 0.5 + 0.5 * np.tanh(logits / 2)
            gradient = matrix.T @ (weights * (flags - chances)) - penalties * solution
            curvatures = weights * chances * (1 - chances)
            step = _solve(matrix, curvatures, penalties, gradient, _TOLERANCE_OF_A_STEP)
            # A whole step overshoots where a class is rare.
            moves, along, length = matrix @ step, _dot(solution, step), _dot(step, step)
            losses = [
                _dot(weights, _softplus((1 - 2 * flags) * (logits + size * moves)))
                + penalties * size * (along + size * length / 2)
                for size in _STEP_SIZES
            ]
            sizes = _STEP_SIZES[np.argmin(losses, axis=0)]
            solution += sizes * step
            logits += sizes * moves
        return solution

    return _in_parts(fit, np.sign(outcomes), weights)


def weighted_means(outcomes: Floats, weights: Floats) -> Floats:
    """(row, fit) -> (fit,)."""
    means: Floats = (outcomes * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-30)
    return means


def _gradient(matrix: Sparse, outcomes: Floats, weights: Floats) -> Floats:
    gradient: Floats = matrix.T @ (weights * (outcomes - weighted_means(outcomes, weights)))
    return gradient


def _in_parts(fit: Callable[[Floats, Floats], Floats], outcomes: Floats, weights: Floats) -> Floats:
    fits = weights.shape[1]
    parts = np.array_split(np.arange(fits), min(fits, 2 * -(-fits // (2 * _FITS_AT_ONCE))))

    def fit_part(own: Ints) -> Floats:
        return fit(*(np.ascontiguousarray(a[:, own], np.float32) for a in (outcomes, weights)))

    return np.concatenate(map_on_cores(fit_part, parts), axis=1)


def _dot(first: Floats, second: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->j", first, second)
    return products


def _softplus(logits: Floats) -> Floats:
    smoothed: Floats = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    return smoothed


def _solve(
    matrix: Sparse,
    weights: Floats,
    penalty: float | Floats,
    residual: Floats,
    tolerance: float,
    easing: float | Floats = 1.0,
) -> Floats:
    """Solve (matrixᵀ weights matrix + penalty) x = `residual`, which is used up.

    `easing` is the preconditioner.
    """
    solution, direction = np.zeros_like(residual), residual * easing
    size = _dot(residual, direction)
    enough = tolerance**2 * size
    for _ in range(_MOST_STEPS):
        if not (is_open := size > enough).any():
            break
        curved = matrix.T @ (weights * (matrix @ direction))
        curved += penalty * direction
        step = np.divide(size, _dot(direction, curved), np.zeros_like(size), where=is_open)
        solution += step * direction
        curved *= step
        residual -= curved
        eased = np.multiply(residual, easing, out=curved)
        size, before = _dot(residual, eased), size
        direction *= np.divide(size, before, np.zeros_like(size), where=is_open)
        direction += eased
    return solution
