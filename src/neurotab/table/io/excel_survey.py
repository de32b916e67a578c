"""A quick look at where a workbook's cells lie, before the parser holds any of them.

The parser takes memory for every cell between the first and the last, and ends the process if there
is none. It also cannot tell a formula that was never calculated, nor from which year days count.
Rows and columns are counted from 0, and a frame of cells has the columns `row` and `column`.
"""

import html
import io
import posixpath
import re
import struct
import zipfile
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from xml.etree import ElementTree

import numpy as np
import polars as pl

from neurotab.base.arrays import Ints
from neurotab.base.errors import TableError
from neurotab.base.limits import (
    MAX_ARCHIVE_RATIO,
    MAX_EMPTY_CELLS,
    MAX_EMPTY_COLUMNS,
    MAX_EMPTY_ROWS,
    MAX_LINE_BYTES,
    MAX_SHEET_CELLS,
    MAX_WORKBOOK_BYTES,
)

Place = tuple[int, int]  # row, column
Watch = Callable[[int], None]  # is told how many rows of an .xlsx sheet hold values, so far

_AXES = ("row", "column")
_ROW, _COLUMN, _TAG = pl.col("row"), pl.col("column"), pl.col("tag")
_PIECE_BYTES, _LONG_SHEET_BYTES = 2**22, 2**27


@dataclass(frozen=True)
class Survey:
    """What the look at one sheet found."""

    uncalculated: list[Place] = field(default_factory=list)
    merged: list[tuple[Place, Place]] | None = None  # None leaves it to the parser


@dataclass(frozen=True)
class Package:
    """A workbook that the parser may open. It may load a sheet once that is surveyed."""

    survey: Callable[[int, Watch], Survey]  # from the sheet's place among all the sheets
    counts_from_1904: bool = False
    has_durations_as_text: bool = False


def open_package(source: str, content: bytes) -> Package:
    """Refuse a workbook that is past a limit. Damage raises whatever error it meets."""
    if not content.startswith(b"PK"):
        return _open_xls(source, content)
    archive = zipfile.ZipFile(io.BytesIO(content))
    limit = min(MAX_WORKBOOK_BYTES, MAX_LINE_BYTES + MAX_ARCHIVE_RATIO * len(content))
    if sum(member.file_size for member in archive.infolist()) > limit:
        raise TableError(
            f"{source} unpacks to over {limit:,} bytes, which is the limit. "
            "Save the table as CSV or Parquet."
        )
    if "content.xml" in archive.namelist():
        return _open_ods(source, archive)
    return _open_office(source, archive)


def cell_name(row: int, column: int) -> str:
    """Name a cell as a spreadsheet does.

    >>> cell_name(0, 0), cell_name(9, 26), cell_name(1_048_575, 16_383)
    ('A1', 'AA10', 'XFD1048576')
    """
    letters = ""
    while column >= 0:
        letters, column = chr(65 + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


class _Extent:
    """The rows and columns that hold values, gathered piece by piece."""

    def __init__(self, source: str, sheet: str, watch: Watch | None = None) -> None:
        self.where, self._watch = f"{source}, sheet {sheet!r}", watch
        self._filled = 0
        # For each axis, one cell in each row or column that is in use, in order.
        none = pl.DataFrame(schema=dict.fromkeys(_AXES, pl.Int64))
        self._used = dict.fromkeys(_AXES, none)

    def add(self, cells: pl.DataFrame) -> None:
        self._filled += cells.height
        for axis in _AXES:
            new = cells.select(_AXES).filter(pl.col(axis).is_first_distinct())
            self._used[axis] = pl.concat([self._used[axis], new])
        if self._filled and self._span("row") * self._span("column") > MAX_SHEET_CELLS:
            self.check()
        if self._watch:
            self._watch(self._used["row"].height)

    def check(self) -> None:
        """Refuse a sheet that is too large, or that a stray cell makes so."""
        if not self._filled:
            return
        rows, columns = map(self._span, _AXES)
        size = f"{rows:,} rows by {columns:,} columns"
        (down, below), (across, beside) = map(self._widest_gap, _AXES)
        is_far = down > MAX_EMPTY_ROWS or across > MAX_EMPTY_COLUMNS
        is_thin = rows * columns - self._filled > MAX_EMPTY_CELLS + 10 * self._filled
        if is_far or (is_thin and (down or across)):
            stray = below if down * columns > across * rows else beside
            raise TableError(
                f"{self.where}: cell {cell_name(*stray)} lies far from the others, and stretches "
                f"the sheet to {size}. Delete it, with any other stray cells, and save the file."
            )
        if is_thin or rows * columns > MAX_SHEET_CELLS:
            limit = f"{MAX_EMPTY_CELLS:,} empty" if is_thin else f"{MAX_SHEET_CELLS:,}"
            raise self._too_large(rows, columns, limit)

    def check_ends(self, top: pl.DataFrame, bottom: pl.DataFrame) -> None:
        """Refuse a sheet that its first and last values alone prove too large."""
        cells = pl.concat([top, bottom])
        # A stray cell is left for `check`, which names it.
        gaps = np.diff(bottom["row"]), np.diff(cells["column"].unique().sort())
        if cells.is_empty() or any(gaps[0] > MAX_EMPTY_ROWS) or any(gaps[1] > MAX_EMPTY_COLUMNS):
            return
        rows, columns = (int(np.ptp(cells[axis].to_numpy())) + 1 for axis in _AXES)
        if rows * columns > MAX_SHEET_CELLS:
            raise self._too_large(rows, columns, f"{MAX_SHEET_CELLS:,}")

    def _too_large(self, rows: int, columns: int, limit: str) -> TableError:
        return TableError(
            f"{self.where} has at least {rows:,} rows by {columns:,} columns, and the limit is "
            f"{limit} cells. Save the table as CSV or Parquet."
        )

    @cached_property
    def last_column(self) -> int:
        return int(self._used["column"]["column"].to_numpy().max())

    def _span(self, axis: str) -> int:
        return int(np.ptp(self._used[axis][axis].to_numpy())) + 1

    def _widest_gap(self, axis: str) -> tuple[int, Place]:
        """Return the longest run of empty rows or columns, and a cell on its emptier side."""
        used = self._used[axis].unique(axis, keep="first").sort(axis)
        gaps = used[axis].diff().fill_null(1) - 1
        after = gaps.arg_max() or 0
        row, column = used.row(after if after * 2 >= used.height else max(after - 1, 0))
        return gaps[after], (row, column)


# .xlsx, and the package that it shares with .xlsb

_NS = r"(?:[A-Za-z0-9_.\-]+:)?"
_FORMULA = rf"<{_NS}f(?:\s[^>]*)?(?:/>|>[^<]*</{_NS}f>)"
_VALUE = rf"<{_NS}v(?:\s[^>]*|/)?>"
# A row's tag, or a cell's with its formula and the start of its value.
_XLSX_TAGS = (
    rf"<{_NS}(?:row|c)(?:\s[^>]*|/)?>(?:\s*{_FORMULA})?(?:\s*(?:<{_NS}is|{_VALUE}[^<]{{0,4}}))?"
)
_IS_FILLED = rf"""[^>]$|{_FORMULA}|["']str["'].*{_VALUE}"""
# A cell that does not start as `<c r="`, a formula, or an empty value.
_UNUSUAL = r"""[<:]c(?:[>/]|\s(?:[^r]|r[^=]|r=[^"]))|:c\s|<c[\t\r\n]|[<:]f[\s>/]|<v(?:[\s/]|><)"""
_SHEET_RECORD, _PROPERTIES_RECORD = 156, 153


def _open_office(source: str, archive: zipfile.ZipFile) -> Package:
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}

    def links(part: str) -> list[tuple[str, str, str]]:
        """Return the id, type and member of each part that `part` refers to."""
        folder, name = posixpath.split(part.replace("\\", "/").lower())
        found = []
        listing = members.get(posixpath.join(folder, "_rels", f"{name}.rels"))
        for link in ElementTree.fromstring(archive.read(listing)) if listing else ():
            target = link.get("Target", "").replace("\\", "/").lower()
            path = posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/")
            member = members.get(path) or members.get(target, "")
            found.append((link.get("Id", ""), link.get("Type", ""), member))
        return found

    named = [member for _, kind, member in links("") if kind.endswith("/officeDocument")]
    main = next(filter(None, named), None) or members["xl/workbook.xml"]
    parts = {key: member for key, _, member in links(main)}
    if main.lower().endswith(".bin"):
        return _open_xlsb(source, archive, archive.read(main), parts)
    book = ElementTree.fromstring(archive.read(main))
    sheets = book.findall("{*}sheets/{*}sheet")
    settings = {
        key: value in ("1", "true")
        for element in (*book.findall("{*}workbookPr"), *book.findall("{*}calcPr"))
        for key, value in element.items()
    }
    # A program that cannot calculate asks the next to do so. Excel leaves a chain of calculation.
    has_placeholders = (
        settings.get("fullCalcOnLoad") or not settings.get("calcOnSave", True)
    ) and not any(kind.endswith("/calcChain") for _, kind, _ in links(main))

    def survey(place: int, watch: Watch) -> Survey:
        sheet = sheets[place]
        link = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
        extent = _Extent(source, sheet.attrib["name"], watch)
        read = partial(_xml_pieces, archive, parts[link], f"{_NS}row")
        # Unpacking alone is ten times as quick as the survey.
        if archive.getinfo(parts[link]).file_size > _LONG_SHEET_BYTES:
            pieces = read()
            extent.check_ends(_values_in(next(pieces)), _values_in("".join(deque(pieces, 2))))
        return _survey_xlsx(extent, read(), has_placeholders)

    return Package(survey, settings.get("date1904", False))


def _xml_pieces(archive: zipfile.ZipFile, member: str, row_tag: str) -> Iterator[str]:
    """Yield a part in pieces that each hold whole rows."""
    whole_rows, rest = re.compile(rf"(?s).*(?=<{row_tag}[\s/>])".encode()), b""
    with archive.open(member) as stream:
        while piece := stream.read(_PIECE_BYTES):
            rest += piece
            if len(piece) == _PIECE_BYTES and (found := whole_rows.match(rest)):
                yield rest[: found.end()].decode(errors="replace")
                rest = rest[found.end() :]
            if len(rest) > MAX_LINE_BYTES:
                raise ValueError("A row has no end.")
    yield rest.decode(errors="replace")


def _tags(piece: str, pattern: str) -> pl.DataFrame:
    tags: pl.Series = pl.Series([piece]).str.extract_all(pattern)[0]
    return tags.to_frame("tag")


def _attribute(name: str, value: str = r"""[^"']*""") -> pl.Expr:
    return _TAG.str.extract(rf"""\s{name}\s*=\s*["']({value})""")


def _column_number(letters: str) -> int:
    return sum((ord(c) - 64) * 26**power for power, c in enumerate(letters.upper()[:-8:-1])) - 1


def _survey_xlsx(extent: _Extent, pieces: Iterator[str], has_placeholders: bool) -> Survey:
    last_row, has_merges, formulas = -1, False, []
    for piece in pieces:
        has_merges |= "mergeCell" in piece
        if not pl.Series([piece]).str.contains(_UNUSUAL).item():
            extent.add(cells := _usual_cells(piece))
            last_row = cells["row"][-1] if cells.height else last_row
            continue
        cells, last_row = _xlsx_cells(piece, last_row)
        extent.add(cells.filter(_TAG.str.contains(_IS_FILLED)))
        if (found := cells.filter(_TAG.str.contains(_FORMULA))).height:
            formulas.append(_formulas(found))
    extent.check()
    merged: list[tuple[Place, Place]] | None = None if has_merges else []
    if not formulas:
        return Survey(merged=merged)
    # A true 0 is told from a placeholder by any other result in its column.
    is_unset = pl.col("has_no_value") | (pl.col("is_zero").all().over("column") & has_placeholders)
    unset = pl.concat(formulas).filter(is_unset)
    places = []
    for row, column, letters in unset.select(*_AXES, "last_column").iter_rows():
        places.append((row, column))
        if letters:
            last = min(_column_number(letters), extent.last_column)
            places += [(row, at) for at in range(column + 1, last + 1)]
    return Survey(places, merged)


def _values_in(piece: str) -> pl.DataFrame:
    """Find the values that give their own places, in a piece from anywhere in a sheet."""
    tags = _tags(piece, _XLSX_TAGS).filter(_TAG.str.contains(_IS_FILLED))
    return _with_places(tags, _attribute("r", "[A-Za-z]+[0-9]+")).select(_AXES).drop_nulls()


def _with_places(tags: pl.DataFrame, place: pl.Expr) -> pl.DataFrame:
    """Add the row and column of each `place`, such as B7."""
    tags = tags.with_columns(place=place)
    letters = tags["place"].str.strip_chars_end("0123456789")
    numbers = {name: _column_number(name) for name in letters.unique().drop_nulls()}
    return tags.with_columns(
        row=pl.col("place").str.strip_prefix(pl.lit(letters)).cast(pl.Int64) - 1,
        column=letters.replace_strict(numbers, default=None, return_dtype=pl.Int64),
    )


def _usual_cells(piece: str) -> pl.DataFrame:
    """Find the values of a piece with nothing unusual in it, in a third of the time."""
    tags = _tags(piece, r'<c r="[A-Za-z]+[0-9]+"[^>/]*>\s*<[^/]')
    return _with_places(tags, _TAG.str.slice(6).str.splitn('"', 2).struct[0])


def _xlsx_cells(piece: str, last_row: int) -> tuple[pl.DataFrame, int]:
    """Return the tag and place of each cell, and the number of the last row."""
    tags = _tags(piece, _XLSX_TAGS).with_columns(is_row=_TAG.str.contains(f"^<{_NS}row"))
    tags = _with_places(tags, _attribute("r"))
    if tags["place"].has_nulls():
        # A row or cell that does not give its place follows the one before it.
        rows, count = pl.col("is_row").cum_sum().cast(pl.Int64), pl.int_range(pl.len())
        tags = tags.with_columns(
            row=(_ROW - rows).forward_fill().fill_null(last_row) + rows,
            column=(pl.when("is_row").then(-1).otherwise(_COLUMN) - count).forward_fill() + count,
        )
    cells = tags.filter(~pl.col("is_row")).drop_nulls(_AXES)
    return cells, tags["row"][-1] if tags.height else last_row


def _formulas(cells: pl.DataFrame) -> pl.DataFrame:
    # An empty value is a true result only where it is text, as from =IF(A1, "x", "").
    is_empty_text = _TAG.str.contains(rf"""^[^>]*["']str["'](?s:.)*{_VALUE}$""")
    return cells.select(
        *_AXES,
        has_no_value=_TAG.str.ends_with(">") & ~is_empty_text,
        is_zero=_TAG.str.contains(r">(?:0|0\.0)?$"),
        # An array formula stands in the first of the cells that it fills.
        last_column=pl.when(_TAG.str.contains(r"""t=["']array""")).then(
            _TAG.str.extract(r"""\sref=["'][A-Z]+\d+:([A-Z]{1,3})\d""")
        ),
    )


# .xlsb and .xls, which are runs of records that each give their type and length

_XLSB_ROW, _XLSB_VALUES = 0, [*range(2, 12), 62]
_XLS_VALUES = [0x0006, 0x00BD, 0x00D6, 0x00FD, 0x0203, 0x0204, 0x0205, 0x027E]
_XLS_RUN, _XLS_SHEET, _XLS_END, _XLS_1904, _XLS_PASSWORD = 0x00BD, 0x0085, 0x000A, 0x0022, 0x002F


def _integers(content: bytes, starts: Ints, size: int) -> Ints:
    """Read an unsigned integer of `size` bytes at each start."""
    at_every_byte = np.ndarray((len(content) - size + 1,), f"<u{size}", content, strides=(1,))
    return at_every_byte[starts].astype(np.int64)


def _xlsb_records(content: bytes) -> tuple[Ints, Ints]:
    """Return each record's type, and where its data starts. Both count in 7 bits a byte."""
    kinds, starts, at, end = array("q"), array("q"), 0, len(content)
    while at < end:
        kind = content[at]
        if kind > 127:
            at += 1
            kind += (content[at] << 7) - 128
        size, at = content[at + 1], at + 2
        if size > 127:
            size -= 128
            for shift in (7, 14, 21):
                size, at = size + ((content[at] & 127) << shift), at + 1
                if content[at - 1] < 128:
                    break
        kinds.append(kind)
        starts.append(at)
        at += size
    return np.asarray(kinds), np.asarray(starts)


def _open_xlsb(
    source: str, archive: zipfile.ZipFile, book: bytes, parts: dict[str, str]
) -> Package:
    def text(at: int) -> tuple[str, int]:
        end = at + 4 + 2 * max(struct.unpack_from("<i", book, at)[0], 0)
        return book[at + 4 : end].decode("utf-16-le"), end

    kinds, starts = _xlsb_records(book)
    sheets = [text(start + 8) for start in starts[kinds == _SHEET_RECORD].tolist()]
    sheets = [(link, name_at) for link, name_at in sheets if link]

    def survey(place: int, _watch: Watch) -> Survey:
        link, name_at = sheets[place]
        content, extent = archive.read(parts[link]), _Extent(source, text(name_at)[0])
        kinds, starts = _xlsb_records(content)
        is_row, is_cell = kinds == _XLSB_ROW, np.isin(kinds, _XLSB_VALUES)
        rows = np.append(0, _integers(content, starts[is_row], 4))[is_row.cumsum()[is_cell]]
        extent.add(pl.DataFrame({"row": rows, "column": _integers(content, starts[is_cell], 4)}))
        extent.check()
        return Survey()

    return Package(survey, any(book[start] & 1 for start in starts[kinds == _PROPERTIES_RECORD]))


def _xls_records(content: bytes, at: int) -> tuple[Ints, Ints]:
    """Return the type and the start of the data of each record, as far as the end of a sheet."""
    heads, end = array("q"), len(content) - 3
    while at < end and (content[at] != _XLS_END or content[at + 1]):
        heads.append(at)
        at += 4 + content[at + 2] + (content[at + 3] << 8)
    return _integers(content, np.asarray(heads), 2), np.asarray(heads) + 4


def _open_xls(source: str, content: bytes) -> Package:
    import olefile  # Only .xls pays for the import.

    with olefile.OleFileIO(io.BytesIO(content)) as streams:
        book = streams.openstream("Workbook" if streams.exists("Workbook") else "Book").read()
    kinds, starts = _xls_records(book, 0)
    if _XLS_PASSWORD in kinds:
        raise ValueError("The workbook has a password.")
    # The parser loads every sheet at once.
    for start in starts[kinds == _XLS_SHEET].tolist():
        offset, length, flag = struct.unpack_from("<I2xBB", book, start)
        # Since Excel 97, a flag before a name says whether its letters take two bytes.
        name = book[start + 7 + (flag < 2) :][: length * (2 if flag == 1 else 1)]
        extent = _Extent(source, name.decode("utf-16-le" if flag == 1 else "latin-1", "replace"))
        extent.add(_xls_cells(book, offset))
        extent.check()
    return Package(lambda *_: Survey(), any(book[start] for start in starts[kinds == _XLS_1904]))


def _xls_cells(book: bytes, offset: int) -> pl.DataFrame:
    kinds, starts = _xls_records(book, offset)
    is_cell = np.isin(kinds, _XLS_VALUES)
    kinds, starts = kinds[is_cell], starts[is_cell]
    counts = np.where(kinds == _XLS_RUN, _integers(book, starts - 2, 2) // 6 - 1, 1)
    cells = pl.DataFrame(
        {"row": _integers(book, starts, 2), "column": _integers(book, starts + 2, 2)}
    )
    return _repeated(cells.with_columns(columns=counts), "column", "columns")


def _repeated(cells: pl.DataFrame, axis: str, times: str) -> pl.DataFrame:
    """Give each cell of a run its own row in the frame."""
    if (cells[times] == 1).all():
        return cells
    places = pl.int_ranges(pl.col(axis), pl.col(axis) + pl.col(times))
    return cells.with_columns(places.alias(axis)).explode(axis).drop_nulls(axis)


# .ods

_ODS_TAGS = r"<table:(?:table|table-row|table-cell|covered-table-cell)(?:\s[^>]*|/)?>"
_ODS_VALUE = r"\soffice:[a-z\-]*value"


def _open_ods(source: str, archive: zipfile.ZipFile) -> Package:
    sheets: list[tuple[_Extent, list[pl.DataFrame]]] = []
    next_row, repeats, from_1904, has_times = 0, 0.0, False, False
    # The parser loads every sheet at once.
    for piece in _xml_pieces(archive, "content.xml", "table:table-row"):
        from_1904 |= not sheets and bool(re.search(r"<table:null-date[^>]*1904-01-01", piece))
        has_times |= "office:time-value" in piece
        is_sheet = _TAG.str.contains(r"^<table:table[\s/>]")
        tags = _tags(piece, _ODS_TAGS).with_columns(sheet=is_sheet.cum_sum())
        for part in tags.partition_by("sheet"):
            if part["sheet"][0]:
                name = part.head(1).select(_attribute("table:name")).item() or ""
                sheets.append((_Extent(source, html.unescape(name)), []))
                next_row = 0
            extent, notable = sheets[-1]
            cells, next_row = _ods_cells(part, next_row)
            repeats += float((cells["rows"].cast(pl.Float64) * cells["columns"] - 1).sum())
            if repeats > MAX_EMPTY_CELLS:
                raise TableError(
                    f"{extent.where} repeats its values over more than {MAX_EMPTY_CELLS:,} cells, "
                    "which is the limit. Save the table as CSV or Parquet."
                )
            cells = _repeated(_repeated(cells, "row", "rows"), "column", "columns")
            extent.add(cells)
            notable.append(cells.filter(_TAG.str.contains("-spanned|table:formula.*/>$")))
    for extent, _ in sheets:
        extent.check()
    return Package(lambda at, _: _ods_survey(pl.concat(sheets[at][1])), from_1904, has_times)


def _ods_count(name: str) -> pl.Expr:
    return _attribute(f"table:number-{name}").cast(pl.Int32).cast(pl.Int64).fill_null(1)


def _ods_cells(tags: pl.DataFrame, next_row: int) -> tuple[pl.DataFrame, int]:
    """Return the cells that hold something, with the `rows` and `columns` that each fills."""
    is_row, times = pl.col("is_row"), pl.col("times")
    tags = tags.with_columns(
        is_row=_TAG.str.starts_with("<table:table-row"), times=_ods_count("[a-z]+-repeated")
    )
    down, across = times * is_row, times * ~is_row
    tags = tags.with_columns(rows=pl.when(is_row).then(times).forward_fill(), columns=across)
    cells = tags.with_columns(
        row=next_row + down.cum_sum() - pl.col("rows"),
        column=across.cum_sum() - across - pl.when(is_row).then(across.cum_sum()).forward_fill(),
    ).filter(~is_row & _TAG.str.contains(rf"{_ODS_VALUE}|\stable:formula"))
    next_row += tags.select(down.sum()).item()
    return cells.select("tag", *_AXES, "rows", "columns").drop_nulls(), next_row


def _ods_survey(cells: pl.DataFrame) -> Survey:
    # A formula whose result is empty text has no value either, but it has content.
    unset = cells.filter(_TAG.str.ends_with("/>") & ~_TAG.str.contains(_ODS_VALUE))
    spanning = cells.filter(_TAG.str.contains("-spanned", literal=True))
    ranges = spanning.select(
        *_AXES,
        last_row=_ROW + _ods_count("rows-spanned") - 1,
        last_column=_COLUMN + _ods_count("columns-spanned") - 1,
    )
    return Survey(unset.select(_AXES).rows(), [(ends[:2], ends[2:]) for ends in ranges.rows()])
