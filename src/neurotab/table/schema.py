"""What training decided about a table's columns, and reading new rows by it."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args

import numpy as np
import polars as pl
from pydantic import Discriminator, GetPydanticSchema

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import TableError, suggest
from neurotab.base.limits import MAX_TEXT_CHARACTERS
from neurotab.base.process import core_count
from neurotab.base.words import count, quote
from neurotab.table.io.frames import from_columns, from_records, python_value
from neurotab.table.io.read import only_data_rows
from neurotab.table.kinds import KINDS
from neurotab.table.kinds.column import (
    BAD,
    UNSEEN,
    UNSURE,
    BadCells,
    Column,
    Direction,
    UnusedColumn,
    Variable,
    check_bad_cells,
    unreadable,
)
from neurotab.table.records import Records
from neurotab.table.table import CellError, Table, require_polars

Surprise = Literal[
    "new category", "rare category", "new gap", "bad cell", "far value", "long text", "unknown text"
]
Counts = dict[tuple[Surprise, str], int]  # cells, by what was odd about them and by column

_WORDING: dict[Surprise, str] = {
    "new category": "with a category that training never had",
    "rare category": "with a category that is new, or was too rare in training to keep",
    "new gap": "left blank, where training had no gaps",
    "bad cell": "that could not be read, taken as missing",
    "far value": "with a value far outside the training range",
    "long text": f"of which only the first {MAX_TEXT_CHARACTERS:,} characters were read",
    "unknown text": "with no word that the model knows",
}
_ABSENT_SHOWN = 8
_FEW_ROWS = 4  # up to which Python looks for odd cells sooner than NumPy does
_SOME_ROWS = 32  # up to which Python reads written dates sooner than Polars does
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_ROWS_WORTH_THREADS = 20_000
_CELLS_AT_ONCE = 16_000_000  # over all threads, since each needs its column several times over


def _by_kind(_source: object, handler: Any) -> Any:
    """Save and load each column as the class that its `kind` names."""
    either: Any = Union[(*KINDS.values(), UnusedColumn)]
    return handler.generate_schema(Annotated[either, Discriminator("kind")])


AnyColumn = Annotated[Column | UnusedColumn, GetPydanticSchema(_by_kind)]


@dataclass(slots=True)
class Parsed:
    """Rows in numeric form, and how many of their cells were odd."""

    values: Floats  # (row, variable)
    counts: Counts

    @property
    def notes(self) -> tuple[str, ...]:
        """One sentence for each column that held a surprise."""
        return count_notes(self.counts)


@dataclass(frozen=True)
class Schema:
    """Every column but the target, and each used one's slice of `values`."""

    columns: tuple[AnyColumn, ...]

    @cached_property
    def used(self) -> tuple[Column, ...]:
        """The inputs, in the order in which they stand in `values`."""
        return tuple(column for column in self.columns if isinstance(column, Column))

    @cached_property
    def unused(self) -> tuple[UnusedColumn, ...]:
        """The columns that were set aside."""
        return tuple(column for column in self.columns if isinstance(column, UnusedColumn))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Those of the used columns, which new rows must have."""
        return tuple(column.name for column in self.used)

    @property
    def constraints(self) -> dict[Direction, list[str]]:
        """The names of the constrained columns, under each direction that has any."""
        return {
            direction: names
            for direction in get_args(Direction)
            if (names := [c.name for c in self.used if c.direction == direction])
        }

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """What each place in a row of `values` holds."""
        return tuple(variable for column in self.used for variable in column.variables)

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """Each used column's places in a row of `values`."""
        ends = accumulate((len(column.variables) for column in self.used), initial=0)
        return tuple(slice(start, stop) for start, stop in pairwise(ends))

    @cached_property
    def owners(self) -> Ints:
        """For each variable, its column's place in `used`."""
        return np.repeat(np.arange(len(self.used)), [len(c.variables) for c in self.used])

    def any_by_column(self, marked: Bools) -> Bools:
        """(..., variable) -> (..., used column): whether any of a column's variables is marked."""
        if len(self.variables) == len(self.used):
            return marked
        return np.logical_or.reduceat(marked, [own.start for own in self.slices], axis=-1)

    def without(self, reasons: Mapping[str, str]) -> tuple["Schema", Bools]:
        """Set the named columns aside, and say which variables are left."""
        columns = tuple(
            UnusedColumn(name=c.name, reason=reasons[c.name], kind_if_kept=c.kind)
            if c.name in reasons
            else c
            for c in self.columns
        )
        left = [variable.column.name not in reasons for variable in self.variables]
        return Schema(columns), np.array(left, bool)

    def accepting(self, left_out: Table) -> "Schema":
        """Let the model score its own file, whatever is in the rows that it did not learn from."""
        columns = list(self.columns)
        for place, column in enumerate(columns):
            if isinstance(column, Column) and len(left_out):
                # Cells that are ambiguous stop scoring in any case, and need not stop training.
                with suppress(CellError):
                    columns[place] = column.accepting(left_out)
        return Schema(tuple(columns))

    def is_valid(self, target: str) -> bool:
        """Say whether a loaded schema names each column, and each level, once."""
        lists = [(target, *(c.name for c in self.columns)), *(v.levels for v in self.variables)]
        are_distinct = all(len(names) == len(set(names)) for names in lists)
        return are_distinct and all(column.is_valid() for column in self.used)

    def read(self, rows: Table | Records, bad_cells: BadCells = "stop") -> Parsed:
        """Find each used column by name, and read it as training did."""
        check_bad_cells(bad_cells)
        try:
            if isinstance(rows, Records):
                return self._read_records(rows, bad_cells)
            return self._read_table(rows, bad_cells)
        except CellError:
            if bad_cells != "stop" or not self._data_rows_pass(rows):
                raise
        return self.read(rows, "missing")

    def _data_rows_pass(self, rows: Table | Records) -> bool:
        """Say whether only such rows as a repeated header, which a frame keeps, have bad cells."""
        if len(rows) <= _FEW_ROWS or not (isinstance(rows, Records) or rows.is_unsifted):
            return False
        require_polars()
        with suppress(TableError):
            if isinstance(rows, Records):
                rows = from_records(rows.name, rows.rows, self.names)
            if len(data := only_data_rows(rows)) < len(rows):
                self._read_table(data, "stop")
                return True
        return False

    def _read_table(self, rows: Table, bad_cells: BadCells) -> Parsed:
        names = _find_columns(rows, self.names)
        values = np.empty((len(rows), len(self.variables)), order="F")

        def read_column(place: int) -> Counts:
            column = self.used[place]
            if (plain := column.read_plain(rows, names[place])) is not None:
                values[:, self.slices[place].start] = plain
                return {}
            own = values[:, self.slices[place]]
            reading = column.read(rows, names[place], bad_cells)
            own[:] = reading.values.reshape(own.shape)
            bad = len(reading.bad_rows)
            found: dict[Surprise, int | np.intp] = {
                column.unseen: 0 if column.categories is None else np.count_nonzero(own < 0),
                "new gap": 0 if column.has_gaps else np.count_nonzero(np.isnan(own[:, 0])) - bad,
                "bad cell": bad,
                **cast(Mapping[Surprise, int], reading.odd),
            }
            return {(what, column.name): int(cells) for what, cells in found.items() if cells}

        each = each_column(read_column, range(len(names)), rows=len(rows))
        return Parsed(values, {key: cells for counts in each for key, cells in counts.items()})

    @cached_property
    def _cell_readers(self) -> tuple[Callable[[Any], Any], ...]:
        return tuple(column.read_cell for column in self.used)

    def _read_records(self, records: Records, bad_cells: BadCells) -> Parsed:
        """Cell by cell, which for a few rows takes microseconds."""
        rows, readers = records.cells(self.names), self._cell_readers
        width = len(self.variables)
        if len(rows) > _FEW_ROWS:
            readers = tuple(_unsure if c.reads_in_bulk else c.read_cell for c in self.used)
        flat = [read(cell) for row in rows for read, cell in zip(readers, row, strict=False)]
        if width > len(readers):
            flat = self._by_variable(flat)
        parsed = Parsed(np.array(flat, np.float64).reshape(len(rows), width), {})
        # Most rows have no gap, no bad cell and no new category.
        if len(rows) > _FEW_ROWS or UNSEEN in flat or not math.isfinite(sum(flat)):
            if len(rows) <= _SOME_ROWS and UNSURE in flat:
                self._read_few(parsed.values, flat, rows)
            self._settle_odd_cells(parsed, flat, records.name, rows, bad_cells)
        return parsed

    def _read_few(self, values: Floats, flat: list[float], rows: list[Sequence[Any]]) -> None:
        """Show each column that has an unsure cell the others, which may spare it a table."""
        width = len(self.variables)
        around = [row[p] for p in self._with_notation for row in rows if type(row[p]) is str]
        for start, place in self._leading.items():
            if UNSURE in flat[start::width] and len(self.used[place].variables) == 1:
                own = self.used[place].read_few([python_value(row[place]) for row in rows], around)
                if own is not None:
                    values[:, start] = flat[start::width] = own

    @cached_property
    def _with_notation(self) -> list[int]:
        return [place for place, column in enumerate(self.used) if column.categories is None]

    def _by_variable(self, answers: Sequence[Any]) -> list[float]:
        flat: list[float] = []
        for at, answer in enumerate(answers):
            width = len(self.used[at % len(self.used)].variables)
            flat += answer if isinstance(answer, tuple) else [answer] * width
        return flat

    @cached_property
    def _leading(self) -> dict[int, int]:
        """Each used column's place, by that of its first variable."""
        return {own.start: place for place, own in enumerate(self.slices)}

    def _settle_odd_cells(
        self,
        parsed: Parsed,
        flat: list[float],
        source: str,
        rows: list[Sequence[Any]],
        bad_cells: BadCells,
    ) -> None:
        """Count what is odd, and read again, as a table, the columns that have unsure cells."""
        counts, width = parsed.counts, len(self.variables)
        unsure: set[int] = set()
        first_bad: dict[int, int] = {}  # by column, the row
        odd = ~np.isfinite(parsed.values) | (parsed.values == UNSEEN)
        for at in np.flatnonzero(odd).tolist():
            if (place := self._leading.get(at % width)) is None:
                continue
            column, value = self.used[place], flat[at]
            surprise: Surprise | None = None
            if value == UNSURE:
                unsure.add(place)
            elif value == BAD:
                first_bad.setdefault(place, at // width)
                parsed.values[at // width, self.slices[place]] = np.nan
                surprise = "bad cell"
            elif value == UNSEEN and column.categories is not None:
                surprise = column.unseen
            elif value != value and not column.has_gaps:
                surprise = "new gap"
            if surprise:
                counts[surprise, column.name] = counts.get((surprise, column.name), 0) + 1
        if unsure:
            self._read_again(parsed, sorted(unsure.union(first_bad)), source, rows, bad_cells)
        elif first_bad and bad_cells == "stop":
            place, row = min(first_bad.items())
            column = self.used[place]
            bad = counts["bad cell", column.name]
            problem = unreadable(column.kind, column.example, bad, len(rows), bad_cells)
            raise CellError.at(source, column.name, row + 1, rows[row][place], problem)

    def _read_again(
        self,
        parsed: Parsed,
        places: list[int],
        source: str,
        rows: list[Sequence[Any]],
        bad_cells: BadCells,
    ) -> None:
        require_polars()
        some = Schema(tuple(self.used[place] for place in places))
        # Text in the other columns of numbers and dates may show the notation.
        cells = {
            column.name: [row[place] for row in rows]
            for place, column in enumerate(self.used)
            if place in places
            or (column.categories is None and any(type(row[place]) is str for row in rows))
        }
        again = some.read(from_columns(source, cells), bad_cells)
        for place, column, own in zip(places, some.used, some.slices, strict=True):
            parsed.values[:, self.slices[place]] = again.values[:, own]
            if bad_cells == "stop" and (column.unseen, column.name) in again.counts:
                _check_single(source, column.name, cells[column.name], again.values[:, own.start])
        kept = {key: n for key, n in parsed.counts.items() if key[1] not in some.names}
        parsed.counts = kept | again.counts


def _unsure(_cell: object) -> float:
    return UNSURE


def _check_single(source: str, name: str, cells: Sequence[object], codes: Floats) -> None:
    """Refuse a list where a category belongs, which would otherwise pass for a new category."""
    for row in np.flatnonzero(codes == UNSEEN).tolist():
        if isinstance(cells[row], list | dict):
            problem = "is not one value. Give each row its own record."
            raise CellError.at(source, name, row + 1, cells[row], problem)


def count_notes(
    counts: Mapping[tuple[Surprise, str], int],
    examples: Mapping[tuple[Surprise, str], object] | None = None,
) -> tuple[str, ...]:
    """Word the counts of one batch, or the sum of many. `examples` has a cell for some of them."""
    notes = []
    for (surprise, name), cells in counts.items():
        note = f"Column {name!r}: {count(cells, 'cell')} {_WORDING[surprise]}"
        if (example := (examples or {}).get((surprise, name))) is not None:
            note += f"{':' if cells == 1 else ', such as'} {quote(example)}"
        notes.append(f"{note}.")
    return tuple(notes)


def _find_columns(table: Table, needed: Sequence[str]) -> list[str]:
    """Return the table's name for each needed column, or name all that are absent."""
    exact = set(needed)
    if exact <= set(table.headers) and list(table.headers) == table.cells.columns:
        return list(needed)
    # A model may have both `a` and `A`, and then one cannot stand in for the other.
    absent = [
        name
        for name in needed
        if not any(found == name or found not in exact for found in table.matches(name))
    ]
    if absent:
        # A column that the model needs for itself cannot be a misspelling of another.
        taken = {found for name in needed for found in table.matches(name)}
        spare = [name for name in table.cells.columns if name not in taken]
        hint = suggest(absent[0], spare) if spare else ""
        if len(absent) == 1 and hint.startswith("Did"):
            raise CellError(f"{table.name} has no column {absent[0]!r}. {hint}", absent[0])
        remedy = "Add it; its" if len(absent) == 1 else "Add them; their"
        more = len(absent) - _ABSENT_SHOWN
        listed = ", ".join(map(repr, absent[:_ABSENT_SHOWN]))
        raise CellError(
            f"{table.name} lacks {count(len(absent), 'column')} that the model needs: {listed}"
            f"{f' and {more:,} more' if more > 0 else ''}. {remedy} cells may be blank.",
            absent[0],
        )
    return [table.find(name) for name in needed]


def each_column(
    work: Callable[[_Item], _Result], items: Sequence[_Item], *, rows: int
) -> list[_Result]:
    """Do `work` for each column, on all cores if the columns are long."""
    most = _CELLS_AT_ONCE // rows if rows >= _ROWS_WORTH_THREADS else 1
    if most < 2 or (threads := min(pl.thread_pool_size(), core_count(), most)) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
