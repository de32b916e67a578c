"""JSON and JSON Lines, in and out."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from neurotab.base.errors import TableError
from neurotab.table.io import frames
from neurotab.table.io.frames import no_rows
from neurotab.table.io.source import Source
from neurotab.table.table import Table, as_text


def read_json(source: Source, encoding: str, needed: Sequence[str]) -> Table:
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
    return frames.from_records(source.name, records) if records else no_rows(source.name, needed)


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


def json_pieces(batches: Iterable[pl.DataFrame], *, as_list: bool) -> Iterator[bytes]:
    before = b"[\n"
    for frame in batches:
        plain = [
            as_text(cells) if cells.dtype in (pl.Binary, pl.Object) else cells for cells in frame
        ]
        lines = pl.DataFrame(plain).write_ndjson().encode()
        if not as_list:
            yield lines
        elif lines:
            yield before + lines[:-1].replace(b"\n", b",\n")
            before = b",\n"
    if as_list:
        yield b"[]\n" if before == b"[\n" else b"\n]\n"
