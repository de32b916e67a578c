"""How the average prediction moves with one column (partial dependence)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.base.sampling import spaced_rows
from neurotab.features.rows import Rows
from neurotab.predictor.predictor import Predictor
from neurotab.table import Schema, Target, Variable

_MOST_COLUMNS, _MOST_POINTS, _MOST_CLASSES = 6, 12, 5
_FEWEST_ROWS, _MOST_ROWS = 24, 300
_LEAST_GAP_SHARE = 0.02


@dataclass(frozen=True, kw_only=True)
class Effect:
    """The average prediction when every row is given the same value in one column."""

    column: str
    kind: str  # the column's
    labels: tuple[str, ...]  # (point,) in the user's terms
    positions: tuple[float | None, ...]  # (point,) on an axis; None for a category or a gap
    # By class, or by the target's name for a number. Of many classes, those that move most.
    predicted: dict[str, tuple[float, ...]]

    def is_valid(self, target: Target) -> bool:
        """Say whether a loaded effect has each of its points, for some of the target's outputs."""
        lengths = {len(self.labels), len(self.positions), *map(len, self.predicted.values())}
        outputs = set(target.classes or [target.name])
        return len(lengths) == 1 and 0 not in lengths and set() < self.predicted.keys() <= outputs


def measure_effects(
    schema: Schema,
    target: Target,
    predictors: Mapping[int, Predictor],
    rows: Rows,
    predicted: Floats,
    columns: Sequence[int],
    *,
    scorings: int,
) -> tuple[Effect, ...]:
    """The effects of the first few of `columns`. `predicted` is for `rows` as they stand."""
    variables, slices = schema.variables, [schema.slices[column] for column in columns]
    # A column of several variables has no one axis to move along.
    places = [own.start for own in slices if own.stop == own.start + 1]
    grids = {p: _grid(variables[p], rows.values[:, p]) for p in places[:_MOST_COLUMNS]}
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
        scored = predictors[fold].predict(copies.reshape(-1, len(variables)))
        averages += scored.reshape(len(changed), -1, predicted.shape[1]).sum(axis=1) / count
    return tuple(
        _effect(variables[place], target, grid, averages[changed == place])
        for place, grid in grids.items()
    )


def _grid(variable: Variable, cells: Floats) -> Floats:
    """Values that the column really takes: its commonest categories, or spaced quantiles."""
    known = cells[~np.isnan(cells)]
    points, counts = np.unique(known, return_counts=True)
    if variable.is_code:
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


def _effect(variable: Variable, target: Target, grid: Floats, averages: Floats) -> Effect:
    if target.positive_index is not None:
        outputs = [target.positive_index]
    else:
        outputs = np.argsort(-np.ptp(averages, axis=0), kind="stable")[:_MOST_CLASSES].tolist()
    names = target.classes or (target.name,)
    points = grid.tolist()
    return Effect(
        column=variable.column.name,
        kind=variable.column.kind,
        labels=tuple(map(variable.show, points)),
        positions=tuple(None if variable.is_code or math.isnan(p) else p for p in points),
        predicted={names[output]: tuple(averages[:, output].tolist()) for output in outputs},
    )
