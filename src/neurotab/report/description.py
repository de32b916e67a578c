"""What `describe` prints: every column, layer, epoch and score."""

from neurotab.model.predictor import Part
from neurotab.model.trained import TrainedModel
from neurotab.network.pack import History
from neurotab.report.scores import show_held_out_scores
from neurotab.report.summary import show_findings
from neurotab.report.text import Page, listed, short
from neurotab.report.words import amount, cutoff_sentence, label, percent, task_sentence
from neurotab.table import Column
from neurotab.table.table import count


def show_description(page: Page, model: TrainedModel) -> None:
    """Add all that the model file says about the model. The scores come last, where the eye is."""
    provenance, target = model.provenance, model.target
    page.heading(f"A model of {short(target.name)}")
    page.say(task_sentence(target, model.prior), "  ")
    if target.task == "multiclass":
        page.say(f"The classes are {listed([label(name) for name in target.classes], 600)}.", "  ")
    versions = ", ".join(f"{name} {number}" for name, number in provenance.versions.items())
    page.say(
        f"Trained on {provenance.trained_rows:,} of {count(provenance.rows, 'row')} in "
        f"{provenance.seconds.get('total', 0.0):.1f} s, with {provenance.design} and seed "
        f"{provenance.seed} ({versions}).",
        "  ",
    )
    if target.positive is not None:
        page.say(cutoff_sentence(target, model.cutoff), "  ")
    for note in provenance.notes:
        page.say(note, "  - ")

    page.heading(f"Columns: {len(model.used_columns):,} used, of {len(model.columns):,}")
    page.table([[short(c.name), c.kind, _about(c)] for c in model.columns], "<<<")
    for part in model.predictor.parts:
        _show_part(page, part, is_alone=len(model.predictor.parts) == 1)
    show_held_out_scores(page, model)
    show_findings(page, "Findings", model.findings)


def _about(column: Column) -> str:
    facts = [column.reason] if column.reason else []
    if column.kind == "category":
        levels = listed([short(level, 20) for level in column.levels], 36)
        facts.append(f"{count(len(column.levels), 'value')}: {levels}")
    if column.kind != "unused" and column.has_gaps:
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
