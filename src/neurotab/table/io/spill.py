"""A table that memory cannot hold, kept on disk and brought in one column at a time.

Every rule about a column therefore sees all of its cells, exactly as for a small table.
"""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import polars as pl
from numpy.typing import NDArray

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.table.dtypes import plain
from neurotab.table.io.read import Data, join_batches, read_batches, rereadable
from neurotab.table.io.scratch import Scratch, SpillFile
from neurotab.table.io.stream import Stream
from neurotab.table.table import Table

# Fixed, and not a share of the free memory, so that a table always gives the same model.
MOST_CELLS_IN_MEMORY = 25_000_000
_BYTES_IN_A_CELL = 32  # a longer text counts as several cells
_CELLS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class StoredCells:
    """Each column's cells, as pieces in Arrow's format."""

    file: SpillFile
    pieces: dict[str, list[range]]

    def add(self, batches: Sequence[Table]) -> None:
        """Store more rows of every column."""
        for cells in pl.concat([batch.cells for batch in batches]) if batches else ():
            self.add_cells(cells)

    def add_cells(self, cells: pl.Series) -> None:
        """Store more rows of the column that `cells` is named after."""
        piece = io.BytesIO()
        is_text = cells.dtype == pl.String
        frame = cells.rechunk().to_frame("cell")
        frame.write_ipc(piece, compression="lz4" if is_text else "uncompressed")
        self.pieces[cells.name].append(self.file.put(piece.getvalue()))

    def read(self, name: str) -> Iterator[pl.Series]:
        """Yield a column's pieces."""
        return (pl.read_ipc(self.file.get(place)).to_series() for place in self.pieces[name])


@dataclass(frozen=True, kw_only=True, eq=False)
class StoredTable(Table):
    """A table whose `cells` are only names and types. Each `column` is read from disk."""

    scratch: Scratch
    stored: StoredCells

    def __len__(self) -> int:
        return len(self.source_rows)

    def take(self, rows: Ints | Bools | Sequence[int] | slice) -> Self:
        """Return some rows, without reading any."""
        return replace(self, source_rows=self._source_rows_at(self._as_places(rows)))

    def column(self, name: str) -> pl.Series:
        """Return the cells under an exact name."""
        self._check_readable(name)
        cells = self._in_use.get(name)
        if cells is None:
            cells, rows = pl.concat(self.stored.read(name), rechunk=True), self.source_rows
            cells = plain(cells if isinstance(rows, range) else cells.gather(rows))
            self._in_use[name] = cells
        return cells

    @cached_property
    def _in_use(self) -> WeakValueDictionary[str, pl.Series]:
        return WeakValueDictionary()


def open_table(
    data: Data,
    scratch: Scratch,
    *,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    needed: Sequence[str] = (),
    room: int | None = None,
) -> Table:
    """Read all of `data`: into memory, or onto disk if a file or a stream proves to be large.

    `room` is the cells that memory may still hold, where other tables have taken some.
    """
    room = MOST_CELLS_IN_MEMORY if room is None else room
    data = rereadable(data)
    batches = read_batches(data, encoding=encoding, sheet=sheet, needed=needed, only_data=True)
    held, size = [], 0
    for batch in batches:
        scratch.progress("Reading", batch.progress)
        held.append(batch)
        size += size_in_cells(batch)
        if size > room and isinstance(data, str | os.PathLike | Stream):
            return _store(chain((held.pop(0) for _ in range(len(held))), batches), scratch)
    return join_batches(held)


def size_in_cells(batch: Table) -> int:
    """What a table in memory counts as, against the limit."""
    return max(
        len(batch) * batch.cells.width, int(batch.cells.estimated_size()) // _BYTES_IN_A_CELL
    )


def _store(batches: Iterator[Table], scratch: Scratch) -> StoredTable:
    first = next(batches)
    stored = StoredCells(scratch.file(), {name: [] for name in first.cells.columns})
    rows, size, progress = 0, 0, 0.0
    notes: list[str] = []
    pending: list[Table] = []
    for batch in chain([first], batches):
        rows, size = rows + len(batch), size + size_in_cells(batch)
        notes += batch.notes
        pending.append(batch)
        # A wide table's batches have few rows, and would make a great many tiny pieces.
        if size >= _CELLS_AT_ONCE:
            stored.add(pending)
            pending, size = [], 0
            scratch.progress("Reading", progress := max(progress, batch.progress))
    stored.add(pending)
    return StoredTable(
        name=first.name,
        cells=first.cells.clear(),
        headers=first.headers,
        notation=first.notation.for_cells(first.cells, stored.read),
        notes=tuple(notes),
        source_rows=range(rows),
        counts_from_1904=first.counts_from_1904,
        unreadable=first.unreadable,
        scratch=scratch,
        stored=stored,
    )


@dataclass(frozen=True)
class StoredColumn:
    """A column of `values` on disk."""

    file: SpillFile
    place: range
    dtype: np.dtype[Any]

    @classmethod
    def put(cls, file: SpillFile, values: Floats) -> Self:
        """Write `values` in the fewest bytes that lose nothing."""
        narrow = narrowest(values)
        return cls(file, file.put(narrow.data.cast("B")), narrow.dtype)

    def read(self) -> NDArray[Any]:
        """The values, in the type in which they are stored."""
        return np.frombuffer(self.file.get(self.place), self.dtype)


@dataclass(frozen=True)
class StoredValues:
    """The (row, variable) matrix of a `StoredTable`, with the few ways to read it that fit."""

    scratch: Scratch
    rows: int
    columns: tuple[StoredColumn, ...]

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: Ints) -> Floats:
        values = np.empty((len(rows), len(self.columns)), order="F")
        for place, column in enumerate(self.columns):
            values[:, place] = column.read()[rows]
        return values

    @property
    def T(self) -> Iterable[Floats]:
        """Each column in turn, as NumPy's transpose gives them."""
        return (column.read().astype(np.float64, copy=False) for column in self.columns)


def narrowest(values: NDArray[Any]) -> NDArray[Any]:
    """The same values, contiguous, in the smallest type that holds every one of them exactly."""
    for dtype in (np.uint8, np.int16, np.float32):
        if np.dtype(dtype).itemsize < values.itemsize:
            with np.errstate(invalid="ignore", over="ignore"):
                start = values[:100]
                if np.array_equal(start.astype(dtype), start, equal_nan=True):
                    narrow = values.astype(dtype)
                    if np.array_equal(narrow, values, equal_nan=True):
                        return narrow
    return np.ascontiguousarray(values)
