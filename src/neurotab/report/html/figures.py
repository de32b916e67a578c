"""The report's charts, each with a caption that says how to read it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from neurotab.analysis.explain.effects import Effect
from neurotab.metrics import Curve, Reliability
from neurotab.metrics.curves import Bands, Curves, Histogram
from neurotab.network.pack import History
from neurotab.report.effects import in_order, omitted_values
from neurotab.report.html.charts import Axis, Chart, Series, axis
from neurotab.report.html.grids import Cell, Grid
from neurotab.report.wording import SHORT_NAMES, amount, class_words, label, percent
from neurotab.table import Schema, Target

_COLOURS = 8  # as many as the style sheet has
_CLASSES_OBSERVED = 4  # past which twice as many lines could not be told apart
_UNIT = (0.0, 1.0)
_GUESSING = Series("guide", _UNIT, _UNIT, "Guessing")


@dataclass(frozen=True, kw_only=True)
class Bars:
    """One bar for each of a column's values."""

    title: str
    caption: str
    # The value, its figure, the bar's start and length in %, and perhaps the ends of a range.
    rows: Sequence[
        tuple[str, str, float, float] | tuple[str, str, float, float, tuple[float, float]]
    ]
    note: str = ""  # on what is left out


def score_charts(curves: Curves, target: Target) -> list[Chart]:
    """The curves of the scored rows."""
    yes, charts = class_words(target), []
    if curves.gains:
        charts.append(_gains(curves.gains, yes))
    if curves.lift:
        charts.append(_lift(curves.lift))
    if curves.roc:
        charts.append(_roc(curves.roc, yes))
    if curves.reliability:
        charts.append(_calibration(curves.reliability, yes if target.positive else None))
    if curves.bands:
        charts += [_against_actual(curves.bands), _error_bands(curves.bands)]
    if curves.residuals:
        charts.append(_residuals(curves.residuals))
    return charts


def _gains(curve: Curve, yes: str) -> Chart:
    found = percent(float(np.interp(0.2, curve.x, curve.y)))
    return Chart(
        title="Working down the list (gains)",
        caption=f"Acting on the top fifth of the rows reaches {found} of the cases.",
        x=axis("Rows taken, likeliest first", _UNIT, shares=True),
        y=axis(f"Share of {yes} reached", _UNIT, shares=True),
        series=[_GUESSING, Series("line", curve.x, curve.y, "Model")],
    )


def _lift(curve: Curve) -> Chart:
    times = float(np.interp(0.1, curve.x, curve.y))
    return Chart(
        title="Better than picking at random (lift)",
        caption=f"The top tenth holds {times:.1f} times as many cases as a random tenth.",
        x=axis("Rows taken, likeliest first", _UNIT, shares=True),
        y=axis("Times as many", _UNIT, curve.y),
        series=[replace(_GUESSING, y=(1, 1)), Series("line", curve.x, curve.y, "Model")],
    )


def _roc(curve: Curve, yes: str) -> Chart:
    return Chart(
        title="Finds against false alarms (ROC)",
        caption="Each point is one cut-off. The nearer the top left corner, the better.",
        x=axis("Other rows flagged by mistake", _UNIT, shares=True),
        y=axis(f"Share of {yes} found", _UNIT, shares=True),
        series=[_GUESSING, Series("line", curve.x, curve.y, "Model")],
    )


def _calibration(curve: Reliability, yes: str | None) -> Chart:
    gap = 100 * curve.error
    scale = axis("", (0.0,), curve.stated.clip(0, 1), curve.observed.clip(0, 1), shares=True)
    ends = (scale.low, scale.high)
    return Chart(
        title="Do the probabilities hold? (calibration)",
        caption=f"What it says and what happens differ by {gap:.1f} percentage points on average.",
        x=replace(scale, title=f"Stated probability of {yes or 'the predicted class'}"),
        y=replace(scale, title=f"Share really {yes}" if yes else "Share right"),
        series=[
            Series("guide", ends, ends, "Perfect"),
            Series("marked", curve.stated, curve.observed, "Model"),
        ],
    )


def calibration_by_group(curves: dict[str, Reliability], target: Target) -> Chart:
    """The reliability curves of the first few groups, on one chart."""
    shown, yes = list(curves.items())[:_COLOURS], class_words(target)
    which = f": {len(shown)} of {len(curves):,}" * (len(shown) < len(curves))
    points = (part.clip(0, 1) for _, curve in shown for part in (curve.stated, curve.observed))
    scale = axis("", (0.0,), *points, shares=True)
    ends = (scale.low, scale.high)
    lines = (
        Series("marked", curve.stated, curve.observed, name, colour)
        for colour, (name, curve) in enumerate(shown)
    )
    return Chart(
        title="Does a probability mean the same in each group?",
        caption=f"Only large groups are drawn{which}. A line above the diagonal is underestimated.",
        x=replace(scale, title=f"Stated probability of {yes}"),
        y=replace(scale, title=f"Share really {yes}"),
        series=[Series("guide", ends, ends, "Perfect"), *lines],
    )


def _against_actual(bands: Bands) -> Chart:
    outline = [*(bands.predicted + bands.low), *(bands.predicted + bands.high)[::-1]]
    scale = axis("Predicted", outline, bands.predicted, bands.actual)
    ends = (scale.low, scale.high)
    return Chart(
        title="Predicted against actual",
        caption="Each dot sums up rows with like predictions. Nearer the diagonal is better.",
        x=scale,
        y=replace(scale, title="Actual"),
        series=[
            Series("area", [*bands.predicted, *bands.predicted[::-1]], outline, "9 rows in 10"),
            Series("guide", ends, ends, "Perfect"),
            Series("marked", bands.predicted, bands.actual, "Average", 1),
        ],
    )


def _error_bands(bands: Bands) -> Chart:
    x, outline = axis("Predicted", bands.predicted), [*bands.low, *bands.high[::-1]]
    errors = bands.actual - bands.predicted
    return Chart(
        title="Where it misses (residuals)",
        caption="Above zero, the prediction was too low. A wider band means a less certain one.",
        x=x,
        y=axis("Actual less predicted", outline, errors, (0.0,)),
        series=[
            Series("area", [*bands.predicted, *bands.predicted[::-1]], outline, "9 rows in 10"),
            Series("guide", (x.low, x.high), (0, 0)),
            Series("marked", bands.predicted, errors, "Average", 1),
        ],
    )


def _residuals(histogram: Histogram) -> Chart:
    y = axis("Share of rows", (0.0,), histogram.shares, shares=True)
    outline = (histogram.edges.repeat(2), [0, *histogram.shares.repeat(2), 0])
    return Chart(
        title="How large the misses are",
        caption="The bar at each end also holds every miss beyond it.",
        x=axis("Actual less predicted", histogram.edges),
        y=y,
        series=[Series("area", *outline), Series("line", *outline)],
    )


def learning_charts(history: History) -> list[Chart]:
    """One chart for the loss, and one for each metric that training followed.

    One checkpoint, as a distilled network has, makes no curve.
    """
    charts, is_brief = [], len(history.epochs) <= 20
    for name in {**history.training, **history.validation} if len(history.epochs) > 1 else ():
        curves = {"Training": history.training, "Validation": history.validation}
        series = [
            Series("marked" if is_brief else "line", history.epochs, curve[name], rows, colour)
            for colour, (rows, curve) in enumerate(curves.items())
            if name in curve
        ]
        title = SHORT_NAMES.get(name, name.upper() if len(name) < 4 else name.capitalize())
        y = axis(title, *(each.y for each in series), shares=name == "accuracy")
        kept = Series("guide", [history.kept_epoch] * 2, (y.low, y.high), "Kept")
        charts.append(
            Chart(
                title=f"Learning curve: {title}",
                caption="Lower is better. A validation curve that climbs again shows memorising."
                if name == "loss" and name in history.validation
                else "",
                x=axis("Passes through the rows (epochs)", (0.0,), history.epochs),
                y=y,
                series=[*series, kept],
            )
        )
    return charts


def effect_views(
    effects: Sequence[Effect], schema: Schema, target: Target
) -> list[Chart | Bars | Grid]:
    """How the prediction moves with each column, all on one scale so that they compare."""
    predicted = [curve for effect in effects for curve in effect.predicted.values()]
    observed = (each.observed.values() for each in effects if _draws_observed(each))
    figures = [*predicted, *chain.from_iterable(observed)]
    if target.classes:
        of = f" of {class_words(target)}" if target.positive else ""
        scale = axis(f"Probability{of}", (0.0,), *figures, shares=True)
    else:
        scale = axis("Prediction", *figures)
    reach = axis(scale.title, (0.0,), *predicted)
    dated = {variable.column.name for variable in schema.variables if variable.is_day}
    return [
        _effect(in_order(each), target, scale, reach, note, is_day=each.column in dated)
        for each in effects
        for note in [omitted_values(each, schema)]
    ]


def _draws_observed(effect: Effect) -> bool:
    return bool(effect.observed) and len(effect.predicted) <= _CLASSES_OBSERVED


def _figures(effect: Effect, name: str, show: Callable[[float], str], lead: str = "") -> list[str]:
    """One output's effect at each point, with what was observed in brackets."""
    figures = [show(value) for value in effect.predicted[name]]
    if not effect.observed:
        return figures
    pairs = zip(figures, effect.observed[name], strict=True)
    return [f"{figure} ({lead}{show(observed)})" for figure, observed in pairs]


def _effect(
    effect: Effect, target: Target, scale: Axis, reach: Axis, note: str, *, is_day: bool
) -> Chart | Bars | Grid:
    show = percent if target.classes else amount
    brackets = " (and observed)" if effect.observed else ""
    places = [at for at, position in enumerate(effect.positions) if position is not None]
    if len(places) > 2:
        return _effect_chart(effect, target, scale, places, is_day=is_day)
    if len(effect.predicted) > 1:
        cells = (
            map(Cell, _figures(effect, name, "{:.0%}".format), curve)
            for name, curve in effect.predicted.items()
        )
        rows = [(name, own) for name, *own in zip(effect.labels, *cells, strict=True)]
        caption = f"Probability of each class{brackets}. {note}".strip()
        return Grid.of(effect.column, caption, [*effect.predicted], rows)
    ((output, curve),) = effect.predicted.items()
    zero = reach.place(0.0)
    bars = [
        (name, text, min(zero, reach.place(y)), abs(reach.place(y) - zero))
        for name, text, y in zip(effect.labels, _figures(effect, output, show), curve, strict=True)
    ]
    return Bars(title=effect.column, caption=reach.title + brackets, rows=bars, note=note)


def _effect_chart(
    effect: Effect, target: Target, scale: Axis, places: list[int], *, is_day: bool
) -> Chart:
    positions = [position for position in effect.positions if position is not None]
    x = axis("", positions)
    if is_day:
        ends = tuple((positions[end], effect.labels[places[end]][:10]) for end in (0, -1))
        margin = (positions[-1] - positions[0]) / 10
        x = Axis(title="", low=positions[0] - margin, high=positions[-1] + margin, ticks=ends)
    is_many = target.task == "multiclass"
    series, blanks = [], []
    is_observed = _draws_observed(effect)
    for order, (name, curve) in enumerate(effect.predicted.items()):
        # While there are colours enough, a class keeps its own from chart to chart.
        colour = (
            target.classes.index(name) if is_many and len(target.classes) <= _COLOURS else order
        )
        y = [curve[at] for at in places]
        legend = name if is_many else "Effect" if effect.observed else ""
        series.append(Series("marked", positions, y, legend, colour))
        if is_observed:
            y = [effect.observed[name][at] for at in places]
            legend = "" if is_many else "Observed"
            series.append(Series("dashed", positions, y, legend, colour if is_many else 1))
        if effect.positions[-1] is None:
            figure = _figures(effect, name, percent if target.classes else amount, "observed ")[-1]
            blanks.append(f"{figure} for {label(name)}" if is_many else figure)
    # A word between two figures keeps a right-to-left name from swapping them.
    caption = f"Where it is blank: {' and '.join(blanks)}." if blanks else ""
    if is_many and effect.observed:
        shares = "are dashed" if is_observed else "of so many classes are not drawn"
        caption = f"The observed shares {shares}. {caption}".strip()
    return Chart(title=effect.column, caption=caption, x=x, y=scale, series=series)
