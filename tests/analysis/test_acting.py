"""Scores at a cut-off that was chosen after training, from the counts that the model keeps."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

import neurotab
from neurotab.analysis.acting import count_at_cutoffs, point_at, points_near, rescored
from neurotab.analysis.cutoff import outcome_at
from neurotab.metrics import evaluate
from neurotab.model.evaluate import Assessment
from neurotab.table import Target
from tests.helpers.formulas import model_of, two_classes

RANDOM = np.random.default_rng(0)
RISK = RANDOM.beta(1, 3, 3000).round(2)  # so that many lie on a cut-off
HAPPENED = RANDOM.random(3000) < RISK
NO_MORE = np.zeros(0)


def moved(cutoff, positive="b", weights=None, copies=1):
    """What the counts give, and what measuring the rows again does."""
    target = Target(name="y", task="binary", classes=("a", "b"), positive=positive)
    risk, happened = RISK.repeat(copies), HAPPENED.repeat(copies)
    truth = (happened == (positive == "b")) * 1.0
    predicted = np.column_stack([1 - risk, risk])[:, :: 1 if positive == "b" else -1]
    how = {"weights": weights, "groups": np.arange(3000).repeat(copies) if copies > 1 else None}
    counts = count_at_cutoffs(happened, risk, weights, "", np.array([cutoff]))
    outcome = outcome_at(counts, point_at(counts, cutoff), None)
    found = rescored(evaluate(target, truth, predicted, **how), target, outcome)
    return found, evaluate(target, truth, predicted, cutoff=cutoff, **how)


@pytest.mark.parametrize("weights", [None, RANDOM.lognormal(1, 0.5, 3000)], ids=["rows", "weights"])
@pytest.mark.parametrize("positive", ["a", "b"])
@pytest.mark.parametrize("cutoff", [0.2, 0.6543])
def test_the_scores_are_scikit_learns(cutoff, positive, weights):
    found, measured = moved(cutoff, positive, weights)
    acted = cutoff <= RISK
    for name in ("accuracy", "precision", "recall", "f1"):
        expected = getattr(metrics, f"{name}_score")(HAPPENED, acted, sample_weight=weights)
        assert found.metrics[name].value == pytest.approx(expected)
        assert astuple(found.metrics[name]) == pytest.approx(
            astuple(measured.metrics[name]), abs=0.01
        )
    order = [False, True][:: 1 if positive == "b" else -1]
    expected = metrics.confusion_matrix(HAPPENED, acted, labels=order, sample_weight=weights)
    np.testing.assert_allclose(found.confusion.counts, expected)


def test_intervals_are_wilsons_and_copies_of_a_subject_do_not_narrow_them():
    expected = binomtest(int((HAPPENED & (RISK >= 0.2)).sum()), int(HAPPENED.sum()))
    for copies in (1, 5):
        recall = moved(0.2, copies=copies)[0].metrics["recall"]
        assert (recall.low, recall.high) == pytest.approx(
            expected.proportion_ci(method="wilson"), abs=2e-4
        )


def test_acting_on_no_one_has_no_precision():
    assert "precision" not in moved(1.0)[0].metrics


def test_points_act_on_about_the_wanted_shares():
    counts = count_at_cutoffs(HAPPENED, RISK, None, "", NO_MORE)
    points = points_near(counts, np.array([0.1, 0.5]))
    assert [(counts.cutoffs[at] <= RISK).mean() for at in points] == pytest.approx(
        [0.1, 0.5], abs=0.01
    )
    alike = count_at_cutoffs(HAPPENED, np.full(3000, 0.3), None, "", NO_MORE)
    assert points_near(alike, np.array([0.1])) == []


@pytest.mark.parametrize("has_test_table", [False, True])
def test_a_model_knows_its_headline_at_a_chosen_cut_off(has_test_table, write):
    x = np.random.default_rng(1).normal(size=3000).round(4)
    y = (np.random.default_rng(2).logistic(size=3000) < 2 * x - 1) * 1
    test = write("x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x[2000:], y[2000:], strict=True)))
    options, rows = ({"test": test}, slice(2000, None)) if has_test_table else ({}, slice(2000))
    cells = {"x": x[:2000], "y": y[:2000]}
    model = neurotab.Model(model_of(cells, two_classes(lambda v: 2 * v[:, 0] - 1), **options))

    for cutoff in (model.threshold(miss_cost=9, action_cost=2).cutoff, 0.3):
        found = Assessment.at_cutoff(model.with_cutoff(cutoff).trained)
        acted = 1 / (1 + np.exp(1 - 2 * x[rows])) >= cutoff
        assert found.cutoff == cutoff
        assert np.array_equal(found.confusion.counts, metrics.confusion_matrix(y[rows], acted))
    found = Assessment.at_cutoff(replace(model.trained, cutoff=0.31416))
    acted = 1 / (1 + np.exp(1 - 2 * x[rows])) >= found.cutoff
    assert found.cutoff == pytest.approx(0.31416, abs=0.005)
    assert np.array_equal(found.confusion.counts, metrics.confusion_matrix(y[rows], acted))
