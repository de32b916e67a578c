"""Columns with a role of their own: weights, times, groups and amounts."""

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.table.infer import guess_kind
from neurotab.table.io.frames import from_columns
from neurotab.table.kinds.category import has_countless_spellings, learn_codes
from neurotab.table.kinds.column import BadCells, Cells
from neurotab.table.kinds.date import DateReading, read_dates
from neurotab.table.kinds.number import NumberReading, read_numbers, stop_at_bad_number
from neurotab.table.records import Records
from neurotab.table.table import Table, as_text, require_polars


def parse_numbers(
    rows: Table | Records, name: str, *, bad_cells: BadCells | None = "stop"
) -> Floats:
    """Read any column as numbers, with NaN for a gap."""
    if isinstance(rows, Records):
        require_polars()
        rows = from_columns(rows.name, {name: [cell for (cell,) in rows.cells([name])]})
    cells = Cells(rows, rows.find(name))
    stop_at_bad_number(cells, reading := read_numbers(cells), bad_cells)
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
    cells = Cells(table, name)
    reading = guess_kind(cells).reading if len(table) else None
    if not isinstance(reading, NumberReading | DateReading):
        readings = (read_numbers(cells), read_dates(cells))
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
