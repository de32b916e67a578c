"""Rows as dicts, which are read without the cost of building a table."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from neurotab.base.arrays import Ints
from neurotab.base.errors import TableError, suggest
from neurotab.base.words import quote
from neurotab.table.spelling import names_by_key, same_names
from neurotab.table.table import CellError

Record = Mapping[str, Any]


class Records:
    """A list of dicts. Each must have every column that is asked for, if only as None."""

    __slots__ = ("name", "rows")
    notes: tuple[str, ...] = ()

    def __init__(self, rows: Sequence[Record], name: str = "The input") -> None:
        self.rows, self.name = rows, name
        for number, record in enumerate(rows, 1):
            if type(record) is not dict and not isinstance(record, Mapping):
                raise TableError(
                    f"{name}, data row {number}: {quote(record)} is not a record. "
                    'Give each row as names with values, like {"Age": 40}.'
                )

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> "Records":
        """Return some rows."""
        return Records([self.rows[row] for row in rows], self.name)

    def followed_by(self, other: "Records") -> "Records":
        """Return these rows, and then some more."""
        return Records([*self.rows, *other.rows], self.name)

    def find(self, name: str) -> str:
        """Return the key that `name` means in the first record."""
        return self._keys(0, [name])[0] if self.rows else name

    def cell(self, name: str, row: int) -> object:
        """Return one row's cell in the column that `name` means."""
        record = self.rows[row]
        return record[name if name in record else self._keys(row, [name])[0]]

    def cells(self, names: Sequence[str]) -> list[Sequence[Any]]:
        """Return each row's cells in these columns."""
        # With one name, `itemgetter` would give the cell in place of a tuple.
        get = itemgetter(*names) if len(names) > 1 else lambda record: [record[n] for n in names]
        rows: list[Sequence[Any]] = []
        for record in self.rows:
            try:
                rows.append(get(record))
            except KeyError:
                rows.append([record[key] for key in self._keys(len(rows), names)])
        return rows

    def _keys(self, row: int, names: Sequence[str]) -> list[Any]:
        record = self.rows[row]
        # A key that is one of `names` cannot also be a misspelling of another.
        spare = {str(key): key for key in record.keys() - set(names)}
        by_key, keys = names_by_key(spare), []
        for name in names:
            if name in record:
                keys.append(name)
            elif len(found := same_names(name, by_key)) == 1:
                keys.append(spare[found[0]])
            else:
                hint = suggest(name, spare) if spare else ""
                hint = hint if hint.startswith("Did") else "Add it; its value may be blank."
                message = f"{self.name}, data row {row + 1}, has no column {name!r}. {hint}"
                raise CellError(message, name, row + 1)
        return keys
