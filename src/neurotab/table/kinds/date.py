"""Dates as people write them, turned into days since 1970-01-01."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats
from neurotab.table.kinds.column import (
    BAD,
    UNSURE,
    BadCells,
    Cell,
    Cells,
    Column,
    Fitted,
    Guess,
    Reading,
    Variable,
    constant_reason,
    few_are_bad,
    is_gap_text,
    known_values,
    reading_notes,
    stop_at_bad_cell,
    unused,
    without_markers,
)
from neurotab.table.kinds.number import NumberColumn, mostly_numbers, numbers_in_either_notation
from neurotab.table.notation import Convention
from neurotab.table.spelling import WORDS, is_gap_word, name_key
from neurotab.table.table import Table, as_text, require_polars

Order = Literal["day", "month"]  # which of them comes first in 03/09/2018

_EPOCH = datetime(1970, 1, 1)
_MICROSECONDS_A_DAY = 86_400_000_000
_EXCEL_EPOCH = 25_569  # 1970-01-01, as a spreadsheet counts
FIRST_DAY, LAST_DAY = (datetime.min - _EPOCH).days, (datetime.max - _EPOCH).days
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
_EITHER_ORDER = rf"^\s*(?:[A-Za-z]+,? )?{_SMALL}[/.\-]{_SMALL}{_REST}"
_YEAR_LAST = rf"^\s*(?:[A-Za-z]+,? )?(\d{{1,2}})[/.\-](\d{{1,2}}){_REST}"
_ISO_DAY = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}")
_DATE_NAME = re.compile(r"(?<!up)(?<!candi)date|datum|^dte?|dt$|day$|^dob$|timestamp")


@dataclass(frozen=True, kw_only=True)
class DateReading(Reading):
    """Days, and how they were written."""

    order: Order | None = None


@dataclass(frozen=True, kw_only=True)
class DateColumn(Column):
    """A day, with or without a time.

    >>> opened = DateColumn(name="opened")
    >>> opened.read_cell("2018-09-03"), opened.read_cell("03/09/2018") == UNSURE
    (17777.0, True)
    >>> opened.show(17777.5)
    '2018-09-03 12:00:00'
    """

    title: ClassVar[str] = "Dates"
    example: ClassVar[str] = "2018-09-03"

    kind: Literal["date"] = "date"
    order: Order | None = None  # the training file's, which breaks a tie in a later one

    @classmethod
    def guess(cls, cells: Cells) -> Guess | None:
        dtype = cells.series.dtype
        if dtype in (pl.Date, pl.Datetime) or (dtype == pl.String and _mostly_dates(cells.sample)):
            reading = read_dates(cells)
            return Guess(cls, reading) if few_are_bad(cells, reading) else None
        if not _DATE_NAME.search(name_key(cells.name)):
            return None
        as_numbers = NumberColumn.guess(cells)
        numbers = as_numbers.reading if as_numbers else None
        if numbers is not None and not (gaps := np.isnan(numbers.values)).all():
            days = _numbered_days(numbers.values, cells.table.counts_from_1904)
            if (np.isnan(days) == gaps).all() and np.nanmin(days) > -5000:
                reading = DateReading(values=days, bad_rows=numbers.bad_rows, note=numbers.note)
                return Guess(cls, reading, "numbers that stand for dates")
        return as_numbers

    @classmethod
    def fit(cls, cells: Cells, guess: Guess, *, keep: bool) -> Fitted:
        reading = guess.reading if isinstance(guess.reading, DateReading) else read_dates(cells)
        known = known_values(cells, reading, "date")
        has_gaps = len(known) < len(reading.values)
        varies = has_gaps or known.min() < known.max()
        if not keep and (reason := constant_reason(is_empty=not known.size, varies=varies)):
            return unused(cells.name, reason)
        column = cls(
            name=cells.name,
            reason=guess.reason,
            missing=tuple(cells.missing),
            has_gaps=has_gaps,
            order=reading.order,
        )
        return Fitted(column, reading.values, reading_notes(cells, reading, "date"))

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable(self, "day"),)

    def read(self, table: Table, name: str, bad_cells: BadCells) -> Reading:
        cells = Cells(table, name, self.missing)
        reading = read_dates(cells, self)
        stop_at_bad_cell(cells, reading, "date", self.example, bad_cells)
        return reading

    def read_cell(self, cell: Any) -> float:
        if type(cell) is not str:
            return math.nan if cell is None or (type(cell) is float and cell != cell) else UNSURE
        if _ISO_DAY.fullmatch(cell):
            with suppress(ValueError):
                days = float((date.fromisoformat(cell) - _EPOCH.date()).days)
                return math.nan if days in self.gap_values else days
        if not WORDS.fullmatch(cell):
            return UNSURE
        return math.nan if is_gap_text(cell, self.missing) else BAD

    def cell(self, *values: float) -> Cell:
        (days,) = values
        return None if math.isnan(days) else _show_days(days)

    @cached_property
    def gap_values(self) -> frozenset[float]:
        return _marked_days(self.missing, self.order)


KIND = DateColumn


def read_dates(cells: Cells, trained: DateColumn | None = None) -> DateReading:
    """Read a column as days since 1970. `trained` is what training made of it, when scoring."""
    if cells.series.dtype in (pl.Date, pl.Datetime):
        reading = DateReading(values=_stored_days(cells.series))
    else:
        reading = _read_written_dates(cells.table, cells.name, as_text(cells.series), trained)
    if cells.missing:
        # A marker was written for the training file, and keeps that file's order.
        marked = [*_marked_days(cells.missing, (trained or reading).order)]
        values = np.where(np.isin(reading.values, marked), np.nan, reading.values)
        reading = replace(reading, values=values)
    return without_markers(cells, reading)


def _marked_days(missing: Sequence[str], order: Order | None) -> frozenset[float]:
    if not missing:
        return frozenset()
    require_polars()  # Records need it for little else.
    days = _written_days(pl.Series(missing, dtype=pl.String), order or "day")
    return frozenset(days[~np.isnan(days)].tolist())


def _mostly_dates(sample: pl.Series) -> bool:
    if sample.str.contains(r"\d{4}|\d\W+\w+\W+\d\d|\d[A-Za-z]{3}\d\d").sum() * 2 < len(sample):
        return False
    if mostly_numbers(sample):
        return False
    if np.isfinite(_iso_days(sample)).mean() > 0.5:
        return True
    orders: tuple[Order, ...] = ("day", "month")
    return any(np.isfinite(_written_days(sample, order)).mean() > 0.5 for order in orders)


def _read_written_dates(
    table: Table, name: str, text: pl.Series, trained: DateColumn | None
) -> DateReading:
    values = _iso_days(text)
    rows = np.flatnonzero(np.isnan(values) & text.is_not_null().to_numpy())
    if not rows.size:
        return DateReading(values=values)
    rest = text.gather(rows)
    spellings = rest.unique(maintain_order=True)
    order, note = _settle_order(table, name, spellings, trained)
    if order and not spellings.str.contains(_EITHER_ORDER).any():
        _check_not_half_converted(table, name, text)
    days = _written_days(spellings, order or "day")
    serials = numbers_in_either_notation(spellings)
    days = np.where(
        np.isnan(days), _numbered_days(serials.to_numpy(), table.counts_from_1904), days
    )
    bad = np.isnan(days) & ~is_gap_word(spellings).to_numpy()
    places = rest.cast(pl.Enum(spellings)).to_physical().to_numpy()
    values[rows] = days[places]
    return DateReading(values=values, bad_rows=rows[bad[places]], note=note, order=order)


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
    table: Table, name: str, spellings: pl.Series, trained: DateColumn | None
) -> tuple[Order | None, str | None]:
    def first_row(pattern: str) -> int:
        return int(table.column(name).cast(pl.String).str.contains(pattern).arg_true()[0])

    year_last = spellings.filter(spellings.str.contains(_YEAR_LAST))
    if year_last.is_empty():
        return None, None
    if order := table.notation.of_column(_DATE_ORDER, name):
        contrary = _proof_of_order("month" if order == "day" else "day")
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
        year_last.str.extract(_YEAR_LAST, at).cast(pl.Int8, strict=False) for at in (1, 2)
    )
    unsure = year_last.filter(year_last.str.contains(_EITHER_ORDER) & (first != second))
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


def _proof_of_order(order: Order) -> str:
    """Return a pattern for the cells that are a date only if `order` comes first.

    >>> pl.Series(["14/09/2018", "03/09/2018"]).str.contains(_proof_of_order("day")).to_list()
    [True, False]
    """
    first, second = (_LARGE, _SMALL) if order == "day" else (_SMALL, _LARGE)
    return rf"^\s*(?:[A-Za-z]+,? )?{first}[/.\-]{second}{_REST}"


def _stored_days(cells: pl.Series) -> Floats:
    """Convert a date or datetime series. A time with a zone counts as its time in UTC."""
    micros = cells.dt.epoch("us").to_numpy()
    days: Floats = micros / _MICROSECONDS_A_DAY
    days[(days < FIRST_DAY) | (days >= LAST_DAY + 1)] = np.nan
    return days


def _numbered_days(numbers: Floats, from_1904: bool) -> Floats:
    """Read a spreadsheet's day numbers (1927 to 2119), and 20180903. Others become NaN.

    >>> _numbered_days(np.array([43346.0, 20180903.0, 12.0]), from_1904=False).tolist()
    [17777.0, 17777.0, nan]
    """
    epoch = _EXCEL_EPOCH - 1462 * from_1904
    micros = np.round((np.clip(numbers, 0, 1e5) - epoch) * 86_400_000) * 1000
    days = np.where((numbers >= 10_000) & (numbers < 80_000), micros / _MICROSECONDS_A_DAY, np.nan)
    packed = (numbers >= 19_000_000) & (numbers < 21_000_000) & (numbers == np.floor(numbers))
    if packed.any():
        text = pl.Series(numbers[packed].astype(np.int64)).cast(pl.String)
        days[packed] = _written_days(text, "day")
    return days


def _iso_days(cells: pl.Series) -> Floats:
    """Quickly read the cells in the same ISO form as the first. Others become NaN."""
    first = str(cells.first(ignore_nulls=True))
    form = _ISO_FORMATS[0 if len(first) <= 10 else 2 if "T" in first else 1]
    days: Floats
    if len(first) <= 10:
        days = cells.str.to_date(form, strict=False, cache=False).to_physical().to_numpy() * 1.0
    else:
        days = _stored_days(cells.str.to_datetime(form, time_unit="us", strict=False, cache=False))
    # Polars takes 03-09-18 for a day in the year 3.
    days[days < (datetime(1000, 1, 1) - _EPOCH).days] = np.nan
    return days


def _written_days(cells: pl.Series, order: Order) -> Floats:
    """Read dates in any spelling that we know. Other cells become NaN.

    >>> cells = ["03/09/2018", "3.9.2018", "Mon, 3 Sep 2018", "September 3rd, 2018", "20180903"]
    >>> set(map(_show_days, _written_days(pl.Series(cells), "day")))
    {'2018-09-03'}
    >>> cells = ["09/03/18 2:30 pm", "2018-09-03T14:30+02:00", "Sep 2018"]
    >>> [*map(_show_days, _written_days(pl.Series(cells), "month"))]
    ['2018-09-03 14:30:00', '2018-09-03 12:30:00', '2018-09-01']
    >>> _written_days(pl.Series(["1.2.10", "31/02/2018"]), "day").tolist()
    [nan, nan]
    """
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
    return _stored_days(cells.to_frame("cell").select(parts).select(_moment()).to_series())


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


def _show_days(days: float) -> str:
    """Write days since 1970 in ISO form, with the time unless it is midnight."""
    milliseconds = round(min(max(days, FIRST_DAY), LAST_DAY + 0.99999) * 86_400_000)
    moment = _EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(" ").removesuffix(" 00:00:00")


_DATE_ORDER = Convention[Order]({"day": _proof_of_order("day"), "month": _proof_of_order("month")})
