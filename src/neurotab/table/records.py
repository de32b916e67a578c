"""Reading one dict or JSON record in microseconds."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np

from neurotab.base.errors import suggest
from neurotab.table.columns import BadCells, Column
from neurotab.table.dates import EPOCH
from neurotab.table.frames import check_records, from_columns
from neurotab.table.numbers import GAP_WORDS
from neurotab.table.parsing import Counts, Parsed, check_bad_cells, parse_columns, unreadable
from neurotab.table.spelling import TRUTH, fold, names_by_key, same_names
from neurotab.table.table import CellError

_ISO_DAY = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}")
# Three decimals are left out: 1.200 may be a thousand and two hundred.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_WORDS = re.compile(r"[A-Za-z ?/]*")
_SOURCE = "The input"
_BAD = math.inf  # which no cell has as its value


class RecordParser:
    """Gives the same values as `parse_columns`, which it calls for any column that is not plain."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = [column for column in columns if column.kind != "unused"]
        self._names = [column.name for column in self._columns]
        # Up to these sizes, a Python number is its own value. No number is in another kind.
        self._largest = [c.largest_bare if c.kind == "number" else -1.0 for c in self._columns]
        self._gap_values = [column.gap_values for column in self._columns]

    def parse(
        self, records: Sequence[Mapping[str, Any]], *, bad_cells: BadCells = "stop"
    ) -> Parsed:
        """Read records. Each must have every used column, though its value may be None."""
        check_bad_cells(bad_cells)
        check_records(_SOURCE, records)
        rows = [self._cells(record, number) for number, record in enumerate(records, 1)]
        counts: Counts = Counter()
        hard: set[int] = set()
        first_bad: dict[int, int] = {}  # by column, the data row
        flat: list[float] = []
        largest, gap_values = self._largest, self._gap_values
        for number, row in enumerate(rows, 1):
            for place, cell in enumerate(row):
                kind = type(cell)
                if (
                    (kind is float or kind is int)
                    and abs(cell) <= largest[place]
                    and not (gap_values[place] and float(cell) in gap_values[place])
                ):
                    flat.append(cell)
                    continue
                column = self._columns[place]
                value = _plain_value(cell, column)
                if value is None:
                    if column.kind == "category" and bad_cells == "stop":
                        _check_single(cell, column, number)
                    hard.add(place)
                    value = math.nan
                elif value == _BAD:
                    counts["bad cell", column.name] += 1
                    first_bad.setdefault(place, number)
                    value = math.nan
                elif value == -1 and column.kind == "category":
                    counts["new category", column.name] += 1
                elif math.isnan(value) and not column.has_gaps:
                    counts["new gap", column.name] += 1
                flat.append(value)
        parsed = Parsed(np.array(flat, np.float64).reshape(len(rows), len(self._names)), counts)
        if hard:
            return self._redo(parsed, rows, sorted(hard.union(first_bad)), bad_cells)
        if first_bad and bad_cells == "stop":
            place, number = min(first_bad.items())
            column = self._columns[place]
            problem = unreadable(column.kind, counts["bad cell", column.name], len(rows), bad_cells)
            raise CellError.at(_SOURCE, column.name, number, rows[number - 1][place], problem)
        return parsed

    def _redo(
        self, parsed: Parsed, rows: list[list[Any]], places: list[int], bad_cells: BadCells
    ) -> Parsed:
        """Read the columns at `places` again, as a table."""
        columns = [self._columns[place] for place in places]
        names = {column.name for column in columns}
        # Text in the other columns of numbers and dates may show the notation.
        cells = {
            column.name: [row[place] for row in rows]
            for place, column in enumerate(self._columns)
            if column.name in names
            or (column.kind != "category" and any(type(row[place]) is str for row in rows))
        }
        redone = parse_columns(from_columns(_SOURCE, cells), columns, bad_cells=bad_cells)
        parsed.values[:, places] = redone.values
        kept = Counter({key: n for key, n in parsed.counts.items() if key[1] not in names})
        return Parsed(parsed.values, kept + redone.counts)

    def _cells(self, record: Mapping[str, Any], number: int) -> list[Any]:
        try:
            return [record[name] for name in self._names]
        except KeyError:
            spare = {str(key): record[key] for key in record.keys() - set(self._names)}
        by_key = names_by_key(spare)
        cells = []
        for name in self._names:
            if name in record:
                cells.append(record[name])
            elif len(found := same_names(name, by_key)) == 1:
                cells.append(spare[found[0]])
            else:
                hint = suggest(name, spare) if spare else ""
                hint = hint if hint.startswith("Did") else "Add it; its value may be blank."
                message = f"{_SOURCE}, data row {number}, has no column {name!r}. {hint}"
                raise CellError(message, name, number)
        return cells


def _check_single(cell: object, column: Column, number: int) -> None:
    """Refuse a list where a category belongs, which would otherwise pass for a new category."""
    if isinstance(cell, list | dict) and column.lookup.code(json.dumps(cell, default=str)) < 0:
        problem = "is not one value. Give each row its own record."
        raise CellError.at(_SOURCE, column.name, number, cell, problem)


def _plain_value(cell: Any, column: Column) -> float | None:
    """Return a cell's value, or `_BAD`, if no notation can bear on it, and otherwise None."""
    kind = type(cell)
    if cell is None or (kind is float and math.isnan(cell)):
        return math.nan
    if column.kind == "category":
        return column.lookup.code(str(cell)) if kind in (str, int, bool) else None
    if kind is not str:
        is_marker = column.kind == "number" and kind in (int, float) and cell in column.gap_values
        return math.nan if is_marker else None
    value = _plain_number(cell, column) if column.kind == "number" else _plain_day(cell)
    if value is not None:
        return math.nan if value in column.gap_values else value
    return _word_value(cell, column) if _WORDS.fullmatch(cell) else None


def _plain_number(cell: str, column: Column) -> float | None:
    if _PLAIN_NUMBER.fullmatch(cell):
        return float(cell) if abs(float(cell)) <= column.largest_bare else None
    if column.has_percents and cell.endswith("%") and _PLAIN_NUMBER.fullmatch(cell[:-1]):
        return float(f"{cell[:-1]}e-2")
    return None


def _plain_day(cell: str) -> float | None:
    with suppress(ValueError):
        if _ISO_DAY.fullmatch(cell):
            return float((date.fromisoformat(cell) - EPOCH.date()).days)
    return None


def _word_value(cell: str, column: Column) -> float:
    """Without a digit, a cell is a gap, a flag's `yes` or `no`, or else bad."""
    word = fold(cell)
    if cell.strip().lower() in GAP_WORDS or word in map(fold, column.missing):
        return math.nan
    return TRUTH.get(word, _BAD) if column.is_flag else _BAD
