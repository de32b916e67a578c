"""Dates as people write them, turned into days since 1970-01-01."""

from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats

Order = Literal["day", "month"]  # which of them comes first in 03/09/2018

EPOCH = datetime(1970, 1, 1)
_MICROSECONDS_A_DAY = 86_400_000_000
_EXCEL_EPOCH = 25_569  # 1970-01-01, as a spreadsheet counts
FIRST_DAY, LAST_DAY = (datetime.min - EPOCH).days, (datetime.max - EPOCH).days
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}

_TIME = (
    r"(?:(?:t|,? | at )(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d+))?)? ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
# Each other spelling is rewritten as year-month-day, and so shares one parser.
_REWRITES = {
    rf"^{_DAY}[ \-/]?{_NAME},?[ \-/]?{_YEAR}\b": "${year}-${month}-${day}",
    rf"^{_NAME}[ \-/]{_DAY},?[ \-/]{_YEAR}\b": "${year}-${month}-${day}",
    rf"^(?:{_NAME})[ \-/](?P<year>\d{{4}})$": "${year}-${month}-1",
    r"^(?P<month>\d{1,2})/(?P<year>(?:19|20)\d\d)$": "${year}-${month}-1",
    r"^((?:19|20)\d\d)-(\d\d)$": "${1}-${2}-1",
    r"^((?:19|20)\d\d)(\d\d)(\d\d)$": "${1}-${2}-${3}",
    r"^(\d{4})[/.](\d{1,2})[/.](\d{1,2})": "${1}-${2}-${3}",
}
_YEAR_FIRST = rf"^{_YEAR}-(?P<month>\d{{1,2}}|[a-z]+)-(?P<day>\d{{1,2}}){_TIME}"
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")

_SMALL, _LARGE = r"(?:0?[1-9]|1[0-2])", r"(?:1[3-9]|2\d|3[01])"
_REST = r"[/.\-](?:\d{4}|\d\d)(?:$|[\s,T])"
EITHER_ORDER = rf"^\s*(?:[A-Za-z]+,? )?{_SMALL}[/.\-]{_SMALL}{_REST}"
YEAR_LAST = rf"^\s*(?:[A-Za-z]+,? )?(\d{{1,2}})[/.\-](\d{{1,2}}){_REST}"


def proof_of_order(order: Order) -> str:
    """Return a pattern for the cells that are a date only if `order` comes first."""
    first, second = (_LARGE, _SMALL) if order == "day" else (_SMALL, _LARGE)
    return rf"^\s*(?:[A-Za-z]+,? )?{first}[/.\-]{second}{_REST}"


def stored_days(cells: pl.Series) -> Floats:
    """Convert a date or datetime series. A time with a zone counts as its time in UTC."""
    micros = cells.dt.epoch("us").to_numpy()
    days: Floats = micros / _MICROSECONDS_A_DAY
    days[(days < FIRST_DAY) | (days >= LAST_DAY + 1)] = np.nan
    return days


def numbered_days(numbers: Floats) -> Floats:
    """Read a spreadsheet's day numbers (1927 to 2119), and 20180903. Others become NaN."""
    micros = np.round((np.clip(numbers, 0, 1e5) - _EXCEL_EPOCH) * 86_400_000) * 1000
    days = np.where((numbers >= 10_000) & (numbers < 80_000), micros / _MICROSECONDS_A_DAY, np.nan)
    packed = (numbers >= 19_000_000) & (numbers < 21_000_000) & (numbers == np.floor(numbers))
    if packed.any():
        text = pl.Series(numbers[packed].astype(np.int64)).cast(pl.String)
        days[packed] = written_days(text, "day")
    return days


def iso_days(cells: pl.Series) -> Floats:
    """Quickly read the cells in the same ISO form as the first. Others become NaN."""
    first = str(cells.first(ignore_nulls=True))
    form = _ISO_FORMATS[0 if len(first) <= 10 else 2 if "T" in first else 1]
    days: Floats
    if len(first) <= 10:
        days = cells.str.to_date(form, strict=False, cache=False).to_physical().to_numpy() * 1.0
    else:
        days = stored_days(cells.str.to_datetime(form, time_unit="us", strict=False, cache=False))
    # Polars takes 03-09-18 for a day in the year 3.
    days[days < (datetime(1000, 1, 1) - EPOCH).days] = np.nan
    return days


def written_days(cells: pl.Series, order: Order) -> Floats:
    """Read dates in any spelling that we know. Other cells become NaN."""
    text = pl.col("cell").str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    text = text.str.replace_all(r"\s+", " ").str.replace(_WEEKDAY, "")
    swapped = "${3}-${2}-${1}" if order == "day" else "${3}-${1}-${2}"
    # 1.2.10 is a version number, so a short year with points needs the zeros of 01.02.10.
    text = text.str.replace(r"^(\d\d)\.(\d\d)\.(\d\d)\b", "${1}/${2}/${3}")
    text = text.str.replace(r"^(\d{1,2})\.(\d{1,2})\.(\d{4})\b", "${1}/${2}/${3}")
    text = text.str.replace(r"^(\d{1,2})[/\-](\d{1,2})[/\-](\d{4}|\d\d)\b", swapped)
    for pattern, rewritten in _REWRITES.items():
        # The mark keeps a later pattern from rewriting the same cell again.
        text = text.str.replace(pattern, f"!{rewritten}")
    parts = text.str.strip_prefix("!").str.extract_groups(_YEAR_FIRST).struct.unnest()
    return stored_days(cells.to_frame("cell").select(parts).select(_moment()).to_series())


def _moment() -> pl.Expr:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    century = pl.when(part("year") < 69).then(pl.lit("20")).otherwise(pl.lit("19"))
    is_short = pl.col("year").str.len_bytes() == 2
    year = pl.when(is_short).then(century + pl.col("year")).otherwise(pl.col("year"))
    text = pl.concat_str(year, pl.col("month").replace(_MONTHS), pl.col("day"), separator="-")
    day = text.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)
    hour = (part("hour") % 12 + (pl.col("half") == "pm") * 12).fill_null(part("hour"))
    zone = (part("zone_hour") * 60 + part("zone_minute")) * (1 - 2 * (pl.col("sign") == "-"))
    seconds = ((day * 24 + hour) * 60 + part("minute") - zone.fill_null(0)) * 60 + part("second")
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    on_the_clock = (part("hour") < 24) & (part("minute") < 60) & (part("second") < 61)
    micros = seconds * 1_000_000 + fraction.fill_null(0)
    return pl.when(on_the_clock).then(micros).cast(pl.Datetime("us"))


def show_days(days: float) -> str:
    """Write days since 1970 in ISO form, with the time unless it is midnight."""
    milliseconds = round(min(max(days, FIRST_DAY), LAST_DAY + 0.99999) * 86_400_000)
    moment = EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(" ").removesuffix(" 00:00:00")
