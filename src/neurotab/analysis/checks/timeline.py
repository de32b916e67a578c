"""Finding the column that says when each row happened, and a jump in the latest outcomes."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurotab.analysis.checks.evidence import correlation, ranks
from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Bools, Floats
from neurotab.base.sampling import random_rows
from neurotab.table import Schema, StoredValues, Target, Variable
from neurotab.table.names import named_as_birth

_FEWEST_ROWS, _MOST_ROWS = 100, 2000
_FEWEST_TIMES = 3
_MOST_GAPS = 0.05
_GENERATION = 18 * 365  # days
_IN_STEP = 0.9  # the correlation of ranks from which two columns move together
_LATEST_SHARES = (0.03, 0.06, 0.12, 0.2)


@dataclass(frozen=True)
class Clock:
    """When each row happened."""

    column: str
    times: Floats  # (row,) days, or the column's own numbers
    periods: tuple[Bools, Bools] | None = None  # a back-test's earlier and latest rows, if settled


def find_clock(
    schema: Schema, values: Floats | StoredValues, serials: Collection[str]
) -> Clock | None:
    """Choose a date, or else a year that orders the table, or else one of the `serials`."""
    if len(values) < _FEWEST_ROWS:
        return None
    found = []
    for variable, cells in zip(schema.variables, values.T, strict=True):
        name = variable.column.name
        if not (variable.is_day or name in serials or (variable.is_amount and _are_years(cells))):
            continue
        known = cells[~np.isnan(cells)]
        if len(known) < (1 - _MOST_GAPS) * len(cells) or len(np.unique(known)) < _FEWEST_TIMES:
            continue
        is_sorted = _is_sorted(known)
        if name in serials or is_sorted or (variable.is_day and _are_events(variable, known)):
            # Of several dates, a row cannot have happened before the latest.
            rank = (variable.is_day, name not in serials, is_sorted, float(np.median(known)))
            found.append((rank, Clock(name, np.nan_to_num(cells, nan=float(known.min())))))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def _are_years(cells: Floats) -> bool:
    """Say whether numbers are all written like 2018, or all like 201809."""

    def fit(some: Floats) -> bool:
        some = some[~np.isnan(some)]
        years = np.where((some % 100 >= 1) & (some % 100 <= 12) & (some > 9999), some // 100, some)
        return bool(((years >= 1950) & (years <= 2100) & (some % 1 == 0)).all())

    return fit(cells[:50]) and fit(cells)


def _is_sorted(known: Floats) -> bool:
    """Say whether values run one way down the table, or do within each of many runs."""
    steps = np.diff(known)
    return bool(min(np.sum(steps > 0), np.sum(steps < 0)) <= 0.2 * np.count_nonzero(steps))


def _are_events(variable: Variable, days: Floats) -> bool:
    """Tell the dates of shuffled rows from dates of birth, which are scattered over decades."""
    if (days % 1).any():
        return True
    low, high = np.quantile(days, [0.01, 0.99])
    if high - low < _GENERATION:
        return not named_as_birth(variable.column.name)
    # A long record has its rows on a calendar: about as many on each of evenly spaced days.
    distinct, counts = np.unique(days, return_counts=True)
    steps = np.diff(distinct)
    is_even = counts.var() < 0.3 * counts.mean() and steps.std() < 0.3 * steps.mean()
    is_monthly = np.quantile(steps, 0.1) >= 7 and counts.mean() >= 2 and np.median(steps) < 300
    return bool(is_even or is_monthly)


def moving_with(values: Floats, times: Floats) -> list[int]:
    """The places of the variables that rise or fall with time, however loosely."""
    rows = random_rows(len(times), _MOST_ROWS)
    order, least = ranks(times[rows]), max(0.25, 4 / math.sqrt(len(rows)))
    return [
        place
        for place, cells in enumerate(values[rows].T)
        if abs(correlation(order, ranks(cells))) > least
    ]


def dates_in_step(schema: Schema, values: Floats, times: Floats) -> list[int]:
    """The places of the dates that keep in step with time, as a due date does with an order's."""
    rows = random_rows(len(times), _MOST_ROWS)
    return [
        place
        for place, variable in enumerate(schema.variables)
        if variable.is_day
        and correlation(ranks(times[rows]), ranks(values[rows, place])) > _IN_STEP
    ]


class Jump(NamedTuple):
    """A change in the share of positives among the latest rows."""

    evidence: float
    rows: int
    now: float
    before: float
    settled: float  # a time safely before it

    @property
    def is_fall(self) -> bool:
        """Whether positives became rarer, as they do while outcomes are still to come."""
        return self.now < self.before


def find_jump(times: Floats, truth: Floats, target: Target) -> Jump | None:
    """Look for a jump in the rate of positives at the very end, beyond how it moved before."""
    if (positive := target.positive_index) is None:
        return None
    order = np.argsort(times, kind="stable")
    times, is_positive, jumps = times[order], truth[order] == positive, []
    for share in _LATEST_SHARES:
        start = int(np.searchsorted(times, times[int((1 - share) * len(times))]))
        size = len(times) - start
        # Stretches of the same length, the latest first.
        earlier = [is_positive[end - size : end].mean() for end in range(start, size - 1, -size)]
        if size < 20 or len(earlier) < 2:
            continue
        now, before = float(is_positive[start:].mean()), float(np.mean(earlier[:2]))
        pooled = (now + 2 * before) / 3
        usual = max(1.5 * pooled * (1 - pooled) / size, float(np.mean(np.diff(earlier) ** 2)))
        odds = [(rate + 0.5 / size) / (1 - rate + 0.5 / size) for rate in (now, before)]
        evidence = abs(now - before) / math.sqrt(usual or 1.0)
        if evidence > 4 and max(odds) > 2 * min(odds):
            jumps.append(Jump(evidence, size, now, before, float(times[start - size])))
    return max(jumps, default=None)


def check_latest_outcomes(clock: Clock, truth: Floats, target: Target) -> tuple[Finding, ...]:
    """Report a jump in the latest outcomes."""
    if (jump := find_jump(clock.times, truth, target)) is None:
        return ()
    column = clock.column
    advice = (
        "If the latest outcomes are not yet known, leave those rows out, or their target blank, "
        "and train again."
    )
    if jump.is_fall:
        advice = (
            f"The model scores new rows as it would have before that. {advice} If the fall is "
            "real, train again with --time none."
        )
    message = (
        f"In the latest {jump.rows:,} rows by {column!r}, the share of {target.positive!r} "
        f"{'falls' if jump.is_fall else 'rises'} from {jump.before:.1%} to {jump.now:.1%}. {advice}"
    )
    return (Finding(kind="late_outcomes", columns=(column, target.name), message=message),)
