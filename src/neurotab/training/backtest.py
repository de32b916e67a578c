"""Fitting a model and testing it: on shuffled rows and, where there is a time, on later ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from neurotab.analysis.checks.evidence import correlation, difference, outcomes_of, ranks
from neurotab.analysis.checks.timeline import dates_in_step, find_jump, moving_with
from neurotab.analysis.holding import TRAINING_ROWS
from neurotab.base.arrays import Floats, Ints
from neurotab.base.groups import dense
from neurotab.base.privacy import Blur, round_to_spread
from neurotab.base.sampling import random_rows
from neurotab.features.monotone import output_sign
from neurotab.features.rows import Rows
from neurotab.metrics import row_losses
from neurotab.predictor.blend import temper
from neurotab.predictor.predictor import HeldOut, Predictor
from neurotab.predictor.trend import Trend
from neurotab.table import Target
from neurotab.training.dataset import Dataset, Timeline
from neurotab.training.splits import Sample

# Gives a model, and its honest predictions of training rows where it has any.
Fit = Callable[[Dataset], tuple[Predictor, HeldOut | None]]

_WEEK, _YEAR = 7.0, 364.0  # days, so that a year is whole weeks
_STRETCHES = 10
_PROBED_ROWS = 1000
_MOST_SPEEDING = 2.0  # of growth, from one quarter of the rows' span to the next
# Standard errors. A hint only costs a second fit, and a harder period only a cautious score.
_HINT, _HARDER, _BETTER = 2.0, 1.3, 2.0
_SAME_SCORES = 0.8  # a correlation, which even scores of pure noise reach, by the rows they share
_WORTH = 0.02  # of a loss


@dataclass(frozen=True, kw_only=True)
class Tested:
    """A model, and its predictions of rows that it did not learn from."""

    predictor: Predictor
    scored: HeldOut  # the headline
    held_out: HeldOut  # what decisions, such as cut-offs and intervals, rest on
    shuffled: HeldOut | None = None  # rows from the training period, whichever leads
    later: HeldOut | None = None

    @property
    def rests_on_later_rows(self) -> bool:
        """Whether decisions rest on the back-test."""
        return self.held_out is self.later

    @property
    def other(self) -> HeldOut | None:
        """Where there was a back-test, whichever of the two tests is not the headline."""
        return self.shuffled if self.scored is self.later else self.later


def fit_and_test(dataset: Dataset, fit: Fit, *, test_leads: bool = False) -> Tested:
    """With `test_leads`, the dataset's test rows give the headline, whatever later rows show."""
    predictor, out_of_fold = fit(dataset)
    tested = dataset.test and score(predictor, dataset.test, dataset.test_source)
    shuffled = out_of_fold if test_leads else tested or out_of_fold
    later, is_harder = None, False
    if timeline := dataset.timeline:
        way = _Way()
        if timeline.leads or not shuffled or _time_may_matter(dataset, timeline, shuffled):
            way, later, held = _back_test(replace(dataset, stands_for=predictor), timeline, fit)
            is_harder = (
                timeline.leads
                or way != _Way()
                or not shuffled
                or _is_harder(dataset.target, held, shuffled)
            )
        jump = find_jump(timeline.times, dataset.sample.rows.truth, dataset.target)
        # Outcomes that are still to come look like a fall, which new rows must not inherit.
        settled = jump.settled if jump and jump.is_fall else None
        way = way if settled is None else _Way()
        predictor = _with_trend(predictor, dataset, timeline.column, way, settled)
        if later and is_harder and out_of_fold and settled is None:
            predictor, later = temper(predictor, later)
    if dataset.test and timeline:
        tested = score(predictor, dataset.test, dataset.test_source)
    leading = later if is_harder else None
    scored = (tested if test_leads else leading or tested) or out_of_fold
    scored = scored or score(predictor, dataset.sample, TRAINING_ROWS)
    held_out = leading or out_of_fold or scored
    return Tested(
        predictor=predictor, scored=scored, held_out=held_out, shuffled=shuffled, later=later
    )


def score(predictor: Predictor, sample: Sample, source: str) -> HeldOut:
    """Predict rows that `predictor` did not train on."""
    rows = replace(sample.rows, folds=np.zeros(len(sample.rows), np.intp))
    return HeldOut(
        rows=rows,
        groups=sample.groups,
        origins=sample.origins,
        predicted=predictor.predict(rows.values),
        predictors={0: predictor},
        source=source,
    )


def _losses(target: Target, held_out: HeldOut) -> Floats:
    rows = held_out.rows
    if target.classes:
        return row_losses(target.task, rows.truth, held_out.predicted) * rows.weights
    # Not squared, so that a few large errors do not decide.
    errors: Floats = np.abs(held_out.predicted[:, 0] - rows.truth) * rows.weights
    return errors


def _evidence(gains: Floats) -> float:
    return float(gains.mean() * math.sqrt(len(gains)) / (gains.std() or 1.0))


def _stretches(times: Floats) -> Ints:
    return dense((ranks(times) * _STRETCHES).astype(np.intp))


def _place(dataset: Dataset, column: str) -> int | None:
    """The time's place among the variables, if it is an input."""
    for place, variable in enumerate(dataset.schema.variables):
        if variable.column.name == column and not (variable.is_code or variable.label):
            return place
    return None


def _time_may_matter(dataset: Dataset, timeline: Timeline, shuffled: HeldOut) -> bool:
    """Say whether anything changes with time, which spares most tables a second fit."""
    rows, target, place = dataset.sample.rows, dataset.target, _place(dataset, timeline.column)
    stretches, schema = _stretches(timeline.times), dataset.schema
    moving = set(moving_with(rows.values, timeline.times)) - {
        place,
        *dates_in_step(schema, rows.values, timeline.times),
    }
    if (
        place is None
        or moving
        or _words_change(rows, timeline)
        or max(difference(stretches, each) for each in outcomes_of(rows.truth, target)) > _HINT
    ):
        return True
    losses, held = _losses(target, shuffled), shuffled.rows
    if difference(_stretches(held.values[:, place]), losses) > _HINT:
        return True
    # The networks may have followed a rule that changes, and then they need to know the time.
    moved = held.values.copy()
    moved[:, place] = moved[random_rows(len(held), len(held)), place]
    probed, predicted = random_rows(len(held), 4 * _PROBED_ROWS), shuffled.predicted.copy()
    true = predicted.copy()
    for fold in np.unique(held.folds[probed]).tolist():
        own, predict = probed[held.folds[probed] == fold], shuffled.predictors[fold].predict
        true[own], predicted[own] = predict(held.values[own]), predict(moved[own])
    rises = (
        _losses(target, replace(shuffled, predicted=each))[probed] for each in (predicted, true)
    )
    return _evidence(np.subtract(*rises)) > _HINT


def _words_change(rows: Rows, timeline: Timeline) -> bool:
    """Say whether earlier rows alone would give the latest texts other scores than all rows do."""
    if (early := timeline.cross_fit) is None:
        return False
    scores = rows.values[timeline.latest][:, early.places].T, early.values[timeline.latest, 0].T
    return min(map(correlation, *scores)) < _SAME_SCORES


@dataclass(frozen=True)
class _Way:
    """One way to predict past the last time. By default, the level of the last week is held."""

    returns: bool = False  # to the average level of all times
    is_seasonal: bool = False  # a later day is like the same day a year before
    grows: bool = False
    is_relative: bool = False
    speeds_up: bool = False


# The plainest first, since each must clearly beat the best before it.
_WAYS = [
    _Way(returns=True),
    _Way(grows=True),
    _Way(grows=True, is_seasonal=True),
    _Way(grows=True, is_relative=True),
    _Way(grows=True, is_relative=True, is_seasonal=True),
    _Way(grows=True, speeds_up=True),
]


def _back_test(dataset: Dataset, timeline: Timeline, fit: Fit) -> tuple[_Way, HeldOut, HeldOut]:
    """Predict the latest rows from the earlier ones: in the best way, and by holding the level."""
    known, target = timeline.as_known_earlier(dataset.sample), dataset.target
    sample = known.take(timeline.earlier)
    past = replace(
        dataset, source=timeline.earlier_source or sample.rows, sample=sample, timeline=None
    )
    predictor, latest = fit(past)[0], known.take(timeline.latest)
    source = f"the latest rows by {timeline.column}, predicted from the earlier ones"
    source = "a sample of " * (len(dataset.sample.rows) < len(dataset.source)) + source

    def tried(way: _Way) -> HeldOut:
        return score(_with_trend(predictor, past, timeline.column, way), latest, source)

    best, later = _Way(), tried(_Way())
    held, losses = later, _losses(target, later)
    is_amount = not target.classes and dataset.sample.rows.truth.min() >= 0
    for way in _WAYS if _place(dataset, timeline.column) is not None else ():
        if is_amount or not way.is_relative:
            gains = losses - _losses(target, other := tried(way))
            if gains.mean() > _WORTH * losses.mean() and _evidence(gains) > _BETTER:
                best, later, losses = way, other, losses - gains

    # Errors that last for weeks are not independent, so then each stretch of time counts as one.
    stretches, rows = _stretches(timeline.times[timeline.latest]), latest.rows
    errors = (
        [losses, rows.truth - later.predicted[:, -1]] if target.task != "multiclass" else [losses]
    )
    if (
        stretches.max() >= _STRETCHES / 2
        and max(difference(stretches, each) for each in errors) > _BETTER + 1
    ):
        later = replace(later, groups=stretches)
    return best, later, held


def _is_harder(target: Target, later: HeldOut, shuffled: HeldOut) -> bool:
    late, usual = _losses(target, later), _losses(target, shuffled)
    late, usual = late / later.rows.weights.mean(), usual / shuffled.rows.weights.mean()
    error = math.sqrt(late.var() / len(late) + usual.var() / len(usual))
    return bool(late.mean() - usual.mean() > max(_HARDER * error, _WORTH * usual.mean()))


def _with_trend(
    predictor: Predictor, dataset: Dataset, column: str, way: _Way, last: float | None = None
) -> Predictor:
    """Let a predictor that trained on `dataset` go on past its last time, or past `last`."""
    if (place := _place(dataset, column)) is None or column in dataset.hidden:
        return predictor
    values, is_day = dataset.sample.rows.values, dataset.schema.variables[place].is_day
    values = values[~np.isnan(values[:, place])]
    values = values if last is None else values[values[:, place] <= last]
    times = values[:, place]
    last = Blur(times, None).limits()[1] if not is_day else float(np.ceil(times.max()))
    span = float(times.max() - times.min())
    moved = np.zeros(values.shape[1])
    moved[[place, *dates_in_step(dataset.schema, values, times)]] = 1.0
    period = 0.0
    if is_day and span > _WEEK:
        period = _WEEK if span > 8 * _WEEK else 1.0
    has_a_year = is_day and span > _YEAR + 3 * _WEEK
    probed = values[random_rows(len(values), _PROBED_ROWS)]

    def level(rows: Floats, ahead: float | Floats = 0.0) -> Floats:
        means: Floats = predictor.blend(np, rows + ahead * moved).mean(axis=0)
        return means

    def whole(length: float) -> float:
        """Growth is measured over whole periods, so that weekdays cannot pass for it."""
        return period * max(length // period, 1) if period else length

    growth, shift = np.zeros(1), np.zeros(1)
    to_last = last - probed[:, [place]]
    to_last = np.floor(to_last / period) * period if period else to_last
    if way.returns:
        shift = level(probed) - level(probed, to_last)
    elif way.speeds_up and span:
        lag = whole(span / 4)
        # The networks are least sure at the very end, so the measure starts a little before it.
        ends = (to_last - whole(span / 20) - n * lag for n in range(3))
        now, then, before = (level(probed, end) for end in ends)
        ratio = np.divide(now - then, then - before, np.ones_like(now), where=then != before)
        growth = (now - then) / lag * np.clip(ratio, 1, _MOST_SPEEDING)
    elif way.grows and span:
        lag = _YEAR if has_a_year else whole(span / 2)
        recent = values[times >= max(times.min() + lag, times.max() - span / 3)]
        recent = recent[random_rows(len(recent), _PROBED_ROWS)]
        now, then = level(recent), level(recent, -lag)
        growth = (now - then) / lag
        if way.is_relative:
            growth /= np.maximum(then if way.is_seasonal else now, 0.2 * np.abs(now) + 1e-300)
    trend = Trend(
        variable=place,
        moved=moved,
        last=last,
        period=_YEAR if way.is_seasonal and has_a_year else period,
        growth=growth,
        shift=shift,
        is_relative=way.is_relative,
        reach=float(round_to_spread(span, span, 2)),
    )
    if sign := output_sign(dataset.schema.variables[place], dataset.target):
        trend = trend.in_direction(sign)
    return replace(predictor, trend=trend)
