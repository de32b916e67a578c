"""Several files or frames with the same columns, as one table.

Each is read by itself, since each has its own format, header and notation. Where they write a
column alike, its cells are simply joined. Where they do not, the cells become text in one notation:
decimal points, and dates as year-month-day. The table remembers where each source starts, so a
message names the file and its own row.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, combinations
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats
from neurotab.base.errors import TableError, suggest
from neurotab.base.files import at_home
from neurotab.base.privacy import without_folders
from neurotab.base.words import count, listed
from neurotab.table.io import spill
from neurotab.table.io.frames import is_pandas
from neurotab.table.io.read import Data
from neurotab.table.io.scratch import Scratch
from neurotab.table.io.spill import StoredCells, StoredTable, open_table
from neurotab.table.io.stream import Stream
from neurotab.table.kinds.column import Cells
from neurotab.table.kinds.date import DateColumn, DateReading, read_dates
from neurotab.table.kinds.number import NumberColumn, read_numbers
from neurotab.table.notation import SAMPLE_ROWS, Notation
from neurotab.table.table import CellError, Table, as_text
from neurotab.table.written.dates import MICROSECONDS_A_DAY
from neurotab.table.written.digits import DECIMAL_MARK, Mark

Tables: TypeAlias = Data | Sequence[Data]

_NAMES_IN_FULL = 3


def sources(data: Tables) -> list[Data]:
    """The files or frames that `data` lists. A list of dicts is one table.

    >>> sources(["q1.csv", "q2.csv"]), sources("q1.csv"), sources([{"age": 40}])
    (['q1.csv', 'q2.csv'], ['q1.csv'], [[{'age': 40}]])
    """
    if isinstance(data, list | tuple) and data:
        first = data[0]
        is_frame = hasattr(first, "__arrow_c_stream__") or is_pandas(first)
        if is_frame or isinstance(first, str | os.PathLike | pl.LazyFrame | Stream):
            return list(data)
    return [cast(Data, data)]


def open_tables(
    data: Tables,
    scratch: Scratch,
    *,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    needed: Sequence[str] = (),
    may_lack: Callable[[str], bool] = lambda _name: False,
) -> Table:
    """Read one source or several: into memory, or onto disk if together they prove to be large.

    A column of which `may_lack` holds is blank in the sources that do not have it.
    """
    given = sources(data)
    _check_each_once(given)
    parts: list[Table] = []
    room = spill.MOST_CELLS_IN_MEMORY
    for number, source in enumerate(given, 1):
        part = open_table(source, scratch, encoding=encoding, sheet=sheet, needed=needed, room=room)
        if len(given) == 1:
            return part
        if isinstance(source, str | os.PathLike | Stream):
            room -= 0 if isinstance(part, StoredTable) else spill.size_in_cells(part)
        else:
            part = replace(part, name=f"Frame {number}")
        parts.append(part)
        _match_columns(parts[0], part, may_lack)  # before the wait for the later files
    _check_none_is_a_copy(parts)
    is_large = any(isinstance(part, StoredTable) for part in parts)
    return _join(parts, may_lack, scratch if is_large else None)


def _check_each_once(given: Sequence[Data]) -> None:
    paths = [each for each in given if isinstance(each, str | os.PathLike)]
    real = [Path(os.path.realpath(at_home(path))) for path in paths]
    for (first, one), (second, other) in combinations(zip(paths, real, strict=True), 2):
        if one == other:
            problem = "is given twice" if first == second else f"is the same file as {first}"
        elif one.is_relative_to(other) or other.is_relative_to(one):
            problem = f"and {first} lie one within the other"
        else:
            continue
        raise TableError(f"{second} {problem}, so its rows would count twice. Give each once.")


def _check_none_is_a_copy(parts: Sequence[Table]) -> None:
    for first, second in combinations(parts, 2):
        is_alike = len(first) == len(second) > 1 and first.headers == second.headers
        if is_alike and all(first.column(c).equals(second.column(c)) for c in first.cells.columns):
            raise TableError(
                f"{second.name} has the very same rows as {first.name}, so they would count "
                "twice. Leave one out, or export it again."
            )


def _match_columns(first: Table, other: Table, may_lack: Callable[[str], bool]) -> dict[str, str]:
    """Return `other`'s name for each column of `first`, and refuse any that only one has."""
    theirs = dict.fromkeys(other.cells.columns)
    found = {name: name for name in first.cells.columns if name in theirs}
    for name in first.cells.columns:
        if name not in found:
            taken = set(found.values())
            if free := [match for match in other.matches(name) if match not in taken]:
                found[name] = free[0]
    taken = set(found.values())
    absent = [name for name in first.cells.columns if name not in found and not may_lack(name)]
    extra = [name for name in theirs if name not in taken and not may_lack(name)]
    if not (absent or extra):
        return found
    problems = [
        f"{verb} {'a column' if len(names) == 1 else count(len(names), 'column')} that "
        f"{first.name} {theirs_verb}: {listed(names)}"
        for verb, theirs_verb, names in (("lacks", "has", absent), ("has", "lacks", extra))
        if names
    ]
    is_renamed = len(absent) == len(extra) == 1 and suggest(absent[0], extra).startswith("Did")
    remedy = (
        "Give it one name in both."
        if is_renamed
        else "Give every file the same columns, or leave a column out with --ignore."
    )
    raise CellError(f"{other.name} {'. It '.join(problems)}. {remedy}", [*absent, *extra][0])


def _join(
    every: Sequence[Table], may_lack: Callable[[str], bool], scratch: Scratch | None
) -> Table:
    parts = [part for part in every if len(part)] or every[:1]
    first, rows = parts[0], sum(map(len, parts))
    names = [_match_columns(first, part, may_lack) for part in parts]
    headers = dict(zip(first.cells.columns, first.headers, strict=True))
    for part, own in zip(parts, names, strict=True):
        taken = set(own.values())
        for name, header in zip(part.cells.columns, part.headers, strict=True):
            if name not in taken:
                own[name] = name
                headers.setdefault(name, header)

    stored = scratch and StoredCells(scratch.file(), {name: [] for name in headers})
    columns, marks, unreadable = [], {}, {}
    for name in headers:
        pieces = [_Piece(part, own.get(name)) for part, own in zip(parts, names, strict=True)]
        try:
            cells, marks[name] = _join_column(pieces)
        except CellError as error:  # It stops only a run that needs this column.
            cells, unreadable[name] = pl.Series(dtype=pl.String).clear(rows), str(error)
        if stored:
            stored.add_cells(cells.alias(name))
            cells = cells.gather(np.arange(min(rows, SAMPLE_ROWS)))
        columns.append(cells.alias(name))

    separators = {part.notation.separator for part in parts}
    frame = pl.DataFrame(columns)
    notation = Notation(
        frame,
        stored.read if stored else None,
        separator=separators.pop() if len(separators) == 1 else None,
    )
    for name, mark in marks.items():
        if mark:
            notation.settle(DECIMAL_MARK, name, mark)
    starts = accumulate(map(len, parts), initial=0)
    about: dict[str, Any] = {
        "name": _joined_name(every),
        "headers": tuple(headers.values()),
        "notation": notation,
        "notes": tuple(note for part in every for note in _notes(part)),
        "source_rows": range(rows),
        "counts_from_1904": all(part.counts_from_1904 for part in parts),
        "unreadable": unreadable,
        "sources": tuple(zip((part.name for part in parts), starts, strict=False)),
    }
    if scratch and stored:
        return StoredTable(cells=frame.clear(), scratch=scratch, stored=stored, **about)
    return Table(cells=frame, **about)


def _joined_name(parts: Sequence[Table]) -> str:
    names = [without_folders(part.name) for part in parts]
    return " + ".join(names if len(names) <= _NAMES_IN_FULL else [names[0], "...", names[-1]])


def _notes(part: Table) -> Iterator[str]:
    name = without_folders(part.name)
    yield from (note if name in note else f"{name}: {note}" for note in part.notes)
    if not len(part):
        yield f"{name} has no data rows."


@dataclass(frozen=True)
class _Piece:
    """One source's part of a column. `name` is None if the source lacks it."""

    table: Table
    name: str | None


def _join_column(pieces: Sequence[_Piece]) -> tuple[pl.Series, Mark | None]:
    """Return the column's cells, and its decimal mark if it is text that holds fractions."""
    filled = {
        at: own
        for at, piece in enumerate(pieces)
        if piece.name is not None and (own := Cells(piece.table, piece.name)).series.count()
    }
    cells = {at: own.series for at, own in filled.items()}
    dtypes = {each.dtype for each in cells.values()}
    mark: Mark | None = None
    if len({(dtype.base_type(), getattr(dtype, "time_zone", None)) for dtype in dtypes}) > 1:
        cells = {at: _written_out(each) for at, each in cells.items()}
    if in_one_order := _dates_in_one_order(filled):
        cells = {at: _written_out(each) for at, each in (cells | in_one_order).items()}
    elif all(each.dtype == pl.String for each in cells.values()):
        marks = _decimal_marks(filled)
        mark = "," if set(marks.values()) == {","} else "." if marks else None
        cells |= {at: _with_points(cells[at]) for at, own in marks.items() if own != mark}
    blank = next(iter(cells.values()), pl.Series("cell", dtype=pl.String))
    frames = [
        (cells[at] if at in cells else blank.clear(len(piece.table))).to_frame("cell")
        for at, piece in enumerate(pieces)
    ]
    try:
        return pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series(), mark
    except pl.exceptions.PolarsError:  # such as lists of different things, or two sets of levels
        return pl.concat([as_text(frame.to_series()) for frame in frames], rechunk=True), mark


def _written_out(cells: pl.Series) -> pl.Series:
    """Write cells as a CSV file would: a code that a workbook holds as 12.0 is 12."""
    if not cells.dtype.is_float():
        return as_text(cells)
    return as_text(cells).str.strip_suffix(".0")


def _dates_in_one_order(filled: dict[int, Cells]) -> dict[int, pl.Series]:
    """Rewrite the sources' dates as year-month-day, if joined they could be misread."""
    readings: dict[int, DateReading] = {}
    unsure = []
    for at, cells in filled.items():
        try:
            guess = DateColumn.guess(cells)
        except CellError:
            unsure.append(at)
            continue
        if guess and isinstance(guess.reading, DateReading):
            readings[at] = guess.reading
    ways = {
        (own.order, own.were_numbers, own.is_monthly, filled[at].table.counts_from_1904)
        for at, own in readings.items()
    }
    orders = {own.order for own in readings.values() if own.order}
    for at in unsure:
        # A month's file may have no day past the 12th. It follows the others, if they agree.
        others = DateColumn(name="", order=min(orders)) if len(orders) == 1 else None
        readings[at] = read_dates(filled[at], others)
    if len(ways) < 2:
        return {}
    return {at: _as_iso(filled[at].series, own.values) for at, own in readings.items()}


def _as_iso(cells: pl.Series, days: Floats) -> pl.Series:
    micros = pl.Series((days * MICROSECONDS_A_DAY).round(), nan_to_null=True).cast(pl.Int64)
    has_times = bool((days % 1 > 0).any())
    text = micros.cast(pl.Datetime("us")).dt.to_string("%F %T%.f" if has_times else "%F")
    return text.zip_with(text.is_not_null(), as_text(cells))


def _decimal_marks(filled: dict[int, Cells]) -> dict[int, Mark]:
    """The decimal mark of each source in which the column holds numbers that have a mark."""
    marks: dict[int, Mark] = {}
    unsure = []
    for at, cells in filled.items():
        table, series = cells.table, cells.series
        if series.dtype != pl.String:
            if series.dtype.is_numeric() and (series.cast(pl.Float64).fill_nan(0) % 1 != 0).any():
                marks[at] = "."
        elif cells.name in table.notation.with_points:
            marks[at] = "."
        elif series.str.contains(r"[.,]\d").any() and _holds_numbers(cells):
            if proven := table.notation.of_column(DECIMAL_MARK, cells.name):
                marks[at] = proven
            else:
                unsure.append(at)
    for at in unsure:
        # `1,200` follows the files that have the same separator, if they agree.
        separator = filled[at].table.notation.separator
        like = {own for i, own in marks.items() if filled[i].table.notation.separator == separator}
        if mark := like.pop() if len(like) == 1 else read_numbers(filled[at]).decimal:
            marks[at] = mark
    return marks


def _holds_numbers(cells: Cells) -> bool:
    """Addresses and version numbers have points, which are no marks."""
    with suppress(CellError):  # Only numbers can be in doubt about their mark.
        guess = NumberColumn.guess(cells)
        return bool(guess and (guess.kind is NumberColumn or cells.sample.str.contains(",").any()))
    return True


def _with_points(cells: pl.Series) -> pl.Series:
    """Swap the marks of numbers that have a decimal comma.

    >>> _with_points(pl.Series(["1.234.567,5 €", "Rs.12,5", "ask us, or not"])).to_list()
    ['1,234,567.5 €', 'Rs.12.5', 'ask us, or not']
    """
    swapped = cells.str.replace_all(r"(\d)\.(\d)", "${1}\0${2}").str.replace_all(r",([\d-])", ".$1")
    return swapped.str.replace_all("\0", ",", literal=True)
