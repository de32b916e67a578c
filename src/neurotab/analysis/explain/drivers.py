"""What drives the predictions overall: the loss that shuffling each column costs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from neurotab.analysis.explain.effects import COUNTED_ROWS, Effect, measure_effects
from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.base.sampling import balanced_rows, own_random, random_rows
from neurotab.features.rows import Rows
from neurotab.metrics.confidence import Sample, student_quantile
from neurotab.metrics.losses import robust_losses
from neurotab.predictor.predictor import HeldOut, Predictor
from neurotab.table import Schema, Target
from neurotab.table.kinds.text import Pushes, TextColumn

ASSOCIATION_NOTE = (
    "These are associations that the model found, not causes: "
    "changing a column need not change the outcome."
)

# Work is counted in multiplications, never timed, so that the result repeats.
_WORK_PER_CELL = 1_500  # copying and encoding one cell
_WORK_IN_TRAINING, _WORK_ON_A_FILE = 500_000_000, 40_000_000_000
# Training passes each row through the networks some hundreds of times.
_SCORINGS_PER_TRAINING_ROW = 2
_FEWEST_ROWS, _MOST_ROWS, _MOST_SHUFFLES = 200, 10_000, 8
# Of a table past _WIDE columns, only as many are measured as can each get _ROWS_IF_WIDE rows.
_WIDE, _FEWEST_COLUMNS, _ROWS_IF_WIDE, _ROWS_TO_SEARCH = 40, 16, 400, 24
_CELLS_AT_ONCE = 2_000_000
_TRIFLE = 0.005  # of the rises of all columns

Families: TypeAlias = Mapping[str, Sequence[str]]  # the names of the columns in each


@dataclass(frozen=True, kw_only=True)
class Importance:
    """How much the loss rises when one column is shuffled, with a 95% interval."""

    column: str
    value: float
    low: float
    high: float
    share: float  # of the rises of all columns
    is_clear: bool  # more than chance and more than a trifle


@dataclass(frozen=True, kw_only=True)
class Drivers:
    """Permutation importance (Breiman, 2001), and the effects of the leading columns."""

    importances: tuple[Importance, ...]  # largest first
    effects: tuple[Effect, ...]  # of the leading clear columns, in the same order
    metric: Literal["log_loss", "mae"]
    loss: float  # with nothing shuffled
    rows: int  # how many were measured
    source: str  # the rows from which those were drawn, as a phrase
    unmeasured: int = 0  # columns of a wide table that moved the prediction too little to follow up
    words: tuple[Pushes, ...] = ()  # of the columns of text, the most important first
    # Of inputs that come from one source and stand in for each other, shuffled as one.
    families: tuple[Importance, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self) | {"note": ASSOCIATION_NOTE, "effects_note": self.effects_note}

    @property
    def effects_note(self) -> str:
        """How to read the effects."""
        if all(effect.observed for effect in self.effects):
            return (
                "An effect shows how the prediction moves with that column alone, among rows that "
                "could have each value. It is centred on the average prediction, so read its "
                "rises and falls. Observed is what really happened in the rows at or near that "
                "value, where the other columns differ too."
            )
        return (
            "An effect is the average prediction if every row had the same value. Where columns "
            "go together, that counts rows that cannot exist, and may mislead. For local effects "
            "and observed outcomes, give explain a table, or train again."
        )

    def is_valid(self, target: Target) -> bool:
        """Say whether loaded drivers can be drawn."""
        are_ordered = all(0 < i.low <= i.value <= i.high for i in self.importances if i.is_clear)
        return are_ordered and all(effect.is_valid(target) for effect in self.effects)


def measure_drivers(
    schema: Schema,
    target: Target,
    predictor: Predictor,
    values: Floats,
    truth: Floats,
    *,
    weights: Floats | None = None,
    groups: Ints | None = None,
    source: str = "the given rows",
    families: Families | None = None,
) -> Drivers:
    """Measure on labelled rows. A large table is sampled, so the time is bounded."""
    weights = np.ones(len(truth)) if weights is None else weights
    counted = np.flatnonzero((weights > 0) & ~np.isnan(truth))
    if len(counted) < 2:
        raise TableError("Finding the drivers needs at least 2 rows that have a target.")
    rows = Rows(values, truth, weights, np.zeros(len(truth), np.intp))
    rows = rows if len(counted) == len(rows) else rows.take(counted)
    groups = counted if groups is None else groups[counted]
    scorings = _scorings(_WORK_ON_A_FILE, predictor, values)
    chosen = random_rows(len(rows), min(COUNTED_ROWS, max(_FEWEST_ROWS, scorings // 4)))
    some = HeldOut(
        rows=rows.take(chosen),
        groups=groups[chosen],
        predicted=predictor.predict(rows.values[chosen]),
        predictors={0: predictor},
        source=source,
    )
    return _measure(schema, target, some, rows, groups, scorings, families or {})


def drivers_in_training(
    schema: Schema,
    target: Target,
    held_out: HeldOut,
    trained_rows: int,
    families: Families | None = None,
) -> Drivers | None:
    """Measure on held-out rows, with work that is small beside training's."""
    if len(held_out.rows) < 2:
        return None
    predictors, rows = held_out.predictors, held_out.rows
    scorings = _scorings(_WORK_IN_TRAINING, next(iter(predictors.values())), rows.values)
    scorings += _SCORINGS_PER_TRAINING_ROW * min(trained_rows, 50_000)
    return _measure(schema, target, held_out, rows, held_out.groups, scorings, families or {})


def _scorings(work: int, predictor: Predictor, values: Floats) -> int:
    return work // (predictor.cost + _WORK_PER_CELL * int(values.shape[1]))


@dataclass(frozen=True)
class _Shuffler:
    """Scores rows with some columns taken from other rows, each by its own fold's predictor."""

    schema: Schema
    predictors: Mapping[int, Predictor]
    rows: Rows
    donors: Floats  # (row, variable)

    def predict(self, blocks: Sequence[Ints]) -> Floats:
        """(block, row, output), where each block lists the columns to replace."""
        if len(self.schema.variables) > len(self.schema.used):
            blocks = [np.flatnonzero(np.isin(self.schema.owners, block)) for block in blocks]
        step = max(1, _CELLS_AT_ONCE // self.donors.size)
        starts = range(0, len(blocks), step)
        return np.concatenate([self._predict(blocks[start : start + step]) for start in starts])

    def _predict(self, blocks: Sequence[Ints]) -> Floats:
        parts, places = [], []
        for fold in np.unique(self.rows.folds).tolist():
            own = np.flatnonzero(self.rows.folds == fold)
            changed = np.tile(self.rows.values[own], (len(blocks), 1, 1))
            for copy, block in zip(changed, blocks, strict=True):
                copy[:, block] = self.donors[own[:, None], block]
            predicted = self.predictors[fold].predict(changed.reshape(-1, changed.shape[2]))
            parts.append(predicted.reshape(len(blocks), len(own), -1))
            places.append(own)
        return np.concatenate(parts, axis=1)[:, np.concatenate(places).argsort()]


def _measure(
    schema: Schema,
    target: Target,
    held_out: HeldOut,
    rows: Rows,
    groups: Ints,
    scorings: int,
    families: Families,
) -> Drivers:
    """Rank the columns on `rows`. `held_out` gives the effects, and may be only some of them."""
    columns = schema.used
    followed = len(columns)
    if followed > _WIDE:
        followed = min(followed, max(_FEWEST_COLUMNS, scorings // _ROWS_IF_WIDE))
    count = min(_MOST_ROWS, max(_FEWEST_ROWS, scorings // followed))
    chosen, stands_for = balanced_rows(rows.truth, count, by_class=bool(target.classes))
    shuffles = min(_MOST_SHUFFLES, max(1, count // len(chosen)))
    chosen, stands_for = np.tile(chosen, shuffles), np.tile(stands_for, shuffles)
    rng = own_random(1)
    donors = rng.choice(len(rows), len(chosen), p=rows.weights / rows.weights.sum())
    tested = replace(rows.take(chosen), weights=rows.weights[chosen] * stands_for)
    shuffler = _Shuffler(schema, held_out.predictors, tested, rows.values[donors])

    places = _most_moving(shuffler, followed)
    members = {name: np.flatnonzero(np.isin(schema.names, own)) for name, own in families.items()}
    members = {name: own for name, own in members.items() if own.size}
    predicted = shuffler.predict([places[:0], *places[:, None], *members.values()])
    plain, *shuffled = (robust_losses(target.task, tested.truth, each) for each in predicted)
    sample = Sample.of(len(tested), tested.weights, groups[chosen])
    rises = np.array([_interval(sample, losses - plain) for losses in shuffled])

    rises, together = np.split(rises, [len(places)])
    ranked = np.argsort(-rises[:, 0], kind="stable")
    importances = _ranking([columns[place].name for place in places], rises)
    clear = [int(place) for place, i in zip(places[ranked], importances, strict=True) if i.is_clear]
    ordered = [columns[place] for place in places[ranked]]
    return Drivers(
        importances=importances,
        effects=measure_effects(schema, target, held_out, clear, scorings=scorings // 4),
        metric="log_loss" if target.classes else "mae",
        loss=sample.mean(plain).value,
        rows=len(chosen) // shuffles,
        source=held_out.source,
        unmeasured=len(columns) - len(places),
        words=tuple(each for c in ordered if isinstance(c, TextColumn) for each in c.words),
        families=_ranking(list(members), together),
    )


def _ranking(names: Sequence[str], rises: Floats) -> tuple[Importance, ...]:
    """`rises` is (name, 3): each one's value, and the ends of its interval."""
    total = float(np.maximum(rises[:, 0], 0).sum()) or 1.0
    importances = (
        Importance(
            column=name,
            value=value,
            low=low,
            high=high,
            share=max(value, 0.0) / total,
            is_clear=low > 0 and value > _TRIFLE * total,
        )
        for name, (value, low, high) in zip(names, rises.tolist(), strict=True)
    )
    return tuple(sorted(importances, key=lambda each: -each.value))


def _most_moving(shuffler: _Shuffler, wanted: int) -> Ints:
    """The columns that move the prediction most, found by splitting the blocks that move it.

    This needs no targets, so it takes few rows, and its work grows with the log of the width.
    """
    columns = len(shuffler.schema.used)
    if columns <= wanted:
        return np.arange(columns)
    few = slice(_ROWS_TO_SEARCH)
    shuffler = replace(shuffler, rows=shuffler.rows.take(few), donors=shuffler.donors[few])
    blocks = np.array_split(np.arange(columns), min(columns, 5 * wanted))
    while True:
        predicted = shuffler.predict([blocks[0][:0], *blocks])
        moves = np.abs(predicted[1:] - predicted[0]).sum(axis=(1, 2))
        blocks = [blocks[place] for place in np.argsort(-moves, kind="stable")[:wanted]]
        if all(len(block) == 1 for block in blocks):
            return np.sort(np.concatenate(blocks))
        blocks = [part for block in blocks for part in np.array_split(block, min(len(block), 4))]


def _interval(sample: Sample, rises: Floats) -> tuple[float, float, float]:
    estimate = sample.mean(rises)
    errors = sample.by_unit(estimate.influence)
    margin = student_quantile(len(errors) - 1) * math.hypot(*errors.tolist())
    return estimate.value, estimate.value - margin, estimate.value + margin
