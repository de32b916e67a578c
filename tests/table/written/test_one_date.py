"""A date or a time in one record is read as it is in a column, and without the cost of a table."""

from datetime import UTC, date, datetime
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurotab.table import CellError, Records, Schema, read_table
from neurotab.table.kinds.date import DateColumn
from neurotab.table.kinds.number import NumberColumn, Style
from neurotab.table.written import times
from neurotab.table.written.dates import Parts, written_day

DAYS = (
    *("{d}/{m}/{y}", "{m}/{d}/{y}", "{d}.{m}.{y}", "{d}. {m}. {y}", "{d}-{m}-{y}", "{y}-{m}-{d}"),
    *("{y}/{m}/{d}", "{y}. {m}. {d}.", "{y}{m}{d}", "{d} {n} {y}", "{d}{n}{y}", "{n} {d}th, {y}"),
    *("{d} de {n} de {y}", "Mon, {d} {n}. {y}", "Tuesday {m}/{d}/{y}", "{y}年{m}月{d}日"),
    *("{n}-{y}", "{n} '{y}", "{y}-{n}", "{m}/{y}", "{y}M{m}", "{y}{m}", "{y}년 {m}월", "4{y}"),
)
TIMES = (
    *("", "", "", " {h}:{i}", "T{h}:{i}:{s}Z", ", {h}:{i}:{s}.{f}", " at {h}:{i} PM", "{h}{i}{s}"),
    *(" {h}:{i}\u202fam", "T{h}:{i}:{s},{f}-03:30", " {h}:{i} GMT+02", " {h}{i}"),
)


def number(most):
    return st.builds(str.format, st.sampled_from(["{}", "{:02}", "{:02}"]), st.integers(0, most))


SPELLINGS = st.builds(
    lambda day, time, **parts: (day + time).format(**parts),
    st.sampled_from(DAYS),
    st.sampled_from(TIMES),
    d=number(13) | number(32),
    m=number(13),
    y=st.sampled_from(["2018", "1999", "2024", "1900", "9999", "0018", "0000", "18", "69", "00"]),
    n=st.sampled_from(["Sep", "sept", "MARCH", "März", "février", "jui", "Room"]),
    h=number(24),
    i=number(61),
    s=number(61),
    f=st.sampled_from(["5", "123", "1234567891"]),
)
DAMAGED = st.builds(
    lambda cell, at, stray: cell[:at] + stray + cell[at:],
    SPELLINGS,
    st.integers(0, 24),
    st.sampled_from([" ", "\u00a0", "３", "٣", "!", "İ", "_", "."]),
)
ORDERS = st.sampled_from(["day", "month"])


@given(st.lists(SPELLINGS | DAMAGED, min_size=30), ORDERS, st.integers(2020, 2070), st.booleans())
def test_a_cell_and_a_column_give_the_same_day(cells, order, last_year, is_monthly):
    expected = Parts(pl.Series(cells), order, is_monthly=is_monthly).days(last_year)
    found = [written_day(cell, order, last_year, is_monthly=is_monthly) for cell in cells]
    np.testing.assert_array_equal(found, expected)


def outcome(schema, rows):
    try:
        parsed = schema.read(rows)
    except CellError as error:
        return str(error)
    return np.nan_to_num(parsed.values, nan=-123).tolist(), dict(parsed.counts)


SLASHED = st.sampled_from(["03/09/2018", "14/09/2018", "09/14/2018", "3.9.2018", "01/02/1900"])
OTHERS = st.sampled_from([None, "2018-09-03", "2018-09-03 23:59:60", "n/a", "14/09/2018\x1c", "0"])
CELLS = st.sampled_from(
    [
        SLASHED | OTHERS,
        SLASHED | SPELLINGS | DAMAGED,
        st.sampled_from([43346, 20180903, 201809, 1535976000000, 7, -1, None]),
        st.dates(),
        st.datetimes(),
        st.datetimes(timezones=st.just(UTC)),
    ]
)


@settings(max_examples=120)
@given(st.data(), st.none() | ORDERS, st.booleans(), st.sampled_from([1, 1, 1, 2, 4]))
def test_records_get_the_days_counts_and_errors_of_a_table(data, order, is_monthly, rows):
    first = DateColumn(name="a", order=order, is_monthly=is_monthly, missing=("01/02/1900",))
    schema = Schema((first, DateColumn(name="b", order=order)))
    record = st.fixed_dictionaries({"a": data.draw(CELLS), "b": SLASHED | OTHERS})
    records = data.draw(st.lists(record, min_size=rows, max_size=rows))
    assert outcome(schema, Records(records)) == outcome(schema, read_table(records))


@pytest.mark.parametrize(
    ("cell", "order", "moment"),
    [
        ("03/09/2018", "day", "2018-09-03"),
        ("03/09/2018", "month", "2018-03-09"),
        ("14/09/18", "month", "2018-09-14"),
        ("3.9.2018", None, "2018-09-03"),
        ("September 3rd, 2018 12:30 am", None, "2018-09-03T00:30"),
        ("2018-09-03T14:30:00+02:00", None, "2018-09-03T12:30"),
        ("43346", None, "2018-09-03"),
        (201809, None, "2018-09-01"),
        (date(2018, 9, 3), None, "2018-09-03"),
        (datetime(2018, 9, 3, 6), None, "2018-09-03T06:00"),
        (np.datetime64("2018-09-03T06:00"), None, "2018-09-03T06:00"),
        (pd.Timestamp("2018-09-03T06:00+02:00"), None, "2018-09-03T04:00"),
    ],
    ids=str,
)
def test_one_row_needs_no_table(cell, order, moment):
    schema = Schema((DateColumn(name="a", order=order),))
    with mock.patch.object(pl.Series, "__init__", side_effect=AssertionError):
        days = schema.read(Records([{"a": cell}])).values.item()
    assert days == (np.datetime64(moment) - np.datetime64(0, "D")) / np.timedelta64(1, "D")


CLOCKS = st.builds(
    lambda *parts: "".join(parts),
    st.sampled_from(["", " ", "\x1c", "\u00a0"]),
    number(30),
    st.sampled_from(["", ":30", ":07:59", ":07:59,1234567", " h 15", ":60"]),
    st.sampled_from(["", "am", " P.M.", " Uhr", "h\n", "\x1f"]),
)


@given(st.lists(CLOCKS, min_size=30))
def test_a_cell_and_a_column_give_the_same_hours(cells):
    with mock.patch.object(times, "_FEW_SPELLINGS", 0):
        expected = times.written_hours(pl.Series(cells))
    np.testing.assert_array_equal([*map(times.written_hour, cells)], expected)


@pytest.mark.parametrize(
    ("cell", "hours"), [("2PM", 14), ("12:15 am", 0.25), (np.int64(7), 7), (np.float32(0.5), 0.5)]
)
def test_one_time_or_number_of_numpy_needs_no_table(cell, hours):
    schema = Schema((NumberColumn(name="a", style=Style(clock="time of day")),))
    with mock.patch.object(pl.Series, "__init__", side_effect=AssertionError):
        assert schema.read(Records([{"a": cell}])).values.item() == hours
