"""Awkward targets and awkward rows to score, through the command line and through Python."""

import json

import numpy as np
import polars as pl
import pytest

import neurotab
from tests.helpers.users import NEW, TINY, points

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


@pytest.fixture
def learn(cli, write, tiny, tmp_path):
    """Train both ways, check that they agree, and return the command's JSON and its predictions."""

    def both(table, **options):
        path, saved = write(table), tmp_path / "m.ntab"
        flags = [f"--{name}={value}" for name, value in options.items()]
        ran = cli("train", path, "--target=Y", "--recipe", tiny, "-o", saved, "--json", *flags)
        assert ran.status == 0, ran.err
        said = [row["prediction"] for row in cli("predict", saved, path).rows]
        model = neurotab.train(path, target="Y", recipe=TINY, **options)
        assert [str(label) for label in model.predict(path)["prediction"]] == said
        return json.loads(ran.out), said

    return both


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (["human", "human", "bot"], "bot"),
        (["no", "Yes"], "Yes"),
        (["0.0", "1.0"], "1.0"),
        (["1", "1", "2"], "2"),
    ],
)
def test_two_classes_come_back_as_written(learn, labels, positive):
    facts, said = learn(points(labels))
    assert (facts["task"], facts["target"], facts["positive"]) == ("binary", "y", positive)
    assert set(said) == set(labels)


@pytest.mark.parametrize("labels", [[False, True], [0.0, 1.0], [1, 2], ["1a", "b"]])
def test_a_frames_labels_keep_their_type(labels):
    table = points(labels)
    model = neurotab.train(table, target="y", recipe=TINY)
    assert model.predict(table)["prediction"].dtype == table["y"].dtype
    said = [row["prediction"] for row in model.predict(table.to_dicts())]
    assert set(said) == set(labels) and {type(label) for label in said} == {type(labels[0])}


def test_blank_targets_are_left_out_and_counted(learn, cli, tmp_path):
    table = pl.concat([points(["a", "b"]), points([None], 7)], how="vertical_relaxed")
    facts, said = learn(table)
    assert (facts["rows"], len(said)) == (120, 127) and "Left out 7" in facts["notes"][0]
    ran = cli("evaluate", tmp_path / "m.ntab", tmp_path / "table.csv", "--json")
    assert json.loads(ran.out)["rows"] == 120 and "Left out 7 rows" in ran.err


def test_few_whole_numbers_are_classes_unless_the_user_says_otherwise(learn):
    facts, said = learn(points([1, 2, 3]))
    assert facts["task"] == "multiclass" and "--task regression" in facts["task_reason"]
    assert set(said) == {"1", "2", "3"}
    facts, said = learn(points([1, 2, 3]), task="regression")
    assert facts["task"] == "regression" and len(set(said)) > 100


def test_a_class_of_one_row_in_a_sorted_file_is_kept(learn):
    facts, _ = learn(pl.concat([points(["a", "b"], 119), points(["c"], 1)]).sort("y"))
    assert facts["classes"] == ["a", "b", "c"]


@pytest.mark.parametrize(("centre", "scale"), [(1e6, 1e4), (-500, 30)])
def test_amounts_are_reported_in_the_users_units(learn, centre, scale):
    table = points([0, 1]).with_columns(y=centre + scale * (pl.col("x") + pl.col("z") / 3))
    facts, said = learn(table)
    errors = np.abs(np.array(said, dtype=float) - table["y"].to_numpy())
    assert errors.mean() < 0.2 * scale and 0.001 < facts["metrics"]["mae"]["value"] / scale < 0.2


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (points(["a"]), "only one class"),
        (points([f"id{n}" for n in range(120)]), "identifier"),
        (points(["a", "b"], 19), "only 19 rows"),
        (points(["a", "b"]).rename({"y": "yy"}), "Did you mean 'yy'"),
    ],
)
def test_a_hopeless_target_is_refused(cli, write, tmp_path, table, words):
    cli("train", write(table), "--target=y", "-o", tmp_path / "m.ntab").refused(words)
    assert not (tmp_path / "m.ntab").exists()
    with pytest.raises(neurotab.TableError, match=words):
        neurotab.train(table, target="y")


def test_evaluate_names_a_label_that_training_never_had(cli, write, bank, bank_file):
    table = NEW.with_columns(Exited=pl.col("Exited").replace(1, 7))
    cli("evaluate", bank_file, write(table)).refused("'7'", "never had")
    with pytest.raises(neurotab.TableError, match="'7'"):
        bank.evaluate(table)


@pytest.mark.parametrize(
    "table",
    [
        NEW.select(reversed(NEW.columns)),
        NEW.with_columns(extra=pl.lit("x")),
        NEW.rename(str.upper),
        NEW.drop("Exited", "CustomerId"),
        NEW.head(1),
        NEW.clear(),
    ],
    ids=["reordered", "added", "upper case", "no target", "one row", "no rows"],
)
def test_the_same_values_get_the_same_scores(cli, write, bank, bank_file, table):
    expected = bank.predict(NEW)["probability_1"][: len(table)].to_list()
    ran = cli("predict", bank_file, write(table))
    assert ran.out.startswith(",".join([*table.columns, "prediction"])) and not ran.err
    from_records = [row["probability_1"] for row in bank.predict(table.to_dicts())]
    for risks in (ran.risks, bank.predict(table)["probability_1"], from_records):
        assert list(risks) == pytest.approx(expected, abs=2e-6)


def test_an_absent_column_is_named(cli, write, bank, bank_file):
    cli("predict", bank_file, write(NEW.drop("Age"))).refused("table.csv", "'Age'")
    for data in (NEW.drop("Age"), NEW.drop("Age").to_dicts()):
        with pytest.raises(neurotab.TableError, match="'Age'"):
            bank.predict(data)


@pytest.mark.parametrize("cell", [pl.lit("Peru").alias("Geography"), pl.lit(None).alias("Tenure")])
def test_a_new_category_or_gap_scores_sensibly_and_is_counted(cli, write, bank, bank_file, cell):
    ran = cli("predict", bank_file, write(NEW.with_columns(cell)))
    assert f"{cell.meta.output_name()!r}: 300 cells" in ran.err
    assert np.abs(ran.risks - bank.predict(NEW)["probability_1"].to_numpy()).mean() < 0.06


def test_a_word_among_numbers_stops_unless_it_may_be_missing(cli, write, bank, bank_file):
    rows = NEW.head(3).to_dicts()
    rows[1]["Age"] = "ask us"
    path = write(pl.DataFrame([{k: str(v) for k, v in row.items()} for row in rows]))
    cli("predict", bank_file, path).refused("'Age'", "row 2", "'ask us'", "--bad-cells")
    with pytest.raises(neurotab.TableError, match="row 2: 'ask us'"):
        bank.predict(rows)
    blank = pytest.approx(bank.predict({**rows[1], "Age": None})["probability_1"], abs=2e-6)
    assert cli("predict", bank_file, path, "--bad-cells=missing").risks[1] == blank
    assert bank.predict(rows, bad_cells="missing")[1]["probability_1"] == blank


def test_cells_come_back_as_written_and_formulas_stay_text(cli, write, bank_file):
    notes = ["0870", "=1+1", "<script>", "-5", "1234567890123456789"]
    table = NEW.head(5).with_columns(note=pl.Series(notes), prediction=pl.lit("mine"))
    rows = cli("predict", bank_file, write(table)).rows
    assert [row["note"] for row in rows] == ["0870", "'=1+1", *notes[2:]]
    assert {row["prediction_input"] for row in rows} == {"mine"}
    assert {row["prediction"] for row in rows} <= {"0", "1"}
