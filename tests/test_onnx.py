"""The exported graph, run by ONNX Runtime, against the model's own scores."""

from dataclasses import replace
from datetime import date, datetime

import numpy as np
import onnx
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurotab
from neurotab import Embedding, Layer, Output, Preparation, Recipe, Training
from neurotab.onnx import export
from neurotab.predictor.predictor import Predictor
from tests.helpers.deploying import churn_model, customers, doc_examples, run_onnx

# ndonnx warns where it gives up precision.
pytestmark = pytest.mark.filterwarnings("error:.*lossy", "ignore::neurotab.DataWarning")

ACTIVATIONS = ["relu", "leaky_relu", "prelu", "elu", "silu", "tanh", "sigmoid", "linear", "step"]


def odd_customers():
    """New rows, among them gaps, markers, an unseen category, a time of day and wild numbers."""
    odd = pl.DataFrame(
        {
            "Age": [None, 40.5, 1e300, -np.inf],
            "Country": ["Peru", None, "?", "Spain"],
            "Income": [0.0, None, -5.0, 1e9],
            "Joined": [None, datetime(2031, 5, 6, 18, 30), datetime(1950, 1, 1), None],
        }
    )
    return pl.concat([odd, customers(100, seed=1).drop("Exited")], how="vertical_relaxed")


def assert_same_scores(model, path, frame, spread=1.0):
    expected, found = model.predict(frame, scores_only=True), run_onnx(path, frame)
    if model.trained.target.task == "regression":
        assert list(found) == ["prediction"]
        np.testing.assert_allclose(
            found["prediction"], expected["prediction"], atol=1e-5 * spread, rtol=1e-5
        )
    else:
        assert found["prediction"].tolist() == expected["prediction"].to_list()
        np.testing.assert_allclose(
            found["probabilities"], expected.drop("prediction"), atol=1e-5, rtol=0
        )


def briefly(loss="auto", **sections):
    sections.setdefault("layers", [Layer(units=4)])
    return Recipe(training=Training(epochs=3, loss=loss), **sections)


@pytest.fixture(scope="module")
def churn_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "churn.onnx"
    export(churn_model().trained, path)
    return path


def test_the_graph_has_one_flat_input_for_each_column(churn_file):
    graph = onnx.load(churn_file)
    onnx.checker.check_model(graph, full_check=True)
    types = {each.name: each.type.tensor_type for each in graph.graph.input}
    double, string = onnx.TensorProto.DOUBLE, onnx.TensorProto.STRING
    assert {name: kind.elem_type for name, kind in types.items()} == {
        "Age": double,
        "Country": string,
        "Income": double,
        "Joined": double,
    }
    assert all(len(kind.shape.dim) == 1 for kind in types.values())
    assert [each.name for each in graph.graph.output] == ["prediction", "probabilities"]


@pytest.mark.parametrize("rows", [1, 104])
def test_the_default_model_scores_odd_rows_alike(churn_file, rows):
    assert_same_scores(churn_model(), churn_file, odd_customers().head(rows))


@given(
    age=st.none() | st.floats(-200, 200),
    country=st.sampled_from(["France", "Germany", "Spain", "Peru", None]),
    income=st.none() | st.floats(0, 1e6),
    joined=st.none() | st.dates(date(1900, 1, 1), date(2100, 1, 1)),
)
def test_any_row_scores_alike(churn_file, age, country, income, joined):
    schema = {"Age": pl.Float64, "Country": pl.String, "Income": pl.Float64, "Joined": pl.Date}
    row = pl.DataFrame([[age], [country], [income], [joined]], schema=schema)
    assert_same_scores(churn_model(), churn_file, row)


@pytest.mark.parametrize(
    ("loss", "sections"),
    [
        ("mse", {"layers": [Layer(units=4, activation=name) for name in reversed(ACTIVATIONS)]}),
        ("msle", {"inputs": Preparation(gaps="mice", encoding="target", transform="auto")}),
        ("poisson", {"inputs": Preparation(encoding="label", transform="sqrt", gaps="median")}),
        (
            "binned",
            {"embedding": Embedding(ramps=4, waves=4, steps=8), "output": Output(skip=True)},
        ),
    ],
)
def test_every_link_and_preparation_of_a_number_is_exported(tmp_path, loss, sections):
    table = customers().with_columns(Exited=(pl.col("Age") / 10).exp().round())
    missing = {"Income": [0], "Country": ["?"], "Joined": ["1950-01-01"]}
    model = neurotab.train(
        table, target="Exited", task="regression", missing=missing, recipe=briefly(loss, **sections)
    )
    export(model.trained, tmp_path / "m.onnx")
    assert_same_scores(model, tmp_path / "m.onnx", odd_customers(), table["Exited"].std())


@pytest.mark.parametrize(
    "labels",
    [pl.col("Age") // 20, pl.col("Age") > 40, (pl.col("Age") > 70).cast(pl.Float64) * -0.5],
    ids=["many whole numbers", "booleans", "fractions, the first positive"],
)
def test_labels_keep_their_type_and_awkward_names_stay_usable(tmp_path, labels):
    names = {"Age": "prediction", "Country": "Größe (m²)", "Income": "a/b.c", "Joined": "rows"}
    table = customers().with_columns(Exited=labels).rename(names)
    model = neurotab.train(table, target="Exited", kind={"prediction": "number"}, recipe=briefly())
    export(model.trained, tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx").graph.input[0].name == "prediction_input"
    assert_same_scores(model, tmp_path / "m.onnx", table)
    first = run_onnx(tmp_path / "m.onnx", table)["prediction"].tolist()[0]
    assert type(first) is type(table["Exited"][0])


def test_the_prediction_follows_the_cut_off(tmp_path):
    export(replace(churn_model().trained, cutoff=0.1), tmp_path / "m.onnx")
    found = run_onnx(tmp_path / "m.onnx", customers(100, seed=1))
    chance = found["probabilities"][:, 1]
    assert ((chance > 0.1) & (chance < 0.5)).any()
    assert found["prediction"].tolist() == np.where(chance >= 0.1, "yes", "no").tolist()


def test_a_graph_that_disagrees_is_refused_and_the_old_file_stays(tmp_path, monkeypatch):
    trained, trace = churn_model().trained, Predictor.trace
    monkeypatch.setattr(
        Predictor, "trace", lambda self, xp, x: trace(self, xp, x) * (1.0 if xp is np else 0.999)
    )
    (tmp_path / "m.onnx").write_text("old")
    with pytest.raises(neurotab.OutputError, match="disagrees with the model"):
        export(trained, tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_text() == "old"


def test_the_example_in_the_docs_gives_the_models_scores(churn_file, monkeypatch):
    monkeypatch.chdir(churn_file.parent)
    names = {}
    exec(doc_examples("serving.md", "python")[0], names)
    expected = churn_model().predict(
        [
            {"Age": 64, "Country": "Germany", "Income": 31000, "Joined": "2021-03-15"},
            {"Age": 25, "Country": None, "Income": None, "Joined": "2023-11-02"},
        ]
    )
    assert names["prediction"].tolist() == [row["prediction"] for row in expected]
    assert names["probabilities"][:, 1] == pytest.approx(
        [row["probability_yes"] for row in expected], abs=1e-5
    )


def test_a_column_may_have_the_name_of_a_value_inside_the_graph(churn_file, tmp_path):
    inner = [name for node in onnx.load(churn_file).graph.node for name in node.output]
    names = {"Age": inner[0], "Country": "column_0", "Income": "Add_0_C", "Joined": "column_3"}
    model = neurotab.train(table := customers().rename(names), target="Exited", recipe=briefly())
    export(model.trained, tmp_path / "m.onnx")
    graph = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert [each.name for each in graph.graph.input] == list(names.values())
    assert_same_scores(model, tmp_path / "m.onnx", table)
