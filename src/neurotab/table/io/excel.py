"""Reading a workbook: choosing the sheet, and keeping each cell's own type and digits."""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import polars as pl

from neurotab.base.errors import TableError, suggest
from neurotab.base.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from neurotab.table.io import layout
from neurotab.table.io.sieve import data_rows
from neurotab.table.io.source import Source
from neurotab.table.spelling import names_by_key, same_names
from neurotab.table.table import Table, check_width, whole_table

if TYPE_CHECKING:
    from fastexcel import ExcelReader


_CELL_PLACE = re.compile(rb"""\br\s*=\s*["']([A-Za-z]+)(\d+)["']""")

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
