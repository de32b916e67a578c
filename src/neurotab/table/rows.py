"""Parsing blocks of CSV so that every row is read, or else its line is named."""

import csv
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from neurotab.base.errors import TableError
from neurotab.base.limits import MAX_CELL_BYTES
from neurotab.table import layout
from neurotab.table.blocks import Block, count_character
from neurotab.table.sources import Source
from neurotab.table.table import count


@dataclass(frozen=True)
class Dialect:
    """How a text file lays out its table."""

    separator: str
    headers: tuple[str, ...]  # one for each cell of a data row
    header_cells: int
    lines_before_data: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Part:
    """The data rows of one block."""

    cells: pl.DataFrame
    progress: float
    notes: tuple[str, ...]


def parse_blocks(source: Source, dialect: Dialect, blocks: Iterator[Block]) -> Iterator[Part]:
    """Turn blocks into text cells, leaving out what surrounds the table."""
    line, skipped = dialect.lines_before_data + 1, 0
    for block, cells in _parse_ahead(_bodies(blocks, dialect), dialect):
        text, notes = block.text, block.notes
        lines = count_character(text, "\n") if cells is None or b'"' in text else cells.height
        if cells is None:
            cells = _parse_strictly(source, text, line, dialect)
        if cells.height < lines or _has_long_line(text):
            _check_lengths(source, cells, dialect)
        # In a file of one column, an empty line is a row with a gap.
        if cells.width > 1 and len(blank := layout.blank_rows(cells)):
            cells = cells.filter(pl.repeat(True, cells.height, eager=True).scatter(blank, False))
            skipped += len(blank)
        if block.is_last:
            if totals := layout.totals_note(cells):
                cells, notes = cells.head(-1), (totals, *notes)
            notes += layout.skipped_note(skipped, "row")
        yield Part(cells, block.progress, notes)
        line += lines


def _bodies(blocks: Iterator[Block], dialect: Dialect) -> Iterator[Block]:
    """Cut the header, and all above it, from the first blocks, and any footer from the last."""
    lines_left = dialect.lines_before_data
    for block in blocks:
        start = 0
        while lines_left and start < len(block.text):
            start = block.text.find(b"\n", start) + 1 or len(block.text)
            lines_left -= 1
        text, notes = block.text[start:], list[str]()
        if block.is_last and len(dialect.headers) > 1:
            text, notes = _without_footer(text, dialect.separator)
        yield replace(block, text=text, notes=tuple(notes))


def _parse_ahead(
    blocks: Iterator[Block], dialect: Dialect
) -> Iterator[tuple[Block, pl.DataFrame | None]]:
    """Parse the next block while the caller works on this one, so that no core is idle."""
    with ThreadPoolExecutor(2) as pool:
        started = ((block, pool.submit(_parse_quickly, block.text, dialect)) for block in blocks)
        block, job = next(started)
        for following in started:
            yield block, job.result()
            block, job = following
        yield block, job.result()


def _without_footer(text: bytes, separator: str) -> tuple[bytes, list[str]]:
    """Cut off empty lines at the end, and remarks that an empty line parts from the table."""
    remark = rb'[^\n"' + re.escape(separator).encode() + rb"]"
    footer = (
        rb"\n(?:(```)|[ \r]*\n\s*+([A-Za-z*#(]" + remark + rb"*+(?:\n" + remark + rb"*+)*+))?\s*+\Z"
    )
    found = re.compile(footer).search(text, max(len(text) - 2000, 0))
    if found is None or text.count(b'"', found.start()):
        return text, []
    words = (found[1] or found[2] or b"").decode(errors="backslashreplace").strip()
    notes = [f"Skipped a remark below the table: {words[:60]!r}."] if words else []
    return text[: found.start() + 1], notes


def _schema(dialect: Dialect) -> dict[str, type[pl.String]]:
    return {f"column_{at + 1}": pl.String for at in range(len(dialect.headers))}


def _parse_quickly(text: bytes, dialect: Dialect) -> pl.DataFrame | None:
    """Parse with Polars. Return None for any text in which it could hide a fault."""
    separator = dialect.separator
    has_quotes = b'"' in text
    if not text or (has_quotes and not _quotes_are_regular(text, separator)):
        return None
    try:
        cells = pl.read_csv(text, has_header=False, separator=separator, schema=_schema(dialect))
    except pl.exceptions.PolarsError:
        return None
    if any(cells.to_series(at).count() for at in range(dialect.header_cells, cells.width)):
        return None
    # Polars pads a short row with nulls, so a gap in the last column calls for a count.
    if cells.to_series(cells.width - 1).has_nulls() or not text.endswith(b"\n"):
        inside = pl.sum_horizontal(pl.all().str.count_matches(separator, literal=True).sum())
        between = count_character(text, separator) - (
            cells.select(inside).item() if has_quotes else 0
        )
        if between != cells.height * (cells.width - 1):
            return None
    return cells.select(pl.all().replace("", None)) if has_quotes and b'""' in text else cells


def _quotes_are_regular(text: bytes, separator: str) -> bool:
    """Say whether quotes only enclose whole cells, or stand doubled inside them."""
    codes = np.frombuffer(text, dtype=np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    is_edge = np.zeros(256, dtype=bool)
    is_edge[list(f'{separator}"\r\n'.encode())] = True
    before, after = (
        codes.take(quotes[::2] - 1, mode="clip"),
        codes.take(quotes[1::2] + 1, mode="clip"),
    )
    return len(quotes) % 2 == 0 and bool(is_edge[before].all() and is_edge[after].all())


def _parse_strictly(source: Source, text: bytes, first_line: int, dialect: Dialect) -> pl.DataFrame:
    """Parse with Python's reader, which is slower but knows the line of any fault."""
    decoded = source.decode(text, first_line)
    separator, width = dialect.separator, len(dialect.headers)
    spaced = re.search(f'{re.escape(separator)} +"(?!")', decoded) is not None
    reader = csv.reader(
        io.StringIO(decoded, newline=""), delimiter=separator, skipinitialspace=spaced, strict=True
    )
    rows, line = [], first_line
    try:
        for row in reader:
            if len(row) != width or "".join(row[dialect.header_cells :]).strip():
                if "".join(row).strip():
                    raise TableError(
                        f"{source.name}, line {line}: the row has {count(len(row), 'cell')}, but "
                        f"the table has {count(min(width, dialect.header_cells), 'column')}. Give "
                        f"it one cell for each, with quotes around any that holds {separator!r}."
                    )
                row = [""] * width
            rows.append(row)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise TableError(
            f"{source.name}, line {line}: a quote is not closed, or has text after it. "
            'Put quotes around the whole cell, and double any inside it: "5"" nail".'
        ) from error
    cells = pl.DataFrame(rows, schema=_schema(dialect), orient="row")
    return cells.select(pl.all().replace("", None))


def _has_long_line(text: bytes) -> bool:
    step = MAX_CELL_BYTES // 2
    return any(text.find(b"\n", at, at + step) < 0 for at in range(0, len(text) - step, step))


def _check_lengths(source: Source, cells: pl.DataFrame, dialect: Dialect) -> None:
    for header, column in zip(dialect.headers, cells, strict=True):
        if (column.str.len_bytes() > MAX_CELL_BYTES).any():
            raise TableError(
                f"{source.name}, column {header!r} has a cell of over {MAX_CELL_BYTES:,} bytes, "
                "which is the limit. Shorten it, or remove the column."
            )
