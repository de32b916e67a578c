"""Writing an Excel sheet in which numbers are numbers, and text never becomes a formula."""

import io
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, BinaryIO

import polars as pl

from neurotab.base.errors import OutputError
from neurotab.table.cells import as_text
from neurotab.table.layout import is_blank

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_LETTERS = 1_048_576, 16_384, 32_767
_EXCEL_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?$"


def write_workbook(
    batches: Iterable[pl.DataFrame], headers: Sequence[str], stream: BinaryIO, *, as_numbers: bool
) -> None:
    """Write one sheet. With `as_numbers`, text columns of plain digits become numbers."""
    import xlsxwriter  # Only workbooks pay for the import.

    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        options = {
            "constant_memory": True,
            "tmpdir": scratch,
            "remove_timezone": True,
            "use_zip64": True,
        }
        try:
            with xlsxwriter.Workbook(packed, options) as book:
                sheet = book.add_worksheet()
                sheet.freeze_panes(1, 0)
                for at, header in enumerate(headers):
                    _write_text(sheet, 0, at, header)
                row = 0
                for frame in batches:
                    _check_fits(row + frame.height, frame)
                    columns = [_excel_column(book, sheet, cells, as_numbers) for cells in frame]
                    for place in range(frame.height):
                        row += 1
                        for at, (write, cells) in enumerate(columns):
                            if cells[place] is not None:
                                write(row, at, cells[place])
        except xlsxwriter.exceptions.FileCreateError as error:
            raise OSError(str(error)) from error
    stream.write(packed.getvalue())


def _write_text(sheet: Any, row: int, at: int, cell: str) -> None:
    if cell.startswith("<r>"):
        # XlsxWriter would copy this into the sheet as markup, unless it comes in pieces.
        sheet.write_rich_string(row, at, cell[:1], cell[1:2], cell[2:])
    else:
        sheet.write_string(row, at, cell)


def _check_fits(rows: int, frame: pl.DataFrame) -> None:
    texts = (cells.alias("cell") for cells in frame if cells.dtype == pl.String)
    too_long = any((cells.str.len_chars() > _EXCEL_LETTERS).any() for cells in texts)
    if rows >= _EXCEL_ROWS or frame.width > _EXCEL_COLUMNS or too_long:
        raise OutputError(
            f"An Excel sheet holds {_EXCEL_ROWS - 1:,} rows, {_EXCEL_COLUMNS:,} columns and "
            f"{_EXCEL_LETTERS:,} letters a cell, and this table has more. Write .csv or .parquet."
        )


def _excel_column(
    book: Any, sheet: Any, cells: pl.Series, as_numbers: bool
) -> tuple[Callable[[int, int, Any], object], list[Any]]:
    """Return how to write a column's cells, and the cells."""
    cells = cells.alias("cell")
    if cells.dtype == pl.Boolean:
        return sheet.write_boolean, cells.to_list()
    if cells.dtype in (pl.Date, pl.Datetime) and (cells.dt.year() > 1900).all():
        shape = "yyyy-mm-dd" if cells.dtype == pl.Date else "yyyy-mm-dd hh:mm:ss"
        style = book.add_format({"num_format": shape})
        return lambda row, at, cell: sheet.write_datetime(row, at, cell, style), cells.to_list()
    if cells.dtype.is_float() and not cells.is_infinite().any():
        return sheet.write_number, cells.fill_nan(None).to_list()
    text = as_text(cells)
    # Excel keeps 15 digits, so a longer id has to stay text.
    fits = text.str.contains(_EXCEL_NUMBER) & (text.str.count_matches(r"\d") <= 15)
    if not ((as_numbers or cells.dtype.is_numeric()) and (fits | is_blank(text)).all()):
        return partial(_write_text, sheet), text.to_list()
    decimals = text.str.extract(r"\.(\d*0)$").str.len_bytes().drop_nulls().unique()
    padded = {digits: book.add_format({"num_format": "0." + "0" * digits}) for digits in decimals}

    def write(row: int, at: int, cell: str) -> object:
        if not cell.strip():
            return sheet.write_string(row, at, cell)
        style = padded.get(len(cell.partition(".")[2])) if cell.endswith("0") else None
        return sheet.write_number(row, at, float(cell), style)

    return write, text.to_list()
