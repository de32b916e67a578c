"""A column's cells as category codes. Python sees each spelling once, however many rows have it."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.base.limits import MAX_CATEGORIES
from neurotab.table.cells import as_text, is_nested
from neurotab.table.columns import Column
from neurotab.table.spelling import fold, group_spellings

_ROWS_WORTH_INDEXING = 20_000
_FEW_SPELLINGS = 4


def learn_codes(cells: pl.Series, missing: Sequence[str] = ()) -> tuple[tuple[str, ...], Floats]:
    """Return a column's categories, and each cell's index among them (NaN for a gap)."""
    spellings, places = _index(as_text(cells))
    rows = np.bincount(places, minlength=len(spellings) + 1)[:-1].tolist()
    markers = set(map(fold, missing))
    counts = zip(spellings, rows, strict=True)
    groups = group_spellings({s: n for s, n in counts if not (markers and fold(s) in markers)})
    codes = {spelling: code for code, group in enumerate(groups) for spelling in group}
    by_place = np.array([*(codes.get(spelling, np.nan) for spelling in spellings), np.nan])
    return tuple(group[0].strip() for group in groups), by_place.take(places)


def read_codes(cells: pl.Series, column: Column) -> Floats:
    """Return each cell's index in the column's levels: -1 if it is new, and NaN for a gap."""
    text = as_text(cells)
    if len(text) < _ROWS_WORTH_INDEXING:
        exact = text.cast(column.enum, strict=False)
        if exact.null_count() == text.null_count():
            return exact.to_physical().to_numpy().astype(np.float64)
    spellings, places = _index(text)
    return np.array([*map(column.lookup.code, spellings), np.nan]).take(places)


def count_distinct(cells: pl.Series) -> int:
    """Count the different cells, sooner than `n_unique` does where nearly all differ."""
    hashes = np.sort(cells.hash().to_numpy())
    return int(np.count_nonzero(hashes[1:] != hashes[:-1])) + bool(len(cells))


def has_countless_spellings(cells: pl.Series) -> bool:
    """Say whether the spellings are far more than categories may be, and too many for Python."""
    most = 2 * MAX_CATEGORIES
    if len(cells) <= most or is_nested(cells):
        return False
    return cast(int, cells.hash().approx_n_unique()) > most


def _index(text: pl.Series) -> tuple[list[str], Ints]:
    """Return every spelling, and each row's place among them. A null takes the place after them."""
    common = text.head(200).unique()
    if 0 < len(common) <= _FEW_SPELLINGS and not text.has_nulls():
        # Comparing every cell with each of a few spellings is quicker than hashing it.
        matches = [(text == spelling).to_numpy() for spelling in common]
        if sum(map(np.count_nonzero, matches)) == len(text):
            codes = np.zeros(len(text), dtype=np.uint8)
            for place, match in enumerate(matches):
                codes += match * np.uint8(place)
            return common.to_list(), codes.astype(np.intp)
    # Categories of its own keep these spellings out of Polars' process-wide table.
    categories = pl.Categories.random()
    coded = text.cast(pl.Categorical(categories))
    spellings = categories.to_series().fill_null("").to_list()  # threads may leave unused places
    places = coded.to_physical()
    if places.has_nulls():
        places = places.fill_null(len(spellings))
    return spellings, places.to_numpy().astype(np.intp)
