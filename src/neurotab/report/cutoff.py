"""A chosen cut-off beside the obvious policies, in words and a table for both views."""

from neurotab.analysis.cutoff import Costs, Outcome, Threshold
from neurotab.base.words import count
from neurotab.model.trained import TrainedModel
from neurotab.report.sections import Section
from neurotab.report.wording import WEIGHTS_NOTE, class_words, money, percent

NO_ONE = "Act on no one: acting costs more than it saves, even at the highest risks"

_FEW_ROWS = 30
_OTHERS = {
    "half": "the cut-off 0.5",
    "everyone": "acting on everyone",
    "no_one": "acting on no one",
}


def threshold_sections(threshold: Threshold, model: TrainedModel) -> list[Section]:
    """The choice, and then what it would have done."""
    is_weighted = model.provenance.weight is not None
    yes = class_words(model.target)
    return [_choice(threshold, yes, is_weighted), _policies(threshold, is_weighted)]


def costs_sentence(costs: Costs, yes: str) -> str:
    """What the money rests on."""
    return (
        f"Each case of {yes} that is not prevented costs {costs.miss_cost:,.10g}. Acting on a row "
        f"costs {costs.action_cost:,.10g}, and works {percent(costs.save_rate)} of the time."
    )


def rough_notes(chosen: Outcome, is_weighted: bool) -> list[str]:
    """A note, if few rows reach the cut-off."""
    if not 0 < chosen.flagged < _FEW_ROWS:
        return []
    rows = "the weight of " * is_weighted + count(max(round(chosen.flagged), 1), "row")
    return [f"It rests on only {rows}, so its figures are rough."]


def _choice(threshold: Threshold, yes: str, is_weighted: bool) -> Section:
    chosen, wanted = threshold.chosen, percent(threshold.wanted or 0.0)
    costs = [costs_sentence(threshold.costs, yes)] if threshold.costs else []
    if not chosen.flagged:
        return Section(NO_ONE, costs)
    luck = "On new rows it will fall short of that about half of the time."
    why = {
        "cost": ["This cut-off costs the least."],
        "recall": [f"This is the highest cut-off that finds {wanted} of the cases of {yes}.", luck],
        "precision": [
            f"This finds the most cases of {yes} while {wanted} of the rows acted on are such.",
            luck,
        ],
    }
    return Section(
        f"Act where the probability of {yes} is at least {chosen.cutoff:.4g}",
        [*why[threshold.goal], *rough_notes(chosen, is_weighted), *costs],
    )


def _policies(threshold: Threshold, is_weighted: bool) -> Section:
    heads = ["", "Acted on", "Found", "Missed", "Recall", "Precision"]
    policies = {
        "This cut-off": threshold.chosen,
        "Cut-off 0.5": threshold.half,
        "Everyone": threshold.everyone,
        "No one": threshold.no_one,
    }
    rows = [[name, *_figures(outcome)] for name, outcome in policies.items()]
    remarks = [f"{WEIGHTS_NOTE} An average row weighs 1."] * is_weighted
    if gains := threshold.gains:
        changes = [
            f"{money(abs(gain))} {'less' if gain > 0 else 'more'} than {_OTHERS[name]}"
            if gain
            else f"the same as {_OTHERS[name]}"
            for name, gain in gains.items()
        ]
        remarks.append(f"It costs {', '.join(changes[:-1])}, and {changes[-1]}.")
    return Section(
        f"What it would have done on {count(threshold.rows, 'row')}, each scored as if new",
        table=[heads + ["Cost"] * bool(threshold.costs), *rows],
        remarks=remarks,
        stressed=1,
    )


def _figures(outcome: Outcome) -> list[str]:
    return [
        *(f"{rows:z,.0f}" for rows in (outcome.flagged, outcome.caught, outcome.missed)),
        percent(outcome.recall),
        "-" if outcome.precision is None else percent(outcome.precision),
        *([] if outcome.cost is None else [money(outcome.cost)]),
    ]
