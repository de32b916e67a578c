"""The checks on every training run. Each finding names its columns and its fix."""

from collections.abc import Sequence

import numpy as np

from neurotab.analysis.overlap import Overlap
from neurotab.analysis.placeholders import find_placeholders
from neurotab.analysis.sums import find_sums
from neurotab.analysis.wording import as_options, listed
from neurotab.base.arrays import Floats, Ints
from neurotab.features.rows import Rows
from neurotab.metrics import Evaluation
from neurotab.model.drivers import Drivers
from neurotab.model.trained import Finding
from neurotab.table import Column, Target
from neurotab.table.table import count

_RARE_ROWS = 20
_LEAST_COPIES = 0.005
_NEARLY_PERFECT = {"binary": ("auc", 0.998), "multiclass": ("accuracy", 0.995)}
_LEADING_SHARE = 0.1
_GRAVEST_FIRST = ("leak", "overlap", "too_good", "no_signal", "rare_class", "duplicates")


def check_rows(columns: Sequence[Column], rows: Rows, target: Target) -> tuple[Finding, ...]:
    """What the training rows show, once single leaks are set aside. `columns` are the used ones."""
    return (
        *find_sums(columns, rows.values, rows.truth, target),
        *_rare_classes(rows.truth, target),
        *find_placeholders(columns, rows.values),
    )


def check_copies(copies: Ints | None, *, stay_together: bool) -> tuple[Finding, ...]:
    """`copies` is what `find_copies` gave."""
    if copies is None:
        return ()
    if (extra := len(copies) - int(copies.max()) - 1) < _LEAST_COPIES * len(copies):
        return ()
    effect = (
        "Copies stay together in every split, so the scores are honest, but they count more "
        "than once."
        if stay_together
        else "They could not all be kept on one side of each split, so the scores may be too good."
    )
    message = (
        f"{extra:,} of the {len(copies):,} rows repeat an earlier row in every input. {effect} "
        "If they are accidents, remove them and train again."
    )
    return (Finding(kind="duplicates", message=message),)


def check_test_rows(overlap: Overlap | None) -> tuple[Finding, ...]:
    """`overlap` is that of the test rows with the training rows."""
    if overlap is None:
        return ()
    message = (
        f"About {overlap.share:.0%} of the test rows are also training rows, so the scores are "
        "too good. Remove them from one of the two tables, or leave out --test."
    )
    return (Finding(kind="overlap", message=message),)


def check_scores(
    target: Target, evaluation: Evaluation, drivers: Drivers | None, earlier: Sequence[Finding]
) -> tuple[Finding, ...]:
    """What the honest scores show. `earlier` findings may already explain a perfect one."""
    name, limit = _NEARLY_PERFECT.get(target.task, ("r2", 0.998))
    if (score := evaluation.metrics.get(name)) is None:
        return ()
    loss = evaluation.metrics.get("log_loss")
    # A model can be useful with no gain in accuracy, where one class is most of the rows.
    is_surer = target.task == "multiclass" and loss is not None and loss.high < loss.baseline
    shown = {"auc": "AUC", "r2": "R²"}.get(name, name)
    if score.low <= max(score.baseline, 0.0) and not is_surer:
        fix = f"Add columns that bear on {target.name!r}, or more rows, before you act on it."
        if leaks := [finding for finding in earlier if finding.undo]:
            fix = (
                f"That is without {listed([leak.columns[0] for leak in leaks])}, set aside as a "
                f"leak. If you do know {'it' if len(leaks) == 1 else 'them'} when you predict, "
                f"train again with {' '.join(leak.undo for leak in leaks)}."
            )
        message = (
            f"The model is not clearly better than guessing: its {shown} is {score.value:.2f} "
            f"({score.low:.2f} to {score.high:.2f}), and guessing scores {score.baseline:.2f}. "
            f"{fix}"
        )
        return (Finding(kind="no_signal", message=message),)
    if score.value < limit or 1 - score.value > 0.1 * (1 - score.baseline):
        return ()
    importances = drivers.importances if drivers else ()
    leading = tuple(i.column for i in importances if i.share >= _LEADING_SHARE)
    named = {column for finding in earlier if finding.kind == "leak" for column in finding.columns}
    if named.intersection(leading):
        return ()
    fix = "Check that every column is known when you predict, and use --ignore on any that is not."
    if leading:
        fix = (
            f"It rests on {listed(leading)}. Check that each is known when you predict; "
            f"if not, train again with {as_options('ignore', leading)}."
        )
    message = f"The {shown} is {score.value:.3f}, which may be too good to be true. {fix}"
    return (Finding(kind="too_good", columns=leading, message=message),)


def gravest_first(findings: Sequence[Finding], used: Sequence[Column]) -> tuple[Finding, ...]:
    """Order the findings. Leaks that are still in the model lead, and joint ones before all."""
    names = {column.name for column in used}

    def rank(finding: Finding) -> tuple[bool, int, int]:
        is_mended = finding.kind == "leak" and names.isdisjoint(finding.columns)
        place = (*_GRAVEST_FIRST, finding.kind).index(finding.kind)
        return not finding.is_grave, place + len(_GRAVEST_FIRST) * is_mended, -len(finding.columns)

    return tuple(sorted(findings, key=rank))


def _rare_classes(truth: Floats, target: Target) -> tuple[Finding, ...]:
    if not target.classes:
        return ()
    counts = np.bincount(truth.astype(np.intp), minlength=len(target.classes))
    rare = [int(label) for label in np.argsort(counts, kind="stable") if counts[label] < _RARE_ROWS]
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
