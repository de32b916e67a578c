"""Columns with a role of their own: weights, times, groups and amounts."""

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.table.categories import has_countless_spellings, learn_codes
from neurotab.table.cells import as_text, read_dates, read_numbers
from neurotab.table.columns import BadCells
from neurotab.table.guessing import guess_reading
from neurotab.table.parsing import check_cells
from neurotab.table.table import Table


def parse_numbers(table: Table, name: str, *, bad_cells: BadCells | None = "stop") -> Floats:
    """Read any column as numbers, with NaN for a gap."""
    name = table.find(name)
    reading = read_numbers(table, name)
    check_cells(table, name, reading, bad_cells, expected="number")
    return reading.values.copy()


def parse_weights(table: Table, name: str) -> Floats:
    """Read row weights: finite, not negative, and not all zero."""
    name = table.find(name)
    weights = parse_numbers(table, name, bad_cells=None)
    if (unusable := np.flatnonzero(~(weights >= 0))).size:
        problem = "cannot be a weight. Give every row a weight of 0 or more."
        raise table.cell_error(name, int(unusable[0]), problem)
    if weights.size and not weights.any():
        raise TableError(
            f"{table.name}, column {name!r}: every weight is 0, so no row would count."
        )
    return weights


def parse_times(table: Table, name: str) -> Floats:
    """Read numbers or dates that put every row in order of time."""
    name = table.find(name)
    _, reading, _ = guess_reading(table, name, ()) if len(table) else (None, None, None)
    if reading is None:
        readings = (read_numbers(table, name), read_dates(table, name))
        reading = min(readings, key=lambda reading: len(reading.bad_rows))
    if (unknown := np.flatnonzero(np.isnan(reading.values))).size:
        problem = "is not a time. Give every row a number, or a date like 2018-09-03."
        raise table.cell_error(name, int(unknown[0]), problem)
    return reading.values.copy()


def parse_groups(table: Table, name: str) -> Ints:
    """Number the groups from 0, without holes. Each blank cell is a group of its own."""
    cells = table.column(table.find(name))
    codes = _rough_codes(cells) if has_countless_spellings(cells) else learn_codes(cells)[1]
    blank = np.isnan(codes)
    codes[blank] = np.fmax.reduce(codes, initial=-1) + 1 + np.arange(blank.sum())
    return codes.astype(np.int64)


def _rough_codes(cells: pl.Series) -> Floats:
    """Ignore case, spacing and `.0`. That may join two groups, which harms no split."""
    if not cells.dtype.is_integer():
        cells = as_text(cells).str.normalize("NFKC").str.to_lowercase()
        cells = cells.str.replace_all(r"[\s\x00\u200b\ufeff]+|(?:[.,]0+|\.)\s*$", "")
        cells = cells.replace("", None)
    codes, known = np.full(len(cells), np.nan), cells.is_not_null().to_numpy()
    codes[known] = np.unique(cells.hash().to_numpy()[known], return_inverse=True)[1]
    return codes
