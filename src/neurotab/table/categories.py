"""A column's cells as category codes. Python sees each spelling once, however many rows have it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.table.cells import as_text
from neurotab.table.columns import Column
from neurotab.table.spelling import Levels, distinct_levels, fold

_SAMPLE_ROWS = 2000


def learn_codes(cells: pl.Series, missing: Sequence[str] = ()) -> tuple[tuple[str, ...], Floats]:
    """Return a column's categories, and each cell's index among them (NaN for a gap)."""
    text = as_text(cells)
    spellings, places = _index(text, pl.Enum(text.head(_SAMPLE_ROWS).drop_nulls().unique()))
    rows = np.bincount(places, minlength=len(spellings) + 1)[1:].tolist()
    markers = set(map(fold, missing))
    counts = zip(spellings, rows, strict=True)
    levels = distinct_levels({s: n for s, n in counts if not (markers and fold(s) in markers)})
    codes = np.array([np.nan, *map(Levels(levels, missing).code, spellings)])
    return levels, codes[places]


def read_codes(cells: pl.Series, column: Column) -> Floats:
    """Return each cell's index in the column's levels: -1 if it is new, and NaN for a gap."""
    text = as_text(cells)
    exact = text.cast(column.enum, strict=False)
    codes = exact.to_physical().to_numpy().astype(np.float64)
    if exact.null_count() > text.null_count():
        rows, spellings, places = _unmatched(text, exact)
        codes[rows] = np.array([column.lookup.code(spelling) for spelling in spellings])[places]
    return codes


def _index(text: pl.Series, common: pl.Enum) -> tuple[list[str], Ints]:
    """Return every spelling, and each row's place among them counting from 1, or 0 for null."""
    exact = text.cast(common, strict=False)
    spellings = common.categories.to_list()
    places = (exact.to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy(writable=True)
    if exact.null_count() > text.null_count():
        rows, rare, rare_places = _unmatched(text, exact)
        places[rows] = rare_places.astype(np.int64) + len(spellings) + 1
        spellings += rare
    return spellings, places


def _unmatched(text: pl.Series, exact: pl.Series) -> tuple[Ints, list[str], Ints]:
    """Return the rows that a cast missed, their spellings, and each row's place among those."""
    rows = (exact.is_null() & text.is_not_null()).arg_true()
    rest = text.gather(rows)
    spellings = rest.unique()
    places = rest.cast(pl.Enum(spellings)).to_physical()
    return rows.to_numpy(), spellings.to_list(), places.to_numpy()
