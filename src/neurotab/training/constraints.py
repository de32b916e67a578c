"""Applying `--increasing` and `--decreasing` to a table, and refusing what cannot keep them."""

from dataclasses import replace

from neurotab.base.errors import OptionError
from neurotab.base.words import as_options
from neurotab.table import Column, Schema, Table, Target, UnusedColumn
from neurotab.table.kinds.column import Direction
from neurotab.table.spelling import FLAGS, canonical, is_gap_word
from neurotab.table.table import as_text, is_nested
from neurotab.training.options import Options

_MOST_SPELLINGS = 20  # of yes, no and a gap


def check_constraints(table: Table, target: Target, options: Options) -> None:
    """Refuse what the names and the task already show to be impossible."""
    for name, direction in _directions(table, options).items():
        option = as_options(direction, [name])
        if name == target.name:
            raise OptionError(
                f"{option} names the target. Name a column that it is predicted from."
            )
        if target.task == "multiclass":
            raise OptionError(
                f"{option} needs a prediction that can rise or fall, but {target.name!r} has "
                f"{len(target.classes):,} classes. If they are numbers in order, add --task "
                "regression. Otherwise, predict one class against the others."
            )


def flags_as_numbers(table: Table, options: Options) -> dict[str, str]:
    """Kinds for the constrained columns of yes and no, which rise from no to yes."""
    kinds, chosen = {}, set(map(table.find, options.kind or ()))
    for name in _directions(table, options).keys() - chosen:
        cells = table.column(name)
        if cells.dtype.is_numeric() or is_nested(cells) or cells.n_unique() > _MOST_SPELLINGS:
            continue
        words = as_text(cells.unique()).drop_nulls()
        if {FLAGS.get(canonical(word)) for word in words.filter(~is_gap_word(words))} == {0, 1}:
            kinds[name] = "number"
    return kinds


def constrain(schema: Schema, table: Table, options: Options) -> Schema:
    """Give the columns their directions. Each must be in use, and its values must have an order."""
    if not (directions := _directions(table, options)):
        return schema
    return Schema(
        tuple(
            _constrained(column, directions[column.name]) if column.name in directions else column
            for column in schema.columns
        )
    )


def _constrained(column: Column | UnusedColumn, direction: Direction) -> Column:
    option = as_options(direction, [column.name])
    if isinstance(column, Column):
        first, *others = column.variables
        if not (first.is_code or others):
            return replace(column, direction=direction)
        kind = column.kind + f" ({column.reason})" * bool(column.reason)
    elif column.kind_if_kept in ("category", "text"):  # Bringing it back would not help.
        kind = column.kind_if_kept
    else:
        raise OptionError(
            f"{option} names a column that the model would not use ({column.explanation}). "
            "Leave the constraint out, or make the column an input."
        )
    as_number = as_options("kind", [f"{column.name}=number"])
    raise OptionError(
        f"{option} needs numbers, dates or yes and no, but {column.name!r} was read as {kind}, "
        "which has no order. Write its values as numbers, from lowest to highest. If they are "
        f"numbers already, add {as_number}."
    )


def _directions(table: Table, options: Options) -> dict[str, Direction]:
    """By the table's own names."""
    found: dict[str, Direction] = {}
    for given, direction in options.directions:
        if found.setdefault(name := table.find(given), direction) != direction:
            raise OptionError(
                f"{name!r} cannot be both --increasing and --decreasing. Keep one, or use --ignore "
                "if it should have no effect."
            )
    return found
