"""What holds for any generated table, and for real ones saved in other ways."""

import contextlib
import csv
import io
import json
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from neurotab.base.errors import NeurotabError
from neurotab.table import (
    Records,
    infer_columns,
    infer_target,
    read_table,
    write_batches,
)
from tests.helpers.tables import assert_same, days, learn, read_csv

ODD = ["", " ", "NA", "1,200", "1.200", "3,5", "(4)", "12%", "03/09/2018", "14/09/2018", "007"]
CELLS = st.one_of(
    st.none(),
    st.sampled_from(ODD),
    st.text(max_size=6),
    st.floats(),
    st.integers(),
    st.booleans(),
    st.dates(),
    st.datetimes(),
)


@given(
    st.lists(st.text('ab1 ,;"\n|é', max_size=6), min_size=1, max_size=60),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([60, 10_000]),
)
def test_what_pythons_writer_wrote_comes_back_cell_for_cell(cells, separator, ending, block):
    rows = [(str(number), cell, cell[::-1]) for number, cell in enumerate(cells)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending)
    writer.writerows([("n", "left", "right"), *rows])
    with mock.patch("neurotab.table.io.csv.BLOCK_BYTES", block):
        assert read_csv(text.getvalue(), needed=["left"]).cells.fill_null("").rows() == rows


@settings(max_examples=150)
@given(st.one_of(st.binary(max_size=60), st.text('a1,;."\n\r -\0', max_size=40).map(str.encode)))
def test_any_bytes_give_a_table_or_a_clear_error(content):
    with contextlib.suppress(NeurotabError):
        table = read_csv(content)
        assert len(infer_columns(table).values) == len(table)


@settings(max_examples=150)
@given(st.lists(st.fixed_dictionaries({"a": CELLS, "b": CELLS}), min_size=1, max_size=8))
@example([{"a": "12%", "b": None}, {"a": "7", "b": None}])
def test_training_rows_parse_again_to_the_same_values_by_either_path(records):
    table = read_table(records)
    with contextlib.suppress(NeurotabError):
        assert len(infer_target(table, "b")[1]) == len(records)
    try:
        typed = infer_columns(table, keep_all=True)
    except NeurotabError:
        return
    assert not np.isinf(typed.values).any()
    assert_same(typed.schema.read(table, bad_cells="missing").values, typed.values)
    assert_same(typed.schema.read(Records(records), bad_cells="missing").values, typed.values)


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_amounts_read_the_same_in_every_region(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    assert_same(learn(cells, keep_all=True)[1], [cent / 100 for cent in cents])


@given(
    st.lists(st.integers(-20_000, 40_000), max_size=8),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y-%m-%d", "%d %b %Y", "%B %d, %Y"]),
)
def test_dates_read_the_same_in_every_spelling(numbers, form):
    moments = [np.datetime64(number, "D").item() for number in [30, *numbers]]
    cells = [moment.strftime(form) for moment in moments]
    assert_same(learn(cells, keep_all=True)[1], days(*moments))


@pytest.mark.parametrize("name", ["Churn_Modelling", "telco_churn", "bike_hour", "house_prices"])
def test_real_tables_saved_again_give_the_same_values(real_tables, tmp_path, name):
    path = real_tables / f"{name}.csv"
    frame = pl.read_csv(path, n_rows=400, infer_schema_length=None, try_parse_dates=True)
    original = read_table(path).take(slice(400))
    expected = infer_columns(original)
    german = frame.write_csv(
        separator=";", decimal_comma=True, date_format="%d.%m.%Y", line_terminator="\r\n"
    )
    write_batches([frame], tmp_path / "again.xlsx")
    for table in (
        read_csv("Export\r\n\r\n" + german),
        read_csv(frame.write_csv(separator="\t", date_format="%m/%d/%Y").upper()),
        read_csv(json.dumps(frame.to_dicts(), default=str), "again.json"),
        read_table(tmp_path / "again.xlsx"),
    ):
        assert_same(infer_columns(table).values, expected.values)
        assert_same(expected.schema.read(table).values, expected.values)
