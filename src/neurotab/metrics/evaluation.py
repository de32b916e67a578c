"""From predictions and the truth to an evaluation, which is saved in the model."""

import math
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from typing import Any

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.metrics.classification import class_scores
from neurotab.metrics.confidence import Sample, Score, exact_share
from neurotab.metrics.losses import decide
from neurotab.metrics.regression import value_scores
from neurotab.table import Target


@dataclass(frozen=True)
class Confusion:
    """Rows are the truth and columns the prediction. With weights, cells are sums of weights."""

    labels: tuple[str, ...]
    counts: tuple[tuple[int | float, ...], ...]


@dataclass(frozen=True)
class Evaluation:
    """How good some predictions are. A metric that these rows leave undefined is absent."""

    rows: int
    metrics: dict[str, Score]
    confusion: Confusion | None = None
    cutoff: float | None = None
    source: str = ""  # which rows were scored, as a plain phrase
    positive_share: float | None = None
    is_weighted: bool = False  # every score and share is then one of weight, not of rows
    question: str = ""  # a sentence that says which question these scores answer
    also: tuple["Evaluation", ...] = ()  # the same model, tested in other ways

    def to_dict(self) -> dict[str, Any]:
        """Return the evaluation as the lists and dicts that `--json` prints."""
        confusion = self.confusion and {
            "labels": list(self.confusion.labels),
            "counts": [list(row) for row in self.confusion.counts],
        }
        return {
            "rows": self.rows,
            "source": self.source,
            "question": self.question,
            "metrics": {name: asdict(score) for name, score in self.metrics.items()},
            "also": [
                {"source": other.source, "metrics": other.to_dict()["metrics"], "rows": other.rows}
                for other in self.also
            ],
            "confusion": confusion,
            "cutoff": self.cutoff,
            "positive_share": self.positive_share,
            "weighted": self.is_weighted,
        }

    def is_valid(self, target: Target) -> bool:
        """Say whether a loaded evaluation has all that its views take for granted."""
        if any(other.also or not other.is_valid(target) for other in self.also):
            return False
        if self.confusion is None:
            return not target.classes
        counts, size = np.array(self.confusion.counts), len(target.classes)
        return (
            self.confusion.labels == target.classes
            and counts.shape == (size, size)
            and bool((counts >= 0).all())
            and "accuracy" in self.metrics
            and (
                "top_tenth_recall" in self.metrics
                or not (target.positive and "auc" in self.metrics)
            )
        )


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
        return Evaluation(rows, _finite(scores), source=source, is_weighted=weights is not None)

    labels, decided = truth.astype(np.intp), decide(target, predicted, cutoff)
    positive = target.positive_index
    scores = class_scores(
        sample,
        labels,
        decided,
        predicted,
        positive=positive,
        prior=None if prior is None else np.asarray(prior, dtype=np.float64),
        is_moved=positive is not None and cutoff != 0.5,
    )
    share = None if positive is None else exact_share(sample.mean(labels == positive).value)
    return Evaluation(
        rows,
        _finite(scores),
        confusion=_confusion(target.classes, labels, decided, weights),
        cutoff=None if positive is None else float(cutoff),
        source=source,
        positive_share=share,
        is_weighted=weights is not None,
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
