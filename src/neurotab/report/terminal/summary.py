"""A model on a page: the one screen that `train` prints, and all that `describe` does."""

from collections import defaultdict
from collections.abc import Sequence

from neurotab.analysis.checks.findings import Finding
from neurotab.base.words import abridged, count, shortened
from neurotab.model.evaluate import Assessment
from neurotab.model.trained import TrainedModel
from neurotab.report.advice import advice_sections
from neurotab.report.comparison import challenger_sections
from neurotab.report.design import (
    columns_section,
    found_inputs,
    history_rows,
    kept_sentence,
    layers_section,
    training_sentence,
)
from neurotab.report.events import log_sentence
from neurotab.report.terminal.page import Page
from neurotab.report.terminal.scores import show_held_out_scores
from neurotab.report.terminal.sections import show_sections
from neurotab.report.wording import (
    SPOILT_TITLE,
    columns_by_kind,
    constraint_sentences,
    decision_sentences,
    stamp_sentence,
    task_sentence,
)
from neurotab.table import Schema

_LEAD = 14
_REASONS_SHOWN = 4
_REMARKS_SHOWN = 3


def show_summary(page: Page, model: TrainedModel, saved_as: str | None = None) -> None:
    """Add what was learnt from, what was decided, how good the model is and what to look into."""
    provenance = model.provenance
    spoiling = [finding for finding in model.findings if finding.spoils(model.schema)]
    mended = [finding for finding in model.findings if finding.is_mended(model.schema)]
    others = [finding for finding in model.findings if not finding.is_grave]
    show_findings(page, SPOILT_TITLE, spoiling, _REMARKS_SHOWN)
    show_findings(page, "Left out, for giving the answer away", mended, _REMARKS_SHOWN)

    rows = count(provenance.rows, "row")
    if provenance.trained_rows != provenance.rows:
        rows = f"{provenance.trained_rows:,} of {rows}"
    seconds = provenance.seconds.get("total", 0.0)
    page.heading(f"Trained on {rows} in {seconds:.1f} s ({provenance.design})")
    _show_task(page, model)
    _show_columns(page, model.schema)
    found = found_inputs(model)
    if joint := [*found["ratios"], *found["combinations"]]:
        page.say(abridged(joint, page.width - _LEAD - 12), "  Together".ljust(_LEAD))
    for sentence in constraint_sentences(model, 2 * page.width):
        page.say(sentence, "  Guarantee".ljust(_LEAD))
    _show_some(page, provenance.notes, "  Note".ljust(_LEAD), _REMARKS_SHOWN)

    show_held_out_scores(page, model, brief=True)
    if model.drivers and (clear := [i for i in model.drivers.importances if i.is_clear]):
        page.gap()
        page.say(abridged(shortened([each.column for each in clear]), 110), "  Leans most on: ")
    show_sections(page, challenger_sections(model))
    show_findings(page, "Worth a look", others, _REMARKS_SHOWN)
    if saved_as:
        page.gap()
        page.say(f"Saved as {saved_as}. `neurotab describe` shows every column and score.")


def _show_task(page: Page, model: TrainedModel) -> None:
    page.say(task_sentence(model), "  ")
    if model.derivation:
        page.say(log_sentence(model.derivation), "  ")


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


def _show_columns(page: Page, schema: Schema) -> None:
    room, every = page.width - _LEAD, [column.name for column in schema.columns]
    short = dict(zip(every, shortened(every), strict=True))
    for title, columns in columns_by_kind(schema).items():
        # Those whose kind took some deciding come first, so that they are not the ones cut off.
        chosen = sorted(columns, key=lambda c: not c.reason)
        names = [short[c.name] + (f" ({c.reason})" if c.reason else "") for c in chosen]
        page.say(abridged(names, 2 * room - 16), f"  {title}".ljust(_LEAD))

    by_reason = defaultdict(list)
    for column in schema.unused:
        by_reason[column.explanation].append(short[column.name])
    reasons = list(by_reason.items())
    lines = [f"{abridged(names, room // 2)}: {why}" for why, names in reasons[:_REASONS_SHOWN]]
    if rest := [name for _, names in reasons[_REASONS_SHOWN:] for name in names]:
        lines.append(f"{abridged(rest, room // 2)}: see `neurotab describe`")
    for at, line in enumerate(lines):
        page.say(line, ("" if at else "  Set aside").ljust(_LEAD))


def show_description(page: Page, model: TrainedModel) -> None:
    """Add all that the model file says about the model. The scores come last, where the eye is."""
    target, parts = model.target, model.predictor.parts
    page.heading(f"A model of {target.name}")
    page.say(stamp_sentence(model), "  ")
    _show_task(page, model)
    for sentence in [training_sentence(model), *decision_sentences(model)]:
        page.say(sentence, "  ")
    for sentence in constraint_sentences(model):
        page.say(sentence, "  ")
    for note in model.provenance.notes:
        page.say(note, "  - ")

    show_sections(page, [columns_section(model.schema)])
    for part in parts:
        show_sections(page, [layers_section(part, is_alone=len(parts) == 1)])
        if part.pack.history.epochs:
            page.gap()
            page.table(rows := history_rows(part.pack.history), ">" * len(rows[0]))
            page.say(kept_sentence(part.pack.history), "  ")
    show_held_out_scores(page, model)
    show_sections(page, advice_sections(model, Assessment.at_cutoff(model)))
    show_sections(page, challenger_sections(model))
    show_findings(page, "Findings", model.findings)
