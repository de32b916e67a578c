"""How the average prediction moves with one column (partial dependence)."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from neurotab.analysis.sampling import spaced_rows
from neurotab.base.arrays import Floats
from neurotab.features.rows import Rows
from neurotab.model.drivers import Effect
from neurotab.model.predictor import Predictor
from neurotab.table import Column, Target

_MOST_COLUMNS, _MOST_POINTS, _MOST_CLASSES = 6, 12, 5
_FEWEST_ROWS, _MOST_ROWS = 24, 300
_LEAST_GAP_SHARE = 0.02


def measure_effects(
    columns: Sequence[Column],
    target: Target,
    predictors: Mapping[int, Predictor],
    rows: Rows,
    predicted: Floats,
    places: Sequence[int],
    *,
    scorings: int,
) -> tuple[Effect, ...]:
    """The effects of the first few of `places`. `predicted` is for `rows` as they stand."""
    grids = {p: _grid(columns[p], rows.values[:, p]) for p in places[:_MOST_COLUMNS]}
    if not grids:
        return ()
    changed = np.concatenate([np.full(len(grid), place) for place, grid in grids.items()])
    count = min(_MOST_ROWS, max(_FEWEST_ROWS, scorings // len(changed)))
    # Rows spread evenly over the predictions average nearly as all rows would.
    score = predicted[:, 0] if predicted.shape[1] <= 2 else predicted.argmax(axis=1).astype(float)
    chosen = rows.take(spaced_rows(score, rows.weights, count))
    averages = np.zeros((len(changed), predicted.shape[1]))
    for fold in np.unique(chosen.folds).tolist():
        copies = np.tile(chosen.values[chosen.folds == fold], (len(changed), 1, 1))
        copies[np.arange(len(changed)), :, changed] = np.concatenate([*grids.values()])[:, None]
        scored = predictors[fold].predict(copies.reshape(-1, len(columns)))
        averages += scored.reshape(len(changed), -1, predicted.shape[1]).sum(axis=1) / count
    return tuple(
        _effect(columns[place], target, grid, averages[changed == place])
        for place, grid in grids.items()
    )


def _grid(column: Column, cells: Floats) -> Floats:
    """Values that the column really takes: its commonest categories, or spaced quantiles."""
    known = cells[~np.isnan(cells)]
    points, counts = np.unique(known, return_counts=True)
    if column.kind == "category":
        points = points[np.argsort(-counts, kind="stable")[:_MOST_POINTS]]
    elif len(points) > _MOST_POINTS:
        # Where one value fills much of the column, the others still need points of their own.
        pool = points if counts.max() > len(known) / 2 else known
        shares = np.linspace(0.01, 0.99, _MOST_POINTS)
        points = np.unique(np.quantile(pool, shares, method="inverted_cdf"))
        if pool is not known:
            points = np.union1d(points, np.median(known))
    has_gaps = len(known) <= (1 - _LEAST_GAP_SHARE) * len(cells)
    return np.append(points, np.nan) if has_gaps else points


def _effect(column: Column, target: Target, grid: Floats, averages: Floats) -> Effect:
    if target.positive_index is not None:
        outputs = [target.positive_index]
    else:
        outputs = np.argsort(-np.ptp(averages, axis=0), kind="stable")[:_MOST_CLASSES].tolist()
    names = target.classes or (target.name,)
    points = grid.tolist()
    return Effect(
        column=column.name,
        kind=column.kind,
        labels=tuple(map(column.show, points)),
        positions=tuple(None if column.kind == "category" or math.isnan(p) else p for p in points),
        predicted={names[output]: tuple(averages[:, output].tolist()) for output in outputs},
    )
