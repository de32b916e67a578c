"""The one way in: any file or frame becomes a `Table`, whole or in batches."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import polars as pl

from neurotab.base.errors import TableError
from neurotab.table.io import frames
from neurotab.table.io.frames import PandasFrame, no_rows, polars_errors
from neurotab.table.io.source import Upload
from neurotab.table.io.stream import ArrowStream, GivenStream, Stream
from neurotab.table.table import Table, require_polars

Data: TypeAlias = (
    str
    | os.PathLike[str]
    | Upload
    | pl.DataFrame
    | pl.LazyFrame
    | PandasFrame
    | ArrowStream
    | Stream
    | Mapping[str, Any]
    | Sequence[Mapping[str, Any]]
)
_Data = TypeVar("_Data")


def read_table(
    data: Data | Table,
    *,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    needed: Sequence[str] = (),
    only_data: bool = False,
) -> Table:
    """Read all of `data`. The `needed` column names help to find the sheet and the header."""
    return join_batches(
        [*read_batches(data, encoding=encoding, sheet=sheet, needed=needed, only_data=only_data)]
    )


def join_batches(batches: Sequence[Table]) -> Table:
    """Make one table of all of a source's batches."""
    first = batches[0]
    if len(batches) == 1:
        return first
    cells = pl.concat([batch.cells for batch in batches])
    return replace(
        first,
        cells=cells,
        nested=None if first.nested is None else pl.concat([batch.as_found for batch in batches]),
        notation=first.notation.for_cells(cells),
        notes=tuple(note for batch in batches for note in batch.notes),
        progress=1.0,
        source_rows=range(cells.height),
    )


def read_batches(
    data: Data | Table,
    *,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    needed: Sequence[str] = (),
    only_data: bool = False,
) -> Iterator[Table]:
    """Yield the rows of `data` in order, in at least one batch. Each note is in one batch only.

    A file loses its totals and the like. A frame keeps every row, so that scores line up with it,
    unless `only_data` is asked for.
    """
    require_polars()
    data = rereadable(data)
    batches = _read_any(data, encoding, sheet, needed)
    if isinstance(data, GivenStream) and not only_data:
        batches = (replace(batch, is_unsifted=True) for batch in data.tables(needed))
    elif not isinstance(data, str | os.PathLike | Upload | Table | Stream):
        [frame] = batches
        batches = iter([only_data_rows(frame) if only_data else replace(frame, is_unsifted=True)])
    for batch in batches:
        # A column that nobody needs may hold anything. Training checks each that it takes up.
        batch.check_calendar(chain.from_iterable(map(batch.matches, needed)) if needed else None)
        yield batch


def rereadable(data: _Data) -> _Data | Stream:
    """Return an Arrow stream as one that can be read again, and anything else as it is."""
    is_frame = isinstance(data, pl.DataFrame | pl.LazyFrame) or frames.is_pandas(data)
    if hasattr(data, "__arrow_c_stream__") and not is_frame:
        return GivenStream(cast(ArrowStream, data))
    return data


def only_data_rows(table: Table) -> Table:
    """Leave out the totals, footnotes and repeated headers of a table that is all in memory."""
    from neurotab.table.io.sieve import data_tables

    [sifted] = data_tables(lambda: iter([table]))
    return sifted


def _read_any(
    data: Data | Table, encoding: str, sheet: str | int | None, needed: Sequence[str]
) -> Iterator[Table]:
    if isinstance(data, str | os.PathLike | Upload):
        from neurotab.table.io.formats import read_file  # Frames do not pay for the readers.

        yield from read_file(data, encoding, sheet, tuple(needed))
    elif isinstance(data, Stream):
        from neurotab.table.io.sieve import data_tables

        yield from data_tables(partial(data.tables, needed))
    elif isinstance(data, Table):
        yield data
    elif isinstance(data, pl.DataFrame):
        yield frames.from_polars("The frame", data, needed)
    elif isinstance(data, pl.LazyFrame):
        with polars_errors("The frame"):
            collected = data.collect()
        yield frames.from_polars("The frame", collected, needed)
    elif frames.is_pandas(data):
        yield frames.from_pandas("The frame", data, needed)
    elif isinstance(data, Mapping):
        if data and all(isinstance(value, list | np.ndarray) for value in data.values()):
            raise TableError(
                "A dict is one row, but this one holds whole columns. "
                "Give a list of dicts, or make a pandas or Polars frame of it."
            )
        yield frames.from_records("The input", [data], needed)
    elif isinstance(data, list | tuple):
        name = "The input"
        yield frames.from_records(name, data, needed) if data else no_rows(name, needed)
    else:
        raise TableError(
            f"Cannot read a {type(data).__name__} as a table. "
            "Give a path, a pandas or Polars frame, an Arrow stream, a dict or a list of dicts."
        )
