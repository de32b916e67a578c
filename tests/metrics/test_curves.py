import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from neurotab import metrics
from neurotab.metrics.curves import CURVE_POINTS


def scored_rows(rows):
    rng = np.random.default_rng(0)
    score = rng.random(rows)
    return rng.random(rows) < score**2, score, rng.lognormal(size=rows)


def test_a_short_roc_curve_equals_scikit_learns():
    actual, score, weights = scored_rows(150)
    score = score.round(2)
    x, y, _ = reference.roc_curve(actual, score, sample_weight=weights, drop_intermediate=False)
    curve = metrics.roc_curve(actual, score, weights)
    np.testing.assert_allclose([curve.x, curve.y], [x, y], atol=1e-12)


def test_a_long_roc_curve_is_capped_and_keeps_its_area_across_a_large_tie():
    actual, score, weights = scored_rows(20_000)
    score[score < 0.6] = 0
    curve = metrics.roc_curve(actual, score, weights)

    assert len(curve.x) <= CURVE_POINTS
    assert (curve.x[0], curve.y[0], curve.x[-1], curve.y[-1]) == (0, 0, 1, 1)
    expected = reference.roc_auc_score(actual, score, sample_weight=weights)
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(expected, abs=5e-4)


def test_gains_and_lift_count_the_positives_from_the_top():
    actual, score = np.array([False, True, False, True]), np.array([0.1, 0.9, 0.6, 0.4])
    gains, lift = metrics.gains_curve(actual, score), metrics.lift_curve(actual, score)
    np.testing.assert_allclose([gains.x, gains.y], [[0, 0.25, 0.5, 0.75, 1], [0, 0.5, 0.5, 1, 1]])
    np.testing.assert_allclose(np.interp([0.1, 0.5, 0.75, 1], lift.x, lift.y), [2, 1, 4 / 3, 1])


def test_reliability_equals_scikit_learns_quantile_bins():
    actual, score, _ = scored_rows(1000)
    observed, stated = calibration_curve(actual, score, n_bins=10, strategy="quantile")
    truth, predicted = actual.astype(float), np.column_stack([1 - score, score])

    curve = metrics.reliability_curve(truth, predicted)

    np.testing.assert_allclose([curve.stated, curve.observed], [stated, observed])
    error = np.abs(stated - observed).mean()
    assert metrics.calibration_error(truth, predicted) == pytest.approx(error)
    flipped = metrics.reliability_curve(1 - truth, predicted[:, ::-1], positive_index=0)
    np.testing.assert_allclose(flipped.observed, observed)


def test_calibration_of_many_classes_is_that_of_the_likeliest_and_is_weighted():
    predicted = np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.3, 0.3, 0.4]])
    error = metrics.calibration_error(np.array([0.0, 2, 2]), predicted, np.array([3.0, 1, 0]))
    assert error == pytest.approx(0.8 - 3 / 4)
