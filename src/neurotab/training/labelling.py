"""Applying the options to a table: its target, the rows that count, and each column's kind."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.base.privacy import without_folders
from neurotab.table import (
    Schema,
    Table,
    Target,
    Typed,
    infer_columns,
    infer_target,
    parse_weights,
)
from neurotab.training.options import Options

_FEWEST_ROWS = 20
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


def claimed_columns(table: Table, target: Target, options: Options) -> dict[str, str]:
    """The columns that an option claims, each with the reason why it is no input."""
    taken = {target.name: "target"}
    for option in ("weight", "group", "time"):
        if (name := getattr(options, option)) is not None:
            found = table.find(name)
            if found in taken:
                raise OptionError(f"{found!r} cannot be both --{taken[found]} and --{option}.")
            taken[found] = option
    reasons = {"weight": "it weights the rows", "group": "it groups the rows"}
    return {name: reasons[option] for name, option in taken.items() if option in reasons}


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


def unused_reasons(typed: Typed) -> dict[str, str]:
    """Why each unused column is so."""
    return {column.name: column.reason for column in typed.schema.unused}


def type_columns(table: Table, target: Target, unused: dict[str, str], options: Options) -> Typed:
    """Give each column a kind. `unused` gives the reasons of those that are already out."""
    typed = infer_columns(
        table,
        exclude=[target.name],
        ignore=[*options.ignored, *unused],
        kinds=options.kind or {},
        missing=options.markers,
        keep_all=options.as_estimator,
    )
    columns = tuple(
        replace(c, reason=unused[c.name]) if c.name in unused else c for c in typed.schema.columns
    )
    check_columns(table, schema := Schema(columns))
    return replace(typed, schema=schema)


def check_columns(table: Table, schema: Schema) -> None:
    """Refuse a table of which no column is used."""
    if not schema.used:
        why = "".join(f" {column.name!r}: {column.reason}." for column in schema.unused[:5])
        raise TableError(
            f"{table.name} has no column to learn from, besides the target.{why} "
            "Add columns, or use one anyway with --kind COLUMN=number or --kind COLUMN=category."
        )
