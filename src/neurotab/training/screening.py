"""Setting aside columns that the target shows to be useless, or that give it away."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from neurotab.analysis.checks import check_rows
from neurotab.analysis.leaks import find_leaks
from neurotab.base.arrays import Floats, Ints
from neurotab.features.rows import Rows
from neurotab.model.trained import Finding
from neurotab.table import Column, StoredValues, Target

_MANY_LEVELS = 50
_RARE_ROWS = 10
# Standard errors. Each pair of rows counts from both sides, so this is nearer three true ones.
_CLEAR_SIGNAL = 4.0
_MOST_CLASSES = 10


def screen(
    columns: tuple[Column, ...],
    rows: Rows,
    groups: Ints,
    target: Target,
    useless: dict[str, str],
    keep: Collection[str],
) -> tuple[tuple[Column, ...], Rows, tuple[Finding, ...]]:
    """Check the training rows, and return what is left of them.

    `useless` is what `useless_names` gave. Columns in `keep` always stay.
    """
    useless = {name: reason for name, reason in useless.items() if name not in keep}
    columns, values = set_aside(columns, rows.values, useless)
    if not (used := [column for column in columns if column.kind != "unused"]):
        return columns, replace(rows, values=values), ()
    leaks, findings = find_leaks(used, values, rows.truth, groups, target, keep)
    columns, values = set_aside(columns, values, leaks)
    used, rows = (
        [column for column in used if column.name not in leaks],
        replace(rows, values=values),
    )
    later = check_rows(used, rows, target)
    # A column that is named in a sum needs no finding of its own.
    summed = {name for finding in later if finding.kind == "leak" for name in finding.columns}
    return columns, rows, (*(f for f in findings if not summed.issuperset(f.columns)), *later)


def useless_names(
    columns: Collection[Column],
    values: Floats | StoredValues,
    truth: Floats,
    folds: Ints,
    target: Target,
) -> dict[str, str]:
    """Categories such as surnames, with the reason for each. `columns` are those of `values`."""
    reasons = {}
    for column, cells in zip(columns, values.T, strict=True):
        if len(column.levels) <= _MANY_LEVELS:
            continue
        known = ~np.isnan(cells)
        codes = cells[known].astype(np.intp)
        counts = np.bincount(codes)
        is_mostly_rare = counts[counts < _RARE_ROWS].sum() > 0.25 * len(codes)
        if is_mostly_rare and not any(
            _signal(np.where(known, cells + 1, 0).astype(np.intp), outcome, folds) > _CLEAR_SIGNAL
            for outcome in _outcomes(truth, target)
        ):
            reasons[column.name] = (
                f"{len(column.levels):,} mostly rare values, like names, "
                "that predict nothing on held-out rows"
            )
    return reasons


def set_aside(
    columns: tuple[Column, ...], values: Floats, reasons: dict[str, str]
) -> tuple[tuple[Column, ...], Floats]:
    """Mark the named columns as unused, and take them out of `values`."""
    if not reasons:
        return columns, values
    kept = [column.name not in reasons for column in columns if column.kind != "unused"]
    marked = tuple(
        Column(name=c.name, kind="unused", reason=reasons[c.name]) if c.name in reasons else c
        for c in columns
    )
    return marked, values[:, kept]


def _outcomes(truth: Floats, target: Target) -> list[Floats]:
    if target.task == "multiclass":
        commonest = np.argsort(-np.bincount(truth.astype(np.intp)), kind="stable")[:_MOST_CLASSES]
        return [(truth == label).astype(float) for label in commonest]
    # Ranks, so that a long tail cannot hide a signal.
    return [np.searchsorted(np.sort(truth), truth) / len(truth)]


def _signal(codes: Ints, outcome: Floats, folds: Ints) -> float:
    """How well each level's average in the other folds predicts a row, in standard errors."""
    centred = outcome - outcome.mean()
    cells = codes * (folds.max() + 1) + folds

    def elsewhere(amounts: Floats) -> Floats:
        others: Floats = np.bincount(codes, amounts)[codes] - np.bincount(cells, amounts)[cells]
        return others

    products = centred * elsewhere(centred) / (elsewhere(np.ones(len(codes))) + _RARE_ROWS)
    return float(products.sum() / (np.sqrt(np.square(products).sum()) or 1.0))
