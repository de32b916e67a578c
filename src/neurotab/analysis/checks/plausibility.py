"""Scores that are too good to be true, or no better than guessing."""

from collections.abc import Sequence
from dataclasses import replace

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.explain.drivers import Drivers
from neurotab.base.words import as_options, listed
from neurotab.metrics import Evaluation
from neurotab.table import Target

_NEARLY_PERFECT = {
    "binary": ("auc", 0.998),
    "multiclass": ("accuracy", 0.995),
    "regression": ("r2", 0.998),
}
_LEADING_SHARE = 0.1

_SHOWN = {"auc": "AUC", "r2": "R²", "accuracy": "accuracy"}


def check_scores(
    target: Target,
    evaluation: Evaluation,
    drivers: Drivers | None,
    earlier: Sequence[Finding],
    *,
    has_subjects: bool = False,
) -> tuple[Finding, ...]:
    """What the honest scores show. `earlier` findings may already explain a perfect one."""
    name, limit = _NEARLY_PERFECT[target.task]
    if (score := evaluation.metrics.get(name)) is None:
        return ()
    loss = evaluation.metrics.get("log_loss")
    # A model can be useful with no gain in accuracy, where one class is most of the rows.
    is_surer = target.task == "multiclass" and loss is not None and loss.high < loss.baseline
    shown = _SHOWN[name]
    if score.low <= max(score.baseline, 0.0) and not is_surer:
        fix = f"Add columns that bear on {target.name!r}, or more rows, before you act on it."
        # The same rows, by a rule or without some columns, are no easier kind of row.
        others = [other for other in evaluation.also if not other.source.startswith("the same ")]
        easier = [(other, other.metrics.get(name)) for other in others]
        if better := [(o, s) for o, s in easier if s and s.low > max(s.baseline, 0.0)]:
            other, own = better[0]
            fix = (
                f"On {other.source}, it scores {own.value:.2f}. So use it only on rows like those."
            )
        elif leaks := [finding for finding in earlier if finding.undo]:
            fix = (
                f"That is without {listed([leak.columns[0] for leak in leaks])}, set aside as a "
                f"leak. If you do know {'it' if len(leaks) == 1 else 'them'} when you predict, "
                f"train again with {' '.join(leak.undo for leak in leaks)}."
            )
        message = (
            f"The model is not clearly better than guessing: its {shown} is {score.value:z.2f} "
            f"({score.low:z.2f} to {score.high:z.2f}), and guessing scores {score.baseline:z.2f}. "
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
    inputs = listed(leading) if leading else "the columns"
    ignore = as_options("ignore", leading) if leading else "--ignore"
    message = (
        f"The {shown} is {score.value:.3f}, which is nearly perfect. That is right if "
        f"{target.name!r} follows from {inputs} by a rule. It is too good if something there is "
        f"recorded after the outcome (use {ignore})"
    )
    if not has_subjects:
        message += ", or if the same subject, such as a customer, has several rows (use --group)"
    message += "."
    return (Finding(kind="too_good", columns=leading, message=message),)


def with_score_without(
    findings: Sequence[Finding], suspects: Sequence[str], target: Target, without: Evaluation | None
) -> tuple[Finding, ...]:
    """Add, to each finding on a suspect that was kept, what a model `without` them all scores."""
    name = _NEARLY_PERFECT[target.task][0]
    score = without.metrics.get(name) if without else None
    result = (
        f"the model's {_SHOWN[name]} would be {score.value:z.2f}"
        if score
        else "the model could only guess"
    )

    def completed(finding: Finding) -> Finding:
        if finding.kind != "leak" or set(suspects).isdisjoint(finding.columns):
            return finding
        which = "them" if len(suspects) > 1 else "it"
        which = listed(suspects) if len(suspects) > len(finding.columns) else which
        return replace(finding, message=f"{finding.message} Without {which}, {result}.")

    return tuple(map(completed, findings))
