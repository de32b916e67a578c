"""The table that a model sees of a log: one row for each subject as of a day."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.base.privacy import without_folders
from neurotab.base.threads import Progress, silent
from neurotab.base.words import count, listed
from neurotab.events.coverage import FEW_SUBJECTS, first_day, holes, settle_end
from neurotab.events.days import AsOf, parse_day, show_day
from neurotab.events.derivation import AS_OF, Derivation
from neurotab.events.joined import Joined, column_of_days, join_to
from neurotab.events.log import Log, label_code, read_log
from neurotab.table import BadCells, CellError, Schema, Table, join_scores
from neurotab.table.io.read import join_batches
from neurotab.table.kinds.column import Cells
from neurotab.table.kinds.date import read_dates
from neurotab.table.notation import Notation
from neurotab.table.table import unique_names

_ROWS_AT_ONCE = 100_000
# Shares of the history that training had, under which a log is refused or remarked on.
_TOO_SHORT, _SHORT = 0.9, 0.75


class SubjectTable(Table):
    """Rows that were derived from a log, and so match none of its rows by their place."""


def days_since(name: str) -> str:
    """The name of the input that a joined date gives."""
    return f"days since {name}"


def joined_names(derivation: Derivation, names: Sequence[str]) -> dict[str, str]:
    """What each joined column is called among the derived ones, which keep their own names."""
    outcome = derivation.outcome
    taken = [derivation.layout.per, AS_OF, *(each.name for each in derivation.inputs)]
    taken += [days_since(column.name) for column in derivation.joined_dates]
    taken += [outcome.name] * (outcome.kind != "label")
    return dict(zip(names, unique_names([*taken, *names])[len(taken) :], strict=True))


def subject_table(
    derivation: Derivation,
    log: Log,
    joined: Joined | None,
    subjects: Ints,
    days: Ints,
    *,
    with_outcomes: bool,
    progress: Progress = silent,
) -> Table:
    """Each subject's id, its as-of day, its joined cells, its inputs and perhaps its outcome."""
    columns = [
        log.ids.gather(subjects).alias(derivation.layout.per),
        pl.Series(AS_OF, days, pl.Int32).cast(pl.Date),
    ]
    if joined:
        renamed = joined_names(derivation, joined.names)
        columns += [joined.cells(name, subjects).alias(new) for name, new in renamed.items()]
        for column in derivation.joined_dates:
            since = days - joined.days(column.name, subjects, column)
            columns.append(pl.Series(days_since(column.name), since, nan_to_null=True))
            columns[-1] = columns[-1].cast(pl.Int32)
    columns += derivation.derive(log, subjects, days, progress).get_columns()
    if with_outcomes and derivation.outcome.kind != "label":
        columns.append(derivation.outcome.happened(log, subjects, days, derivation.horizon))
    cells = pl.DataFrame(columns)
    return SubjectTable(
        name=log.name,
        cells=cells,
        headers=tuple(cells.columns),
        notation=Notation(cells, separator=joined.table.notation.separator if joined else None),
        source_rows=range(len(subjects)),
    )


def call_list(
    derivation: Derivation, rows: SubjectTable, scores: pl.DataFrame, scores_only: bool
) -> pl.DataFrame:
    """Who each row is, then its scores and reasons, and only then its dozens of inputs."""
    whole = join_scores(rows, scores)
    own = whole.columns[: rows.cells.width]
    first = rows.cells.get_column_index(derivation.inputs[0].name)
    who, inputs = (own[:2], []) if scores_only else (own[:first], own[first:])
    return whole[[*who, *scores.columns, *inputs]]


def subjects_as_of(
    log: Log, joined: Joined, column: str, active: int, end: int
) -> tuple[Ints, Ints, list[str]]:
    """The active subjects, their days and notes, where a joined column gives each its own day."""
    days = joined.days(column, np.arange(len(log.ids)))
    subjects = np.flatnonzero(days <= end)
    notes = []
    if unknown := int(np.count_nonzero(joined.rows >= 0)) - len(subjects):
        notes.append(
            f"Left out {count(unknown, 'subject')} whose {column!r} is blank, or after the log's "
            f"last day, {show_day(end)}."
        )
    own = days[subjects].astype(np.int64)
    kept = log.are_active(subjects, own, active)
    return subjects[kept], own[kept], notes


def rows_of_log(
    derivation: Derivation,
    schema: Schema,
    batches: Iterable[Table],
    join: Table | None,
    as_of: AsOf | None,
    *,
    with_outcomes: bool,
    bad_cells: BadCells = "stop",
    any_history: bool = False,
    progress: Progress = silent,
) -> Iterator[Table]:
    """Yield the active subjects of a log, in batches. Rows that are already derived pass through.

    The as-of day is by default the log's last or, `with_outcomes`, the last whose horizon is in it.
    """
    batches = iter(batches)
    first = next(batches)
    batches, layout, outcome = chain([first], batches), derivation.layout, derivation.outcome
    if not _is_log(derivation, first):
        if join is not None or as_of is not None:
            raise OptionError(
                f"--join and --as-of are for a log, and {first.name} has the derived columns."
            )
        yield from batches
        return
    needed = [*derivation.joined, *[outcome.column] * (with_outcomes and outcome.kind == "label")]
    within: list[Table] = []
    if join is None and needed:
        if absent := [name for name in needed if not first.has(name)]:
            raise OptionError(
                f"This model also needs {listed(absent)}, which {first.name} lacks. Give the table "
                "of subjects with --join (in a database, --join-table), or add such columns to the "
                "log."
            )
        batches = _noting_subjects(batches, [layout.per, *needed], within)
    log = read_log(batches, layout, bad_cells, progress)
    if within:
        join = replace(join_batches(within), notes=())
    joined = None if join is None else join_to(log, join, layout.per)
    if joined:
        _check_cells(derivation, schema, joined, needed, bad_cells)
    subjects, days, notes = _who_and_when(derivation, log, joined, as_of, with_outcomes)
    notes += _check_history(derivation, log, int(days.max()), any_history)
    notes += _absent_values(derivation, schema, log)
    notes += joined.absences(subjects) if joined else []
    for start in range(0, len(subjects), _ROWS_AT_ONCE):
        own = range(start, min(start + _ROWS_AT_ONCE, len(subjects)))
        part = slice(own.start, own.stop)
        table = subject_table(
            derivation, log, joined, subjects[part], days[part], with_outcomes=with_outcomes
        )
        yield replace(
            table,
            name=log.name + f" as of {show_day(days[0])}" * (not np.ptp(days)),
            notation=table.notation
            if joined
            else Notation(table.cells, separator=first.notation.separator),
            has_byte_order_mark=first.has_byte_order_mark,
            notes=() if start else (*log.notes, *(join.notes if join else ()), *notes),
            progress=own.stop / len(subjects),
            source_rows=own,
        )


def known_shares(derivation: Derivation | None, table: Table) -> Floats | None:
    """How much of each row's horizon lies in training's log, where the rows say their days."""
    if derivation is None or derivation.outcome.kind == "label" or not table.has(AS_OF):
        return None
    days = np.nan_to_num(read_dates(Cells(table, table.find(AS_OF))).values, nan=-np.inf)
    return np.clip((derivation.last_day - days) / derivation.horizon, 0, 1)


def _is_log(derivation: Derivation, table: Table) -> bool:
    if derivation.are_derived(table.cells.columns):
        return False
    if absent := [name for name in derivation.layout.names if not table.has(name)]:
        raise CellError(
            f"{table.name} lacks {listed(absent)}. This model takes a log with "
            f"{listed(derivation.layout.names)}, or the derived columns that `predict` writes.",
            absent[0],
        )
    return True


def _noting_subjects(
    batches: Iterable[Table], names: Sequence[str], noted: list[Table]
) -> Iterator[Table]:
    """Pass a log on, and keep the different rows that it has of these columns."""
    for batch in batches:
        cells = pl.DataFrame([batch.column(batch.find(name)).alias(name) for name in names])
        cells = cells.unique(maintain_order=True)
        kept = replace(batch, cells=cells, headers=tuple(names), nested=None)
        noted.append(replace(kept, source_rows=range(cells.height)))
        yield batch


def _check_cells(
    derivation: Derivation,
    schema: Schema,
    joined: Joined,
    needed: Sequence[str],
    bad_cells: BadCells,
) -> None:
    """Stop at an absent column or a bad cell here, where the error can name the right file."""
    table = joined.table.take(np.sort(joined.rows[joined.rows >= 0]))
    renamed = joined_names(derivation, needed)
    columns = {column.name: column for column in schema.used}
    columns |= {renamed[column.name]: column for column in derivation.joined_dates}
    for name in needed:
        found, column = table.find(name), columns.get(renamed[name])
        if column and any(v.is_day or (v.is_amount and not v.label) for v in column.variables):
            column.read(table, found, bad_cells)


def _who_and_when(
    derivation: Derivation, log: Log, joined: Joined | None, as_of: AsOf | None, with_outcomes: bool
) -> tuple[Ints, Ints, list[str]]:
    horizon, is_label = derivation.horizon, derivation.outcome.kind == "label"
    if with_outcomes and is_label and as_of is None:
        as_of = derivation.as_of_column
        if as_of is None or not (joined and joined.table.has(as_of)):
            raise OptionError(
                f"Give --as-of: the day on which {derivation.outcome.name!r} was still to come, "
                "as a date or a column of the --join table. Later events would give it away."
            )
    ahead = horizon * (with_outcomes and not is_label)
    if joined and (column := column_of_days(joined, as_of)):
        end, notes = settle_end(log, horizon, None)
        subjects, days, left_out = subjects_as_of(
            log, joined, column, derivation.active, end - ahead
        )
        notes, when = notes + left_out, f"its {column!r}"
    else:
        asked = None if as_of is None else parse_day(as_of)
        if asked is not None and ahead and asked + ahead > (end := int(log.daily[0][-1])):
            raise OptionError(
                f"{log.name} ends on {show_day(end)}, so the {horizon} days after {show_day(asked)}"
                f" have not passed. The latest --as-of that would work is {show_day(end - ahead)}."
            )
        end, notes = settle_end(log, horizon, None if asked is None else asked + ahead)
        day = end - ahead
        if as_of is None and len(log.ids) < FEW_SUBJECTS:
            notes.append(
                f"With so few subjects, the last event of {without_folders(log.name)}, on "
                f"{show_day(end)}, may not be where the log ends. Give the day with --as-of."
            )
        subjects, when = log.active(day, derivation.active), show_day(day)
        days = np.full(len(subjects), day)
    if not subjects.size:
        raise TableError(
            f"No subject of {log.name} has an event in the {derivation.active} days up to {when}."
            + f" The log must go on for {horizon} days after the as-of day." * bool(ahead)
        )
    since = int(days.min()) - derivation.look_back
    return subjects, days, notes + holes(log, since, int(days.max()) + ahead, horizon)


def _absent_values(derivation: Derivation, schema: Schema, log: Log) -> Iterator[str]:
    """A value that was renamed would otherwise only turn everyone's share of it to 0."""
    for category in derivation.categories if len(log.ids) >= FEW_SUBJECTS else ():
        absent = [
            level
            for level in category.shares
            if any(name.endswith(f" {category.name} = {level}") for name in schema.names)
            and not (log.cells[category.name] == label_code(level)).any()
        ]
        if absent:
            yield (
                f"{without_folders(log.name)} has no event whose {category.name!r} is "
                f"{' or '.join(map(repr, absent))}, which the model looks for. If that is now "
                "written in another way, write it as in training."
            )


def _check_history(derivation: Derivation, log: Log, day: int, any_history: bool) -> list[str]:
    """Refuse a log that starts so late that regulars would look like newcomers."""
    start = first_day(log, day)
    history = day - start + 1
    trained = derivation.last_day - derivation.first_day + 1
    trained -= derivation.horizon * (derivation.outcome.kind != "label")
    needed = min(derivation.look_back, trained)
    if start <= derivation.first_day + (1 - _TOO_SHORT) * needed or (
        history >= max(_TOO_SHORT * needed, _SHORT * trained)
    ):
        return []
    short = (
        f"has only {count(history, 'day')} of history up to {show_day(day)}, and the model "
        f"learned from {trained:,}"
    )
    if history < _TOO_SHORT * needed and len(log.ids) >= FEW_SUBJECTS and not any_history:
        raise TableError(
            f"{log.name} {short}. Regulars would look like newcomers. Give it events from "
            f"{show_day(day - trained + 1)}, or at least from {show_day(day - needed + 1)}."
        )
    return [
        f"{without_folders(log.name)} {short}. If earlier events are missing, the totals and the "
        "days since the first event are too low."
    ]
