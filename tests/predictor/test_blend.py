from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from neurotab.features.rows import Rows
from neurotab.predictor.blend import fit_blend, fit_fold_blends
from neurotab.predictor.predictor import Calibration

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
BINARY, MULTICLASS, NUMBER = (Calibration(task=t) for t in ("binary", "multiclass", "regression"))


def rows_of(truth, weights=None):
    count = len(truth)
    weights = np.ones(count) if weights is None else weights / weights.mean()
    return Rows(np.zeros((count, 1)), truth.astype(float), weights, np.arange(count) % 5)


def noisy_logits(count, rarity=0.0, sharpness=1.0):
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=count) - rarity
    packs = [logits + noise * rng.normal(size=count) for noise in (0.7, 1.0)]
    return sharpness * np.array(packs)[..., None], rng.random(count) < 1 / (1 + np.exp(-logits))


@pytest.mark.parametrize(
    ("count", "rarity", "sharpness", "weighted"),
    [(20_000, 0, 1, False), (20_000, 1, 4, True), (20_000, 0, 0.5, False), (200_000, 6, 1, False)],
)
def test_two_classes_blend_as_in_logistic_regression(count, rarity, sharpness, weighted):
    predictions, truth = noisy_logits(count, rarity, sharpness)
    rows = rows_of(truth, 1.0 + 3 * truth if weighted else None)
    inputs = predictions[..., 0].T
    reference = LogisticRegression(C=np.inf).fit(inputs, truth, rows.weights)

    blend = fit_blend(predictions, rows, BINARY)

    chances = blend.apply(predictions)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    amounts = blend.shares * blend.calibration.sharpness
    np.testing.assert_allclose(amounts, reference.coef_[0], rtol=0.08)
    best = log_loss(truth, reference.predict_proba(inputs), sample_weight=rows.weights)
    assert log_loss(truth, chances, sample_weight=rows.weights) < 1.002 * best


@pytest.mark.parametrize("sharpness", [0.4, 1, 5])
def test_many_classes_are_calibrated_back_to_their_true_chances(sharpness):
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(10_000, 4)) + [1, 0, 0, -2]
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    true_chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    predictions = np.array([sharpness * logits + [0, 1, 0, -1], rng.normal(size=logits.shape)])

    blend = fit_blend(predictions, rows_of(truth), MULTICLASS)

    assert blend.shares[1] * blend.calibration.sharpness < 0.05
    assert log_loss(truth, blend.apply(predictions)) < 1.005 * log_loss(truth, true_chances)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e200), (0, 1e-200)])
def test_numbers_blend_as_in_least_squares(offset, unit):
    rng = np.random.default_rng(0)
    truth, weights = 10 * rng.normal(size=20_000), rng.uniform(size=20_000)
    first, second, wild = (truth + noise * rng.normal(size=20_000) for noise in (1, 2, 50))
    reference = LinearRegression().fit(np.c_[first, second], truth, weights)
    predictions = offset + unit * np.array([first, second, wild])[..., None]

    blend = fit_blend(predictions, rows_of(offset + unit * truth, weights), NUMBER)

    blended = (blend.apply(predictions)[:, 0] - offset) / unit
    best = np.std(reference.predict(np.c_[first, second]) - truth)
    assert np.sqrt(np.mean((blended - truth) ** 2)) < 1.01 * best
    np.testing.assert_allclose(blend.shares, [*reference.coef_, 0], atol=0.02)


def test_one_pack_that_is_wild_does_not_disturb_the_shares_of_the_others():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=5000)
    predictions = np.array([truth + noise * rng.normal(size=5000) for noise in (1, 2, 1e9)])
    blend = fit_blend(predictions[..., None], rows_of(truth), NUMBER)
    np.testing.assert_allclose(blend.shares, [0.8, 0.2, 0], atol=0.04)


@pytest.mark.parametrize("plain", [BINARY, NUMBER])
def test_perfect_and_identical_packs_blend_into_a_perfect_one(plain):
    truth = np.arange(100) % 2
    perfect = truth if plain is NUMBER else 60 * truth - 30
    predictions = np.tile(perfect[:, None], (3, 1, 1)).astype(float)
    blended = fit_blend(predictions, rows_of(truth), plain).apply(predictions)
    np.testing.assert_allclose(blended[:, -1], truth, atol=0.02)


def test_a_ranking_is_never_turned_upside_down():
    predictions, truth = noisy_logits(500)
    blended = fit_blend(predictions, rows_of(~truth), BINARY).apply(predictions)
    assert roc_auc_score(truth, blended[:, 1]) > 0.7
    assert blended[:, 1].std() < 0.05


def test_a_folds_targets_have_no_say_in_its_own_blend():
    predictions, truth = noisy_logits(500)
    rows = rows_of(truth)
    own = rows.folds == 3
    changed = replace(rows, truth=np.where(own, 1 - rows.truth, rows.truth))

    first, second = (
        fit_fold_blends(predictions, r, BINARY, fit_blend(predictions, r, BINARY))
        for r in (rows, changed)
    )

    np.testing.assert_array_equal(first[3].apply(predictions), second[3].apply(predictions))
    assert not np.allclose(first[2].apply(predictions), second[2].apply(predictions))
