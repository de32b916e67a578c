"""Constrained columns along which the target clearly moves the other way.

The model cannot follow such a move, so it is left in the errors of held-out rows: they are high in
one stretch of the column, and low in a later one. A model that merely rises too steeply leaves the
same pattern, so its own rise between the two stretches is taken off.
"""

from itertools import combinations_with_replacement

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.privacy import Blur
from neurotab.base.sampling import random_rows
from neurotab.base.words import as_options
from neurotab.features.monotone import output_sign
from neurotab.features.scaling import varied_quantiles
from neurotab.predictor.predictor import HeldOut
from neurotab.table import Schema, Target, Variable

_EDGES = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])  # quantiles
_FEWEST_SUBJECTS = 20  # in a stretch
_PROBED_ROWS = 500
# Standard errors. There are many more pairs of stretches than ways to compare the two ends.
_CLEAR_AT_ENDS, _CLEAR = 3.5, 4.2
_WORTH = 0.1  # of the errors' deviation


def check_directions(schema: Schema, target: Target, held_out: HeldOut) -> tuple[Finding, ...]:
    """Find the constraints that the data contradict, over all of a column or over a part of it."""
    found = []
    for place, variable in enumerate(schema.variables):
        sign = output_sign(variable, target)
        if sign and (stretches := _contradiction(held_out, place, sign)):
            cells = held_out.rows.values[:, place]
            found.append(_finding(variable, target, cells, held_out.groups, stretches))
    return tuple(found)


def _contradiction(held_out: HeldOut, place: int, sign: int) -> tuple[Bools, Bools] | None:
    """The rows of a lower and a higher stretch of the column, if the target goes the wrong way."""
    rows, groups = held_out.rows, held_out.groups
    cells = rows.values[:, place]
    if not (known := ~np.isnan(cells)).any():
        return None
    errors = sign * (rows.truth - held_out.predicted[:, -1])
    unit = float(errors.std()) or 1.0
    errors = errors / unit
    edges = varied_quantiles(cells[known], _EDGES)
    count = len(edges) + 1
    bins = np.where(known, np.searchsorted(edges, cells), count)

    # (candidate, bin): which bins make up the lower stretch, and which the higher.
    ends = np.array(list(combinations_with_replacement(range(count + 1), 4)))
    starts, stops = ends[:, ::2].T[..., None], ends[:, 1::2].T[..., None]
    lower, higher = (np.arange(count) >= starts) & (np.arange(count) < stops)

    def by_subject(amounts: Floats) -> Floats:
        slots = groups * (count + 1) + bins
        totals = np.bincount(slots, amounts, (groups.max() + 1) * (count + 1))
        return totals.reshape(-1, count + 1)[:, :count].astype(np.float64)

    weights, totals = by_subject(rows.weights), by_subject(rows.weights * errors)
    sizes, subjects = weights.sum(axis=0), np.count_nonzero(weights, axis=0)
    is_enough = np.minimum(lower @ subjects, higher @ subjects) >= _FEWEST_SUBJECTS
    if not is_enough.any():
        return None
    ends, lower, higher = ends[is_enough], lower[is_enough], higher[is_enough]
    contrasts = lower / (lower @ sizes)[:, None] - higher / (higher @ sizes)[:, None]
    falls = contrasts @ totals.sum(axis=0)
    # A subject's rows share their errors. And a stretch may lack a rare class by luck, which would
    # make its errors look steady, so none counts as steadier than the table.
    variances = ((contrasts @ (totals.T @ totals)) * contrasts).sum(axis=1)
    least = np.square(contrasts) @ np.bincount(bins, rows.weights**2, count + 1)[:count]
    at_ends = (ends[:, 0] == 0) & (ends[:, 3] == count)
    clear = np.where(at_ends, _CLEAR_AT_ENDS, _CLEAR) * np.sqrt(np.maximum(variances, least))
    needed = np.maximum(clear, _WORTH)

    for best in np.argsort(-falls / clear)[:5]:
        if falls[best] > needed[best]:
            low, high = (np.append(each[best], False)[bins] for each in (lower, higher))
            if falls[best] - sign * _rise(held_out, place, low, high) / unit > needed[best]:
                return low, high
    return None


def _rise(held_out: HeldOut, place: int, low: Bools, high: Bools) -> float:
    """What the model gains as rows of both stretches go from the one's values to the other's."""
    rows = held_out.rows
    lows, highs = (
        np.resize(own[random_rows(len(own), _PROBED_ROWS)], _PROBED_ROWS)
        for own in (np.flatnonzero(low), np.flatnonzero(high))
    )
    predict = next(iter(held_out.predictors.values())).predict

    def mean_at(donors: Ints) -> float:
        values = rows.values[np.r_[lows, highs]]
        values[:, place] = np.tile(rows.values[donors, place], 2)
        return float(predict(values)[:, -1].mean())

    return mean_at(highs) - mean_at(lows)


def _finding(
    variable: Variable, target: Target, cells: Floats, groups: Ints, stretches: tuple[Bools, Bools]
) -> Finding:
    name, direction = variable.column.name, str(variable.column.direction)
    middles = np.array([np.quantile(cells[own], 0.5, method="lower") for own in stretches])
    low, high = map(variable.show, Blur(cells, groups).rounded(middles).tolist())
    what = repr(target.name)
    if target.positive is not None:
        what = f"the chance that {what} is {target.positive!r}"
    message = (
        f"The data disagree with {as_options(direction, [name])}: other things being equal, {what} "
        f"clearly {'falls' if direction == 'increasing' else 'rises'} as {name!r} goes from about "
        f"{low} to about {high}. The model keeps the constraint, and is less accurate for it. "
        "Check the direction, and that no value of the column stands for a gap."
    )
    return Finding(kind="direction", columns=(name,), message=message)
