"""Reading a workbook: choosing the sheet, and keeping each cell's own type and digits."""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from neurotab.base.errors import TableError, is_panic, suggest
from neurotab.table.io import layout
from neurotab.table.io.excel_cells import as_written, in_one_type, split_columns
from neurotab.table.io.excel_survey import Package, Place, Watch, cell_name, open_package
from neurotab.table.io.sieve import data_rows
from neurotab.table.io.source import Source
from neurotab.table.spelling import names_by_key, same_names
from neurotab.table.table import Table, check_width, whole_table

_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    ParseError,
    pl.exceptions.PolarsError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)
_MOST_HEADER_ROWS = 3
_ODS_DURATION = re.compile(r"(-?)PT(\d{1,9})H(\d\d)M(\d\d(?:\.\d+)?)S")


def read_workbook(source: Source, sheet: str | int | None, needed: Sequence[str]) -> Table:
    """Read the sheet that was asked for, or else the visible one with the needed columns."""
    content = b"".join(chunk for chunk, _ in source.chunks(2**24))
    with _explaining_damage(source.name):
        package = open_package(source.name, content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        places = _candidates(source.name, book, sheet)
        rows: dict[str, int] = {}

        def watch(sheet_name: str, so_far: int) -> None:
            rows[sheet_name] = so_far
            if source.check_rows and len(places) == 1:
                source.check_rows(_surely_data(so_far))

        names = book.sheet_names
        loaded = (_Sheet.load(book, package, at, partial(watch, names[at])) for at in places)
        chosen = _choose(source.name, book, loaded, needed) if len(places) > 1 else next(loaded)
        name = chosen.parsed.name
        shown = f"{source.name}, sheet {name!r}" if len(book.sheet_names) > 1 else source.name
        if sheet is None and chosen.is_empty:
            raise _no_table(source.name, book)
        if source.check_rows:
            source.check_rows(_surely_data(rows.get(name, 0)))
        grid = chosen.grid()
    del book, loaded, chosen
    return replace(_read_grid(shown, grid, needed), counts_from_1904=package.counts_from_1904)


def _surely_data(filled_rows: int) -> int:
    """Allow for a heading, and for a title and a total around every row."""
    return (filled_rows - layout.SAMPLE_ROWS) // 3


@contextmanager
def _explaining_damage(source: str) -> Iterator[None]:
    try:
        yield
    except TableError:
        raise
    except BaseException as error:
        if not (isinstance(error, _DAMAGE) or is_panic(error)):
            raise
        raise TableError(
            f"{source} is not a workbook that can be read: it is damaged, has a password, "
            "or is another kind of archive. Save the table again as .xlsx or CSV."
        ) from error


@dataclass(frozen=True)
class _Grid:
    """A sheet's cells as Python values. Its places count from `start`, its first cell."""

    rows: list[list[Any]]
    start: Place
    merged: list[tuple[range, range]]  # rows and columns
    uncalculated: list[Place]

    def fill_down(self, first_row: int) -> bool:
        """Fill the first column of each merged range from this row on, and say if there was any."""
        tall = [
            (self.rows[row], columns.start, value)
            for rows, columns in self.merged
            if rows.start >= first_row
            and (value := self.rows[rows.start][columns.start]) is not None
            for row in rows[1:]
            # A row that holds nothing of its own is only a space between rows.
            if any(cell not in (None, "") for cell in self.rows[row])
        ]
        for cells, column, value in tall:
            cells[column] = value
        return bool(tall)

    def fill_across(self, data: set[int]) -> bool:
        """Fill merged ranges in the data rows, and say whether there were any."""
        wide = [
            (self.rows[row], columns)
            for rows, columns in self.merged
            for row in rows
            if len(columns) > 1
            and row in data
            # What stands alone across a row is a heading, and no column's value.
            and sum(cell is not None for cell in self.rows[row]) > 1
        ]
        for cells, columns in wide:
            cells[columns.start : columns.stop] = [cells[columns.start]] * len(columns)
        return bool(wide)

    def name_of(self, row: int, column: int) -> str:
        return cell_name(self.start[0] + row, self.start[1] + column)


@dataclass(frozen=True)
class _Sheet:
    """A sheet that the parser holds, with what the survey found."""

    parsed: CalamineSheet
    merged: list[tuple[Place, Place]]
    uncalculated: list[Place]
    has_durations_as_text: bool

    @classmethod
    def load(cls, book: CalamineWorkbook, package: Package, place: int, watch: Watch) -> "_Sheet":
        survey = package.survey(place, watch)
        parsed = book.get_sheet_by_index(place, load_merged_cells=survey.merged is None)
        merged = parsed.merged_cell_ranges if survey.merged is None else survey.merged
        return cls(parsed, merged, survey.uncalculated, package.has_durations_as_text)

    @property
    def is_empty(self) -> bool:
        return self.parsed.start is None and not self.uncalculated

    def first_rows(self) -> layout.Rows:
        rows = self.parsed.to_python(nrows=layout.SAMPLE_ROWS, empty_as_none=True)
        return _first_rows(as_written(split_columns(rows)))

    def grid(self) -> _Grid:
        rows: list[list[Any]] = self.parsed.to_python(empty_as_none=True)
        top, left = self.parsed.start or min(self.uncalculated, default=(0, 0))
        if self.uncalculated:
            rows, (top, left) = _with_placeholders(rows, (top, left), self.uncalculated)
        if self.has_durations_as_text:
            rows = [
                [_ods_cell(cell) if type(cell) is str else cell for cell in row] for row in rows
            ]
        height, width = len(rows), len(rows[0]) if rows else 0
        merged = [
            (
                range(first[0] - top, min(last[0] - top + 1, height)),
                range(first[1] - left, min(last[1] - left + 1, width)),
            )
            for first, last in self.merged
            if 0 <= first[0] - top < height and 0 <= first[1] - left < width
        ]
        if sum(len(down) * len(across) for down, across in merged) > 10 * height * width:
            raise ValueError("Merged ranges lie over each other.")
        uncalculated = [(row - top, column - left) for row, column in self.uncalculated]
        return _Grid(rows, (top, left), merged, uncalculated)


def _with_placeholders(
    rows: list[list[Any]], start: Place, places: list[Place]
) -> tuple[list[list[Any]], Place]:
    """Put 0 in these places, so that a row of nothing but formulas is still seen as a row."""
    end = (start[0] + max(len(rows), 1) - 1, start[1] + len(rows[0] if rows else [None]) - 1)
    down, across = zip(start, end, *places, strict=True)
    top, left = min(down), min(across)
    height, width = max(down) - top + 1, max(across) - left + 1
    padded: list[list[Any]] = [[None] * width for _ in range(height)]
    for row, cells in enumerate(rows, start[0] - top):
        padded[row][start[1] - left : end[1] - left + 1] = cells
    for row, column in places:
        padded[row - top][column - left] = 0.0
    return padded, (top, left)


def _ods_cell(text: str) -> str | timedelta:
    """The parser leaves a duration as text if it is no time of day."""
    if not (found := _ODS_DURATION.fullmatch(text)):
        return text
    hours, minutes, seconds = (float(found[1] + part) for part in found.groups()[1:])
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


# Choosing the sheet


def _candidates(source: str, book: CalamineWorkbook, sheet: str | int | None) -> list[int]:
    """Return the places of the sheets that may be read. A hidden one is read only by its name."""
    sheets, names = book.sheets_metadata, book.sheet_names
    tabs = [at for at, each in enumerate(sheets) if each.visible == SheetVisibleEnum.Visible]
    if sheet is None:
        if places := [at for at in tabs if sheets[at].typ == SheetTypeEnum.WorkSheet]:
            return places
        raise _no_table(source, book)
    named = [names.index(name) for name in same_names(str(sheet), names_by_key(names))]
    found = named or [at for number, at in enumerate(tabs, 1) if str(number) == str(sheet)]
    if not found:
        raise TableError(f"{source} has no sheet {sheet!r}. {suggest(str(sheet), names)}")
    if sheets[found[0]].typ != SheetTypeEnum.WorkSheet:
        raise TableError(
            f"{source}, sheet {names[found[0]]!r} is a chart or a macro, not a table. "
            "Name another with --sheet."
        )
    return found[:1]


def _no_table(source: str, book: CalamineWorkbook) -> TableError:
    hidden = [
        each.name for each in book.sheets_metadata if each.visible != SheetVisibleEnum.Visible
    ]
    if hidden:
        return TableError(
            f"{source} has no table on a visible sheet. To read a hidden one, name it with "
            f"--sheet: {', '.join(map(repr, hidden))}."
        )
    return layout.empty_error(source)


def _choose(
    source: str, book: CalamineWorkbook, sheets: Iterator[_Sheet], needed: Sequence[str]
) -> _Sheet:
    best, highest, names = None, (-1, False), list[str]()
    for sheet in sheets:
        if sheet.is_empty:
            continue
        score = _score(sheet.first_rows(), needed)
        if score > highest:
            best, highest, names = sheet, score, []
        if score == highest:
            names.append(sheet.parsed.name)
    if best is None:
        raise _no_table(source, book)
    if len(names) > 1:
        raise TableError(
            f"{source} has several sheets that could be the table: {', '.join(map(repr, names))}. "
            "Choose one with --sheet."
        )
    return best


def _score(rows: layout.Rows, needed: Sequence[str]) -> tuple[int, bool]:
    """Count the needed names in a sheet's best row, and say whether its header has any."""
    in_a_row = max((layout.names_found(row, needed) for row in rows), default=0)
    with suppress(TableError):
        joined = layout.names_found(layout.find_layout("", rows, needed).headers, needed)
        # A sheet that describes the columns names them too, but not in its header.
        found = layout.find_layout("", rows, ())
        heads = any(
            layout.names_found(row, needed) for row in (found.headers, rows[found.header_row])
        )
        return max(in_a_row, joined), heads
    return in_a_row, False


# From the sheet to the table


def _read_grid(source: str, grid: _Grid, needed: Sequence[str]) -> Table:
    check_width(source, len(grid.rows[0]) if grid.rows else 0)
    text = as_written(parts := split_columns(grid.rows))
    found = _find_layout(source, grid, _first_rows(text), needed)
    if grid.fill_down(found.first_data_row):
        text = as_written(parts := split_columns(grid.rows))
    places, skipped = data_rows(source, text, found)
    # Settled before merged ranges fill the columns that only make another look wider.
    kept = [
        at
        for at, header in enumerate(found.headers)
        if header.strip() or not layout.is_blank(text.to_series(at)[places]).all()
    ]
    data = set(places) if grid.merged or grid.uncalculated else set()
    unset = [(row, column) for row, column in grid.uncalculated if row in data]
    for row, column in unset:
        grid.rows[row][column] = None
    if grid.fill_across(data) or unset:
        text = as_written(parts := split_columns(grid.rows))
    first_unset = {column: row for row, column in reversed(unset)}
    columns, with_points = [], []
    for place, at in enumerate(kept):
        own = [cells for part in parts[at] if (cells := part[places]).count()]
        typed = None if at in first_unset else in_one_type(own)
        columns.append(text.to_series(at)[places] if typed is None else typed)
        if typed is None and any(
            part.dtype == pl.Float64 and (part % 1 != 0).any() for part in own
        ):
            with_points.append(place)
    notes = [*found.notes, *skipped, *layout.skipped_note(text.width - len(kept), "column")]
    headers = _spread_headers(grid, found)
    table = whole_table(
        source, [headers[at] for at in kept], columns, notes=notes, with_points=with_points
    )
    unreadable = {}
    for name, at in zip(table.cells.columns, kept, strict=True):
        if at in first_unset:
            cell = grid.name_of(first_unset[at], at)
            unreadable[name] = _never_calculated(f"{source}, column {name!r}", cell)
            notes.append(f"Left blank the formulas of {name!r}, which were never calculated.")
    return replace(table, unreadable=unreadable, notes=tuple(notes))


def _first_rows(text: pl.DataFrame) -> layout.Rows:
    return [[cell or "" for cell in row] for row in text.head(layout.SAMPLE_ROWS).rows()]


def _find_layout(
    source: str, grid: _Grid, sample: layout.Rows, needed: Sequence[str]
) -> layout.Layout:
    """Find the layout, unless formulas without results stand where the names should be."""
    try:
        found = _with_merged_header(
            grid, sample, layout.find_layout(source, sample, needed), needed
        )
    except TableError:
        if not grid.uncalculated:
            raise
        in_the_way = grid.uncalculated
    else:
        header = range(found.header_row, found.first_data_row)
        if not (in_the_way := [place for place in grid.uncalculated if place[0] in header]):
            return found
    raise TableError(_never_calculated(source, grid.name_of(*in_the_way[0])))


def _with_merged_header(
    grid: _Grid, sample: layout.Rows, found: layout.Layout, needed: Sequence[str]
) -> layout.Layout:
    """A name that is merged down proves the rows beside it to be header, even rows of numbers."""
    tall = [
        rows
        for rows, columns in grid.merged
        if found.header_row in rows
        and len(rows) <= _MOST_HEADER_ROWS
        and found.first_data_row < rows.stop <= len(sample)
        and sample[rows.start][columns.start].strip()
    ]
    if not tall:
        return found
    top, below = min(rows.start for rows in tall), max(rows.stop for rows in tall)
    return replace(
        found,
        first_data_row=below,
        headers=tuple(layout.join_header_rows(sample[top:below], needed)),
        heading=sample[:below],
        notes=(*found.notes, f"Took {below - top} rows as the header, since it is merged down."),
    )


def _spread_headers(grid: _Grid, found: layout.Layout) -> list[str]:
    """Number the columns under a merged name, where no row below it tells them apart."""
    headers = list(found.headers)
    for rows, columns in grid.merged:
        if found.header_row in rows and (name := headers[columns.start].strip()):
            for number, at in enumerate(columns[1:], 2):
                headers[at] = headers[at].strip() or f"{name} ({number})"
    return headers


def _never_calculated(where: str, cell: str) -> str:
    return (
        f"{where}: cell {cell} holds a formula that was never calculated. Open the file in Excel "
        "and save it. In LibreOffice, press Ctrl+Shift+F9 before you save."
    )
