"""A column's effect as both views show it: in order, and with what is left out counted."""

from dataclasses import replace
from typing import TypeVar

from neurotab.analysis.explain.drivers import Drivers
from neurotab.analysis.explain.effects import Effect
from neurotab.base.words import count
from neurotab.model.trained import TrainedModel
from neurotab.table import Schema
from neurotab.table.kinds.number import NumberColumn

_Figure = TypeVar("_Figure")


def in_order(effect: Effect) -> Effect:
    """Sort categories by the first output's effect, highest first. Numbers keep their order."""
    if effect.is_curve:
        return effect
    first = next(iter(effect.predicted.values()))
    order = sorted(range(len(first)), key=lambda at: -first[at])

    def ordered(figures: tuple[_Figure, ...]) -> tuple[_Figure, ...]:
        return tuple(figures[at] for at in order) if figures else ()

    return replace(
        effect,
        labels=ordered(effect.labels),
        predicted={name: ordered(curve) for name, curve in effect.predicted.items()},
        observed={name: ordered(curve) for name, curve in effect.observed.items()},
        rows=ordered(effect.rows),
    )


def omitted_values(effect: Effect, schema: Schema) -> str:
    """A sentence that counts the categories without an effect, if there are any."""
    column = next((each for each in schema.used if each.name == effect.column), None)
    if isinstance(column, NumberColumn) and not effect.is_curve:
        return (
            f"The model reads these numbers as codes. These are the {len(effect.labels)} commonest."
        )
    levels = set((column and column.categories) or ())
    shown = len(levels.intersection(effect.labels))
    if shown in (0, len(levels)):
        return ""
    rest = len(levels) - shown
    return f"These are the {shown} commonest of {len(levels):,} values. Not shown: {rest:,} rarer."


def omitted_effects(drivers: Drivers, model: TrainedModel) -> str:
    """Sentences that count the clear columns and the classes without an effect."""
    sentences, classes = [], model.target.classes
    drawn = max((len(effect.predicted) for effect in drivers.effects), default=0)
    if model.target.task == "multiclass" and 0 < drawn < len(classes):
        sentences.append(
            f"Each column has the {drawn} of {len(classes):,} classes that move most with it, in "
            f"that order. Not shown: {len(classes) - drawn:,} that move less."
        )
    shown = {effect.column for effect in drivers.effects} | {each.column for each in drivers.words}
    rest = sum(each.is_clear and each.column not in shown for each in drivers.importances)
    if drawn and rest:
        sentences.append(f"No effect is shown for {count(rest, 'more column')} in the ranking.")
    return " ".join(sentences)
