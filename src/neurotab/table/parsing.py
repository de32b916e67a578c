"""Reading new rows by the meanings that training gave their columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError, suggest
from neurotab.table.categories import read_codes
from neurotab.table.cells import Reading, as_text, each_column, read_dates, read_numbers
from neurotab.table.columns import BadCells, Column, Kind
from neurotab.table.numbers import Mark
from neurotab.table.spelling import TRUTH, fold
from neurotab.table.table import CellError, Table, count, quote

Surprise = Literal["new category", "new gap", "bad cell", "far value"]
Counts = Counter[tuple[Surprise, str]]  # cells, by what was odd about them and by column

_WORDING: dict[Surprise, str] = {
    "new category": "with a category that training never had",
    "new gap": "left blank, where training had no gaps",
    "bad cell": "that could not be read, taken as missing",
    "far value": "with a value far outside the training range",
}
_ABSENT_SHOWN = 8
# Percentages held as fractions stay well under this; those held as 12 for 12% pass it.
_LARGEST_FRACTION = 4


@dataclass(frozen=True)
class Parsed:
    """Rows in numeric form. Add up the `counts` of batches, and word them with `count_notes`."""

    values: Floats  # (row, used column)
    counts: Counts

    @property
    def notes(self) -> tuple[str, ...]:
        """One sentence for each column that held a surprise."""
        return count_notes(self.counts)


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


def parse_columns(
    table: Table, columns: Sequence[Column], *, bad_cells: BadCells = "stop"
) -> Parsed:
    """Find each used column by name, and read it as training did."""
    check_bad_cells(bad_cells)
    used = [column for column in columns if column.kind != "unused"]
    names = find_columns(table, [column.name for column in used])
    values = np.empty((len(table), len(used)), order="F")

    def parse(place: int) -> Counts:
        column, name = used[place], names[place]
        bad = new = 0
        if column.kind == "category":
            values[:, place] = read_codes(table.column(name), column)
            new = int(np.count_nonzero(values[:, place] < 0))
        else:
            reading = _read(table, name, column, bad_cells)
            values[:, place] = reading.values
            bad = len(reading.bad_rows)
        gaps = 0 if column.has_gaps else int(np.count_nonzero(np.isnan(values[:, place]))) - bad
        found: dict[Surprise, int] = {"new category": new, "new gap": gaps, "bad cell": bad}
        return Counter({(what, column.name): cells for what, cells in found.items() if cells})

    counts: Counts = Counter()
    for found in each_column(parse, range(len(used)), rows=len(table)):
        counts.update(found)
    return Parsed(values, counts)


def check_bad_cells(bad_cells: object) -> None:
    """Refuse a misspelt choice, even where no cell is bad."""
    if bad_cells not in ("stop", "missing"):
        raise OptionError(f"--bad-cells is 'stop' or 'missing', not {bad_cells!r}.")


def find_columns(table: Table, needed: Sequence[str]) -> list[str]:
    """Return the table's name for each needed column, or name all that are absent."""
    exact = set(needed)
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


def _read(table: Table, name: str, column: Column, bad_cells: BadCells) -> Reading:
    if column.kind == "date":
        reading = read_dates(table, name, missing=column.missing, trained=column.style)
        check_cells(table, name, reading, bad_cells, expected="date")
        return reading
    reading = read_numbers(table, name, missing=column.missing, trained=column.style)
    if column.is_flag and reading.bad_rows.size:
        words = as_text(table.column(name).gather(reading.bad_rows))
        truths = {word: TRUTH.get(fold(word), np.nan) for word in words.unique()}
        values = reading.values.copy()
        values[reading.bad_rows] = [truths[word] for word in words]
        still_bad = reading.bad_rows[np.isnan(values[reading.bad_rows])]
        reading = replace(reading, values=values, bad_rows=still_bad)
    check_cells(table, name, reading, bad_cells, expected="number")
    return _check_percentages(table, name, column, reading, bad_cells)


def _check_percentages(
    table: Table, name: str, column: Column, reading: Reading, bad_cells: BadCells
) -> Reading:
    """Catch 12 where training had 12%, and the reverse: either is out by a hundred times."""
    if column.is_percent:
        too_large = np.flatnonzero(np.abs(reading.values) > column.largest_bare)
        rows = np.setdiff1d(too_large, reading.percent_rows)
        problem = "has no % sign, but training's cells did. Write 12% or 0.12, not 12."
    elif (
        reading.percent_rows.size
        and not column.has_percents
        and column.magnitude > _LARGEST_FRACTION
    ):
        rows = reading.percent_rows
        problem = "has a % sign, but training's cells had none. Write it as they were written."
    else:
        return reading
    if rows.size and bad_cells == "stop":
        raise table.cell_error(name, int(rows[0]), problem)
    values = reading.values.copy()
    values[rows] = np.nan
    return replace(reading, values=values, bad_rows=np.union1d(reading.bad_rows, rows))


def check_cells(
    table: Table,
    name: str,
    reading: Reading,
    bad_cells: BadCells | None,
    *,
    expected: Literal["number", "date"],
) -> None:
    """Stop at the first bad cell, unless they count as missing. None means there is no choice."""
    if bad_cells != "missing" and (bad := len(reading.bad_rows)):
        problem = unreadable(expected, bad, len(table), bad_cells, reading.style.decimal)
        raise table.cell_error(name, int(reading.bad_rows[0]), problem)


def unreadable(
    expected: Kind, bad: int, cells: int, bad_cells: BadCells | None, decimal: Mark | None = None
) -> str:
    """Say what is wrong with the first of a column's `bad` cells, and how to mend it."""
    example = "2018-09-03" if expected == "date" else f"1250{decimal or '.'}5"
    choice = ", leave the cell blank if it is unknown, or pass --bad-cells missing"
    share = f" ({bad:,} of {cells:,} cells)" if cells > 1 else ""
    return f"is not a {expected}{share}. Write it like {example}{choice if bad_cells else ''}."
