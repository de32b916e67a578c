"""Scores for each segment of the rows, such as each country."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurotab.analysis.bins import Bins
from neurotab.base.arrays import Floats, Ints
from neurotab.base.privacy import LISTED_ROWS, Blur
from neurotab.metrics import Evaluation, evaluate
from neurotab.table import Table, Target, Variable, infer_columns

_MOST_CATEGORIES, _MOST_NUMBERS, _BANDS = 30, 12, 5


@dataclass(frozen=True, kw_only=True)
class Segment:
    """The rows that share a value, or a band of values, and their scores."""

    label: str
    evaluation: Evaluation


@dataclass(frozen=True, kw_only=True)
class Segments:
    """Categories stand largest first, and numbers and dates in rising order."""

    column: str
    segments: tuple[Segment, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        segments = [{"label": s.label, **s.evaluation.to_dict()} for s in self.segments]
        return {"column": self.column, "segments": segments}

    def for_report(self) -> "Segments":
        """Return the segments, without the labels of those too small for a report to list."""
        segments = (
            replace(s, label="(a rare value)") if s.evaluation.rows < LISTED_ROWS else s
            for s in self.segments
        )
        return replace(self, segments=tuple(segments))


def read_segment_column(table: Table, name: str) -> tuple[Variable, Floats]:
    """Read any column of `table`, used by the model or not, as one variable."""
    found, own = table.find(name), table.matches(name)
    others = [other for other in table.cells.columns if other not in own]
    typed = infer_columns(table, exclude=others, keep_all=True)
    if len(typed.schema.variables) > len(typed.schema.used):
        typed = infer_columns(table, exclude=others, keep_all=True, kinds={found: "category"})
    place = [variable.column.name for variable in typed.schema.variables].index(found)
    return typed.schema.variables[place], list(typed.values.T)[place]


def score_segments(
    target: Target,
    variable: Variable,
    cells: Floats,
    truth: Floats,
    predicted: Floats,
    *,
    cutoff: float,
    weights: Floats | None = None,
    groups: Ints | None = None,
) -> Segments:
    """Score each segment, as `evaluate` scores the whole. `cells` are `variable`'s values."""
    is_category = variable.is_code
    bins = Bins.fit(cells, _MOST_CATEGORIES if is_category else _MOST_NUMBERS, of_category=True)
    if not is_category and (bins.codes(cells) == len(bins.marks)).any():
        bins = Bins.fit(cells, _BANDS)
    codes = bins.codes(cells)
    sizes = np.bincount(codes, weights, bins.size)
    order = np.arange(bins.size)
    if is_category:
        order[:-2] = np.argsort(-sizes[:-2], kind="stable")
    segments, blur = [], None if bins.of_category else Blur(cells)
    for code in order[sizes[order] > 0]:
        rows = codes == code
        is_rest = is_category and code == len(bins.marks)
        ends = np.array([cells[rows].min(), cells[rows].max()])
        if blur and not np.isnan(ends).any():
            # A band begins and ends on single cells.
            ends = blur.rounded(ends) // 1 if variable.is_day else blur.rounded(ends)
        low, high = map(variable.show, ends.tolist())
        evaluation = evaluate(
            target,
            truth[rows],
            predicted[rows],
            weights=None if weights is None else weights[rows],
            groups=None if groups is None else groups[rows],
            cutoff=cutoff,
        )
        label = "(all others)" if is_rest else low if low == high else f"{low} to {high}"
        segments.append(Segment(label=label, evaluation=evaluation))
    return Segments(column=variable.column.name, segments=tuple(segments))
