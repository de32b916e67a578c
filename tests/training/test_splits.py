import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import train_test_split

from neurotab.base.groups import dense, merge_groups
from neurotab.training import splits

GROUPS = (
    st.lists(st.integers(0, 30), min_size=8, max_size=80)
    .map(lambda codes: dense(np.array(codes)))
    .filter(lambda groups: groups.max() >= 2)
)
SEEDS, SHARES = st.integers(0, 2**32 - 1), st.floats(0.05, 0.95)


@pytest.mark.parametrize(
    ("count", "share", "seed"), [(10_000, 0.2, 0), (768, 0.2, 0), (1460, 0.33, 7), (100, 0.07, 1)]
)
def test_the_random_split_is_train_test_splits(count, share, seed):
    train, test = train_test_split(np.arange(count), test_size=share, random_state=seed)
    trained, tested = splits.split_at_random(np.arange(count), None, share, seed)
    np.testing.assert_array_equal(trained, train)
    np.testing.assert_array_equal(tested, np.sort(test))


@given(GROUPS, SHARES, SEEDS)
def test_a_random_split_divides_no_group_and_trains_on_every_class(groups, share, seed):
    classes = np.minimum(np.arange(len(groups)), 3)
    trained, tested = splits.split_at_random(groups, classes, share, seed)
    assert sorted([*trained, *tested]) == list(range(len(groups)))
    assert not set(groups[trained]) & set(groups[tested])
    assert set(classes[trained]) == {0, 1, 2, 3}


@given(GROUPS, SEEDS, st.booleans())
def test_folds_divide_no_group_and_none_is_empty(groups, seed, is_binary):
    truth = np.random.default_rng(seed).normal(size=len(groups))
    count = min(5, groups.max() + 1)
    folds = splits.assign_folds(1.0 * (truth > 0) if is_binary else truth, groups, count, seed)
    assert set(folds) == set(range(count))
    assert len(set(zip(groups, folds, strict=True))) == groups.max() + 1


@pytest.mark.parametrize("counts", [(990, 10), (500, 300, 7, 193), (2,) * 30])
def test_each_class_is_spread_evenly_over_the_folds(counts):
    truth = np.repeat(np.arange(len(counts)), counts).astype(float)
    folds = splits.assign_folds(truth, np.arange(len(truth)), 5, seed=0)
    for label in range(len(counts)):
        assert np.ptp(np.bincount(folds[truth == label], minlength=5)) <= 1
    assert np.ptp(np.bincount(folds)) <= 1


def test_a_class_that_belongs_to_a_few_uneven_groups_is_spread_over_the_folds():
    sizes = np.random.default_rng(0).integers(1, 40, 60)
    groups = np.repeat(np.arange(60), sizes)
    for seed in range(10):
        rare = np.random.default_rng(seed).choice(60, 5, replace=False)
        folds = splits.assign_folds(1.0 * np.isin(groups, rare), groups, 5, seed)
        assert len(set(folds[np.isin(groups, rare)])) == 5
        assert np.bincount(folds).max() < 1.2 * np.bincount(folds).min()


@pytest.mark.parametrize("offset", [0, 1e15])
def test_folds_of_a_number_are_alike_and_depend_on_the_seed(offset):
    truth = np.random.default_rng(0).lognormal(3, 1, size=1000).round(1)
    first, second = (
        splits.assign_folds(truth + offset, np.arange(1000), 5, seed) for seed in (0, 1)
    )
    assert np.ptp([np.median(truth[first == fold]) for fold in range(5)]) < 0.5
    together = [np.equal.outer(folds, folds) for folds in (first, second)]
    assert (together[0] & together[1]).sum() / together[0].sum() < 0.35


@given(GROUPS, SHARES, SEEDS)
def test_a_split_by_time_shares_no_moment_and_no_group(groups, share, seed):
    times = np.random.default_rng(seed).permutation(len(groups)) // 3 * 1.0
    earlier, latest = splits.split_by_time(times, groups, share, seed)
    assert latest.any()
    assert (times[earlier] < times[latest].min()).all()
    assert not set(groups[earlier]) & set(groups[latest])


def test_without_groups_the_latest_rows_are_the_test():
    times = np.random.default_rng(0).permutation(100) * 1.0
    earlier, latest = splits.split_by_time(times, np.arange(100), 0.2, 0)
    np.testing.assert_array_equal([earlier, latest], [times < 80, times >= 80])


@given(GROUPS, SEEDS)
def test_merged_groups_are_connected_components(first, seed):
    second = dense(np.random.default_rng(seed).integers(len(first), size=len(first)))
    linked = np.equal.outer(first, first) | np.equal.outer(second, second)
    expected = connected_components(coo_array(linked))[1]
    np.testing.assert_array_equal(merge_groups(first, second), dense(expected))


def test_a_long_chain_of_groups_merges_into_one():
    rows = np.random.default_rng(0).permutation(200_000)
    assert not merge_groups(dense(rows // 2), dense((rows + 1) // 2)).any()
