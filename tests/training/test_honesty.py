"""Reported scores neither flatter nor leak."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split

from neurotab.table import read_table
from neurotab.training.assembly import build_dataset
from neurotab.training.options import Options
from tests.helpers.training import answers, noise, score, train, with_chance_target, with_signal

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def assert_chance(model):
    metrics = model.evaluation.metrics
    found, chance = (metrics["auc"], 0.5) if "auc" in metrics else (metrics["r2"], 0.0)
    # A little past the 95% interval, which an honest score leaves one time in twenty.
    margin = 0.25 * (found.high - found.low)
    assert found.low - margin <= chance, found
    # Fitting noise costs a model a little on new rows, and R² rightly shows it.
    assert chance <= found.high + margin + 0.02, found


def shops(count, levels):
    return pl.Series(
        [f"shop {code}" for code in np.random.default_rng(2).integers(levels, size=count)]
    )


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_shuffled_target_scores_as_chance_with_more_columns_than_rows(task):
    assert_chance(train(with_chance_target(noise(200, 500), task), effort="normal"))


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_shuffled_target_scores_as_chance_with_a_category_of_many_levels(task):
    frame = with_chance_target(noise(1200, 1).with_columns(shop=shops(1200, 400)), task)
    model = train(frame, kind={"shop": "category"})
    assert "shop" in [column.name for column in model.trained.schema.used]
    assert_chance(model)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("binary", {}),
        ("regression", {}),
        ("binary", {"test_size": 0.3}),
        ("binary", {"compact": True}),
        ("regression", {"recipe": "default-sharp"}),
    ],
)
def test_a_shuffled_target_scores_as_chance_when_every_row_stands_twice(task, options):
    frame = with_chance_target(noise(300), task)
    model = train(pl.concat([frame, frame]), **options)
    if "recipe" in options:
        assert model.evaluation.metrics["r2"].value < 0.05
    else:
        assert_chance(model)


def customers():
    """Six nearly equal rows for each customer, whose target is a toss of a coin."""
    rows = with_chance_target(noise(100), "binary").with_row_index("customer")[np.arange(600) // 6]
    return rows.with_columns(pl.col("x0") + noise(600, seed=3)["x0"] / 100)


def test_a_model_that_can_only_recognise_customers_scores_as_chance():
    assert_chance(train(customers().drop("customer")))
    assert_chance(train(customers(), group="customer"))


@pytest.mark.parametrize("options", [{}, {"test_size": 0.25}, {"time": "x0"}])
def test_no_group_straddles_a_split(options):
    frame = customers().with_columns(x0=noise(600, seed=4)["x0"])
    dataset = build_dataset(read_table(frame), Options(target="y", group="customer", **options))
    rows = dataset.sample.rows
    # The second column is the same within a customer, and differs between them.
    sides = [rows.values[rows.folds == fold, 1] for fold in range(5)]
    if dataset.test:
        sides.append(dataset.test.rows.values[:, 1])
    if timeline := dataset.timeline:
        sides = [rows.values[period, 1] for period in (timeline.earlier, timeline.latest)]
    assert all(len(side) for side in sides)
    assert sum(len(set(side)) for side in sides) == len(set(np.concatenate(sides)))


@pytest.mark.parametrize("how", ["test", "test_size", "recipe"])
def test_changing_the_test_rows_leaves_the_model_bit_for_bit(how):
    frame = with_signal().with_columns(shop=shops(600, 4), w=1.0 + np.arange(600) % 3)
    trained, tested = train_test_split(np.arange(600), test_size=0.2, random_state=0)
    is_test = pl.int_range(600).is_in(tested.tolist())
    changes = {
        "x0": pl.col("x0") * 1000,
        "x1": pl.lit(None),
        "shop": pl.lit("a new shop"),
        "w": pl.col("w") * 7,
        "y": 1 - pl.col("y"),
    }
    changed = frame.with_columns(
        pl.when(is_test).then(new).otherwise(pl.col(name)).alias(name)
        for name, new in changes.items()
    )

    def fit(table):
        if how == "test":
            return train(table[trained], test=table[tested], weight="w")
        options = {"recipe": "diabetes"} if how == "recipe" else {"test_size": 0.2}
        return train(table, weight="w", **options)

    first, second = fit(frame), fit(changed)

    assert first.trained.schema.columns == second.trained.schema.columns
    np.testing.assert_array_equal(answers(first, frame), answers(second, frame))
    test = frame[tested]
    expected = roc_auc_score(test["y"], answers(first, test), sample_weight=test["w"])
    assert score(first, "auc") == pytest.approx(expected)
    assert score(second, "auc") < 0.3


def test_by_time_the_score_is_the_latest_rows_and_the_model_learns_from_all():
    days = np.random.default_rng(0).permutation(600)
    frame = with_signal().with_columns(day=pl.Series(days + 19_000).cast(pl.Date))
    # The rule turns round in the last fifth, which no model of the past can know.
    frame = frame.with_columns(
        y=pl.when(pl.Series(days >= 480)).then(1 - pl.col("y")).otherwise("y")
    )

    model = train(frame, time="day")

    assert model.evaluation.rows == 120
    assert score(model, "auc") < 0.2
    assert model.trained.provenance.trained_rows == 600
    earlier = frame.filter(days < 400)
    assert roc_auc_score(earlier["y"], answers(model, earlier)) > 0.9


def test_by_time_a_model_is_made_when_the_past_holds_few_groups():
    frame = with_signal(140).with_columns(site=np.arange(140) // 20, day=np.arange(140) // 20)
    # Dealt among all seven, the two early sites fall into one fold on some seeds.
    for seed in range(6):
        model = train(frame, group="site", time="day", test_size=0.7, seed=seed)
        assert model.evaluation.rows == 100


def test_weights_count_in_training_and_in_the_scores():
    frame = with_signal()
    is_light = np.arange(600) % 3 > 0
    # Two thirds of the rows follow the opposite rule, and hardly count.
    frame = frame.with_columns(
        y=np.where(is_light, 1 - frame["y"].to_numpy(), frame["y"]), w=np.where(is_light, 0.01, 1.0)
    )

    model = train(frame, weight="w")

    assert score(model, "accuracy") > 0.8
    assert accuracy_score(frame["y"], model.predict(frame)["prediction"]) < 0.45


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_compact_model_is_one_network_nearly_as_good_as_it_says(task):
    new = with_signal(4000, task, seed=5)
    name = "r2" if task == "regression" else "accuracy"

    model = train(with_signal(task=task), compact=True)

    assert [part.pack.members for part in model.trained.predictor.parts] == [1]
    promised, kept = model.evaluation.metrics[name], model.evaluate(new).metrics[name].value
    assert promised.low - 0.02 < kept < promised.high + 0.02
    assert kept > 0.8
