"""The Python verbs."""

import copy
import inspect
import pickle
import re
import subprocess
import sys
import typing

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

import neurotab
from tests.helpers.deploying import DOCS
from tests.helpers.users import CUSTOMERS, NEW, ONE, TINY, points

SCORES = ["prediction", "probability_0", "probability_1"]


def test_every_public_name_exists_and_is_documented():
    assert set(neurotab.__all__) <= set(dir(neurotab))
    for name in neurotab.__all__:
        assert getattr(neurotab, name).__doc__
    for name in inspect.signature(neurotab.train).parameters:
        assert f"{name}: " in neurotab.train.__doc__
    with pytest.raises(AttributeError):
        neurotab.trian  # noqa: B018


def test_the_command_line_and_python_take_the_same_options():
    from neurotab.cli.app import app

    commands = {each.callback.__name__: each.callback for each in app.registered_commands}
    verbs = {name: getattr(neurotab, name) for name in ("train", "retrain", "compare")} | {
        name: getattr(neurotab.Model, name) for name in commands if hasattr(neurotab.Model, name)
    }
    assert commands.keys() - verbs.keys() == {"demo", "recipe", "tune"}
    for name, verb in verbs.items():
        options = set(inspect.signature(commands[name]).parameters)
        options -= {"model", "output", "as_json", "cells", "paths"}
        if name == "predict":  # With an output, it is this verb.
            assert options <= set(inspect.signature(neurotab.Model.write_predictions).parameters)
            options -= {"into"}
        assert options <= set(inspect.signature(verb).parameters), name


def test_importing_is_light_and_scoring_never_imports_jax(bank_file, new_csv):
    script = f"""
import sys, neurotab
assert not {{"numpy", "polars", "pydantic"}} & set(sys.modules)
model = neurotab.load({str(bank_file)!r})
model.predict({ONE!r}), model.predict({str(new_csv)!r})
assert not {{"neurotab.model.evaluate", "neurotab.report.wording"}} & set(sys.modules)
model.describe()
model.evaluate({str(new_csv)!r})
from neurotab.cli import run
for command in ("predict", "evaluate"):
    assert run([command, {str(bank_file)!r}, {str(new_csv)!r}]) == 0
assert not {{"jax", "optax", "pandas", "sklearn"}} & set(sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_a_loaded_model_scores_exactly_as_the_saved_one(bank, bank_file):
    for other in (neurotab.load(bank_file), pickle.loads(pickle.dumps(bank)), copy.deepcopy(bank)):
        assert other.predict(NEW).equals(bank.predict(NEW))
        assert other.evaluation == bank.evaluation
        assert other.describe() == bank.describe()


def test_the_same_seed_gives_the_same_model_and_another_does_not(bank):
    same, other = (
        neurotab.train(CUSTOMERS, target="Exited", effort="fast", seed=seed) for seed in (0, 1)
    )
    assert same.predict(NEW).equals(bank.predict(NEW))
    assert not other.predict(NEW).equals(bank.predict(NEW))


def test_a_row_scores_the_same_alone_in_a_batch_and_with_its_columns_shuffled(bank):
    batch = bank.predict(NEW, scores_only=True)
    assert bank.predict(NEW.select(reversed(NEW.columns)), scores_only=True).equals(batch)
    alone = pl.DataFrame([bank.predict(row, scores_only=True) for row in NEW.to_dicts()])
    assert alone["prediction"].equals(batch["prediction"])
    # The networks work in float32, and BLAS adds in another order for one row.
    np.testing.assert_allclose(alone.to_numpy(), batch.to_numpy(), atol=2e-6)


def test_each_kind_of_input_gives_its_own_kind_back(bank, new_csv):
    assert list(bank.predict(ONE)) == [*ONE, *SCORES]
    assert [list(row) for row in bank.predict([ONE, ONE], scores_only=True)] == [SCORES] * 2
    assert bank.predict([]) == []
    assert bank.predict(NEW.clear()).columns == [*NEW.columns, *SCORES]
    assert bank.predict(NEW.lazy()).drop(SCORES).equals(NEW)
    assert bank.predict(new_csv).select(SCORES).equals(bank.predict(NEW, scores_only=True))

    frame = pd.DataFrame(NEW.to_dict(as_series=False), index=np.arange(len(NEW))[::-1] * 2)
    scored = bank.predict(frame)
    pd.testing.assert_frame_equal(scored.drop(columns=SCORES), frame)
    assert bank.predict(frame, scores_only=True).index.equals(frame.index)
    np.testing.assert_array_equal(scored["probability_1"], bank.predict(NEW)["probability_1"])


def test_an_input_called_prediction_survives_in_a_record_as_in_a_frame(bank):
    row = {**ONE, "prediction": "mine", "prediction_input": "also mine"}
    scored = bank.predict(row)
    assert list(scored) == bank.predict(pl.DataFrame([row])).columns
    assert scored["prediction_input_input"] == "mine"
    assert scored["prediction_input"] == "also mine"
    assert scored["prediction"] in (0, 1)


def test_surprises_give_one_warning_at_the_callers_line(bank):
    rows = [{**ONE, "Geography": "Italy", "Age": None}] * 3
    for data in (rows, pl.DataFrame(rows)):
        with pytest.warns(neurotab.DataWarning) as caught:
            bank.predict(data)
        (warning,) = caught
        assert warning.filename == __file__
        assert "'Geography': 3 cells" in str(warning.message)
        assert "'Age': 3 cells" in str(warning.message)


def test_evaluate_equals_scikit_learn_on_the_predictions(bank):
    scored, found = bank.predict(NEW), bank.evaluate(NEW)
    truth, said, risk = scored["Exited"], scored["prediction"], scored["probability_1"]
    expected = {
        "accuracy": metrics.accuracy_score(truth, said),
        "auc": metrics.roc_auc_score(truth, risk),
        "log_loss": metrics.log_loss(truth, risk),
        "recall": metrics.recall_score(truth, said),
    }
    assert {name: found.metrics[name].value for name in expected} == pytest.approx(expected)
    np.testing.assert_array_equal(found.confusion.counts, metrics.confusion_matrix(truth, said))


def test_evaluate_weights_rows_as_training_did_or_says_that_it_cannot():
    table = points(["a", "b"]).with_columns(w=1.0 + pl.int_range(120) % 7)
    model = neurotab.train(table, target="y", weight="w", recipe=TINY)
    table = table.with_columns(pl.col("x") + 0.3)
    said = model.predict(table)["prediction"]
    weighted = metrics.accuracy_score(table["y"], said, sample_weight=table["w"])
    assert model.evaluate(table).metrics["accuracy"].value == pytest.approx(weighted)
    with pytest.warns(neurotab.DataWarning, match="lacks training's weights"):
        plain = model.evaluate(table.drop("w"))
    assert plain.metrics["accuracy"].value == pytest.approx((said == table["y"]).mean())


def test_a_lone_value_stands_for_a_list_of_one():
    table = points(["a", "b"]).with_columns(note=pl.col("z") * 2)
    model = neurotab.train(table, target="y", ignore="note", missing={"x": -99}, recipe=TINY)
    assert [column.name for column in model.trained.schema.used] == ["x", "z"]
    assert model.trained.schema.columns[0].missing == ("-99",)


def test_the_model_tells_its_history_and_its_time():
    model = neurotab.train(points(["a", "b"]), target="y", recipe=TINY)
    assert model.history.epochs == tuple(range(1, 11))
    assert model.history.training["loss"][-1] < model.history.training["loss"][0]
    assert 0 < model.seconds["fit"] < model.seconds["total"]
    assert "Right answers" in repr(model)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model: model.predict(ONE, bad_cells="skip"),
        lambda model: model.predict(NEW, bad_cells="skip"),
        lambda model: model.predict([[1, 2]]),
        lambda model: model.predict(np.zeros((2, 9))),
        lambda model: model.predict(None),
        lambda model: model.evaluate(NEW.drop("Exited")),
        lambda model: model.evaluate([]),
        lambda model: model.save("no/such/folder.ntab"),
        lambda model: neurotab.load("absent.ntab"),
        lambda model: neurotab.train(NEW, target="Exited", effort="huge"),
        lambda model: neurotab.train(NEW, target="Exited", recipe="churn"),
        lambda model: neurotab.train(NEW, target="Exited", recipe={"layers": []}),
        lambda model: neurotab.train(NEW, target=NEW["Exited"]),
        lambda model: neurotab.train(NEW, target="Exited", kind=["Age"]),
    ],
)
def test_a_mistake_raises_a_neurotab_error(bank, mistake):
    with pytest.raises(neurotab.NeurotabError):
        mistake(bank)


def test_every_public_name_is_documented_and_its_hints_resolve():
    manual = " ".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    assert [name for name in neurotab.__all__ if not re.search(rf"\b{name}\b", manual)] == []
    methods = [method for _, method in inspect.getmembers(neurotab.TunedModel, inspect.isfunction)]
    for function in (neurotab.train, neurotab.tune, neurotab.load, neurotab.load_recipe, *methods):
        assert "return" in typing.get_type_hints(function)


def test_drivers_of_a_number_are_named_as_the_mean_absolute_error(cli, prices_file):
    assert "error (MAE " in cli("explain", prices_file).words


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::neurotab.DataWarning")
@pytest.mark.parametrize("vast_rows", [1, 120])
def test_a_vast_target_is_learnt_in_silence_up_to_a_limit(vast_rows):
    small = points([1.0, 2.0]).with_columns(y=pl.col("x") + pl.col("z"))
    is_vast = pl.int_range(120) < vast_rows
    vast = small.with_columns(y=pl.when(is_vast).then(pl.col("y") * 1e149).otherwise("y"))
    model = neurotab.train(vast, target="y", effort="fast")
    assert "mae" in model.evaluate(small.with_columns(pl.col("y") * 1e-20)).metrics
    with pytest.raises(neurotab.TableError, match=r"data row 1.*--missing"):
        neurotab.train(vast.with_columns(pl.col("y") * 1e100), target="y")
