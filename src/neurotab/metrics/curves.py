"""Curves small enough to keep in a model file and draw, and the error in calibration."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from neurotab.base.arrays import Bools, Floats, Tensor, line_up
from neurotab.base.privacy import LISTED_ROWS, round_to_spread
from neurotab.base.sampling import spaced_rows
from neurotab.metrics.losses import sums_by, weighted_sum
from neurotab.metrics.ranking import Ranking, running_share
from neurotab.table import Target

CURVE_POINTS = 201
RELIABILITY_BINS = 10

_MOST_BANDS, _ROWS_PER_BAND, _HISTOGRAM_BINS = 20, 20, 41


@dataclass(frozen=True)
class Curve:
    x: Tensor  # (point,)
    y: Tensor  # (point,)


@dataclass(frozen=True)
class Reliability:
    """Stated probabilities against what happened, in bins of about equal weight."""

    stated: Tensor  # (bin,), rising
    observed: Tensor  # (bin,)
    share: Tensor  # (bin,), of the weight

    @property
    def error(self) -> float:
        """The mean gap between stated probability and observed share (Naeini et al. 2015)."""
        return weighted_sum(self.share, np.abs(self.stated - self.observed))


def roc_curve(is_positive: Bools, score: Floats, weights: Floats | None = None) -> Curve:
    """Return the share of positives caught (y) against the share of negatives flagged (x)."""
    ranking = Ranking.of(is_positive, score, weights)
    return _thinned(running_share(ranking.negatives), running_share(ranking.positives))


def gains_curve(is_positive: Bools, score: Floats, weights: Floats | None = None) -> Curve:
    """Return the share of positives caught (y) against the share of rows taken from the top (x)."""
    return _thinned(*Ranking.of(is_positive, score, weights).gains())


def lift_curve(is_positive: Bools, score: Floats, weights: Floats | None = None) -> Curve:
    """Return how many times more positives than chance (y) are in each top hundredth share (x)."""
    taken = np.arange(1, 101) / 100
    caught = np.interp(taken, *Ranking.of(is_positive, score, weights).gains())
    return Curve(taken, caught / taken)


def _thinned(x: Floats, y: Floats) -> Curve:
    """Keep points spaced evenly along a rising curve, with both ends of any long step."""
    if len(x) <= CURVE_POINTS:
        return Curve(x, y)
    length = x + y
    after = np.searchsorted(length, np.linspace(0, length[-1], CURVE_POINTS // 2)[1:])
    kept = np.unique(np.concatenate([[0, len(x) - 1], after, np.maximum(after - 1, 0)]))
    return Curve(x[kept], y[kept])


def reliability_curve(
    truth: Floats, predicted: Floats, weights: Floats | None = None, *, positive_index: int = 1
) -> Reliability:
    """Bin the positive class's probability or, among many classes, the likeliest one's."""
    if predicted.shape[1] == 2:
        ranking = Ranking.of(truth == positive_index, predicted[:, positive_index], weights)
    else:
        ranking = Ranking.of(truth == predicted.argmax(axis=1), predicted.max(axis=1), weights)
    mass = ranking.positives + ranking.negatives
    # Equal probabilities share a bin, so that the order of the rows does not matter.
    midpoints = 1 - (mass.cumsum() - mass / 2)
    bins = np.clip(midpoints * RELIABILITY_BINS, 0, RELIABILITY_BINS - 1).astype(np.intp)
    share = sums_by(bins, mass)
    filled = share > 0
    return Reliability(
        stated=sums_by(bins, mass * ranking.scores)[filled] / share[filled],
        observed=sums_by(bins, ranking.positives)[filled] / share[filled],
        share=share[filled],
    )


def calibration_error(truth: Floats, predicted: Floats, weights: Floats | None = None) -> float:
    """Return the `error` of the reliability curve."""
    return reliability_curve(truth, predicted, weights).error


@dataclass(frozen=True, kw_only=True)
class Bands:
    """Actual values against predictions, in bands of about equal weight. Arrays are (band,)."""

    predicted: Tensor  # the mean, rising
    actual: Tensor  # the mean
    low: Tensor  # the 5th percentile of actual less predicted
    high: Tensor  # the 95th


@dataclass(frozen=True, kw_only=True)
class Histogram:
    """Residuals (actual less predicted). The two end bins also hold all that lies beyond them."""

    edges: Tensor  # (bin + 1,)
    shares: Tensor  # (bin,)


@dataclass(frozen=True, kw_only=True)
class Curves:
    """A curve that does not suit the task, or that these rows leave undefined, is None."""

    roc: Curve | None = None  # two classes
    gains: Curve | None = None
    lift: Curve | None = None
    reliability: Reliability | None = None  # two or many classes
    bands: Bands | None = None  # regression
    residuals: Histogram | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the curves that are present, as lists."""
        present = {f.name: curve for f in fields(self) if (curve := getattr(self, f.name))}
        return {
            name: {axis: points.tolist() for axis, points in vars(curve).items()}
            for name, curve in present.items()
        }

    def is_valid(self) -> bool:
        """Say whether each loaded curve's arrays are of one length."""
        drawn = [curve for curve in vars(self).values() if curve and curve is not self.residuals]
        return all(line_up(*vars(curve).values()) for curve in drawn) and (
            self.residuals is None or line_up(self.residuals.edges[1:], self.residuals.shares)
        )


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
        if len(rows) >= LISTED_ROWS
    ]
    if not figures:
        return Curves()
    # A percentile is one row's residual, and a band's rows may all be one subject's.
    reach = float(np.quantile(np.abs(residuals), 0.99)) or 1.0
    centres, actual, low, high = round_to_spread(np.array(figures).T, reach)
    reach = float(round_to_spread(reach, reach))
    edges = np.linspace(-reach, reach, _HISTOGRAM_BINS + 1)
    return Curves(
        bands=Bands(predicted=centres, actual=actual, low=low, high=high),
        residuals=Histogram(
            edges=edges,
            shares=np.histogram(residuals.clip(-reach, reach), edges, weights=shares)[0],
        ),
    )
