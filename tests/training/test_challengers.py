"""The challengers are put to the network's own test. The networks here only guess."""

import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import neurotab
from neurotab.report.comparison import challenger_sections
from neurotab.training import challengers
from tests.helpers.deploying import customers
from tests.helpers.formulas import dataset_of, model_of, two_classes

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def straight(count, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, count))
    return pl.DataFrame({"a": a, "b": b, "y": (rng.logistic(size=count) < 2 * a - b).astype(int)})


def losses(model, metric="log_loss"):
    return {each.name: each.metrics[metric].value for each in model.challengers}


@pytest.fixture
def tasks(monkeypatch):
    """What the challengers are given, without fitting them."""
    seen = []
    monkeypatch.setattr(challengers, "_linear", lambda task: seen.append(task) or task.guess())
    monkeypatch.setattr(challengers, "_trees", lambda task: task.guess())
    return seen


def test_the_linear_model_matches_scikit_learns_on_the_same_folds():
    table = straight(600)
    rows = dataset_of(table).sample.rows
    expected = cross_val_predict(
        LogisticRegression(),
        rows.values,
        rows.truth,
        cv=PredefinedSplit(rows.folds),
        method="predict_proba",
    )

    model = model_of(table, two_classes(lambda v: 2 * v[:, 0] - v[:, 1]), challengers=True)

    linear, trees = model.challengers
    assert losses(model)["linear"] == pytest.approx(log_loss(rows.truth, expected), rel=0.01)
    own = model.evaluation.metrics["log_loss"].value
    assert linear.difference.value == pytest.approx(losses(model)["linear"] - own)
    assert (linear.verdict, trees.verdict) == ("cannot tell", "worse")
    assert challenger_sections(model)[0].sentences == [
        "A linear model is as good as the network, as far as these rows show. "
        "The network is better than boosted trees."
    ]
    vague = replace(linear, difference=replace(linear.difference, value=own, high=3 * own))
    assert challenger_sections(replace(model, challengers=(vague,)))[0].sentences == [
        "These rows are too few to tell a linear model from the network."
    ]


def test_trees_find_what_a_line_cannot_among_gaps_and_many_categories():
    rng = np.random.default_rng(1)
    (a, b), town = rng.normal(size=(2, 1500)), rng.integers(0, 60, 1500)
    y = 1e9 * (3 * np.sign(a * b) + rng.normal(size=60)[town] * 2 + rng.normal(size=1500))
    gappy = np.where(rng.random(1500) < 0.3, np.nan, rng.normal(size=1500))
    table = pl.DataFrame({"a": a, "b": b, "c": gappy, "town": [f"t{t}" for t in town], "y": y})

    found = losses(model_of(table[:1000], challengers=True, test=table[1000:]), "rmse")

    # The noise alone is 1, and with the part that is no line it is the root of 10.
    assert found["linear"] / 1e9 == pytest.approx(10**0.5, rel=0.08)
    assert 1 < found["trees"] / 1e9 < 1.7


def test_on_noise_they_do_no_better_than_guessing_and_survive_a_rare_class():
    rng = np.random.default_rng(2)
    y = np.r_[rng.choice(["p", "q"], 298), ["r", "r"]]
    table = pl.DataFrame({"a": rng.normal(size=300), "k": rng.integers(0, 40, 300), "y": y})

    model = model_of(table, challengers=True, kind={"k": "category"})

    guessing = model.evaluation.metrics["log_loss"].baseline
    assert len(model.challengers) == 2
    assert all(0.99 * guessing < loss < 1.15 * guessing for loss in losses(model).values())


def test_no_row_or_subject_that_they_predict_is_one_that_they_learn_from(tasks):
    people = straight(100).with_columns(person=pl.int_range(100))
    table = pl.concat([people] * 4).with_columns(b=pl.col("b").shuffle(0))

    model = model_of(table, challengers=True, group="person")

    assert sum(len(task.tested) for task in tasks) == model.evaluation.rows == 400
    for task in tasks:
        assert len(task.inputs) + len(task.tested) == 400
        is_a = np.isin(task.inputs[0], people["a"])
        assert not np.isin(task.tested[:, is_a], task.inputs[:, is_a]).any()


def test_with_a_time_they_predict_the_latest_rows_from_the_earlier(tasks):
    days = [date(2020, 1, 1) + timedelta(day) for day in range(500)]

    model = model_of(straight(500).with_columns(day=pl.Series(days)), challengers=True, time="day")

    (task,) = tasks
    place = task.inputs[0].argmax()
    assert task.inputs[:, place].max() < task.tested[:, place].min()
    assert (len(task.inputs), len(task.tested), model.evaluation.rows) == (400, 100, 100)
    assert sorted(task.levels) == [0, 0, 0, 8, 13]


@pytest.mark.parametrize("positive", [0, 1])
def test_they_keep_a_constraint_even_against_the_data(positive):
    table, wrong = straight(600), "decreasing" if positive else "increasing"
    right = "increasing" if positive else "decreasing"

    def fitted(direction):
        options = {"test": table[400:], "positive": positive, direction: "a"}
        return losses(model_of(table[:400], challengers=True, **options))

    without_a = log_loss(table["y"][400:], 1 / (1 + np.exp(0.6 * table["b"][400:].to_numpy())))
    assert all(loss > 0.97 * without_a for loss in fitted(wrong).values())
    assert all(loss < 0.85 * without_a for loss in fitted(right).values())


def test_a_failure_does_not_lose_the_network(monkeypatch):
    def fail(task):
        raise MemoryError

    monkeypatch.setattr(challengers, "_linear", fail)

    model = model_of(straight(100), challengers=True)

    assert model.challengers == ()
    assert "could not be fitted" in model.provenance.notes[0]


def test_every_view_of_the_saved_model_shows_them(cli, write, tmp_path):
    path, report = tmp_path / "m.ntab", tmp_path / "m.html"
    flags = ["--target", "Exited", "--effort", "fast", "--challengers"]

    ran = cli("train", write(customers()), *flags, "-o", path, "--report", report)

    for view in (ran.out, cli("describe", path).out, report.read_text()):
        assert "Against simpler models" in view
        assert "the network" in view
        assert "Boosted trees" in view
    facts = json.loads(cli("describe", path, "--json").out)["challengers"]
    assert [each["model"] for each in facts] == ["linear", "trees"]
    assert facts == [each.to_dict() for each in neurotab.load(path).challengers]
    # The truth is nearly a line, so the network has nothing on a linear model.
    assert facts[0]["verdict"] != "worse"
