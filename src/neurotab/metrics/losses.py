"""What is worked out row by row: the predicted class, the loss, and the share of the weight."""

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.table import Target

SMALLEST_PROBABILITY = 1e-7


def decide(target: Target, predicted: Floats, cutoff: float = 0.5) -> Ints:
    """Return each row's class: positive from the cut-off up, or the likeliest of many."""
    positive = target.positive_index
    if positive is None:
        return np.asarray(predicted.argmax(axis=1))
    # A bare Python float would be rounded to float32 to suit the array.
    return np.where(predicted[:, positive] >= np.float64(cutoff), positive, 1 - positive)


def row_losses(task: str, truth: Floats, predicted: Floats) -> Floats:
    """Return each row's log-loss, or its squared error for regression."""
    if task == "regression":
        return np.square(np.subtract(predicted[:, 0], truth, dtype=np.float64))
    return surprise(predicted[np.arange(len(truth)), truth.astype(np.intp)])


def robust_losses(task: str, truth: Floats, predicted: Floats) -> Floats:
    """Return each row's log-loss, or its absolute error, so that a few wild rows decide nothing."""
    if task != "regression":
        return row_losses(task, truth, predicted)
    errors: Floats = np.abs(predicted[:, 0] - truth)
    return errors


def surprise(probability: Floats) -> Floats:
    """Return the log-loss of outcomes that were given this probability."""
    losses: Floats = -np.log(np.clip(probability.astype(np.float64), SMALLEST_PROBABILITY, 1.0))
    return losses


def shares_of(weights: Floats | None, rows: int) -> Floats:
    """Return each row's share of the total weight."""
    if weights is None:
        return np.full(rows, 1 / rows)
    return weights.astype(np.float64) / float(weights.sum(dtype=np.float64))


def sums_by(codes: Ints, values: Floats, size: int = 0) -> Floats:
    """Return the sum of `values` for each code, in an array of at least `size`."""
    return np.bincount(codes, values, size).astype(np.float64, copy=False)


def weighted_sum(shares: Floats, values: Floats | Bools) -> float:
    """Return the sum of products. BLAS is avoided: its last digits vary with its threads."""
    return float(np.einsum("i,i->", shares, values))
