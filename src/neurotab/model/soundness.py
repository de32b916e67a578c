"""Whether the parts of a model fit together. A file can have the right types and still not."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from neurotab.base.arrays import Tensor
from neurotab.metrics import Evaluation
from neurotab.model.bins import Bins
from neurotab.model.drivers import Effect
from neurotab.model.summaries import ColumnSummary, Ranges
from neurotab.model.trained import TrainedModel
from neurotab.table import Column, Target

_VAST = 1e200  # far beyond any target that training accepts


def is_sound(model: TrainedModel) -> bool:
    """Say whether all holds that training makes true and that later questions rely on.

    A part that is far out may raise any error instead.
    """
    return all(_of_table(model)) and all(_of_predictor(model)) and all(_of_kept(model))


def _of_table(model: TrainedModel) -> Iterator[bool]:
    target = model.target
    yield _all_differ([target.name, *(column.name for column in model.columns)])
    yield all(_all_differ(column.levels) for column in model.columns)
    yield _all_differ(target.classes) and bool(target.classes) == (target.task != "regression")
    yield (target.positive_index is not None) == (target.task == "binary")
    yield len(model.prior) == (len(target.labels) or 1)
    yield 0 <= model.cutoff < 2


def _of_predictor(model: TrainedModel) -> Iterator[bool]:
    predictor = model.predictor
    last_levels = [len(column.levels) - 1.0 for column in model.used_columns]
    predicted = predictor.predict(np.array([last_levels, [np.nan] * len(last_levels)]))
    yield predicted.shape == (2, len(model.prior)) and bool((np.abs(predicted) < _VAST).all())
    yield predictor.calibration.task == model.target.task
    for part in predictor.parts:
        history = part.pack.history
        curves = (*history.training.values(), *history.validation.values())
        yield 0 <= part.share < 2 and bool(part.pack.layers())
        yield all(len(curve) == len(history.epochs) for curve in curves)


def _of_kept(model: TrainedModel) -> Iterator[bool]:
    columns = model.used_columns
    yield from _of_evaluation(model.evaluation, model.target)
    if model.drivers:
        yield all(0 < i.low <= i.value <= i.high for i in model.drivers.importances if i.is_clear)
        yield all(_is_whole(effect, model.target) for effect in model.drivers.effects)
    for name, curve in vars(model.curves).items() if model.curves else ():
        if name == "residuals" and curve:
            yield _line_up(curve.edges[1:], curve.shares)
        elif curve:
            yield _line_up(*vars(curve).values())
    if model.background:
        values = model.background.values
        yield values.ndim == 2 and _line_up(*values.T)
        yield all(_are_cells(c, cells) for c, cells in zip(columns, values.T, strict=True))
    if tradeoff := model.tradeoff:
        yield _line_up(tradeoff.cutoffs, tradeoff.caught, tradeoff.false_alarms)
    if model.ranges:
        yield from _of_ranges(model.ranges, len(columns))
    if model.summaries is not None:
        for column, summary in zip(columns, model.summaries, strict=True):
            yield from _of_summary(summary, column)
    if sketch := model.sketch:
        yield sketch.hashes.dtype == np.uint32 and sketch.hashes.ndim == 1
        yield sketch.hashes.size > 0 and 0 <= sketch.limit < 2**32 and 0 < sketch.chance <= 1


def _of_evaluation(evaluation: Evaluation, target: Target) -> Iterator[bool]:
    metrics, confusion, size = evaluation.metrics, evaluation.confusion, len(target.classes)
    yield (confusion.labels if confusion else ()) == target.classes
    if confusion:
        yield np.shape(confusion.counts) == (size, size) and "accuracy" in metrics
        yield all(count >= 0 for row in confusion.counts for count in row)
    yield not (target.positive and "auc" in metrics) or "top_tenth_recall" in metrics


def _is_whole(effect: Effect, target: Target) -> bool:
    lengths = {len(effect.labels), len(effect.positions), *map(len, effect.predicted.values())}
    outputs = set(target.classes or [target.name])
    return len(lengths) == 1 and 0 not in lengths and set() < effect.predicted.keys() <= outputs


def _of_ranges(ranges: Ranges, columns: int) -> Iterator[bool]:
    spread = ranges.spread
    yield ranges.rows > 0 and _line_up(ranges.errors, ranges.at_most, ranges.at_least)
    yield _line_up(spread.predictions, spread.sizes)
    for term in spread.terms:
        yield 0 <= term.column < columns
        yield _rise(term.bins) and term.factors.shape == (term.bins.size,)


def _of_summary(summary: ColumnSummary, column: Column) -> Iterator[bool]:
    bins, counts, is_category = summary.bins, summary.counts, column.kind == "category"
    yield _rise(bins) and bins.of_category == is_category
    yield _are_cells(column, np.array(bins.marks))
    yield len(counts) == bins.size and min(counts) >= 0 and 0 < sum(counts) < 2**53
    yield (summary.mean is None) == (is_category or not bins.marks)
    yield column.kind != "date" or math.isfinite(summary.mean or 0.0)
    yield summary.foreign_share > 0


def _all_differ(names: Iterable[str]) -> bool:
    return len(listed := list(names)) == len(set(listed))


def _line_up(*arrays: Tensor) -> bool:
    """Whether these are lists of fractional numbers, of one length above zero."""
    return all(
        array.shape == (len(arrays[0]),) and array.size and array.dtype.kind == "f"
        for array in arrays
    )


def _rise(bins: Bins) -> bool:
    return all(low < high for low, high in pairwise([-math.inf, *bins.marks, math.inf]))


def _are_cells(column: Column, values: Tensor) -> bool:
    if column.kind != "category":
        return not np.isinf(values).any()
    codes = values[~np.isnan(values)]
    return bool(((codes >= 0) & (codes < len(column.levels)) & (codes % 1 == 0)).all())
