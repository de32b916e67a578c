"""Whether a column holds numbers, dates or words."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats
from neurotab.table import dates, identifiers, numbers
from neurotab.table.cells import Reading, as_text, read_dates, read_numbers
from neurotab.table.columns import Kind
from neurotab.table.spelling import fold, name_key
from neurotab.table.table import Table

_SAMPLE_ROWS = 300
_DATE_NAME = re.compile(r"(?<!up)(?<!candi)date|datum|^dte?|dt$|day$|^dob$|timestamp")
_CODE_NAME = re.compile(r"^zip$|(?:zip|post|postal)code$|^plz$|^sku$|(?:product|item)code$")


def guess_reading(
    table: Table, name: str, missing: Sequence[str]
) -> tuple[Kind, Reading | None, str | None]:
    """Return a column's kind, its values unless it is a category, and any reason worth giving."""
    cells = table.column(name)
    if cells.dtype in (pl.Date, pl.Datetime):
        return "date", read_dates(table, name, missing=missing), None
    if cells.dtype == pl.String:
        sample = _sample(cells, missing)
        if not _mostly_numbers(sample):
            if _mostly_dates(sample):
                reading = read_dates(table, name, missing=missing)
                if _few_are_bad(cells, reading):
                    return "date", reading, None
            return "category", None, None
    elif not (cells.dtype.is_numeric() or cells.dtype in (pl.Duration, pl.Null)):
        return "category", None, None

    reading = read_numbers(table, name, missing=missing)
    if not _few_are_bad(cells, reading):
        return "category", None, "it mixes numbers with words"
    if reason := _digits_reason(cells, reading.values):
        return "category", None, reason
    if _DATE_NAME.search(name_key(name)) and not np.isnan(reading.values).all():
        days = dates.numbered_days(reading.values)
        if (np.isnan(days) == np.isnan(reading.values)).all() and np.nanmin(days) > -5000:
            return "date", replace(reading, values=days), "numbers that stand for dates"
    return "number", reading, None


def is_code(name: str, known: Floats) -> bool:
    """Say whether whole numbers are labels, such as those of stores or postcodes."""
    is_named = identifiers.named_as_id(name) or _CODE_NAME.search(name_key(name))
    if not (is_named or identifiers.named_as_subject(name)):
        return False
    # `member` may as well be a flag or a count.
    return len(np.unique(known)) > (2 if is_named else 30)


def _sample(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Take cells from all over the column, to spare reading all of it in a hopeless way."""
    filled = cells.drop_nulls() if cells.null_count() * 2 > len(cells) else cells
    spread = filled.gather(
        np.linspace(0, len(filled) - 1, min(len(filled), _SAMPLE_ROWS), dtype=int)
    )
    spread = spread.filter(~numbers.is_gap_word(spread))
    if markers := set(map(fold, missing)):
        return pl.Series([cell for cell in spread if fold(cell) not in markers], dtype=pl.String)
    return spread


def _mostly_numbers(sample: pl.Series) -> bool:
    enough = 0.4 * len(sample)
    if numbers.plain_numbers(sample, ".").count() >= enough:
        return True
    if sample.str.contains(r"^\D{0,6}\d[^-/]*-?$").sum() < enough:
        return False
    return any(numbers.written_numbers(sample, mark).count() >= enough for mark in (".", ","))


def _mostly_dates(sample: pl.Series) -> bool:
    if sample.str.contains(r"\d{4}|\d\W+\w+\W+\d\d|\d[A-Za-z]{3}\d\d").sum() * 2 < len(sample):
        return False
    if np.isfinite(dates.iso_days(sample)).mean() > 0.5:
        return True
    orders: tuple[dates.Order, ...] = ("day", "month")
    return any(np.isfinite(dates.written_days(sample, order)).mean() > 0.5 for order in orders)


def _few_are_bad(cells: pl.Series, reading: Reading) -> bool:
    """Tell prices with an odd `ask us` from codes such as 0, 1, 2 and `3+`."""
    bad = len(reading.bad_rows)
    if not bad:
        return True
    known = reading.values[~np.isnan(reading.values)]
    share = bad / (bad + len(known))
    if share <= 0.02 or (bad == 1 and len(known) >= 4):
        return True
    words = cells.gather(reading.bad_rows).n_unique()
    return len(np.unique(known)) > 10 and share <= (0.5 if words <= 3 else 0.15)


def _digits_reason(cells: pl.Series, values: Floats) -> str | None:
    """Say why digits are text: as a number they would lose zeros, or their last digits."""
    if not (cells.dtype == pl.String or cells.dtype.is_integer()):
        return None
    if 2**53 <= np.fmax.reduce(values) < 1e24:
        text = as_text(cells).filter(~np.isnan(values))
        if text.str.contains(r"^\s*\d+\s*$").all():
            return "too many digits for a measurement"
    if cells.dtype == pl.String and not (values[:100] % 1 > 0).any():
        if cells.str.len_bytes().max() == len(f"{max(np.fmin.reduce(values), 0):.0f}"):
            return None  # no cell has room for padding
        # Only a cell that sorts before "1", and is not a lone 0, can start with padding.
        lead = " " if cells.head(100).str.starts_with(" ").all() else ""
        padded = cells.filter((cells < f"{lead}1") & (cells.str.len_bytes() > len(lead) + 1))
        if padded.str.contains(r"^\s*0\d+\s*$").any() and not (values % 1 > 0).any():
            return "codes with leading zeros"
    return None
