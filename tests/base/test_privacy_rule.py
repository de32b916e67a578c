import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurotab.base.privacy import Blur, may_store, without_cells
from neurotab.base.words import quote


@pytest.mark.parametrize(
    ("offset", "unit"), [(0, 1e5), (1.7e9, 4e3), (48.85, 1e-2), (0, 1e-9), (-3e200, 1e200)]
)
def test_rounding_leaves_no_cell_and_keeps_each_place_in_the_column(offset, unit):
    cells = np.sort(offset + unit * np.random.default_rng(0).lognormal(size=600))
    blur = Blur(cells)
    rounded, (low, high) = blur.rounded(cells), blur.limits()
    assert not np.isin([*rounded, low, high], cells).any()
    assert np.abs(np.searchsorted(cells, rounded) - np.arange(600)).max() <= 3
    assert 0 < cells[0] - low <= np.ptp(cells) / 10
    assert 0 < high - cells[-1] <= np.ptp(cells) / 10


def test_consecutive_numbers_are_not_rounded_to_each_other():
    cells = np.arange(740_100.0, 740_400.0)
    assert not np.isin(Blur(cells).rounded(cells), cells).any()


def test_a_value_is_common_only_among_several_subjects():
    cells = np.r_[[1234.56] * 6, [7654.32] * 6, 5000.5]
    subjects = np.array([0] * 6 + [1, 1, 1, 2, 2, 2, 3])
    assert Blur(cells, subjects).is_common(np.unique(cells)).tolist() == [False, False, True]
    codes = np.unique(cells, return_inverse=True)[1]
    assert may_store(codes, 4, subjects).tolist() == [False, False, True, False]
    assert may_store(codes, 4).tolist() == [True, False, True, False]


@given(st.text(min_size=1) | st.text("'\"\\ a=/", min_size=1))
def test_any_quoted_cell_is_hidden_whole(cell):
    note = f"Column 'net pay': the rows' first has {quote(cell)} in data row 7."
    expected = "Column 'net pay': the rows' first has (not shown) in data row 7."
    assert without_cells(note, {"net pay"}, 100) == expected


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("the test rows of /srv/Ida Berg/new files/may.csv", "the test rows of may.csv"),
        (r"Left out 3 rows of C:\Users\Ida Berg\may.xlsx.", "Left out 3 rows of may.xlsx."),
        ("the rows of ../ida/may.csv, read as day/month", "the rows of may.csv, read as day/month"),
        ("Try --missing pay=9876543.", "Try --missing pay=(not shown)."),
        ("Try --kind 'net pay=number' on 123,456 rows.", None),
        ("Read the sheet 'May', as if 0.00012 meant \"not measured\".", None),
    ],
)
def test_a_note_loses_folders_and_long_numbers_and_nothing_else(note, expected):
    allowed = {"net pay", "number"}
    public = without_cells(note, allowed, 200_000)
    assert public == (expected or note) == without_cells(public, allowed, 200_000)
