"""One column's cells as numbers, days or category codes: the rules that every command shares."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.table import dates, numbers
from neurotab.table.columns import Style, marked_values
from neurotab.table.spelling import fold
from neurotab.table.table import Table

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_ROWS_WORTH_THREADS = 20_000
_CELLS_AT_ONCE = 16_000_000  # over all threads, since each needs its column several times over
_SAMPLE_ROWS = 100
_USUAL_DECIMAL: dict[str | None, numbers.Mark] = {",": ".", ";": ","}


@dataclass(frozen=True)
class Reading:
    """A column's values. They may share memory with the table, so nobody writes to them."""

    values: Floats  # (row,), NaN for a gap or a bad cell
    bad_rows: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    style: Style = field(default_factory=Style)
    percent_rows: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    note: str | None = None  # a guess that the user should hear about


def each_column(
    work: Callable[[_Item], _Result], items: Sequence[_Item], *, rows: int
) -> list[_Result]:
    """Do `work` for each column, on all cores if the columns are long."""
    threads = min(pl.thread_pool_size(), os.cpu_count() or 1, _CELLS_AT_ONCE // max(rows, 1))
    if rows < _ROWS_WORTH_THREADS or threads < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def is_nested(cells: pl.Series) -> bool:
    """Say whether cells hold lists, records, bytes or objects, which have no one value."""
    return cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object)


def as_text(cells: pl.Series) -> pl.Series:
    """Write cells of any type as text, with null for a gap."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype == pl.Boolean:
        return cells.cast(pl.String).str.to_titlecase()
    if is_nested(cells) or cells.dtype == pl.Duration:
        text = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, text, dtype=pl.String)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def read_numbers(
    table: Table, name: str, *, missing: Sequence[str] = (), trained: Style | None = None
) -> Reading:
    """Read a column as numbers. `trained` is the training file's style, when scoring."""
    cells = table.column(name)
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_numeric():
        reading = Reading(cells.cast(pl.Float64).to_numpy())
    else:
        reading = _read_written_numbers(table, name, as_text(cells), trained)
    unknown = np.isinf(reading.values)
    if missing:
        unknown |= np.isin(reading.values, [*marked_values(missing, "number")])
    if unknown.any():
        reading = replace(reading, values=np.where(unknown, np.nan, reading.values))
    return _without_markers(reading, cells, missing)


def _read_written_numbers(
    table: Table, name: str, text: pl.Series, trained: Style | None
) -> Reading:
    start = text.head(_SAMPLE_ROWS).drop_nulls()
    if start.str.starts_with(" ").any():
        text, start = text.str.strip_prefix(" "), start.str.strip_prefix(" ")
    if not start.cast(pl.Int64, strict=False).has_nulls():
        # Whole numbers mean the same in every notation.
        whole = text.cast(pl.Int64, strict=False)
        if whole.null_count() == text.null_count():
            return Reading(whole.cast(pl.Float64).to_numpy())
    decimal, note = _settle_decimal(table, name, text, trained)
    style = Style(decimal=decimal)
    plain = numbers.plain_numbers(text, decimal or ".")
    if plain.null_count() == text.null_count():
        return Reading(plain.to_numpy(), style=style, note=note)
    rows = (plain.is_null() & text.is_not_null()).arg_true().to_numpy()
    rest = text.gather(rows)
    written = numbers.written_numbers(rest, decimal or ".")
    values = plain.to_numpy(writable=True)
    values[rows] = written.to_numpy()
    bad = written.is_null() & ~numbers.is_gap_word(rest)
    percent = written.is_not_null() & rest.str.contains("[%\uff05]")
    return Reading(values, rows[bad.to_numpy()], style, rows[percent.to_numpy()], note)


def _settle_decimal(
    table: Table, name: str, text: pl.Series, trained: Style | None
) -> tuple[numbers.Mark | None, str | None]:
    if not any(part.str.contains(r"[.,]\d").any() for part in (text.head(_SAMPLE_ROWS), text)):
        return None, None
    if proven := table.notation.decimal(name):
        return proven, None
    unsure = text.str.contains(numbers.EITHER_DECIMAL).arg_true()
    if unsure.is_empty():
        return None, None
    separator = table.notation.separator
    usual = _USUAL_DECIMAL.get(separator)
    if trained and trained.decimal:
        # Another separator suggests another region, and then training's mark proves nothing.
        if separator == trained.separator or usual in (None, trained.decimal):
            return trained.decimal, None
    elif usual != ",":
        cell = text[unsure[0]].strip()
        note = f"Column {name!r}: read the comma in cells like {cell!r} as marking thousands."
        return ".", note if "," in cell else None
    raise table.cell_error(
        name,
        unsure[0],
        "could have a decimal mark or a thousands mark, and no other cell shows which. "
        "Write thousands without a mark (1200), or decimals with a fourth digit (1.2000).",
    )


def read_dates(
    table: Table, name: str, *, missing: Sequence[str] = (), trained: Style | None = None
) -> Reading:
    """Read a column as days since 1970. `trained` is the training file's style, when scoring."""
    cells = table.column(name)
    if cells.dtype in (pl.Date, pl.Datetime):
        reading = Reading(dates.stored_days(cells))
    else:
        reading = _read_written_dates(table, name, as_text(cells), trained)
    if missing:
        # A marker was written for the training file, and keeps that file's order.
        marked = [*marked_values(missing, "date", (trained or reading.style).order)]
        values = np.where(np.isin(reading.values, marked), np.nan, reading.values)
        reading = replace(reading, values=values)
    return _without_markers(reading, cells, missing)


def _read_written_dates(table: Table, name: str, text: pl.Series, trained: Style | None) -> Reading:
    values = dates.iso_days(text)
    rows = np.flatnonzero(np.isnan(values) & text.is_not_null().to_numpy())
    if not rows.size:
        return Reading(values)
    rest = text.gather(rows)
    spellings = rest.unique(maintain_order=True)
    order, note = _settle_order(table, name, spellings, trained)
    if order and not spellings.str.contains(dates.EITHER_ORDER).any():
        _check_not_half_converted(table, name, text)
    days = dates.written_days(spellings, order or "day")
    serials = numbers.numbers_in_either_notation(spellings)
    days = np.where(np.isnan(days), dates.numbered_days(serials.to_numpy()), days)
    bad = np.isnan(days) & ~numbers.is_gap_word(spellings).to_numpy()
    places = rest.cast(pl.Enum(spellings)).to_physical().to_numpy()
    values[rows] = days[places]
    return Reading(values, rows[bad[places]], Style(order=order), note=note)


def _check_not_half_converted(table: Table, name: str, text: pl.Series) -> None:
    """A spreadsheet of another region converts 03/09/2018, wrongly, and leaves 14/09/2018."""
    converted = text.str.contains(r"^\d{4}-\d\d-(?:0\d|1[0-2])")
    if converted.sum() >= 3 and converted.sum() == text.str.contains(r"^\d{4}-\d\d-").sum():
        raise table.cell_error(
            name,
            int(converted.arg_true()[0]),
            "may have its day and month swapped: a spreadsheet seems to have converted only the "
            "dates that fit its own order. Export the dates again, all written in one way.",
        )


def _settle_order(
    table: Table, name: str, spellings: pl.Series, trained: Style | None
) -> tuple[dates.Order | None, str | None]:
    def first_row(pattern: str) -> int:
        return int(table.column(name).cast(pl.String).str.contains(pattern).arg_true()[0])

    year_last = spellings.filter(spellings.str.contains(dates.YEAR_LAST))
    if year_last.is_empty():
        return None, None
    if order := table.notation.order(name):
        contrary = dates.proof_of_order("month" if order == "day" else "day")
        if year_last.str.contains(contrary).any():
            raise table.cell_error(
                name,
                first_row(contrary),
                f"cannot have its {order} first, as other dates in the file do. "
                "Write every date as year-month-day, like 2018-09-03.",
            )
        return order, None
    if trained and trained.order:
        return trained.order, None
    if year_last.str.contains(r"^\s*\d+\.").all():
        return "day", None  # nobody puts the month first with points
    first, second = (
        year_last.str.extract(dates.YEAR_LAST, at).cast(pl.Int8, strict=False) for at in (1, 2)
    )
    unsure = year_last.filter(year_last.str.contains(dates.EITHER_ORDER) & (first != second))
    if unsure.is_empty():
        return None, None
    if trained is None and len(year_last) > 12 and 1 in (first.max(), second.max()):
        order = "day" if first.max() == 1 else "month"
        return order, f"Column {name!r}: read dates like {unsure[0]!r} as the first of a month."
    raise table.cell_error(
        name,
        int((as_text(table.column(name)) == unsure[0]).arg_true()[0]),
        "could have its day or its month first, and no other date shows which. "
        "Write dates as year-month-day, like 2018-09-03.",
    )


def _without_markers(reading: Reading, cells: pl.Series, missing: Sequence[str]) -> Reading:
    if not (missing and reading.bad_rows.size):
        return reading
    markers = set(map(fold, missing))
    bad = as_text(cells.gather(reading.bad_rows))
    marked = [spelling for spelling in bad.unique() if fold(spelling) in markers]
    still_bad = ~bad.is_in(pl.Series(marked, dtype=pl.String).implode()).to_numpy()
    return replace(reading, bad_rows=reading.bad_rows[still_bad])
