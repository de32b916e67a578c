"""Curves small enough to keep in a model file and draw, and the error in calibration."""

from dataclasses import dataclass

import numpy as np

from neurotab.base.arrays import Bools, Floats, Tensor
from neurotab.metrics.ranking import Ranking, running_share
from neurotab.metrics.rows import sums_by, weighted_sum

CURVE_POINTS = 201
RELIABILITY_BINS = 10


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
