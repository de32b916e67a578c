"""Parquet files and folders of parts, in and out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Full, Queue
from typing import BinaryIO
from urllib.parse import unquote

import polars as pl

from neurotab.base.errors import TableError
from neurotab.table.io import frames
from neurotab.table.io.frames import polars_errors
from neurotab.table.io.source import Source
from neurotab.table.notation import Notation
from neurotab.table.table import Table

BATCH_CELLS = 3_000_000
PARQUET_MARK = b"PAR1"


def parts_in(name: str, folder: Path) -> list[Path | bytes]:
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


def read_parquet(source: Source, parts: Sequence[Path | bytes]) -> Iterator[Table]:
    name = source.name
    with polars_errors(name):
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
        with polars_errors(name):
            return frames.from_polars(name, pl.concat(frames_read, how="diagonal_relaxed"))

    def batches() -> Iterator[Table]:
        pending, rows = [schema], 0
        for scan, size in zip(scans, sizes, strict=True):
            for start in range(0, size, step):
                if rows >= step // 2 + 1:
                    yield joined(pending)
                    pending, rows = [schema], 0
                with polars_errors(name):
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


def write_parquet(schema: pl.Schema, batches: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    from polars.io.plugins import register_io_source

    handed: Queue[pl.DataFrame | None] = Queue(1)

    def source(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := handed.get()) is not None:
            yield frame

    def hand(frame: pl.DataFrame | None) -> bool:
        while not writing.done():
            with suppress(Full):
                handed.put(frame, timeout=0.05)
                return True
        with suppress(Full):
            handed.put_nowait(None)  # The writer failed, and `source` may still be waiting.
        return False

    # Polars gets the other thread: inside it, this one would not notice Ctrl-C or SIGTERM.
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(register_io_source(source, schema=schema).sink_parquet, stream)
        try:
            all(map(hand, batches))
        finally:
            hand(None)
    try:
        writing.result()
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error)) from error
