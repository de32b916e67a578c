import json

import numpy as np
import polars as pl
import pytest

from neurotab.base.errors import TableError
from tests.helpers.formulas import dataset_of, model_of, normal_columns, two_classes

ROWS = 3000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def unused(dataset):
    return [column.name for column in dataset.schema.columns if column.kind == "unused"]


def named(checked, kind):
    return [finding.columns for finding in checked.findings if finding.kind == kind]


def flipped(rng, labels, share):
    return np.where(rng.random(len(labels)) < share, 1 - labels, labels)


def dated(rng, is_filled):
    return [f"2020-03-{rng.integers(10, 29)}" if filled else None for filled in is_filled]


@pytest.mark.parametrize("share", [0.5, 0.2, 0.02])
@pytest.mark.parametrize(
    "copy",
    [
        lambda rng, y: np.where(y, "gone", "here"),
        lambda rng, y: y + rng.normal(0, 0.1, ROWS),
        lambda rng, y: flipped(rng, y, y.mean() / 20),
        lambda rng, y: y * rng.lognormal(size=ROWS),
        lambda rng, y: dated(rng, y),
        lambda rng, y: dated(rng, y * (rng.random(ROWS) < 0.7)),
        lambda rng, y: dated(rng, 1 - y),
    ],
    ids=["relabelled", "blurred", "flipped", "refund", "filled", "mostly-filled", "blank"],
)
def test_a_copy_of_two_classes_is_set_aside(rng, copy, share):
    y = (rng.random(ROWS) < share) * 1
    dataset = dataset_of(normal_columns(rng, ROWS, 3)[1] | {"the copy": copy(rng, y), "y": y})
    assert unused(dataset) == ["the copy"]
    assert "--kind 'the copy=" in dataset.findings[0].message
    assert dataset.sample.rows.values.shape[1] == 3


@pytest.mark.parametrize(
    "close",
    [
        lambda rng, y: y * rng.normal(1, 0.05, ROWS),
        lambda rng, y: y + rng.normal(0, 0.03 * y.std(), ROWS),
    ],
)
def test_a_column_that_is_only_close_to_a_number_is_kept_and_named(rng, close):
    y = rng.lognormal(size=ROWS)
    dataset = dataset_of(normal_columns(rng, ROWS, 3)[1] | {"close": close(rng, y), "y": y})
    assert (unused(dataset), named(dataset, "leak")) == ([], [("close",)])


@pytest.mark.parametrize("copy", [np.log, lambda y: y.round(3), lambda y: 32 + 1.8 * y])
def test_a_copy_of_a_number_is_set_aside_until_kind_brings_it_back(rng, copy):
    x, cells = normal_columns(rng, ROWS, 3)
    y = np.exp(0.5 * x[:, 0] + rng.normal(size=ROWS))
    cells |= {"copy": copy(y), "y": y}
    assert unused(dataset_of(cells)) == ["copy"]
    kept = dataset_of(cells, kind={"copy": "number"})
    assert (unused(kept), named(kept, "leak")) == ([], [("copy",)])
    assert dataset_of(cells, as_estimator=True).findings == ()


def test_a_copy_of_many_classes_is_set_aside(rng):
    y = rng.integers(60, size=ROWS)
    cells = {"x": rng.normal(size=ROWS), "code": y * 7 % 60 + 0.5, "y": [f"c{i}" for i in y]}
    assert unused(dataset_of(cells)) == ["code"]


def test_a_noisier_copy_is_reported_and_a_merely_strong_column_is_not(rng):
    y = rng.integers(2, size=ROWS)
    cells = {
        "noisy": flipped(rng, y, 0.06),
        "strong": flipped(rng, y, 0.12),
        "score": y + rng.normal(0, 0.35, ROWS),
        "y": y,
    }
    dataset = dataset_of(cells)
    assert (unused(dataset), named(dataset, "leak")) == ([], [("noisy",)])


@pytest.mark.parametrize(("positives", "wrong"), [(0.2, 0.08), (0.5, 0.085), (0.1, 0.04)])
def test_a_copy_with_a_few_wrong_labels_is_reported_where_classes_are_uneven(rng, positives, wrong):
    y = (rng.random(5000) < positives) * 1
    dataset = dataset_of({"copy": flipped(rng, y, wrong), "x": rng.normal(size=5000), "y": y})
    assert (unused(dataset), named(dataset, "leak")) == ([], [("copy",)])


def test_a_model_left_with_nothing_to_learn_from_says_the_way_back(rng):
    x, cells = normal_columns(rng, 500, 3)
    y = (x[:, 1] > 0) * 1
    leak, guessing = model_of(cells | {"x1": y + x[:, 1] / 100, "y": y}).findings
    assert (leak.kind, guessing.kind) == ("leak", "no_signal")
    assert "without 'x1'" in guessing.message
    assert guessing.message.endswith("--kind x1=number.")


def test_an_alarm_that_catches_every_rare_positive_is_no_leak(rng):
    y = (rng.random(20_000) < 0.01) * 1
    cells = {"alarm": y | (rng.random(20_000) < 0.03), "x": rng.normal(size=20_000), "y": y}
    assert dataset_of(cells).findings == ()


@pytest.mark.parametrize("positives", [2, 15])
def test_chance_makes_no_leak_in_a_short_wide_table(rng, positives):
    cells = normal_columns(rng, 30, 800)[1]
    assert not named(dataset_of(cells | {"y": (np.arange(30) < positives) * 1}), "leak")
    assert not named(dataset_of(cells | {"y": rng.normal(size=30)}), "leak")


def test_a_persons_own_salary_is_no_leak_in_their_monthly_rows(rng):
    person = np.repeat(np.arange(100), 30)
    salary, y = rng.lognormal(size=100)[person], rng.integers(2, size=100)[person]
    assert not named(dataset_of({"salary": salary, "x": rng.normal(size=ROWS), "y": y}), "leak")


def test_the_only_column_is_never_set_aside(rng):
    x = rng.normal(size=200)
    dataset = dataset_of({"x": x, "y": (x > 0) * 1})
    assert (unused(dataset), named(dataset, "leak")) == ([], [("x",)])


def test_a_test_table_without_outcomes_is_refused_before_training(rng):
    train = pl.DataFrame({"x": rng.normal(size=50), "y": rng.normal(size=50)})
    with pytest.raises(TableError, match="none has a value for 'y'"):
        dataset_of(train, test=train.with_columns(y=None))


def test_test_rows_have_no_say_and_need_not_hold_what_was_set_aside(rng):
    y = rng.integers(2, size=200)
    train = pl.DataFrame({"x": rng.normal(size=200), "copy": y, "y": y})
    test = pl.DataFrame({"x": rng.normal(size=200), "y": y})
    assert unused(dataset_of(train, test=test)) == ["copy"]


@pytest.mark.parametrize(("join", "word"), [(np.add, "sum"), (np.multiply, "product")])
def test_columns_that_leak_together_are_kept_and_come_first(rng, join, word):
    x = rng.lognormal(size=(ROWS, 30))
    cells = {f"x{place}": x[:, place] for place in range(30)}
    y = join(x[:, 4], x[:, 21])
    model = model_of(cells | {"copy": 2 * y, "y": y})
    assert unused(model) == ["copy"]
    assert [finding.columns for finding in model.findings[:2]] == [("x4", "x21"), ("copy",)]
    assert word in model.findings[0].message


def test_placeholders_are_told_from_real_zeros(rng):
    def with_code(cells, code):
        return np.where(rng.random(ROWS) < 0.1, code, cells)

    cells = {
        "pulse": with_code(rng.normal(70, 10, ROWS).round(), 0),
        "days": with_code(rng.integers(0, 300, ROWS), -1),
        "age": with_code(rng.integers(18, 90, ROWS), 999),
        "balance": with_code(rng.normal(1e5, 1e4, ROWS), 0),
        "children": rng.poisson(6, ROWS),
        "percentile": rng.integers(0, 100, ROWS),
        "y": rng.normal(size=ROWS),
    }
    assert named(dataset_of(cells), "placeholder") == [("pulse",), ("days",), ("age",)]
    assert named(dataset_of(cells, missing={"pulse": [0]}), "placeholder") == [("days",), ("age",)]


def test_duplicates_rare_classes_guessing_and_shared_test_rows_are_reported(rng):
    frame = pl.DataFrame(normal_columns(rng, 300, 3)[1] | {"y": ["a", "b"] * 148 + ["c"] * 4})
    model = model_of(pl.concat([frame, frame[:50]]), test=frame[:100])
    kinds = [finding.kind for finding in model.findings]
    assert kinds == ["overlap", "no_signal", "rare_class", "duplicates"]
    assert "50 of the 350" in model.findings[-1].message


def test_a_perfect_score_names_the_columns_behind_it(rng):
    x, cells = normal_columns(rng, ROWS, 4)
    predict = two_classes(lambda x: 20 * (x[:, 1] + x[:, 3]))
    model = model_of(cells | {"y": (x[:, 1] + x[:, 3] > 0) * 1}, predict)
    assert [set(columns) for columns in named(model, "too_good")] == [{"x1", "x3"}]


def test_names_cannot_carry_commands_or_escape_codes_into_a_fix(rng):
    y = rng.integers(2, size=200)
    (finding,) = dataset_of({"x": rng.normal(size=200), "$(a)\x1b[0m": y, "y": y}).findings
    assert finding.message.isprintable()
    assert "--kind '$(a)" in finding.message


def test_the_real_tables_leak_only_where_they_are_known_to(real_tables):
    entries = json.loads((real_tables / "manifest.json").read_text())
    checked = {e["file"]: dataset_of(real_tables / e["file"], e["target"]) for e in entries}
    leaks = {name: found for name in checked if (found := named(checked[name], "leak"))}
    assert leaks == {"bike_hour.csv": [("casual", "registered")]}
    zeros = ("Glucose", "BloodPressure", "SkinThickness", "Insulin", "BMI")
    assert named(checked["diabetes.csv"], "placeholder") == [zeros]
    assert checked["Churn_Modelling.csv"].findings == ()


def test_copies_stay_together_beside_a_crowd_of_blank_rows(rng):
    x = rng.normal(size=(600, 4))
    x = np.vstack([x, x[:200], np.zeros((300, 4))])
    cells = {f"x{place}": x[:, place] for place in range(4)} | {"y": rng.integers(2, size=len(x))}
    folds = dataset_of(cells).sample.rows.folds
    np.testing.assert_array_equal(folds[:200], folds[600:800])
    assert set(folds[800:]) == set(range(5))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_number_that_is_filled_only_where_the_target_is_zero_is_not_the_target(rng):
    y = np.where(rng.random(ROWS) < 0.8, 0.0, rng.lognormal(size=ROWS))
    cells = normal_columns(rng, ROWS, 3)[1] | {"y": y}
    dataset = dataset_of(cells | {"idle days": np.where(y, np.nan, rng.gamma(2, size=ROWS))})
    assert not unused(dataset)
