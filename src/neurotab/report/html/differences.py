"""The charts of a comparison: each difference as a bar from zero, with its range."""

from collections.abc import Mapping

from neurotab.analysis.compare import Comparison, Difference, Pair
from neurotab.report.comparison import loss_words
from neurotab.report.html.figures import Bars


def difference_charts(found: Comparison) -> list[Bars]:
    """One chart for all the rows, and one for each `--by`."""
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
