"""Times of day, and lengths of time that are written like them, as hours since midnight."""

import re

import polars as pl

from neurotab.base.arrays import Floats

_MICROSECONDS_AN_HOUR = 3_600_000_000
_TIME = (
    r"(?i)^\s*(?<hour>[0-9]{1,3})"
    r"(?:(?::| ?h ?)(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9])(?:[.,](?<fraction>[0-9]+))?)?)?"
    r"\s*(?:(?<half>[ap])\.?m\.?|(?<word>uhr|h|hrs))?\s*$"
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

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (part("hour") % 12 + (half == "p") * 12).fill_null(part("hour"))
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    micros = ((hour * 60 + part("minute")) * 60 + part("second")) * 1_000_000 + fraction
    is_time = (
        pl.when(half.is_null())
        .then(pl.coalesce("minute", "word").is_not_null())
        .otherwise(part("hour") <= 12)
    )
    parts = cells.str.extract_groups(_TIME).struct.unnest()
    return _as_hours(parts.select(pl.when(is_time).then(micros)).to_series())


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
