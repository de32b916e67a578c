import datetime as dt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.preprocessing import RobustScaler, StandardScaler

from neurotab.base.errors import RecipeError
from neurotab.features.scaling import skewness, sorted_quantiles
from neurotab.table.kinds.date import DateColumn
from tests.features.helpers import category, fit, number

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
_rng = np.random.default_rng(0)
TRAIN, NEW = (
    _rng.lognormal(size=(300, 3)) * [1, 50, 1e6],
    _rng.lognormal(size=(40, 3)) * [2, 9, 1e6],
)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def test_z_scores_are_standard_scalers():
    assert_close(fit(TRAIN)(NEW), StandardScaler().fit(TRAIN).transform(NEW))


def test_robust_scaling_is_robust_scalers_clipped_softly():
    scaled = RobustScaler().fit(TRAIN).transform(NEW)
    assert_close(fit(TRAIN, scaling="robust")(NEW), scaled / np.sqrt(1 + (scaled / 3) ** 2))


def test_no_scaling_passes_numbers_on():
    assert_close(fit(TRAIN[:, :2], scaling="none")(NEW[:, :2]), NEW[:, :2])


def test_two_values_become_opposites_and_a_gap_lies_between_them():
    encode = fit([3, 3, 3, 7], scaling="robust")
    low, high, gap = encode([3, 7, np.nan])[:, 0]
    assert low == -high < gap < 0


@pytest.mark.parametrize(("transform", "reference"), [("log", np.log1p), ("sqrt", np.sqrt)])
def test_a_transform_comes_before_the_z_score(transform, reference):
    expected = StandardScaler().fit(reference(TRAIN + 1)).transform(reference(NEW))
    assert_close(fit(TRAIN + 1, transform=transform)(NEW), expected)


def test_auto_takes_the_transform_that_leaves_the_least_skew():
    normal = np.random.default_rng(0).normal(size=2000)
    train = np.column_stack([normal + 5, (normal + 5) ** 2, np.exp(normal + 8), np.exp(normal) - 1])
    straight = np.column_stack([train[:, 0], normal + 5, np.log1p(train[:, 2]), train[:, 3]])
    assert_close(fit(train, transform="auto")(train), StandardScaler().fit_transform(straight))


def test_a_logarithm_also_straightens_values_far_below_one():
    small = np.random.default_rng(0).lognormal(-14, 1, 2000)
    assert abs(skew(fit(small, transform="log")(small)[:, 0])) < 0.6 < skew(small)


def test_a_logarithm_refuses_negative_training_values_but_scores_them():
    with pytest.raises(RecipeError, match=r"'x0' has negative values, such as -2"):
        fit([1, -2, 3], transform="log")
    assert (np.diff(fit([1, 2, 30], transform="log")([-9, -1, 0, 1])[:, 0]) > 0).all()


def test_a_columns_own_steps_override_the_rest():
    encode = fit(TRAIN, columns={"X1": {"scaling": "none", "transform": "sqrt"}})
    expected = StandardScaler().fit(TRAIN).transform(NEW)
    expected[:, 1] = np.sqrt(NEW[:, 1])
    assert_close(encode(NEW), expected)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"agee": {"scaling": "none"}}, "Did you mean 'age'"),
        ({"age": {"encoding": "one_hot"}}, "--kind age=category"),
        ({"town": {"transform": "log"}}, "log of 'town', but it was read as a category"),
    ],
)
def test_steps_that_do_not_fit_the_table_are_refused(steps, message):
    with pytest.raises(RecipeError, match=message):
        fit([[30, 0], [40, 1]], [number("age"), category(2, "town")], columns=steps)


def with_gaps(values, share, seed=1):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


@pytest.mark.parametrize("gaps", ["median", "flag"])
def test_gaps_are_filled_as_simple_imputer_fills_them(gaps):
    train, new = with_gaps(TRAIN[:, :2], 0.2), with_gaps(NEW[:, :2], 0.3)
    imputer = SimpleImputer(strategy="median", add_indicator=gaps == "flag").fit(train)
    assert_close(fit(train, scaling="none", gaps=gaps)(new), imputer.transform(new))


def test_mice_fills_gaps_as_iterative_imputer_does():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(1200, 3)) @ rng.normal(size=(3, 8)) + rng.normal(size=(1200, 8))
    train, new = np.split(with_gaps(whole * np.arange(1, 9) + 50, 0.1), [1000])
    scaler, gaps = StandardScaler().fit(train), np.isnan(new)
    imputer = IterativeImputer(max_iter=20).fit(scaler.transform(train))
    expected = imputer.transform(scaler.transform(new))
    truth = scaler.transform(whole[1000:] * np.arange(1, 9) + 50)

    encode = fit(train, gaps="mice")
    filled = encode(new)

    assert_close(filled[~gaps], expected[~gaps])
    assert np.std((filled - expected)[gaps]) < 0.08
    assert np.std((filled - truth)[gaps]) < 1.03 * np.std((expected - truth)[gaps])
    assert_close(np.concatenate([encode(row[None]) for row in new[:20]]), filled[:20])


def test_mice_copes_with_copied_constant_and_empty_columns():
    x = np.random.default_rng(0).normal(size=200)
    encode = fit(np.column_stack([x, x, np.ones(200), np.full(200, np.nan)]), gaps="mice")
    filled = encode([[2.0, np.nan, np.nan, np.nan], [np.nan] * 4])
    np.testing.assert_allclose(filled[0, 1], filled[0, 0], rtol=0.02)
    np.testing.assert_allclose(filled[1], 0, atol=1e-6)


def test_a_column_of_mostly_one_value_flags_its_common_values():
    amounts = np.r_[np.zeros(80), np.full(12, 7688.0), np.arange(1.0, 9.0)]
    flags = fit(amounts, scaling="robust", spikes=True)([0, 7688, 7687, 3])[:, 1:]
    np.testing.assert_array_equal(flags, [[1, 0], [0, 1], [0, 0], [0, 0]])


@pytest.mark.parametrize("scaling", ["z_score", "robust"])
@pytest.mark.parametrize(
    ("offset", "unit"), [(0, 1e30), (0, 1e-30), (1e9, 1), (0, 1e200), (0, 4e307)]
)
def test_scaled_inputs_do_not_depend_on_the_unit(scaling, offset, unit):
    plain = np.array([-3.0, -1, -1, 0, 0, 1, 1, 2, 3])
    moved = offset + unit * plain
    assert_close(fit(moved, scaling=scaling)(moved), fit(plain, scaling=scaling)(plain))


@pytest.mark.parametrize("scaling", ["z_score", "robust"])
@pytest.mark.parametrize("cell", [0.1, 1e30, np.nan])
def test_a_constant_or_empty_column_gives_zeros(scaling, cell):
    encode = fit([cell] * 7, scaling=scaling, gaps="median")
    np.testing.assert_array_equal(encode([cell, np.nan]), 0)


_CELLS = st.lists(st.floats(-1e300, 1e300) | st.just(np.nan), min_size=1, max_size=20)


@given(
    _CELLS,
    _CELLS,
    st.sampled_from(["z_score", "robust", "none"]),
    st.sampled_from(["none", "auto"]),
    st.sampled_from(["flag", "median", "mice"]),
)
def test_any_numbers_give_finite_inputs(train, new, scaling, transform, gaps):
    pairs = [np.column_stack([cells, cells[::-1]]) for cells in (train, new)]
    encode = fit(pairs[0], scaling=scaling, transform=transform, gaps=gaps, spikes=True)
    with np.errstate(over="ignore"):
        assert np.isfinite(encode(np.concatenate(pairs))).all()


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30), st.floats(0, 1))
def test_quantiles_are_numpys(values, share):
    ours = sorted_quantiles(np.sort(values), np.array([share]))
    np.testing.assert_allclose(ours, np.quantile(values, [share]), atol=1e-6)


def test_skewness_is_scipys():
    assert skewness(TRAIN[:, 2]) == pytest.approx(skew(TRAIN[:, 2]))


def days(*moments):
    start = dt.datetime(1970, 1, 1)
    return [(dt.datetime.fromisoformat(m) - start) / dt.timedelta(days=1) for m in moments]


def test_a_date_gives_its_season_weekday_hour_and_age():
    moments = ["1969-12-28 06:00", "2021-01-01 00:00", "2021-04-02 13:30", "2024-07-01 23:00"]
    encode = fit(days(*moments), [DateColumn(name="d")], scaling="none")

    sine, cosine, weekday, hour, age = encode(days(*moments)).T

    np.testing.assert_allclose(sine, [-0.06, 0, 1, 0], atol=0.03)
    np.testing.assert_allclose(cosine, [1, 1, 0, -1], atol=0.03)
    assert weekday.tolist() == [dt.datetime.fromisoformat(m).weekday() for m in moments]
    assert_close(hour, [6, 0, 13.5, 23])
    assert_close(age, days(*moments))


def test_parts_of_a_date_that_never_vary_are_left_out():
    mondays = days("2024-01-01", "2024-01-08", "2024-03-04")
    two_columns = np.column_stack([mondays, days("2024-01-02", "2024-01-03", "2024-01-05")])
    dates = [DateColumn(name=name) for name in "ab"]
    encoded = fit(two_columns, dates, scaling="none")(two_columns)
    assert_close(encoded, np.column_stack([mondays, [1, 2, 4], two_columns[:, 1]]))
