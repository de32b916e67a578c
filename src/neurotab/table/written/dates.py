"""Dates as people write them, turned into days since 1970-01-01."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import cache
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.table.names import named_as_birth

Order = Literal["day", "month"]  # which of them comes first in 03/09/2018
_Number = TypeVar("_Number", int, pl.Expr)
_Pattern = re.Pattern[str]
_Steps = list[tuple[_Pattern, str]]

EPOCH = datetime(1970, 1, 1)
FIRST_DAY, LAST_DAY = (datetime.min - EPOCH).days, (datetime.max - EPOCH).days
USUAL_LAST_YEAR = 2068  # as POSIX has it: 68 is 2068, and 69 is 1969

MICROSECONDS_A_DAY = 86_400_000_000
_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    spelling: str(number)
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3], name[:4])
    if spelling != "jui"  # juin or juillet
}

_TIME = (
    r"(?:(?:t|,? | at )(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d+))?)? ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?"
_LETTERS = "[a-zäçéû]"
_NAME = rf"(?P<month>{_LETTERS}{{3,10}})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FULL_YEAR = r"(?P<year>(?:19|20)\d\d)"
_PACKED = rf"^{_FULL_YEAR}(?P<month>\d\d)(?P<day>\d\d)"
_FIRST_OF_MONTH = "${year}-${month}-1"
_DAY_OF_MONTH = "${year}-${month}-${day}"
# Each other spelling is rewritten as year-month-day, and so shares one parser. The rewrites are
# grouped under a quick sign that some cell may need them.
_REWRITES = {
    f"{_LETTERS}{{3}}": {
        rf"^{_DAY}(?: de |[ \-/])?{_NAME},?(?: de |[ \-/])?{_YEAR}\b": _DAY_OF_MONTH,
        rf"^{_NAME}[ \-/]{_DAY},?[ \-/]{_YEAR}\b": _DAY_OF_MONTH,
        rf"^{_NAME}(?:,? '?|['\-/]){_FULL_YEAR}$": _FIRST_OF_MONTH,
        rf"^{_FULL_YEAR}[ \-/]{_NAME}$": _FIRST_OF_MONTH,
    },
    r"^\d+[/.\-m]\d+$|^\d{4}[/.]": {
        rf"^(?P<month>\d{{1,2}})[/.\-]{_FULL_YEAR}$": _FIRST_OF_MONTH,
        rf"^{_FULL_YEAR}[\-/m](?P<month>\d\d)$": _FIRST_OF_MONTH,
        r"^(\d{4})[/.](\d{1,2})[/.](\d{1,2})": "${1}-${2}-${3}",
    },
    r"^\d{4} ?[年년]": {
        rf"^{_FULL_YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월]$": _FIRST_OF_MONTH,
        rf"^{_FULL_YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일]": _DAY_OF_MONTH,
    },
    r"^\d{8}": {
        rf"{_PACKED}[t _]?(?P<h>\d\d)(?P<m>\d\d)(?P<s>\d\d)": _DAY_OF_MONTH + " ${h}:${m}:${s}",
        rf"{_PACKED}[t _]?(?P<h>\d\d)(?P<m>\d\d)": _DAY_OF_MONTH + " ${h}:${m}",
        _PACKED: _DAY_OF_MONTH,
    },
}
# Only for a column of months, since among days 17-Nov is a day that lacks its year.
_SHORT_MONTHS = {
    r"^\d\d[ \-/]|\d\d$": {
        rf"^{_NAME}(?:,? '?|['\-/])(?P<year>\d\d)$": _FIRST_OF_MONTH,
        rf"^(?P<year>\d\d)[ \-/]{_NAME}$": _FIRST_OF_MONTH,
        r"^(?P<month>\d\d)/(?P<year>\d\d)$": _FIRST_OF_MONTH,
    }
}
_REWRITTEN = "!"
_SPACED_POINTS = r"^(\d{1,4})\. ?(\d\d?)\. ?(\d{1,4})(?:\.( |$))?"  # 3. 9. 2018 and 2018. 09. 03.
_YEAR_FIRST = rf"^{_YEAR}-(?P<month>\d{{1,2}}|{_LETTERS}+)-(?P<day>\d{{1,2}}){_TIME}"
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
MONTH_AND_NUMBER = (
    r"^ *(?:[^0-9]{3,}[ '/\-][0-9]{1,2}|[0-9]{1,2}[ /\-][^0-9]{3,}|[01][0-9]/[0-9]{2}) *$"
)


class Parts:
    """Dates in any spelling that we know, taken apart.

    >>> def read(*cells, order="day", last_year=None, is_monthly=False):
    ...     days = Parts(pl.Series(cells), order, is_monthly=is_monthly).days(last_year)
    ...     return sorted({"none" if np.isnan(day) else show_days(day) for day in days})
    >>> read("03/09/2018", "3.9.2018", "Mon, 3 Sep 2018", "September 3rd, 2018", "20180903")
    ['2018-09-03']
    >>> read("3. März 2018", "3 de marzo de 2018", "2018年3月3日", "2018/3/3")
    ['2018-03-03']
    >>> read("Sep 2018", "2018-Sep", "09/2018", "09.2018", "2018M09", "2018年9月")
    ['2018-09-01']
    >>> read("Sep-18", "sept '18", "18-Sep", "09/18", is_monthly=True), read("18-Sep")
    (['2018-09-01'], ['none'])
    >>> read("09/03/18 2:30 pm", "2018-09-03T16:30+02:00", order="month")
    ['2018-09-03 14:30:00']
    >>> read("20180903T143000Z", "20180903 1430", "20180903 14:30", "20180903143000")
    ['2018-09-03 14:30:00']
    >>> read("15/06/50"), read("15/06/50", last_year=2027)
    (['2050-06-15'], ['1950-06-15'])
    >>> read("1.2.10", "31/02/2018", "Room 12", "201809031")
    ['none']
    """

    def __init__(self, cells: pl.Series, order: Order, *, is_monthly: bool = False) -> None:
        text = pl.col("cell").str.normalize("NFKC").str.to_lowercase().str.strip_chars()
        text = text.str.replace_all(r"\s+", " ")
        for pattern, rewritten in _tidying(order).items():
            text = text.str.replace(_ascii(pattern), rewritten)
        frame, text = cells.to_frame("cell").select(text), pl.col("cell")
        for sign, rewrites in _rewriting(is_monthly).items():
            if frame.to_series().str.contains(_ascii(sign)).any():
                for pattern, rewritten in rewrites.items():
                    text = text.str.replace(_ascii(pattern), rewritten)
        parts = (
            text.str.strip_prefix(_REWRITTEN)
            .str.extract_groups(_ascii(_YEAR_FIRST))
            .struct.unnest()
        )
        month = pl.col("month").replace(_MONTHS)
        self._parts = frame.select(parts).with_columns(month)

    @property
    def short_years(self) -> Ints:
        """The years that have two digits."""
        is_short = pl.col("year").str.len_bytes() == 2
        years = self._parts.filter(is_short, pl.col("month").str.contains("^[0-9]"))["year"]
        return years.cast(pl.Int64, strict=False).drop_nulls().to_numpy()

    def days(self, last_year: int | None = None) -> Floats:
        """Return days, or NaN. `last_year` is the latest that a year of two digits can mean."""
        return stored_days(self._parts.select(_moment(last_year or USUAL_LAST_YEAR)).to_series())


def written_day(
    cell: str, order: Order, last_year: int = USUAL_LAST_YEAR, *, is_monthly: bool = False
) -> float:
    """`Parts.days` of one cell, by the same rewrites, without the milliseconds that Polars takes.

    A cell with a control character gives NaN, whatever `Parts` makes of it.

    >>> show_days(written_day("Mon, 3 Sep 18 2:30 pm", "day"))
    '2018-09-03 14:30:00'
    """
    text = unicodedata.normalize("NFKC", cell).lower()
    if not text.isprintable():  # Python and Polars differ on which controls are spaces.
        return np.nan
    text = " ".join(text.split())
    tidying, rewriting, year_first = _compiled(order, is_monthly)
    for pattern, rewritten in tidying:
        text = pattern.sub(rewritten, text, 1)
    for rewrites in [rewrites for sign, rewrites in rewriting if sign.search(text)]:
        for pattern, rewritten in rewrites:
            text = pattern.sub(rewritten, text, 1)
    if not (found := year_first.match(text.removeprefix(_REWRITTEN))):
        return np.nan

    def part(name: str) -> int:
        return int(found[name] or 0)

    year = _in_full(part("year"), last_year) if len(found["year"]) == 2 else part("year")
    try:
        day = date(year, int(_MONTHS.get(found["month"], found["month"])), part("day"))
    except ValueError:
        return np.nan
    seconds, on_the_clock = _seconds((day - EPOCH.date()).days, part, lambda n, w: found[n] == w)
    micros = seconds * 1_000_000 + int((found["fraction"] or "").ljust(6, "0")[:6])
    days = float(micros) / MICROSECONDS_A_DAY
    return days if on_the_clock and FIRST_DAY <= days < LAST_DAY + 1 else np.nan


def stored_day(moment: date) -> float:
    """`stored_days` of one date, or of a time with no zone."""
    since = moment - (EPOCH if isinstance(moment, datetime) else EPOCH.date())
    return float(since // timedelta(microseconds=1)) / MICROSECONDS_A_DAY


def _tidying(order: Order) -> dict[str, str]:
    """The rewrites that every cell goes through, one after another."""
    swapped = "${3}-${2}-${1}" if order == "day" else "${3}-${1}-${2}"
    return {
        _WEEKDAY: "",
        _SPACED_POINTS: "${1}.${2}.${3}${4}",
        # 1.2.10 is a version number, so a short year with points needs the zeros of 01.02.10.
        r"^(\d\d)\.(\d\d)\.(\d\d)\b": "${1}/${2}/${3}",
        r"^(\d{1,2})\.(\d{1,2})\.(\d{4})\b": "${1}/${2}/${3}",
        r"^(\d{1,2})[/\-](\d{1,2})[/\-](\d{4}|\d\d)\b": swapped,
    }


def _rewriting(is_monthly: bool) -> dict[str, dict[str, str]]:
    """The rest, under their signs. Each leaves a mark, so that no later one matches again."""
    groups = _REWRITES | _SHORT_MONTHS if is_monthly else _REWRITES
    return {
        sign: {pattern: _REWRITTEN + rewritten for pattern, rewritten in rewrites.items()}
        for sign, rewrites in groups.items()
    }


@cache
def _compiled(
    order: Order, is_monthly: bool
) -> tuple[_Steps, list[tuple[_Pattern, _Steps]], _Pattern]:
    """The same patterns for Python, which writes `${1}` in another way."""

    def steps(rewrites: dict[str, str]) -> _Steps:
        return [
            (re.compile(pattern, re.ASCII), rewritten.replace("${", r"\g<").replace("}", ">"))
            for pattern, rewritten in rewrites.items()
        ]

    signed = [(re.compile(s, re.ASCII), steps(own)) for s, own in _rewriting(is_monthly).items()]
    return steps(_tidying(order)), signed, re.compile(_YEAR_FIRST, re.ASCII)


def _ascii(pattern: str) -> str:
    """Leave out other scripts' digits, which take most of the time to compile a pattern."""
    return pattern.replace(r"\d", "[0-9]").replace(r"\b", r"(?-u:\b)")


def settle_century(short_years: Ints, name: str, this_year: int | None = None) -> int | None:
    """Return the latest year that a column's years of two digits can mean, if it has any.

    The years are taken to lie close together, and in the past unless they reach on from today.

    >>> def span(first, last, name="x"):
    ...     end = settle_century(np.arange(first, last + 1) % 100, name, this_year=2026)
    ...     return [end - (end - year) % 100 for year in (first, last)]
    >>> span(45, 94), span(20, 110), span(95, 124), span(27, 56), span(28, 45, "born")
    ([1945, 1994], [1920, 2010], [1995, 2024], [2027, 2056], [1928, 1945])
    """
    if not short_years.size:
        return None
    now = this_year or date.today().year
    years = np.unique(short_years)
    steps = np.diff(years, append=years[0] + 100)
    if steps.max() <= 5:
        return now  # they fill a century
    # The years run from just after the widest step, round to just before it.
    end = now - (now - int(years[steps.argmax()])) % 100
    start = end - 100 + int(steps.max())
    middle = end - float(np.median((end - short_years) % 100))
    if start + 100 <= now + 5 and middle + 100 <= now + 20 and not named_as_birth(name):
        start, end = start + 100, end + 100
    return last_year_for(start, end, name, now)


def last_year_for(start: int, end: int, name: str, this_year: int | None = None) -> int:
    """Return the end of a century that holds these years, with room for later rows' years.

    >>> [last_year_for(*years, "x", 2026) for years in ((2015, 2024), (1950, 1994), (2030, 2075))]
    [2068, 2026, 2100]
    """
    now = this_year or date.today().year
    if named_as_birth(name) and end <= now:
        wanted = now + 1
    elif start > USUAL_LAST_YEAR - 100 and end <= USUAL_LAST_YEAR:
        return USUAL_LAST_YEAR
    else:
        wanted = max(now, round((start + 100 + end) // 2, -1))
    if end - start >= 100:
        return now + 1 if end <= now else USUAL_LAST_YEAR
    return min(max(wanted, end), start + 99)


def years_of(days: Floats) -> list[int]:
    """Return each day's year."""
    years: list[int] = (np.floor(days).astype("M8[D]").astype("M8[Y]").astype(int) + 1970).tolist()
    return years


def stored_days(cells: pl.Series) -> Floats:
    """Convert a date or datetime series. A time with a zone counts as its time in UTC."""
    micros = cells.dt.epoch("us").to_numpy()
    days: Floats = micros / MICROSECONDS_A_DAY
    days[(days < FIRST_DAY) | (days >= LAST_DAY + 1)] = np.nan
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


def _moment(last_year: int) -> pl.Expr:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    in_full = _in_full(part("year"), last_year).cast(pl.String)
    year = pl.when(pl.col("year").str.len_bytes() == 2).then(in_full).otherwise(pl.col("year"))
    text = pl.concat_str(year, pl.col("month"), pl.col("day"), separator="-")
    day = text.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    seconds, on_the_clock = _seconds(day, part, lambda name, word: pl.col(name).eq_missing(word))
    micros = seconds * 1_000_000 + fraction.fill_null(0)
    return pl.when(on_the_clock).then(micros).cast(pl.Datetime("us"))


# These two take the parts of one date as numbers, or those of a column as expressions.
def _in_full(year: _Number, last_year: int) -> _Number:
    return last_year - (last_year - year) % 100


def _seconds(
    day: _Number, part: Callable[[str], _Number], says: Callable[[str, str], _Number]
) -> tuple[_Number, _Number]:
    """Seconds since 1970 in UTC, and whether a clock can show such a time."""
    hour, is_pm = part("hour"), says("half", "pm")
    hour = hour - (hour // 12 * 12) * (is_pm | says("half", "am")) + is_pm * 12
    zone = (part("zone_hour") * 60 + part("zone_minute")) * (1 - 2 * says("sign", "-"))
    seconds = ((day * 24 + hour) * 60 + part("minute") - zone) * 60 + part("second")
    return seconds, (part("hour") < 24) & (part("minute") < 60) & (part("second") < 61)


def show_days(days: float) -> str:
    """Write days since 1970 in ISO form, with the time unless it is midnight."""
    milliseconds = round(min(max(days, FIRST_DAY), LAST_DAY + 0.99999) * 86_400_000)
    moment = EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(" ").removesuffix(" 00:00:00")
