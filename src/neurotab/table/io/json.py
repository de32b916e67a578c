"""JSON and JSON Lines, in and out."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
import polars as pl

from neurotab.base.errors import TableError
from neurotab.base.limits import MAX_JSON_RATIO, MAX_JSON_VALUES, MAX_RECORD_DEPTH
from neurotab.base.process import memory_bytes
from neurotab.base.words import count
from neurotab.table.dtypes import beyond_calendar, leaves, plain
from neurotab.table.io import frames
from neurotab.table.io.frames import no_rows
from neurotab.table.io.source import Source
from neurotab.table.spelling import name_key
from neurotab.table.table import Table, as_text

_SMALL_BYTES, _LARGE_BYTES = 1_000_000, 100_000_000
_MOST_WRAPPERS = 5  # More objects than these, or two with the same keys, are rows or columns.


def read_json(source: Source, encoding: str, needed: Sequence[str]) -> Table:
    # Python's parser, because Polars' forces one type on a column that mixes numbers and words.
    text = source.decode(b"".join(_within_limits(source, encoding))).removeprefix("\ufeff")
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
    except MemoryError:
        raise _too_large(source) from None
    whole = values[0] if len(values) == 1 else values
    if isinstance(whole, dict):
        return _from_json_object(source.name, _unwrapped(whole, needed), needed)
    records = whole if isinstance(whole, list) else [whole]
    if records and isinstance(records[0], list):
        raise TableError(
            f"{source.name} holds rows as lists of values, which name no columns. Give each row as "
            'names with values, like {"Age": 40}. In pandas, that is to_json(orient="records").'
        )
    if not records:
        return no_rows(source.name, needed)
    return frames.from_records(source.name, records, needed)


def _within_limits(source: Source, encoding: str) -> Iterator[bytes]:
    """Yield the text, and stop before it is parsed if its values would swamp the memory."""
    values = least_bytes = 0
    for chunk, _ in source.utf8_chunks(2**24, encoding):
        if len(chunk) + least_bytes > _SMALL_BYTES:
            marks = np.frombuffer(chunk, np.uint8)
            commas = int(np.count_nonzero(marks == ord(",")))
            containers = int(np.count_nonzero(marks | 32 == ord("{")))  # and `[`
            values += commas + containers
            least_bytes += len(chunk) + 8 * commas + 56 * containers
            if values > MAX_JSON_VALUES + MAX_JSON_RATIO * source.size:
                raise TableError(
                    f"{source.name} unpacks to over {MAX_JSON_RATIO} values for each of its bytes, "
                    "which is the limit. If it really is a table, unpack it first."
                )
            if least_bytes > _LARGE_BYTES and least_bytes > memory_bytes():
                raise _too_large(source)
        yield chunk


def _too_large(source: Source) -> TableError:
    return TableError(
        f"{source.name} does not fit in memory as JSON. Save it as CSV or Parquet, which are "
        "read a batch at a time."
    )


def _from_json_object(name: str, whole: dict[str, Any], needed: Sequence[str]) -> Table:
    """Read records under a key, columns as lists, any of pandas' forms, or one record."""
    values = list(whole.values())
    if all(isinstance(whole.get(key), list) for key in ("columns", "data")) and all(
        isinstance(row, list) for row in whole["data"]
    ):
        return _from_split(name, whole, needed)
    lists = [value for value in values if isinstance(value, list) and value]
    is_a_row = any(not isinstance(whole.get(column, []), list) for column in needed)
    if len(lists) == 1 and isinstance(lists[0][0], dict) and not is_a_row:
        return frames.from_records(name, lists[0], needed)
    if lists and len(lists) == len(values) and len(set(map(len, lists))) == 1:
        return frames.from_columns(name, whole, needed)
    if values and all(isinstance(value, dict) for value in values):
        outer = _outer_keys(whole, needed)
        if outer == "rows":
            if _is_plain_index(whole):
                return frames.from_records(name, values, needed)
            return frames.from_records(name, [{"": at} | row for at, row in whole.items()], needed)
        if outer == "columns":
            columns = {key: [cells[row] for row in values[0]] for key, cells in whole.items()}
            return frames.from_columns(name, columns, needed)
    return frames.from_records(name, [whole], needed)


def _unwrapped(whole: dict[str, Any], needed: Sequence[str]) -> dict[str, Any]:
    """Find the one list of records deep in a web service's answer, unless that is itself a row.

    >>> _unwrapped({"meta": {"page": 1}, "data": {"items": [{"x": 1}]}}, ["x"])
    {'items': [{'x': 1}]}
    """
    level, stems = [whole], _stems(needed)
    for _ in range(MAX_RECORD_DEPTH):
        if any(stems.intersection(map(name_key, each)) for each in level):
            break
        values = [(each, value) for each in level for value in each.values()]
        if holders := [each for each, v in values if type(v) is list and v and type(v[0]) is dict]:
            return holders[0] if len(holders) == 1 else whole
        level = [value for _, value in values if type(value) is dict]
        if len(level) > _MOST_WRAPPERS or len({*map(frozenset, level)}) < len(level):
            break
    return whole


def _stems(needed: Sequence[str]) -> set[str]:
    return {name_key(column).partition(".")[0] for column in needed}


def _from_split(name: str, whole: dict[str, Any], needed: Sequence[str]) -> Table:
    headers, rows, index = whole["columns"], whole["data"], whole.get("index")
    for number, row in enumerate(rows, 1):
        if len(row) != len(headers):
            raise TableError(
                f"{name}, data row {number}, has {count(len(row), 'cell')} for "
                f"{count(len(headers), 'column')}. Give every row one cell for each column."
            )
    columns: Iterable[list[Any]] = ([row[at] for row in rows] for at in range(len(headers)))
    if isinstance(index, list) and len(index) == len(rows) and not _is_plain_index(index):
        headers, columns = ["", *headers], chain([index], columns)
    return frames.from_lists(name, headers, columns, needed)


def _is_plain_index(labels: Iterable[Any]) -> bool:
    """Any other index is kept as a column without a name, as it is in pandas' CSV files."""
    return all(str(label) == str(at) for at, label in enumerate(labels))


def _outer_keys(
    whole: dict[str, dict[str, Any]], needed: Sequence[str]
) -> Literal["rows", "columns", "fields"]:
    """Say what the keys of an object of objects name. `fields` are those of a single record."""
    inner = next(iter(whole.values()))
    is_grid = all(value.keys() == inner.keys() for value in whole.values())
    stems, wanted = _stems(needed), {*map(name_key, needed)}
    stemmed = (key for key in whole if name_key(key) in stems)
    if any(name_key(f"{key}.{field}") in wanted for key in stemmed for field in whole[key]):
        return "fields"
    in_outer, in_inner = (len((stems | wanted) & {*map(name_key, k)}) for k in (whole, inner))
    if not is_grid:
        return "rows" if in_inner > in_outer or all(map(str.isdigit, whole)) else "fields"

    def as_columns(keys: Iterable[str], cells: Iterable[Any], named: int) -> tuple[int, bool, bool]:
        types = {*map(type, cells)} - {type(None)}
        return named, len(types) <= 1 or types == {int, float}, not all(map(str.isdigit, keys))

    # The columns have the needed names, or hold one type each, or are named by words, or are fewer.
    outer = *as_columns(whole, inner.values(), in_outer), len(whole) <= len(inner)
    down = (row[key] for key in islice(inner, 1) for row in whole.values())
    return "columns" if outer >= (*as_columns(inner, down, in_inner), True) else "rows"


def json_pieces(batches: Iterable[pl.DataFrame], *, as_list: bool) -> Iterator[bytes]:
    before = b"[\n"
    for frame in batches:
        lines = pl.DataFrame([*map(_writable, frame)]).write_ndjson().encode()
        if not as_list:
            yield lines
        elif lines:
            yield before + lines[:-1].replace(b"\n", b",\n")
            before = b",\n"
    if as_list:
        yield b"[]\n" if before == b"[\n" else b"\n]\n"


def _writable(cells: pl.Series) -> pl.Series:
    """The cells, with text in place of whatever JSON cannot hold."""
    cells = plain(cells)
    is_odd = len(beyond_calendar(cells)) or any(
        leaf in (pl.Binary, pl.Object) or isinstance(leaf, pl.BaseExtension)
        for leaf in leaves(cells.dtype)
    )
    if is_odd and isinstance(cells.dtype, pl.Struct):
        return pl.DataFrame([*map(_writable, cells.struct.unnest())]).to_struct(cells.name)
    return as_text(cells) if is_odd else cells
