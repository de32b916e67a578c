"""Scored rows come back whole, text stays text, and a failure loses nothing."""

import csv
import gzip
import io
import json
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurotab.base.errors import OutputError, TableError
from neurotab.table import join_scores, like_input, read_table, write_batches, write_stream
from tests.helpers.tables import learn, read_csv, score

FORMATS = ["csv", "tsv", "csv.gz", "xlsx", "parquet", "json", "jsonl"]
FRAME = pl.DataFrame({"^id$": ["0870", "1234567890123456789"], "prediction": [0.25, -3.5]})
READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"^id$": str}),
    "tsv": lambda path: pd.read_csv(path, sep="\t", dtype={"^id$": str}),
    "csv.gz": lambda path: pd.read_csv(gzip.open(path), dtype={"^id$": str}),  # noqa: SIM115
    "xlsx": lambda path: pd.read_excel(path, dtype=object, engine="openpyxl"),
    "parquet": pd.read_parquet,
    "json": lambda path: pd.DataFrame(json.loads(path.read_text())),
    "jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_text().splitlines())),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_other_tools_read_back_what_was_written(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write_batches(iter([FRAME[:0], FRAME[:1], FRAME[1:]]), path)
    assert READERS[suffix](path).to_dict("list") == FRAME.to_dict(as_series=False)
    write_batches([FRAME[:0]], path)
    assert len(READERS[suffix](path)) == 0


def test_no_path_means_standard_output(capsys):
    write_batches([FRAME[:0]], None)
    assert capsys.readouterr().out == "^id$,prediction\n"


def test_headers_and_regional_format_come_back_as_written(tmp_path):
    table = read_csv(";x;x;prediction\n0;1,50;a;old\n")
    scored = join_scores(table, pl.DataFrame({"prediction": [0.5]}))
    write_batches([scored], tmp_path / "out.csv", like=table)
    assert (
        tmp_path / "out.csv"
    ).read_text() == ";x;x;prediction_input;prediction\n0;1,50;a;old;0,5\n"


def test_formulas_stay_text(tmp_path):
    risky = ["=1+1", "+SUM(A1)", "-2+3", "@x", " =1", "{=1}"]
    frame = pl.DataFrame({"=head": [*risky, "-5", "-1,200.50", "<script>"]})
    write_stream([frame], stream := io.BytesIO(), "out.csv")
    written = [row[0] for row in csv.reader(io.StringIO(stream.getvalue().decode()))]
    assert written == ["'=head", *(f"'{c}" for c in risky[:-1]), "{=1}", *frame["=head"][-3:]]
    write_batches([frame], tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["=head", *frame["=head"]]
    assert {cell.data_type for cell in cells} == {"s"}


ESCAPED = {"=A1": "'=A1", "-2+3": "'-2+3", "-5": "-5", "word": "word", None: ""}


@given(st.lists(st.lists(st.sampled_from([*ESCAPED]), min_size=3, max_size=3), max_size=6))
def test_each_formula_is_escaped_in_its_own_row_and_column(rows):
    frame = pl.DataFrame(rows, schema=dict.fromkeys("abc", pl.String), orient="row")
    frame = frame.select("a", pl.lit(-1).alias("n"), pl.col("b").cast(pl.Categorical), "c")
    before = frame.rows()
    write_stream([frame[:2], frame[2:]], stream := io.BytesIO(), "out.csv")
    written = list(csv.reader(io.StringIO(stream.getvalue().decode())))
    assert written[1:] == [[ESCAPED[a], "-1", ESCAPED[b], ESCAPED[c]] for a, b, c in rows]
    assert frame.rows() == before


def test_a_formula_in_the_only_column_leaves_the_callers_frame_as_it_was():
    frame = pl.DataFrame({"a": ["=A1", "b"]})
    write_stream([frame], stream := io.BytesIO(), "out.csv")
    assert (stream.getvalue(), frame["a"].to_list()) == (b"a\n'=A1\nb\n", ["=A1", "b"])


def test_text_that_looks_like_a_sheets_own_markup_stays_text(tmp_path):
    markup = "<r><t>a & b</t></r>"
    write_batches([pl.DataFrame({markup: [markup]})], tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values) == [(markup,)] * 2


def test_an_escaped_category_is_still_that_category():
    assert score(learn(["=1+1", "b"])[0], ["'=1+1"]).tolist() == [0]


def test_numbers_from_a_text_file_are_numbers_in_excel(tmp_path):
    table = read_csv("a,b\n-5,12.50\n7,3\n")
    write_batches([table.cells], tmp_path / "out.xlsx", like=table)
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(sheet.values) == [("a", "b"), (-5, 12.5), (7, 3)]
    assert sheet["B2"].number_format == "0.00"


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("failure", [TableError, KeyboardInterrupt])
def test_a_failure_midway_leaves_the_old_file(tmp_path, suffix, failure):
    def batches():
        yield FRAME
        raise failure("stopped")

    path = tmp_path / f"out.{suffix}"
    path.write_text("old")
    with pytest.raises(failure, match="stopped"):
        write_batches(batches(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_full_disk_is_an_output_error(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    path.symlink_to("/dev/full")
    with pytest.raises(OutputError, match="No space left"):
        write_batches([pl.DataFrame({"n": range(5000)})], path)


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(OutputError, match="which format"):
        write_batches([FRAME], tmp_path / "out.xls")
    with pytest.raises(OutputError, match="Excel sheet holds"):
        write_batches([pl.DataFrame({"a": ["x" * 40_000]})], tmp_path / "out.xlsx")


def test_pandas_gets_its_own_index_and_types_back():
    data = pd.DataFrame(
        {0: pd.array([1, None], dtype="Int8"), "prediction": ["a", "b"]}, index=[7, 7]
    )
    scores = pl.DataFrame({"prediction": ["x", "y"]})
    result = like_input(data, join_scores(read_table(data), scores))
    expected = data.rename(columns={"prediction": "prediction_input"}).assign(prediction=["x", "y"])
    pd.testing.assert_frame_equal(result, expected)
    pd.testing.assert_frame_equal(
        like_input(data, scores), expected[["prediction"]], check_column_type=False
    )
    assert like_input("rows.csv", scores) is scores


def test_scores_in_pandas_have_its_usual_types_and_can_be_changed():
    scores = {"prediction": ["x", "y"], "p": [0.5, 0.25], "reason_1": ["old", None]}
    result = like_input(pd.DataFrame({"a": [1, 2]}), pl.DataFrame(scores))
    pd.testing.assert_frame_equal(result, pd.DataFrame(scores))
    result.loc[0] = ["z", 1.0, "new"]
    assert result.loc[0].tolist() == ["z", 1.0, "new"]
