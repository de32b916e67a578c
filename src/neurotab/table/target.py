"""The target column: which task it sets, and its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError, TableError, suggest
from neurotab.base.limits import MAX_CLASSES
from neurotab.base.words import quote
from neurotab.table.infer import as_markers, guess_kind
from neurotab.table.kinds.category import CategoryColumn, Levels, learn_codes
from neurotab.table.kinds.column import Cells
from neurotab.table.kinds.date import DateColumn, DateReading
from neurotab.table.kinds.number import (
    NumberColumn,
    NumberReading,
    Style,
    read_numbers,
    stop_at_bad_number,
)
from neurotab.table.names import named_as_id
from neurotab.table.spelling import TRUTH, canonical, is_gap_word
from neurotab.table.table import Table, as_text, is_nested

Task = Literal["binary", "multiclass", "regression"]
Label = bool | int | float | str
_Stored = Literal["text", "bool", "float"]

_FEW_VALUES = 10
_ROWS_TO_JUDGE = 20


@dataclass(frozen=True, kw_only=True)
class Target:
    """The column to predict, and the task that it sets."""

    name: str
    task: Task
    classes: tuple[str, ...] = ()
    positive: str | None = None
    reason: str = ""
    stored_as: _Stored = "text"
    missing: tuple[str, ...] = ()
    style: Style = field(default_factory=Style)
    unnamed: int | None = None  # a class that one subject alone had, whose label is not stored

    @property
    def positive_index(self) -> int | None:
        """The place of the positive class in `classes`, if there is one."""
        return None if self.positive is None else self.classes.index(self.positive)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """The classes as Python values, of the type that the training table had."""
        if self.stored_as == "bool":
            return tuple(name == "True" for name in self.classes)
        if self.stored_as == "float":
            return tuple(float(name) for name in self.classes)
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in self.classes):
            return tuple(int(name) for name in self.classes)
        return self.classes

    def is_valid(self) -> bool:
        """Say whether a loaded target's classes suit its task."""
        return (
            len(set(self.classes)) == len(self.classes)
            and bool(self.classes) == (self.task != "regression")
            and self.unnamed in (None, *range(len(self.classes)))
            and (self.positive_index is not None) == (self.task == "binary")
        )


def infer_target(
    table: Table,
    name: str,
    *,
    task: Task | None = None,
    positive: str | float | None = None,
    missing: Sequence[str | float] = (),
    as_given: bool = False,
) -> tuple[Target, Floats]:
    """Return the target, and each row's class index or value (NaN where it is blank).

    `as_given` accepts what is most likely a slip: one number throughout, or a class for each row.
    """
    if task is not None and task not in get_args(Task):
        raise OptionError(f"--task {task}: no such task. {suggest(task, get_args(Task))}")
    name = table.find(name)
    where = f"{table.name}, column {name!r}"
    if not len(table):
        raise TableError(f"{table.name} has no data rows, so there is nothing to learn from.")
    if is_nested(table.column(name)):
        raise TableError(f"{where} holds lists or records. A target is one label or number a row.")
    markers = as_markers(missing)
    cells = Cells(table, name, markers)
    guess = guess_kind(cells)
    if isinstance(guess.reading, DateReading) and guess.reading.were_numbers:
        guess = NumberColumn.guess(cells) or guess  # being the target speaks for an amount
    if guess.note and task in (None, "regression"):
        raise TableError(f"{table.name}: {guess.note}")
    reading = guess.reading if isinstance(guess.reading, NumberReading) else None
    reason = "as you asked"
    if guess.kind is DateColumn and task is None:
        raise TableError(f"{where} holds dates. Predict a number of days, or a label, instead.")
    if reading is not None:
        known = reading.values[~np.isnan(reading.values)]
        if not as_given and not (known.size and known.min() < known.max()):
            raise _nothing_to_learn(where, f"{known[0]:g}" if known.size else None)
        if task is None:
            guessed, reason = _task_for_numbers(where, name, known)
            if reading.clock and len(np.unique(known)) <= _FEW_VALUES:
                guessed, reason = "multiclass", ""
            task = guessed if guessed == "regression" else None
        if task != "regression":
            # Among numbers, `NA` is a gap and not a class.
            gaps = as_text(table.column(name).filter(np.isnan(reading.values))).drop_nulls()
            words = gaps.unique().sort()
            markers += tuple(words.filter(is_gap_word(words)))
    elif task is None:
        reason = ""

    if task == "regression":
        if positive is not None:
            raise OptionError(f"--positive names a class, but {name!r} is predicted as a number.")
        reading = reading or read_numbers(cells, insist=True)
        stop_at_bad_number(cells, reading, None)
        style = reading.style(table)
        reason += f", in {style.unit}" if style.unit else ""
        target = Target(name=name, task=task, reason=reason, missing=markers, style=style)
        return target, reading.values.copy()

    if not as_given:
        _check_labels_repeat(table.column(name), where, task)
    target = _classes(table, where, Target(name=name, task="multiclass", missing=markers), task)
    codes = parse_target(table, target)
    target = replace(target, reason=reason or f"it has {len(target.classes):,} different labels")
    return replace(target, positive=_positive(target, codes, positive)), codes


def _task_for_numbers(where: str, name: str, known: Floats) -> tuple[Task, str]:
    distinct = np.unique(known)
    whole = bool((distinct == np.floor(distinct)).all())
    if whole and len(distinct) == len(known) >= _ROWS_TO_JUDGE:
        # Measurements packed as closely as a count would repeat by chance.
        is_count = (
            np.ptp(known) < min(2 * len(known), len(known) ** 2 / 40) or (np.diff(known) == 1).all()
        )
        if is_count or named_as_id(name):
            raise _identifier(where, " If it is a quantity, pass --task regression.")
    if len(distinct) == 2:
        return "binary", "it has 2 different values"
    if whole and len(distinct) <= _FEW_VALUES and len(known) >= 2 * len(distinct):
        return "multiclass", (
            f"whole numbers with only {len(distinct)} different values; "
            "--task regression treats them as amounts"
        )
    return "regression", f"it has {len(distinct):,} different values"


def _nothing_to_learn(where: str, only: str | None) -> TableError:
    if only is None:
        return TableError(f"{where} is blank in every row, so there is nothing to learn.")
    return TableError(
        f"{where} has only one class or value, {quote(only)}, so there is nothing to learn. "
        "Add rows with another outcome, or choose another --target."
    )


def _identifier(where: str, hint: str = "") -> TableError:
    return TableError(
        f"{where} looks like an identifier: nearly every row has its own value. "
        f"Choose the column that holds the outcome as --target.{hint}"
    )


def _check_labels_repeat(cells: pl.Series, where: str, task: Task | None) -> None:
    if cells.count() >= _ROWS_TO_JUDGE and cells.n_unique() > 0.9 * cells.count():
        raise _identifier(where, " If it is a quantity, pass --task regression." if task else "")


def _classes(table: Table, where: str, target: Target, task: Task | None) -> Target:
    cells = table.column(target.name)
    distinct = cells.n_unique()
    # Spellings can outnumber classes, but not by this much.
    is_hopeless = distinct > 10 * MAX_CLASSES
    classes = () if is_hopeless else learn_codes(cells, target.missing)[0]
    if is_hopeless or len(classes) > MAX_CLASSES:
        raise TableError(
            f"{where} has {len(classes) or distinct:,} classes, and the limit is {MAX_CLASSES:,}. "
            "Group the rare ones, or pass --task regression if they are amounts."
        )
    if len(classes) < 2:
        raise _nothing_to_learn(where, classes[0] if classes else None)
    if task == "binary" and len(classes) > 2:
        shown = ", ".join(map(quote, classes[:5])) + (", ..." if len(classes) > 5 else "")
        raise TableError(
            f"{where} has {len(classes):,} classes ({shown}), but --task binary needs two. "
            "Correct the labels, or pass --task multiclass."
        )
    task, dtype = task or ("binary" if len(classes) == 2 else "multiclass"), cells.dtype
    stored_as: _Stored = "bool" if dtype == pl.Boolean else "float" if dtype.is_float() else "text"
    return replace(target, task=task, classes=classes, stored_as=stored_as)


def _positive(target: Target, codes: Floats, chosen: str | float | None) -> str | None:
    if target.task != "binary":
        if chosen is not None:
            raise OptionError(
                f"--positive is for two classes, but {target.name!r} is predicted as one of "
                f"{len(target.classes):,}."
            )
        return None
    if chosen is not None:
        code = Levels(target.classes).code(str(chosen))
        if not code >= 0:
            hint = suggest(str(chosen), target.classes)
            raise OptionError(f"--positive: {target.name!r} has no class {chosen!r}. {hint}")
        return target.classes[int(code)]
    truths = [TRUTH.get(canonical(name)) for name in target.classes]
    if set(truths) == {0, 1}:
        return target.classes[truths.index(1)]
    return target.classes[int((codes == 1).sum() <= (codes == 0).sum())]


def parse_target(table: Table, target: Target) -> Floats:
    """Return each row's class index or value, with NaN where it is blank."""
    name = table.find(target.name)
    if target.task == "regression":
        numbers = Cells(table, name, target.missing)
        stop_at_bad_number(numbers, reading := read_numbers(numbers, target.style), None)
        return reading.values.copy()
    cells = table.column(name)
    column = CategoryColumn(name=name, levels=target.classes, missing=target.missing)
    codes = column.read(table, name, "stop").values
    unknown = np.flatnonzero(codes < 0)
    if unknown.size and all(canonical(label).lstrip("-").isdigit() for label in target.classes):
        codes[unknown[is_gap_word(as_text(cells.gather(unknown))).to_numpy()]] = np.nan
        unknown = np.flatnonzero(codes < 0)
    if target.unnamed is not None and unknown.size <= max(1, len(codes) // 2):
        codes[unknown] = target.unnamed
    elif unknown.size:
        row = int(unknown[0])
        raise table.cell_error(
            name,
            row,
            f"is a label that training never had ({len(unknown):,} of {len(codes):,} rows). "
            + suggest(str(cells[row]), target.classes),
        )
    return codes
