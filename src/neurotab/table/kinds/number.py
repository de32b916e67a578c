"""Numbers: amounts in one unit, flags of 0 and 1, and times of day."""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from neurotab.base.arrays import Floats, Ints
from neurotab.base.words import count, show_number
from neurotab.table.kinds.category import CategoryColumn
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
    no_rows,
    reading_notes,
    stop_at_bad_cell,
    unused,
    without_markers,
)
from neurotab.table.spelling import FLAGS, WORDS, canonical, is_gap_word
from neurotab.table.table import Table, as_text, require_polars
from neurotab.table.written.affixes import read_frame
from neurotab.table.written.amounts import Units, Written, numbers_in_either_notation
from neurotab.table.written.digits import DECIMAL_MARK, DIGITS, EITHER_DECIMAL, Mark, plain_numbers
from neurotab.table.written.times import (
    LIKE_A_TIME,
    show_hours,
    stored_hours,
    written_hour,
    written_hours,
)

Clock = Literal["time of day", "length of time"]

# Three decimals are left out: 1.200 may be a thousand and two hundred.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_CLEAR_DIGITS = re.compile(rf"{_PLAIN_NUMBER.pattern}|[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+\.[0-9]+")
# Digits near the start, or the dash of `$ -`.
_LIKE_A_NUMBER = r"^.{0,12}[0-9\uff10-\uff19]|(?:^|[^A-Za-z])[\-\u2013\u2014]"
_DIGITS = re.compile(DIGITS)
_MARK = re.compile(r"[.,]\d")
_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.|$)){4}")
_VERSION = re.compile(r"[0-9]{1,2}(?:\.[12]?[0-9])?")
# The types of number that NumPy has too.
_NUMPYS = frozenset(
    {pl.Float32, pl.Float64}
    | {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
)
_SAMPLE_ROWS = 100
_ROWS_FOR_SIZE = 10_000
_HOURS_A_DAY = 24
_FEW_VALUES = 10
_MOST_IN_OTHER_UNITS = 0.15
_USUAL_DECIMAL: dict[str | None, Mark] = {",": ".", ";": ","}
# Percentages held as fractions stay well under this; those held as 12 for 12% pass it.
_LARGEST_FRACTION = 4


@dataclass(frozen=True, kw_only=True)
class Style:
    """How the training file wrote its numbers. Its marks only break a tie in a later file."""

    separator: str | None = None
    decimal: Mark | None = None
    units: Units = field(default_factory=Units)
    clock: Clock | None = None  # if written like 14:30, and held as 14.5

    @property
    def unit(self) -> str:
        """What a bare number counts, if the cells said."""
        return "hours" if self.clock else self.units.name


@dataclass(frozen=True, kw_only=True)
class NumberReading(Reading):
    """Numbers, and how they were written."""

    decimal: Mark | None = None
    units: Units = field(default_factory=Units)
    clock: Clock | None = None
    percent_rows: Ints = field(default_factory=no_rows)
    limit_rows: Ints = field(default_factory=no_rows)
    other_unit_rows: Ints = field(default_factory=no_rows)  # these are among the bad ones

    @property
    def noun(self) -> str:
        """What a bad cell is not."""
        return self.clock or (f"number in {self.units.name}" if self.units.name else "number")

    def style(self, table: Table) -> Style:
        """Fill in what the column did not show from the rest of its file."""
        decimal = self.decimal or table.notation.of_file(DECIMAL_MARK)
        units = self.units
        if not self.other_unit_rows.size:  # or a letter that was refused would later be read
            units = units.for_size(np.fmax.reduce(self.values[:_ROWS_FOR_SIZE], initial=0))
        return Style(
            separator=table.notation.separator, decimal=decimal, units=units, clock=self.clock
        )


@dataclass(frozen=True, kw_only=True)
class NumberColumn(Column):
    """An amount.

    >>> rate = NumberColumn(name="rate", is_percent=True, has_percents=True, missing=("-1",))
    >>> [rate.read_cell(cell) for cell in (0.25, "12.5%", -1, "n/a")]
    [0.25, 0.125, nan, nan]
    >>> rate.read_cell("ask us") == BAD, rate.read_cell("1.200") == UNSURE
    (True, True)
    >>> rate.show(0.125)
    '12.5%'
    >>> trip = NumberColumn(name="trip", style=Style(units=Units(after=" km")))
    >>> trip.read_cell("12.5km"), trip.read_cell(12.5), trip.show(12.5)
    (12.5, 12.5, '12.5 km')
    """

    title: ClassVar[str] = "Numbers"
    example: ClassVar[str] = "1250.5"

    kind: Literal["number"] = "number"
    is_flag: bool = False  # only 0 and 1, so `true` and `no` can be read too
    is_percent: bool = False  # written like 12%, and held as 0.12
    has_percents: bool = False  # in any cell at all
    magnitude: float = 0.0  # a power of two above every value, to tell 12 from 12%
    has_words: bool = False  # training took some as gaps, and so scoring does
    has_other_units: bool = False  # likewise
    style: Style = Style()

    @classmethod
    def guess(cls, cells: Cells) -> Guess | None:
        dtype = cells.series.dtype
        if dtype == pl.String:
            if not _mostly_numbers(cells):
                return None
        elif not (dtype.is_numeric() or dtype in (pl.Duration, pl.Time, pl.Null)):
            return None
        reading = read_numbers(cells)
        if _mixes_units(reading):
            # Labels such as `2 days` and `3 weeks` do well as categories, and need no remark.
            if cells.series.n_unique() <= 2 * _FEW_VALUES:
                return None
            return Guess(CategoryColumn, reason="it mixes units", note=_mixed_note(cells, reading))
        if not few_are_bad(cells, reading) or _are_bands(reading):
            return Guess(CategoryColumn, reason="it mixes numbers with words")
        reason = None if reading.clock else _digits_reason(cells.series, reading.values)
        if reason := reason or _dotted_reason(cells):
            return Guess(CategoryColumn, reason=reason)
        return Guess(cls, reading)

    @classmethod
    def fit(cls, cells: Cells, guess: Guess, *, keep: bool) -> Fitted:
        name = cells.name
        reading = guess.reading
        if not isinstance(reading, NumberReading):
            reading = read_numbers(cells, insist=True)
        known = known_values(cells, reading, "number")
        has_gaps = len(known) < len(reading.values)
        low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
        varies = low < high or has_gaps
        if not keep and (reason := constant_reason(is_empty=not known.size, varies=varies)):
            return unused(name, reason)
        column = cls(
            name=name,
            reason=guess.reason or _units_reason(reading),
            missing=tuple(cells.missing),
            has_gaps=has_gaps,
            is_flag=(low, high) == (0, 1) and _all_whole(known),
            is_percent=len(reading.percent_rows) * 2 > len(known),
            has_percents=bool(reading.percent_rows.size),
            magnitude=2.0 ** min(math.frexp(max(-low, high))[1], 1023),
            has_words=len(reading.bad_rows) > len(reading.other_unit_rows),
            has_other_units=bool(reading.other_unit_rows.size),
            style=reading.style(cells.table),
        )
        return Fitted(column, reading.values, reading_notes(cells, reading, reading.noun))

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable(self, "amount"),)

    def read(self, table: Table, name: str, bad_cells: BadCells) -> Reading:
        reading = self._read_cells(cells := Cells(table, name, self.missing))
        if reading.bad_rows.size:
            is_expected = np.where(
                np.isin(reading.bad_rows, reading.other_unit_rows),
                self.has_other_units,
                self.has_words,
            )
            unexpected = replace(reading, bad_rows=reading.bad_rows[~is_expected])
            stop_at_bad_number(cells, unexpected, bad_cells)
        return self._check_percentages(cells, reading, bad_cells)

    def _read_cells(self, cells: Cells) -> NumberReading:
        reading = read_numbers(cells, self.style)
        return _with_flags(cells, reading) if self.is_flag else reading

    def read_plain(self, table: Table, name: str) -> NDArray[Any] | None:
        cells = table.column(name)
        if self.missing or self.is_percent or self.style.clock or type(cells.dtype) not in _NUMPYS:
            return None
        numbers = cells.to_numpy()  # With a gap, whole numbers become floats too.
        if numbers.dtype.kind != "f":
            return numbers
        is_odd = np.isinf(numbers) if self.has_gaps else ~np.isfinite(numbers)
        return None if np.count_nonzero(is_odd) else numbers

    def accepting(self, table: Table) -> "NumberColumn":
        reading = self._read_cells(Cells(table, self.name, self.missing))
        return replace(
            self,
            has_words=self.has_words or len(reading.bad_rows) > len(reading.other_unit_rows),
            has_other_units=self.has_other_units or bool(reading.other_unit_rows.size),
        )

    def read_cell(self, cell: Any) -> float:
        kind = type(cell)
        if kind is float or kind is int:
            if abs(cell) <= self._largest_bare:
                return math.nan if self.missing and float(cell) in self.gap_values else cell
            return math.nan if cell != cell or cell in self.gap_values else UNSURE
        if kind is bool and self.is_flag and not self.missing:
            return float(cell)
        if kind is not str:
            return math.nan if cell is None else UNSURE
        if _PLAIN_NUMBER.fullmatch(cell):
            return self.read_cell(float(cell))
        if self.has_percents and cell.endswith("%") and _PLAIN_NUMBER.fullmatch(cell[:-1]):
            value = float(f"{cell[:-1]}e-2")
            return math.nan if value in self.gap_values else value
        if not WORDS.fullmatch(cell):
            return self._read_time(cell) if self.style.clock else self._read_with_unit(cell)
        if is_gap_text(cell, self.missing):
            return math.nan
        # `read` lets a word pass where training did, and its message names the unit.
        word = UNSURE if self.has_words or self.style.unit else BAD
        return FLAGS.get(canonical(cell), word) if self.is_flag else word

    def _read_time(self, cell: str) -> float:
        hours = written_hour(cell)
        return hours if hours <= self._largest_bare and not self.missing else UNSURE

    def _read_with_unit(self, cell: str) -> float:
        found = _DIGITS.search(cell)
        if self.missing or not (found and _CLEAR_DIGITS.fullmatch(found[0])):
            return UNSURE
        affixes = read_frame(f"{cell[: found.start()]}0{cell[found.end() :]}")
        meant = affixes and self.style.units.meaning(affixes)
        if not meant or meant.is_limit or meant.lead or meant.exponent < 0:
            return UNSURE
        return self.read_cell(meant.sign * float(f"{found[0].replace(',', '')}e{meant.exponent}"))

    def cell(self, *values: float) -> Cell:
        (value,) = values
        if math.isnan(value):
            return None
        return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)

    def show(self, *values: float) -> str:
        (value,) = values
        if math.isnan(value):
            return super().show(value)
        if self.style.clock:
            return show_hours(value)
        number = f"{show_number(value * 100)}%" if self.is_percent else show_number(value)
        return self.style.units.show(number)

    @cached_property
    def gap_values(self) -> frozenset[float]:
        return _marked_numbers(self.missing)

    @property
    def form_hints(self) -> dict[str, object]:
        unit = self.style.unit
        return {"is_percent": self.is_percent} | ({"unit": unit} if unit else {})

    @cached_property
    def _largest_bare(self) -> float:
        """The largest number that means itself. Beyond it, 12 is 12%, and 930 is no hour."""
        if self.style.clock == "time of day":
            return _HOURS_A_DAY
        return max(1, 2 * self.magnitude) if self.is_percent else sys.float_info.max

    def _check_percentages(
        self, cells: Cells, reading: NumberReading, bad_cells: BadCells
    ) -> Reading:
        """Catch 12 where training had 12%, and the reverse: either is out by a hundred times."""
        rows = reading.percent_rows
        if self.is_percent:
            rows = np.setdiff1d(np.flatnonzero(np.abs(reading.values) > self._largest_bare), rows)
            problem = "has no % sign, but training's cells did. Write 12% or 0.12, not 12."
        elif rows.size and not self.has_percents and self.magnitude > _LARGEST_FRACTION:
            problem = "has a % sign, but training's cells had none. Write it as they were written."
        else:
            return reading
        if rows.size and bad_cells == "stop":
            raise cells.table.cell_error(cells.name, int(rows[0]), problem)
        values = reading.values.copy()
        values[rows] = np.nan
        return replace(reading, values=values, bad_rows=np.union1d(reading.bad_rows, rows))


KIND = NumberColumn


def read_numbers(
    cells: Cells, trained: Style | None = None, *, insist: bool = False
) -> NumberReading:
    """Read a column as numbers. `trained` is the training file's style, when scoring.

    `insist` takes a unit even where the cells look like codes.
    """
    series = cells.series
    if trained.clock if trained else _mostly_times(cells):
        reading = _read_times(series, trained.clock if trained else None)
    elif series.dtype == pl.Duration:
        reading = NumberReading(values=(series.dt.total_microseconds() / 1e6).to_numpy())
    elif series.dtype.is_numeric():
        reading = NumberReading(values=series.cast(pl.Float64).to_numpy())
    else:
        reading = _read_written_numbers(cells, trained, insist)
    unknown = np.isinf(reading.values)
    if cells.missing:
        unknown |= np.isin(reading.values, [*_marked_numbers(cells.missing)])
        if reading.clock:
            unknown |= np.isin(reading.values, written_hours(pl.Series(cells.missing)))
    if unknown.any():
        reading = replace(reading, values=np.where(unknown, np.nan, reading.values))
    reading = without_markers(cells, reading)
    if trained is None and reading.bad_rows.size:
        known = reading.values[~np.isnan(reading.values)]
        are_flags = known.size and known.min() == 0 and known.max() == 1 and _all_whole(known)
        if are_flags or (insist and not known.size):
            return _with_flags(cells, reading)
    return reading


def stop_at_bad_number(cells: Cells, reading: NumberReading, bad_cells: BadCells | None) -> None:
    """`stop_at_bad_cell`, with an example in the file's own notation and the column's unit."""
    example = reading.units.show(NumberColumn.example.replace(".", reading.decimal or "."))
    stop_at_bad_cell(cells, reading, reading.noun, "14:30" if reading.clock else example, bad_cells)


def _with_flags(cells: Cells, reading: NumberReading) -> NumberReading:
    """Read `yes`, `false` and the like among the bad cells."""
    if not reading.bad_rows.size:
        return reading
    words = as_text(cells.series.gather(reading.bad_rows))
    flags = {word: FLAGS.get(canonical(word), np.nan) for word in words.unique()}
    values = reading.values.copy()
    values[reading.bad_rows] = [flags[word] for word in words]
    still_bad = reading.bad_rows[np.isnan(values[reading.bad_rows])]
    return replace(reading, values=values, bad_rows=still_bad)


def _units_reason(reading: NumberReading) -> str | None:
    if reading.clock:
        return f"a {reading.clock}"
    return f"unit: {reading.units.name}" if reading.units.name else None


def _mixes_units(reading: NumberReading) -> bool:
    others = len(reading.other_unit_rows) if reading.units.name else 0
    if others < 2:
        return False
    numbers = others + int(np.count_nonzero(~np.isnan(reading.values)))
    return others > _MOST_IN_OTHER_UNITS * numbers


def _mixed_note(cells: Cells, reading: NumberReading) -> str:
    first = cells.table.row_name(int(reading.other_unit_rows[0]))
    return (
        f"Column {cells.name!r} mixes units, so it was not read as numbers: "
        f"{count(len(reading.other_unit_rows), 'cell')}, from data row {first}, "
        f"are not in {reading.units.name}. Convert them to one unit."
    )


def _are_bands(reading: NumberReading) -> bool:
    """Tell the answers 0, 1, 2 and `3+`, or `<10` and `<50`, from measurements with limits."""
    if len(reading.limit_rows) <= 0.02 * len(reading.values):
        return False
    known = reading.values[~np.isnan(reading.values)]
    distinct = len(np.unique(known))
    return distinct <= _FEW_VALUES and len(known) >= 2 * distinct


def _mostly_times(cells: Cells) -> bool:
    if cells.series.dtype != pl.String:
        return cells.series.dtype == pl.Time
    sample = cells.sample
    some = sample.to_list()[:: len(sample) // 30 + 1]
    if sum(1 for cell in some if LIKE_A_TIME.fullmatch(cell)) * 2 <= len(some):
        return False
    # Beside 1:02:03, the cell 59:30 counts minutes, and 12:30 could count either.
    has_seconds = sample.str.contains(r":\d\d:")
    return not (has_seconds.any() and (written_hours(sample.filter(~has_seconds)) > 24).any())


def _read_times(series: pl.Series, clock: Clock | None) -> NumberReading:
    """Read times as hours. A bare number is hours too."""
    text = as_text(series)
    values = stored_hours(series) if series.dtype in (pl.Time, pl.Duration) else written_hours(text)
    if clock is None:
        is_long = np.count_nonzero(values > _HOURS_A_DAY) > 1  # one may be a slip
        clock = "length of time" if is_long else "time of day"
    is_filled = text.is_not_null().to_numpy()
    if (rows := np.flatnonzero(np.isnan(values) & is_filled)).size:
        values[rows] = plain_numbers(text.gather(rows), ".").to_numpy()
    if clock == "time of day":
        values[np.abs(values) > _HOURS_A_DAY] = np.nan
    if (rows := np.flatnonzero(np.isnan(values) & is_filled)).size:
        rows = rows[~is_gap_word(text.gather(rows)).to_numpy()]
    return NumberReading(values=values, bad_rows=rows, clock=clock)


def _marked_numbers(missing: Sequence[str]) -> frozenset[float]:
    if not missing:
        return frozenset()
    require_polars()  # Records need it for little else.
    values = numbers_in_either_notation(pl.Series(missing, dtype=pl.String))
    return frozenset(values.drop_nulls().drop_nans())


def _read_written_numbers(cells: Cells, trained: Style | None, insist: bool) -> NumberReading:
    text = as_text(cells.series)
    if any(cell.startswith(" ") for cell in _first_filled(text)):
        text = text.str.strip_prefix(" ")
    start = text.head(_SAMPLE_ROWS)
    if start.cast(pl.Int64, strict=False).null_count() == start.null_count():
        # Whole numbers mean the same in every notation.
        whole = text.cast(pl.Int64, strict=False)
        if whole.null_count() == text.null_count():
            return NumberReading(values=whole.cast(pl.Float64).to_numpy())
    decimal, note = _settle_decimal(cells.table, cells.name, text, trained)
    plain = plain_numbers(text, decimal or ".")
    if plain.null_count() == text.null_count():
        return NumberReading(values=plain.to_numpy(), decimal=decimal, note=note)
    rows = (plain.is_null() & text.is_not_null()).arg_true().to_numpy()
    rest = text.gather(rows)
    if markers := set(map(canonical, cells.missing)):
        marked = [spelling for spelling in rest.unique() if canonical(spelling) in markers]
        rest = rest.replace(marked, "") if marked else rest
    values = plain.to_numpy(writable=True)
    written = Written(rest, decimal or ".")
    units = trained.units if trained else written.settle(values, cells.name, insist=insist)
    amounts = written.amounts(units)
    values[rows] = amounts.values
    unread = np.flatnonzero(np.isnan(amounts.values))
    return NumberReading(
        values=values,
        bad_rows=rows[unread[~is_gap_word(rest.gather(unread)).to_numpy()]],
        note=note,
        decimal=decimal,
        units=units,
        percent_rows=rows[amounts.is_percent],
        limit_rows=rows[amounts.is_limit],
        other_unit_rows=rows[amounts.has_other_unit],
    )


def _first_filled(text: pl.Series) -> Iterator[str]:
    """For so few cells, Python is quicker than Polars, which counts in a wide table."""
    return filter(None, text.head(_SAMPLE_ROWS).to_list())


def _settle_decimal(
    table: Table, name: str, text: pl.Series, trained: Style | None
) -> tuple[Mark | None, str | None]:
    if not (any(map(_MARK.search, _first_filled(text))) or text.str.contains(_MARK.pattern).any()):
        return None, None
    if name in table.notation.with_points:
        return ".", None
    if proven := table.notation.of_column(DECIMAL_MARK, name):
        return proven, None
    unsure = text.str.contains(EITHER_DECIMAL).arg_true()
    if unsure.is_empty():
        return None, None
    separator = table.notation.separator
    usual = _USUAL_DECIMAL.get(separator)
    if trained and trained.decimal:
        # Another separator suggests another region, and then training's mark proves nothing.
        if separator == trained.separator or usual in (None, trained.decimal):
            return trained.decimal, None
    elif usual != ",":
        cell = text[unsure[0]].strip()
        note = f"Column {name!r}: read the comma in cells like {cell!r} as marking thousands."
        return ".", note if "," in cell else None
    raise table.cell_error(
        name,
        unsure[0],
        "could have a decimal mark or a thousands mark, and no other cell shows which. "
        "Write thousands without a mark (1200), or decimals with a fourth digit (1.2000).",
    )


def _mostly_numbers(cells: Cells) -> bool:
    """Say whether enough of some text cells are numbers for reading all to be worth a try."""
    sample = cells.sample
    enough = 0.4 * len(sample)
    if plain_numbers(sample, ".").count() >= enough:
        return True
    if sample.str.contains(_LIKE_A_NUMBER).sum() < enough:
        return False
    if _mostly_times(cells):
        return True
    marks: tuple[Mark, ...] = (".", ",") if sample.str.contains(r"\d[.,]\d").any() else (".",)
    for mark in marks:
        written = Written(sample, mark)
        amounts = written.amounts(units := written.settle(np.zeros(0), cells.name))
        is_number = ~np.isnan(amounts.values) | (amounts.has_other_unit & bool(units.name))
        if is_number.sum() >= enough:
            return True
    return False


def _digits_reason(cells: pl.Series, values: Floats) -> str | None:
    """Say why digits are text: as a number they would lose zeros, or their last digits."""
    if not (cells.dtype == pl.String or cells.dtype.is_integer()):
        return None
    if 2**53 <= np.fmax.reduce(values) < 1e24:
        text = as_text(cells).filter(~np.isnan(values))
        if text.str.contains(r"^\s*\d+\s*$").all():
            return "too many digits for a measurement"
    if cells.dtype == pl.String and not (values[:100] % 1 > 0).any():
        if cells.str.len_bytes().max() == len(f"{max(np.fmin.reduce(values), 0):.0f}"):
            return None  # no cell has room for padding
        # Only a cell that sorts before "1", and is not a lone 0, can start with padding.
        lead = " " if cells.head(100).str.starts_with(" ").all() else ""
        padded = cells.filter((cells < f"{lead}1") & (cells.str.len_bytes() > len(lead) + 1))
        if padded.str.contains(r"^\s*0\d+\s*$").any() and not (values % 1 > 0).any():
            return "codes with leading zeros"
    return None


def _dotted_reason(cells: Cells) -> str | None:
    """Say why the points among digits are no decimal or thousands marks."""
    if cells.series.dtype != pl.String:
        return None
    spellings = set(cells.sample.to_list())
    if spellings and all(map(_ADDRESS.fullmatch, spellings)):
        return "network addresses"
    # As amounts, 1.1 and 1.10 would be one value, and others would end like 1.05 or 1.75.
    has_both = any(cell.endswith(".10") and cell[:-1] in spellings for cell in spellings)
    return "version numbers" if has_both and all(map(_VERSION.fullmatch, spellings)) else None


def _all_whole(known: Floats) -> bool:
    return all((part == np.floor(part)).all() for part in (known[:100], known))
