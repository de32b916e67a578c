"""Short years, compact dates, months, numbers that stand for days, and times of day."""

from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest

from neurotab.table import CellError, infer_columns, infer_target, read_table, write_batches
from tests.helpers.tables import NAN, assert_same, days, learn, one_column, score, score_both_ways

RNG = np.random.default_rng(5)
NOW = date.today().year


def between(first, last, count=80):
    span = (date(last, 12, 31) - date(first, 1, 1)).days
    return [date(first, 1, 1) + timedelta(int(n)) for n in RNG.integers(span, size=count)]


def serials(dates):
    return [(day - date(1899, 12, 30)).days for day in dates]


@pytest.mark.parametrize(
    ("first", "last"), [(-80, -30), (-97, -5), (-30, -1), (-3, 4), (1, 30)], ids=str
)
@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y"])
def test_the_century_is_settled_for_the_column_said_and_saved(first, last, form):
    dates = between(NOW + first, NOW + last, 300)
    typed = infer_columns(one_column([day.strftime(form) for day in dates]))
    assert_same(typed.values[:, 0], days(*dates))
    (column,) = typed.schema.columns
    assert f"two digits as {column.last_year - 99} to {column.last_year}" in typed.notes[0]
    ends = [min(dates), max(dates)]
    assert_same(score_both_ways(column, [day.strftime(form) for day in ends]), days(*ends))


@pytest.mark.parametrize(
    ("name", "century"),
    [("Geb.-Datum", -100), ("Angebotsende", 0), ("fecha_terminacion", 0), ("生效日期", 0)],
)
def test_only_a_name_that_speaks_of_birth_puts_short_years_in_the_past(name, century):
    dates = [date(NOW + 1 + n % 15, 1 + n % 12, 13 + n % 14) for n in range(60)]
    _, values = learn([f"{day:%d/%m/%y}" for day in dates], name)
    assert_same(values, days(*(day.replace(year=day.year + century) for day in dates)))


def test_full_years_in_training_settle_the_century_of_later_short_ones():
    assert_same(score(learn(between(1935, 1990))[0], ["17/05/41"]), days("1941-05-17"))
    assert_same(score(learn(between(2015, 2020))[0], ["17/05/41"]), days("2041-05-17"))


@pytest.mark.parametrize("form", ["%Y%m%dT%H%M%S", "%Y%m%d %H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%MZ"])
def test_compact_dates_are_dates(form):
    moments = [datetime.combine(day, time(day.day % 24, 40)) for day in between(1998, 2020)]
    cells = [moment.strftime(form) for moment in moments]
    for options in ({}, {"kinds": {"x": "date"}}):
        column, values = learn(cells, **options)
        assert_same(values, days(*moments))
        assert_same(score_both_ways(column, cells[:2]), values[:2])


@pytest.mark.parametrize(
    "form", ["%b-%y", "%y-%b", "%B %y", "%b '%y", "%m-%Y", "%m.%Y", "%m/%y", "%Y/%m", "%Y%m"]
)
def test_a_month_and_a_year_are_a_date(form):
    months = [day.replace(day=1) for day in between(2009, 2021)]
    cells = [month.strftime(form) for month in months]
    column, values = learn(cells)
    assert_same(values, days(*months))
    assert_same(score_both_ways(column, cells[:2]), values[:2])


@pytest.mark.parametrize("form", ["%b-%d", "%d %b", "%m/%d", "%d/%m"])
def test_a_day_and_a_month_are_not_taken_for_a_year(form):
    assert learn([day.strftime(form) for day in between(2019, 2019, 300)])[0].kind == "category"


@pytest.mark.parametrize(
    "cells", [[f"SET-{n}" for n in range(35, 60)], ["2010/11", "2011/12"], ["07/10", "09/10"]]
)
def test_codes_seasons_and_marks_are_not_months(cells):
    assert learn(cells * 3)[0].kind == "category"


def test_a_day_without_its_year_is_bad_unless_the_column_holds_months():
    dates = between(2015, 2020)
    with pytest.raises(CellError, match="is not a date"):
        score(learn(dates)[0], ["19-Mar"])
    monthly, _ = learn([day.replace(day=1) for day in dates])
    assert_same(score(monthly, ["Mar-19"]), days("2019-03-01"))


@pytest.mark.parametrize(
    ("dates", "write"),
    [
        (between(1960, 2020), lambda dates: [int(f"{day:%Y%m%d}") for day in dates]),
        (between(2017, 2019), serials),
        ([day for day in between(1975, 2020) if day.weekday() < 5], serials),
        ([day.replace(day=1) for day in between(1975, 2020)], serials),
    ],
    ids=["packed", "close together", "weekdays", "months"],
)
def test_whole_numbers_are_dates_on_evidence_under_any_name(dates, write):
    for cells in (write(dates), list(map(str, write(dates)))):
        column, values = learn(cells, "avattu")
        assert column.kind == "date"
        assert_same(values, days(*dates))
        assert_same(score(column, cells), values)


@pytest.mark.parametrize("odd", [[0, 99999999], ["50k", "61234+"]])
def test_a_placeholder_among_packed_dates_is_a_gap(odd):
    cells = [*(type(odd[0])(f"{day:%Y%m%d}") for day in between(2001, 2020)), *odd]
    column, values = learn(cells)
    assert (column.kind, np.isnan(values).sum()) == ("date", 2)
    assert_same(score(column, cells), values)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("steps_per_day", RNG.integers(21_000, 58_000, 200)),
        ("takings_monday", RNG.integers(21_000, 58_000, 200)),
        ("paid_to_date", RNG.integers(30_000, 50_000, 200)),
        ("balance_at_date", RNG.integers(3_000_000, 4_500_000, 200) / 100),
        ("price_at_date", RNG.integers(300, 450, 200) * 100),
        ("x", RNG.integers(35_000, 50_000, 200)),
        ("x", RNG.normal(43_000, 300, 200).round()),
        ("x", RNG.integers(19_000_000, 21_000_000, 200)),
        ("x", RNG.integers(190_000, 210_000, 200)),
        ("x", RNG.integers(201_801, 201_853, 200)),
        ("x", np.array([20_000_000, 19_500_000] * 9)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_number_is_not_a_date_whatever_its_name(name, numbers):
    column, values = learn(numbers, name)
    assert column.kind == "number"
    assert_same(values, numbers)


def test_a_target_of_the_size_of_a_spreadsheets_days_is_a_number():
    assert infer_target(one_column(serials(between(2017, 2019))), "x")[0].task == "regression"


def test_scoring_accepts_words_among_dates_only_where_training_met_some():
    cells = [str(day) for day in between(2015, 2020)]
    assert_same(score_both_ways(learn([*cells, "tbc"])[0], ["not yet"]), [NAN])
    with pytest.raises(CellError, match="is not a date"):
        score(learn(cells)[0], ["not yet"])


def test_a_time_of_day_is_the_same_number_from_every_source(tmp_path):
    times = [time(n // 3600, n // 60 % 60, n % 60) for n in RNG.integers(86_400, size=50).tolist()]
    hours = [(3600 * t.hour + 60 * t.minute + t.second) / 3600 for t in times]
    for name in ("calls.parquet", "calls.xlsx"):
        write_batches([pl.DataFrame({"x": times})], tmp_path / name)
    tables = [
        one_column(times),
        one_column([f"{t:%H:%M:%S}" for t in times]),
        one_column([f"{t:%I:%M:%S %p}" for t in times]),
        read_table([{"x": t} for t in times]),
        read_table(tmp_path / "calls.parquet"),
        read_table(tmp_path / "calls.xlsx"),
    ]
    for table in tables:
        typed = infer_columns(table)
        assert typed.schema.columns[0].kind == "number"
        assert_same(typed.values[:, 0], hours)
        for other in tables:
            assert_same(typed.schema.read(other).values[:, 0], hours)


def test_a_time_is_shown_as_one_and_keeps_to_the_clock():
    column, _ = learn(["08:15", "17:40", "23:05"])
    assert column.show(8.25) == "08:15"
    assert_same(score_both_ways(column, ["6 pm", "13.5", "n/a"]), [18, 13.5, NAN])
    for cell in ("25:00", "930", "noonish"):
        with pytest.raises(CellError, match="not a time of day"):
            score(column, [cell])
    assert_same(learn(["36:30:00", "0:45:00", "101:15:00"])[1], [36.5, 0.75, 101.25])
    assert learn(["16:9", "4:3"] * 5)[0].kind == "category"
