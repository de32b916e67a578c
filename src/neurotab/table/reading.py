"""The one way in: any file or frame becomes a `Table`, whole or in batches."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias
from urllib.parse import unquote

import numpy as np
import polars as pl

from neurotab.base.errors import TableError
from neurotab.table import frames
from neurotab.table.calendar import check_calendar
from neurotab.table.delimited import read_delimited
from neurotab.table.notation import Notation
from neurotab.table.sources import Source, Upload
from neurotab.table.table import Table
from neurotab.table.workbooks import read_workbook

BATCH_CELLS = 3_000_000
PARQUET_MARK = b"PAR1"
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


class PandasFrame(Protocol):
    """A pandas frame, described without importing pandas."""

    @property
    def iloc(self) -> Any: ...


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
    for batch in _read_any(data, encoding, sheet, needed):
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
        with _polars_errors("The frame"):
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
        yield frames.from_records("The input", data) if data else _no_rows("The input", needed)
    else:
        raise TableError(
            f"Cannot read a {type(data).__name__} as a table. "
            "Give a path, a pandas or Polars frame, a dict or a list of dicts."
        )


def _no_rows(name: str, needed: Sequence[str]) -> Table:
    """An empty list of records names no columns, and so lacks none."""
    return frames.from_columns(name, {column: [] for column in needed})


def _read_file(
    source: Source, encoding: str, sheet: str | int | None, needed: Sequence[str]
) -> Iterator[Table]:
    if isinstance(source.content, Path) and os.path.isdir(source.content):  # noqa: PTH112
        yield from _read_parquet(source, _parts_in(source.name, source.content))
        return
    start = source.start()
    if start.startswith(_WORKBOOKS):
        yield read_workbook(source, sheet, needed)
        return
    if start.startswith(PARQUET_MARK) and (source.suffix == ".parquet" or b"\0" in start):
        yield from _read_parquet(source, [source.content])
    elif what := next((what for mark, what in _NOT_TABLES.items() if start.startswith(mark)), None):
        raise TableError(f"{source.name} is {what}, not a table. Give CSV, Excel, Parquet or JSON.")
    elif source.suffix == ".parquet":
        raise TableError(f"{source.name} is not a Parquet file, or is damaged. Save it again.")
    elif source.suffix in (".json", ".jsonl", ".ndjson") or re.match(rb'\s*(\[\s*)?\{\s*"', start):
        yield _read_json(source, encoding, needed)
    else:
        yield from read_delimited(source, encoding, needed)


def _parts_in(name: str, folder: Path) -> list[Path | bytes]:
    parts = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() == ".parquet"
        and path.is_file()
        # Spark and its kin keep unfinished parts under such names.
        and not any(step.startswith((".", "_")) for step in path.relative_to(folder).parts)
    ]
    if not parts:
        raise TableError(f"{name} is a folder with no Parquet parts. Give the name of a file.")
    return [
        *sorted(parts, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), str(path)))
    ]


@contextmanager
def _polars_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        detail = str(error).partition("\n")[0]
        raise TableError(f"Cannot read {name}: {detail}. Check it, and save it again.") from error


def _read_parquet(source: Source, parts: Sequence[Path | bytes]) -> Iterator[Table]:
    name = source.name
    with _polars_errors(name):
        # Folders such as year=2024 hold a column, but only inside the folder that was named.
        scans = [
            pl.scan_parquet(part, glob=False, hive_partitioning=False).with_columns(
                **_partition_columns(source.content, part)
            )
            for part in parts
        ]
        schema = pl.concat([scan.clear() for scan in scans], how="diagonal_relaxed").collect()
        sizes = [int(scan.select(pl.len()).collect().item()) for scan in scans]
    step = max(BATCH_CELLS // max(schema.width, 1), 1)

    def joined(frames_read: list[pl.DataFrame]) -> Table:
        with _polars_errors(name):
            return frames.from_polars(name, pl.concat(frames_read, how="diagonal_relaxed"))

    def batches() -> Iterator[Table]:
        pending, rows = [schema], 0
        for scan, size in zip(scans, sizes, strict=True):
            for start in range(0, size, step):
                if rows >= step // 2 + 1:
                    yield joined(pending)
                    pending, rows = [schema], 0
                with _polars_errors(name):
                    pending.append(scan.slice(start, step).collect())
                rows += pending[-1].height
        yield joined(pending)

    def read_again(column: str) -> Iterator[pl.Series]:
        return (batch.cells.get_column(column) for batch in batches())

    notation, done = None, 0
    for batch in batches():
        notation = notation or Notation(batch.cells, read_again)
        rows = range(done, done := done + len(batch))
        progress = done / sum(sizes) if done else 1.0
        yield replace(batch, notation=notation, progress=progress, source_rows=rows)


def _partition_columns(folder: Path | bytes, part: Path | bytes) -> dict[str, pl.Expr]:
    if isinstance(folder, bytes) or isinstance(part, bytes):
        return {}
    steps = part.relative_to(folder).parts[:-1]
    pairs = (unquote(step).split("=", 1) for step in steps if "=" in step)
    return {
        key: pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, dtype=pl.String)
        for key, value in pairs
    }


def _read_json(source: Source, encoding: str, needed: Sequence[str]) -> Table:
    # Python's parser, because Polars' forces one type on a column that mixes numbers and words.
    content = b"".join(chunk for chunk, _ in source.utf8_chunks(2**24, encoding))
    text = source.decode(content).removeprefix("\ufeff")
    decoder, space = json.JSONDecoder(), re.compile(r"\s*")
    values, at = [], 0
    try:
        while (found := space.match(text, at)) and found.end() < len(text):
            value, at = decoder.raw_decode(text, found.end())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise TableError(
            f"{source.name} is not valid JSON: {error}. It should hold a list of records, "
            "or one record on each line."
        ) from error
    whole = values[0] if len(values) == 1 else values
    if isinstance(whole, dict):
        return _from_json_object(source.name, whole)
    records = whole if isinstance(whole, list) else [whole]
    return frames.from_records(source.name, records) if records else _no_rows(source.name, needed)


def _from_json_object(name: str, whole: dict[str, Any]) -> Table:
    """Read records under a key, columns as lists or as pandas writes them, or one record."""
    values = list(whole.values())
    lists = [value for value in values if isinstance(value, list) and value]
    if len(lists) == 1 and isinstance(lists[0][0], dict):
        return frames.from_records(name, lists[0])
    if lists and len(lists) == len(values) and len(set(map(len, lists))) == 1:
        return frames.from_columns(name, whole)
    if values and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        columns = {key: [cells[row] for row in values[0]] for key, cells in whole.items()}
        return frames.from_columns(name, columns)
    return frames.from_records(name, [whole])
