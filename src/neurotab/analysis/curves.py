"""From predictions and the truth to the curves of a report."""

import numpy as np

from neurotab.analysis.sampling import spaced_rows
from neurotab.base.arrays import Floats
from neurotab.metrics import Curve, gains_curve, lift_curve, reliability_curve, roc_curve
from neurotab.model.curves import Bands, Curves, Histogram
from neurotab.table import Target

_POINTS, _MOST_BANDS, _ROWS_PER_BAND, _HISTOGRAM_BINS = 400, 20, 20, 41


def make_curves(
    target: Target, truth: Floats, predicted: Floats, weights: Floats | None = None
) -> Curves:
    """Return the curves that suit the task, each of a capped size. There must be a row."""
    if target.task == "regression":
        weights = np.ones(len(truth)) if weights is None else weights
        return _value_curves(truth[weights > 0], predicted[weights > 0, 0], weights[weights > 0])
    positive = target.positive_index
    if positive is None:
        return Curves(reliability=reliability_curve(truth, predicted, weights))
    reliability = reliability_curve(truth, predicted, weights, positive_index=positive)
    is_positive, score = truth == positive, predicted[:, positive]
    if is_positive.all() or not is_positive.any():
        return Curves(reliability=reliability)
    return Curves(
        roc=roc_curve(is_positive, score, weights),
        gains=gains_curve(is_positive, score, weights),
        lift=lift_curve(is_positive, score, weights),
        reliability=reliability,
    )


def _value_curves(truth: Floats, predicted: Floats, weights: Floats) -> Curves:
    order = np.argsort(predicted)
    truth, predicted, shares = truth[order], predicted[order], weights[order] / weights.sum()
    residuals = truth - predicted
    count = min(_MOST_BANDS, len(truth) // _ROWS_PER_BAND + 1)
    bands = ((shares.cumsum() - shares / 2) * count).astype(np.intp)
    figures = [
        (
            np.average(predicted[rows], weights=shares[rows]),
            np.average(truth[rows], weights=shares[rows]),
            *residuals[rows][spaced_rows(residuals[rows], shares[rows], 10)[[0, -1]]],
        )
        for rows in np.split(np.arange(len(truth)), np.flatnonzero(np.diff(bands)) + 1)
    ]
    centres, actual, low, high = np.array(figures).T
    reach = float(np.quantile(np.abs(residuals), 0.99)) or 1.0
    edges = np.linspace(-reach, reach, _HISTOGRAM_BINS + 1)
    shown = np.unique(spaced_rows(predicted, shares, _POINTS))
    return Curves(
        points=Curve(predicted[shown], truth[shown]),
        bands=Bands(predicted=centres, actual=actual, low=low, high=high),
        residuals=Histogram(
            edges=edges,
            shares=np.histogram(residuals.clip(-reach, reach), edges, weights=shares)[0],
        ),
    )
