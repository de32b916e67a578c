"""From a workbook's cells, each of which has its own type, to columns."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from types import NoneType
from typing import Any

import polars as pl

_DTYPES: dict[type, Any] = {
    str: pl.String,
    float: pl.Float64,
    int: pl.Float64,
    bool: pl.Boolean,
    date: pl.Date,
    datetime: pl.Datetime("ms"),
    time: pl.Time,
    timedelta: pl.Duration("ms"),
}

_TOP_ROWS = 32  # Below the header a column mostly has one type, and needs no sorting cell by cell.

Parts = list[pl.Series]  # one for each type in a column, with gaps where a cell has another


def split_columns(rows: Sequence[Sequence[Any]]) -> list[Parts]:
    """Split each column of these rows by the types of its cells."""
    return [_parts(cells) for cells in zip(*rows, strict=True)]


def _parts(cells: Sequence[Any]) -> Parts:
    top, body = set(map(type, cells[:_TOP_ROWS])), set(map(type, cells[_TOP_ROWS:]))
    types = (top | body) - {NoneType}
    if time in types and types & {date, datetime} and _are_past_midnight(cells):
        return _parts([_time_of_day(cell) if isinstance(cell, date) else cell for cell in cells])
    blocks = (cells[:_TOP_ROWS], top), (cells[_TOP_ROWS:], body)
    return [
        pl.concat([_of_type(kind, *block) for block in blocks], rechunk=True)
        for kind in sorted(types or {str}, key=list(_DTYPES).index)
    ]


def _of_type(kind: type, cells: Sequence[Any], types: set[type]) -> pl.Series:
    if kind not in types:
        return pl.Series("cell", dtype=_DTYPES[kind]).clear(len(cells))
    if types - {kind, NoneType}:
        cells = [cell if type(cell) is kind else None for cell in cells]
    part = pl.Series("cell", cells, dtype=_DTYPES[kind])
    return part.scatter((part == "").arg_true(), None) if kind is str and "" in cells else part


def _are_past_midnight(cells: Sequence[Any]) -> bool:
    """A time of 25:30 shows as 01:30, but comes as a moment near the workbook's first day."""
    months = {(cell.year, cell.month) for cell in cells if isinstance(cell, date)}
    return months <= {(1899, 12), (1900, 1), (1903, 12), (1904, 1)}


def _time_of_day(cell: date) -> time:
    return cell.time() if isinstance(cell, datetime) else time()


def _written(part: pl.Series) -> pl.Series:
    if part.dtype == pl.Float64:
        return part.cast(pl.String).str.strip_suffix(".0")
    if part.dtype == pl.Datetime:
        return part.dt.to_string("%F %T%.f")
    if part.dtype == pl.Time:
        return part.dt.to_string("%T%.f")
    if part.dtype == pl.Duration:
        return pl.Series("cell", [*map(_hours, part.to_physical())], dtype=pl.String)
    return part.cast(pl.String)


def _hours(milliseconds: int | None) -> str | None:
    """Write a duration as a spreadsheet does.

    >>> _hours(108_000_000), _hours(-90_500)
    ('30:00:00', '-00:01:30.500')
    """
    if milliseconds is None:
        return None
    minutes, rest = divmod(abs(milliseconds), 60_000)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}".removesuffix(".000")
    return "-" * (milliseconds < 0) + text


def _joined(parts: Sequence[pl.Series]) -> pl.Series:
    joined = parts[0]
    for part in parts[1:]:
        joined = joined.zip_with(joined.is_not_null(), part)
    return joined


def as_written(columns: Sequence[Parts]) -> pl.DataFrame:
    """Write every cell as text, with all its digits."""
    written = (_joined([*map(_written, parts)]) for parts in columns)
    return pl.DataFrame([cells.alias(str(at)) for at, cells in enumerate(written)])


def in_one_type(parts: Parts) -> pl.Series | None:
    """Return the cells in one type, if they have one. A workbook has no type for whole numbers."""
    types = {part.dtype.base_type() for part in parts}
    if types == {pl.Date, pl.Datetime}:
        return _joined([part.cast(pl.Datetime("ms")) for part in parts])
    if types == {pl.Time, pl.Duration}:
        return _joined([part.cast(pl.Duration("ms")) for part in parts])
    if len(types) != 1:
        return None
    cells = _joined(parts)
    if cells.dtype == pl.Float64 and ((cells % 1 == 0) & (cells.abs() < 2**53)).all():
        return cells.cast(pl.Int64)
    return cells
