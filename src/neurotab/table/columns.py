"""What training decided about each column and about the target. Both are saved in the model."""

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from neurotab.table.dates import Order, show_days, written_days
from neurotab.table.numbers import Mark, numbers_in_either_notation
from neurotab.table.spelling import Levels

Kind = Literal["number", "category", "date", "unused"]
Task = Literal["binary", "multiclass", "regression"]
BadCells = Literal["stop", "missing"]
Label = bool | int | float | str


@dataclass(frozen=True, kw_only=True)
class Style:
    """How the training file wrote a column. It breaks a tie in a later file."""

    separator: str | None = None
    decimal: Mark | None = None
    order: Order | None = None


@dataclass(frozen=True, kw_only=True)
class Column:
    """The meaning of one input column."""

    name: str
    kind: Kind
    reason: str | None = None
    levels: tuple[str, ...] = ()
    identifies_rows: bool = False  # an identifier that repeats, such as a customer seen monthly
    missing: tuple[str, ...] = ()  # the user's own markers for a gap
    has_gaps: bool = False
    is_flag: bool = False  # only 0 and 1, so `true` and `no` can be read too
    is_percent: bool = False  # written like 12%, and held as 0.12
    has_percents: bool = False  # in any cell at all
    magnitude: float = 0.0  # a power of two above every value, to tell 12 from 12%
    style: Style = Style()

    @cached_property
    def lookup(self) -> Levels:
        """The index of any spelling of a category."""
        return Levels(self.levels, self.missing)

    @cached_property
    def enum(self) -> pl.Enum:
        """The trained spellings, as a type that Polars can cast to."""
        return pl.Enum(self.levels)

    @cached_property
    def gap_values(self) -> frozenset[float]:
        """The numbers or days that the `missing` markers spell."""
        if not self.missing or self.kind == "category":
            return frozenset()
        return marked_values(self.missing, self.kind, self.style.order)

    @property
    def largest_bare(self) -> float:
        """The largest number that needs no % sign. Beyond it, 12 probably stands for 12%."""
        return max(1, 2 * self.magnitude) if self.is_percent else sys.float_info.max

    def cell(self, value: float) -> float | str | None:
        """Return a JSON value that parses back to `value`."""
        if math.isnan(value):
            return None
        if self.kind == "category":
            return self.levels[int(value)] if value >= 0 else "(new category)"
        if self.kind == "date":
            return show_days(value)
        return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)

    def show(self, value: float) -> str:
        """Return `value` in the user's terms, rounded for reading."""
        cell = self.cell(value)
        if cell is None or isinstance(cell, str):
            return cell or "blank"
        return f"{_show_number(cell * 100)}%" if self.is_percent else _show_number(cell)


def marked_values(
    missing: Sequence[str], kind: Kind, order: Order | None = None
) -> frozenset[float]:
    """Return the days, or else the numbers, among some markers for a gap."""
    markers = pl.Series(missing, dtype=pl.String)
    if kind == "date":
        values = written_days(markers, order or "day")
    else:
        values = numbers_in_either_notation(markers).to_numpy()
    return frozenset(value for value in values.tolist() if not math.isnan(value))


def _show_number(value: float) -> str:
    if not 1000 <= abs(value) < 1e15:
        return f"{value:.6g}"
    # Years read badly with a comma.
    text = f"{value:,.2f}" if abs(value) >= 10_000 else f"{value:.2f}"
    return text.removesuffix(".00")


@dataclass(frozen=True, kw_only=True)
class Target:
    """The column to predict, and the task that it sets."""

    name: str
    task: Task
    classes: tuple[str, ...] = ()
    positive: str | None = None
    reason: str = ""
    stored_as: Literal["text", "bool", "float"] = "text"
    missing: tuple[str, ...] = ()
    style: Style = Style()

    @property
    def positive_index(self) -> int | None:
        """The place of the positive class in `classes`, if there is one."""
        return None if self.positive is None else self.classes.index(self.positive)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """The classes as Python values, of the type that the training table had."""
        if self.stored_as == "bool":
            return tuple(name == "True" for name in self.classes)
        if self.stored_as == "float":
            return tuple(float(name) for name in self.classes)
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in self.classes):
            return tuple(int(name) for name in self.classes)
        return self.classes
