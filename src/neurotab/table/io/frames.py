"""Tables from Python objects and back: pandas and Polars frames, dicts and lists of dicts."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from typing import Any, Protocol

import numpy as np
import polars as pl

from neurotab.base.errors import TableError
from neurotab.table.io import frames
from neurotab.table.records import Records
from neurotab.table.table import Table, check_width, unique_names, whole_table

INPUT_SUFFIX = "_input"  # for an input column that has the name of a score column

_PLAIN_TYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset(): pl.String,
    frozenset({str}): pl.String,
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


def from_polars(name: str, frame: pl.DataFrame) -> Table:
    """Make a table of a Polars frame."""
    return whole_table(name, frame.columns, frame.get_columns())


def from_pandas(name: str, frame: Any) -> Table:
    """Make a table of a pandas frame, leaving out its index. This needs no pyarrow."""
    check_width(name, frame.shape[1])
    headers = [str(header) for header in frame.columns.tolist()]
    return _from_series(name, headers, [_from_pandas_column(cells) for _, cells in frame.items()])


def _from_pandas_column(cells: Any) -> tuple[pl.Series, bool]:
    dtype = cells.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        numbers = cells.to_numpy()
        if dtype.kind == "f" and dtype.itemsize not in (4, 8):
            numbers = numbers.astype(np.float64)
        return pl.Series(numbers, nan_to_null=True), False
    if dtype.name == "category":
        levels, _ = _from_pandas_column(cells.cat.categories.to_series())
        codes = pl.Series(cells.cat.codes.to_numpy()).cast(pl.Int64).replace(-1, None)
        return levels.cast(pl.String).gather(codes).cast(pl.Categorical), False
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        return pl.Series(cells.to_numpy().astype(f"{dtype.kind}8[us]")), False
    if sys.modules["pandas"].StringDtype is type(dtype) and dtype.storage == "pyarrow":
        return pl.Series(cells.array.__arrow_array__()), False
    return _from_objects(cells.to_numpy(dtype=object, na_value=None).tolist())


def from_records(name: str, records: Sequence[Any]) -> Table:
    """Make a table of dicts. A key that only some of them have is a gap in the others."""
    keys = dict.fromkeys(key for record in Records(records, name).rows for key in record)
    check_width(name, len(keys))
    return from_columns(name, {key: [record.get(key) for record in records] for key in keys})


def from_columns(name: str, columns: Mapping[Any, list[Any]]) -> Table:
    """Make a table of lists of Python values."""
    headers = [_as_text(key) for key in columns]
    return _from_series(name, headers, [_from_objects(cells) for cells in columns.values()])


def _from_series(name: str, headers: list[str], columns: list[tuple[pl.Series, bool]]) -> Table:
    with_points = [place for place, (_, has_points) in enumerate(columns) if has_points]
    return whole_table(name, headers, [cells for cells, _ in columns], with_points=with_points)


def _from_objects(cells: list[Any]) -> tuple[pl.Series, bool]:
    """Return a series, and whether fractions had to be written as text to share it with words."""
    types = frozenset(map(type, cells)) - {type(None)}
    if types not in _PLAIN_TYPES:
        cells = [_plain(cell) for cell in cells]
        types = frozenset(map(type, cells)) - {type(None)}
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


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    if isinstance(cell, np.generic):
        cell = cell.item()
    if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell):
        return None
    return cell.to_pydatetime(warn=False) if hasattr(cell, "to_pydatetime") else cell


def _as_text(cell: object) -> str:
    text = json.dumps(cell, default=str, skipkeys=True) if isinstance(cell, list | dict) else cell
    return str(text).encode(errors="backslashreplace").decode()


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
    added = {
        cells.name: cells.to_list() if cells.dtype.is_nested() else cells.to_numpy()
        for cells in frame.get_columns()[width if has_input else 0 :]
    }
    result = pandas.DataFrame(added, index=source.index if same_rows else None)
    if not has_input:
        return result
    kept = [
        h if old == new else new for h, old, new in zip(headers, names, frame.columns, strict=False)
    ]
    return pandas.concat([source.set_axis(kept, axis=1), result], axis=1)


class PandasFrame(Protocol):
    """A pandas frame, described without importing pandas."""

    @property
    def iloc(self) -> Any: ...


def no_rows(name: str, needed: Sequence[str]) -> Table:
    """An empty list of records names no columns, and so lacks none."""
    return frames.from_columns(name, {column: [] for column in needed})


@contextmanager
def polars_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        detail = str(error).partition("\n")[0]
        raise TableError(f"Cannot read {name}: {detail}. Check it, and save it again.") from error
