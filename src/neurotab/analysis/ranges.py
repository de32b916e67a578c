"""Conformal prediction intervals for regression, wider where the model is less sure.

A small model of the size of the error rescales held-out errors, whose quantiles then give each
end of an interval (normalised conformal prediction: Papadopoulos et al., 2008; Lei et al., 2018).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurotab.analysis.bins import Bins
from neurotab.base.arrays import Floats, Ints, Tensor, line_up
from neurotab.base.errors import OptionError
from neurotab.base.privacy import Blur, round_to_spread
from neurotab.base.sampling import rows_to_summarise
from neurotab.metrics.losses import sums_by
from neurotab.predictor.predictor import HeldOut
from neurotab.table import Schema, Variable

_EVEN_POINTS, _TAIL_POINTS = 401, 60

_MOST_TERMS, _MOST_KNOTS = 6, 16
_NUMBER_BINS, _CATEGORY_BINS = 8, 24
_ROWS_PER_KNOT = 100
_SEARCH_ROWS = 4000
# Rows' worth of pull towards a factor of 1.
_PULL = 30.0
_FOLDS = 4


@dataclass(frozen=True, kw_only=True)
class SpreadTerm:
    """How much one variable's value widens or narrows an interval."""

    variable: int  # its place in `values`
    bins: Bins
    factors: Tensor  # (bin,)


@dataclass(frozen=True, kw_only=True)
class Spread:
    """The usual size of a row's error: a curve over its prediction, times a factor per term."""

    predictions: Tensor  # (knot,), rising
    sizes: Tensor  # (knot,)
    terms: tuple[SpreadTerm, ...]


@dataclass(frozen=True, kw_only=True)
class PredictionIntervals:
    """For each row, an interval that holds the true value with the chance `level`."""

    level: float
    lower: Floats  # (row,)
    upper: Floats  # (row,)

    def to_dict(self) -> dict[str, Any]:
        """Return the intervals as lists."""
        return {"level": self.level, "lower": self.lower.tolist(), "upper": self.upper.tolist()}


@dataclass(frozen=True, kw_only=True)
class ErrorModel:
    """Held-out errors (truth less prediction), each in units of its own row's spread."""

    spread: Spread
    errors: Tensor  # (point,), rising
    at_most: Tensor  # (point,) the share of rows with this error or a lower one
    at_least: Tensor  # (point,) the share with this error or a higher one
    rows: int

    def check_level(self, level: float) -> None:
        """Refuse a level that these errors cannot vouch for."""
        if not 0 < level < 1:
            raise OptionError(
                f"--interval cannot be {level:g}. Give a share between 0 and 1, such as 0.9."
            )
        if level > (highest := (self.rows - 1) / (self.rows + 1)):
            raise OptionError(
                f"--interval {level:g} is more than this model's {self.rows:,} held-out rows can "
                f"vouch for. Ask for {math.floor(highest * 1e4) / 1e4:g} or less."
            )

    def intervals(
        self, values: Floats, predicted: Floats, level: float, floor: float | None = None
    ) -> PredictionIntervals:
        """Return each row's interval. `predicted` is the model's (row, 1) for `values`."""
        self.check_level(level)
        # The new row counts as one more among the held-out ones.
        covered = (1 + level) / 2 * (self.rows + 1) / self.rows - 1e-9
        above = self.errors.take(np.searchsorted(self.at_most, covered), mode="clip")
        below = self.errors[::-1].take(np.searchsorted(self.at_least[::-1], covered), mode="clip")
        centre = predicted[:, 0]
        sizes = _spread_of(self.spread, values, centre)
        lower, upper = centre + sizes * min(below, 0.0), centre + sizes * max(above, 0.0)
        lower = lower if floor is None else np.maximum(lower, floor)
        return PredictionIntervals(level=level, lower=lower, upper=upper)

    def is_valid(self, schema: Schema) -> bool:
        """Say whether the loaded arrays fit together, and the terms fit the schema."""
        return (
            self.rows > 0
            and line_up(self.errors, self.at_most, self.at_least)
            and line_up(self.spread.predictions, self.spread.sizes)
            and all(
                0 <= term.variable < len(schema.variables)
                and term.bins.is_valid()
                and term.factors.shape == (term.bins.size,)
                for term in self.spread.terms
            )
        )


def fit_error_model(held_out: HeldOut, schema: Schema) -> ErrorModel:
    """Learn how large the errors are, and where."""
    chosen = rows_to_summarise(held_out.rows.values, cells=2_000_000, fewest=2000)
    rows, predicted = held_out.rows.take(chosen), held_out.predicted[chosen, 0]
    errors = rows.truth - predicted
    spread, sizes = _fit_spread(
        schema.variables, rows.values, predicted, errors, held_out.groups[chosen]
    )
    order = np.argsort(errors / sizes)
    shares = rows.weights[order] / rows.weights.sum()
    tail = np.geomspace(1, len(order) / 10 + 1, _TAIL_POINTS).astype(np.intp) - 1
    even = np.searchsorted(shares.cumsum(), np.linspace(0, 1, _EVEN_POINTS)[:-1])
    kept = np.unique(np.concatenate([tail, even, len(order) - 1 - tail]))
    return ErrorModel(
        spread=spread,
        errors=_rounded((errors / sizes)[order][kept]),
        at_most=shares.cumsum()[kept],
        at_least=shares[::-1].cumsum()[::-1][kept],
        rows=len(order),
    )


def _rounded(errors: Floats) -> Floats:
    """Each is one row's error, which with its prediction would give its target back."""
    return round_to_spread(errors, np.maximum(np.abs(errors), 1.0))


def _spread_of(spread: Spread, values: Floats, predicted: Floats) -> Floats:
    """Return the usual size of each row's error. `predicted` is (row,)."""
    sizes: Floats = np.interp(predicted, spread.predictions, spread.sizes)
    for term in spread.terms:
        sizes *= term.factors[term.bins.codes(values[:, term.variable])]
    return sizes


def _fit_spread(
    variables: Sequence[Variable], values: Floats, predicted: Floats, errors: Floats, groups: Ints
) -> tuple[Spread, Floats]:
    """Fit to rows in random order. Also return each row's size by a fit that never saw it."""
    misses = np.abs(errors)
    # One wild error must not widen its whole bin, and no size may be zero even if every error is.
    misses = np.minimum(misses, np.quantile(misses, 0.998))
    misses += 0.01 * misses.mean() or 1.0
    knots = Bins.fit(predicted, min(_MOST_KNOTS, len(misses) // _ROWS_PER_KNOT + 2))
    bands = knots.codes(predicted)
    head = slice(_SEARCH_ROWS)
    unexplained = misses / _means(bands, misses, knots.size)[bands]
    chosen = _telling_variables(variables, values[head], unexplained[head], groups[head])
    codes = {place: bins.codes(values[:, place]) for place, bins in chosen.items()}

    def fit(rows: Ints) -> tuple[Spread, Floats]:
        counts = np.bincount(bands[rows], minlength=knots.size)
        centres = sums_by(bands[rows], predicted[rows], knots.size)[counts > 0] / counts[counts > 0]
        sizes = _means(bands[rows], misses[rows], knots.size)[counts > 0]
        fitted = np.interp(predicted, centres, sizes)
        terms = []
        for place, bins in chosen.items():
            left = misses[rows] / fitted[rows]
            factors = _means(codes[place][rows], left, bins.size) / left.mean()
            fitted *= factors[codes[place]]
            terms.append(SpreadTerm(variable=place, bins=bins, factors=factors))
        return Spread(predictions=centres, sizes=sizes, terms=tuple(terms)), fitted

    spread, sizes = fit(np.arange(len(misses)))
    folds = groups % _FOLDS
    for fold in np.unique(folds):
        if (others := np.flatnonzero(folds != fold)).size:
            sizes[folds == fold] = fit(others)[1][folds == fold]
    return spread, sizes


def _means(codes: Ints, amounts: Floats, size: int) -> Floats:
    """Each bin's mean, drawn towards the overall mean where the bin has few rows."""
    counts = np.bincount(codes, minlength=size)
    ratios = (np.bincount(codes, amounts / amounts.mean(), size) + 1e-9) / (counts + 1e-9)
    means: Floats = amounts.mean() * ratios ** (counts / (counts + _PULL))
    return means


def _telling_variables(
    variables: Sequence[Variable], values: Floats, left: Floats, groups: Ints
) -> dict[int, Bins]:
    """The variables whose bins differ in error size by more than chance, the clearest first."""
    scaled = (left - left.mean()) / (left.std() or 1.0)
    found = []
    for place, variable in enumerate(variables):
        count = _CATEGORY_BINS if variable.is_code else _NUMBER_BINS
        bins = Bins.fit(values[:, place], count, of_category=variable.is_code)
        codes = bins.codes(values[:, place])
        counts = np.bincount(codes)
        chi_square = float(np.sum(np.bincount(codes, scaled) ** 2 / (counts + 5)))
        freedom = np.count_nonzero(counts)
        excess = (chi_square - freedom) / math.sqrt(2 * freedom)
        if excess > 3 + math.log(len(variables)) / 2:
            blur = Blur(values[:, place], groups)
            kept = Bins.fit(values[:, place], count, of_category=variable.is_code, blur=blur)
            found.append((-excess, place, kept))
    return {place: bins for _, place, bins in sorted(found)[:_MOST_TERMS]}
