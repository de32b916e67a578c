"""Whether a model scores new rows as it scored the training rows, and flags as many of them.

A row's score is the positive class's probability, the predicted number, or among many classes the
place of the likeliest. Two kinds of training scores are kept, and an alarm must hold against both.
Those of held-out rows come from fewer networks, and the model's own flatter its training rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from neurotab.analysis.bins import Bins
from neurotab.analysis.cutoff import Tradeoff
from neurotab.analysis.drift import (
    GRAVEST_FIRST,
    Bin,
    Change,
    ScoreDrift,
    Severity,
    are_unlike,
    population_shift,
    shares_by_bin,
)
from neurotab.base.arrays import Floats, Tensor, line_up
from neurotab.base.privacy import Blur, round_to_spread
from neurotab.base.sampling import random_rows
from neurotab.base.words import show_number
from neurotab.features.scaling import mean_and_deviation
from neurotab.metrics import Curves, Evaluation, decide
from neurotab.predictor.predictor import HeldOut, Predictor
from neurotab.table import Target

# Even in log-odds, and so fine that the share flagged can be read off for any later cut-off.
_PROBABILITIES = 1 / (1 + np.exp(np.arange(280, -281, -1) / 20))
_BINS = 10
_OWN_ROWS, _HELD_OUT_ROWS = 2000, 100_000
_NEEDED = math.log(3000)  # three tests, and a false alarm in one file of a thousand
_ERRORS = 3.6  # the same, in standard errors
# Moderate, then serious. The first are the customary limits of the stability index, for a mean.
_DEVIATIONS, _ODDS = (0.3, 0.5), (1.5, 2.0)
_SLIGHT = 0.1  # of the average probability


@dataclass(frozen=True, kw_only=True)
class ScoreCounts:
    """How the scores of some training rows were spread."""

    edges: Tensor  # (edge,) rising; each starts a bin
    counts: Tensor  # (edge + 1,) rows
    mean: float
    deviation: float

    @classmethod
    def fit(cls, target: Target, predicted: Floats) -> Self:
        """Count the scores behind these predictions."""
        scores = _scores(target, predicted)
        if target.task == "regression":
            edges = np.array(Bins.fit(scores, _BINS, blur=Blur(scores)).marks)
        elif target.task == "multiclass":
            edges = np.arange(1.0, len(target.classes))
        else:
            first, last = np.searchsorted(_PROBABILITIES, [scores.min(), scores.max()], "right")
            edges = _PROBABILITIES[max(first - 1, 0) : last + 1]
        mean, deviation = mean_and_deviation(scores)
        mean, deviation = round_to_spread(np.array([mean, deviation]), deviation or mean).tolist()
        return cls(edges=edges, counts=_count(edges, scores), mean=mean, deviation=deviation)

    @classmethod
    def recalled(
        cls, evaluation: Evaluation, tradeoff: Tradeoff | None, curves: Curves | None
    ) -> Self | None:
        """Piece the counts together from the test of a model that did not keep them."""
        if tradeoff and curves and (found := curves.reliability):
            flagged = (tradeoff.caught + tradeoff.false_alarms)[::-1]
            edges, counts = tradeoff.cutoffs[::-1], -np.diff(flagged, prepend=flagged[0], append=0)
            scores, shares = found.stated, found.share
        elif curves and curves.bands:
            scores = curves.bands.predicted
            shares = np.full(len(scores), 1 / len(scores))
            edges, counts = scores[:1], np.array([0.0, evaluation.rows])
        elif evaluation.confusion and len(evaluation.confusion.labels) > 2:
            shares = np.sum(evaluation.confusion.counts, axis=0) / np.sum(
                evaluation.confusion.counts
            )
            scores = np.arange(float(len(shares)))
            edges, counts = scores[1:], shares * evaluation.rows
        else:
            return None
        mean = float(shares @ scores)
        deviation = math.sqrt(shares @ np.square(scores - mean))
        return cls(edges=edges, counts=counts, mean=mean, deviation=deviation)

    def is_valid(self, target: Target) -> bool:
        """Say whether loaded counts could be of this target's scores."""
        return (
            line_up(self.edges, self.counts[1:])
            and (target.task != "multiclass" or len(self.counts) == len(target.classes))
            and bool(self.counts.min() >= 0 and 0 < self.counts.sum() < 2**53)
            and math.isfinite(self.mean + self.deviation)
        )


def count_scores(
    target: Target, held_out: HeldOut, predictor: Predictor, values: Floats
) -> tuple[ScoreCounts, ...]:
    """Count the held-out scores, and the model's own for a few of the training `values`."""
    own = predictor.predict(values[random_rows(len(values), _OWN_ROWS)])
    some = held_out.predicted[random_rows(len(held_out.predicted), _HELD_OUT_ROWS)]
    return ScoreCounts.fit(target, some), ScoreCounts.fit(target, own)


def _scores(target: Target, predicted: Floats) -> Floats:
    if target.task == "multiclass":
        return decide(target, predicted).astype(float)
    return predicted[:, target.positive_index or 0]


def _count(edges: Floats, scores: Floats, weights: Floats | None = None) -> Floats:
    places = np.searchsorted(edges, scores, "right")
    return np.bincount(places, weights, len(edges) + 1).astype(float)


def judge_scores(
    target: Target,
    references: Sequence[ScoreCounts],
    predicted: Floats,
    *,
    cutoff: float,
    weights: Floats | None = None,
    has_shape: bool = True,
) -> ScoreDrift:
    """Compare new predictions with the first of the references that they are most like.

    Without `has_shape`, the reference is recalled, and knows only its average and share flagged.
    """
    scores = _scores(target, predicted)
    # Scaled so that the sum is the number of equal rows that would tell as much (Kish 1965).
    weights = np.ones(len(scores)) if weights is None else weights / weights.max()
    weights = weights * (weights.sum() / np.square(weights).sum())
    judged = [_judge(target, each, scores, weights, cutoff, has_shape) for each in references]
    return max(judged, key=lambda each: GRAVEST_FIRST.index(each.severity))


def _judge(
    target: Target,
    before: ScoreCounts,
    scores: Floats,
    weights: Floats,
    cutoff: float,
    has_shape: bool,
) -> ScoreDrift:
    edges, old, new = before.edges, before.counts, _count(before.edges, scores, weights)
    sizes = float(old.sum()), float(weights.sum())
    if target.task == "multiclass":
        shift, severity = population_shift(old, new, _NEEDED)
        bins = shares_by_bin(target.classes, old, new)
        return ScoreDrift(severity=severity, rows=len(scores), shift=shift, bins=bins)

    mean = float(np.average(scores, weights=weights))
    # Scores are skewed, so a few rows that miss the tail look surer than they are.
    deviation = max(mean_and_deviation(scores)[1], before.deviation)
    error = math.hypot(before.deviation / sizes[0] ** 0.5, deviation / sizes[1] ** 0.5)
    gap, signs = abs(mean - before.mean), list[Severity]()
    if gap > _ERRORS * error and before.deviation:
        signs.append(_grade(gap / before.deviation, _DEVIATIONS))
    flagged = None
    if target.positive is not None:
        under = float(np.interp(cutoff, edges, old.cumsum()[:-1]))
        over = float(weights[scores >= cutoff].sum())
        sides = np.array([[under, max(sizes[0] - under, 0)], [max(sizes[1] - over, 0), over]])
        flagged = Change(*(sides[:, 1] / sizes).tolist())
        if are_unlike(sides, _NEEDED):
            odds = (sides[:, 1] + 0.5) / (sides[:, 0] + 0.5)
            sign = _grade(float(odds.max() / odds.min()), _ODDS)
            # A weak model's held-out scores spread wider than its own, and reach a cut-off oftener.
            is_sure = has_shape or gap > max(_ERRORS * error, _SLIGHT * before.mean)
            signs.append("moderate" if sign == "serious" and not is_sure else sign)
    index, bins = None, tuple[Bin, ...]()
    if has_shape:
        tenths = np.searchsorted(old.cumsum(), np.arange(1, _BINS) / _BINS * sizes[0])
        cuts = np.unique(np.minimum(tenths, len(edges) - 1)) if flagged else np.arange(len(edges))
        old, new = (np.add.reduceat(side, np.r_[0, cuts + 1]) for side in (old, new))
        index, severity = population_shift(old, new, _NEEDED)
        # Scores may move among the very unlikely without changing an average or a decision.
        signs.append("none" if severity == "none" else "moderate")
        marks = [show_number(float(f"{edge:.3g}")) for edge in edges[cuts]]
        bands = [f"under {marks[0]}", *map(" to ".join, pairwise(marks)), f"{marks[-1]} and over"]
        bins = shares_by_bin(bands, old, new)
    return ScoreDrift(
        severity=min(signs, key=GRAVEST_FIRST.index, default="none"),
        rows=len(scores),
        shift=index,
        average=Change(before.mean, mean),
        flagged=flagged,
        bins=bins,
    )


def _grade(size: float, limits: tuple[float, float]) -> Severity:
    return "serious" if size >= limits[1] else "moderate" if size >= limits[0] else "none"
