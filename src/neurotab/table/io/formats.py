"""Telling a file's format from its first bytes, and handing it to its reader."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from neurotab.base.errors import TableError
from neurotab.table.io import arrow
from neurotab.table.io.changes import unchanged
from neurotab.table.io.folder import Part, find_parts
from neurotab.table.io.footer import PARQUET_MARK
from neurotab.table.io.foreign import refuse_foreign
from neurotab.table.io.parquet import read_parquet
from neurotab.table.io.sieve import data_tables
from neurotab.table.io.source import Source, Upload
from neurotab.table.table import Table

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_file(
    file: str | os.PathLike[str] | Upload,
    encoding: str,
    sheet: str | int | None,
    needed: Sequence[str],
) -> Iterator[Table]:
    """Yield a file's rows of data in batches, and fail if it changes meanwhile."""

    def batches() -> Iterator[Table]:
        yield from _by_format(Source.of(file), encoding, sheet, needed)

    return batches() if isinstance(file, Upload) else unchanged(file, batches())


def _by_format(
    source: Source, encoding: str, sheet: str | int | None, needed: Sequence[str]
) -> Iterator[Table]:
    if isinstance(source.content, Path) and os.path.isdir(source.content):  # noqa: PTH112
        parts, notes = find_parts(source.name, source.content)
        yield from _read_parts(source, parts, needed, notes)
        return
    start = source.start()
    if start.startswith(_WORKBOOKS):
        from neurotab.table.io.excel import read_workbook

        yield read_workbook(source, sheet, needed)
        return
    if start.startswith(PARQUET_MARK) and (source.suffix == ".parquet" or b"\0" in start):
        yield from _read_parts(source, [Part(source.name, source.content)], needed)
        return
    if start.startswith(tuple(arrow.MARKS)):
        yield from _read_parts(source, [arrow.as_parquet(source, start)], needed)
        return
    refuse_foreign(source, start, encoding)
    if source.suffix == ".parquet":
        raise TableError(f"{source.name} is not a Parquet file, or is damaged. Save it again.")
    if source.suffix in (".json", ".jsonl", ".ndjson") or re.match(rb'\s*(\[\s*)?\{\s*"', start):
        from neurotab.table.io.json import read_json

        table = read_json(source, encoding, needed)
        yield from data_tables(lambda: iter([table]))
    else:
        from neurotab.table.io.csv import read_delimited

        is_marked = start.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        for batch in read_delimited(source, encoding, needed):
            yield replace(batch, has_byte_order_mark=is_marked)


def _read_parts(
    source: Source, parts: Sequence[Part], needed: Sequence[str], notes: Sequence[str] = ()
) -> Iterator[Table]:
    return data_tables(partial(read_parquet, source.name, parts, needed, notes))
