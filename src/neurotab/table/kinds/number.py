"""Numbers as people write them: `1,299.99`, `1.299,99`, `$1,200`, `12%`, `(300)`."""

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.base.words import show_number
from neurotab.table import identifiers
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
    reading_notes,
    stop_at_bad_cell,
    unused,
    without_markers,
)
from neurotab.table.notation import Convention
from neurotab.table.spelling import TRUTH, WORDS, canonical, is_gap_word
from neurotab.table.table import Table, as_text, require_polars

Mark = Literal[".", ","]

_CURRENCY = r"(?:(?:US|R|A|C|NZ|HK)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr\.?|zł|Kč)"
_EXPONENT = r"(?:[eE][+-]?[0-9]+)"
_AROUND = rf"(?:[\s()%+\-\u2212']|{_CURRENCY})*"
_SPACERS = r"\s'\u2019"
# 1,200 or 1.200: a thousand times larger under one mark than under the other.
_EITHER_DECIMAL = rf"^{_AROUND}[1-9]\d{{0,2}}[.,]\d{{3}}{_AROUND}$"
# Three decimals are left out: 1.200 may be a thousand and two hundred.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_SAMPLE_ROWS = 100
_USUAL_DECIMAL: dict[str | None, Mark] = {",": ".", ";": ","}
# Percentages held as fractions stay well under this; those held as 12 for 12% pass it.
_LARGEST_FRACTION = 4


@dataclass(frozen=True, kw_only=True)
class Style:
    """How the training file wrote its numbers. It breaks a tie in a later file."""

    separator: str | None = None
    decimal: Mark | None = None


@dataclass(frozen=True, kw_only=True)
class NumberReading(Reading):
    """Numbers, and how they were written."""

    decimal: Mark | None = None
    percent_rows: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    def style(self, table: Table) -> Style:
        """Fill in what the column did not show from the rest of its file."""
        decimal = self.decimal or table.notation.of_file(DECIMAL_MARK)
        return Style(separator=table.notation.separator, decimal=decimal)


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
    """

    title: ClassVar[str] = "Numbers"
    example: ClassVar[str] = "1250.5"

    kind: Literal["number"] = "number"
    is_flag: bool = False  # only 0 and 1, so `true` and `no` can be read too
    is_percent: bool = False  # written like 12%, and held as 0.12
    has_percents: bool = False  # in any cell at all
    magnitude: float = 0.0  # a power of two above every value, to tell 12 from 12%
    style: Style = Style()

    @classmethod
    def guess(cls, cells: Cells) -> Guess | None:
        dtype = cells.series.dtype
        if dtype == pl.String:
            if not mostly_numbers(cells.sample):
                return None
        elif not (dtype.is_numeric() or dtype in (pl.Duration, pl.Null)):
            return None
        reading = read_numbers(cells)
        if not few_are_bad(cells, reading):
            return Guess(CategoryColumn, reason="it mixes numbers with words")
        if reason := _digits_reason(cells.series, reading.values):
            return Guess(CategoryColumn, reason=reason)
        return Guess(cls, reading)

    @classmethod
    def fit(cls, cells: Cells, guess: Guess, *, keep: bool) -> Fitted:
        name = cells.name
        reading = guess.reading if isinstance(guess.reading, NumberReading) else read_numbers(cells)
        known = known_values(cells, reading, "number")
        has_gaps = len(known) < len(reading.values)
        low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
        if not keep:
            if reason := constant_reason(is_empty=not known.size, varies=low < high or has_gaps):
                return unused(name, reason)
            if _all_whole(known):
                if reason := identifiers.numbering_reason(name, known):
                    return unused(name, reason)
                if identifiers.is_code(name, known):
                    as_codes = Guess(CategoryColumn, reason="its name says these are codes")
                    return CategoryColumn.fit(cells, as_codes, keep=False)
        column = cls(
            name=name,
            reason=guess.reason,
            missing=tuple(cells.missing),
            has_gaps=has_gaps,
            is_flag=(low, high) == (0, 1) and _all_whole(known),
            is_percent=len(reading.percent_rows) * 2 > len(known),
            has_percents=bool(reading.percent_rows.size),
            magnitude=2.0 ** min(math.frexp(max(-low, high))[1], 1023),
            style=reading.style(cells.table),
        )
        return Fitted(column, reading.values, reading_notes(cells, reading, "number"))

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (Variable(self, "amount"),)

    def read(self, table: Table, name: str, bad_cells: BadCells) -> Reading:
        cells = Cells(table, name, self.missing)
        reading = read_numbers(cells, self.style)
        if self.is_flag and reading.bad_rows.size:
            words = as_text(cells.series.gather(reading.bad_rows))
            truths = {word: TRUTH.get(canonical(word), np.nan) for word in words.unique()}
            values = reading.values.copy()
            values[reading.bad_rows] = [truths[word] for word in words]
            still_bad = reading.bad_rows[np.isnan(values[reading.bad_rows])]
            reading = replace(reading, values=values, bad_rows=still_bad)
        stop_at_bad_number(cells, reading, bad_cells)
        return self._check_percentages(cells, reading, bad_cells)

    def read_cell(self, cell: Any) -> float:
        kind = type(cell)
        if kind is float or kind is int:
            if abs(cell) <= self._largest_bare:
                return math.nan if self.missing and float(cell) in self.gap_values else cell
            return math.nan if cell != cell or cell in self.gap_values else UNSURE
        if kind is not str:
            return math.nan if cell is None else UNSURE
        if _PLAIN_NUMBER.fullmatch(cell):
            return self.read_cell(float(cell))
        if self.has_percents and cell.endswith("%") and _PLAIN_NUMBER.fullmatch(cell[:-1]):
            value = float(f"{cell[:-1]}e-2")
            return math.nan if value in self.gap_values else value
        if not WORDS.fullmatch(cell):
            return UNSURE
        if is_gap_text(cell, self.missing):
            return math.nan
        return TRUTH.get(canonical(cell), BAD) if self.is_flag else BAD

    def cell(self, *values: float) -> Cell:
        (value,) = values
        if math.isnan(value):
            return None
        return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)

    def show(self, *values: float) -> str:
        if self.is_percent and not math.isnan(values[0]):
            return f"{show_number(values[0] * 100)}%"
        return super().show(*values)

    @cached_property
    def gap_values(self) -> frozenset[float]:
        return _marked_numbers(self.missing)

    @property
    def form_hints(self) -> dict[str, object]:
        return {"is_percent": self.is_percent}

    @cached_property
    def _largest_bare(self) -> float:
        """The largest number that needs no % sign. Beyond it, 12 probably stands for 12%."""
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


def read_numbers(cells: Cells, trained: Style | None = None) -> NumberReading:
    """Read a column as numbers. `trained` is the training file's style, when scoring."""
    series = cells.series
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / 1e6
    if series.dtype.is_numeric():
        reading = NumberReading(values=series.cast(pl.Float64).to_numpy())
    else:
        reading = _read_written_numbers(cells.table, cells.name, as_text(series), trained)
    unknown = np.isinf(reading.values)
    if cells.missing:
        unknown |= np.isin(reading.values, [*_marked_numbers(cells.missing)])
    if unknown.any():
        reading = replace(reading, values=np.where(unknown, np.nan, reading.values))
    return without_markers(cells, reading)


def stop_at_bad_number(cells: Cells, reading: NumberReading, bad_cells: BadCells | None) -> None:
    """`stop_at_bad_cell`, with an example in the file's own notation."""
    example = NumberColumn.example.replace(".", reading.decimal or ".")
    stop_at_bad_cell(cells, reading, "number", example, bad_cells)


def _marked_numbers(missing: Sequence[str]) -> frozenset[float]:
    if not missing:
        return frozenset()
    require_polars()  # Records need it for little else.
    values = numbers_in_either_notation(pl.Series(missing, dtype=pl.String))
    return frozenset(values.drop_nulls().drop_nans())


def _read_written_numbers(
    table: Table, name: str, text: pl.Series, trained: Style | None
) -> NumberReading:
    start = text.head(_SAMPLE_ROWS).drop_nulls()
    if start.str.starts_with(" ").any():
        text, start = text.str.strip_prefix(" "), start.str.strip_prefix(" ")
    if not start.cast(pl.Int64, strict=False).has_nulls():
        # Whole numbers mean the same in every notation.
        whole = text.cast(pl.Int64, strict=False)
        if whole.null_count() == text.null_count():
            return NumberReading(values=whole.cast(pl.Float64).to_numpy())
    decimal, note = _settle_decimal(table, name, text, trained)
    plain = plain_numbers(text, decimal or ".")
    if plain.null_count() == text.null_count():
        return NumberReading(values=plain.to_numpy(), decimal=decimal, note=note)
    rows = (plain.is_null() & text.is_not_null()).arg_true().to_numpy()
    rest = text.gather(rows)
    written = written_numbers(rest, decimal or ".")
    values = plain.to_numpy(writable=True)
    values[rows] = written.to_numpy()
    bad = written.is_null() & ~is_gap_word(rest)
    percent = written.is_not_null() & rest.str.contains("[%\uff05]")
    return NumberReading(
        values=values,
        bad_rows=rows[bad.to_numpy()],
        note=note,
        decimal=decimal,
        percent_rows=rows[percent.to_numpy()],
    )


def _settle_decimal(
    table: Table, name: str, text: pl.Series, trained: Style | None
) -> tuple[Mark | None, str | None]:
    if not any(part.str.contains(r"[.,]\d").any() for part in (text.head(_SAMPLE_ROWS), text)):
        return None, None
    if name in table.notation.with_points:
        return ".", None
    if proven := table.notation.of_column(DECIMAL_MARK, name):
        return proven, None
    unsure = text.str.contains(_EITHER_DECIMAL).arg_true()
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


def mostly_numbers(sample: pl.Series) -> bool:
    """Say whether enough of some text cells are numbers for reading all to be worth a try."""
    enough = 0.4 * len(sample)
    if plain_numbers(sample, ".").count() >= enough:
        return True
    if sample.str.contains(r"^\D{0,6}\d[^-/]*-?$").sum() < enough:
        return False
    return any(written_numbers(sample, mark).count() >= enough for mark in (".", ","))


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


def _all_whole(known: Floats) -> bool:
    return all((part == np.floor(part)).all() for part in (known[:100], known))


def plain_numbers(cells: pl.Series, decimal: Mark) -> pl.Series:
    """Quickly read the cells that hold only digits, a sign and `decimal`. Others become null.

    >>> plain_numbers(pl.Series(["-1,5", "1.200"]), ",").to_list()
    [-1.5, None]
    """
    if decimal == ",":
        cells = cells.str.replace_many([",", "."], [".", "_"])
    return cells.cast(pl.Float64, strict=False)


def written_numbers(cells: pl.Series, decimal: Mark) -> pl.Series:
    """Read numbers with grouping, currency, brackets or a per cent sign. Others become null.

    >>> cells = ["$1,299.99", "12,34,567", "1'299", "(300)", "300-", "12%", "1,23"]
    >>> written_numbers(pl.Series(cells), ".").to_list()
    [1299.99, 1234567.0, 1299.0, -300.0, -300.0, 0.12, None]
    >>> written_numbers(pl.Series(["1.299,99 €", "1 299,5", "1.5"]), ",").to_list()
    [1299.99, 1299.5, None]
    """
    text = (
        pl.col("cell")
        .str.normalize("NFKC")
        .str.replace_all("[\u2212\u2013]", "-")
        .str.replace(_CURRENCY, "")
        .str.strip_chars()
        .str.strip_prefix("'")
        .str.replace(r"^\(([^+\-]*)\)$", "-${1}")
        .str.replace(r"^([^+\-]*)-$", "-${1}")
    )
    cell = pl.col("cell")
    digits = cell.str.replace_all(f"[{_marks(decimal)[1]}{_SPACERS}]", "")
    # Moving the exponent, unlike dividing by 100, gives exactly what 0.123 would.
    digits = digits.str.replace(",", ".", literal=True).str.replace("%", "e-2", literal=True)
    valid = cell.str.contains(rf"^[+-]?\s*{_digits(decimal)}\s*%?\s*$")
    numbers = pl.when(valid).then(digits).cast(pl.Float64, strict=False)
    return cells.to_frame("cell").select(text).select(numbers).to_series()


def numbers_in_either_notation(cells: pl.Series) -> pl.Series:
    """`written_numbers` with a decimal point, or where that fails, with a decimal comma."""
    return written_numbers(cells, ".").fill_null(written_numbers(cells, ","))


def _marks(decimal: Mark) -> tuple[str, str]:
    return (r"\.", ",") if decimal == "." else (",", r"\.")


def _digits(decimal: Mark) -> str:
    mark, other = _marks(decimal)
    spacer = f"[{other}{_SPACERS}]"
    # Groups of two are Indian: 12,34,567.
    indian = r"|(?:,[0-9]{2})*" if decimal == "." else ""
    whole = rf"[1-9][0-9]{{0,2}}(?:(?:{spacer}[0-9]{{3}})*{indian}){spacer}[0-9]{{3}}|[0-9]+"
    return rf"(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+){_EXPONENT}?"


def _proof_of_decimal(decimal: Mark) -> str:
    """Return a pattern for the cells that are a number only if `decimal` is the decimal mark.

    >>> cells = pl.Series(["1,5", "0,125", "1.234.567", "1,200"])
    >>> cells.str.contains(_proof_of_decimal(",")).to_list()
    [True, True, True, False]
    """
    mark, other = _marks(decimal)
    whole = rf"[\d{other}{_SPACERS}]"
    forms = (
        rf"{whole}*{mark}(?:\d{{1,2}}|\d{{4,}}|\d+{_EXPONENT})",
        rf"(?:0?|\d{whole}{{3,}}){mark}\d{{3}}",
        rf"\d{{1,3}}(?:{other}\d{{2,3}})+{other}\d{{3}}",
    )
    return rf"^{_AROUND}(?:{'|'.join(forms)}){_AROUND}$"


def _implied_by_thousands(rows: pl.DataFrame, separator: str | None) -> Mark | None:
    """Beside 856, 1.710 has a thousands mark: decimals would be 856.000, or else 1.71.

    >>> _implied_by_thousands(pl.DataFrame({"area": ["856", "1.710"]}), ";")
    ','
    """
    if separator in (None, ","):
        return None
    marks: set[Mark] = set()
    for cells in rows:
        text = cells.alias("cell")
        if text.str.contains(r"^\s*[1-9]\d\d\s*$").any():
            grouping = text.str.extract(r"^\s*[1-9]\d{0,2}([.,])\d\d0\s*$").drop_nulls()
            marks |= {"," if mark == "." else "." for mark in grouping.unique()}
    return marks.pop() if len(marks) == 1 else None


DECIMAL_MARK = Convention[Mark](
    {".": _proof_of_decimal("."), ",": _proof_of_decimal(",")}, _implied_by_thousands
)
