"""The scores of a regression. Each baseline always guesses one value, the prior mean."""

import math

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.metrics.confidence import Estimate, Sample, Score, loss_score


def value_scores(
    sample: Sample, truth: Floats, predicted: Floats, *, prior: float | None
) -> dict[str, Score]:
    """Return every defined metric. `truth` and `predicted` are (row,)."""
    mean = sample.mean(truth).value
    guess = mean if prior is None else prior
    errors, guess_errors = predicted - truth, guess - truth
    scores = {
        "rmse": _root_mean_square(sample, errors, guess_errors),
        "mae": loss_score(
            sample, sample.mean(np.abs(errors)), baseline=sample.mean(np.abs(guess_errors)).value
        ),
    }
    if truth.min() < truth.max():
        scores["r2"] = _share_explained(sample, errors, guess_errors, truth - mean)
    if truth.min() >= 0:
        # A negative prediction has no logarithm, and counts as zero, as it does in Keras.
        logged = np.log1p(truth)
        scores["rmsle"] = _root_mean_square(
            sample, np.log1p(np.maximum(predicted, 0)) - logged, math.log1p(max(guess, 0)) - logged
        )
    return scores


def _root_mean_square(sample: Sample, errors: Floats, guess_errors: Floats) -> Score:
    # Dividing by the largest error keeps squares of huge or tiny values in range.
    scale = float(max(np.abs(errors).max(), np.abs(guess_errors).max())) or 1.0
    baseline = sample.mean(np.square(guess_errors / scale)).value
    square = loss_score(sample, sample.mean(np.square(errors / scale)), baseline=baseline)
    parts = (square.value, square.low, square.high, square.baseline)
    return Score(*(scale * math.sqrt(part) for part in parts))


def _share_explained(
    sample: Sample, errors: Floats, guess_errors: Floats, deviations: Floats
) -> Score:
    scale = np.abs(deviations).max()
    left, total, guessed = (
        sample.mean(np.square(part / scale)) for part in (errors, deviations, guess_errors)
    )
    ratio = left.value / total.value
    unexplained = loss_score(
        sample,
        Estimate(ratio, (left.influence - ratio * total.influence) / total.value),
        baseline=guessed.value / total.value,
    )
    return Score(1 - ratio, 1 - unexplained.high, 1 - unexplained.low, 1 - unexplained.baseline)
