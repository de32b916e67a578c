"""How the prediction moves with one column, by accumulated local effects (Apley and Zhu, 2020).

Each row belongs to a point of the column: a category, or the nearest of some spaced numbers. Rows
are moved only to points that have rows like them, and the changes in their predictions add up to
a curve. So no impossible row counts, such as one on a free plan with a high bill.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from neurotab.analysis.bins import Bins
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.privacy import LISTED_ROWS, Blur, may_store
from neurotab.base.sampling import random_rows, spaced_rows
from neurotab.metrics.losses import sums_by
from neurotab.predictor.predictor import HeldOut
from neurotab.table import Schema, Target, Variable

COUNTED_ROWS = 20_000  # behind the points and their observed outcomes

_MOST_COLUMNS, _MOST_POINTS, _MOST_CLASSES = 6, 12, 8
_ROWS_PER_POINT = 20  # at least, on average, where a number is cut into points
_FEWEST_MOVED, _MOST_MOVED = 6, 100  # rows of each point
_LEAST_GAP_SHARE = 0.02
# A cell is impossible at a point if it has under a tenth of the rows that chance would put there,
# and those are four or more.
_LEAST_LIFT, _LEAST_EXPECTED = 0.1, 4.0
_MOST_PARTNERS = 12
_TIE_BREAK = 1e-5


@dataclass(frozen=True, kw_only=True)
class Effect:
    """The prediction as one column changes and the others do not, and what really happened."""

    column: str
    kind: str  # the column's
    labels: tuple[str, ...]  # (point,) in the user's terms
    positions: tuple[float | None, ...]  # (point,) on an axis; None for a category or a gap
    # By class, or by the target's name for a number. Of many classes, those that move most.
    predicted: dict[str, tuple[float, ...]]
    # Likewise, the class's share or the mean among each point's rows. Format 1 has neither these
    # nor `rows`, and its curves are partial dependence: every row was given every value.
    observed: dict[str, tuple[float, ...]] = field(default_factory=dict)
    rows: tuple[int, ...] = ()  # (point,)

    @property
    def is_curve(self) -> bool:
        """Whether its points lie in an order, as categories and codes do not."""
        return any(position is not None for position in self.positions)

    def is_valid(self, target: Target) -> bool:
        """Say whether a loaded effect has each of its points, for some of the target's outputs."""
        curves = [self.labels, self.positions, *self.predicted.values(), *self.observed.values()]
        lengths = set(map(len, [*curves, self.rows] if self.observed else curves))
        outputs = set(target.classes or [target.name])
        return (
            len(lengths) == 1
            and 0 not in lengths
            and set() < self.predicted.keys() <= outputs
            and list(self.observed) in ([], list(self.predicted))
        )


@dataclass(frozen=True)
class _Points:
    """One variable's points, and the rows that belong to them."""

    place: int  # in `values`
    values: Floats  # (point,), with NaN for a gap
    rows: Ints  # (row,) places among the held-out rows
    own: Ints  # (row,) each one's point
    links: Bools  # (point, point): whether rows of the first are tried at the second
    is_code: bool  # the values have no order


def measure_effects(
    schema: Schema, target: Target, held_out: HeldOut, columns: Sequence[int], *, scorings: int
) -> tuple[Effect, ...]:
    """The effects of the first few of `columns`, in about `scorings` predictions."""
    variables, slices = schema.variables, [schema.slices[column] for column in columns]
    # A column of several variables has no one axis to move along.
    places = [own.start for own in slices if own.stop == own.start + 1]
    counted = random_rows(len(held_out.rows), COUNTED_ROWS)
    counted = counted[held_out.rows.weights[counted] > 0]
    found = [_find_points(variables[p], p, held_out, counted) for p in places[:_MOST_COLUMNS]]
    found = [points for points in found if len(points.values) > 1]
    if not found:
        return ()
    work = sum(int(points.links.sum()) + len(points.values) for points in found)
    count = min(_MOST_MOVED, max(_FEWEST_MOVED, scorings // work))
    partners = {
        place: _binned(variables[place], held_out.rows.values[:, place], counted)
        for place in places[:_MOST_PARTNERS]
    }
    moves = [_possible_moves(points, held_out, partners, count) for points in found]
    changes = _changes(held_out, found, moves)
    return tuple(
        _effect(variables[points.place], target, held_out, points, own, change)
        for points, own, change in zip(found, moves, changes, strict=True)
    )


def _find_points(variable: Variable, place: int, held_out: HeldOut, rows: Ints) -> _Points:
    """Keep only points that enough rows, of more than one subject, belong to."""
    cells, subjects = held_out.rows.values[rows, place], held_out.groups[rows]
    is_gap = np.isnan(cells)
    is_code = variable.is_code or _is_read_as_code(place, held_out)
    values = _commonest(variable, cells[~is_gap]) if is_code else _spaced(cells[~is_gap])
    if not is_code:
        values = np.unique(Blur(cells, subjects).rounded(values))
    if is_gap.mean() >= _LEAST_GAP_SHARE:
        values = np.append(values, np.nan)

    own = _nearest(cells, values, is_code=is_code)
    has_point, size = own >= 0, len(values)
    is_shown = np.bincount(own[has_point], minlength=size) >= LISTED_ROWS
    is_shown &= may_store(own[has_point], size, subjects[has_point])
    if not is_shown.all():
        values = values[is_shown]
        own = _nearest(cells, values, is_code=is_code)
    rows, own = rows[own >= 0], own[own >= 0]

    order = np.arange(len(values))
    if is_code:
        # Only towards the commoner, whose many rows show what is possible there.
        ranks = np.argsort(np.argsort(-np.bincount(own, minlength=len(values)), kind="stable"))
        links = ranks[:, None] > ranks
    else:
        links = (abs(order[:, None] - order) == 1) | (np.isnan(values)[:, None] ^ np.isnan(values))
    return _Points(place, values, rows, own, links, is_code)


def _is_read_as_code(place: int, held_out: HeldOut) -> bool:
    """A curve through department numbers, which have no order, would hide the odd ones."""
    encoders = (each for fold in held_out.predictors.values() for each in fold.encoders)
    return any(e.combinations and place in e.combinations.hasher.alone for e in encoders)


def _commonest(variable: Variable, known: Floats) -> Floats:
    codes, counts = np.unique(known, return_counts=True)
    codes = codes[np.argsort(-counts, kind="stable")]
    if variable.is_code:
        listed = set(variable.column.listed)
        codes = np.array([c for c in codes if c >= 0 and variable.levels[int(c)] in listed], float)
    return codes[:_MOST_POINTS]


def _spaced(known: Floats) -> Floats:
    """Values that the column really takes: all of a few, or spaced quantiles."""
    points, counts = np.unique(known, return_counts=True)
    if len(points) <= _MOST_POINTS:
        return points
    # Where one value fills much of the column, the others still need points of their own.
    pool = points if counts.max() > len(known) / 2 else known
    count = min(_MOST_POINTS, max(3, len(pool) // _ROWS_PER_POINT))
    shares = np.linspace(0.25 / count, 1 - 0.25 / count, count)
    points = np.unique(np.quantile(pool, shares, method="inverted_cdf"))
    return points if pool is known else np.union1d(points, np.median(known))


def _nearest(cells: Floats, points: Floats, *, is_code: bool) -> Ints:
    """Each cell's point, or -1 if it has none."""
    known, own = points[~np.isnan(points)], np.full(len(cells), -1)
    if is_code:
        for point, code in enumerate(known):
            own[cells == code] = point
    elif known.size:
        own = np.searchsorted(known[:-1] / 2 + known[1:] / 2, cells)
    return np.where(np.isnan(cells), len(known) if len(known) < len(points) else -1, own)


def _binned(variable: Variable, cells: Floats, counted: Ints) -> Ints:
    """Each `counted` row's category or band, and 0 for the other rows."""
    count = _MOST_POINTS if variable.is_code else min(10, max(3, len(counted) // 150))
    codes, own = np.zeros(len(cells), np.intp), cells[counted]
    codes[counted] = Bins.fit(own, count, of_category=variable.is_code).codes(own)
    return codes


@dataclass(frozen=True)
class _Moves:
    """Some rows, and the points at which each is scored."""

    rows: Ints  # (row,) places among the held-out rows
    own: Ints  # (row,)
    tried: Bools  # (row, point), which includes its own


def _possible_moves(
    points: _Points, held_out: HeldOut, partners: dict[int, Ints], count: int
) -> _Moves:
    """Pick `count` rows of each point, and rule out the points that have no rows like them."""
    size, predicted = len(points.values), held_out.predicted[points.rows]
    # Rows spread evenly over the predictions average nearly as all rows would.
    score = predicted[:, 0] if predicted.shape[1] <= 2 else predicted.argmax(axis=1).astype(float)
    weights = held_out.rows.weights[points.rows]
    members = [np.flatnonzero(points.own == point) for point in range(size)]
    picked = np.concatenate([own[spaced_rows(score[own], weights[own], count)] for own in members])
    tried = points.links[points.own[picked]]
    for place, bins in partners.items():
        if place != points.place:
            codes = bins[points.rows]
            table = np.bincount(codes * size + points.own, minlength=(codes.max() + 1) * size)
            table = table.reshape(-1, size)  # (bin, point)
            expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(codes)
            is_possible = (expected < _LEAST_EXPECTED) | (table >= _LEAST_LIFT * expected)
            tried &= is_possible[codes[picked]]
    tried[np.arange(len(picked)), points.own[picked]] = True
    return _Moves(points.rows[picked], points.own[picked], tried)


def _changes(held_out: HeldOut, found: Sequence[_Points], moves: Sequence[_Moves]) -> list[Floats]:
    """For each variable, (row, point, output): a row's prediction there less that at its own."""
    tried = [np.nonzero(own.tried) for own in moves]
    rows = np.concatenate([own.rows[row] for own, (row, _) in zip(moves, tried, strict=True)])
    ends = np.cumsum([len(row) for row, _ in tried])[:-1]
    values, folds = held_out.rows.values[rows], held_out.rows.folds[rows]
    for copies, points, (_, point) in zip(np.split(values, ends), found, tried, strict=True):
        copies[:, points.place] = points.values[point]
    scored = np.zeros((len(rows), held_out.predicted.shape[1]))
    for fold in np.unique(folds).tolist():
        scored[folds == fold] = held_out.predictors[fold].predict(values[folds == fold])
    changes: list[Floats] = []
    for own, part in zip(moves, np.split(scored, ends), strict=True):
        at = np.zeros((*own.tried.shape, scored.shape[1]))
        at[own.tried] = part
        changes.append((at - at[np.arange(len(at)), own.own][:, None]) * own.tried[..., None])
    return changes


def _accumulate(moves: _Moves, changes: Floats, shares: Floats, averages: Floats) -> Floats:
    """The (point, output) curve whose differences best match the changes, by least squares.

    Changes leave the level open, and also the step between points that no row can move between.
    There the curve follows `averages`, the mean prediction of each point's own rows.
    """
    size = len(shares)
    rows = moves.tried.reshape(size, -1, size).sum(axis=1)  # (from, to)
    means = (
        changes.reshape(size, -1, *changes.shape[1:]).sum(axis=1) / np.maximum(rows, 1)[..., None]
    )
    start, end = np.nonzero(rows * ~np.eye(size, dtype=bool))
    trust, pull = np.sqrt(rows[start, end])[:, None], _TIE_BREAK * np.sqrt(shares)[:, None]
    steps = np.eye(size)[end] - np.eye(size)[start]
    curve: Floats = np.linalg.lstsq(
        np.vstack([trust * steps, pull * np.eye(size)]),
        np.vstack([trust * means[start, end], pull * averages]),
    )[0]
    return curve


def _effect(
    variable: Variable,
    target: Target,
    held_out: HeldOut,
    points: _Points,
    moves: _Moves,
    changes: Floats,
) -> Effect:
    weights, truth = held_out.rows.weights[points.rows], held_out.rows.truth[points.rows]
    totals = sums_by(points.own, weights)

    def means(amounts: Floats | Bools) -> Floats:
        return sums_by(points.own, weights / totals[points.own] * amounts)

    averages = np.column_stack([means(output) for output in held_out.predicted[points.rows].T])
    curve = _accumulate(moves, changes, totals / totals.sum(), averages)
    if target.classes:
        curve = curve.clip(0, 1)
    if target.positive_index is not None:
        outputs = [target.positive_index]
    else:
        outputs = np.argsort(-np.ptp(curve, axis=0), kind="stable")[:_MOST_CLASSES].tolist()
    names, values = target.classes or (target.name,), points.values.tolist()
    return Effect(
        column=variable.column.name,
        kind=variable.column.kind,
        labels=tuple(map(variable.show, values)),
        positions=tuple(None if points.is_code or math.isnan(p) else p for p in values),
        predicted={names[output]: tuple(curve[:, output].tolist()) for output in outputs},
        observed={
            names[output]: tuple(means(truth == output if target.classes else truth).tolist())
            for output in outputs
        },
        rows=tuple(np.bincount(points.own).tolist()),
    )
