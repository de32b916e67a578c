"""Whole searches, from Python and from the command line."""

import json
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import neurotab
from neurotab.cli import run
from neurotab.training import assembly
from neurotab.training.options import TuneOptions
from neurotab.training.tuning import tune
from neurotab.training.workers import Workers
from tests.helpers.training import answers, score, train, with_signal

pytestmark = [
    pytest.mark.usefixtures("one_shape"),
    pytest.mark.filterwarnings("ignore::neurotab.DataWarning"),
]

FRAME = with_signal(250)


def run_search(frame=FRAME, **options):
    return neurotab.tune(frame, **{"target": "y", "effort": "fast", "trials": 10} | options)


@pytest.fixture(scope="module")
def tuned(one_shape):
    return run_search()


@pytest.fixture
def searched(monkeypatch):
    """The rows that each search was given."""
    seen, search = [], tune.search

    def spy(bench, *arguments, **options):
        seen.append(bench.dataset.sample.rows)
        return search(bench, *arguments, **options)

    monkeypatch.setattr(tune, "search", spy)
    return seen


def test_the_model_trains_on_all_rows_and_validates_no_worse_than_the_default(tuned):
    board = tuned.leaderboard
    assert board.model_loss <= board.default_loss
    assert board.default_loss == pytest.approx(score(train(FRAME), "log_loss"))
    assert (tuned.trained.provenance.trained_rows, board.rows, tuned.evaluation.rows) == (
        250,
        200,
        50,
    )
    assert score(tuned, "auc") > 0.9


@pytest.mark.quick
def test_the_leaderboard_is_in_order_and_most_trials_stop_early(tuned):
    board = tuned.leaderboard
    losses = [entry.loss for entry in board.entries if entry.state == "finished"]
    assert losses == sorted(losses)
    assert board.winner == board.entries[0].recipe
    assert len(board.trials) == 10
    assert sum(entry.state == "stopped" for entry in board.trials) >= 8
    assert sum(entry.share for entry in board.entries) == pytest.approx(1)
    assert board.winner.name in repr(pickle.loads(pickle.dumps(tuned)))


def test_the_targets_of_the_scored_rows_cannot_change_the_search(searched, monkeypatch, tuned):
    build = assembly.build_dataset

    def with_the_scored_fold_flipped(*arguments):
        built = build(*arguments)
        rows = built.sample.rows
        rows = replace(rows, truth=np.where(rows.folds == 0, 1 - rows.truth, rows.truth))
        return replace(built, source=rows, sample=replace(built.sample, rows=rows))

    monkeypatch.setattr(assembly, "build_dataset", with_the_scored_fold_flipped)
    flipped = run_search()
    assert [(e.recipe, e.loss) for e in flipped.leaderboard.entries] == [
        (e.recipe, e.loss) for e in tuned.leaderboard.entries
    ]
    assert score(flipped, "auc") < 0.1


def test_finalists_that_make_the_blend_worse_leave_the_default(monkeypatch):
    blend_both = tune.blend_both

    def spoilt(*arguments):
        plain, tuned = blend_both(*arguments)
        return plain, replace(tuned, predictions=np.zeros_like(tuned.predictions))

    monkeypatch.setattr(tune, "blend_both", spoilt)
    model = run_search(trials=5)
    np.testing.assert_array_equal(answers(model, FRAME), answers(train(FRAME), FRAME))
    assert "Nothing found improves on the default" in repr(model)


def test_a_compact_model_imitates_the_blend_that_the_leaderboard_describes(monkeypatch):
    """The rows that the search saw favour the default here, and all rows the tuned blend."""

    def loss(ensemble, seen=None):
        return len(ensemble.trained) * (-1 if seen is None else 1)

    monkeypatch.setattr(tune, "held_out_loss", loss)
    monkeypatch.setattr(tune, "distil", lambda ensemble, *_, **__: ensemble.fitted)
    whole, compact = run_search(trials=5), run_search(trials=5, compact=True)
    assert not np.array_equal(answers(whole, FRAME), answers(train(FRAME), FRAME))
    np.testing.assert_array_equal(answers(compact, FRAME), answers(whole, FRAME))
    assert compact.evaluation == whole.evaluation


def test_with_no_time_to_search_the_default_is_the_model():
    model = run_search(minutes=1e-6)
    np.testing.assert_array_equal(answers(model, FRAME), answers(train(FRAME), FRAME))
    assert "The time ran out" in repr(model)


def test_test_rows_latest_rows_and_groups_stay_out_of_the_search(searched):
    frame = FRAME.with_columns(
        day=pl.int_range(250), shop=pl.int_range(250) // 5, w=1 + pl.int_range(250) % 2
    )
    place = {value: row for row, value in enumerate(frame["x0"])}

    def rows_seen(**options):
        ignore = sorted({"day", "shop", "w"} - set(options.values()))
        model = run_search(frame, trials=5, ignore=ignore, **options)
        assert model.evaluation.rows == 50
        return np.array([place[value] for value in searched[-1].values[:, 0]])

    assert sorted(rows_seen(time="day")) == list(range(200))
    assert set(np.bincount(rows_seen(group="shop", weight="w") // 5)) == {0, 5}
    assert searched[-1].weights.max() == 2 * searched[-1].weights.min()
    tested = np.random.RandomState(0).permutation(250)[:50]
    assert set(rows_seen(test_size=0.2)) == set(range(250)) - set(tested)


def test_an_executor_gives_the_same_model(tuned):
    with ThreadPoolExecutor(3) as executor:
        options, workers = (
            TuneOptions(target="y", effort="fast", trials=10),
            Workers(executor=executor),
        )
        spread = tune.tune_model(FRAME, options, workers, started=0.0)
    model = neurotab.Model(spread.model)
    np.testing.assert_allclose(answers(model, FRAME), answers(tuned, FRAME), atol=1e-4)


def test_a_resumed_search_ends_as_an_unbroken_one_does(tmp_path):
    whole = run_search(trials=40, journal=tmp_path)
    for lost in ("00003", "00007", "00008"):
        next(tmp_path.glob(f"*-{lost}.trials")).unlink()
    resumed = run_search(trials=40, journal=tmp_path)
    assert (whole.leaderboard.resumed, resumed.leaderboard.resumed) == (0, 25)
    assert resumed.leaderboard.entries == whole.leaderboard.entries
    np.testing.assert_array_equal(answers(resumed, FRAME), answers(whole, FRAME))
    assert run_search(FRAME.reverse(), trials=5, journal=tmp_path).leaderboard.resumed == 0


def test_a_killed_command_leaves_no_model_and_loses_no_finished_trial(tmp_path, capsys):
    FRAME.write_csv(table := tmp_path / "table.csv")
    command = ["tune", str(table), "--target=y", "--effort=fast", f"-o{tmp_path / 'm.ntab'}"]
    journal = tmp_path / "m.ntab.search"
    with subprocess.Popen([sys.executable, "-m", "neurotab", *command, "--trials=999"]) as process:
        try:
            while len([*journal.glob("*.trials")]) < 2:
                assert process.poll() is None
                time.sleep(0.02)
        finally:
            process.kill()
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", journal.name}
    finished = 5 * (len([*journal.glob("*.trials")]) - 1)

    assert run([*command, f"--trials={finished}", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["search"]["resumed"] == facts["search"]["trials"] == finished
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", "m.ntab", "m.recipe.toml"}
    winner = neurotab.load_recipe(tmp_path / "m.recipe.toml")
    assert winner.model_dump(mode="json") == facts["search"]["winner"]
    assert neurotab.load(tmp_path / "m.ntab").evaluation.rows == 50


def test_a_recipe_is_one_more_start_and_one_that_diverges_does_no_harm():
    wild = neurotab.Recipe(
        name="wild",
        optimiser=neurotab.Optimiser(name="sgd", learning_rate=1e30),
        training=neurotab.Training(epochs=2),
    )
    model = run_search(recipe=wild, trials=5)
    starts = {e.recipe.name: e.state for e in model.leaderboard.entries if e.is_start}
    assert starts.pop("wild") == "diverged"
    assert set(starts.values()) == {"finished"}
    assert model.trained.provenance.trained_rows == 250


def test_mistakes_get_one_clear_error_before_any_training(tmp_path, capsys):
    with pytest.raises(neurotab.OptionError, match="Did you mean 'minutes'"):
        run_search(minuts=3)
    with pytest.raises(neurotab.RecipeError, match="msle"):
        run_search(recipe="deep-regression")
    with pytest.raises(neurotab.OutputError, match="journal"):
        run_search(journal=tmp_path / "absent" / "journal")

    FRAME.write_csv(table := tmp_path / "table.csv")
    (edited := tmp_path / "m.recipe.toml").write_text("# my edits")
    command = ["tune", str(table), "--target=y", f"-o{tmp_path / 'm.ntab'}"]
    for option, said in (("--minutes=0", "--minutes cannot"), (f"--recipe={edited}", "overwrite")):
        assert run([*command, option]) == 2
        assert said in capsys.readouterr().err
    assert edited.read_text() == "# my edits"
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", edited.name}


def test_retraining_blends_in_what_the_search_found():
    # Networks differ enough on a product for some trial to earn a place in the blend.
    frame = FRAME.with_columns(y=pl.col("x0") * pl.col("x1"))
    tuned = run_search(frame)
    found = [p.pack.recipe for p in tuned.trained.predictor.parts if "trial" in p.pack.recipe.name]
    again = neurotab.retrain(tuned, frame, force=True).trained
    assert found and list(again.provenance.choices.tuned) == found
    assert any(part.pack.recipe in found for part in again.predictor.parts)
