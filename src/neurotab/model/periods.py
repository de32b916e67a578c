"""Periods such as 2024-Q1, which are categories to a model but still say which row is later."""

import polars as pl

from neurotab.base.arrays import Floats
from neurotab.table import BadCells, Table
from neurotab.table.table import as_text

_DAYS_IN_A_YEAR = 365.25
# T is a trimestre, S a semestre and KW a Kalenderwoche. P is one of up to 13 periods of accounts.
_DAYS = {"q": 91.3, "t": 91.3, "h": 182.6, "s": 182.6, "w": 7.0, "kw": 7.0, "m": 30.4, "p": 28.0}
_YEAR = r"(?:fy ?)?(?P<year>(?:19|20)\d\d)"
_PERIOD = rf"(?P<unit>{'|'.join(_DAYS)}) ?(?P<number>\d\d?)"
_SPELLINGS = (f"^{_YEAR}[-/_. ]?{_PERIOD}$", f"^{_PERIOD}[-/_. ]{_YEAR}$")
_ROWS_JUDGED = 1000


def _days(cells: pl.Series) -> pl.Series:
    """About the day on which each period ends, or null where a cell is no period.

    >>> _days(pl.Series(["2023-Q4", "q1 2024", "FY2024Q2", "Q5"])).diff().round().to_list()
    [None, 91.0, 91.0, None]
    """
    text = as_text(cells).str.strip_chars().str.to_lowercase()
    days = pl.col("year").cast(int) * _DAYS_IN_A_YEAR
    days += pl.col("number").cast(int) * pl.col("unit").replace_strict(
        _DAYS, return_dtype=pl.Float64
    )
    one, other = (text.str.extract_groups(s).struct.unnest().select(days) for s in _SPELLINGS)
    return one.to_series().fill_null(other.to_series())


def are_periods(cells: pl.Series) -> bool:
    """Say whether most of the first filled cells are periods."""
    days = _days(cells.drop_nulls().head(_ROWS_JUDGED))
    return days.count() > days.null_count()


def read_periods(rows: Table, name: str, bad_cells: BadCells) -> Floats:
    """(row,) days, with NaN for a blank."""
    texts = as_text(rows.column(name))
    days = _days(texts)
    bad = (days.is_null() & (texts.str.strip_chars() != "")).arg_true()
    if len(bad) and bad_cells == "stop":
        fix = "Write it like 2024-Q1, leave the cell blank, or pass --bad-cells missing."
        raise rows.cell_error(name, bad[0], f"is not a period. {fix}")
    return days.to_numpy()
