"""What `evaluate` finds on a table, and how it is shown."""

from dataclasses import dataclass, field
from typing import Any

from neurotab.analysis import Curves, Overlap, Segments
from neurotab.metrics import Evaluation
from neurotab.model.trained import Finding, TrainedModel
from neurotab.report.facts import Facts, summary_facts
from neurotab.report.scores import show_scores
from neurotab.report.text import Page, short
from neurotab.report.words import (
    SHORT_NAMES,
    leading_metrics,
    overlap_warning,
    percent,
    show_metric,
)
from neurotab.table import Target

# The range of an average error rests on the errors' spread, of which fewer rows say nothing.
_ROWS_FOR_A_RANGE = 5


@dataclass(frozen=True, kw_only=True)
class ShownEvaluation(Evaluation):
    """An evaluation with what it needs to draw itself, in a report or a notebook."""

    target: Target = field(repr=False, compare=False)
    curves: Curves | None = field(default=None, repr=False, compare=False)

    @staticmethod
    def of(model: TrainedModel) -> "ShownEvaluation":
        """The scores that training measured."""
        return ShownEvaluation(**vars(model.evaluation), target=model.target, curves=model.curves)

    def _repr_html_(self) -> str:
        from neurotab.report.html import evaluation_fragment

        return evaluation_fragment(self)


@dataclass(frozen=True, kw_only=True)
class Assessment(ShownEvaluation):
    """An evaluation on a table that the user brought."""

    held_out: Evaluation = field(repr=False, compare=False)  # what training measured
    overlap: Overlap | None = None  # with the training rows, if there is any
    segments: Segments | None = None  # if asked for

    @property
    def caution(self) -> str | None:
        """Why these scores flatter the model, if they do."""
        if self.overlap is None:
            return None
        return overlap_warning(self.overlap.share, self.held_out, self.cutoff)

    def to_dict(self) -> dict[str, Any]:
        """Return the assessment as lists and dicts."""
        return {
            **super().to_dict(),
            "overlap": self.overlap and self.overlap.to_dict(),
            "segments": self.segments and self.segments.to_dict(),
        }


def assessment_facts(model: TrainedModel, result: Assessment) -> Facts:
    """What `evaluate --json` prints."""
    facts = summary_facts(model, result)
    if message := result.caution:
        facts["warnings"].insert(0, Finding(kind="trained_on", message=message).to_dict())
        facts["held_out_metrics"] = model.evaluation.to_dict()["metrics"]
    return facts


def show_assessment(page: Page, model: TrainedModel, result: Assessment) -> None:
    """Add the scores, after a warning if they flatter the model."""
    if result.caution:
        page.heading("These scores flatter the model")
        page.say(result.caution, "  ")
    show_scores(page, result, model.target)
    if result.segments:
        _show_segments(page, result.segments, result)


def _show_segments(page: Page, found: Segments, whole: ShownEvaluation) -> None:
    page.heading(f"By {short(found.column)}")
    rows = segment_rows(found, whole, longest=26)
    fewest = rows[0].index("Guessing") + 1
    while len(rows[0]) > fewest and not page.fits(rows):
        rows = [row[:-1] for row in rows]
    page.table(rows, "<" + ">" * (len(rows[0]) - 1))
    page.say("--json has every score of every segment, each with its range.", "  ")


def segment_rows(found: Segments, whole: ShownEvaluation, *, longest: int) -> list[list[str]]:
    """A line of heads, and then the leading scores of each segment."""
    positive, (first, *others) = whole.target.positive, leading_metrics(whole)
    rows = [["", "Rows", *([f"Share {short(positive, 10)!r}"] if positive else [])]]
    rows[0] += [SHORT_NAMES[first], "95% range", "Guessing", *map(SHORT_NAMES.__getitem__, others)]
    for segment in found.segments:
        scored = segment.evaluation
        row = [short(segment.label, longest), f"{scored.rows:,}"]
        row += [percent(scored.positive_share or 0.0)] if positive else []
        if score := scored.metrics.get(first):
            value, low, high, baseline = (show_metric(first, part) for part in vars(score).values())
            is_known = whole.target.classes or scored.rows >= _ROWS_FOR_A_RANGE
            row += [value, f"{low} to {high}" if is_known else "too few rows", baseline]
        else:
            row += ["-"] * 3
        row += [
            show_metric(name, scored.metrics[name].value) if name in scored.metrics else "-"
            for name in others
        ]
        rows.append(row)
    return rows
