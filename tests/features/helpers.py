"""Encoders fitted on a few columns of values."""

import numpy as np

from neurotab.features.encoder import fit_encoder
from neurotab.features.preparation import Preparation
from neurotab.features.rows import Rows
from neurotab.table import Schema, Target
from neurotab.table.kinds.category import CategoryColumn
from neurotab.table.kinds.number import NumberColumn

REGRESSION = Target(name="y", task="regression")
UNSEEN = -1


def number(name="x"):
    return NumberColumn(name=name)


def category(levels, name="c"):
    levels = [f"level {i:05}" for i in range(levels)] if isinstance(levels, int) else levels
    return CategoryColumn(name=name, levels=tuple(levels))


def matrix(values):
    values = np.asarray(values, float)
    return values.reshape(len(values), -1)


def rows_of(values, truth=None, weights=None):
    count = len(values)
    truth = np.zeros(count) if truth is None else np.asarray(truth, float)
    weights = np.ones(count) if weights is None else weights
    return Rows(matrix(values), truth, weights, np.arange(count) % 5)


def fit(values, kinds=None, truth=None, target=REGRESSION, **steps):
    """The function from values to inputs, after fitting on `values`."""
    rows = rows_of(values, truth)
    kinds = kinds or [number(f"x{i}") for i in range(rows.values.shape[1])]
    encoder = fit_encoder(rows, Schema(tuple(kinds)), target, Preparation(**steps)).encoder
    return lambda new: encoder.encode(np, matrix(new))
