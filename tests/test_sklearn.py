"""The estimators, under scikit-learn's own checks and inside its tools."""

import logging
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

import neurotab
from neurotab import Layer, Optimiser, Recipe, Training
from neurotab.sklearn import EXPECTED_FAILED_CHECKS, NeurotabClassifier, NeurotabRegressor
from tests.helpers.deploying import customers, doc_examples

# The checks fit dozens of shapes, and this compiles quickly yet learns enough to pass them.
LINEAR = Recipe(
    optimiser=Optimiser(learning_rate=0.1), training=Training(epochs=60, batch_size="all")
)


def frame_and_labels(rows=400, seed=0):
    frame = customers(rows, seed).to_pandas()
    return frame, frame.pop("Exited")


@pytest.mark.parametrize("kind", [NeurotabClassifier, NeurotabRegressor])
def test_scikit_learns_checks_pass_and_every_exemption_is_needed(kind):
    estimator = kind(recipe=LINEAR)
    results = check_estimator(
        estimator, expected_failed_checks=EXPECTED_FAILED_CHECKS, on_fail=None, on_skip=None
    )
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed
    exempt = {r["check_name"] for r in results if r["status"] == "xfail"}
    assert exempt == set(EXPECTED_FAILED_CHECKS)
    check_dataframe_column_names_consistency(kind.__name__, estimator)


@pytest.mark.quick
def test_frames_arrays_and_lists_with_text_and_gaps_give_the_same_model():
    X, y = frame_and_labels()
    polars, cells = customers().drop("Exited"), X.to_numpy()
    expected = NeurotabClassifier(recipe=LINEAR).fit(X, y).predict_proba(X)
    for data in (polars, cells, [list(row) for row in polars.rows()]):
        found = NeurotabClassifier(recipe=LINEAR).fit(data, y).predict_proba(data)
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert list(X.columns) == ["Age", "Country", "Income", "Joined"]


@pytest.mark.parametrize(
    "classes",
    [
        ["Yes", "yes", ""],
        ["9", "10", "NA"],
        ["b", "B10", "B9"],
        [10, -3, 2],
        [True, False],
        [1.0, 7.0],
    ],
)
def test_each_probability_belongs_to_the_callers_class(classes):
    places = np.arange(60) % len(classes)
    X, y = np.eye(3)[places], np.array(classes)[places]
    fitted = NeurotabClassifier(recipe=LINEAR).fit(X, y)
    assert fitted.classes_.tolist() == sorted(classes)
    assert fitted.predict(X).tolist() == y.tolist()
    assert (fitted.predict_proba(X)[np.arange(60), np.searchsorted(fitted.classes_, y)] > 0.9).all()


def test_it_keeps_the_columns_that_train_sets_aside_whatever_their_names():
    X = pd.DataFrame({"id": range(60), "target": 1.0, "sample_weight": np.arange(60) % 2})
    y = X["id"] * 2.0
    fitted = NeurotabRegressor(recipe=LINEAR).fit(X, y, sample_weight=np.ones(60))
    assert [column.name for column in fitted.model_.trained.schema.used] == list(X.columns)
    assert fitted.score(X, y) > 0.99


def test_weights_move_the_fit_to_the_weighted_mean():
    X, y = np.zeros((60, 1)), np.arange(60) % 2 * 10.0
    weights = np.where(y > 0, 3, 1)
    fitted = NeurotabRegressor(recipe=LINEAR).fit(X, y, sample_weight=weights)
    assert fitted.predict(X[:1]) == pytest.approx(np.average(y, weights=weights), abs=0.2)


@pytest.mark.quick
def test_a_grid_search_over_a_pipeline_finds_the_recipe_that_can_learn_a_product():
    X = np.random.default_rng(0).normal(size=(300, 2))
    hidden = LINEAR.model_copy(update={"layers": (Layer(units=16),)})
    search = GridSearchCV(
        make_pipeline(StandardScaler(), NeurotabRegressor()),
        {"neurotabregressor__recipe": [LINEAR, hidden]},
        cv=2,
        refit=False,
    ).fit(X, X[:, 0] * X[:, 1])
    assert search.best_params_ == {"neurotabregressor__recipe": hidden}
    assert search.best_score_ > 0.8


def test_a_cell_that_is_no_number_stops_scoring_unless_it_counts_as_missing():
    X, y = frame_and_labels()
    fitted = NeurotabClassifier(recipe=LINEAR).fit(X, y)
    with pytest.raises(neurotab.TableError, match="'Age', data row 1: 'old'"):
        fitted.predict(X.assign(Age="old"))
    found = fitted.set_params(bad_cells="missing").predict_proba(X.assign(Age="old"))
    np.testing.assert_array_equal(found, fitted.predict_proba(X.assign(Age=np.nan)))


def test_the_example_in_the_docs_learns_pickles_and_refits_without_compiling(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    customers().write_csv("customers.csv")
    names = {}
    exec(doc_examples("python.md", "python")[-1], names)
    fitted, X, y = names["classifier"], names["X"], names["y"]
    assert names["scores"].min() > 0.85
    assert neurotab.load("churn.ntab").predict(X)["prediction"].tolist() == list(fitted.predict(X))
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.predict_proba(X), fitted.predict_proba(X))
    one_by_one = [fitted.predict_proba(X[row : row + 1])[0] for row in range(20)]
    np.testing.assert_allclose(one_by_one, fitted.predict_proba(X)[:20], rtol=1e-9)

    def compiled_by(action):
        caplog.clear()
        # Setting the flag, unlike its context manager, reaches the training threads.
        jax.config.update("jax_log_compiles", True)
        try:
            with caplog.at_level(logging.WARNING):
                action()
        finally:
            jax.config.update("jax_log_compiles", False)
        return [record for record in caplog.records if "Compiling" in record.getMessage()]

    assert compiled_by(lambda: NeurotabClassifier(recipe=LINEAR).fit(np.eye(37)[y.index % 37], y))
    assert not compiled_by(lambda: clone(fitted).set_params(random_state=5).fit(X, y))


@pytest.mark.parametrize("options", [{"recipe": LINEAR}, {"effort": "fast"}])
def test_a_fold_with_one_number_throughout_is_learnt(options):
    X = np.random.default_rng(0).normal(size=(24, 2))
    predicted = NeurotabRegressor(**options).fit(X, np.full(24, 7.0)).predict(X)
    np.testing.assert_allclose(predicted, 7, atol=0.2)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("options", [{"recipe": LINEAR}, {"effort": "fast"}])
def test_a_fold_in_which_nearly_every_label_differs_is_learnt(options):
    X, y = np.random.default_rng(0).normal(size=(24, 2)), [f"c{n % 23}" for n in range(24)]
    classifier = NeurotabClassifier(**options).fit(X, y)
    assert set(classifier.model_.trained.target.classes) == set(y)
    np.testing.assert_allclose(classifier.predict_proba(X).sum(axis=1), 1)
