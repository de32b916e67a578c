"""Days and lengths of time, as options give them and messages show them."""

import re
from datetime import date, timedelta
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from neurotab.base.errors import OptionError
from neurotab.table.written.dates import Parts, show_days

Length: TypeAlias = str | int | timedelta
AsOf: TypeAlias = str | date

_LONGEST = 3653
_DAYS_IN = {"d": 1.0, "w": 7.0, "m": 365.25 / 12, "y": 365.25}
_LENGTH = re.compile(r"([0-9]{1,6}) *(d|days?|w|weeks?|m|mo|months?|y|years?)?")


def parse_length(option: str, given: object) -> int:
    """Return a length of time in whole days.

    >>> [parse_length("horizon", each) for each in ("90d", "13w", "3 months", "1y", 30)]
    [90, 91, 91, 365, 30]
    """
    days = 0.0
    if isinstance(given, timedelta) and not given % timedelta(1):
        days = given.days
    elif isinstance(given, str | Integral) and (
        found := _LENGTH.fullmatch(str(given).strip().lower())
    ):
        days = int(found[1]) * _DAYS_IN[(found[2] or "d")[0]]
    if not 1 <= days <= _LONGEST:
        raise OptionError(
            f"--{option} cannot be {given!r}. Give whole days, weeks, months or years, such as "
            "90d, 13w, 3m or 1y, up to ten years."
        )
    return round(days)


def parse_day(given: object) -> int:
    """Return the day that `--as-of` names, counted from 1970-01-01.

    >>> parse_day("1970-01-31"), parse_day("19700131"), parse_day(date(1970, 1, 31))
    (30, 30, 30)
    """
    text = pl.Series([given.isoformat()[:10] if isinstance(given, date) else str(given)])
    one, other = (Parts(text, order).days()[0] for order in ("day", "month"))
    day = np.fmax(one, other)
    if np.isnan(day) or day != np.fmin(one, other):
        raise OptionError(
            f"--as-of cannot be {given!r}. Give a date as year-month-day, like 2018-09-03, or a "
            "column of the --join table."
        )
    return int(day // 1)


def show_day(day: float) -> str:
    """Write a day as `2018-09-03`."""
    return show_days(float(day))
