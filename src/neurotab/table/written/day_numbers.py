"""Numbers that stand for days: 20180903, 201809, a spreadsheet's 43346, and JSON's milliseconds.

The values decide whether a column holds such numbers. Its name only breaks a tie.
"""

import re
from datetime import date

import numpy as np
import polars as pl

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.table.names import named_as_birth
from neurotab.table.spelling import name_key
from neurotab.table.written.dates import (
    EPOCH,
    FIRST_DAY,
    LAST_DAY,
    MICROSECONDS_A_DAY,
    Parts,
    written_day,
)

_SERIALS = (10_000, 80_000)  # 1927 to 2119
_YEAR = 365.25
_DAY_MS = 86_400_000
# Either side of 1970: more than any count of seconds, and up to 2103.
_MILLISECONDS = (1e10, 4.2e12)
_MIDNIGHTS = (FIRST_DAY * _DAY_MS, LAST_DAY * _DAY_MS)
_ROWS_GLANCED_AT = 100
_ROWS_JUDGED = 5000

_LONG_NUMBER = re.compile("[0-9]{5}")
_DATE_NAME = re.compile(
    r"(?<!up)(?<!candi)(?<!to)(?<!man)(?<!vali)date|datum|^dte?|dt$|^dob$|birthday|timestamp"
    r"|fecha|^dat[ao]$|tarih|дата|日期|日付|날짜"
)
_PERIOD_NAME = re.compile(r"(?<!per)(?:day|month|period|monat|mois|mes)$|yyyymm|yearmo")
_MOMENT_NAME = re.compile(r"(?:ed|s)at$|time$|modified|created|updated|^ts$")
_OTHER_NAME = re.compile(
    r"zip|post|plz|code|id$|n[or]$|num|price|salar|income|revenue|amount|cost|sales|total|count"
)


def could_be_days(cells: pl.Series, name: str, from_1904: bool) -> bool:
    """Say, from a glance at numbers or their text, whether `stand_for_days` is worth asking."""
    if not (cells.dtype == pl.String or cells.dtype.is_numeric()):
        return False
    start = cells.head(_ROWS_GLANCED_AT)
    start = cells.drop_nulls().head(_ROWS_GLANCED_AT) if start.has_nulls() else start
    if start.dtype == pl.String:
        if not _LONG_NUMBER.search("|".join(written := start.to_list())):
            return False
        text = [cell.strip().replace(",", ".") for cell in written]
        start = pl.Series(text, dtype=pl.String)
    numbers = start.cast(pl.Float64, strict=False).to_numpy()
    if not (np.abs(numbers) >= _SERIALS[0]).any():
        return False
    if _is_milliseconds(numbers).mean() >= 0.5:
        return True
    serials = numbers[_is_serial(numbers)]
    if len(serials) * 2 < len(numbers):
        return _mostly_packed(numbers)
    days = serials.astype(np.int64) - _epoch(from_1904)
    is_named = bool(_DATE_NAME.search(name_key(name)))
    return is_named or _are_recent(days) or _avoid_weekends(days) or _end_months(days)


def numbered_days(numbers: Floats, from_1904: bool = False) -> Floats:
    """Read numbers as days since 1970. Those that cannot be one become NaN.

    >>> numbered_days(np.array([43346, 20180903, 201809, 20180903120000, 20181399, 12.0])).tolist()
    [17777.0, 17777.0, 17775.0, 17777.5, nan, nan]
    >>> numbered_days(np.array([1535976000000, -86400000, 0, 1535976000.0])).tolist()
    [17777.5, -1.0, 0.0, nan]
    """
    micros = np.round((np.clip(numbers, 0, 1e5) - _epoch(from_1904)) * _DAY_MS) * 1000
    days = np.where(_is_serial(numbers), micros / MICROSECONDS_A_DAY, np.nan)
    if (packed := _is_packed(numbers)).any():
        distinct, places = np.unique(numbers[packed].astype(np.int64), return_inverse=True)
        whole = np.where(distinct < 10**6, distinct * 100 + 1, distinct)
        if len(whole) == 1:  # as in one row, for which Polars is slow
            days[packed] = written_day(str(whole[0]), "day")
        else:
            days[packed] = Parts(pl.Series(whole).cast(pl.String), "day").days()[places]
    return np.where(_is_milliseconds(numbers), numbers / _DAY_MS, days)


def stand_for_days(numbers: Floats, name: str, from_1904: bool = False) -> bool:
    """Say whether a column's numbers are days.

    >>> weekdays = np.array([n for n in range(43346, 43446) if n % 7 > 1], float)
    >>> stand_for_days(weekdays, "x"), stand_for_days(np.arange(29e3, 61e3, 40), "start_date")
    (True, False)
    >>> [stand_for_days(np.array([43346.0, 43357.0]), name) for name in ("start_date", "x")]
    [True, False]
    """
    known = numbers[~np.isnan(numbers)]
    if not known.size:
        return False
    some = known[:: len(known) // _ROWS_JUDGED + 1]
    key = name_key(name)
    if _is_milliseconds(some).all() and _is_milliseconds(known).all():
        return _are_milliseconds(some, key)
    if _mostly_packed(some):
        # A look at some spares most columns of amounts a look at all.
        return _are_packed_days(some, key) and _are_packed_days(known, key)
    is_inside = _SERIALS[0] <= known.min() and known.max() < _SERIALS[1]
    return bool(is_inside) and _are_serials(some - _epoch(from_1904), key)


def _epoch(from_1904: bool) -> int:
    """1970-01-01, as a spreadsheet counts."""
    return 24_107 if from_1904 else 25_569


def _is_serial(numbers: Floats) -> Bools:
    return (numbers >= _SERIALS[0]) & (numbers < _SERIALS[1])


def _is_packed(numbers: Floats) -> Bools:
    """Whole numbers of 6, 8, 12 or 14 digits that start with a year from 1900 to 2099."""
    century = numbers[:, None] / np.array([1e4, 1e6, 1e10, 1e12])
    packed: Bools = ((century >= 19) & (century < 21)).any(axis=1) & (numbers == np.floor(numbers))
    return packed


def _is_milliseconds(numbers: Floats) -> Bools:
    """Counts since 1970, as pandas and JavaScript write dates in JSON."""
    size = np.abs(numbers)
    if not (size >= _DAY_MS).any():
        return np.zeros(len(numbers), bool)
    is_long = (size >= _MILLISECONDS[0]) & (size < _MILLISECONDS[1]) & (size == np.floor(size))
    is_midnight = np.round(np.clip(numbers, *_MIDNIGHTS) / _DAY_MS) * _DAY_MS == numbers
    # 201809031200 is also a moment in 1976, and 0 may be a blank, so the others must show which.
    is_packed = _is_packed(numbers)
    is_clear = (is_long & ~is_packed) | (is_midnight & (size > 0))
    are_most = np.count_nonzero(is_clear) * 2 > np.count_nonzero(size > 0)
    found: Bools = is_long | is_midnight if are_most else is_clear & ~is_packed
    return found


def _are_milliseconds(known: Floats, key: str) -> bool:
    """Midnights prove it, unless they are small enough for durations. Else the name decides."""
    is_named = bool(_DATE_NAME.search(key) or _MOMENT_NAME.search(key))
    if (known % _DAY_MS).any():
        return is_named and bool(np.median(known) > 10 * _YEAR * _DAY_MS or (known < 0).any())
    is_far = np.abs(known).max() > 10 * _YEAR * _DAY_MS
    return bool(is_far) and (is_named or len(np.unique(known)) >= 3)


def _mostly_packed(numbers: Floats) -> bool:
    return bool(_is_packed(numbers).mean() >= 0.5)


def _are_packed_days(known: Floats, key: str) -> bool:
    """By chance, 1 number in 27 has a valid month and day, and 1 in 8 a valid month."""
    distinct = np.unique(known)
    packed = distinct[_is_packed(distinct)]
    valid = packed[~np.isnan(numbered_days(packed))]
    # 0 and 99999999 may stand for "never". A 13th month shows that these are something else.
    others = len(distinct) - len(valid)
    if not valid.size or (others and (others > 2 or len(valid) < 20)):
        return False
    if _DATE_NAME.search(key) or _PERIOD_NAME.search(key):
        return True
    if valid[0] >= 1e6:
        return len(valid) >= 5
    return not others and len(valid) >= 8 and valid[0] // 100 < valid[-1] // 100


def _are_serials(known: Floats, key: str) -> bool:
    """Judge a spreadsheet's day numbers, which `known` counts from 1970."""
    days = np.unique(np.floor(known)).astype(np.int64)
    is_whole = bool((known == np.floor(known)).all())
    # Round amounts with a step of 7, 70 or 700 would keep to one weekday.
    is_workweek = len(days) >= 30 and _avoid_weekends(days) and len(np.unique(days % 7)) == 5
    if is_workweek or (len(days) >= 6 and _end_months(days)):
        return True
    # Amounts are round, or have cents. A time of day has longer fractions.
    step = int(np.gcd.reduce(np.diff(days))) if len(days) >= 10 else 1
    has_cents = (
        not is_whole
        and bool((np.abs(known - known.round(2)) < 1e-9).all())
        and bool((known % 0.25).any())
    )
    if step not in (1, 7, 14, 28) or has_cents:
        return False
    if _DATE_NAME.search(key):
        earliest = -np.inf if named_as_birth(key) else -5000
        return bool(days[0] > earliest and np.quantile(known, 0.9) < _today() + 25 * _YEAR)
    if not _are_recent(days):
        return False
    if _PERIOD_NAME.search(key):
        return True
    # No measurement keeps within a few per cent of its size, in just these years, without a peak.
    span = days[-1] - days[0]
    is_spread = len(days) >= 20 and span <= 10 * _YEAR and known.std() > span / 4.5
    is_numbering = len(days) == len(known) == span + 1
    return bool(is_spread) and not is_numbering and not _OTHER_NAME.search(key)


def _today() -> int:
    return (date.today() - EPOCH.date()).days


def _are_recent(days: Ints) -> bool:
    """From 2000 to next year."""
    return bool(days.min() > 30 * _YEAR and days.max() < _today() + _YEAR)


def _avoid_weekends(days: Ints) -> bool:
    return bool(np.is_busday(days.astype("M8[D]")).all())


def _end_months(days: Ints) -> bool:
    """Say whether all are the first of a month, or all the last."""
    moments = days.astype("M8[D]")
    return any((each == each.astype("M8[M]")).all() for each in (moments, moments + 1))
