"""New rows get the meanings of training: alone, in a frame, or streamed from a file."""

import gzip
from collections import Counter
from datetime import date
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurotab.base.errors import TableError
from neurotab.table import (
    CellError,
    Records,
    count_notes,
    infer_columns,
    read_batches,
    read_table,
)
from neurotab.table.io import csv, parquet
from tests.helpers.tables import NAN, assert_same, days, learn, read_csv, score

COLUMNS = infer_columns(
    read_csv("Spend,Home Town,Day,Same\n1200.5,Ely,14/09/2018,1\n3,Rye,03/09/2018,1\n")
).schema
(DAY,) = days("2018-09-03")


@pytest.fixture(params=["table", "records"])
def parse(request):
    if request.param == "records":
        return lambda records, **options: COLUMNS.read(Records(records), **options)
    return lambda records, **options: COLUMNS.read(read_table(records), **options)


@pytest.mark.parametrize(
    "record",
    [
        {"Spend": 1200, "Home Town": "Rye", "Day": "2018-09-03"},
        {"day": "03/09/2018", "extra": [1], "home_town": "RYE ", "SPEND": "1,200"},
        {"Spend": np.float32(1200), "Home Town": np.str_("Rye"), "Day": date(2018, 9, 3)},
        {"Spend": "1.200,00", "Home Town": "Rye", "Day": 43346},
    ],
)
def test_a_record_parses_the_same_however_it_is_written(parse, record):
    parsed = parse([record])
    assert_same(parsed.values, [[1200, 1, DAY]])
    assert parsed.notes == ()


def test_an_absent_column_is_named(parse):
    with pytest.raises(CellError, match=r"column.* 'Spend'\. Add it") as caught:
        parse([{"Home Town": "Rye", "Day": None}])
    assert caught.value.column == "Spend"


def test_one_column_cannot_stand_for_two():
    columns = infer_columns(read_csv("a,A\n1,2\n3,5\n")).schema
    with pytest.raises(TableError, match="'A'"):
        columns.read(read_csv("a,b\n1,2\n"))


def test_surprises_are_counted(parse):
    parsed = parse([{"Spend": None, "Home Town": "Hull", "Day": "2018-09-03"}] * 2)
    assert_same(parsed.values, [[NAN, -1, DAY]] * 2)
    assert parsed.counts == {("new gap", "Spend"): 2, ("new category", "Home Town"): 2}
    assert "'Spend': 4 cells" in count_notes(Counter(parsed.counts) + Counter(parsed.counts))[0]


@pytest.mark.parametrize(
    ("name", "cell"), [("Spend", "ask us"), ("Spend", True), ("Spend", [1]), ("Day", "2018-02-30")]
)
def test_a_bad_cell_stops_scoring_unless_it_counts_as_missing(parse, name, cell):
    good = {"Spend": 1, "Home Town": "Ely", "Day": "2018-09-03"}
    records = [good, good | {name: cell}]
    with pytest.raises(CellError, match="--bad-cells missing") as caught:
        parse(records)
    assert (caught.value.column, caught.value.row) == (name, 2)
    parsed = parse(records, bad_cells="missing")
    assert np.isnan(parsed.values).sum() == 1
    assert parsed.counts == {("bad cell", name): 1}


def test_a_list_is_not_taken_for_a_new_category():
    with pytest.raises(CellError, match="not one value"):
        COLUMNS.read(Records([{"Spend": 1, "Home Town": ["Ely"], "Day": None}]))
    with pytest.raises(TableError, match="whole columns"):
        read_table({"Home Town": ["Ely", "Rye"]})


def test_no_rows_give_no_values():
    assert COLUMNS.read(read_csv("Spend,Home Town,Day\n")).values.shape == (0, 3)
    assert COLUMNS.read(Records([])).values.shape == (0, 3)


def test_training_breaks_a_tie_but_a_file_can_prove_otherwise():
    german = infer_columns(read_csv("x;y\n1,5;a\n2;b\n"), exclude=["y"]).schema
    assert_same(german.read(read_csv("x;y\n1.200;a\n")).values, [[1200]])
    assert_same(german.read(read_csv("x,y\n1.200,0.5\n")).values, [[1.2]])
    with pytest.raises(TableError, match="decimal mark or a thousands mark"):
        german.read(read_csv("x,y\n1.200,a\n"))
    assert_same(score(COLUMNS.columns[2], ["09/03/2018", "09/14/2018"])[:1], [DAY])
    with pytest.raises(TableError, match="its day or its month first"):
        score(learn(["2018-09-03", "2018-09-04"])[0], ["03/09/2018"])


def test_taken_rows_keep_the_files_notation_and_row_numbers():
    table = read_csv("Spend;Home Town;Day\n2,5;Ely;09/14/2018\n1.200;Rye;09/03/2018\nfree;Ely;\n")
    assert_same(COLUMNS.read(table.take([1])).values, [[1200, 1, DAY]])
    with pytest.raises(CellError, match="data row 3"):
        COLUMNS.read(table.take([2, 0]).take([0]))


def test_a_percentage_is_never_out_by_a_hundred_times():
    with_sign, without = learn(["12%", "30%"])[0], learn(["12", "30"])[0]
    assert_same(score(with_sign, ["0.12", "12%", "250%"]), [0.12, 0.12, 2.5])
    for column, cell in ((with_sign, "12"), (without, "12%")):
        with pytest.raises(CellError, match="% sign"):
            score(column, [cell])


def test_codes_and_flags_survive_a_change_of_type():
    assert_same(score(learn(["0870", "0123"])[0], [870.0, 123.0]), [1, 0])
    assert_same(score(learn([0, 1])[0], [True, False]), [1, 0])
    assert_same(score(learn(["FALSE", "TRUE"])[0], [1, 0]), [1, 0])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_batches_of_a_text_file_share_a_notation_that_only_the_last_row_shows(
    monkeypatch, tmp_path, pack
):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 500)
    rows = '1.200;"Rye";09/03/2018;"two\nlines";\n' * 200 + "2,5;Ely;09/14/2018;x;late\n"
    path = tmp_path / "long.csv"
    path.write_bytes(pack(f"Title\nSpend;Home Town;Day;Remark;\n{rows}".encode()))
    batches = list(read_batches(path))
    assert len(batches) > 10
    values = np.vstack([COLUMNS.read(batch).values for batch in batches])
    assert_same(values, [[1200, 1, DAY]] * 200 + [[2.5, 0, DAY + 11]])
    assert pl.concat(batch.cells for batch in batches).equals(read_table(path).cells)
    assert batches[-1].cells.row(-1)[-1] == "late"
    assert batches[-1].row_name(-1) == "201"
    progress = [batch.progress for batch in batches]
    assert progress == sorted(progress)
    assert progress[-1] == 1


def test_a_fault_in_a_late_batch_has_its_own_line(monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 100)
    with pytest.raises(TableError, match="line 303:"):
        read_csv("Title\na,b\n" + "1,2\n" * 300 + "1\n1,2\n")


def test_a_folder_of_parquet_parts_streams_in_order(monkeypatch, tmp_path):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 20)
    for part in range(12):
        folder = tmp_path / f"year={2000 + part // 11}"
        folder.mkdir(exist_ok=True)
        numbers = pl.DataFrame({"n": range(25 * part, 25 * part + 25)})
        numbers.write_parquet(folder / f"part-{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    batches = list(read_batches(tmp_path))
    cells = pl.concat(batch.cells for batch in batches)
    assert max(map(len, batches)) <= 15
    assert cells["n"].to_list() == list(range(300))
    assert Counter(cells["year"]) == {"2000": 275, "2001": 25}


MARKED = infer_columns(
    read_csv("n,share,flag,day\n5,12%,0,09/14/2018\n7.5,30%,1,09/03/2018\n"),
    missing={"n": [-9, "Not asked"], "share": ["99%"], "day": ["01/02/1900", "never"]},
).schema
WORDS = ["", " ", "N/A", "inf", "NaN", "?", "ask us", "not  ASKED", "never", "yes", "F", "e", "kr"]
PLAIN = {
    "n": [3, 2.5, -9, -9.0, "-9", "4.25", None, *WORDS],
    "share": [0.5, "0.5", 0.99, "99%", "12.5%", "250%", None, *WORDS],
    "flag": [0, 1, "1", None, *WORDS],
    "day": ["2018-09-03", "1900-01-02", "1900-02-01", None, *WORDS],
}


def records_of(*more):
    cells = {name: st.sampled_from([*plain, *more]) for name, plain in PLAIN.items()}
    return st.lists(st.fixed_dictionaries(cells), min_size=1, max_size=3)


def outcome(parse, *arguments, bad_cells):
    try:
        parsed = parse(*arguments, bad_cells=bad_cells)
    except CellError as error:
        return str(error), error.column, error.row
    return np.nan_to_num(parsed.values, nan=-123).tolist(), dict(parsed.counts)


@settings(max_examples=150)
@given(records_of() | records_of(12, "12", "12%", "1,5"), st.sampled_from(["stop", "missing"]))
def test_records_get_the_values_counts_and_errors_of_a_table(records, bad_cells):
    expected = outcome(MARKED.read, read_table(records), bad_cells=bad_cells)
    assert outcome(MARKED.read, Records(records), bad_cells=bad_cells) == expected


@given(records_of())
def test_markers_percentages_and_words_need_no_table(records):
    with mock.patch("neurotab.table.schema.from_columns") as as_table:
        MARKED.read(Records(records), bad_cells="missing")
    as_table.assert_not_called()


def test_a_date_marker_keeps_the_order_of_the_training_file():
    assert_same(score(MARKED.columns[3], ["1900-01-02", "1900-02-01"]), [NAN, *days("1900-02-01")])
