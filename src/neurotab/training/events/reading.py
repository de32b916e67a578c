"""Applying the options to a log: its events, its outcome and the inputs that it will give."""

from dataclasses import dataclass, replace

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.base.errors import OptionError, TableError, suggest
from neurotab.base.privacy import without_folders
from neurotab.base.threads import Progress
from neurotab.base.words import as_options, count, listed
from neurotab.events.coverage import first_day, holes, settle_end
from neurotab.events.days import parse_day, parse_length
from neurotab.events.derivation import AS_OF, Derivation
from neurotab.events.joined import Joined, column_of_days, join_to
from neurotab.events.log import Log, label_code, read_log
from neurotab.events.outcome import INACTIVE, Outcome
from neurotab.events.subjects import subjects_as_of
from neurotab.events.survey import Survey, as_labels, choose_inputs, survey_columns
from neurotab.model.trained import TrainedModel
from neurotab.table import Scratch, Table, Tables, open_tables, read_table
from neurotab.table.infer import guess_kind
from neurotab.table.kinds.column import Cells
from neurotab.table.kinds.number import NumberColumn
from neurotab.table.table import as_text
from neurotab.training.events.oddities import find_oddities
from neurotab.training.events.schedule import (
    PERIODS,
    Schedule,
    active_days,
    last_as_of,
    make_schedule,
)
from neurotab.training.options import Options

UNUSED_BEFORE = "the model that it replaces did not use it"

_HORIZON_OF_A_LABEL = "90d"  # where it only sets the inputs' windows


@dataclass(frozen=True, kw_only=True)
class Study:
    """A log, and all that was decided before any row is derived."""

    log: Log
    joined: Joined | None
    derivation: Derivation
    schedule: Schedule
    end: int  # the log's last whole day, which for a label may lie after every as-of day
    columns: tuple[str, ...]  # of the log
    unused: dict[str, str]  # those of them that give nothing, and why
    late_choices: dict[int, tuple[str, ...]]  # by earlier period, the inputs that it would lack
    used_before: tuple[str, ...] = ()  # the inputs of the model that is being replaced
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]  # of the log itself


def read_study(
    data: Tables, options: Options, progress: Progress, like: TrainedModel | None = None
) -> Study:
    """Read the log and the joined table, and choose the rows and the inputs."""
    progress("Reading", 0.0)
    per, time = str(options.per), str(options.time)
    join, before = None, like.derivation if like else None
    if before and before.joined and options.join is None:
        raise OptionError(
            f"The old model uses {listed(before.joined)}. Give their table with --join "
            "(in a database, --join-table)."
        )
    if options.join is not None:
        join = read_table(options.join, encoding=options.encoding, needed=[per], only_data=True)
    with Scratch(progress) as scratch:
        table = open_tables(
            data,
            scratch,
            encoding=options.encoding,
            sheet=options.sheet,
            needed=[per, time],
            may_lack=options.ignores,
        )
        per, time = table.find(per), table.find(time)
        if per == time:
            raise OptionError(f"{per!r} cannot be both --per and --time.")
        if per == AS_OF:
            raise OptionError(f"--per cannot be {per!r}, which names each row's day. Rename it.")
        if not len(table):
            raise TableError(f"{table.name} has no data rows, so there is nothing to learn from.")
        outcome = _outcome(table, join, options, roles=(per, time))
        kinds = {table.find(n): kind for n, kind in (options.kind or {}).items() if table.has(n)}
        if outcome.kind in ("sum", "event"):
            kinds[outcome.column] = "number" if outcome.kind == "sum" else "category"
        ignored = {found for name in options.ignored for found in table.matches(name)}
        # A log may carry the label on every event.
        ignored |= set(table.matches(outcome.column) if outcome.kind == "label" else ())
        survey = survey_columns(
            table,
            per,
            time,
            ignored=ignored - {outcome.column} if outcome.kind != "label" else ignored,
            kinds=kinds,
            markers={table.find(n): own for n, own in options.markers.items() if table.has(n)},
        )
        if before:
            unused = dict.fromkeys(table.cells.columns, UNUSED_BEFORE)
            for name in before.layout.names:
                unused.pop(table.find(name), None)
            survey = replace(survey, layout=before.layout, unused=unused)
        log = read_log([table], survey.layout, "stop" if before else "missing", progress)
        columns = tuple(table.cells.columns)
        del table
        if outcome.kind == "event":
            _check_value(log, survey, outcome)
        joined = None if join is None else join_to(log, join, per)
        study = _study(log, joined, survey, outcome, options, set(kinds), before)
    notes = (*log.notes, *(join.notes if join else ()), *survey.notes, *study.notes)
    if before and join is not None:
        for name in before.joined:
            join.find(name)  # which names one that is absent
    return replace(
        study, columns=columns, notes=notes, used_before=like.schema.names if like else ()
    )


def _outcome(table: Table, join: Table | None, options: Options, roles: tuple[str, str]) -> Outcome:
    target = options.target
    is_joined = join is not None and join.has(target)
    if target.strip().lower() == INACTIVE and not (is_joined and options.as_of is not None):
        return Outcome(kind="inactive")
    if table.has(target) and table.find(target) in roles:
        raise OptionError(f"{table.find(target)!r} cannot be --target as well as --per or --time.")
    if table.has(target) and not (is_joined and options.ignores(target)):
        name = table.find(target)
        some = table.take(np.arange(0, len(table), len(table) // 100_000 + 1))
        guess = guess_kind(Cells(some, name, options.markers.get(target, ())))
        if guess.kind is NumberColumn or (options.kind or {}).get(target) == "number":
            if is_joined and options.as_of is not None:
                raise OptionError(
                    f"{name!r} is in both the log and the joined table. To predict the label, add "
                    f"{as_options('ignore', [name])}. To predict the log's sum, rename the other."
                )
            return Outcome(kind="sum", column=name)
        if not is_joined:
            raise OptionError(
                f"{table.name}, column {name!r} holds no numbers to add up. To predict an event "
                f"with one of its values, write the target as {name}=VALUE. If it is a label "
                "of each subject, give it in a --join table."
            )
    if join is not None and is_joined:
        if options.as_of is None:
            raise OptionError(
                f"{join.find(target)!r} is a label of {join.name}, so it needs --as-of: the day on "
                "which it was still to come, as a date or a column of that table. Later events "
                "would give it away."
            )
        return Outcome(kind="label", column=join.find(target))
    for at in (at for at, letter in enumerate(target) if letter == "="):
        name, value = target[:at].strip(), target[at + 1 :].strip()
        if value and table.has(name) and table.find(name) not in roles:
            return Outcome(kind="event", column=table.find(name), value=value)
    choices = [INACTIVE, *table.cells.columns, *(join.cells.columns if join else ())]
    raise OptionError(
        f"--target cannot be {target!r}. With --per, it is {INACTIVE}, a number column of the log, "
        "COL=VALUE, or a column of the --join table. "
        + suggest(target.partition("=")[0], [name for name in choices if name not in roles])
    )


def _check_value(log: Log, survey: Survey, outcome: Outcome) -> None:
    if not (log.cells[outcome.column] == label_code(outcome.value)).any():
        seen = as_text(survey.sample.column(outcome.column)).drop_nulls().unique().sort()
        raise OptionError(
            f"{log.name} has no event whose {outcome.column!r} is {outcome.value!r}. "
            + suggest(outcome.value, seen.head(1000))
        )


def _study(
    log: Log,
    joined: Joined | None,
    survey: Survey,
    outcome: Outcome,
    options: Options,
    chosen: set[str],
    before: Derivation | None,
) -> Study:
    is_label, column = outcome.kind == "label", column_of_days(joined, options.as_of)
    if not is_label and options.horizon is None:
        raise OptionError("Give --horizon: how far ahead to predict, such as --horizon 90d.")
    if not is_label and column:
        raise OptionError(
            f"--as-of can be a column only for a label of the --join table. For "
            f"{outcome.name!r}, give a date, up to which the log is used."
        )
    horizon = parse_length("horizon", options.horizon or _HORIZON_OF_A_LABEL)
    window = None if options.active is None else parse_length("active", options.active)
    active = active_days(horizon, window)
    asked = None if options.as_of is None or column else parse_day(options.as_of)
    last_day, cut_off = settle_end(log, horizon, asked)
    first = first_day(log, last_day)
    notes: list[str] = []
    if joined and is_label:
        subjects = log.active(last_day, active)
        days = np.full(len(subjects), last_day)
        if column:
            subjects, days, notes = subjects_as_of(log, joined, column, active, last_day)
        has_row = joined.rows[subjects] >= 0
        subjects, days = subjects[has_row], days[has_row]
        if idle := len(joined.table) - len(subjects):
            notes.append(
                f"Left out {count(idle, 'row')} of {without_folders(joined.table.name)} without "
                f"an event in the {active} days up to the as-of day. A longer --active keeps more."
            )
        schedule = Schedule(subjects=subjects, days=days, weights=np.ones(len(days)))
    else:
        last = last_as_of(log, first, last_day, horizon, window)
        schedule = make_schedule(log, first, last, horizon, active, options.seed)
        notes = joined.absences(log.active(last, active)) if joined else []
    if outcome.kind == "sum" and (blanks := log.cells[outcome.column].null_count()):
        notes.append(f"Took {outcome.column!r} as 0 in {count(blanks, 'event')} without one.")
    if not schedule.days.size:
        raise TableError(
            f"No subject of {log.name} has an event in the {active} days up to its as-of day. "
            "Choose another --as-of, or a longer --active."
        )
    plain = Derivation(
        layout=survey.layout,
        outcome=outcome,
        horizon=horizon,
        active=active,
        first_day=first,
        last_day=last_day,
        as_of_column=column,
    )

    def choose(day: int) -> tuple[Derivation, dict[str, str]]:
        """What came after a test's day has no say in which inputs that test gets."""
        if before:
            return replace(
                before,
                first_day=first,
                last_day=last_day,
                as_of_column=column,
                joined=(),
                joined_dates=(),
            ), {}
        return choose_inputs(plain, log, survey, day, chosen)

    last = int(schedule.days.max())
    derivation, unused = choose(last)
    late_choices = {}
    for day in {last - period * horizon for period in range(1, PERIODS * (not is_label))}:
        if day in schedule.days:
            then = {each.name for each in choose(day)[0].inputs}
            late_choices[day] = tuple(e.name for e in derivation.inputs if e.name not in then)
    cells = {name: log.cells[name] for name in derivation.layout.names[2:]}
    cells |= {name: as_labels(cells[name]) for name in derivation.layout.labels}
    cut_off += holes(log, first, last_day, horizon)
    findings = [Finding(kind="cut_off", message=message) for message in cut_off]
    return Study(
        log=replace(log, cells=cells),
        joined=joined,
        derivation=derivation,
        schedule=schedule,
        end=last_day if asked is None else max(last_day, settle_end(log, horizon, None)[0]),
        columns=(),
        unused=survey.unused | unused,
        late_choices=late_choices,
        notes=tuple(notes),
        findings=(*findings, *find_oddities(log, derivation)),
    )
