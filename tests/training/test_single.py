"""One network from a recipe, and the five classic ones on their own tables."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import neurotab
from neurotab import Layer, Optimiser, Recipe, RecipeError, Training, TrainingError
from tests.engine.helpers import watch
from tests.helpers.training import answers, score, train, with_signal

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")
CUSTOMER = {
    "Geography": "France",
    "CreditScore": 600,
    "Gender": "Male",
    "Age": 40,
    "Tenure": 3,
    "Balance": 60000,
    "NumOfProducts": 2,
    "HasCrCard": 1,
    "IsActiveMember": 1,
    "EstimatedSalary": 50000,
}


def quick(rate=0.02, layers=(), **training):
    return Recipe(
        layers=layers,
        optimiser=Optimiser(learning_rate=rate),
        training=Training(**{"epochs": 20} | training),
    )


def layer_table(model):
    (part,) = model.trained.predictor.parts
    return [(line.units, line.parameters) for line in part.pack.layers()]


def test_without_layers_a_recipe_is_logistic_or_linear_regression():
    recipe = quick(0.1, epochs=600, batch_size="all")
    for task, reference in (
        ("binary", LogisticRegression(C=np.inf)),
        ("regression", LinearRegression()),
    ):
        frame = with_signal(task=task).drop("x1")
        reference.fit(inputs := frame.drop("y").to_numpy(), frame["y"])
        expected = (
            reference.predict_proba(inputs)[:, 1] if task == "binary" else reference.predict(inputs)
        )
        model = train(frame, test=frame, recipe=recipe)
        np.testing.assert_allclose(answers(model, frame), expected, atol=2e-3)


def test_validation_rows_of_a_sorted_file_are_like_the_others():
    frame = with_signal().sort("y")
    model = train(frame, test=with_signal(seed=1), recipe=quick(validation_share=0.5))
    assert model.history.validation["accuracy"][-1] > 0.85
    assert score(model, "accuracy") > 0.85


def test_no_group_both_trains_and_validates(monkeypatch):
    frame = with_signal(100).with_row_index("customer")[np.arange(600) % 100]
    frame = frame.with_columns(x5=np.random.default_rng(0).normal(size=600))
    fed = watch(monkeypatch)

    train(frame, group="customer", recipe=quick(validation_share=0.25))

    block = fed.chunks[0][0]
    _, counts = np.unique(block.inputs[block.training_rows[0], 0], return_counts=True)
    assert counts.tolist() == [6] * 60


def test_early_stopping_needs_no_validation_share():
    history = train(with_signal(), recipe=quick(0.2, epochs=1000, patience=2)).history
    assert len(history.epochs) == len(history.validation["loss"]) == history.kept_epoch + 2


@pytest.mark.parametrize("share", [0.0001, 0.9999])
def test_an_extreme_validation_share_leaves_a_row_on_each_side(share):
    history = train(with_signal(), recipe=quick(validation_share=share)).history
    assert history.training["loss"][0] > 0 < history.validation["loss"][0]


@pytest.mark.parametrize(
    ("task", "training", "message"),
    [
        ("regression", {"metrics": ["accuracy"]}, "needs classes"),
        ("regression", {"metrics": ["binned"]}, 'loss = "binned"'),
        ("regression", {"loss": "msle"}, "negative values"),
        ("binary", {"loss": "msle"}, "needs a number"),
    ],
)
def test_a_recipe_that_does_not_fit_the_task_is_refused(task, training, message):
    with pytest.raises(RecipeError, match=message):
        train(with_signal(task=task), recipe=quick(**training))


def test_a_run_that_diverges_gives_no_model():
    recipe = Recipe(optimiser=Optimiser(name="sgd", learning_rate=10))
    with pytest.raises(TrainingError, match=r"diverged.*learning_rate \(now 10\)"):
        train(with_signal(task="regression"), recipe=recipe)


def test_a_classic_recipe_runs_on_any_table_whose_task_fits():
    assert score(train(with_signal(task="multiclass"), recipe="churn-adam"), "accuracy") > 0.75


@pytest.mark.parametrize("unit", [1e-2, 1e5, 1e12])
def test_msle_trains_on_every_seed_and_at_any_scale(unit):
    frame = with_signal(task="regression").with_columns(y=unit * (0.4 * pl.col("y")).exp())
    for seed in range(3):
        model = train(frame, seed=seed, recipe=quick(0.01, [Layer(units=16)], loss="msle"))
        rmsle = model.evaluation.metrics["rmsle"]
        assert rmsle.value < 0.5 * rmsle.baseline


def test_every_preparation_step_is_saved_in_the_model(tmp_path):
    rng, frame = np.random.default_rng(0), with_signal()
    grades = np.array(["poor", "fair", "good"])[np.digitize(frame["x0"], [-0.5, 0.5])]
    frame = frame.with_columns(
        pl.when(pl.Series(rng.random(600) > 0.1)).then("x1"),
        pl.col("x2", "x3").exp(),
        x0=grades,
        **{name: rng.choice(list("abcd"), 600) for name in ("label", "one_hot", "target")},
    )
    steps = {name: {"encoding": name} for name in ("label", "one_hot", "target")} | {
        "x0": {"order": ["poor", "fair", "good"]},
        "x1": {"gaps": "mice"},
        "x2": {"transform": "log"},
        "x3": {"transform": "sqrt", "scaling": "robust"},
    }
    model = train(
        frame, recipe=Recipe(inputs={"columns": steps}, optimiser={"learning_rate": 0.01})
    )
    model.save(tmp_path / "model.ntab")

    loaded = neurotab.load(tmp_path / "model.ntab")

    assert layer_table(loaded) == [(12, 0), (1, 13)]
    assert score(loaded, "auc") > 0.88
    np.testing.assert_array_equal(answers(loaded, frame), answers(model, frame))


@pytest.mark.parametrize(
    ("name", "layers", "trained_rows", "least"),
    [
        ("churn-adam", [(12, 0), (6, 78), (6, 42), (1, 7)], 8000, 0.85),
        ("churn-adamax", [(13, 0), (6, 84), (6, 42), (1, 7)], 5359, 0.849),
        ("churn-small", [(12, 0), (5, 65), (5, 30), (1, 6)], 8000, 0.83),
    ],
)
def test_the_churn_recipes_do_as_the_tutorials_do(
    real_tables, monkeypatch, name, layers, trained_rows, least
):
    fed = watch(monkeypatch)

    model = train(real_tables / "Churn_Modelling.csv", target="Exited", recipe=name)

    assert layer_table(model) == layers
    # Keras's validation_split trains on the first rows, in train_test_split's order.
    np.testing.assert_array_equal(fed.chunks[0][0].training_rows[0], np.arange(trained_rows))
    assert bool(model.history.validation) == (trained_rows < 8000)
    assert [sum(row) for row in model.evaluation.confusion.counts] == [1595, 405]
    accuracy = model.evaluation.metrics["accuracy"]
    assert accuracy.baseline == pytest.approx(0.7975)
    assert accuracy.value >= least
    assert model.predict(CUSTOMER)["prediction"] == 0


@pytest.mark.parametrize("missing", [None, {"Glucose": 0, "Insulin": 0}])
def test_diabetes_shows_how_little_154_rows_can_say(real_tables, missing):
    model = train(
        real_tables / "diabetes.csv", target="Outcome", recipe="diabetes", missing=missing
    )
    accuracy = model.evaluation.metrics["accuracy"]
    assert model.evaluation.rows == 154
    assert accuracy.value > 0.74
    assert (accuracy.high - accuracy.low) / 2 == pytest.approx(0.065, abs=0.01)
    assert layer_table(model)[0] == (8 + len(missing or ()), 0)


def test_deep_regression_prices_houses(real_tables):
    model = train(real_tables / "house_prices.csv", target="SalePrice", recipe="deep-regression")
    assert score(model, "rmsle") <= 0.18


@pytest.mark.parametrize("loss", ["poisson", "binned"])
def test_the_losses_for_amounts_predict_the_average(loss):
    frame = with_signal(2000, "regression")
    means = np.exp(0.5 * (frame["x0"] - frame["x1"])).to_numpy()
    frame = frame.with_columns(y=100.0 * np.random.default_rng(0).poisson(means))

    model = train(frame, task="regression", recipe=quick(0.005, [Layer(units=16)], loss=loss))

    predicted = answers(model, frame)
    assert predicted.mean() == pytest.approx(100 * means.mean(), rel=0.1)
    assert np.corrcoef(predicted, means)[0, 1] > 0.9


def test_embeddings_let_a_network_without_layers_learn_a_bend():
    frame = with_signal().with_columns(y=(pl.col("x0").abs() + pl.col("x1") / 4 > 0.7).cast(int))
    plain = quick(0.05)
    embedded = plain.model_copy(update={"embedding": neurotab.load_recipe("compact").embedding})
    assert score(train(frame, recipe=plain), "auc") < 0.8
    assert score(train(frame, recipe=embedded), "auc") > 0.95
