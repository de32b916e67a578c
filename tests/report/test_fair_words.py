"""Baselines, shares and counts are those of the rows that were scored, and are named rightly."""

import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss

import neurotab
from neurotab.metrics import evaluate
from neurotab.report import wording
from neurotab.report.html import report_page
from neurotab.report.terminal.page import Page
from neurotab.report.terminal.scores import show_scores
from neurotab.table import Target
from tests.helpers.users import NEW

GONE = Target(name="y", task="binary", classes=("gone", "kept"), positive="gone")


def shown(evaluation, target=GONE):
    show_scores(page := Page(), evaluation, target)
    return " ".join(page.text().split())


def chances(risk):
    return np.column_stack([risk, 1 - risk])


@pytest.fixture(scope="module")
def mostly_leavers():
    return pl.concat([NEW.filter(Exited=1)[:36], NEW.filter(Exited=0)[:24]])


def test_evaluate_guesses_from_its_own_table(bank, mostly_leavers):
    result = bank.evaluate(mostly_leavers, by="Geography")
    truth = mostly_leavers["Exited"]
    assert bank.trained.prior[1] < 0.3
    assert result.metrics["accuracy"].baseline == pytest.approx(0.6)
    assert result.metrics["recall"].baseline == pytest.approx(0.6)
    assert result.metrics["log_loss"].baseline == pytest.approx(log_loss(truth, [0.6] * 60))
    assert "60.0% of the scored rows" in report_page(bank.trained, result)
    for segment in result.segments.segments:
        own = mostly_leavers.filter(Geography=segment.label)["Exited"].to_numpy()
        expected = DummyClassifier().fit(own, own).score(own, own)
        assert segment.evaluation.metrics["accuracy"].baseline == pytest.approx(expected)


def test_evaluate_guesses_its_own_tables_mean(prices_file, homes):
    large = homes[1200:].filter(pl.col("area") > 200)
    metrics = neurotab.load(prices_file).evaluate(large).metrics
    assert metrics["rmse"].baseline == pytest.approx(large["price"].std(ddof=0))
    assert metrics["r2"].baseline == pytest.approx(0, abs=1e-9)


def test_a_guess_from_the_training_rows_is_called_that():
    truth = np.repeat([0.0, 1], [70, 30])
    assert "training's commonest class is right for 30.0%" in shown(
        evaluate(GONE, truth, chances(1 - truth), prior=[0.2, 0.8])
    )
    assert "the commonest class is right for 70.0%" in shown(
        evaluate(GONE, truth, chances(1 - truth), prior=[0.8, 0.2])
    )
    number = Target(name="y", task="regression")
    assert "training's mean" in shown(evaluate(number, truth, truth[:, None], prior=[4]), number)


def test_guessing_picks_as_many_rows_as_a_saved_cutoff_does():
    # Ten of 50 rows are positive. From 0.2 up the model picks 20 rows, and eight of those ten.
    truth, risk = (
        np.repeat([0.0, 0, 1, 1], [8, 2, 12, 28]),
        np.repeat([0.3, 0.1] * 2, [8, 2, 12, 28]),
    )
    result = evaluate(GONE, truth, chances(risk), cutoff=0.2)
    expected = {"recall": 0.4, "precision": 0.2, "f1": 0.16 / 0.6, "accuracy": 0.08 + 0.48}
    assert {name: result.metrics[name].baseline for name in expected} == pytest.approx(expected)
    assert "Guessing picks as many rows, at random." in shown(result)


def test_weighted_scores_are_not_called_rows():
    truth = np.repeat([0.0, 1, 1], [100, 100, 20])
    predicted, weights = chances(np.repeat([0.9, 0.1, 0.8], [100, 100, 20])), np.ones(220)
    weights[:100] = 2.8
    result = evaluate(GONE, truth, predicted, weights=weights)
    text = shown(result)
    assert text.startswith("Weighted scores on 220 rows") and "of rows" not in text
    assert "By weight, it is right for 95.0%" in text and "Weight Predicted 'gone'" in text
    assert result.to_dict()["weighted"]
    plain = evaluate(GONE, truth, predicted)
    assert "eight" not in shown(plain) and not plain.to_dict()["weighted"]


def test_a_perfect_score_is_all_of_it():
    for rows in range(20, 120):
        truth = (np.arange(rows) % 3 > 0) * 1.0
        result = evaluate(GONE, truth, chances(1 - truth))
        for name in ("accuracy", "auc", "precision", "recall", "f1", "average_precision"):
            assert (result.metrics[name].value, result.metrics[name].high) == (1, 1)
        assert evaluate(GONE, truth * 0, chances(truth)).positive_share == 1
    # As a model of format 1 has it saved.
    assert wording.percent(1 - 2**-52) == "100.0%"
