"""Keeping the rows of highest risk from a stream of batches."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats
from neurotab.table import Table


@dataclass(frozen=True, kw_only=True)
class Predicted:
    """Some rows, with their inputs and the model's outputs."""

    table: Table
    values: Floats  # (row, used column)
    predicted: Floats  # (row, class) or (row, 1)
    risks: Floats  # (row,) what `--top` ranks by; NaN where the row's `--value` is blank


def highest(batches: Iterable[Predicted], count: int) -> Predicted:
    """The `count` riskiest rows, highest first. Ties keep their order, and NaN comes last."""
    return reduce(
        lambda kept, batch: _best(_joined(kept, batch), count),
        (_best(batch, count) for batch in batches),
    )


def _best(rows: Predicted, count: int) -> Predicted:
    chosen = np.argsort(-rows.risks, kind="stable")[:count]
    return Predicted(
        table=rows.table.take(chosen),
        values=rows.values[chosen],
        predicted=rows.predicted[chosen],
        risks=rows.risks[chosen],
    )


def _joined(first: Predicted, second: Predicted) -> Predicted:
    return Predicted(
        table=replace(
            first.table,
            cells=pl.concat([first.table.cells, second.table.cells]),
            source_rows=np.concatenate([first.table.source_rows, second.table.source_rows]),
        ),
        values=np.concatenate([first.values, second.values]),
        predicted=np.concatenate([first.predicted, second.predicted]),
        risks=np.concatenate([first.risks, second.risks]),
    )
