"""Scores for each segment of the rows, such as each country."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.metrics import Evaluation, evaluate
from neurotab.model.bins import Bins
from neurotab.model.trained import TrainedModel
from neurotab.table import Column, Table, infer_columns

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


def read_segment_column(table: Table, name: str) -> tuple[Column, Floats]:
    """Read any column of `table`, used by the model or not, for `score_segments`."""
    found = table.find(name)
    own = table.matches(name)
    others = [other for other in table.cells.columns if other not in own]
    typed = infer_columns(table, exclude=others, keep_all=True)
    place = [column.name for column in typed.columns].index(found)
    return typed.columns[place], list(typed.values.T)[place]


def score_segments(
    model: TrainedModel,
    column: Column,
    cells: Floats,
    truth: Floats,
    predicted: Floats,
    *,
    weights: Floats | None = None,
    groups: Ints | None = None,
) -> Segments:
    """Score each segment at the model's cut-off. `cells` are `column`'s, in numeric form."""
    is_category = column.kind == "category"
    bins = Bins.fit(cells, _MOST_CATEGORIES if is_category else _MOST_NUMBERS, of_category=True)
    if not is_category and (bins.codes(cells) == len(bins.marks)).any():
        bins = Bins.fit(cells, _BANDS)
    codes = bins.codes(cells)
    sizes = np.bincount(codes, weights, bins.size)
    order = np.arange(bins.size)
    if is_category:
        order[:-2] = np.argsort(-sizes[:-2], kind="stable")
    segments = []
    for code in order[sizes[order] > 0]:
        rows = codes == code
        is_rest = is_category and code == len(bins.marks)
        low, high = (column.show(end(cells[rows])) for end in (np.min, np.max))
        evaluation = evaluate(
            model.target,
            truth[rows],
            predicted[rows],
            weights=None if weights is None else weights[rows],
            groups=None if groups is None else groups[rows],
            cutoff=model.cutoff,
            prior=model.prior,
        )
        label = "(all others)" if is_rest else low if low == high else f"{low} to {high}"
        segments.append(Segment(label=label, evaluation=evaluation))
    return Segments(column=column.name, segments=tuple(segments))
