"""The form's fields: what each offers, and what is said beside it of the text that it holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from neurotab.analysis.drift import Distribution
from neurotab.analysis.extrapolation import Extent
from neurotab.base.arrays import Bools, Floats
from neurotab.base.limits import MAX_TEXT_CHARACTERS
from neurotab.model.codes import find_codes
from neurotab.model.trained import TrainedModel
from neurotab.serve.description import Json
from neurotab.serve.whatif.controls import beside_a_field
from neurotab.table import UNSEEN, CellError, Column, Records, Schema, Surprise
from neurotab.table.kinds.number import NumberColumn
from neurotab.table.kinds.text import TextColumn

# A wrong field stops the answer, an unfamiliar one puts it in doubt, and a note does neither.
Level = Literal["wrong", "unfamiliar", "note"]

_MOST_STOPS = 120
_LONGEST_LIST = 100
_CODES_TRIED = 5000  # on each side of the median
_REMARKS: dict[Surprise, tuple[Level, str]] = {
    "new category": ("unfamiliar", "Training never had this category."),
    "rare category": ("unfamiliar", "This category is new, or was too rare in training to keep."),
    "bad cell": ("unfamiliar", "This cannot be read, and is taken as blank, as in training."),
    "unknown text": ("unfamiliar", "The model knows none of these words."),
    "long text": ("note", f"Only the first {MAX_TEXT_CHARACTERS:,} characters are read."),
    "new gap": ("note", "Training had no blanks here."),
}


@dataclass(frozen=True)
class Entry:
    """One field's text, as it was read."""

    text: str
    values: Floats  # (variable,), or none if it is wrong
    level: Level = "note"
    message: str = ""
    position: float | None = None  # among the slider's stops, or between two

    def describe(self) -> Json:
        """What the page shows beside the field."""
        return {"level": self.level, "message": self.message, "position": self.position}


@dataclass(frozen=True)
class Field:
    """One of the model's columns. `about` is its entry in `GET /model`."""

    column: Column
    about: Json
    extent: Extent | None
    summary: Distribution | None  # if the column is one variable
    knows_codes: Callable[[Floats], Bools] | None = None  # if its numbers are codes

    def describe(self) -> Json:
        """What the page needs to build the field. Every value is a text that reads back as it."""
        column, choices = self.column, self.about.get("categories", [])
        is_covered = 0 < len(choices) <= _LONGEST_LIST and self._typical in ("", *choices)
        control = "list" if is_covered else "line"
        if isinstance(column, NumberColumn) and column.is_flag:
            control, choices = "switch", ["0", "1", *[""] * (column.has_gaps or not self._typical)]
        elif isinstance(column, TextColumn):
            control = "box"
        return {
            "name": column.name,
            "unit": self.about.get("unit"),
            "control": control,
            "is_digits": self._is_digits,
            "typical": self._typical,
            "choices": choices,
            "stops": [self.write([stop]) for stop in self._stops] if control == "line" else [],
        }

    def write(self, values: Sequence[float]) -> str:
        """Spell a cell so that it can be read in only one way."""
        column, value = self.column, values[0]
        if math.isnan(value):
            return ""
        if not isinstance(column, NumberColumn):
            return str(column.cell(*values) or "")
        if column.style.clock:
            return column.show(value)
        scaled = 100 * value if column.is_percent else value
        digits = np.format_float_positional(scaled + 0.0, 15, fractional=False, trim="-")
        whole, _, decimals = digits.partition(".")
        is_ambiguous = len(decimals) == 3 and int(whole) != 0  # 1.125 may be over a thousand
        return digits + "0" * is_ambiguous + "%" * column.is_percent

    def refill(self, cell: object, values: Sequence[float]) -> str:
        """The text that gives a file's `cell`, which was read as `values`, outside its file."""
        is_new = self.column.categories is not None and values[0] < 0
        if is_new or isinstance(self.column, TextColumn):
            return "" if cell is None else str(cell)
        return self.write(values)

    def read(self, text: str) -> Entry:
        """Read a text as a file's cell. It is read alone, so that no other field bears on it."""
        try:
            parsed = self._schema.read(Records([{self.column.name: text or None}]))
        except CellError as error:
            return Entry(text, np.zeros(0), "wrong", beside_a_field(error))
        values, surprises = parsed.values[0], [surprise for surprise, _ in parsed.counts]
        position = self._position(values[0])
        if text == self._typical:  # which may be a blank, or no category in particular
            return Entry(text, values, position=position)
        level, remark = self._remark(values, surprises)
        reading = self._reading(text, values.tolist()) if surprises in ([], ["new gap"]) else ""
        return Entry(text, values, level, f"{reading} {remark}".strip(), position)

    def _position(self, value: float) -> float | None:
        """Past an end it is half a step out, so that a step back lands on the last stop."""
        if not (stops := len(self._stops)) or math.isnan(value):
            return None
        return round(float(np.interp(value, self._stops, range(stops), -0.5, stops - 0.5)), 3)

    def _reading(self, text: str, values: Sequence[float]) -> str:
        """Say what the text was taken for, unless that is plain."""
        if isinstance(self.column, TextColumn) or text.strip() == self.write(values):
            return ""
        shown = self.column.show(*values)
        return "" if text.strip() == shown else f"Read as {shown}."

    def _remark(self, values: Floats, surprises: Sequence[Surprise]) -> tuple[Level, str]:
        if surprises:
            return _REMARKS[surprises[0]]
        variable, summary, value = self.column.variables[0], self.summary, values[0]
        if self.knows_codes and not math.isnan(value) and not self.knows_codes(values)[0]:
            return "unfamiliar", "This code is new, or was too rare in training to keep."
        if self.extent:
            if self.extent.is_outside(values)[0]:
                return "unfamiliar", f"Outside the training range of {self.extent.show(variable)}."
        elif summary and (value < self._floor(summary) or value > summary.highest):
            return "unfamiliar", "Far outside the training range."
        if summary and variable.is_amount and summary.is_whole and value % 1 > 0:
            return "unfamiliar", "Training had only whole numbers."
        return "note", ""

    def _floor(self, summary: Distribution) -> float:
        """Dates and a log's totals have no extent, as they move on. No total falls below 0."""
        is_total = self.about.get("low", -1) >= 0
        return max(summary.lowest, 0) if is_total else summary.lowest

    @property
    def _is_digits(self) -> bool:
        """Whether a phone's pad of digits will do. It has no minus, colon or per cent sign."""
        column = self.column
        is_plain = isinstance(column, NumberColumn) and not (
            column.is_percent or column.style.clock
        )
        return is_plain and self.extent is not None and self.extent.low >= 0

    @cached_property
    def _schema(self) -> Schema:
        return Schema((self.column,))

    @cached_property
    def _typical(self) -> str:
        cell, summary = self.about["typical"], self.summary
        if cell is None and summary and self.column.categories is not None:
            # No category is usual. Most rows are blank, or else each has a rare one.
            return "" if 2 * summary.counts[-1] > sum(summary.counts) else self.write([UNSEEN])
        if self.knows_codes and cell is not None:  # A rounded median need not be anybody's code.
            near = round(cell) + np.arange(-_CODES_TRIED, _CODES_TRIED, dtype=float)
            cell = min(
                near[self.knows_codes(near)].tolist(), key=lambda c: abs(c - cell), default=""
            )
        return self.write([cell]) if isinstance(cell, int | float) else cell or ""

    @cached_property
    def _stops(self) -> Floats:
        """Round numbers over the usual range."""
        low, high = self.about.get("low", 0), self.about.get("high", 0)
        if self.extent:
            low, high = max(low, self.extent.low), min(high, self.extent.high)
        if self.knows_codes or not 0 < (least := (high - low) / _MOST_STOPS) < math.inf:
            return np.zeros(0)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= least)
        step = max(step, 1) if self.about["is_whole"] else step
        counts = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        stops = dict.fromkeys(float(f"{count * step:.14g}") for count in counts)
        return np.array([stop for stop in stops if stop not in self.column.gap_values])


def make_fields(trained: TrainedModel, columns: Sequence[Json]) -> list[Field]:
    """A field for each used column, in the schema's order."""
    schema, fields = trained.schema, []
    extents = {extent.variable: extent for extent in trained.extents.each}
    codes = {variable: code.are_known for variable, code in find_codes(trained).items()}
    for column, own, about in zip(schema.used, schema.slices, columns, strict=True):
        is_plain = len(column.variables) == 1
        summary = trained.distributions[own.start] if is_plain and trained.distributions else None
        extent = extents.get(own.start) if is_plain else None
        is_code = isinstance(column, NumberColumn)
        fields.append(
            Field(column, about, extent, summary, codes.get(own.start) if is_code else None)
        )
    return fields


def ranked(trained: TrainedModel) -> list[int]:
    """The fields' places, with the columns that drive the predictions first."""
    importances = trained.drivers.importances if trained.drivers else ()
    ranks = {each.column: rank for rank, each in enumerate(importances)}
    names = trained.schema.names
    return sorted(range(len(names)), key=lambda place: ranks.get(names[place], len(ranks)))
