"""CSV and its kin: finding the separator and the header, and handing out batches."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import polars as pl

from neurotab.base.errors import TableError
from neurotab.base.limits import MAX_LINE_BYTES
from neurotab.table import layout
from neurotab.table.blocks import read_blocks
from neurotab.table.notation import Notation
from neurotab.table.rows import Dialect, parse_blocks
from neurotab.table.sources import Source
from neurotab.table.table import Table, check_width, unique_names

_SAMPLE_BYTES = 200_000
_SEPARATORS = ",;\t|"


def read_delimited(source: Source, encoding: str, needed: Sequence[str]) -> Iterator[Table]:
    """Yield a text file's rows in batches, with every cell as text."""
    # Python's own limit, which is process-wide, is below ours.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    blocks = read_blocks(source, encoding)
    start = next(blocks)
    dialect = _find_dialect(source, start.text, needed)
    parts = parse_blocks(source, dialect, chain([start], blocks))
    first = next(parts)

    def read_again() -> Iterator[pl.DataFrame]:
        later = (
            () if start.is_last else parse_blocks(source, dialect, read_blocks(source, encoding))
        )
        return (part.cells for part in islice(later, 1, None))

    empty = {at for at, header in enumerate(dialect.headers) if not header.strip()}
    for cells in chain([first.cells], read_again() if empty else ()):
        empty = {at for at in empty if layout.is_blank(cells.to_series(at)).all()}
    kept = [at for at in range(len(dialect.headers)) if at not in empty]
    headers = tuple(dialect.headers[at] for at in kept)
    names = unique_names(headers)

    def named(cells: pl.DataFrame) -> pl.DataFrame:
        columns = cells.get_columns()
        return pl.DataFrame([columns[at].alias(name) for at, name in zip(kept, names, strict=True)])

    notation = Notation(
        named(first.cells),
        lambda name: (named(cells).get_column(name) for cells in read_again()),
        separator=dialect.separator,
    )
    notes, rows = dialect.notes + layout.skipped_note(len(empty), "column"), 0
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


def _find_dialect(source: Source, start: bytes, needed: Sequence[str]) -> Dialect:
    # Wide tables get a longer sample, so that it still has a few rows.
    size = max(_SAMPLE_BYTES, 8 * start.find(b"\n"))
    text = source.decode(start[: start.find(b"\n", size) + 1 or None])
    if "\0\0" in text or text[:200].count("\0") > 10:
        raise TableError(
            f"{source.name} is not a text table in UTF-8. If it is Excel's Unicode text, pass "
            "--encoding utf-16."
        )
    lines = text.split("\n", 20 * layout.SAMPLE_ROWS)[: 20 * layout.SAMPLE_ROWS]
    declared = re.fullmatch(r'"?sep=([ -~\t])"?[,;\t]*\r?', lines[0], re.IGNORECASE)
    if declared:
        lines[0] = ""
    samples = {each: _sample(lines, each) for each in (declared[1] if declared else _SEPARATORS)}
    separator = max(samples, key=lambda each: _fitness(samples[each][0], needed))
    rows, line_counts = samples[separator]
    check_width(source.name, max(map(len, rows), default=0))
    found = layout.find_layout(source.name, rows, needed)
    header = rows[found.header_row]
    # A separator may trail the header alone, or the data rows alone.
    named = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    data = [row for row in rows[found.first_data_row :] if "".join(row).strip()]
    width = Counter(map(len, data)).most_common(1)[0][0] if data else len(header)
    if width < named or any(
        "".join(row[len(header) :]).strip() for row in data if len(row) == width
    ):
        width = len(header)
    headers = (*header, *[""] * width)[:width]
    return Dialect(
        separator, headers, len(header), line_counts[found.first_data_row - 1], found.notes
    )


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
