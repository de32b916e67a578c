"""The command line, Python, scikit-learn, HTTP and ONNX Runtime, on the same rows."""

import io
import json
import subprocess

import httpx
import numpy as np
import polars as pl
import pytest

import neurotab
from neurotab import load_recipe
from neurotab.sklearn import NeurotabClassifier, NeurotabRegressor
from tests.helpers.deploying import mixed, run_onnx, serving
from tests.helpers.users import COMMAND, PATIENCE

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

NEW_ROWS = 200


def deep_regression(is_regression):
    """The shipped recipe. For classes, only its loss is changed, because msle needs amounts."""
    recipe = load_recipe("deep-regression")
    changes = {"epochs": 20} if is_regression else {"epochs": 5, "loss": "auto", "metrics": None}
    return recipe.model_copy(update={"training": recipe.training.model_copy(update=changes)})


def with_gaps_and_new_categories(rows):
    rng = np.random.default_rng(0)
    columns = []
    for cells in rows:
        if cells.dtype == pl.String:
            cells = cells.clone().scatter(rng.choice(len(cells), 5, replace=False), "never seen")
        columns.append(cells.clone().scatter(rng.choice(len(cells), 5, replace=False), None))
    return pl.DataFrame(columns)


@pytest.mark.parametrize(
    ("task", "design"),
    [
        pytest.param("binary", "default", marks=pytest.mark.quick),
        ("multiclass", "default"),
        ("regression", "default"),
        ("regression", "deep-regression"),
    ],
)
def test_every_way_out_gives_the_same_scores_for_a_synthetic_table(tmp_path, task, design):
    assert_agreement(mixed(task, rows=600), "y", task == "regression", design, tmp_path)


@pytest.mark.parametrize("design", ["default", "deep-regression"])
@pytest.mark.parametrize("name", ["titanic.csv", "obesity.csv", "house_prices.csv"])
def test_every_way_out_gives_the_same_scores_for_a_real_table(real_tables, tmp_path, name, design):
    manifest = json.loads((real_tables / "manifest.json").read_text(encoding="utf-8"))
    entry = next(entry for entry in manifest if entry["file"] == name)
    table = pl.read_csv(real_tables / name, null_values="NA", infer_schema_length=None)
    table = table.drop(entry["drop"]).sample(fraction=1, shuffle=True, seed=0)
    assert_agreement(table, entry["target"], entry["task"] == "regression", design, tmp_path)


def assert_agreement(table, target, is_regression, design, tmp_path):
    X, y = table.drop(target), table[target]
    new = with_gaps_and_new_categories(X[:NEW_ROWS])

    recipe = None if design == "default" else deep_regression(is_regression)
    estimator = (NeurotabRegressor if is_regression else NeurotabClassifier)(recipe=recipe)
    estimator.fit(X[NEW_ROWS:], y[NEW_ROWS:]).model_.save(tmp_path / "m.ntab")
    model = neurotab.load(tmp_path / "m.ntab")
    fields = ["prediction"] if is_regression else [f"probability_{c}" for c in estimator.classes_]

    def command(*words):
        done = subprocess.run([COMMAND, *words], cwd=tmp_path, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    new.write_csv(tmp_path / "new.csv")
    records = json.loads(new.write_json())  # with dates as text
    with (
        serving(tmp_path / "m.ntab") as server,
        httpx.Client(trust_env=False, timeout=PATIENCE) as client,
    ):
        url = f"{server.url}/predict"
        scored = {
            "command line": pl.read_csv(command("predict", "m.ntab", "new.csv", "--scores-only")),
            "Python, pandas": pl.from_pandas(model.predict(new.to_pandas(), scores_only=True)),
            "Python, dicts": pl.DataFrame([model.predict(r, scores_only=True) for r in records]),
            "HTTP": pl.DataFrame(client.post(f"{url}?scores_only=1", json=records).json()),
            "HTTP, singly": pl.DataFrame(
                [client.post(f"{url}?scores_only=1", json=record).json() for record in records]
            ),
            "HTTP, file": pl.read_csv(
                io.BytesIO(
                    client.post(f"{url}/file?scores_only=1", content=new.write_csv()).content
                )
            ),
        }
    found = {way: (rows["prediction"], rows[fields].to_numpy()) for way, rows in scored.items()}

    command("export", "m.ntab", "-o", "m.onnx")
    graph, predicted = run_onnx(tmp_path / "m.onnx", new), estimator.predict(new)
    if is_regression:
        found["ONNX"] = graph["prediction"], graph["prediction"][:, None]
        expected, tolerance = predicted[:, None], 1e-5 * y.std()
    else:
        order = [model.trained.target.labels.index(label) for label in estimator.classes_]
        found["ONNX"] = graph["prediction"], graph["probabilities"][:, order]
        expected, tolerance = estimator.predict_proba(new), 1e-5
    assert expected.std(axis=0).min() > 1000 * tolerance
    for way, (labels, scores) in found.items():
        np.testing.assert_allclose(scores, expected, atol=tolerance, rtol=0, err_msg=way)
        assert is_regression or list(labels) == list(predicted), way
