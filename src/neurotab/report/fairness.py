"""Fairness and stand-ins, in words and tables. The terminal and HTML views share them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from neurotab.analysis.fairness import JUDGED_UNITS, MOST_CLASSES, Figure, Gap, Measure, Ratio
from neurotab.analysis.proxies import Proxy
from neurotab.analysis.segmentation import RARE
from neurotab.analysis.segments import Segments
from neurotab.base.words import abridged, count
from neurotab.report.wording import amount, class_words, cutoff_sentence, label, percent
from neurotab.table import Target

_FOUR_FIFTHS = 0.8
_PROXIES_SHOWN, _GAPS_NAMED = 10, 3
_TOO_FEW = "too few"

# For each measure that is shown: its table's title, and what its ratio says of two groups.
_OF_A_CLASS = {
    "share_flagged": (
        "Flagged as {yes}",
        "For {yes}, {a} rows are flagged {ratio} as often as {b}",
    ),
    "share_not_flagged": (
        "Not flagged as {yes}",
        "For {yes}, {a} rows go without the flag {ratio} as often as {b}",
    ),
    "false_positive_rate": (
        "False alarms: other rows flagged as {yes}",
        "Among rows without {yes}, {a} ones are flagged {ratio} as often as {b}",
    ),
    "false_negative_rate": (
        "Misses: cases of {yes} not flagged",
        "Among the cases of {yes}, {a} ones are missed {ratio} as often as {b}",
    ),
}
_OF_MANY = {"error_rate": ("Wrong answers", "{a} rows get a wrong answer {ratio} as often as {b}")}
_OF_NUMBERS = {
    "share_above_median": (
        "Predicted above the median",
        "{a} rows are predicted above the median {ratio} as often as {b}",
    ),
    "mean_prediction": (
        "Average prediction",
        "The average prediction for {a} is {ratio} that for {b}",
    ),
    "mae": ("Average error (MAE)", "The average error for {a} is {ratio} that for {b}"),
}
_AMOUNTS = {"mean_prediction", "mae"}
_SELECTIONS = {"share_flagged", "share_not_flagged", "share_above_median"}
_CALIBRATIONS = {
    "calibration": "rows",
    "calibration_if_flagged": "rows that are flagged",
    "calibration_if_not_flagged": "rows that are not flagged",
}

Rows = list[list[str]]  # the first holds the heads


@dataclass(frozen=True, kw_only=True)
class FairnessView:
    """All that a view says of one column."""

    lead: str
    findings: list[str]  # only what the intervals leave in no doubt
    tables: list[tuple[str, Rows]]  # each with its title
    notes: list[str]
    stand_ins: str
    stand_in_rows: Rows


def fairness_view(found: Segments, target: Target, cutoff: float | None) -> FairnessView:
    """With a `cutoff`, the lead also says which rows are flagged."""
    fairness = found.fairness
    differences: list[str] = []
    gaps: list[str] = []
    tables: list[tuple[str, Rows]] = []
    shown = _OF_A_CLASS if target.positive else _OF_MANY if target.classes else _OF_NUMBERS
    blocks = [(target.positive or "", fairness.measures, shown)]
    blocks += [(name, measures, _OF_A_CLASS) for name, measures in fairness.classes.items()]
    for name, measures, words in blocks:
        yes, is_one_of_many = class_words(target, name), measures is not fairness.measures
        for key, (title, claim) in words.items():
            if key not in measures or (is_one_of_many and key == "share_not_flagged"):
                continue
            ratio = measures[key].clearest
            # A difference in the flagged is one in the rest too, which is news only if it is large.
            if ratio and (key != "share_not_flagged" or (ratio.value or 0.0) < _FOUR_FIFTHS):
                differences.append(_claim(claim, ratio, yes, is_selection=key in _SELECTIONS))
            if key == "share_flagged" or not is_one_of_many:
                rows = _rate_rows(measures[key], amount if key in _AMOUNTS else percent)
                tables.append((title.format(yes=yes), rows))
        gaps += _gap_claims(
            measures, yes if target.classes else None, 1 if is_one_of_many else _GAPS_NAMED
        )
        if "calibration" in measures and not is_one_of_many:
            title = f"Calibration: the {f'share of {yes}' if target.classes else 'average'}"
            show = percent if target.classes else amount
            tables.append((title, _gap_rows(measures["calibration"], show)))
    judged = len(found.segments) - len(fairness.too_small)
    if judged < 2:
        lead = "Fewer than two groups are large enough to judge, so none are compared."
    elif differences:
        lead = "The groups clearly differ."
    else:
        lead = (
            "These rows show no clear difference between the groups' rates"
            f"{', though some predictions are off' * bool(gaps)}. The ranges say how large a "
            "difference they could hide."
        )
    if target.positive and cutoff is not None:
        # A model that flags no one treats all groups alike, which should reassure no one.
        is_idle = not any(figure.value for figure in fairness.measures["share_flagged"].groups)
        flagged = "No row reaches that, so none is" if is_idle else "Such rows are"
        lead += f" {cutoff_sentence(target, cutoff)} {flagged} flagged."
    return FairnessView(
        lead=lead,
        findings=[*differences, *gaps],
        tables=[(title, rows) for title, rows in tables if rows[1:]],
        notes=list(_notes(found, target, is_compared=judged > 1)),
        stand_ins=_stand_ins(found),
        stand_in_rows=_stand_in_rows(found),
    )


def _times(ratio: float | None) -> str:
    if ratio is None:
        return "any"
    # Rounding must not carry a ratio across 1, or across four fifths.
    is_close = any(0 < abs(ratio - mark) < 0.005 for mark in (0, _FOUR_FIFTHS, 1))
    return f"{ratio:,.{4 if is_close else 2}f}"


def _ratio_cells(ratio: Ratio) -> list[str]:
    value = "-" if ratio.value is None else _times(ratio.value)
    high = "or more" if ratio.high is None else f"to {_times(ratio.high)}"
    return [value, f"{_times(ratio.low)} {high}"]


def _claim(pattern: str, ratio: Ratio, yes: str, *, is_selection: bool) -> str:
    value, interval = _ratio_cells(ratio)
    claim = pattern.format(
        a=label(ratio.group), b=label(ratio.over), yes=yes, ratio=f"{value} times"
    )
    is_under = is_selection and ratio.high is not None and ratio.high < _FOUR_FIFTHS
    return f"{claim} ({interval}){', which is under four fifths' * is_under}."


def _gap_claims(measures: dict[str, Measure], yes: str | None, most: int) -> Iterator[str]:
    """For each of the first few groups that are off, the first way in which it is."""
    claims: dict[str, str] = {}
    for key, rows in _CALIBRATIONS.items():
        for gap in measures[key].groups if key in measures else ():
            if isinstance(gap, Gap) and gap.is_clear:
                stated, happened = gap.predicted or 0.0, gap.actual or 0.0
                what = (
                    f"expects {percent(stated)} to be cases of {yes}, and {percent(happened)} are"
                    if yes
                    else f"predicts {amount(stated)} on average, and they are {amount(happened)}"
                )
                claims.setdefault(gap.group, f"Of the {label(gap.group)} {rows}, it {what}.")
    yield from list(claims.values())[:most]
    if others := list(claims)[most:]:
        what = f"probabilities of {yes}" if yes else "predictions"
        yield f"Its {what} are also off for {abridged(list(map(label, others)), 200)}."


def _figure_cells(figure: Figure, show: Callable[[float], str]) -> list[str]:
    if figure.value is None or figure.low is None or figure.high is None:
        return ["-", _TOO_FEW]
    return [show(figure.value), f"{show(figure.low)} to {show(figure.high)}"]


def _rate_rows(measure: Measure, show: Callable[[float], str]) -> Rows:
    rows = [["", "Value", "95% range", "Ratio", "95% range"]]
    for figure in measure.groups:
        ratio = _ratio_cells(figure.ratio) if figure.ratio else ["", ""]
        ratio = ratio if figure.is_judged else ["-", _TOO_FEW]
        rows.append([figure.group, *_figure_cells(figure, show), *ratio])
    if measure.lowest_to_highest:
        rows.append(["Lowest / highest", "", "", *_ratio_cells(measure.lowest_to_highest)])
    return rows


def _gap_rows(measure: Measure, show: Callable[[float], str]) -> Rows:
    rows = [["", "Predicted", "Actual", "Gap", "95% range"]]
    for gap in measure.groups:
        both = ["-", "-"]
        if isinstance(gap, Gap) and gap.low is not None:
            both = [show(gap.predicted or 0.0), show(gap.actual or 0.0)]
        rows.append([gap.group, *both, *_figure_cells(gap, show)])
    return rows


def _notes(found: Segments, target: Target, *, is_compared: bool) -> Iterator[str]:
    fairness = found.fairness
    if is_compared and fairness.reference is not None:
        yield (
            f"Each ratio is to {label(fairness.reference)}, the largest group, and needs "
            f"{JUDGED_UNITS} independent rows behind both of its figures. The range of the "
            "lowest over the highest allows for having chosen that pair. A difference may come "
            "from the outcomes themselves, and is not proof of unfair treatment."
        )
    if fairness.too_small:
        names = [label(name) for name in fairness.too_small if name != RARE]
        if rare := len(fairness.too_small) - len(names):
            names.append(count(rare, "rare value"))
        yield (
            f"Too small to judge, with fewer than {JUDGED_UNITS} independent rows: "
            f"{abridged(names, 200)}."
        )
    if len(target.classes) > MOST_CLASSES:
        yield f"Only the {MOST_CLASSES} commonest classes are measured one by one."


def _stand_ins(found: Segments) -> str:
    proxies, column = found.proxies, label(found.column)
    uses = f"The model {'uses' if proxies.is_input else 'does not use'} {column} as an input."
    if not proxies.rows:
        return f"{uses} These rows are not enough to tell whether others stand in for it."
    rows = count(proxies.rows, "held-out row")
    if not (proxies.inputs or proxies.together):
        return f"{uses} On {rows}, no other input clearly stands in for it."
    more = len(proxies.inputs) - _PROXIES_SHOWN
    return (
        f"{uses} These inputs stand in for it: on {rows}, they tell a group from the rest. "
        "An AUC of 50% is guessing, and 100% gives the group away."
        + f" There are {more:,} weaker ones, which --json lists."
        * (more > 0)
    )


def _stand_in_rows(found: Segments) -> Rows:
    def row(proxy: Proxy) -> list[str]:
        return [
            "(the inputs together)" if proxy.column is None else proxy.column,
            proxy.group,
            percent(proxy.auc),
            f"{percent(proxy.low)} to {percent(proxy.high)}",
            {None: "", True: "yes", False: "unclear"}[proxy.is_driver],
        ]

    shown = filter(None, [*found.proxies.inputs[:_PROXIES_SHOWN], found.proxies.together])
    rows = list(map(row, shown))
    return [["Input", "Tells", "AUC", "95% range", "Driver"], *rows] if rows else []
