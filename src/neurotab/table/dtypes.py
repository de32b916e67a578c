"""Arrow's rarer types, as the plain values that a CSV file of the same table would hold."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import polars as pl

_EPOCH = datetime(1970, 1, 1)
_DATES = ((datetime.min - _EPOCH).days, (datetime.max - _EPOCH).days)
_DURATIONS = (timedelta.min.days, timedelta.max.days - 1)
_DAY_PARTS = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# For pandas' periods of a fixed length: the seconds in one, and how pandas writes it.
_CLOCK_PERIODS = {
    "D": (86_400, "%F"),
    "h": (3600, "%F %R"),
    "H": (3600, "%F %R"),
    "min": (60, "%F %R"),
    "T": (60, "%F %R"),
    "s": (1, "%F %T"),
    "S": (1, "%F %T"),
}


def plain(cells: pl.Series) -> pl.Series:
    """Turn bytes into text, and an extension type into what it stands for.

    >>> plain(pl.Series([b"Malm\\xc3\\xb6", b"\\xff"])).to_list()
    ['Malmö', '\\\\xff']
    """
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension):
        stored, kind = cells.ext.storage(), dtype.ext_name()
        if kind in ("pandas.period", "pandas.interval"):
            about = json.loads(dtype.ext_metadata() or "{}")
            text = _period(about["freq"]) if "freq" in about else _interval(about["closed"])
            return stored.to_frame("cell").select(text).to_series().alias(cells.name)
        return stored != 0 if kind == "arrow.bool8" else plain(stored)
    return _decoded(cells) if dtype == pl.Binary else cells


def _decoded(cells: pl.Series) -> pl.Series:
    with suppress(pl.exceptions.PolarsError):
        return cells.cast(pl.String)
    if (cells.bin.size() == 16).all():  # how Parquet stores a UUID
        return cells.bin.encode("hex").str.replace(
            "(.{8})(.{4})(.{4})(.{4})(.{12})", "${1}-${2}-${3}-${4}-${5}"
        )
    text = [None if cell is None else cell.decode(errors="backslashreplace") for cell in cells]
    return pl.Series(cells.name, text, dtype=pl.String)


def _period(frequency: str) -> pl.Expr:
    """Write a count of periods since 1970 as pandas does: `2018-09`, `2018Q3`, `2018`."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    count = pl.col("cell")

    def day(days: pl.Expr) -> pl.Expr:
        return days.cast(pl.Date).cast(pl.String)

    if unit in ("Y", "A"):
        return (1970 + count).cast(pl.String)
    if unit == "Q":
        return pl.format("{}Q{}", 1970 + count // 4, count % 4 + 1)
    if unit == "M":
        return pl.format("{}-{}", 1970 + count // 12, (count % 12 + 1).cast(pl.String).str.zfill(2))
    if unit == "W":
        last = count * 7 + _WEEKDAYS.index(anchor or "SUN") - 4
        return pl.format("{}/{}", day(last - 6), day(last))
    if unit == "B":
        return day((count + 3) // 5 * 7 + (count + 3) % 5 - 3)
    if unit in _CLOCK_PERIODS:
        seconds, form = _CLOCK_PERIODS[unit]
        return (count * seconds * 1000).cast(pl.Datetime("ms")).dt.to_string(form)
    return count


def _interval(closed: str) -> pl.Expr:
    opening = "[" if closed in ("left", "both") else "("
    closing = "]" if closed in ("right", "both") else ")"
    left, right = (pl.col("cell").struct.field(end).cast(pl.String) for end in ("left", "right"))
    return pl.format(opening + "{}, {}" + closing, left, right)


def fields(name: str, cells: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    """Yield a column, or each value within its records under a name such as `address.town`."""
    if isinstance(cells.dtype, pl.Struct) and cells.dtype.fields:
        for field in cells.struct.unnest():
            yield from fields(f"{name}.{field.name}", field)
    else:
        yield name, cells


def map_leaves(dtype: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to a type, or to each of the types within its lists and records."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: map_leaves(field.dtype, change) for field in dtype.fields})
    if isinstance(dtype, pl.Array):
        return pl.Array(map_leaves(dtype.inner, change), dtype.size)
    if isinstance(dtype, pl.List):
        return pl.List(map_leaves(dtype.inner, change))
    if isinstance(dtype, pl.Map):
        return pl.Map(map_leaves(dtype.key, change), map_leaves(dtype.value, change))
    return change(dtype)


def leaves(dtype: Any) -> list[Any]:
    """The type itself, or the types within its lists and records."""
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    map_leaves(dtype, note)
    return found


def beyond_calendar(cells: pl.Series) -> pl.Series:
    """Find the rows with a date outside the years 1 to 9999, or a duration of millions of years."""
    dtype, rows = cells.dtype, pl.Series(dtype=pl.get_index_type())
    if isinstance(dtype, pl.Struct):
        inner = (beyond_calendar(field.alias("cell")) for field in cells.struct.unnest())
        return pl.concat([rows, *inner]).unique().sort()
    if isinstance(dtype, pl.List | pl.Array) and any(t.is_temporal() for t in leaves(dtype)):
        items = cells.to_frame("cell").with_row_index("row").explode("cell")
        return items["row"].gather(beyond_calendar(items["cell"])).unique().sort()
    if isinstance(dtype, pl.Date | pl.Datetime | pl.Duration):
        parts = 1 if isinstance(dtype, pl.Date) else _DAY_PARTS[dtype.time_unit]
        first, last = _DURATIONS if isinstance(dtype, pl.Duration) else _DATES
        counts: Any = cells.to_physical()
        if (counts.min() or 0) // parts < first or (counts.max() or 0) // parts > last:
            return (~(counts // parts).is_between(first, last)).arg_true()  # type: ignore[no-any-return]
    return rows
