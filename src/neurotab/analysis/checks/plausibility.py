"""Scores that are too good to be true, or no better than guessing."""

from collections.abc import Sequence

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.explain.drivers import Drivers
from neurotab.base.words import as_options, listed
from neurotab.metrics import Evaluation
from neurotab.table import Target

_NEARLY_PERFECT = {"binary": ("auc", 0.998), "multiclass": ("accuracy", 0.995)}
_LEADING_SHARE = 0.1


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
