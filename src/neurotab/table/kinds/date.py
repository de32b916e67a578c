"""Dates, as days since 1970-01-01."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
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
from neurotab.table.kinds.number import NumberColumn, NumberReading
from neurotab.table.notation import Convention
from neurotab.table.spelling import WORDS, is_gap_word
from neurotab.table.table import Table, as_text, require_polars
from neurotab.table.written.amounts import numbers_in_either_notation
from neurotab.table.written.dates import (
    EPOCH,
    MONTH_AND_NUMBER,
    USUAL_LAST_YEAR,
    Order,
    Parts,
    iso_days,
    last_year_for,
    settle_century,
    show_days,
    stored_day,
    stored_days,
    written_day,
    years_of,
)
from neurotab.table.written.day_numbers import could_be_days, numbered_days, stand_for_days
from neurotab.table.written.times import stored_hours

_SMALL, _LARGE = r"(?:0?[1-9]|1[0-2])", r"(?:1[3-9]|2\d|3[01])"
_BREAK = r"(?:[/\-]|\. ?)"
_REST = rf"{_BREAK}(?:\d{{4}}|\d\d)\.?(?:$|[\s,T])"
_EITHER_ORDER = rf"^\s*(?:[A-Za-z]+,? )?{_SMALL}{_BREAK}{_SMALL}{_REST}"
_YEAR_LAST = rf"^\s*(?:[A-Za-z]+,? )?(\d{{1,2}}){_BREAK}(\d{{1,2}}){_REST}"
_ISO_DAY = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}")
_DAY_NUMBER = re.compile("[1-9][0-9]{0,14}")
_POINTED = r"^\s*\d+\."
_HALF_CONVERTED = 3  # dates in ISO form among others, from which a spreadsheet is suspected
_AN_AMOUNT = "^[^0-9A-Za-z]*[0-9]+(?:[., ][0-9]{3})*(?:[.,][0-9]+)?[^0-9A-Za-z]*$"
_LIKE_A_DATE = (
    "[0-9]{4}|[0-9][ ,./-]+[^ ,./-]+[ ,./-]+[0-9]{2}|[0-9][A-Za-z]{3}[0-9]{2}|" + MONTH_AND_NUMBER
)


@dataclass(frozen=True, kw_only=True)
class DateReading(Reading):
    """Days, and how they were written."""

    order: Order | None = None
    last_year: int | None = None  # if years had two digits, the latest that those can mean
    is_monthly: bool = False
    were_numbers: bool = False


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
    last_year: int = USUAL_LAST_YEAR  # the latest that a year of two digits can mean
    is_monthly: bool = False  # every date is a month, so `Nov-17` has a year and not a day
    has_words: bool = False  # training took some as gaps, and so scoring does
    day_of_times: float | None = None  # format 1 learned a workbook's times as moments of this day

    @classmethod
    def guess(cls, cells: Cells) -> Guess | None:
        dtype = cells.series.dtype
        if dtype in (pl.Date, pl.Datetime) or (dtype == pl.String and _mostly_dates(cells.sample)):
            reading = read_dates(cells)
            return Guess(cls, reading) if few_are_bad(cells, reading) else None
        start, from_1904 = (
            cells.sample if dtype == pl.String else cells.series,
            cells.table.counts_from_1904,
        )
        if not could_be_days(start, cells.name, from_1904):
            return None
        as_numbers = NumberColumn.guess(cells)
        numbers = as_numbers.reading if as_numbers else None
        if not isinstance(numbers, NumberReading) or numbers.units.name:
            return as_numbers
        if not stand_for_days(numbers.values, cells.name, from_1904):
            return as_numbers
        days = numbered_days(numbers.values, from_1904)
        is_plain = cells.series.cast(pl.Float64, strict=False).count() == cells.series.count()
        if is_plain and (np.isnan(days) == np.isnan(numbers.values)).all():
            reading = DateReading(values=days, were_numbers=True)
        else:  # as scoring will read them, to which `50k` is no day
            reading = replace(read_dates(cells), were_numbers=True)
        return Guess(cls, reading, "numbers that stand for dates")

    @classmethod
    def fit(cls, cells: Cells, guess: Guess, *, keep: bool) -> Fitted:
        reading = guess.reading if isinstance(guess.reading, DateReading) else read_dates(cells)
        known = known_values(cells, reading, "date")
        has_gaps = len(known) < len(reading.values)
        ends = np.array([known.min(), known.max()] if known.size else [0.0, 0.0])
        varies = has_gaps or ends[0] < ends[1]
        if not keep and (reason := constant_reason(is_empty=not known.size, varies=varies)):
            return unused(cells.name, reason)
        first, last = years_of(ends)
        column = cls(
            name=cells.name,
            reason=guess.reason,
            missing=tuple(cells.missing),
            has_gaps=has_gaps,
            order=reading.order,
            # A marker's short year was read in the usual way, and must keep its meaning.
            last_year=reading.last_year
            or (USUAL_LAST_YEAR if cells.missing else last_year_for(first, last, cells.name)),
            is_monthly=reading.is_monthly or (not reading.bad_rows.size and _are_months(known)),
            has_words=bool(reading.bad_rows.size),
        )
        return Fitted(column, reading.values, reading_notes(cells, reading, "date"))

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable(self, "day"),)

    def read(self, table: Table, name: str, bad_cells: BadCells) -> Reading:
        cells = Cells(table, name, self.missing)
        reading = read_dates(cells, self)
        if not self.has_words:
            stop_at_bad_cell(cells, reading, "date", self.example, bad_cells)
        return reading

    def accepting(self, table: Table) -> "DateColumn":
        reading = self.read(table, self.name, "missing")
        return replace(self, has_words=self.has_words or bool(reading.bad_rows.size))

    def read_cell(self, cell: Any) -> float:
        if type(cell) is not str:
            return math.nan if cell is None or (type(cell) is float and cell != cell) else UNSURE
        if _ISO_DAY.fullmatch(cell):
            with suppress(ValueError):
                days = float((date.fromisoformat(cell) - EPOCH.date()).days)
                return math.nan if days in self.gap_values else days
        if not WORDS.fullmatch(cell):
            return UNSURE
        return math.nan if is_gap_text(cell, self.missing) else UNSURE if self.has_words else BAD

    def read_few(self, cells: Sequence[Any], around: Sequence[str]) -> list[float] | None:
        types = {type(cell) for cell in cells if cell is not None}
        if len(types) > 1 or not types <= {str, int, date, datetime}:
            return None
        orders: set[Order] = self._possible_orders(cells, around) if str in types else {"day"}
        values = []
        for cell in cells:
            if (value := self.read_cell(cell)) == UNSURE:
                found = {self._day(cell, order) for order in orders}
                if len(found) != 1 or (days := found.pop()) is None:
                    return None
                value = math.nan if days in self.gap_values else days
            values.append(value)
        return values

    def _possible_orders(self, cells: Sequence[str | None], around: Sequence[str]) -> set[Order]:
        """Every order that `_settle_order` could choose, or none if it might refuse the cells."""
        year_last = [cell for cell in cells if cell and re.match(_YEAR_LAST, cell)]
        if not year_last:
            return {"day"}
        if len(cells) - len(year_last) >= _HALF_CONVERTED:
            return set()
        if proven := _proven_orders(year_last):
            return proven
        usual = self.order or ("day" if all(re.match(_POINTED, c) for c in year_last) else None)
        return {usual} | _proven_orders(around) if usual else {"day", "month"}

    def _day(self, cell: str | int | date, order: Order) -> float | None:
        # A table holds a time with a zone as text.
        if isinstance(cell, date) and not (isinstance(cell, datetime) and cell.tzinfo):
            return stored_day(cell)
        if isinstance(cell, int) and not 0 <= cell < 10**15:
            return None
        days = written_day(text := str(cell), order, self.last_year, is_monthly=self.is_monthly)
        if math.isnan(days) and _DAY_NUMBER.fullmatch(text):
            days = numbered_days(np.array([float(text)]), False).item()
        return None if math.isnan(days) else days

    def cell(self, *values: float) -> Cell:
        (days,) = values
        return None if math.isnan(days) else show_days(days)

    @cached_property
    def gap_values(self) -> frozenset[float]:
        return _marked_days(self.missing, self.order, self.last_year)


KIND = DateColumn


def read_dates(cells: Cells, trained: DateColumn | None = None) -> DateReading:
    """Read a column as days since 1970. `trained` is what training made of it, when scoring."""
    if cells.series.dtype in (pl.Date, pl.Datetime):
        reading = DateReading(values=stored_days(cells.series))
    elif cells.series.dtype == pl.Time and trained and trained.day_of_times:
        reading = DateReading(values=trained.day_of_times + stored_hours(cells.series) / 24)
    else:
        reading = _read_written_dates(cells.table, cells.name, as_text(cells.series), trained)
    if cells.missing:
        # A marker was written for the training file, and keeps that file's order.
        settled = trained or reading
        marked = [*_marked_days(cells.missing, settled.order, settled.last_year)]
        values = np.where(np.isin(reading.values, marked), np.nan, reading.values)
        reading = replace(reading, values=values)
    return without_markers(cells, reading)


def _marked_days(
    missing: Sequence[str], order: Order | None, last_year: int | None
) -> frozenset[float]:
    if not missing:
        return frozenset()
    require_polars()  # Records need it for little else.
    days = Parts(pl.Series(missing, dtype=pl.String), order or "day").days(last_year)
    return frozenset(days[~np.isnan(days)].tolist())


def _mostly_dates(sample: pl.Series) -> bool:
    if sample.str.contains(_LIKE_A_DATE).sum() * 2 < len(sample):
        return False
    if sample.str.contains(_AN_AMOUNT).sum() >= 0.4 * len(sample):
        # A number would not keep the zero of 04.2015.
        is_month = sample.str.contains(r"^[01][0-9]\.(?:19|20)[0-9]{2}$")
        return bool(is_month.all() and sample.str.starts_with("0").any())
    if np.isfinite(iso_days(sample)).mean() > 0.5:
        return True
    is_monthly = _lack_a_part(sample)
    if _are_seasons(sample) or (is_monthly and not _name_years(sample)):
        return False
    has_order = sample.str.contains(_YEAR_LAST).any()
    orders: tuple[Order, ...] = ("day", "month") if has_order else ("day",)
    readings = (Parts(sample, order, is_monthly=is_monthly).days() for order in orders)
    return any(np.isfinite(days).mean() > 0.5 for days in readings)


def _are_months(days: Floats) -> bool:
    some = days[:: len(days) // 100 + 1].astype("M8[D]")
    return bool(some.size and (some == some.astype("M8[M]")).all())


def _are_seasons(sample: pl.Series) -> bool:
    """2010/11 beside 2011/12 is no November."""
    found = [re.fullmatch("[0-9]{2}([0-9]{2})[-/]([0-9]{2})", cell) for cell in sample.to_list()]
    return all(each and int(each[1]) + 1 == int(each[2]) for each in found)


def _lack_a_part(cells: pl.Series) -> bool:
    """Say whether most cells are like `Nov-17`, and so lack either a day or a year."""
    return bool(cells.str.contains(MONTH_AND_NUMBER).sum() * 2 > len(cells))


def _name_years(sample: pl.Series) -> bool:
    """Say whether the 17 in `Nov-17` is a year. Days fill 1 to 31, and `SET-17` is a code."""
    pairs = sample.filter(sample.str.contains(MONTH_AND_NUMBER))
    last_number = "([0-9]+)[^0-9]*$"
    digits = pairs.str.extract(last_number)
    numbers = digits.cast(pl.Int8).to_numpy()
    is_worded = pairs.str.contains("[A-Za-z]").any()
    months = (
        pairs.str.replace(last_number, "") if not is_worded else pairs.str.replace("[0-9]+", "")
    )
    # Marks such as 07/10 have one number after the stroke.
    if months.n_unique() < 2 or (not is_worded and digits.n_unique() < 3):
        return False
    if numbers.min() == 0 or numbers.max() > 31:
        return True
    return not (digits.str.len_bytes().min() == 1 or (numbers.min() <= 7 and numbers.max() >= 28))


def _read_written_dates(
    table: Table, name: str, text: pl.Series, trained: DateColumn | None
) -> DateReading:
    values = iso_days(text)
    rows = np.flatnonzero(np.isnan(values) & text.is_not_null().to_numpy())
    if not rows.size:
        return DateReading(values=values)
    rest = text.gather(rows)
    spellings = rest.unique(maintain_order=True)
    order, note = _settle_order(table, name, spellings, trained)
    if order and not spellings.str.contains(_EITHER_ORDER).any():
        _check_not_half_converted(table, name, text)
    is_monthly = (
        trained.is_monthly
        if trained
        else _lack_a_part(spellings.filter(spellings.str.contains("[0-9]")))
    )
    parts = Parts(spellings, order or "day", is_monthly=is_monthly)
    last_year = trained.last_year if trained else settle_century(parts.short_years, name)
    if last_year and not trained:
        century = f"Column {name!r}: read years of two digits as {last_year - 99} to {last_year}."
        note = f"{note} {century}" if note else century
    days = parts.days(last_year)
    if (bad := np.isnan(days)).any():
        serials = numbers_in_either_notation(spellings).to_numpy()
        days = np.where(bad, numbered_days(serials, table.counts_from_1904), days)
        bad = np.isnan(days) & ~is_gap_word(spellings).to_numpy()
    places = rest.cast(pl.Enum(spellings)).to_physical().to_numpy()
    values[rows] = days[places]
    return DateReading(
        values=values,
        bad_rows=rows[bad[places]],
        note=note,
        order=order,
        last_year=last_year,
        is_monthly=is_monthly,
    )


def _check_not_half_converted(table: Table, name: str, text: pl.Series) -> None:
    """A spreadsheet of another region converts 03/09/2018, wrongly, and leaves 14/09/2018."""
    converted = text.str.contains(r"^\d{4}-\d\d-(?:0\d|1[0-2])")
    if (
        converted.sum() >= _HALF_CONVERTED
        and converted.sum() == text.str.contains(r"^\d{4}-\d\d-").sum()
    ):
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
    if year_last.str.contains(_POINTED).all():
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
    return rf"^\s*(?:[A-Za-z]+,? )?{first}{_BREAK}{second}{_REST}"


_DATE_ORDER = Convention[Order]({"day": _proof_of_order("day"), "month": _proof_of_order("month")})


def _proven_orders(cells: Sequence[str]) -> set[Order]:
    proofs = _DATE_ORDER.proofs.items()
    return {order for order, proof in proofs for cell in cells if re.match(proof, cell)}
