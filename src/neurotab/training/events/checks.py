"""Checking the columns of a log's rows that the log itself does not vouch for."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.hindsight import (
    Seen,
    final_states,
    hindsight_findings,
    late_dates,
    later_totals,
)
from neurotab.analysis.checks.leaks import find_leaks
from neurotab.analysis.checks.screening import screen
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.sampling import random_rows
from neurotab.events.derivation import RECENCY
from neurotab.events.subjects import days_since, joined_names
from neurotab.features.rows import Rows
from neurotab.table import Schema, Target, Typed
from neurotab.table.kinds.date import DateColumn
from neurotab.training.events.reading import Study
from neurotab.training.labelling import Labelled

CHECKED_ROWS = 20_000


def undated_columns(study: Study) -> list[str]:
    """The columns that come with no day: the joined ones, and those that a log only repeats."""
    derivation = study.derivation
    names = [each.name for each in derivation.inputs if each.is_attribute]
    names += [days_since(column.name) for column in derivation.joined_dates]
    joined = joined_names(derivation, derivation.joined).values()
    return [*names, *(name for name in joined if name != derivation.outcome.name)]


def check_rows(
    study: Study, labelled: Labelled, typed: Typed, target: Target, keep: Collection[str]
) -> tuple[dict[str, str], tuple[Finding, ...]]:
    """Return the columns to set aside, with their reasons, and the findings.

    Hindsight shows most in the latest rows, so those are screened.
    """
    days = study.schedule.days[np.asarray(labelled.table.source_rows)]
    is_label = study.derivation.outcome.kind == "label"
    latest = _some(np.flatnonzero((days == days.max()) | is_label))
    derived = dict.fromkeys(set(typed.schema.names) - set(undated_columns(study)), "")
    undated = typed.without(derived) if len(derived) < len(typed.schema.used) else None
    how = _hindsight(study, labelled, undated, target, latest) if undated else {}
    leaks, findings = hindsight_findings(typed.schema, how, keep)
    if is_label and np.ptp(days):
        findings += _check_days(study, days, labelled.truth, target)
    # Events up to a day that is too late give a label away as well.
    schema, left = typed.schema.without(how if is_label else how | derived)
    if not schema.used:
        return leaks, findings
    ones, each = np.ones(len(latest)), np.arange(len(latest))
    rows = Rows(typed.values[latest][:, left], labelled.truth[latest], ones, each * 0)
    more, found = screen(schema, rows, each, target, {*keep, *derived})
    # Counts of events are often 0, and that is no placeholder.
    found = tuple(f for f in found if f.is_grave or derived.keys().isdisjoint(f.columns))
    return leaks | more, findings + found


def _some(rows: Ints) -> Ints:
    return np.sort(rows[random_rows(len(rows), CHECKED_ROWS)])


def _hindsight(
    study: Study, labelled: Labelled, undated: Typed, target: Target, latest: Ints
) -> dict[str, str]:
    """Say of each column that knows what came after the as-of day how that shows."""
    derivation, log, schema, end = study.derivation, study.log, undated.schema, study.end
    horizon, cells = derivation.horizon, labelled.table.cells
    places = np.asarray(labelled.table.source_rows)
    subjects, days = study.schedule.subjects[places], study.schedule.days[places]
    recency = _numbers(cells, [RECENCY])[RECENCY]

    def seen(rows: Ints, happened: Bools) -> Seen:
        return Seen(undated.values[rows], recency[rows], happened)

    def has_event(rows: Ints, after: Ints | int) -> Bools:
        found: Bools = log.until(subjects[rows], after + horizon) > log.until(subjects[rows], after)
        return found

    how, earlier = dict[str, str](), _some(np.flatnonzero(days < days[latest].min() - horizon + 1))
    if (days + horizon <= end).all():
        last, before = (seen(rows, ~has_event(rows, days[rows])) for rows in (latest, earlier))
        how |= final_states(schema, "with no later event", last, before if earlier.size else None)
        # All who ever came, since among those who are still here a monthly plan settles it too.
        firsts = _some(np.unique(subjects, return_index=True)[1])
        stayed = seen(firsts, has_event(firsts, end - horizon))
        how |= final_states(schema, "who are still active when the log ends", stayed)
    if target.positive_index is not None and derivation.outcome.kind != "inactive":
        is_positive = labelled.truth == target.positive_index
        last, before = (seen(rows, is_positive[rows]) for rows in (latest, earlier))
        what = f"whose {target.name!r} is {target.positive!r}"
        how |= final_states(schema, what, last, before if earlier.size else None)
    names = [each.name for each in derivation.inputs if not (each.is_label or each.is_attribute)]
    now = derivation.derive(log, subjects[latest], np.full(len(latest), end))
    then = _numbers(cells[latest], names)
    how |= later_totals(schema, undated.values[latest], then, _numbers(now, names))
    dates = (days_since(column.name) for column in derivation.joined_dates)
    return how | late_dates(_numbers(cells[latest], [n for n in dates if n in schema.names]))


def _numbers(cells: pl.DataFrame, names: Sequence[str]) -> dict[str, Floats]:
    return {name: cells[name].cast(pl.Float64).to_numpy() for name in names}


def _check_days(study: Study, days: Ints, truth: Floats, target: Target) -> tuple[Finding, ...]:
    """Where the day of leaving is the as-of day of those who left, it gives them away."""
    name = str(study.derivation.as_of_column)
    schema = Schema((DateColumn(name=name),))
    if not find_leaks(schema, days[:, None] * 1.0, truth, np.arange(len(days)), target)[1]:
        return ()
    message = (
        f"The as-of day in {name!r} nearly decides {target.name!r}, and the inputs are measured "
        "from it, so the scores are too good. Give a day that was fixed before the outcome."
    )
    return (Finding(kind="leak", message=message),)
