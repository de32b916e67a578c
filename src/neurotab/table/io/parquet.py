"""Parquet files and folders of parts, in and out."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from queue import Full, Queue
from typing import Any, BinaryIO, TypeVar

import polars as pl

from neurotab.base.errors import TableError
from neurotab.base.words import listed
from neurotab.table.dtypes import map_leaves
from neurotab.table.io import frames
from neurotab.table.io.changes import files_of, watch
from neurotab.table.io.folder import Part
from neurotab.table.io.footer import MOST_DIGITS, Footer, Layout, check_unpacked, read_footer
from neurotab.table.io.frames import polars_errors
from neurotab.table.spelling import name_key
from neurotab.table.table import Table, as_one_source, check_width

BATCH_CELLS = 3_000_000
# Without these, Polars panics at a zone such as +05:30, and at SQL's intervals.
SWITCHES = {"POLARS_IGNORE_TIMEZONE_PARSE_ERROR": "1", "POLARS_IMPORT_INTERVAL_AS_STRUCT": "1"}

_CELL_BYTES = 16
_BATCH_BYTES = 128_000_000  # for rows that hold long texts or lists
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
_Frame = TypeVar("_Frame", pl.DataFrame, pl.LazyFrame)


@dataclass(frozen=True)
class _Run:
    """Parts that follow one another and are alike. Small ones are read sooner together."""

    name: str
    parts: list[Part]
    footer: Footer


def read_parquet(
    name: str, parts: Sequence[Part], needed: Sequence[str], notes: Sequence[str] = ()
) -> Iterator[Table]:
    """Yield the rows of all the parts. A column that only some have is blank in the others."""
    check_unchanged = watch(name, files_of(parts))
    runs = _runs(name, parts)
    notes = [*notes, *_note_unreadable(name, runs, needed)]
    total = sum(sum(run.footer.row_groups) for run in runs)
    kinds = {(run.footer.layout, *dict(run.parts[0].partition)): run for run in runs}
    start, width = None, len(runs[0].footer.layout.in_list) + len(parts[0].partition)
    if len(kinds) > 1 or not total:
        shapes = {tuple(_columns(run).items()): run.parts[0].name for run in kinds.values()}
        notes += _compare(name, {part: dict(shape) for shape, part in shapes.items()})
        with polars_errors(name):
            start = pl.concat([pl.DataFrame(schema=s) for s in shapes], how="diagonal_relaxed")
        check_width(name, width := max(width, start.width))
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
        for run in runs:
            for frame in _slices(run, step):
                check_unchanged(files_of(run.parts))
                pending.append(frame)
                # Sizing takes a pass over every text, which a full batch is spared.
                is_full = (rows := rows + frame.height) > step // 2
                if is_full or (size := size + int(frame.estimated_size())) > _BATCH_BYTES // 2:
                    yield joined(pending)
                    pending, rows, size = [], 0, 0
        if pending or not total:
            yield joined(pending)

    for batch in as_one_source(batches, total):
        yield replace(batch, notes=tuple(notes))
        notes = []


def _runs(name: str, parts: Sequence[Part]) -> list[_Run]:
    runs: list[_Run] = []
    for part in parts:
        last = runs[-1] if runs else None
        with polars_errors(part.name):
            footer = read_footer(part.name, part.content, last.footer.layout if last else None)
        if (
            last
            and last.footer.layout is footer.layout
            and last.parts[0].partition == part.partition
            and last.footer.unpacked_bytes + footer.unpacked_bytes < BATCH_CELLS * _CELL_BYTES
        ):
            runs[-1] = _Run(name, [*last.parts, part], last.footer.followed_by(footer))
        else:
            runs.append(_Run(part.name, [part], footer))
    return runs


def _note_unreadable(name: str, runs: Sequence[_Run], needed: Sequence[str]) -> list[str]:
    if not (columns := sorted({column for run in runs for column in run.footer.layout.unreadable})):
        return []
    problem = (
        f"Cannot read {listed(columns)} in {name}: save SQL's intervals, and decimals of over "
        f"{MOST_DIGITS} digits, as plain numbers."
    )
    if {*map(name_key, columns)} & {*map(name_key, needed)}:
        raise TableError(problem)
    return [f"{problem} The other columns were read."]


def _columns(run: _Run) -> dict[str, Any]:
    with polars_errors(run.name), _switches_for(run.footer.layout):
        return dict(_with_partition(_scan(run), run).collect_schema())


def _scan(run: _Run) -> pl.LazyFrame:
    """Plan to read a run, within `_switches_for`, and mend the types that Polars gets wrong."""
    layout = run.footer.layout
    contents: Any = [part.content for part in run.parts]
    scan = partial(
        pl.scan_parquet, contents, glob=False, hive_partitioning=False, use_statistics=False
    )
    if not (layout.int96 or layout.has_offsets or layout.unreadable):
        return scan()

    def in_microseconds(leaf: Any) -> Any:  # Nanoseconds end in 2262.
        return pl.Datetime("us", leaf.time_zone) if leaf == pl.Datetime("ns") else leaf

    def with_named_zone(leaf: Any) -> Any:
        if isinstance(leaf, pl.Datetime) and (leaf.time_zone or "").startswith(("+", "-")):
            return pl.Datetime(leaf.time_unit, _ZONES.get(leaf.time_zone or "", "UTC"))
        return leaf

    schema = {
        name: map_leaves(
            map_leaves(dtype, in_microseconds) if name in layout.int96 else dtype, with_named_zone
        )
        for name, dtype in scan().collect_schema().items()
        if name not in layout.unreadable
    }
    to_our_zones = pl.ScanCastOptions(datetime_cast="convert-timezone")
    return scan(schema=schema, extra_columns="ignore", cast_options=to_our_zones)


def _slices(run: _Run, step: int) -> Iterator[pl.DataFrame]:
    footer, unpacked = run.footer, 0
    step = min(step, sum(footer.row_groups) * _BATCH_BYTES // max(footer.unpacked_bytes, 1) + 1)
    with polars_errors(run.name), _switches_for(footer.layout):
        scan = _scan(run)
    for start, end in pairwise(_cuts(footer.row_groups, step)):
        with polars_errors(run.name), _switches_for(footer.layout):
            frame = scan.slice(start, end - start).collect()
        if frame.height != end - start:
            raise TableError(f"{run.name} lacks some of its rows. Copy or save it again.")
        # A text that a dictionary repeats takes no room here, but will once it is worked on.
        size = int(frame.estimated_size())
        check_unpacked(run.name, unpacked := unpacked + size, footer.file_bytes)
        pieces = max(size // _BATCH_BYTES, (frame.height - 1) // step) + 1
        for piece in frame.iter_slices(-(-frame.height // pieces)) if pieces > 1 else [frame]:
            yield _with_partition(piece, run)


def _cuts(row_groups: Sequence[int], step: int) -> Iterator[int]:
    """Cut every two steps, or sooner between row groups: a page that is cut is unpacked twice.

    >>> [*_cuts([8, 8, 8, 15, 45], 10)]
    [0, 16, 24, 39, 59, 79, 84]
    """
    cut = end = 0
    yield cut
    for rows in row_groups:
        if end > cut and end + rows - cut > 2 * step:
            yield (cut := end)
        end += rows
        while end - cut > 2 * step:
            yield (cut := cut + 2 * step)
    if end > cut:
        yield end


@contextmanager
def _switches_for(layout: Layout) -> Iterator[None]:
    """The environment is the host's, so it is changed only while a file that needs it is read."""
    if not (layout.has_offsets or layout.unreadable):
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


def _with_partition(frame: _Frame, run: _Run) -> _Frame:
    columns = {key: pl.lit(value, pl.String) for key, value in run.parts[0].partition}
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
