"""From predictions and the truth to an evaluation."""

import math
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.metrics.classification import class_scores
from neurotab.metrics.intervals import Sample
from neurotab.metrics.regression import value_scores
from neurotab.metrics.results import Confusion, Evaluation, Score
from neurotab.metrics.rows import decide
from neurotab.table import Target


def evaluate(
    target: Target,
    truth: Floats,
    predicted: Floats,
    *,
    weights: Floats | None = None,
    groups: Ints | None = None,
    cutoff: float = 0.5,
    prior: Floats | Sequence[float] | None = None,
    source: str = "",
) -> Evaluation:
    """Score predictions, each metric with a 95% interval and a baseline.

    Rows with the same code in `groups` are not taken to be independent. `prior` is what the
    baselines guess: the training rows' class shares, or their mean as a list of one. Without
    it they know these rows' own.
    """
    rows = len(truth)
    if rows == 0 or (weights is not None and not weights.any()):
        raise TableError("There are no rows to score. Give a row with a target and some weight.")
    if weights is not None and not (counted := weights / weights.sum() > 0).all():
        truth, predicted, weights = truth[counted], predicted[counted], weights[counted]
        groups = None if groups is None else groups[counted]
    sample = Sample.of(len(truth), weights, groups)

    if target.task == "regression":
        with np.errstate(over="ignore", invalid="ignore"):  # `_finite` leaves such a score out
            scores = value_scores(
                sample,
                np.asarray(truth, dtype=np.float64),
                predicted[:, 0].astype(np.float64),
                prior=None if prior is None else float(prior[0]),
            )
        return Evaluation(rows, _finite(scores), source=source)

    labels, decided = truth.astype(np.intp), decide(target, predicted, cutoff)
    positive = target.positive_index
    scores = class_scores(
        sample,
        labels,
        decided,
        predicted,
        positive=positive,
        prior=None if prior is None else np.asarray(prior, dtype=np.float64),
    )
    return Evaluation(
        rows,
        _finite(scores),
        confusion=_confusion(target.classes, labels, decided, weights),
        cutoff=None if positive is None else float(cutoff),
        source=source,
        positive_share=None if positive is None else sample.mean(labels == positive).value,
    )


def _confusion(
    classes: tuple[str, ...], truth: Ints, decided: Ints, weights: Floats | None
) -> Confusion:
    size = len(classes)
    cells = np.bincount(truth * size + decided, weights, minlength=size * size)
    return Confusion(classes, tuple(map(tuple, cells.reshape(size, size).tolist())))


def _finite(scores: dict[str, Score]) -> dict[str, Score]:
    """Leave out a score that overflowed, since JSON cannot hold it."""
    return {
        name: score for name, score in scores.items() if all(map(math.isfinite, astuple(score)))
    }
