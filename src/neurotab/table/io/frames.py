"""Tables from Python objects and back: pandas and Polars frames, dicts and lists of dicts."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import chain
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from neurotab.base.errors import TableError
from neurotab.base.limits import (
    MAX_ABSENT_CELLS,
    MAX_ABSENT_RATIO,
    MAX_RECORD_DEPTH,
    MAX_RECORD_FIELDS,
)
from neurotab.table.dtypes import beyond_calendar, fields, plain
from neurotab.table.notation import Notation
from neurotab.table.records import Records
from neurotab.table.spelling import name_key
from neurotab.table.table import Table, as_text, check_width, unique_names, whole_table

INPUT_SUFFIX = "_input"  # for an input column that has the name of a score column
_FEW_CELLS = 20_000  # up to which pandas copies a frame sooner than it hands out its columns

_PLAIN_TYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset(): pl.String,
    frozenset({str}): pl.String,
    frozenset({bytes}): pl.Binary,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({date}): pl.Date,
    frozenset({timedelta}): pl.Duration,
}


def is_pandas(data: object) -> bool:
    """Say whether `data` is a pandas frame, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def _is_numpy(dtype: Any, *, kinds: str) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in kinds


def _is_arrow_text(dtype: Any) -> bool:
    """Say whether pandas keeps cells of this type as Arrow's text, which spares Python's."""
    return type(dtype) is sys.modules["pandas"].StringDtype and dtype.storage == "pyarrow"


def from_polars(name: str, frame: pl.DataFrame, needed: Sequence[str] = ()) -> Table:
    """Make a table of a Polars frame."""
    headers = frame.columns
    is_flat = not any(isinstance(dtype, pl.Struct) for dtype in frame.dtypes)
    # Taking a wide frame apart would cost as much as reading it did.
    if is_flat and "." not in "".join(needed) and unique_names(headers) == headers:
        check_width(name, len(headers))
        return Table(
            name=name,
            cells=frame.clone(),
            headers=tuple(headers),
            notation=Notation(frame),
            source_rows=range(frame.height),
        )
    return _Builder(name, needed).table(headers, frame.get_columns())


def from_pandas(name: str, frame: Any, needed: Sequence[str] = ()) -> Table:
    """Make a table of a pandas frame, leaving out its index. This needs no pyarrow."""
    check_width(name, frame.shape[1])
    headers, builder = [str(header) for header in frame.columns.tolist()], _Builder(name, needed)
    dtypes = set(frame.dtypes.tolist()) if frame.size <= _FEW_CELLS else set()
    if len(dtypes) == 1 and _is_numpy(dtypes.pop(), kinds="biuf"):
        return builder.table(headers, [*map(_of_numbers, frame.to_numpy().T)])
    columns = (cells for _, cells in frame.items())
    return builder.table(headers, [*map(builder.of_pandas, headers, columns)])


def from_records(name: str, records: Sequence[Any], needed: Sequence[str] = ()) -> Table:
    """Make a table of dicts. A key that only some of them have is a gap in the others."""
    keys = dict.fromkeys(chain.from_iterable(Records(records, name).rows))
    check_width(name, len(keys))
    if _absent_cells(records, len(keys)) > MAX_ABSENT_CELLS:
        raise TableError(
            f"{name} has {len(keys):,} different keys, and its {len(records):,} records lack "
            f"nearly all of them. The limit is {MAX_ABSENT_CELLS:,} absent cells, plus "
            f"{MAX_ABSENT_RATIO} for each that is there. Give every record the same keys."
        )
    columns = ([record.get(key) for record in records] for key in keys)
    return from_lists(name, keys, columns, needed)


def from_columns(
    name: str, columns: Mapping[Any, list[Any]], needed: Sequence[str] | None = None
) -> Table:
    """Make a table of lists of Python values. Unless told otherwise, each is needed whole."""
    whole = [*map(_as_text, columns)] if needed is None else needed
    return from_lists(name, columns, columns.values(), whole)


def from_lists(
    name: str, keys: Iterable[Any], columns: Iterable[list[Any]], needed: Sequence[str]
) -> Table:
    """Make a table of headers, which may repeat, and a list of Python values for each."""
    headers, builder = [_as_text(key) for key in keys], _Builder(name, needed)
    check_width(name, len(headers))
    return builder.table(headers, [*map(builder.of_objects, headers, columns)])


def _absent_cells(records: Sequence[Any], keys: int) -> int:
    """Count the cells that records lack, beyond the share that those they have allow."""
    present = sum(map(len, filter(None, records)))
    return max(len(records) * keys - present - MAX_ABSENT_RATIO * present, 0)


class _Builder:
    """Makes one table. Records within a column become columns, unless it is itself `needed`."""

    def __init__(self, name: str, needed: Sequence[str]) -> None:
        self._name, self._needed = name, needed
        self._with_points: set[str] = set()
        self._absent = 0  # from the records within all the columns

    def table(self, headers: Sequence[str], columns: Sequence[pl.Series]) -> Table:
        flat: list[tuple[str, pl.Series]] = []
        for header, cells in zip(headers, columns, strict=True):
            is_split = isinstance(cells.dtype, pl.Struct) and header not in self._needed
            flat += fields(header, cells) if is_split else [(header, cells)]
        flat += self._in_blank_records(flat)
        names = [header for header, _ in flat]
        with_points = [place for place, header in enumerate(names) if header in self._with_points]
        table = whole_table(self._name, names, [c for _, c in flat], with_points=with_points)
        if names == list(headers):
            return table
        return replace(table, nested=whole_table(self._name, headers, columns).cells)

    def _in_blank_records(self, flat: list[tuple[str, pl.Series]]) -> list[tuple[str, pl.Series]]:
        """A record that is null in every row names no fields, and so lacks none."""
        if not (dotted := [name for name in self._needed if "." in name]):
            return []
        known = {name_key(header) for header, _ in flat}
        blank = tuple(f"{name_key(h)}." for h, cells in flat if cells.null_count() == len(cells))
        absent = (n for n in dotted if name_key(n) not in known and name_key(n).startswith(blank))
        return [(name, pl.Series(dtype=pl.String).clear(len(flat[0][1]))) for name in absent]

    def of_pandas(self, header: str, cells: Any) -> pl.Series:
        dtype = cells.dtype
        if _is_numpy(dtype, kinds="biuf"):
            return _of_numbers(cells.values)
        if dtype.name == "category":
            levels = plain(self.of_pandas(header, cells.cat.categories.to_series()))
            # The code of a gap is -1, which finds the last level.
            levels = levels.cast(pl.String).append(pl.Series([None], dtype=pl.String))
            return levels.gather(cells.array.codes.astype(np.int64)).cast(pl.Categorical)
        if _is_numpy(dtype, kinds="mM"):
            return pl.Series(cells.to_numpy().astype(f"{dtype.kind}8[us]"))
        if _is_arrow_text(dtype):
            return pl.Series(cells.array.__arrow_array__())
        return self.of_objects(header, cells.to_numpy(dtype=object, na_value=None).tolist())

    def of_objects(self, header: str, cells: list[Any], depth: int = 0) -> pl.Series:
        types = frozenset(map(type, cells)) - {type(None)}
        if types not in _PLAIN_TYPES and types != {dict}:
            cells = [python_value(cell) for cell in cells]
            types = frozenset(map(type, cells)) - {type(None)}
        are_records = all(issubclass(each, Mapping) for each in types)
        if types and are_records and depth < MAX_RECORD_DEPTH and header not in self._needed:
            keys = dict.fromkeys(chain.from_iterable(filter(None, cells)))
            absent = self._absent + _absent_cells(cells, len(keys))
            if 0 < len(keys) <= MAX_RECORD_FIELDS and absent <= MAX_ABSENT_CELLS:
                self._absent = absent
                return self._of_records(header, cells, keys, depth + 1)
        series, has_points = _from_objects(cells, types)
        if has_points:
            self._with_points.add(header)
        return series

    def _of_records(
        self, header: str, records: list[Any], keys: Iterable[Any], depth: int
    ) -> pl.Series:
        within = {}
        for key in keys:
            cells = [record.get(key) if record else None for record in records]
            within[_as_text(key)] = self.of_objects(f"{header}.{_as_text(key)}", cells, depth)
        whole = pl.DataFrame(within).to_struct()
        is_there = pl.Series([record is not None for record in records])
        return whole if is_there.all() else whole.zip_with(is_there, whole.clear(len(whole)))


def _of_numbers(numbers: NDArray[Any]) -> pl.Series:
    if numbers.dtype.kind == "f" and numbers.itemsize not in (4, 8):
        numbers = numbers.astype(np.float64)
    return pl.Series(values=numbers, nan_to_null=True)


def _from_objects(cells: list[Any], types: frozenset[type]) -> tuple[pl.Series, bool]:
    """Return a series, and whether fractions had to be written as text to share it with words."""
    try:
        if types in _PLAIN_TYPES:
            return pl.Series(cells, dtype=_PLAIN_TYPES[types]), False
        if types == {datetime} and not any(cell and cell.tzinfo for cell in cells):
            return pl.Series(cells, dtype=pl.Datetime("us")), False
    except (OverflowError, TypeError, UnicodeError):
        pass  # A number beyond 64 bits, or half a Unicode pair. Text can hold either.
    text = [None if cell is None else _as_text(cell) for cell in cells]
    has_points = any(not isinstance(cell, str | int | None) for cell in cells)
    return pl.Series(text, dtype=pl.String), has_points


def python_value(cell: Any) -> Any:
    """Return a cell of NumPy or pandas as one of Python's own types, with None for a gap."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    if isinstance(cell, np.generic):
        cell = cell.item()
    if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell):
        return None
    return cell.to_pydatetime(warn=False) if hasattr(cell, "to_pydatetime") else cell


def _as_text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    text = json.dumps(cell, default=str, skipkeys=True) if isinstance(cell, list | dict) else cell
    return str(text).encode(errors="backslashreplace").decode()


def flat_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the cells for a format that holds only plain values, such as CSV."""
    if all(dtype == pl.String or dtype.is_numeric() for dtype in {*frame.dtypes}):
        return frame
    flat = [(name, plain(cells)) for whole in frame for name, cells in fields(whole.name, whole)]
    columns = (as_text(cells) if len(beyond_calendar(cells)) else cells for _, cells in flat)
    return pl.DataFrame([*map(pl.Series.alias, columns, unique_names([n for n, _ in flat]))])


def like_input(data: object, frame: pl.DataFrame) -> Any:
    """Return `frame` as pandas, with the index of `data`, if `data` is pandas; else unchanged.

    Leading columns that came from `data` are taken from it, so that they keep their types.
    """
    if not is_pandas(data):
        return frame
    return _to_pandas(sys.modules["pandas"], data, frame)


def _to_pandas(pandas: Any, source: Any, frame: pl.DataFrame) -> Any:
    width, same_rows = source.shape[1], len(source) == frame.height
    headers = source.columns.tolist()
    names = unique_names([str(header) for header in headers])
    has_input = (
        same_rows
        and frame.width > width
        and all(
            new == old or new.startswith(old + INPUT_SUFFIX)
            for old, new in zip(names, frame.columns, strict=False)
        )
    )
    columns = map(frame.to_series, range(width if has_input else 0, frame.width))
    added = {cells.name: _for_pandas(pandas, cells) for cells in columns}
    result = pandas.DataFrame(added, index=source.index if same_rows else None, copy=False)
    if not has_input:
        return result
    kept = [
        h if old == new else new for h, old, new in zip(headers, names, frame.columns, strict=False)
    ]
    return pandas.concat([source.set_axis(kept, axis=1), result], axis=1)


def _for_pandas(pandas: Any, cells: pl.Series) -> Any:
    text = pandas.api.types.pandas_dtype("str")
    if cells.dtype == pl.String and cells.null_count() < len(cells) and _is_arrow_text(text):
        return text.__from_arrow__(cells.to_arrow())
    return cells.to_list() if cells.dtype.is_nested() else cells.to_numpy(writable=True)


class PandasFrame(Protocol):
    """A pandas frame, described without importing pandas."""

    @property
    def iloc(self) -> Any: ...


def no_rows(name: str, needed: Sequence[str]) -> Table:
    """An empty list of records names no columns, and so lacks none."""
    return from_columns(name, {column: [] for column in needed})


@contextmanager
def polars_errors(name: str, remedy: str = "Check it, and save it again.") -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        detail = str(error).partition("\n")[0]
        raise TableError(f"Cannot read {name}: {detail}. {remedy}") from error
