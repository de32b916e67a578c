"""The checks on the training rows, and the columns that they set aside."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.leaks import find_leaks
from neurotab.analysis.checks.placeholders import find_placeholders
from neurotab.analysis.checks.sums import find_sums
from neurotab.base.arrays import Floats, Ints
from neurotab.base.words import count, listed
from neurotab.features.rows import Rows
from neurotab.table import Schema, StoredValues, Target

_MANY_LEVELS = 50
_RARE_LEVEL_ROWS = 10
# Standard errors. Each pair of rows counts from both sides, so this is nearer three true ones.
_CLEAR_SIGNAL = 4.0
_MOST_CLASSES = 10

_RARE_CLASS_ROWS = 20


def screen(
    schema: Schema,
    rows: Rows,
    groups: Ints,
    target: Target,
    useless: dict[str, str],
    keep: Collection[str],
) -> tuple[Schema, Rows, tuple[Finding, ...]]:
    """Check the training rows, and return what is left of them.

    `useless` is what `useless_names` gave. Columns in `keep` always stay.
    """
    useless = {name: reason for name, reason in useless.items() if name not in keep}
    schema, rows = _set_aside(schema, rows, useless)
    if not schema.used:
        return schema, rows, ()
    leaks, findings = find_leaks(schema, rows.values, rows.truth, groups, target, keep)
    schema, rows = _set_aside(schema, rows, leaks)
    sums = find_sums(schema, rows.values, rows.truth, target)
    # A column that is named in a sum needs no finding of its own.
    summed = {name for finding in sums for name in finding.columns}
    findings = (
        *(finding for finding in findings if not summed.issuperset(finding.columns)),
        *sums,
        *_rare_classes(rows.truth, target),
        *find_placeholders(schema, rows.values),
    )
    return schema, rows, findings


def _set_aside(schema: Schema, rows: Rows, reasons: dict[str, str]) -> tuple[Schema, Rows]:
    if not reasons:
        return schema, rows
    schema, left = schema.without(reasons)
    return schema, replace(rows, values=rows.values[:, left])


def useless_names(
    schema: Schema,
    values: Floats | StoredValues,
    truth: Floats,
    folds: Ints,
    target: Target,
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
        is_mostly_rare = counts[counts < _RARE_LEVEL_ROWS].sum() > 0.25 * len(codes)
        if is_mostly_rare and not any(
            _signal(np.where(known, cells + 1, 0).astype(np.intp), outcome, folds) > _CLEAR_SIGNAL
            for outcome in _outcomes(truth, target)
        ):
            reasons[column.name] = (
                f"{len(variable.levels):,} mostly rare values, like names, "
                "that predict nothing on held-out rows"
            )
    return reasons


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

    products = centred * elsewhere(centred) / (elsewhere(np.ones(len(codes))) + _RARE_LEVEL_ROWS)
    return float(products.sum() / (np.sqrt(np.square(products).sum()) or 1.0))


def _rare_classes(truth: Floats, target: Target) -> tuple[Finding, ...]:
    if not target.classes:
        return ()
    counts = np.bincount(truth.astype(np.intp), minlength=len(target.classes))
    rare = [
        int(label)
        for label in np.argsort(counts, kind="stable")
        if counts[label] < _RARE_CLASS_ROWS
    ]
    if not rare:
        return ()
    names, most = [target.classes[label] for label in rare], count(int(counts[rare[-1]]), "row")
    subject = (
        f"The class {listed(names)} of {target.name!r} has only {most}"
        if len(rare) == 1
        else f"The classes {listed(names)} of {target.name!r} have at most {most} each"
    )
    message = (
        f"{subject} to learn from, which is too few to learn or to score well. Add such rows"
        f"{', or merge a rare class into a similar one' * (len(counts) > 2)}."
    )
    return (Finding(kind="rare_class", columns=(target.name,), message=message),)
