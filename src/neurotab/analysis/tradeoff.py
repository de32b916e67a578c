"""Reducing held-out results to the few cut-offs that can ever be the best."""

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.model.summaries import Tradeoff

# A recall or precision in these steps gets the very cut-off that all rows would give.
_STEPS = 1000
_ROUNDING = 1e-12


def make_tradeoff(is_positive: Bools, score: Floats, weights: Floats, source: str) -> Tradeoff:
    """Count what each cut-off catches. A cut-off lies halfway between two rows' scores."""
    negated, level = np.unique(-score, return_inverse=True)
    scores, weights = -negated, weights / weights.mean()
    caught, false_alarms = (
        np.concatenate([[0.0], np.bincount(level, weights * side).cumsum()])
        for side in (is_positive, ~is_positive)
    )
    halfway = np.maximum((scores[:-1] + scores[1:]) / 2, np.nextafter(scores[1:], 2))
    cutoffs = np.concatenate([[max(1.0, np.nextafter(scores[0], 2))], halfway, [0.0]])

    # A cut-off that adds only negatives is never the best, whatever the goal.
    kept = np.flatnonzero(np.diff(caught, prepend=-1.0))
    if len(kept) > 2 * _STEPS:
        shares = np.arange(1, _STEPS + 1) / _STEPS
        choices = (
            kept[_convex_hull(false_alarms[kept], caught[kept])],
            first_with_recall(caught, shares),
            last_with_precision(caught, false_alarms, shares),
        )
        kept = np.concatenate(choices)
    kept = np.union1d(kept, [len(scores)])
    half = np.count_nonzero(scores >= 0.5)
    place = np.count_nonzero(cutoffs[kept] > 0.5)
    return Tradeoff(
        cutoffs=np.insert(cutoffs[kept], place, 0.5),
        caught=np.insert(caught[kept], place, caught[half]),
        false_alarms=np.insert(false_alarms[kept], place, false_alarms[half]),
        rows=len(score),
        source=source,
    )


def precisions(caught: Floats, false_alarms: Floats) -> Floats:
    """The precision at each point, or 0 where no row is flagged."""
    return caught / np.maximum(caught + false_alarms, np.finfo(float).tiny)


def first_with_recall(caught: Floats, wanted: Floats | float) -> Ints:
    """The point with the highest cut-off among those with the wanted recall."""
    return np.asarray(np.searchsorted(caught, caught[-1] * (1 - _ROUNDING) * wanted))


def last_with_precision(caught: Floats, false_alarms: Floats, wanted: Floats | float) -> Ints:
    """The first point with the best recall among those with the wanted precision, or else 0."""
    best_from_here = np.maximum.accumulate(precisions(caught, false_alarms)[::-1])[::-1]
    last = np.searchsorted(-best_from_here, _ROUNDING - wanted, side="right") - 1
    return np.asarray(np.searchsorted(caught, caught[np.maximum(last, 0)]))


def _convex_hull(x: Floats, y: Floats) -> Ints:
    """The corners of the ROC curve's upper hull, on which the cheapest cut-off always lies."""
    kept = np.arange(len(x))
    while True:
        across, up = np.diff(x[kept]), np.diff(y[kept])
        is_dent = up[:-1] * across[1:] <= up[1:] * across[:-1]
        if not is_dent.any():
            return kept
        kept = np.delete(kept, np.flatnonzero(is_dent) + 1)
