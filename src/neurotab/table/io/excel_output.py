"""Writing a workbook in which numbers are numbers, and text never becomes a formula.

What Excel has no type for, such as a time with a zone, is written as text that loses nothing.
"""

import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, BinaryIO

import polars as pl
import xlsxwriter

from neurotab.base.errors import OutputError
from neurotab.base.words import quote
from neurotab.table.io.layout import is_blank
from neurotab.table.table import Table, as_text
from neurotab.table.written.digits import DECIMAL_MARK

_ROWS, _COLUMNS, _LETTERS = 1_048_576, 16_384, 32_767
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?$"
_MILLISECONDS_A_DAY = 86_400_000
_PARTS_OF_A_MILLISECOND = {"ms": 1, "us": 10**3, "ns": 10**6}
_TIME_FORMATS: dict[Any, str] = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}

_Write = Callable[[int, int, Any], object]


def write_workbook(
    batches: Iterable[pl.DataFrame], headers: Sequence[str], stream: BinaryIO, like: Table | None
) -> None:
    """Write one sheet. `like` is the input, whose notation the cells keep."""
    with open_workbook(stream, like) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for at, header in enumerate(headers):
            write_text(sheet, header, None, 0, at, header)
        row = 0
        for frame in batches:
            check_size(row + frame.height, frame.width)
            for at, dtype in enumerate(frame.dtypes):
                if shape := _TIME_FORMATS.get(dtype.base_type()):
                    sheet.set_column(at, at, len(shape) + 4)  # or else Excel shows ####
            columns = [column_writer(book, sheet, cells, like, {}) for cells in frame]
            for place in range(frame.height):
                row += 1
                for at, (write, cells) in enumerate(columns):
                    if cells[place] is not None:
                        write(row, at, cells[place])


@contextmanager
def open_workbook(stream: BinaryIO, like: Table | None) -> Iterator[Any]:
    """Give a workbook whose rows must be written in order. It goes into `stream` once whole."""
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        options = {
            "constant_memory": True,
            "tmpdir": scratch,
            "use_zip64": True,
            # As in the input, so that its bare day numbers still mean the same days.
            "date_1904": like is not None and like.counts_from_1904,
        }
        try:
            with xlsxwriter.Workbook(packed, options) as book:
                yield book
        except xlsxwriter.exceptions.FileCreateError as error:
            raise OSError(str(error)) from error
    stream.write(packed.getvalue())


def check_size(rows: int, columns: int) -> None:
    """Refuse a table that no sheet can hold under its header."""
    if rows >= _ROWS or columns > _COLUMNS:
        raise OutputError(
            f"An Excel sheet holds {_ROWS - 1:,} rows and {_COLUMNS:,} columns, and this "
            "table has more. Write .csv or .parquet."
        )


def write_text(sheet: Any, column: str, style: Any, row: int, at: int, cell: str) -> None:
    """Write a cell that stays text, whatever it looks like."""
    # Excel counts an emoji as two letters. XlsxWriter would cut the cell short, silently.
    if len(cell) * 2 > _LETTERS and len(cell.encode("utf-16-le")) > _LETTERS * 2:
        place = f"data row {row}" if row else "its name"
        raise OutputError(
            f"Column {quote(column)}, {place}: an Excel sheet holds {_LETTERS:,} letters in a "
            "cell, and this one has more. Write .csv or .parquet."
        )
    if cell.startswith("<r>"):
        # XlsxWriter would copy this into the sheet as markup, unless it comes in pieces.
        sheet.write_rich_string(row, at, cell[:1], cell[1:2], cell[2:], *filter(None, [style]))
    else:
        sheet.write_string(row, at, cell, style)


def column_writer(
    book: Any, sheet: Any, cells: pl.Series, like: Table | None, look: Mapping[str, Any]
) -> tuple[_Write, list[Any]]:
    """Return how to write a column's cells, and the cells. `look` has properties of a format."""

    def styled(shape: str) -> Any:
        return book.add_format({"num_format": shape, **look})

    plain = book.add_format(look) if look else None
    as_words = partial(write_text, sheet, cells.name, plain)
    cells = cells.alias("cell")
    if cells.dtype == pl.Boolean:
        return lambda row, at, cell: sheet.write_boolean(row, at, cell, plain), cells.to_list()
    if cells.dtype.is_temporal() and (ticks := _milliseconds(cells, book.date_1904)) is not None:
        style = styled(_TIME_FORMATS[cells.dtype.base_type()] + ".000" * (ticks % 1000 != 0).any())
        days = (ticks / _MILLISECONDS_A_DAY).to_list()
        return lambda row, at, cell: sheet.write_number(row, at, cell, style), days
    if cells.dtype.is_float() and not cells.is_infinite().any():
        # By way of its digits, a 32-bit 0.1 does not become 0.100000001.
        numbers = cells if cells.dtype == pl.Float64 else cells.cast(pl.String).cast(pl.Float64)
        write_float = (
            partial(sheet.write_number, cell_format=plain) if plain else sheet.write_number
        )
        return write_float, numbers.fill_nan(None).to_list()
    if cells.dtype in (pl.Time, pl.Duration):
        return as_words, cells.dt.to_string("iso").to_list()
    text = as_text(cells)
    # Excel keeps 15 digits, so a longer id has to stay text.
    digits = text.str.count_matches(r"\d")
    fits = text.str.contains(_NUMBER) & (digits <= 15)
    if not ((cells.dtype.is_numeric() or _has_points(like)) and (fits | is_blank(text)).all()):
        return as_words, text.to_list()
    if (digits > 11).any() and not text.str.contains(".", literal=True).any():
        plain = styled("0")  # or else Excel shows a long id as 1.23457E+11
    decimals = text.str.extract(r"\.(\d*0)$").str.len_bytes().drop_nulls().unique()
    padded = {places: styled("0." + "0" * places) for places in decimals}

    def write(row: int, at: int, cell: str) -> object:
        if not cell.strip():
            return as_words(row, at, cell)
        style = padded.get(len(cell.partition(".")[2]), plain) if cell.endswith("0") else plain
        return sheet.write_number(row, at, float(cell), style)

    return write, text.to_list()


def _has_points(like: Table | None) -> bool:
    """Say whether the input's text of plain digits, with any point, means the number it shows."""
    if like is None:
        return True
    decimal = like.notation.of_file(DECIMAL_MARK)
    return decimal == "." or (decimal is None and like.notation.separator != ";")


def _milliseconds(cells: pl.Series, from_1904: bool) -> pl.Series | None:
    """Count times from the workbook's day 0, or return None if Excel cannot hold them all."""
    if cells.dtype == pl.Date:
        cells = cells.cast(pl.Datetime("ms"))
    if isinstance(cells.dtype, pl.Datetime):
        # Excel believes in a 29 February 1900, and has no dates before its day 0.
        if cells.dtype.time_zone or (cells.dt.year() <= (1904 if from_1904 else 1900)).any():
            return None
        day_zero = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30)
        start = (datetime(1970, 1, 1) - day_zero).days * _MILLISECONDS_A_DAY
    else:
        start = 0
    ticks = cells.to_physical()
    parts = _PARTS_OF_A_MILLISECOND[getattr(cells.dtype, "time_unit", "ns")]
    return None if (ticks % parts != 0).any() else ticks // parts + start
