"""The one path from new rows to scores, which every interface takes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from neurotab.base.errors import OptionError
from neurotab.metrics import decide
from neurotab.model.trained import TrainedModel
from neurotab.table import (
    BadCells,
    Counts,
    RecordParser,
    Table,
    count_notes,
    join_scores,
    parse_columns,
)
from neurotab.table.frames import INPUT_SUFFIX


@dataclass
class Surprises:
    """Collects what was odd about the rows, over any number of calls or batches."""

    counts: Counts = field(default_factory=Counter)
    skipped: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        """One sentence for each."""
        return [*self.skipped, *count_notes(self.counts)]


class Scorer:
    """Scores rows with one model. Build it once and keep it; any thread may call it."""

    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained
        self.needed = [column.name for column in trained.used_columns]
        self._parser = RecordParser(trained.columns)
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
    ) -> list[dict[str, Any]]:
        """Each record's score fields. This is the fast path for a few rows: it needs no frame."""
        if bad_cells != "stop":
            check_bad_cells(bad_cells)
        parsed = self._parser.parse(records, bad_cells=bad_cells)
        if parsed.counts and surprises is not None:
            surprises.counts.update(parsed.counts)
        predicted = self.trained.predictor.predict(parsed.values).tolist()
        names, labels, positive = self._names, self._labels, self._positive
        # `metrics.decide` in plain Python, which for one row is ten times faster than NumPy.
        if not labels:
            rows = predicted
        elif positive is None:
            rows = [(labels[row.index(max(row))], *row) for row in predicted]
        else:
            cutoff, either = self.trained.cutoff, (labels[1 - positive], labels[positive])
            rows = [(either[row[positive] >= cutoff], *row) for row in predicted]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def table(
        self,
        table: Table,
        *,
        bad_cells: BadCells = "stop",
        explain: int = 0,
        interval: float | None = None,
        surprises: Surprises | None = None,
    ) -> pl.DataFrame:
        """The score columns for a table, or for one batch of it."""
        check_bad_cells(bad_cells)
        parsed = parse_columns(table, self.trained.columns, bad_cells=bad_cells)
        if surprises is not None:
            surprises.skipped.extend(table.notes)
            surprises.counts.update(parsed.counts)
        predicted = self.trained.predictor.predict(parsed.values)
        columns = [pl.Series(column) for column in predicted.T]
        if self._labels:
            decided = decide(self.trained.target, predicted, self.trained.cutoff)
            columns.insert(0, pl.Series(self._labels).gather(decided))
        return pl.DataFrame(dict(zip(self._names, columns, strict=True)))

    def batches(
        self,
        batches: Iterable[Table],
        *,
        scores_only: bool = False,
        bad_cells: BadCells = "stop",
        explain: int = 0,
        interval: float | None = None,
        surprises: Surprises | None = None,
    ) -> Iterator[pl.DataFrame]:
        """Each batch's cells, followed by its scores."""
        for batch in batches:
            scores = self.table(
                batch, bad_cells=bad_cells, explain=explain, interval=interval, surprises=surprises
            )
            yield scores if scores_only else join_scores(batch, scores)


def check_bad_cells(bad_cells: object) -> None:
    """Refuse a misspelt choice, even where no cell is bad."""
    if bad_cells not in ("stop", "missing"):
        raise OptionError(f"--bad-cells is 'stop' or 'missing', not {bad_cells!r}.")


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
