"""Writing scores into a database, all or nothing.

The rows first go to a temporary table, while the next ones are scored. One transaction then puts
them in place of the old ones, so locks are short, and each column's type can suit all its cells.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import polars as pl

from neurotab.base.errors import OptionError
from neurotab.base.urls import is_url
from neurotab.table.io.database.address import Address
from neurotab.table.io.database.reading import DatabaseTable, connect
from neurotab.table.io.database.sql import MIXED, Field, check_text
from neurotab.table.io.frames import INPUT_SUFFIX, flat_frame
from neurotab.table.table import Table, as_text
from neurotab.table.written.digits import DECIMAL_MARK

_TYPES: dict[Any, str] = {
    pl.Boolean: "boolean",
    pl.Int16: "smallint",
    pl.Int32: "integer",
    pl.Int64: "bigint",
    pl.Float64: "double precision",
    pl.Date: "date",
    pl.Datetime("us"): "timestamp without time zone",
    pl.Datetime("us", "UTC"): "timestamp with time zone",
}
_WIDER: dict[Any, Any] = {pl.Int8: pl.Int16, pl.UInt8: pl.Int16, pl.UInt16: pl.Int32}
_WIDER |= {pl.UInt32: pl.Int64}
_TIME = "time without time zone"
_CELL = pl.col("cell")
_DAY = _CELL.str.head(10).str.to_date("%F", strict=False).is_not_null()
_DAY_PATTERN = r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
# The types that text may stand for, narrowest first. A code such as 007 or 1e5 is none of them.
_WRITTEN = {
    "bigint": _CELL.str.contains(r"^(?:0|-?[1-9][0-9]{0,17})$"),
    "numeric": _CELL.str.contains(r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+(?:e[+-]?[0-9]{1,2})?)?$"),
    "date": _CELL.str.contains(f"{_DAY_PATTERN}$") & _DAY,
    "timestamp without time zone": _DAY
    & _CELL.str.contains(
        _DAY_PATTERN + r"[ T](?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2}(?:\.[0-9]{1,6})?$"
    ),
}


@dataclass(frozen=True)
class Destination:
    """A table of scores in a database."""

    address: Address
    table: str

    @classmethod
    def of(cls, output: object, into: str | None) -> "Destination":
        """Check `-o` and `--into`, of which at least one speaks of a database."""
        if not is_url(output):
            raise OptionError(
                "--into names a table in a database. Give -o its URL, such as "
                "postgresql://host/shop or sqlite:///shop.db."
            )
        address = Address.of(output)
        if into is None:
            raise OptionError(f"Say which table of {address} to write, with --into NAME.")
        check_text("--into", into)
        return cls(address, into)

    def __str__(self) -> str:
        return f"{self.table} in {self.address.database}"

    def check(self) -> None:
        """Refuse, before any slow work, a database out of reach or a table that is not ours."""
        is_new = (path := self.address.path) and path.parent.is_dir() and not path.exists()
        if is_new and "." not in self.table:
            return
        with connect(self.address, str(self), is_writing=True) as connection:
            connection.check_replaceable(connection.target(self.table), ())

    def write(self, frames: Iterable[pl.DataFrame], like: Table, inputs: Sequence[object]) -> None:
        """Replace the table's rows. `inputs` are the data and the join, and `like` is a batch."""
        sources = [each.fetched if isinstance(each, DatabaseTable) else None for each in inputs]
        batches = map(flat_frame, frames)
        first = next(batches)
        types = _source_types([each.types if each else {} for each in sources], first.columns)
        is_sqlite = self.address.path is not None
        columns = [_Column.of(cells, types.get(cells.name), like, is_sqlite) for cells in first]
        with connect(self.address, str(self), is_writing=True) as connection:
            connection.check_names(first.columns)
            connection.stage(
                [column.take(cells) for column, cells in zip(columns, frame, strict=True)]
                for frame in chain([first], batches)
            )
            target = connection.lock(self.table)
            origins = [table for each in sources if each for table in each.origins]
            connection.check_replaceable(target, origins)
            connection.replace(target, [each.field for each in columns])
            connection.commit()


def _source_types(types: Sequence[dict[str, str]], names: Sequence[str]) -> dict[str, str]:
    """The type that each column of the output had in the database that it came from."""
    of_data, of_join = types
    # The first column of a log's output holds the log's ids, which may not be the joined table's.
    found = {name: sort for name, sort in of_join.items() if name != names[0]}
    for name, sort in of_data.items():
        found[name] = sort if found.get(name, sort) == sort else "text"
    # An input called `prediction` was renamed, and the score is not of its type.
    for name in {*found} & {*names}:
        if (renamed := name + INPUT_SUFFIX) in names and renamed not in found:
            found[renamed] = found.pop(name)
    return found


@dataclass
class _Column:
    """Turns a column's batches into a type that the drivers carry, and settles its SQL type."""

    name: str
    dtype: Any
    type: str
    possible: list[str]  # the better types that all its text so far could stand for
    is_blank: bool = True

    @classmethod
    def of(cls, first: pl.Series, source_type: str | None, like: Table, is_sqlite: bool) -> Self:
        name, dtype, notation = first.name, first.dtype, like.notation
        if (carried := _carried_as(dtype)) != pl.String:
            return cls(name, carried, _TYPES[carried], [])
        if dtype != pl.String:
            source_type = "numeric" if dtype.is_numeric() else _TIME if dtype == pl.Time else "text"
        if source_type == MIXED:
            return cls(name, carried, MIXED if is_sqlite else "text", [*_WRITTEN])
        if source_type == "numeric" and is_sqlite:  # which would round a long number
            return cls(name, carried, "text", [*_WRITTEN])
        if source_type or notation.separator is None or name not in like.cells:
            return cls(name, carried, source_type or "text", [])
        # All of a CSV file is text.
        has_points = notation.separator != ";" and notation.of_file(DECIMAL_MARK) != ","
        return cls(name, carried, "text", [s for s in _WRITTEN if has_points or s != "numeric"])

    def take(self, cells: pl.Series) -> pl.Series:
        if self.dtype != pl.String:
            # By way of text, a 32-bit 0.1 stays 0.1.
            is_short = cells.dtype.is_float() and cells.dtype != pl.Float64
            return (cells.cast(pl.String) if is_short else cells).cast(self.dtype)
        text = as_text(cells)
        if self.possible and text.count():
            self.is_blank, frame = False, text.drop_nulls().to_frame("cell")
            for some in (frame.head(1), frame):  # The first cell alone rules most types out.
                self.possible = [s for s in self.possible if some.select(_WRITTEN[s].all()).item()]
        return text

    @property
    def field(self) -> Field:
        is_known = self.possible and not self.is_blank
        return Field(self.name, self.possible[0] if is_known else self.type)


def _carried_as(dtype: pl.DataType) -> Any:
    if isinstance(dtype, pl.Datetime):
        return pl.Datetime("us", dtype.time_zone and "UTC")
    wide = pl.Float64 if dtype.is_float() else _WIDER.get(dtype.base_type(), dtype.base_type())
    return wide if wide in _TYPES else pl.String
