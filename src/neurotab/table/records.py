"""Reading one dict or JSON record in microseconds."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from neurotab.base.errors import suggest
from neurotab.table.columns import BadCells, Column
from neurotab.table.dates import EPOCH
from neurotab.table.frames import check_records, from_columns
from neurotab.table.parsing import Counts, Parsed, parse_columns
from neurotab.table.spelling import names_by_key, same_names
from neurotab.table.table import CellError, quote

_ISO_DAY = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}")
# Three decimals are left out: 1.200 may be a thousand and two hundred.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_SOURCE = "The input"


class RecordParser:
    """Gives the same values as `parse_columns`, which it calls for any column that is not plain."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = [column for column in columns if column.kind != "unused"]
        self._names = [column.name for column in self._columns]
        self._takes_numbers = [
            column.kind == "number" and not (column.missing or column.is_percent)
            for column in self._columns
        ]

    def parse(
        self, records: Sequence[Mapping[str, Any]], *, bad_cells: BadCells = "stop"
    ) -> Parsed:
        """Read records. Each must have every used column, though its value may be None."""
        check_records(_SOURCE, records)
        rows = [self._cells(record, number) for number, record in enumerate(records, 1)]
        counts: Counts = Counter()
        hard: set[int] = set()
        flat: list[float] = []
        for row in rows:
            for place, cell in enumerate(row):
                kind = type(cell)
                if (
                    (kind is float or kind is int)
                    and self._takes_numbers[place]
                    and abs(cell) < 1e308
                ):
                    flat.append(cell)
                    continue
                column = self._columns[place]
                value = _plain_value(cell, column)
                if value is None:
                    if column.kind == "category" and bad_cells == "stop":
                        _check_single(cell, column, len(flat) // len(row) + 1)
                    hard.add(place)
                elif value == -1 and column.kind == "category":
                    counts["new category", column.name] += 1
                elif math.isnan(value) and not column.has_gaps:
                    counts["new gap", column.name] += 1
                flat.append(0.0 if value is None else value)
        values = np.array(flat, dtype=np.float64).reshape(len(rows), len(self._names))
        if hard:
            places = sorted(hard)
            # Text in the other columns of numbers and dates may show the notation.
            cells = {
                column.name: [row[place] for row in rows]
                for place, column in enumerate(self._columns)
                if place in hard
                or (column.kind != "category" and any(type(row[place]) is str for row in rows))
            }
            columns = [self._columns[place] for place in places]
            parsed = parse_columns(from_columns(_SOURCE, cells), columns, bad_cells=bad_cells)
            values[:, places] = parsed.values
            redone = {column.name for column in columns}
            counts = Counter({key: n for key, n in counts.items() if key[1] not in redone})
            counts.update(parsed.counts)
        return Parsed(values, counts)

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
        where = f"{_SOURCE}, column {column.name!r}, data row {number}"
        message = f"{where}: {quote(cell)} is not one value. Give each row its own record."
        raise CellError(message, column.name, number)


def _plain_value(cell: object, column: Column) -> float | None:
    """Return a cell's value if no notation can bear on it, and otherwise None."""
    if cell is None or (type(cell) is float and math.isnan(cell)):
        return math.nan
    if column.kind == "category":
        return column.lookup.code(str(cell)) if type(cell) in (str, int, bool) else None
    if type(cell) is not str or column.missing or column.is_percent:
        return None
    if column.kind == "number":
        return float(cell) if _PLAIN_NUMBER.fullmatch(cell) else None
    if _ISO_DAY.fullmatch(cell):
        try:
            return float((date.fromisoformat(cell) - EPOCH.date()).days)
        except ValueError:
            return None
    return None
