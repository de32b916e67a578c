"""The charts of differences: between models, and between new rows and the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from neurotab.analysis.compare import Comparison, Difference, Pair, loss_words
from neurotab.analysis.drift import Bin, Drift
from neurotab.base.words import count
from neurotab.report.html.figures import Bars
from neurotab.table import Target

_COLUMNS_DRAWN, _BINS_DRAWN = 11, 22


def difference_charts(found: Comparison) -> list[Bars]:
    """Draw each difference as a bar from zero: for all the rows, and for each `--by`."""
    is_many = len(found.models) > 2

    def name(pair: Pair) -> str:
        return f"{pair.model} against {pair.reference}"

    groups = {"All fair rows": {name(pair): pair.difference for pair in found.pairs}}
    for by in found.by:
        groups[f"By {by.column}"] = {
            f"{segment.label}, {pair.model}" if is_many else segment.label: pair.difference
            for segment in by.segments
            for pair in segment.pairs
            if pair.reference == found.models[0]
        }
    caption = (
        f"The difference in {loss_words(found.target)}. Zero is in the middle, and left is better. "
        "The thin line is the range."
    )
    charts = (_bars(title, caption, differences) for title, differences in groups.items())
    return [chart for chart in charts if chart.rows]


def _bars(title: str, caption: str, differences: Mapping[str, Difference | None]) -> Bars:
    known = {name: each for name, each in differences.items() if each}
    reach = max((max(-each.low, each.high) for each in known.values()), default=0) or 1.0
    scale = 50 / reach
    rows = [
        (
            name,
            each.verdict,
            50 + scale * min(each.value, 0),
            scale * abs(each.value),
            (50 + scale * each.low, 50 + scale * each.high),
        )
        for name, each in known.items()
    ]
    return Bars(title=title, caption=caption, rows=rows)


def drift_charts(drift: Drift, target: Target) -> list[Bars]:
    """Draw the spread of the scores, and of each column that has moved."""
    moved = [column for column in drift.columns if column.bins]
    charts = [_shares(column.column, column.bins) for column in moved[:_COLUMNS_DRAWN]]
    if rest := len(moved) - len(charts):
        note = f"{charts[-1].note} No chart is drawn for {count(rest, 'more column')}."
        charts[-1] = replace(charts[-1], note=note.strip())
    if drift.scores and drift.scores.bins:
        title = "Predicted class" if target.task == "multiclass" else "The model's scores"
        charts.insert(0, _shares(title, drift.scores.bins))
    return charts


def _shares(title: str, bins: Sequence[Bin]) -> Bars:
    shown = set(sorted(bins, key=lambda each: -abs(each.now - each.before))[:_BINS_DRAWN])
    scale = 100 / max(max(each.before, each.now) for each in bins)
    rows = [
        (b.label, f"{b.before:.0%} → {b.now:.0%}", 0.0, scale * b.now, (0.0, scale * b.before))
        for b in bins
        if b in shown
    ]
    caption = "The bar is the share of the new rows, and the thin line that of training's."
    rest = len(bins) - len(rows)
    note = f"Not shown: {rest:,} that moved less." * bool(rest)
    return Bars(title=title, caption=caption, rows=rows, note=note)
