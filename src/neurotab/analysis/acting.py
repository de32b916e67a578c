"""What acting from a cut-off does on the scored rows, once the predictions themselves are gone."""

from dataclasses import replace

import numpy as np

from neurotab.analysis.cutoff import Outcome, Tradeoff
from neurotab.base.arrays import Bools, Floats
from neurotab.metrics import Confusion, Evaluation, Score
from neurotab.metrics.confidence import student_quantile, wilson_interval
from neurotab.table import Target

# Every whole per cent, and finer steps towards both ends, where a rare class has its cut-offs.
_ROUND_CUTOFFS = np.concatenate(
    [np.arange(101) / 100, np.r_[1:100, 991:1000] / 1000, np.arange(1, 20) / 10_000]
)


def count_at_cutoffs(
    is_positive: Bools, score: Floats, weights: Floats | None, source: str, also: Floats
) -> Tradeoff:
    """Count what acting catches from each round cut-off up, and from each of `also`."""
    rising = np.union1d(_ROUND_CUTOFFS, also)
    weights = np.ones(len(score)) if weights is None else weights / weights.mean()
    reached = np.searchsorted(rising, score, side="right") - 1
    caught, false_alarms = (
        np.bincount(reached, weights * side, len(rising))[::-1].cumsum()
        for side in (is_positive, ~is_positive)
    )
    return Tradeoff(
        cutoffs=rising[::-1].copy(),
        caught=caught,
        false_alarms=false_alarms,
        rows=len(score),
        source=source,
    )


def point_at(tradeoff: Tradeoff, cutoff: float) -> int | None:
    """The place of this very cut-off, if it was counted."""
    return next(iter(np.flatnonzero(tradeoff.cutoffs == cutoff).tolist()), None)


def points_near(tradeoff: Tradeoff, shares: Floats) -> list[int]:
    """The points that act on about these shares of the rows, less any on no one or on all."""
    taken = (tradeoff.caught + tradeoff.false_alarms) / tradeoff.rows
    usable = np.flatnonzero((taken > 0) & (tradeoff.cutoffs > 0) & (taken < 1 - 1e-9))
    if not len(usable):
        return []
    return sorted(set(usable[np.abs(taken[usable] - shares[:, None]).argmin(axis=1)].tolist()))


def rescored(scored: Evaluation, target: Target, outcome: Outcome) -> Evaluation:
    """The same rows' scores, had the decisions been those of `outcome`.

    Guessing picks as many rows, at random. The intervals are Wilson's, widened by as much as
    weights and related rows widened those that were measured.
    """
    assert scored.confusion is not None
    hits, alarms, missed = outcome.caught, outcome.false_alarms, outcome.missed
    passed = max(scored.rows - hits - alarms - missed, 0.0)
    actual, called = (hits + missed) / scored.rows, (hits + alarms) / scored.rows
    sizes = {"accuracy": float(scored.rows), "recall": hits + missed}
    effect = max(
        1.0, *(_design_effect(scored.metrics.get(name), size) for name, size in sizes.items())
    )

    def share(part: float, whole: float, baseline: float) -> Score:
        value = min(part / whole, 1.0)
        return Score(value, *wilson_interval(value, 0.0, whole / effect), baseline)

    own = {
        "accuracy": share(hits + passed, scored.rows, actual * called + (1 - actual) * (1 - called))
    }
    if called:
        own["precision"] = share(hits, hits + alarms, actual)
    if actual:
        own["recall"] = share(hits, hits + missed, called)
        # F1 is a rising function of Jaccard's index, which is a plain share.
        jaccard = share(hits, hits + alarms + missed, 0.0)
        value, low, high = (2 * j / (1 + j) for j in (jaccard.value, jaccard.low, jaccard.high))
        own["f1"] = Score(value, low, high, 2 * actual * called / (actual + called))
    kept = {name: score for name, score in scored.metrics.items() if name != "precision"}

    cells = np.array([[passed, alarms], [missed, hits]])
    cells = cells if target.positive_index else cells[::-1, ::-1]
    total = np.sum(scored.confusion.counts)
    cells = cells * total / scored.rows if scored.is_weighted else cells.round().astype(np.int64)
    confusion = Confusion(target.classes, tuple(map(tuple, cells.tolist())))
    return replace(scored, metrics=kept | own, confusion=confusion, cutoff=outcome.cutoff)


def _design_effect(score: Score | None, size: float) -> float:
    """How many of `size` rows told as much as one independent row, to judge by the interval."""
    if score is None or not score.low or size < 2:
        return 1.0
    # The ends of Wilson's interval multiply to p² / (1 + t² / n).
    pull = score.value**2 / (score.low * score.high) - 1
    return pull * size / student_quantile(size - 1) ** 2
