"""Refusing stored dates that no calendar has. Polars can hold them, but panics on showing one."""

from datetime import timedelta

import polars as pl

from neurotab.table.dates import FIRST_DAY, LAST_DAY
from neurotab.table.table import CellError, Table

_DAY_PARTS = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_DATES = (FIRST_DAY, LAST_DAY)
_DURATIONS = (timedelta.min.days, timedelta.max.days - 1)


def check_calendar(table: Table) -> None:
    """Stop at a date outside the years 1 to 9999, or a duration of millions of years."""
    for name, dtype in table.cells.schema.items():
        if dtype.is_temporal() or dtype.is_nested():
            rows = _absurd(table.column(name)).arg_true()
            if len(rows):
                number = table.row_number(rows[0])
                raise CellError(
                    f"{table.name}, column {name!r}, data row {number}: the time stored there is "
                    "outside the years 1 to 9999. Correct it, or leave the cell blank.",
                    name,
                    number,
                )


def _absurd(cells: pl.Series) -> pl.Series:
    dtype, nowhere = cells.dtype, pl.zeros(len(cells), pl.Boolean, eager=True)
    if isinstance(dtype, pl.Struct):
        for field in cells.struct.unnest():
            nowhere |= _absurd(field.alias("cell")).fill_null(False)
    elif isinstance(dtype, pl.List | pl.Array):
        if dtype.inner.is_temporal() or dtype.inner.is_nested():
            items = cells.to_frame("cell").with_row_index("row").explode("cell")
            return nowhere.scatter(items["row"].filter(_absurd(items["cell"])), True)
    elif isinstance(dtype, pl.Date | pl.Datetime | pl.Duration):
        parts = 1 if isinstance(dtype, pl.Date) else _DAY_PARTS[dtype.time_unit]
        first, last = _DURATIONS if isinstance(dtype, pl.Duration) else _DATES
        return ~(cells.to_physical() // parts).is_between(first, last)
    return nowhere
