"""A small model of how large a row's error tends to be."""

import math
from collections.abc import Sequence

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.metrics.rows import sums_by
from neurotab.model.bins import Bins
from neurotab.model.summaries import Spread, SpreadTerm
from neurotab.table import Column

_MOST_TERMS, _MOST_KNOTS = 6, 16
_NUMBER_BINS, _CATEGORY_BINS = 8, 24
_ROWS_PER_KNOT = 100
_SEARCH_ROWS = 4000
# Rows' worth of pull towards a factor of 1.
_PULL = 30.0
_FOLDS = 4


def spread_of(spread: Spread, values: Floats, predicted: Floats) -> Floats:
    """Return the usual size of each row's error. `predicted` is (row,)."""
    sizes: Floats = np.interp(predicted, spread.predictions, spread.sizes)
    for term in spread.terms:
        sizes *= term.factors[term.bins.codes(values[:, term.column])]
    return sizes


def fit_spread(
    columns: Sequence[Column], values: Floats, predicted: Floats, errors: Floats, groups: Ints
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
    chosen = _telling_columns(columns, values[head], unexplained[head])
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
            terms.append(SpreadTerm(column=place, bins=bins, factors=factors))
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


def _telling_columns(columns: Sequence[Column], values: Floats, left: Floats) -> dict[int, Bins]:
    """The columns whose bins differ in error size by more than chance, the clearest first."""
    scaled = (left - left.mean()) / (left.std() or 1.0)
    found = []
    for place, column in enumerate(columns):
        is_category = column.kind == "category"
        count = _CATEGORY_BINS if is_category else _NUMBER_BINS
        bins = Bins.fit(values[:, place], count, of_category=is_category)
        codes = bins.codes(values[:, place])
        counts = np.bincount(codes)
        chi_square = float(np.sum(np.bincount(codes, scaled) ** 2 / (counts + 5)))
        freedom = np.count_nonzero(counts)
        excess = (chi_square - freedom) / math.sqrt(2 * freedom)
        if excess > 3 + math.log(len(columns)) / 2:
            found.append((-excess, place, bins))
    return {place: bins for _, place, bins in sorted(found)[:_MOST_TERMS]}
