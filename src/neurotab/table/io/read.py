"""The one way in: any file or frame becomes a `Table`, whole or in batches."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from neurotab.base.errors import TableError
from neurotab.table.io import frames
from neurotab.table.io.changes import unchanged
from neurotab.table.io.csv import read_delimited
from neurotab.table.io.frames import PandasFrame, no_rows, polars_errors
from neurotab.table.io.json import read_json
from neurotab.table.io.parquet import PARQUET_MARK, parts_in, read_parquet
from neurotab.table.io.sieve import data_tables
from neurotab.table.io.source import Source, Upload
from neurotab.table.kinds.date import FIRST_DAY, LAST_DAY
from neurotab.table.notation import Notation
from neurotab.table.table import CellError, Table, require_polars

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NOT_TABLES = {
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"GIF87a": "a picture",
    b"GIF89a": "a picture",
    b"%PDF-": "a PDF document",
    b"SQLite format": "a database",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"<?xml": "an XML document",
}

Data: TypeAlias = (
    str
    | os.PathLike[str]
    | Upload
    | pl.DataFrame
    | pl.LazyFrame
    | PandasFrame
    | Mapping[str, Any]
    | Sequence[Mapping[str, Any]]
)

_DAY_PARTS = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_DATES = (FIRST_DAY, LAST_DAY)
_DURATIONS = (timedelta.min.days, timedelta.max.days - 1)


def read_table(
    data: Data | Table,
    *,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    needed: Sequence[str] = (),
) -> Table:
    """Read all of `data`. The `needed` column names help to find the sheet and the header."""
    return join_batches([*read_batches(data, encoding=encoding, sheet=sheet, needed=needed)])


def join_batches(batches: Sequence[Table]) -> Table:
    """Make one table of all of a source's batches."""
    first = batches[0]
    if len(batches) == 1:
        return first
    cells = pl.concat([batch.cells for batch in batches])
    return replace(
        first,
        cells=cells,
        notation=Notation(cells, separator=first.notation.separator),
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
) -> Iterator[Table]:
    """Yield the rows of `data` in order, in at least one batch. Each note is in one batch only."""
    require_polars()
    batches = _read_any(data, encoding, sheet, needed)
    for batch in unchanged(data, batches) if isinstance(data, str | os.PathLike) else batches:
        check_calendar(batch)
        yield batch


def _read_any(
    data: Data | Table, encoding: str, sheet: str | int | None, needed: Sequence[str]
) -> Iterator[Table]:
    if isinstance(data, str | os.PathLike | Upload):
        yield from _read_file(Source.of(data), encoding, sheet, tuple(needed))
    elif isinstance(data, Table):
        yield data
    elif isinstance(data, pl.DataFrame):
        yield frames.from_polars("The frame", data)
    elif isinstance(data, pl.LazyFrame):
        with polars_errors("The frame"):
            collected = data.collect()
        yield frames.from_polars("The frame", collected)
    elif frames.is_pandas(data):
        yield frames.from_pandas("The frame", data)
    elif isinstance(data, Mapping):
        if data and all(isinstance(value, list | np.ndarray) for value in data.values()):
            raise TableError(
                "A dict is one row, but this one holds whole columns. "
                "Give a list of dicts, or make a pandas or Polars frame of it."
            )
        yield frames.from_records("The input", [data])
    elif isinstance(data, list | tuple):
        yield frames.from_records("The input", data) if data else no_rows("The input", needed)
    else:
        raise TableError(
            f"Cannot read a {type(data).__name__} as a table. "
            "Give a path, a pandas or Polars frame, a dict or a list of dicts."
        )


def _read_file(
    source: Source, encoding: str, sheet: str | int | None, needed: Sequence[str]
) -> Iterator[Table]:
    if isinstance(source.content, Path) and os.path.isdir(source.content):  # noqa: PTH112
        yield from data_tables(partial(read_parquet, source, parts_in(source.name, source.content)))
        return
    start = source.start()
    if start.startswith(_WORKBOOKS):
        from neurotab.table.io.excel import read_workbook  # Only workbooks pay for the import.

        yield read_workbook(source, sheet, needed)
        return
    if start.startswith(PARQUET_MARK) and (source.suffix == ".parquet" or b"\0" in start):
        yield from data_tables(partial(read_parquet, source, [source.content]))
    elif what := next((what for mark, what in _NOT_TABLES.items() if start.startswith(mark)), None):
        raise TableError(f"{source.name} is {what}, not a table. Give CSV, Excel, Parquet or JSON.")
    elif source.suffix == ".parquet":
        raise TableError(f"{source.name} is not a Parquet file, or is damaged. Save it again.")
    elif source.suffix in (".json", ".jsonl", ".ndjson") or re.match(rb'\s*(\[\s*)?\{\s*"', start):
        table = read_json(source, encoding, needed)
        yield from data_tables(lambda: iter([table]))
    else:
        is_marked = start.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        for batch in read_delimited(source, encoding, needed):
            yield replace(batch, has_byte_order_mark=is_marked)


def check_calendar(table: Table) -> None:
    """Stop at a date outside the years 1 to 9999, or a duration of millions of years."""
    for name, dtype in table.cells.schema.items():
        if dtype.is_temporal() or dtype.is_nested():
            rows = _absurd(table.column(name)).arg_true()
            if len(rows):
                number = table.row_number(rows[0])
                raise CellError(
                    f"{table.name}, column {name!r}, data row {number}: the time stored there is "
                    "outside the years 1 to 9999. Correct it, or leave the cell blank.",
                    name,
                    number,
                )


def _absurd(cells: pl.Series) -> pl.Series:
    dtype, nowhere = cells.dtype, pl.zeros(len(cells), pl.Boolean, eager=True)
    if isinstance(dtype, pl.Struct):
        for field in cells.struct.unnest():
            nowhere |= _absurd(field.alias("cell")).fill_null(False)
    elif isinstance(dtype, pl.List | pl.Array):
        if dtype.inner.is_temporal() or dtype.inner.is_nested():
            items = cells.to_frame("cell").with_row_index("row").explode("cell")
            return nowhere.scatter(items["row"].filter(_absurd(items["cell"])), True)
    elif isinstance(dtype, pl.Date | pl.Datetime | pl.Duration):
        parts = 1 if isinstance(dtype, pl.Date) else _DAY_PARTS[dtype.time_unit]
        first, last = _DURATIONS if isinstance(dtype, pl.Duration) else _DATES
        return ~(cells.to_physical() // parts).is_between(first, last)
    return nowhere
