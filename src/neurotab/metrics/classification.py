"""The scores of a classifier: for the positive class, or averaged over many, one against the rest.

The baseline for accuracy always guesses the commonest class. The others guess each class as
often as the prior says, since one fixed guess has a recall of nothing or of everything. Once the
cut-off has been moved, guessing picks as many rows as the model does, at random.
"""

from collections.abc import Sequence

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.metrics.confidence import Estimate, Sample, Score, fraction_score, loss_score
from neurotab.metrics.losses import row_losses, sums_by, surprise, weighted_sum
from neurotab.metrics.ranking import Ranking

TOP_SHARE = 0.1


def class_scores(
    sample: Sample,
    truth: Ints,
    decided: Ints,
    predicted: Floats,
    *,
    positive: int | None,
    prior: Floats | None,
    is_moved: bool,
) -> dict[str, Score]:
    """Return every defined metric. `positive` is None where there are many classes.

    `is_moved` says that `decided` comes from a cut-off other than a half.
    """
    actual = sums_by(truth, sample.shares, predicted.shape[1])
    prior = actual if prior is None else prior
    guesses = sums_by(decided, sample.shares, len(actual)) if is_moved else prior
    losses = row_losses("multiclass", truth.astype(np.float64), predicted)
    return {
        "accuracy": fraction_score(
            sample,
            sample.mean(truth == decided),
            units=sample.effective_units(np.ones(len(truth), dtype=bool)),
            baseline=weighted_sum(actual, guesses) if is_moved else actual[prior.argmax()],
        ),
        "log_loss": loss_score(
            sample, sample.mean(losses), baseline=weighted_sum(actual, surprise(prior))
        ),
        **_ranking_scores(sample, truth, predicted, positive, actual),
        **_decision_scores(sample, truth, decided, positive, actual, guesses),
    }


def _ranking_scores(
    sample: Sample, truth: Ints, predicted: Floats, positive: int | None, actual: Floats
) -> dict[str, Score]:
    present = np.flatnonzero(actual)
    if len(present) < 2:
        return {}
    scored: Sequence[int] = present.tolist() if positive is None else [positive]
    area = precision = Estimate(0.0, np.zeros(len(truth)))
    for label in scored:
        ranking = Ranking.of(truth == label, predicted[:, label], sample.shares)
        area = _add(area, ranking.area_under_roc(), 1 / len(scored))
        precision = _add(precision, ranking.average_precision(), 1 / len(scored))
    units = _units_behind_mean([sample.effective_units(truth == label) for label in scored])
    # Two classes are ranked against each other, so the scarcer one limits what is known.
    pairs = units if positive is None else min(units, sample.effective_units(truth != positive))
    scores = {
        "auc": fraction_score(sample, area, units=pairs, baseline=0.5),
        "average_precision": fraction_score(
            sample, precision, units=units, baseline=float(actual[scored].mean())
        ),
    }
    if positive is not None:
        scores["top_tenth_recall"] = fraction_score(
            sample, ranking.recall_in_top(TOP_SHARE), units=units, baseline=TOP_SHARE
        )
    return scores


def _decision_scores(
    sample: Sample, truth: Ints, decided: Ints, positive: int | None, actual: Floats, prior: Floats
) -> dict[str, Score]:
    """Each metric is a class's hits over a blend of how often it occurs and is predicted."""
    classes, correct = len(actual), truth == decided
    called = sums_by(decided, sample.shares, classes)
    hits = sums_by(truth, sample.shares * correct, classes)
    # As in scikit-learn, the average is over classes that occur or are predicted, and a class
    # with nothing to divide by scores zero.
    scored = actual + called > 0 if positive is None else np.arange(classes) == positive
    scores = {}
    for name, on_actual in (("precision", 0.0), ("recall", 1.0), ("f1", 0.5)):
        on_called = 1 - on_actual
        inverse = _inverse(np.where(scored, on_actual * actual + on_called * called, 0.0))
        if not inverse.any():
            continue
        slope = hits * inverse**2
        influence = (
            correct * inverse[truth] - on_actual * slope[truth] - on_called * slope[decided]
        ) / scored.sum()
        units = [
            sample.effective_units(
                (on_actual > 0) & (truth == label) | (on_called > 0) & (decided == label)
            )
            for label in np.flatnonzero(inverse)
        ]
        guessed = actual * prior * _inverse(on_actual * actual + on_called * prior)
        scores[name] = fraction_score(
            sample,
            Estimate(float((hits * inverse)[scored].mean()), influence),
            units=_units_behind_mean(units),
            baseline=float(guessed[scored].mean()),
        )
    return scores


def _add(total: Estimate, part: Estimate, factor: float) -> Estimate:
    return Estimate(total.value + factor * part.value, total.influence + factor * part.influence)


def _inverse(values: Floats) -> Floats:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)


def _units_behind_mean(units: Sequence[float]) -> float:
    """Return the size of one sample that tells as much as the plain mean of these samples."""
    return len(units) ** 2 / sum(1 / count for count in units)
