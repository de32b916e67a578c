"""A schema reads, with no option, the very file that it was inferred from."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from neurotab.table import Records, Schema, Upload, infer_columns, read_table, write_batches
from tests.helpers.tables import assert_same

AMOUNTS = ["{}", "{:,.2f}", "{} kg", "{}lb", "${:,}", "{} zł", "{}k", "{}M", "{} m", "{}%", "({})"]
AMOUNTS += ["<{}", "{}+", "A{}", "{}B", "{} bn", "NOK {}"]
MOMENTS = ["%d %b %y", "%b-%y", "%Y%m%d", "%Y%m%dT%H%M%S", "%Y-%m-%d", "%H:%M", "%I:%M %p"]
STRAYS = [None, "n/a", "-", "$ -", "ask", "yes", "1", "0", "3 t", "€5", "<2", "9K", "25:00", "2/b"]


@st.composite
def messy_columns(draw):
    forms = draw(st.lists(st.sampled_from(AMOUNTS + MOMENTS + ["flag"]), min_size=1, max_size=2))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    largest, second_share = draw(st.sampled_from([2, 8, 900, 90_000])), rng.choice([0.05, 0.5])

    def cell():
        form, n = forms[-1 if rng.random() < second_share else 0], int(rng.integers(largest))
        if form in MOMENTS:
            return (datetime(1951, 3, 2) + timedelta(n * 0.27)).strftime(form)
        return ["No", "Yes"][n % 2] if form == "flag" else form.format(n)

    cells = [cell() for _ in range(40)]
    for stray in draw(st.lists(st.sampled_from(STRAYS), max_size=3)):
        cells[rng.integers(1, 39)] = stray
    return cells


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
@settings(max_examples=12)
@given(columns=st.lists(messy_columns(), min_size=3, max_size=3))
def test_a_schema_reads_its_own_file_to_the_same_values(tmp_path_factory, suffix, columns):
    frame = pl.DataFrame({"place": ["Ayr", "Oban"] * 20} | dict(zip("abc", columns, strict=True)))
    path = tmp_path_factory.mktemp("own") / f"rows.{suffix}"
    write_batches([frame], path)
    typed = infer_columns(read_table(path))
    adapter = TypeAdapter(Schema)
    schema = adapter.validate_json(adapter.dump_json(typed.schema))

    assert len(typed.values) == 40
    assert_same(schema.read(read_table(path)).values, typed.values)
    assert_same(schema.read(Records(frame.to_dicts())).values, typed.values)
    as_json = Upload("rows.json", json.dumps(frame.to_dicts()).encode())
    assert_same(schema.read(read_table(as_json)).values, typed.values)
