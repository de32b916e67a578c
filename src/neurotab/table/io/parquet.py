"""Parquet files and folders of parts, in and out."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, pairwise
from queue import Full, Queue
from typing import Any, BinaryIO

import polars as pl

from neurotab.base.errors import TableError
from neurotab.base.words import listed
from neurotab.table.dtypes import map_leaves
from neurotab.table.io import frames
from neurotab.table.io.folder import Part
from neurotab.table.io.footer import Footer, Layout, check_unpacked, read_footer
from neurotab.table.io.frames import polars_errors
from neurotab.table.notation import Notation
from neurotab.table.spelling import name_key
from neurotab.table.table import Table, check_width

BATCH_CELLS = 3_000_000
# Without these, Polars panics at a zone such as +05:30, and at SQL's intervals.
SWITCHES = {"POLARS_IGNORE_TIMEZONE_PARSE_ERROR": "1", "POLARS_IMPORT_INTERVAL_AS_STRUCT": "1"}

_BATCH_BYTES = 128_000_000  # for rows that hold long texts or lists
_MOST_DIGITS = 38  # of a decimal in Polars
# Polars knows only offsets of whole hours. These places keep the others all year.
_ZONES = {
    "+03:30": "Asia/Tehran",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+09:30": "Australia/Darwin",
    "-09:30": "Pacific/Marquesas",
}
_ENVIRONMENT = threading.Lock()


def read_parquet(
    name: str, parts: Sequence[Part], needed: Sequence[str], notes: Sequence[str] = ()
) -> Iterator[Table]:
    """Yield the rows of all the parts. A column that only some have is blank in the others."""
    schemas: dict[Layout, pl.Schema] = {}
    footers: list[Footer] = []
    for part in parts:
        with polars_errors(part.name):
            footer = read_footer(part.name, part.content, footers[-1].layout if footers else None)
            if footer.layout not in schemas:
                schemas[footer.layout] = _schema(part, footer.layout)
        footers.append(footer)
    unread = {layout: _unreadable(layout, schema) for layout, schema in schemas.items()}
    if left_out := [*dict.fromkeys(chain.from_iterable(unread.values()))]:
        problem = (
            f"Cannot read {listed(left_out)} in {name}: save SQL's intervals, and decimals of over "
            f"{_MOST_DIGITS} digits, as plain numbers."
        )
        if {*map(name_key, left_out)} & {*map(name_key, needed)}:
            raise TableError(problem)
        notes = [*notes, f"{problem} The other columns were read."]
    shapes: dict[tuple[tuple[str, Any], ...], str] = {}  # each set of columns, and a part with it
    alike = zip(parts, (footer.layout for footer in footers), strict=True)
    for part, layout in {(own, *dict(p.partition)): (p, own) for p, own in alike}.values():
        columns = {
            key: dtype for key, dtype in schemas[layout].items() if key not in unread[layout]
        }
        columns |= {key: pl.String() for key, _ in part.partition}
        shapes.setdefault(tuple(columns.items()), part.name)
    notes = [*notes, *_compare(name, {part: dict(shape) for shape, part in shapes.items()})]
    total = sum(sum(footer.row_groups) for footer in footers)
    start, width = None, len(next(iter(shapes)))
    if len(shapes) > 1 or not total:
        with polars_errors(name):
            start = pl.concat([pl.DataFrame(schema=s) for s in shapes], how="diagonal_relaxed")
        width = start.width
    check_width(name, width)
    step = max(BATCH_CELLS // max(width, 1), 1)

    def joined(pending: list[pl.DataFrame]) -> Table:
        with polars_errors(name):
            if start is None:
                whole = pl.concat(pending)
            else:
                whole = pl.concat([start, *pending], how="diagonal_relaxed")
            return frames.from_polars(name, whole, needed)

    def batches() -> Iterator[Table]:
        pending: list[pl.DataFrame] = []
        rows = size = 0
        for part, footer in zip(parts, footers, strict=True):
            scan = _scan(part, footer.layout, schemas[footer.layout], unread[footer.layout])
            for frame in _slices(part, footer, scan, step):
                pending.append(frame)
                rows, size = rows + frame.height, size + int(frame.estimated_size())
                if rows > step // 2 or size > _BATCH_BYTES // 2:
                    yield joined(pending)
                    pending, rows, size = [], 0, 0
        if pending or not total:
            yield joined(pending)

    def read_again(column: str) -> Iterator[pl.Series]:
        return (batch.column(column) for batch in batches() if batch.has(column))

    notation, done = None, 0
    for batch in batches():
        notation = notation or Notation(batch.cells, read_again)
        rows = range(done, done := done + len(batch))
        progress = done / total if done else 1.0
        yield replace(
            batch, notation=notation, notes=tuple(notes), progress=progress, source_rows=rows
        )
        notes = []


def _schema(part: Part, layout: Layout) -> pl.Schema:
    """The types in which to read a part, which are Polars' own choice where that is right."""

    def in_microseconds(leaf: Any) -> Any:  # Nanoseconds end in 2262.
        return pl.Datetime("us", leaf.time_zone) if leaf == pl.Datetime("ns") else leaf

    def with_named_zone(leaf: Any) -> Any:
        if isinstance(leaf, pl.Datetime) and (leaf.time_zone or "").startswith(("+", "-")):
            return pl.Datetime(leaf.time_unit, _ZONES.get(leaf.time_zone or "", "UTC"))
        return leaf

    with _switches_for(layout):
        schema = pl.scan_parquet(part.content, glob=False, hive_partitioning=False).collect_schema()
    for name, dtype in schema.items() if layout.int96 or layout.has_offsets else ():
        if name in layout.int96:
            schema[name] = dtype = map_leaves(dtype, in_microseconds)
        if layout.has_offsets:
            schema[name] = map_leaves(dtype, with_named_zone)
    return schema


def _unreadable(layout: Layout, schema: pl.Schema) -> list[str]:
    """The columns whose types Polars can name, but cannot decode."""
    return [
        name
        for name, dtype in schema.items()
        if name in layout.intervals
        or (isinstance(dtype, pl.Decimal) and dtype.precision > _MOST_DIGITS)
    ]


def _scan(part: Part, layout: Layout, schema: pl.Schema, unread: list[str]) -> pl.LazyFrame:
    scan = pl.scan_parquet(
        part.content,
        glob=False,
        hive_partitioning=False,
        schema=schema if layout.int96 or layout.has_offsets else None,
        cast_options=pl.ScanCastOptions(datetime_cast="convert-timezone"),
    )
    return scan.drop(pl.selectors.by_index(*map(schema.names().index, unread))) if unread else scan


def _slices(part: Part, footer: Footer, scan: pl.LazyFrame, step: int) -> Iterator[pl.DataFrame]:
    step = min(step, sum(footer.row_groups) * _BATCH_BYTES // max(footer.unpacked_bytes, 1) + 1)
    unpacked = 0
    for start, end in pairwise(_cuts(footer.row_groups, step)):
        with polars_errors(part.name), _switches_for(footer.layout):
            frame = scan.slice(start, end - start).collect()
        if frame.height != end - start:
            raise TableError(f"{part.name} lacks some of its rows. Copy or save it again.")
        # A text that a dictionary repeats takes no room here, but will once it is worked on.
        size = int(frame.estimated_size())
        check_unpacked(part.name, unpacked := unpacked + size, footer.file_bytes)
        pieces = max(size // _BATCH_BYTES, (frame.height - 1) // step) + 1
        for piece in frame.iter_slices(-(-frame.height // pieces)) if pieces > 1 else [frame]:
            yield _with_partition(piece, part)


def _cuts(row_groups: Sequence[int], step: int) -> Iterator[int]:
    """Cut between row groups where they allow, as a page that is cut is unpacked twice.

    >>> [*_cuts([4, 4, 4, 15, 45], 10)]
    [0, 12, 27, 37, 47, 57, 72]
    """
    cut = end = 0
    yield cut
    for rows in row_groups:
        end += rows
        while end - cut > 2 * step:
            yield (cut := cut + step)
        if end - cut >= step:
            yield (cut := end)
    if end > cut:
        yield end


@contextmanager
def _switches_for(layout: Layout) -> Iterator[None]:
    """The environment is the host's, so it is changed only while a file that needs it is read."""
    if not (layout.has_offsets or layout.intervals):
        yield
        return
    with _ENVIRONMENT:
        added = {name: value for name, value in SWITCHES.items() if name not in os.environ}
        os.environ.update(added)
        pl.Config.reload_env_vars()
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]
            pl.Config.reload_env_vars()


def _with_partition(frame: pl.DataFrame, part: Part) -> pl.DataFrame:
    columns = {key: pl.lit(value, pl.String) for key, value in part.partition}
    return frame.with_columns(**columns) if columns else frame


def _compare(name: str, parts: dict[str, dict[str, Any]]) -> list[str]:
    """Refuse parts that are of different tables, and note the columns that only some have."""
    if len(parts) == 1:
        return []
    widest = max(parts, key=lambda part: len(parts[part]))
    first: dict[str, tuple[str, Any]] = {}
    for part, columns in parts.items():
        if columns and len(columns.keys() & parts[widest].keys()) * 2 <= len(columns):
            raise TableError(
                f"{name} seems to hold more than one table: {part} and {widest} have different "
                "columns. Name one file, or give each table a folder of its own."
            )
        for column, dtype in columns.items():
            other, known = first.setdefault(column, (part, dtype)) if dtype != pl.Null else ("", 0)
            if other and not _can_share_a_column(dtype, known):
                raise TableError(
                    f"{name}, column {column!r}: {other} stores it as {known}, and {part} as "
                    f"{dtype}. Save every part with the same type."
                )
    shared = set.intersection(*map(set, parts.values()))
    if some := [column for column in first if column not in shared]:
        return [f"Some parts of {name} lack {listed(some)}, so their cells there count as blank."]
    return []


def _can_share_a_column(one: Any, other: Any) -> bool:
    """Polars would also join a date to a number, as a count of days, and a record to a text."""
    if one.is_nested() or other.is_nested():
        return bool(one.base_type() == other.base_type())
    return one.is_temporal() == other.is_temporal() or pl.String in (one, other)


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
