"""Codes, pairs and ratios as inputs, against pandas' group sums and arithmetic by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurotab.base.hash_index import HashIndex
from neurotab.base.privacy import OwnedRows
from neurotab.features.combinations import Combination, Hasher, fit_combinations
from neurotab.features.ratios import Ratio, Ratios
from neurotab.features.rows import Rows

pytestmark = pytest.mark.quick

ALONE, PAIR = Combination((0,), (1.0,)), Combination((0, 1), (1.0, 1.0))


def coded_rows(count=900):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(40, size=count) * 1013, rng.integers(9, size=count)])
    values = np.where(rng.random(values.shape) < 0.03, np.nan, values)
    return Rows(values, rng.random(count), rng.uniform(0.5, 1.5, count), np.arange(count) % 5)


def sums_of(rows, subjects=None):
    owned = OwnedRows(rows.values, np.arange(len(rows)) if subjects is None else subjects)
    return fit_combinations(rows, owned, [ALONE, PAIR], [None], 7)


@pytest.mark.parametrize("without", [(), (1,), (1, 3)])
def test_inputs_are_the_counts_and_smoothed_averages_of_the_other_folds(without):
    rows = coded_rows()
    inputs = sums_of(rows).without(without).read(np, rows.values)

    frame = pd.DataFrame(np.nan_to_num(rows.values, nan=-5), columns=["a", "b"])
    kept = ~np.isin(rows.folds, without)
    centred = rows.truth - np.average(rows.truth[kept], weights=rows.weights[kept])
    frame = frame.assign(n=kept, w=kept * rows.weights, y=kept * rows.weights * centred)
    for index, keys in enumerate((["a"], ["a", "b"])):
        n, w, y = frame.groupby(keys)[["n", "w", "y"]].transform("sum").to_numpy().T
        for statistic, expected in enumerate((np.log1p(n / kept.mean()), y / (w + 5))):
            # They are scaled and centred afterwards.
            found = inputs[:, 2 * index + statistic]
            assert np.corrcoef(found, expected * (n > 1))[0, 1] == pytest.approx(1, abs=1e-6)


def test_a_level_that_one_subject_alone_has_is_not_stored():
    values = np.array([[1, 1], [1, 1], [2, 1], [2, 1], [3, 1.0]])
    rows = Rows(values, np.arange(5.0), np.ones(5), np.arange(5))
    combinations = sums_of(rows, subjects=np.array([0, 0, 1, 2, 3])).without(())
    found = combinations.find(np, values).reshape(5, 2) > 0
    assert found.tolist() == [[False] * 2] * 2 + [[True] * 2] * 2 + [[False] * 2]
    assert len(combinations.levels) == 2


cells = st.integers(-(2**40), 2**40) | st.integers(-3, 3)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=30, unique=True))
def test_different_levels_and_combinations_get_different_hashes(levels):
    values = np.array(levels, float)
    hashes = Hasher.of([ALONE, PAIR, Combination((1,), (1.0,))]).hashes(np, values)
    assert len(np.unique(hashes)) == len(levels) + sum(len(np.unique(own)) for own in values.T)


def test_wild_cells_hash_as_a_gap_does():
    hashes = Hasher.of([ALONE]).hashes(np, np.array([[np.nan], [1e300], [-1e300], [0.0]]))
    assert len(set(hashes[:3, 0])) == 1
    assert hashes[3, 0] != hashes[0, 0]


@pytest.mark.parametrize("count", [5, 5000])
def test_the_index_finds_what_a_dict_finds(count):
    rng = np.random.default_rng(count)
    known, others = np.split(rng.integers(-(2**63), 2**63 - 1, 2000), 2)
    known.sort()
    asked, numbers = (
        rng.choice(np.r_[known, others], count),
        dict(zip(known, range(1, 1001), strict=True)),
    )
    assert HashIndex(known).find(np, asked).tolist() == [numbers.get(each, 0) for each in asked]


def test_ratios_and_differences_by_hand():
    values = np.array([[6.0, 20.0], [3.0, 0.0], [np.nan, 10.0], [1.0, -10.0]])
    ratios = Ratios.fit([Ratio(0, 1, True), Ratio(0, 1, False)], values)
    expected = [[6 / 20.01, -14], [300, 3], [np.nan, np.nan], [1 / 10.01, 11]]
    np.testing.assert_allclose(ratios.read(np, values), expected)
