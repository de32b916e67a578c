"""The columns of a scored table that say whose each row is, such as an id and a name."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from neurotab.events.derivation import AS_OF
from neurotab.model.trained import TrainedModel
from neurotab.table import Column, Records, Table, UnusedColumn
from neurotab.table.kinds.number import NumberColumn
from neurotab.table.kinds.text import TextColumn
from neurotab.table.names import named_as_id, named_as_name, named_as_subject
from neurotab.table.table import as_text, is_nested

_JUDGED_ROWS, _ROWS_COUNTED = 1000, 100
_FEWEST_JUDGED, _LONGEST_NAME = 10, 60
_SERIAL = r"^\d{7,}$"
_FRACTION_OR_DATE = re.compile(
    r"\W*\d[\d,. ']*[.,]\d*[1-9]\d*\W*|(?:\d{4}[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})(?:\D.*)?"
)


@dataclass(frozen=True)
class Tag:
    """A column whose cells may be labels, as its first rows show it."""

    name: str  # in the scored table
    trained_as: Column | UnusedColumn | None
    is_group: bool  # training kept the rows that share one together
    cells: list[str]  # the filled ones

    @property
    def is_input(self) -> bool:
        """Whether the model learned from it."""
        return isinstance(self.trained_as, Column)

    @property
    def is_identifier(self) -> bool:
        """Whether training set it aside for telling rows or subjects apart."""
        return isinstance(self.trained_as, UnusedColumn) and self.trained_as.is_identifier

    @property
    def may_identify(self) -> bool:
        """Whether training found no other use for it, or never saw it."""
        known = self.trained_as
        return not isinstance(known, UnusedColumn) or known.is_identifier or known.was_ignored

    @cached_property
    def distinct(self) -> int:
        """How many different cells there are."""
        return len(set(self.cells))

    @property
    def are_codes(self) -> bool:
        """Whether the cells are like `C-1042` or an address for mail, which no namesake shares."""
        return sum(bool(re.search(r"[\d@]", cell)) for cell in self.cells) > 0.9 * len(self.cells)

    @property
    def counts_rows(self) -> bool:
        """Whether it may be only a row's number in its file."""
        start = self.cells[:_ROWS_COUNTED]
        runs = ([str(at) for at in range(first, first + len(start))] for first in (0, 1))
        did_count = isinstance(self.trained_as, UnusedColumn) and self.trained_as.counts_rows
        return (did_count or start in runs) and not named_as_subject(self.name)

    @property
    def says_whose(self) -> bool:
        """Whether a reader would know a row by it."""
        known, name = self.trained_as, self.name
        if self.is_group or self.is_identifier or named_as_id(name) or named_as_name(name):
            return True
        if isinstance(known, UnusedColumn) and not self.may_identify:
            return known.holds_names or (named_as_subject(name) and self.distinct > 2)
        # Training never looked at it. Amounts also differ, but not all in as many digits.
        lengths = [len(cell) for cell in self.cells]
        if all(cell.lstrip("-").isdigit() for cell in self.cells) and min(lengths) < max(lengths):
            return self.counts_rows or named_as_subject(name)
        is_enough = len(lengths) >= _FEWEST_JUDGED and self.distinct > len(lengths) / 2
        return (is_enough or named_as_subject(name)) and max(lengths) <= _LONGEST_NAME


def find_tags(trained: TrainedModel, table: Table) -> list[Tag]:
    """The columns that are no measurements, in the table's order."""
    made = trained.provenance
    known = {found: c for c in trained.schema.columns for found in table.matches(c.name)}
    roles = filter(None, [trained.target.name, made.weight])
    taken = {found for name in roles for found in table.matches(name)}
    group = table.matches(made.group)[:1] if made.group else []
    tags = []
    for name in table.cells.columns:
        column = known.get(name)
        if name in taken or name in table.unreadable:
            continue
        series = table.column(name).head(_JUDGED_ROWS)
        if isinstance(column, Column) and name not in group and not _may_name(column, series):
            continue
        if is_nested(series) or series.dtype.is_temporal() or series.dtype == pl.Boolean:
            continue
        cells = [cell for text in as_text(series) if text and (cell := text.strip())]
        is_group = name in group or (isinstance(column, UnusedColumn) and column.names_subjects)
        tag = Tag(name, column, is_group, cells)
        is_known = tag.is_group or tag.is_identifier or named_as_id(name)
        measured = sum(bool(_FRACTION_OR_DATE.fullmatch(cell)) for cell in cells[:50])
        if is_known or 2 * measured < len(cells[:50]):
            tags.append(tag)
    return tags


def _may_name(column: Column, cells: pl.Series) -> bool:
    """An input may still say who a row is: a serial that stands for time, or a name's words."""
    name = column.name
    is_name = named_as_name(name) and isinstance(column, TextColumn)
    is_serial = isinstance(column, NumberColumn) and _are_serials(cells)
    return is_name or is_serial or (named_as_id(name) and named_as_subject(name))


def _are_serials(cells: pl.Series) -> bool:
    """Say whether these are long numbers of one length that, unlike prices, are seldom round.

    >>> _are_serials(pl.Series([40012345, 40099871])), _are_serials(pl.Series([1250000, 2400000]))
    (True, False)
    """
    if is_nested(cells) or not len(texts := as_text(cells).drop_nulls()):
        return False
    is_long = texts.str.contains(_SERIAL).all() and texts.str.len_chars().n_unique() == 1
    return is_long and 2 * texts.str.ends_with("0").sum() < len(texts)


def trained_time(trained: TrainedModel, table: Table) -> list[str]:
    """The column that told training when each row happened, if any did and the table has it."""
    name, trend = AS_OF if trained.derivation else trained.provenance.time, trained.predictor.trend
    if name is None and trend:
        name = trained.schema.variables[trend.variable].column.name
    return table.matches(name)[:1] if name else []


def whose_columns(trained: TrainedModel, table: Table) -> list[str]:
    """The identifiers and names, and where a subject has several rows, their time."""
    tags = [tag for tag in find_tags(trained, table) if tag.says_whose]
    # A row's number adds nothing to an id, unless that is a shop's or the like, which rows share.
    ids = (tag for tag in tags if named_as_id(tag.name) and not tag.counts_rows)
    if any(named_as_subject(tag.name) or not tag.is_group for tag in ids):
        tags = [tag for tag in tags if not tag.counts_rows]
    names, has_repeats = [tag.name for tag in tags], any(tag.is_group for tag in tags)
    if log := trained.derivation:
        derived = {each.name for each in log.inputs}
        names = [*table.matches(log.layout.per)[:1], *(n for n in names if n not in derived)]
    return list(dict.fromkeys([*names, *trained_time(trained, table) * has_repeats]))


def row_numbers(rows: Table | Records) -> pl.Series:
    """What stands in for an identifier: each row's place in its source, from 1."""
    return pl.Series("row", np.asarray(rows.source_rows, np.int64) + 1)
