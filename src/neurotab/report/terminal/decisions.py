"""What `explain` and `threshold` print."""

from itertools import groupby
from operator import attrgetter

from neurotab.analysis.cutoff import Outcome, Threshold
from neurotab.analysis.explain.drivers import ASSOCIATION_NOTE, Drivers
from neurotab.analysis.explain.effects import Effect
from neurotab.base.words import count, short
from neurotab.report.terminal.page import Page
from neurotab.report.wording import (
    WEIGHTS_NOTE,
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

_FEW_ROWS = 30
_OTHERS = {
    "half": "the cut-off 0.5",
    "everyone": "acting on everyone",
    "no_one": "acting on no one",
}


def show_drivers(page: Page, drivers: Drivers, target: Target) -> None:
    """Add the ranking of the columns, and the effect of each leading one."""
    page.heading(f"What drives the predictions of {short(target.name)}")
    page.say(f"{drivers_sentence(drivers)} {families_sentence(drivers)}".strip(), "  ")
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
        page.heading(f"How the {what} moves with each column")
        page.say(drivers.effects_note, "  ")
        page.gap()
        for effect in drivers.effects:
            _show_effect(page, effect, target)
    for column, each in groupby(drivers.words, attrgetter("column")):
        page.heading(f"The words that count most in {short(column)}")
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
    names = [label(name, 20) if target.classes else short(name, 20) for name in effect.predicted]
    side, curves = [short(effect.column, 24)], []
    for name, (output, curve) in zip(names, effect.predicted.items(), strict=True):
        side.append(f"  {name}")
        curves.append(curve)
        if effect.observed:
            side.append("    observed")
            curves.append(effect.observed[output])
    points = [
        [short(name, 24), *map(show, figures)]
        for name, *figures in zip(effect.labels, *curves, strict=False)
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


def show_threshold(page: Page, threshold: Threshold, *, is_weighted: bool = False) -> None:
    """Add the chosen cut-off, and what it would have done beside the obvious policies."""
    positive, chosen, costs = label(threshold.positive), threshold.chosen, threshold.costs
    if not chosen.flagged:
        page.heading("Act on no one: acting costs more than it saves, even at the highest risks")
    else:
        page.heading(f"Act where the probability of {positive} is at least {chosen.cutoff:.4g}")
        wanted = percent(threshold.wanted or 0.0)
        why = {
            "cost": "This cut-off costs the least.",
            "recall": f"This is the highest cut-off that finds {wanted} of the {positive} rows.",
            "precision": f"This finds the most {positive} rows while {wanted} of those acted on "
            f"are {positive}.",
        }
        page.say(why[threshold.goal], "  ")
        if threshold.goal != "cost":
            page.say("On new rows it will fall short of that about half of the time.", "  ")
        if chosen.flagged < _FEW_ROWS:
            rest_on = count(max(round(chosen.flagged), 1), "row")
            rest_on = f"the weight of {rest_on}" if is_weighted else rest_on
            page.say(f"It rests on only {rest_on}, so its figures are rough.", "  ")
    if costs:
        page.say(
            f"Each {positive} that is not prevented costs {costs.miss_cost:,.10g}. Acting on a row "
            f"costs {costs.action_cost:,.10g}, and works {percent(costs.save_rate)} of the time.",
            "  ",
        )

    page.heading(
        f"What it would have done on {count(threshold.rows, 'row')}, each scored as if new"
    )
    heads = ["", "Acted on", "Found", "Missed", "Recall", "Precision", *(["Cost"] if costs else [])]
    policies = {
        "This cut-off": chosen,
        "Cut-off 0.5": threshold.half,
        "Everyone": threshold.everyone,
        "No one": threshold.no_one,
    }
    rows = [[name, *_figures(outcome)] for name, outcome in policies.items()]
    page.table([heads, *rows], "<" + ">" * (len(heads) - 1))
    if is_weighted:
        page.say(f"{WEIGHTS_NOTE} An average row weighs 1.", "  ")
    if gains := threshold.gains:
        changes = [
            f"{_money(abs(gain))} {'less' if gain > 0 else 'more'} than {_OTHERS[name]}"
            if gain
            else f"the same as {_OTHERS[name]}"
            for name, gain in gains.items()
        ]
        page.say(f"It costs {', '.join(changes[:-1])}, and {changes[-1]}.", "  ")


def _figures(outcome: Outcome) -> list[str]:
    return [
        *(f"{rows:z,.0f}" for rows in (outcome.flagged, outcome.caught, outcome.missed)),
        percent(outcome.recall),
        "-" if outcome.precision is None else percent(outcome.precision),
        *([] if outcome.cost is None else [_money(outcome.cost)]),
    ]


def _money(value: float) -> str:
    return amount(value, digits=3)
