"""Whether rows that share a label follow one another, so that the latest replaces the others.

A customer's monthly rows do. The houses of a town and the lines of an order do not, and a row is
left out of a list only on proof. The proof is in the rows of some subjects: they come at even steps
of time, one at each, or their inputs stay the same as those of a town's houses would not.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurotab.analysis.checks.copies import row_hashes
from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.model.periods import are_periods, read_periods
from neurotab.model.trained import TrainedModel
from neurotab.model.whose import Tag, trained_time
from neurotab.table import BadCells, Column, Table, UnusedColumn
from neurotab.table.infer import guess_kind
from neurotab.table.kinds.column import Cells
from neurotab.table.kinds.date import DateColumn
from neurotab.table.kinds.number import NumberColumn
from neurotab.table.names import named_as_id
from neurotab.table.table import is_nested
from neurotab.table.written.dates import Order

_NEARLY_ALL = 0.9
_MOST_FIXED = 0.6  # of the inputs, which makes a subject's rows near copies
_NO_ACCIDENT = 14.0  # one chance in a million, as a logarithm
_FEWEST_STEPS, _FEWEST_COUNTED = 3, 6
_SOME_ROWS = 12
_UNEVEN = 0.15  # of a step, as months differ in length


@dataclass(frozen=True)
class Time:
    """A column that may put a subject's rows in order."""

    name: str  # in the scored table
    column: Column | None  # which reads it, unless it has periods such as 2024-Q1
    is_trained: bool = False  # it is the model's own time

    @property
    def is_day(self) -> bool:
        """Whether it surely tells the time, as plain numbers need not."""
        return not isinstance(self.column, NumberColumn)

    def read(self, rows: Table, bad_cells: BadCells) -> Floats:
        """(row,) rising with time, and NaN where it is blank."""
        if self.column is None:
            return read_periods(rows, self.name, bad_cells)
        return self.column.read(rows, self.name, bad_cells).values


class Repeats:
    """All the rows of some subjects, in the table's order. `subjects` is equal within each."""

    def __init__(self, trained: TrainedModel, tag: Tag, rows: Table, subjects: Floats) -> None:
        self._trained, self.tag, self.rows, self._subjects = trained, tag, rows, subjects
        self._values = trained.schema.read(rows, "missing").values
        self._hashes = row_hashes(self._values)

    def follow_each_other(self) -> bool:
        """Say whether there is proof."""
        if self._are_crowded:
            return False
        tag, (fixed, share) = self.tag, self._fixed
        is_known = tag.is_group or (tag.is_identifier and not tag.counts_rows)
        has_steps = any(self._has_steps(time, times) for time, times in self._clocks)
        if has_steps and (is_known or fixed > 0):
            return True
        sizes = np.unique(self._subjects, return_counts=True)[1]
        # In training each had one row, or here each has as many, as towns never do.
        is_unit = tag.is_identifier and not tag.is_group
        are_even = len(sizes) >= _SOME_ROWS and np.mean(sizes == np.median(sizes)) >= _MOST_FIXED
        if fixed and np.median(sizes) > 1 and (is_unit or (is_known and are_even)):
            return True
        # Most of what is known of a house may be its town's, but towns differ greatly in size.
        return share >= _MOST_FIXED and sizes.max() <= max(_SOME_ROWS, 2 * np.median(sizes))

    @property
    def fixed_inputs(self) -> int:
        """How many stay the same within a subject. A customer has more than their town."""
        return self._fixed[0]

    @cached_property
    def time(self) -> Time | None:
        """The column that says which row is the latest, if any does."""

        def merit(pair: tuple[Time, Floats]) -> tuple[bool, bool, bool, int]:
            time, times = pair
            return time.is_trained, self._has_steps(*pair), time.is_day, -len(np.unique(times))

        # A date that some rows share is still better than the order of the file.
        rough = [pair for pair in self._dated if self._varies(pair[1])]
        return max(pairs, key=merit)[0] if (pairs := self._clocks or rough) else None

    def _pairs(self, times: Floats | None = None) -> tuple[Ints, Ints]:
        """Each row and the next of its subject, by time or else by place."""
        order = np.lexsort((self._subjects,) if times is None else (times, self._subjects))
        same = np.diff(self._subjects[order]) == 0
        return order[:-1][same], order[1:][same]

    def _steps(self, times: Floats) -> Floats:
        """The time from each row to the next. A row that is merely listed twice takes no step."""
        first, second = self._pairs(times)
        steps: Floats = times[second] - times[first]
        is_copy = (steps == 0) & (self._hashes[first] == self._hashes[second])
        return steps.compress(~is_copy & ~np.isnan(steps))

    def _varies(self, times: Floats) -> bool:
        return bool(self._steps(times).any())

    def _separates(self, times: Floats) -> bool:
        steps = self._steps(times)
        return bool(np.count_nonzero(steps) > _NEARLY_ALL * len(steps))

    def _has_steps(self, time: Time, times: Floats) -> bool:
        """Say whether most steps are as long as each other."""
        steps, is_day = self._steps(times), time.is_day
        usual = np.median(steps)
        even = int(np.count_nonzero(np.abs(steps - usual) <= _UNEVEN * usual * is_day))
        # Row numbers also rise by ones, but each has only one subject.
        is_shared = is_day or 2 * len(np.unique(times)) <= len(times)
        return is_shared and even >= max(
            len(steps) / 2, _FEWEST_STEPS if is_day else _FEWEST_COUNTED
        )

    def _counts_periods(self, time: Time, times: Floats) -> bool:
        """Say whether plain numbers count up with time, as `month` does and `months left` not."""
        if (times % 1 > 0).any() or not self._has_steps(time, times):
            return False
        first, second = self._pairs()
        if np.mean(times[second] < times[first]) < _NEARLY_ALL:
            return True
        # The file may have its newest rows first, if those are of one period.
        starts = times[np.setdiff1d(first, second)]
        return bool(np.mean(starts == starts.max()) > 0.5)

    @cached_property
    def _readings(self) -> list[tuple[Time, Floats]]:
        return [
            (time, _unpacked(time.read(self.rows, "missing")))
            for time in _possible_times(self._trained, self.rows, self.tag.name)
        ]

    @cached_property
    def _dated(self) -> list[tuple[Time, Floats]]:
        pairs = self._readings
        return [p for p in pairs if p[0].is_trained or p[0].is_day]

    @cached_property
    def _clocks(self) -> list[tuple[Time, Floats]]:
        """The times that give each row of a subject a moment of its own."""
        dated = {time.name for time, _ in self._dated}
        return [
            (time, times)
            for time, times in self._readings
            if self._separates(times) and (time.name in dated or self._counts_periods(time, times))
        ]

    @property
    def _are_crowded(self) -> bool:
        """Whether a subject has several rows at once, as a shop has one for each product."""
        if any(self._separates(times) for _, times in self._dated):
            return False
        # A date that is fixed within each subject, and differs between them, is an attribute.
        return any(
            len(self._steps(times)) and (self._varies(times) or not np.ptp(times))
            for time, times in self._dated
            if time.is_trained
        )

    @cached_property
    def _fixed(self) -> tuple[int, float]:
        """How many inputs stay the same within a subject, beyond chance, and their share."""
        first, second = self._pairs()
        schema, surprises, varying = self._trained.schema, [], 0
        for column, own in zip(schema.used, schema.slices, strict=True):
            cells = row_hashes(self._values[:, own])
            chance = np.square(np.unique(cells, return_counts=True)[1] / len(cells)).sum()
            if chance < _NEARLY_ALL and column is not self.tag.trained_as:
                varying += 1
                if np.mean(cells[first] == cells[second]) >= max(_NEARLY_ALL, (1 + chance) / 2):
                    surprises.append(-math.log(chance))
        if sum(surprises) * len(first) < _NO_ACCIDENT:
            return 0, 0.0
        return len(surprises), len(surprises) / varying


def _unpacked(times: Floats) -> Floats:
    """Numbers such as 202312 and 202401 as a count of months, so that their steps are even."""
    years, months = np.divmod(times, 100)
    are_months = (years >= 1900) & (years <= 2100) & (months >= 1) & (months <= 12)
    return 12 * years + months if (are_months | np.isnan(times)).all() else times


def chosen_time(trained: TrainedModel, rows: Table, name: str) -> Time | None:
    """Read `--time`. Where it is all blank, it settles nothing."""
    if not rows.column(name := rows.find(name)).count():
        return None
    if (time := _as_time(trained, rows, name)) is None:
        raise OptionError(f"--time takes a column of dates or numbers, and {name!r} is neither.")
    return time


def _possible_times(trained: TrainedModel, rows: Table, subject: str) -> Iterator[Time]:
    """Every column of dates or numbers that is no label and no outcome."""
    own = trained_time(trained, rows)
    labels = [c.name for c in trained.schema.unused if c.is_identifier]
    skipped = {subject, *(n for name in [trained.target.name, *labels] for n in rows.matches(name))}
    for name in rows.cells.columns:
        if name in own or not (name in skipped or named_as_id(name)):
            with suppress(TableError):  # A column that nobody needs may hold anything.
                if time := _as_time(trained, rows, name):
                    yield replace(time, is_trained=name in own)


def _as_time(trained: TrainedModel, rows: Table, name: str) -> Time | None:
    if not is_nested(cells := rows.column(name)) and are_periods(cells):
        return Time(name, None)
    column = _reader(trained, rows, name)
    return Time(name, column) if column else None


def _reader(trained: TrainedModel, rows: Table, name: str) -> Column | None:
    """What reads a column as dates or numbers, as training did if it used that column."""
    column: Column | UnusedColumn | None
    column = next((c for c in trained.schema.used if name in rows.matches(c.name)), None)
    if not isinstance(column, DateColumn | NumberColumn):
        cells = Cells(rows, name)
        if is_nested(cells.series) or not cells.series.count():
            return None
        try:
            guess = guess_kind(cells)
        except TableError:
            if column := _in_either_order(rows, name):
                return column
            raise
        if guess.kind not in (DateColumn, NumberColumn):
            return None
        column = guess.kind.fit(cells, guess, keep=True).column
    return column if isinstance(column, Column) else None


def _in_either_order(rows: Table, name: str) -> DateColumn | None:
    """01/02/2024 is before 01/03/2024, whether the day or the month comes first."""
    orders: tuple[Order, Order] = ("day", "month")
    columns = [DateColumn(name=name, order=order) for order in orders]
    ranks = [np.argsort(c.read(rows, name, "missing").values, stable=True) for c in columns]
    return columns[0] if np.array_equal(ranks[0], ranks[1]) else None
