"""The target column: which task it sets, and its values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError, TableError, suggest
from neurotab.base.limits import MAX_CLASSES
from neurotab.table import identifiers
from neurotab.table.categories import learn_codes, read_codes
from neurotab.table.cells import as_text, is_nested, read_numbers
from neurotab.table.columns import Column, Target, Task
from neurotab.table.guessing import guess_reading
from neurotab.table.inference import as_markers, full_style
from neurotab.table.numbers import is_gap_word
from neurotab.table.parsing import check_cells
from neurotab.table.spelling import TRUTH, Levels, fold
from neurotab.table.table import Table, quote

_FEW_VALUES = 10
_ROWS_TO_JUDGE = 20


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
    kind, reading, _ = guess_reading(table, name, markers)
    reason = "as you asked"
    if kind == "date" and task is None:
        raise TableError(f"{where} holds dates. Predict a number of days, or a label, instead.")
    if reading is not None and kind == "number":
        known = reading.values[~np.isnan(reading.values)]
        if not as_given and not (known.size and known.min() < known.max()):
            raise _nothing_to_learn(where, f"{known[0]:g}" if known.size else None)
        if task is None:
            guessed, reason = _task_for_numbers(where, name, known)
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
        reading = (
            reading if reading and kind == "number" else read_numbers(table, name, missing=markers)
        )
        check_cells(table, name, reading, None, expected="number")
        style = full_style(table, reading.style)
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
        is_count = identifiers.numbering_reason(name, known) and np.ptp(known) < 2 * len(known)
        if is_count or identifiers.named_as_id(name):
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
    return replace(
        target,
        task=task or ("binary" if len(classes) == 2 else "multiclass"),
        classes=classes,
        stored_as="bool"
        if cells.dtype == pl.Boolean
        else "float"
        if cells.dtype.is_float()
        else "text",
    )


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
    truths = [TRUTH.get(fold(name)) for name in target.classes]
    if set(truths) == {0, 1}:
        return target.classes[truths.index(1)]
    return target.classes[int((codes == 1).sum() <= (codes == 0).sum())]


def parse_target(table: Table, target: Target) -> Floats:
    """Return each row's class index or value, with NaN where it is blank."""
    name = table.find(target.name)
    if target.task == "regression":
        reading = read_numbers(table, name, missing=target.missing, trained=target.style)
        check_cells(table, name, reading, None, expected="number")
        return reading.values.copy()
    cells = table.column(name)
    column = Column(name=name, kind="category", levels=target.classes, missing=target.missing)
    codes = read_codes(cells, column)
    unknown = np.flatnonzero(codes < 0)
    if unknown.size and all(fold(label).lstrip("-").isdigit() for label in target.classes):
        codes[unknown[is_gap_word(as_text(cells.gather(unknown))).to_numpy()]] = np.nan
        unknown = np.flatnonzero(codes < 0)
    if unknown.size:
        row = int(unknown[0])
        raise table.cell_error(
            name,
            row,
            f"is a label that training never had ({len(unknown):,} of {len(codes):,} rows). "
            + suggest(str(cells[row]), target.classes),
        )
    return codes
