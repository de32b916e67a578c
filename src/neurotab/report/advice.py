"""What to do with a model: how many rows to act on, or how far to trust one prediction."""

from operator import attrgetter

import numpy as np

from neurotab.analysis.acting import point_at, points_near
from neurotab.analysis.cutoff import Costs, Outcome, Tradeoff, outcome_at
from neurotab.base.words import count
from neurotab.metrics import Reliability
from neurotab.metrics.curves import Bands
from neurotab.model.evaluate import Assessment, nearest_point
from neurotab.model.seen import LOG_REMEDY
from neurotab.model.trained import TrainedModel
from neurotab.report.cutoff import NO_ONE, costs_sentence, rough_notes
from neurotab.report.sections import Section
from neurotab.report.wording import (
    amount,
    beats_guessing,
    caution,
    class_words,
    money,
    percent,
)

_TITLE = "What to do"
_NO_COSTS = (
    "No costs are saved in the model. Given what a case and an action cost, "
    "`neurotab threshold` finds where acting stops paying."
)
# Up to each share of cases, the shares of the rows that the table tries. It suggests the second.
_SHARES = {
    0.03: np.array([0.01, 0.02, 0.05, 0.1, 0.2]),
    0.6: np.array([0.05, 0.1, 0.2, 0.3, 0.5]),
    np.inf: np.array([0.3, 0.5, 0.7, 0.8, 0.9]),
}
_SUREST, _RELIABLE = np.array([0.2, 0.5, 0.8, 1.0]), 0.9
_BANDS_SHOWN = 5


def advice_sections(model: TrainedModel, scored: Assessment) -> list[Section]:
    """One section, whose first sentence leads, or none if too little is known of these rows."""
    curves, counts = scored.curves, scored.counts
    if caution(scored):
        lead = "Test it on rows that it did not train on, before you plan."
        return [Section(_TITLE, [lead, *[LOG_REMEDY] * bool(model.derivation)])]
    if not beats_guessing(scored):
        return [Section(_TITLE, ["Do not act on its predictions until a test shows their worth."])]
    if counts and counts.caught[-1]:
        return _how_many(model, scored, counts)
    if curves and curves.bands:
        return [_how_close(curves.bands, model.predictor.calibration.floor)]
    return [_how_sure(curves.reliability)] if curves and curves.reliability else []


def _how_many(model: TrainedModel, scored: Assessment, counts: Tradeoff) -> list[Section]:
    costs = model.aim.costs if model.aim else None
    shares = next(own for most, own in _SHARES.items() if counts.caught[-1] < most * counts.rows)
    options = [outcome_at(counts, point, costs) for point in points_near(counts, shares)]
    # The rows that chose the cut-off have counts of their own, at every possible choice.
    own = model.tradeoff if model.tradeoff and not scored.held_out else None
    own = own if own and own.source == counts.source else None
    chosen = None
    for counted in filter(None, [counts, own] if model.has_chosen_cutoff else []):
        if (point := point_at(counted, model.cutoff)) is not None:
            chosen = outcome_at(counted, point, costs)
    if not (chosen or options):
        return []
    nearest = nearest_point(counts, model.cutoff)
    suggested = nearest if model.has_chosen_cutoff else points_near(counts, shares[1:2])[0]
    led = chosen or outcome_at(counts, suggested, costs)
    lines = [each for each in options if each.flagged != led.flagged] + [led] * bool(led.flagged)
    lines.sort(key=attrgetter("flagged"))

    yes = class_words(model.target)
    sentences = _plan(led, counts.rows, yes, is_chosen=bool(chosen), has_costs=bool(costs))
    if costs and led.flagged:
        sentences.append(_gains_sentence(led, outcome_at(counts, -1, costs), costs))
    remarks = [costs_sentence(costs, yes)] if costs else []
    remarks += rough_notes(led, scored.is_weighted)
    if counts.source != scored.source:
        remarks.append(f"These figures are from {counts.source}.")
    if model.aim and own:
        remarks.append("The cut-off was chosen on these rows, so new ones may do a little worse.")
    if scored.is_weighted:
        remarks.append("Rows count by their weight, and an average row weighs 1.")
    if model.has_chosen_cutoff and not chosen:
        remarks.append(f"That is the nearest line to the model's cut-off, {_chance(model.cutoff)}.")
    remarks += [] if costs else [_NO_COSTS]
    heads = ["From a chance of", "Rows to act on", "Cases reached", "Hit rate"]
    rows = [_cells(each, counts.rows, costs, is_chosen=each is chosen) for each in lines]
    table = [heads + ["Gain"] * bool(costs), *rows] if rows else []
    stressed = 1 + lines.index(led) if led.flagged else None
    return [Section(_TITLE, sentences, table, [" ".join(remarks)], stressed=stressed)]


def _cells(outcome: Outcome, rows: int, costs: Costs | None, *, is_chosen: bool) -> list[str]:
    return [
        _chance(outcome.cutoff) + " (chosen)" * is_chosen,
        f"{outcome.flagged:,.0f} ({percent(outcome.flagged / rows)})",
        f"{outcome.caught:,.0f} ({percent(outcome.recall)})",
        percent(outcome.precision or 0.0),
        *([money(_gain(outcome, costs))] if costs else []),
    ]


def _gain(outcome: Outcome, costs: Costs) -> float:
    """Over acting on no one."""
    return costs.miss_cost * costs.save_rate * outcome.caught - costs.action_cost * outcome.flagged


def _gains_sentence(led: Outcome, everyone: Outcome, costs: Costs) -> str:
    def gains(change: float) -> str:
        return f"{'loses' if change < 0 else 'gains'} {money(abs(change))}"

    gain = _gain(led, costs)
    rate = money(1000 * abs(gain) / everyone.flagged)
    sentence = f"Against acting on no one, it {gains(gain)}, or {rate} for each 1,000 rows."
    if not led.cutoff:
        return sentence
    return f"{sentence} Against acting on everyone, it {gains(gain - _gain(everyone, costs))}."


def _plan(led: Outcome, rows: int, yes: str, *, is_chosen: bool, has_costs: bool) -> list[str]:
    if not led.flagged:
        return [f"{NO_ONE}." if has_costs else "Act on no one: no row reaches the chosen cut-off."]
    if not led.cutoff:
        return ["Act on everyone: the chosen cut-off leaves no row out."]
    return [
        f"{'Act on' if is_chosen else 'Start with'} the rows whose chance of {yes} is "
        f"{_chance(led.cutoff)} or more: here {led.flagged:,.0f} of {count(rows, 'row')}.",
        f"That reaches {led.caught:,.0f} of the {led.caught + led.missed:,.0f} cases. Of the rows "
        f"acted on, {percent(led.precision or 0.0)} are cases (the hit rate), against "
        f"{percent((led.caught + led.missed) / rows)} of all rows.",
    ]


def _chance(cutoff: float) -> str:
    """With the digits that `threshold` prints."""
    return f"{100 * cutoff:.4g}%"


def _how_close(bands: Bands, floor: float | None) -> Section:
    lowest = -np.inf if floor is None else floor
    last = len(bands.predicted) - 1
    shown = np.unique((np.linspace(0.1, 0.9, _BANDS_SHOWN) * last).round().astype(int)).tolist()

    def cells(at: int) -> list[str]:
        centre = bands.predicted[at]
        ends = (amount(max(centre + miss[at], lowest)) for miss in (bands.low, bands.high))
        return [amount(centre), amount(bands.actual[at]), " to ".join(ends)]

    rows, middle = list(map(cells, shown)), len(shown) // 2
    return Section(
        _TITLE,
        [
            "Plan with a range, and not with one number.",
            f"Where it predicted about {rows[middle][0]}, 9 rows in 10 turned out at "
            f"{rows[middle][2]}.",
        ],
        [["Where it predicted", "Real average", "9 rows in 10"], *rows],
        ["`neurotab predict --interval 0.9` gives each row a range of its own."],
        stressed=1 + middle,
    )


def _how_sure(curve: Reliability) -> Section:
    shares, right, stated = curve.share[::-1], curve.observed[::-1], curve.stated[::-1]
    taken = shares.cumsum()
    ends = np.unique(np.abs(taken - _SUREST[:, None]).argmin(axis=1))
    rows = [
        [
            "All" if end == len(taken) - 1 else f"The surest {taken[end]:.0%}",
            *(percent((shares * part).cumsum()[end] / taken[end]) for part in (stated, right)),
        ]
        for end in ends.tolist()
    ]
    if right[0] < _RELIABLE:
        lead = "Have someone check its answers: even the surest are sometimes wrong."
    elif right[-1] < _RELIABLE:
        lead = "Rely on its surest answers, and have someone check the least sure."
    else:
        lead = "Rely on its answers: even the least sure are nearly always right."
    return Section(
        _TITLE,
        [
            lead,
            f"It is right for {percent(right[0])} of the surest {shares[0]:.0%} of the rows, and "
            f"for {percent(right[-1])} of the least sure {shares[-1]:.0%}.",
        ],
        [["Rows", "Chance that it states", "Really right"], *rows],
    )
