"""What a model is made of, in tables for both views: its columns, layers and history."""

from collections import defaultdict
from dataclasses import replace

from neurotab.base.words import abridged, count, shortened
from neurotab.model.trained import TrainedModel
from neurotab.network.pack import History
from neurotab.predictor.predictor import Part
from neurotab.report.sections import Section
from neurotab.report.wording import amount, label, percent
from neurotab.table import Column, Schema, UnusedColumn
from neurotab.table.kinds.text import TextColumn

_GROUPS_LISTED, _ROOM_FOR_NAMES, _ROOM_FOR_FOUND = 60, 700, 200


def columns_section(schema: Schema) -> Section:
    """Each column's kind, and what was decided about it."""
    rows = [[column.name, column.kind, _about(column)] for column in schema.columns]
    return Section(
        f"Columns: {len(schema.used):,} used, of {len(rows):,}",
        table=[["Column", "Kind", "About it"], *rows],
        names=2,
        ends_in_words=True,
    )


def column_groups_section(schema: Schema) -> Section:
    """The same, with like columns on one line, and first those that were set aside."""
    every = columns_section(schema)
    groups = defaultdict(list)
    for column in sorted(schema.columns, key=lambda each: not isinstance(each, UnusedColumn)):
        kind = "Set aside" if isinstance(column, UnusedColumn) else column.title
        groups[kind, _about(column)].append(column.name)
    rows = [[abridged(names, _ROOM_FOR_NAMES), *shared] for shared, names in groups.items()]
    rest = sum(map(len, list(groups.values())[_GROUPS_LISTED:]))
    remarks = [f"`neurotab describe` lists the other {rest:,}."] * bool(rest)
    return replace(every, table=[every.table[0], *rows[:_GROUPS_LISTED]], remarks=remarks)


def _about(column: Column | UnusedColumn) -> str:
    if isinstance(column, UnusedColumn):
        return column.explanation
    facts = [fact for fact in (column.direction, column.reason) if fact]
    if column.categories is not None:
        levels = abridged(shortened(column.listed, 36), 36)
        facts.append(count(len(column.categories), "value") + f": {levels}" * bool(levels))
    if isinstance(column, TextColumn):
        facts.append(count(len(column.vocabulary.hashes), "term"))
    if column.has_gaps:
        facts.append("has gaps")
    if column.missing:
        facts.append(f"{', '.join(map(label, column.missing))} taken as missing")
    return "; ".join(facts)


def training_sentence(model: TrainedModel) -> str:
    """From how many rows, how and with which versions."""
    made = model.provenance
    versions = ", ".join(f"{name} {number}" for name, number in made.versions.items())
    return (
        f"Trained on {made.trained_rows:,} of {count(made.rows, 'row')} in "
        f"{made.seconds.get('total', 0.0):.1f} s ({made.design}, seed {made.seed}), "
        f"with {versions}."
    ) + _found_sentences(found_inputs(model))


def found_inputs(model: TrainedModel) -> dict[str, list[str]]:
    """The numbers that are also read as codes, and the inputs that several columns give."""
    variables = model.schema.variables
    names = [variable.column.name for variable in variables]
    found: dict[str, list[str]] = {"codes": [], "combinations": [], "ratios": []}
    for encoder in model.predictor.encoders:
        for first, *others in encoder.combinations.hasher.places if encoder.combinations else ():
            if others:
                found["combinations"].append(" & ".join(sorted(names[p] for p in (first, *others))))
            elif not variables[first].is_code:
                found["codes"].append(names[first])
        if ratios := encoder.scalars.ratios:
            each = zip(ratios.firsts, ratios.divides, ratios.seconds, strict=True)
            found["ratios"] += [f"{names[a]} {'-/'[int(sign)]} {names[b]}" for a, sign, b in each]
    return {sort: list(dict.fromkeys(own)) for sort, own in found.items()}


def joint_sentence(model: TrainedModel) -> str:
    """A caution for the drivers, which move one column at a time, if the model reads pairs."""
    found = found_inputs(model)
    if not (joint := [*found["ratios"], *found["combinations"]]):
        return ""
    shown = f"The model reads some columns together: {abridged(joint, _ROOM_FOR_FOUND)}."
    if not found["ratios"]:
        return shown
    return (
        f"{shown} Moving one column alone also moves its ratio or difference, so where the two "
        "usually move together, its share and its effect overstate what it does by itself."
    )


def _found_sentences(found: dict[str, list[str]]) -> str:
    openings = {
        "codes": "These numbers are also read as codes",
        "combinations": "These columns are also read together",
        "ratios": "These ratios and differences are inputs too",
    }
    return "".join(
        f" {openings[sort]}: {abridged(own, _ROOM_FOR_FOUND)}."
        for sort, own in found.items()
        if own
    )


def layers_section(part: Part, *, is_alone: bool) -> Section:
    """One pack's layers, with their parameters."""
    pack, say = part.pack, "" if is_alone else f", with {percent(part.share)} of the say"
    layers = pack.layers()
    rows = [
        [layer.name, layer.activation, f"{layer.units:,}", f"{layer.parameters:,}"]
        for layer in layers
    ]
    total = ["total", "", "", f"{sum(layer.parameters for layer in layers):,}"]
    return Section(
        f"Recipe {pack.recipe.name}: {count(pack.members, 'network')}{say}",
        table=[["Layer", "Activation", "Units", "Parameters"], *rows, total],
        names=2,
    )


def history_rows(history: History) -> list[list[str]]:
    """A line of heads, and then each recorded epoch's figures."""
    curves = {
        **history.training,
        **{f"validation {name}": curve for name, curve in history.validation.items()},
    }
    rows = [
        [_epoch(epoch), *map(amount, figures)]
        for epoch, *figures in zip(history.epochs, *curves.values(), strict=False)
    ]
    return [["Epoch", *curves], *rows]


def kept_sentence(history: History) -> str:
    """Which of the epochs gave the weights."""
    return f"The weights kept are those of epoch {_epoch(history.kept_epoch)}."


def _epoch(epoch: float) -> str:
    return f"{round(epoch, 2):,.10g}"
