"""Rows as dicts, which are read without the cost of building a table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np

from neurotab.base.arrays import Ints
from neurotab.base.errors import TableError, suggest
from neurotab.base.limits import MAX_RECORD_DEPTH
from neurotab.base.urls import is_url
from neurotab.base.words import quote
from neurotab.table.spelling import name_key, names_by_key, same_names
from neurotab.table.table import CellError

Record = Mapping[str, Any]
_SINGLE = frozenset({str, int, float, bool, type(None)})  # which spares the slow test for a Mapping


class Records:
    """A list of dicts. Each must have every column that is asked for, if only as None."""

    __slots__ = ("_places", "name", "rows")
    notes: tuple[str, ...] = ()

    def __init__(
        self, rows: Sequence[Record], name: str = "The input", places: Ints | None = None
    ) -> None:
        self.rows, self.name, self._places = rows, name, places
        for number, record in enumerate(rows, 1):
            if type(record) is not dict and not isinstance(record, Mapping):
                shown = "a URL" if is_url(record) else quote(record)
                raise TableError(
                    f"{name}, data row {number}: {shown} is not a record. "
                    'Give each row as names with values, like {"Age": 40}.'
                )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def source_rows(self) -> Ints:
        """Each row's place in the list that was given, from 0."""
        return np.arange(len(self)) if self._places is None else self._places

    def take(self, rows: Ints) -> "Records":
        """Return some rows."""
        return Records([self.rows[row] for row in rows], self.name, self.source_rows[rows])

    def followed_by(self, other: "Records") -> "Records":
        """Return these rows, and then some more."""
        return Records([*self.rows, *other.rows], self.name)

    def find(self, name: str) -> str:
        """Return the key that `name` means in the first record."""
        return self._found(0, [name])[0][0] if self.rows else name

    def cell(self, name: str, row: int) -> object:
        """Return one row's cell in the column that `name` means."""
        record = self.rows[row]
        return record[name] if name in record else self._found(row, [name])[0][1]

    def cells(self, names: Sequence[str]) -> list[Sequence[Any]]:
        """Return each row's cells in these columns."""
        # With one name, `itemgetter` would give the cell in place of a tuple.
        get = itemgetter(*names) if len(names) > 1 else lambda record: [record[n] for n in names]
        rows: list[Sequence[Any]] = []
        for record in self.rows:
            try:
                rows.append(get(record))
            except KeyError:
                rows.append([cell for _, cell in self._found(len(rows), names)])
        return rows

    def _found(self, row: int, names: Sequence[str]) -> list[tuple[Any, Any]]:
        """Return the key and the cell for each name, which may be misspelt, or within a record."""
        record = _flattened(self.rows[row])
        with suppress(KeyError):
            return [(name, record[name]) for name in names]
        # A key that is one of `names` cannot also be a misspelling of another.
        spare = {str(key): key for key in record.keys() - set(names)}
        by_key, found = names_by_key(spare), []
        for name in names:
            if name in record:
                found.append((name, record[name]))
            elif len(alike := same_names(name, by_key)) == 1:
                found.append((spare[alike[0]], record[spare[alike[0]]]))
            elif any(
                record[key] is None and name_key(name).startswith(name_key(f"{key}."))
                for key in spare.values()
            ):
                found.append((name, None))  # The record that would hold it is blank.
            else:
                hint = suggest(name, spare) if spare else ""
                hint = hint if hint.startswith("Did") else "Add it; its value may be blank."
                message = f"{self.name}, data row {row + 1}, has no column {name!r}. {hint}"
                raise CellError(message, name, row + 1)
        return found


def _flattened(record: Record, depth: int = 0) -> Record:
    """Add the values of the records within, each under a name such as `address.town`."""
    within = {
        f"{key}.{field}": value
        for key, cell in record.items()
        if type(cell) not in _SINGLE and isinstance(cell, Mapping) and depth < MAX_RECORD_DEPTH
        for field, value in _flattened(cell, depth + 1).items()
    }
    return {**within, **record} if within else record
