"""95% intervals from influence functions (Hampel 1974), with no resampling.

A row's influence is how fast a metric moves as that row gains weight. The metric's error is
close to the weighted sum of the influences, so one formula gives the variance of every metric,
weighted or not. Summing within each group first makes it hold for rows that are alike.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.metrics.losses import shares_of, sums_by, weighted_sum

_NORMAL_QUANTILE = 1.959963984540054
# One outlier would otherwise leave two degrees of freedom, and a range too wide to say anything.
_LEAST_TAIL_FREEDOM = 8
_LOST_IN_SUMS = 1e-10  # over some millions of rows


@dataclass(frozen=True)
class Score:
    """A metric's value, its 95% interval, and what guessing without inputs scores."""

    value: float
    low: float
    high: float
    baseline: float


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Floats  # (row,), with a weighted mean of zero


@dataclass(frozen=True)
class Sample:
    """How the rows were drawn. A unit is what is independent: a group, or else a row."""

    shares: Floats  # (row,), summing to one
    groups: Ints | None  # (row,), numbered from zero

    @classmethod
    def of(cls, rows: int, weights: Floats | None, groups: Ints | None) -> Self:
        if groups is not None:
            names, codes = np.unique(groups, return_inverse=True)
            # One group shows nothing of how groups differ, so the interval is for that group.
            groups = codes if len(names) > 1 else None
        return cls(shares_of(weights, rows), groups)

    def mean(self, values: Floats | Bools) -> Estimate:
        value = weighted_sum(self.shares, values)
        return Estimate(value, values - np.float64(value))

    def by_unit(self, values: Floats | Bools) -> Floats:
        """Return the weighted sum of `values` in each unit."""
        weighted = self.shares * values
        return weighted if self.groups is None else sums_by(self.groups, weighted)

    def effective_units(self, among: Bools) -> float:
        """Return how many equal units would tell as much as these rows (Kish 1965)."""
        mass = self.by_unit(among)
        mass = mass / mass.sum()
        return 1 / weighted_sum(mass, mass)


def normal_point(claims: int = 1) -> float:
    """Return the point at which so many intervals all hold 95% of the time (Bonferroni)."""
    return NormalDist().inv_cdf(1 - 0.025 / max(claims, 1))


def student_quantile(freedom: float, z: float = _NORMAL_QUANTILE) -> float:
    """Return Student's point for the normal `z`, by Fisher's expansion.

    The 97.5% point is within 1% from two degrees up.
    """
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / max(freedom, 1.0) ** power for power, term in enumerate(terms))


def exact_share(total: float) -> float:
    """Keep a sum of rows' shares within [0, 1]. All of them make 1, whatever rounding lost."""
    return 1.0 if total > 1 - _LOST_IN_SUMS else max(float(total), 0.0)


def fraction_score(sample: Sample, estimate: Estimate, *, units: float, baseline: float) -> Score:
    """Score a metric in [0, 1] that rests on `units` independent units."""
    value, errors = exact_share(estimate.value), sample.by_unit(estimate.influence)
    low, high = wilson_interval(value, weighted_sum(errors, errors), units)
    return Score(value, low, high, exact_share(baseline))


def wilson_interval(
    value: float, variance: float, units: float, z: float = _NORMAL_QUANTILE
) -> tuple[float, float]:
    """Return Wilson's interval, for the size of sample at which a proportion has this variance.

    That is Korn and Graubard's (1998) way to allow for weights and groups.
    """
    spread = value * (1 - value)
    # A perfect score shows no variance, but is no more certain than its units allow.
    size = spread / variance if min(spread, variance) > 1e-14 else units
    pull = student_quantile(units - 1, z) ** 2 / size
    centre = (value + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * spread + pull**2 / 4) / (1 + pull)
    return min(max(centre - margin, 0.0), value), max(min(centre + margin, 1.0), value)


def tail_freedom(squares: Floats) -> float:
    """Return the degrees of freedom of a variance that is the sum of these, one for each unit."""
    units = len(squares)
    unevenness = float(np.square(squares / squares.sum() - 1 / units).sum())
    return 1 / (min(unevenness / 2, 1 / _LEAST_TAIL_FREEDOM) + 1 / (units - 1))


def loss_score(sample: Sample, estimate: Estimate, *, baseline: float) -> Score:
    """Score a metric that is never negative, and that a few large errors may dominate.

    The interval is on the log scale. Its degrees of freedom fall as fewer units make up the
    variance (Satterthwaite 1946), which widens it where the tail is heavy.
    """
    value = estimate.value
    errors = sample.by_unit(estimate.influence) / (value or 1.0)
    squares = np.square(errors)
    variance, units = float(squares.sum()), len(squares)
    if variance == 0 or units == 1:
        return Score(value, value, value, float(baseline))
    margin = student_quantile(tail_freedom(squares)) * math.sqrt(variance * units / (units - 1))
    # A sample that missed the tail looks both better and surer. Raise the upper end by the
    # skew (Johnson 1978) that the log scale has not already allowed for.
    z_squared = _NORMAL_QUANTILE**2
    skew = weighted_sum(squares / variance, errors) * (2 * z_squared + 1) / 6
    extra = max(skew - z_squared * variance / 2, 0.0)
    return Score(value, value / math.exp(margin), value * math.exp(margin + extra), float(baseline))
