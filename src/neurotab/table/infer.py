"""Deciding, from all of a column's cells, what the column means."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from types import MappingProxyType
from typing import cast

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError, TableError, suggest
from neurotab.table.io.scratch import Scratch
from neurotab.table.io.spill import (
    MOST_CELLS_IN_MEMORY,
    StoredColumn,
    StoredTable,
    StoredValues,
)
from neurotab.table.kinds import KINDS
from neurotab.table.kinds.column import Cells, Column, Fitted, Guess, unused
from neurotab.table.schema import Schema, each_column
from neurotab.table.table import Table, is_nested


@dataclass(frozen=True)
class Typed:
    """A training table, understood."""

    schema: Schema
    values: Floats | StoredValues  # (row, variable), on disk if the table is
    notes: tuple[str, ...]

    def without(self, reasons: Mapping[str, str]) -> "Typed":
        """Set the named columns aside, each for its reason."""
        if not reasons:
            return self
        (schema, left), values = self.schema.without(reasons), self.values
        if isinstance(values, StoredValues):
            values = replace(values, columns=tuple(compress(values.columns, left)))
        else:
            values = values.T[left].T  # which keeps each variable contiguous
        return Typed(schema, values, self.notes)

    def with_column(
        self, column: Column, own: Sequence[Floats], scratch: Scratch | None = None
    ) -> "Typed":
        """Put `column` in the place of its namesake. `own` has each of its variables, (row,).

        With `scratch`, the values go to disk if that makes them too many for memory.
        """
        rest = self.without({column.name: ""})
        schema = Schema(tuple(column if c.name == column.name else c for c in self.schema.columns))
        at, values = schema.slices[schema.names.index(column.name)].start, rest.values
        if not isinstance(values, StoredValues):
            if scratch is None or len(values) * len(schema.variables) <= MOST_CELLS_IN_MEMORY:
                joined = np.vstack([*values.T[:at], *own, *values.T[at:]], dtype=np.float64)
                return Typed(schema, joined.T, self.notes)
            file = scratch.file()
            stored = tuple(StoredColumn.put(file, each) for each in values.T)
            values = StoredValues(scratch, len(values), stored)
        file = values.scratch.file()
        added = (StoredColumn.put(file, each) for each in own)
        columns = (*values.columns[:at], *added, *values.columns[at:])
        return Typed(schema, replace(values, columns=columns), self.notes)


def guess_kind(cells: Cells) -> Guess:
    """Ask each kind in turn whether the column is its own."""
    return next(guess for kind in KINDS.values() if (guess := kind.guess(cells)))


def infer_columns(
    table: Table,
    *,
    exclude: Iterable[str] = (),
    ignore: Iterable[str] = (),
    kinds: Mapping[str, str] = MappingProxyType({}),
    missing: Mapping[str, Sequence[str | float]] = MappingProxyType({}),
    keep_all: bool = False,
) -> Typed:
    """Give each column outside `exclude` a kind, and return the used ones in numeric form."""
    if not len(table):
        raise TableError(f"{table.name} has no data rows, so there is nothing to learn from.")
    for name, kind in kinds.items():
        if kind not in (choices := [*KINDS, "unused"]):
            raise OptionError(f"--kind {name}={kind}: no such kind. {suggest(kind, choices)}")
    excluded = {found for name in exclude for found in table.matches(name) or [table.find(name)]}
    ignored = {
        found
        for name in ignore
        for found in table.matches(name) or table.within(name) or [table.find(name)]
    }
    chosen = {table.find(name): kind for name, kind in kinds.items()}
    markers = {table.find(name): as_markers(values) for name, values in missing.items()}
    headers = dict(zip(table.cells.columns, table.headers, strict=True))

    def decide(name: str) -> Fitted:
        header, kind = headers[name].strip(), chosen.get(name)
        if name in ignored or kind == "unused":
            return unused(name, "you asked to ignore it")
        table.check_calendar([name])
        cells, keep = Cells(table, name, markers.get(name, ())), keep_all or bool(kind)
        if not keep:
            if not header or re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", header):
                guessed = guess_kind(cells).kind
                if_kept = next(known for known, each in KINDS.items() if each is guessed)
                return unused(name, "it has no name, like a saved index", if_kept)
            if table.find(header) != name:
                return unused(name, f"a copy of {header!r}")
            if is_nested(cells.series):
                return unused(name, "its cells hold lists or records")
        guess = Guess(KINDS[kind], reason="as you asked") if kind else guess_kind(cells)
        fitted = guess.kind.fit(cells, guess, keep=keep)
        return replace(fitted, notes=(guess.note, *fitted.notes)) if guess.note else fitted

    names = [name for name in headers if name not in excluded]
    store = _OnDisk(table, names) if isinstance(table, StoredTable) else _InMemory(table, names)

    def decide_and_store(name: str) -> Fitted:
        # Storing at once frees the column's working memory for the next, which halves the peak.
        fitted = decide(name)
        if fitted.values is not None:
            store.put(name, fitted.values.reshape(len(table), -1))
        return replace(fitted, values=None)

    decided = each_column(decide_and_store, names, rows=len(table))
    schema = Schema(tuple(fitted.column for fitted in decided))
    notes = tuple(note for fitted in decided for note in fitted.notes)
    return Typed(schema, store.gather(schema.names), notes)


class _InMemory:
    """Holds each column's values. Most are one number, and go straight into the final matrix."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self._values = np.empty((len(table), len(names)), order="F")
        self._own: dict[str, Floats] = {
            name: self._values[:, at : at + 1] for at, name in enumerate(names)
        }

    def put(self, name: str, values: Floats) -> None:
        if values.shape[1] == 1:
            self._own[name][:] = values
        else:
            self._own[name] = values

    def gather(self, names: Sequence[str]) -> Floats:
        parts = [self._own[name] for name in names]
        if any(part.shape[1] > 1 for part in parts):
            return np.concatenate([part.T for part in parts]).T
        for place, part in enumerate(parts):
            self._values[:, place] = part[:, 0]
        return self._values[:, : len(names)]


class _OnDisk:
    def __init__(self, table: StoredTable, names: Sequence[str]) -> None:
        self._table, self._names, self._file = table, names, table.scratch.file()
        self._own: dict[str, list[StoredColumn]] = {}

    def put(self, name: str, values: Floats) -> None:
        self._own[name] = [StoredColumn.put(self._file, variable) for variable in values.T]
        self._table.scratch.progress("Checking columns", len(self._own) / len(self._names))

    def gather(self, names: Sequence[str]) -> StoredValues:
        variables = tuple(variable for name in names for variable in self._own[name])
        return StoredValues(self._table.scratch, len(self._table), variables)


def as_markers(values: Sequence[str | float] | str | float) -> tuple[str, ...]:
    """Return `--missing` values as text, whether one was given or several."""
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return (str(values),) if is_one else tuple(map(str, cast(Iterable[object], values)))
