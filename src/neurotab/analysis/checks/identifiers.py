"""Telling columns that label a row from those that describe it, by the cells and the target."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from neurotab.analysis.checks.evidence import CLEAR, outcomes_of, smoothness
from neurotab.base.arrays import Floats, Ints
from neurotab.base.sampling import random_rows
from neurotab.table import Schema, StoredValues, Target
from neurotab.table.names import named_as_code

_FEWEST_ROWS, _MOST_ROWS = 5, 50_000
# Measurements packed this closely would, by chance, repeat at least this many times.
_CHANCE_REPEATS = 20
_YEARS = (1500, 2100)
_FEWEST_PERIODS = 12
_MANY_LEVELS = 50
_RARE_ROWS = 10
# Standard errors. Each pair of rows counts from both sides, so this is nearer three true ones.
_CLEAR_SIGNAL = 4.0
_MOSTLY = 0.8


@dataclass(frozen=True)
class Numbering:
    """What became of the columns of whole numbers that may be labels."""

    unused: dict[str, str] = field(default_factory=dict)  # with the reason for each
    codes: dict[str, str] = field(default_factory=dict)  # to be read as categories, and why
    serials: list[str] = field(default_factory=list)  # kept, and perhaps the only trace of time


def review_numbers(
    schema: Schema,
    values: Floats | StoredValues,
    truth: Floats,
    target: Target,
    keep: Collection[str],
) -> Numbering:
    """Find the whole numbers that were handed out rather than measured, outside `keep`."""
    found, rows = Numbering(), np.sort(random_rows(len(truth), _MOST_ROWS))
    outcomes: list[Floats] = []
    for variable, cells in zip(schema.variables, values.T, strict=True):
        name = variable.column.name
        if not variable.is_amount or variable.label or name in keep or (cells[:100] % 1 > 0).any():
            continue
        is_named, start = named_as_code(name), cells[:200]
        if not is_named and len(np.unique(start, equal_nan=False)) < len(start):
            if _counts_periods(start, cells):
                outcomes = outcomes or outcomes_of(truth[rows], target)
                if smoothness(cells[rows], outcomes).is_smooth:
                    found.serials.append(name)
            continue
        known = cells[~np.isnan(cells)]
        if len(known) < _FEWEST_ROWS or (known % 1).any():
            continue
        ordered = np.sort(known)
        steps, outcomes = np.diff(ordered), outcomes or outcomes_of(truth[rows], target)
        if not steps.all():
            # A count may be called `passenger_number`, but no code has a smooth effect.
            may_be_code = is_named and np.count_nonzero(steps) > 1
            if may_be_code and not smoothness(cells[rows], outcomes).is_smooth:
                found.codes[name] = "codes, by its name and as their order says nothing"
        elif ordered[0] in (0, 1) and (steps == 1).all():
            found.unused[name] = "row numbers"
        elif not is_named and _YEARS[0] <= ordered[0] <= ordered[-1] <= _YEARS[1]:
            continue
        elif is_named or is_serial(known):
            if smoothness(cells[rows], outcomes).evidence < CLEAR:
                found.unused[name] = "an identifier: numbers that never repeat, and predict nothing"
            elif steps[0] > 1 and (steps == steps[0]).all():
                continue  # Measurements on a grid, such as every two metres.
            elif _sorts_target(truth[rows][np.argsort(cells[rows], kind="stable")], target):
                found.unused[name] = "an identifier that counts down a table sorted by the target"
            elif is_serial(known):
                found.serials.append(name)
    return found


def _counts_periods(start: Floats, cells: Floats) -> bool:
    """Say whether numbers rise by ones at a steady pace down the table, as days or weeks do."""
    if not ((np.diff(start) >= 0).all() and ((steps := np.diff(cells)) >= 0).all()):
        return False
    span, rises = cells[-1] - cells[0] + 1, steps[steps > 0]
    if span < _FEWEST_PERIODS or np.mean(rises == 1) < 0.7:
        return False
    places = (cells - cells[0] + 0.5) / span - np.arange(len(cells)) / len(cells)
    return bool(np.abs(places).max() < 0.1)


def is_serial(known: Floats) -> bool:
    """Say whether whole numbers that never repeat were counted out, one after another."""
    span = float(known.max()) - float(known.min()) + 1
    if len(known) ** 2 / (2 * span) > _CHANCE_REPEATS:
        return True
    steps = np.diff(known)
    # A table may be sorted by a measurement too, but that thins out towards its ends.
    places = np.abs(known - known[0]) / span - np.arange(len(known)) / len(known)
    is_even = np.abs(places).max() < 0.02 + 2 / len(known) ** 0.5
    return (
        len(known) >= 2 * _CHANCE_REPEATS
        and is_even
        and bool((steps > 0).all() or (steps < 0).all())
    )


def _sorts_target(truth: Floats, target: Target) -> bool:
    """Say whether targets, in this order, rise or fall, or come one class after another."""
    if not target.classes:
        steps = np.diff(truth)
        return bool(min(np.mean(steps > 0), np.mean(steps < 0)) < (1 - _MOSTLY) / 2)
    labels, places = truth.astype(np.intp), np.arange(len(truth))
    present = np.unique(labels)
    by_middle = sorted(present, key=lambda label: np.median(places[labels == label]))
    as_if_sorted = np.repeat(by_middle, np.bincount(labels)[by_middle])
    # One run of a class leaves nothing to chance, and a few labels may have changed since.
    wrong = float(np.mean(as_if_sorted != labels))
    by_chance = 1 - float(np.square(np.bincount(labels) / len(labels)).sum())
    return wrong < 2 * (1 - _MOSTLY) * by_chance


def useless_names(
    schema: Schema, values: Floats | StoredValues, truth: Floats, folds: Ints, target: Target
) -> dict[str, str]:
    """Categories such as surnames, with the reason for each."""
    reasons = {}
    for variable, cells in zip(schema.variables, values.T, strict=True):
        column = variable.column
        if len(column.categories or ()) <= _MANY_LEVELS:
            continue
        known = ~np.isnan(cells)
        codes = cells[known].astype(np.intp)
        counts = np.bincount(codes)
        is_mostly_rare = counts[counts < _RARE_ROWS].sum() > 0.25 * len(codes)
        if is_mostly_rare and not any(
            _signal(np.where(known, cells + 1, 0).astype(np.intp), outcome, folds) > _CLEAR_SIGNAL
            for outcome in outcomes_of(truth, target)
        ):
            reasons[column.name] = (
                f"{len(variable.levels):,} mostly rare values, like names, "
                "that predict nothing on held-out rows"
            )
    return reasons


def _signal(codes: Ints, outcome: Floats, folds: Ints) -> float:
    """How well each level's average in the other folds predicts a row, in standard errors."""
    centred = outcome - outcome.mean()
    cells = codes * (folds.max() + 1) + folds

    def elsewhere(amounts: Floats) -> Floats:
        others: Floats = np.bincount(codes, amounts)[codes] - np.bincount(cells, amounts)[cells]
        return others

    products = centred * elsewhere(centred) / (elsewhere(np.ones(len(codes))) + _RARE_ROWS)
    return float(products.sum() / (np.sqrt(np.square(products).sum()) or 1.0))
