"""A table's cells as they were found, and the errors that point into it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from neurotab.base.arrays import Bools, Ints
from neurotab.base.errors import TableError, suggest
from neurotab.base.limits import MAX_COLUMNS
from neurotab.base.privacy import without_folders
from neurotab.base.process import require_threads
from neurotab.base.words import quote
from neurotab.table.dtypes import beyond_calendar, plain
from neurotab.table.notation import Notation
from neurotab.table.spelling import name_key, names_by_key, same_names


class CellError(TableError):
    """A cell cannot be read, or a column is absent. `row` counts data rows from 1."""

    def __init__(self, message: str, column: str | None = None, row: int | None = None) -> None:
        super().__init__(message)
        self.column = column
        self.row = row
        self.problem = message  # less where it is, if it is one cell's

    @classmethod
    def at(cls, source: str, column: str, row: int, cell: object, problem: str) -> Self:
        """Return an error that names a cell and its value, followed by `problem`."""
        where = f"{source}, column {column!r}, data row {row}"
        error = cls(f"{where}: {quote(cell)} {problem}", column, row)
        error.problem = problem
        return error


def require_polars() -> None:
    """Stop where Polars would hang, as it does in a forked child."""
    # Reading and a lazy query, between them, need each of its pools of threads.
    require_threads("Polars", lambda: pl.scan_csv(b"a\n2\n1\n").sort("a").collect())


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """Rows of a file or frame, before any column has a meaning."""

    name: str
    cells: pl.DataFrame
    headers: tuple[str, ...]  # as written: unlike the names in `cells`, they may repeat or be blank
    notation: Notation
    notes: tuple[str, ...] = ()
    progress: float = 1.0
    has_byte_order_mark: bool = False
    is_unsifted: bool = False  # as a frame is, in which totals and the like still stand
    source_rows: range | Ints  # each row's place in the source, from 0
    counts_from_1904: bool = False  # as some workbooks do, in a bare number that stands for a day
    # Why some columns cannot be used. They stop only a run that asks for their cells.
    unreadable: Mapping[str, str] = field(default_factory=dict)
    nested: pl.DataFrame | None = None  # the rows as found, if `cells` has taken records apart
    sources: tuple[tuple[str, int], ...] = ()  # if several were joined: each name and first row

    def __len__(self) -> int:
        return self.cells.height

    def take(self, rows: Ints | Bools | Sequence[int] | slice) -> Self:
        """Return some rows, which keep the file's notation and their row numbers."""
        places = self._as_places(rows)
        nested = None if self.nested is None else self.nested[places]
        source_rows = self._source_rows_at(places)
        return replace(self, cells=self.cells[places], nested=nested, source_rows=source_rows)

    def followed_by(self, other: "Table") -> Self:
        """Return these rows, and then some more from the same source."""
        source_rows = np.concatenate([self.source_rows, other.source_rows])
        cells = pl.concat([self.cells, other.cells])
        nested = None if self.nested is None else pl.concat([self.as_found, other.as_found])
        return replace(self, cells=cells, nested=nested, source_rows=source_rows)

    def only(self, names: Sequence[str]) -> Self:
        """Return the columns with these exact names."""
        places = [self._places[name] for name in names]
        cells = pl.DataFrame([self.cells.to_series(place) for place in places])
        return replace(
            self, cells=cells, headers=tuple(self.headers[p] for p in places), nested=None
        )

    @property
    def as_found(self) -> pl.DataFrame:
        """The cells for an output, with any records whole."""
        return self.cells if self.nested is None else self.nested

    def _as_places(self, rows: Ints | Bools | Sequence[int] | slice) -> Ints:
        return np.arange(len(self))[rows if isinstance(rows, slice) else _as_index(rows)]

    def _source_rows_at(self, places: Ints) -> Ints:
        known = self.source_rows
        return places + known.start if isinstance(known, range) else known[places]

    def has(self, name: str) -> bool:
        """Say whether any column has this name, in any letter case."""
        return bool(self.matches(name))

    def matches(self, name: str) -> list[str]:
        """Return every column that `name` may mean, repeats of a header included."""
        found = [name] if name in self._places else same_names(name, self._by_key)
        return [column for first in found for column in self._repeats.get(first, [first])]

    def within(self, name: str) -> list[str]:
        """Return the columns that came from the records under `name`."""
        start = name_key(f"{name}.")
        return [column for column in self._places if name_key(column).startswith(start)]

    def find(self, name: str) -> str:
        """Return the name of the one column that `name` means."""
        found = self.matches(name)
        if not found:
            hint = suggest(name, self._places) if self._places else "It has no columns."
            if all(self.has(part.strip()) for part in name.split(",")) and "," in name:
                hint = "Name one column at a time. Some options, such as --ignore, may be repeated."
            raise CellError(f"{self.name} has no column {name!r}. {hint}", name)
        if not all(self.column(found[0]).equals(self.column(other)) for other in found[1:]):
            places = " and ".join(str(self._places[column] + 1) for column in found)
            raise CellError(
                f"{self.name}: columns {places} are each called {name!r}, and their cells differ. "
                "Give them different names, or remove one.",
                name,
            )
        return found[0]

    def column(self, name: str) -> pl.Series:
        """Return the cells under an exact name, renamed so that Polars sees no pattern in it."""
        self._check_readable(name)
        return plain(self.cells.to_series(self._places[name]).alias("cell"))

    def check_calendar(self, names: Iterable[str] | None = None) -> None:
        """Stop at a date outside the years 1 to 9999, in the named columns or in any."""
        if not self._may_hold_times:
            return
        for name in self._may_hold_times if names is None else names:
            if name in self._may_hold_times and len(rows := beyond_calendar(self.column(name))):
                source, number = self._locate(rows[0])
                raise CellError(
                    f"{source}, column {name!r}, data row {number}: the time stored there is "
                    "outside the years 1 to 9999. Correct it, or leave the cell blank.",
                    name,
                    number,
                )

    def _check_readable(self, name: str) -> None:
        if name in self.unreadable:
            raise CellError(self.unreadable[name], name)

    def cell(self, name: str, row: int) -> object:
        """Return one row's cell in the column that `name` means."""
        return self.column(self.find(name))[row]

    def row_name(self, row: int) -> str:
        """Return a data row's number for a message, with its file if there are several."""
        source, number = self._locate(row)
        return f"{number} of {without_folders(source)}" if self.sources else str(number)

    def _locate(self, row: int) -> tuple[str, int]:
        place = int(self.source_rows[row])
        source, start = [(self.name, 0), *(each for each in self.sources if each[1] <= place)][-1]
        return source, place - start + 1

    def cell_error(self, name: str, row: int, problem: str) -> CellError:
        """`CellError.at`, for a row of this table."""
        source, number = self._locate(row)
        return CellError.at(source, name, number, self.column(name)[row], problem)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.cells.columns)}

    @cached_property
    def _may_hold_times(self) -> dict[str, object]:
        types = [type(dtype) for dtype in self.cells.dtypes]
        such = {each for each in set(types) if each.is_temporal() or each.is_nested()}
        return {name: each for name, each in zip(self._places, types, strict=True) if each in such}

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        return names_by_key(self._places)

    @cached_property
    def _repeats(self) -> dict[str, list[str]]:
        repeats: dict[str, list[str]] = {}
        for header, name in zip(self.headers, self._places, strict=True):
            repeats.setdefault(header.strip(), []).append(name)
        return repeats


def _as_index(rows: Ints | Bools | Sequence[int]) -> Ints | Bools:
    return np.asarray(rows) if len(rows) else np.zeros(0, dtype=np.int64)


def check_width(source: str, columns: int) -> None:
    """Refuse a table with more columns than the limit."""
    if columns > MAX_COLUMNS:
        raise TableError(
            f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep the columns that matter, with one row for each case."
        )


def unique_names(headers: Sequence[str]) -> list[str]:
    """Name each column by its header. A blank becomes `column 3`, and a repeat `Age (2)`."""
    stripped = [header.strip() for header in headers]
    written = set(stripped)
    if len(written) == len(stripped) and "" not in written:
        return stripped
    seen: Counter[str] = Counter()
    names = []
    for place, header in enumerate(headers, 1):
        name = stem = header.strip() or f"column {place}"
        seen[stem] += 1
        if seen[stem] > 1 or (name in written and not header.strip()):
            while (name := f"{stem} ({seen[stem]})") in written:
                seen[stem] += 1
            written.add(name)
        names.append(name)
    return names


def whole_table(
    name: str,
    headers: Sequence[str],
    columns: Sequence[pl.Series],
    *,
    notes: Sequence[str] = (),
    with_points: Sequence[int] = (),
) -> Table:
    """Make a table of a source that is all in memory. `with_points` is as in `Notation`."""
    check_width(name, len(headers))
    names = unique_names(headers)
    cells = pl.DataFrame([column.alias(new) for column, new in zip(columns, names, strict=True)])
    return Table(
        name=name,
        cells=cells,
        headers=tuple(headers),
        notation=Notation(cells, with_points=[names[place] for place in with_points]),
        notes=tuple(notes),
        source_rows=range(cells.height),
    )


def as_one_source(
    batches: Callable[[], Iterator[Table]],
    rows: int,
    *,
    separator: str | None = None,
    with_points: Iterable[str] = (),
) -> Iterator[Table]:
    """Give batches one notation, and their places among all the `rows`. `batches` starts anew."""

    def read_again(name: str) -> Iterator[pl.Series]:
        return (batch.column(name) for batch in batches() if batch.has(name))

    notation, done = None, 0
    for batch in batches():
        notation = notation or Notation(
            batch.cells, read_again, separator=separator, with_points=with_points
        )
        places = range(done, done := done + len(batch))
        progress = done / rows if done else 1.0
        yield replace(batch, notation=notation, source_rows=places, progress=progress)


def is_nested(cells: pl.Series) -> bool:
    """Say whether cells hold lists, records or objects, which have no one value."""
    return cells.dtype.is_nested() or cells.dtype == pl.Object


def as_text(cells: pl.Series) -> pl.Series:
    """Write cells of any type as text, with null for a gap."""
    if (cells := plain(cells)).dtype == pl.String:
        return cells
    if len(rows := beyond_calendar(cells)):  # There is no way to write these but as their counts.
        counts = as_text(cells.gather(rows).to_physical())
        is_beyond = pl.zeros(len(cells), pl.Boolean, eager=True).scatter(rows, True)
        others = as_text(cells.zip_with(~is_beyond, cells.clear(len(cells))))
        return others.scatter(rows, counts)
    if cells.dtype == pl.Boolean:
        return cells.cast(pl.String).str.to_titlecase()
    if is_nested(cells) or cells.dtype == pl.Duration:
        text = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, text, dtype=pl.String)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
