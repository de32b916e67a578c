"""What `train` prints: one screen, however wide the table."""

from collections import defaultdict
from collections.abc import Sequence

from neurotab.model.trained import Finding, TrainedModel
from neurotab.report.scores import show_held_out_scores
from neurotab.report.text import Page, listed, short
from neurotab.report.words import KIND_NAMES, task_sentence
from neurotab.table import Column
from neurotab.table.table import count

_LEAD = 14
_REASONS_SHOWN = 4
_REMARKS_SHOWN = 3


def show_summary(page: Page, model: TrainedModel, saved_as: str | None = None) -> None:
    """Add what was learnt from, what was decided, how good the model is and what to look into."""
    provenance = model.provenance
    leaks = [finding for finding in model.findings if finding.is_grave]
    others = [finding for finding in model.findings if not finding.is_grave]
    show_findings(page, "Check this before you trust the scores", leaks, _REMARKS_SHOWN)

    rows = count(provenance.rows, "row")
    if provenance.trained_rows != provenance.rows:
        rows = f"{provenance.trained_rows:,} of {rows}"
    seconds = provenance.seconds.get("total", 0.0)
    page.heading(f"Trained on {rows} in {seconds:.1f} s ({provenance.design})")
    page.say(task_sentence(model.target, model.prior), "  ")
    _show_columns(page, model.columns)
    _show_some(page, provenance.notes, "  Note".ljust(_LEAD), _REMARKS_SHOWN)

    show_held_out_scores(page, model, brief=True)
    if model.drivers and (clear := [i for i in model.drivers.importances if i.is_clear]):
        page.gap()
        page.say(listed([short(each.column) for each in clear], 56), "  Leans most on: ")
    show_findings(page, "Worth a look", others, _REMARKS_SHOWN)
    if saved_as:
        page.gap()
        page.say(f"Saved as {saved_as}. `neurotab describe` shows every column and score.")


def show_findings(
    page: Page, heading: str, findings: Sequence[Finding], most: int | None = None
) -> None:
    """Add the checks' findings, if there are any."""
    if findings:
        page.heading(heading)
        _show_some(page, [finding.message for finding in findings], "  - ", most)


def _show_some(page: Page, remarks: Sequence[str], lead: str, most: int | None) -> None:
    # A line that counts the rest saves nothing where there is only one more.
    shown = remarks if most is None or len(remarks) <= most + 1 else remarks[:most]
    for remark in shown:
        page.say(remark, lead)
    if rest := len(remarks) - len(shown):
        page.say(f"{rest:,} more: see `neurotab describe`.", lead)


def _show_columns(page: Page, columns: Sequence[Column]) -> None:
    room = page.width - _LEAD
    for kind, title in KIND_NAMES.items():
        # Those whose kind took some deciding come first, so that they are not the ones cut off.
        chosen = sorted((c for c in columns if c.kind == kind), key=lambda c: not c.reason)
        names = [short(c.name) + (f" ({c.reason})" if c.reason else "") for c in chosen]
        if names:
            page.say(listed(names, 2 * room - 16), f"  {title}".ljust(_LEAD))

    by_reason = defaultdict(list)
    for column in columns:
        if column.kind == "unused":
            by_reason[column.reason].append(short(column.name))
    reasons = list(by_reason.items())
    lines = [f"{listed(names, room // 2)}: {why}" for why, names in reasons[:_REASONS_SHOWN]]
    if rest := [name for _, names in reasons[_REASONS_SHOWN:] for name in names]:
        lines.append(f"{listed(rest, room // 2)}: see `neurotab describe`")
    for at, line in enumerate(lines):
        page.say(line, ("" if at else "  Set aside").ljust(_LEAD))
