import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from sklearn import metrics as reference

from neurotab.base.errors import TableError
from neurotab.metrics import Evaluation, auc, decide, evaluate, row_losses
from tests.metrics.helpers import VALUES, many_classes, two_classes


@st.composite
def labelled_rows(draw, classes):
    """Rows with every class present, and optionally ties and weights (some of them zero)."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    rows = draw(st.integers(classes, 60))
    truth = np.concatenate([np.arange(classes), rng.integers(classes, size=rows - classes)])
    odds = rng.integers(1, draw(st.sampled_from([2, 4, 10_000])), size=(rows, classes))
    weights = rng.lognormal(size=rows) * ((np.arange(rows) < classes) | (rng.random(rows) > 0.2))
    predicted = odds / odds.sum(axis=1, keepdims=True)
    return truth.astype(float), predicted, weights if draw(st.booleans()) else None


def values_of(evaluation):
    for score in evaluation.metrics.values():
        assert score.low <= score.value <= score.high
    return {name: score.value for name, score in evaluation.metrics.items()}


def probabilities(second):
    return np.column_stack([1 - np.asarray(second), second])


@given(labelled_rows(2), st.sampled_from([0, 1]), st.sampled_from([0.25, 0.5, 0.9]))
def test_two_class_scores_equal_scikit_learns(rows, positive, cutoff):
    truth, predicted, weights = rows
    actual, score = truth == positive, predicted[:, positive]
    called, weighted = score >= cutoff, {"sample_weight": weights}
    expected = {
        "accuracy": reference.accuracy_score(actual, called, **weighted),
        "log_loss": reference.log_loss(truth, predicted, **weighted),
        "auc": reference.roc_auc_score(actual, score, **weighted),
        "average_precision": reference.average_precision_score(actual, score, **weighted),
        "precision": reference.precision_score(actual, called, zero_division=np.nan, **weighted),
        "recall": reference.recall_score(actual, called, **weighted),
        "f1": reference.f1_score(actual, called, **weighted),
    }

    result = evaluate(two_classes(positive), truth, predicted, weights=weights, cutoff=cutoff)

    values = values_of(result)
    del values["top_tenth_recall"]
    assert values == pytest.approx({k: v for k, v in expected.items() if not np.isnan(v)})
    assert auc(actual, score, weights) == pytest.approx(expected["auc"])
    assert result.positive_share == pytest.approx(np.average(actual, weights=weights))
    decided = np.where(called, positive, 1 - positive)
    np.testing.assert_allclose(
        result.confusion.counts, reference.confusion_matrix(truth, decided, **weighted)
    )


@given(labelled_rows(4))
def test_many_class_scores_equal_scikit_learns(rows):
    truth, predicted, weights = rows
    decided, weighted = predicted.argmax(axis=1), {"sample_weight": weights}
    macro = {"average": "macro", "zero_division": 0, **weighted}

    result = evaluate(many_classes(4), truth, predicted, weights=weights)

    assert values_of(result) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(truth, decided, **weighted),
            "log_loss": reference.log_loss(truth, predicted, **weighted),
            "auc": reference.roc_auc_score(truth, predicted, multi_class="ovr", **weighted),
            "average_precision": reference.average_precision_score(
                np.eye(4)[truth.astype(int)], predicted, **weighted
            ),
            "precision": reference.precision_score(truth, decided, **macro),
            "recall": reference.recall_score(truth, decided, **macro),
            "f1": reference.f1_score(truth, decided, **macro),
        }
    )
    np.testing.assert_allclose(
        result.confusion.counts, reference.confusion_matrix(truth, decided, **weighted)
    )
    assert result.cutoff is None and result.positive_share is None


def test_classes_absent_from_the_truth_are_averaged_as_scikit_learn_averages_them():
    truth, decided = np.array([0.0, 0, 1, 1]), np.array([0, 2, 1, 1])
    values = values_of(evaluate(many_classes(4), truth, np.eye(4)[decided] * 0.6 + 0.1))

    expected = reference.precision_recall_fscore_support(
        truth, decided, average="macro", zero_division=0
    )
    assert (values["precision"], values["recall"], values["f1"]) == pytest.approx(expected[:3])
    assert values["auc"] == pytest.approx((0.75 + 1) / 2)


@given(st.integers(0, 2**32 - 1), st.integers(2, 60), st.booleans())
def test_regression_scores_equal_scikit_learns(seed, rows, has_weights):
    rng = np.random.default_rng(seed)
    truth = rng.lognormal(size=rows)
    guess = truth + rng.normal(size=rows)
    weights = rng.lognormal(size=rows) if has_weights else None
    weighted = {"sample_weight": weights}

    def expected(guess):
        return {
            "rmse": reference.root_mean_squared_error(truth, guess, **weighted),
            "mae": reference.mean_absolute_error(truth, guess, **weighted),
            "r2": reference.r2_score(truth, guess, **weighted),
            "rmsle": reference.root_mean_squared_log_error(truth, guess.clip(0), **weighted),
        }

    result = evaluate(VALUES, truth, guess[:, None], weights=weights, prior=[1.5])

    assert values_of(result) == pytest.approx(expected(guess))
    baselines = {name: score.baseline for name, score in result.metrics.items()}
    assert baselines == pytest.approx(expected(np.full(rows, 1.5)))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_regression_scores_do_not_depend_on_the_unit(scale):
    truth, predicted = np.array([1.0, 2, 4, 8]), np.array([[2.0], [2], [3], [6]])
    values = values_of(evaluate(VALUES, truth * scale, predicted * scale))
    assert values["rmse"] / scale == pytest.approx(1.5**0.5)
    assert values["r2"] == pytest.approx(reference.r2_score(truth, predicted))


def test_the_tutorials_matrix_is_scored_for_those_who_leave():
    cells = [1513, 82, 191, 214]
    truth, score = np.repeat([0.0, 0, 1, 1], cells), np.repeat([0.1, 0.9, 0.1, 0.9], cells)

    result = evaluate(two_classes(), truth, probabilities(score))

    assert json.dumps(result.to_dict()["confusion"]) == (
        '{"labels": ["a", "b"], "counts": [[1513, 82], [191, 214]]}'
    )
    assert result.metrics["recall"].value == pytest.approx(0.528, abs=5e-4)
    assert result.metrics["precision"].value == pytest.approx(0.723, abs=5e-4)
    assert result.metrics["accuracy"].baseline == pytest.approx(0.7975)


def test_baselines_guess_from_the_prior_and_not_from_these_rows():
    truth = np.array([0.0, 0, 0, 1])
    result = evaluate(two_classes(), truth, probabilities([0.1, 0.2, 0.7, 0.8]), prior=[0.4, 0.6])

    assert {name: score.baseline for name, score in result.metrics.items()} == pytest.approx(
        {
            "accuracy": 0.25,
            "log_loss": reference.log_loss(truth, np.full(4, 0.6)),
            "auc": 0.5,
            "average_precision": 0.25,
            "top_tenth_recall": 0.1,
            "precision": 0.25,
            "recall": 0.6,
            "f1": 2 * 0.25 * 0.6 / 0.85,
        }
    )


def test_the_top_tenth_counts_positives_and_splits_ties_evenly():
    truth = np.array([1.0, 1, 0, 1] + [0] * 15 + [1])

    def caught(score):
        return values_of(evaluate(two_classes(), truth, probabilities(score)))["top_tenth_recall"]

    assert caught(np.linspace(0.9, 0.1, 20)) == pytest.approx(2 / 4)
    assert caught([0.9, 0.8, 0.8] + [0.1] * 17) == pytest.approx(1.5 / 4)
    assert caught([0.5] * 20) == pytest.approx(0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("target", "truth", "predicted", "defined"),
    [
        (two_classes(), [0, 0], [[0.9, 0.1], [1, 0]], "accuracy log_loss"),
        (two_classes(), [1], [[0, 1]], "accuracy log_loss precision recall f1"),
        (two_classes(), [1], [[1, 0]], "accuracy log_loss recall f1"),
        (many_classes(3), [2, 2], [[0, 0, 1]] * 2, "accuracy log_loss precision recall f1"),
        (VALUES, [-1, 2], [[0], [1]], "rmse mae r2"),
        (VALUES, [0.1] * 3, [[0], [1], [2]], "rmse mae rmsle"),
        (VALUES, [0], [[0]], "rmse mae rmsle"),
    ],
)
def test_undefined_metrics_are_left_out(target, truth, predicted, defined):
    result = evaluate(target, np.array(truth, dtype=float), np.array(predicted, dtype=np.float32))
    assert list(values_of(result)) == defined.split()
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(("rows", "weights"), [(0, None), (2, np.zeros(2))])
def test_nothing_to_score_is_a_clear_error(rows, weights):
    with pytest.raises(TableError, match="no rows to score"):
        evaluate(VALUES, np.zeros(rows), np.zeros((rows, 1)), weights=weights)


@given(labelled_rows(2))
def test_an_evaluation_survives_json(rows):
    truth, predicted, weights = rows
    result = evaluate(two_classes(), truth, predicted, weights=weights, source="test rows")
    adapter = TypeAdapter(Evaluation)
    restored = adapter.validate_json(adapter.dump_json(result))
    assert json.dumps(restored.to_dict()) == json.dumps(result.to_dict())


def test_a_probability_at_the_cut_off_is_positive_whatever_its_precision():
    predicted = np.array([[0.5, 0.5], [0.75, 0.25], [0.3, 0.7]], dtype=np.float32)
    assert decide(two_classes(1), predicted, 0.5).tolist() == [1, 0, 1]
    assert decide(two_classes(0), predicted, 0.5).tolist() == [0, 0, 1]
    # 0.7 in float32 is a little under 0.7, and is written out as such.
    assert decide(two_classes(1), predicted, 0.7).tolist() == [0, 0, 0]


def test_row_losses_are_clipped_log_loss_or_squared_error():
    truth = np.array([1.0, 0])
    np.testing.assert_allclose(
        row_losses("binary", truth, probabilities([0.0, 0.75])), -np.log([1e-7, 0.25])
    )
    np.testing.assert_allclose(row_losses("regression", truth, np.array([[4.0], [-2]])), [9, 4])


def test_auc_with_one_class_is_chance():
    assert auc(np.ones(3, dtype=bool), np.arange(3.0)) == 0.5
