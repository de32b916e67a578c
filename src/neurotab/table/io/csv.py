"""CSV and its kin: finding the separator and the header, and reading in flat memory.

A file is cut into blocks of whole rows. Every row of a block is read, or else its line is named.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np
import polars as pl

from neurotab.base.errors import TableError
from neurotab.base.limits import MAX_CELL_BYTES, MAX_LINE_BYTES
from neurotab.base.words import count
from neurotab.table.io import layout
from neurotab.table.io.layout import Layout
from neurotab.table.io.sieve import Batch, Sieve
from neurotab.table.io.source import Source
from neurotab.table.notation import Notation
from neurotab.table.table import Table, check_width, unique_names

BLOCK_BYTES = 8_000_000
_SAMPLE_BYTES, _FOOTNOTE_BYTES = 200_000, 4000
_LINES_IN_A_CELL = 1000
_WIDE_LINE_BYTES, _MOST_EXTRA_CHUNKS = 2000, 3
_MOST_PADDED_CELLS = 1_000_000
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Block:
    """A piece of a text file."""

    text: bytes  # whole rows
    progress: float
    is_last: bool
    skipped: bytes = b""  # what `text` starts with that is above the data

    @property
    def body(self) -> memoryview:
        """The rest of `text`."""
        return memoryview(self.text)[len(self.skipped) :]

    @cached_property
    def has_quotes(self) -> bool:
        """Whether `body` has any."""
        return self.text.find(b'"', len(self.skipped)) >= 0


def _read_blocks(source: Source, encoding: str) -> Iterator[Block]:
    """Yield the file in UTF-8, in at least one block."""
    chunks = source.utf8_chunks(BLOCK_BYTES, encoding)
    text, progress = next(chunks, (b"", 1.0))
    text = text.removeprefix(codecs.BOM_UTF8)
    sample = text[:_SAMPLE_BYTES]
    returns, lines = _count(sample, "\r") if b"\r" in sample else 0, _count(sample, "\n")
    old_mac = returns > 2 * lines + (lines > 0)
    text = text.replace(b"\r", b"\n") if old_mac else text
    # Each column of each block has a fixed cost, so very wide rows come in larger blocks.
    line_bytes = len(sample) / (lines + old_mac * returns + 1)
    least = BLOCK_BYTES * min(line_bytes // _WIDE_LINE_BYTES, _MOST_EXTRA_CHUNKS)
    for chunk, read in chunks:
        if end := _end_of_rows(text) if len(text) > least else 0:
            yield Block(_checked(source, text[:end]), progress, is_last=False)
        elif len(text) > MAX_LINE_BYTES:
            raise _line_too_long(source)
        text, progress = text[end:] + (chunk.replace(b"\r", b"\n") if old_mac else chunk), read
    yield Block(_checked(source, text), 1.0, is_last=True)


def _line_too_long(source: Source) -> TableError:
    return TableError(
        f"{source.name} has a line of over {MAX_LINE_BYTES:,} bytes, which is the limit. "
        "Check that it is a table, with one row on each line."
    )


def _checked(source: Source, text: bytes) -> bytes:
    """Refuse a line past the limit, or of a million cells, which would take minutes to parse."""
    for start in _long_lines(text):
        line = text[start : text.find(b"\n", start) + 1 or None]
        if len(line.rstrip(b"\r\n")) > MAX_LINE_BYTES:
            raise _line_too_long(source)
        codes = np.frombuffer(line, dtype=np.uint8)
        outside = codes[~np.logical_xor.accumulate(codes == ord('"'))].data
        if (cells := max(_count(outside, each) for each in _SEPARATORS) + 1) > MAX_CELL_BYTES:
            check_width(source.name, cells)
    return text


def _long_lines(text: bytes) -> set[int]:
    """Return the start of every line that might hold a cell past the limit."""
    step = MAX_CELL_BYTES // 2
    within = (at for at in range(0, len(text) - step, step) if text.find(b"\n", at, at + step) < 0)
    return {text.rfind(b"\n", 0, at) + 1 for at in within}


def _count(text: bytes | memoryview, character: str) -> int:
    """Count a character, several times as fast as `bytes.count` does."""
    codes, step = np.frombuffer(text, dtype=np.uint8), 2**18
    pieces = (codes[at : at + step] for at in range(0, len(codes), step))
    return sum(int(np.count_nonzero(piece == ord(character))) for piece in pieces)


def _end_of_rows(text: bytes) -> int:
    """Return the place after the last line end that is outside quotes."""
    last = end = text.rfind(b"\n") + 1
    quotes = _count(text, '"') - text.count(b'"', end) if b'"' in text else 0
    for _ in range(_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        previous = text.rfind(b"\n", 0, end - 1) + 1
        quotes -= text.count(b'"', previous, end)
        end = previous
    return last  # The odd quote opens no cell, as in 5" nail. If it does, the parser will say.


@dataclass(frozen=True)
class _Dialect:
    """How a text file lays out its table."""

    separator: str
    headers: tuple[str, ...]  # one for each cell of a data row
    layout: Layout
    lines_before_data: int

    @property
    def schema(self) -> dict[str, type[pl.String]]:
        return {f"column_{at + 1}": pl.String for at in range(len(self.headers))}


def _parse_blocks(source: Source, dialect: _Dialect, blocks: Iterator[Block]) -> Iterator[Batch]:
    """Turn blocks into text cells."""
    line = dialect.lines_before_data + 1
    for block, (lines, cells) in _parse_ahead(_below_header(blocks, dialect), dialect):
        batch = (
            _parse_strictly(source, bytes(block.body), line, dialect)
            if cells is None
            else Batch(cells)
        )
        if batch.cells.height < lines or _long_lines(block.text):
            _check_lengths(source, batch.cells, dialect)
        yield replace(batch, progress=block.progress, is_last=block.is_last)
        line += lines


def _below_header(blocks: Iterator[Block], dialect: _Dialect) -> Iterator[Block]:
    """Mark the header and all above it. Cutting them off would copy the block."""
    lines_left = dialect.lines_before_data
    for block in blocks:
        text, start = block.text, 0
        while lines_left and start < len(text):
            start = text.find(b"\n", start) + 1 or len(text)
            lines_left -= 1
        block = replace(block, skipped=text[:start])
        yield from _last_blocks(block, dialect) if block.is_last else [block]


def _last_blocks(block: Block, dialect: _Dialect) -> Iterator[Block]:
    """Drop the last empty lines. A footnote takes the slower parser, so it gets a small block."""
    start, width = max(len(block.text) - _FOOTNOTE_BYTES, len(block.skipped)), len(dialect.headers)
    end = block.text[start:]
    rows = end.rstrip(b"\r\n")
    if width > 1 and end.count(b"\n", len(rows)) > 1:
        block = replace(block, text=block.text[: start + end.index(b"\n", len(rows)) + 1])
    is_short = rows.count(dialect.separator.encode(), rows.rfind(b"\n") + 1) + 1 < width
    if is_short and (cut := _end_of_rows(block.text[:start])) > len(block.skipped) + _SAMPLE_BYTES:
        yield replace(block, text=block.text[:cut], is_last=False)
        block = replace(block, text=block.text[cut:], skipped=b"")
    yield block


def _parse_ahead(
    blocks: Iterator[Block], dialect: _Dialect
) -> Iterator[tuple[Block, tuple[int, pl.DataFrame | None]]]:
    """Parse the next block while the caller works on this one, so that no core is idle."""

    def parse(block: Block) -> tuple[int, pl.DataFrame | None]:
        cells = (
            None if _is_hollow(block.text, len(dialect.headers)) else _parse_quickly(block, dialect)
        )
        if cells is None or block.has_quotes:
            return _count(block.body, "\n"), cells
        return cells.height, cells

    block = next(blocks)
    if block.is_last:
        yield block, parse(block)
        return
    with ThreadPoolExecutor(2) as pool:
        job = pool.submit(parse, block)
        for following in blocks:
            next_job = pool.submit(parse, following)
            yield block, job.result()
            block, job = following, next_job
        yield block, job.result()


def _is_hollow(text: bytes, width: int) -> bool:
    """Say whether most lines are too short to be rows. Polars would fill memory with nulls."""
    step = 4099  # A glance at some of the bytes clears nearly every block.
    most_lines = 2 * len(text) / width
    return text[::step].count(b"\n") * step > most_lines and _count(text, "\n") > most_lines


def _parse_quickly(block: Block, dialect: _Dialect) -> pl.DataFrame | None:
    """Parse with Polars. Return None for any text in which it could hide a fault."""
    text, separator, has_quotes = block.text, dialect.separator, block.has_quotes
    if not block.body or (has_quotes and not _quotes_are_regular(block.body, separator)):
        return None
    # Polars unpacks whatever starts like zlib, gzip or Zstandard, as the cell x^2 does.
    guard = b"\n" if text.startswith((b"x", b"\x1f", b"(")) else b""
    try:
        cells = pl.read_csv(
            guard + text,
            has_header=False,
            separator=separator,
            schema=dialect.schema,
            skip_lines=len(guard) + block.skipped.count(b"\n"),
        )
    except pl.exceptions.PolarsError:
        return None
    if any(cells.to_series(at).count() for at in range(len(dialect.layout.headers), cells.width)):
        return None
    # Polars pads a short row with nulls, so a gap in the last column calls for a count.
    if cells.to_series(cells.width - 1).has_nulls() or not text.endswith(b"\n"):
        inside = pl.sum_horizontal(pl.all().str.count_matches(separator, literal=True).sum())
        between = _count(block.body, separator) - (cells.select(inside).item() if has_quotes else 0)
        if between != cells.height * (cells.width - 1):
            return None
    return cells.select(pl.all().replace("", None)) if has_quotes and b'""' in text else cells


def _quotes_are_regular(text: memoryview, separator: str) -> bool:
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


def _parse_strictly(source: Source, text: bytes, first_line: int, dialect: _Dialect) -> Batch:
    """Parse with Python's reader, which is slower but knows the line of any fault."""
    decoded = source.decode(text, first_line)
    separator, width, named = dialect.separator, len(dialect.headers), len(dialect.layout.headers)
    spaced = re.search(f'{re.escape(separator)} +"(?!")', decoded) is not None
    reader = csv.reader(
        io.StringIO(decoded, newline=""), delimiter=separator, skipinitialspace=spaced, strict=True
    )
    empty = [""] * width
    rows, line, blanks, faults = list[list[str]](), first_line, 0, dict[int, str]()
    try:
        for row in reader:
            if len(row) == width and not "".join(row[named:]).strip():
                rows.append(row)
            elif row and "".join(row).strip():
                fault = (
                    f"{source.name}, line {line}: the row has {count(len(row), 'cell')}, but "
                    f"the table has {count(min(width, named), 'column')}. Give it one cell for "
                    f"each, with quotes around any that holds {separator!r}."
                )
                # A short row may yet prove to be a title or a footnote.
                if len(row) >= width or len(faults) * width > _MOST_PADDED_CELLS:
                    raise TableError(fault if len(row) >= width else faults[min(faults)])
                faults[len(rows)] = fault
                rows.append((row + empty)[:width])
            elif rows and rows[-1] is empty and width > 1:
                blanks += 1
            else:
                rows.append(empty)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise TableError(
            f"{source.name}, line {line}: a quote is not closed, or has text after it. "
            'Put quotes around the whole cell, and double any inside it: "5"" nail".'
        ) from error
    cells = pl.DataFrame(rows, schema=dialect.schema, orient="row")
    return Batch(cells.select(pl.all().replace("", None)), blanks=blanks, faults=faults)


def _check_lengths(source: Source, cells: pl.DataFrame, dialect: _Dialect) -> None:
    for header, column in zip(dialect.headers, cells, strict=True):
        if (column.str.len_bytes() > MAX_CELL_BYTES).any():
            raise TableError(
                f"{source.name}, column {header!r} has a cell of over {MAX_CELL_BYTES:,} bytes, "
                "which is the limit. Shorten it, or remove the column."
            )


def read_delimited(source: Source, encoding: str, needed: Sequence[str]) -> Iterator[Table]:
    """Yield a text file's rows in batches, with every cell as text."""
    # Python's own limit, which is process-wide, is below ours.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    blocks = _read_blocks(source, encoding)
    start = next(blocks)
    dialect = _find_dialect(source, start.text, needed)
    unread = [chain([start], blocks)]

    def read() -> Iterator[Batch]:
        return _parse_blocks(
            source, dialect, unread.pop() if unread else _read_blocks(source, encoding)
        )

    sieve = Sieve(source.name, dialect.layout, read)
    parts = (batch for batch, _ in sieve.sift())
    first = next(parts)

    def read_again() -> Iterator[pl.DataFrame]:
        return (batch.cells for batch, _ in islice(() if first.is_last else sieve.sift(), 1, None))

    empty = {at for at, header in enumerate(dialect.headers) if not header.strip()}
    for cells in chain([first.cells], read_again() if empty else ()):
        empty = {at for at in empty if layout.is_blank(cells.to_series(at)).all()}
    kept = [at for at in range(len(dialect.headers)) if at not in empty]
    headers = tuple(dialect.headers[at] for at in kept)
    names = unique_names(headers)

    def named(cells: pl.DataFrame) -> pl.DataFrame:
        cells = cells[:, kept] if empty else cells.clone()
        cells.columns = names
        return cells

    notation = Notation(
        named(first.cells),
        lambda name: (named(cells).get_column(name) for cells in read_again()),
        separator=dialect.separator,
    )
    notes, rows = dialect.layout.notes + layout.skipped_note(len(empty), "column"), 0
    for part in chain([first], parts):
        yield Table(
            name=source.name,
            cells=named(part.cells),
            headers=headers,
            notation=notation,
            notes=notes + part.notes,
            progress=part.progress,
            source_rows=range(rows, rows + part.cells.height),
        )
        notes, rows = (), rows + part.cells.height


def _find_dialect(source: Source, start: bytes, needed: Sequence[str]) -> _Dialect:
    # Wide tables get a longer sample, so that it still has a few rows.
    size = max(_SAMPLE_BYTES, 8 * start.find(b"\n"))
    text = source.decode(start[: start.find(b"\n", size) + 1 or None])
    if "\0\0" in text or text[:200].count("\0") > 10:
        raise TableError(
            f"{source.name} is not a text table in UTF-8. If it is Excel's Unicode text, pass "
            "--encoding utf-16."
        )
    most = layout.SAMPLE_ROWS * (20 if '"' in text else 1)  # A quoted cell may span lines.
    lines = text.split("\n", most)[:most]
    declared = re.fullmatch(r'"?sep=([ -~\t])"?[,;\t]*\r?', lines[0], re.IGNORECASE)
    if declared:
        lines[0] = ""
    # Separators that are absent all read alike, as one column, so one of them stands for all.
    absent = [each for each in _SEPARATORS if each not in text][1:]
    choices = declared[1] if declared else [each for each in _SEPARATORS if each not in absent]
    samples = {each: _sample(lines, each) for each in choices}
    separator = max(samples, key=lambda each: _fitness(samples[each][0], needed))
    rows, line_counts = samples[separator]
    check_width(source.name, max(map(len, rows), default=0))
    found = layout.find_layout(source.name, rows, needed)
    header = found.headers
    if max(map(len, header)) > MAX_CELL_BYTES:
        raise TableError(
            f"{source.name} has a column name of over {MAX_CELL_BYTES:,} bytes, which is the "
            "limit. Check that it is a table, with a first row of names."
        )
    # A separator may trail the header alone, or the data rows alone.
    named = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    data = [row for row in rows[found.first_data_row :] if any(map(str.strip, row))]
    width = Counter(map(len, data)).most_common(1)[0][0] if data else len(header)
    extra = (row[len(header) :] for row in data if len(row) == width > len(header))
    if width < named or any("".join(cells).strip() for cells in extra):
        width = len(header)
    headers = (*header, *[""] * width)[:width]
    return _Dialect(separator, headers, found, line_counts[found.first_data_row - 1])


def _sample(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and how many lines have gone by at the end of each."""
    ended = (line.replace("\r", "") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=separator != " ")
    numbered = [(row, reader.line_num) for row in islice(reader, layout.SAMPLE_ROWS)]
    return [row for row, _ in numbered], [line for _, line in numbered]


def _fitness(rows: list[list[str]], needed: Sequence[str]) -> tuple[int, bool, int, int]:
    """Rank a separator: it should reveal the needed names, and cut most rows to one width."""
    widths = Counter(len(row) for row in rows if row)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    names = max(
        (layout.names_found(row, needed) for row in rows[:30] if len(row) > 1 or width == 1),
        default=0,
    )
    # The header may lack the separator that trails each data row.
    alike = widths[width] + sum(
        len(row) in (width - 1, width + 1) for row in rows[:1] if len(row) > 1
    )
    return names, width > 1, alike, width
