from datetime import date

import numpy as np
import polars as pl
import pytest

from neurotab.analysis.segmentation import segment, segment_columns
from neurotab.base.errors import NeurotabError
from neurotab.table import infer_columns, read_table

pytestmark = pytest.mark.quick


def table_of(**columns):
    return read_table(pl.DataFrame(columns))


def row_labels(table, by, **options):
    (found,) = segment(table, by, **options)
    return [found.labels[code] for code in found.codes]


@pytest.mark.parametrize(
    ("cells", "edges", "expected"),
    [
        ([24, 25, 39, 40, 60], "25,40,60", "under 25|25 to 39|25 to 39|40 to 59|60 and over"),
        ([24.5, 39.5, None], " 25, 40", "under 25|25 to under 40|blank"),
        ([-3, 0, 1], "0,1", "under 0|0|1 and over"),
        (["5%", "10%", "30%"], "10%", "under 10%|10% and over|10% and over"),
        (["$900", "$1,200"], "1000", "under $1000|$1000 and over"),
        (["0,25", "0,75", "1.200,5"], "0.5", "under 0.5|0.5 and over|0.5 and over"),
        (["08:59", "09:00"], "09:00", "under 09:00|09:00 and over"),
        (["007", "020", "007"], "10", "under 10|10 and over|under 10"),
        (
            [date(2019, 12, 31), date(2020, 1, 1), date(2021, 1, 1)],
            "2020-01-01,2021-01-01",
            "before 2020-01-01|2020-01-01 to 2020-12-31|2021-01-01 and later",
        ),
    ],
)
def test_each_edge_starts_a_band(cells, edges, expected):
    assert row_labels(table_of(x=cells), f"x:{edges}") == expected.split("|")


def test_a_name_may_hold_a_colon():
    table = table_of(**{"a": [1, 9], "a:5": ["p", "q"], "q: age": [30, 50]})
    assert row_labels(table, "a:5") == ["p", "q"]
    assert row_labels(table, "a:4") == ["under 4", "4 and over"]
    assert row_labels(table, "Q: Age:40") == ["under 40", "40 and over"]
    assert segment_columns(table, ["a:4", "A", "q: age:40"]) == ["a", "q: age"]
    assert len(segment(table, ["a:4", "a", "A"])) == 2


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("agee:25", "no column 'agee'. Did you mean 'age'"),
        ("age:", "a blank is not a number"),
        ("age:25,old", "'old' is not a number"),
        ("age:40,25", "do not rise"),
        ("age:25,000", "write 25000"),
        ("sex:1,2", "holds neither"),
        (3, "cannot be 3"),
        ([None], "cannot be"),
    ],
)
def test_a_mistake_is_named(by, message):
    with pytest.raises(NeurotabError, match=message):
        segment(table_of(age=[20, 30, 50], sex=["f", "m", "f"]), by)


def test_a_model_says_which_values_are_gaps_and_codes():
    table = table_of(age=[-1, 30, 50, 50], store=[7, 9, 9, 9])
    schema = infer_columns(table, missing={"age": [-1]}, kinds={"store": "category"}).schema
    assert row_labels(table, "age:40", schema=schema)[:2] == ["blank", "under 40"]
    assert segment(table, "store", schema=schema)[0].labels == ("9", "7")


def test_a_report_lists_no_value_of_few_rows_or_of_one_subject():
    table = table_of(town=["Hull"] * 7 + ["York"] * 6 + ["Ely"] * 4 + ["Rye"])
    subjects = np.r_[np.arange(7), [7] * 6, np.arange(8, 13)]
    (found,) = segment(table, "town", subjects=subjects, weights=np.r_[np.ones(17), 0])
    assert found.labels == ("Hull", "York", "Ely")
    assert found.is_listed == (True, False, False)
    assert found.codes[-1] == -1
