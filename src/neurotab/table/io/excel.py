"""Excel workbooks, in and out.

Reading chooses the sheet, and keeps each cell's own type and digits. Writing keeps numbers as
numbers, and never lets text become a formula.
"""

import io
import logging
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, Literal

import polars as pl

from neurotab.base.errors import OutputError, TableError, suggest
from neurotab.base.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from neurotab.table.io import layout
from neurotab.table.io.layout import is_blank
from neurotab.table.io.sieve import data_rows
from neurotab.table.io.source import Source
from neurotab.table.spelling import names_by_key, same_names
from neurotab.table.table import Table, as_text, check_width, whole_table

if TYPE_CHECKING:
    from fastexcel import ExcelReader


_CELL_PLACE = re.compile(rb"""\br\s*=\s*["']([A-Za-z]+)(\d+)["']""")

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_LETTERS = 1_048_576, 16_384, 32_767
_EXCEL_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?$"

# Without a handler, fastexcel's remark on every empty column goes to standard error.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read_workbook(source: Source, sheet: str | int | None, needed: Sequence[str]) -> Table:
    """Read the sheet that was asked for, or else the one with the needed columns."""
    import fastexcel  # Writing does not pay for the import.

    content = b"".join(chunk for chunk, _ in source.chunks(2**24))
    try:
        if content.startswith(b"PK"):
            _check_size(source.name, content)
        book = fastexcel.read_excel(content)
        name, text = _choose_sheet(source.name, book, sheet, needed)
        shown = f"{source.name}, sheet {name!r}" if len(book.sheet_names) > 1 else source.name
        return _read_sheet(shown, book, name, text, needed)
    except TableError:
        raise
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ValueError,
        pl.exceptions.PanicException,
    ) as error:
        raise TableError(
            f"{source.name} is not a workbook that can be read: it is damaged, has a password, "
            "or is another kind of archive. Save the table again as .xlsx or CSV."
        ) from error


def _check_size(source: str, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise TableError(
                f"{source} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes, which is the limit. "
                "Save the table as CSV or Parquet."
            )
        # The parser holds every cell up to the last, so one stray far cell could exhaust memory.
        for member in archive.namelist():
            if "worksheets/" in member and member.endswith(".xml"):
                rows = columns = 0
                with archive.open(member) as xml:
                    while places := _CELL_PLACE.findall(xml.read(2**22)):
                        rows = max(rows, int(places[-1][1][:10]))
                        columns = max(columns, *map(_column_number, {at for at, _ in places}))
                if rows * columns > MAX_SHEET_CELLS:
                    raise TableError(
                        f"{source} has a sheet of {rows:,} rows by {columns:,} columns, and the "
                        f"limit is {MAX_SHEET_CELLS:,} cells. Delete stray cells, or use CSV."
                    )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters.upper()[:-6:-1]))


def _load(
    book: "ExcelReader",
    sheet: str,
    dtype: Literal["string", "float", "boolean"] | None,
    rows: range | None = None,
) -> pl.DataFrame:
    return book.load_sheet(
        sheet,
        header_row=None,
        skip_rows=rows.start if rows else 0,
        n_rows=len(rows) if rows else None,
        schema_sample_rows=None,
        dtypes=dtype,
    ).to_polars()


def _first_rows(text: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in text.head(layout.SAMPLE_ROWS).rows()]


def _choose_sheet(
    source: str, book: "ExcelReader", sheet: str | int | None, needed: Sequence[str]
) -> tuple[str, pl.DataFrame]:
    names = book.sheet_names
    if sheet is not None:
        numbered = [name for number, name in enumerate(names, 1) if str(number) == str(sheet)]
        found = same_names(str(sheet), names_by_key(names)) or numbered
        if not found:
            raise TableError(f"{source} has no sheet {sheet!r}. {suggest(str(sheet), names)}")
        return found[0], _load(book, found[0], "string")
    sheets = {name: text for name in names if (text := _load(book, name, "string")).height}
    if not sheets:
        raise TableError(f"{source} is empty. It needs a row of column names, and rows of data.")
    scores = {
        name: max(layout.names_found(row, needed) for row in _first_rows(text))
        for name, text in sheets.items()
    }
    best = [name for name in sheets if scores[name] == max(scores.values())]
    if len(best) > 1 and needed:
        # A sheet that describes the columns names them too, but not in its header.
        best = [name for name in best if _heads(sheets[name], needed)] or best
    if len(best) > 1:
        raise TableError(
            f"{source} has several sheets that could be the table: {', '.join(map(repr, best))}. "
            "Choose one with --sheet."
        )
    return best[0], sheets[best[0]]


def _heads(text: pl.DataFrame, needed: Sequence[str]) -> bool:
    rows = _first_rows(text)
    try:
        return layout.names_found(rows[layout.find_layout("", rows, ()).header_row], needed) > 0
    except TableError:
        return False


def _read_sheet(
    source: str, book: "ExcelReader", sheet: str, text: pl.DataFrame, needed: Sequence[str]
) -> Table:
    check_width(source, text.width)
    sample = _first_rows(text)
    found = layout.find_layout(source, sample, needed)
    places, skipped = data_rows(source, text, found)
    headers, notes = found.headers, [*found.notes, *skipped]
    text = text[places]
    kept = [
        at
        for at, header in enumerate(headers)
        if header.strip() or not layout.is_blank(text.to_series(at)).all()
    ]
    notes += layout.skipped_note(len(headers) - len(kept), "column")
    columns, with_points = text.get_columns(), set[int]()
    if len(places):
        rows = range(places[0], places[-1] + 1)
        columns, with_points = _typed(book, sheet, text, rows, places - rows.start)
    return whole_table(
        source,
        [headers[at] for at in kept],
        [columns[at] for at in kept],
        notes=notes,
        with_points=[place for place, at in enumerate(kept) if at in with_points],
    )


def _typed(
    book: "ExcelReader", sheet: str, text: pl.DataFrame, rows: range, places: pl.Series
) -> tuple[list[pl.Series], set[int]]:
    """Return each column in its own type, and the places of those that mix numbers with words."""
    columns, unsure = text.get_columns(), []
    for at, cells in enumerate(_load(book, sheet, None, rows)[places]):
        written = columns[at]
        # fastexcel takes words such as `None` for gaps, and TRUE among numbers for 1.
        is_whole = cells.null_count() == written.null_count() and not (
            cells.dtype.is_numeric() and written.is_in(["true", "false"]).any()
        )
        if is_whole and cells.dtype != pl.String:
            columns[at] = _narrowed(cells)
        elif written.cast(pl.Float64, strict=False).count():
            unsure.append(at)
    with_points: set[int] = set()
    if unsure:
        floats = _load(book, sheet, "float", rows)[places]
        # Only a cell that Excel holds as a number can be had as true or false.
        truths = _load(book, sheet, "boolean", rows)[places]
        for at in unsure:
            exact = floats.to_series(at)
            is_fraction = (truths.to_series(at).is_not_null() & (exact % 1 != 0)).fill_null(False)
            if is_fraction.any():
                # As text, fastexcel rounds a number to nine decimals.
                columns[at] = exact.cast(pl.String).zip_with(is_fraction, columns[at])
                with_points.add(at)
    return columns, with_points


def _narrowed(cells: pl.Series) -> pl.Series:
    """Excel has only floats and moments, so find the whole numbers and plain dates."""
    if cells.dtype.is_float() and ((cells % 1 == 0) & (cells.abs() < 2**53)).all():
        return cells.cast(pl.Int64)
    if cells.dtype == pl.Datetime and (cells.dt.truncate("1d") == cells).all():
        return cells.cast(pl.Date)
    return cells


def write_workbook(
    batches: Iterable[pl.DataFrame], headers: Sequence[str], stream: BinaryIO, *, as_numbers: bool
) -> None:
    """Write one sheet. With `as_numbers`, text columns of plain digits become numbers."""
    import xlsxwriter  # Reading does not pay for the import.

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
