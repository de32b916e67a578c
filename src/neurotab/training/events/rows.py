"""From a log to an ordinary dataset, whose rows are subjects as of some days."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
import polars as pl

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.identifiers import review_numbers, useless_names
from neurotab.analysis.checks.subjects import Subjects
from neurotab.analysis.checks.timeline import Clock
from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.base.groups import dense
from neurotab.base.privacy import round_to_spread
from neurotab.base.sampling import random_rows
from neurotab.base.words import count, listed
from neurotab.events.days import show_day
from neurotab.events.derivation import AS_OF, RECENCY, Derivation
from neurotab.events.outcome import INACTIVE
from neurotab.events.subjects import days_since, joined_names, subject_table
from neurotab.features.rows import Rows
from neurotab.model.trained import TrainedModel
from neurotab.predictor.predictor import Unit
from neurotab.table import (
    Schema,
    Table,
    Tables,
    Target,
    Task,
    Typed,
    UnusedColumn,
    infer_columns,
    parse_weights,
)
from neurotab.table.kinds.date import DateColumn
from neurotab.table.notation import Notation
from neurotab.table.spelling import name_key
from neurotab.training.assembly import build_dataset
from neurotab.training.dataset import FOLDS, Dataset
from neurotab.training.events.checks import CHECKED_ROWS, check_rows, undated_columns
from neurotab.training.events.reading import UNUSED_BEFORE, Study, read_study
from neurotab.training.events.schedule import FEWEST_SUBJECTS
from neurotab.training.events.trial import idle_inputs
from neurotab.training.grouping import Structure
from neurotab.training.labelling import Labelled, type_columns
from neurotab.training.options import Options
from neurotab.training.splits import Sample
from neurotab.training.workers import Workers

_WEIGHT = "weight of the row"
_IDLE = "no sign of adding to the timing of events; --kind brings one back"
_CUSHION = 0.1  # of the mean, so that the unit of a subject who has spent nothing is not zero


@dataclass(frozen=True, kw_only=True)
class LogDataset(Dataset):
    """A dataset, and what else its log has to say."""

    derivation: Derivation
    workers: Workers  # for the quick models of the lesser tests
    table: Table  # the rows, as cells
    today: Table  # some of the subjects that are active on the log's last day
    owners: Ints  # the subject of each row, and then of each of those
    undated: tuple[str, ...]  # the used columns that may hold today's values
    late_choices: dict[int, tuple[str, ...]]
    sampled: frozenset[int]
    # Only back-tests use the rest. Arrays are (row,).
    recency: Floats
    last_period: Floats  # the sum in the horizon up to the as-of day, if the target is one
    true_rows: Rows  # `sample.rows`, but with a sum in place of its ratio to `unit`
    unit: Unit | None


def log_dataset(
    data: Tables, options: Options, workers: Workers, like: TrainedModel | None = None
) -> LogDataset:
    """Derive the rows, and let the usual steps type, check and deal them.

    With a model to be `like`, they are that model's inputs and no others.
    """
    progress = workers.progress
    study = _with_joined_dates(read_study(data, options, progress, like), options)
    derivation, schedule, outcome = study.derivation, study.schedule, study.derivation.outcome
    rows_as_of = partial(subject_table, derivation, study.log, study.joined)
    table = rows_as_of(schedule.subjects, schedule.days, with_outcomes=True, progress=progress)
    weights = schedule.weights
    if options.weight:
        weights = weights * parse_weights(table, options.weight)
    kept = weights > 0
    table, weights = table.take(kept), weights[kept]
    schedule = replace(schedule, subjects=schedule.subjects[kept], days=schedule.days[kept])
    study, is_label = replace(study, schedule=schedule), outcome.kind == "label"
    if not is_label:
        _check_enough(study, table)

    inner = _inner_options(study, table, options)
    cells, amounts, scale = table.cells, np.zeros(0), np.ones(len(table))
    cushion = None
    if outcome.kind == "sum":
        amounts = cells[outcome.name].to_numpy()
        if cushion := _cushion(derivation, cells, inner):
            scale = np.maximum(cells[derivation.usual(outcome.column)].to_numpy(), 0) + cushion
            cells = cells.with_columns(pl.Series(outcome.name, amounts / scale))
    cells = cells.with_columns(pl.Series(_WEIGHT, weights * scale))
    notation = Notation(cells, separator=table.notation.separator)
    table = replace(table, source_rows=range(len(table)))
    learned = replace(table, cells=cells, headers=tuple(cells.columns), notation=notation)
    plain = build_dataset(learned, inner, settle=partial(_settle, study, inner, options))

    schema, rows = _tidied(plain.schema, study, options), plain.sample.rows
    unit = None
    if cushion:
        names = [variable.column.name for variable in schema.variables]
        unit = Unit(variable=names.index(derivation.usual(outcome.column)), cushion=cushion)
        rows = replace(rows, truth=amounts, weights=weights / weights.mean())
    derivation = _needing(derivation, schema)
    active = study.log.active(derivation.last_day, derivation.active)
    active = np.sort(active[random_rows(len(active), CHECKED_ROWS)])
    today = rows_as_of(active, np.full(len(active), derivation.last_day), with_outcomes=False)
    undated = tuple(name for name in undated_columns(study) if name in schema.names)
    target = plain.target
    if not is_label:
        target = replace(target, reason=outcome.meaning(derivation.horizon))
    plain = replace(
        plain,
        schema=schema,
        target=target,
        pools_days=not is_label,
        roster=plain.roster and replace(plain.roster, has_one_outcome=is_label),
        notes=(*study.notes, *_undated_notes(study, undated), *plain.notes),
        findings=(*study.findings, *plain.findings),
    )
    last_period = derivation.last_period(outcome.column)
    return LogDataset(
        **{each.name: getattr(plain, each.name) for each in fields(Dataset)},
        derivation=derivation,
        workers=workers,
        table=table,
        today=today,
        owners=dense(np.append(schedule.subjects, active)),
        undated=undated,
        late_choices=study.late_choices,
        sampled=schedule.sampled,
        recency=cells[RECENCY].to_numpy().astype(np.float64),
        last_period=cells[last_period].to_numpy() if outcome.kind == "sum" else np.zeros(0),
        true_rows=rows,
        unit=unit,
    )


def _with_joined_dates(study: Study, options: Options) -> Study:
    """A date means more as the days since it, which is what the networks get."""
    if (joined := study.joined) is None:
        return study
    table, derivation = joined.table, study.derivation
    roles = (derivation.outcome.column, derivation.as_of_column)
    typed = infer_columns(
        table.take(random_rows(len(table), CHECKED_ROWS)),
        exclude=[derivation.layout.per, *(name for name in joined.names if name in roles)],
        ignore=[name for name in options.ignored if table.has(name)],
        kinds={name: kind for name, kind in (options.kind or {}).items() if table.has(name)},
        missing={name: own for name, own in options.markers.items() if table.has(name)},
    )
    dates = tuple(column for column in typed.schema.used if isinstance(column, DateColumn))
    derivation = replace(derivation, joined=joined.names, joined_dates=dates)
    return replace(study, derivation=derivation)


def _check_enough(study: Study, table: Table) -> None:
    """Refuse a log that leaves the back-test nothing to learn from or to score."""
    derivation, schedule, name = study.derivation, study.schedule, study.log.name
    last, target = derivation.last_day - derivation.horizon, derivation.outcome.name
    earlier = schedule.days <= last - derivation.horizon
    check_per = f"Is {derivation.layout.per!r} the right --per?"
    for rows, when in ((earlier, "before"), (schedule.days == last, "on")):
        if (subjects := len(np.unique(schedule.subjects[rows]))) < FEWEST_SUBJECTS:
            widen = f"Give a longer --active than {derivation.active}d, or a longer --horizon."
            raise TableError(
                f"{name} has only {count(subjects, 'active subject')} {when} {show_day(last)}, the "
                f"day of the back-test. Training needs at least {FEWEST_SUBJECTS}, and does "
                "better with hundreds. "
                + (widen if len(study.log.ids) > 2 * FEWEST_SUBJECTS else check_per)
            )
    if (outcomes := table.column(target).filter(earlier)).n_unique() < 2:
        advice = {
            INACTIVE: f"Nobody comes back that soon, so try a longer --horizon. {check_per}",
            "active": "Try a shorter --horizon, and check that the log has those who left.",
        }.get(outcomes[0], "Try another --horizon.")
        raise TableError(
            f"In {name}, {target!r} is {outcomes[0]!r} for every subject in every period before "
            f"the back-test's, so there is nothing to learn. {advice}"
        )


def _inner_options(study: Study, table: Table, options: Options) -> Options:
    """The options, as they apply to the derived table."""
    derivation, outcome = study.derivation, study.derivation.outcome
    of_log = set(map(name_key, study.columns))

    def is_here(name: str) -> bool:
        is_target = table.has(name) and table.find(name) == outcome.name
        return name_key(name) not in of_log or (table.has(name) and not is_target)

    kinds = {each.name: "category" if each.is_label else "number" for each in derivation.inputs}
    kinds |= {table.find(n): kind for n, kind in (options.kind or {}).items() if is_here(n)}
    ignored = [name for name in options.ignored if is_here(name)]
    if outcome.kind != "label" and outcome.column in options.ignored:
        raise OptionError(f"{outcome.column!r} cannot be both --target and --ignore.")
    task: Task | None = "binary" if outcome.classes else "regression"
    positive: str | float | None = outcome.classes[1] if outcome.classes else None
    if outcome.kind == "label":
        task, positive = options.task, options.positive
    elif (
        options.test_size
        or options.task not in (None, task)
        or options.positive not in (None, positive)
    ):
        raise OptionError(
            f"--task, --positive and --test-size do not apply to {outcome.name!r}. The log settles "
            "its classes, and its last period is the test."
        )
    if outcome.kind == "sum":
        kinds[outcome.name] = "number"  # so that no large sum is taken for a slip
    return replace(
        options,
        per=None,
        horizon=None,
        active=None,
        as_of=None,
        join=None,
        target=outcome.name,
        task=task,
        positive=positive,
        kind=kinds,
        ignore=ignored,
        missing={
            name: own
            for name, own in options.markers.items()
            if is_here(name) or (outcome.kind == "label" and name == options.target)
        },
        group=derivation.layout.per,
        time="none" if outcome.kind == "label" else AS_OF,
        weight=_WEIGHT,
    )


def _cushion(derivation: Derivation, cells: pl.DataFrame, options: Options) -> float | None:
    """A sum is learned as a multiple of the subject's usual one, plus this.

    So a large spender's forecast scales with what they spend, where few rows could teach it.
    """
    name = derivation.usual(derivation.outcome.column)
    usual = cells[name].to_numpy()
    # A multiple of a constrained column would bring a direction of its own.
    is_free = not (options.ignores(name) or options.constrains(name))
    if not is_free or np.mean(usual < 0) > 0.1 or not np.ptp(usual) or usual.mean() <= 0:
        return None
    return float(round_to_spread(size := _CUSHION * usual.mean(), size, 2))


def _settle(
    study: Study,
    options: Options,
    given: Options,
    labelled: Labelled,
    typed: Typed,
    target: Target,
) -> tuple[Structure, tuple[Finding, ...]]:
    """Say whose and when each row is, and check the columns that the log does not vouch for."""
    derivation, table, truth = study.derivation, labelled.table, labelled.truth
    rows = np.asarray(table.source_rows)
    subjects, days = study.schedule.subjects[rows], study.schedule.days[rows]
    groups, is_label = dense(subjects), derivation.outcome.kind == "label"
    derived = {each.name for each in derivation.inputs}
    named = (*(given.kind or ()), *(name for name, _ in given.directions))
    keep = {table.find(name) for name in named if table.has(name)}
    renamed = joined_names(derivation, derivation.joined)
    reasons = {AS_OF: ""}
    reasons |= {
        renamed[column.name]: f"the networks get {days_since(column.name)!r} in its place"
        for column in derivation.joined_dates
    }
    if derivation.as_of_column:
        reasons[renamed[derivation.as_of_column]] = "it gives each subject's as-of day"
    if given.weight:
        reasons[table.find(given.weight)] = "it weights the rows"
    reasons |= {
        name: "the same value in every row"
        for name in derived
        if table.column(name).n_unique() == 1 and not study.used_before
    }
    if study.used_before:
        idle = {*typed.schema.names, *(c.name for c in typed.schema.unused if c.kind_if_kept)}
        idle -= {*study.used_before, *reasons}
        reasons |= dict.fromkeys(idle, UNUSED_BEFORE)
    unused = [UnusedColumn(name=name, reason=reason) for name, reason in reasons.items()]
    unused += [c for c in typed.schema.unused if c.name not in reasons]

    # A name or a phone number shows for what it is only where each subject has one row.
    firsts = np.unique(groups, return_index=True)[1]
    each = type_columns(table.take(firsts), target, options, unused)
    known = {*keep, *derived, *(days_since(column.name) for column in derivation.joined_dates)}
    numbering = review_numbers(each.schema, each.values, truth[firsts], target, known)
    if codes := numbering.codes:
        each = type_columns(table.take(firsts), target, options, unused, codes)
    names = useless_names(each.schema, each.values, truth[firsts], groups[firsts] % FOLDS, target)
    each = each.without(numbering.unused | {n: why for n, why in names.items() if n not in known})
    unused = [column for column in each.schema.unused if column.name not in known - {*reasons}]
    unused += [column for column in typed.schema.unused if column.name in known - {*reasons}]
    typed = type_columns(table, target, options, unused, codes)

    keep |= {days_since(c.name) for c in derivation.joined_dates if renamed[c.name] in keep}
    leaks, findings = check_rows(study, labelled, typed, target, keep)
    clock = None
    if not is_label:
        periods = days <= days.max() - derivation.horizon, days == days.max()
        if not study.used_before:
            past = np.flatnonzero(periods[0])
            ones = np.ones(len(past))
            sample = Sample(
                rows=Rows(typed.values[past], truth[past], ones, past * 0), groups=groups[past]
            )
            found = idle_inputs(derivation, typed.schema, sample, target, given)
            leaks |= dict.fromkeys(found, _IDLE)
        clock = Clock(AS_OF, days.astype(np.float64), periods=periods)
    structure = Structure(
        typed=typed.without(leaks),
        codes=codes,
        clock=clock,
        subjects=Subjects(groups=groups, column=derivation.layout.per),
        groups=groups,
    )
    return structure, findings


def _tidied(schema: Schema, study: Study, options: Options) -> Schema:
    """List the log's own unused columns too, and none that only this module made."""
    derivation = study.derivation
    derived = {each.name for each in derivation.inputs} - set(options.kind or ())
    columns = [
        replace(column, reason=None)  # type: ignore[arg-type]
        if column.name in derived and column.kind != "unused"
        else column
        for column in schema.columns
        if column.name not in (AS_OF, _WEIGHT, derivation.layout.per)
    ]
    # One reason for all that were tried in vain keeps the summary short.
    columns = [UnusedColumn(name=c.name, reason=_IDLE) if c.reason == _IDLE else c for c in columns]
    taken = {derivation.outcome.name, *(column.name for column in columns)}
    unused = (UnusedColumn(name=name, reason=why) for name, why in study.unused.items())
    return Schema((*columns, *(column for column in unused if column.name not in taken)))


def _needing(derivation: Derivation, schema: Schema) -> Derivation:
    """Ask later tables only for the joined columns that the model uses."""
    dates = tuple(c for c in derivation.joined_dates if days_since(c.name) in schema.names)
    renamed, dated = joined_names(derivation, derivation.joined), {c.name for c in dates}
    joined = tuple(name for name, new in renamed.items() if new in schema.names or name in dated)
    return replace(derivation, joined=joined, joined_dates=dates)


def _undated_notes(study: Study, undated: Sequence[str]) -> list[str]:
    if not undated:
        return []
    verb = "has no date, and" if len(undated) == 1 else "have no dates, and"
    return [
        f"{listed(undated)} {verb} may be as of today and not of each as-of day. What changed "
        "later, such as a status, flatters the scores. The checks catch only clear cases."
    ]
