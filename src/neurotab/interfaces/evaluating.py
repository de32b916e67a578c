"""Scoring a model on labelled rows, read a batch at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.interfaces.scoring import Surprises, check_bad_cells
from neurotab.metrics import Evaluation, evaluate
from neurotab.model.trained import TrainedModel
from neurotab.table import (
    BadCells,
    Table,
    parse_columns,
    parse_groups,
    parse_numbers,
    parse_target,
    parse_weights,
    read_table,
)
from neurotab.table.table import count


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """One batch's rows that have a target."""

    table: Table
    values: Floats  # (row, used column)
    truth: Floats
    weights: Floats | None


def needed_to_evaluate(trained: TrainedModel) -> list[str]:
    """The columns that a labelled table must have."""
    return [trained.target.name, *(column.name for column in trained.used_columns)]


def labelled_batches(
    trained: TrainedModel, batches: Iterable[Table], *, bad_cells: BadCells, surprises: Surprises
) -> Iterator[Labelled]:
    """Leave out the rows with no target, and read the rest. Weights apply as in training."""
    check_bad_cells(bad_cells)
    target, weight, kept, blank = trained.target, trained.provenance.weight, 0, 0
    for batch in batches:
        truth = parse_target(batch, target)
        known = ~np.isnan(truth)
        table = batch if known.all() else batch.take(known)
        kept, blank = kept + len(table), blank + len(batch) - len(table)
        parsed = parse_columns(table, trained.columns, bad_cells=bad_cells)
        surprises.skipped.extend(batch.notes)
        surprises.counts.update(parsed.counts)
        weights = _weights(table, weight) if weight and table.has(weight) else None
        yield Labelled(table=table, values=parsed.values, truth=truth[known], weights=weights)
    if not kept:
        raise TableError(
            f"{batch.name} has no row with a value for {target.name!r}, so there is nothing to "
            "check the model against. To score rows whose outcome is unknown, use predict."
        )
    if blank:
        surprises.skipped.append(f"Left out {count(blank, 'row')} whose {target.name!r} is blank.")
    if weight and weights is None:
        surprises.skipped.append(
            f"Every row counts the same, as {batch.name} lacks training's weights, {weight!r}."
        )


def _weights(table: Table, name: str) -> Floats:
    weights = parse_numbers(table, name, bad_cells=None)
    # One batch of a file may well weigh nothing.
    return weights if (weights >= 0).all() else parse_weights(table, name)


def evaluate_batches(
    trained: TrainedModel, batches: Iterable[Table], *, bad_cells: BadCells, surprises: Surprises
) -> Evaluation:
    """Score the rows that have a target, at the model's cut-off."""
    truths, predictions, weights, groups = [], [], [], []
    group = trained.provenance.group
    for rows in labelled_batches(trained, batches, bad_cells=bad_cells, surprises=surprises):
        truths.append(rows.truth)
        predictions.append(trained.predictor.predict(rows.values))
        if rows.weights is not None:
            weights.append(rows.weights)
        if group and rows.table.has(group):
            groups.append(rows.table.column(rows.table.find(group)))
    return evaluate(
        trained.target,
        np.concatenate(truths),
        np.concatenate(predictions),
        weights=np.concatenate(weights) if weights else None,
        groups=_group_codes(groups) if groups else None,
        cutoff=trained.cutoff,
        prior=trained.prior,
        source=rows.table.name,
    )


def _group_codes(parts: list[pl.Series]) -> Ints:
    return parse_groups(read_table(pl.DataFrame({"group": pl.concat(parts)})), "group")
