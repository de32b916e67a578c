"""A comparison of models in words and tables, for the terminal and the HTML report."""

from collections.abc import Mapping

from neurotab.analysis.compare import Breakdown, Comparison, Difference, loss_name, loss_words
from neurotab.base.words import abridged, count
from neurotab.metrics import Score
from neurotab.model.trained import TrainedModel
from neurotab.report.sections import Section
from neurotab.report.wording import (
    SHORT_NAMES,
    amount,
    class_words,
    label,
    leading_metrics,
    metric_meaning,
    percent,
    show_metric,
)

_MODELS_ACROSS = 3
_FAMILIES = {"linear": "a linear model", "trees": "boosted trees"}
_OUTCOMES = {
    "better": "{} {} better than the network.",
    "as good": "{} {} as good as the network, as far as these rows show.",
    "cannot tell": "These rows are too few to tell {} from the network.",
    "worse": "The network is better than {}.",
}
_CLOSE = 0.05  # of the network's loss


def difference_cells(found: Difference | None) -> list[str]:
    """A difference, its range and its verdict, with the decimals that the range needs."""
    if found is None:
        return ["-", "too few rows", "cannot tell"]
    widest = amount(max(found.high - found.low, abs(found.value) / 100), digits=2)
    form = "+.2g" if "e" in widest else f"+,.{min(len(widest.partition('.')[2]), 5)}f"

    def show(figure: float) -> str:
        # The verdict rests on which side of zero an end lies, so rounding must not hide that.
        text = f"{figure:{form}}"
        return text if text.strip("+-0.") else f"{figure:+.1g}"

    return [show(found.value), f"{show(found.low)} to {show(found.high)}", found.verdict]


def comparison_sections(found: Comparison) -> list[Section]:
    """The verdict first, and then what it rests on."""
    sections = [_verdict(found)]
    if found.scores:
        sections.append(_scores(found))
    sections.append(_changes(found))
    return sections + [_breakdown(found, each) for each in found.by]


def _verdict(found: Comparison) -> Section:
    loss, (pair, *others) = loss_words(found.target), found.pairs
    if found.winner:
        beaten = " and ".join(name for name in found.models if name != found.winner)
        title = f"{found.winner} is better than {'every other model' if others else beaten}"
        if not others and pair.verdict == "worse":
            title = f"{pair.model} is worse than {pair.reference}"
    else:
        title = f"Cannot tell which model is {'best' if others else 'better'}"
    if pair.difference is None:
        why = (
            f"The {count(found.fair_rows, 'fair row')} of {found.source} are too few, or hold too "
            "few subjects or rarer outcomes, for a verdict."
            if found.fair_rows
            else f"None of the {count(found.rows, 'row')} of {found.source} is fair to every model."
        )
        return Section(title, [f"{why} Give more rows that no model trained on.", *found.notes])
    if others:
        heads = ["Model", "Against", "Difference", "Range", "Verdict"]
        rows = [
            [each.model, each.reference, *difference_cells(each.difference)] for each in found.pairs
        ]
        how = (
            f"Each difference is in {loss}, so below zero is better. The ranges are widened so "
            f"that all {len(rows)} hold together 95% of the time."
        )
        return Section(title, [how], [heads, *rows], found.notes, names=2)
    value, ends, _ = difference_cells(pair.difference)
    sentence = (
        f"The {loss} of {pair.model}, less that of {pair.reference}, is {value} (95% range "
        f"{ends}). Below zero is better."
    )
    if not found.winner:
        sentence += " The range takes in zero, so the difference may be luck."
    return Section(title, [sentence, *found.notes])


def _scores(found: Comparison) -> Section:
    scores = list(found.scores.values())
    leading = dict.fromkeys([loss_name(found.target), *leading_metrics(scores[0])])
    figures = {
        name: [
            show_metric(name, each.metrics[name].value) if name in each.metrics else "-"
            for each in scores
        ]
        for name in leading
    }
    rows = f"{found.fair_rows:,} of " * (found.fair_rows < found.rows) + count(found.rows, "row")
    title = f"{'Weighted scores' if scores[0].is_weighted else 'Scores'} on {rows}: {found.source}"
    if len(scores) > _MODELS_ACROSS:
        table = [
            ["", *map(SHORT_NAMES.__getitem__, leading)],
            *zip(found.models, *figures.values(), strict=True),
        ]
        return Section(title, table=table, optional=range(len(leading), 2, -1))
    heads = ["", *found.models]
    lines = ([metric_meaning(name, found.target), *cells] for name, cells in figures.items())
    return Section(title, table=[heads, *lines])


def _changes(found: Comparison) -> Section:
    sentences = []
    for pair in found.pairs:
        if pair.reference != found.models[0]:
            continue
        changes, switch = pair.changes, f"From {pair.reference} to {pair.model}"
        if changes.changed is None:
            sentences.append(
                f"{switch}, half of the predictions move by {amount(changes.median_shift or 0)} or "
                f"more, and one in twenty by {amount(changes.large_shift or 0)} or more."
            )
            continue
        moves = [f"{m.rows:,} from {label(m.before)} to {label(m.after)}" for m in changes.moves]
        sentences.append(
            f"{switch}, {changes.changed:,} of {count(changes.rows, 'decision')} change "
            f"({percent(changes.changed / changes.rows)}): {abridged(moves, 150)}."
            if moves
            else f"{switch}, no decision changes."
        )
    if found.target.positive is not None and found.scores:
        cutoffs = {name: f"{each.cutoff:.4g}" for name, each in found.scores.items()}
        if len(set(cutoffs.values())) > 1:
            each = ", ".join(f"{cutoff} for {name}" for name, cutoff in cutoffs.items())
            sentences.append(f"Each says {class_words(found.target)} from its own cut-off: {each}.")
    return Section("What would change", sentences)


def _breakdown(found: Comparison, by: Breakdown) -> Section:
    is_many, has_classes = len(found.models) > 2, bool(found.target.classes)
    heads = ["", *["Model"] * is_many, "Fair rows", "Difference", "Range", "Verdict"]
    rows = [
        [
            segment.label,
            *[pair.model] * is_many,
            f"{segment.fair_rows:,}",
            *difference_cells(pair.difference),
            *[percent((pair.changes.changed or 0) / pair.changes.rows)] * has_classes,
        ]
        for segment in by.segments
        for pair in segment.pairs
        if pair.reference == found.models[0]
    ]
    whose = "each model" if is_many else found.models[1]
    how = (
        f"The {loss_words(found.target)} of {whose}, less that of {found.models[0]}. The ranges "
        "are widened so that all hold together 95% of the time."
    )
    table = [heads + ["Changed"] * has_classes, *rows]
    optional = [len(heads)] * has_classes + [1 + is_many]
    return Section(f"By {by.column}", [how], table, names=1 + is_many, optional=optional)


def challenger_sections(model: TrainedModel) -> list[Section]:
    """How the challengers fared, if there were any. It says plainly when they are as good."""
    if not (challengers := model.challengers):
        return []

    loss = loss_name(model.target)
    names = [loss, *[n for n in ("auc", "r2") if n in model.evaluation.metrics]]

    def figures(metrics: Mapping[str, Score]) -> list[str]:
        return [show_metric(n, metrics[n].value) if n in metrics else "-" for n in names]

    table = [
        ["", *map(SHORT_NAMES.__getitem__, names), "Difference", "95% range", "Verdict"],
        ["Network", *figures(model.evaluation.metrics), "", "", ""],
        *(
            [
                _FAMILIES[each.name].removeprefix("a ").capitalize(),
                *figures(each.metrics),
                *difference_cells(each.difference),
            ]
            for each in challengers
        ),
    ]
    remarks = [
        f"All had the same test. A difference is in {loss_words(model.target)}, from the network's."
    ]
    if any(each.is_sampled for each in challengers):
        remarks.append("They learned from a sample of the rows, which favours the network.")
    title = "Against simpler models"
    return [Section(title, [challenger_verdict(model)], table, remarks, optional=[len(names)])]


def challenger_verdict(model: TrainedModel) -> str:
    """Which of the challengers are better than the network, as good, or worse."""
    own, named = model.evaluation.metrics.get(loss_name(model.target)), dict[str, list[str]]()
    for each in model.challengers:
        found = each.difference
        # A wide range hides a large loss too, which is no reason to call a model as good.
        is_close = found and own and found.value < _CLOSE * own.value
        outcome = "as good" if each.verdict == "cannot tell" and is_close else each.verdict
        named.setdefault(outcome, []).append(_FAMILIES[each.name])
    sentences = (
        pattern.format(" and ".join(names), "is" if names == [_FAMILIES["linear"]] else "are")
        for outcome, pattern in _OUTCOMES.items()
        if (names := named.get(outcome))
    )
    return " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences)
