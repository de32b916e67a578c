"""The one path from new rows to scores, which every interface takes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from neurotab.analysis.bounds import Bounds
from neurotab.analysis.kept import require_kept
from neurotab.analysis.ranges import check_level, predict_ranges
from neurotab.analysis.reasons import explain_rows
from neurotab.base.arrays import Bools, Floats
from neurotab.base.errors import OptionError
from neurotab.base.progress import Progress, silent
from neurotab.interfaces.cluster import Cluster, one_by_one
from neurotab.interfaces.ranking import Predicted, highest
from neurotab.metrics import decide
from neurotab.model.trained import TrainedModel
from neurotab.table import (
    BadCells,
    Counts,
    Parsed,
    RecordParser,
    Surprise,
    Table,
    check_bad_cells,
    count_notes,
    join_scores,
    parse_columns,
    parse_numbers,
)
from neurotab.table.frames import INPUT_SUFFIX


@dataclass
class Surprises:
    """Collects what was odd about the rows, over any number of calls or batches."""

    counts: Counts = field(default_factory=Counter)
    skipped: list[str] = field(default_factory=list)
    examples: dict[tuple[Surprise, str], object] = field(default_factory=dict)  # the first cells

    @property
    def notes(self) -> list[str]:
        """One sentence for each."""
        return [*self.skipped, *count_notes(self.counts, self.examples)]


class Scorer:
    """Scores rows with one model. Build it once and keep it; any thread may call it.

    `Model.predict` documents the options. `progress` is called while reasons are worked out.
    """

    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained
        self.needed = [column.name for column in trained.used_columns]
        self._parser, self._bounds = RecordParser(trained.columns), Bounds(trained)
        self._labels = trained.target.labels
        self._positive = trained.target.positive_index
        self._names = ("prediction", *(f"probability_{name}" for name in trained.target.classes))

    def records(
        self,
        records: Sequence[Mapping[str, Any]],
        *,
        bad_cells: BadCells = "stop",
        explain: int = 0,
        interval: float | None = None,
        surprises: Surprises | None = None,
        progress: Progress = silent,
    ) -> list[dict[str, Any]]:
        """Each record's score fields. This is the fast path for a few rows: it needs no frame."""
        if explain != 0 or interval is not None:
            self.check(explain=explain, interval=interval)
        parsed = self.parse(records, bad_cells=bad_cells)
        if parsed.counts and surprises is not None:
            surprises.counts.update(parsed.counts)
        predicted = self.trained.predictor.predict(parsed.values)
        scores = self.fields(predicted)
        if explain or interval is not None:
            extras = _extras(self.trained, parsed.values, predicted, explain, interval, progress)
            for name, cells in extras.items():
                for row, cell in zip(scores, cells.tolist(), strict=True):
                    row[name] = cell
        return scores

    def parse(
        self, records: Sequence[Mapping[str, Any]], *, bad_cells: BadCells = "stop"
    ) -> Parsed:
        """Read records as the model's inputs, and count what was odd about them."""
        parsed = self._parser.parse(records, bad_cells=bad_cells)
        _count_far(parsed.counts, self.needed, self._bounds.outside(parsed.values))
        return parsed

    def fields(self, predicted: Floats) -> list[dict[str, Any]]:
        """Each row's prediction and probabilities, by name."""
        labels, positive, rows = self._labels, self._positive, predicted.tolist()
        # `metrics.decide` in plain Python, which for one row is faster than NumPy.
        if positive is not None:
            cutoff, either = self.trained.cutoff, (labels[1 - positive], labels[positive])
            rows = [(either[row[positive] >= cutoff], *row) for row in rows]
        elif labels:
            rows = [(labels[row.index(max(row))], *row) for row in rows]
        return [dict(zip(self._names, row, strict=True)) for row in rows]

    def tables(
        self,
        batches: Iterable[Table],
        *,
        bad_cells: BadCells = "stop",
        explain: int = 0,
        interval: float | None = None,
        top: int | None = None,
        value: str | None = None,
        surprises: Surprises | None = None,
        cluster: Cluster | None = None,
        progress: Progress = silent,
    ) -> Iterator[tuple[Table, pl.DataFrame]]:
        """Each batch with its score columns; or with `top`, one table of the highest rows."""
        self.check(bad_cells=bad_cells, explain=explain, interval=interval, top=top, value=value)
        trained, spread = self.trained, cluster.in_order if cluster else one_by_one
        read = (
            (batch, read_values(trained, batch, bad_cells, surprises or Surprises()))
            for batch in batches
        )
        found: Iterable[Predicted] = (
            self._with_risks(table, values, predicted, value, bad_cells)
            for (table, values), predicted in spread(
                ((table, values), partial(trained.predictor.predict, values))
                for table, values in read
            )
        )
        # Reasons are slow, so they wait until the rows are chosen.
        calls = (
            (
                rows,
                partial(_extras, trained, rows.values, rows.predicted, explain, interval, progress),
            )
            for rows in (found if top is None else [highest(found, top)])
        )
        for rows, extras in spread(calls) if explain else one_by_one(calls):
            columns = [pl.Series(column) for column in rows.predicted.T]
            if self._labels:
                decided = decide(self.trained.target, rows.predicted, self.trained.cutoff)
                columns.insert(0, pl.Series(self._labels).gather(decided))
            scores = dict(zip(self._names, columns, strict=True))
            for name, cells in extras.items():
                is_text = cells.dtype == object
                scores[name] = (
                    pl.Series(cells.tolist(), dtype=pl.String) if is_text else pl.Series(cells)
                )
            if value is not None:
                scores["value_at_risk"] = pl.Series(rows.risks, nan_to_null=True)
            yield rows.table, pl.DataFrame(scores)

    def batches(
        self, batches: Iterable[Table], *, scores_only: bool = False, **options: Any
    ) -> Iterator[pl.DataFrame]:
        """Each batch's cells followed by its scores, with the options of `tables`."""
        for table, scores in self.tables(batches, **options):
            yield scores if scores_only else join_scores(table, scores)

    def check(
        self,
        *,
        bad_cells: BadCells = "stop",
        explain: int = 0,
        interval: float | None = None,
        top: int | None = None,
        value: str | None = None,
    ) -> None:
        """Refuse an option that is impossible, or that does not suit this model."""
        check_bad_cells(bad_cells)
        if explain != 0:
            _check_count("--explain", explain, "reasons, such as 3")
            require_kept(self.trained.background, "explaining rows")
        if interval is not None:
            if not isinstance(interval, Real):
                raise OptionError(f"--interval cannot be {interval!r}. Give a share, such as 0.9.")
            check_level(self.trained, interval)
        if top is not None:
            _check_count("--top", top, "rows, such as 500")
            if self.trained.target.task == "multiclass":
                raise OptionError(
                    "--top ranks by the chance of the positive class, or by a predicted number, "
                    "and this model has many classes. Sort its output by a probability_ column."
                )
        if value is not None and self._positive is None:
            raise OptionError(
                "--value multiplies a column by the chance of the positive class, "
                "so it needs a model of two classes."
            )

    def _with_risks(
        self,
        table: Table,
        values: Floats,
        predicted: Floats,
        value: str | None,
        bad_cells: BadCells,
    ) -> Predicted:
        risks = predicted[:, self._positive or 0]
        if value is not None:
            risks = risks * self._amounts(table, values, value, bad_cells)
        return Predicted(table=table, values=values, predicted=predicted, risks=risks)

    def _amounts(self, table: Table, values: Floats, name: str, bad_cells: BadCells) -> Floats:
        """A column that the model uses is read as training read it, gaps and notation included."""
        found = table.find(name)
        for place, column in enumerate(self.trained.used_columns):
            if table.find(column.name) != found:
                continue
            if column.kind == "number":
                return values[:, place]
            if column.levels and not any(map(str.isdigit, "".join(column.levels))):
                raise OptionError(
                    f"--value takes a column of amounts, such as each customer's spending, and "
                    f"{found!r} holds categories."
                )
        return parse_numbers(table, found, bad_cells=bad_cells)


def _extras(
    trained: TrainedModel,
    values: Floats,
    predicted: Floats,
    explain: int,
    interval: float | None,
    progress: Progress,
) -> dict[str, Any]:
    """The range and the reasons, each as an array over the rows."""
    extras: dict[str, Any] = {}
    if interval is not None:
        ranges = predict_ranges(trained, values, predicted, interval)
        extras = {"lower": ranges.lower, "upper": ranges.upper}
    if count := min(explain, len(trained.used_columns)):
        reasons = explain_rows(trained, values, progress).reasons(count) if len(values) else []
        by_rank = np.array(reasons, dtype=object).reshape(len(values), count).T
        extras |= {f"reason_{rank}": cells for rank, cells in enumerate(by_rank, 1)}
    return extras


def read_values(
    trained: TrainedModel, table: Table, bad_cells: BadCells, surprises: Surprises
) -> Floats:
    """Read a table's cells as the model's inputs, and note what was odd about them."""
    parsed = parse_columns(table, trained.columns, bad_cells=bad_cells)
    surprises.skipped.extend(table.notes)
    names = [column.name for column in trained.used_columns]
    is_far = Bounds(trained).outside(parsed.values)
    _count_far(parsed.counts, names, is_far)
    surprises.counts.update(parsed.counts)
    places = {name: place for place, name in enumerate(names)}
    for surprise, name in parsed.counts.keys() - surprises.examples.keys():
        if surprise in ("new category", "far value"):
            place = places[name]
            odd = is_far[:, place] if surprise == "far value" else parsed.values[:, place] < 0
            surprises.examples[surprise, name] = table.column(table.find(name))[int(odd.argmax())]
    return parsed.values


def _count_far(counts: Counts, names: Sequence[str], is_far: Bools) -> None:
    if np.count_nonzero(is_far):
        for name, cells in zip(names, is_far.sum(axis=0).tolist(), strict=True):
            if cells:
                counts["far value", name] = cells


def _check_count(option: str, count: object, what: str) -> None:
    if not isinstance(count, Integral) or int(count) < 1:
        raise OptionError(f"{option} cannot be {count!r}. Give a number of {what}.")


def join_record(record: Mapping[str, Any], scores: dict[str, Any]) -> dict[str, Any]:
    """A record's cells, then its scores. As in a table, an input `prediction` gains `_input`."""
    joined = {**record, **scores}
    if len(joined) == len(record) + len(scores):
        return joined
    inputs: dict[str, Any] = {}
    for name, cell in record.items():
        if name in scores:
            while name in joined or name in inputs:
                name += INPUT_SUFFIX
        inputs[name] = cell
    return inputs | scores
