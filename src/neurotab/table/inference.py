"""Deciding, from all of a column's cells, what the column means."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import cast, get_args

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError, TableError, suggest
from neurotab.base.limits import MAX_CATEGORIES
from neurotab.table import identifiers
from neurotab.table.categories import count_distinct, has_countless_spellings, learn_codes
from neurotab.table.cells import (
    Reading,
    as_text,
    each_column,
    is_nested,
    read_dates,
    read_numbers,
)
from neurotab.table.columns import Column, Kind, Style
from neurotab.table.guessing import guess_reading, is_code
from neurotab.table.stored import StoredColumn, StoredTable, StoredValues
from neurotab.table.table import Table, count, quote

_CELLS_NAMED = 3
_NEARLY_ALL = 0.9
_ROWS_TO_JUDGE = 10


@dataclass(frozen=True)
class Typed:
    """A training table, understood."""

    columns: tuple[Column, ...]
    values: Floats | StoredValues  # (row, used column), on disk if the table is
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Decision:
    column: Column
    values: Floats | None = None
    notes: tuple[str, ...] = ()
    is_open: bool = False  # may yet be set aside, once the other columns are known


def infer_columns(
    table: Table,
    *,
    exclude: Iterable[str] = (),
    ignore: Iterable[str] = (),
    kinds: Mapping[str, Kind] = MappingProxyType({}),
    missing: Mapping[str, Sequence[str | float]] = MappingProxyType({}),
    keep_all: bool = False,
) -> Typed:
    """Give each column outside `exclude` a kind, and return the used ones in numeric form."""
    if not len(table):
        raise TableError(f"{table.name} has no data rows, so there is nothing to learn from.")
    for name, kind in kinds.items():
        if kind not in get_args(Kind):
            raise OptionError(
                f"--kind {name}={kind}: no such kind. {suggest(kind, get_args(Kind))}"
            )
    excluded = {found for name in exclude for found in table.matches(name) or [table.find(name)]}
    ignored = {found for name in ignore for found in table.matches(name) or [table.find(name)]}
    chosen = {table.find(name): kind for name, kind in kinds.items()}
    markers = {table.find(name): as_markers(values) for name, values in missing.items()}
    headers = dict(zip(table.cells.columns, table.headers, strict=True))

    def decide(name: str) -> _Decision:
        header, kind = headers[name].strip(), chosen.get(name)
        if name in ignored or kind == "unused":
            return _unused(name, "you asked to ignore it")
        if not (keep_all or kind):
            if not header or re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", header):
                return _unused(name, "it has no name, like a saved index")
            if table.find(header) != name:
                return _unused(name, f"a copy of {header!r}")
        return _decide(table, name, kind, markers.get(name, ()), keep=keep_all or bool(kind))

    names = [name for name in headers if name not in excluded]
    store = _OnDisk(table, names) if isinstance(table, StoredTable) else _InMemory(table, names)

    def decide_and_store(name: str) -> _Decision:
        # Storing at once frees the column's working memory for the next, which halves the peak.
        decision = decide(name)
        if decision.values is not None:
            store.put(name, decision.values)
        return replace(decision, values=None)

    decisions = each_column(decide_and_store, names, rows=len(table))
    decisions = _set_subjects_aside(decisions, store.start_of, len(table))
    return Typed(
        tuple(decision.column for decision in decisions),
        store.gather(_used_names(decisions)),
        tuple(note for decision in decisions for note in decision.notes),
    )


class _InMemory:
    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self._places = {name: place for place, name in enumerate(names)}
        self._values = np.empty((len(table), len(names)), order="F")

    def put(self, name: str, values: Floats) -> None:
        self._values[:, self._places[name]] = values

    def start_of(self, name: str) -> Floats:
        return self._values[: identifiers.ROWS_COMPARED, self._places[name]]

    def gather(self, names: Sequence[str]) -> Floats:
        for place, name in enumerate(names):
            self._values[:, place] = self._values[:, self._places[name]]
        return self._values[:, : len(names)]


class _OnDisk:
    def __init__(self, table: StoredTable, names: Sequence[str]) -> None:
        self._table, self._names, self._shelf = table, names, table.scratch.shelf()
        self._columns: dict[str, StoredColumn] = {}

    def put(self, name: str, values: Floats) -> None:
        self._columns[name] = StoredColumn.put(self._shelf, values)
        self._table.scratch.progress("Checking columns", len(self._columns) / len(self._names))

    def start_of(self, name: str) -> Floats:
        return self._columns[name].read(identifiers.ROWS_COMPARED).astype(np.float64)

    def gather(self, names: Sequence[str]) -> StoredValues:
        return StoredValues(
            self._table.scratch, len(self._table), tuple(map(self._columns.__getitem__, names))
        )


def as_markers(values: Sequence[str | float] | str | float) -> tuple[str, ...]:
    """Return `--missing` values as text, whether one was given or several."""
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return (str(values),) if is_one else tuple(map(str, cast(Iterable[object], values)))


def full_style(table: Table, style: Style) -> Style:
    """Fill in what a column did not show from the rest of its file."""
    notation = table.notation
    return replace(
        style, separator=notation.separator, decimal=style.decimal or notation.usual_decimal
    )


def _unused(name: str, reason: str, *, identifies_rows: bool = False) -> _Decision:
    return _Decision(
        Column(name=name, kind="unused", reason=reason, identifies_rows=identifies_rows)
    )


def _decide(
    table: Table, name: str, kind: Kind | None, missing: tuple[str, ...], *, keep: bool
) -> _Decision:
    cells = table.column(name)
    if is_nested(cells) and not keep:
        return _unused(name, "its cells hold lists, records or bytes")
    reading: Reading | None = None
    reason = "as you asked" if kind else None
    if kind is None:
        kind, reading, reason = guess_reading(table, name, missing)
    elif kind != "category":
        reading = (read_dates if kind == "date" else read_numbers)(table, name, missing=missing)
        if reading.bad_rows.size and np.isnan(reading.values).all():
            problem = f"is not a {kind}, nor is any other cell. Choose another --kind."
            raise table.cell_error(name, int(reading.bad_rows[0]), problem)
    column = Column(name=name, kind=kind, reason=reason, missing=missing)
    if reading is None:
        return _decide_category(table, column, keep=keep)

    gaps = np.isnan(reading.values)
    has_gaps = bool(gaps.any())
    known = reading.values[~gaps] if has_gaps else reading.values
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
    if not keep:
        if not known.size:
            return _unused(name, "it is empty")
        if low == high and not has_gaps:
            return _unused(name, "the same value in every row")
        if kind == "number" and _all_whole(known):
            if numbering := identifiers.numbering_reason(name, known):
                return _unused(name, numbering)
            if is_code(name, known):
                column = replace(column, kind="category", reason="its name says these are codes")
                return _decide_category(table, column, keep=False)
    is_number = kind == "number"
    column = replace(
        column,
        has_gaps=has_gaps,
        is_flag=is_number and (low, high) == (0, 1) and _all_whole(known),
        is_percent=len(reading.percent_rows) * 2 > len(known),
        has_percents=bool(reading.percent_rows.size),
        magnitude=2.0 ** min(math.frexp(max(-low, high))[1], 1023) if is_number else 0.0,
        style=full_style(table, reading.style) if is_number else reading.style,
    )
    notes = (reading.note, _bad_cells_note(table, column, reading))
    return _Decision(column, reading.values, tuple(filter(None, notes)))


def _all_whole(known: Floats) -> bool:
    return all((part == np.floor(part)).all() for part in (known[:100], known))


def _bad_cells_note(table: Table, column: Column, reading: Reading) -> str | None:
    if not reading.bad_rows.size:
        return None
    cells = table.column(column.name)
    named = ", ".join(
        f"{quote(cells[row])} in data row {table.row_number(row)}"
        for row in reading.bad_rows[:_CELLS_NAMED].tolist()
    )
    more = len(reading.bad_rows) - _CELLS_NAMED
    return (
        f"Column {column.name!r}: took {count(len(reading.bad_rows), 'cell')} without a "
        f"{column.kind} as missing: {named}{f' and {more:,} more' if more > 0 else ''}."
    )


def _decide_category(table: Table, column: Column, *, keep: bool) -> _Decision:
    name, cells = column.name, table.column(column.name)
    if is_nested(cells):
        cells = as_text(cells)
    is_id = identifiers.named_as_id(name) or identifiers.named_as_subject(name)
    start = cells.head(20_000)
    # Counting each spelling is slow where nearly all differ, so count only how many there are.
    if count_distinct(start) * 2 > start.count() or has_countless_spellings(cells):
        filled = cells.drop_nulls()
        distinct = count_distinct(filled)
        if not keep and (reason := _uniqueness_reason(filled, distinct, is_id)):
            return _unused(name, reason, identifies_rows=is_id and distinct < len(filled))
        if distinct > MAX_CATEGORIES:
            return _too_many(table, name, distinct, keep=keep, is_id=is_id)
    names, codes = learn_codes(cells, column.missing)
    if len(names) > MAX_CATEGORIES:
        return _too_many(table, name, len(names), keep=keep, is_id=is_id)
    column = replace(column, levels=names)
    filled_rows = len(codes) - int(np.count_nonzero(np.isnan(codes)))
    if not keep:
        levels = len(column.levels)
        if not levels:
            return _unused(name, "it is empty")
        if levels == 1 and filled_rows == len(codes):
            return _unused(name, "the same value in every row")
        if filled_rows >= _ROWS_TO_JUDGE and levels > _NEARLY_ALL * filled_rows:
            reason = "an identifier, a name or free text: nearly every cell differs"
            return _unused(name, reason, identifies_rows=is_id and levels < filled_rows)
    return _Decision(replace(column, has_gaps=filled_rows < len(codes)), codes, is_open=not keep)


def _uniqueness_reason(filled: pl.Series, distinct: int, is_id: bool) -> str | None:
    if len(filled) < _ROWS_TO_JUDGE:
        return None
    words = as_text(filled.head(1000)).str.count_matches(r"\S+").to_numpy().mean()
    if words >= 6 and distinct * 2 > len(filled):
        return "free text"
    if distinct > _NEARLY_ALL * len(filled):
        what = "an identifier" if is_id else "an identifier or a name"
        return f"{what}: {'every' if distinct == len(filled) else 'nearly every'} cell differs"
    return None


def _too_many(table: Table, name: str, distinct: int, *, keep: bool, is_id: bool) -> _Decision:
    problem = f"{distinct:,} categories, and the limit is {MAX_CATEGORIES:,}"
    if keep:
        raise TableError(
            f"{table.name}, column {name!r} has {problem}. Group them, or --ignore it."
        )
    return _unused(name, f"it has {problem}", identifies_rows=is_id)


def _used_names(decisions: Sequence[_Decision]) -> list[str]:
    return [decision.column.name for decision in decisions if decision.column.kind != "unused"]


def _set_subjects_aside(
    decisions: list[_Decision], start_of: Callable[[str], Floats], rows: int
) -> list[_Decision]:
    used = _used_names(decisions)

    def review(decision: _Decision) -> _Decision:
        name, levels = decision.column.name, len(decision.column.levels)
        others = (start_of(other) for other in used if other != name)
        if decision.is_open and identifiers.repeats_a_subject(name, start_of(name), levels, others):
            reason = f"an identifier that repeats: {levels:,} of them in {rows:,} rows"
            return _unused(name, reason, identifies_rows=True)
        return decision

    return [review(decision) for decision in decisions]
