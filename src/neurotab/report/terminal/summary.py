"""A model on a page: the one screen that `train` prints, and all that `describe` does."""

from collections import defaultdict
from collections.abc import Sequence

from neurotab.analysis.checks.findings import Finding
from neurotab.base.words import abridged, count, short
from neurotab.model.trained import TrainedModel
from neurotab.network.pack import History
from neurotab.predictor.predictor import Part
from neurotab.report.comparison import challenger_sections
from neurotab.report.events import log_sentence
from neurotab.report.terminal.page import Page
from neurotab.report.terminal.scores import show_held_out_scores
from neurotab.report.terminal.sections import show_sections
from neurotab.report.wording import (
    aim_sentence,
    amount,
    columns_by_kind,
    constraint_sentences,
    cutoff_sentence,
    label,
    percent,
    stamp_sentence,
    task_sentence,
)
from neurotab.table import Column, Schema, UnusedColumn
from neurotab.table.kinds.text import TextColumn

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
    _show_task(page, model)
    _show_columns(page, model.schema)
    for sentence in constraint_sentences(model, 2 * page.width):
        page.say(sentence, "  Guarantee".ljust(_LEAD))
    _show_some(page, provenance.notes, "  Note".ljust(_LEAD), _REMARKS_SHOWN)

    show_held_out_scores(page, model, brief=True)
    if model.drivers and (clear := [i for i in model.drivers.importances if i.is_clear]):
        page.gap()
        page.say(abridged([short(each.column) for each in clear], 56), "  Leans most on: ")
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
    room = page.width - _LEAD
    for title, columns in columns_by_kind(schema).items():
        # Those whose kind took some deciding come first, so that they are not the ones cut off.
        chosen = sorted(columns, key=lambda c: not c.reason)
        names = [short(c.name) + (f" ({c.reason})" if c.reason else "") for c in chosen]
        page.say(abridged(names, 2 * room - 16), f"  {title}".ljust(_LEAD))

    by_reason = defaultdict(list)
    for column in schema.unused:
        by_reason[column.explanation].append(short(column.name))
    reasons = list(by_reason.items())
    lines = [f"{abridged(names, room // 2)}: {why}" for why, names in reasons[:_REASONS_SHOWN]]
    if rest := [name for _, names in reasons[_REASONS_SHOWN:] for name in names]:
        lines.append(f"{abridged(rest, room // 2)}: see `neurotab describe`")
    for at, line in enumerate(lines):
        page.say(line, ("" if at else "  Set aside").ljust(_LEAD))


def show_description(page: Page, model: TrainedModel) -> None:
    """Add all that the model file says about the model. The scores come last, where the eye is."""
    provenance, target = model.provenance, model.target
    page.heading(f"A model of {short(target.name)}")
    page.say(stamp_sentence(model), "  ")
    _show_task(page, model)
    if target.task == "multiclass":
        page.say(
            f"The classes are {abridged([label(name) for name in target.classes], 600)}.", "  "
        )
    versions = ", ".join(f"{name} {number}" for name, number in provenance.versions.items())
    page.say(
        f"Trained on {provenance.trained_rows:,} of {count(provenance.rows, 'row')} in "
        f"{provenance.seconds.get('total', 0.0):.1f} s, with {provenance.design} and seed "
        f"{provenance.seed} ({versions}).",
        "  ",
    )
    if target.positive is not None:
        page.say(cutoff_sentence(target, model.cutoff), "  ")
    if model.aim:
        page.say(aim_sentence(model.aim), "  ")
    for sentence in constraint_sentences(model):
        page.say(sentence, "  ")
    for note in provenance.notes:
        page.say(note, "  - ")

    columns = model.schema.columns
    page.heading(f"Columns: {len(model.schema.used):,} used, of {len(columns):,}")
    page.table([[short(c.name), c.kind, _about(c)] for c in columns], "<<<")
    for part in model.predictor.parts:
        _show_part(page, part, is_alone=len(model.predictor.parts) == 1)
    show_held_out_scores(page, model)
    show_sections(page, challenger_sections(model))
    show_findings(page, "Findings", model.findings)


def _about(column: Column | UnusedColumn) -> str:
    if isinstance(column, UnusedColumn):
        return column.explanation
    facts = [fact for fact in (column.direction, column.reason) if fact]
    if column.categories is not None:
        levels = abridged([short(level, 20) for level in column.listed], 36)
        facts.append(count(len(column.categories), "value") + f": {levels}" * bool(levels))
    if isinstance(column, TextColumn):
        facts.append(count(len(column.vocabulary.hashes), "term"))
    if column.has_gaps:
        facts.append("has gaps")
    if column.missing:
        facts.append(f"{', '.join(map(label, column.missing))} taken as missing")
    return "; ".join(facts)


def _show_part(page: Page, part: Part, *, is_alone: bool) -> None:
    pack = part.pack
    say = "" if is_alone else f", with {percent(part.share)} of the say"
    page.heading(f"Recipe {short(pack.recipe.name)}: {count(pack.members, 'network')}{say}")
    layers = pack.layers()
    rows = [
        [layer.name, layer.activation, f"{layer.units:,}", f"{layer.parameters:,}"]
        for layer in layers
    ]
    total = ["total", "", "", f"{sum(layer.parameters for layer in layers):,}"]
    page.table([["Layer", "Activation", "Units", "Parameters"], *rows, total], "<<>>")
    if pack.history.epochs:
        page.gap()
        _show_history(page, pack.history)


def _show_history(page: Page, history: History) -> None:
    curves = {
        **history.training,
        **{f"validation {name}": curve for name, curve in history.validation.items()},
    }
    rows = [
        [_epoch(epoch), *map(amount, figures)]
        for epoch, *figures in zip(history.epochs, *curves.values(), strict=False)
    ]
    page.table([["Epoch", *curves], *rows], ">" * (len(curves) + 1))
    page.say(f"The weights kept are those of epoch {_epoch(history.kept_epoch)}.", "  ")


def _epoch(epoch: float) -> str:
    return f"{round(epoch, 2):,.10g}"
