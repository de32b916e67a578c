"""Models whose predictions are a known formula, built by the real pipeline without training."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from neurotab.analysis.drift import DriftCounter
from neurotab.predictor.predictor import Calibration, HeldOut
from neurotab.table import read_table
from neurotab.training.assembly import build_dataset
from neurotab.training.options import EstimatorOptions, Options
from neurotab.training.pipeline import build_model


@dataclass(frozen=True)
class Formula:
    """Stands in for a `Predictor`."""

    predict: Callable
    calibration: Calibration
    cost: int = 10_000
    trend: object = None  # kept, and not followed
    strangers: object = None
    parts = encoders = ()
    joint = slice(None)  # every variable

    def blend(self, xp, values):
        return self.predict(values)[:, -1:]


def two_classes(logit):
    """Turn a function that gives logits into one that gives both probabilities."""

    def predict(values):
        chance = 1 / (1 + np.exp(-logit(values)))
        return np.column_stack([1 - chance, chance])

    return predict


def options_of(as_estimator=False, **options):
    return (EstimatorOptions if as_estimator else Options)(**options)


def dataset_of(cells, target="y", **options):
    data = pl.DataFrame(cells) if isinstance(cells, dict) else cells
    return build_dataset(read_table(data), options_of(target=target, **options))


def model_of(cells, predict=None, target="y", **options):
    """Without `predict`, the model guesses."""
    dataset = dataset_of(cells, target, **options)
    outputs = len(dataset.target.classes) or 1
    guess = lambda values: np.full((len(values), outputs), 1 / outputs)  # noqa: E731
    formula = Formula(predict or guess, dataset.plain_calibration)
    rows = dataset.sample.rows
    held_out = HeldOut(
        rows=rows,
        groups=dataset.sample.groups,
        predicted=formula.predict(rows.values),
        predictors=dict.fromkeys(np.unique(rows.folds).tolist(), formula),
        source="held-out rows",
    )
    chosen = options_of(target=target, **options)
    return build_model(dataset, lambda _: (formula, held_out), chosen, "", time.perf_counter())


def values_of(model, cells):
    return model.schema.read(read_table(pl.DataFrame(cells))).values


def normal_columns(rng, rows, columns):
    """Return the matrix, and its columns by name."""
    x = rng.normal(size=(rows, columns))
    return x, {f"x{place}": x[:, place] for place in range(columns)}


def measure_drift(model, values, table=None):
    counter = DriftCounter(model.schema, model.distributions)
    counter.add(values, table)
    return counter.result()
