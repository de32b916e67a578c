from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

from neurotab.base.errors import RecipeError
from neurotab.features.encoder import fit_encoder
from neurotab.features.preparation import Preparation
from neurotab.features.rows import blocks
from neurotab.features.target_encoding import SMOOTHING
from neurotab.table import Schema, Target
from tests.features.helpers import REGRESSION, UNSEEN, category, fit, matrix, rows_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
_rng = np.random.default_rng(0)
CODES = _rng.choice(4, size=(300, 1), p=[0.5, 0.3, 0.15, 0.05]).astype(float)
TRUTH = CODES[:, 0] + _rng.normal(size=300)
BY_TARGET = Preparation(encoding="target", scaling="none")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("gaps", [False, True])
def test_one_hot_is_scikit_learns_with_or_without_z_scores(gaps):
    codes = np.where((np.arange(300)[:, None] < 30) & gaps, np.nan, CODES)
    expected = OneHotEncoder(sparse_output=False).fit_transform(codes)
    assert_close(fit(codes, [category(4)], scaling="none")(codes), expected)
    assert_close(fit(codes, [category(4)])(codes), StandardScaler().fit_transform(expected))


@pytest.mark.parametrize("scaling", ["z_score", "robust"])
def test_an_unseen_level_or_gap_is_the_average_row(scaling):
    encode = fit(CODES, [category(4)], scaling=scaling)
    assert_close(encode([UNSEEN, np.nan]), [encode(CODES).mean(axis=0, dtype=float)] * 2)


@pytest.mark.parametrize(
    ("two_valued", "expected"), [("label", [[1], [0]]), ("one_hot", np.eye(2))]
)
def test_two_levels_give_one_input_or_two(two_valued, expected):
    encode = fit([0, 1, 1], [category(["Male", "Female"])], scaling="none", two_valued=two_valued)
    assert_close(encode([0, 1]), expected)


@pytest.mark.parametrize("levels", [["pear", "Apple", "fig", "apple"], [10, 9, -1, 100]])
def test_labels_are_ordinal_encoders(levels):
    cells = np.array(levels)[CODES.astype(int)]
    encode = fit(CODES, [category(map(str, levels))], scaling="none", encoding="label")
    assert_close(encode(CODES), OrdinalEncoder().fit_transform(cells))


@pytest.mark.parametrize(
    ("levels", "order"),
    [
        (["good", "poor", "fair", "superb"], ["poor", "fair", "absent", "good", "superb"]),
        (["1", "2", "3", "10"], [10, 3, 1, 2]),
    ],
)
def test_an_order_is_followed_as_ordinal_encoder_follows_it(levels, order):
    cells = np.array(levels)[CODES.astype(int)]
    expected = OrdinalEncoder(categories=[list(map(str, order))]).fit_transform(cells)
    encode = fit(CODES, [category(levels)], scaling="none", columns={"c": {"order": order}})
    assert_close(encode(CODES), expected)
    assert_close(encode([UNSEEN, np.nan]), np.median(expected))


def test_an_order_may_be_of_true_and_false():
    steps = {"c": {"order": [True, False]}}
    encode = fit([0, 1], [category(["false", "true"])], scaling="none", columns=steps)
    assert_close(encode([0, 1]), [[1], [0]])


def test_an_order_that_leaves_out_a_level_is_refused():
    with pytest.raises(RecipeError, match="order for 'c' leaves out 'mid'"):
        fit([0, 1, 2], [category(["low", "mid", "top"])], columns={"c": {"order": ["low", "top"]}})


@pytest.mark.parametrize(
    ("target", "truth", "kind"),
    [
        (REGRESSION, TRUTH, "continuous"),
        (Target(name="y", task="binary", classes=("a", "b")), TRUTH > 1, "binary"),
        (
            Target(name="y", task="multiclass", classes=tuple("abc")),
            TRUTH.clip(0, 2) // 1,
            "multiclass",
        ),
    ],
)
def test_target_encoding_is_scikit_learns_less_the_overall_average(target, truth, kind):
    codes = np.where(np.arange(300)[:, None] < 30, np.nan, CODES)
    new = matrix([0, 1, 2, 3, np.nan, UNSEEN])
    reference = TargetEncoder(smooth=SMOOTHING, target_type=kind).fit(codes, truth)
    encode = fit(codes, [category(4)], truth, target, encoding="target", scaling="none")
    assert_close(encode(new), reference.transform(new) - reference.target_mean_)


def test_in_training_a_row_is_encoded_from_neither_its_fold_nor_the_held_out_one():
    rows = rows_of(CODES, TRUTH)
    encoded = fit_encoder(rows, Schema((category(4),)), REGRESSION, BY_TARGET).encode(
        rows, held_out=2
    )

    for fold in range(5):
        own, others = rows.folds == fold, ~np.isin(rows.folds, [fold, 2])
        reference = TargetEncoder(smooth=SMOOTHING).fit(CODES[others], TRUTH[others])
        assert_close(encoded[own], reference.transform(CODES[own]) - reference.target_mean_)


def test_in_target_encoding_a_weight_of_two_is_two_rows():
    weights = 1.0 + np.arange(300) % 2
    twice = np.repeat(np.arange(300), weights.astype(int))
    weighted, repeated = (
        fit_encoder(rows, Schema((category(4),)), REGRESSION, BY_TARGET).encoder.encode(np, CODES)
        for rows in (rows_of(CODES, TRUTH, weights), rows_of(CODES[twice], TRUTH[twice]))
    )
    assert_close(weighted, repeated)


@pytest.mark.parametrize("encoding", ["auto", "target"])
def test_thousands_of_levels_give_few_inputs_that_keep_the_signal_and_leak_none(encoding):
    rng = np.random.default_rng(0)
    codes = rng.integers(5000, size=30_000)
    steps = Preparation(encoding=encoding, scaling="robust")
    rows = rows_of(codes, rng.normal(size=5000)[codes] + rng.normal(size=30_000))
    noise = replace(rows, truth=rng.permutation(rows.truth))

    real, shuffled = (
        fit_encoder(own, Schema((category(5000),)), REGRESSION, steps).encode(own, 0)
        for own in (rows, noise)
    )

    assert real.shape[1] < 100
    assert np.corrcoef(real[:, 0], rows.truth)[0, 1] > 0.5
    assert abs(np.corrcoef(shuffled[:, 0], noise.truth)[0, 1]) < 0.03


def test_one_hot_flags_only_the_commonest_of_thousands_of_levels():
    codes = np.r_[np.arange(2500), np.arange(500, 2500)]
    encoded = fit(codes, [category(2500)], scaling="none")([0, 500, 2499])
    assert encoded.shape == (3, 2000)
    assert encoded.sum(axis=1).tolist() == [0, 1, 1]


@given(st.integers(1, 300), st.integers(1, 300))
def test_blocks_hold_every_row_once(count, most):
    parts = [part.values[:, 0] for part in blocks(rows_of(np.arange(count)), most)]
    assert max(map(len, parts)) <= most
    assert sorted(np.concatenate(parts)) == list(range(count))
