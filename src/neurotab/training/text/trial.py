"""Trying a text's terms on held-out rows: whether they help, and with what penalty."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
from scipy import sparse

from neurotab.analysis.checks.evidence import correlation
from neurotab.base.arrays import Floats, Ints
from neurotab.base.groups import dense
from neurotab.features.rows import Rows
from neurotab.training.text.candidates import RARE_ROWS
from neurotab.training.text.linear import Sparse, fit_mixed_ridges, fit_ridges, weighted_means
from neurotab.training.text.scores import FEW_CLASSES

_PENALTIES, _USUAL_PENALTY = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0), 1.0
_ROWS_TO_CHOOSE = 4000  # held out, to choose a penalty by
_LIKELY, _CLEAR, _BEYOND_DOUBT = 2.3, 3.3, 6.0  # standard errors
_LEAST_GAIN = 0.002  # of the variance that is left


class Baseline:
    """A linear model of the columns that are in use anyway. Its folds keep `subjects` apart."""

    def __init__(self, design: Sparse, rows: Rows, subjects: Ints) -> None:
        """The truth of `rows` is (row, outcome)."""
        self._design, self._rows, self._subjects = design, _chief(rows), dense(subjects)

    @cached_property
    def _predicted(self) -> Floats:
        return _out_of_fold(fit_mixed_ridges, self._design, self._rows)

    def gains_by(self, matrix: Sparse, hashes: Floats | None) -> bool:
        """Say whether a text's terms move the predictions the right way, by more than chance.

        For a column that is a category already, `hashes` tells its values apart. Then only the rare
        ones count, since for the others, terms would just repeat the category.
        """
        rows, subjects = self._rows, self._subjects
        if not matrix.count_nonzero():
            return False
        both = sparse.hstack([self._design, matrix], "csr")
        moves = _out_of_fold(fit_mixed_ridges, both, rows) - self._predicted
        errors = rows.truth - self._predicted
        if hashes is not None:
            values = np.unique(hashes, return_inverse=True)[1]
            in_fold = values * (rows.folds.max() + 1) + rows.folds
            moves[np.bincount(values)[values] - np.bincount(in_fold)[in_fold] >= RARE_ROWS] = 0.0
        # Each subject counts once, or a few large ones would drown the evidence of the others.
        weights = rows.weights / np.bincount(subjects)[subjects]
        products = np.bincount(subjects, (moves * errors).sum(axis=1) * weights)
        total, error = products.sum(), np.linalg.norm(products - products.mean())
        sizes = [np.square(each).sum(axis=1) @ weights for each in (moves, errors)]
        gain = total**2 / (math.prod(sizes) or 1.0)
        # Where a few vast errors are mended, the robust test stays unsure however large the gain.
        needed = _LIKELY if gain * len(products) > _BEYOND_DOUBT**2 else _CLEAR
        return bool(total > needed * error and gain > _LEAST_GAIN)


def best_penalty(matrix: Sparse, rows: Rows) -> float:
    """Step from the usual penalty for as long as held-out rows gain by it."""
    rows, folds = _chief(rows), np.unique(rows.folds)
    tested = folds[: math.ceil(_ROWS_TO_CHOOSE * len(folds) / len(rows))]
    held = np.isin(rows.folds, tested)

    @cache
    def merit(at: int) -> float:
        """Not the error, since the networks give a score whatever scale suits it."""
        predicted = _out_of_fold(partial(fit_ridges, penalty=_PENALTIES[at]), matrix, rows, tested)
        return correlation(predicted[held].ravel(), rows.truth[held].ravel())

    best = _PENALTIES.index(_USUAL_PENALTY)
    for step in (1, -1):
        while 0 <= best + step < len(_PENALTIES) and merit(best + step) > merit(best):
            best += step
    return _PENALTIES[best]


def _chief(rows: Rows) -> Rows:
    """The rows, with only the outcomes that vary most, each less its mean."""
    chief = np.argsort(-rows.truth.var(axis=0), kind="stable")[:FEW_CLASSES]
    centred = rows.truth - weighted_means(rows.truth, rows.weights[:, None])
    return replace(rows, truth=centred[:, chief])


def _out_of_fold(
    fit: Callable[[Sparse, Floats, Floats], Floats],
    matrix: Sparse,
    rows: Rows,
    folds: Ints | None = None,
) -> Floats:
    """Predict (row, outcome) from the other folds. With `folds`, the rest of the rows get 0."""
    held = rows.folds[:, None] == (np.unique(rows.folds) if folds is None else folds)
    count = rows.truth.shape[1]
    weights = np.repeat(~held * rows.weights[:, None], count, axis=1)
    fits = fit(matrix, np.tile(rows.truth, held.shape[1]), weights)
    predicted: Floats = ((matrix @ fits).reshape(*held.shape, count) * held[:, :, None]).sum(axis=1)
    return predicted
