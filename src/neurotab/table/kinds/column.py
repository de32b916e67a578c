"""What every kind of column does, and the pieces that the kinds share.

A kind guesses itself, learns from the training cells, reads a column, reads one cell and shows a
value. What it reads is one or more numbers, each described by a `Variable`. Later layers compute
with the variables and speak of the column, so they never ask which kind it is.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.words import as_options, count, quote, show_number
from neurotab.table.spelling import GAP_WORDS, canonical
from neurotab.table.table import Table, as_text

BadCells = Literal["stop", "missing"]
Cell = float | str | None  # as JSON holds it

UNSEEN = -1.0  # the code of a category that training never had
# What `read_cell` may give in place of a value, since no cell's value is infinite.
BAD = math.inf  # it cannot be read
UNSURE = -math.inf  # the other cells may bear on it, so `read` must decide

Direction = Literal["increasing", "decreasing"]

_SAMPLE_ROWS = 300
_CELLS_NAMED = 3


@dataclass(frozen=True)
class Cells:
    """One column of a table, as it was written."""

    table: Table
    name: str
    missing: Sequence[str] = ()  # the user's own markers for a gap

    @cached_property
    def series(self) -> pl.Series:
        """Every cell."""
        return self.table.column(self.name)

    @cached_property
    def sample(self) -> pl.Series:
        """Some filled cells from all over a text column, which spare a hopeless reading of all."""
        cells = self.series
        filled = cells.drop_nulls() if cells.null_count() * 2 > len(cells) else cells
        spread = filled.gather(
            np.linspace(0, len(filled) - 1, min(len(filled), _SAMPLE_ROWS), dtype=int)
        )
        # For so few cells, Python is quicker than Polars.
        some = [c for c in spread.to_list() if c is not None and c.strip().lower() not in GAP_WORDS]
        if markers := set(map(canonical, self.missing)):
            some = [cell for cell in some if canonical(cell) not in markers]
        return pl.Series("cell", some, dtype=pl.String)


def no_rows() -> Ints:
    """An empty list of rows."""
    return np.zeros(0, dtype=np.int64)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A column's values. They may share memory with the table, so nobody writes to them."""

    values: Floats  # (row,), or (row, variable) for several; NaN for a gap or a bad cell
    bad_rows: Ints = field(default_factory=no_rows)
    note: str | None = None  # a guess that the user should hear about
    odd: Mapping[str, int] = field(default_factory=dict)  # cells, by the schema's `Surprise`


_Reading = TypeVar("_Reading", bound=Reading)


class Guess(NamedTuple):
    """What a column seems to hold."""

    kind: type["Column"]
    reading: Reading | None = None  # if guessing had to read it, so that `fit` need not
    reason: str | None = None  # where the choice may surprise
    note: str | None = None  # where the user should mend the column


@dataclass(frozen=True, kw_only=True)
class UnusedColumn:
    """A column that is no input, and why."""

    name: str
    kind: Literal["unused"] = "unused"
    reason: str
    kind_if_kept: str | None = None  # where the user could overrule the decision

    @property
    def explanation(self) -> str:
        """The reason, and the option that brings the column back."""
        return f"{self.reason}; {self.undo} brings it back" if self.undo else self.reason

    # Models of every format word their reasons alike, and keep nothing else of these verdicts.
    @property
    def is_identifier(self) -> bool:
        """Whether it only tells rows, or their subjects, apart."""
        return self.reason.startswith("an identifier") or self.counts_rows

    @property
    def names_subjects(self) -> bool:
        """Whether it is an identifier that several rows share."""
        return self.reason.startswith("an identifier that repeats")

    @property
    def counts_rows(self) -> bool:
        """Whether it had every whole number from 0 or 1 up."""
        return self.reason == "row numbers"

    @property
    def holds_names(self) -> bool:
        """Whether it is like a column of surnames, some of which repeat."""
        return "like names" in self.reason

    @property
    def was_ignored(self) -> bool:
        """Whether training never looked at its cells."""
        return self.reason.startswith(("you asked", "it has no name"))

    @property
    def undo(self) -> str:
        """The option that brings the column back, if there is any use in that."""
        return as_options("kind", [f"{self.name}={self.kind_if_kept}"]) if self.kind_if_kept else ""


@dataclass(frozen=True)
class Fitted:
    """What training decided about a column, with its values if it is used."""

    column: "Column | UnusedColumn"
    values: Floats | None = None  # as in `Reading`
    notes: tuple[str, ...] = ()


def unused(name: str, reason: str, kind_if_kept: str | None = None) -> Fitted:
    """Set a column aside."""
    return Fitted(UnusedColumn(name=name, reason=reason, kind_if_kept=kind_if_kept))


class Variable:
    """One of the numbers that a column gives.

    An `amount` is itself, a `day` counts from 1970-01-01, and a `code` is an index into `levels`.
    The others mean nothing to a user. A `score` was fitted to the target, and a `factor` was not.
    The networks see neither a `hash` of the cell, nor its `novelty`: the share that is unknown.
    `label` tells it from its column's other variables, and is empty if there are none.
    """

    def __init__(
        self,
        column: "Column",
        scale: Literal["amount", "day", "code", "score", "factor", "hash", "novelty"],
        *,
        label: str = "",
        levels: tuple[str, ...] = (),
    ) -> None:
        self.column, self.label, self.levels = column, label, levels
        self.is_amount, self.is_day, self.is_code = (scale == s for s in ("amount", "day", "code"))
        self.scale, self.is_input = scale, scale not in ("hash", "novelty")
        self.is_derived = scale in ("score", "factor")
        self.identifies = not self.is_derived and scale != "novelty"  # it tells cells apart

    def show(self, value: float) -> str:
        """Return `value` in the user's terms, rounded for reading."""
        if not self.label or math.isnan(value):
            return self.column.show(*[value] * len(self.column.variables))
        return self.levels[int(value)] if self.is_code and value >= 0 else show_number(value)

    def can_be(self, values: Floats) -> bool:
        """Say whether training could have given these values."""
        if not self.is_code:
            return not np.isinf(values).any()
        codes = values[~np.isnan(values)]
        return bool(((codes >= 0) & (codes < len(self.levels)) & (codes % 1 == 0)).all())


@dataclass(frozen=True, kw_only=True)
class Column(ABC):
    """The meaning of one input column. A kind's fields are saved in the model."""

    title: ClassVar[str]  # over a list of such columns, as in "Numbers"
    example: ClassVar[str]  # of a cell, for messages
    reads_in_bulk: ClassVar[bool] = False  # `read` beats `read_cell` from a few cells on

    name: str
    kind: str  # each kind narrows this to its own name
    reason: str | None = None
    missing: tuple[str, ...] = ()  # the user's own markers for a gap
    has_gaps: bool = False
    direction: Direction | None = None  # the one way that the prediction may move as it rises

    @classmethod
    @abstractmethod
    def guess(cls, cells: Cells) -> Guess | None:
        """Claim a column, for this kind or another, or leave it to the next kind."""

    @classmethod
    @abstractmethod
    def fit(cls, cells: Cells, guess: Guess, *, keep: bool) -> Fitted:
        """Learn from the training cells. Unless told to `keep` it, set a useless column aside."""

    @cached_property
    @abstractmethod
    def variables(self) -> tuple[Variable, ...]:
        """The numbers that each cell gives."""

    @abstractmethod
    def read(self, table: Table, name: str, bad_cells: BadCells) -> Reading:
        """Read the table's column `name` as training read this one."""

    def read_plain(self, table: Table, name: str) -> NDArray[Any] | None:
        """Quickly give `read`'s values, in any type of number, if no cell needs a remark.

        So none is bad or unseen, or a gap where training had none. One variable is assumed.
        """
        return None

    def read_cell(self, cell: Any) -> float | tuple[float, ...]:
        """Quickly give what `read` would for one Python value, or `BAD` or `UNSURE`.

        A column of several variables gives a tuple of their values.
        """
        return UNSURE

    def read_few(self, cells: Sequence[Any], around: Sequence[str]) -> Sequence[float] | None:
        """Quickly settle what `read_cell` was `UNSURE` of, from all of a short column, if possible.

        The cells are of Python's own types, and `around` has the rows' text that may show their
        notation. Only a column of one variable is asked.
        """
        values = cast(list[float], [*map(self.read_cell, cells)])
        return None if UNSURE in values else values

    def is_valid(self) -> bool:
        """Say whether a loaded column could have come from training."""
        return True

    def accepting(self, table: Table) -> "Column":
        """Return a column that also accepts the cells of rows that training did not learn from."""
        return self

    @abstractmethod
    def cell(self, *values: float) -> Cell:
        """Return a JSON value that reads back as `values`, of which each variable has one."""

    def show(self, *values: float) -> str:
        """Return `values` in the user's terms, rounded for reading."""
        cell = self.cell(*values)
        return (cell or "blank") if cell is None or isinstance(cell, str) else show_number(cell)

    @property
    def gap_values(self) -> frozenset[float]:
        """The values that the `missing` markers spell."""
        return frozenset()

    @property
    def other_spellings(self) -> tuple[str, ...]:
        """Further usual ways to write the `categories`, for a reader that matches text exactly."""
        return ()

    @property
    def form_hints(self) -> dict[str, object]:
        """What a form must know to take a cell, beyond what the variables say."""
        return {}

    @cached_property
    def categories(self) -> tuple[str, ...] | None:
        """The values that a cell may have, if the column is one code."""
        first, *others = self.variables
        return first.levels if first.is_code and not others else None

    @cached_property
    def listed(self) -> tuple[str, ...]:
        """The categories that a report or the service may name."""
        return self.categories or ()

    @property
    def unseen(self) -> Literal["new category", "rare category"]:
        """What a cell is that is none of the categories."""
        return "new category"


def check_bad_cells(bad_cells: object) -> None:
    """Refuse a misspelt choice, even where no cell is bad."""
    if bad_cells not in ("stop", "missing"):
        raise OptionError(f"--bad-cells is 'stop' or 'missing', not {bad_cells!r}.")


def unreadable(kind: str, example: str, bad: int, cells: int, bad_cells: BadCells | None) -> str:
    """Say what is wrong with the first of a column's `bad` cells, and how to mend it.

    >>> unreadable("date", "2018-09-03", 1, 4, None)
    'is not a date (1 of 4 cells). Write it like 2018-09-03.'
    """
    choice = ", leave the cell blank if it is unknown, or pass --bad-cells missing"
    share = f" ({bad:,} of {cells:,} cells)" if cells > 1 else ""
    return f"is not a {kind}{share}. Write it like {example}{choice if bad_cells else ''}."


def stop_at_bad_cell(
    cells: Cells, reading: Reading, kind: str, example: str, bad_cells: BadCells | None
) -> None:
    """Stop at the first bad cell, unless they count as missing. None means there is no choice."""
    if bad_cells != "missing" and (bad := len(reading.bad_rows)):
        problem = unreadable(kind, example, bad, len(cells.table), bad_cells)
        raise cells.table.cell_error(cells.name, int(reading.bad_rows[0]), problem)


def few_are_bad(cells: Cells, reading: Reading) -> bool:
    """Tell prices with an odd `ask us` from codes such as 0, 1, 2 and `3+`."""
    bad = len(reading.bad_rows)
    if not bad:
        return True
    known = reading.values[~np.isnan(reading.values)]
    share = bad / (bad + len(known))
    if share <= 0.02 or (bad == 1 and len(known) >= 4):
        return True
    words = cells.series.gather(reading.bad_rows).n_unique()
    return len(np.unique(known)) > 10 and share <= (0.5 if words <= 3 else 0.15)


def without_markers(cells: Cells, reading: _Reading) -> _Reading:
    """Take the cells that are the user's markers off the list of bad ones."""
    if not (cells.missing and reading.bad_rows.size):
        return reading
    markers = set(map(canonical, cells.missing))
    bad = as_text(cells.series.gather(reading.bad_rows))
    marked = [spelling for spelling in bad.unique() if canonical(spelling) in markers]
    still_bad = ~bad.is_in(pl.Series(marked, dtype=pl.String).implode()).to_numpy()
    return replace(reading, bad_rows=reading.bad_rows[still_bad])


def is_gap_text(cell: str, missing: Sequence[str]) -> bool:
    """Say whether one cell is a usual word for "unknown", or one of the user's markers."""
    return cell.strip().lower() in GAP_WORDS or canonical(cell) in map(canonical, missing)


def known_values(cells: Cells, reading: Reading, kind: str) -> Floats:
    """Return the training values that are not gaps. Refuse a column of nothing but bad cells."""
    gaps = np.isnan(reading.values)
    known = reading.values[~gaps] if gaps.any() else reading.values
    if reading.bad_rows.size and not known.size:
        problem = f"is not a {kind}, nor is any other cell. Choose another --kind."
        raise cells.table.cell_error(cells.name, int(reading.bad_rows[0]), problem)
    return known


def constant_reason(*, is_empty: bool, varies: bool) -> str | None:
    """Say why there is nothing to learn from a column. One value with gaps still `varies`."""
    return "it is empty" if is_empty else None if varies else "the same value in every row"


def reading_notes(cells: Cells, reading: Reading, kind: str) -> tuple[str, ...]:
    """Tell what training guessed about a column, and which cells it took as missing."""
    notes = [reading.note] if reading.note else []
    if bad := len(reading.bad_rows):
        named = ", ".join(
            f"{quote(cells.series[row])} in data row {cells.table.row_name(row)}"
            for row in reading.bad_rows[:_CELLS_NAMED].tolist()
        )
        more = f" and {bad - _CELLS_NAMED:,} more" if bad > _CELLS_NAMED else ""
        notes.append(
            f"Column {cells.name!r}: took {count(bad, 'cell')} without a {kind} as missing: "
            f"{named}{more}."
        )
    return tuple(notes)
