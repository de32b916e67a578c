"""Whether a model treats groups alike: their rates and calibration, and the ratios between them.

Each figure is a weighted mean over some of a group's rows, so `metrics/confidence.py` gives its
interval. A ratio's interval is recovered from those of its two figures, and so holds where events
are few or none. A claim that picks among groups uses intervals widened for all that it picks from.
"""

import math
from collections.abc import Callable, Container
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from neurotab.analysis.segmentation import RARE, Segmentation
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.metrics import Reliability, decide, reliability_curve
from neurotab.metrics.confidence import (
    Estimate,
    Sample,
    exact_share,
    loss_score,
    normal_point,
    student_quantile,
    tail_freedom,
    wilson_interval,
)
from neurotab.metrics.losses import shares_of, sums_by, weighted_sum
from neurotab.table import Target

# In independent rows of equal weight: behind a figure that is judged, an interval, and a curve.
JUDGED_UNITS, _RANGED_UNITS, _CURVE_UNITS = 30, 5, 300
MOST_CLASSES = 8


@dataclass(frozen=True, kw_only=True)
class Ratio:
    """One group's figure over another's. A part that would be a division by zero is None."""

    group: str
    over: str
    value: float | None
    low: float
    high: float | None


@dataclass(frozen=True, kw_only=True)
class Figure:
    """One group's figure, with its 95% interval. Without enough rows for them, they are None."""

    group: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    is_judged: bool = False
    ratio: Ratio | None = None  # over the reference group's


@dataclass(frozen=True, kw_only=True)
class Gap(Figure):
    """A group's calibration: its mean prediction less its mean outcome."""

    predicted: float | None = None
    actual: float | None = None
    is_clear: bool = False  # not zero, even allowing for the number of groups


@dataclass(frozen=True, kw_only=True)
class Measure:
    """One figure of every group. The intervals of its two ratios allow for the number of pairs."""

    groups: tuple[Figure, ...]
    lowest_to_highest: Ratio | None = None
    clearest: Ratio | None = None  # the pair that most surely differs, if any clearly does


@dataclass(frozen=True, kw_only=True)
class Fairness:
    """The groups stand in the order of the segments."""

    reference: str | None  # the largest group that can be judged
    too_small: tuple[str, ...]
    measures: dict[str, Measure]
    classes: dict[str, dict[str, Measure]]  # of many, each of the commonest against the rest
    curves: dict[str, Reliability] = field(repr=False, compare=False)  # of the large groups

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        facts: dict[str, Any] = _with_lists(asdict(replace(self, curves={})))
        del facts["curves"]
        return facts

    def without(self, hidden: Container[str]) -> Self:
        """Leave out these groups, which are too small to have had any part in a ratio."""

        def kept(measures: dict[str, Measure]) -> dict[str, Measure]:
            return {
                name: replace(each, groups=tuple(f for f in each.groups if f.group not in hidden))
                for name, each in measures.items()
            }

        return replace(
            self,
            too_small=tuple(RARE if label in hidden else label for label in self.too_small),
            measures=kept(self.measures),
            classes={name: kept(measures) for name, measures in self.classes.items()},
        )


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, tuple) else value


def measure_fairness(
    target: Target,
    divided: Segmentation,
    truth: Floats,
    predicted: Floats,
    *,
    cutoff: float,
    weights: Floats | None = None,
    subjects: Ints | None = None,
) -> Fairness:
    """Measure each group at the cut-off. Rows of one subject are not taken to be independent."""
    groups = _Groups(divided, shares_of(weights, len(truth)), subjects)
    classes, curves = {}, {}
    if target.task == "regression":
        measures = _of_numbers(groups, truth, predicted[:, 0].astype(np.float64))
    else:
        decided = decide(target, predicted, cutoff)
        measures = {"error_rate": groups.rate(decided != truth)}

        def of_class(at: int, claims: int = 1) -> dict[str, Measure]:
            chance = predicted[:, at].astype(np.float64)
            return _of_class(groups, truth == at, decided == at, chance, claims)

        if (positive := target.positive_index) is None:
            sizes = sums_by(truth.astype(np.intp), groups.shares, len(target.classes))
            chosen = sorted(np.argsort(-sizes, kind="stable")[:MOST_CLASSES].tolist())
            classes = {target.classes[at]: of_class(at, len(chosen)) for at in chosen}
        else:
            measures = of_class(positive) | measures
            curves = {
                label: reliability_curve(
                    truth[rows], predicted[rows], sample.shares, positive_index=positive
                )
                for label, (rows, sample, units) in zip(divided.labels, groups.whole, strict=True)
                if units >= _CURVE_UNITS
            }
    sizes_by_label = zip(divided.labels, groups.whole, strict=True)
    return Fairness(
        reference=None if groups.reference is None else divided.labels[groups.reference],
        too_small=tuple(label for label, part in sizes_by_label if part.units < JUDGED_UNITS),
        measures=measures,
        classes=classes,
        curves=curves,
    )


def _of_class(
    groups: "_Groups", actual: Bools, flagged: Bools, chance: Floats, claims: int
) -> dict[str, Measure]:
    positives, negatives, picked, passed = map(groups.among, (actual, ~actual, flagged, ~flagged))
    gap = _gap_in_chance(actual, chance)
    return {
        "share_flagged": groups.rate(flagged, claims=claims),
        "share_not_flagged": groups.rate(~flagged, claims=claims),
        "false_positive_rate": groups.rate(flagged, negatives, claims),
        "false_negative_rate": groups.rate(~flagged, positives, claims),
        "true_positive_rate": groups.rate(flagged, positives, claims),
        "precision": groups.rate(actual, picked, claims),
        "calibration": groups.calibration(gap, actual, chance, groups.whole, claims),
        # Probabilities that are too extreme, or too timid, may still be right on average.
        "calibration_if_flagged": groups.calibration(gap, actual, chance, picked, 3 * claims),
        "calibration_if_not_flagged": groups.calibration(gap, actual, chance, passed, 3 * claims),
    }


def _of_numbers(groups: "_Groups", truth: Floats, predicted: Floats) -> dict[str, Measure]:
    median = np.quantile(predicted, 0.5, weights=groups.shares, method="inverted_cdf")
    measures = {"share_above_median": groups.rate(predicted > median)}
    if predicted.min() >= 0:  # or a ratio of means would say nothing
        measures["mean_prediction"] = groups.compared(_amount(predicted), groups.whole)
    errors = predicted - truth
    return measures | {
        "mae": groups.compared(_amount(np.abs(errors)), groups.whole),
        "calibration": groups.calibration(_signed_mean(errors), truth, predicted, groups.whole),
    }


class _Part(NamedTuple):
    """Some rows of one group."""

    rows: Ints
    sample: Sample
    units: float  # as many independent rows of equal weight would tell as much


class _Mean(NamedTuple):
    estimate: Estimate
    interval: Callable[[float], tuple[float, float]]  # for a point of the normal distribution


_Averaging = Callable[[_Part], _Mean]


def _share(part: _Part, estimate: Estimate, least_variance: float = 1.0) -> _Mean:
    """`least_variance` is that of one row, as a part of a plain proportion's."""
    sample, value = part.sample, exact_share(estimate.value)
    errors = sample.by_unit(estimate.influence)
    # Heavy rows that happen to have no event would otherwise make the share look certain.
    floor = least_variance * value * (1 - value) * weighted_sum(sample.shares, sample.shares)
    variance = max(weighted_sum(errors, errors), floor)
    return _Mean(
        replace(estimate, value=value), lambda z: wilson_interval(value, variance, part.units, z)
    )


def _gap_in_chance(actual: Bools, chance: Floats) -> _Averaging:
    """The interval is that of the share that happened, given these rows' probabilities."""

    def average(part: _Part) -> _Mean:
        sample, stated = part.sample, chance[part.rows]
        mean, gap = sample.mean(stated).value, sample.mean(stated - actual[part.rows])
        unexplained = sample.mean(stated * (1 - stated)).value / max(mean * (1 - mean), 1e-300)
        happened = _share(part, Estimate(mean - gap.value, gap.influence), min(unexplained, 1.0))

        def interval(z: float) -> tuple[float, float]:
            low, high = happened.interval(z)
            return min(mean - high, gap.value), max(mean - low, gap.value)

        return _Mean(gap, interval)

    return average


def _amount(values: Floats) -> _Averaging:
    def average(part: _Part) -> _Mean:
        estimate = part.sample.mean(values[part.rows])
        score, value = loss_score(part.sample, estimate, baseline=0.0), estimate.value

        def interval(z: float) -> tuple[float, float]:
            if not value:
                return value, value
            # It was made on the log scale, and so is widened there.
            power = student_quantile(part.units - 1, z) / student_quantile(part.units - 1)
            return value * (score.low / value) ** power, value * (score.high / value) ** power

        return _Mean(estimate, interval)

    return average


def _signed_mean(values: Floats) -> _Averaging:
    def average(part: _Part) -> _Mean:
        estimate = part.sample.mean(values[part.rows])
        errors = part.sample.by_unit(estimate.influence)

        def interval(z: float) -> tuple[float, float]:
            if not (scale := float(np.abs(errors).max())):
                return estimate.value, estimate.value
            squares = np.square(errors / scale)
            error = scale * math.sqrt(squares.sum() * part.units / (part.units - 1))
            margin = student_quantile(min(tail_freedom(squares), part.units - 1), z) * error
            return estimate.value - margin, estimate.value + margin

        return _Mean(estimate, interval)

    return average


class _Groups:
    """Works out one measure after another, for the same groups."""

    def __init__(self, divided: Segmentation, shares: Floats, subjects: Ints | None) -> None:
        self.shares, self._labels, self._subjects = shares, divided.labels, subjects
        self.whole = [self._part(np.flatnonzero(rows & (shares > 0))) for _, rows in divided]
        self._links = _Links.of(divided, subjects)
        # The reference is chosen before any outcome is seen, so its ratios need no widening.
        self.reference = max(
            (at for at, part in enumerate(self.whole) if part.units >= JUDGED_UNITS),
            key=lambda at: (not divided.is_rest[at], shares[self.whole[at].rows].sum()),
            default=None,
        )

    def _part(self, rows: Ints) -> _Part:
        if not len(rows):
            return _Part(rows, Sample(np.zeros(0), None), 0.0)
        subjects = None if self._subjects is None else self._subjects[rows]
        sample = Sample.of(len(rows), self.shares[rows], subjects)
        is_one_subject = subjects is not None and sample.groups is None
        units = 1.0 if is_one_subject else sample.effective_units(np.ones(len(rows), bool))
        return _Part(rows, sample, round(units, 6))  # so that thirty equal rows are thirty

    def among(self, chosen: Bools) -> list[_Part]:
        """Each group's chosen rows. They are never surer than the whole group is."""
        parts = [(self._part(each.rows[chosen[each.rows]]), each.units) for each in self.whole]
        return [part._replace(units=min(part.units, units)) for part, units in parts]

    def rate(self, events: Bools, parts: list[_Part] | None = None, claims: int = 1) -> Measure:
        """The share of each part that has the event."""
        return self.compared(
            lambda part: _share(part, part.sample.mean(events[part.rows])),
            parts or self.whole,
            claims,
        )

    def compared(self, average: _Averaging, parts: list[_Part], claims: int = 1) -> Measure:
        """Each part's mean, and the ratios between those that can be judged."""
        means, figures = self._figures(average, parts)
        judged = [at for at, figure in enumerate(figures) if figure.is_judged]
        if len(judged) < 2:
            return Measure(groups=tuple(figures))
        together: Floats = np.zeros((len(parts), len(parts)))
        if self._links:
            together = self._links.correlations({at: (parts[at], means[at]) for at in judged})

        def ratios(z: float) -> Callable[[int, int], Ratio]:
            spans = {at: (means[at].estimate.value, *means[at].interval(z)) for at in judged}
            return lambda a, b: _ratio(
                self._labels[a], self._labels[b], spans[a], spans[b], float(together[a, b])
            )

        if (reference := self.reference) is not None and reference in judged:
            plain = ratios(normal_point())
            for at in set(judged) - {reference}:
                figures[at] = replace(figures[at], ratio=plain(at, reference))
        wide = ratios(normal_point(claims * math.comb(len(judged), 2)))
        pairs = [wide(a, b) for a in judged for b in judged if a != b]
        surest = min(pairs, key=lambda pair: math.inf if pair.high is None else pair.high)
        most = min(1.0, 1.0 if surest.high is None else surest.high)
        lowest, *_, highest = sorted(judged, key=lambda at: means[at].estimate.value)
        # Which groups are truly the lowest and the highest is unknown, so any pair may be they.
        overall = replace(wide(lowest, highest), low=min(pair.low for pair in pairs), high=most)
        return Measure(
            groups=tuple(figures),
            lowest_to_highest=None if overall.value is None else overall,
            clearest=surest if most < 1 else None,
        )

    def calibration(
        self,
        average: _Averaging,
        actual: Floats | Bools,
        predicted: Floats,
        parts: list[_Part],
        claims: int = 1,
    ) -> Measure:
        """How far each part's predictions are from its outcomes."""
        means, figures = self._figures(average, parts)
        z, gaps = normal_point(claims * sum(figure.is_judged for figure in figures)), []
        for at, (figure, (rows, sample, _)) in enumerate(zip(figures, parts, strict=True)):
            gap = Gap(**vars(figure))
            if len(rows):
                stated, happened = (sample.mean(each[rows]).value for each in (predicted, actual))
                low, high = means[at].interval(z) if figure.is_judged else (0.0, 0.0)
                gap = replace(gap, predicted=stated, actual=happened, is_clear=low > 0 or high < 0)
            gaps.append(gap)
        return Measure(groups=tuple(gaps))

    def _figures(
        self, average: _Averaging, parts: list[_Part]
    ) -> tuple[dict[int, _Mean], list[Figure]]:
        means = {at: average(part) for at, part in enumerate(parts) if len(part.rows)}
        figures = [Figure(group=label) for label in self._labels]
        for at, (estimate, interval) in means.items():
            units = parts[at].units
            low, high = interval(normal_point()) if units >= _RANGED_UNITS else (None, None)
            figures[at] = replace(
                figures[at],
                value=estimate.value,
                low=low,
                high=high,
                is_judged=units >= JUDGED_UNITS,
            )
        return means, figures


@dataclass(frozen=True)
class _Links:
    """Subjects with rows in several groups, such as bands of age, tie those groups' luck together.

    A cell is one subject's rows in one group. The cells are sorted by subject.
    """

    cells: Ints  # (row,)
    subjects: Ints  # (cell,)
    groups: Ints  # (cell,)
    size: int

    @classmethod
    def of(cls, divided: Segmentation, subjects: Ints | None) -> Self | None:
        if subjects is None:
            return None
        size = len(divided.labels)
        keys, cells = np.unique(subjects * size + divided.codes.clip(0), return_inverse=True)
        links = cls(cells, keys // size, keys % size, size)
        return None if np.diff(links.subjects).all() else links

    def correlations(self, means: dict[int, tuple[_Part, _Mean]]) -> Floats:
        """Return the correlation of the errors of each two groups' means: (group, group)."""
        by_row, size = np.zeros(len(self.cells)), self.size
        for part, (estimate, _) in means.values():
            by_row[part.rows] = part.sample.shares * estimate.influence
        errors = sums_by(self.cells, by_row / (np.abs(by_row).max() or 1.0))
        errors /= np.sqrt(sums_by(self.groups, errors**2, size)).clip(1e-12)[self.groups]
        products, first = np.zeros(size * size), np.arange(len(errors))
        for apart in range(1, size):
            first = first[first + apart < len(errors)]
            first = first[self.subjects[first] == self.subjects[first + apart]]
            pairs = self.groups[first] * size + self.groups[first + apart]
            products += sums_by(pairs, errors[first] * errors[first + apart], size * size)
        upper = products.reshape(size, size)
        correlations: Floats = (upper + upper.T).clip(-1, 1)
        return correlations


_Span = tuple[float, float, float]  # a value, and the two ends of its interval


def _ratio(group: str, over: str, top: _Span, bottom: _Span, correlation: float) -> Ratio:
    inverse = _lower_limit(bottom, top, correlation)
    return Ratio(
        group=group,
        over=over,
        value=top[0] / bottom[0] if bottom[0] else None,
        low=_lower_limit(top, bottom, correlation),
        high=1 / inverse if inverse else None,
    )


def _lower_limit(top: _Span, bottom: _Span, correlation: float) -> float:
    """Of a ratio of figures that are never negative (MOVER-R; Donner and Zou, 2012).

    It is the ratio at which `top - ratio * bottom` is as far above zero as its own lower margin.
    """
    if not (top[1] > 0 and bottom[2] > 0):
        return 0.0
    # In units of the top's value and of the bottom's upper end, nothing overflows.
    fall, under = 1 - top[1] / top[0], bottom[0] / bottom[2]
    rise = 1 - under
    square, linear, constant = under**2 - rise**2, under - correlation * fall * rise, 1 - fall**2
    root = linear + math.sqrt(max(linear**2 - square * constant, 0.0))
    return constant / root * top[0] / bottom[2] if root > 0 else 0.0
