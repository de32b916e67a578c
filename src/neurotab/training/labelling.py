"""Applying the options to a table: its target, the rows that count, and each column's kind."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.outliers import are_explained, find_codes, find_heavy_row, find_slips
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.base.privacy import without_folders
from neurotab.base.words import as_options, count
from neurotab.table import (
    Schema,
    Table,
    Target,
    Typed,
    UnusedColumn,
    infer_columns,
    infer_target,
    parse_weights,
)
from neurotab.training.constraints import constrain, flags_as_numbers
from neurotab.training.options import Options

_FEWEST_ROWS = 20

_ROWS_NAMED = 5
_LARGEST_TARGET = 1e150  # so that squared errors stay within float64


@dataclass(frozen=True)
class Labelled:
    """A table's rows, still as cells, with their targets and weights."""

    table: Table
    truth: Floats
    given_weights: Floats

    @cached_property
    def weights(self) -> Floats:
        """With mean 1 over just these rows, so that other rows' weights cannot reach them."""
        shares: Floats = self.given_weights / self.given_weights.max(initial=0.0)
        return shares / (float(shares.mean()) if len(shares) else 1.0)

    def take(self, rows: Ints | Bools) -> "Labelled":
        """The chosen rows."""
        return Labelled(self.table.take(rows), self.truth[rows], self.given_weights[rows])


def find_target(table: Table, options: Options) -> tuple[Target, Floats]:
    """The target, and its value in each row."""
    name = table.find(options.target)
    markers = [markers for other, markers in options.markers.items() if table.find(other) == name]
    missing = markers[0] if markers else ()
    target, truth = infer_target(
        table,
        name,
        task=options.task,
        positive=options.positive,
        missing=missing,
        as_given=options.as_estimator,
    )
    if (vast := np.flatnonzero(np.abs(truth) > _LARGEST_TARGET)).size:
        raise table.cell_error(
            name,
            int(vast[0]),
            f'is beyond {_LARGEST_TARGET:g}, the limit for a target. If it means "not measured", '
            "give it to --missing. Otherwise, use a larger unit.",
        )
    return target, truth


def claimed_columns(table: Table, target: Target, options: Options) -> list[UnusedColumn]:
    """The columns that an option claims, each with the reason why it is no input."""
    taken = {target.name: "target"}
    roles = {"weight": options.weight, "group": options.group, "time": options.time_column}
    for option, name in roles.items():
        if name is not None:
            found = table.find(name)
            if found in taken:
                raise OptionError(f"{found!r} cannot be both --{taken[found]} and --{option}.")
            taken[found] = option
    reasons = {"weight": "it weights the rows", "group": "it groups the rows"}
    return [
        UnusedColumn(name=name, reason=reasons[role])
        for name, role in taken.items()
        if role in reasons
    ]


def labelled_rows(table: Table, truth: Floats, weight: str | None, notes: list[str]) -> Labelled:
    """The rows that have a target and some weight."""
    name = without_folders(table.name)
    if blank := int(np.isnan(truth).sum()):
        notes.append(
            f"Left out {blank:,} of the {len(truth):,} rows of {name}, whose target is blank."
        )
        table, truth = table.take(~np.isnan(truth)), truth[~np.isnan(truth)]
    if weight is None or not len(truth):
        return Labelled(table, truth, np.ones(len(truth)))
    labelled = Labelled(table, truth, parse_weights(table, weight))
    if weightless := int((labelled.given_weights == 0).sum()):
        notes.append(f"Left out {weightless:,} of the rows of {name}, whose weight is 0.")
        labelled = labelled.take(labelled.given_weights > 0)
    return labelled


def check_enough(labelled: Labelled, target: Target, options: Options) -> None:
    """Refuse rows that are too few, or all alike."""
    rows, fewest = len(labelled.truth), 2 if options.as_estimator else _FEWEST_ROWS
    if rows < fewest:
        raise TableError(
            f"{labelled.table.name} has only {rows} rows with a value for {target.name!r}. "
            f"Training needs at least {fewest}, and does better with hundreds."
        )
    if not options.as_estimator and labelled.truth.min() == labelled.truth.max():
        raise TableError(
            f"{labelled.table.name}, column {target.name!r} has only one class or value among the "
            "rows that count, so there is nothing to learn."
        )


def type_columns(
    table: Table,
    target: Target,
    options: Options,
    unused: Iterable[UnusedColumn],
    codes: Mapping[str, str] = MappingProxyType({}),
) -> Typed:
    """Give each column a kind. Some are already `unused`, or hold `codes`, for a reason."""
    decided = {column.name: column for column in unused}
    typed = infer_columns(
        table,
        exclude=[target.name],
        ignore=[*options.ignored, *decided],
        kinds={
            **dict.fromkeys(codes, "category"),
            **flags_as_numbers(table, options),
            **(options.kind or {}),
        },
        missing=options.markers,
        keep_all=options.as_estimator,
    )
    columns = (decided.get(column.name, column) for column in typed.schema.columns)
    schema = Schema(
        tuple(
            replace(c, reason=codes[c.name]) if c.name in codes and c.name not in decided else c
            for c in columns
        )
    )
    schema = constrain(schema, table, options)
    return replace(typed, schema=schema)


def chosen_columns(table: Table, options: Options) -> set[str]:
    """The columns whose kind or direction the user gave, which no check may overrule."""
    return set(map(table.find, [*(options.kind or ()), *dict(options.directions)]))


def without_wild_targets(
    labelled: Labelled, target: Target, type_inputs: Callable[[Table], Typed]
) -> tuple[Labelled, Target, tuple[Finding, ...]]:
    """Leave out the rows whose target is a code for "unknown" or a slip, and name them."""
    name, findings = target.name, []
    undo = f"If they are real, train again with {as_options('kind', [f'{name}=number'])}."
    if codes := find_codes(labelled.truth):
        is_coded, markers = np.isin(labelled.truth, codes), [f"{code:.15g}" for code in codes]
        message = (
            f"{name!r} is {' or '.join(markers)} in {count(int(is_coded.sum()), 'row')}, far from "
            f'every other value. That was taken to mean "unknown", so they were left out. {undo}'
        )
        findings.append(Finding(kind="wild_target", columns=(name,), message=message))
        labelled, target = (
            labelled.take(~is_coded),
            replace(target, missing=(*target.missing, *markers)),
        )
    slips = find_slips(labelled.truth)
    if slips.size and not are_explained(slips, type_inputs(labelled.table).values):
        numbers = [labelled.table.row_name(row) for row in slips[:_ROWS_NAMED].tolist()]
        where = f"data row{'s' * (len(slips) > 1)} {', '.join(numbers)}"
        where += ", ..." * (len(slips) > _ROWS_NAMED)
        message = (
            f"Left out {count(len(slips), 'row')} ({where}) whose {name!r} lies far beyond all the "
            f"others, as if a decimal point had slipped. Correct such values. {undo}"
        )
        findings.append(Finding(kind="wild_target", columns=(name,), message=message))
        labelled = labelled.take(np.delete(np.arange(len(labelled.truth)), slips))
    return labelled, target, tuple(findings)


def check_weights(labelled: Labelled, name: str) -> None:
    """Refuse weights under which a handful of rows would decide the model and its scores."""
    if heavy := find_heavy_row(labelled.weights):
        raise labelled.table.cell_error(
            labelled.table.find(name),
            heavy.row,
            f"is {heavy.share:.1%} of all the weight. The weights leave too few rows to learn "
            f"from: about as many as {heavy.effective_rows:.0f} of equal weight. Correct the "
            "largest, cap them, or leave out --weight.",
        )


def check_columns(table: Table, schema: Schema) -> None:
    """Refuse a table of which no column is used."""
    if not schema.used:
        why = "".join(f" {column.name!r}: {column.reason}." for column in schema.unused[:5])
        raise TableError(
            f"{table.name} has no column to learn from, besides the target.{why} "
            "Add columns, or use one anyway with --kind COLUMN=number, category or text."
        )
