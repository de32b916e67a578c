"""Drift, and a model held to its training score, in words and tables for both views."""

from neurotab.analysis.drift import Drift, ScoreDrift
from neurotab.analysis.holding import Check, Coverage, Hold
from neurotab.base.words import abridged, count
from neurotab.model.evaluate import Assessment
from neurotab.model.trained import TrainedModel
from neurotab.report.sections import Section
from neurotab.report.wording import SHORT_NAMES, amount, class_words, label, percent, show_metric

_DRIFT_VERDICTS = {
    "serious": "Serious drift: check what has moved before you trust new scores",
    "moderate": "Moderate drift: keep an eye on what has moved",
    "none": "No drift: these rows look like the training rows",
}
_SCORE_VERDICTS = {
    "serious": "The model's scores have moved far",
    "moderate": "The model's scores have moved",
    "none": "The model's scores are steady",
}
_HOLD_VERDICTS = {
    "fallen": "The model has clearly fallen below its training score",
    "holds": "The model has not clearly fallen below its training score",
    "cannot tell": "These rows are too few to hold the model to its training score",
}
_REMEDY = "If the data is at fault, mend it. If the world has changed, train on newer rows."
_CLASSES_SHOWN = 5


def drift_sections(drift: Drift, model: TrainedModel) -> list[Section]:
    """The verdict with each column that moved, and then the scores."""
    moved = [column for column in drift.columns if column.severity != "none"]
    sentences, remarks = [f"Compared {count(drift.rows, 'row')}, column by column."], []
    is_weighed = any(column.importance is not None for column in moved)
    rows = [
        [c.column, c.severity, *[percent(c.importance or 0.0)] * is_weighed, c.message]
        for c in moved
    ]
    if excused := [column.column for column in moved if column.is_excused]:
        remarks.append(
            f"Only moderate, since the model hardly uses them and its scores are steady: "
            f"{abridged(excused, 200)}."
        )
    if moved and (steady := [c.column for c in drift.columns if c.severity == "none"]):
        remarks.append(f"Steady: {abridged(steady, 200)}.")
    if drift.is_serious:
        remarks.append(_REMEDY)
    table = [["", "Drift", *["Matters"] * is_weighed, "What changed"], *rows] if rows else []
    columns = Section(
        _DRIFT_VERDICTS[drift.severity],
        sentences,
        table,
        remarks,
        names=2,
        ends_in_words=True,
        is_alarm=drift.is_serious,
    )
    return [columns, _score_section(drift.scores, drift.rows, model)] if drift.scores else [columns]


def _score_section(scores: ScoreDrift, rows: int, model: TrainedModel) -> Section:
    yes, lines = class_words(model.target), []
    if (flagged := scores.flagged) and (average := scores.average):
        figures = {
            f"Rows flagged as {yes}, from {model.cutoff:.4g}": flagged,
            f"Average probability of {yes}": average,
        }
        lines = [[name, percent(each.before), percent(each.now)] for name, each in figures.items()]
    elif average := scores.average:
        lines = [["Average prediction", amount(average.before), amount(average.now)]]
    else:
        most = sorted(scores.bins, key=lambda each: -abs(each.now - each.before))[:_CLASSES_SHOWN]
        lines = [[f"Predicted {label(b.label)}", percent(b.before), percent(b.now)] for b in most]
    remarks = []
    if scores.shift is not None and scores.severity != "none":
        remarks.append(
            f"Their stability index is {scores.shift:.2f}. That is one sign among several, and "
            "counts from 0.1."
        )
    if scores.rows < rows:
        remarks.append(f"A random {count(scores.rows, 'row')} were scored.")
    table = [["", "Training", "Now"], *lines]
    return Section(_SCORE_VERDICTS[scores.severity], table=table, remarks=remarks)


def monitoring_sections(scored: Assessment) -> list[Section]:
    """What `--interval` and `--hold` add to an evaluation."""
    sections = [_coverage_section(scored.coverage)] if scored.coverage else []
    return sections + ([_hold_section(scored.hold)] if scored.hold else [])


def _coverage_section(found: Coverage) -> Section:
    verdict = "That is as promised, as far as these rows can show."
    if found.high < found.level:
        verdict = "They are too narrow for these rows."
    elif found.low > found.level:
        verdict = "They are wider than these rows need."
    return Section(
        f"The {100 * found.level:g}% prediction intervals",
        [
            f"They hold the true number for {percent(found.share)} of the rows (95% range "
            f"{percent(found.low)} to {percent(found.high)}). {verdict}",
            f"The truth is below them for {percent(found.below)} and above them for "
            f"{percent(found.above)}. They are {amount(found.width)} wide on average.",
        ],
    )


def _hold_section(hold: Hold) -> Section:
    if not hold.checks:
        return Section(_HOLD_VERDICTS[hold.verdict], ["Give more rows whose outcome is known."])
    table = [["", "Training", "Now", "99% range of the change", "Fallen"], *map(_line, hold.checks)]
    remarks = [
        f"The range allows for the luck of these rows, and of training's ({hold.source}).",
        *[_REMEDY] * hold.has_fallen,
    ]
    return Section(
        _HOLD_VERDICTS[hold.verdict], table=table, remarks=remarks, is_alarm=hold.has_fallen
    )


def _line(check: Check) -> list[str]:
    def show(value: float) -> str:
        return percent(value) if check.metric == "coverage" else show_metric(check.metric, value)

    ends = " to ".join("+" * (end > 0) + show(end) for end in (check.low, check.high))
    name, fallen = SHORT_NAMES.get(check.metric, "Coverage"), "yes" if check.has_fallen else "no"
    return [name, show(check.trained), show(check.now), ends, fallen]
