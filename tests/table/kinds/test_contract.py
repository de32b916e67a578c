"""What every kind of column promises. A new kind needs an entry in `EXAMPLES`."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import cache

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from neurotab import TableError
from neurotab.table import KINDS, infer_columns, read_table
from neurotab.table.kinds.column import BAD, UNSURE


@dataclass(frozen=True)
class Examples:
    training: list[list]  # columns to learn from, each with its own habits
    cells: st.SearchStrategy  # what a user may send for such a column


MARKERS = ["999", "unset", "1900-01-01"]
NUMBERS = st.integers(-(10**6), 10**6) | st.floats(-1e6, 1e6) | st.floats(0, 1)
DAYS = st.dates(date(1900, 1, 1), date(2100, 1, 1))
MOMENTS = st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1))
EXAMPLES = {
    "number": Examples(
        [
            *([1.5, 20.0, 300.0], [1.5, None, 4.0], [1, 0, 1], ["5%", "12%", "40%"]),
            *(["1.200,5", "3,25", "7,5"], ["08:15", "5 pm", "23:05"]),
        ],
        NUMBERS
        | NUMBERS.map(str)
        | NUMBERS.map("{:.2f}%".format)
        | NUMBERS.map("{:,.3f}".format)
        | st.sampled_from(["2PM", "14:30:05", "25:00", "13pm"]),
    ),
    "date": Examples(
        [["2020-01-05", "2021-03-04"], ["25/12/2020", "01/02/2021"], ["12/25/2020", "01/02/2021"]],
        DAYS.map(str)
        | DAYS.map("{:%d/%m/%Y}".format)
        | MOMENTS.map("{:%Y-%m-%dT%H:%M:%S}".format)
        | st.sampled_from([date(2020, 2, 29), "2021-02-29", "2021-13-01", "0000-01-01"]),
    ),
    "category": Examples(
        [["France", "Spain", "None", "é"], ["a", "A", "007", None], [1, 2, 30], [True, False]],
        st.sampled_from(["France", " SPAIN ", "None", "e\u0301", "a", "A", "007", "2.0", "True"])
        | st.integers(0, 31)
        | st.sampled_from([-0.0, 1.0, 2.0, 7.0, 2.5, 1e20]),
    ),
}
ANY_CELL = st.one_of(
    st.sampled_from([None, float("nan"), float("inf"), True, False, 999, "", " ", "NA", "yes"]),
    st.sampled_from(MARKERS),
    st.text(max_size=4),
)


def table_of(*cells):
    return read_table([{"x": cell} for cell in cells])


@cache
def columns_of(kind):
    return [
        infer_columns(table_of(*cells * 3), kinds={"x": kind}, missing=missing).schema.columns[0]
        for cells in EXAMPLES[kind].training
        for missing in ({}, {"x": MARKERS})
    ]


def read(column, cell):
    """The values that `read` gives a column of this one cell, and whether the cell is bad."""
    reading = column.read(table_of(cell), "x", "missing")
    return reading.values.ravel(), bool(reading.bad_rows.size)


# Text is fitted by training, and no value gives it back. `tests/test_text.py` has its promises.
WITHOUT_A_TARGET = [kind for kind in KINDS if kind != "text"]


@pytest.mark.parametrize("kind", WITHOUT_A_TARGET)
def test_each_kind_has_examples_that_it_learns_from(kind):
    assert kind in EXAMPLES, f"Add {kind!r} to EXAMPLES, so that its promises are tested."
    assert {type(column) for column in columns_of(kind)} == {KINDS[kind]}


@pytest.mark.parametrize("kind", WITHOUT_A_TARGET)
@settings(max_examples=80)
@given(data=st.data())
def test_one_cell_reads_as_its_column_does(kind, data):
    cell = data.draw(data.draw(st.sampled_from([EXAMPLES[kind].cells, ANY_CELL])))
    for column in columns_of(kind):
        quick = np.ravel(column.read_cell(cell))
        if quick[0] != UNSURE:
            values, is_bad = read(column, cell)
            assert (quick[0] == BAD) == is_bad, column
            np.testing.assert_array_equal(values, np.nan if is_bad else quick, str(column))


@pytest.mark.parametrize("kind", WITHOUT_A_TARGET)
@settings(max_examples=80)
@given(data=st.data())
def test_a_plain_column_reads_as_any_does_and_has_nothing_to_report(kind, data):
    table = table_of(*data.draw(st.lists(EXAMPLES[kind].cells | ANY_CELL, min_size=1, max_size=2)))
    for column in columns_of(kind):
        if (plain := column.read_plain(table, "x")) is not None:
            reading = column.read(table, "x", "stop")
            np.testing.assert_array_equal(plain, reading.values, str(column))
            assert not reading.bad_rows.size, column
            assert column.has_gaps or not np.isnan(plain).any(), column
            assert column.categories is None or not (plain < 0).any(), column


@pytest.mark.parametrize("kind", WITHOUT_A_TARGET)
@settings(max_examples=80)
@given(data=st.data())
def test_the_cell_of_a_training_value_reads_back_as_the_value(kind, data):
    cell = data.draw(EXAMPLES[kind].cells | st.none())
    cells = data.draw(st.sampled_from(EXAMPLES[kind].training))
    try:
        typed = infer_columns(table_of(*cells * 3, cell), kinds={"x": kind})
    except TableError:  # such as 01/02/2020, where nothing shows which is the month
        reject()
    (column,) = typed.schema.columns
    for values in typed.values[-len(cells) - 1 :]:
        again, is_bad = read(column, column.cell(*values))
        assert not is_bad, column
        np.testing.assert_array_equal(again, values, str(column))
