"""What `--by` means: which segment each row is in, such as its country or its band of age."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Generic, Self, TypeVar

import numpy as np

from neurotab.analysis.bins import Bins
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.base.privacy import LISTED_ROWS, Blur, may_store
from neurotab.base.words import count, quote
from neurotab.table import Column, Schema, Table, Variable, infer_columns, parse_numbers
from neurotab.table.io.frames import from_columns

By = str | Sequence[str] | None  # each a column, or a column and its bands: `Age:25,40,60`

BLANK, OTHERS, RARE = "blank", "(all others)", "(a rare value)"
_MOST_CATEGORIES, _MOST_NUMBERS, _BANDS = 30, 12, 5


@dataclass(frozen=True, kw_only=True)
class Segmentation:
    """Rows divided by one column. Categories stand largest first, and the rest in rising order."""

    column: str
    input: str | None  # the model's name for the column, if it is an input
    labels: tuple[str, ...]
    codes: Ints  # (row,) a place in `labels`, or -1 if nothing in the row's segment has weight
    is_listed: tuple[bool, ...]  # whether a report may show the label, in place of `RARE`
    is_rest: tuple[bool, ...]  # the blanks, and the many small categories that are pooled
    notes: tuple[str, ...]  # on reading a column that is no input, of which scoring says nothing

    def __iter__(self) -> Iterator[tuple[str, Bools]]:
        """Yield each segment's label, and which rows are in it."""
        return ((label, self.codes == code) for code, label in enumerate(self.labels))


@dataclass(frozen=True, kw_only=True)
class LabelledSegment(ABC):
    """What was found of the rows that share a value, or a band of values."""

    label: str
    is_listed: bool  # whether a report may show the label

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return what was found, as lists and dicts."""


_Segment = TypeVar("_Segment", bound=LabelledSegment)


@dataclass(frozen=True, kw_only=True)
class BySegment(Generic[_Segment]):
    """What one `--by` gives, in the order of its `Segmentation`."""

    column: str
    segments: tuple[_Segment, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        segments = [{"label": each.label, **each.to_dict()} for each in self.segments]
        return {"column": self.column, "segments": segments}

    def for_report(self) -> Self:
        """Return the segments, without the labels of those too small for a report to list."""
        segments = (s if s.is_listed else replace(s, label=RARE) for s in self.segments)
        return replace(self, segments=tuple(segments))


def segment_columns(table: Table, by: By) -> list[str]:
    """Return the columns that `segment` will need of this table, so that a caller can keep them."""
    return list(dict.fromkeys(_parse(table, text)[0] for text in _each(by)))


def segment(
    table: Table,
    by: By,
    *,
    schema: Schema | None = None,
    weights: Floats | None = None,
    subjects: Ints | None = None,
) -> tuple[Segmentation, ...]:
    """Divide the rows once for each of `by`, whether or not a model uses that column.

    A model's `schema` says which values are gaps, and which numbers are categories.

    >>> ages = from_columns("ages", {"Age": [24, 25, 39, 70, None]})
    >>> (bands,) = segment(ages, "Age:25,40,60")
    >>> bands.labels, bands.codes.tolist()
    (('under 25', '25 to 39', '60 and over', 'blank'), [0, 1, 1, 2, 3])
    """
    asked = dict.fromkeys(_parse(table, text) for text in _each(by))
    return tuple(_segment(table, *each, schema, weights, subjects) for each in asked)


def _each(by: By) -> Sequence[str]:
    texts = () if by is None else [by] if isinstance(by, str) else by
    if not (isinstance(texts, Sequence) and all(isinstance(text, str) for text in texts)):
        raise OptionError(
            f"--by cannot be {by!r}. Give a column, or a list such as ['Sex', 'Age:25,40,60']."
        )
    return texts


def _parse(table: Table, text: str) -> tuple[str, tuple[str, ...]]:
    """Split `COLUMN:EDGES`. A name or an edge may hold a colon, so the longest column decides."""
    colons = [at for at, letter in enumerate(text) if letter == ":"]
    if table.has(text) or not colons:
        return table.find(text), ()
    at = next((at for at in reversed(colons) if table.has(text[:at].strip())), colons[-1])
    return table.find(text[:at].strip()), tuple(edge.strip() for edge in text[at + 1 :].split(","))


def _segment(
    table: Table,
    name: str,
    edges: tuple[str, ...],
    schema: Schema | None,
    weights: Floats | None,
    subjects: Ints | None,
) -> Segmentation:
    known = next(
        (c for c in (schema.used if schema else ()) if name in table.matches(c.name)), None
    )
    variable, cells = _read(table, name, known, has_bands=bool(edges))
    if edges:
        codes, labels = _by_edges(variable, cells, _read_edges(variable, edges))
    else:
        codes, labels = _by_values(variable, cells, subjects)
    size = len(labels)
    is_rest = np.arange(size) >= size - 1 - variable.is_code
    masses, order = np.bincount(codes, weights, size), np.arange(size)
    if variable.is_code:
        order[:-2] = np.argsort(-masses[:-2], kind="stable")
    order = order[masses[order] > 0]
    places = np.full(size, -1)
    places[order] = np.arange(len(order))
    is_listed = np.bincount(codes, minlength=size) >= LISTED_ROWS
    is_listed &= may_store(codes, size, subjects)
    return Segmentation(
        column=name,
        input=known.name if known else None,
        labels=tuple(labels[code] for code in order),
        codes=places[codes],
        is_listed=tuple(is_listed[order].tolist()),
        is_rest=tuple(is_rest[order].tolist()),
        notes=() if known or variable.is_code else _notes(table, variable.column),
    )


def _read(
    table: Table, name: str, known: Column | None, *, has_bands: bool
) -> tuple[Variable, Floats]:
    """Read a column as one variable, from these rows' own cells, which may be new to a model."""
    others = [other for other in table.cells.columns if other != name]
    missing = {name: known.missing} if known else {}

    def read(kind: str | None) -> tuple[tuple[Variable, ...], Floats]:
        kinds = {name: kind} if kind else {}
        typed = infer_columns(table, exclude=others, keep_all=True, kinds=kinds, missing=missing)
        if not typed.schema.used:
            raise OptionError(
                f"--by needs groups of rows, and {name!r} is free text. Choose another column."
            )
        return typed.schema.variables, next(iter(typed.values.T))

    variables, cells = read("category" if known and known.categories else None)
    if len(variables) == 1 and not (has_bands and variables[0].is_code):
        return variables[0], cells
    if has_bands:
        try:
            parse_numbers(table.take(~np.isnan(cells)), name, bad_cells=None)
        except TableError as error:
            raise OptionError(
                f"--by makes bands of numbers or dates, and {name!r} holds neither. "
                "Leave out the colon and what follows it, to get each of its values."
            ) from error
    variables, cells = read("number" if has_bands else "category")
    return variables[0], cells


def _notes(table: Table, column: Column) -> tuple[str, ...]:
    reading = column.read(table, column.name, "missing")
    notes = [reading.note] if reading.note else []
    if bad := len(reading.bad_rows):
        example = quote(table.cell(column.name, int(reading.bad_rows[0])))
        notes.append(
            f"Column {column.name!r}: took {count(bad, 'cell')} without a {column.kind} as blank, "
            f"such as {example}."
        )
    return tuple(notes)


def _read_edges(variable: Variable, edges: tuple[str, ...]) -> Floats:
    column = variable.column
    example = "2023-01-01,2024-01-01" if variable.is_day else "25,40,60"
    fix = f"Give the start of each band, rising, like {quote(f'{column.name}:{example}')}."
    values = np.empty(len(edges))
    for place, edge in enumerate(edges):
        cell = from_columns("--by", {column.name: [edge]})
        try:
            (values[place],) = column.read(cell, cell.find(column.name), "missing").values
        except TableError:
            values[place] = np.nan
        if np.isnan(values[place]):
            raise OptionError(
                f"--by: {quote(edge or None)} is not a {column.kind} as {column.name!r} has them. "
                + fix
            )
    if (np.diff(values) <= 0).any():
        raise OptionError(
            f"--by: the bands of {column.name!r} do not rise: {quote(','.join(edges))}. {fix} "
            "Commas part the bands, so write 25000 and not 25,000."
        )
    return values


def _by_edges(variable: Variable, cells: Floats, edges: Floats) -> tuple[Ints, list[str]]:
    """Each edge starts a band, as in "40 and over". The gaps come last."""
    show, is_day = variable.show, variable.is_day
    is_whole = not np.nansum(cells % 1) and not (edges % 1).any()
    labels = [f"{'before' if is_day else 'under'} {show(edges[0])}"]
    for low, high in pairwise(edges.tolist()):
        if is_whole:
            labels.append(_span(variable, low, high - 1))
        else:
            labels.append(f"{show(low)} to {'before' if is_day else 'under'} {show(high)}")
    labels += [f"{show(edges[-1])} and {'later' if is_day else 'over'}", BLANK]
    return np.searchsorted(edges, cells, "right") + np.isnan(cells), labels


def _by_values(variable: Variable, cells: Floats, subjects: Ints | None) -> tuple[Ints, list[str]]:
    """Each of a few values, or else bands of equal size. The last two are as in `Bins`."""
    most = _MOST_CATEGORIES if variable.is_code else _MOST_NUMBERS
    bins = Bins.fit(cells, most, of_category=True)
    codes = bins.codes(cells)
    if variable.is_code or not (codes == len(bins.marks)).any():
        return codes, [*map(variable.show, bins.marks), OTHERS, BLANK]
    bins, blur = Bins.fit(cells, _BANDS), Blur(cells, subjects)
    codes, labels = bins.codes(cells), []
    for code in range(bins.size - 1):
        own = cells[codes == code]
        # A band begins and ends on single cells.
        ends = blur.rounded(np.array([own.min(), own.max()])) if own.size else np.zeros(2)
        labels.append(_span(variable, *(ends // 1 if variable.is_day else ends).tolist()))
    return codes, [*labels, BLANK]


def _span(variable: Variable, low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(map(variable.show, (low, high))))
