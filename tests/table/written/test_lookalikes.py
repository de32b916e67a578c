"""Cells in further spellings, and codes that only look like numbers."""

import numpy as np
import pytest

from neurotab.base.errors import TableError
from tests.helpers.tables import assert_same, days, learn, score_both_ways


@pytest.mark.parametrize(
    "cells",
    [
        ["2.1", "2.9", "2.10", "2.11", "3.0"],
        ["192.168.100.201", "192.168.100.117", "172.116.254.101"],
        [f"{row}{letter}" for row in range(1, 9) for letter in "BKM"],
    ],
)
def test_codes_that_look_like_amounts_stay_apart(cells):
    column, values = learn(cells * 4)
    assert column.kind == "category"
    assert len(np.unique(values)) == len(cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2.1", "2.10", "2.75", "3.05"], [2.1, 2.1, 2.75, 3.05]),
        (["1.200.100.000", "2.150.200.000"], [1_200_100_000, 2_150_200_000]),
        (["5K", "800K", "2M", "3K", "9M", "7K"], [5e3, 8e5, 2e6, 3e3, 9e6, 7e3]),
        (["9h15", "14h30", "7 h 45"], [9.25, 14.5, 7.75]),
        (["1 Tag", *(f"{n} Tage" for n in range(2, 8))], range(1, 8)),
        (["1 mese", *(f"{n} mesi" for n in range(2, 8))], range(1, 8)),
        (["1 mes", *(f"{n} meses" for n in range(2, 8))], range(1, 8)),
    ],
)
def test_amounts_are_read(cells, expected):
    column, values = learn(cells * 3)
    assert_same(values, [*expected] * 3)
    assert_same(score_both_ways(column, cells), [*expected])


@pytest.mark.parametrize("form", ["{d}. {m}. 2019", "{d}.{m}.2019.", "2019. {m:02}. {d:02}."])
def test_the_points_of_a_date_may_have_spaces_or_end_it(form):
    cells = [form.format(d=day, m=month) for day, month in [(4, 7), (25, 3), (1, 11)]]
    column, values = learn(cells * 2)
    assert column.kind == "date"
    assert_same(values[:3], days("2019-07-04", "2019-03-25", "2019-11-01"))


@pytest.mark.parametrize("cells", [[True, False, None, True], ["Yes", "No", None, "yes"]])
def test_flags_are_numbers_if_asked(cells):
    column, values = learn(cells, kinds={"x": "number"})
    assert_same(values, [1, 0, np.nan, 1])
    assert_same(score_both_ways(column, cells), values)


def test_other_words_are_no_numbers_even_if_asked():
    with pytest.raises(TableError, match="is not a number"):
        learn(["red", "green", "red"], kinds={"x": "number"})


def test_a_spreadsheets_errors_are_gaps_as_text_too():
    column, _ = learn([4.5, 7.25, 9.0])
    cells = ["#SPILL!", "#CALC!", "#WERT!", "#¡VALOR!", "#N/D", "7.25"]
    assert_same(score_both_ways(column, cells), [np.nan] * 5 + [7.25])
