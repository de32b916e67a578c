"""A kind of column that gives two numbers, which no shipped kind does yet."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import polars as pl

from neurotab.table.kinds.column import (
    Cells,
    Column,
    Fitted,
    Guess,
    Reading,
    Variable,
    stop_at_bad_cell,
)
from neurotab.table.table import as_text

_PAIR = r"^(-?[\d.]+) x (-?[\d.]+)$"


@dataclass(frozen=True, kw_only=True)
class PairColumn(Column):
    title: ClassVar[str] = "Sizes"
    example: ClassVar[str] = "3 x 4"

    kind: Literal["pair"] = "pair"

    @classmethod
    def guess(cls, cells):
        is_text = cells.series.dtype == pl.String and len(cells.sample)
        return Guess(cls) if is_text and cells.sample.str.contains(_PAIR).all() else None

    @classmethod
    def fit(cls, cells, guess, *, keep):
        column = cls(name=cells.name, reason=guess.reason, has_gaps=cells.series.has_nulls())
        return Fitted(column, column.read(cells.table, cells.name, "missing").values)

    @cached_property
    def variables(self):
        return Variable(self, "amount", label="width"), Variable(self, "amount", label="height")

    def read(self, table, name, bad_cells):
        text = as_text(table.column(name))
        sides = text.str.extract_groups(_PAIR).struct.unnest().cast(pl.Float64)
        bad_rows = (~text.str.contains(_PAIR)).arg_true().to_numpy()
        reading = Reading(values=sides.to_numpy(), bad_rows=bad_rows)
        stop_at_bad_cell(Cells(table, name), reading, self.kind, self.example, bad_cells)
        return reading

    def cell(self, *values):
        return None if math.isnan(values[0]) else "{:g} x {:g}".format(*values)


KIND = PairColumn
