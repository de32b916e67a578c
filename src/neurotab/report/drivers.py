"""What `explain` prints: which columns matter, and how the prediction moves with them."""

from neurotab.model.drivers import ASSOCIATION_NOTE, Drivers, Effect
from neurotab.report.text import Page, short
from neurotab.report.words import amount, drivers_sentence, label, lesser_drivers, percent
from neurotab.table import Target

_COLUMNS_SHOWN = 20
_BAR = 12


def show_drivers(page: Page, drivers: Drivers, target: Target) -> None:
    """Add the ranking of the columns, and the effect of each leading one."""
    page.heading(f"What drives the predictions of {short(target.name)}")
    page.say(drivers_sentence(drivers), "  ")
    clear = [each for each in drivers.importances if each.is_clear]
    if clear:
        page.gap()
        largest = clear[0].value
        rows = [
            [
                short(each.column, 24),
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
    if drivers.effects:
        what = "prediction" if target.task == "regression" else "probability"
        page.heading(f"The average {what} if every row had the same value")
        for effect in drivers.effects:
            _show_effect(page, effect, target)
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
    names = [label(name, 20) if target.classes else short(name, 20) for name in effect.predicted]
    side = [short(effect.column, 24), *(f"  {name}" for name in names)]
    points = [
        [short(name, 24), *map(show, figures)]
        for name, *figures in zip(effect.labels, *effect.predicted.values(), strict=False)
    ]
    # The points run across the page, and carry on below where they do not fit.
    while points:
        fitting = len(points)
        while (
            not page.fits(rows := list(zip(side, *points[:fitting], strict=True))) and fitting > 1
        ):
            fitting -= 1
        page.table(rows, "<" + ">" * fitting)
        points = points[fitting:]
    page.gap()
