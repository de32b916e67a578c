"""The analyses on real networks, through a saved file, and on awkward tables."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from neurotab.analysis.explain.drivers import measure_drivers
from neurotab.base.errors import OptionError
from neurotab.model.file import load_model, save_model
from neurotab.training.options import Options
from neurotab.training.pipeline import train_model
from neurotab.training.workers import Workers
from tests.helpers.formulas import measure_drift, model_of, normal_columns, values_of


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_saved_network_finds_the_known_drivers_and_explains_its_rows(task, tmp_path):
    rng = np.random.default_rng(0)
    x, cells = normal_columns(rng, 1500, 10)
    y = 2 * x[:, 3] + 1.5 * np.abs(x[:, 6]) + rng.normal(size=1500)
    y = {"binary": (y > 1) * 1, "multiclass": np.digitize(y, [0, 2]), "regression": y}[task]
    options = Options(target="y", task=task, effort="fast")
    save_model(train_model(pl.DataFrame(cells | {"y": y}), options, Workers()), tmp_path / "m")
    model = load_model(tmp_path / "m")

    assert model.findings == ()
    for drivers in (
        model.drivers,
        measure_drivers(model.schema, model.target, model.predictor, x, y * 1.0),
    ):
        assert [i.column for i in drivers.importances[:2]] == ["x3", "x6"]
    assert [i.column for i in model.drivers.importances if i.is_clear] == ["x3", "x6"]
    explained = model.contributions(x[:20])
    predicted = model.predictor.predict(x[:20])
    expected = predicted.max(axis=1) if task == "multiclass" else predicted[:, -1]
    np.testing.assert_allclose(explained.base + explained.contributions.sum(1), expected, atol=1e-5)
    assert model.contributions(x[7:8]).reasons(3) == explained.reasons(3)[7:8]
    assert (model.tradeoff is not None, model.error_model is not None) == (
        task == "binary",
        task == "regression",
    )


def test_age_and_products_lead_on_the_churn_table(real_tables):
    options = Options(target="Exited", effort="fast")
    model = train_model(real_tables / "Churn_Modelling.csv", options, Workers())
    assert {i.column for i in model.drivers.importances[:2]} == {"Age", "NumOfProducts"}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("options", [{}, {"test_size": 0.05}, {"group": "site"}, {"weight": "w"}])
@pytest.mark.parametrize(
    "y", [[0] * 19 + [1], list("abcde") * 4, [0.0] * 19 + [2.5], np.linspace(-1e30, 1e30, 20)]
)
def test_a_tiny_awkward_table_gives_finite_answers(y, options):
    cells = {
        "empty": pl.Series([None] * 20, dtype=pl.Float64),
        "same": [1.0] * 20,
        "huge": np.random.default_rng(0).normal(size=20) * 1e300,
        "lone": ["a"] + [None] * 19,
        "site": list("ppqqqrrrrr") * 2,
        "w": [12.0] + [1.0] * 19,
        "y": y,
    }
    model = model_of(cells, kind={"empty": "number", "same": "number"}, **options)
    values = values_of(model, cells)
    results = [measure_drift(model, values), model.contributions(values)]
    assert results[0].severity == "none"
    if model.error_model and model.error_model.rows > 3:
        results.append(model.intervals(values, np.zeros((20, 1)), 0.5))
    for result in filter(None, [*results, model.curves, model.drivers]):
        json.dumps(result.to_dict(), allow_nan=False)


def test_an_estimator_keeps_nothing_and_says_so():
    x, cells = normal_columns(np.random.default_rng(0), 30, 2)
    model = model_of(cells | {"y": x[:, 0]}, as_estimator=True)
    assert (model.findings, model.drivers, model.sketch, model.curves) == ((), None, None, None)
    with pytest.raises(OptionError, match="estimator"):
        model.contributions(x)


def test_importing_the_analyses_loads_no_trainer():
    code = "import sys, neurotab.analysis; print({'jax', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
