"""What `explain` prints."""

from itertools import groupby
from operator import attrgetter

from neurotab.analysis.explain.drivers import ASSOCIATION_NOTE, Drivers
from neurotab.analysis.explain.effects import Effect
from neurotab.base.words import shortened
from neurotab.model.trained import TrainedModel
from neurotab.report.design import joint_sentence
from neurotab.report.effects import in_order, omitted_effects, omitted_values
from neurotab.report.terminal.page import Page
from neurotab.report.wording import (
    amount,
    drivers_sentence,
    families_sentence,
    label,
    lesser_drivers,
    percent,
    word_lists,
)
from neurotab.table import Target

_COLUMNS_SHOWN = 20
_BAR = 12


def show_drivers(page: Page, drivers: Drivers, model: TrainedModel) -> None:
    """Add the ranking of the columns, and the effect of each leading one."""
    target = model.target
    page.heading(f"What drives the predictions of {target.name}")
    page.say(f"{drivers_sentence(drivers)} {families_sentence(drivers)}".strip(), "  ")
    clear = [each for each in drivers.importances if each.is_clear]
    if clear:
        page.gap()
        largest = clear[0].value
        rows = [
            [
                each.column,
                _bar(each.value, largest),
                percent(each.share),
                _beside(each.value, largest),
                f"{_beside(each.low, largest)} to {_beside(each.high, largest)}",
            ]
            for each in clear[:_COLUMNS_SHOWN]
        ]
        page.table([["", "", "Share", "Rise", "95% range"], *rows], "<<>>>")
    for sentence in lesser_drivers(drivers, _COLUMNS_SHOWN):
        page.say(sentence, "  ")
    page.say(joint_sentence(model), "  ")
    if drivers.effects:
        what = "prediction" if target.task == "regression" else "probability"
        page.heading(f"How the {what} moves with each column")
        page.say(f"{drivers.effects_note} {omitted_effects(drivers, model)}", "  ")
        page.gap()
        for effect in drivers.effects:
            _show_effect(page, in_order(effect), target)
            page.say(omitted_values(effect, model.schema), "  ")
            page.gap()
    for column, each in groupby(drivers.words, attrgetter("column")):
        page.heading(f"The words that count most in {column}")
        for title, words in (own for pushes in each for own in word_lists(pushes, target)):
            page.say(f"{title}: {', '.join(words)}", "  ")
    page.gap()
    page.say(ASSOCIATION_NOTE)


def _bar(value: float, largest: float) -> str:
    filled = sum(value >= largest * (step + 0.5) / _BAR for step in range(_BAR))
    return ("█" * filled or "▏").ljust(_BAR)


def _beside(value: float, largest: float) -> str:
    """A number with the decimals that give `largest` three digits."""
    shown = amount(largest, digits=3)
    return f"{value:.2g}" if "e" in shown else f"{value:z,.{len(shown.partition('.')[2])}f}"


def _show_effect(page: Page, effect: Effect, target: Target) -> None:
    show = percent if target.classes else amount
    names = [label(name) if target.classes else name for name in shortened([*effect.predicted], 20)]
    side, curves = [effect.column], []
    for name, (output, curve) in zip(names, effect.predicted.items(), strict=True):
        side.append(f"  {name}")
        curves.append(curve)
        if effect.observed:
            side.append("    observed")
            curves.append(effect.observed[output])
    points = [
        [name, *map(show, figures)]
        for name, *figures in zip(shortened(effect.labels, 24), *curves, strict=False)
    ]
    # The points run across the page, and carry on below where they do not fit.
    while points:
        fitting = len(points)
        while (
            not page.fits(rows := list(zip(side, *points[:fitting], strict=True)), 1)
            and fitting > 1
        ):
            fitting -= 1
        page.table(rows, "<" + ">" * fitting)
        points = points[fitting:]
