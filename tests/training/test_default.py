"""The default model, on awkward tables and on real ones."""

import json

import numpy as np
import polars as pl
import pytest

import neurotab
from neurotab import Layer, Recipe, Training
from tests.helpers.training import answers, score, train, with_signal

pytestmark = [
    pytest.mark.filterwarnings("ignore::neurotab.DataWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def test_the_same_seed_gives_the_same_model_and_another_seed_does_not():
    frame = with_signal()
    first, again, other = (answers(train(frame, seed=seed), frame) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_file_sorted_by_its_target_is_learnt_as_well_as_the_score_says(task):
    name = "r2" if task == "regression" else "accuracy"
    model = train(with_signal(task=task).sort("y"))
    promised = model.evaluation.metrics[name]
    kept = model.evaluate(with_signal(4000, task, seed=5)).metrics[name].value
    assert promised.low - 0.02 < kept < promised.high + 0.03
    assert kept > 0.8


@pytest.mark.parametrize("options", [{}, {"test_size": 0.5}, {"time": "x5"}])
def test_a_class_of_one_row_is_kept(options):
    frame = with_signal(task="multiclass")
    frame = frame.with_columns(
        y=pl.when(pl.col("x5") == pl.col("x5").max()).then(pl.lit("lone")).otherwise("y")
    )
    model = train(frame, **options)
    chances = model.predict(frame, scores_only=True).drop("prediction")
    assert 0 < chances["probability_(rare class 1)"].mean() < 0.02
    np.testing.assert_allclose(chances.sum_horizontal(), 1)
    assert score(model, "accuracy") > 0.7


def test_one_positive_row_gives_small_chances():
    frame = with_signal().with_columns(y=(np.arange(600) == 7).astype(int))
    model = train(frame)
    assert answers(model, with_signal(seed=5)).mean() < 0.02
    assert score(model, "accuracy") > 0.99


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e30), (0, 1e-30), (0, 1e60)])
def test_the_units_of_inputs_and_target_do_not_matter(offset, unit):
    frame = with_signal(task="regression").select(pl.all() * unit + offset)
    assert score(train(frame, task="regression"), "r2") > 0.9


def test_one_wild_cell_spoils_neither_training_nor_scoring():
    frame = with_signal(task="regression")
    frame[3, "x0"] = 1e30
    model = train(frame)
    assert score(model, "r2") > 0.85
    scored = model.predict(frame.select(pl.all() * 1e200), out_of_range="score")
    assert scored["prediction"].abs().max() < 100


def test_a_table_of_categories_alone_trains():
    frame = with_signal().select(
        *(pl.col(x).round().cast(pl.String) + " units" for x in ("x0", "x1")), "y"
    )
    assert score(train(frame, effort="normal"), "auc") > 0.9


def test_the_smallest_table_trains():
    frame = with_signal(20)
    assert np.isfinite(answers(train(frame), frame)).all()


def test_churn_is_learnt_with_no_option_but_the_target(real_tables):
    model = neurotab.train(real_tables / "Churn_Modelling.csv", target="Exited")
    unused = [column.name for column in model.trained.schema.columns if column.kind == "unused"]
    assert unused == ["RowNumber", "CustomerId", "Surname"]
    assert model.evaluation.rows == 10_000
    assert score(model, "accuracy") >= 0.86
    assert score(model, "auc") >= 0.865


def test_every_real_table_trains_saves_loads_and_predicts(real_tables, tmp_path):
    manifest = json.loads((real_tables / "manifest.json").read_text(encoding="utf-8"))
    assert manifest
    # The default's preparation, on a network that costs little.
    recipe = Recipe(
        inputs=neurotab.load_recipe("compact").inputs,
        layers=[Layer(units=16)],
        optimiser={"learning_rate": 0.01},
        training=Training(epochs=10, batch_size="auto"),
    )
    for entry in manifest:
        path = real_tables / entry["file"]
        model = train(path, target=entry["target"], task=entry["task"], recipe=recipe)
        model.save(tmp_path / "model.ntab")
        scores = neurotab.load(tmp_path / "model.ntab").predict(path, scores_only=True)

        assert len(scores) == entry["rows"], entry["file"]
        assert scores.equals(model.predict(path, scores_only=True)), entry["file"]
        loss = model.evaluation.metrics["rmse" if entry["task"] == "regression" else "log_loss"]
        assert loss.low < loss.baseline, entry["file"]
