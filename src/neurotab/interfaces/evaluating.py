"""Measuring a model against a table, read a batch at a time: scores, drivers and drift."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from neurotab import analysis
from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.interfaces.scoring import Surprises, read_values
from neurotab.metrics import evaluate
from neurotab.model.trained import TrainedModel
from neurotab.report.assessment import Assessment
from neurotab.table import (
    BadCells,
    Table,
    parse_groups,
    parse_numbers,
    parse_target,
    parse_weights,
)
from neurotab.table.table import count


def needed_to_evaluate(trained: TrainedModel) -> list[str]:
    """The columns that a labelled table must have."""
    return [trained.target.name, *(column.name for column in trained.used_columns)]


@dataclass
class _Labelled:
    """Reads the rows that have a target. It keeps all that is needed of them but their inputs."""

    trained: TrainedModel
    bad_cells: BadCells
    surprises: Surprises
    by: str | None = None
    _truths: list[Floats] = field(default_factory=list)
    _weights: list[Floats] = field(default_factory=list)
    _tables: list[Table] = field(default_factory=list)  # only the columns of the group and `by`

    def read(self, batches: Iterable[Table]) -> Iterator[tuple[Floats, Floats]]:
        """Yield each batch's values and truth."""
        target, provenance, blank = self.trained.target, self.trained.provenance, 0
        weight, group = provenance.weight, provenance.group
        for batch in batches:
            truth = parse_target(batch, target)
            known = ~np.isnan(truth)
            table = batch if known.all() else batch.take(known)
            blank += len(batch) - len(table)
            self._truths.append(truth[known])
            if weight and table.has(weight):
                self._weights.append(_weights(table, weight))
            self._tables.append(_only(table, self.by, group if table.has(group or "") else None))
            yield read_values(self.trained, table, self.bad_cells, self.surprises), truth[known]
        if not any(map(len, self._truths)):
            raise TableError(
                f"{self.name} has no row with a value for {target.name!r}, so there is nothing to "
                "check the model against. To score rows whose outcome is unknown, use predict."
            )
        notes = self.surprises.skipped
        if blank:
            notes.append(f"Left out {count(blank, 'row')} whose {target.name!r} is blank.")
        if weight and not self._weights:
            notes.append(
                f"Every row counts the same, as {self.name} lacks training's weights, {weight!r}."
            )

    @property
    def name(self) -> str:
        return self._tables[0].name

    def truth(self) -> Floats:
        return np.concatenate(self._truths)

    def weights(self) -> Floats | None:
        return np.concatenate(self._weights) if self._weights else None

    def table(self) -> Table:
        cells = pl.concat([table.cells for table in self._tables])
        return replace(self._tables[0], cells=cells, source_rows=range(cells.height))

    def groups(self) -> Ints | None:
        group = self.trained.provenance.group
        return parse_groups(self.table(), group) if group and self._tables[0].has(group) else None


def _weights(table: Table, name: str) -> Floats:
    weights = parse_numbers(table, name, bad_cells=None)
    # `parse_weights` words the error, but would also refuse one batch that weighs nothing.
    return weights if (weights >= 0).all() else parse_weights(table, name)


def _only(table: Table, *names: str | None) -> Table:
    found = tuple(dict.fromkeys(table.find(name) for name in names if name is not None))
    cells = pl.DataFrame([table.column(name).alias(name) for name in found])
    return replace(table, cells=cells, headers=found, source_rows=range(cells.height))


def evaluate_batches(
    trained: TrainedModel,
    batches: Iterable[Table],
    *,
    by: str | None = None,
    bad_cells: BadCells,
    surprises: Surprises,
) -> Assessment:
    """Score the rows that have a target, at the model's cut-off."""
    rows, seen = (
        _Labelled(trained, bad_cells, surprises, by),
        analysis.OverlapCounter(trained.sketch),
    )
    parts = []
    for values, truth in rows.read(batches):
        seen.add(values, truth)
        parts.append(trained.predictor.predict(values))
    predicted, truth = np.concatenate(parts), rows.truth()
    del parts
    weights, groups, segments = rows.weights(), rows.groups(), None
    evaluation = evaluate(
        trained.target,
        truth,
        predicted,
        weights=weights,
        groups=groups,
        cutoff=trained.cutoff,
        prior=trained.prior,
        source=rows.name,
    )
    if by is not None:
        column, cells = analysis.read_segment_column(rows.table(), by)
        segments = analysis.score_segments(
            trained, column, cells, truth, predicted, weights=weights, groups=groups
        )
    return Assessment(**vars(evaluation), overlap=seen.result(), segments=segments)


def explain_batches(
    trained: TrainedModel, batches: Iterable[Table], *, bad_cells: BadCells, surprises: Surprises
) -> analysis.Drivers:
    """Measure what drives the predictions, on the rows that have a target."""
    rows, seen = _Labelled(trained, bad_cells, surprises), analysis.OverlapCounter(trained.sketch)
    values, truth = np.concatenate([values for values, _ in rows.read(batches)]), rows.truth()
    seen.add(values, truth)
    if seen.result():
        surprises.skipped.append(
            "The model trained on some of these rows, so a column that it only memorised may "
            "seem to matter. Without a table, explain shows what was measured on held-out rows."
        )
    return analysis.measure_drivers(
        trained, values, truth, weights=rows.weights(), groups=rows.groups(), source=rows.name
    )


def drift_batches(
    trained: TrainedModel, batches: Iterable[Table], *, bad_cells: BadCells, surprises: Surprises
) -> analysis.Drift:
    """Compare the rows with the training rows."""
    counter = analysis.DriftCounter(trained)
    for batch in batches:
        counter.add(read_values(trained, batch, bad_cells, surprises), batch)
    return counter.result()
