"""Scores on a page: beside their baselines, with the confusion matrix, and by segment."""

from neurotab.analysis.segments import Segments
from neurotab.base.words import count, shortened
from neurotab.metrics import Confusion, Evaluation
from neurotab.model.evaluate import Assessment
from neurotab.model.trained import TrainedModel
from neurotab.report.events import period_sections
from neurotab.report.fairness import fairness_view
from neurotab.report.monitoring import monitoring_sections
from neurotab.report.terminal.page import Page
from neurotab.report.terminal.sections import show_sections
from neurotab.report.wording import (
    caution,
    cell_count,
    commonest_mistakes,
    count_head,
    further_scores,
    label,
    moved_cutoff_notes,
    score_rows,
    scored_cutoff_sentence,
    segment_rows,
    verdict,
)
from neurotab.table import Target

_CLASSES_IN_BRIEF = 8


def show_scores(page: Page, evaluation: Evaluation, target: Target, *, brief: bool = False) -> None:
    """Add the verdict, the scores and the confusion matrix."""
    title = "Weighted scores" if evaluation.is_weighted else "Scores"
    page.heading(f"{title} on {count(evaluation.rows, 'row')}: {evaluation.source}")
    page.say(f"{evaluation.question} {verdict(evaluation, target)}".strip(), "  ")
    page.table(score_rows(evaluation, target, every=not brief), "<>>>")
    for sentence in further_scores(evaluation):
        page.say(sentence, "  ")
    if evaluation.confusion:
        page.gap()
        _show_confusion(page, evaluation.confusion, count_head(evaluation), brief)
    if evaluation.cutoff is not None and evaluation.cutoff != 0.5:
        page.say(scored_cutoff_sentence(target, evaluation.cutoff), "  ")


def show_held_out_scores(page: Page, model: TrainedModel, *, brief: bool = False) -> None:
    """Add the scores of the rows that training tested on, at the model's cut-off."""
    show_scores(page, scored := Assessment.at_cutoff(model), model.target, brief=brief)
    for note in moved_cutoff_notes(model.cutoff, scored):
        page.say(note, "  ")
    show_sections(page, period_sections(model))


def _show_confusion(page: Page, confusion: Confusion, head: str, brief: bool) -> None:
    labels, unit = confusion.labels, "" if head == "Rows" else head
    if len(labels) <= (_CLASSES_IN_BRIEF if brief else page.width // 4):
        counts = [[cell_count(cell) for cell in row] for row in confusion.counts]
        names = [label(name) for name in shortened(labels, 24)]
        numbers = [f"({number})" for number in range(1, len(labels) + 1)]
        axes = f"{unit}: really \\ predicted" if unit else "Really \\ predicted"
        for corner, heads, sides in (
            (unit, [f"Predicted {name}" for name in names], [f"Really {name}" for name in names]),
            (axes, names, names),
            (axes, numbers, list(map("{} {}".format, numbers, names))),
        ):
            rows = [[corner, *heads], *([s, *row] for s, row in zip(sides, counts, strict=True))]
            if page.fits(rows):
                page.table(rows, "<" + ">" * len(labels))
                return
    _show_mistakes(page, confusion, head, 3 if brief else 15)


def _show_mistakes(page: Page, confusion: Confusion, head: str, most: int) -> None:
    if rows := commonest_mistakes(confusion, most):
        page.say("The commonest mistakes (--json has the whole confusion matrix):", "  ")
        page.table([["Really", "Predicted", head], *rows], "<<>")


def show_assessment(page: Page, model: TrainedModel, result: Assessment) -> None:
    """Add the scores, after a warning if they flatter the model."""
    if warning := caution(result):
        page.heading("These scores flatter the model")
        page.say(warning, "  ")
    show_scores(page, result, model.target)
    show_sections(page, monitoring_sections(result))
    for found in result.by:
        _show_segments(page, found, result)
        _show_fairness(page, found, result)


def _show_segments(page: Page, found: Segments, whole: Assessment) -> None:
    page.heading(f"By {found.column}" + (", with weighted scores" if whole.is_weighted else ""))
    rows = segment_rows(found, whole)
    fewest = rows[0].index("Guessing") + 1
    while len(rows[0]) > fewest and not page.fits(rows, 1):
        rows = [row[:-1] for row in rows]
    page.table(rows, "<" + ">" * (len(rows[0]) - 1))
    page.say("--json has every score of every segment, each with its range.", "  ")


def _show_fairness(page: Page, found: Segments, whole: Assessment) -> None:
    view = fairness_view(found, whole.target, whole.cutoff)
    page.heading(f"Fairness by {found.column}")
    page.say(view.lead, "  ")
    for finding in view.findings:
        page.say(finding, "  - ")
    for title, rows in view.tables:
        page.gap()
        page.say(title, "  ")
        page.table(rows, "<>>>>")
    page.gap()
    for note in view.notes:
        page.say(note, "  ")
    page.heading(f"Stand-ins for {found.column}")
    page.say(view.stand_ins, "  ")
    if view.stand_in_rows:
        page.table(view.stand_in_rows, "<<>>>")
