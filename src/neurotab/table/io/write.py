"""Writing scored rows, batch by batch, so that text stays text and a failure loses nothing."""

import codecs
import gzip
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl

from neurotab.base.errors import OutputError
from neurotab.base.files import PathLike, atomic_write, file_size, standard_output
from neurotab.table.io.frames import INPUT_SUFFIX, flat_frame
from neurotab.table.table import Table, as_text
from neurotab.table.written.digits import DECIMAL_MARK

_TEXT_FORMATS = ("", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson")
# A terminal would act on these, as on the escape codes that change its colours.
_VISIBLE = {code: f"\\x{code:02x}" for code in [*range(9), *range(11, 32), *range(127, 160)]}
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
# Signs, digits and currency cannot call a function or reach a cell. A lone sign is a usual blank.
_SIGNED_NUMBER = r"^\s*[+\-](?:\p{Sc}? ?[\d.,'\s]*(?:[eE][+\-]?\d+)? ?[%\p{Sc}]?|inf|Infinity)\s*$"


def join_scores(table: Table, scores: pl.DataFrame) -> pl.DataFrame:
    """Return the input's cells, then the scores. An input called `prediction` gains `_input`."""
    inputs = table.as_found.clone()
    inputs.columns = _input_names(inputs.columns, scores.columns)
    return inputs.hstack(scores)


def _input_names(inputs: Sequence[str], scores: Sequence[str]) -> list[str]:
    """Name an input's columns so that none has the name of a score.

    >>> _input_names(["age", "prediction", "prediction_input"], ["prediction"])
    ['age', 'prediction_input_input', 'prediction_input']
    """
    taken, clashing, names = {*inputs, *scores}, set(scores), []
    for name in inputs:
        if name in clashing:
            while name in taken:
                name += INPUT_SUFFIX
            taken.add(name)
        names.append(name)
    return names


def check_format(path: PathLike | None) -> str:
    """Return the format that a file's name asks for, or refuse it before any slow work."""
    name = Path(path or "").name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _TEXT_FORMATS or name.endswith((".xlsx", ".parquet")):
        return suffix
    raise OutputError(
        f"Cannot tell which format to write {path} in. "
        "End its name in .csv, .tsv, .csv.gz, .xlsx, .parquet, .json or .jsonl."
    )


def write_batches(
    frames: Iterable[pl.DataFrame], path: PathLike | None, *, like: Table | None = None
) -> None:
    """Write frames as one table, or as CSV on standard output if `path` is None or `-`.

    `like` is the input. Its headers come back as written, and a CSV file keeps its semicolons
    and its byte-order mark.
    """
    check_format(path)
    first, batches = _peek(frames)
    if path is None or path == "-":
        first, batches = _peek(map(flat_frame, batches))
        _print(_csv_pieces(batches, _headers(first, like), ",", decimal_comma=False), like)
    else:
        with atomic_write(path, "a table") as stream:
            write_stream(batches, stream, path, like=like)


def write_stream(
    frames: Iterable[pl.DataFrame], stream: BinaryIO, name: PathLike, *, like: Table | None = None
) -> None:
    """Write frames into an open file, in the format that `name` asks for."""
    suffix = check_format(name)
    can_nest = suffix == ".parquet" or "json" in suffix
    first, batches = _peek(frames if can_nest else map(flat_frame, frames))
    headers = _headers(first, like)
    semicolons = like is not None and like.notation.separator == ";"
    separator = "\t" if suffix == ".tsv" else ";" if semicolons else ","
    if suffix == ".xlsx":
        # Only workbooks pay for the import.
        from neurotab.table.io.excel_output import write_workbook

        write_workbook(batches, headers, stream, like)
    elif suffix == ".parquet":
        from neurotab.table.io.parquet import write_parquet

        write_parquet(first.schema, batches, stream)
    else:
        if "json" in suffix:
            from neurotab.table.io.json import json_pieces

            pieces = json_pieces(batches, as_list=suffix == ".json")
        else:
            decimal = "."
            if like is not None and separator != ",":
                decimal = like.notation.of_file(DECIMAL_MARK) or decimal
            pieces = _csv_pieces(batches, headers, separator, decimal == ",")
            if like is not None and like.has_byte_order_mark and not file_size(stream):
                pieces = chain([codecs.BOM_UTF8], pieces)
        if str(name).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 4, stream, mtime=0) as packed:
                packed.writelines(pieces)
        else:
            stream.writelines(pieces)


def _peek(frames: Iterable[pl.DataFrame]) -> tuple[pl.DataFrame, Iterator[pl.DataFrame]]:
    batches = iter(frames)
    first = next(batches, pl.DataFrame())
    return first, chain([first], batches)


def _headers(frame: pl.DataFrame, like: Table | None) -> list[str]:
    written = {} if like is None else dict(zip(like.cells.columns, like.headers, strict=True))
    names = dict.fromkeys(frame.columns)
    return [name if f"{name}{INPUT_SUFFIX}" in names else written.get(name, name) for name in names]


def _print(pieces: Iterable[bytes], like: Table | None) -> None:
    with standard_output() as stream:
        if stream is None:
            sys.stdout.writelines(piece.decode().translate(_VISIBLE) for piece in pieces)
            return
        # The mark is for a spreadsheet, which opens a file. A pipe leads to some other program.
        if like is not None and like.has_byte_order_mark and file_size(stream) == 0:
            stream.write(codecs.BOM_UTF8)
        stream.writelines(pieces)


def _escaped(columns: Iterable[pl.Series]) -> list[pl.Series]:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    columns = [
        cells
        if cells.dtype.is_numeric() or cells.dtype in (pl.Date, pl.Datetime, pl.Boolean)
        else as_text(cells.alias("cell"))
        for cells in columns
    ]
    places = [at for at, cells in enumerate(columns) if cells.dtype == pl.String]
    if not places:
        return columns
    # End to end, since in a wide table the fixed cost of each search outweighs its cells'.
    text, rows = pl.concat([columns[at] for at in places]), len(columns[0])
    risky = text.str.contains(_FORMULA).arg_true()
    formulas = risky.filter(~text.gather(risky).str.contains(_SIGNED_NUMBER))
    if len(formulas):
        text = text.scatter(formulas, "'" + text.gather(formulas))
        for order, at in enumerate(places):
            columns[at] = text.slice(order * rows, rows)
    return columns


def _csv_pieces(
    batches: Iterable[pl.DataFrame], headers: Sequence[str], separator: str, decimal_comma: bool
) -> Iterator[bytes]:
    def lines(columns: Iterable[pl.Series]) -> bytes:
        buffer = io.BytesIO()
        frame = pl.DataFrame([cells.alias(str(at)) for at, cells in enumerate(columns)])
        frame.write_csv(
            buffer, include_header=False, separator=separator, decimal_comma=decimal_comma
        )
        return buffer.getvalue()

    (names,) = _escaped([pl.Series([header or None for header in headers], dtype=pl.String)])
    yield lines(names.slice(at, 1) for at in range(len(names)))
    for frame in batches:
        yield lines(_escaped(frame))
