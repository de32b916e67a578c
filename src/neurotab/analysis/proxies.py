"""Which of a model's inputs stand in for a column, as a postcode may for race.

Half of the subjects teach a guess at each row's group, and the other half measures it by AUC. So
an input with many values gains nothing by chance, nor by recognising a subject.
"""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from neurotab.analysis.bins import Bins
from neurotab.analysis.explain.drivers import Drivers
from neurotab.analysis.fairness import JUDGED_UNITS
from neurotab.analysis.segmentation import Segmentation
from neurotab.base.arrays import Floats, Ints
from neurotab.base.sampling import balanced_rows, own_random
from neurotab.metrics import auc
from neurotab.metrics.confidence import Sample, normal_point, wilson_interval
from neurotab.metrics.losses import shares_of, sums_by, weighted_sum
from neurotab.metrics.ranking import Ranking
from neurotab.table import Schema

# Under this AUC, an input tells too little to stand in for anything, however sure that is.
LEAST_AUC = 0.6
_TRIFLE = 0.01  # of AUC
_MOST_KEPT_ROWS, _MOST_KEPT_CELLS = 100_000, 4_000_000
_MOST_ROWS, _ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS = 20_000, 50, 4, 20
_JOINT_VARIABLES, _JOINT_BINS, _JOINT_PENALTY = 48, 10, 10.0


@dataclass(frozen=True, kw_only=True)
class Proxy:
    """How well an input tells one group's rows from the rest, with a 95% interval."""

    column: str | None  # None for the inputs together
    group: str  # the one that it tells best
    auc: float
    low: float
    high: float
    is_driver: bool | None = None  # whether the model clearly relies on it, if training measured


@dataclass(frozen=True, kw_only=True)
class Proxies:
    """The inputs that clearly stand in for a column, the strongest first."""

    is_input: bool  # whether the model uses the column itself
    rows: int  # on which they were measured; none if there were too few to try
    inputs: tuple[Proxy, ...] = ()
    together: Proxy | None = None  # if they tell more that way than any does alone

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self) | {"inputs": list(map(asdict, self.inputs))}


class InputSample:
    """Keeps the inputs of the rows with the lowest random draws, so that memory stays flat."""

    def __init__(self, schema: Schema) -> None:
        width = len(schema.variables)
        self._most = min(_MOST_KEPT_ROWS, max(1000, _MOST_KEPT_CELLS // width))
        self._values, self._draws, self._limit = np.zeros((0, width)), np.zeros(0), 1.0

    def add(self, values: Floats, draws: Floats) -> None:
        """Take a batch, with each row's draw from 0 to 1."""
        every = np.r_[self._draws, draws[draws < self._limit]]
        if len(every) > self._most:
            self._limit = float(np.partition(every, self._most)[self._most])
        old, new = self._draws < self._limit, draws < self._limit
        self._values = np.concatenate([self._values[old], values[new]])
        self._draws = every[every < self._limit]

    def among(self, draws: Floats) -> tuple[Ints, Floats]:
        """Of the rows under some limit of the caller's, return the places and inputs of ours."""
        return np.flatnonzero(draws < self._limit), self._values[self._draws <= draws.max()]


class _Half(NamedTuple):
    rows: Ints
    groups: Ints
    weights: Floats  # with a mean of one
    sample: Sample


def find_proxies(
    schema: Schema,
    divided: Segmentation,
    rows: Ints,
    values: Floats,
    *,
    weights: Floats | None = None,
    subjects: Ints | None = None,
    drivers: Drivers | None = None,
) -> Proxies:
    """`values` are the inputs of these `rows` among the divided ones."""
    others = [at for at, each in enumerate(schema.variables) if each.column.name != divided.input]
    nothing = Proxies(is_input=divided.input is not None, rows=0)
    weights = None if weights is None else weights[rows]
    halves = _halves(divided.codes[rows], weights, None if subjects is None else subjects[rows])
    if not (others and halves):
        return nothing
    (learn, test), size = halves, len(divided.labels)
    # Of two groups, telling one is telling the other.
    tried = range(size) if size != 2 else [int(np.bincount(test.groups, test.weights, 2).argmin())]
    units = {at: _units(test, at) for at in tried}
    units = {at: count for at, count in units.items() if count >= JUDGED_UNITS / 2}
    if not units:
        return nothing
    z = normal_point((len(others) + 1) * len(units))

    def clear(column: str | None, group: int, score: Floats) -> Proxy | None:
        estimate = Ranking.of(test.groups == group, score, test.weights).area_under_roc()
        errors, value = test.sample.by_unit(estimate.influence), min(estimate.value, 1.0)
        evidence = value, weighted_sum(errors, errors), units[group]
        if value < LEAST_AUC or wilson_interval(*evidence, z)[0] <= 0.5:
            return None
        low, high = wilson_interval(*evidence)
        return Proxy(
            column=column,
            group=divided.labels[group],
            auc=value,
            low=low,
            high=high,
            is_driver=any(i.is_clear and i.column == column for i in drivers.importances)
            if drivers and column is not None
            else None,
        )

    found: list[Proxy | None] = []
    promise = {}
    for at in others:
        variable = schema.variables[at]
        bins, count = _binned(values[:, at], learn.rows, variable.is_code)
        taught, seen = (_counts(half, bins, count, size) for half in halves)
        # One row's worth of the overall shares keeps a small bin from being sure.
        overall = taught.sum(axis=0) / taught.sum()
        guess = (taught + overall) / (taught.sum(axis=1, keepdims=True) + 1)  # (bin, group)
        promise[at] = float((taught * np.log(guess.clip(1e-300))).sum())
        for group in units:
            # The AUC of the bins is that of their rows, and costs far less.
            masses = np.r_[seen[:, group], seen.sum(axis=1) - seen[:, group]].clip(0)
            is_own = np.arange(2 * count) < count
            if auc(is_own, np.tile(guess[:, group], 2), masses) >= LEAST_AUC:
                found.append(clear(variable.column.name, group, guess[bins[test.rows], group]))
    ranked = sorted(filter(None, found), key=lambda proxy: -proxy.auc)
    inputs = {proxy.column: proxy for proxy in reversed(ranked)}
    chosen = sorted(others, key=lambda at: -promise[at])[:_JOINT_VARIABLES]
    scores = _joint_scores(schema, values, chosen, learn, test, size)
    joint = filter(None, (clear(None, group, scores[:, group]) for group in units))
    together = max(joint, key=lambda proxy: proxy.auc, default=None)
    adds = together and (not ranked or together.low > ranked[0].auc + _TRIFLE)
    return Proxies(
        is_input=nothing.is_input,
        rows=len(test.rows),
        inputs=tuple(sorted(inputs.values(), key=lambda proxy: -proxy.auc)),
        together=together if adds else None,
    )


def _halves(groups: Ints, weights: Floats | None, subjects: Ints | None) -> list[_Half]:
    """Some of the rows, with more of the small groups', and each subject's all on one side."""
    counted = np.arange(len(groups))
    if weights is not None:
        counted = counted[weights > 1e-100 * weights.max(initial=0.0)]
    if not len(counted):
        return []
    chosen, mass = balanced_rows(groups[counted].astype(np.float64), _MOST_ROWS, by_class=True)
    rows = counted[chosen]
    mass = mass if weights is None else mass * weights[rows]
    _, owners = np.unique(rows if subjects is None else subjects[rows], return_inverse=True)
    is_first = own_random(2).permutation(owners.max() + 1)[owners] % 2 == 0
    if is_first.all():
        return []
    return [
        _Half(
            rows[side],
            groups[rows[side]],
            shares_of(mass[side], 0) * side.sum(),
            Sample.of(0, mass[side], owners[side]),
        )
        for side in (is_first, ~is_first)
    ]


def _units(half: _Half, group: int) -> float:
    """A group is told from the rest, so the scarcer of the two limits what is known."""
    inside = half.groups == group
    if inside.all() or not inside.any() or half.sample.groups is None:
        return 0.0
    return round(min(map(half.sample.effective_units, (inside, ~inside))), 6)


def _binned(cells: Floats, taught: Ints, is_code: bool) -> tuple[Ints, int]:
    """Each row's category, or its band of a number, and how many there are."""
    most = min(max(len(taught) // _ROWS_A_BIN, _FEWEST_BINS), _MOST_BINS)
    bins = Bins.fit(cells[taught], len(taught) if is_code else most, of_category=is_code)
    return bins.codes(cells), bins.size


def _counts(half: _Half, bins: Ints, count: int, size: int) -> Floats:
    cells = bins[half.rows] * size + half.groups
    return sums_by(cells, half.weights, count * size).reshape(count, size)


def _joint_scores(
    schema: Schema, values: Floats, chosen: list[int], learn: _Half, test: _Half, size: int
) -> Floats:
    """A ridge regression of the groups on these variables and their bins: (test row, group)."""
    rows, taught, features = np.r_[learn.rows, test.rows], len(learn.rows), []
    for at in chosen:
        cells, is_code = values[rows, at], schema.variables[at].is_code
        bins = Bins.fit(cells[:taught], _JOINT_BINS * (1 + is_code), of_category=is_code)
        features.append(np.eye(bins.size, dtype=np.float32)[bins.codes(cells)])
        if not is_code and (known := cells[~np.isnan(cells)]).size:
            # Two numbers may give a group away by their difference, which bins would blur.
            low, middle, high = np.quantile(known / 2, [0.005, 0.5, 0.995])
            line = (np.clip(cells / 2, low, high) - middle) / ((high - low) or 1.0)
            features.append(20 * np.nan_to_num(line)[:, None].astype(np.float32))
    inputs = np.hstack(features)
    inputs -= np.average(inputs[:taught], axis=0, weights=learn.weights).astype(np.float32)
    weighted = inputs[:taught].T * learn.weights  # (feature, row)
    gram = weighted @ inputs[:taught] + _JOINT_PENALTY * np.eye(inputs.shape[1])
    scores: Floats = inputs[taught:] @ np.linalg.solve(gram, weighted @ np.eye(size)[learn.groups])
    return scores
