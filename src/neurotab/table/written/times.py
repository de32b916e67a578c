"""Times of day, and lengths of time that are written like them, as hours since midnight."""

import math
import re
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats
from neurotab.table.spelling import index_spellings

_Number = TypeVar("_Number", int, pl.Expr)

_MICROSECONDS_AN_HOUR = 3_600_000_000
_FEW_SPELLINGS = 300  # up to which Python reads them sooner than Polars does
_SPACE = r"[^\S\x1c-\x1f]*"  # Python would take these controls for spaces, and Polars would not.
_TIME = re.compile(
    rf"(?i)^{_SPACE}(?P<hour>[0-9]{{1,3}})(?:(?::| ?h ?)(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)?)?"
    rf"{_SPACE}(?:(?:(?P<am>a)|(?P<pm>p))\.?m\.?|(?P<word>uhr|h|hrs))?{_SPACE}$"
)
LIKE_A_TIME = re.compile(
    r"(?i)\s*[0-9]{1,3}(?::[0-5][0-9][^/\-]{0,14}| ?h ?[0-5][0-9]\s*|\s?[ap]\.?m\.?\s*)"
)


def written_hours(cells: pl.Series) -> Floats:
    """Read text as hours. Other cells become NaN.

    >>> cells = ["14:30", "2:30:00 PM", "2 p.m.", "12:15 am", "36:45:00", "13pm", "16:9", "7"]
    >>> written_hours(pl.Series(cells)).tolist()
    [14.5, 14.5, 14.0, 0.25, 36.75, nan, nan, nan]
    >>> written_hours(pl.Series(["9h15", "14 h"])).tolist()
    [9.25, 14.0]
    """
    spellings, places = index_spellings(cells)
    if len(spellings) <= _FEW_SPELLINGS:
        return np.array([*map(written_hour, spellings), np.nan]).take(places)
    micros, is_time = _microseconds(
        lambda name: pl.col(name).cast(pl.Int64).fill_null(0),
        lambda name: pl.col(name).is_not_null(),
    )
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    parts = pl.Series([*spellings, None]).str.extract_groups(_TIME.pattern).struct.unnest()
    return _as_hours(parts.select(pl.when(is_time).then(micros + fraction)).to_series())[places]


def written_hour(cell: str) -> float:
    """`written_hours` of one cell."""
    if not (found := _TIME.match(cell)):
        return math.nan
    micros, is_time = _microseconds(lambda n: int(found[n] or 0), lambda n: found[n] is not None)
    micros += int((found["fraction"] or "").ljust(6, "0")[:6])
    return micros / _MICROSECONDS_AN_HOUR if is_time else math.nan


def _microseconds(
    part: Callable[[str], _Number], has: Callable[[str], _Number]
) -> tuple[_Number, _Number]:
    """Those of the whole seconds, and whether the parts are a time: of one cell, or of a column."""
    hour, has_half = part("hour"), has("am") | has("pm")
    is_time = (has_half | has("minute") | has("word")) & (hour * has_half <= 12)
    hour = hour - hour // 12 * 12 * has_half + has("pm") * 12
    return ((hour * 60 + part("minute")) * 60 + part("second")) * 1_000_000, is_time


def stored_hours(cells: pl.Series) -> Floats:
    """Convert a series of times or durations, to the very numbers that their text would give."""
    is_time = cells.dtype == pl.Time
    return _as_hours(cells.to_physical() // 1000 if is_time else cells.dt.total_microseconds())


def _as_hours(micros: pl.Series) -> Floats:
    hours: Floats = micros.to_numpy() / _MICROSECONDS_AN_HOUR
    return hours


def show_hours(hours: float) -> str:
    """Write hours as a clock does.

    >>> show_hours(14.5), show_hours(9.0125)
    ('14:30', '09:00:45')
    """
    minutes, second = divmod(round(abs(hours) * 3600), 60)
    clock = f"{'-' if hours < 0 else ''}{minutes // 60:02}:{minutes % 60:02}"
    return f"{clock}:{second:02}" if second else clock
