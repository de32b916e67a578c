"""The checks on the training rows, and the columns that they set aside."""

from collections.abc import Collection

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.leaks import find_leaks
from neurotab.analysis.checks.placeholders import find_placeholders
from neurotab.analysis.checks.sums import find_sums
from neurotab.base.arrays import Floats, Ints
from neurotab.base.words import count, listed
from neurotab.features.rows import Rows
from neurotab.table import Schema, Target

_RARE_CLASS_ROWS = 20


def screen(
    schema: Schema, rows: Rows, groups: Ints, target: Target, keep: Collection[str]
) -> tuple[dict[str, str], tuple[Finding, ...]]:
    """Check the training rows. Return the leaks to set aside, with their reasons, and the findings.

    Columns in `keep` always stay.
    """
    leaks, findings = find_leaks(schema, rows.values, rows.truth, groups, target, keep)
    schema, left = schema.without(leaks)
    values = rows.values[:, left] if leaks else rows.values
    sums = find_sums(schema, values, rows.truth, target)
    # A column that is named in a sum needs no finding of its own.
    summed = {name for finding in sums for name in finding.columns}
    return leaks, (
        *(finding for finding in findings if not summed.issuperset(finding.columns)),
        *sums,
        *_rare_classes(rows.truth, target),
        *find_placeholders(schema, values),
    )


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
