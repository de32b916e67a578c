"""Making the synthetic rows against which predictions are explained."""

import numpy as np

from neurotab.analysis.sampling import rows_to_summarise
from neurotab.base.arrays import Floats, own_random
from neurotab.model.predictor import Predictor
from neurotab.model.summaries import Background

# Explaining one row costs its columns times the background's rows, so a wide table gets fewer.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 16, 4, 4000
_CANDIDATES = 8


def make_background(predictor: Predictor, values: Floats, prior: Floats) -> Background:
    """Rows whose cells are evenly spaced quantiles of each column, paired by a Gaussian copula.

    Columns that rise together in the table do so here too, yet no row comes from any real one.
    Of a few pairings, the one whose average prediction is nearest to `prior` is kept.
    """
    columns = values.shape[1]
    count = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // columns))
    sample = values[rows_to_summarise(values, cells=200_000, fewest=200, most=2000)]
    places = ((np.arange(count) + 0.5) / count * len(sample)).astype(np.intp)
    quantiles = np.sort(sample, axis=0)[places]  # (row, column); gaps come last
    # Rough ranks, in which ties stand halfway and gaps on top.
    grades = -np.sum([(sample <= each) * 1.0 + (sample < each) for each in quantiles], axis=0)
    grades -= grades.mean(axis=0)
    # A random mixture of all rows has the table's correlations.
    rng = own_random(1)
    mixtures = rng.standard_normal((_CANDIDATES, count, len(sample))) @ grades
    mixtures += 1e-6 * rng.standard_normal(mixtures.shape)
    candidates = quantiles[mixtures.argsort(axis=1).argsort(axis=1), np.arange(columns)]
    predicted = predictor.predict(candidates.reshape(-1, columns))
    averages = predicted.reshape(_CANDIDATES, count, -1).mean(axis=1)
    return Background(values=candidates[np.abs(averages - prior).sum(axis=1).argmin()])
