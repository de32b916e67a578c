"""What each kind of column means in training."""

from datetime import date

import numpy as np
import pytest
from pydantic import TypeAdapter

from neurotab.base.errors import OptionError, TableError
from neurotab.table import Schema, infer_columns
from neurotab.table.kinds import category
from tests.helpers.tables import NAN, assert_same, days, learn, one_column, read_csv, score


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,299.99", 1299.99),
        ("1.299,99", 1299.99),
        ("1 299,99", 1299.99),
        ("1\u202f299,99 €", 1299.99),
        ("CHF 1'299.99", 1299.99),
        ("12,34,567", 1234567),
        ("1.234.567", 1234567),
        ("$1,200", 1200),
        ("-$5.50", -5.5),
        ("12.3%", 0.123),
        ("(300)", -300),
        ("($1,200.50)", -1200.5),
        ("300-", -300),
        ("\u22124", -4),
        ("1,5E+03", 1500),
        ("0,125", 0.125),
        ("\uff11\uff12", 12),
    ],
)
def test_written_numbers_are_numbers(cell, value):
    column, values = learn([cell, "7"])
    assert column.kind == "number"
    assert_same(values, [value, 7])


def test_an_unclear_mark_is_settled_by_the_column_then_by_the_file():
    assert_same(infer_columns(read_csv("a;b\n1.200;u\n3,5;v\n")).values[:, 0], [1200, 3.5])
    assert_same(infer_columns(read_csv("a;b\n1.200;0,5\n3.400;2\n")).values[:, 0], [1200, 3400])
    assert_same(infer_columns(read_csv("a;b\n1.200;0.5\n3.400;2\n")).values[:, 0], [1.2, 3.4])
    assert_same(infer_columns(read_csv("a;b\n1.710;u\n856;v\n")).values[:, 0], [1710, 856])
    with pytest.raises(TableError, match=r"'1\.200' could have"):
        infer_columns(read_csv("a;b\n1.200;u\n3.400;v\n"))


@pytest.mark.parametrize(
    "gap", [None, "", " ", "NA", "N/A", "?", "null", "#N/A", "inf", "-Infinity"]
)
def test_gaps_among_numbers_are_missing(gap):
    typed = infer_columns(one_column(["1.5", gap, gap, "3"]))
    assert_same(typed.values[:, 0], [1.5, NAN, NAN, 3])
    assert typed.notes == ()


def test_none_and_na_among_words_are_categories():
    column, values = learn(["Stone", "None", "NA", "", None])
    assert column.levels == ("NA", "None", "Stone")
    assert_same(values, [2, 1, 0, NAN, NAN])


def test_a_late_fraction_is_kept():
    typed = infer_columns(read_csv("x,y\n" + "1,a\n2,b\n" * 25_000 + "1.5,a\n"))
    assert (typed.schema.columns[0].kind, typed.values[-1, 0]) == ("number", 1.5)


def test_a_few_words_among_numbers_are_missing_and_named():
    typed = infer_columns(one_column([*map(str, range(100, 4000, 100)), "ask us", "ask us"]))
    assert_same(typed.values[-3:, 0], [3900, NAN, NAN])
    assert "'ask us' in data row 40" in typed.notes[0]


def test_a_common_word_among_a_few_numbers_makes_a_category():
    assert learn(["0", "1", "2", "3+"] * 10)[0].levels == ("0", "1", "2", "3+")


@pytest.mark.parametrize(
    "codes", [["0870", "1200"], ["1234567890123456788", "1234567890123456789"], ["007", "7"]]
)
def test_digits_that_a_number_would_change_stay_text(codes):
    assert sorted(learn(codes * 3)[0].levels) == codes


@pytest.mark.parametrize(
    "spellings",
    [
        ["1", "1.0", " 1"],
        ["TRUE", "true", "True"],
        ["No", "NO", "no"],
        ["France", "france", "FRANCE ", "France."],
        ["Zürich", "Zu\u0308rich"],
        ["New York", "New\u00a0York"],
    ],
)
def test_spellings_of_one_category_are_one_category(spellings):
    column, values = learn([*spellings, "~other"], kinds={"x": "category"})
    assert len(column.levels) == 2
    assert_same(values, [0] * len(spellings) + [1])


def test_short_codes_in_both_cases_stay_apart():
    column, _ = learn(["a", "A", "b"])
    assert column.levels == ("A", "a", "b")
    assert_same(score(column, ["a", "A ", "B"]), [1, 0, 2])


def test_letter_case_does_not_change_the_order_of_levels():
    words = ["pear", "Apple", "item 10", "item 9", "Zest"]
    assert_same(learn(words)[1], [3, 0, 2, 1, 4])
    assert_same(learn([word.swapcase() for word in words])[1], [3, 0, 2, 1, 4])


@pytest.mark.parametrize(
    "cells",
    [
        ["03/09/2018", "14/09/2018"],
        ["9/3/2018", "9/14/2018"],
        ["9/3/18", "9/14/18"],
        ["03.09.2018", "14.9.2018"],
        ["03-09-18", "14-09-18"],
        ["2018-09-03", "2018-09-14"],
        ["2018/09/03", "2018-09-14T00:00:00Z"],
        ["3 Sep 2018", "14-SEP-18"],
        ["September 3, 2018", "Fri, 14th Sept 2018"],
        [date(2018, 9, 3), date(2018, 9, 14)],
        [43346, 43357],
        [20180903, 20180914],
    ],
)
def test_written_dates_are_dates(cells):
    column, values = learn(cells, "start_date")
    assert column.kind == "date"
    assert_same(values, days("2018-09-03", "2018-09-14"))


@pytest.mark.parametrize(
    "cell",
    ["2018-09-14 15:30:00", "2018-09-14T17:30+02:00", "14/09/2018 15:30", "9/14/2018 3:30:00 PM"],
)
def test_the_time_is_a_fraction_of_the_day(cell):
    assert_same(learn([cell, None])[1], [*days("2018-09-14T15:30"), NAN])


def test_day_and_month_never_swap_silently():
    with pytest.raises(TableError, match="'03/09/2018' could have its day or its month first"):
        learn(["03/09/2018", "04/10/2018"])
    with pytest.raises(TableError, match=r"data row 3.*'09/14/2018'"):
        learn(["14/09/2018", "15/09/2018", "09/14/2018"])
    table = read_csv("a,b\n03/09/2018,09/14/2018\n04/10/2018,09/15/2018\n")
    assert_same(infer_columns(table).values[:, 0], days("2018-03-09", "2018-04-10"))


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    with pytest.raises(TableError, match="day and month swapped"):
        learn(["2018-03-09", "2018-04-09", "2018-12-09", "13/09/2018", "14/09/2018"])


def test_monthly_dates_are_read_with_a_note():
    cells = [f"01/{month:02}/{year}" for year in (2018, 2019) for month in range(1, 13)]
    typed = infer_columns(one_column(cells))
    assert_same(typed.values[:2, 0], days("2018-01-01", "2018-02-01"))
    assert "first of a month" in typed.notes[0]


def test_version_numbers_are_not_dates():
    assert learn(["1.2.10", "1.3.11", "2.1.12"])[0].kind == "category"


@pytest.mark.parametrize("values", [[1e30, -2.5e30, 1e308], [1e9 - 1, 1e9, 1e9 + 1]])
def test_extreme_values_lose_no_precision(values):
    assert_same(learn([repr(value) for value in values])[1], values)


def test_the_user_can_overrule_each_guess():
    table = read_csv("Code,Temp,Town,Day,Junk\n1,-999,unknown,9999-12-31,1\n2,5,Ely,2018-09-03,2\n")
    typed = infer_columns(
        table,
        kinds={"code": "category"},
        missing={"temp": [-999.0], "town": ["Unknown"], "day": ["9999-12-31"]},
        ignore=["junk"],
    )
    assert [c.kind for c in typed.schema.columns] == [
        "category",
        "number",
        "category",
        "date",
        "unused",
    ]
    assert_same(typed.values, [[0, NAN, NAN, NAN], [1, 5, 0, *days("2018-09-03")]])
    assert_same(score(typed.schema.columns[1], [-999, 4]), [NAN, 4])
    with pytest.raises(OptionError, match="Did you mean 'category'"):
        infer_columns(table, kinds={"Code": "categorical"})
    with pytest.raises(TableError, match="is not a number, nor"):
        infer_columns(table, kinds={"Town": "number"})


def test_too_many_categories_are_set_aside_or_refused(monkeypatch):
    monkeypatch.setattr(category, "MAX_CATEGORIES", 5)
    cells = list("abcdefg") * 5
    assert "limit is 5" in learn(cells)[0].reason
    with pytest.raises(TableError, match="limit is 5"):
        learn(cells, kinds={"x": "category"})


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (["101348.88", "2018"], ["101,348.88", "2018"]),
        (["12.5%", None], ["12.5%", "blank"]),
        (["Ely", "Rye"], ["Ely", "Rye"]),
        (["14/09/2018 15:30", "3/9/2018"], ["2018-09-14 15:30:00", "2018-09-03"]),
    ],
)
def test_a_saved_column_shows_values_and_parses_its_own_cells(cells, shown):
    column, values = learn(cells)
    adapter = TypeAdapter(Schema)
    (loaded,) = adapter.validate_json(adapter.dump_json(Schema((column,)))).columns
    assert loaded == column
    assert [loaded.show(value) for value in values] == shown
    assert_same(score(loaded, [loaded.cell(value) for value in values]), values)


@pytest.mark.parametrize("last", ["b", "c", None])
def test_a_long_column_is_coded_as_numpy_codes_it_whatever_its_last_cell(last):
    cells = ["b", "a"] * 15_000 + [last]
    expected = [*np.unique(cells[:-1], return_inverse=True)[1], {"b": 1, "c": 2, None: NAN}[last]]
    column, values = learn(cells)
    assert_same(values, expected)
    assert_same(score(column, cells), expected)
